//! Compiles an `UpgradePolicy` into its parts.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use chrono::TimeDelta;

use super::compiler::{Compiler, FieldPath};
use super::window;
use crate::api::time::LONGEST_DURATION;
use crate::api::{
    self, CLUSTER_NAME_RULE, CountOrPercent, Document, Location, Mode, Otherwise, Selection, StageOtherwise, StepKind,
    UpgradePolicySpec, is_cluster_name,
};
use crate::policy::cel::{Expect, ExprSite, Expression};
use crate::policy::{
    Audit, Budget, Clause, ClauseId, DEFAULT_PROTECTION_TIMEOUT, Follow, Freeze, LONGEST_LIMIT_PERIOD, Limit, OrderKey,
    Parts, Policy, ProtectedPods, RateLimit, Rule, Stage, Window,
};

pub const BUILT_IN_POLICY: &str = "builtin";
const LONGEST_ESTIMATE: TimeDelta = TimeDelta::hours(168);
/// The controller asks each of them before every step.
const MOST_FOLLOWED: usize = 100;

#[derive(Debug, thiserror::Error)]
enum LimitError {
    #[error("a budget of 0 would hold every step for ever; use a freeze, or `suspend`")]
    Zero,
    #[error("`{0}` is neither a count, such as 2, nor a whole percentage up to 100%")]
    Malformed(String),
}

impl Parts {
    pub(super) fn add_policy(&mut self, compiler: &mut Compiler, document: &Document<UpgradePolicySpec>) {
        let name = FieldPath::new(&document.origin, "metadata.name");
        compiler.name(&name, &document.name);
        if document.name == BUILT_IN_POLICY {
            compiler.error(&name, "the name `builtin` belongs to talgate's own rules", "choose another name");
        }
        self.add(compiler, document, false);
    }

    pub(super) fn add(&mut self, compiler: &mut Compiler, document: &Document<UpgradePolicySpec>, built_in: bool) {
        let spec = &document.spec;
        let root = FieldPath::new(&document.origin, "spec");
        let policy = declare(compiler, document, &root);
        let mut builder =
            PolicyCompiler { compiler, policy: &policy, index: self.policies.len(), names: BTreeMap::new() };

        for (rule, field) in root.each("rules", &spec.rules) {
            self.rules.extend(builder.rule(rule, &field, built_in));
        }
        for (audit, field) in root.each("audits", &spec.audits) {
            self.audits.extend(builder.audit(audit, &field));
        }
        // An Audit policy's other parts are checked all the same, so that enforcing it later brings no surprise.
        let mut unused = Self::default();
        let parts = if spec.mode == Mode::Audit { &mut unused } else { &mut *self };
        parts.drain_once |= spec.drain_once;
        let windows = root.each("windows", &spec.windows);
        let windows: Vec<_> = windows.iter().filter_map(|(window, field)| builder.window(window, field)).collect();
        parts.windows.extend((!windows.is_empty()).then_some(windows));
        for (freeze, field) in root.each("freezes", &spec.freezes) {
            parts.freezes.extend(builder.freeze(freeze, &field));
        }
        for (stage, field) in root.each("stages", &spec.stages) {
            parts.stages.push(builder.stage(stage, &field));
        }
        for (index, (key, field)) in root.each("order", &spec.order).iter().enumerate() {
            parts.order.extend(builder.order_key(key, field, index));
        }
        for (budget, field) in root.each("budgets", &spec.budgets) {
            parts.budgets.extend(builder.budget(budget, &field));
        }
        for (limit, field) in root.each("limits", &spec.limits) {
            parts.limits.extend(builder.rate_limit(limit, &field));
        }
        for (pods, field) in root.each("protectedPods", &spec.protected_pods) {
            parts.protected_pods.push(builder.protected_pods(pods, &field));
        }
        for (follow, field) in root.each("follows", &spec.follows) {
            parts.follows.push(builder.follow(follow, &field));
        }
        for kind in StepKind::ALL {
            let (name, stated) = match kind {
                StepKind::Talos => ("estimates.talos", &spec.estimates.talos),
                StepKind::ControlPlane => ("estimates.controlPlane", &spec.estimates.control_plane),
                StepKind::Kubelet => ("estimates.kubelet", &spec.estimates.kubelet),
            };
            let estimate = compiler.positive_duration(&root.child(name), stated.as_ref(), LONGEST_ESTIMATE);
            parts.estimates[kind] = parts.estimates[kind].max(estimate);
        }
        self.policies.push(policy);
    }
}

/// Compiles a policy's resources, queries and variables, which its other parts read.
fn declare(compiler: &mut Compiler, document: &Document<UpgradePolicySpec>, root: &FieldPath<'_>) -> Policy {
    let spec = &document.spec;
    let mut scope = compiler.scope.sibling();
    let mut resources = BTreeMap::new();
    let mut taken = BTreeMap::new();
    for (resource, field) in root.each("resources", &spec.resources) {
        identifier(compiler, &mut taken, &field.child("as"), &resource.r#as);
        scope.declare_resource(&resource.r#as);
        resources.insert(resource.r#as.clone(), compiler.selection(&field, resource.selection()));
    }
    taken.clear();
    for (query, field) in root.each("queries", &spec.queries) {
        identifier(compiler, &mut taken, &field.child("as"), &query.r#as);
        scope.declare_query(&query.r#as);
        if query.promql.trim().is_empty() {
            compiler.error(&field.child("promql"), "`promql` is empty", r#"write a query, such as up{job="api"}"#);
        }
    }
    taken.clear();
    for (variable, field) in root.each("variables", &spec.variables) {
        identifier(compiler, &mut taken, &field.child("name"), &variable.name);
        if let Err(problems) = scope.declare_variable(&variable.name, &variable.expression) {
            compiler.problems(&field.child("expression"), &variable.expression, problems);
        }
    }
    let optional_resources = spec.resources.iter().filter(|it| it.optional).map(|it| it.r#as.clone()).collect();
    Policy {
        name: document.name.clone(),
        mode: spec.mode,
        waivable: spec.waivable.unwrap_or(true),
        resources,
        optional_resources,
        queries: spec.queries.clone(),
        scope,
    }
}

fn identifier(compiler: &mut Compiler, taken: &mut BTreeMap<String, Location>, field: &FieldPath<'_>, name: &str) {
    compiler.unique(taken, field, name);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if !starts_well || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        compiler.error(
            field,
            format!("CEL cannot refer to `{name}`"),
            "use letters, digits and _, such as cephClusters",
        );
    }
}

/// Compiles the named parts of one policy.
struct PolicyCompiler<'a> {
    compiler: &'a mut Compiler,
    policy: &'a Policy,
    index: usize,
    names: BTreeMap<String, Location>,
}

impl PolicyCompiler<'_> {
    fn expression(
        &mut self,
        field: &FieldPath<'_>,
        source: Option<&String>,
        site: ExprSite,
        expect: Expect,
    ) -> Option<Expression> {
        self.compiler.expression(&self.policy.scope, field, source?, site, expect)
    }

    fn clause(&mut self, field: &FieldPath<'_>, name: &str, matcher: Option<&String>, site: ExprSite) -> Clause {
        self.compiler.name(&field.child("name"), name);
        self.compiler.unique(&mut self.names, &field.child("name"), name);
        Clause {
            id: format!("{}/{name}", self.policy.name),
            location: field.location(),
            policy: Some(self.index),
            matcher: self.expression(&field.child("match"), matcher, site, Expect::Bool),
            waivable: true,
            waivers: Vec::new(),
        }
    }

    fn scheduling_clause(&mut self, field: &FieldPath<'_>, name: &str, matcher: Option<&String>) -> ClauseId {
        let clause = self.clause(field, name, matcher, ExprSite::Schedule);
        self.compiler.add(clause)
    }

    fn rule(&mut self, rule: &api::Rule, field: &FieldPath<'_>, built_in: bool) -> Option<Rule> {
        let site = match rule.otherwise {
            Otherwise::Deny | Otherwise::Skip => ExprSite::DenyOrSkip,
            Otherwise::Wait | Otherwise::Warn => ExprSite::Unrestricted,
        };
        let clause = self.clause(field, &rule.name, rule.r#match.as_ref(), site);
        let matched = clause.matcher.as_ref().map(Expression::reads).unwrap_or_default();
        let clause = self.compiler.add(clause);
        let require = self.expression(&field.child("require"), Some(&rule.require), site, Expect::Bool);
        let source = rule.message_expression.as_ref();
        let message_expression = match built_in {
            true => OnceLock::new(),
            false => self.expression(&field.child("messageExpression"), source, site, Expect::Text).into(),
        };
        let require = require?;
        let audit = self.policy.mode == Mode::Audit;
        Some(Rule {
            clause,
            reads: matched | require.reads(),
            require,
            otherwise: if audit { Otherwise::Warn } else { rule.otherwise },
            message: rule.message.clone(),
            message_source: source.cloned(),
            message_expression,
            built_in,
            always_deferred: false,
            audit,
        })
    }

    fn window(&mut self, stated: &api::Window, field: &FieldPath<'_>) -> Option<Window> {
        let clause = self.scheduling_clause(field, &stated.name, stated.r#match.as_ref());
        window::compile(self.compiler, field, clause, &stated.start, &stated.duration, stated.timezone.as_deref())
    }

    fn freeze(&mut self, freeze: &api::Freeze, field: &FieldPath<'_>) -> Option<Freeze> {
        let clause = self.scheduling_clause(field, &freeze.name, freeze.r#match.as_ref());
        let from = self.compiler.time(&field.child("from"), &freeze.from);
        let until = self.compiler.time(&field.child("until"), &freeze.until)?;
        if until <= from? {
            self.compiler.error(
                &field.child("until"),
                "this freeze ends before it begins",
                "make `until` later than `from`",
            );
        }
        Some(Freeze { clause, from: from?, until })
    }

    fn stage(&mut self, stage: &api::Stage, field: &FieldPath<'_>) -> Stage {
        let clause = self.scheduling_clause(field, &stage.name, stage.r#match.as_ref());
        let soak = self.compiler.duration(&field.child("soak"), stage.soak.as_ref());
        let require = self.expression(&field.child("require"), stage.require.as_ref(), ExprSite::Stage, Expect::Bool);
        if stage.otherwise.is_some() && stage.require.is_none() {
            let help = "add the `require` that it is for, or remove it";
            self.compiler.error(&field.child("otherwise"), "`otherwise` has no effect without `require`", help);
        }
        let halts = stage.otherwise == Some(StageOtherwise::Halt);
        Stage { clause, soak: soak.filter(|soak| !soak.is_zero()), require, halts }
    }

    fn audit(&mut self, audit: &api::Audit, field: &FieldPath<'_>) -> Option<Audit> {
        let clause = self.clause(field, &audit.name, audit.r#match.as_ref(), ExprSite::Audit);
        let clause = self.compiler.add(Clause { waivable: false, ..clause });
        let require = self.expression(&field.child("require"), Some(&audit.require), ExprSite::Audit, Expect::Bool)?;
        Some(Audit { clause, require, message: audit.message.clone() })
    }

    fn order_key(&mut self, key: &api::OrderKey, field: &FieldPath<'_>, index: usize) -> Option<OrderKey> {
        let clause = self.clause(field, &format!("order[{index}]"), None, ExprSite::Schedule);
        let clause = self.compiler.add(Clause { waivable: false, ..clause });
        let by = self.expression(&field.child("by"), Some(&key.by), ExprSite::Schedule, Expect::Key)?;
        Some(OrderKey { clause, by, descending: key.descending })
    }

    fn rate_limit(&mut self, limit: &api::RateLimit, field: &FieldPath<'_>) -> Option<RateLimit> {
        let clause = self.scheduling_clause(field, &limit.name, limit.r#match.as_ref());
        let group_by =
            self.expression(&field.child("groupBy"), limit.group_by.as_ref(), ExprSite::Schedule, Expect::Key);
        let per = self.compiler.positive_duration(&field.child("per"), Some(&limit.per), LONGEST_LIMIT_PERIOD);
        let max = usize::try_from(limit.max).ok().filter(|&max| max > 0);
        if max.is_none() {
            self.compiler.error(
                &field.child("max"),
                "`max` must be at least 1",
                "to hold every step, use a freeze or `suspend`",
            );
        }
        Some(RateLimit { clause, group_by, max: max?, per: per? })
    }

    fn protected_pods(&mut self, stated: &api::ProtectedPods, field: &FieldPath<'_>) -> ProtectedPods {
        let clause = self.clause(field, &stated.name, None, ExprSite::Schedule);
        let (id, source) = (clause.id.clone(), clause.location.position());
        let clause = self.compiler.add(Clause { waivable: false, ..clause });
        let (namespace, label_selector) =
            (stated.namespace.clone().filter(|it| !it.is_empty()), stated.label_selector.clone());
        if namespace.is_none() && label_selector.is_none() {
            let help = "add a `labelSelector` or a `namespace`; `labelSelector: {}` protects every pod";
            self.compiler.error(field, "this does not say which pods are protected", help);
        }
        let pods = Selection { api_version: "v1".into(), kind: "Pod".into(), namespace, name: None, label_selector };
        let timeout =
            self.compiler.positive_duration(&field.child("timeout"), stated.timeout.as_ref(), LONGEST_DURATION);
        let pods = self.compiler.selection(field, pods);
        ProtectedPods { clause, id, source, pods, timeout: timeout.unwrap_or(DEFAULT_PROTECTION_TIMEOUT) }
    }

    fn follow(&mut self, follow: &api::Follow, field: &FieldPath<'_>) -> Follow {
        let clause = self.scheduling_clause(field, &follow.name, follow.r#match.as_ref());
        let soak = self.compiler.duration(&field.child("soak"), follow.soak.as_ref()).unwrap_or_default();
        if !(1..=MOST_FOLLOWED).contains(&follow.clusters.len()) {
            let message = format!("`clusters` needs from 1 to {MOST_FOLLOWED} names");
            self.compiler.error(&field.child("clusters"), message, "name those that go first, as in [staging]");
        }
        let mut clusters = BTreeMap::new();
        for (name, field) in field.each("clusters", &follow.clusters) {
            if !is_cluster_name(name) {
                self.compiler.error(&field, "this cannot be a cluster's name", CLUSTER_NAME_RULE);
            }
            clusters.entry(name.clone()).or_insert_with(|| field.location());
        }
        Follow { clause, clusters: clusters.into_iter().collect(), soak }
    }

    fn budget(&mut self, budget: &api::Budget, field: &FieldPath<'_>) -> Option<Budget> {
        let clause = self.clause(field, &budget.name, budget.r#match.as_ref(), ExprSite::Budget);
        let clause = self.compiler.add(Clause { waivable: false, ..clause });
        let group_by =
            self.expression(&field.child("groupBy"), budget.group_by.as_ref(), ExprSite::Budget, Expect::Key);
        let cooldown = self.compiler.duration(&field.child("cooldown"), budget.cooldown.as_ref());
        let limit = self.compiler.checked(&field.child("maxUnavailable"), parse_limit(&budget.max_unavailable))?;
        let cooldown = cooldown.filter(|cooldown| !cooldown.is_zero());
        Some(Budget { clause, group_by, limit, one_group_at_a_time: budget.one_group_at_a_time, cooldown })
    }
}

fn parse_limit(stated: &CountOrPercent) -> Result<Limit, LimitError> {
    let text = match stated {
        CountOrPercent::Count(count) => count.to_string(),
        CountOrPercent::Percent(text) => text.clone(),
    };
    match (text.strip_suffix('%').unwrap_or(&text).parse(), text.ends_with('%')) {
        (Ok(0), _) => Err(LimitError::Zero),
        (Ok(percent @ ..=100), true) => Ok(Limit::Percent(percent)),
        (Ok(count), false) => Ok(Limit::Count(count)),
        _ => Err(LimitError::Malformed(text)),
    }
}
