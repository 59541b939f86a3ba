//! Connects a command to the API server.

use std::path::PathBuf;

use super::error::CommandError;
use crate::api::Diagnostic;
use crate::cli::exit::Exit;
use crate::cli::stop::Stop;
use crate::kubernetes::{Client, Contexts, find_config};

#[derive(clap::Args)]
pub struct KubeArgs {
    /// The kubeconfig file [default: as kubectl finds it, or the pod's]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl KubeArgs {
    pub async fn config(&self) -> Result<kube::Config, Diagnostic> {
        let found = find_config(self.kubeconfig.as_deref(), self.context.as_deref()).await;
        found.map(|(config, _)| config).map_err(|cause| {
            Diagnostic::error(format!("cannot use the kubeconfig: {cause}"))
                .help("name a cluster with --kubeconfig and --context")
        })
    }

    pub fn contexts(&self) -> Result<Contexts, Diagnostic> {
        Contexts::read(self.kubeconfig.as_deref()).map_err(|cause| {
            Diagnostic::error(format!("cannot use the kubeconfig: {cause}")).help("name one with --kubeconfig")
        })
    }

    /// Runs a command against the cluster.
    pub fn session(&self, command: impl AsyncFnOnce(&Client) -> Result<Exit, CommandError>) -> Exit {
        let result = block_on(async {
            let config = self.config().await.map_err(CommandError::Invalid)?;
            command(&Client::rate_limited(&config).map_err(cannot_start).map_err(CommandError::Invalid)?).await
        });
        match result {
            Ok(Ok(exit)) => exit,
            Ok(Err(error)) => Stop::from(error).report(),
            Err(error) => Stop::from(error).report(),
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
