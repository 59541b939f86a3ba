//! Everything that the documents say, ready to plan with.

use std::collections::BTreeSet;
use std::ops::Index;

use chrono::TimeDelta;

use super::cel::{Expect, ExprSite, Expression};
use super::{Clause, ClauseId, Parts, PlannerClauses, Rule, Stage, Upgrade};
use crate::api::{Selection, StepKind, closest};
use crate::facts::{Catalog, FactRequest};

#[derive(Debug)]
pub struct Program {
    pub clauses: Vec<Clause>,
    /// Talos upgrades, then Kubernetes upgrades, each by name.
    pub upgrades: Vec<Upgrade>,
    pub parts: Parts,
    pub planner: PlannerClauses,
    pub catalog: Catalog,
    pub has_waivers: bool,
    /// A hash of the users' policies.
    pub policy_hash: String,
    /// A hash of all that decides the route: targets, selectors, policies and the catalog.
    pub route_hash: String,
}

/// No clause has an id. The message is advice for whoever wrote it.
#[derive(Debug, thiserror::Error)]
pub enum UnknownId {
    #[error("did you mean `{0}`?")]
    Like(String),
    #[error("an id is <policy>/<name>, such as production/weekend or builtin/node-ready")]
    Unlike,
}

impl Program {
    /// Every outside fact that a dry run reads. It shows which nodes have protected pods, where a step lists them itself.
    pub fn fact_requests(&self) -> Vec<FactRequest> {
        let pods = self.parts.protected_pods.iter().map(|it| FactRequest::Objects(it.pods.clone()));
        BTreeSet::from_iter(self.watched_facts().into_iter().chain(pods)).into_iter().collect()
    }

    /// Every outside fact that the documents read, sorted.
    pub fn watched_facts(&self) -> Vec<FactRequest> {
        let queries = self.parts.policies.iter().flat_map(|policy| &policy.queries);
        let queries: BTreeSet<_> = queries.map(|query| FactRequest::Query(query.promql.trim().to_owned())).collect();
        queries.into_iter().chain(self.selections().into_iter().map(FactRequest::Objects)).collect()
    }

    /// The objects that health checks and policies read.
    pub fn selections(&self) -> Vec<Selection> {
        let checked = self.upgrades.iter().flat_map(|upgrade| &upgrade.health_checks).map(|check| &check.selection);
        let read = self.parts.policies.iter().flat_map(|policy| policy.resources.values());
        let mut selections: Vec<_> = checked.chain(read).cloned().collect();
        selections.sort();
        selections.dedup();
        selections
    }

    /// The expressions of windows, freezes, budgets, limits and `follows` that read other nodes, so that what they give
    /// can change with every step.
    pub fn scheduling_by_other_nodes(&self) -> impl Iterator<Item = (ClauseId, &Expression)> {
        let parts = &self.parts;
        let plain = (parts.windows.iter().flatten().map(|window| window.clause))
            .chain(parts.freezes.iter().map(|freeze| freeze.clause))
            .chain(parts.follows.iter().map(|follow| follow.clause));
        let all = (plain.map(|clause| (clause, None)))
            .chain(parts.budgets.iter().map(|budget| (budget.clause, budget.group_by.as_ref())))
            .chain(parts.limits.iter().map(|limit| (limit.clause, limit.group_by.as_ref())));
        all.flat_map(|(clause, by)| self[clause].matcher.iter().chain(by).map(move |expression| (clause, expression)))
            .filter(|(_, expression)| expression.reads().other_nodes)
    }

    /// Whether any expression of the users' that bears on a permit reads other nodes.
    pub fn policies_read_other_nodes(&self) -> bool {
        let parts = &self.parts;
        let stages = parts.stages.iter().flat_map(|stage| self[stage.clause].matcher.iter().chain(&stage.require));
        parts.rules.iter().any(|rule| !rule.built_in && rule.reads.other_nodes)
            || stages.chain(parts.order.iter().map(|key| &key.by)).any(|expression| expression.reads().other_nodes)
            || self.scheduling_by_other_nodes().next().is_some()
    }

    /// The clusters that one of this name waits for.
    pub fn followed<'a>(&'a self, own_name: Option<&'a str>) -> BTreeSet<&'a str> {
        self.parts.follows.iter().flat_map(|follow| follow.others(own_name)).map(|(name, _)| name.as_str()).collect()
    }

    pub fn find_id(&self, id: &str) -> Result<&Clause, UnknownId> {
        let ids = || self.clauses.iter().map(|clause| clause.id.as_str());
        self.clauses.iter().find(|clause| clause.id == id).ok_or_else(|| {
            let by_name = ids().rfind(|full| full.split_once('/').is_some_and(|(_, name)| name == id));
            by_name.or_else(|| closest(id, ids())).map_or(UnknownId::Unlike, |meant| UnknownId::Like(meant.to_owned()))
        })
    }

    /// A rule's `match`, if it has one, and its `require`.
    pub fn conditions<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = &'a Expression> {
        self[rule.clause].matcher.iter().chain([&rule.require])
    }

    pub fn message_expression<'a>(&self, rule: &'a Rule) -> Option<&'a Expression> {
        let compile = || {
            let scope = &self.parts.policies[self[rule.clause].policy?].scope;
            let compiled = scope.compile(rule.message_source.as_ref()?, ExprSite::DenyOrSkip, Expect::Text);
            Some(compiled.expect("the built-in messages are valid"))
        };
        rule.message_expression.get_or_init(compile).as_ref()
    }

    /// The stage with this id, if it has a `require`.
    pub fn watched_stage(&self, id: &str) -> Option<&Stage> {
        self.parts.stages.iter().find(|it| it.require.is_some() && self[it.clause].id == id)
    }

    pub fn audit_ids(&self) -> impl Iterator<Item = &str> {
        self.parts.audits.iter().map(|audit| self[audit.clause].id.as_str())
    }

    /// The soak of the stage with this id.
    pub fn soak(&self, stage: &str) -> Option<TimeDelta> {
        self.parts.stages.iter().find(|it| self[it.clause].id == stage)?.soak
    }

    pub fn cooldown(&self, budget: &str) -> Option<TimeDelta> {
        self.parts.budgets.iter().find(|it| self[it.clause].id == budget)?.cooldown
    }

    pub fn estimate(&self, kind: StepKind) -> TimeDelta {
        self.parts.estimates[kind].unwrap_or(TimeDelta::minutes(match kind {
            StepKind::Talos => 10,
            StepKind::ControlPlane => 3,
            StepKind::Kubelet => 2,
        }))
    }

    /// The place in `upgrades` of the upgrade of this name that makes steps of this kind.
    pub fn find_upgrade(&self, name: &str, kind: StepKind) -> Option<usize> {
        self.upgrades.iter().position(|upgrade| *upgrade.name == *name && upgrade.kind() == kind.upgrade_kind())
    }
}

impl Index<ClauseId> for Program {
    type Output = Clause;

    fn index(&self, id: ClauseId) -> &Clause {
        &self.clauses[id.0]
    }
}
