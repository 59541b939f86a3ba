//! The state that a base branch leads to. A file of facts goes stale with each rollout, and Git says what was rolled out.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use super::outcome::{Plan, PlannedStep, Wave};
use crate::api::{ClusterFacts, Fact, RunFacts, StepKind, Version};
use crate::facts::Cluster;
use crate::policy::Program;

/// How many waves of the base's plan can be taken to have run. Time passes and nodes recover, but a suspended upgrade
/// has waited, and so has a step that gets its time only from the pull request.
pub fn waves_run(base: &Program, plan: &Plan, head: impl FnOnce() -> Plan) -> usize {
    let key = |step: &PlannedStep| (step.kind, step.node.clone(), step.to.clone());
    let timed_in_head = LazyCell::new(|| -> HashSet<_> {
        head().waves.iter().filter(|wave| wave.start.is_some()).flat_map(|wave| &wave.steps).map(key).collect()
    });
    let is_suspended = |step: &PlannedStep| {
        base.find_upgrade(&step.upgrade, step.kind).is_some_and(|index| base.upgrades[index].suspension.is_some())
    };
    let has_waited = |wave: &Wave| {
        wave.start.is_none() && wave.steps.iter().any(|step| is_suspended(step) || timed_in_head.contains(&key(step)))
    };
    plan.waves.iter().position(has_waited).unwrap_or(plan.waves.len())
}

/// The facts once the steps in flight and these waves have ended.
pub fn facts_after(facts: &ClusterFacts, waves: &[Wave]) -> ClusterFacts {
    let mut cluster = Cluster::new(facts.nodes.clone());
    let mut followers = facts.followers.clone();
    let mut move_followers = |to: &Version| followers = followers.map(|_| to.clone());
    for step in &facts.run.in_flight {
        let Some(node) = cluster.find(&step.node) else { continue };
        cluster.recover(node);
        cluster.set_ready(node, true);
        cluster.set_version(node, step.kind, step.to.clone());
        if let Some(version) = step.api_server.clone().filter(|_| step.kind != StepKind::ControlPlane) {
            cluster.set_version(node, StepKind::ControlPlane, version);
        }
        let api_servers = cluster.span(StepKind::ControlPlane);
        if step.kind == StepKind::ControlPlane && api_servers.known().is_some_and(|span| span.oldest >= step.to) {
            move_followers(&step.to);
        }
    }
    let steps = || waves.iter().flat_map(|wave| &wave.steps);
    for step in steps() {
        if let Some(node) = cluster.find(&step.node) {
            cluster.set_version(node, step.kind, step.to.clone());
        }
        if step.moves_followers {
            move_followers(&step.to);
        }
    }
    let mut nodes = cluster.nodes().to_vec();
    for step in steps() {
        if let (Some(node), Some(image)) = (cluster.find(&step.node), &step.image) {
            Arc::make_mut(&mut nodes[node]).install_image = Fact::Known(image.clone());
        }
    }
    let run = RunFacts { failed: facts.run.failed.clone(), ..RunFacts::default() };
    ClusterFacts { nodes, followers, run, ..facts.clone() }
}
