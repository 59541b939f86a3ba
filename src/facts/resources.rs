//! Answers a selection from the objects that were collected.

use std::sync::Arc;

use serde_json::Value;

use crate::api::{ClusterFacts, Collected, Fact, LabelSelector, Selection};

/// Kubernetes objects, in the order of namespace and name.
pub type Objects = Vec<Arc<Value>>;

/// A selection that was not made is absent, never empty.
pub fn select(facts: &ClusterFacts, selection: &Selection) -> Fact<Objects> {
    let selected = facts.resources.iter().filter(|object| selects(selection, object));
    let mut keyed: Vec<_> = selected.map(|object| (identity(object), object)).collect();
    keyed.sort_by_key(|(identity, _)| *identity);
    let objects: Objects = keyed.into_iter().map(|(_, object)| object.clone()).collect();
    let Some(collected) = &facts.collected else {
        return if objects.is_empty() { Fact::Absent } else { Fact::Known(objects) };
    };
    let covering = collected.iter().filter(|entry| covers(&entry.selection(), selection));
    let not_served = |entry: &Collected| format!("the cluster does not serve {} {}", entry.api_version, entry.kind);
    match covering.map(|entry| entry.unknown.clone().or(entry.not_served.then(|| not_served(entry)))).min() {
        Some(None) => Fact::Known(objects),
        Some(Some(cause)) => Fact::unknown(cause),
        None => Fact::Absent,
    }
}

/// The same, but a kind that the cluster does not serve has no objects.
pub fn select_optional(facts: &ClusterFacts, selection: &Selection) -> Fact<Objects> {
    let lacks_kind =
        |it: &Collected| it.not_served && it.api_version == selection.api_version && it.kind == selection.kind;
    match select(facts, selection) {
        Fact::Unknown(_) | Fact::Absent if facts.collected.iter().flatten().any(lacks_kind) => Fact::Known(Vec::new()),
        objects => objects,
    }
}

/// An object's namespace and name.
pub fn identity(object: &Value) -> (Option<&str>, Option<&str>) {
    let metadata = &object["metadata"];
    (metadata["namespace"].as_str(), metadata["name"].as_str())
}

pub fn selects(selection: &Selection, object: &Value) -> bool {
    let (namespace, name) = identity(object);
    let label = |key: &str| object["metadata"]["labels"][key].as_str();
    object["apiVersion"] == *selection.api_version
        && object["kind"] == *selection.kind
        // As in kubectl, a namespace means nothing for a kind that has none.
        && (selection.namespace.is_none() || namespace.is_none() || namespace == selection.namespace.as_deref())
        && (selection.name.is_none() || name == selection.name.as_deref())
        && selection.label_selector.as_ref().is_none_or(|selector| selector.matches(label))
}

/// Whether `made` returned every object that `wanted` would.
fn covers(made: &Selection, wanted: &Selection) -> bool {
    let wanted_labels: Vec<_> = wanted.label_selector.iter().flat_map(LabelSelector::requirements).collect();
    made.api_version == wanted.api_version
        && made.kind == wanted.kind
        && (made.namespace.is_none() || made.namespace == wanted.namespace)
        && (made.name.is_none() || made.name == wanted.name)
        && made.label_selector.iter().flat_map(LabelSelector::requirements).all(|made| wanted_labels.contains(&made))
}
