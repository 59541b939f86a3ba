//! The rules that are always on.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use super::compiler::Compiler;
use super::policy::BUILT_IN_POLICY;
use crate::api::{Document, Origin, Rule, SourceFile, UpgradePolicySpec};
use crate::policy::cel::Scope;
use crate::policy::{Parts, PlannerClauses};

/// What positions call the file of the built-in rules.
pub const FILE: &str = "policies/builtin/rules.yaml";
const TEXT: &str = include_str!("../../../policies/builtin/rules.yaml");
const SPEC: &str = include_str!(concat!(env!("OUT_DIR"), "/rules.json"));
pub const ETCD_QUORUM: &str = "builtin/etcd-quorum";
pub const ONE_TARGET: &str = "builtin/one-target";
/// They read facts that the first snapshots did not have, or did not need.
const ALWAYS_DEFERRED: [&str; 9] = [
    "oldest-talos",
    "keeps-platform",
    "recognised-image",
    "usable-image",
    "not-a-container",
    "keeps-kernel-args",
    "pinned-kubernetes",
    "runs-talos",
    "talos-supports-etcd",
];
const NEVER_WAIVED: [&str; 2] = ["builtin/rollback-limit", ETCD_QUORUM];

/// Once, since that is much of the work for a small cluster.
static COMPILED: LazyLock<(Compiler, Parts, PlannerClauses)> = LazyLock::new(|| {
    let (mut compiler, mut parts) = (Compiler { scope: Scope::built_in(), ..Compiler::default() }, Parts::default());
    let planner = compile(&mut compiler, &mut parts);
    (compiler, parts, planner)
});

/// For a thread that has time to spare before the first program is compiled.
pub fn compile_built_in_rules() {
    LazyLock::force(&COMPILED);
}

/// What every program starts from.
pub(super) fn start() -> (Compiler, Parts, PlannerClauses) {
    let (Compiler { clauses, diagnostics, .. }, Parts { policies, rules, .. }, planner) = &*COMPILED;
    (
        Compiler { clauses: clauses.clone(), diagnostics: diagnostics.clone(), ..Compiler::default() },
        Parts { policies: policies.clone(), rules: rules.clone(), ..Parts::default() },
        planner.clone(),
    )
}

fn compile(compiler: &mut Compiler, parts: &mut Parts) -> PlannerClauses {
    let spec: UpgradePolicySpec = serde_json::from_str(SPEC).expect("the built-in rules are valid");
    let after =
        |from: usize, text: String| TEXT[from..].find(&text).map_or(0..0, |at| from + at..from + at + text.len());
    let mut last = 0..0;
    let place = |(i, rule): (usize, &Rule)| {
        last = after(last.end, format!("name: {}\n", rule.name));
        (format!("spec.rules[{i}]"), last.clone())
    };
    let values: HashMap<_, _> = spec.rules.iter().enumerate().map(place).collect();
    let file = SourceFile::new(FILE, TEXT);
    let origin = Origin::File { file: file.clone(), values: Arc::new(values) };
    parts.add(
        compiler,
        &Document { name: BUILT_IN_POLICY.to_owned(), annotations: Default::default(), spec, origin, tuppr: false },
        true,
    );
    for clause in &mut compiler.clauses {
        clause.waivable = !NEVER_WAIVED.contains(&clause.id.as_str());
    }
    for rule in &mut parts.rules {
        let id = &compiler.clauses[rule.clause.0].id;
        rule.always_deferred = id.split_once('/').is_some_and(|(_, name)| ALWAYS_DEFERRED.contains(&name));
    }

    let mut own = |name: &str| {
        let location = crate::api::Location::File { file: file.clone(), bytes: after(0, format!("{name}: ")) };
        compiler.setting(format!("{BUILT_IN_POLICY}/{name}"), location, name == "room-to-drain")
    };
    PlannerClauses {
        selects_nodes: own("selects-nodes"),
        one_target: own("one-target"),
        known_facts: own("known-facts"),
        known_release: own("known-release"),
        one_control_plane: own("one-control-plane"),
        failed_step: own("failed-step"),
        drain_blockers: own("drain-blockers"),
        room_to_drain: own("room-to-drain"),
        same_step: own("same-step"),
        back_off: own("back-off"),
        stale_facts: own("stale-facts"),
        not_enforced: own("not-enforced"),
        machine_config_drift: own("machine-config-drift"),
        schematic_drift: own("schematic-drift"),
        drain_once: own("drain-once"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn they_are_within_the_limits_of_any_policy() {
        let mut compiler = super::Compiler::default();
        super::compile(&mut compiler, &mut Default::default());
        assert!(compiler.diagnostics.is_empty() && compiler.clauses.len() > 20, "{:?}", compiler.diagnostics);
    }

    #[test]
    fn every_message_compiles() {
        let program = crate::policy::compile(&Default::default()).0.unwrap();
        for rule in &program.parts.rules {
            assert!(
                program.message_expression(rule).is_some() || rule.message.is_some(),
                "{}",
                program[rule.clause].id
            );
        }
    }
}
