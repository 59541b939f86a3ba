//! One soak or cooldown: how it is made, and from when it counts.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use crate::api::time::Time;
use crate::api::{SoakedVersion, Span, StepKind, Timer, TimerState, Version, Watched};
use crate::policy::hash;

/// Two names with one hash only make a soak watch a node too many.
pub fn fingerprint(node: &str) -> String {
    hash(&node)[..8].to_owned()
}

pub fn is_cooldown(timer: &Timer, budget: &str, node: &str) -> bool {
    timer.id == budget && timer.node.as_deref() == Some(node)
}

/// `member` is the fingerprint of the node whose step went to `to`.
pub fn is_soak(timer: &Timer, member: &str, kind: StepKind, to: &Version) -> bool {
    timer.members.contains(member) && timer.of.as_ref().is_none_or(|of| of.kind == kind && of.version == *to)
}

pub fn cooldown(budget: &str, node: &str, duration: Span, since: Time) -> Timer {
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
pub fn join(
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

/// When it began, or would if its nodes are ready from now on.
pub fn since(timer: &Timer, now: Time) -> Time {
    match timer.watched {
        _ if timer.state == TimerState::Interrupted => now,
        Some(Watched { until, paused: true }) => now - (until - timer.since).max(TimeDelta::zero()),
        _ => timer.since,
    }
}
