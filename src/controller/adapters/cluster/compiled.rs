//! The documents as last compiled, and the watches of the outside facts that they ask for.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use tokio::sync::Notify;

use super::error::WatchError;
use super::node_reads::NodeReads;
use super::outside::FactWatch;
use crate::controller::model::documents::{self, Stored};
use crate::controller::model::view::ProgramOrMistakes;
use crate::facts::{FactRequest, Observation, SeenNodes};
use crate::kubernetes::Client;
use crate::prometheus::Prometheus;

pub struct CompiledDocuments {
    pub digest: String,
    pub program: ProgramOrMistakes,
    pub reads: Arc<NodeReads>,
    watches: BTreeMap<FactRequest, Arc<FactWatch>>,
}

impl CompiledDocuments {
    /// It takes over from `before` the watches that are still needed, and starts the others.
    pub fn new(
        stored: &[Arc<Stored>],
        before: Option<&Self>,
        client: &Client,
        prometheus: Option<&Prometheus>,
        changed: &Arc<Notify>,
    ) -> Self {
        let program = documents::compile(stored);
        let reads = program.as_ref().map(|program| NodeReads::of(program, stored)).unwrap_or_default();
        let same_reads = before.map(|before| before.reads.clone()).filter(|before| **before == reads);
        let needed = program
            .iter()
            .filter(|it| !it.upgrades.is_empty() || !it.parts.audits.is_empty())
            .flat_map(|program| program.watched_facts());
        let watches = needed.map(|request| {
            let running = before.and_then(|before| before.watches.get(&request).cloned());
            let watch =
                running.unwrap_or_else(|| Arc::new(FactWatch::start(&request, client, prometheus, changed.clone())));
            (request, watch)
        });
        Self {
            digest: documents::digest(stored),
            watches: watches.collect(),
            reads: same_reads.unwrap_or_else(|| Arc::new(reads)),
            program,
        }
    }

    pub async fn observations(&self, nodes: SeenNodes<'_>) -> Vec<Observation> {
        join_all(self.watches.values().map(|watch| watch.latest(nodes))).await
    }

    pub fn missing_grants(&self) -> impl Iterator<Item = String> {
        self.watches.values().filter_map(|watch| watch.missing_grant())
    }

    pub async fn refresh(&self) -> Result<(), WatchError> {
        try_join_all(self.watches.values().map(|watch| watch.refresh())).await.map(drop)
    }
}
