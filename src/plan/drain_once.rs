//! Which workers take their last Talos step and their kubelet's under one drain.

use std::collections::BTreeSet;

use super::context::Context;
use super::note::Note;
use super::passes::Passes;
use super::state::State;
use super::{Effect, Finding, PlannedStep};
use crate::api::{ClusterFacts, StepKind};
use crate::facts::NodeId;

#[derive(Default)]
pub(super) struct Choice {
    pub nodes: BTreeSet<NodeId>,
    /// Those that need both steps, and whose stages rule it out.
    pub out_of_order: Vec<NodeId>,
}

/// Waiting with its Talos step must not let a node fall behind one of a later stage, such as a canary behind the
/// control planes.
pub(super) fn choose(cx: &Context<'_>, state: &State, refused: &BTreeSet<NodeId>) -> Choice {
    if !cx.program.parts.drain_once {
        return Choice::default();
    }
    let passes = Passes { cx, state };
    let stage = |node, kind| {
        let claim = cx.claims.get(node, kind)?;
        passes.stage(&passes.step(kind, node, claim, claim.desired.version.clone()))
    };
    let is_drained_by = |node, kind| {
        let upgrade = cx.claims.get(node, kind).map(|claim| &cx.program.upgrades[claim.upgrade]);
        upgrade.is_some_and(|upgrade| upgrade.procedure.drain && upgrade.suspension.is_none())
    };
    let needs_both = |&node: &NodeId| {
        let facts = state.cluster.node(node);
        let target = cx.claims.get(node, StepKind::Talos).and_then(|claim| claim.desired.version.known());
        !facts.is_control_plane()
            && facts.talos.known() <= target
            && passes.needs_kubelet_minor(node)
            && is_drained_by(node, StepKind::Talos)
            && is_drained_by(node, StepKind::Kubelet)
            && !refused.contains(&node)
    };
    let (both, others): (Vec<_>, Vec<_>) =
        (0..state.cluster.nodes().len()).filter(|&node| passes.needs_talos(node)).partition(needs_both);
    // A kubelet with an older target may be due a pass sooner, and its Talos step would overtake an earlier stage's.
    let line = |node| Some(cx.claims.get(node, StepKind::Kubelet)?.desired.version.known()?.line());
    let newest = both.iter().filter_map(|&node| line(node)).max().filter(|_| !cx.program.parts.stages.is_empty());
    let (both, split): (Vec<_>, Vec<_>) = both.into_iter().partition(|&node| {
        line(node) >= newest
            && stage(node, StepKind::Talos).is_some_and(|talos| Some(talos) == stage(node, StepKind::Kubelet))
    });
    let last_to_go_first = others.iter().chain(&split).filter_map(|&node| stage(node, StepKind::Talos)).max();
    let (nodes, early): (Vec<_>, Vec<_>) =
        both.into_iter().partition(|&node| stage(node, StepKind::Talos) >= last_to_go_first);
    Choice { nodes: nodes.into_iter().collect(), out_of_order: [split, early].concat() }
}

pub(super) fn out_of_order(cx: &Context<'_>) -> Note {
    let message = "These nodes are drained twice, because their stage takes Talos before nodes that cannot wait for a \
                   kubelet, such as the control planes. To drain them once, give those an earlier stage.";
    Note::new(cx.program.planner.drain_once, Effect::Warn, message)
}

pub(super) fn too_early(cx: &Context<'_>) -> Note {
    let message =
        "These nodes are drained twice, because an earlier stage has yet to take Talos when their kubelets are due.";
    Note::new(cx.program.planner.drain_once, Effect::Warn, message)
}

pub(super) fn refusal(cx: &Context<'_>, objection: &Finding) -> Note {
    let Finding { rule, message, .. } = objection;
    let message =
        format!("These nodes are drained twice, because {rule} does not allow one drain for both steps: {message}");
    Note::new(cx.program.planner.drain_once, Effect::Warn, message)
}

/// The workers that these steps drain both for Talos and for the kubelet.
pub(super) fn drained_twice<'a>(facts: &ClusterFacts, steps: impl Iterator<Item = &'a PlannedStep> + Clone) -> usize {
    let drained = |kind| -> BTreeSet<_> {
        steps.clone().filter(|step| step.kind == kind && step.drains).map(|step| &step.node).collect()
    };
    let for_kubelet = drained(StepKind::Kubelet);
    if for_kubelet.is_empty() {
        return 0;
    }
    let for_talos = drained(StepKind::Talos);
    let workers = facts.nodes.iter().filter(|node| !node.is_control_plane());
    workers.filter(|node| for_talos.contains(&node.name) && for_kubelet.contains(&node.name)).count()
}
