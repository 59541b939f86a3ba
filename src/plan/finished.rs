//! What the present policy makes of steps that were finished under another.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::context::{Context, Purpose};
use super::passes::Passes;
use super::stage::{stage_id, stage_of};
use super::state::State;
use super::{Options, limits};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, FinishedStep, StepStart, Version};
use crate::facts::{Cluster, Step};
use crate::policy::Program;

/// A soak or cooldown that is not over, with the id of its stage or budget.
pub struct Rest {
    pub id: String,
    pub since: Time,
    pub length: TimeDelta,
}

pub struct RestsAfter<'a> {
    pub step: &'a FinishedStep,
    pub cooldowns: Vec<Rest>,
    pub soak: Option<Rest>,
    /// The node's present target.
    pub target: Option<Version>,
}

pub fn longest_rest(program: &Program) -> Option<TimeDelta> {
    let parts = &program.parts;
    parts.stages.iter().map(|it| it.soak).chain(parts.budgets.iter().map(|it| it.cooldown)).flatten().max()
}

/// What the program still asks for after these steps. A stage whose `match` fails for a node has no soak after its step,
/// and makes any plan for it unknown.
pub fn rests_after<'a>(
    program: &Program,
    facts: &ClusterFacts,
    steps: &'a [FinishedStep],
    now: Time,
) -> Vec<RestsAfter<'a>> {
    let Some(longest) = longest_rest(program) else { return Vec::new() };
    let is_recent = |step: &&FinishedStep| {
        step.policies.as_ref() != Some(&program.policy_hash)
            && step.cools_since.max(step.soaks_since).is_some_and(|since| since + longest > now)
    };
    let steps: Vec<_> = steps.iter().filter(is_recent).collect();
    if steps.is_empty() {
        return Vec::new();
    }
    let (cluster, options) = (Cluster::new(facts.nodes.clone()), Options::strict(now));
    let cx = Context::new(program, facts, &options, &cluster, Purpose::DryRun);
    let mut state = State::new(&cx, cluster);
    let lasting = |id: String, since: Option<Time>, length: TimeDelta| {
        since.filter(|&since| since + length > now).map(|since| Rest { id, since, length })
    };
    let rests = |step: &'a FinishedStep| {
        let node = state.cluster.find(&step.node)?;
        let cooldowns = state.cooldowns_after(&cx, node).into_iter().filter_map(|(budget, length)| {
            lasting(program[program.parts.budgets[budget].clause].id.clone(), step.cools_since, length)
        });
        let cooldowns = cooldowns.collect();
        // A stage is chosen before the step.
        state.cluster.set_version(node, step.kind, step.from.clone());
        let planned = match cx.claims.get(node, step.kind) {
            Some(claim) => {
                Passes { cx: &cx, state: &state }
                    .step_for(step.goal, step.kind, node, claim, Fact::Known(step.to.clone()))
                    .step
            }
            None => without_upgrade(program, step),
        };
        let stage = stage_of(&cx.eval(&state.cluster, node, Some(&planned), now)).ok();
        let stage = stage.and_then(|stage| stage_id(program, stage));
        state.cluster.set_version(node, step.kind, step.to.clone());
        Some(RestsAfter {
            step,
            cooldowns,
            soak: stage.and_then(|id| program.soak(&id).and_then(|length| lasting(id, step.soaks_since, length))),
            target: cx.claims.get(node, step.kind).and_then(|it| it.desired.version.known().cloned()),
        })
    };
    steps.into_iter().filter_map(rests).collect()
}

/// The steps in `facts.run` that a present limit can still hold another step for.
pub fn counted_by_limits(program: &Program, facts: &ClusterFacts, now: Time) -> BTreeSet<StepStart> {
    let (cluster, options) = (Cluster::new(facts.nodes.clone()), Options::strict(now));
    limits::holding(&Context::new(program, facts, &options, &cluster, Purpose::Permits), &cluster)
}

/// The version soaks whether or not an upgrade still selects the node.
fn without_upgrade(program: &Program, step: &FinishedStep) -> Step {
    Step {
        kind: step.kind,
        goal: step.goal,
        schematic: None,
        approval: String::new(),
        from: Fact::Known(step.from.clone()),
        to: Fact::Known(step.to.clone()),
        target: Fact::Known(step.to.clone()),
        image: Fact::Absent,
        approved: false,
        duration: program.estimate(step.kind),
        upgrade: "".into(),
        requested_at: Fact::Known(step.started_at),
    }
}
