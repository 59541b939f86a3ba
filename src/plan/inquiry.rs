//! What `explain` needs to know beyond a plan and its traces.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Plan, PlannedStep};
use crate::api::{ClusterFacts, Fact, Node, Position, Version};
use crate::facts::{Cluster, Step, select};
use crate::policy::cel::Bindings;
use crate::policy::{Clause, Program};

/// What one upgrade has to do with one node.
pub struct Relation {
    pub kind: &'static str,
    pub name: Arc<str>,
    /// Its target, or the place of the selector that leaves the node out.
    pub target: Result<Version, Position>,
}

pub fn relations(program: &Program, node: &Node) -> Vec<Relation> {
    let relations = program.upgrades.iter().map(|upgrade| {
        let selected = upgrade.selector.matches(|key| node.labels.get(key));
        let target = if selected { Ok(upgrade.target.clone()) } else { Err(upgrade.selector_location.position()) };
        Relation { kind: upgrade.kind(), name: upgrade.name.clone(), target }
    });
    relations.collect()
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
    let selections = clause.policy.iter().flat_map(|&policy| &program.parts.policies[policy].resources);
    let resources: BTreeMap<_, _> = selections.map(|(name, wanted)| (name.clone(), select(facts, wanted))).collect();
    let matches = |planned: &&PlannedStep| {
        let (node, step) = (cluster.find(&planned.node).map(|id| cluster.node(id)), as_step(planned, program));
        let (catalog, now) = (&program.catalog, Some(plan.now));
        let bindings = Bindings { cluster, catalog, resources: &resources, node, step: step.as_ref(), now };
        clause.matches(&bindings) == Ok(true)
    };
    let stepping = || plan.steps().find(matches).or(plan.steps().next()).map(|step| &step.node);
    let held = || plan.findings.iter().find_map(|finding| finding.nodes.first());
    failed.map(|finding| &finding.nodes[0]).or_else(stepping).or_else(held).cloned()
}

fn as_step(planned: &PlannedStep, program: &Program) -> Option<Step> {
    let upgrade = &program.upgrades[program.find_upgrade(&planned.upgrade, planned.kind)?];
    Some(Step {
        kind: planned.kind,
        from: Fact::Known(planned.from.clone()),
        to: Fact::Known(planned.to.clone()),
        target: Fact::Known(upgrade.target.clone()),
        image: planned.image.clone().map_or(Fact::Absent, Fact::Known),
        approved: upgrade.approves(&upgrade.target),
        duration: program.estimate(planned.kind),
        upgrade: planned.upgrade.clone(),
    })
}
