//! The arguments that say where facts come from.

use std::path::PathBuf;

use super::cluster;
use super::cluster_args::ClusterArgs;
use super::gathered::{FactsOrigin, GatherError, Gathered};
use crate::facts::FactRequest;
use crate::load::{Root, Variables, load_facts, load_facts_in};
use crate::threads::join;

/// In bytes.
const WORTH_A_THREAD: u64 = 32 << 10;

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
        self.with_queries(load_facts(path, variables).map_err(GatherError::Invalid)?.into(), requests)
    }

    /// Facts from a file, with Prometheus's answers if it is named.
    pub fn with_queries(&self, mut gathered: Gathered, requests: &[FactRequest]) -> Result<Gathered, GatherError> {
        let asked = cluster::prometheus::add_queries(&self.cluster.prometheus, requests, &mut gathered.facts);
        asked.map(|()| gathered).map_err(|error| GatherError::Invalid(vec![error]))
    }

    /// Reads the facts while `work` runs on another core, if they are in a large file.
    pub fn gather_beside<T: Send>(
        &self,
        variables: &Variables,
        work: impl Fn() -> T + Sync,
    ) -> (T, Option<Result<Gathered, GatherError>>) {
        let file = self.facts.as_ref().filter(|path| path.as_os_str() != "-").and_then(|path| path.metadata().ok());
        // Which queries to ask is not known before `work` is done.
        if file.is_some_and(|it| it.len() > WORTH_A_THREAD) && self.cluster.prometheus.prometheus_url.is_none() {
            let (gathered, done) = join(|| self.gather(&[], variables), work);
            (done, Some(gathered))
        } else {
            (work(), None)
        }
    }

    /// For a machine config in `--facts`. `base` is the work tree, and the base's copy of it.
    pub fn take_versions_from(&self, base: Option<(&Root, &Root)>, variables: &Variables, gathered: &mut Gathered) {
        let FactsOrigin::MachineConfig(_) = gathered.origin else { return };
        let copy = base.zip(self.facts.as_ref()).and_then(|((work_tree, base), path)| {
            Some(load_facts_in(base, &work_tree.name_for(path).filter(|name| base.has(name))?, variables))
        });
        gathered.take_versions_from(copy.as_ref());
    }

    pub fn names_one_cluster(&self) -> bool {
        self.facts.is_some() || self.cluster.names_one_cluster()
    }
}
