//! Why a command against the cluster failed.

use crate::api::{Diagnostic, GROUP};
use crate::cli::stop::Stop;
use crate::collect::ListError;
use crate::kubernetes;

pub enum CommandError {
    /// Exit 2.
    Invalid(Diagnostic),
    /// The cluster did not answer, or refused: exit 3.
    Cluster(ClusterError),
}

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("this cluster has no {0}.{GROUP}: talgate is not installed in it")]
    NotInstalled(&'static str),
    #[error("cannot read {plural}: {source}")]
    Unreadable { plural: &'static str, source: Box<dyn std::error::Error> },
    #[error("cannot change {id}: {source}")]
    Unchanged { id: String, source: kubernetes::Error },
    #[error("the fleet gives it no `context`")]
    NoContext,
    #[error("the fleet gives {0} the same `context`, so one of them is wrong; give each cluster its own")]
    SharedContext(String),
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(kubernetes::ConfigError),
    #[error(transparent)]
    Nodes(ListError),
    /// With the first mistake in the upgrades.
    #[error("cannot check the status against the Nodes: {0}")]
    Uncompiled(String),
}

impl From<ClusterError> for CommandError {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error)
    }
}

impl From<CommandError> for Stop {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Invalid(error) => error.into(),
            CommandError::Cluster(error) => Self::Unknown(Diagnostic::error(error.to_string())),
        }
    }
}
