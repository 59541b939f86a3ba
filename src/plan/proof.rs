//! Blocks later stages until a node of each earlier stage with a soak has taken the change.

use std::collections::{BTreeMap, BTreeSet};

use super::context::Context;
use super::note::{Note, add_a_waiver, some_of};
use super::ordering::Queued;
use super::passes::Passes;
use super::pending::PendingStep;
use super::state::State;
use super::{Effect, judge};
use crate::api::{Fact, Goal, OpenPass, StepKind, Version};
use crate::facts::{NodeId, Step, version_of};

/// The selected nodes of each stage that has a soak, whether or not they take the pass.
pub(super) struct StageMembers(BTreeMap<usize, Vec<NodeId>>);

impl StageMembers {
    pub fn new(cx: &Context<'_>, state: &State, pass: &OpenPass, steps_in_order: &[Queued]) -> Self {
        let stages = &cx.program.parts.stages;
        let last = steps_in_order.last().map_or(0, |queued| queued.stage);
        let must_prove = |stage: usize| stage < last && stages.get(stage).is_some_and(|stage| stage.soak.is_some());
        let mut members = BTreeMap::<_, Vec<_>>::new();
        if !(0..last).any(must_prove) {
            return Self(members);
        }
        let mut add = |stage, node| must_prove(stage).then(|| members.entry(stage).or_default().push(node));
        let selected = steps_in_order.iter().filter(|queued| cx.claims.get(queued.step.node, pass.kind).is_some());
        selected.for_each(|queued| _ = add(queued.stage, queued.step.node));
        let queued: BTreeSet<_> = steps_in_order.iter().map(|queued| queued.step.node).collect();
        for (node, claim) in cx.claims.of_kind(pass.kind).filter(|(node, _)| !queued.contains(node)) {
            let step = Passes { cx, state }.step(pass.kind, node, claim, Fact::Known(pass.to.clone())).step;
            let eval = cx.eval(&state.cluster, node, Some(&step), state.clock);
            let is_there = step.from.known().is_some_and(|version| *version >= pass.to);
            for stage in eval.candidates(&cx.shortlists.stages) {
                match eval.matches(stages[stage].clause) {
                    Ok(true) => {
                        add(stage, node);
                        break;
                    }
                    // A node that may belong to a stage can keep it from being empty, but cannot prove it.
                    Err(_) if !is_there => _ = add(stage, node),
                    _ => {}
                }
            }
        }
        Self(members)
    }

    /// A Talos step in a Kubelet pass needs the proof that it would need in a pass of its own, which is given too.
    pub fn of_first_halves(cx: &Context<'_>, state: &State, steps_in_order: &[Queued]) -> Option<(OpenPass, Self)> {
        let first_halves = steps_in_order.iter().filter(|queued| queued.step.then.is_some());
        let to = first_halves.filter_map(|queued| queued.step.step.to.known()).max()?.clone();
        let pass = OpenPass { kind: StepKind::Talos, to, from: None, later_minor_only: false, inputs: String::new() };
        let members = Self::new(cx, state, &pass, steps_in_order);
        Some((pass, members))
    }

    /// For each stage before this one, the newest version that it has reached, and what it says of a step past that.
    pub fn before(&self, stage: usize, cx: &Context<'_>, state: &State, pass: &OpenPass) -> Vec<Proof> {
        let proof = |(&stage, nodes): (&usize, &Vec<NodeId>)| {
            let version = |node| version_of(state.cluster.node(node), pass.kind).known();
            // Skip rules are asked when a node's pass begins, which may be after this one.
            let is_skipped = |node| {
                let skips = |step: PendingStep| {
                    !judge::ask_skip_rules(&cx.eval(&state.cluster, node, Some(&step.step), state.clock)).0.is_empty()
                };
                state.is_skipped(node, pass.kind) || Passes { cx, state }.next_step(pass.kind, node).is_some_and(skips)
            };
            let describe = |&node: &NodeId| {
                let name = &state.cluster.node(node).name;
                match version(node).filter(|_| !is_skipped(node)) {
                    Some(version) => format!("{name} stays at {version}"),
                    None => format!("{name} is skipped"),
                }
            };
            let clause = cx.program.parts.stages[stage].clause;
            // Older nodes catch up in passes of their own, so waiting for one that goes on in a later pass would be for ever.
            let follows = |&node: &NodeId| {
                let target = cx.claims.get(node, pass.kind).and_then(|claim| claim.desired.version.known());
                target >= Some(&pass.to) && !is_skipped(node)
            };
            let note = if nodes.iter().any(follows) {
                let message = format!("Older nodes catch up to {}, which no node of this stage has tried.", pass.to);
                Note::new(clause, Effect::Warn, message)
            } else {
                let (nodes, waiver) = (some_of(nodes.iter().map(describe)), add_a_waiver(cx.program, clause));
                let problem = format!("No node of this stage has tried {} first: {nodes}", pass.to);
                Note::new(clause, Effect::Wait, format!("{problem}. Let one of them take the step, or {waiver}."))
            };
            let is_met = |goal: &Goal| {
                let met = |&node: &NodeId| {
                    Some(cx.claims.get(node, pass.kind)?.desired.is_met(*goal, state.cluster.node(node), pass.kind))
                };
                nodes.iter().any(|node| met(node) == Some(Fact::Known(true)))
            };
            Proof {
                met: Goal::ALL.into_iter().filter(is_met).collect(),
                reached: nodes.iter().filter_map(|&node| version(node)).max().cloned(),
                note,
            }
        };
        self.0.range(..stage).map(proof).collect()
    }
}

pub(super) struct Proof {
    reached: Option<Version>,
    /// The goals that some node of the stage has met.
    met: Vec<Goal>,
    note: Note,
}

impl Proof {
    /// None if the stage has proven the step's version, or else its goal.
    pub fn ask(&self, step: &Step) -> Option<Note> {
        let is_proven = match step.goal {
            Goal::Version => step.is_rollback() || self.reached.as_ref() >= step.to.known(),
            Goal::Image | Goal::Reboot => self.met.contains(&step.goal),
        };
        (!is_proven).then(|| self.note.clone())
    }
}
