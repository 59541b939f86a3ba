//! What Kubernetes objects say about a cluster.

use std::sync::Arc;

use serde_json::Value;

use super::{ClusterFacts, Collected, Fact, Labels, Minor, Node, Role, Version};

/// On a node whose step is in flight.
pub const UPGRADING_LABEL: &str = "talgate.dev/upgrading";
/// The annotation that says that a node's cordon is ours.
pub const OUR_CORDON: &str = "talgate.dev/cordoned";
/// Kubernetes puts it on a cordoned node.
pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// The key of a label, and of a taint.
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const ROLE_LABELS: [&str; 2] = [CONTROL_PLANE, "node-role.kubernetes.io/master"];
const EXTENSION_PREFIX: &str = "extensions.talos.dev/";
const FIRST_WITH_EXTENSION_LABELS: Minor = Minor { major: 1, minor: 8 };

/// The facts that a list of every Node gives. The objects have been through `drop_volatile`.
pub fn facts_from_nodes(objects: impl IntoIterator<Item = Value>) -> ClusterFacts {
    let resources: Vec<_> = objects.into_iter().map(|object| typed(object, "v1", "Node")).collect();
    ClusterFacts {
        nodes: resources.iter().map(|object| Arc::new(node_from_object(object))).collect(),
        resources,
        collected: Some(vec![Collected { api_version: "v1".into(), kind: "Node".into(), ..Collected::default() }]),
        ..ClusterFacts::default()
    }
}

/// The items of a list leave out their type, which selections go by.
pub fn typed(mut object: Value, api_version: &str, kind: &str) -> Arc<Value> {
    if let Some(fields) = object.as_object_mut() {
        fields.insert("apiVersion".into(), api_version.into());
        fields.insert("kind".into(), kind.into());
    }
    Arc::new(object)
}

/// Everything that a Node says about itself. What only Talos or the control plane's pods know stays absent.
pub fn node_from_object(object: &Arc<Value>) -> Node {
    let (metadata, info) = (&object["metadata"], &object["status"]["nodeInfo"]);
    let (labels, annotations) = (strings(&metadata["labels"]), strings(&metadata["annotations"]));
    let talos = reported(info, "osImage").and_then(|image| talos_version(image));
    // An extension whose version is no legal label value is an annotation.
    let marks = labels.keys().chain(annotations.keys());
    let mut extensions: Vec<_> = marks.filter_map(|key| key.strip_prefix(EXTENSION_PREFIX)).map(String::from).collect();
    extensions.sort();
    extensions.dedup();
    let schematic = annotations.get(&format!("{EXTENSION_PREFIX}schematic")).unwrap_or_default().to_owned();
    let lists_extensions =
        !extensions.is_empty() || talos.known().is_some_and(|talos| talos.line() >= FIRST_WITH_EXTENSION_LABELS);
    Node {
        name: metadata["name"].as_str().unwrap_or_default().to_owned(),
        role: if is_control_plane(object) { Role::ControlPlane } else { Role::Worker },
        talos,
        kubelet: reported(info, "kubeletVersion").and_then(|text| without_build(text).parse().into()),
        ready: Fact::Known(is_ready(object)),
        cordoned: Fact::Known(object["spec"]["unschedulable"] == true),
        labels: Arc::new(labels),
        annotations: Arc::new(annotations),
        schematic: if lists_extensions { Fact::Known(schematic) } else { Fact::Absent },
        extensions: if lists_extensions { Fact::Known(extensions) } else { Fact::Absent },
        arch: info["architecture"]
            .as_str()
            .filter(|arch| !arch.is_empty())
            .map_or(Fact::Absent, |arch| Fact::Known(arch.into())),
        object: Fact::Known(object.clone()),
        ..Node::default()
    }
}

pub fn is_control_plane(node: &Value) -> bool {
    ROLE_LABELS.iter().any(|key| node["metadata"]["labels"].get(key).is_some())
}

/// Whether a Node has the taint that keeps workloads off a control plane.
pub fn has_control_plane_taint(node: &Value) -> bool {
    let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
    taints.any(|taint| taint["key"] == CONTROL_PLANE && taint["effect"] == "NoSchedule")
}

/// Whether a Node or Pod has the condition Ready.
pub fn is_ready(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Ready" && (it["status"] == "True" || it["status"] == true))
}

/// Removes what changes without meaning anything, and copies of the manifest, which may hold credentials.
/// Whatever reads a cluster does this, so a rule sees the same object in a snapshot as in the cluster.
pub fn drop_volatile(object: &mut Value) {
    let mut remove = |parent: &str, fields: &[&str]| {
        if let Some(parent) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
            parent.retain(|name, _| !fields.contains(&name.as_str()));
        }
    };
    remove("/metadata", &["resourceVersion", "managedFields", "selfLink"]);
    remove("/metadata/annotations", &["kubectl.kubernetes.io/last-applied-configuration"]);
    if let Some(status) = object.get_mut("status").and_then(Value::as_object_mut) {
        if status.contains_key("nodeInfo") {
            status.remove("images");
        }
        let conditions = status.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten();
        for condition in conditions.filter_map(Value::as_object_mut) {
            condition.remove("lastHeartbeatTime");
            condition.remove("lastProbeTime");
        }
    }
}

fn reported<'a>(info: &'a Value, field: &str) -> Fact<&'a str> {
    match info[field].as_str() {
        Some(text) if !text.is_empty() => Fact::Known(text),
        _ => Fact::unknown(format_args!("the Node does not report status.nodeInfo.{field}")),
    }
}

/// `Talos (v1.12.6)`, or `Talos Enterprise (v1.14.5)`.
fn talos_version(os_image: &str) -> Fact<Version> {
    match os_image.strip_suffix(')').and_then(|image| image.rsplit_once(" (")) {
        Some((name, tag)) if name.split(' ').next() == Some("Talos") => without_build(tag).parse().into(),
        _ => Fact::unknown(format_args!("the node runs {os_image}, not Talos")),
    }
}

pub fn without_build(version: &str) -> &str {
    version.split_once('+').map_or(version, |(version, _)| version)
}

/// Kubernetes stores only strings here, but a file written by hand may leave out the quotes.
fn strings(map: &Value) -> Labels {
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    map.as_object().into_iter().flatten().map(|(key, value)| (key, text(value))).collect()
}

/// Whether a drain leaves this Pod alone: it is a mirror pod or a DaemonSet's, or it has ended.
pub fn stays_in_a_drain(pod: &Value) -> bool {
    let metadata = &pod["metadata"];
    metadata["ownerReferences"].as_array().into_iter().flatten().any(|owner| owner["kind"] == "DaemonSet")
        || metadata["annotations"]["kubernetes.io/config.mirror"].is_string()
        || ["Succeeded", "Failed"].iter().any(|phase| pod["status"]["phase"] == *phase)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn running(os_image: &str, metadata: Value) -> Node {
        let info = json!({"osImage": os_image, "kubeletVersion": "v1.34.1", "architecture": "arm64"});
        node_from_object(&Arc::new(json!({"metadata": metadata, "status": {"nodeInfo": info}})))
    }

    #[test]
    fn reads_the_talos_version_of_any_edition() {
        for (image, version) in
            [("Talos (v1.14.0-beta.1)", "v1.14.0-beta.1"), ("Talos Enterprise (v1.14.5)", "v1.14.5")]
        {
            assert_eq!(running(image, json!({})).talos, Fact::Known(version.parse().unwrap()));
        }
        for image in ["Ubuntu 24.04.1 LTS", "Flatcar (v1.12.6)", "Talos (40ae00d-dirty)", ""] {
            let node = running(image, json!({}));
            assert!(matches!(node.talos, Fact::Unknown(_)), "{image}");
            assert_eq!((node.schematic, node.extensions), (Fact::Absent, Fact::Absent));
        }
    }

    #[test]
    fn reads_role_extensions_and_schematic() {
        let labels = json!({"node-role.kubernetes.io/master": "", "extensions.talos.dev/iscsi-tools": "v0.2.0"});
        let annotations = json!({"extensions.talos.dev/schematic": "abc"});
        let node = running("Talos (v1.12.6)", json!({"labels": labels, "annotations": annotations}));
        assert_eq!(node.role, Role::ControlPlane);
        assert_eq!(node.extensions, Fact::Known(vec!["iscsi-tools".into(), "schematic".into()]));
        assert_eq!(node.schematic, Fact::Known("abc".into()));
        assert_eq!((node.ready, node.api_server), (Fact::Known(false), Fact::Absent));
    }

    #[test]
    fn no_labels_means_no_extensions_only_since_talos_publishes_them() {
        assert_eq!(running("Talos (v1.8.0)", json!({})).extensions, Fact::Known(Vec::new()));
        assert_eq!(running("Talos (v1.7.6)", json!({})).extensions, Fact::Absent);
    }
}
