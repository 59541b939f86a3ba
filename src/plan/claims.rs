//! Each upgrade's claims on the nodes of a cluster, and where two collide.

use std::collections::BTreeSet;

use super::note::Note;
use super::{Effect, UpgradeSummary};
use crate::api::{Fact, RunFacts, StepKind};
use crate::facts::{Cluster, Desired, NodeId, VersionSpan, approval, version_of};
use crate::policy::{Moves, Program, Upgrade};

pub(super) struct Claim {
    pub upgrade: usize,
    pub desired: Desired,
}

pub(super) struct Claims {
    /// By node, then by `StepKind`.
    by_node: Vec<[Option<Claim>; StepKind::ALL.len()]>,
    /// The node, the upgrade that has the claim, and one that wants it too.
    conflicts: Vec<(NodeId, usize, usize)>,
    /// For each upgrade, the nodes on which it may move something.
    selected: Vec<Vec<NodeId>>,
}

impl Claims {
    pub fn new(program: &Program, cluster: &Cluster) -> Self {
        let by_node = cluster.nodes().iter().map(|_| Default::default()).collect();
        let mut claims = Self { by_node, conflicts: Vec::new(), selected: Vec::new() };
        for (index, upgrade) in program.upgrades.iter().enumerate() {
            let mut selected = Vec::new();
            for (id, node) in cluster.nodes().iter().enumerate() {
                for kind in upgrade.kinds_moved(node) {
                    selected.extend((selected.last() != Some(&id)).then_some(id));
                    match &mut claims.by_node[id][kind as usize] {
                        Some(first) => claims.conflicts.push((id, first.upgrade, index)),
                        free => *free = Some(Claim { upgrade: index, desired: upgrade.desired(node) }),
                    }
                }
            }
            claims.selected.push(selected);
        }
        claims
    }

    pub fn get(&self, node: NodeId, kind: StepKind) -> Option<&Claim> {
        self.by_node[node][kind as usize].as_ref()
    }

    pub fn of_kind(&self, kind: StepKind) -> impl Iterator<Item = (NodeId, &Claim)> {
        (0..self.by_node.len()).filter_map(move |node| Some((node, self.get(node, kind)?)))
    }

    /// `builtin/selects-nodes` and `builtin/one-target`.
    pub fn check(&self, program: &Program, cluster: &Cluster) -> Vec<(Note, Option<NodeId>)> {
        let mut notes = Vec::new();
        for (upgrade, _) in program.upgrades.iter().zip(&self.selected).filter(|(_, nodes)| nodes.is_empty()) {
            let note = Note::new(program.planner.selects_nodes, Effect::Deny, why_none(upgrade, cluster));
            notes.push((note.at(&upgrade.selector_location), None));
        }
        for &(node, first, second) in &self.conflicts {
            let (first, second) = (&program.upgrades[first], &program.upgrades[second]);
            let message = format!(
                "{} {} and {} would move the same thing. Narrow a nodeSelector, so that each node has one target.",
                first.kind(),
                first.name,
                second.name
            );
            let note = Note::new(program.planner.one_target, Effect::Deny, message);
            notes.push((note.at(&second.selector_location), Some(node)));
        }
        notes
    }

    /// What a step in flight or a failed one moves is not at its target, whatever the node reports.
    pub fn summaries(&self, program: &Program, cluster: &Cluster, run: &RunFacts) -> Vec<UpgradeSummary> {
        let in_flight = run.in_flight.iter().map(|step| (step.node.as_str(), Some(step.kind)));
        let busy: BTreeSet<_> =
            in_flight.chain(run.failed.iter().map(|step| (step.node.as_str(), step.kind))).collect();
        let summary = |(upgrade, selected): (&Upgrade, &Vec<NodeId>)| {
            let arrived = selected.iter().map(|&id| cluster.node(id)).filter(|node| {
                let desired = upgrade.desired(node);
                let is_busy = |kind| busy.contains(&(node.name.as_str(), kind));
                let arrived =
                    |kind| desired.unmet(node, kind) == Fact::Known(None) && !is_busy(Some(kind)) && !is_busy(None);
                upgrade.kinds_moved(node).all(arrived)
            });
            let running = selected.iter().map(|&id| cluster.node(id));
            let running =
                running.flat_map(|node| upgrade.kinds_moved(node).filter_map(|it| version_of(node, it).known()));
            let running = running.fold(None, |span, version| {
                Some(span.map_or((version, version), |(oldest, newest)| (version.min(oldest), version.max(newest))))
            });
            UpgradeSummary {
                running: running.map(|(oldest, newest)| VersionSpan { oldest: oldest.clone(), newest: newest.clone() }),
                kind: upgrade.kind(),
                name: upgrade.name.clone(),
                target: upgrade.target.clone(),
                selected: selected.len(),
                at_target: arrived.count(),
                overridden: selected
                    .iter()
                    .filter(|&&id| upgrade.target_of(cluster.node(id)).known() != Some(&upgrade.target))
                    .count(),
                approval: whole_approval(upgrade, selected, cluster),
                source: upgrade.target_location.position(),
            }
        };
        program.upgrades.iter().zip(&self.selected).map(summary).collect()
    }
}

/// Control planes come first, since they are what needs an approval unless a policy says more.
fn whole_approval(upgrade: &Upgrade, selected: &[NodeId], cluster: &Cluster) -> Option<String> {
    const MOST_PARTS: usize = 16;
    if upgrade.schematic.is_none() && upgrade.reboot_after.is_none() {
        return None;
    }
    let control_planes = cluster.control_planes().iter().filter(|id| selected.binary_search(id).is_ok());
    let mut seen = BTreeSet::new();
    let parts = control_planes
        .chain(selected)
        .flat_map(|&id| Vec::from_iter(upgrade.desired(cluster.node(id)).approval_parts()));
    Some(approval(&upgrade.target, parts.filter(|part| seen.insert(part.clone())).take(MOST_PARTS)))
}

fn why_none(upgrade: &Upgrade, cluster: &Cluster) -> String {
    let mut left: Vec<_> = cluster.nodes().iter().collect();
    let mut message = format!("{} {} selects nothing that it may move: the facts have ", upgrade.kind(), upgrade.name);
    message += &if left.len() == 1 { "1 node".to_owned() } else { format!("{} nodes", left.len()) };
    for requirement in upgrade.selector.requirements() {
        left.retain(|node| requirement.matches(node.labels.get(&requirement.key)));
        message += &format!(", `{requirement}` leaves {}", left.len());
    }
    match upgrade.moves {
        Moves::Kubernetes { control_plane_only: true, .. } => message += ", `controlPlaneOnly` leaves 0",
        Moves::Kubernetes { kubelets: false, .. } => message += ", `kubelets: false` leaves 0",
        _ => {}
    }
    message + if cluster.nodes().is_empty() { ". Check where the facts came from." } else { ". Correct the selection." }
}
