//! Keeps what one other cluster has reached current.
//!
//! No two clocks are taken to agree. Its controller is live while its Lease is seen to change, and the time in that
//! Lease tells how far its clock is from ours.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use chrono::TimeDelta;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::api::Evidence;
use crate::api::time::Time;
use crate::controller::model::reached::evidence;
use crate::controller::ports::{PeerError, PeerLease, PeerReader, PeerReading};

const PERIOD: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Long enough to see a Lease renewed, so that a restart withdraws no step.
const FIRST_ANSWER: Duration = Duration::from_secs(6);
/// Only a process that has stood still has an answer as old as this.
const OUTDATED: Duration = Duration::from_secs(15);
const NO_CONTROLLER: &str = "no controller is running there";
const NOT_RENEWED: &str = "its controller is not seen to renew its Lease";

/// It stops asking when it is dropped.
pub struct PeerWatch {
    shared: Arc<Shared>,
    _polling: DropGuard,
}

#[derive(Clone, PartialEq)]
pub struct PeerAnswer {
    /// The uid of its Lease.
    pub id: Option<String>,
    pub evidence: Result<Arc<Evidence>, PeerError>,
}

struct Shared {
    reader: Box<dyn PeerReader>,
    state: Mutex<State>,
    /// The first answer is in, or has been waited for long enough.
    settled: CancellationToken,
    changed: Arc<Notify>,
}

struct State {
    answer: PeerAnswer,
    asked: Instant,
    /// The time in the Lease, and when the last read that showed it was asked for.
    renewal: Option<(Time, Instant)>,
    live_until: Instant,
    /// What turns its times into ours. It errs towards later.
    offset: Option<TimeDelta>,
    /// Since when nothing has changed for the better.
    troubled_since: Instant,
}

fn unreadable(cause: &str) -> PeerError {
    PeerError::Unreadable(cause.to_owned())
}

impl PeerWatch {
    /// `changed` is notified whenever the answer changes.
    pub fn start(reader: Box<dyn PeerReader>, changed: Arc<Notify>) -> Self {
        let shared =
            Arc::new(Shared { reader, state: Mutex::new(State::new()), settled: CancellationToken::new(), changed });
        let (polled, stop) = (shared.clone(), CancellationToken::new());
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            let first = async {
                sleep(FIRST_ANSWER).await;
                polled.settled.cancel();
            };
            tokio::join!(first, polled.poll());
        }));
        Self { shared, _polling: stop.drop_guard() }
    }

    /// It waits only for the first answer, and not for long.
    pub async fn latest(&self) -> PeerAnswer {
        self.shared.settled.cancelled().await;
        let state = self.shared.state();
        let is_current = state.asked.elapsed() < OUTDATED && Instant::now() < state.live_until;
        let evidence =
            state.answer.evidence.clone().and_then(|it| is_current.then_some(it).ok_or(unreadable(NOT_RENEWED)));
        PeerAnswer { id: state.answer.id.clone(), evidence }
    }

    /// Asks again, before the controller acts. One that is known to fail gives no yes, so nothing waits for it.
    pub async fn refresh(&self) {
        self.shared.settled.cancelled().await;
        if self.shared.state().answer.evidence.is_ok() {
            self.shared.ask().await;
        }
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn poll(&self) {
        loop {
            self.ask().await;
            let trouble = {
                let state = self.state();
                state.answer.evidence.is_err().then(|| state.troubled_since.elapsed())
            };
            sleep(trouble.map_or(PERIOD, |lasted| (lasted / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))).await;
        }
    }

    async fn ask(&self) {
        let asked = Instant::now();
        let late = |_| Err(PeerError::Unreadable(format!("it did not answer within {DEADLINE:?}")));
        let reading = timeout(DEADLINE, self.reader.read()).await.unwrap_or_else(late);
        let mut state = self.state();
        // A slow answer must not replace a newer one.
        if asked < state.asked {
            return;
        }
        let was_outdated = state.asked.elapsed() >= OUTDATED || state.live_until <= Instant::now();
        state.asked = asked;
        let id = reading.as_ref().ok().and_then(|it| Some(it.lease.as_ref()?.uid.clone()));
        let answer = PeerAnswer { id, evidence: reading.and_then(|reading| state.take_in(reading, self.reader.now())) };
        if answer.evidence != Err(unreadable(NOT_RENEWED)) {
            self.settled.cancel();
        }
        if answer != state.answer || (was_outdated && answer.evidence.is_ok()) {
            self.changed.notify_one();
        }
        state.answer = answer;
    }
}

impl State {
    fn new() -> Self {
        let (answer, now) = (PeerAnswer { id: None, evidence: Err(unreadable("it has not answered")) }, Instant::now());
        Self { answer, asked: now, renewal: None, live_until: now, offset: None, troubled_since: now }
    }

    fn take_in(&mut self, reading: PeerReading, now: Time) -> Result<Arc<Evidence>, PeerError> {
        let PeerLease { renewed_at, duration, .. } = reading.lease.ok_or(unreadable(NO_CONTROLLER))?;
        let before = self.renewal.replace((renewed_at, self.asked));
        // The renewal came after the read that did not show it.
        if let Some((_, unseen_at)) = before.filter(|(time, _)| *time != renewed_at) {
            (self.live_until, self.troubled_since) = (unseen_at + duration + 2 * PERIOD, self.asked);
        }
        if self.live_until <= Instant::now() {
            return Err(unreadable(NOT_RENEWED));
        }
        // The least is the closest to the truth, until one of the clocks is set.
        let sample = TimeDelta::seconds((now - renewed_at).num_seconds() + 1);
        let spread = TimeDelta::from_std(duration + DEADLINE).unwrap_or_default();
        let kept = self.offset.filter(|&kept| kept <= sample && sample - kept <= spread);
        let offset = *self.offset.insert(kept.unwrap_or(sample));
        let mut evidence = evidence(&reading.upgrades);
        for entry in &mut evidence.reached {
            (entry.since, entry.until) = (entry.since + offset, entry.until.map(|until| until + offset));
        }
        Ok(Arc::new(evidence))
    }
}

/// What a reading gives once the Lease has been seen to change.
#[cfg(any(test, fuzzing))]
pub fn evidence_after_renewal(reading: PeerReading, now: Time) -> Result<Arc<Evidence>, PeerError> {
    State { renewal: Some((Time::MIN_UTC, Instant::now())), ..State::new() }.take_in(reading, now)
}

#[cfg(test)]
mod tests;
