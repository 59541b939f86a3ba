//! Which versions a cluster has run, for the clusters that follow it. The controller and a fleet's plan both ask here.

use std::collections::BTreeSet;

use super::halt::halt_stands;
use super::{Plan, Verdict, rollout};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Evidence, Fact, Reached, RunFacts, StepKind, UpgradeKind, Version};
use crate::facts::guessed_version_of;
use crate::policy::Program;

const KEPT: usize = 10;

/// What the facts show of the nodes that the upgrades of one kind select.
#[derive(Default)]
struct Survey {
    running: BTreeSet<Version>,
    targets: BTreeSet<Version>,
    /// A version or a target is not known, or a step is changing one.
    is_unsettled: bool,
    /// The targets on which the run has stopped.
    stopped_on: BTreeSet<Version>,
}

impl Survey {
    fn of(kind: UpgradeKind, program: &Program, facts: &ClusterFacts) -> Self {
        let (run, mut survey) = (&facts.run, Self::default());
        for upgrade in program.upgrades.iter().filter(|upgrade| upgrade.upgrade_kind() == kind) {
            for node in &facts.nodes {
                for moved in upgrade.kinds_moved(node) {
                    let followers =
                        Some(&facts.followers).filter(|it| moved == StepKind::ControlPlane && !it.is_absent());
                    let target = upgrade.target_of(node);
                    for version in [guessed_version_of(node, moved)].into_iter().chain(followers) {
                        survey.is_unsettled |= version.known().is_none() || target.known().is_none();
                        survey.running.extend(version.known().cloned());
                    }
                    if run.failed.iter().any(|it| it.node == node.name && it.kind.is_none_or(|it| it == moved)) {
                        survey.stopped_on.extend(target.known().cloned());
                    }
                    survey.targets.extend(target.known().cloned());
                }
            }
        }
        survey.is_unsettled |= run.in_flight.iter().any(|it| UpgradeKind::of(it.kind) == kind && it.from != it.to);
        let halt = run.halted.as_ref().filter(|it| UpgradeKind::of(it.kind) == kind && halt_stands(program, facts, it));
        survey.stopped_on.extend(halt.map(|halt| halt.target.clone()));
        survey
    }

    /// False if a node is below it, is to go below it, or has stopped the run on it.
    fn vouches_for(&self, version: &Version) -> bool {
        [&self.running, &self.targets].iter().all(|all| all.first().is_none_or(|lowest| lowest >= version))
            && !self.stopped_on.contains(version)
    }

    /// The version that all of them run.
    fn common(&self) -> Option<&Version> {
        self.running
            .first()
            .filter(|version| self.running.len() == 1 && !self.is_unsettled && self.vouches_for(version))
    }
}

/// Brings the entries of one kind up to date. `last_seen` is when they were last known to be true.
pub fn update_reached(
    mut reached: Vec<Reached>,
    kind: UpgradeKind,
    (program, facts): (&Program, &ClusterFacts),
    last_seen: Option<Time>,
    now: Time,
) -> Vec<Reached> {
    let survey = Survey::of(kind, program, facts);
    reached.retain(|entry| entry.kind == kind && survey.vouches_for(&entry.version));
    reached.sort_by_key(|entry| entry.since);
    for entry in reached.iter_mut().filter(|entry| entry.until.is_none()) {
        if survey.running.iter().any(|it| *it != entry.version) || (survey.targets.is_empty() && !survey.is_unsettled) {
            entry.until =
                Some(last_seen.or_else(|| left_at(&facts.run, entry)).unwrap_or(entry.since).max(entry.since));
        }
    }
    if let Some(version) = survey.common().filter(|_| reached.iter().all(|entry| entry.until.is_some())) {
        reached.push(Reached { kind, version: version.clone(), since: now, until: None });
    }
    reached.split_off(reached.len().saturating_sub(KEPT))
}

/// When the first step away from the entry's version began, if the journal still says.
fn left_at(run: &RunFacts, entry: &Reached) -> Option<Time> {
    let leaves = |kind, from: &Version, to: &Version| {
        UpgradeKind::of(kind) == entry.kind && *from == entry.version && from != to
    };
    let in_flight = run.in_flight.iter().filter(|it| leaves(it.kind, &it.from, &it.to)).map(|it| it.started_at);
    let past = run.started.iter().filter(|it| leaves(it.kind, &it.from, &it.to)).flat_map(|it| &it.starts);
    in_flight.chain(past.map(|start| start.at)).filter(|&at| at >= entry.since).min()
}

/// What a cluster has reached, and will have once its plan has run.
pub fn planned_evidence(program: &Program, facts: &ClusterFacts, plan: &Plan) -> Evidence {
    let recorded = match &facts.reached {
        _ if plan.verdict == Verdict::Unknown => return Evidence::none("Its own plan is Unknown.".to_owned()),
        Fact::Unknown(cause) => return Evidence::none(format!("Its record cannot be read: {cause}.")),
        recorded => recorded.known().cloned().unwrap_or_default(),
    };
    let after = plan.end.map(|end| (end, rollout::facts_after(program, facts, &plan.waves, plan.now)));
    let kinds =
        UpgradeKind::ALL.into_iter().filter(|&kind| program.upgrades.iter().any(|it| it.upgrade_kind() == kind));
    let reached = kinds.flat_map(|kind| {
        let reached = update_reached(recorded.clone(), kind, (program, facts), facts.observed_at, plan.now);
        let Some((end, after)) = &after else { return reached };
        let mut waves = plan.waves.iter();
        let leaves =
            waves.find(|wave| wave.steps.iter().any(|it| UpgradeKind::of(it.kind) == kind && it.from != it.to));
        let in_flight = facts.run.in_flight.iter().filter(|it| UpgradeKind::of(it.kind) == kind && it.from != it.to);
        let left = in_flight.map(|step| step.started_at).chain(leaves.and_then(|wave| wave.start)).min();
        update_reached(reached, kind, (program, after), left, *end)
    });
    let targets: Vec<_> = program.upgrades.iter().map(|it| it.target.to_string()).collect();
    let remark = match (plan.verdict, &after) {
        (Verdict::Denied, _) => "Its own plan is Denied.".to_owned(),
        (Verdict::Allowed | Verdict::Waiting, None) => "Its own plan has no known end.".to_owned(),
        _ if targets.is_empty() => "It has no upgrade.".to_owned(),
        _ => format!("Its plan leads to {}.", targets.join(" and ")),
    };
    Evidence { reached: reached.collect(), remark: Some(remark), ..Evidence::default() }
}
