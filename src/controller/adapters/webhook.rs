//! Runs the admission webhook on this replica's own view of the cluster, whether or not it leads.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use super::cluster::{Watcher, under_way};
use crate::admission::{self, FactSource, InputError};
use crate::api::ClusterFacts;
use crate::controller::ports::Observer;
use crate::evaluator::Evaluator;
use crate::kubernetes::Client;

/// Soon enough that the machines' facts are kept current.
const WARM_EVERY: Duration = Duration::from_secs(60);

pub struct Webhook {
    pub listener: TcpListener,
    /// Of its ValidatingWebhookConfiguration and its Secret.
    pub name: String,
}

struct LastFacts {
    watcher: Arc<Watcher>,
    client: Client,
}

impl Webhook {
    /// Never ends.
    pub async fn serve(self, client: Client, namespace: String, watcher: Arc<Watcher>, evaluator: Evaluator) {
        let facts = Arc::new(LastFacts { watcher: watcher.clone(), client: client.clone() });
        // A review has no time to ask a large cluster, or to wait for a dead node.
        let keep_warm = async {
            loop {
                watcher.follow_machines().await;
                tokio::time::sleep(WARM_EVERY).await;
            }
        };
        tokio::join!(admission::serve(self.listener, client, &namespace, &self.name, facts, evaluator), keep_warm);
    }
}

#[tonic::async_trait]
impl FactSource for LastFacts {
    async fn facts(&self) -> Result<ClusterFacts, InputError> {
        self.watcher.follow_machines().await;
        let (view, run) = tokio::join!(self.watcher.view_for_review(), under_way(&self.client, self.watcher.now()));
        let run = run.map_err(|error| InputError::Run(error.into()))?.run;
        view.blind.map_or(Ok(ClusterFacts { run, ..view.facts }), |cause| Err(InputError::Blind(cause)))
    }
}
