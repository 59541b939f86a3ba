//! A stage's `require` on the error rate: the steps that it holds, the time that it lets count, and its halts.

use std::time::Duration;

use tokio::time::Instant;

use super::history::Since;
use super::policy::Case;
use super::rests::Timer;
use super::{Auditor, Sight, Verdict, require};
use crate::api::{HaltRecord, Run};
use crate::testkit::simulation::site::Site;
use crate::testkit::simulation::wishes::{Canary, Wishes};

/// The controller promises to ask this often. Whatever is shorter may pass unseen.
const UNSEEN: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Gates {
    /// The error rate is high, or Prometheus is down.
    troubled: Since,
    /// When anyone could last have seen a high error rate.
    last_high: Option<Instant>,
    is_high: bool,
    /// Each look of a controller, and how much time it had watched the cluster be calm by then.
    looks: Vec<(Instant, Duration)>,
    /// The edition of the documents at the earliest moment that the journal's halt can have been decided at.
    halted_at: usize,
    halted: Since,
}

impl Gates {
    pub fn observe(&mut self, site: &Site) {
        self.troubled.set(!site.is_calm());
        if std::mem::replace(&mut self.is_high, site.errors_are_high) {
            self.last_high = Some(Instant::now());
        }
    }

    pub fn look(&mut self) {
        let now = Instant::now();
        let (last, watched) = self.looks.last().copied().unwrap_or((now, Duration::ZERO));
        let counts = now - last <= UNSEEN && !self.troubled.before(now - UNSEEN);
        self.looks.push((now, watched + if counts { now - last } else { Duration::ZERO }));
    }

    fn watched_since(&self, time: Instant) -> Duration {
        let until = |looks: &[(Instant, Duration)]| looks.last().map_or(Duration::ZERO, |&(_, watched)| watched);
        until(&self.looks) - until(&self.looks[..self.looks.partition_point(|&(at, _)| at < time)])
    }
}

impl Auditor {
    pub(super) fn halts(&mut self, old: &Run, new: &Run, sight: Sight) -> Verdict {
        let identity = |run: &Run| run.halted.as_ref().map(|halted| halted.at);
        if identity(old) == identity(new) {
            return Ok(());
        }
        if let Some(HaltRecord { halt, .. }) = &old.halted {
            let editions: Vec<_> = self.editions_from(self.gates.halted_at).collect();
            let retried = editions.iter().any(|wishes| wishes.retries > editions[0].retries);
            let has_other_target = |wishes: &&Wishes| {
                let of_upgrade = wishes.live().filter(|upgrade| upgrade.name == halt.upgrade);
                wishes.owners(&halt.node, halt.kind).chain(of_upgrade).any(|upgrade| upgrade.target != halt.target)
            };
            require!(Gate, retried || editions.iter().any(has_other_target), "the halt is cleared, unasked");
        }
        let had_cause = self.gates.is_high || self.gates.last_high.is_some_and(|at| at >= sight.read);
        require!(Gate, new.halted.is_none() || had_cause, "the run is halted, and the error rate is low");
        self.gates.halted_at = self.edition_at(sight.read);
        self.gates.halted.set(new.halted.is_some());
        Ok(())
    }
}

impl Case<'_> {
    pub(super) fn passes_gate(&self) -> Verdict {
        let Self { step, wishes, sight, auditor, .. } = *self;
        if step.to < step.from {
            return Ok(());
        }
        // A new target clears a halt before the journal says so.
        let stands = self.truth.run.and_then(|run| run.halted.as_ref()).is_some_and(|HaltRecord { halt, .. }| {
            wishes.owners(&halt.node, halt.kind).any(|upgrade| upgrade.target == halt.target)
        });
        require!(Gate, !stands || !auditor.gates.halted.before(sight.read), "a halt stops the run");
        let Some(canary) = wishes.policy.canary.filter(|canary| canary.gate.is_some()) else { return Ok(()) };
        // A drain can turn it false, so after the drain nothing asks.
        let is_asked = !self.is_drained() && wishes.policy.stage_of(&step.node) == Canary::PLACE;
        let is_held = is_asked && auditor.gates.troubled.before(sight.read);
        require!(Gate, self.allows(&canary.id(), |_| !is_held), "the error rate is high, or not known");
        Ok(())
    }

    /// The node's rest, if its stage has had a `require` throughout, and has not been watched for as long as it soaks.
    pub(super) fn unwatched_soak(&self, node: &str, canary: Canary) -> Option<&Timer> {
        let rest = self.history(node).rest.as_ref().filter(|rest| rest.after.step.to >= rest.after.step.from)?;
        let soak = |wishes: &Wishes| {
            let gated = wishes.policy.canary.filter(|it| it.name == canary.name && it.gate.is_some());
            gated.filter(|_| wishes.policy.stage_of(node) == Canary::PLACE).map_or(0, |canary| canary.soak)
        };
        let shortest = Duration::from_secs(self.auditor.editions_from(rest.edition).map(soak).min()?);
        (self.auditor.gates.watched_since(rest.since) + UNSEEN < shortest).then_some(rest)
    }
}
