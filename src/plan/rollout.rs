//! The state that a base branch leads to. A file of facts goes stale with each rollout, and Git says what was rolled out.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use super::outcome::{Plan, PlannedStep, Wave};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, Goal, Node, RunFacts, StepKind, Version};
use crate::facts::Cluster;
use crate::policy::Program;

/// The base's waves, up to the reboots whose time has not come.
pub fn due<'a>(base: &Program, plan: &'a Plan) -> &'a [Wave] {
    let is_early = |step: &PlannedStep| step.goal == Goal::Reboot && reboot_after(base, step) > Some(plan.now);
    &plan.waves[..plan.waves.iter().position(|wave| wave.steps.iter().any(is_early)).unwrap_or(plan.waves.len())]
}

fn reboot_after(base: &Program, step: &PlannedStep) -> Option<Time> {
    Some(base.upgrades[base.find_upgrade(&step.upgrade, step.kind)?].reboot_after?.0)
}

/// How many of the base's waves can be taken to have run. Time passes and nodes recover, but a suspended upgrade
/// has waited. So has a step whose turn after another cluster is not in sight, or that gets its time only from the pull
/// request.
pub fn waves_run(base: &Program, plan: &Plan, head: impl FnOnce() -> Plan) -> usize {
    let waves = due(base, plan);
    let key = |step: &PlannedStep| (step.kind, step.node.clone(), step.to.clone());
    let timed_in_head = LazyCell::new(|| -> HashSet<_> {
        head().waves.iter().filter(|wave| wave.start.is_some()).flat_map(|wave| &wave.steps).map(key).collect()
    });
    let is_suspended = |step: &PlannedStep| {
        base.find_upgrade(&step.upgrade, step.kind).is_some_and(|index| base.upgrades[index].suspension.is_some())
    };
    let is_held = |wave: &Wave| wave.steps.iter().any(|step| is_suspended(step) || timed_in_head.contains(&key(step)));
    let timed = |id: &String| plan.peer_soaks.iter().any(|soak| soak.rule == *id);
    let follows = base.parts.follows.iter().map(|follow| &base[follow.clause].id);
    let without_turn: Vec<_> = follows.filter(|id| !timed(id)).collect();
    let has_no_turn = |wave: &Wave| wave.after.iter().any(|id| without_turn.contains(&id));
    let has_waited = |wave: &Wave| wave.start.is_none() && (has_no_turn(wave) || is_held(wave));
    waves.iter().position(has_waited).unwrap_or(waves.len())
}

/// Where the facts have no running schematic or boot time, those that the base asks for. Without them, a field that
/// stays in Git would make every later plan unknown. None if that adds nothing.
pub fn facts_with_goals(base: &Program, facts: &ClusterFacts, now: Time) -> Option<ClusterFacts> {
    let fill = |node: &Arc<Node>| {
        let desired = base.owner(node, StepKind::Talos)?.desired(node);
        let schematic = desired.known_schematic().filter(|_| node.schematic.is_absent());
        let after = desired.reboot_after.filter(|_| node.booted_at.is_absent());
        let booted = after.map(|after| if after <= now { after } else { Time::UNIX_EPOCH });
        (schematic.is_some() || booted.is_some()).then(|| Node {
            schematic: schematic.map_or(node.schematic.clone(), |id| Fact::Known(id.to_owned())),
            booted_at: booted.map_or(node.booted_at.clone(), Fact::Known),
            ..Node::clone(node)
        })
    };
    let filled: Vec<_> = facts.nodes.iter().map(fill).collect();
    filled.iter().any(Option::is_some).then(|| {
        let nodes = filled.into_iter().zip(&facts.nodes).map(|(new, old)| new.map_or(old.clone(), Arc::new));
        ClusterFacts { nodes: nodes.collect(), ..facts.clone() }
    })
}

/// The facts once the steps in flight and these waves have ended.
pub fn facts_after(base: &Program, facts: &ClusterFacts, waves: &[Wave], now: Time) -> ClusterFacts {
    let mut cluster = Cluster::new(facts.nodes.clone());
    let mut followers = facts.followers.clone();
    let mut move_followers = |to: &Version| followers = followers.map(|_| to.clone());
    for step in &facts.run.in_flight {
        let Some(node) = cluster.find(&step.node) else { continue };
        cluster.recover(node);
        cluster.set_ready(node, true);
        cluster.set_version(node, step.kind, step.to.clone());
        if step.kind.reboots() {
            cluster.set_booted(node, step.started_at, step.schematic.as_deref());
        }
        if let Some(next) = &step.then {
            cluster.set_version(node, StepKind::Kubelet, next.to.clone());
        }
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
    for step in steps().filter(|step| step.reboots) {
        let Some(id) = cluster.find(&step.node) else { continue };
        let node = Arc::make_mut(&mut nodes[id]);
        // As early as it can have been, so that it stands for no reboot that the pull request asks for.
        let asked = reboot_after(base, step).filter(|&after| after <= now);
        if let Some(at) = facts.observed_at.max(asked).max(node.booted_at.known().copied()) {
            node.booted_at = Fact::Known(at);
        }
        if let Some(image) = &step.image {
            node.install_image = Fact::Known(image.clone());
        }
        if let Some(schematic) = &step.schematic {
            node.schematic = Fact::Known(schematic.clone());
        }
    }
    let run = RunFacts {
        failed: facts.run.failed.clone(),
        halted: facts.run.halted.clone(),
        reboots: facts.run.reboots.clone(),
        ..RunFacts::default()
    };
    ClusterFacts { nodes, followers, run, ..facts.clone() }
}
