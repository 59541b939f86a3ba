//! Soaks and cooldowns. The journal says when each began, and the present policy how long it lasts. Each starts over if
//! one of its nodes stops being ready.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;

use crate::api::time::Time;
use crate::api::{
    ClusterFacts, Cooldown, Fact, JournalEntry, Node, Run, Soak, SoakedVersion, Span, StepRecord, StepResult, Timer,
    TimerState, Watched,
};
use crate::controller::model::view::View;
use crate::plan;
use crate::policy::{Program, hash};

/// Two names with one hash only make a soak watch a node too many.
fn fingerprint(node: &str) -> String {
    hash(&node)[..8].to_owned()
}

/// Starts those that follow a step which is done. A stage with no soak gets one of no length, which an edit can lengthen.
pub fn begin(timers: &mut Vec<Timer>, done: &JournalEntry, now: Time) {
    let step = &done.step;
    for (budget, &duration) in &done.cooldowns {
        timers.retain(|timer| !is_cooldown(timer, budget, &step.node));
        timers.push(cooldown(budget, &step.node, duration, now));
    }
    // The node no longer runs what it soaked before.
    let member = fingerprint(&step.node);
    timers.retain_mut(|timer| {
        let left = timer.of.as_ref().is_some_and(|of| of.kind == step.kind) && timer.members.remove(&member);
        !(left && timer.members.is_empty())
    });
    if let Some(stage) = &step.stage {
        let of = SoakedVersion { kind: step.kind, version: step.to.clone(), target: done.target.clone() };
        join(timers, stage, of, member, done.soak.unwrap_or(Span(TimeDelta::zero())), now, step.to < step.from);
    }
}

fn is_cooldown(timer: &Timer, budget: &str, node: &str) -> bool {
    timer.id == budget && timer.node.as_deref() == Some(node)
}

fn cooldown(budget: &str, node: &str, duration: Span, since: Time) -> Timer {
    let (id, node) = (budget.to_owned(), Some(node.to_owned()));
    Timer {
        id,
        node,
        members: BTreeSet::new(),
        of: None,
        duration,
        since,
        state: TimerState::Counting,
        rollback: false,
        watched: None,
    }
}

/// Adds a node whose step ended at `ended` to its stage's soak, which counts from its last node.
fn join(
    timers: &mut Vec<Timer>,
    stage: &str,
    of: SoakedVersion,
    member: String,
    duration: Span,
    ended: Time,
    mut rollback: bool,
) {
    let is_same =
        |timer: &Timer| timer.id == stage && timer.node.is_none() && timer.of.as_ref().is_none_or(|it| *it == of);
    let (mut members, mut since, mut state) = (BTreeSet::from([member]), ended, TimerState::Counting);
    for mut earlier in timers.extract_if(.., |timer| is_same(timer)) {
        members.append(&mut earlier.members);
        since = since.max(earlier.since);
        rollback &= earlier.rollback;
        state = if earlier.state == TimerState::Interrupted { earlier.state } else { state };
    }
    timers.push(Timer {
        id: stage.to_owned(),
        node: None,
        members,
        of: Some(of),
        duration,
        since,
        state,
        rollback,
        watched: None,
    });
}

/// A soak that is over is kept until the next pass, because its stage's next step or an edit can start it again.
pub fn forget_soaks(timers: &mut Vec<Timer>, going_on: impl Fn(&SoakedVersion) -> bool) {
    let holds = |timer: &Timer| timer.state != TimerState::Over && !timer.duration.0.is_zero();
    timers.retain(|timer| holds(timer) || timer.of.as_ref().is_some_and(&going_on));
}

/// A node that has been deleted holds nothing.
pub fn nodes<'a>(timer: &'a Timer, facts: &'a ClusterFacts) -> impl Iterator<Item = &'a Node> {
    facts.nodes.iter().map(|node| &**node).filter(|node| match &timer.node {
        Some(name) => node.name == *name,
        None => timer.members.contains(&fingerprint(&node.name)),
    })
}

/// Brings them up to date with the documents and the nodes. While the documents are broken, each keeps its length.
pub fn update(run: &mut Run, view: &View, now: Time) {
    if let Ok(program) = &view.program {
        adopt(run, program, view, now);
        for timer in &mut run.rests {
            let length = if timer.node.is_some() { program.cooldown(&timer.id) } else { program.soak(&timer.id) };
            timer.duration = Span(length.unwrap_or_default());
            // One that was over before its stage had a `require` stays so.
            let is_watched = timer.node.is_none() && !timer.rollback && program.watched_stage(&timer.id).is_some();
            let is_open = timer.state != TimerState::Over || !has_lasted(timer, now);
            let unwatched = is_open.then_some(Watched { until: timer.since, paused: true });
            timer.watched = timer.watched.or(unwatched).filter(|_| is_watched);
        }
    }
    for timer in run.rests.iter_mut().filter(|timer| timer.state != TimerState::Over || !has_lasted(timer, now)) {
        count(timer, &view.facts, &view.ready_since, now);
        // Broken documents do not say whether its stage has a `require`, which nobody has watched meanwhile.
        if view.program.is_err() && timer.node.is_none() && timer.state == TimerState::Over {
            timer.state = TimerState::Counting;
        }
    }
    run.rests.retain(|timer| timer.node.is_none() || (timer.state != TimerState::Over && !timer.duration.0.is_zero()));
}

fn has_lasted(timer: &Timer, now: Time) -> bool {
    timer.since + timer.duration.0 <= timer.watched.map_or(now, |watched| watched.until)
}

/// `ready_since` also shows a lapse that nobody was watching.
fn count(timer: &mut Timer, facts: &ClusterFacts, ready_since: &BTreeMap<String, Time>, now: Time) {
    let nodes: Vec<_> = nodes(timer, facts).collect();
    let all_ready = nodes.iter().all(|node| node.ready == Fact::Known(true));
    // A time in the future is a node's wrong clock. Taking it would start the timer over at every look.
    let back = nodes.iter().filter_map(|node| ready_since.get(&node.name).copied()).filter(|&time| time <= now).max();
    timer.since = match timer.state {
        TimerState::Interrupted if all_ready => now,
        _ => back.map_or(timer.since, |back| back.max(timer.since)),
    };
    timer.state = match all_ready {
        false => TimerState::Interrupted,
        // Only a look at its stage's `require` ends one that is watched.
        true if timer.watched.is_none() && has_lasted(timer, now) => TimerState::Over,
        true => TimerState::Counting,
    };
}

/// Starts those that the present policy asks for after steps that another permitted, as when a stage was renamed.
fn adopt(run: &mut Run, program: &Program, view: &View, now: Time) {
    let (parts, facts) = (&program.parts, &view.facts);
    let lengths = parts.stages.iter().map(|it| it.soak).chain(parts.budgets.iter().map(|it| it.cooldown));
    let Some(longest) = lengths.flatten().max() else { return };
    // A later pass under another policy may have let go of a soak that this one, put back, asks for.
    let is_from_before = |step: &StepRecord| {
        let own = run.passes.iter().rposition(|pass| pass.started_at <= step.started_at);
        own.is_none_or(|own| run.passes[own..].iter().any(|pass| pass.policies != program.policy_hash))
    };
    // One that has started over, since its node stopped being ready, is younger than its step.
    let open: Vec<_> = run.rests.iter().filter(|timer| timer.state != TimerState::Over).cloned().collect();
    let began = |step: &StepRecord| {
        let covers = |timer: &Timer| match &timer.node {
            Some(node) => *node == step.node,
            None => timer.members.contains(&fingerprint(&step.node)),
        };
        let back = view.ready_since.get(&step.node).copied().unwrap_or(now).min(now);
        if back > step.ended_at && open.iter().any(covers) { back } else { step.ended_at }
    };
    let mut seen = BTreeSet::new();
    let done = run.steps.iter().rev().filter(|step| step.result == StepResult::Done && began(step) + longest > now);
    let steps: Vec<_> = done.filter(|step| seen.insert((&step.node, step.kind)) && is_from_before(step)).collect();
    if steps.is_empty() {
        return;
    }
    for (step, placed) in steps.iter().zip(plan::place_finished(program, facts, &steps, now)) {
        let lasting = |length: Option<TimeDelta>| length.filter(|&length| began(step) + length > now).map(Span);
        for budget in &placed.cooldowns {
            let known = run.rests.iter().any(|timer| is_cooldown(timer, budget, &step.node));
            let length = lasting(program.cooldown(budget)).filter(|_| !known);
            run.rests.extend(length.map(|length| cooldown(budget, &step.node, length, step.ended_at)));
        }
        let Some((stage, length)) = placed.stage.and_then(|it| lasting(program.soak(&it)).map(|length| (it, length)))
        else {
            continue;
        };
        let member = fingerprint(&step.node);
        let is_of_step =
            |timer: &&Timer| timer.of.as_ref().is_none_or(|of| of.kind == step.kind && of.version == step.to);
        let own: Vec<_> = run.rests.iter().filter(is_of_step).filter(|timer| timer.members.contains(&member)).collect();
        if own.iter().all(|timer| timer.id != stage) {
            let recorded = own.iter().find_map(|timer| timer.of.clone());
            let of = recorded.unwrap_or_else(|| SoakedVersion::on_the_way(step.kind, &step.to, placed.target.as_ref()));
            join(&mut run.rests, &stage, of, member, length, step.ended_at, step.to < step.from);
        }
    }
}

/// When it began, or would if its nodes are ready from now on.
fn since(timer: &Timer, now: Time) -> Time {
    match timer.watched {
        _ if timer.state == TimerState::Interrupted => now,
        Some(Watched { until, paused: true }) => now - (until - timer.since).max(TimeDelta::zero()),
        _ => timer.since,
    }
}

fn is_paused(timer: &Timer) -> bool {
    timer.state != TimerState::Over && timer.watched.is_some_and(|watched| watched.paused)
}

/// When it ends, if its nodes are ready from now on.
pub fn until(timer: &Timer, now: Time) -> Option<Time> {
    (timer.state != TimerState::Over && !is_paused(timer)).then(|| since(timer, now) + timer.duration.0)
}

/// Soaks that are over are there too, so that a plan for a longer one shows the wait.
pub fn deadlines(timers: &[Timer], now: Time) -> (Vec<Soak>, Vec<Cooldown>) {
    let (mut soaks, mut cooldowns) = (Vec::new(), Vec::new());
    for timer in timers {
        let (id, began) = (timer.id.clone(), since(timer, now));
        let (since, until) = (Some(began), began + timer.duration.0);
        match &timer.node {
            None => soaks.push(Soak { stage: id, until, since, of: timer.of.clone(), paused: is_paused(timer) }),
            Some(node) => cooldowns.push(Cooldown { budget: id, node: node.clone(), until, since }),
        }
    }
    (soaks, cooldowns)
}
