//! Asks a stage's `require` from its first step to the end of its soak. Only time in which the leader saw it hold is
//! soaked, and a stage that halts stops the run when it is false.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use super::retries::RunFailure;
use super::{Decision, timers, transitions};
use crate::api::time::Time;
use crate::api::{
    ClusterFacts, Halt, HaltRecord, Node, OfUpgrade, Run, RunPhase, StepKind, Timer, TimerState, Version, Watched,
};
use crate::controller::model::notice::{Notice, clip};
use crate::controller::model::view::View;
use crate::plan::{self, Plan, StageAnswer};
use crate::policy::Program;

pub const HALTED: &str = "Halted";

/// A leader that has not decided for longer than this has not been watching.
pub const LONGEST_GAP: TimeDelta = TimeDelta::seconds(15);
const LOOK_EVERY: TimeDelta = TimeDelta::seconds(5);
/// How often the journal is told what has been soaked. A restart or a pause loses the rest.
const RECORD_EVERY: TimeDelta = TimeDelta::seconds(30);
const LONGEST_PART: usize = 700;

/// The timers must be up to date.
pub fn update(decision: &mut Decision, view: &View, now: Time) {
    let Ok(program) = &view.program else {
        return decision.run.rests.iter_mut().flat_map(|timer| &mut timer.watched).for_each(|it| it.paused = true);
    };
    clear_halt(decision, view, program);
    let run = &decision.run;
    let stepping = run.in_flight.iter().filter(|entry| entry.step.to >= entry.step.from);
    let stepping = stepping.filter_map(|entry| Some((entry.step.stage.as_ref()?, entry)));
    let soaking = run.rests.iter().filter(|timer| is_open(timer));
    let ids: BTreeSet<_> = stepping.clone().map(|(id, _)| id).chain(soaking.clone().map(|timer| &timer.id)).collect();
    let answers: BTreeMap<_, _> =
        ids.into_iter().filter_map(|id| Some((id.clone(), ask(run, view, program, id, now)?))).collect();

    let stepping = stepping.filter_map(|(id, entry)| {
        let node = view.facts.nodes.iter().find(|node| node.name == entry.step.node)?;
        halt(program, id, answers.get(id)?, (node, entry.step.kind, &entry.target), now)
    });
    let soaking = soaking
        .filter_map(|timer| halt(program, &timer.id, answers.get(&timer.id)?, moved(timer, view, program)?, now));
    if let Some(halt) = stepping.chain(soaking).next().filter(|_| run.halted.is_none()) {
        stop(decision, view, halt, now);
    }
    let Run { rests, halted, .. } = &mut decision.run;
    for timer in rests.iter_mut().filter(|timer| is_open(timer)) {
        let is_halted = halted.as_ref().is_some_and(|halted| halted.halt.stage == timer.id);
        match answers.get(&timer.id) {
            Some(StageAnswer::Holds) if !is_halted => count(timer, view.external.watching_since, now),
            Some(StageAnswer::Unknown(_)) | None if !is_halted => {
                timer.watched.iter_mut().for_each(|it| it.paused = true)
            }
            _ => timer.watched = Some(Watched { until: timer.since, paused: true }),
        }
    }
}

/// A stage that has begun is watched while its next step waits, as for a window. Only the plan knows that it has one.
pub fn between_steps(decision: &mut Decision, view: &View, program: &Program, plan: &Plan) {
    let run = &decision.run;
    let Some(wave) = plan.waves.first().filter(|_| run.is_open() && run.halted.is_none()) else { return };
    let has_begun = |timer: &&Timer| {
        let is_next =
            timer.of.as_ref().is_some_and(|of| wave.steps.iter().any(|it| it.kind == of.kind && it.to == of.version));
        wave.stage.as_ref() == Some(&timer.id) && timer.state == TimerState::Over && !timer.rollback && is_next
    };
    let found = run.rests.iter().filter(has_begun).find_map(|timer| {
        let answer = ask(run, view, program, &timer.id, plan.now)?;
        halt(program, &timer.id, &answer, moved(timer, view, program)?, plan.now)
    });
    found.into_iter().for_each(|halt| stop(decision, view, halt, plan.now));
}

/// A run has not succeeded while its last stage may yet halt it.
pub fn keeps_open(run: &Run, view: &View, program: &Program) -> bool {
    run.halted.is_some() || run.rests.iter().any(|timer| is_open(timer) && moved(timer, view, program).is_some())
}

/// When the leader must decide again, though nothing tells it of a change.
pub fn next_look(run: &Run, view: &View, now: Time) -> Option<Time> {
    let program = view.program.as_ref().ok().filter(|_| run.halted.is_none())?;
    let reads_now = program.parts.stages.iter().flat_map(|stage| &stage.require).any(|require| require.reads().now);
    ((reads_now && run.is_open()) || run.rests.iter().any(is_open)).then(|| now + LOOK_EVERY)
}

fn is_open(timer: &Timer) -> bool {
    timer.watched.is_some() && timer.state != TimerState::Over
}

/// None unless the stage has a `require`.
fn ask(run: &Run, view: &View, program: &Program, stage: &str, now: Time) -> Option<StageAnswer> {
    let stage = program.watched_stage(stage)?;
    let facts = ClusterFacts { run: transitions::facts(run, now), ..view.facts.clone() };
    Some(plan::ask_stage(program, &facts, stage, now))
}

/// A node that a stage has moved, in what, and towards which target.
type Moved<'a> = (&'a Node, StepKind, &'a Version);

/// One of the soak's nodes that still has the target that it was moved for.
fn moved<'a>(timer: &'a Timer, view: &'a View, program: &Program) -> Option<Moved<'a>> {
    let of = timer.of.as_ref()?;
    let node =
        timers::nodes(timer, &view.facts).find(|node| program.target(node, of.kind).as_ref() == Some(&of.target))?;
    Some((node, of.kind, &of.target))
}

/// The stage's `require` holds now. The time since the journal was last told counts if the leader has watched all of it.
fn count(timer: &mut Timer, watching_since: Option<Time>, now: Time) {
    let Some(watched) = &mut timer.watched else { return };
    if watched.paused || watching_since.is_none_or(|since| since > watched.until) {
        timer.since = now - (watched.until - timer.since).max(TimeDelta::zero());
        *watched = Watched { until: now, paused: false };
    }
    let is_over =
        timer.duration.0.is_zero() || (timer.state == TimerState::Counting && timer.since + timer.duration.0 <= now);
    if is_over {
        // If an edit makes it longer, it goes on from here.
        (timer.state, *watched) = (TimerState::Over, Watched { until: now, paused: true });
    } else if timer.state == TimerState::Counting && now - watched.until >= RECORD_EVERY {
        watched.until = now;
    }
}

fn halt(program: &Program, id: &str, answer: &StageAnswer, (node, kind, target): Moved<'_>, now: Time) -> Option<Halt> {
    let StageAnswer::False { require, seen } = answer else { return None };
    let stage = program.watched_stage(id).filter(|stage| stage.halts)?;
    let upgrade = program.owner(node, kind)?;
    let present = upgrade.target_of(node);
    if present.known() != Some(target) || program[stage.clause].waiver(&present, now).is_some() {
        return None;
    }
    let seen: Vec<_> = seen.iter().map(|(read, value)| format!("{read} = {value}")).collect();
    let seen =
        if seen.is_empty() { String::new() } else { format!(" It saw {}.", clip(&seen.join(", "), LONGEST_PART)) };
    let of_schematic = match upgrade.schematic {
        Some(_) => " To go back to an earlier schematic, set it, add a waiver of the stage, and retry.",
        None => "",
    };
    let message = format!(
        "The stage {id} has halted the run with the target {target}: `{}` was false.{seen} \
         Set another version, or run `talgate retry` once it is true again.{of_schematic}",
        clip(require, LONGEST_PART)
    );
    Some(Halt {
        stage: id.to_owned(),
        upgrade: upgrade.name.to_string(),
        node: node.name.clone(),
        kind,
        target: target.clone(),
        message,
    })
}

fn stop(decision: &mut Decision, view: &View, halt: Halt, now: Time) {
    decision.notices.push(Notice::remark(&halt.upgrade_id(), HALTED, halt.message.clone(), true));
    let stale_resets = view.subjects.iter().flat_map(|subject| subject.resets.iter().cloned()).collect();
    let run = &mut decision.run;
    // An edit can give a soak its `require` after the run has ended.
    (run.halted, run.phase, run.ended_at) = (Some(HaltRecord { halt, at: now, stale_resets }), RunPhase::Failed, None);
}

fn clear_halt(decision: &mut Decision, view: &View, program: &Program) {
    let run = &mut decision.run;
    let is_answered = |halted: &mut HaltRecord| {
        RunFailure::Halt(halted).is_retried(&view.subjects) || !plan::halt_stands(program, &view.facts, &halted.halt)
    };
    if let Some(HaltRecord { halt, .. }) = run.halted.take_if(is_answered) {
        run.phase = if run.is_stopped() { RunPhase::Failed } else { RunPhase::Running };
        let message = format!("The stage {} no longer stops the run.", halt.stage);
        decision.notices.push(Notice::remark(&halt.upgrade_id(), "Retried", message, false));
    }
}
