//! Asks for each outside fact once.

use std::collections::BTreeSet;

use chrono::Utc;
use futures::future::join_all;
use tokio::sync::Semaphore;

use super::resources::{SelectError, fetch};
use crate::api::Fact;
use crate::facts::{FactAnswer, FactRequest, Observation, SeenNodes, is_of_nodes};
use crate::kubernetes::Client;
use crate::prometheus::Prometheus;

const AT_ONCE: usize = 16;

/// Sorted by request.
pub(super) async fn observe_all(
    client: &Client,
    prometheus: Option<&Prometheus>,
    requests: &[FactRequest],
    nodes: SeenNodes<'_>,
) -> Vec<Observation> {
    let slots = Semaphore::new(AT_ONCE);
    let observations = BTreeSet::from_iter(requests).into_iter().map(|request| async {
        let _slot = slots.acquire().await;
        observe(client, prometheus, request, nodes).await
    });
    join_all(observations).await
}

async fn observe(
    client: &Client,
    prometheus: Option<&Prometheus>,
    request: &FactRequest,
    nodes: SeenNodes<'_>,
) -> Observation {
    let seen_at = Utc::now();
    let answer = match request {
        FactRequest::Query(promql) => match prometheus {
            Some(prometheus) => FactAnswer::Query(promql.clone(), prometheus.query(promql).await),
            None => FactAnswer::Query(promql.clone(), Fact::Absent),
        },
        FactRequest::Objects(selection) if is_of_nodes(selection) => return nodes.select(selection),
        FactRequest::Objects(selection) => match fetch(client, selection).await {
            Err(cause @ SelectError::NotServed { .. }) => FactAnswer::NotServed(selection.clone(), cause.to_string()),
            fetched => FactAnswer::Objects(selection.clone(), fetched.into()),
        },
    };
    Observation { seen_at, answer }
}
