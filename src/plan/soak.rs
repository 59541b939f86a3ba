//! What a stage with a soak holds: steps while it soaks, and later stages while it has proven nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::Effect;
use super::context::Context;
use super::findings::{Note, add_a_waiver, some_of};
use super::ordering::Queued;
use super::passes::Passes;
use super::state::State;
use crate::api::{Fact, OpenPass, SoakedVersion, Version};
use crate::facts::{NodeId, Step, version_of};

/// A stage's place in the program, and what is soaking there.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Soaking {
    pub stage: usize,
    pub of: Option<SoakedVersion>,
}

impl Soaking {
    /// It holds what builds on its version. A rollback, or a fix under a newer target, gets away from that version.
    pub fn holds(&self, step: &Step) -> bool {
        let builds_on = |of: &SoakedVersion| {
            let is_past = |new: &Fact<Version>, soaked: &Version| new.known().is_some_and(|new| new > soaked);
            of.kind.upgrade_kind() != step.kind.upgrade_kind()
                || !(is_past(&step.to, &of.version) && is_past(&step.target, &of.target))
        };
        !step.is_rollback() && self.of.as_ref().is_none_or(builds_on)
    }

    /// Whether this stage's steps of this pass began it.
    pub fn is_from(&self, stage: usize, pass: &OpenPass) -> bool {
        self.stage == stage
            && self.of.as_ref().is_none_or(|of| of.kind == pass.kind && of.version.line() == pass.to.line())
    }
}

/// The selected nodes of each stage that has a soak, whether or not they take the pass.
pub(super) struct Members(BTreeMap<usize, Vec<NodeId>>);

impl Members {
    pub fn new(cx: &Context<'_>, state: &State, pass: &OpenPass, lineup: &[Queued]) -> Self {
        let stages = &cx.program.parts.stages;
        let last = lineup.last().map_or(0, |queued| queued.stage);
        let must_prove = |stage: usize| stage < last && stages.get(stage).is_some_and(|stage| stage.soak.is_some());
        let mut members = BTreeMap::<_, Vec<_>>::new();
        if !(0..last).any(must_prove) {
            return Self(members);
        }
        let mut add = |stage, node| must_prove(stage).then(|| members.entry(stage).or_default().push(node));
        lineup.iter().for_each(|queued| _ = add(queued.stage, queued.step.node));
        let queued: BTreeSet<_> = lineup.iter().map(|queued| queued.step.node).collect();
        for (node, claim) in cx.claims.of_kind(pass.kind).filter(|(node, _)| !queued.contains(node)) {
            let step = Passes { cx, state }.step(pass.kind, node, claim, Fact::Known(pass.to.clone())).step;
            let scene = cx.scene(&state.cluster, node, Some(&step), state.clock);
            let is_there = step.from.known().is_some_and(|version| *version >= pass.to);
            for stage in scene.candidates(&cx.shortlists.stages) {
                match scene.matches(stages[stage].clause) {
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

    /// For each stage before this one, the newest version that it has reached, and what it says of a step past that.
    pub fn before(&self, stage: usize, cx: &Context<'_>, state: &State, pass: &OpenPass) -> Vec<Proof> {
        let proof = |(&stage, nodes): (&usize, &Vec<NodeId>)| {
            let version = |node| version_of(state.cluster.node(node), pass.kind).known();
            let describe = |&node: &NodeId| {
                let name = &state.cluster.node(node).name;
                match version(node).filter(|_| !state.is_skipped(node, pass.kind)) {
                    Some(version) => format!("{name} stays at {version}"),
                    None => format!("{name} is skipped"),
                }
            };
            let clause = cx.program.parts.stages[stage].clause;
            // Older nodes catch up in passes of their own, so waiting for one that goes on in a later pass would be for ever.
            let follows = |&node: &NodeId| {
                let target = cx.claims.get(node, pass.kind).and_then(|claim| claim.target.known());
                !state.is_skipped(node, pass.kind) && target >= Some(&pass.to)
            };
            let note = if nodes.iter().any(follows) {
                let message = format!("Older nodes catch up to {}, which no node of this stage has tried.", pass.to);
                Note::new(clause, Effect::Warn, message)
            } else {
                let (nodes, waiver) = (some_of(nodes.iter().map(describe)), add_a_waiver(cx.program, clause));
                let problem = format!("No node of this stage has tried {} first: {nodes}", pass.to);
                Note::new(clause, Effect::Wait, format!("{problem}. Let one of them take the step, or {waiver}."))
            };
            Proof { reached: nodes.iter().filter_map(|&node| version(node)).max().cloned(), note }
        };
        self.0.range(..stage).map(proof).collect()
    }
}

pub(super) struct Proof {
    reached: Option<Version>,
    note: Note,
}

impl Proof {
    /// None if the stage has proven the step's version.
    pub fn ask(&self, step: &Step) -> Option<Note> {
        (!step.is_rollback() && self.reached.as_ref() < step.to.known()).then(|| self.note.clone())
    }
}
