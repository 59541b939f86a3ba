//! What hooks, silences, tuppr, missing grants and observe mode change in an upgrade's status.

use std::collections::BTreeSet;

use super::planned::Planned;
use super::state::UpgradeState;
use crate::api::{HookStage, Reason};
use crate::controller::model::external::{JobState, NO_ALERTMANAGER, Tuppr};
use crate::controller::model::upgrades::next_wave;
use crate::controller::model::view::View;
use crate::plan::{Effect, Verdict};
use crate::report::words::arrival;

const OBSERVING: &str = "talgate only observes, and changes nothing.";

/// `planned` is None for an upgrade that has no plan.
pub fn amend(mut state: UpgradeState, view: &View, planned: Option<&Planned<'_>>) -> UpgradeState {
    if let Some(planned) = planned {
        state = if view.external.observing { observed(state, planned) } else { tuppr(hooks(state, planned), planned) };
        silences(&mut state, planned);
    }
    grants(&mut state, view);
    if view.external.observing {
        state.add(OBSERVING);
    }
    state
}

/// Whether the plan would start a step now, which this upgrade has or waits behind.
fn would_start(state: &UpgradeState, planned: &Planned<'_>) -> bool {
    planned.plan.verdict == Verdict::Allowed && matches!(state.reason, Reason::Waiting | Reason::HealthCheckTimeout)
}

fn observed(mut state: UpgradeState, planned: &Planned<'_>) -> UpgradeState {
    let Planned { plan, run, .. } = planned;
    let own = plan.waves.first().and_then(|wave| wave.steps.iter().find(|step| planned.subject.owns(*step)));
    if state.reason == Reason::Running {
        state = UpgradeState::new(
            Reason::Observing,
            format!("UpgradeRun {} has steps that nothing carries on.", run.name()),
        );
    } else if would_start(&state, planned) {
        let first = own.map(|step| {
            format!(
                "{} {} would start on {} now.",
                step.kind,
                arrival(step.goal, &step.to, step.schematic.as_deref()),
                step.node
            )
        });
        state =
            UpgradeState::new(Reason::Observing, first.unwrap_or_else(|| "Another upgrade would go first.".to_owned()));
    }
    let deferred = plan.findings.iter().filter(|finding| finding.effect == Effect::Deferred);
    let deferred = deferred.filter(|finding| planned.program.watched_stage(&finding.rule).is_none());
    let deferred: Vec<_> = deferred.map(|it| it.rule.as_str()).collect::<BTreeSet<_>>().into_iter().collect();
    if !deferred.is_empty() && state.reason != Reason::UpToDate {
        state.add(&format!("Not checked, for want of facts that os:reader cannot read: {}.", deferred.join(", ")));
    }
    state
}

fn hooks(mut state: UpgradeState, planned: &Planned<'_>) -> UpgradeState {
    let (hooks, id) = (&planned.run.hooks, planned.subject.id());
    let round = hooks.round(&id);
    if let Some(failed) = hooks.failed.as_ref().filter(|it| it.upgrade == id || state.reason != Reason::UpToDate) {
        state = UpgradeState::new(Reason::HookFailed, &failed.message);
    } else if round.is_some() && matches!(state.reason, Reason::UpToDate | Reason::Skipped) {
        state = UpgradeState::new(Reason::Running, "Its steps have ended, and its hooks have not.");
    }
    let waiting = matches!(state.reason, Reason::Waiting | Reason::HealthCheckTimeout);
    if let Some(job) = hooks.job.as_ref().filter(|job| job.upgrade == id || would_start(&state, planned)) {
        let title = format!("The {} hook {} of {}", job.stage, job.hook.name, job.upgrade);
        let (reason, sentence) = match planned.view.external.state_of(job) {
            Some(JobState::Unavailable(cause)) => (Reason::Unknown, format!("{title} cannot go on: {cause}.")),
            Some(JobState::Forbidden(cause)) => (Reason::MissingGrant, format!("{title} cannot go on: {cause}.")),
            _ if job.upgrade == id => (Reason::Running, format!("{title} is running, as Job {}.", job.name)),
            _ => (Reason::Waiting, format!("{title} goes first.")),
        };
        if waiting {
            state = UpgradeState::new(reason, sentence);
        } else {
            state.reason = if state.reason == Reason::Running { reason } else { state.reason };
            state.add(&sentence);
        }
    } else if round.is_some_and(|round| round.stage == HookStage::Pre) && state.reason != Reason::Running {
        let ran = hooks.ended.iter().any(|record| record.upgrade == id && record.stage == HookStage::Pre);
        if ran && waiting && state.holds.iter().any(|hold| hold.until.is_none()) {
            state.add("Its pre hooks have run: if they cause this, as Ceph's noout does, make the check allow for it.");
        }
        if round.is_some_and(|round| !round.post.is_empty()) {
            state.add("Its post hooks are yet to run.");
        }
    }
    let posts = hooks.ended.iter().rev().filter(|it| it.upgrade == id).take_while(|it| it.stage == HookStage::Post);
    posts.filter_map(|record| record.failure.as_deref()).for_each(|failure| state.add(failure));
    state
}

fn tuppr(state: UpgradeState, planned: &Planned<'_>) -> UpgradeState {
    let unknown = |reason, cause| {
        UpgradeState::new(reason, format!("Cannot tell whether tuppr has an upgrade in progress: {cause}."))
    };
    match planned.view.external.tuppr.as_ref().filter(|_| would_start(&state, planned)) {
        Some(Tuppr::InProgress(what)) => UpgradeState::new(
            Reason::TupprInProgress,
            format!("tuppr has an upgrade in progress: {what}. Let it finish. If tuppr is gone, remove that."),
        ),
        Some(Tuppr::Unknown(cause)) => unknown(Reason::Unknown, cause),
        Some(Tuppr::Forbidden(cause)) => unknown(Reason::MissingGrant, cause),
        None => state,
    }
}

fn silences(state: &mut UpgradeState, planned: &Planned<'_>) {
    let (around, id) = (&planned.view.external, planned.subject.id());
    let own = planned.run.silences.iter().filter(|silence| silence.upgrade == id && planned.run.is_open());
    let mut held = own.clone().filter(|silence| silence.released_at.is_none());
    if around.silence_errors.is_none() && !planned.upgrade.procedure.silences.is_empty() {
        state.add(&format!("Its silences have no effect: {NO_ALERTMANAGER}."));
    } else if let Some(cause) = held.find_map(|silence| around.error_of(silence)) {
        state.add(&format!("A silence is not held: {cause}."));
    }
    let has_work = state.reason == Reason::Running || next_wave(planned.plan, &id).is_some();
    if has_work && own.into_iter().any(|silence| silence.released_at == Some(silence.until)) {
        state.add("A silence has ended at its maxDuration.");
    }
}

/// Also those that hold nothing yet, so that they are not first met in a maintenance window.
fn grants(state: &mut UpgradeState, view: &View) {
    for cause in &view.external.missing_grants {
        if state.reason == Reason::Unknown {
            state.reason = Reason::MissingGrant;
        }
        // This only avoids saying it twice: a hold quotes the cause of the fact that it lacks.
        if !state.message.contains(cause) {
            state.add(&format!("A check cannot be made: {cause}."));
        }
    }
}
