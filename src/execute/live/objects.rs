//! What a step needs to know of Nodes, Pods and volumes. Each type has only the fields that are read.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimVolumeSource, Toleration};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::api::kubernetes::{CORDON_TAINT, OUR_CORDON, UPGRADING_LABEL, is_ready, node_from_object};
use crate::collect::targets;
use crate::execute::{NodeState, Pod};
use crate::kubernetes::revision_of;

/// The pod that this process runs in, which a drain leaves alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnPod {
    pub namespace: String,
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodObject {
    metadata: ObjectMeta,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodSpec {
    tolerations: Vec<Toleration>,
    volumes: Vec<PodVolume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodVolume {
    name: String,
    persistent_volume_claim: Option<PersistentVolumeClaimVolumeSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct PodStatus {
    phase: Option<String>,
}

#[derive(Deserialize)]
pub struct ClaimObject {
    pub spec: ClaimSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimSpec {
    pub volume_name: Option<String>,
}

#[derive(Deserialize)]
pub struct AttachmentObject {
    pub metadata: ObjectMeta,
    pub spec: AttachmentSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub node_name: String,
    pub source: AttachmentSource,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: Option<String>,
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
        revision: revision_of(&object).into(),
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

pub fn pod(PodObject { metadata, spec, status }: PodObject, own: Option<&OwnPod>) -> Pod {
    let (namespace, name) = (metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
    let owner = metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
    let claim = |volume: PodVolume| match volume.persistent_volume_claim {
        Some(claim) => Some(claim.claim_name),
        None => volume.ephemeral.map(|_| format!("{name}-{}", volume.name)),
    };
    Pod {
        uid: metadata.uid.unwrap_or_default(),
        labels: metadata.labels.unwrap_or_default(),
        stays: metadata.annotations.is_some_and(|all| all.contains_key("kubernetes.io/config.mirror"))
            || owner.as_ref().is_some_and(|owner| owner.kind == "DaemonSet")
            || matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
            || own.is_some_and(|own| own.namespace == namespace && own.name == name),
        owner: owner.map(|owner| owner.uid),
        terminating: metadata.deletion_timestamp.is_some(),
        tolerates_cordon: spec.tolerations.iter().any(tolerates_cordon),
        claims: spec.volumes.into_iter().filter_map(claim).collect(),
        namespace,
        name,
    }
}

fn tolerates_cordon(Toleration { key, operator, value, effect, .. }: &Toleration) -> bool {
    let [key, operator, value, effect] =
        [key, operator, value, effect].map(|field| field.as_deref().unwrap_or_default());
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
        let stays = |object: Value| pod(serde_json::from_value(object).unwrap(), Some(&own)).stays;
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
                pod(serde_json::from_value(json!({"spec": {"tolerations": [toleration]}})).unwrap(), None)
                    .tolerates_cordon,
                passes,
                "{toleration}"
            );
        }
    }
}
