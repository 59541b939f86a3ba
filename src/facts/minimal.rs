//! A snapshot that can go into a public repository.

use core::net::IpAddr;
use std::collections::HashMap;
use std::sync::Arc;

use crate::api::{ClusterFacts, Documents, Fact, Labels, Node};

/// Causes and messages quote addresses.
const WITHHELD: &str = "the cause is left out of a minimal snapshot";

/// Without objects and addresses, and with only the annotations that talgate or the documents read.
pub fn minimal(mut facts: ClusterFacts, documents: &Documents) -> ClusterFacts {
    let mut read = HashMap::new();
    let mut is_read = |key: &str| *read.entry(key.to_owned()).or_insert_with(|| documents.may_read(key));
    for node in facts.nodes.iter_mut().map(Arc::make_mut) {
        let labels = node.labels.iter().filter(|(key, value)| value.parse::<IpAddr>().is_err() || is_read(key));
        node.labels = Arc::new(labels.collect::<Labels>());
        node.annotations = Arc::new(node.annotations.iter().filter(|(key, _)| is_read(key)).collect::<Labels>());
        node.object = Fact::Absent;
        node.drain_blockers.clear();
        withhold_causes(node);
    }
    withhold(&mut facts.followers);
    withhold(&mut facts.run.requested);
    withhold(&mut facts.reached);
    for step in &mut facts.run.failed {
        step.message = format!("A step has failed; {WITHHELD}. See `talgate status`.");
    }
    if let Some(halt) = &mut facts.run.halted {
        halt.message = format!("The stage has halted the run; {WITHHELD}. See `talgate status`.");
    }
    ClusterFacts { resources: Vec::new(), queries: Vec::new(), collected: Some(Vec::new()), ..facts }
}

fn withhold<T>(fact: &mut Fact<T>) {
    if let Fact::Unknown(cause) = fact {
        *cause = WITHHELD.into();
    }
}

/// Through JSON, so that a new fact cannot be forgotten.
fn withhold_causes(node: &mut Node) {
    fn walk(value: &mut serde_json::Value) {
        for (key, value) in value.as_object_mut().into_iter().flatten() {
            match key.as_str() {
                "unknown" => *value = WITHHELD.into(),
                "labels" | "annotations" => {}
                _ => walk(value),
            }
        }
    }
    let mut value = serde_json::to_value(&*node).expect("plain data has a JSON form");
    walk(&mut value);
    *node = serde_json::from_value(value).expect("a node reads back as it was written");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{Document, Origin};

    #[test]
    fn keeps_what_a_plan_reads_and_no_address() {
        let facts = json!({
            "clusterId": "5f0c",
            "nodes": [{
                "name": "a", "talos": {"unknown": "10.0.0.1: refused"}, "kubelet": "v1.34.1",
                "etcd": {"healthy": {"unknown": "10.0.0.1: refused"}},
                "labels": {"pool": "gpu", "kube-vip.io/has-ip": "10.0.0.2"},
                "annotations": {"talgate.dev/version": "v1.12.2", "owner": "ml", "cni/address": "10.0.0.1"},
                "object": {"status": {"addresses": [{"address": "10.0.0.1"}]}},
            }],
            "run": {"failed": [{"node": "a", "message": "10.0.0.1 did not come back"}]},
            "resources": [{"apiVersion": "v1", "kind": "Service", "spec": {"clusterIP": "10.0.0.3"}}],
        });
        let spec =
            serde_json::from_value(json!({"rules": [{"name": "r", "require": "node.annotations[\"owner\"] != \"\""}]}));
        let (name, annotations, origin) = ("p".to_owned(), Default::default(), Origin::Object("p".into()));
        let policies = vec![Document { name, annotations, spec: spec.unwrap(), origin, tuppr: false }];
        let kept = minimal(serde_json::from_value(facts).unwrap(), &Documents { policies, ..Documents::default() });
        let kept = serde_json::to_value(kept).unwrap();
        assert!(!kept.to_string().contains("10.0.0."), "{kept}");
        assert_eq!(kept["nodes"][0]["annotations"], json!({"talgate.dev/version": "v1.12.2", "owner": "ml"}));
        assert_eq!(kept["nodes"][0]["labels"], json!({"pool": "gpu"}));
        assert_eq!((&kept["nodes"][0]["talos"], &kept["clusterId"]), (&json!({"unknown": WITHHELD}), &json!("5f0c")));
    }
}
