//! `ClusterFacts`: a snapshot of a cluster that is also easy to write by hand.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::time::Time;
use super::{
    Fact, LabelSelector, Labels, Minor, Peers, QueryResult, Reached, RunFacts, StringMap, Version, annotation_keys,
    is_default, selects_objects,
};

pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterFacts {
    /// talgate.dev/v1alpha1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_version: Option<String>,
    /// ClusterFacts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// Not read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata: Option<Value>,
    /// When the facts were collected.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub observed_at: Option<Time>,
    /// The uid of the namespace kube-system, which tells one cluster from another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_id: Option<String>,
    /// Every node, each name once.
    pub nodes: Vec<Arc<Node>>,
    /// The oldest controller manager, scheduler or kube-proxy.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub followers: Fact<Version>,
    /// Which component that is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oldest_follower: Option<String>,
    /// What the controller has under way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: RunFacts,
    /// Whole Kubernetes objects, from which policies and health checks select.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<Arc<Value>>,
    /// The selections that were made. Any other is absent, not empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub collected: Option<Vec<Collected>>,
    /// The results of Prometheus queries. Any other is absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queries: Vec<QueryResult>,
    /// The versions that this cluster has run, for the clusters that follow it.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub reached: Fact<Vec<Reached>>,
    /// A fleet's plan, a test or the controller adds them.
    #[serde(skip)]
    pub peers: Peers,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Node {
    /// The Node's name.
    pub name: String,
    /// Default: Worker.
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Role,
    /// The running Talos version.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub talos: Fact<Version>,
    /// The running kubelet version.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub kubelet: Fact<Version>,
    /// A control plane's API server version. Left out, it is guessed from the kubelet.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub api_server: Fact<Version>,
    /// Whether a control plane's API server is ready, where the source says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_server_ready: Option<Fact<bool>>,
    /// Default: true.
    #[serde(default = "known::<true>")]
    pub ready: Fact<bool>,
    /// Default: false.
    #[serde(default = "known::<false>")]
    pub cordoned: Fact<bool>,
    /// The Node's labels.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "StringMap")]
    pub labels: Arc<Labels>,
    /// The Node's annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "StringMap")]
    pub annotations: Arc<Labels>,
    /// The machine config's installer image, or "" if it names none.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub install_image: Fact<String>,
    /// The running Image Factory schematic, or "" if there is none.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub schematic: Fact<String>,
    /// The host of the Image Factory that made the running schematic, or "" if it does not say.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub factory: Fact<String>,
    /// The names of the running system extensions.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub extensions: Fact<Vec<String>>,
    /// Such as metal or hcloud.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub platform: Fact<String>,
    /// Whether the node booted with SecureBoot.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub secure_boot: Fact<bool>,
    /// Whether GRUB boots it with the machine config's machine.install.extraKernelArgs.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub uses_kernel_args: Fact<bool>,
    /// The Kubernetes components whose image the machine config leaves to Talos's default, such as kubelet.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub unpinned_images: Fact<Vec<String>>,
    /// The version of the etcd image that a control plane's machine config names, or "" if it names none.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub pinned_etcd: Fact<String>,
    /// When the node last booted, by its own clock.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    #[schemars(with = "Fact<String>")]
    pub booted_at: Fact<Time>,
    /// Such as amd64.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub arch: Fact<String>,
    /// A control plane's etcd member.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub etcd: Fact<Etcd>,
    /// What it uses that a Kubernetes release removes, where the source says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removals: Option<Fact<Vec<Removal>>>,
    /// Pods that a PodDisruptionBudget would not let go at present.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain_blockers: Vec<DrainBlocker>,
    /// The Kubernetes Node.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub object: Fact<Arc<Value>>,
}

fn known<const VALUE: bool>() -> Fact<bool> {
    Fact::Known(VALUE)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Role {
    #[default]
    Worker,
    ControlPlane,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Etcd {
    /// Whether the member answers and reports no error.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub healthy: Fact<bool>,
    /// Whether it leads the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leader: bool,
    /// Whether it has no vote yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub learner: bool,
    /// Its alarms, such as NOSPACE.
    #[serde(default, skip_serializing_if = "is_default")]
    pub alarms: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Removal {
    /// The first Kubernetes minor without it, such as "1.32".
    pub release: Minor,
    /// What uses or serves it, such as kube-apiserver or kubelet.
    pub component: String,
    /// API, flag, feature gate or admission plugin.
    pub kind: String,
    /// Such as flowschemas.v1beta3.flowcontrol.apiserver.k8s.io or --cloud-config.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DrainBlocker {
    /// namespace/name.
    pub pod: String,
    /// The PodDisruptionBudget, as namespace/name.
    pub budget: String,
    /// Other budgets that select the pod. Kubernetes refuses to evict a pod that has more than one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlapping: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Collected {
    /// The objects' group and version, such as apps/v1.
    pub api_version: String,
    /// The objects' kind.
    pub kind: String,
    /// Default: every namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Default: every object of the kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// Only objects with these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: Option<LabelSelector>,
    /// Why the request failed, if it did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unknown: Option<String>,
    /// The cluster does not serve the kind. An optional resource is then empty, and any other unknown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_served: bool,
}

selects_objects!(Collected);

impl Node {
    pub fn is_control_plane(&self) -> bool {
        self.role == Role::ControlPlane
    }

    /// What its Node object says that it runs, such as `Talos (v1.12.6)`.
    pub fn os_image(&self) -> Option<&str> {
        self.object.known()?["status"]["nodeInfo"]["osImage"].as_str().filter(|image| !image.is_empty())
    }

    /// The zone label's value, or `""`.
    pub fn zone(&self) -> &str {
        self.labels.get(ZONE_LABEL).unwrap_or("")
    }

    /// The annotation `name` under our prefix, or else under tuppr's, unless it is empty.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        // Most Nodes have none, and spelling out the keys takes longer than this.
        self.annotations.keys().find(|key| key.ends_with(name))?;
        annotation_keys(name).find_map(|key| self.annotations.get(&key)).filter(|value| !value.is_empty())
    }
}
