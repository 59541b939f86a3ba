//! The flags of `talgate controller` for observe mode, metrics, silences and notifications.

use std::net::SocketAddr;

use futures::future::OptionFuture;
use tokio::net::TcpListener;

use super::flags::secret_name;
use crate::api::Diagnostic;
use crate::controller::adapters::operations::OperationsSettings;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Plan and report, and change nothing. The Talos role os:reader is enough
    #[arg(long)]
    observe: bool,
    /// Where /metrics, /healthz and /readyz are served, such as 0.0.0.0:8080 [default: off]
    #[arg(long, value_name = "IP:PORT")]
    metrics_address: Option<SocketAddr>,
    /// The Alertmanager in which upgrades' silences are held
    #[arg(long, value_name = "URL", env = "TALGATE_ALERTMANAGER_URL", hide_env_values = true)]
    alertmanager_url: Option<String>,
    /// A Secret in the namespace with the `url` to notify, and optionally its `format`: json, slack or ntfy
    #[arg(long, value_name = "NAME", value_parser = secret_name)]
    notify_secret: Option<String>,
}

impl Args {
    pub async fn open(self) -> Result<OperationsSettings, Diagnostic> {
        // Not left to clap, which would print the URL and its password.
        let alertmanager = self.alertmanager_url.map(|url| url.parse()).transpose();
        let alertmanager = alertmanager.map_err(|cause| Diagnostic::error(format!("--alertmanager-url: {cause}")))?;
        let metrics = OptionFuture::from(self.metrics_address.map(TcpListener::bind)).await.transpose();
        let metrics = metrics.map_err(|error| Diagnostic::error(format!("--metrics-address: {error}")))?;
        if let Some(address) = metrics.as_ref().and_then(|listener| listener.local_addr().ok()) {
            tracing::info!(%address, "serving metrics");
        }
        Ok(OperationsSettings { observe: self.observe, metrics, alertmanager, notify_secret: self.notify_secret })
    }
}
