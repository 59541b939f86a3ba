//! Puts observations together as facts. Pure.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use super::components::{API_SERVER, ComponentPod, PROXY, STATIC_FOLLOWERS};
use super::drain::DrainBlockers;
use super::etcd::EtcdFacts;
use super::machine::MachineFacts;
use crate::api::{ClusterFacts, Fact, Node, Version};

const NOT_OBSERVED: &str = "Talos has not been asked about this node yet";

#[derive(Clone, Copy)]
pub struct Observed<'a> {
    /// From the pods in kube-system, or why they could not be listed.
    pub components: Result<&'a [ComponentPod], &'a dyn Display>,
    /// By the Node's name. None: there are no Talos credentials, so only the Node objects count.
    pub machines: Option<&'a BTreeMap<String, Arc<MachineFacts>>>,
    pub etcd: Option<&'a EtcdFacts>,
    pub drain_blockers: &'a DrainBlockers,
}

/// The nodes in the order of their names, and the followers. `reported` is what every Node says of itself.
pub fn assemble(reported: impl Iterator<Item = Node>, observed: &Observed<'_>) -> ClusterFacts {
    assemble_completed(reported.map(|node| Arc::new(observed.complete(node))).collect(), observed)
}

/// The same for nodes from `Observed::complete`.
pub fn assemble_completed(mut nodes: Vec<Arc<Node>>, observed: &Observed<'_>) -> ClusterFacts {
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    let oldest = observed.oldest_follower(&nodes);
    ClusterFacts {
        nodes,
        followers: oldest.map(|(version, _)| version.clone()),
        oldest_follower: oldest.known().map(|(_, it)| format!("{} on {}", it.name, it.node)),
        ..ClusterFacts::default()
    }
}

impl<'a> Observed<'a> {
    /// `node` is what a Node says of itself.
    pub fn complete(&self, mut node: Node) -> Node {
        match self.machines.map(|machines| machines.get(&node.name)) {
            Some(Some(machine)) => apply(machine, &mut node),
            Some(None) => apply(&MachineFacts::unknown(NOT_OBSERVED), &mut node),
            None => {}
        }
        if node.is_control_plane() {
            if let Some(etcd) = self.etcd {
                node.etcd = etcd.get(&node.name).cloned().unwrap_or_else(|| Fact::unknown(NOT_OBSERVED));
            }
            let missing = || Fact::unknown(format_args!("{} runs no {API_SERVER}", node.name));
            let api_server = self.component(API_SERVER, &node.name).and_then(|it| it.map_or_else(missing, Fact::Known));
            node.api_server = api_server.and_then(|it| it.version.clone());
            node.api_server_ready = (!api_server.is_absent()).then(|| api_server.map(|it| it.ready));
        }
        node.drain_blockers = self.drain_blockers.get(&node.name).cloned().unwrap_or_default();
        node
    }

    /// A control plane's static pod. None: Talos says that the machine does not run it.
    fn component(&self, name: &str, node: &str) -> Fact<Option<&'a ComponentPod>> {
        let find = |all: &'a [ComponentPod]| all.iter().find(|it| it.name == name && it.node == node);
        if let Some(mirror) = self.components.ok().and_then(find) {
            return Fact::Known(Some(mirror));
        }
        let no_pod = format!("kube-system has no {name} pod on {node}");
        match (self.machines.and_then(|machines| machines.get(node)).map(|it| &it.components), self.components) {
            (Some(Fact::Known(own)), _) => Fact::Known(find(own)),
            (_, Err(cause)) => Fact::unknown(cause),
            (Some(Fact::Unknown(cause)), _) => Fact::unknown(format_args!("{no_pod}, and Talos says {cause}")),
            // A control plane that runs outside of pods is no failure to observe.
            (_, Ok(all)) if all.iter().all(|it| it.name != name) => Fact::Absent,
            _ => Fact::unknown(no_pod),
        }
    }

    fn oldest_follower(&self, nodes: &[Arc<Node>]) -> Fact<(Version, &'a ComponentPod)> {
        let pods = match self.components {
            Ok(pods) => pods,
            Err(cause) => return Fact::unknown(cause),
        };
        let is_there = |name: &String| nodes.binary_search_by(|node| node.name.cmp(name)).is_ok();
        let mut followers: Vec<_> = pods.iter().filter(|it| it.name == PROXY && is_there(&it.node)).collect();
        let mut complete = true;
        for node in nodes.iter().filter(|node| node.is_control_plane()) {
            for name in STATIC_FOLLOWERS {
                match self.component(name, &node.name) {
                    Fact::Known(component) => followers.extend(component),
                    Fact::Unknown(cause) => return Fact::Unknown(cause),
                    Fact::Absent => complete = false,
                }
            }
        }
        // What is not known sorts first, and so becomes the answer.
        let oldest = followers.into_iter().min_by_key(|it| (it.version.known(), it.name, &it.node));
        let oldest = oldest.map_or(Fact::Absent, |it| it.version.map(|version| (version.clone(), it)));
        let api_servers = nodes.iter().filter(|node| node.is_control_plane());
        let newest = api_servers.filter_map(|node| node.api_server.known().or(node.kubelet.known())).max();
        // With some followers missing, those that were seen can prove a lag, but cannot rule one out.
        let lags = oldest.known().is_none_or(|(version, _)| newest.is_some_and(|newest| version < newest));
        if complete || lags { oldest } else { Fact::Absent }
    }
}

/// Talos outranks the Node, also when it fails: what a Node says may be stale.
fn apply(machine: &MachineFacts, node: &mut Node) {
    fn prefer<T: Clone>(asked: &Fact<T>, reported: &mut Fact<T>) {
        if !asked.is_absent() {
            *reported = asked.clone();
        }
    }
    match (&machine.talos, &node.talos) {
        (Fact::Unknown(asked), Fact::Unknown(reported)) => {
            node.talos = Fact::unknown(format_args!("{reported}; {asked}"))
        }
        _ => prefer(&machine.talos, &mut node.talos),
    }
    prefer(&machine.install_image, &mut node.install_image);
    prefer(&machine.schematic, &mut node.schematic);
    prefer(&machine.extensions, &mut node.extensions);
    prefer(&machine.platform, &mut node.platform);
    prefer(&machine.secure_boot, &mut node.secure_boot);
    prefer(&machine.factory, &mut node.factory);
    prefer(&machine.uses_kernel_args, &mut node.uses_kernel_args);
    prefer(&machine.unpinned_images, &mut node.unpinned_images);
    if node.is_control_plane() {
        prefer(&machine.pinned_etcd, &mut node.pinned_etcd);
    }
    prefer(&machine.booted_at, &mut node.booted_at);
    prefer(&machine.arch, &mut node.arch);
    node.removals = Some(machine.removals.clone()).filter(|removals| !removals.is_absent());
}
