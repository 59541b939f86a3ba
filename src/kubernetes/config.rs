//! Finds the cluster as kubectl does.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use kube::Config;
use kube::config::{InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{}", with_causes(.0))]
    Kubeconfig(KubeconfigError),
    #[error("{}", with_causes(.0))]
    InCluster(InClusterError),
    #[error("it has no context `{0}`")]
    NoContext(String),
    /// The settings were read, and no client can be made from them.
    #[error("{}", with_causes(.0))]
    Unusable(kube::Error),
}

/// Also gives the name of the context, which a pod has none of. It sends nothing.
pub async fn find_config(
    kubeconfig: Option<&Path>,
    context: Option<&str>,
) -> Result<(Config, Option<String>), ConfigError> {
    let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let in_pod =
        ["KUBERNETES_SERVICE_HOST", "KUBECONFIG"].map(|name| std::env::var_os(name).is_some()) == [true, false];
    let (mut config, name) = match file {
        Ok(file) => {
            let name = context.map(str::to_owned).or(file.current_context.clone());
            let options = KubeConfigOptions { context: name.clone(), ..KubeConfigOptions::default() };
            (Config::from_custom_kubeconfig(file, &options).await.map_err(ConfigError::Kubeconfig)?, name)
        }
        Err(_) if in_pod && kubeconfig.is_none() && context.is_none() => {
            (Config::incluster().map_err(ConfigError::InCluster)?, None)
        }
        Err(error) => return Err(ConfigError::Kubeconfig(error)),
    };
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Ok((config, name))
}

/// First lines only: the rest of a parser's message would quote the kubeconfig, keys and all.
fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string) {
        let line = cause.lines().next().unwrap_or_default();
        if !text.contains(line) {
            text += if text.is_empty() { "" } else { ": " };
            text += line;
        }
    }
    text
}
