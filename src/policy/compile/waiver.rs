//! Compiles waivers, and finds the clauses that they reach.

use super::compiler::{Compiler, FieldPath};
use crate::api::{Diagnostic, DiagnosticKind, Document, Mode, UpgradePolicySpec, closest};
use crate::policy::{Policy, Waiver};

/// Gives each clause the waivers that reach it. Every clause must have been compiled.
pub(super) fn attach(compiler: &mut Compiler, policies: &[Policy], documents: &[&Document<UpgradePolicySpec>]) {
    for document in documents {
        for (stated, field) in FieldPath::new(&document.origin, "spec").each("waivers", &document.spec.waivers) {
            if stated.reason.trim().is_empty() {
                compiler.error(
                    &field.child("reason"),
                    "a waiver needs a reason",
                    "say why, for reviewers and the audit record",
                );
            }
            let waiver = Waiver {
                reason: stated.reason.clone(),
                version: stated.version.as_ref().and_then(|text| compiler.parse(&field.child("version"), text)),
                from: stated.from.as_ref().and_then(|text| compiler.time(&field.child("from"), text)),
                until: stated.until.as_ref().and_then(|text| compiler.time(&field.child("until"), text)),
                location: field.location(),
            };
            if waiver.from.zip(waiver.until).is_some_and(|(from, until)| until <= from) {
                compiler.error(
                    &field.child("until"),
                    "this waiver ends before it begins",
                    "make `until` later than `from`",
                );
            }
            let field = field.child("rule");
            check_id(compiler, &field, &stated.rule);
            if document.spec.mode == Mode::Audit {
                continue;
            }
            for clause in compiler.clauses.iter_mut().filter(|clause| clause.waivable && clause.id == stated.rule) {
                match clause.policy.map(|index| &policies[index]) {
                    Some(owner) if !owner.waivable && owner.name != document.name => compiler.diagnostics.push(
                        Diagnostic::warning(format!(
                            "this waiver has no effect: `{}` has `waivable: false`",
                            owner.name
                        ))
                        .at(field.location())
                        .help(format!("only a waiver in `{}` itself can lift {}", owner.name, clause.id)),
                    ),
                    _ => clause.waivers.push(waiver.clone()),
                }
            }
        }
    }
}

fn check_id(compiler: &mut Compiler, field: &FieldPath<'_>, id: &str) {
    let waivable = || compiler.clauses.iter().filter(|clause| clause.waivable).map(|clause| clause.id.as_str());
    let named = || compiler.clauses.iter().filter(|clause| clause.waivable && clause.id == id);
    if let Some(own) = named().find(|it| it.policy.is_some()).filter(|_| named().any(|it| it.policy.is_none())) {
        let help = format!("rename the one at {}", own.location.position());
        return compiler.error(field, format!("`{id}` is both an upgrade's setting and a part of a policy"), help);
    }
    if named().next().is_some() {
        return;
    }
    let kinds = "a waiver lifts a rule, a health check, a window, a freeze, a limit, a stage's soak or a `follows`";
    if compiler.clauses.iter().any(|clause| clause.id == id) {
        return compiler.error(
            field,
            format!("`{id}` cannot be waived"),
            format!("{kinds}, but not every built-in rule"),
        );
    }
    let by_name = || waivable().find(|full| full.split_once('/').is_some_and(|(_, name)| name == id));
    let help = match by_name().or_else(|| closest(id, waivable())) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("{kinds}, by an id such as production/weekend or talos/maintenance"),
    };
    let error = Diagnostic::error(format!("nothing has the id `{id}`")).at(field.location()).help(help);
    compiler.diagnostics.push(error.of_kind(DiagnosticKind::DanglingId));
}
