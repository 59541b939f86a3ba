//! Soaks and cooldowns. The journal says when each began, and the present policy how long it lasts. Each starts over if
//! one of its nodes stops being ready.

mod adopt;
mod finished;
mod timer;

use chrono::TimeDelta;

use self::adopt::adopt;
pub use self::finished::finished;
use self::timer::{cooldown, fingerprint, is_cooldown, join, since};
use crate::api::time::Time;
use crate::api::{
    ClusterFacts, Cooldown, Fact, JournalEntry, Node, Run, Soak, SoakedVersion, Span, Timer, TimerState, Watched,
};
use crate::controller::model::view::View;

/// Starts those that follow a step which is done. A stage with no soak gets one of no length, which an edit can lengthen.
pub fn begin(timers: &mut Vec<Timer>, done: &JournalEntry, now: Time) {
    let step = &done.step;
    // An edit since the permit may have started one for the node's previous step.
    for timer in timers.iter_mut().filter(|timer| timer.node.as_ref() == Some(&step.node)) {
        (timer.since, timer.state) = (now, TimerState::Counting);
    }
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
        count(timer, view, now);
    }
    run.rests.retain(|timer| timer.node.is_none() || (timer.state != TimerState::Over && !timer.duration.0.is_zero()));
}

fn has_lasted(timer: &Timer, now: Time) -> bool {
    timer.since + timer.duration.0 <= timer.watched.map_or(now, |watched| watched.until)
}

/// `ready_since` also shows a lapse that nobody was watching.
fn count(timer: &mut Timer, View { facts, ready_since, program, .. }: &View, now: Time) {
    let nodes: Vec<_> = nodes(timer, facts).collect();
    let all_ready = nodes.iter().all(|node| node.ready == Fact::Known(true));
    // A time in the future is a node's wrong clock. Taking it would start the timer over at every look.
    let back = nodes.iter().filter_map(|node| ready_since.get(&node.name).copied()).filter(|&time| time <= now).max();
    timer.since = match timer.state {
        TimerState::Interrupted if all_ready => now,
        _ => back.map_or(timer.since, |back| back.max(timer.since)),
    };
    // Only a look at its stage's `require` ends a soak that has one, and broken documents do not say whether it has.
    let ends_by_itself = timer.node.is_some() || (program.is_ok() && timer.watched.is_none());
    timer.state = match all_ready {
        false => TimerState::Interrupted,
        true if ends_by_itself && has_lasted(timer, now) => TimerState::Over,
        true => TimerState::Counting,
    };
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
