//! What only policies read of the cluster: labels, taints, and the health of its storage.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{self, Fact, QueryResult, Role};
use crate::execute::Component;
use crate::testkit::memory::{Cluster, Node};

pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ROLE: &str = "example.com/role";
pub const HOLD: &str = "example.com/hold";
pub const UPGRADING: &str = "talgate.dev/upgrading";
/// An apiVersion and a kind.
pub const STORAGE: (&str, &str) = ("example.com/v1", "Storage");
pub const ERRORS: &str = "job:errors:ratio";
pub const MIRROR: &str = "mirror.example.com/metal-installer";

#[derive(Clone, Debug, Default)]
pub struct Site {
    /// The control planes have the taint that keeps workloads off them.
    pub tainted: bool,
    /// The nodes with the label `HOLD`.
    pub held: BTreeSet<String>,
    /// The nodes whose annotation takes their installer from `MIRROR`.
    pub mirrored: BTreeSet<String>,
    /// The nodes whose clock is years behind.
    pub slow_clocks: BTreeSet<String>,
    pub storage_fails: bool,
    /// The storage is also unhealthy while a worker is drained, as Ceph is.
    pub storage_minds_drains: bool,
    pub errors_are_high: bool,
    pub prometheus_is_down: bool,
}

pub fn is_worker(node: &str) -> bool {
    node.starts_with('w')
}

pub fn zone(node: &str) -> &'static str {
    if node.ends_with(['1', '3', '5', '7', '9']) { "a" } else { "b" }
}

impl Site {
    pub fn is_tainted(&self, node: &str) -> bool {
        self.tainted && !is_worker(node)
    }

    pub fn storage_is_sick(&self, cluster: &Cluster) -> bool {
        let drained = |node: &Node| !node.state.control_plane && node.state.our_cordon && node.pods.len() == 1;
        self.storage_fails || (self.storage_minds_drains && cluster.nodes.values().any(drained))
    }

    pub fn storage(&self, cluster: &Cluster) -> Arc<Value> {
        let status = json!({"healthy": !self.storage_is_sick(cluster)});
        json!({"apiVersion": STORAGE.0, "kind": STORAGE.1, "metadata": {"name": "main"}, "status": status}).into()
    }

    /// Whether anyone who asks Prometheus sees a low error rate.
    pub fn is_calm(&self) -> bool {
        !self.errors_are_high && !self.prometheus_is_down
    }

    pub fn errors(&self) -> QueryResult {
        let result = match self.prometheus_is_down {
            true => json!({"promql": ERRORS, "unknown": "connection refused"}),
            false => json!({"promql": ERRORS, "samples": [{"value": if self.errors_are_high { 0.25 } else { 0.0 }}]}),
        };
        serde_json::from_value(result).unwrap()
    }

    /// What the API server says of a node.
    pub fn facts(&self, node: &Node) -> api::Node {
        let (state, api_server) = (&node.state, node.running.get(&Component::ApiServer));
        let name = state.name.as_str();
        let role = if state.control_plane { "control-plane" } else { "worker" };
        let labels = [(ZONE, zone(name)), (HOSTNAME, name), (ROLE, role)].into_iter();
        let labels = labels.chain(self.held.contains(name).then_some((HOLD, "true")));
        let annotations = [
            state.our_cordon.then_some(("talgate.dev/cordoned", "true")),
            self.mirrored.contains(name).then_some(("talgate.dev/factory-url", MIRROR)),
        ];
        let taint = || json!({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"});
        let taints: Vec<_> = self.is_tainted(name).then(taint).into_iter().collect();
        api::Node {
            name: name.to_owned(),
            role: if state.control_plane { Role::ControlPlane } else { Role::Worker },
            kubelet: state.kubelet.clone().map_or(Fact::Absent, Fact::Known),
            api_server: api_server.map_or(Fact::Absent, |(version, _)| Fact::Known(version.clone())),
            api_server_ready: api_server.map(|(_, ready)| Fact::Known(*ready)),
            ready: Fact::Known(state.ready),
            cordoned: Fact::Known(state.cordoned),
            labels: Arc::new(labels.chain(state.labelled.then_some((UPGRADING, "true"))).collect()),
            annotations: Arc::new(annotations.into_iter().flatten().collect()),
            object: Fact::Known(json!({"spec": {"taints": taints}}).into()),
            ..api::Node::default()
        }
    }
}
