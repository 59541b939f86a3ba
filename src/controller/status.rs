//! The status of each document, from scratch. Only times of transition are carried over from the last one.

use super::notice::{Notice, UPDATE_GIT, clip};
use super::operations::remarks;
use super::ports::{Mistake, Subject, View};
use super::transitions::explain;
use super::{holds, warnings};
use crate::api::time::{Time, format_duration, format_time};
use crate::api::{ActiveStep, Condition, Hold, OfUpgrade, Reason, Run, Status, UpgradeProgress};
use crate::plan::{Effect, Plan, UpgradeSummary, Verdict};
use crate::policy::{Program, Upgrade};
use crate::report::words::{count, overridden};

const LISTED: usize = 10;
const LONGEST_MESSAGE: usize = 4000;

const CREDENTIAL_REMEDY: &str = "On every control plane (workers do not accept it), enable \
    machine.features.kubernetesTalosAPIAccess with ROLE in allowedRoles and talgate's namespace in \
    allowedKubernetesNamespaces. The status of talgate's talos.dev ServiceAccount says what Talos objects to. talgate \
    keeps trying.";

pub struct Report {
    pub status: Status,
    /// To be announced once the status is written.
    pub notice: Option<Notice>,
    /// When a health check that holds the upgrade will have done so for too long.
    pub stalls_at: Option<Time>,
}

pub(super) struct State {
    pub reason: Reason,
    pub message: String,
    pub holds: Vec<Hold>,
    stalls_at: Option<Time>,
}

/// `run` may have steps in flight that `plan` has as its first wave.
pub fn of(subject: &Subject, view: &View, run: &Run, plan: Option<&Plan>, now: Time) -> Report {
    let now = chrono::SubsecRound::trunc_subsecs(now, 0);
    let planned = view.program.as_ref().ok().zip(plan).and_then(|(program, plan)| {
        let is_subject = |upgrade: &&Upgrade| upgrade.kind() == subject.kind && *upgrade.name == subject.name;
        Some(Planned { subject, view, run, program, plan, upgrade: program.upgrades.iter().find(is_subject)?, now })
    });
    let state = planned.as_ref().map_or_else(|| unplanned(subject, view), Planned::state);
    let State { reason, message, mut holds, stalls_at } =
        if subject.is_upgrade() { remarks::amend(state, view, planned.as_ref()) } else { state };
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
        ActiveStep { node: step.node.clone(), kind: step.kind, to: step.to.clone(), doing, started_at: step.started_at }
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
            // Without a plan, nothing shows that they have passed.
            None => before.warnings.clone(),
        },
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
    Report { status, notice, stalls_at }
}

impl State {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), holds: Vec::new(), stalls_at: None }
    }

    fn held(reason: Reason, holds: Vec<Hold>) -> Self {
        let message = holds.first().map_or_else(String::new, |hold| {
            let until = hold.until.map(|until| format!(" until {}", format_time(until)));
            let unlisted = hold.node_count as usize - hold.nodes.len().min(3);
            let nodes = match (hold.nodes[..hold.nodes.len().min(3)].join(", "), unlisted) {
                (nodes, _) if nodes.is_empty() => String::new(),
                (nodes, 0) => format!(" ({nodes})"),
                (nodes, more) => format!(" ({nodes} and {more} more)"),
            };
            let others = if holds.len() > 1 { " See status.holds for more." } else { "" };
            format!("{}{nodes}{}: {}{others}", hold.rule, until.unwrap_or_default(), hold.message)
        });
        Self { holds, ..Self::new(reason, message) }
    }
}

/// A policy or catalog, or an upgrade that is gone or for which no plan could be made.
fn unplanned(subject: &Subject, view: &View) -> State {
    if subject.gone {
        let rest = "A step that has already changed its node finishes.";
        return State::new(Reason::Deleted, format!("Only a finalizer keeps this upgrade, so nothing starts. {rest}"));
    }
    if let Some(cause) = &view.blind {
        return State::new(Reason::Unknown, format!("Nothing starts: {cause}"));
    }
    let idle = !view.subjects.iter().any(Subject::is_upgrade);
    let mistakes = view.program.as_ref().err().into_iter().flat_map(|mistakes| mistakes.iter());
    let mistakes: Vec<&Mistake> = mistakes.filter(|it| subject.is_upgrade() || it.document == subject.id()).collect();
    if !mistakes.is_empty() {
        let all: Vec<_> = mistakes.iter().map(|mistake| mistake.message.as_str()).collect();
        State::new(Reason::Invalid, format!("Every upgrade is held until this is mended. {}", all.join(" ")))
    } else if subject.is_upgrade() {
        let cause = view.no_credential.as_deref().unwrap_or_default().trim_end_matches('.');
        let remedy =
            CREDENTIAL_REMEDY.replace("ROLE", if view.surroundings.observing { "os:reader" } else { "os:admin" });
        State::new(Reason::NoCredential, format!("No usable Talos credential: {cause}. {remedy}"))
    } else if idle {
        State::new(Reason::Idle, "There is no upgrade.")
    } else {
        State::new(Reason::Active, "It applies to every upgrade.")
    }
}

pub(super) struct Planned<'a> {
    pub subject: &'a Subject,
    pub view: &'a View,
    pub run: &'a Run,
    pub program: &'a Program,
    pub plan: &'a Plan,
    pub upgrade: &'a Upgrade,
    pub now: Time,
}

impl Planned<'_> {
    fn summary(&self) -> Option<&UpgradeSummary> {
        self.plan.upgrades.iter().find(|it| it.kind == self.upgrade.kind() && it.name == self.upgrade.name)
    }

    fn progress(&self) -> Option<UpgradeProgress> {
        let summary = self.summary()?;
        let in_flight = self.plan.in_flight.iter().filter(|step| self.subject.owns(*step)).count();
        let steps = in_flight + self.plan.steps().filter(|step| self.subject.owns(*step)).count();
        Some(UpgradeProgress {
            selected: summary.selected as u32,
            at_target: summary.at_target as u32,
            nodes: format!("{}/{}", summary.at_target, summary.selected),
            steps_left: (!matches!(self.plan.verdict, Verdict::Denied | Verdict::Unknown)).then_some(steps as u32),
        })
    }

    /// Another upgrade's trouble takes nothing from one whose own work is done.
    fn is_done(&self) -> bool {
        let Some(progress) = self.progress() else { return false };
        let followers = self.view.facts.followers.known().is_some_and(|version| *version >= self.upgrade.target);
        let planned = progress.steps_left.map_or(self.upgrade.is_talos() || followers, |steps| steps == 0);
        let contested = self.plan.findings.iter().any(|it| it.rule == self.program[self.program.planner.one_target].id);
        progress.selected > 0 && progress.at_target == progress.selected && planned && !contested
    }

    fn state(&self) -> State {
        let Self { subject, run, plan, upgrade, .. } = self;
        let own: Vec<_> = run.in_flight.iter().map(|entry| &entry.step).filter(|step| subject.owns(*step)).collect();
        let failed = run.failed.iter().find(|failed| subject.owns(&failed.entry.step));
        if self.is_done() && own.is_empty() && failed.is_none() {
            let moved = !upgrade.is_talos() && run.done > 0 && run.targets.contains_key(&subject.id());
            let reminder = if moved { format!(" {UPDATE_GIT}") } else { String::new() };
            let own_targets = self.summary().map(overridden).unwrap_or_default();
            return State::new(
                Reason::UpToDate,
                format!("Every selected node is at its target{own_targets}.{reminder}"),
            );
        }
        if let Some(failed) = failed.or(run.failed.first()) {
            let others = match run.failed.len() {
                1 => String::new(),
                all => format!(" UpgradeRun {} has all {all} failures.", run.name()),
            };
            return State::new(Reason::Failed, explain(failed) + &others);
        }
        let stopped = |effect| holds::with_effect(self, effect);
        if plan.verdict == Verdict::Denied && (upgrade.suspension.is_none() || !own.is_empty()) {
            return State::held(Reason::Denied, stopped(Effect::Deny));
        }
        if let Some(step) = own.first() {
            let others =
                if own.len() > 1 { format!(" and {}", count(own.len() - 1, "other node")) } else { String::new() };
            let then = if upgrade.suspension.is_some() { " It is suspended, so nothing else starts." } else { "" };
            let message = format!("{} {} on {}{others}.{then}", step.kind, step.to, step.node);
            return State { holds: stopped(Effect::Unknown), ..State::new(Reason::Running, message) };
        }
        if let Some(how) = upgrade.suspension {
            return State::new(Reason::Suspended, format!("Suspended. To go on, {how}, or run `talgate resume`."));
        }
        if plan.verdict == Verdict::Unknown {
            return State::held(Reason::Unknown, stopped(Effect::Unknown));
        }
        self.waiting()
    }

    fn waiting(&self) -> State {
        let waves = &self.plan.waves;
        let own = waves.iter().position(|wave| wave.steps.iter().any(|step| self.subject.owns(step)));
        let skips = holds::with_effect(self, Effect::Skip);
        let behind = |(kind, name): (&str, &str)| format!("{kind} {name} goes first.");
        match (own, self.run.in_flight.first(), self.plan.steps().next()) {
            (None, ..) if !skips.is_empty() => State::held(Reason::Skipped, skips),
            (_, Some(entry), _) => State::new(Reason::Waiting, behind(entry.step.upgrade())),
            (Some(own), _, Some(first)) => {
                let turn = if waves[own].pass == waves[0].pass { own } else { 0 };
                match holds::before_wave(self, turn) {
                    holds if turn == own && !holds.is_empty() => self.watch_health(holds),
                    _ if self.subject.owns(first) => State::new(Reason::Waiting, "Waiting for a free slot."),
                    holds => State { holds, ..State::new(Reason::Waiting, behind(first.upgrade())) },
                }
            }
            _ => State::new(Reason::Unknown, "Some selected nodes have not been seen at their target."),
        }
    }

    fn watch_health(&self, mut holds: Vec<Hold>) -> State {
        let limits = holds.iter().enumerate().filter_map(|(index, hold)| {
            let check = self.upgrade.health_checks.iter().find(|check| self.program[check.clause].id == hold.rule)?;
            Some((hold.since + check.timeout, index, check.timeout))
        });
        match limits.min() {
            Some((due, index, timeout)) if due <= self.now => {
                holds.swap(0, index);
                let state = State::held(Reason::HealthCheckTimeout, holds);
                State { message: format!("Held for over {}. {}", format_duration(timeout), state.message), ..state }
            }
            limit => State { stalls_at: limit.map(|(due, ..)| due), ..State::held(Reason::Waiting, holds) },
        }
    }
}
