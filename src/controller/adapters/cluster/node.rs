//! What is kept of each Node.
//!
//! All that follows from the Node alone is worked out once, when it changes. The object itself is kept compressed,
//! and only what the documents can read of it is parsed.

use std::io::{Read, read_to_string};
use std::sync::{Arc, Mutex, PoisonError};

use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use serde_json::Value;

use super::node_reads::NodeReads;
use crate::api::kubernetes::{is_ready, node_from_object};
use crate::api::time::{Time, parse_time};
use crate::api::{Fact, Node};
use crate::collect::{MachineFacts, TalosTarget, for_rules};
use crate::policy::hash;

pub struct CachedNode {
    /// Without `object`.
    pub facts: Node,
    /// Not yet checked against the other Nodes' addresses.
    pub target: TalosTarget,
    /// A hash of what it says of its machine.
    pub fingerprint: String,
    pub ready_since: Option<Time>,
    deflated_json: Box<[u8]>,
    /// The last one that was asked for.
    excerpt: Mutex<Option<(Arc<NodeReads>, Arc<Value>)>>,
    /// A worker's whole facts with that excerpt, and what Talos had said then.
    completed: Mutex<Option<(Arc<MachineFacts>, Arc<Node>)>>,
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
            deflated_json: deflate(object.to_string().as_bytes()),
            excerpt: Mutex::default(),
            completed: Mutex::default(),
        }
    }

    pub fn whole(&self) -> Value {
        let json = read_to_string(DeflateDecoder::new(&*self.deflated_json)).expect("it was compressed here");
        serde_json::from_str(&json).expect("it was written from JSON that had been parsed")
    }

    pub fn excerpt(&self, reads: &Arc<NodeReads>) -> Arc<Value> {
        let mut last = self.excerpt.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(made_for, _)| !Arc::ptr_eq(made_for, reads));
        last.get_or_insert_with(|| (reads.clone(), Arc::new(reads.excerpt(self.whole())))).1.clone()
    }

    /// `complete` adds what is known from elsewhere. For a worker that is only `machine`, so views can share the result.
    pub fn completed(
        &self,
        object: Option<&Arc<Value>>,
        machine: Option<&Arc<MachineFacts>>,
        complete: impl FnOnce(Node) -> Node,
    ) -> Arc<Node> {
        let is_object = |other: &Arc<Value>| object.is_some_and(|object| Arc::ptr_eq(object, other));
        let mut last = self.completed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(((made_with, node), machine)) = last.as_ref().zip(machine)
            && Arc::ptr_eq(made_with, machine)
            && node.object.known().is_some_and(is_object)
        {
            return node.clone();
        }
        let node = Arc::new(complete(Node {
            object: object.cloned().map_or(Fact::Absent, Fact::Known),
            ..self.facts.clone()
        }));
        // A review's whole objects are too large to keep.
        let is_excerpt =
            self.excerpt.lock().unwrap_or_else(PoisonError::into_inner).iter().any(|(_, it)| is_object(it));
        if let Some(machine) = machine.filter(|_| is_excerpt && !node.is_control_plane()) {
            *last = Some((machine.clone(), node.clone()));
        }
        node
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
        self.deflated_json == other.deflated_json
    }
}

fn deflate(bytes: &[u8]) -> Box<[u8]> {
    let mut deflated = Vec::new();
    DeflateEncoder::new(bytes, Compression::fast()).read_to_end(&mut deflated).expect("memory can be read");
    deflated.as_slice().into()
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
    fn views_share_a_worker_until_its_machine_or_the_documents_change() {
        let (node, machine) = (node_with("/metadata/name", json!("a")), Arc::<MachineFacts>::default());
        let object = node.excerpt(&Arc::default());
        let first = node.completed(Some(&object), Some(&machine), |it| it);
        let is_shared = |object, machine| Arc::ptr_eq(&first, &node.completed(object, machine, |it| it));
        let (other_object, other_machine) = (Arc::new(node.whole()), Arc::default());
        assert!(!is_shared(Some(&other_object), Some(&machine)) && !is_shared(None, Some(&machine)));
        assert!(!is_shared(Some(&object), None) && is_shared(Some(&object), Some(&machine)));
        assert!(!is_shared(Some(&object), Some(&other_machine)));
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
