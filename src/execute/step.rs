//! What every phase needs: the journal, the Lease, the timeout, and waiting.

use std::time::Duration;

use chrono::TimeDelta;

use super::cache::StepCache;
use super::interrupt::{Interrupt, Tick};
use super::{Check, HostError, Ports, finding};
use crate::api::time::Time;
use crate::api::{HeldBy, OfUpgrade, Phase, Procedure, Progress, StepInFlight};
use crate::plan::{Checkpoint, Effect, Finding, Permit};
use crate::talos;

/// How long a request that was on its way when we lost sight of it is given to arrive.
pub const GRACE: TimeDelta = TimeDelta::seconds(2);
/// A check that is older when its call could be made is made again.
pub const CHECK_LIFE: TimeDelta = TimeDelta::seconds(30);
/// How often a step that waits for a person or a registry asks whether it may still go on. Asking makes a plan.
const ASK_WHILE_HELD_EVERY: TimeDelta = TimeDelta::seconds(5);
const SHORTEST_SLEEP: Duration = Duration::from_millis(50);
const LONGEST_EAGER_SLEEP: Duration = Duration::from_millis(500);
const SHORTEST_RARE_SLEEP: Duration = Duration::from_secs(2);
const LONGEST_SLEEP: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);

/// How often a step that waits looks again, besides whenever its Node changes.
#[derive(Clone, Copy)]
pub enum Polling {
    Usual,
    /// The end may be near, and no watch would show it.
    Eager,
    /// The watch will show the end.
    Rare,
}

pub struct StepRunner<'a> {
    pub permit: &'a Permit,
    pub step: &'a StepInFlight,
    pub procedure: &'a Procedure,
    pub ports: &'a Ports,
    pub progress: Progress,
    /// What the journal holds, unless a write has failed.
    saved: Option<Progress>,
    saved_at: Time,
    spent: TimeDelta,
    counted_until: Time,
    /// All that the present tick reads is at least this new.
    pub tick_began: Time,
    /// What the last tick waited for, and since when.
    waiting: Option<(String, Time)>,
    /// How long the next wait lasts, after a call that was not carried out, and how many such calls this phase has had.
    backoff: Option<Duration>,
    calls_taken_back: u32,
    pub polling: Polling,
    pub cache: StepCache,
}

impl<'a> StepRunner<'a> {
    pub fn new(permit: &'a Permit, procedure: &'a Procedure, progress: Progress, ports: &'a Ports) -> Self {
        let now = ports.host.now();
        // These patches have no intent in the journal, so the last leader may have sent one.
        let patch_unanswered = progress.phase == Phase::MovingFollowers
            || (progress.phase == Phase::Verifying && permit.grant().records_image);
        Self {
            permit,
            step: &permit.grant().step,
            procedure,
            ports,
            saved: Some(progress.clone()),
            saved_at: now,
            spent: TimeDelta::seconds(progress.spent_seconds.into()),
            counted_until: now,
            tick_began: now,
            cache: StepCache { patch_unanswered, ..StepCache::default() },
            progress,
            waiting: None,
            backoff: None,
            calls_taken_back: 0,
            polling: Polling::Usual,
        }
    }

    /// The next tick saves it before it does anything else.
    pub fn enter(&mut self, phase: Phase) {
        self.progress.phase = phase;
        (self.progress.waiting_for, self.progress.held_by) = (None, None);
        self.waiting = None;
        (self.backoff, self.calls_taken_back) = (None, 0);
    }

    /// For a phase that saves before its first call anyway. That write then serves for both.
    pub fn enter_unsaved(&mut self, phase: Phase) {
        self.enter(phase);
        self.cache.saves_later = true;
    }

    pub async fn flush(&mut self) -> Tick {
        Ok(self.save().await?)
    }

    pub async fn save(&mut self) -> Result<(), HostError> {
        if self.saved.as_ref() == Some(&self.progress) {
            return Ok(());
        }
        self.begin_save();
        self.ports.host.save(&self.progress).await?;
        self.end_save();
        Ok(())
    }

    pub async fn confirm_journal(&mut self) -> Result<(), HostError> {
        self.begin_save();
        self.ports.host.confirm_journal(&self.progress).await?;
        self.end_save();
        Ok(())
    }

    fn begin_save(&mut self) {
        if self.saved.take().as_ref() != Some(&self.progress) {
            self.progress.spent_seconds = self.spent.num_seconds().try_into().unwrap_or(u32::MAX);
        }
    }

    fn end_save(&mut self) {
        (self.saved, self.saved_at) = (Some(self.progress.clone()), self.now());
    }

    /// Writes the intent of a call, which must follow at once if this gives `Ok`. That is the progress to go back to
    /// if the call is certainly not carried out.
    pub async fn intend(&mut self, intent: Progress, checked_at: Time) -> Tick<Progress> {
        // Its reply might be cut off, and the next leader would have to find out what became of it.
        if self.ports.host.is_stopping() {
            return Err(Interrupt::Paused("the next leader".into()));
        }
        let before = std::mem::replace(&mut self.progress, Progress { waiting_for: None, held_by: None, ..intent });
        self.waiting = None;
        let mut result = self.flush().await;
        if result.is_ok() {
            self.may_act().await;
            result = self.require_fresh(checked_at);
        }
        match result {
            Ok(()) => Ok(before),
            Err(interrupt) => {
                self.progress = before;
                Err(interrupt)
            }
        }
    }

    /// A call may still be on its way, and must not arrive at a node that has been handed back.
    pub async fn await_unanswered_call(&self) {
        if self.cache.patch_unanswered || self.progress.phase.awaits_reply() {
            tokio::time::sleep(GRACE.to_std().unwrap_or_default()).await;
        }
    }

    pub fn require_fresh(&self, checked_at: Time) -> Tick {
        if self.now() - checked_at > CHECK_LIFE { Err(Interrupt::Paused("a fresh check".into())) } else { Ok(()) }
    }

    /// The call was certainly not carried out. Each new try costs two writes, so tries grow rarer.
    pub fn take_back(&mut self, before: Progress) {
        self.progress = before;
        self.back_off();
    }

    /// Makes the next wait longer than the last.
    pub fn back_off(&mut self) {
        self.calls_taken_back += 1;
        self.backoff = Some(LONGEST_BACKOFF.min(SHORTEST_SLEEP * (4 << self.calls_taken_back.min(8))));
    }

    pub async fn check(&self, checkpoint: Checkpoint) -> Tick<Check> {
        Ok(self.ports.host.recheck(self.permit, checkpoint).await?)
    }

    /// Gives the time of the check, or withdraws the step.
    pub async fn pass(&self, checkpoint: Checkpoint) -> Tick<Time> {
        let Check { findings, at } = self.check(checkpoint).await?;
        if findings.is_empty() { Ok(at) } else { Err(Interrupt::Withdrawn(findings)) }
    }

    /// What a step that can no longer be withdrawn waits for, since a check does not let it `act`.
    pub fn hold(&mut self, act: &str, finding: &Finding) -> String {
        self.name_hold(finding);
        format!("permission to {act} ({}: {})", finding.rule, finding.message)
    }

    /// The upgrade's status shows it, if this tick ends in a wait.
    pub fn name_hold(&mut self, Finding { rule, effect, message, source, .. }: &Finding) {
        let (effect, source) = (format!("{effect:?}"), source.to_string());
        self.cache.held_by = Some(HeldBy { rule: rule.clone(), effect, message: message.clone(), source });
    }

    /// Leaves the node to the next plan.
    pub fn call_off(&self, message: &str) -> Interrupt {
        let finding = finding(&self.step.upgrade_id(), self.step, message);
        Interrupt::Withdrawn(vec![Finding { effect: Effect::Wait, ..finding }])
    }

    /// A long wait before the call must not keep a suspension or a new target waiting too.
    pub async fn allow_calling_off(&mut self) -> Tick {
        let now = self.now();
        if self.progress.phase <= Phase::Checking
            && now - *self.cache.held_at.get_or_insert(self.step.started_at) >= ASK_WHILE_HELD_EVERY
        {
            self.cache.held_at = Some(self.pass(Checkpoint::DuringDrain).await?);
        }
        Ok(())
    }

    pub async fn may_act(&mut self) {
        self.count();
        self.ports.host.may_act().await;
        self.counted_until = self.now();
    }

    pub fn now(&self) -> Time {
        self.ports.host.now()
    }

    pub fn count(&mut self) {
        let now = self.now();
        let passed = (now - self.counted_until).max(TimeDelta::zero());
        (self.spent, self.counted_until) = (self.spent + passed, now);
    }

    pub fn restart_timeout(&mut self) {
        self.count();
        self.spent = TimeDelta::zero();
    }

    pub fn limit(&self) -> TimeDelta {
        if self.progress.phase == Phase::Draining { self.procedure.drain_timeout.0 } else { self.procedure.timeout.0 }
    }

    pub fn is_overdue(&mut self) -> bool {
        self.count();
        self.spent >= self.limit()
    }

    /// Gives up on a long call when the timeout passes.
    pub async fn in_time<T>(&self, call: impl Future<Output = Result<T, talos::Error>>) -> Result<T, talos::Error> {
        let left = (self.limit() - self.spent).max(GRACE).to_std().unwrap_or_default();
        let late = |_| talos::Error::OutcomeUnknown("no reply within policy.timeout".into());
        tokio::time::timeout(left, call).await.map_err(late)?
    }

    /// Waits until every tick has come here for so long. Time that passes within a tick proves nothing.
    pub fn after(&self, time: TimeDelta, what: &str) -> Tick {
        match &self.waiting {
            Some((waited_for, since)) if waited_for == what && self.tick_began - *since >= time => Ok(()),
            _ => Err(Interrupt::wait(what)),
        }
    }

    /// The next wait starts its time over, even if it is for the same thing.
    pub fn forget_wait(&mut self) {
        self.waiting = None;
    }

    pub async fn wait(&mut self, what: String) {
        let held_by = self.cache.held_by.take();
        if let Some(backoff) = self.backoff.take() {
            (self.progress.waiting_for, self.progress.held_by) = (Some(what), held_by);
            // A successor must not find the intent. If this fails, the next tick saves it.
            self.save().await.ok();
            return tokio::time::sleep(backoff).await;
        }
        let now = self.now();
        let since = self.waiting.take().filter(|(before, _)| *before == what).map_or(now, |(_, since)| since);
        // The journal is shared by every step, so short waits and quick changes are not worth a write.
        let interval = match &self.progress.waiting_for {
            None => TimeDelta::seconds(1),
            Some(shown) if *shown != what || self.progress.held_by != held_by => TimeDelta::seconds(5),
            Some(_) => TimeDelta::minutes(1),
        };
        if now - self.saved_at >= interval {
            (self.progress.waiting_for, self.progress.held_by) = (Some(what.clone()), held_by);
            self.progress.spent_seconds = self.spent.num_seconds().try_into().unwrap_or(u32::MAX);
        }
        self.waiting = Some((what, since));
        let (shortest, longest) = match self.polling {
            Polling::Usual => (SHORTEST_SLEEP, LONGEST_SLEEP),
            Polling::Eager => (SHORTEST_SLEEP, LONGEST_EAGER_SLEEP),
            Polling::Rare => (SHORTEST_RARE_SLEEP, LONGEST_SLEEP),
        };
        let sleep = ((now - since) / 4).to_std().unwrap_or_default().clamp(shortest, longest);
        let rested = tokio::time::Instant::now() + SHORTEST_SLEEP;
        tokio::select! {
            biased;
            () = tokio::time::sleep(sleep) => {}
            () = self.ports.host.changed() => {
                self.cache.last_read = None;
                tokio::time::sleep_until(rested).await;
            }
        }
    }

    pub async fn pause(&mut self, what: String) {
        self.polling = Polling::Usual;
        self.wait(what).await;
        self.counted_until = self.now();
    }
}
