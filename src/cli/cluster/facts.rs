//! Reads the facts from a live cluster.

use chrono::Utc;

use super::connection::block_on;
use super::progress::spinner;
use crate::api::{API_VERSION, Diagnostic};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::gathered::{FactsOrigin, GatherError, Gathered, misspelt_annotation};
use crate::collect::{Collection, collect};
use crate::controller::adapters::cluster::RunReadError;
use crate::controller::{self, UnderWay};
use crate::facts::FactRequest;
use crate::kubernetes::{self, Client, ConfigError, MissingRule, find_config};
use crate::report::words::printable;
use crate::talos::{self, Talosconfig};

const NO_TALOSCONFIG: &str =
    "No talosconfig was found, so these facts are from Kubernetes alone: no installer images, and nothing about etcd.";
const NO_TALOS_CONTEXT: &str = "The talosconfig has no context of this cluster's name, so these facts are from Kubernetes \
     alone: no installer images, and nothing about etcd. Give the cluster a `talosContext`.";
const NOT_ADMIN: &str = "The talosconfig lacks the role os:admin, so the configured installer images were not read.";
const WITHOUT_TALOS: &str = "to plan without Talos: kubectl get nodes -o json | talgate plan PATH --facts -";

pub fn gather(args: &ClusterArgs, requests: &[FactRequest]) -> Result<Gathered, GatherError> {
    block_on(args.observe(requests)).map_err(invalid)?
}

impl ClusterArgs {
    async fn observe(&self, requests: &[FactRequest]) -> Result<Gathered, GatherError> {
        let prometheus = super::prometheus::open(&self.prometheus).map_err(invalid)?;
        let connected = self.connect().await;
        let (kubernetes, source) = connected.map_err(|cause| {
            let help = "name a cluster with --kubeconfig and --context, or plan from a file with --facts";
            invalid(Diagnostic::error(format!("cannot use the kubeconfig: {cause}")).help(help))
        })?;
        let (talos, note) = self.talos().map_err(invalid)?;
        let reading = printable(&format!("Reading {source}"));
        let bar = spinner(reading.clone());
        let progress = |nodes| {
            bar.inc(1);
            bar.set_message(format!("{reading}: asked {} of {nodes} nodes", bar.position()));
        };
        let collection = collect(&kubernetes, talos.as_ref(), prometheus.as_ref(), requests, &progress).await;
        bar.finish_and_clear();
        match collection {
            Ok(Collection { mut facts, notes }) => {
                (facts.run, facts.reached) = match under_way(&kubernetes).await {
                    Ok(UnderWay { run, reached }) => (run, reached),
                    Err(cause) => return Err(GatherError::Unreachable { source, cause: cause.to_string() }),
                };
                let notes =
                    note.map(str::to_owned).into_iter().chain(notes).chain(misspelt_annotation(&facts)).collect();
                Ok(Gathered { facts, source, notes, origin: FactsOrigin::Live })
            }
            Err(cause) => Err(GatherError::Unreachable { source, cause: cause.to_string() }),
        }
    }

    /// Also gives a name for the cluster.
    async fn connect(&self) -> Result<(Client, String), ConfigError> {
        let (config, context) = find_config(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        let name = context.map_or_else(|| "the live cluster".to_owned(), |name| format!("the live cluster {name}"));
        Ok((Client::unlimited(config)?, name))
    }

    /// The client, if there are credentials, and what they do not reach.
    fn talos(&self) -> Result<(Option<talos::Client>, Option<&'static str>), Diagnostic> {
        let Some(mut config) = Talosconfig::find(self.talosconfig.as_deref(), self.talos_context.as_deref()) else {
            return match self.talos_context {
                Some(_) => Err(Diagnostic::error("--talos-context needs a talosconfig").help("pass --talosconfig")),
                None => Ok((None, Some(NO_TALOSCONFIG))),
            };
        };
        let unusable = |error: talos::Error| Diagnostic::error(error.to_string()).help(WITHOUT_TALOS);
        if let (None, Some(names)) = (&config.context, &self.talos_context_names) {
            let known = config.context_names().map_err(unusable)?;
            let Some(name) = names.iter().find(|name| known.contains(name)) else {
                return Ok((None, Some(NO_TALOS_CONTEXT)));
            };
            config.context = Some(name.clone());
        }
        let client = talos::Client::new(config, talos::Limits::default());
        let identity = client.identity().map_err(unusable)?;
        Ok((Some(client), (!identity.is_admin()).then_some(NOT_ADMIN)))
    }
}

#[derive(Debug, thiserror::Error)]
enum RunFactsError {
    #[error("reading upgraderuns is forbidden, so steps in flight, failures and soaks are not known; {0}")]
    Forbidden(Box<MissingRule>),
    #[error("cannot read the UpgradeRuns: {0}")]
    Unreadable(RunReadError),
}

/// Without the steps in flight, failures and soaks, a plan could allow what the controller holds.
async fn under_way(client: &Client) -> Result<UnderWay, RunFactsError> {
    match controller::under_way(client, Utc::now()).await {
        Err(RunReadError::Request(kubernetes::Error::Forbidden { rule: Some(rule), .. })) => {
            // The server refuses a request before it looks whether there is such a kind.
            if client.lacks(API_VERSION).await { Ok(UnderWay::default()) } else { Err(RunFactsError::Forbidden(rule)) }
        }
        read => read.map_err(RunFactsError::Unreadable),
    }
}

fn invalid(error: Diagnostic) -> GatherError {
    GatherError::Invalid(vec![error])
}
