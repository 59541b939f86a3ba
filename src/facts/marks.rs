//! A node as it is without the label and the cordon that a step has put on it.

use std::sync::Arc;

use serde_json::Value;

use crate::api::kubernetes::{CORDON_TAINT, OUR_CORDON, UPGRADING_LABEL};
use crate::api::{Fact, Labels, Node};

/// Somebody else's cordon stays.
pub fn remove_marks(node: &mut Node) {
    let our_cordon = node.annotations.get(OUR_CORDON).is_some();
    if !our_cordon && node.labels.get(UPGRADING_LABEL).is_none() {
        return;
    }
    let without = |labels: &Labels, unwanted| Arc::new(labels.iter().filter(|(key, _)| *key != unwanted).collect());
    node.labels = without(&node.labels, UPGRADING_LABEL);
    node.annotations = without(&node.annotations, OUR_CORDON);
    if our_cordon {
        node.cordoned = Fact::Known(false);
    }
    let Fact::Known(object) = &mut node.object else { return };
    let object = Arc::make_mut(object);
    remove(object, "/metadata/labels", UPGRADING_LABEL);
    if !our_cordon {
        return;
    }
    remove(object, "/metadata/annotations", OUR_CORDON);
    remove(object, "/spec", "unschedulable");
    if let Some(taints) = object.pointer_mut("/spec/taints").and_then(Value::as_array_mut) {
        taints.retain(|taint| taint["key"] != CORDON_TAINT);
        // Kubernetes leaves out an empty list, and `has()` can tell.
        if taints.is_empty() {
            remove(object, "/spec", "taints");
        }
    }
}

fn remove(object: &mut Value, parent: &str, key: &str) {
    if let Some(parent) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
        parent.remove(key);
    }
}
