//! Everything that the documents say, ready to plan with.

use std::ops::Index;

use chrono::TimeDelta;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::cel::{Expect, Expression, Place};
use super::compiler::Compiler;
use super::{Clause, ClauseId, Parts, PlannerClauses, Rule, Upgrade, builtin, catalog, upgrade, waiver};
use crate::api::{Diagnostic, Document, Documents, Selection, StepKind, closest};
use crate::facts::Catalog;

#[derive(Debug)]
pub struct Program {
    pub clauses: Vec<Clause>,
    /// Talos upgrades, then Kubernetes upgrades, each by name.
    pub upgrades: Vec<Upgrade>,
    pub parts: Parts,
    pub planner: PlannerClauses,
    pub catalog: Catalog,
    /// A hash of the users' policies.
    pub policy_hash: String,
    /// A hash of all that decides the route: targets, selectors, policies and the catalog.
    pub route_hash: String,
}

/// The program, unless a document has an error, and all errors and warnings.
pub fn compile(documents: &Documents) -> (Option<Program>, Vec<Diagnostic>) {
    let mut compiler = Compiler::default();
    let mut parts = Parts::default();
    let planner = builtin::compile(&mut compiler, &mut parts);
    let policies = by_name(&documents.policies);
    for policy in &policies {
        parts.add_policy(&mut compiler, policy);
    }
    let mut upgrades = Vec::new();
    for document in by_name(&documents.talos_upgrades) {
        upgrades.extend(upgrade::talos(&mut compiler, document));
    }
    for document in by_name(&documents.kubernetes_upgrades) {
        upgrades.extend(upgrade::kubernetes(&mut compiler, document));
    }
    waiver::attach(&mut compiler, &parts.policies, &policies);
    let catalog = catalog::compile(&mut compiler, &by_name(&documents.catalogs));

    let Compiler { clauses, diagnostics, .. } = compiler;
    let program = (!diagnostics.iter().any(Diagnostic::is_error)).then(|| {
        let policy_hash = hash(&policies.iter().map(|policy| (&policy.name, &policy.spec)).collect::<Vec<_>>());
        let targets: Vec<_> = upgrades.iter().map(|u| (&*u.name, &u.target, &u.selector, &u.moves)).collect();
        let route_hash = hash(&(targets, &policy_hash, &catalog));
        Program { clauses, upgrades, parts, planner, catalog, policy_hash, route_hash }
    });
    (program, diagnostics)
}

fn by_name<Spec>(documents: &[Document<Spec>]) -> Vec<&Document<Spec>> {
    let mut sorted: Vec<_> = documents.iter().collect();
    sorted.sort_by_key(|document| &document.name);
    sorted
}

/// 16 hexadecimal digits that stand for a value.
pub fn hash(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).expect("plain data has a JSON form");
    Sha256::digest(json)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Program {
    /// The objects that health checks and policies read.
    pub fn selections(&self) -> Vec<Selection> {
        let checked = self.upgrades.iter().flat_map(|upgrade| &upgrade.health_checks).map(|check| &check.selection);
        let read = self.parts.policies.iter().flat_map(|policy| policy.resources.values());
        let mut selections: Vec<_> = checked.chain(read).cloned().collect();
        selections.sort();
        selections.dedup();
        selections
    }

    /// Whether a window, freeze or budget reads other nodes, so that what it matches can change with every step.
    pub fn schedules_by_other_nodes(&self) -> bool {
        let parts = &self.parts;
        let windows = parts.windows.iter().flatten().map(|window| window.clause);
        let clauses =
            windows.chain(parts.freezes.iter().map(|f| f.clause)).chain(parts.budgets.iter().map(|b| b.clause));
        let matchers = clauses.filter_map(|clause| self[clause].matcher.as_ref());
        matchers.chain(parts.budgets.iter().filter_map(|b| b.group_by.as_ref())).any(|e| e.reads().other_nodes)
    }

    /// The clause with this id, or else advice for whoever misspelt it.
    pub fn find_id(&self, id: &str) -> Result<&Clause, String> {
        let ids = || self.clauses.iter().map(|clause| clause.id.as_str());
        self.clauses.iter().find(|clause| clause.id == id).ok_or_else(|| {
            let by_name = ids().rfind(|full| full.split_once('/').is_some_and(|(_, name)| name == id));
            match by_name.or_else(|| closest(id, ids())) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "an id is <policy>/<name>, such as production/weekend or builtin/node-ready".to_owned(),
            }
        })
    }

    /// A rule's `match`, if it has one, and its `require`.
    pub fn conditions<'a>(&'a self, rule: &'a Rule) -> impl Iterator<Item = &'a Expression> {
        self[rule.clause].matcher.iter().chain([&rule.require])
    }

    pub fn message_expression<'a>(&self, rule: &'a Rule) -> Option<&'a Expression> {
        let compile = || {
            let scope = &self.parts.policies[self[rule.clause].policy?].scope;
            let compiled = scope.compile(rule.message_source.as_ref()?, Place::Decisive, Expect::Text);
            Some(compiled.expect("the built-in messages are valid"))
        };
        rule.message_expression.get_or_init(compile).as_ref()
    }

    /// Of the stage with this id.
    pub fn soak(&self, stage: &str) -> Option<TimeDelta> {
        self.parts.stages.iter().find(|it| self[it.clause].id == stage)?.soak
    }

    pub fn cooldown(&self, budget: &str) -> Option<TimeDelta> {
        self.parts.budgets.iter().find(|it| self[it.clause].id == budget)?.cooldown
    }

    pub fn estimate(&self, kind: StepKind) -> TimeDelta {
        self.parts.estimates[kind as usize].unwrap_or(TimeDelta::minutes(match kind {
            StepKind::Talos => 10,
            StepKind::ControlPlane => 3,
            StepKind::Kubelet => 2,
        }))
    }

    /// The place in `upgrades` of the upgrade of this name that makes steps of this kind.
    pub fn find_upgrade(&self, name: &str, kind: StepKind) -> Option<usize> {
        self.upgrades
            .iter()
            .position(|upgrade| *upgrade.name == *name && upgrade.is_talos() == (kind == StepKind::Talos))
    }
}

impl Index<ClauseId> for Program {
    type Output = Clause;

    fn index(&self, id: ClauseId) -> &Clause {
        &self.clauses[id.0]
    }
}
