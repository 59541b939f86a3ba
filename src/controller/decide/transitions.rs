//! How the journal changes. Pure, and bounded: what grows with the cluster is short, or has a limit in `started`.

use std::collections::BTreeSet;

use super::{backoff, started, timers};
use crate::api::time::Time;
use crate::api::{
    ClusterFacts, Fact, FailedJournalEntry, FailedStep, Failure, JournalEntry, OfUpgrade, PassRecord, Procedure,
    Progress, Run, RunFacts, RunPhase, Span, StepInFlight, StepRecord, StepResult,
};
use crate::controller::model::notice::{Notice, clip, sentences};
use crate::controller::model::subject::requests;
use crate::controller::model::view::View;
use crate::execute::Outcome;
use crate::facts::corrected_boot;
use crate::plan::{Grant, Permit};
use crate::policy::hash;
use crate::report::words::arrival;

/// The most steps in flight and cooldowns that the journal holds at once. A larger wave starts as these end.
pub const MOST_ENTRIES: usize = 250;
const KEPT_STEPS: usize = 300;
const KEPT_PASSES: usize = 30;
const LONGEST_MESSAGE: usize = 1000;
const LONGEST_RECORDED_MESSAGE: usize = 200;

/// What the planner needs of the journal.
pub fn facts(run: &Run, now: Time) -> RunFacts {
    let failed = run.failed.iter().map(|failed| FailedStep {
        node: failed.entry.step.node.clone(),
        kind: Some(failed.entry.step.kind),
        message: explain(failed),
    });
    let (soaks, cooldowns) = timers::deadlines(&run.rests, now);
    RunFacts {
        pass: run.passes.last().filter(|_| run.is_open()).map(|record| record.pass.clone()),
        etcd_leader: run.etcd_leader.clone().filter(|_| run.is_open()),
        in_flight: run.in_flight.iter().map(|entry| entry.step.clone()).collect(),
        failed: failed.collect(),
        halted: run.halted.as_ref().map(|halted| halted.halt.clone()),
        reboots: run.reboots.clone(),
        soaks,
        cooldowns,
        finished: Vec::new(),
        backoffs: run.backoffs.iter().filter(|backoff| backoff.until > now).cloned().collect(),
        busy: run.busy.clone(),
        started: run.started.clone(),
        requested: Fact::Absent,
    }
}

/// The same for a plan on other policies, whose soaks and cooldowns the journal does not have yet.
pub fn facts_for_any_policy(run: &Run, now: Time) -> RunFacts {
    RunFacts { finished: timers::finished(run, now), ..facts(run, now) }
}

/// `facts`, with what the upgrades' statuses say of their targets.
pub fn facts_in(view: &View, run: &Run, now: Time) -> RunFacts {
    RunFacts { requested: requests(&view.subjects), ..facts(run, now) }
}

pub fn explain(failed: &FailedJournalEntry) -> String {
    let StepInFlight { node, kind, goal, to, schematic, .. } = &failed.entry.step;
    let to = arrival(*goal, to, schematic.as_deref());
    let cause = failed.entry.progress.failure.as_ref().map(|why| format!(" ({}). {}", why.reason, why.message));
    format!("The {kind} step of {node} to {to} has failed{}", cause.unwrap_or(". Run `talgate retry`.".into()))
}

/// A reboot is remembered for as long as the node's own clock does not show it.
pub fn forget_reboots(run: &mut Run, facts: &ClusterFacts, now: Time) {
    if run.reboots.is_empty() {
        return;
    }
    let nodes = facts.nodes.iter().filter(|node| !node.booted_at.is_absent());
    let remembered = nodes.filter_map(|node| Some((node, *run.reboots.get(&node.name)?)));
    let needed = remembered.filter(|(node, at)| corrected_boot(node, Some(*at), now).is_some());
    run.reboots = needed.map(|(node, at)| (node.name.clone(), at)).collect();
}

pub fn has_room(run: &Run) -> bool {
    run.in_flight.len() + run.rests.iter().filter(|timer| timer.node.is_some()).count() < MOST_ENTRIES
        && started::has_room(run)
}

/// Soaks, cooldowns, reboots and the steps that limits count outlast their run.
pub fn begin(run: &mut Run, plan: &str, now: Time) {
    let Run { number, rests, reboots, started, .. } = std::mem::take(run);
    *run =
        Run { number: number + 1, started_at: now, plan: plan.to_owned(), rests, reboots, started, ..Run::default() };
}

pub fn close(run: &mut Run, phase: RunPhase, now: Time) {
    (run.phase, run.ended_at) = (phase, Some(now));
    run.procedures.clear();
    run.withdrawn.clear();
    run.backoffs.clear();
    run.busy.clear();
}

pub fn start(run: &mut Run, grant: &Grant, procedure: &Procedure, (plan, policies): (&str, &str)) {
    let step = &grant.step;
    let same_pass = run.passes.last().is_some_and(|record| record.pass == grant.pass);
    timers::forget_soaks(&mut run.rests, |of| of.kind == step.kind && of.version.line() == step.to.line());
    if !same_pass {
        run.passes.drain(..run.passes.len().saturating_sub(KEPT_PASSES - 1));
        run.passes.push(PassRecord {
            pass: grant.pass.clone(),
            plan: plan.to_owned(),
            policies: policies.to_owned(),
            started_at: step.started_at,
            done: 0,
            approvals: BTreeSet::new(),
            waivers: Default::default(),
        });
    }
    if let Some(record) = run.passes.last_mut() {
        let approval = || format!("{}={}", step.upgrade_id(), grant.approval);
        record.approvals.extend(grant.approved.then(approval));
        record.waivers.extend(grant.waivers.iter().map(|(id, why)| (id.clone(), clip(why, LONGEST_RECORDED_MESSAGE))));
    }
    let entries = run.in_flight.iter().chain(run.failed.iter().map(|failed| &failed.entry));
    let used: BTreeSet<_> = entries.map(|entry| &entry.procedure).collect();
    run.procedures.retain(|key, _| used.contains(key));
    let key = hash(procedure);
    run.procedures.insert(key.clone(), procedure.clone());
    run.in_flight.push(JournalEntry {
        step: step.clone(),
        target: grant.target.clone(),
        image: grant.image.clone(),
        passes_kernel_args: grant.passes_kernel_args,
        records_image: grant.records_image,
        drains: grant.drains,
        moves_followers: grant.moves_followers,
        approved: grant.approved,
        soak: grant.soak.map(Span),
        cooldowns: grant.cooldowns.iter().map(|(budget, time)| (budget.clone(), Span(*time))).collect(),
        procedure: key,
        progress: Progress::default(),
    });
}

/// False if the journal does not hold the step.
pub fn advance(run: &mut Run, step: &StepInFlight, progress: &Progress) -> bool {
    let Some(entry) = run.in_flight.iter_mut().find(|entry| entry.step == *step) else { return false };
    entry.progress = progress.clone();
    let Progress { waiting_for, failure, .. } = &mut entry.progress;
    for message in waiting_for.iter_mut().chain(failure.iter_mut().map(|failure| &mut failure.message)) {
        *message = clip(message, LONGEST_MESSAGE);
    }
    true
}

/// `resets` are the reset annotations that exist now, none of which asks to retry this failure.
pub fn end(
    run: &mut Run,
    step: &StepInFlight,
    outcome: &Outcome,
    resets: &BTreeSet<String>,
    now: Time,
) -> Option<Notice> {
    let mut entry = run.in_flight.remove(run.in_flight.iter().position(|entry| entry.step == *step)?);
    if !matches!(outcome, Outcome::Withdrawn(_)) {
        backoff::forget(run, &step.node);
        started::record(run, &entry);
    }
    let failure = match outcome {
        Outcome::Done => {
            timers::begin(&mut run.rests, &entry, now);
            run.reboots.extend(step.kind.reboots().then(|| (step.node.clone(), step.started_at)));
            run.done += 1;
            run.passes
                .iter_mut()
                .rfind(|record| record.started_at <= step.started_at)
                .into_iter()
                .for_each(|record| record.done += 1);
            keep(run, step, StepResult::Done, "", now);
            return Some(Notice::StepDone(step.clone()));
        }
        Outcome::Withdrawn(findings) => {
            let why = findings.iter().map(|finding| format!("{}: {}", finding.rule, finding.message));
            let why = clip(&sentences(why), LONGEST_MESSAGE);
            let rule = findings.first().map_or("", |finding| &finding.rule);
            backoff::note_withdrawal(run, &step.node, &clip(rule, LONGEST_RECORDED_MESSAGE), now);
            if let Some(wait) = &entry.progress.protected_pods {
                backoff::note_busy(run, &step.node, (wait.rule == rule).then_some(rule), now);
            }
            keep(run, step, StepResult::Withdrawn, &why, now);
            return Some(Notice::StepWithdrawn(step.clone(), why));
        }
        Outcome::Failed(failure) => failure.clone(),
    };
    let failure = Failure { message: clip(&failure.message, LONGEST_MESSAGE), ..failure };
    keep(run, step, StepResult::Failed, &format!("{}: {}", failure.reason, failure.message), now);
    (entry.progress.failure, entry.progress.waiting_for) = (Some(failure.clone()), None);
    run.failed.push(FailedJournalEntry { entry, stale_resets: resets.clone() });
    run.phase = RunPhase::Failed;
    Some(Notice::StepFailed(step.clone(), failure))
}

/// Takes the failure away. With `progress`, its step is in flight again from there.
pub fn clear(run: &mut Run, step: &StepInFlight, progress: Option<Progress>) {
    let cleared = run.failed.extract_if(.., |failed| failed.entry.step == *step).next();
    if progress.is_some() {
        started::forget(run, step);
    }
    run.in_flight.extend(cleared.zip(progress).map(|(failed, progress)| JournalEntry { progress, ..failed.entry }));
    if run.failed.is_empty() && run.halted.is_none() {
        run.phase = RunPhase::Running;
    }
}

/// A person may have changed the timeouts or the drain, as the failure's message advised. What chose the calls stays.
pub fn adopt_settings(run: &mut Run, step: &StepInFlight, present: &Procedure) {
    let Some(entry) = run.in_flight.iter_mut().find(|entry| entry.step == *step) else { return };
    let Some(before) = run.procedures.get(&entry.procedure) else { return };
    let Procedure { timeout, drain_timeout, disable_eviction, wait_for_volume_detach, volume_detach_timeout, .. } =
        *present;
    let procedure = Procedure {
        timeout,
        drain_timeout,
        disable_eviction,
        wait_for_volume_detach,
        volume_detach_timeout,
        ..before.clone()
    };
    entry.procedure = hash(&procedure);
    run.procedures.insert(entry.procedure.clone(), procedure);
}

fn keep(run: &mut Run, step: &StepInFlight, result: StepResult, message: &str, now: Time) {
    let StepInFlight { node, kind, goal, from, to, started_at, .. } = step.clone();
    let message = clip(message, LONGEST_RECORDED_MESSAGE);
    run.steps_dropped += run.steps.drain(..run.steps.len().saturating_sub(KEPT_STEPS - 1)).count() as u32;
    run.steps.push(StepRecord { node, kind, goal, from, to, started_at, ended_at: now, result, message });
}

/// What is needed to carry on a step that the journal holds. None if someone has cut the journal's other parts away.
pub fn resume(run: &Run, entry: &JournalEntry) -> Option<(Permit, Procedure)> {
    let record = run.passes.iter().rfind(|record| record.started_at <= entry.step.started_at).or(run.passes.first())?;
    let grant = Grant {
        step: entry.step.clone(),
        target: entry.target.clone(),
        image: entry.image.clone(),
        passes_kernel_args: entry.passes_kernel_args,
        records_image: entry.records_image,
        drains: entry.drains,
        moves_followers: entry.moves_followers,
        approved: entry.approved,
        approval: String::new(),
        waivers: Vec::new(),
        pass: record.pass.clone(),
        pass_images: [].into(),
        plan_images: None,
        soak: entry.soak.map(|soak| soak.0),
        cooldowns: entry.cooldowns.iter().map(|(budget, time)| (budget.clone(), time.0)).collect(),
    };
    let permit = Permit::resume(&facts(run, entry.step.started_at), grant)?;
    Some((permit, run.procedures.get(&entry.procedure)?.clone()))
}
