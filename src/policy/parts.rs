//! The parts of all policies, in the order of the policies' names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use chrono::TimeDelta;

use super::cel::{Expression, Reads, Scope};
use super::{ClauseId, ProtectedPods, RateLimit, Window};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, Location, Mode, Otherwise, PerKind, Query, Selection};
use crate::facts::{Objects, Queries, samples_of, select, select_optional};

/// Of an Audit policy, only the rules and the audits are here.
#[derive(Debug, Default)]
pub struct Parts {
    pub policies: Vec<Policy>,
    pub rules: Vec<Rule>,
    pub audits: Vec<Audit>,
    /// One list for each policy that has windows.
    pub windows: Vec<Vec<Window>>,
    pub freezes: Vec<Freeze>,
    pub stages: Vec<Stage>,
    pub order: Vec<OrderKey>,
    pub budgets: Vec<Budget>,
    pub drain_once: bool,
    pub limits: Vec<RateLimit>,
    pub protected_pods: Vec<ProtectedPods>,
    pub follows: Vec<Follow>,
    pub(super) estimates: PerKind<Option<TimeDelta>>,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    pub mode: Mode,
    pub waivable: bool,
    pub resources: BTreeMap<String, Selection>,
    /// The names of those that are empty where their kind is not served.
    pub optional_resources: BTreeSet<String>,
    pub queries: Vec<Query>,
    pub scope: Scope,
}

impl Policy {
    /// What its expressions see as `queries`.
    pub fn samples(&self, facts: &ClusterFacts) -> Queries {
        self.queries.iter().map(|query| (query.r#as.clone(), samples_of(facts, query))).collect()
    }

    /// What its expressions see as `resources`.
    pub fn select(&self, facts: &ClusterFacts) -> BTreeMap<String, Fact<Objects>> {
        let select = |name| if self.optional_resources.contains(name) { select_optional } else { select };
        self.resources.iter().map(|(name, selection)| (name.clone(), select(name)(facts, selection))).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub clause: ClauseId,
    pub require: Expression,
    /// Warn, whatever was written, in an Audit policy.
    pub otherwise: Otherwise,
    pub message: Option<String>,
    pub(super) message_source: Option<String>,
    /// Parsing the built-in messages would take most of a small plan's time, so each waits until its rule fails.
    pub(super) message_expression: OnceLock<Option<Expression>>,
    pub built_in: bool,
    /// An absent fact defers it to the cluster even under `--strict`, so that stored snapshots plan as they did.
    pub always_deferred: bool,
    pub audit: bool,
    /// What its `match` and `require` read.
    pub reads: Reads,
}

#[derive(Debug)]
pub struct Freeze {
    pub clause: ClauseId,
    pub from: Time,
    pub until: Time,
}

#[derive(Debug)]
pub struct Follow {
    pub clause: ClauseId,
    /// Each name once, with where it is written.
    pub clusters: Vec<(String, Location)>,
    pub soak: TimeDelta,
}

impl Follow {
    /// A cluster never waits for itself.
    pub fn others<'a>(&'a self, own_name: Option<&'a str>) -> impl Iterator<Item = &'a (String, Location)> {
        self.clusters.iter().filter(move |(name, _)| Some(name.as_str()) != own_name)
    }
}

#[derive(Debug)]
pub struct Stage {
    pub clause: ClauseId,
    pub soak: Option<TimeDelta>,
    pub require: Option<Expression>,
    /// A false `require` stops the run.
    pub halts: bool,
}

#[derive(Debug)]
pub struct Audit {
    pub clause: ClauseId,
    pub require: Expression,
    pub message: Option<String>,
}

#[derive(Debug)]
pub struct OrderKey {
    pub clause: ClauseId,
    pub by: Expression,
    pub descending: bool,
}

#[derive(Debug)]
pub struct Budget {
    pub clause: ClauseId,
    pub group_by: Option<Expression>,
    pub limit: Limit,
    pub one_group_at_a_time: bool,
    pub cooldown: Option<TimeDelta>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Count(usize),
    Percent(usize),
}

impl Limit {
    pub fn of(self, group_size: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (group_size * percent / 100).max(1),
        }
    }
}
