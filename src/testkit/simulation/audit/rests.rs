//! Soaks and cooldowns: their start is a fact of the past, and their length is what the policy says now.

use std::time::Duration;

use tokio::time::Instant;

use super::goals::pass_of;
use super::policy::Case;
use super::{Verdict, require};
use crate::api::{JournalEntry, StepKind};
use crate::testkit::simulation::wishes::{Canary, Kind, Policy};

/// A node that stops being ready just before its rest is over may do so unseen.
const NOTICE: Duration = Duration::from_secs(1);

/// What follows a node's latest step that changed it.
pub struct Timer {
    pub after: JournalEntry,
    pub run: u32,
    /// The earliest time at which the step can have ended.
    pub since: Instant,
    /// The edition of the documents under which the step began.
    pub edition: usize,
    /// From when until when the node has not been ready since.
    pub lapses: Vec<(Instant, Option<Instant>)>,
}

impl Timer {
    pub fn readiness_changes(&mut self, ready: bool, watched: bool) {
        match self.lapses.last_mut() {
            Some((_, end @ None)) if ready => *end = Some(Instant::now()),
            _ if !ready && watched => self.lapses.push((Instant::now(), None)),
            _ => {}
        }
    }
}

impl Case<'_> {
    /// The node's rest, if it is not over. `seconds` is the length that a policy asks of it.
    fn rest(&self, node: &str, seconds: impl Fn(&Policy) -> u64) -> Option<&Timer> {
        let rest = self.history(node).rest.as_ref()?;
        let length = |policy: &Policy| Duration::from_secs(seconds(policy));
        let shortest = self.auditor.editions_from(rest.edition).map(|wishes| length(&wishes.policy)).min()?;
        // One that was over when its run ended does not come back.
        let length = if rest.run == self.run { length(&self.wishes.policy) } else { shortest };
        let mut since = rest.since;
        for &(from, until) in rest.lapses.iter().filter(|(from, _)| *from < self.sight.watched) {
            if from + NOTICE < since + shortest {
                // The API server gives whole seconds.
                since = until.unwrap_or(self.sight.sent) - NOTICE;
            }
        }
        (since + length > self.sight.sent).then_some(rest)
    }

    pub(super) fn cools_down(&self, node: &str) -> bool {
        self.rest(node, |policy| policy.budget.map_or(0, |budget| budget.cooldown)).is_some()
    }

    pub(super) fn awaits_no_soak(&self) -> Verdict {
        let Self { step, entry, wishes, .. } = *self;
        let Some(canary) = wishes.policy.canary.filter(|_| step.to >= step.from) else { return Ok(()) };
        for name in self.truth.cluster.nodes.keys() {
            let seconds = |policy: &Policy| {
                policy.canary.filter(|_| policy.stage_of(name) == Canary::PLACE).map_or(0, |canary| canary.soak)
            };
            let rest = self.rest(name, seconds).or_else(|| self.unwatched_soak(name, canary));
            let Some(Timer { after, .. }) = rest else { continue };
            let moves_on = Kind::of(step.kind) == Kind::of(after.step.kind)
                && step.to > after.step.to
                && entry.target > after.target;
            // The upgrades that share a pass may have different targets.
            let same_pass = step.kind == after.step.kind && (step.to == after.step.to || entry.target != after.target);
            // With one drain, a Kubelet pass has Talos steps too.
            let has_both = wishes.policy.drain_once
                && pass_of(step) == StepKind::Kubelet
                && (after.step.kind == StepKind::Talos
                    || (step.then.is_some() && after.step.kind == StepKind::Kubelet));
            let is_free = moves_on || ((same_pass || has_both) && wishes.policy.stage_of(&step.node) == Canary::PLACE);
            require!(Stage, self.allows(&canary.id(), |_| is_free), "{name} soaks at {}", after.step.to);
        }
        Ok(())
    }
}
