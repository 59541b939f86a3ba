//! Reads the facts from a live cluster.

use std::time::Duration;

use chrono::{SubsecRound, Utc};
use indicatif::{ProgressBar, ProgressStyle};

use super::connection::block_on;
use crate::api::{API_VERSION, ClusterFacts, Diagnostic, RunFacts, Selection};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::gathered::{GatherError, Gathered, misspelt_annotation};
use crate::collect::{Collection, Kubernetes, collect, read_grant};
use crate::controller;
use crate::controller::ports::StoreError;
use crate::talos::{self, Talosconfig};

const NO_TALOSCONFIG: &str =
    "No talosconfig was found, so these facts are from Kubernetes alone: no installer images, and nothing about etcd.";
const NOT_ADMIN: &str = "The talosconfig lacks the role os:admin, so the configured installer images were not read.";
const WITHOUT_TALOS: &str = "to plan without Talos: kubectl get nodes -o json | talgate plan PATH --facts -";

pub fn gather(args: &ClusterArgs, selections: &[Selection]) -> Result<Gathered, GatherError> {
    block_on(args.observe(selections)).map_err(invalid)?
}

impl ClusterArgs {
    async fn observe(&self, selections: &[Selection]) -> Result<Gathered, GatherError> {
        let connected = Kubernetes::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await;
        let (kubernetes, source) = connected.map_err(|cause| {
            let help = "name a cluster with --kubeconfig and --context, or plan from a file with --facts";
            invalid(Diagnostic::error(format!("cannot use the kubeconfig: {cause}")).help(help))
        })?;
        let (talos, note) = self.talos().map_err(invalid)?;
        let observed_at = Some(Utc::now().trunc_subsecs(0));
        // It draws only on a terminal.
        let bar = ProgressBar::no_length().with_message("Reading the cluster");
        bar.set_style(ProgressStyle::default_spinner());
        bar.enable_steady_tick(Duration::from_millis(100));
        let progress = |nodes| {
            bar.inc(1);
            bar.set_message(format!("Asked {} of {nodes} nodes", bar.position()));
        };
        let collection = collect(&kubernetes, talos.as_ref(), selections, &progress).await;
        bar.finish_and_clear();
        match collection {
            Ok(Collection { mut facts, notes }) => {
                facts.run = match under_way(&kubernetes).await {
                    Ok(run) => run,
                    Err(cause) => return Err(GatherError::Unreachable { source, cause }),
                };
                let notes =
                    note.map(str::to_owned).into_iter().chain(notes).chain(misspelt_annotation(&facts)).collect();
                Ok(Gathered { facts: ClusterFacts { observed_at, ..facts }, source, notes })
            }
            Err(cause) => Err(GatherError::Unreachable { source, cause }),
        }
    }

    /// The client, if there are credentials, and what they do not reach.
    fn talos(&self) -> Result<(Option<talos::Client>, Option<&'static str>), Diagnostic> {
        let Some(config) = Talosconfig::find(self.talosconfig.as_deref(), self.talos_context.as_deref()) else {
            return match self.talos_context {
                Some(_) => Err(Diagnostic::error("--talos-context needs a talosconfig").help("pass --talosconfig")),
                None => Ok((None, Some(NO_TALOSCONFIG))),
            };
        };
        let client = talos::Client::new(config, talos::Limits::default());
        let identity = client.identity().map_err(|error| Diagnostic::error(error.to_string()).help(WITHOUT_TALOS))?;
        Ok((Some(client), (!identity.is_admin()).then_some(NOT_ADMIN)))
    }
}

/// Without the steps in flight, failures and soaks, a plan could allow what the controller holds.
async fn under_way(kubernetes: &Kubernetes) -> Result<RunFacts, String> {
    match controller::under_way(&kubernetes.0, Utc::now()).await {
        Ok(run) => Ok(run),
        // The server refuses a request before it looks whether there is such a kind.
        Err(StoreError::Forbidden(_)) if kubernetes.lacks(API_VERSION).await => Ok(RunFacts::default()),
        Err(StoreError::Forbidden(_)) => Err(format!(
            "reading upgraderuns is forbidden, so steps in flight, failures and soaks are not known; \
             add the RBAC rule {}",
            read_grant(API_VERSION, "upgraderuns")
        )),
        Err(error) => Err(format!("cannot read the UpgradeRuns: {error}")),
    }
}

fn invalid(error: Diagnostic) -> GatherError {
    GatherError::Invalid(vec![error])
}
