//! Lays `ReleaseCatalog` documents over the built-in catalog.

use std::collections::BTreeMap;

use super::compiler::{Compiler, FieldPath};
use crate::api::{Document, Location, Minor, ReleaseCatalogSpec, Version};
use crate::facts::{Catalog, TalosLine};

pub(super) fn compile(compiler: &mut Compiler, documents: &[&Document<ReleaseCatalogSpec>]) -> Catalog {
    let (mut talos, mut kubernetes) = (BTreeMap::new(), BTreeMap::new());
    for document in documents {
        let root = FieldPath::new(&document.origin, "spec");
        for (release, field) in root.each("talos", &document.spec.talos) {
            let latest = compiler.parse::<Version>(&field.child("latest"), &release.latest);
            let min = compiler.parse::<Minor>(&field.child("kubernetes.min"), &release.kubernetes.min);
            let max = compiler.parse::<Minor>(&field.child("kubernetes.max"), &release.kubernetes.max);
            let (Some(latest), Some(min), Some(max)) = (latest, min, max) else { continue };
            if min > max {
                let help = "quote minors, so that no tool reads 1.30 as 1.3";
                compiler.error(&field.child("kubernetes"), format!("{min} is later than {max}"), help);
            }
            let leave_from =
                release.leave_from.as_ref().and_then(|it| compiler.parse::<Version>(&field.child("leaveFrom"), it));
            if let Some(patch) = leave_from.as_ref().filter(|patch| patch.line() != latest.line() || **patch > latest) {
                let problem = format!("{patch} is not a patch of {} up to {latest}", latest.line());
                compiler.error(
                    &field.child("leaveFrom"),
                    problem,
                    "name the patch that control planes must pass through",
                );
            }
            state(
                compiler,
                &mut talos,
                &field,
                latest.line(),
                TalosLine { latest: Some(latest), min, max, leave_from },
            );
        }
        for (release, field) in root.each("kubernetes", &document.spec.kubernetes) {
            if let Some(latest) = compiler.parse::<Version>(&field.child("latest"), &release.latest) {
                state(compiler, &mut kubernetes, &field, latest.line(), latest);
            }
        }
    }
    let mut catalog = Catalog::built_in();
    for (line, (mut entry, _)) in talos {
        // Whoever states a newer patch does not mean to drop a safeguard.
        entry.leave_from = entry.leave_from.or_else(|| catalog.talos.get(&line)?.leave_from.clone());
        catalog.talos.insert(line, entry);
    }
    catalog.kubernetes.extend(kubernetes.into_iter().map(|(line, (entry, _))| (line, entry)));
    catalog
}

/// Later catalogs win, by name. That is easy to overlook, so it is said.
fn state<T: PartialEq>(
    compiler: &mut Compiler,
    stated: &mut BTreeMap<Minor, (T, Location)>,
    field: &FieldPath<'_>,
    line: Minor,
    entry: T,
) {
    if let Some((_, first)) = stated.get(&line).filter(|(earlier, _)| *earlier != entry) {
        let warning =
            crate::api::Diagnostic::warning(format!("this entry for {line} replaces the one at {}", first.position()));
        compiler.diagnostics.push(warning.at(field.location()).help("keep one entry for each minor"));
    }
    stated.insert(line, (entry, field.location()));
}
