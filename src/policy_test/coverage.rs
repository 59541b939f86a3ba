//! Which rules, audits, health checks, windows, freezes, limits, protected pods and follows some test made fail.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::api::{Location, Position};
use crate::plan::Plan;
use crate::policy::Program;

/// Keyed by id and file, since two clusters' policies may share a name.
#[derive(Default)]
pub struct Coverage(BTreeMap<(String, PathBuf), ClauseCoverage>);

struct ClauseCoverage {
    source: Position,
    failed: bool,
}

impl Coverage {
    pub fn add(&mut self, id: &str, location: &Location, failed: bool) {
        let source = location.position();
        // Tests reach one file by many relative paths. Standard input has only its name.
        let file = std::fs::canonicalize(&source.file).unwrap_or_else(|_| source.file.as_str().into());
        self.0.entry((id.to_owned(), file)).or_insert(ClauseCoverage { source, failed }).failed |= failed;
    }

    pub(super) fn record(&mut self, program: &Program, plan: &Plan) {
        let parts = &program.parts;
        let rules = parts.rules.iter().filter(|rule| !rule.built_in).map(|rule| rule.clause);
        let rules = rules.chain(parts.audits.iter().map(|audit| audit.clause));
        let checks = program.upgrades.iter().flat_map(|upgrade| &upgrade.health_checks).map(|check| check.clause);
        let windows = parts.windows.iter().flatten().map(|window| window.clause);
        let windows = windows.chain(parts.limits.iter().map(|limit| limit.clause));
        let rules = rules.chain(parts.protected_pods.iter().map(|pods| pods.clause));
        let rules = rules.chain(parts.follows.iter().map(|follow| follow.clause));
        let failures: Vec<_> = plan.all_findings().filter(|finding| finding.is_objection()).collect();
        for id in rules.chain(checks).chain(windows).chain(parts.freezes.iter().map(|freeze| freeze.clause)) {
            let clause = &program[id];
            // A wait for time that comes after the first wave is no finding.
            let awaited = plan.waves.iter().any(|wave| wave.after.contains(&clause.id));
            self.add(&clause.id, &clause.location, awaited || failures.iter().any(|it| it.rule == clause.id));
        }
    }

    pub fn never_failed(&self) -> Vec<(&str, &Position)> {
        self.0.iter().filter(|(_, entry)| !entry.failed).map(|((id, _), entry)| (id.as_str(), &entry.source)).collect()
    }
}
