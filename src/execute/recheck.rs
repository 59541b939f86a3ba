//! Asks again, while a drain waits, whether its step may still go on.

use chrono::TimeDelta;

use super::interrupt::Tick;
use super::step::StepRunner;
use crate::api::Phase;
use crate::plan::Checkpoint;

/// Asking makes a plan, so it is not done at every tick.
const CHECK_EVERY: TimeDelta = TimeDelta::seconds(5);
const CHECK_EVERY_WHILE_BLOCKED: TimeDelta = TimeDelta::seconds(1);

impl StepRunner<'_> {
    /// Once Talos has the new version, the step goes on to the end.
    pub fn can_be_withdrawn(&self) -> bool {
        self.progress.phase != Phase::Installed
    }

    /// A drain is called off as soon as the call that it is for would be refused.
    pub async fn recheck_drain(&mut self) -> Tick {
        let every = if self.cache.drain.blocked { CHECK_EVERY_WHILE_BLOCKED } else { CHECK_EVERY };
        if self.can_be_withdrawn() && self.cache.drain_checked_at.is_none_or(|at| self.now() - at >= every) {
            self.cache.drain_checked_at = Some(self.pass(Checkpoint::DuringDrain).await?);
        }
        Ok(())
    }
}
