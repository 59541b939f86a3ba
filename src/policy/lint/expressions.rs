//! Expressions that cannot mean what their author did. An Audit policy's are checked too.

use super::Probe;
use crate::api::{Diagnostic, Document, Documents, Origin, UpgradePolicySpec};
use crate::policy::Program;
use crate::policy::cel::{Expect, ExprSite, Expression, Scope};

pub fn lint(documents: &Documents, program: &Program, probes: &[Probe<'_>]) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for document in &documents.policies {
        if let Some(policy) = program.parts.policies.iter().find(|policy| policy.name == document.name) {
            let (scope, origin, warnings) = (&policy.scope, &document.origin, &mut warnings);
            Linter { scope, site: ExprSite::Unrestricted, origin, probes, warnings }.policy(document);
        }
    }
    let talos = documents.talos_upgrades.iter().map(|upgrade| (&upgrade.spec.health_checks, &upgrade.origin));
    let kubernetes = documents.kubernetes_upgrades.iter().map(|upgrade| (&upgrade.spec.health_checks, &upgrade.origin));
    for (checks, origin) in talos.chain(kubernetes) {
        let (scope, warnings) = (&Scope::default(), &mut warnings);
        let mut linter = Linter { scope, site: ExprSite::HealthCheck, origin, probes, warnings };
        for (index, check) in checks.iter().enumerate() {
            let path = format!("spec.healthChecks[{index}].expr");
            let always = linter.expression(&path, Some(&check.expr)).and_then(|it| it.constant()) == Some(true);
            // With a name or a selector, it still waits for the object to exist.
            if always && check.name.is_none() && check.label_selector.is_none() {
                linter.warn(&path, "this health check can never fail".into(), "let it read `object` or `status`");
            }
        }
    }
    warnings
}

struct Linter<'a> {
    scope: &'a Scope,
    site: ExprSite,
    origin: &'a Origin,
    probes: &'a [Probe<'a>],
    warnings: &'a mut Vec<Diagnostic>,
}

impl Linter<'_> {
    fn policy(&mut self, Document { name: policy, spec, .. }: &Document<UpgradePolicySpec>) {
        for (index, variable) in spec.variables.iter().enumerate() {
            self.expression(&format!("spec.variables[{index}].expression"), Some(&variable.expression));
        }
        for (index, rule) in spec.rules.iter().enumerate() {
            let path = format!("spec.rules[{index}]");
            let id = format!("{policy}/{}", rule.name);
            let matcher = self.matcher(&path, rule.r#match.as_ref(), format!("the rule {id} can never fail"));
            self.expression(&format!("{path}.messageExpression"), rule.message_expression.as_ref());
            let path = format!("{path}.require");
            let Some(require) = self.expression(&path, Some(&rule.require)) else { continue };
            let may_match = |probe: &&Probe<'_>| matcher.as_ref().is_none_or(|it| probe.value(it) != Some(false));
            let matched: Vec<_> = self.probes.iter().filter(may_match).collect();
            let holds = !matched.is_empty() && matched.iter().all(|probe| probe.value(&require) == Some(true));
            if holds || rule.r#match.as_deref().map(str::trim) == Some(rule.require.trim()) {
                let help = "`require` is true of every step that the rule matches";
                self.warn(&path, format!("the rule {id} can never fail"), help);
            }
        }
        let lists: [(_, Vec<_>); _] = [
            ("windows", spec.windows.iter().map(|it| (&it.name, &it.r#match)).collect()),
            ("freezes", spec.freezes.iter().map(|it| (&it.name, &it.r#match)).collect()),
            ("stages", spec.stages.iter().map(|it| (&it.name, &it.r#match)).collect()),
            ("budgets", spec.budgets.iter().map(|it| (&it.name, &it.r#match)).collect()),
            ("limits", spec.limits.iter().map(|it| (&it.name, &it.r#match)).collect()),
        ];
        for (list, items) in lists {
            for (index, (name, source)) in items.into_iter().enumerate() {
                self.matcher(
                    &format!("spec.{list}[{index}]"),
                    source.as_ref(),
                    format!("{policy}/{name} has no effect"),
                );
            }
        }
        let stages = spec.stages.iter().enumerate().map(|(index, it)| ("stages", index, &it.name, it.require.as_ref()));
        let audits = spec.audits.iter().enumerate().map(|(index, it)| ("audits", index, &it.name, Some(&it.require)));
        for (list, index, name, require) in stages.chain(audits) {
            let path = format!("spec.{list}[{index}].require");
            if self.expression(&path, require).and_then(|it| it.constant()) == Some(true) {
                self.warn(&path, format!("{policy}/{name} can never fail"), "`require` is true whatever the facts");
            }
        }
        for (index, audit) in spec.audits.iter().enumerate() {
            let message = format!("{policy}/{} has no effect", audit.name);
            self.matcher(&format!("spec.audits[{index}]"), audit.r#match.as_ref(), message);
        }
        for (index, key) in spec.order.iter().enumerate() {
            self.expression(&format!("spec.order[{index}].by"), Some(&key.by));
        }
        for (index, limit) in spec.limits.iter().enumerate() {
            self.expression(&format!("spec.limits[{index}].groupBy"), limit.group_by.as_ref());
        }
        for (index, budget) in spec.budgets.iter().enumerate() {
            self.expression(&format!("spec.budgets[{index}].groupBy"), budget.group_by.as_ref());
        }
    }

    /// Warns with `message` if the `match` under `path` is never true.
    fn matcher(&mut self, path: &str, source: Option<&String>, message: String) -> Option<Expression> {
        let path = format!("{path}.match");
        let matcher = self.expression(&path, source)?;
        if self.probes.iter().all(|probe| probe.value(&matcher) == Some(false)) {
            self.warn(&path, message, "`match` is false for every kind of step on every node");
        }
        Some(matcher)
    }

    /// Passes on the checker's own warnings.
    fn expression(&mut self, path: &str, source: Option<&String>) -> Option<Expression> {
        let expression = self.scope.compile(source?, self.site, Expect::Any).ok()?;
        self.warnings.extend(expression.warnings().iter().map(|problem| {
            let place = self.origin.locate_within(path, expression.source(), problem.bytes.clone());
            Diagnostic { help: problem.help.clone(), ..Diagnostic::warning(&problem.message).at(place) }
        }));
        Some(expression)
    }

    fn warn(&mut self, path: &str, message: String, help: &str) {
        self.warnings.push(Diagnostic::warning(message).at(self.origin.locate(path)).help(help));
    }
}
