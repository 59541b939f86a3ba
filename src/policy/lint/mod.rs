//! What is legal but probably wrong. None of it needs facts.

mod calendar;
mod expressions;
mod probe;
mod promotion;

pub use promotion::lint_promotion;

use self::probe::Probe;
use super::Program;
use crate::api::time::{Time, format_time, parse_time};
use crate::api::{Diagnostic, Documents, Role, StepKind};

/// `program` is what `documents` compile to.
pub fn lint(documents: &Documents, program: &Program, now: Time) -> Vec<Diagnostic> {
    let probes = Probe::all(program);
    let mut warnings = expressions::lint(documents, program, &probes);
    warnings.extend(calendar::lint(program, &probes, now));
    warnings.extend(workers_first(program, &probes));
    warnings.extend(expired_waivers(documents, now));
    warnings.extend(forced(documents));
    warnings
}

/// The first stage that can take a worker while a control plane may still be to come.
fn workers_first(program: &Program, probes: &[Probe<'_>]) -> Option<Diagnostic> {
    let for_kind = |kind: StepKind| {
        let probe = |role| probes.iter().find(|probe| probe.kind == kind && probe.role == role);
        let (worker, control_plane) = (probe(Role::Worker)?, probe(Role::ControlPlane)?);
        for stage in &program.parts.stages {
            if worker.matches(stage.clause) != Some(false) {
                return Some(&program[stage.clause]);
            }
            if control_plane.matches(stage.clause) == Some(true) {
                break;
            }
        }
        None
    };
    let stage = StepKind::ALL.into_iter().find_map(for_kind)?;
    let warning = Diagnostic::warning(format!("the stage {} can put workers before control planes", stage.id));
    let help = r#"put {name: control-plane, match: node.role == "ControlPlane"} before it"#;
    Some(warning.at(stage.location.clone()).help(help))
}

fn expired_waivers(documents: &Documents, now: Time) -> impl Iterator<Item = Diagnostic> {
    documents.policies.iter().flat_map(move |policy| {
        policy.spec.waivers.iter().enumerate().filter_map(move |(index, waiver)| {
            let until = parse_time(waiver.until.as_ref()?).ok().filter(|&until| until <= now)?;
            let message = format!("the waiver for {} expired at {}", waiver.rule, format_time(until));
            let place = policy.origin.locate(&format!("spec.waivers[{index}].until"));
            Some(Diagnostic::warning(message).at(place).help("remove it, or give it a later `until`"))
        })
    })
}

fn forced(documents: &Documents) -> impl Iterator<Item = Diagnostic> {
    let talos = documents.talos_upgrades.iter().map(|upgrade| (&upgrade.spec.policy, &upgrade.origin));
    let kubernetes = documents.kubernetes_upgrades.iter().map(|upgrade| (&upgrade.spec.policy, &upgrade.origin));
    talos.chain(kubernetes).filter(|(policy, _)| policy.force).map(|(_, origin)| {
        Diagnostic::warning("`policy.force` asks Talos to skip its own etcd checks")
            .at(origin.locate("spec.policy.force"))
            .help("remove it; it does not lift talgate's rules, and builtin/etcd-quorum still applies")
    })
}
