//! Reaching the API server, and reading what talgate keeps there.

use std::path::PathBuf;

use crate::api::{DOCUMENT_KINDS, Diagnostic, GROUP, Run};
use crate::cli::exit::Exit;
use crate::cli::stop::Stop;
use crate::collect::Kubernetes;
use crate::controller::adapters::cluster::{Requests, Source, connect, latest_run_object};
use crate::controller::model::documents::Stored;
use crate::controller::model::subject::{RUN, Subject};
use crate::controller::ports::StoreError;

#[derive(clap::Args)]
pub struct KubeArgs {
    /// The kubeconfig file [default: as kubectl finds it, or the pod's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

pub enum Trouble {
    /// Exit 2.
    Invalid(Diagnostic),
    /// The cluster did not answer, or refused: exit 3.
    Cluster(String),
}

impl KubeArgs {
    pub async fn config(&self) -> Result<kube::Config, Diagnostic> {
        let found = Kubernetes::config(self.kubeconfig.as_deref(), self.context.as_deref()).await;
        found.map(|(config, _)| config).map_err(|cause| {
            Diagnostic::error(format!("cannot use the kubeconfig: {cause}"))
                .help("name a cluster with --kubeconfig and --context")
        })
    }

    /// Runs a command against the cluster.
    pub fn session(&self, command: impl AsyncFnOnce(&Requests) -> Result<Exit, Trouble>) -> Exit {
        let result = block_on(async {
            let config = self.config().await.map_err(Trouble::Invalid)?;
            command(&Requests(connect(&config).map_err(cannot_start).map_err(Trouble::Invalid)?)).await
        });
        match result {
            Ok(Ok(exit)) => exit,
            Err(error) | Ok(Err(Trouble::Invalid(error))) => Stop::from(error).report(),
            Ok(Err(Trouble::Cluster(cause))) => Stop::Unknown(Diagnostic::error(cause)).report(),
        }
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T, Diagnostic> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
    let outcome = runtime.block_on(work);
    // A name lookup that hangs would otherwise be waited for.
    runtime.shutdown_background();
    Ok(outcome)
}

pub fn cannot_start(error: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot start: {error}"))
}

pub fn target(upgrade: &Stored) -> &str {
    upgrade.spec["talos"]["version"].as_str().or(upgrade.spec["kubernetes"]["version"].as_str()).unwrap_or_default()
}

/// The latest run, and with it the subjects as the controller has them.
pub async fn journal(requests: &Requests, documents: &[Stored]) -> Result<(Option<Run>, Vec<Subject>), Trouble> {
    let latest = latest_run_object(requests).await.map_err(|error| unreadable("upgraderuns", &error))?;
    let (run, object) = latest.unzip();
    let subjects = documents.iter().map(|document| document.subject.clone());
    Ok((run, subjects.chain(object.map(|object| Stored::new(RUN, &object).subject)).collect()))
}

pub async fn documents(requests: &Requests) -> Result<Vec<Stored>, Trouble> {
    let mut all = Vec::new();
    for (kind, plural) in DOCUMENT_KINDS {
        let list = requests.get(&Source::ours(plural).path()).await.map_err(|error| unreadable(plural, &error))?;
        let items = list["items"].as_array();
        let items = items.ok_or_else(|| Trouble::Cluster(format!("cannot read {plural}: the reply is no list")))?;
        all.extend(items.iter().map(|object| Stored::new(kind, object)));
    }
    Ok(all)
}

fn unreadable(plural: &str, error: &StoreError) -> Trouble {
    Trouble::Cluster(match error {
        StoreError::NotFound(_) => format!("this cluster has no {plural}.{GROUP}: talgate is not installed in it"),
        error => format!("cannot read {plural}: {error}"),
    })
}
