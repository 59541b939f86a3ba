//! Turns documents into a `Program`, and finds every mistake in them in one pass.

mod builtin;
mod catalog;
mod compiler;
mod policy;
mod upgrade;
mod waiver;
mod window;

pub use builtin::{ETCD_QUORUM, FILE as BUILT_IN_FILE, ONE_TARGET, compile_built_in_rules};

use self::compiler::Compiler;
use crate::api::{Diagnostic, Document, Documents};
use crate::policy::{Program, hash};

/// The program, unless a document has an error, and all errors and warnings.
pub fn compile(documents: &Documents) -> (Option<Program>, Vec<Diagnostic>) {
    let (mut compiler, mut parts, planner) = builtin::start();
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
        let has_waivers = clauses.iter().any(|clause| !clause.waivers.is_empty());
        Program { clauses, upgrades, parts, planner, catalog, has_waivers, policy_hash, route_hash }
    });
    (program, diagnostics)
}

fn by_name<Spec>(documents: &[Document<Spec>]) -> Vec<&Document<Spec>> {
    let mut sorted: Vec<_> = documents.iter().collect();
    sorted.sort_by_key(|document| &document.name);
    sorted
}
