//! The nodes as a plan has left them so far, with aggregates that stay cheap to read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::api::time::Time;
use crate::api::{Fact, Node, PerKind, Role, StepKind, Version};

/// A node's place in `Cluster::nodes`.
pub type NodeId = usize;

#[derive(Clone, Debug)]
pub struct Cluster {
    nodes: Vec<Arc<Node>>,
    control_planes: Vec<NodeId>,
    versions: PerKind<FactCounts<Version>>,
    readiness: FactCounts<bool>,
    revision: u64,
    /// The latest changes, oldest first: the revision before each, and the node that it changed.
    changes: Vec<(u64, NodeId)>,
}

/// The oldest and newest version of one component. Neither is known unless every node's is.
#[derive(Clone, Debug, PartialEq)]
pub struct VersionSpan {
    pub oldest: Version,
    pub newest: Version,
}

/// How many nodes have each value of one fact.
#[derive(Clone, Debug)]
struct FactCounts<T> {
    known: BTreeMap<T, usize>,
    unknown: BTreeMap<NodeId, Arc<str>>,
    absent: usize,
}

/// The version that a step of this kind changes.
pub fn version_of(node: &Node, kind: StepKind) -> &Fact<Version> {
    match kind {
        StepKind::Talos => &node.talos,
        StepKind::ControlPlane => &node.api_server,
        StepKind::Kubelet => &node.kubelet,
    }
}

/// The same, with an absent API server version guessed from the kubelet's.
pub fn guessed_version_of(node: &Node, kind: StepKind) -> &Fact<Version> {
    Some(version_of(node, kind)).filter(|it| kind != StepKind::ControlPlane || !it.is_absent()).unwrap_or(&node.kubelet)
}

/// Whether nodes of this role run what a step of this kind changes.
pub fn applies_to(kind: StepKind, role: Role) -> bool {
    match kind {
        StepKind::Talos | StepKind::Kubelet => true,
        StepKind::ControlPlane => role == Role::ControlPlane,
    }
}

impl Cluster {
    /// Sorts the nodes by name, and guesses an absent API server version from the kubelet's.
    pub fn new(mut nodes: Vec<Arc<Node>>) -> Self {
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        for node in nodes.iter_mut().filter(|node| node.is_control_plane() && node.api_server.is_absent()) {
            Arc::make_mut(node).api_server = guessed_version_of(node, StepKind::ControlPlane).clone();
        }
        let mut cluster = Self {
            control_planes: (0..nodes.len()).filter(|&id| nodes[id].is_control_plane()).collect(),
            nodes,
            versions: PerKind::default(),
            readiness: FactCounts::default(),
            revision: fresh_revision(),
            changes: Vec::new(),
        };
        for id in 0..cluster.nodes.len() {
            StepKind::ALL.into_iter().for_each(|kind| cluster.count_version(id, kind, true));
            cluster.readiness.count(id, &cluster.nodes[id].ready, true);
        }
        cluster
    }

    /// In the order of their names.
    pub fn nodes(&self) -> &[Arc<Node>] {
        &self.nodes
    }

    pub fn node(&self, id: NodeId) -> &Arc<Node> {
        &self.nodes[id]
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.nodes.binary_search_by(|node| node.name.as_str().cmp(name)).ok()
    }

    pub fn control_planes(&self) -> &[NodeId] {
        &self.control_planes
    }

    /// Two clusters with the same revision are equal, so a value computed from one holds for the other.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The nodes that have changed since this cluster had that revision, some more than once. None if it never had
    /// it, or so long ago that reading every node is as quick.
    pub fn changed_since(&self, revision: u64) -> Option<impl Iterator<Item = NodeId>> {
        let start = match self.changes.binary_search_by_key(&revision, |&(before, _)| before) {
            Ok(start) => start,
            Err(_) if revision == self.revision => self.changes.len(),
            Err(_) => return None,
        };
        Some(self.changes[start..].iter().map(|&(_, id)| id))
    }

    pub fn span(&self, kind: StepKind) -> Fact<VersionSpan> {
        self.extremes(kind).map(|&(oldest, newest)| VersionSpan { oldest: oldest.clone(), newest: newest.clone() })
    }

    /// The oldest and the newest version, borrowed.
    pub fn extremes(&self, kind: StepKind) -> Fact<(&Version, &Version)> {
        let counts = &self.versions[kind];
        self.complete(counts).and_then(|&known| match (known.keys().next(), known.keys().next_back()) {
            (Some(oldest), Some(newest)) => Fact::Known((oldest, newest)),
            _ if !applies_to(kind, Role::Worker) => Fact::unknown("the facts have no control plane"),
            _ => Fact::unknown("the facts have no node"),
        })
    }

    /// How many nodes are not ready.
    pub fn unavailable(&self) -> Fact<usize> {
        self.complete(&self.readiness).map(|known| known.get(&false).copied().unwrap_or(0))
    }

    /// A step is done only once a control plane is a healthy etcd voter with a ready API server, and it
    /// leaves no mark.
    pub fn recover(&mut self, id: NodeId) {
        self.change(id, |node| {
            super::remove_marks(node);
            if let Fact::Known(etcd) = &mut node.etcd {
                (etcd.healthy, etcd.learner) = (Fact::Known(true), false);
            }
            if let Some(ready) = &mut node.api_server_ready {
                *ready = Fact::Known(true);
            }
        });
    }

    pub fn set_ready(&mut self, id: NodeId, ready: bool) {
        self.readiness.count(id, &self.nodes[id].ready, false);
        self.readiness.count(id, &Fact::Known(ready), true);
        self.change(id, |node| node.ready = Fact::Known(ready));
    }

    pub fn set_version(&mut self, id: NodeId, kind: StepKind, version: Version) {
        self.count_version(id, kind, false);
        self.change(id, |node| match kind {
            StepKind::Talos => node.talos = Fact::Known(version),
            StepKind::ControlPlane => node.api_server = Fact::Known(version),
            StepKind::Kubelet => node.kubelet = Fact::Known(version),
        });
        self.count_version(id, kind, true);
    }

    /// The node has booted, at this time or soon after. `schematic` is a new one that it now runs.
    pub fn set_booted(&mut self, id: NodeId, at: Time, schematic: Option<&str>) {
        self.change(id, |node| {
            node.booted_at = Fact::Known(at);
            if let Some(id) = schematic {
                node.schematic = Fact::Known(id.to_owned());
            }
        });
    }

    fn change(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        change(Arc::make_mut(&mut self.nodes[id]));
        if self.changes.len() >= 2 * self.nodes.len() {
            self.changes.drain(..self.nodes.len());
        }
        self.changes.push((self.revision, id));
        self.revision = fresh_revision();
    }

    fn count_version(&mut self, id: NodeId, kind: StepKind, add: bool) {
        let node = &self.nodes[id];
        if applies_to(kind, node.role) {
            self.versions[kind].count(id, version_of(node, kind), add);
        }
    }

    fn complete<'a, T>(&self, counts: &'a FactCounts<T>) -> Fact<&'a BTreeMap<T, usize>> {
        match counts.unknown.first_key_value() {
            Some((&id, cause)) => Fact::unknown(format_args!("{}: {cause}", self.nodes[id].name)),
            None if counts.absent > 0 => Fact::Absent,
            None => Fact::Known(&counts.known),
        }
    }
}

/// Revisions only decide what is computed again, so this global counter has no effect on a plan.
fn fresh_revision() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl<T> Default for FactCounts<T> {
    fn default() -> Self {
        Self { known: BTreeMap::new(), unknown: BTreeMap::new(), absent: 0 }
    }
}

impl<T: Ord + Clone> FactCounts<T> {
    fn count(&mut self, id: NodeId, fact: &Fact<T>, add: bool) {
        match (fact, add) {
            (Fact::Known(value), true) => *self.known.entry(value.clone()).or_default() += 1,
            (Fact::Known(value), false) => match self.known.get_mut(value) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.known.remove(value)),
            },
            (Fact::Unknown(cause), true) => drop(self.unknown.insert(id, cause.clone())),
            (Fact::Unknown(_), false) => drop(self.unknown.remove(&id)),
            (Fact::Absent, true) => self.absent += 1,
            (Fact::Absent, false) => self.absent -= 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_the_changes_since_a_revision_of_its_own_past() {
        let nodes = ["a", "b", "c"].map(|name| Arc::new(Node { name: name.to_owned(), ..Node::default() }));
        let mut cluster = Cluster::new(nodes.into());
        let since = |cluster: &Cluster, revision| cluster.changed_since(revision).map(Vec::from_iter);
        let (start, mut branch) = (cluster.revision(), cluster.clone());
        branch.set_ready(1, true);
        cluster.set_ready(2, true);
        cluster.set_ready(0, true);
        assert_eq!(since(&cluster, start), Some(vec![2, 0]));
        assert_eq!(since(&cluster, cluster.revision()), Some(vec![]));
        assert_eq!(since(&cluster, branch.revision()), None);
        (0..6).for_each(|_| cluster.set_ready(0, true));
        assert_eq!(since(&cluster, start), None);
    }
}
