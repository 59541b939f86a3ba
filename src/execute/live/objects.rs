//! What a step needs to know of Nodes and Pods.

use serde_json::Value;

use crate::api::kubernetes::{CORDON_TAINT, OUR_CORDON, UPGRADING_LABEL, is_ready, node_from_object};
use crate::collect::targets;
use crate::execute::{NodeState, Pod};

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
    NodeState {
        revision: text(&object["metadata"]["resourceVersion"]).into(),
        address: targets(std::slice::from_ref(&object)).pop().and_then(|target| target.address.ok()),
        control_plane: facts.is_control_plane(),
        ready: is_ready(&object),
        boot_id: text(&object["status"]["nodeInfo"]["bootID"]).into(),
        kubelet: facts.kubelet.known().cloned(),
        cordoned: object["spec"]["unschedulable"] == true,
        our_cordon: facts.annotations.get(OUR_CORDON).is_some(),
        labelled: facts.labels.get(UPGRADING_LABEL).is_some(),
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
        tolerates_cordon: items(&object["spec"]["tolerations"]).iter().any(tolerates_cordon),
        claims: items(&object["spec"]["volumes"]).iter().filter_map(claim).collect(),
    }
}

fn tolerates_cordon(toleration: &Value) -> bool {
    let [key, operator, value, effect] = ["key", "operator", "value", "effect"].map(|field| text(&toleration[field]));
    let matches = match operator {
        "Exists" => key.is_empty() || key == CORDON_TAINT,
        _ => key == CORDON_TAINT && value.is_empty(),
    };
    matches && matches!(effect, "" | "NoSchedule")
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

    #[test]
    fn only_a_toleration_of_its_taint_passes_a_cordon() {
        for (toleration, passes) in [
            (json!({"operator": "Exists"}), true),
            (json!({"key": CORDON_TAINT, "operator": "Exists", "effect": "NoSchedule"}), true),
            (json!({"key": CORDON_TAINT}), true),
            (json!({"key": CORDON_TAINT, "value": "true"}), false),
            (json!({"operator": "Exists", "effect": "NoExecute"}), false),
            (json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists"}), false),
        ] {
            assert_eq!(
                pod(&json!({"spec": {"tolerations": [toleration]}}), None).tolerates_cordon,
                passes,
                "{toleration}"
            );
        }
    }
}
