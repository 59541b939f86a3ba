//! The arguments that say where facts come from.

use std::path::PathBuf;

use super::cluster;
use super::cluster_args::ClusterArgs;
use super::gathered::{GatherError, Gathered};
use crate::facts::FactRequest;
use crate::load::{Variables, load_facts};
use crate::plan::join;

#[derive(clap::Args)]
pub struct FactsArgs {
    /// A snapshot, `kubectl get nodes -o json`, a talconfig.yaml or a topf.yaml; - is standard input [default: the live cluster]
    #[arg(long, value_name = "FILE", help_heading = "Facts")]
    #[arg(conflicts_with_all = ["kubeconfig", "context", "talosconfig", "talos_context"])]
    pub facts: Option<PathBuf>,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl FactsArgs {
    /// `variables` are for a talconfig.yaml.
    pub fn gather(&self, requests: &[FactRequest], variables: &Variables) -> Result<Gathered, GatherError> {
        let Some(path) = &self.facts else { return cluster::facts::gather(&self.cluster, requests) };
        load_facts(path, variables).map(Gathered::from).map_err(GatherError::Invalid)
    }

    /// Reads the facts on another core while `work` runs, if they are in a plain file.
    pub fn gather_beside<T>(
        &self,
        variables: &Variables,
        work: impl FnOnce() -> T,
    ) -> (T, Option<Result<Gathered, GatherError>>) {
        let is_file = self.facts.as_ref().is_some_and(|path| path.as_os_str() != "-" && path.is_file());
        if is_file { join(work, || Some(self.gather(&[], variables))) } else { (work(), None) }
    }

    pub fn names_one_cluster(&self) -> bool {
        self.facts.is_some() || self.cluster.context.is_some() || self.cluster.talos_context.is_some()
    }
}
