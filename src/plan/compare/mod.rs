//! Compares a pull request's documents with those of its base branch, and their plans on the same facts.
//!
//! A pull request can edit the policy that judges it. So an edit is called stricter only where that is certain.

mod policies;
mod releases;
mod schedules;
mod upgrades;

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use chrono::TimeDelta;
use serde::Serialize;

use super::{Plan, PlannedStep, Verdict};
use crate::api::time::{Time, format_duration};
use crate::api::{Diagnostic, Documents, Origin, Position};
use crate::policy::Program;

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub documents: &'a Documents,
    pub program: &'a Program,
    pub plan: &'a Plan,
}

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

/// One edit to something that guards the cluster.
#[derive(Debug, Serialize)]
pub struct Change {
    pub direction: Direction,
    /// An id such as `production/weekend`, or a document's name.
    pub subject: String,
    pub message: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// In the pull request's files. None if the whole document is gone.
    pub source: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Direction {
    Looser,
    /// It may be either.
    Changed,
    Stricter,
}

impl Comparison {
    pub fn new(base: Side<'_>, head: Side<'_>) -> Self {
        let mut changes = Vec::new();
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
        (step.kind, &step.node, &step.to, &step.image)
    }
    let others: HashSet<_> = other.steps().map(key).collect();
    plan.steps().filter(|step| !others.contains(&key(step))).cloned().collect()
}

impl Direction {
    fn looser_if(looser: bool) -> Self {
        if looser { Self::Looser } else { Self::Stricter }
    }
}

/// Records the changes to one subject.
struct Log<'a> {
    changes: &'a mut Vec<Change>,
    subject: String,
    origin: Option<&'a Origin>,
    path: String,
}

impl Log<'_> {
    /// The log of the part `name`, which stands at `path` below this one.
    fn part(&mut self, name: &str, path: &str) -> Log<'_> {
        let (subject, path) = (format!("{}/{name}", self.subject), format!("{}.{path}", self.path));
        Log { changes: self.changes, subject, origin: self.origin, path }
    }

    fn add(&mut self, direction: Direction, field: &str, message: impl Into<String>) {
        self.edit(direction, field, message, None, None);
    }

    fn edit(
        &mut self,
        direction: Direction,
        field: &str,
        message: impl Into<String>,
        before: Option<String>,
        after: Option<String>,
    ) {
        let path = if field.is_empty() { self.path.clone() } else { format!("{}.{field}", self.path) };
        let source = self.origin.map(|origin| origin.locate(&path).position());
        let subject = self.subject.clone();
        self.changes.push(Change { direction, subject, message: message.into(), before, after, source });
    }

    /// Text whose meaning cannot be compared, such as CEL.
    fn text(&mut self, field: &str, before: Option<&str>, after: Option<&str>) {
        let (before, after) = (before.map(str::trim), after.map(str::trim));
        if before != after {
            let message = format!("Its `{field}` changed.");
            self.edit(Direction::Changed, field, message, before.map(Into::into), after.map(Into::into));
        }
    }

    /// The `match` of something that only ever holds steps back.
    fn matcher(&mut self, before: Option<&str>, after: Option<&str>) {
        let (direction, message) = match (before, after) {
            (None, Some(_)) => (Direction::Looser, "It applied to every step, and now has a `match`."),
            (Some(_), None) => (Direction::Stricter, "It now applies to every step."),
            _ => return self.text("match", before, after),
        };
        self.edit(direction, "match", message, before.map(Into::into), after.map(Into::into));
    }

    /// A wait, which protects more the longer it is.
    fn pause(&mut self, field: &str, what: &str, before: TimeDelta, after: TimeDelta) {
        let verb = match after.cmp(&before) {
            Ordering::Less => "shortened",
            Ordering::Equal => return,
            Ordering::Greater => "lengthened",
        };
        let message = format!("{what} is {verb} from {} to {}.", format_duration(before), format_duration(after));
        self.add(Direction::looser_if(after < before), field, message);
    }

    /// A switch that is looser when it is `loose`, with that consequence.
    fn switch(&mut self, field: &str, (before, after): (bool, bool), loose: bool, consequence: &str) {
        if before != after {
            let consequence = if after == loose { format!(": {consequence}") } else { String::new() };
            self.add(Direction::looser_if(after == loose), field, format!("`{field}` is now {after}{consequence}."));
        }
    }
}

/// An item before and after. Those of the pull request come with their place in the list.
enum Pair<'a, T> {
    Removed(&'a T),
    Added(usize, &'a T),
    Kept(&'a T, usize, &'a T),
}

/// Pairs items that are `same`, then among the rest those that are `alike`.
fn pair<'a, T>(
    base: &'a [T],
    head: &'a [T],
    same: impl Fn(&T, &T) -> bool,
    alike: impl Fn(&T, &T) -> bool,
) -> Vec<Pair<'a, T>> {
    let mut left: Vec<_> = base.iter().collect();
    let mut partners = vec![None; head.len()];
    for test in [&same as &dyn Fn(&T, &T) -> bool, &alike] {
        for (item, partner) in head.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            *partner = left.iter().position(|old| test(old, item)).map(|index| left.remove(index));
        }
    }
    let present = head.iter().zip(partners).enumerate().map(|(index, (new, old))| match old {
        Some(old) => Pair::Kept(old, index, new),
        None => Pair::Added(index, new),
    });
    left.into_iter().map(Pair::Removed).chain(present).collect()
}
