//! What state an upgrade that has a plan is in.

use super::holds;
use super::planned::Planned;
use super::state::UpgradeState;
use crate::api::time::format_duration;
use crate::api::{Hold, OfUpgrade, Reason};
use crate::controller::decide::transitions::explain;
use crate::controller::model::notice::UPDATE_GIT;
use crate::plan::{Effect, Verdict};
use crate::report::words::{arrival, count, overridden};

pub fn state(planned: &Planned<'_>) -> UpgradeState {
    let Planned { subject, run, plan, upgrade, .. } = planned;
    let own: Vec<_> = run.in_flight.iter().map(|entry| &entry.step).filter(|step| subject.owns(*step)).collect();
    let failed = run.failed.iter().find(|failed| subject.owns(&failed.entry.step));
    let halt = run.halted.as_ref().map(|halted| &halted.halt);
    if planned.is_done() && own.is_empty() && failed.is_none() && !halt.is_some_and(|halt| subject.owns(halt)) {
        let moved = !upgrade.is_talos() && run.done > 0 && run.targets.contains_key(&subject.id());
        let reminder = if moved { format!(" {UPDATE_GIT}") } else { String::new() };
        let own_targets = planned.summary().map(overridden).unwrap_or_default();
        return UpgradeState::new(
            Reason::UpToDate,
            format!("Every selected node is at its target{own_targets}.{reminder}"),
        );
    }
    if let Some(failed) = failed.or(run.failed.first()) {
        let others = match run.failed.len() {
            1 => String::new(),
            all => format!(" UpgradeRun {} has all {all} failures.", run.name()),
        };
        return UpgradeState::new(Reason::Failed, explain(failed) + &others);
    }
    if let Some(halt) = halt {
        let mut holds = holds::with_effect(planned, Effect::Wait);
        holds.retain(|hold| hold.rule == halt.stage && hold.until.is_none() && hold.seen.is_none());
        return UpgradeState { holds, ..UpgradeState::new(Reason::Failed, &halt.message) };
    }
    // The plan takes its node to arrive, and would deny the way back.
    if let Some(step) = run.in_flight.iter().find(|entry| entry.progress.unwanted).map(|entry| &entry.step) {
        let reason = if subject.owns(step) { Reason::Running } else { Reason::Waiting };
        return UpgradeState::new(reason, format!("Checking that {} would not boot {}.", step.node, step.to));
    }
    let stopped = |effect| holds::with_effect(planned, effect);
    if plan.verdict == Verdict::Denied && (upgrade.suspension.is_none() || !own.is_empty()) {
        return UpgradeState::held(Reason::Denied, stopped(Effect::Deny));
    }
    let resume = upgrade.suspension.map(|how| format!("To go on, {how}, or run `talgate resume`."));
    if let Some(step) = own.first() {
        let others = if own.len() > 1 { format!(" and {}", count(own.len() - 1, "other node")) } else { String::new() };
        // A step that can no longer be withdrawn may itself be held, for any time.
        let mut holds = holds::of_steps(planned);
        let held = holds.first().map(|it| format!(" {} holds {}: {}", it.rule, it.nodes[0], it.message));
        let held = held.unwrap_or_default();
        holds.extend(stopped(Effect::Unknown));
        let then =
            resume.map(|resume| format!(" It is suspended, so nothing else starts. {resume}")).unwrap_or_default();
        let message = format!(
            "{} {} on {}{others}.{held}{then}",
            step.kind,
            arrival(step.goal, &step.to, step.schematic.as_deref()),
            step.node
        );
        return UpgradeState { holds, ..UpgradeState::new(Reason::Running, message) };
    }
    if let Some(resume) = resume {
        return UpgradeState::new(Reason::Suspended, format!("Suspended. {resume}"));
    }
    if plan.verdict == Verdict::Unknown {
        return UpgradeState::held(Reason::Unknown, stopped(Effect::Unknown));
    }
    waiting(planned)
}

fn waiting(planned: &Planned<'_>) -> UpgradeState {
    let waves = &planned.plan.waves;
    let own = waves.iter().position(|wave| wave.steps.iter().any(|step| planned.subject.owns(step)));
    let skips = holds::with_effect(planned, Effect::Skip);
    let behind = |(kind, name): (&str, &str)| format!("{kind} {name} goes first.");
    match (own, planned.run.in_flight.first(), planned.plan.steps().next()) {
        (None, ..) if !skips.is_empty() => UpgradeState::held(Reason::Skipped, skips),
        (_, Some(entry), _) => UpgradeState::new(Reason::Waiting, behind(entry.step.upgrade())),
        (Some(own), _, Some(first)) => {
            let turn = if waves[own].pass == waves[0].pass { own } else { 0 };
            match holds::before_wave(planned, turn) {
                holds if turn == own && !holds.is_empty() => watch_health(planned, holds),
                _ if planned.subject.owns(first) => UpgradeState::new(Reason::Waiting, "Waiting for a free slot."),
                holds => UpgradeState { holds, ..UpgradeState::new(Reason::Waiting, behind(first.upgrade())) },
            }
        }
        _ => UpgradeState::new(Reason::Unknown, "Some selected nodes have not been seen at their target."),
    }
}

fn watch_health(planned: &Planned<'_>, mut holds: Vec<Hold>) -> UpgradeState {
    let limits = holds.iter().enumerate().filter_map(|(index, hold)| {
        let check = planned.upgrade.health_checks.iter().find(|check| planned.program[check.clause].id == hold.rule)?;
        Some((hold.since + check.timeout, index, check.timeout))
    });
    match limits.min() {
        Some((due, index, timeout)) if due <= planned.now => {
            holds.swap(0, index);
            let state = UpgradeState::held(Reason::HealthCheckTimeout, holds);
            UpgradeState { message: format!("Held for over {}. {}", format_duration(timeout), state.message), ..state }
        }
        limit => UpgradeState { stalls_at: limit.map(|(due, ..)| due), ..UpgradeState::held(Reason::Waiting, holds) },
    }
}
