//! What the cluster uses that a Kubernetes release removes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::components::API_SERVER;
use crate::api::{ClusterFacts, Fact, Minor, Removal};
use crate::kubernetes::{self, Client, LONG_DEADLINE};

const METRIC: &str = "apiserver_requested_deprecated_apis{";

/// By component, kind and name.
static REMOVED: LazyLock<HashMap<[&str; 3], Minor>> = LazyLock::new(|| {
    let mut removed = HashMap::new();
    for line in include_str!("removals.txt").lines().filter(|line| !line.starts_with('#')) {
        let words: Vec<_> = line.split(' ').collect();
        let release = words[0].parse::<Minor>().expect("the table is valid");
        removed.extend(words[3..].iter().map(|name| ([words[1], words[2], name], release)));
    }
    removed
});

/// From a machine config. Only names that the table has are passed on, so nothing of the config's own is.
pub(super) fn removed_settings(documents: &[Value], control_plane: bool) -> Vec<Removal> {
    let mut found = BTreeSet::new();
    for (component, settings) in super::config::components(documents, control_plane) {
        let mut note = |key: [&str; 3], kind: &str, name: String| {
            let release = REMOVED.get(&key).copied();
            found.extend(release.map(|release| Removal {
                release,
                component: component.into(),
                kind: kind.into(),
                name,
            }));
        };
        let arguments = &settings["extraArgs"];
        for flag in keys(arguments) {
            note([component, "flag", flag], "flag", format!("--{flag}"));
        }
        let in_files = ["extraConfig", "config"].into_iter().flat_map(|file| keys(&settings[file]["featureGates"]));
        for gate in listed(&arguments["feature-gates"]).chain(in_files) {
            note(["*", "gate", gate], "feature gate", gate.into());
        }
        for plugin in listed(&arguments["enable-admission-plugins"]) {
            note([component, "plugin", plugin], "admission plugin", plugin.into());
        }
    }
    found.into_iter().collect()
}

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
}

/// The names in `A=true,B=false`, or in a list of such.
fn listed(argument: &Value) -> impl Iterator<Item = &str> {
    let values = argument.as_array().map_or(std::slice::from_ref(argument), Vec::as_slice);
    let entries = values.iter().filter_map(Value::as_str).flat_map(|value| value.split(','));
    entries.map(|entry| entry.split_once('=').map_or(entry, |(name, _)| name).trim())
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum MetricsError {
    #[error("reading the API server's metrics is forbidden; {0}")]
    Forbidden(kubernetes::MissingRule),
    #[error("cannot read the API server's metrics: {}", .0.brief())]
    Other(kubernetes::Error),
}

/// The APIs with a date of removal that one API server has been asked for since it started.
pub async fn find_removed_apis(client: &Client) -> Result<Vec<Removal>, MetricsError> {
    match client.with_deadline(LONG_DEADLINE).metrics().await {
        Ok(metrics) => Ok(removed_apis(&metrics)),
        Err(error) => Err(error.missing_rule().cloned().map_or(MetricsError::Other(error), MetricsError::Forbidden)),
    }
}

fn removed_apis(metrics: &str) -> Vec<Removal> {
    let removal = |line: &str| {
        let (labels, _) = line.strip_prefix(METRIC)?.split_once('}')?;
        // None of the values can have a comma or a quote.
        let labels: HashMap<_, _> = labels.split(',').filter_map(|label| label.split_once('=')).collect();
        let label = |name| labels.get(name).map(|value| value.trim_matches('"')).filter(|value| !value.is_empty());
        let name = ["resource", "version", "group"].into_iter().filter_map(label).collect::<Vec<_>>().join(".");
        let release = label("removed_release")?.parse().ok()?;
        Some(Removal { release, component: API_SERVER.into(), kind: "API".into(), name })
    };
    BTreeSet::from_iter(metrics.lines().filter_map(removal)).into_iter().collect()
}

/// Clients may reach any API server, so what one has seen counts for every control plane.
pub fn add_removed_apis(facts: &mut ClusterFacts, apis: &Fact<Vec<Removal>>) {
    for node in facts.nodes.iter_mut().filter(|node| node.is_control_plane()).map(Arc::make_mut) {
        node.removals = Some(match &node.removals {
            Some(settings) => settings.and_then(|settings| apis.map(|apis| [&settings[..], apis].concat())),
            None => apis.clone(),
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn spelled(removals: Vec<Removal>) -> Vec<String> {
        removals.iter().map(|it| format!("{} {} {} {}", it.release, it.component, it.kind, it.name)).collect()
    }

    #[test]
    fn finds_removed_settings_in_both_forms_of_config() {
        let documents = [
            json!({
                "machine": {"kubelet": {"extraConfig": {"featureGates": {"CPUManager": true, "Other": true}}}},
                "cluster": {"apiServer": {"extraArgs": {
                    "cloud-config": "x",
                    "feature-gates": "Other=true, KMSv2=true",
                    "enable-admission-plugins": "NodeRestriction,SecurityContextDeny",
                }}},
            }),
            json!({"kind": "KubeSchedulerConfig", "extraArgs": {"feature-gates": ["AppArmor=true"], "cloud-config": ""}}),
        ];
        let all = [
            "1.30 kube-apiserver admission plugin SecurityContextDeny",
            "1.32 kube-apiserver feature gate KMSv2",
            "1.33 kube-apiserver flag --cloud-config",
            "1.33 kube-scheduler feature gate AppArmor",
            "1.33 kubelet feature gate CPUManager",
        ];
        assert_eq!(spelled(removed_settings(&documents, true)), all);
        assert_eq!(spelled(removed_settings(&documents, false)), all[4..]);
    }

    #[test]
    fn an_api_that_is_only_deprecated_is_no_removal() {
        let line = |group, release, resource, subresource| {
            format!(
                "{METRIC}group=\"{group}\",removed_release=\"{release}\",resource=\"{resource}\",\
                 subresource=\"{subresource}\",version=\"v1beta3\"}} 1\n"
            )
        };
        let metrics = [
            line("", "", "endpoints", ""),
            line("flow", "1.32", "schemas", ""),
            line("flow", "1.32", "schemas", "status"),
        ];
        assert_eq!(spelled(removed_apis(&metrics.concat())), ["1.32 kube-apiserver API schemas.v1beta3.flow"]);
    }
}
