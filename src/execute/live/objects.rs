//! What a step needs to know of Nodes and Pods.

use serde_json::Value;

use crate::api::kubernetes::{is_ready, node_from_object};
use crate::collect::targets;
use crate::execute::{NodeState, Pod};

pub const LABEL: &str = "talgate.dev/upgrading";
pub const OUR_CORDON: &str = "talgate.dev/cordoned";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

/// The pod that this process runs in, which a drain leaves alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnPod {
    pub namespace: String,
    pub name: String,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn node(object: Value) -> NodeState {
    let object = object.into();
    let facts = node_from_object(&object);
    let reserves = |taint: &Value| taint["key"] == CONTROL_PLANE && taint["effect"] == "NoSchedule";
    NodeState {
        revision: text(&object["metadata"]["resourceVersion"]).into(),
        address: targets(std::slice::from_ref(&object)).pop().and_then(|target| target.address.ok()),
        control_plane: facts.is_control_plane(),
        ready: is_ready(&object),
        boot_id: text(&object["status"]["nodeInfo"]["bootID"]).into(),
        kubelet: facts.kubelet.known().cloned(),
        cordoned: object["spec"]["unschedulable"] == true,
        our_cordon: facts.annotations.get(OUR_CORDON).is_some(),
        labelled: facts.labels.get(LABEL).is_some(),
        reserved: items(&object["spec"]["taints"]).iter().any(reserves),
        name: facts.name,
    }
}

pub fn pod(object: &Value, own: Option<&OwnPod>) -> Pod {
    let metadata = &object["metadata"];
    let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
    let owner = items(&metadata["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
    let claim = |volume: &Value| match volume["persistentVolumeClaim"]["claimName"].as_str() {
        Some(claim) => Some(claim.to_owned()),
        None => volume["ephemeral"].is_object().then(|| format!("{name}-{}", text(&volume["name"]))),
    };
    Pod {
        namespace: namespace.into(),
        name: name.into(),
        uid: text(&metadata["uid"]).into(),
        owner: owner.map(|owner| text(&owner["uid"]).into()),
        stays: !metadata["annotations"]["kubernetes.io/config.mirror"].is_null()
            || owner.is_some_and(|owner| owner["kind"] == "DaemonSet")
            || matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed")
            || own.is_some_and(|own| own.namespace == namespace && own.name == name),
        terminating: !metadata["deletionTimestamp"].is_null(),
        claims: items(&object["spec"]["volumes"]).iter().filter_map(claim).collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_drain_leaves_mirror_daemon_set_finished_and_own_pods() {
        let own = OwnPod { namespace: "talgate".into(), name: "me".into() };
        let stays = |object: Value| pod(&object, Some(&own)).stays;
        let owned = |kind| json!({"metadata": {"ownerReferences": [{"kind": kind, "controller": true}]}});
        assert!(stays(json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})));
        assert!(stays(owned("DaemonSet")));
        assert!(stays(json!({"status": {"phase": "Succeeded"}})));
        assert!(stays(json!({"metadata": {"namespace": "talgate", "name": "me"}})));
        assert!(!stays(json!({"metadata": {"namespace": "other", "name": "me"}})));
        assert!(!stays(owned("ReplicaSet")));
    }
}
