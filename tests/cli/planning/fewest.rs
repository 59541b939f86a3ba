//! On small clusters, no way to the targets has fewer drains or reboots than the plan.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use fastrand::Rng;

use super::{Case, cluster};

const NAMES: [&str; 3] = ["cp-1", "w-1", "w-2"];

/// Versions are minors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    talos: u32,
    kubelet: u32,
    has_old_image: bool,
    booted_early: bool,
}

/// The first node is the control plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct State {
    api_server: u32,
    nodes: [Node; 3],
}

#[derive(Debug)]
struct Problem {
    start: State,
    talos: u32,
    kubernetes: u32,
    drain_once: bool,
}

/// Drains and reboots.
type Cost = (usize, usize);

fn talos(minor: u32) -> &'static str {
    ["v1.11.6", "v1.12.11", "v1.13.9"][minor as usize - 11]
}

fn kubernetes(minor: u32) -> &'static str {
    ["v1.31.14", "v1.32.13", "v1.33.13", "v1.34.10", "v1.35.7"][minor as usize - 31]
}

impl State {
    /// By Kubernetes's skew policy and Talos's support matrix.
    fn is_supported(&self) -> bool {
        let runs = |node: &Node, minor| (node.talos + 18..=node.talos + 23).contains(&minor);
        let fits =
            |node: &Node| (node.kubelet..=node.kubelet + 3).contains(&self.api_server) && runs(node, node.kubelet);
        runs(&self.nodes[0], self.api_server) && self.nodes.iter().all(fits)
    }

    fn with(mut self, index: usize, node: Node) -> Self {
        self.nodes[index] = node;
        self
    }
}

impl Problem {
    fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (talos, api_server) = (random.u32(11..=13), random.u32(31..=33));
        let nodes = [(); 3].map(|()| Node {
            talos: random.u32(11..=talos),
            kubelet: random.u32(31..=api_server),
            has_old_image: random.u8(..3) == 0,
            booted_early: random.u8(..3) == 0,
        });
        let kubernetes = random.u32(api_server..=35);
        Self { start: State { api_server, nodes }, talos, kubernetes, drain_once: random.u8(..3) > 0 }
    }

    fn wanted(&self) -> Node {
        Node { talos: self.talos, kubelet: self.kubernetes, has_old_image: false, booted_early: false }
    }

    fn moves(&self, state: State) -> Vec<(State, Cost)> {
        let mut moves = Vec::new();
        if state.api_server < self.kubernetes {
            moves.push((State { api_server: state.api_server + 1, ..state }, (0, 0)));
        }
        for (index, node) in state.nodes.into_iter().enumerate() {
            let kubelets = node.kubelet + 1..=self.kubernetes;
            moves.extend(kubelets.map(|kubelet| (state.with(index, Node { kubelet, ..node }), (1, 0))));
            for talos in node.talos..=self.talos.min(node.talos + 1) {
                for has_old_image in [false, node.has_old_image] {
                    let booted = state.with(index, Node { talos, has_old_image, booted_early: false, ..node });
                    moves.push((booted, (1, 1)));
                    if self.drain_once && index > 0 && talos == self.talos && !has_old_image && booted.is_supported() {
                        moves.push((state.with(index, self.wanted()), (1, 1)));
                    }
                }
            }
        }
        moves.retain(|(next, _)| next.is_supported());
        moves
    }

    /// Dijkstra's search, for the part of the cost that is `counted`.
    fn least(&self, counted: fn(Cost) -> usize) -> Option<usize> {
        let end = State { api_server: self.kubernetes, nodes: [self.wanted(); 3] };
        let (mut queue, mut seen) = (BinaryHeap::from([Reverse((0, self.start))]), BTreeSet::new());
        while let Some(Reverse((cost, state))) = queue.pop() {
            if state == end {
                return Some(cost);
            }
            if seen.insert(state) {
                let unseen = self.moves(state).into_iter().filter(|(next, _)| !seen.contains(next));
                queue.extend(unseen.map(|(next, more)| Reverse((cost + counted(more), next))));
            }
        }
        None
    }

    fn case(&self) -> Case {
        let mut case = cluster(1, 2, talos(self.talos), kubernetes(self.start.api_server));
        for (name, node) in NAMES.into_iter().zip(self.start.nodes) {
            let schematic = if node.has_old_image { "a" } else { "b" }.repeat(64);
            let day = if node.booted_early { 1 } else { 3 };
            let versions = format!("talos: {}, kubelet: {}", talos(node.talos), kubernetes(node.kubelet));
            case = case
                .node(name, &format!("{{{versions}, schematic: {schematic}, bootedAt: '2026-03-0{day}T00:00:00Z'}}"));
        }
        let goals = format!("schematic: {}, rebootAfter: '2026-03-02T00:00:00Z'", "b".repeat(64));
        let case =
            case.document("TalosUpgrade", "talos", &format!("talos: {{version: {}, {goals}}}", talos(self.talos)));
        let waiver = "{rule: builtin/outage-approval, reason: One control plane.}";
        case.kubernetes(kubernetes(self.kubernetes))
            .policy(&format!("{{drainOnce: {}, waivers: [{waiver}]}}", self.drain_once))
    }
}

#[test]
fn the_plan_has_the_fewest_drains_and_reboots() {
    let (mut denied, mut shared) = (0, 0);
    for seed in 0..80 {
        let problem = Problem::new(seed);
        println!("seed {seed}: {problem:?}");
        let Some(least) = problem.least(|cost| cost.0).zip(problem.least(|cost| cost.1)) else {
            problem.case().is("Denied");
            denied += 1;
            continue;
        };
        let is_there = least == (0, 0) && problem.start.api_server == problem.kubernetes;
        let plan = problem.case().is(if is_there { "UpToDate" } else { "Allowed" });
        assert_eq!((plan.count("drains"), plan.count("reboots")), least, "{:#}", plan.0["waves"]);
        shared += plan.steps().filter(|step| step["kind"] == "Kubelet" && step["drains"] == false).count();
    }
    assert!(denied > 0 && shared > 20, "{denied} were denied, and {shared} drains were shared");
}
