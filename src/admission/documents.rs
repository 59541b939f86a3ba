//! Compiles objects of the cluster, some of which may be waiting for others from the same commit.

use serde_json::Value;

use super::change::stored;
use crate::api::{Diagnostic, Documents, Location, Severity};
use crate::policy::{self, Program};

/// The program, unless a document has an error. A waiver whose id may be yet to come is left out, with a warning.
pub fn compile<'a>(objects: impl IntoIterator<Item = &'a Value>) -> (Option<Program>, Vec<Diagnostic>) {
    let (mut documents, unreadable) = Documents::from_cluster(objects.into_iter().map(stored));
    let (mut program, mut diagnostics) = policy::compile(&documents);
    if program.is_none() {
        documents.policies.iter_mut().for_each(|policy| {
            let mut index = 0;
            policy.spec.waivers.retain(|waiver| {
                let place = policy.origin.locate(&format!("spec.waivers[{index}].rule")).position();
                index += 1;
                let unresolved = diagnostics.iter_mut().find(|found| {
                    found.kind == crate::api::DiagnosticKind::DanglingId && found.position().as_ref() == Some(&place)
                });
                let Some(early) = unresolved.filter(|_| may_come_later(&waiver.rule, &policy.name)) else {
                    return true;
                };
                early.severity = Severity::Warning;
                early.message += " yet, and every upgrade is held until something does";
                false
            });
        });
        if !diagnostics.iter().any(Diagnostic::is_error) {
            program = policy::compile(&documents).0;
        }
    }
    let program = program.filter(|_| unreadable.is_empty());
    diagnostics.extend(unreadable);
    (program, diagnostics)
}

/// Whether the diagnostic is about the document `Kind/name`.
pub fn is_about(diagnostic: &Diagnostic, document: &str) -> bool {
    matches!(&diagnostic.location, Some(Location::Object { object, .. }) if **object == *document)
}

/// No other document can supply a built-in rule or one of this policy's own, but an upgrade may share its name.
fn may_come_later(id: &str, policy: &str) -> bool {
    id.split_once('/').is_some_and(|(owner, name)| {
        owner != "builtin" && (owner != policy || name == "maintenance" || name.starts_with("healthChecks["))
    })
}
