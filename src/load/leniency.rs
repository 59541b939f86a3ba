//! What is known about particular fields: which mistakes in them can be let pass, and how to go on after the others.

use serde_json::{Value, json};

use crate::api::{GROUP, TUPPR_GROUP};

/// Names that tuppr once had, or is thought to have. Passing over one would change what the document means.
pub fn replacement(path: &str) -> Option<&'static str> {
    Some(match path {
        "spec.version" | "spec.target" => "spec.talos.version or spec.kubernetes.version",
        "spec.image" => "spec.talos.version (each node's installer image is worked out from what it runs)",
        "spec.upgradePolicy" => "spec.policy (in which placementPreset became placement)",
        "spec.nodeLabelSelector" => "spec.nodeSelector",
        "spec.healthCheckExprs" => "spec.healthChecks",
        "spec.maintenanceWindow" | "spec.maintenanceWindows" | "spec.windows" => "spec.maintenance.windows",
        _ => return None,
    })
}

/// Whether losing the field would let more happen than its author meant.
pub fn is_gate(field: &str) -> bool {
    const GATES: [&str; 11] = [
        "maintenance",
        "windows",
        "timezone",
        "healthChecks",
        "nodeSelector",
        "matchLabels",
        "matchExpressions",
        "suspend",
        "controlPlaneOnly",
        "kubelets",
        "annotations",
    ];
    GATES.contains(&field)
}

/// Whether every field of the mapping at `path` narrows what may happen, so that no unknown one can be passed over.
pub fn holds_only_gates(path: &str) -> bool {
    matches!(path, "spec.nodeSelector" | "spec.maintenance")
}

/// Whether a plan depends on the value at `path`.
pub fn is_read_by_plan(path: &str) -> bool {
    const UNREAD: [&str; 9] = [
        "spec.hooks",
        "spec.silences",
        "spec.talosctl",
        "spec.policy",
        "spec.drain",
        "spec.talos.prePull",
        "spec.kubernetes.endpoint",
        "spec.kubernetes.imageRepository",
        "status",
    ];
    if let Some(field) = path.strip_prefix("metadata.") {
        let annotation = field.strip_prefix("annotations.").and_then(|key| key.split_once('/'));
        return field == "name" || annotation.is_some_and(|(prefix, _)| [GROUP, TUPPR_GROUP].contains(&prefix));
    }
    if matches!(path, "spec.policy.nodrain" | "spec.drain.disableEviction") {
        return true;
    }
    let only_shown = ["].description", "].message", "].reason", "].timeout"].iter().any(|end| path.ends_with(end));
    !only_shown && !UNREAD.iter().any(|unread| path.starts_with(unread))
}

/// Whether the text at `path` is parsed later, so that it cannot keep an unfilled variable.
pub fn is_duration(path: &str) -> bool {
    [".timeout", ".drainTimeout", ".volumeDetachTimeout", ".maxDuration"].iter().any(|end| path.ends_with(end))
}

/// A valid value for a required field that was reported as wrong, so that the rest of its mapping can still be
/// checked. It never reaches a plan, because the error stands. `unique` differs for each mapping.
pub fn stand_in(field: &str, unique: usize) -> Option<Value> {
    Some(match field {
        "name" | "as" => json!(format!("unnamed{unique}")),
        "require" | "expr" => json!("true"),
        "promql" => json!("up"),
        "expression" => json!("dyn(true)"),
        "version" => json!("v1.0.0"),
        "talos" | "kubernetes" => json!({"version": "v1.0.0"}),
        "apiVersion" => json!("v1"),
        "kind" => json!("Node"),
        "start" => json!("0 0 * * *"),
        "duration" => json!("24h"),
        "from" => json!("2000-01-01T00:00:00Z"),
        "until" => json!("2999-01-01T00:00:00Z"),
        "maxUnavailable" => json!(1),
        "reason" => json!("Not stated."),
        "metadata" => json!({"name": format!("unnamed{unique}")}),
        _ => return None,
    })
}
