//! Compares a pull request's documents with those of its base branch, and their plans on the same facts.
//!
//! A pull request can edit the policy that judges it. So an edit is called stricter only where that is certain.

mod change;
mod follows;
mod limits;
mod policies;
mod releases;
mod schedules;
mod upgrades;
mod watches;

pub use change::{Change, Direction, Side};

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::{Plan, PlannedStep, Verdict};
use crate::api::time::Time;
use crate::api::{Diagnostic, Position};

#[derive(Debug, Serialize)]
#[serde(tag = "status")]
pub enum Comparison {
    Compared(Difference),
    /// The base has errors, so nothing is known about what changed.
    BaseInvalid {
        errors: Vec<BaseError>,
    },
}

#[derive(Debug, Serialize)]
pub struct BaseError {
    pub message: String,
    pub source: Option<Position>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub base: BasePlan,
    pub steps_added: Vec<PlannedStep>,
    pub steps_removed: Vec<PlannedStep>,
    /// Counted node by node, so a reboot into another version is neither added nor removed.
    pub reboots_added: usize,
    pub reboots_removed: usize,
    /// Negative if sooner. None unless both plans have an end.
    pub ends_later_by_seconds: Option<i64>,
    /// Looser ones first.
    pub changes: Vec<Change>,
}

#[derive(Debug, Serialize)]
pub struct BasePlan {
    /// How many documents the base has.
    pub documents: usize,
    pub verdict: Verdict,
    pub id: String,
    pub end: Option<Time>,
}

impl Comparison {
    /// `changes` are those to what is no document.
    pub fn new(base: Side<'_>, head: Side<'_>, mut changes: Vec<Change>) -> Self {
        policies::compare(&mut changes, base, head);
        upgrades::compare(&mut changes, base, head);
        releases::compare(&mut changes, base, head);
        changes.sort_by_key(|change| change.direction);

        let mut reboots: BTreeMap<&str, isize> = BTreeMap::new();
        for (plan, weight) in [(base.plan, -1), (head.plan, 1)] {
            for step in plan.steps().filter(|step| step.reboots) {
                *reboots.entry(&step.node).or_default() += weight;
            }
        }
        let end = |plan: &Plan| plan.waves.last()?.end;
        Self::Compared(Difference {
            base: BasePlan {
                documents: base.documents.count(),
                verdict: base.plan.verdict,
                id: base.plan.id.clone(),
                end: end(base.plan),
            },
            steps_added: only_in(head.plan, base.plan),
            steps_removed: only_in(base.plan, head.plan),
            reboots_added: reboots.values().filter(|more| **more > 0).map(|more| more.unsigned_abs()).sum(),
            reboots_removed: reboots.values().filter(|more| **more < 0).map(|more| more.unsigned_abs()).sum(),
            ends_later_by_seconds: end(head.plan).zip(end(base.plan)).map(|(head, base)| (head - base).num_seconds()),
            changes,
        })
    }

    pub fn invalid(diagnostics: &[Diagnostic]) -> Self {
        let errors = diagnostics
            .iter()
            .filter(|diagnostic| diagnostic.is_error())
            .map(|error| BaseError { message: error.message.clone(), source: error.position() });
        Self::BaseInvalid { errors: errors.collect() }
    }

    pub fn changes(&self) -> &[Change] {
        match self {
            Self::Compared(difference) => &difference.changes,
            Self::BaseInvalid { .. } => &[],
        }
    }
}

fn only_in(plan: &Plan, other: &Plan) -> Vec<PlannedStep> {
    fn key(step: &PlannedStep) -> impl std::hash::Hash + Eq {
        (step.kind, step.goal, &step.node, &step.to, &step.image)
    }
    let others: HashSet<_> = other.steps().map(key).collect();
    plan.steps().filter(|step| !others.contains(&key(step))).cloned().collect()
}
