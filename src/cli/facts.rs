//! The arguments that say where facts come from.

use std::path::PathBuf;
use std::time::Duration;

use chrono::{SubsecRound, Utc};
use indicatif::{ProgressBar, ProgressStyle};

use super::connection::block_on;
use super::stop::Stop;
use crate::api::{API_VERSION, ClusterFacts, Diagnostic, GROUP, RunFacts, Selection, TUPPR_GROUP, closest};
use crate::collect::{Collection, Kubernetes, collect, read_grant};
use crate::controller::{self, ports::StoreError};
use crate::load::load_facts;
use crate::plan::beside;
use crate::report::FactsSummary;
use crate::report::words::fold;
use crate::talos::{self, Talosconfig};

const NO_TALOSCONFIG: &str =
    "No talosconfig was found, so these facts are from Kubernetes alone: no installer images, and nothing about etcd.";
const NOT_ADMIN: &str = "The talosconfig lacks the role os:admin, so the configured installer images were not read.";
const WITHOUT_TALOS: &str = "to plan without Talos: kubectl get nodes -o json | talgate plan PATH --facts -";

#[derive(clap::Args)]
pub struct FactsArgs {
    /// A snapshot, or the output of `kubectl get nodes -o json`; - is standard input [default: the live cluster]
    #[arg(long, value_name = "FILE", help_heading = "Facts")]
    #[arg(conflicts_with_all = ["kubeconfig", "context", "talosconfig", "talos_context"])]
    pub facts: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, value_name = "FILE", help_heading = "Facts")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = "Facts")]
    context: Option<String>,
    /// The talosconfig file [default: as talosctl finds it]
    #[arg(long, value_name = "FILE", help_heading = "Facts")]
    talosconfig: Option<PathBuf>,
    /// The talosconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = "Facts")]
    talos_context: Option<String>,
}

pub struct Gathered {
    pub facts: ClusterFacts,
    /// Where they came from: a file's name, or the cluster's.
    pub source: String,
    /// What a reader should know about how they were collected.
    pub notes: Vec<String>,
}

pub enum GatherError {
    /// A bad file or argument: exit 2.
    Invalid(Vec<Diagnostic>),
    /// The Nodes or the UpgradeRuns could not be read, so nothing is known: exit 3.
    Unreachable { source: String, cause: String },
}

impl Gathered {
    pub fn summary(&self) -> FactsSummary {
        let Self { facts, source, notes } = self;
        let (source, notes) = (source.clone(), notes.clone());
        FactsSummary { source, observed_at: facts.observed_at, node_count: facts.nodes.len(), notes }
    }
}

impl From<GatherError> for Stop {
    fn from(error: GatherError) -> Self {
        match error {
            GatherError::Invalid(errors) => Self::Invalid(errors),
            GatherError::Unreachable { source, cause } => {
                Self::Unknown(Diagnostic::error(format!("{source}: {cause}")))
            }
        }
    }
}

impl FactsArgs {
    pub fn gather(&self, selections: &[Selection]) -> Result<Gathered, GatherError> {
        let Some(path) = &self.facts else { return self.cluster.gather(selections) };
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
        if is_file { beside(work, || Some(self.gather(&[]))) } else { (work(), None) }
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

/// A node whose pin is misspelt would be moved.
fn misspelt_annotation(facts: &ClusterFacts) -> Option<String> {
    const READ: [&str; 3] = ["version", "factory-url", "schematic"];
    facts.nodes.iter().find_map(|node| {
        node.annotations.keys().find_map(|key| {
            let Some((GROUP | TUPPR_GROUP, name)) = key.split_once('/') else { return None };
            let meant = closest(name, READ).filter(|_| !READ.contains(&name))?;
            Some(format!("The annotation `{key}` on {} has no effect. Did you mean `{GROUP}/{meant}`?", node.name))
        })
    })
}

impl ClusterArgs {
    pub fn gather(&self, selections: &[Selection]) -> Result<Gathered, GatherError> {
        block_on(self.observe(selections)).map_err(invalid)?
    }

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
