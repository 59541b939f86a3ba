//! What `explain` and `status` need to know beyond a plan and its traces.

use std::sync::Arc;

use super::{Plan, PlannedStep};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, Goal, Node, Position, RunFacts, StepKind, Version};
use crate::facts::{Cluster, Step, outside_items, version_of};
use crate::policy::cel::{Bindings, Meter};
use crate::policy::{Clause, Program, Upgrade};

/// What one upgrade has to do with one node.
pub struct Ownership {
    pub kind: &'static str,
    pub name: Arc<str>,
    pub aim: NodeTarget,
}

pub enum NodeTarget {
    /// The upgrade's.
    Target(Version),
    /// From the Node's version annotation. None if that is no version.
    Overridden(Option<Version>),
    /// It moves only control planes, or no kubelet.
    MovesNothing,
    /// The place of the selector that leaves the node out.
    Unselected(Position),
}

pub fn relations(program: &Program, node: &Node) -> Vec<Ownership> {
    let relations = program.upgrades.iter().map(|upgrade| {
        let aim = match upgrade.target_of(node).known() {
            _ if !upgrade.selects(node) => NodeTarget::Unselected(upgrade.selector_location.position()),
            _ if upgrade.kinds_moved(node).next().is_none() => NodeTarget::MovesNothing,
            Some(target) if *target == upgrade.target => NodeTarget::Target(target.clone()),
            own => NodeTarget::Overridden(own.cloned()),
        };
        Ownership { kind: upgrade.kind(), name: upgrade.name.clone(), aim }
    });
    relations.collect()
}

/// Whether the upgrade has yet to move this node's Talos or kubelet, which are all that a Node object tells of.
pub fn is_seen_behind(upgrade: &Upgrade, node: &Node) -> bool {
    let desired = upgrade.desired(node);
    let mut kinds = upgrade.kinds_moved(node).filter(|&kind| kind != StepKind::ControlPlane);
    kinds.any(|kind| {
        version_of(node, kind).known().is_some() && desired.is_met(Goal::Version, node, kind) != Fact::Known(true)
    })
}

/// A node that the clause failed for, or else one that it matches, or else any that has a step.
pub fn node_for(
    clause: &Clause,
    plan: &Plan,
    program: &Program,
    facts: &ClusterFacts,
    cluster: &Cluster,
) -> Option<String> {
    let findings = plan.all_findings().filter(|finding| finding.rule == clause.id);
    let failed = findings.filter(|finding| !finding.nodes.is_empty()).min_by_key(|finding| finding.effect);
    let resources = clause.policy.map(|policy| program.parts.policies[policy].select(facts)).unwrap_or_default();
    let meter = Meter::new(cluster.nodes().len(), outside_items(facts));
    let queries = &clause.policy.map(|policy| program.parts.policies[policy].samples(facts)).unwrap_or_default();
    let matches = |planned: &&PlannedStep| {
        let node = cluster.find(&planned.node).map(|id| cluster.node(id));
        let step = node.and_then(|node| as_step(planned, node, program, &facts.run, plan.now));
        let (catalog, now) = (&program.catalog, Some(plan.now));
        let bindings = Bindings {
            cluster,
            catalog,
            resources: &resources,
            queries,
            node,
            step: step.as_ref(),
            now,
            meter: Some(&meter),
        };
        clause.matches(&bindings) == Ok(true)
    };
    let stepping = || plan.steps().find(matches).or(plan.steps().next()).map(|step| &step.node);
    let held = || plan.findings.iter().find_map(|finding| finding.nodes.first());
    failed.map(|finding| &finding.nodes[0]).or_else(stepping).or_else(held).cloned()
}

fn as_step(planned: &PlannedStep, node: &Node, program: &Program, run: &RunFacts, now: Time) -> Option<Step> {
    let upgrade = &program.upgrades[program.find_upgrade(&planned.upgrade, planned.kind)?];
    let desired = upgrade.desired(node);
    Some(Step {
        kind: planned.kind,
        goal: planned.goal,
        from: Fact::Known(planned.from.clone()),
        to: Fact::Known(planned.to.clone()),
        image: planned.image.clone().map_or(Fact::Absent, Fact::Known),
        requested_at: run.requested_at(planned.kind, &planned.upgrade, &desired.approval(planned.goal), now),
        schematic: planned.schematic.clone(),
        approved: upgrade.approves(&desired, planned.goal),
        approval: desired.approval(planned.goal),
        target: desired.version,
        duration: program.estimate(planned.kind),
        upgrade: planned.upgrade.clone(),
    })
}
