//! What is kept of each Node.
//!
//! All that follows from the Node alone is worked out once, when it changes. The object itself is kept as text, which
//! is a tenth of its parsed size, and only what the documents can read of it is parsed.

use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::node_reads::NodeReads;
use crate::api::kubernetes::{is_ready, node_from_object};
use crate::api::time::{Time, parse_time};
use crate::api::{Fact, Node};
use crate::collect::{TalosTarget, for_rules};
use crate::policy::hash;

pub struct CachedNode {
    /// Without `object`.
    pub facts: Node,
    /// Not yet checked against the other Nodes' addresses.
    pub target: TalosTarget,
    /// A hash of what it says of its machine.
    pub fingerprint: String,
    pub ready_since: Option<Time>,
    json: Box<str>,
    /// The last one that was asked for.
    excerpt: Mutex<Option<(Arc<NodeReads>, Arc<Value>)>>,
}

impl CachedNode {
    pub fn new(object: Value) -> Self {
        let object = for_rules(object, "v1", "Node");
        let info = &object["status"]["nodeInfo"];
        let said = [&object["metadata"]["uid"], &info["bootID"], &info["osImage"], &info["kubeletVersion"]];
        Self {
            facts: Node { object: Fact::Absent, ..node_from_object(&object) },
            target: TalosTarget::of(&object),
            fingerprint: hash(&(said, is_ready(&object))),
            ready_since: ready_since(&object),
            json: object.to_string().as_str().into(),
            excerpt: Mutex::default(),
        }
    }

    pub fn whole(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was written from JSON that had been parsed")
    }

    pub fn excerpt(&self, reads: &Arc<NodeReads>) -> Arc<Value> {
        let mut last = self.excerpt.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(made_for, _)| !Arc::ptr_eq(made_for, reads));
        last.get_or_insert_with(|| (reads.clone(), Arc::new(reads.excerpt(self.whole())))).1.clone()
    }

    /// Whether a decision would be the same on either. In a large cluster some Node's volumes change all the time.
    pub fn decides_like(&self, other: &Self, reads: &Arc<NodeReads>) -> bool {
        (&self.facts, &self.target, &self.fingerprint, self.ready_since)
            == (&other.facts, &other.target, &other.fingerprint, other.ready_since)
            && self.excerpt(reads) == other.excerpt(reads)
    }
}

impl PartialEq for CachedNode {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

fn ready_since(node: &Value) -> Option<Time> {
    let ready =
        node["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready" && it["status"] == "True")?;
    parse_time(ready["lastTransitionTime"].as_str()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::controller::model::documents::{Stored, compile};

    fn node_with(pointer: &str, value: Value) -> CachedNode {
        let ready = json!({
            "type": "Ready", "status": "True", "lastHeartbeatTime": "", "lastTransitionTime": "2026-03-07T01:00:00Z",
        });
        let mut object = json!({
            "metadata": {"name": "a", "uid": "1", "resourceVersion": "1", "managedFields": [], "labels": {}},
            "spec": {"unschedulable": false},
            "status": {
                "conditions": [ready], "nodeInfo": {"bootID": "1"}, "addresses": [], "images": [], "volumesInUse": [],
            },
        });
        *object.pointer_mut(pointer).unwrap() = value;
        CachedNode::new(object)
    }

    #[test]
    fn only_a_change_that_a_decision_can_see_calls_for_one() {
        let (before, plain) = (node_with("/metadata/name", json!("a")), Arc::default());
        let heartbeat = ["/metadata/resourceVersion", "/metadata/managedFields", "/status/images"];
        for pointer in heartbeat.into_iter().chain(["/status/conditions/0/lastHeartbeatTime"]) {
            assert!(node_with(pointer, json!("2")) == before, "{pointer}");
        }
        for (pointer, value) in [
            ("/metadata/uid", json!("2")),
            ("/metadata/labels", json!({"a": "b"})),
            ("/spec/unschedulable", json!(true)),
            ("/status/nodeInfo/bootID", json!("2")),
            ("/status/addresses", json!([{"type": "InternalIP", "address": "127.0.0.2"}])),
            ("/status/conditions/0/status", json!("Unknown")),
            ("/status/conditions/0/lastTransitionTime", json!("2026-03-07T02:00:00Z")),
        ] {
            assert!(!node_with(pointer, value).decides_like(&before, &plain), "{pointer}");
        }

        let mounted = node_with("/status/volumesInUse", json!(["disk"]));
        assert!(mounted != before && mounted.decides_like(&before, &plain));
        let spec = json!({"rules": [{"name": "r", "require": "node.object.status.volumesInUse == []"}]});
        let stored = [Arc::new(Stored::new("UpgradePolicy", &json!({"metadata": {"name": "p"}, "spec": spec})))];
        assert!(!mounted.decides_like(&before, &Arc::new(NodeReads::of(&compile(&stored).unwrap(), &stored))));
    }
}
