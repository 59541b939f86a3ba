//! A Talos cluster in memory, on tokio's clock, for tests. Any [`Wire`] to it has the ports of a step.

mod kubernetes;
mod machine;
mod talos;

use std::collections::BTreeMap;

use serde_json::Value;
use tokio::time::Instant;

use crate::api::Version;
use crate::execute::{Component, KubeError, PulledPass};
use crate::talos::Error;

pub use self::kubernetes::proxy;
pub use self::machine::{Event, JOB, Node, Pace, STATIC_PODS};

/// It stands in every machine config, and must reach no journal.
pub const SECRET: &str = "s3cr3t-token";

pub fn v(text: &str) -> Version {
    text.parse().unwrap()
}

/// What lies between one process and the cluster. It decides whether and when a request is served.
pub trait Wire: Clone + Send + Sync + 'static {
    fn talos<T: Send + 'static>(
        &self,
        call: Call,
        node: &str,
        serve: impl FnOnce(&mut Cluster) -> Result<T, Error> + Send + 'static,
    ) -> impl Future<Output = Result<T, Error>> + Send;

    fn kubernetes<T: Send + 'static>(
        &self,
        call: Call,
        serve: impl FnOnce(&mut Cluster) -> Result<T, KubeError> + Send + 'static,
    ) -> impl Future<Output = Result<T, KubeError>> + Send;

    fn reported_version(node: &Node) -> Version {
        node.talos.clone()
    }

    fn pace(&self) -> Pace;

    fn pulled_pass(&self) -> &PulledPass;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read,
    /// The end of a change that takes its time.
    Outcome,
    Change(Verb),
    /// A change that holds only at the revision that was read.
    Swap(Verb),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Pull,
    Label,
    Cordon,
    Evict,
    Delete,
    Forfeit,
    Upgrade,
    Install,
    Reboot,
    Patch,
    Apply,
    Unmark,
}

/// A change that took effect.
#[derive(Clone, Debug)]
pub struct Deed {
    pub verb: Verb,
    /// Empty for a manifest.
    pub node: String,
    /// The node, pod or kind of object.
    pub subject: String,
    /// What an install or a patch moves; None for Talos itself.
    pub moves: Vec<(Option<Component>, Version)>,
}

#[derive(Default)]
pub struct Cluster {
    pub nodes: BTreeMap<String, Node>,
    /// Those of the bootstrap manifests.
    pub objects: Vec<Value>,
    pub etcd_leader: String,
    /// Counts the changes that the API server shows.
    pub revision: u64,
    pub deeds: Vec<Deed>,
    pub pace: Pace,

    /// The name of the pods that a PodDisruptionBudget keeps.
    pub protected: Option<&'static str>,
    /// The nodes on which it has refused an eviction.
    pub refusals: Vec<String>,
    /// How many seconds a pod takes to end.
    pub termination: u64,
    /// The replacement of a pod tolerates the cordon, and lands on the same node.
    pub pods_come_back: bool,
    pub volumes: Vec<String>,
    pub rolls_back: bool,
    pub never_returns: bool,
    pub installers_fail: bool,
    /// They do so after they have changed the default boot entry.
    pub installers_fail_late: bool,
    /// The default boot entry can be read, which it cannot with GRUB.
    pub sd_boot: bool,
    pub pulls_fail: bool,
    /// How many upgrades and reboots Talos will acknowledge and drop.
    pub drops_requests: u32,
    /// It does not become ready once its image has changed.
    pub crashing: Option<Component>,
    pub no_proxy: bool,
    /// How many of kube-proxy's new pods do not start.
    pub broken_proxies: u64,
}

impl Verb {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl std::fmt::Display for Deed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.verb.name(), self.subject)?;
        self.moves.iter().try_for_each(|(what, to)| write!(f, ": {} {to}", what.map_or("Talos", Component::name)))
    }
}

impl Cluster {
    /// A node whose name begins with `cp` is a control plane. The first leads etcd.
    pub fn new(names: &[String], talos: &Version, kubernetes: &Version, pace: Pace) -> Self {
        let nodes = names.iter().map(|name| (name.clone(), Node::new(name, talos, kubernetes))).collect();
        Self { nodes, etcd_leader: names[0].clone(), pace, ..Self::default() }
    }

    pub fn control_planes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(|node| node.state.control_plane)
    }

    pub fn has_quorum(&self) -> bool {
        self.control_planes().filter(|node| node.runs_etcd()).count() * 2 > self.control_planes().count()
    }

    pub fn serves_api(&self) -> bool {
        self.has_quorum() && self.control_planes().any(|node| node.running[&Component::ApiServer].1)
    }

    /// When a machine next does something by itself.
    pub fn next_due(&self) -> Option<Instant> {
        self.nodes.values().flat_map(|node| &node.agenda).map(|(due, _)| *due).min()
    }

    /// The API server shows a change to this Node, or to its pods.
    pub fn publish(&mut self, name: &str) {
        self.revision += 1;
        if let Some(node) = self.nodes.get_mut(name) {
            node.state.revision = self.revision.to_string();
        }
    }

    fn note(&mut self, verb: Verb, node: &str, subject: &str, moves: Vec<(Option<Component>, Version)>) {
        self.deeds.push(Deed { verb, node: node.into(), subject: subject.into(), moves });
    }
}
