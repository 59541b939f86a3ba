//! Whether tuppr has an upgrade in progress. It is asked afresh before every permit, and again while it holds.

use serde_json::Value;

use crate::api::{TUPPR_GROUP, document_id};
use crate::controller::model::external::Tuppr;
use crate::kubernetes::{Client, Error, MissingRule};

const KINDS: [(&str, &str); 2] = [("TalosUpgrade", "talosupgrades"), ("KubernetesUpgrade", "kubernetesupgrades")];

pub async fn ask(client: &Client) -> Option<Tuppr> {
    match find(client).await {
        Ok(found) => found.map(Tuppr::InProgress),
        Err(Error::Forbidden { .. }) => {
            let plurals = KINDS.map(|(_, plural)| plural).into();
            let rule = MissingRule::Verbs { group: TUPPR_GROUP, plurals, name: None, verbs: &["list"] };
            Some(Tuppr::Forbidden(format!("listing them is forbidden; {rule}")))
        }
        Err(error) => Some(Tuppr::Unknown(error.to_string())),
    }
}

async fn find(client: &Client) -> Result<Option<String>, Error> {
    // Anyone may ask which groups there are, so a cluster without tuppr needs no grant.
    let Some(version) = client.preferred_version(TUPPR_GROUP).await? else { return Ok(None) };
    let name = |object: &Value| object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    for (kind, plural) in KINDS {
        let upgrades = match client.dynamic(&version, plural).list_at_once().await {
            Err(Error::NotFound(_)) => continue,
            listed => listed?,
        };
        if let Some(busy) = upgrades.iter().find(|it| is_in_progress(it)) {
            return Ok(Some(document_id(&format!("{kind}.{TUPPR_GROUP}"), &name(busy))));
        }
    }
    // A suspended upgrade no longer names the node that its Job is still working on.
    let label = format!("{TUPPR_GROUP}/upgrading");
    let nodes = client.nodes().labelled(&label).list_at_once().await?;
    Ok(nodes.first().map(|node| format!("Node {} has the label {label}", name(node))))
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
