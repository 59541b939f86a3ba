//! The arguments that say where facts come from.

use std::path::PathBuf;

use super::cluster;
use super::cluster_args::ClusterArgs;
use super::gathered::{GatherError, Gathered, misspelt_annotation};
use crate::api::ClusterFacts;
use crate::facts::FactRequest;
use crate::load::load_facts;
use crate::plan::join;
use crate::report::words::fold;

#[derive(clap::Args)]
pub struct FactsArgs {
    /// A snapshot, or the output of `kubectl get nodes -o json`; - is standard input [default: the live cluster]
    #[arg(long, value_name = "FILE", help_heading = "Facts")]
    #[arg(conflicts_with_all = ["kubeconfig", "context", "talosconfig", "talos_context"])]
    pub facts: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl FactsArgs {
    pub fn gather(&self, requests: &[FactRequest]) -> Result<Gathered, GatherError> {
        let Some(path) = &self.facts else { return cluster::facts::gather(&self.cluster, requests) };
        let (facts, source) = load_facts(path).map_err(GatherError::Invalid)?;
        Ok(Gathered {
            notes: doubtful_roles(&facts).into_iter().chain(misspelt_annotation(&facts)).collect(),
            facts,
            source,
        })
    }

    /// Reads the facts on another core while `work` runs, if they are in a plain file.
    pub fn gather_beside<T>(&self, work: impl FnOnce() -> T) -> (T, Option<Result<Gathered, GatherError>>) {
        let is_file = self.facts.as_ref().is_some_and(|path| path.as_os_str() != "-" && path.is_file());
        if is_file { join(work, || Some(self.gather(&[]))) } else { (work(), None) }
    }
}

/// In a file that is written by hand, `role` is easily forgotten, and a control plane then loses its safeguards.
fn doubtful_roles(facts: &ClusterFacts) -> Option<String> {
    let workers = facts.nodes.iter().filter(|node| !node.is_control_plane());
    let names =
        fold(workers.filter(|node| !node.api_server.is_absent() || !node.etcd.is_absent()).map(|node| &node.name), 3);
    (!names.is_empty()).then(|| {
        format!(
            "Planned as workers despite `apiServer` or `etcd`: {names}. A control plane needs `role: ControlPlane`."
        )
    })
}
