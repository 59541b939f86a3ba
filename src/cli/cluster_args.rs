//! The arguments that name a live cluster to read facts from.

use std::path::PathBuf;

use super::prometheus_args::PrometheusArgs;
use crate::api::FleetCluster;

#[derive(Clone, clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE", help_heading = "Facts")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = "Facts")]
    pub context: Option<String>,
    /// The talosconfig file [default: as talosctl finds it]
    #[arg(long, value_name = "FILE", help_heading = "Facts")]
    pub talosconfig: Option<PathBuf>,
    /// The talosconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = "Facts")]
    pub talos_context: Option<String>,
    /// For one of several clusters, the names that its Talos context may have. The current one may be another's.
    #[arg(skip)]
    pub talos_context_names: Option<Vec<String>>,
    #[command(flatten)]
    pub prometheus: PrometheusArgs,
}

impl ClusterArgs {
    pub fn names_one_cluster(&self) -> bool {
        self.context.is_some() || self.talos_context.is_some() || self.prometheus.prometheus_url.is_some()
    }

    /// For another cluster than the one that the flags are about.
    pub fn only_files(&self) -> Self {
        Self { context: None, talos_context: None, prometheus: PrometheusArgs::default(), ..self.clone() }
    }

    /// A flag wins over the fleet's file.
    pub fn or_those_of(&self, cluster: &FleetCluster, is_alone: bool) -> Self {
        // `talosctl kubeconfig` names its context `admin@NAME`.
        let of_context = cluster.context.iter().flat_map(|context| context.rsplit('@').next());
        let names = of_context.chain([cluster.name.as_str()]).map(str::to_owned);
        Self {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone().or(cluster.context.clone()),
            talosconfig: self.talosconfig.clone(),
            talos_context: self.talos_context.clone().or(cluster.talos_context.clone()),
            talos_context_names: (!is_alone).then(|| names.collect()),
            prometheus: self.prometheus.clone(),
        }
    }
}
