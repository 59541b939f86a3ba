//! Keeps one outside fact current.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Notify;

use super::cache::{Cache, Watched};
use super::error::WatchError;
use crate::api::Selection;
use crate::collect::{SelectError, for_rules};
use crate::facts::{FactAnswer, FactRequest, Observation, SeenNodes, is_of_nodes};
use crate::kubernetes::Client;

/// It stops when it is dropped.
pub enum FactWatch {
    /// They are cached already.
    Nodes(Selection),
    Objects(Selection, Cache<Arc<Value>>),
}

impl FactWatch {
    /// `changed` is notified whenever the answer changes.
    pub fn start(request: &FactRequest, client: &Client, changed: Arc<Notify>) -> Self {
        match request {
            FactRequest::Objects(selection) if is_of_nodes(selection) => Self::Nodes(selection.clone()),
            FactRequest::Objects(selection) => {
                let Selection { api_version, kind, .. } = selection.clone();
                let shape = move |object| Some(for_rules(object, &api_version, &kind));
                let watched = Watched::Selected(client.clone(), selection.clone());
                Self::Objects(selection.clone(), Cache::start(watched, move |_| changed.notify_one(), shape))
            }
        }
    }

    /// The latest answer. It waits only for the first.
    pub async fn latest(&self, nodes: SeenNodes<'_>) -> Observation {
        match self {
            Self::Nodes(selection) => nodes.select(selection),
            Self::Objects(selection, cache) => {
                let seen_at = cache.seen_at();
                let (objects, health) = cache.read().await;
                let answer = match health {
                    Err(WatchError::Select(cause @ SelectError::NotServed { .. })) => {
                        FactAnswer::NotServed(selection.clone(), cause.to_string())
                    }
                    health => FactAnswer::Objects(selection.clone(), health.map(|()| objects).into()),
                };
                Observation { seen_at, answer }
            }
        }
    }

    /// Asks again, before the controller acts.
    pub async fn refresh(&self) -> Result<(), WatchError> {
        match self {
            Self::Nodes(_) => Ok(()),
            Self::Objects(_, cache) => cache.refresh_if_small().await,
        }
    }

    pub fn missing_grant(&self) -> Option<String> {
        match self {
            Self::Nodes(_) => None,
            Self::Objects(_, cache) => cache.missing_grant(),
        }
    }
}
