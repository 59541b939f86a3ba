//! The validating admission webhook. It is early notice, not the gate: the controller checks everything again.

mod answer;
mod certificates;
mod change;
mod documents;
mod review;
mod server;
mod trust;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::api::ClusterFacts;
use crate::evaluator::Evaluator;

#[tonic::async_trait]
pub trait FactSource: Send + Sync {
    /// The cluster as last seen, with the run in progress, or why it is not known.
    async fn facts(&self) -> Result<ClusterFacts, String>;
}

/// Serves until it is dropped. `name` is that of the ValidatingWebhookConfiguration, and of the Secret in `namespace`.
pub async fn serve(
    listener: TcpListener,
    client: kube::Client,
    namespace: &str,
    name: &str,
    facts: Arc<dyn FactSource>,
    evaluator: Evaluator,
) {
    let (publish, served) = watch::channel(None);
    let trust = trust::Trust::new(&client, namespace, name);
    tokio::join!(trust.keep(publish), server::Server::new(client, facts, evaluator).serve(listener, served));
}

#[cfg(test)]
mod tests;
