//! The status of each document, from scratch. Only times of transition are carried over from the last one.

pub mod audits;
mod holds;
mod overlay;
mod planned;
pub mod reached;
mod requested;
mod state;
mod upgrade;
pub mod warnings;

use self::planned::Planned;
use self::state::UpgradeState;
use super::model::notice::{Notice, clip, sentences};
use super::model::subject::Subject;
use super::model::view::{Mistake, View};
use crate::api::time::Time;
use crate::api::{ActiveStep, Condition, Reached, Reason, Run, Status};
use crate::plan::Plan;
use crate::policy::Upgrade;

const LISTED: usize = 10;
const LONGEST_MESSAGE: usize = 4000;

const CREDENTIAL_REMEDY: &str = "On every control plane (workers do not accept it), enable \
    machine.features.kubernetesTalosAPIAccess with ROLE in allowedRoles and talgate's namespace in \
    allowedKubernetesNamespaces. The status of talgate's talos.dev ServiceAccount says what Talos objects to. talgate \
    keeps trying.";

pub struct StatusUpdate {
    pub status: Status,
    /// To be announced once the status is written.
    pub notice: Option<Notice>,
    /// When a health check that holds the upgrade will have done so for too long.
    pub stalls_at: Option<Time>,
}

/// `run` may have steps in flight that `plan` has as its first wave.
pub fn of(
    subject: &Subject,
    view: &View,
    run: &Run,
    plan: Option<&Plan>,
    reached: &[Reached],
    now: Time,
) -> StatusUpdate {
    let requested = requested::of(subject, view, plan.map_or(now, |plan| plan.now));
    let now = chrono::SubsecRound::trunc_subsecs(now, 0);
    let planned = view.program.as_ref().ok().zip(plan).and_then(|(program, plan)| {
        let is_subject = |upgrade: &&Upgrade| upgrade.kind() == subject.kind && *upgrade.name == subject.name;
        Some(Planned { subject, view, run, program, plan, upgrade: program.upgrades.iter().find(is_subject)?, now })
    });
    let state = planned.as_ref().map_or_else(|| unplanned(subject, view), upgrade::state);
    let UpgradeState { reason, message, mut holds, stalls_at } =
        if subject.is_upgrade() { overlay::amend(state, view, planned.as_ref()) } else { state };
    let message = clip(&message, LONGEST_MESSAGE);
    holds.truncate(LISTED);

    let before = &subject.status;
    let condition = |(kind, status): (&str, &str)| Condition {
        kind: kind.to_owned(),
        status: status.to_owned(),
        reason: format!("{reason:?}"),
        message: message.clone(),
        observed_generation: subject.generation,
        last_transition_time: before
            .condition(kind)
            .filter(|before| before.status == status)
            .map_or(now, |before| before.last_transition_time),
    };
    let in_flight = run.in_flight.iter().filter(|entry| subject.owns(&entry.step)).take(LISTED).map(|entry| {
        let (step, doing) = (&entry.step, entry.progress.doing());
        ActiveStep {
            node: step.node.clone(),
            kind: step.kind,
            goal: step.goal,
            to: step.to.clone(),
            doing,
            started_at: step.started_at,
        }
    });
    let conditions = reason.conditions();
    let of_others = before.conditions.iter().filter(|it| conditions.iter().all(|(kind, _)| it.kind != *kind));
    let status = Status {
        observed_generation: subject.generation,
        conditions: conditions.map(condition).into_iter().chain(of_others.cloned()).collect(),
        progress: planned.as_ref().and_then(Planned::progress),
        in_flight: in_flight.collect(),
        holds,
        warnings: match &planned {
            Some(planned) => warnings::of(planned),
            None if subject.gone => Vec::new(),
            None if let (false, Ok(program), Some(plan)) = (subject.is_upgrade(), &view.program, plan) => {
                let own = audits::warnings(program, plan, Some(&subject.name)).into_iter();
                own.filter(|_| subject.kind == "UpgradePolicy").take(warnings::LISTED).collect()
            }
            // Without a plan, nothing shows that they have passed.
            None => before.warnings.clone(),
        },
        approval: planned.as_ref().and_then(|planned| planned.summary()?.approval.clone()),
        requested,
        reached: reached.iter().filter(|entry| entry.kind.name() == subject.kind && !subject.gone).cloned().collect(),
        run: (run.is_open() && run.targets.contains_key(&subject.id())).then(|| run.name()),
    };
    let cause =
        |status: &'_ Status| (status.reason().map(str::to_owned), status.holds.first().map(|hold| hold.rule.clone()));
    let held = match reason {
        Reason::Waiting => !status.holds.is_empty(),
        // The step's or hook's own notice has told of a failure.
        Reason::UpToDate | Reason::Running | Reason::Failed | Reason::HookFailed => false,
        _ => subject.is_upgrade(),
    };
    let notice = (held && cause(&status) != cause(before)).then(|| Notice::Held {
        upgrade: subject.id(),
        reason: format!("{reason:?}"),
        rule: cause(&status).1,
        message,
        stalled: status.is("Stalled"),
    });
    StatusUpdate { status, notice, stalls_at }
}

/// A policy or catalog, or an upgrade that is gone or for which no plan could be made.
fn unplanned(subject: &Subject, view: &View) -> UpgradeState {
    if subject.gone {
        let rest = "A step that has already changed its node finishes.";
        return UpgradeState::new(
            Reason::Deleted,
            format!("Only a finalizer keeps this upgrade, so nothing starts. {rest}"),
        );
    }
    if let Some(cause) = &view.blind {
        return UpgradeState::new(Reason::Unknown, format!("Nothing starts: {cause}"));
    }
    let idle = !view.subjects.iter().any(Subject::is_upgrade);
    let mistakes = view.program.as_ref().err().into_iter().flat_map(|mistakes| mistakes.iter());
    let mistakes: Vec<&Mistake> = mistakes.filter(|it| subject.is_upgrade() || it.document == subject.id()).collect();
    if !mistakes.is_empty() {
        let all = sentences(mistakes.iter().map(|mistake| &mistake.message));
        UpgradeState::new(Reason::Invalid, format!("Every upgrade is held until this is mended. {all}"))
    } else if subject.is_upgrade() {
        let cause = view.no_credential.as_deref().unwrap_or_default().trim_end_matches('.');
        let remedy = CREDENTIAL_REMEDY.replace("ROLE", if view.external.observing { "os:reader" } else { "os:admin" });
        UpgradeState::new(Reason::NoCredential, format!("No usable Talos credential: {cause}. {remedy}"))
    } else if idle {
        UpgradeState::new(Reason::Idle, "There is no upgrade.")
    } else {
        UpgradeState::new(Reason::Active, "It applies to every upgrade.")
    }
}
