//! Keeps the soaks and cooldowns of renamed stages and budgets, for facts that do not list the steps that began them.

use std::collections::BTreeSet;

use super::Options;
use super::context::{Context, Purpose};
use super::finished::rests_after;
use super::state::State;
use crate::api::time::Time;
use crate::api::{ClusterFacts, Cooldown, FinishedStep, Goal, Node, Soak};
use crate::facts::{Cluster, version_of};
use crate::policy::{ClauseId, Program};

/// None if there is none to keep.
pub(super) fn carry_over(program: &Program, facts: &ClusterFacts, now: Time) -> Option<ClusterFacts> {
    let (parts, run) = (&program.parts, &facts.run);
    let has_id = |clause: ClauseId, id: &str| program[clause].id == id;
    // One of no length is left from a name that the controller has already let go of.
    let soaks = run.soaks.iter().filter(|soak| soak.since != Some(soak.until));
    let soaks: Vec<_> = soaks.filter(|soak| !parts.stages.iter().any(|it| has_id(it.clause, &soak.stage))).collect();
    let is_lost = |cooldown: &&Cooldown| !parts.budgets.iter().any(|it| has_id(it.clause, &cooldown.budget));
    // Another budget may have taken the name. One that says when it began suits any budget.
    let cooldowns: Vec<_> = run.cooldowns.iter().filter(|it| it.since.is_some() || is_lost(it)).collect();
    if soaks.is_empty() && cooldowns.is_empty() {
        return None;
    }
    let mut renamed = facts.clone();
    for soak in soaks {
        let is_new = |id: &String| !run.soaks.iter().any(|other| other.stage == *id && other.of == soak.of);
        let stages = stages_of(soak, program, facts, now).into_iter().filter(is_new);
        renamed.run.soaks.extend(stages.map(|stage| Soak { stage, ..soak.clone() }));
    }
    let (cluster, options) = (Cluster::new(facts.nodes.clone()), Options::strict(now));
    let cx = Context::new(program, facts, &options, &cluster, Purpose::DryRun);
    let state = State::new(&cx, cluster);
    for cooldown in cooldowns {
        let Some(node) = state.cluster.find(&cooldown.node) else { continue };
        let budgets = state.cooldowns_after(&cx, node).into_iter();
        let budgets = budgets.map(|(budget, _)| program[parts.budgets[budget].clause].id.clone());
        let is_new = |id: &String| !run.cooldowns.iter().any(|it| it.budget == *id && it.node == cooldown.node);
        renamed.run.cooldowns.extend(budgets.filter(is_new).map(|budget| Cooldown { budget, ..cooldown.clone() }));
    }
    Some(renamed)
}

/// The facts do not list a soak's nodes, so every node that may run its version counts.
fn stages_of(soak: &Soak, program: &Program, facts: &ClusterFacts, now: Time) -> Vec<String> {
    let Some(of) = &soak.of else {
        return program.parts.stages.iter().map(|stage| program[stage.clause].id.clone()).collect();
    };
    let may_run_it = |node: &&Node| {
        let version = version_of(node, of.kind);
        version.known().map_or(!version.is_absent(), |version| *version == of.version)
    };
    let step = |node: &Node| FinishedStep {
        node: node.name.clone(),
        kind: of.kind,
        goal: Goal::Version,
        from: of.version.clone(),
        to: of.version.clone(),
        started_at: now,
        cools_since: None,
        soaks_since: Some(now),
        policies: None,
    };
    let steps: Vec<_> = facts.nodes.iter().map(|node| &**node).filter(may_run_it).map(step).collect();
    let rests = rests_after(program, facts, &steps, now);
    let stages: BTreeSet<_> = rests.into_iter().filter_map(|after| Some(after.soak?.id)).collect();
    stages.into_iter().collect()
}
