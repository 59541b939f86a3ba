//! Leader election that fences: the holder stops acting before any other replica may think the Lease has expired.
//!
//! No two clocks are compared. A standby times the Lease from when it saw it change, and the holder from before it
//! asked for the renewal.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

use crate::controller::ports::{LeaseRecord, LeaseStore, StoreError};

pub struct Election<S> {
    store: S,
    identity: String,
    duration: Duration,
    /// The Lease's revision, and when it was first seen.
    seen: Option<(String, Instant)>,
    tenure: watch::Sender<Option<Tenure>>,
    renewals: Arc<Notify>,
    terms: u64,
}

#[derive(Clone, Copy, Debug)]
struct Tenure {
    /// It changes only if another replica may have held the Lease in between.
    term: u64,
    transitions: i32,
    acts_until: Instant,
}

/// Tells whether this replica leads.
#[derive(Clone)]
pub struct Leadership {
    identity: Arc<str>,
    tenure: watch::Receiver<Option<Tenure>>,
    /// Wakes those who wait for a renewal in the order that they came. `tenure` would wake them in a random one.
    renewals: Arc<Notify>,
}

/// One unbroken time as the holder. While renewals fail it lasts, but gives no leave to act.
#[derive(Clone)]
pub struct Term {
    number: u64,
    of: Leadership,
}

impl<S: LeaseStore> Election<S> {
    pub fn new(store: S, identity: String, duration: Duration) -> (Self, Leadership) {
        let (tenure, receiver) = watch::channel(None);
        let renewals = Arc::<Notify>::default();
        let leadership =
            Leadership { identity: identity.as_str().into(), tenure: receiver, renewals: renewals.clone() };
        (Self { store, identity, duration, seen: None, tenure, renewals, terms: 0 }, leadership)
    }

    /// Takes and renews the Lease until `stop`, and then hands it back.
    pub async fn run(mut self, stop: impl Future<Output = ()>) {
        let patience = self.duration / 2;
        let campaign = async {
            loop {
                let began = Instant::now();
                match timeout(patience, self.try_hold(began)).await {
                    Ok(Ok(()) | Err(StoreError::Conflict)) => {}
                    Ok(Err(error)) => tracing::warn!(%error, "cannot renew or take the Lease"),
                    Err(_) => tracing::warn!("cannot renew or take the Lease: the API server does not answer"),
                }
                sleep_until(began + self.duration / 5).await;
            }
        };
        tokio::select! {
            biased;
            () = stop => {}
            () = campaign => {}
        }
        if self.tenure.send_replace(None).is_some() && !matches!(timeout(patience, self.release()).await, Ok(Ok(()))) {
            tracing::warn!("cannot hand the Lease back, so the next leader waits for it to expire");
        }
    }

    async fn try_hold(&mut self, began: Instant) -> Result<(), StoreError> {
        let found = self.store.read().await?;
        let ours = found.as_ref().is_some_and(|(lease, _)| lease.holder.as_ref() == Some(&self.identity));
        let (transitions, revision) = match &found {
            Some((lease, revision)) => (lease.transitions.wrapping_add(i32::from(!ours)), Some(revision.as_str())),
            None => (0, None),
        };
        if !ours {
            if self.tenure.send_replace(None).is_some() {
                tracing::warn!("lost the Lease");
            }
            if !self.is_free(found.as_ref()) {
                return Ok(());
            }
        }
        let lease = LeaseRecord { holder: Some(self.identity.clone()), duration: self.duration, transitions };
        let written = self.store.write(&lease, revision).await?;
        self.seen = Some((written, Instant::now()));
        if self.tenure.borrow().is_none_or(|tenure| tenure.transitions != transitions) {
            self.terms += 1;
            tracing::info!(identity = self.identity, "took the Lease");
        }
        // The last third is for calls that are already on their way, and for clocks that run at different rates.
        let acts_until = began + self.duration * 2 / 3;
        self.tenure.send_replace(Some(Tenure { term: self.terms, transitions, acts_until }));
        self.renewals.notify_waiters();
        Ok(())
    }

    /// A Lease that has been deleted may still have a holder who does not know it yet.
    fn is_free(&mut self, found: Option<&(LeaseRecord, String)>) -> bool {
        let (revision, duration) = match found {
            Some((LeaseRecord { holder: None, .. }, _)) => return true,
            None if self.seen.is_none() => return true,
            Some((lease, revision)) => (revision.as_str(), lease.duration),
            None => ("", self.duration),
        };
        self.seen.take_if(|(seen, _)| seen != revision);
        self.seen.get_or_insert_with(|| (revision.to_owned(), Instant::now())).1.elapsed() >= duration
    }

    async fn release(&self) -> Result<(), StoreError> {
        if let Some((lease, revision)) = self.store.read().await?
            && lease.holder.as_ref() == Some(&self.identity)
        {
            self.store.write(&LeaseRecord { holder: None, ..lease }, Some(&revision)).await?;
        }
        Ok(())
    }
}

impl Leadership {
    /// In whichever term. A term's own work is dropped when it ends.
    pub fn may_act(&self) -> bool {
        self.tenure.borrow().is_some_and(|tenure| Instant::now() < tenure.acts_until)
    }

    /// Waits until this replica leads. None once the election has stopped.
    pub async fn next_term(&mut self) -> Option<Term> {
        let number = (*self.tenure.wait_for(Option::is_some).await.ok()?)?.term;
        Some(Term { number, of: self.clone() })
    }
}

impl Term {
    pub fn holder(&self) -> &str {
        &self.of.identity
    }

    pub fn may_act(&self) -> bool {
        self.of.tenure.borrow().is_some_and(|tenure| tenure.term == self.number && Instant::now() < tenure.acts_until)
    }

    /// Waits until `may_act`, which is for ever once the term has ended.
    pub async fn renewed(&self) {
        loop {
            let renewal = self.of.renewals.notified();
            if self.may_act() {
                return;
            }
            renewal.await;
        }
    }

    pub async fn ended(&self) {
        let ended = |tenure: &Option<Tenure>| tenure.is_none_or(|tenure| tenure.term != self.number);
        // An error means that the election has stopped, which ends the term as well.
        self.of.tenure.clone().wait_for(ended).await.ok();
    }
}

#[cfg(test)]
pub mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Arc, Mutex};

    use tokio::time::sleep;
    use tokio_util::sync::CancellationToken;

    use super::*;

    const DURATION: Duration = Duration::from_secs(15);

    #[derive(Clone, Default)]
    struct Memory {
        lease: Arc<Mutex<(Option<LeaseRecord>, u32)>>,
        cut_off: Arc<AtomicBool>,
    }

    impl LeaseStore for Memory {
        async fn read(&self) -> Result<Option<(LeaseRecord, String)>, StoreError> {
            if self.cut_off.load(Ordering::SeqCst) {
                std::future::pending::<()>().await;
            }
            let (lease, revision) = self.lease.lock().unwrap().clone();
            Ok(lease.map(|lease| (lease, revision.to_string())))
        }

        async fn write(&self, lease: &LeaseRecord, revision: Option<&str>) -> Result<String, StoreError> {
            let mut stored = self.lease.lock().unwrap();
            if revision != stored.0.as_ref().map(|_| stored.1.to_string()).as_deref() {
                return Err(StoreError::Conflict);
            }
            *stored = (Some(lease.clone()), stored.1 + 1);
            Ok(stored.1.to_string())
        }
    }

    fn replica(shared: &Memory, name: &str) -> (Leadership, Arc<AtomicBool>, CancellationToken) {
        let store = Memory { lease: shared.lease.clone(), ..Memory::default() };
        let (cut_off, stop) = (store.cut_off.clone(), CancellationToken::new());
        let (election, leadership) = Election::new(store, name.into(), DURATION);
        tokio::spawn(election.run(stop.clone().cancelled_owned()));
        (leadership, cut_off, stop)
    }

    /// Of a Lease of its own.
    pub fn leadership(name: &str) -> Leadership {
        replica(&Memory::default(), name).0
    }

    pub async fn term(name: &str) -> Term {
        leadership(name).next_term().await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_holder_that_is_cut_off_stops_well_before_another_starts() {
        let store = Memory::default();
        let (mut first, cut_off, _) = replica(&store, "a");
        let term = first.next_term().await.unwrap();
        let (mut second, ..) = replica(&store, "b");
        assert!(timeout(DURATION * 10, second.next_term()).await.is_err());

        cut_off.store(true, Ordering::SeqCst);
        while term.may_act() {
            sleep(Duration::from_millis(10)).await;
        }
        let stopped = Instant::now();
        assert!(second.next_term().await.unwrap().may_act());
        assert!(stopped.elapsed() >= DURATION / 4, "{:?}", stopped.elapsed());

        cut_off.store(false, Ordering::SeqCst);
        term.ended().await;
        assert!(!term.may_act());
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_with_no_other_holder_pauses_the_term() {
        let (mut leadership, cut_off, _) = replica(&Memory::default(), "a");
        let term = leadership.next_term().await.unwrap();
        cut_off.store(true, Ordering::SeqCst);
        sleep(DURATION * 4).await;
        assert!(!term.may_act());
        cut_off.store(false, Ordering::SeqCst);
        timeout(DURATION, term.renewed()).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_that_is_handed_back_is_taken_at_once() {
        let store = Memory::default();
        let (mut first, _, stop) = replica(&store, "a");
        let term = first.next_term().await.unwrap();
        let (mut second, ..) = replica(&store, "b");
        stop.cancel();
        timeout(DURATION / 4, second.next_term()).await.unwrap();
        assert!(!term.may_act());
    }

    #[tokio::test(start_paused = true)]
    async fn deleting_the_lease_makes_no_second_leader() {
        let store = Memory::default();
        let (mut first, cut_off, _) = replica(&store, "a");
        let term = first.next_term().await.unwrap();
        let (mut second, ..) = replica(&store, "b");
        sleep(DURATION).await;
        cut_off.store(true, Ordering::SeqCst);
        store.lease.lock().unwrap().0 = None;
        second.next_term().await.unwrap();
        assert!(!term.may_act());
    }
}
