//! Keeps one outside fact current.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Notify;

use super::cache::{Cache, Watched};
use super::error::WatchError;
use super::query::QueryWatch;
use crate::api::{Fact, Selection};
use crate::collect::{SelectError, for_rules};
use crate::facts::{FactAnswer, FactRequest, Observation, SeenNodes, is_of_nodes};
use crate::kubernetes::Client;
use crate::prometheus::Prometheus;

/// It stops when it is dropped.
pub enum FactWatch {
    /// They are cached already.
    Nodes(Selection),
    Objects(Selection, Cache<Arc<Value>>),
    Query(QueryWatch),
    /// There is no Prometheus to ask.
    AbsentQuery(String),
}

impl FactWatch {
    /// `changed` is notified whenever the answer changes.
    pub fn start(
        request: &FactRequest,
        client: &Client,
        prometheus: Option<&Prometheus>,
        changed: Arc<Notify>,
    ) -> Self {
        match request {
            FactRequest::Query(promql) => match prometheus {
                Some(prometheus) => Self::Query(QueryWatch::start(promql, prometheus, changed)),
                None => Self::AbsentQuery(promql.clone()),
            },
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
            Self::Query(query) => query.latest().await,
            Self::AbsentQuery(promql) => {
                Observation { seen_at: nodes.seen_at, answer: FactAnswer::Query(promql.clone(), Fact::Absent) }
            }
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
            Self::Nodes(_) | Self::AbsentQuery(_) => Ok(()),
            Self::Query(query) => {
                query.refresh().await;
                Ok(())
            }
            Self::Objects(_, cache) => cache.refresh_if_small().await,
        }
    }

    pub fn missing_grant(&self) -> Option<String> {
        match self {
            Self::Nodes(_) | Self::Query(_) | Self::AbsentQuery(_) => None,
            Self::Objects(_, cache) => cache.missing_grant(),
        }
    }
}
