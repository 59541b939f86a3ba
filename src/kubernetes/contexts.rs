//! A kubeconfig that is read once, for clients of several of its contexts.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};

use super::client::Client;
use super::config::ConfigError;

pub struct Contexts(Kubeconfig);

impl Contexts {
    /// Without a path, as kubectl finds it.
    pub fn read(path: Option<&Path>) -> Result<Self, ConfigError> {
        path.map_or_else(Kubeconfig::read, Kubeconfig::read_from).map(Self).map_err(ConfigError::Kubeconfig)
    }

    /// It sends nothing.
    pub async fn client(&self, context: &str) -> Result<Client, ConfigError> {
        if self.0.contexts.iter().all(|it| it.name != context) {
            return Err(ConfigError::NoContext(context.to_owned()));
        }
        let options = KubeConfigOptions { context: Some(context.to_owned()), ..KubeConfigOptions::default() };
        let config =
            kube::Config::from_custom_kubeconfig(self.0.clone(), &options).await.map_err(ConfigError::Kubeconfig)?;
        // A credential plugin runs here, and one that hangs must hold up no other cluster.
        let made = tokio::task::spawn_blocking(move || Client::rate_limited(&config)).await;
        made.unwrap_or_else(|failed| std::panic::resume_unwind(failed.into_panic())).map_err(ConfigError::Unusable)
    }
}
