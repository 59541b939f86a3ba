//! Each node's latest step of each kind, and from when a soak or cooldown would count after it.

use std::collections::BTreeSet;

use super::timer::{fingerprint, is_soak, since};
use crate::api::time::Time;
use crate::api::{FinishedStep, PastSteps, Run, StepRecord, StepResult, StepStart, Timer, TimerState};

pub fn finished(run: &Run, now: Time) -> Vec<FinishedStep> {
    finished_but(run, None, |_| None, now)
}

/// Leaves out those that have had only `policies`. `back` says since when a node has been ready again. A step that the
/// run does not list only hands on what is still open.
pub fn finished_but(
    run: &Run,
    policies: Option<&str>,
    back: impl Fn(&String) -> Option<Time>,
    now: Time,
) -> Vec<FinishedStep> {
    // A later pass under another policy may have let go of a soak that this one, put back, asks for.
    let policies_since = |step: &StepRecord| {
        let own = run.passes.iter().rposition(|pass| pass.started_at <= step.started_at)?;
        let policies = run.passes[own].policies.as_str();
        run.passes[own..].iter().all(|pass| pass.policies == policies).then_some(policies)
    };
    let open: Vec<_> = run.rests.iter().filter(|timer| timer.state != TimerState::Over).collect();
    let unlisted = if open.is_empty() { Vec::new() } else { unlisted(run) };
    let listed = run.steps.iter().rev().filter(|step| step.result == StepResult::Done);
    let steps = listed.map(|step| (step, Some(step.ended_at))).chain(unlisted.iter().map(|step| (step, None)));
    let mut seen = BTreeSet::new();
    let latest = steps.filter(|(step, _)| seen.insert((&step.node, step.kind)));
    let wanted = latest.filter(|(step, _)| policies.is_none() || policies_since(step) != policies);
    let finish = |(step, ended): (&StepRecord, Option<Time>)| {
        // An open one may have started over or been paused, or have yet to count its node's lapse.
        let began = |timer: &&Timer| Some(since(timer, now)).max(back(&step.node));
        let member = fingerprint(&step.node);
        let cooldowns = open.iter().filter(|timer| timer.node.as_ref() == Some(&step.node));
        let soaks = open.iter().filter(|timer| is_soak(timer, &member, step.kind, &step.to));
        FinishedStep {
            node: step.node.clone(),
            kind: step.kind,
            goal: step.goal,
            from: step.from.clone(),
            to: step.to.clone(),
            started_at: step.started_at,
            cools_since: cooldowns.map(began).fold(ended, Option::max),
            soaks_since: soaks.map(began).fold(ended, Option::max),
            policies: policies_since(step).map(str::to_owned),
        }
    };
    wanted.map(finish).filter(|step| step.cools_since.or(step.soaks_since).is_some()).collect()
}

/// The steps before those that the run lists, latest first. When they ended is not kept.
fn unlisted(run: &Run) -> Vec<StepRecord> {
    let listed: BTreeSet<_> = run.steps.iter().map(|step| (&step.node, step.started_at)).collect();
    let record = |steps: &PastSteps, start: &StepStart| StepRecord {
        node: start.node.clone(),
        kind: steps.kind,
        goal: steps.goal,
        from: steps.from.clone(),
        to: steps.to.clone(),
        started_at: start.at,
        ended_at: start.at,
        result: StepResult::Done,
        message: String::new(),
    };
    let starts = run.started.iter().flat_map(|steps| steps.starts.iter().map(move |start| (steps, start)));
    let starts = starts.filter(|(_, start)| !listed.contains(&(&start.node, start.at)));
    let mut steps: Vec<_> = starts.map(|(steps, start)| record(steps, start)).collect();
    steps.sort_by_key(|step| std::cmp::Reverse(step.started_at));
    steps
}
