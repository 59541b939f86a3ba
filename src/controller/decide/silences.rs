//! Which silences are held, as part of a decision: only while their upgrade is at work, or is about to be again.

use chrono::TimeDelta;

use crate::api::HeldSilence;
use crate::api::time::Time;
use crate::controller::decide::Decision;
use crate::controller::model::notice::{Notice, clip};
use crate::controller::model::upgrades::{find_upgrade, id_of, is_suspended, next_wave};
use crate::controller::model::view::View;
use crate::plan::{Plan, Verdict};
use crate::policy::hash;

/// How long a silence bridges the time between two steps, in which the last one's alerts are still clearing.
const LONGEST_GAP: TimeDelta = TimeDelta::minutes(10);

pub const FAILED: &str = "SilenceFailed";

pub fn update(decision: &mut Decision, view: &View, plan: Option<&Plan>, now: Time) {
    if !decision.run.is_open() {
        return;
    }
    let mut silences = std::mem::take(&mut decision.run.silences);
    let stated = view.program.iter().flat_map(|program| &program.upgrades);
    for upgrade in stated.filter(|it| !it.procedure.silences.is_empty() && decision.is_at_work(&id_of(it))) {
        for silence in &upgrade.procedure.silences {
            let key = hash(&(decision.run.started_at, id_of(upgrade), &silence.matchers));
            if !silences.iter().any(|held| held.key == key) {
                silences.push(HeldSilence {
                    key,
                    upgrade: id_of(upgrade),
                    matchers: silence.matchers.clone(),
                    until: now + silence.max_duration.0,
                    idle_since: None,
                    released_at: None,
                    failure: None,
                });
            }
        }
    }
    for silence in &mut silences {
        let at_work = decision.is_at_work(&silence.upgrade);
        silence.idle_since = (!at_work).then(|| silence.idle_since.unwrap_or(now));
        // The silences of a deleted upgrade cover the step that it leaves behind.
        let removed = find_upgrade(view, &silence.upgrade)
            .is_some_and(|it| !it.procedure.silences.iter().any(|stated| stated.matchers == silence.matchers));
        match silence.released_at {
            None if removed || now >= silence.until || !(at_work || bridges(decision, silence, view, plan, now)) => {
                silence.released_at = Some(now.min(silence.until));
            }
            Some(released) if at_work && !removed && released < silence.until => {
                (silence.until, silence.released_at) = (silence.until + (now - released), None);
            }
            _ => {}
        }
        let trouble = view.external.error_of(silence).filter(|_| silence.released_at.is_none());
        if let (None, Some(cause)) = (&silence.failure, trouble) {
            silence.failure = Some(clip(cause, 500));
            let message = format!("A silence of {} is not held: {cause}. The upgrade goes on.", silence.upgrade);
            decision.notices.push(Notice::remark(&silence.upgrade, FAILED, message, true));
        }
    }
    decision.run.silences = silences;
}

/// Whether the upgrade's next step may come soon. A soak is there for alerts to be heard.
fn bridges(decision: &Decision, silence: &HeldSilence, view: &View, plan: Option<&Plan>, now: Time) -> bool {
    let latest = silence.idle_since.unwrap_or(now) + LONGEST_GAP;
    let stopped = decision.run.is_stopped();
    let soon = plan.is_some_and(|plan| match next_wave(plan, &silence.upgrade) {
        Some(wave) => wave.start.is_none_or(|start| start <= latest),
        None => plan.verdict == Verdict::Unknown,
    });
    soon && now < latest && !stopped && !is_suspended(view, &silence.upgrade)
}
