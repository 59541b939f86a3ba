//! The validating admission webhook. It is early notice, not the gate: the controller checks everything again.

mod answer;
mod certificates;
mod change;
mod documents;
mod review;
mod reviewer;
mod server;
mod trust;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::watch;

pub use self::review::InputError;
pub use self::reviewer::FactSource;
use crate::evaluator::Evaluator;
use crate::kubernetes::Client;

/// Serves until it is dropped. `name` is that of the ValidatingWebhookConfiguration, and of the Secret in `namespace`.
pub async fn serve(
    listener: TcpListener,
    client: Client,
    namespace: &str,
    name: &str,
    facts: Arc<dyn FactSource>,
    evaluator: Evaluator,
) {
    let (publish, served) = watch::channel(None);
    let keeper = trust::CertificateKeeper::new(&client, namespace, name);
    let reviewer = reviewer::Reviewer::new(client, facts, evaluator);
    tokio::join!(keeper.run(publish), server::serve(listener, served, reviewer));
}

#[cfg(test)]
mod tests;
