//! The stored journal, as one term's decisions and steps share it. Every write is a compare-and-swap.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::{Mutex, MutexGuard, Notify, watch};
use tokio_util::sync::CancellationToken;

use super::lease::Term;
use crate::api::{Progress, Run, StepInFlight};
use crate::controller::decide::transitions;
use crate::controller::ports::{Store, StoreError};

pub struct Journal {
    store: Arc<dyn Store>,
    term: Term,
    /// In every write. Without it, another leader's write of the same intent would pass for one of ours that was lost.
    writer: String,
    state: Mutex<Loaded>,
    /// How many reads and writes have been sent.
    requests: AtomicU64,
    /// Progress that waits for the lock. Whoever writes next takes all of it, so many steps share one write.
    unsaved: watch::Sender<BTreeMap<String, (StepInFlight, Progress)>>,
    /// Someone else has written. Steps in memory may be behind the journal, so this value writes no more.
    pub superseded: CancellationToken,
    pub saved: Notify,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum JournalError {
    #[error("cannot read the UpgradeRuns: {0}")]
    Read(StoreError),
    #[error("cannot write UpgradeRun {run}: {error}")]
    Write { run: String, error: StoreError },
    #[error("the Lease has not been renewed")]
    LeaseLapsed,
    #[error("someone else has written the journal")]
    Superseded,
    #[error("the journal no longer holds this step")]
    StepGone,
}

#[derive(Default)]
struct Loaded {
    run: Run,
    revision: Option<String>,
    loaded: bool,
    /// The store must be read again before the next use.
    stale: bool,
    /// A write whose reply did not come.
    attempted: Option<Run>,
}

pub struct Locked<'a> {
    journal: &'a Journal,
    state: MutexGuard<'a, Loaded>,
}

impl Journal {
    pub fn new(store: Arc<dyn Store>, term: Term) -> Self {
        let (state, requests, unsaved, superseded, saved) = Default::default();
        let writer = format!("{}/{:016x}", term.holder(), fastrand::u64(..));
        Self { store, term, writer, state, requests, unsaved, superseded, saved }
    }

    pub async fn lock(&self) -> Result<Locked<'_>, JournalError> {
        let mut locked = Locked { journal: self, state: self.state.lock().await };
        if !locked.state.loaded || locked.state.stale {
            locked.reload().await?;
        }
        Ok(locked)
    }

    /// Fails if someone else has written before this call. Any later request shows that, be it `save`'s or another step's.
    pub async fn confirm(&self, save: impl Future<Output = Result<(), JournalError>>) -> Result<(), JournalError> {
        let before = self.requests.load(Ordering::SeqCst);
        save.await?;
        let mut locked = self.lock().await?;
        if self.requests.load(Ordering::SeqCst) == before { locked.confirm().await } else { Ok(()) }
    }

    pub async fn save(&self, step: &StepInFlight, progress: &Progress) -> Result<(), JournalError> {
        self.unsaved.send_modify(|all| drop(all.insert(step.node.clone(), (step.clone(), progress.clone()))));
        let result = self.save_all(step, progress).await;
        self.unsaved.send_modify(|all| drop(all.remove(&step.node)));
        result
    }

    async fn save_all(&self, step: &StepInFlight, progress: &Progress) -> Result<(), JournalError> {
        let mut locked = self.lock().await?;
        let mut run = locked.run().clone();
        if !transitions::advance(&mut run, step, progress) {
            return Err(JournalError::StepGone);
        }
        if run == *locked.run() {
            return Ok(());
        }
        for (step, progress) in self.unsaved.borrow().values() {
            transitions::advance(&mut run, step, progress);
        }
        locked.write(run).await?;
        self.saved.notify_one();
        Ok(())
    }
}

impl Locked<'_> {
    pub fn run(&self) -> &Run {
        &self.state.run
    }

    /// `decided` with the progress that steps have saved since the journal was `before`. None if anything else has
    /// changed, or the decision has itself moved such a step.
    pub fn carry_over(&self, before: &Run, mut decided: Run) -> Option<Run> {
        let present = self.run();
        let mut expected = Run { writer: present.writer.clone(), ..before.clone() };
        for (was, is) in expected.in_flight.iter_mut().zip(&present.in_flight).filter(|(was, is)| *was != *is) {
            let kept =
                decided.in_flight.iter_mut().find(|entry| entry.step == was.step && entry.progress == was.progress)?;
            (kept.progress, was.progress) = (is.progress.clone(), is.progress.clone());
        }
        (expected == *present).then_some(Run { writer: expected.writer, ..decided })
    }

    pub async fn write(&mut self, run: Run) -> Result<(), JournalError> {
        if !self.journal.term.may_act() {
            return Err(JournalError::LeaseLapsed);
        }
        let (run, state) = (Run { writer: self.journal.writer.clone(), ..run }, &mut *self.state);
        let revision = state.revision.as_deref().filter(|_| run.number == state.run.number);
        state.stale = true;
        self.journal.requests.fetch_add(1, Ordering::SeqCst);
        let written = self.journal.store.write_run(state.attempted.insert(run.clone()), revision).await;
        let revision = Some(written.map_err(|error| JournalError::Write { run: run.name(), error })?);
        *state = Loaded { run, revision, loaded: true, ..Loaded::default() };
        Ok(())
    }

    /// Fails if someone else has written. Writing it as it is takes one request, where reading it takes two.
    pub async fn confirm(&mut self) -> Result<(), JournalError> {
        self.write(self.run().clone()).await
    }

    pub async fn reload(&mut self) -> Result<(), JournalError> {
        self.state.stale = true;
        self.journal.requests.fetch_add(1, Ordering::SeqCst);
        let (run, revision) = self.journal.store.latest_run().await.map_err(JournalError::Read)?.unzip();
        let (run, state) = (run.unwrap_or_default(), &mut *self.state);
        if state.run.is_open() && run.number < state.run.number {
            tracing::warn!(run = state.run.name(), "the open UpgradeRun was deleted, and is written again");
            state.revision = None;
            return self.write(self.run().clone()).await;
        }
        let ours = (revision == state.revision && run.number == state.run.number)
            || run == state.run
            || Some(&run) == state.attempted.as_ref();
        if (state.loaded && !ours) || self.journal.superseded.is_cancelled() {
            self.journal.superseded.cancel();
            return Err(JournalError::Superseded);
        }
        *state = Loaded { run, revision, loaded: true, ..Loaded::default() };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;
    use crate::api::Status;
    use crate::controller::model::subject::Subject;
    use crate::controller::runtime::lease::tests::term;

    #[derive(Clone, Copy, PartialEq)]
    enum Loss {
        Request,
        Reply,
    }

    #[derive(Default)]
    struct Memory {
        runs: Mutex<Vec<Run>>,
        next_loss: Mutex<Option<Loss>>,
    }

    #[tonic::async_trait]
    impl Store for Memory {
        async fn latest_run(&self) -> Result<Option<(Run, String)>, StoreError> {
            let runs = self.runs.lock().await;
            Ok(runs.last().map(|run| (run.clone(), runs.len().to_string())))
        }

        async fn write_run(&self, run: &Run, revision: Option<&str>) -> Result<String, StoreError> {
            let (mut runs, loss) = (self.runs.lock().await, self.next_loss.lock().await.take());
            if revision.unwrap_or("0") != runs.len().to_string() {
                return Err(StoreError::Conflict);
            }
            runs.extend((loss != Some(Loss::Request)).then(|| run.clone()));
            loss.map_or(Ok(runs.len().to_string()), |_| Err(StoreError::Other("timed out".into())))
        }

        async fn delete_run(&self, _: u32) -> Result<(), StoreError> {
            unreachable!()
        }

        async fn write_status(&self, _: &Subject, _: &Status) -> Result<(), StoreError> {
            unreachable!()
        }
    }

    async fn begin_run(journal: &Journal) -> Result<(), JournalError> {
        journal.lock().await?.write(Run { number: 1, ..Run::default() }).await
    }

    async fn after_loss(loss: Loss) -> Journal {
        let store = Memory { next_loss: Some(loss).into(), ..Memory::default() };
        let journal = Journal::new(Arc::new(store), term("a").await);
        begin_run(&journal).await.unwrap_err();
        journal
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_whose_reply_was_lost_is_ours() {
        assert_eq!(after_loss(Loss::Reply).await.lock().await.unwrap().run().number, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn steps_confirm_the_journal_with_one_request_which_shows_another_leader() {
        let journal = Journal::new(Arc::new(Memory::default()), term("a").await);
        begin_run(&journal).await.unwrap();
        let (locked, before) = (journal.lock().await.unwrap(), journal.requests.load(Ordering::SeqCst));
        let (one, other, ()) = tokio::join!(biased; journal.confirm(ready(Ok(()))), journal.confirm(ready(Ok(()))), async { drop(locked) });
        assert_eq!((one, other, journal.requests.load(Ordering::SeqCst)), (Ok(()), Ok(()), before + 1));

        begin_run(&Journal::new(journal.store.clone(), term("b").await)).await.unwrap();
        journal.confirm(ready(Ok(()))).await.unwrap_err();
        assert_eq!(journal.lock().await.err(), Some(JournalError::Superseded));
    }

    #[tokio::test(start_paused = true)]
    async fn the_same_write_by_another_leader_is_not_ours_even_under_our_name() {
        let journal = after_loss(Loss::Request).await;
        begin_run(&Journal::new(journal.store.clone(), term("a").await)).await.unwrap();
        assert_eq!(journal.lock().await.err(), Some(JournalError::Superseded));
        assert!(journal.superseded.is_cancelled());
    }
}
