//! The documents as last compiled, and the watches of the objects that they select.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::try_join_all;
use serde_json::Value;
use tokio::sync::Notify;

use super::cache::Cache;
use super::client::Requests;
use super::reach::Reach;
use super::source::Locator;
use crate::api::kubernetes::{drop_volatile, typed};
use crate::api::{Collected, Selection};
use crate::collect::{gather, is_of_nodes};
use crate::controller::model::documents::{self, Stored};
use crate::controller::model::view::Mistake;
use crate::facts::{Objects, selects};
use crate::policy::Program;

pub struct Compiled {
    pub digest: String,
    pub program: Result<Arc<Program>, Arc<[Mistake]>>,
    pub reach: Arc<Reach>,
    /// None for a selection of Nodes, which are cached already.
    selected: BTreeMap<Selection, Option<Arc<Cache<Arc<Value>>>>>,
}

impl Compiled {
    /// It takes over from `before` what is still right, and starts the other watches.
    pub fn new(stored: &[Arc<Stored>], before: Option<&Self>, requests: &Requests, changed: &Arc<Notify>) -> Self {
        let program = documents::compile(stored);
        let reach = program.as_ref().map(|program| Reach::of(program, stored)).unwrap_or_default();
        let same_reach = before.map(|before| before.reach.clone()).filter(|before| **before == reach);
        let watch = |selection: &Selection| {
            let (Selection { api_version, kind, .. }, changed) = (selection.clone(), changed.clone());
            let shape = move |mut object| {
                drop_volatile(&mut object);
                Some(typed(object, &api_version, &kind))
            };
            Arc::new(Cache::start(requests, Locator::Selected(selection.clone()), move |_| changed.notify_one(), shape))
        };
        let needed = program.iter().filter(|it| !it.upgrades.is_empty()).flat_map(|program| program.selections());
        let selected = needed.map(|selection| {
            let running = before.and_then(|before| before.selected.get(&selection)?.clone());
            let cache = running.or_else(|| (!is_of_nodes(&selection)).then(|| watch(&selection)));
            (selection, cache)
        });
        Self {
            digest: documents::digest(stored),
            selected: selected.collect(),
            reach: same_reach.unwrap_or_else(|| Arc::new(reach)),
            program,
        }
    }

    /// Without `nodes`, no selection of Nodes counts as made.
    pub async fn resources(&self, nodes: Option<&[Arc<Value>]>) -> (Objects, Vec<Collected>) {
        let mut replies = Vec::new();
        for (selection, cache) in &self.selected {
            let reply = match (cache, nodes) {
                (Some(cache), _) => {
                    let (objects, health) = cache.read().await;
                    health.map(|()| objects)
                }
                (None, Some(nodes)) => Ok(nodes.iter().filter(|node| selects(selection, node)).cloned().collect()),
                (None, None) => continue,
            };
            replies.push((selection, reply));
        }
        gather(replies)
    }

    pub fn missing_grants(&self) -> impl Iterator<Item = String> {
        self.selected.values().flatten().filter_map(|cache| cache.missing_grant())
    }

    pub async fn refresh(&self) -> Result<(), String> {
        try_join_all(self.selected.values().flatten().map(|cache| cache.refresh_if_small())).await.map(drop)
    }
}
