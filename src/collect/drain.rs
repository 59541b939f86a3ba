//! The pods that the eviction API would refuse to evict at present.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use serde::Deserialize;
use serde_json::Value;

use super::list::{ListError, list};
use crate::api::kubernetes::{is_ready, stays_in_a_drain};
use crate::api::{DrainBlocker, LabelSelector};
use crate::facts::identity;
use crate::kubernetes::Client;

const AT_ONCE: usize = 8;

/// By the name of the node.
pub type DrainBlockers = BTreeMap<String, Vec<DrainBlocker>>;

pub(super) struct DisruptionBudget {
    /// namespace/name.
    name: String,
    selector: LabelSelector,
    exhausted: bool,
    releases_unready_pods: bool,
}

/// Lists pods only in the namespaces where a budget could block one.
pub async fn find_drain_blockers(client: &Client) -> Result<DrainBlockers, ListError> {
    let all = client.api::<PodDisruptionBudget>().read_as();
    let mut namespaces: BTreeMap<String, Vec<DisruptionBudget>> = BTreeMap::new();
    for (namespace, budget) in list(&all, |object| DisruptionBudget::new(&object)).await? {
        namespaces.entry(namespace).or_default().push(budget);
    }
    namespaces.retain(|_, budgets| budgets.len() > 1 || budgets.iter().any(|budget| budget.exhausted));
    let searches = stream::iter(namespaces).map(|(namespace, budgets)| async move {
        list(&client.pods().within(&namespace), |pod| blocker(&pod, &budgets)).await
    });
    let mut blockers = DrainBlockers::new();
    for (node, blocker) in searches.buffered(AT_ONCE).try_concat().await? {
        blockers.entry(node).or_default().push(blocker);
    }
    Ok(blockers)
}

impl DisruptionBudget {
    /// With its namespace. A budget with no selector selects nothing.
    pub(super) fn new(object: &Value) -> Option<(String, Self)> {
        let (Some(namespace), Some(name)) = identity(object) else { return None };
        let count = |field| object["status"][field].as_i64().unwrap_or(0);
        let is_met = count("desiredHealthy") > 0 && count("currentHealthy") >= count("desiredHealthy");
        let budget = Self {
            name: format!("{namespace}/{name}"),
            selector: LabelSelector::deserialize(&object["spec"]["selector"]).ok()?,
            exhausted: count("disruptionsAllowed") <= 0,
            releases_unready_pods: is_met || object["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow",
        };
        Some((namespace.to_owned(), budget))
    }
}

/// The pod's node, and what holds the pod there. `budgets` are those of its namespace.
pub(super) fn blocker(pod: &Value, budgets: &[DisruptionBudget]) -> Option<(String, DrainBlocker)> {
    let metadata = &pod["metadata"];
    if stays_in_a_drain(pod) || pod["status"]["phase"] == "Pending" || !metadata["deletionTimestamp"].is_null() {
        return None;
    }
    let mut covering = budgets.iter().filter(|budget| budget.selector.matches(|key| metadata["labels"][key].as_str()));
    let budget = covering.next()?;
    let overlapping: Vec<_> = covering.map(|other| other.name.clone()).collect();
    let held = budget.exhausted && (is_ready(pod) || !budget.releases_unready_pods);
    let (Some(namespace), Some(name)) = identity(pod) else { return None };
    let node = pod["spec"]["nodeName"].as_str().filter(|_| held || !overlapping.is_empty())?;
    Some((
        node.to_owned(),
        DrainBlocker { pod: format!("{namespace}/{name}"), budget: budget.name.clone(), overlapping },
    ))
}
