//! Starts the soaks and cooldowns that the present policy asks for after steps that another permitted, as when a stage or
//! a budget was renamed.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::timer::{cooldown, fingerprint, is_cooldown, join, since};
use crate::api::time::Time;
use crate::api::{Fact, PastSteps, Run, SoakedVersion, Span, StepRecord, StepResult, StepStart, Timer, TimerState};
use crate::controller::model::view::View;
use crate::plan;
use crate::policy::Program;

/// A node's latest step of one kind, and from when what follows it counts. None for what is over for good.
struct Finished {
    step: StepRecord,
    cools_since: Option<Time>,
    soaks_since: Option<Time>,
}

pub fn adopt(run: &mut Run, program: &Program, view: &View, now: Time) {
    let parts = &program.parts;
    let lengths = parts.stages.iter().map(|it| it.soak).chain(parts.budgets.iter().map(|it| it.cooldown));
    let Some(longest) = lengths.flatten().max() else { return };
    let mut finished = finished(run, program, view, now);
    finished.retain(|it| it.cools_since.max(it.soaks_since).is_some_and(|since| since + longest > now));
    if finished.is_empty() {
        return;
    }
    let steps: Vec<_> = finished.iter().map(|it| &it.step).collect();
    let lasting = |since: Option<Time>, length: Option<TimeDelta>| {
        since.zip(length).filter(|&(since, length)| since + length > now)
    };
    let places = plan::place_finished(program, &view.facts, &steps, now);
    for (Finished { step, cools_since, soaks_since }, placed) in finished.iter().zip(places) {
        for budget in &placed.cooldowns {
            let known = run.rests.iter().any(|timer| is_cooldown(timer, budget, &step.node));
            let new = lasting(*cools_since, program.cooldown(budget)).filter(|_| !known);
            run.rests.extend(new.map(|(since, length)| cooldown(budget, &step.node, Span(length), since)));
        }
        let Some(stage) = placed.stage else { continue };
        let Some((since, length)) = lasting(*soaks_since, program.soak(&stage)) else { continue };
        let member = fingerprint(&step.node);
        let own: Vec<_> = run.rests.iter().filter(|timer| is_soak(timer, step, &member)).collect();
        if own.iter().all(|timer| timer.id != stage) {
            let recorded = own.iter().find_map(|timer| timer.of.clone());
            let of = recorded.unwrap_or_else(|| SoakedVersion::on_the_way(step.kind, &step.to, placed.target.as_ref()));
            join(&mut run.rests, &stage, of, member, Span(length), since, step.to < step.from);
        }
    }
}

/// `member` is the fingerprint of the step's node.
fn is_soak(timer: &Timer, step: &StepRecord, member: &str) -> bool {
    timer.members.contains(member) && timer.of.as_ref().is_none_or(|of| of.kind == step.kind && of.version == step.to)
}

/// The steps that another policy may have permitted. One that the run does not list only hands on what is still open.
fn finished(run: &Run, program: &Program, view: &View, now: Time) -> Vec<Finished> {
    // A later pass under another policy may have let go of a soak that this one, put back, asks for.
    let is_from_before = |step: &StepRecord| {
        let own = run.passes.iter().rposition(|pass| pass.started_at <= step.started_at);
        own.is_none_or(|own| run.passes[own..].iter().any(|pass| pass.policies != program.policy_hash))
    };
    let open: Vec<_> = run.rests.iter().filter(|timer| timer.state != TimerState::Over).collect();
    let unlisted = if open.is_empty() { Vec::new() } else { unlisted(run) };
    let listed = run.steps.iter().rev().filter(|step| step.result == StepResult::Done);
    let steps = listed.map(|step| (step, Some(step.ended_at))).chain(unlisted.iter().map(|step| (step, None)));
    let mut seen = BTreeSet::new();
    let latest = steps.filter(|(step, _)| seen.insert((&step.node, step.kind)) && is_from_before(step));
    let down = view.facts.nodes.iter().filter(|node| node.ready != Fact::Known(true));
    let down: BTreeSet<_> = down.map(|node| &node.name).collect();
    let finish = |(step, ended): (&StepRecord, Option<Time>)| {
        // An open one may have started over or been paused, or have yet to count its node's lapse.
        let back = match down.contains(&step.node) {
            true => Some(now),
            false => view.ready_since.get(&step.node).copied().filter(|&time| time <= now),
        };
        let began = |timer: &&Timer| Some(since(timer, now)).max(back);
        let member = fingerprint(&step.node);
        let cooldowns = open.iter().filter(|timer| timer.node.as_ref() == Some(&step.node));
        let soaks = open.iter().filter(|timer| is_soak(timer, step, &member));
        Finished {
            step: step.clone(),
            cools_since: cooldowns.map(began).fold(ended, Option::max),
            soaks_since: soaks.map(began).fold(ended, Option::max),
        }
    };
    latest.map(finish).collect()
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
