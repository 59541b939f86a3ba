//! Whether tuppr has an upgrade in progress. It is asked afresh before every permit, and again while it holds.

use serde_json::Value;

use crate::api::TUPPR_GROUP;
use crate::controller::adapters::cluster::Requests;
use crate::controller::model::external::Tuppr;
use crate::controller::ports::{ADD_GRANT, StoreError};

const KINDS: [(&str, &str); 2] = [("TalosUpgrade", "talosupgrades"), ("KubernetesUpgrade", "kubernetesupgrades")];

pub async fn ask(requests: &Requests) -> Option<Tuppr> {
    let grant =
        format!("{{apiGroups: [{TUPPR_GROUP}], resources: [talosupgrades, kubernetesupgrades], verbs: [list]}}");
    match find(requests).await {
        Ok(found) => found.map(Tuppr::InProgress),
        Err(StoreError::Forbidden(_)) => {
            Some(Tuppr::Forbidden(format!("listing them is forbidden; {ADD_GRANT} {grant}")))
        }
        Err(error) => Some(Tuppr::Unknown(error.to_string())),
    }
}

async fn find(requests: &Requests) -> Result<Option<String>, StoreError> {
    // Anyone may ask which groups there are, so a cluster without tuppr needs no grant.
    let Some(group) = requests.find(&format!("/apis/{TUPPR_GROUP}")).await? else { return Ok(None) };
    let unexpected = || StoreError::Other("the API server's reply is not as expected".to_owned());
    let version = group["preferredVersion"]["groupVersion"].as_str().ok_or_else(unexpected)?;
    for (kind, plural) in KINDS {
        let Some(list) = requests.find(&format!("/apis/{version}/{plural}")).await? else { continue };
        if let Some(busy) = list["items"].as_array().ok_or_else(unexpected)?.iter().find(|it| is_in_progress(it)) {
            let name = busy["metadata"]["name"].as_str().unwrap_or_default();
            return Ok(Some(format!("{kind}.{TUPPR_GROUP}/{name}")));
        }
    }
    // A suspended upgrade no longer names the node that its Job is still working on.
    let nodes = requests.get(&format!("/api/v1/nodes?labelSelector={TUPPR_GROUP}/upgrading")).await?;
    let node = nodes["items"][0]["metadata"]["name"].as_str();
    Ok(node.map(|node| format!("Node {node} has the label {TUPPR_GROUP}/upgrading")))
}

fn is_in_progress(upgrade: &Value) -> bool {
    let status = &upgrade["status"];
    let has = |field: &str| match &status[field] {
        Value::Array(items) => !items.is_empty(),
        value => value.as_str().is_some_and(|text| !text.is_empty()),
    };
    let on_a_node = ["currentNode", "currentNodes", "controllerNode", "jobName"].into_iter().any(has);
    let suspended = !upgrade["metadata"]["annotations"][format!("{TUPPR_GROUP}/suspend")].is_null();
    match status["phase"].as_str().unwrap_or_default() {
        "" | "Completed" | "Failed" => false,
        // It is also Pending between two nodes.
        "Pending" => on_a_node || !suspended,
        "MaintenanceWindow" => on_a_node || has("completedNodes"),
        // Its working phases, and any that a later tuppr adds.
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_upgrade_that_is_known_to_rest_lets_talgate_start() {
        let cases = [
            (json!({}), false, false),
            (json!({"phase": "Completed", "completedNodes": ["a"]}), false, false),
            (json!({"phase": "Failed"}), false, false),
            (json!({"phase": "MaintenanceWindow"}), false, false),
            (json!({"phase": "MaintenanceWindow", "completedNodes": ["a"]}), false, true),
            (json!({"phase": "Pending"}), false, true),
            (json!({"phase": "Pending", "currentNode": ""}), true, false),
            (json!({"phase": "Pending", "currentNodes": ["a"]}), true, true),
            (json!({"phase": "Rebooting"}), true, true),
            (json!({"phase": "SomethingNew"}), false, true),
        ];
        for (status, suspended, expected) in cases {
            let annotations = suspended.then(|| json!({"tuppr.home-operations.com/suspend": "true"}));
            let upgrade = json!({"metadata": {"annotations": annotations}, "status": status});
            assert_eq!(is_in_progress(&upgrade), expected, "{upgrade}");
        }
    }
}
