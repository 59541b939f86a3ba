//! Spaces out the tries of a step that is withdrawn again and again, since each one drains its node.

use chrono::TimeDelta;

use crate::api::time::Time;
use crate::api::{Backoff, Run};
use crate::policy::hash;

const FIRST: TimeDelta = TimeDelta::seconds(10);
const LONGEST: TimeDelta = TimeDelta::minutes(30);
/// Of each list in the journal.
const MOST_NODES: usize = 250;

/// The first withdrawal in a row costs no time.
pub fn note_withdrawal(run: &mut Run, node: &str, rule: &str, now: Time) {
    let before = run.backoffs.extract_if(.., |backoff| backoff.node == node).next();
    let withdrawals =
        before.map_or(u32::from(run.withdrawn.remove(node)), |before| before.withdrawals).saturating_add(1);
    if withdrawals == 1 {
        if run.withdrawn.len() >= MOST_NODES {
            run.withdrawn.pop_last();
        }
        run.withdrawn.insert(node.to_owned());
        return;
    }
    let wait = LONGEST.min(FIRST * (1 << (withdrawals - 2).min(16)));
    // Up to a quarter more, so that steps which withdraw each other do not come back together.
    let jitter = hash(&(node, withdrawals)).bytes().fold(0, |sum, digit| (sum * 31 + i32::from(digit)) % 250);
    run.backoffs.drain(..run.backoffs.len().saturating_sub(MOST_NODES - 1));
    let until = now + wait + wait * jitter / 1000;
    run.backoffs.push(Backoff { node: node.to_owned(), withdrawals, rule: rule.to_owned(), until });
}

/// The step that was withdrawn was waiting for protected pods, so its node goes behind the others. If it `timed_out`
/// on them, the node stays open for a moment even the first time, and the status names them.
pub fn note_busy(run: &mut Run, node: &str, timed_out: Option<&str>, now: Time) {
    run.busy.retain(|other| other != node);
    run.busy.drain(..run.busy.len().saturating_sub(MOST_NODES - 1));
    run.busy.push(node.to_owned());
    if let Some(rule) = timed_out.filter(|_| run.backoffs.len() < MOST_NODES)
        && run.withdrawn.remove(node)
    {
        run.backoffs.push(Backoff { node: node.to_owned(), withdrawals: 1, rule: rule.to_owned(), until: now + FIRST });
    }
}

/// The node's step has ended in another way.
pub fn forget(run: &mut Run, node: &str) {
    run.busy.retain(|other| other != node);
    run.withdrawn.remove(node);
    run.backoffs.retain(|backoff| backoff.node != node);
}
