//! What the present policy makes of steps that were finished under another.

use std::collections::BTreeSet;

use super::context::{Context, Purpose};
use super::passes::Passes;
use super::stage::{stage_id, stage_of};
use super::state::State;
use super::{Options, limits};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, StepRecord, StepStart, Version};
use crate::facts::{Cluster, Step};
use crate::policy::Program;

/// The ids of a step's stage, unless that is a built-in one, and of the budgets that count its node for a cooldown.
#[derive(Default)]
pub struct StepPlace {
    pub stage: Option<String>,
    pub cooldowns: Vec<String>,
    /// The node's present target.
    pub target: Option<Version>,
}

/// One for each step. A stage whose `match` fails for a node places it nowhere, and makes any plan for it unknown.
pub fn place_finished(program: &Program, facts: &ClusterFacts, steps: &[&StepRecord], now: Time) -> Vec<StepPlace> {
    let (cluster, options) = (Cluster::new(facts.nodes.clone()), Options::strict(now));
    let cx = Context::new(program, facts, &options, &cluster, Purpose::DryRun);
    let mut state = State::new(&cx, cluster);
    let place = |step: &&StepRecord| {
        let Some(node) = state.cluster.find(&step.node) else { return StepPlace::default() };
        let cooldowns = state.cooldowns_after(&cx, node).into_iter();
        let cooldowns = cooldowns.map(|(budget, _)| program[program.parts.budgets[budget].clause].id.clone()).collect();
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
        StepPlace {
            stage,
            cooldowns,
            target: cx.claims.get(node, step.kind).and_then(|it| it.desired.version.known().cloned()),
        }
    };
    steps.iter().map(place).collect()
}

/// The steps in `facts.run` that a present limit can still hold another step for.
pub fn counted_by_limits(program: &Program, facts: &ClusterFacts, now: Time) -> BTreeSet<StepStart> {
    let (cluster, options) = (Cluster::new(facts.nodes.clone()), Options::strict(now));
    limits::holding(&Context::new(program, facts, &options, &cluster, Purpose::Permits), &cluster)
}

/// The version soaks whether or not an upgrade still selects the node.
fn without_upgrade(program: &Program, step: &StepRecord) -> Step {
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
