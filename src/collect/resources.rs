//! The objects that policies and health checks select.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::kubernetes::{Kubernetes, Query};
use crate::api::{Collected, LabelSelector, Selection};
use crate::facts::{Objects, identity, selects};

const AT_ONCE: usize = 16;

/// `resources` and `collected` of a `ClusterFacts`, sorted. `nodes` answer a selection of Nodes.
pub async fn collect_resources(
    kubernetes: &Kubernetes,
    selections: &[Selection],
    nodes: &[Arc<Value>],
) -> (Objects, Vec<Collected>) {
    let selections: BTreeSet<_> = selections.iter().collect();
    let slots = Semaphore::new(AT_ONCE);
    let replies = join_all(selections.iter().map(|selection| async {
        let _slot = slots.acquire().await;
        fetch(kubernetes, selection, nodes).await
    }));
    let replies = replies.await;
    gather(selections.into_iter().zip(replies))
}

/// `resources` and `collected`, from the answer to each selection.
pub fn gather<'a>(
    replies: impl IntoIterator<Item = (&'a Selection, Result<Objects, String>)>,
) -> (Objects, Vec<Collected>) {
    let mut objects = Vec::new();
    let mut collected = Vec::new();
    for (selection, reply) in replies {
        let Selection { api_version, kind, namespace, name, label_selector } = selection.clone();
        let unknown = reply.map(|found| objects.extend(found)).err();
        collected.push(Collected { api_version, kind, namespace, name, label_selector, unknown });
    }
    objects.sort_by(|a, b| key(a).cmp(&key(b)));
    objects.dedup_by(|a, b| key(a) == key(b));
    (objects, collected)
}

fn key(object: &Value) -> impl Ord {
    (object["apiVersion"].as_str(), object["kind"].as_str(), identity(object))
}

/// The Nodes are at hand anyway, so such a selection needs no request.
pub fn is_of_nodes(selection: &Selection) -> bool {
    selection.api_version == "v1" && selection.kind == "Node"
}

async fn fetch(kubernetes: &Kubernetes, selection: &Selection, nodes: &[Arc<Value>]) -> Result<Objects, String> {
    let Selection { api_version, kind, .. } = selection;
    if is_of_nodes(selection) {
        return Ok(nodes.iter().filter(|node| selects(selection, node)).cloned().collect());
    }
    let Located { plural, namespace, labels, fields } = &locate(kubernetes, selection).await?;
    let (namespace, labels, fields) = (namespace.as_deref(), labels.as_deref(), fields.as_deref());
    kubernetes.objects(Query { api_version, plural, namespace, labels, fields }, kind).await
}

/// A selection as the API server takes it. Its group, version and namespace are safe in a URL's path.
pub struct Located {
    pub plural: String,
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
}

pub async fn locate(kubernetes: &Kubernetes, selection: &Selection) -> Result<Located, String> {
    let Selection { api_version, kind, namespace, name, label_selector } = selection;
    // What a rule saw goes into reports, pull requests and snapshots.
    if (api_version.as_str(), kind.as_str()) == ("v1", "Secret") {
        return Err("talgate never reads Secrets".to_owned());
    }
    if !api_version.splitn(2, '/').chain(namespace.as_deref()).all(is_path_segment) {
        return Err(format!("no object can be named {selection}"));
    }
    let (plural, namespaced) = kubernetes.discover(api_version, kind).await?;
    let requirements = label_selector.iter().flat_map(LabelSelector::requirements);
    let labels = requirements.map(|requirement| requirement.to_string()).collect::<Vec<_>>().join(",");
    let escape = |name: &String| name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    Ok(Located {
        plural,
        namespace: namespace.clone().filter(|_| namespaced),
        labels: Some(labels).filter(|labels| !labels.is_empty()),
        fields: name.as_ref().map(|name| format!("metadata.name={}", escape(name))),
    })
}

fn is_path_segment(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
}
