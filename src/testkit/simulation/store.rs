//! The runs, the statuses and the Lease, in memory.

use super::audit::Sight;
use super::replica::Process;
use super::safeguard::Safeguard;
use super::wire::Request;
use super::world::State;
use crate::api::{Goal, JournalEntry, Run, Status, is_upgrade_kind};
use crate::controller::decide::watch::HALTED;
use crate::controller::model::notice::Notice;
use crate::controller::model::subject::Subject;
use crate::controller::ports::{Announcer, LeaseRecord, LeaseStore, Store, StoreError};

const JOURNAL: Request = Request { name: "a write to the journal", chance: 0.02, changes: true, guarded: true };
const LEASE: Request = Request { name: "a write to the Lease", chance: 0.003, ..JOURNAL };
const OTHER: Request = Request { name: "a write to a status or an old run", chance: 0.01, guarded: false, ..JOURNAL };

impl Process {
    async fn store<T: Send + 'static>(
        &self,
        request: Request,
        serve: impl FnOnce(&mut State) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.ask(request, serve).await.map_err(StoreError::Other)?
    }
}

#[tonic::async_trait]
impl Store for Process {
    async fn latest_run(&self) -> Result<Option<(Run, String)>, StoreError> {
        self.store(Request::READ, |state| Ok(state.runs.values().next_back().cloned())).await
    }

    async fn write_run(&self, run: &Run, revision: Option<&str>) -> Result<String, StoreError> {
        let (run, revision, writer) = (run.clone(), revision.map(str::to_owned), self.replica.identity.clone());
        let sight = Sight::of(*self.replica.troubles());
        let serve = move |state: &mut State| {
            let stored = state.runs.get(&run.number).map(|(_, revision)| revision);
            if stored != revision.as_ref() && !Safeguard::JournalSwap.is_removed() {
                state.count("outcome: journal write refused");
                return Err(StoreError::Conflict);
            }
            state.tell(|| format!("{writer} writes {}", summary(&run)));
            state.audit(|auditor, truth| auditor.journal(truth, &run, sight));
            let revision = state.next_revision();
            state.runs.insert(run.number, (run, revision.clone()));
            Ok(revision)
        };
        self.store(JOURNAL, serve).await
    }

    async fn delete_run(&self, number: u32) -> Result<(), StoreError> {
        self.ask(OTHER, move |state| drop(state.runs.remove(&number))).await.map_err(StoreError::Other)
    }

    async fn write_status(&self, subject: &Subject, status: &Status) -> Result<(), StoreError> {
        let (subject, sight) =
            (Subject { status: status.clone(), ..subject.clone() }, Sight::of(*self.replica.troubles()));
        let serve = move |state: &mut State| {
            let stored = state.shelf.find(&subject).ok_or_else(|| StoreError::NotFound(subject.id()))?;
            let before = std::mem::replace(&mut stored.status, subject.status.clone());
            let ready = subject.status.condition("Ready").unwrap();
            if is_upgrade_kind(subject.kind) && before.condition("Ready").is_none_or(|it| it.message != ready.message) {
                state.tell(|| format!("{} is {}: {}", subject.id(), ready.reason, ready.message));
                state.count(&format!("status: {}", ready.reason));
            }
            state.audit(|auditor, truth| auditor.status(truth, &subject, &subject.status, sight));
            Ok(state.shelf.documents.clone())
        };
        let documents = self.store(OTHER, serve).await?;
        self.replica.caches.lock().unwrap().documents = Some(documents);
        Ok(())
    }
}

impl Announcer for Process {
    fn announce(&self, notice: &Notice, _: &[&Subject]) {
        let what = match notice {
            Notice::StepFailed(_, failure) => format!("failure: {}", failure.reason),
            Notice::StepDone(step) if step.already_drained => "outcome: step done under another's cordon".to_owned(),
            Notice::StepDone(step) if step.goal != Goal::Version => format!("outcome: {:?} step done", step.goal),
            Notice::Remark { reason: "DrainNotShared", .. } => "outcome: drain not shared".to_owned(),
            Notice::StepDone(step) => format!("outcome: {} step done", step.kind),
            Notice::StepWithdrawn(_, why) => format!("withdrawn: {}", cause(why)),
            Notice::Remark { reason: HALTED, .. } => "outcome: a stage halted the run".to_owned(),
            Notice::StepStarted(_) => return self.world.delicate.notify_waiters(),
            _ => return,
        };
        let mut state = self.world.state();
        state.count(&what);
        if matches!(notice, Notice::StepDone(step) if step.to > step.from)
            && state.wishes.follows.is_some_and(|it| !it.is_waived)
        {
            state.count("outcome: step done after staging");
        }
        if matches!(notice, Notice::StepDone(step) if (state.now() - step.started_at).num_hours() > 0) {
            state.count("outcome: step done after over an hour");
        }
        state.tell(|| notice.to_string());
    }
}

impl LeaseStore for Process {
    async fn read(&self) -> Result<Option<(LeaseRecord, String)>, StoreError> {
        self.store(Request::READ, |state| Ok(state.lease.clone())).await
    }

    async fn write(&self, lease: &LeaseRecord, revision: Option<&str>) -> Result<String, StoreError> {
        let (lease, revision) = (lease.clone(), revision.map(str::to_owned));
        let serve = move |state: &mut State| {
            let (before, stored) = state.lease.as_ref().map(|(lease, revision)| (&lease.holder, revision)).unzip();
            if stored != revision.as_ref() {
                return Err(StoreError::Conflict);
            }
            if before != Some(&lease.holder) {
                state.tell(|| format!("the Lease goes to {:?}", lease.holder));
            }
            let revision = state.next_revision();
            (state.lease, state.lease_written) = (Some((lease, revision.clone())), state.now());
            state.followed.iter().for_each(|it| it.lock().unwrap().lease_written = Some(tokio::time::Instant::now()));
            Ok(revision)
        };
        self.store(LEASE, serve).await
    }
}

/// The sort of rule that a withdrawal names first.
fn cause(why: &str) -> &str {
    match why.split([':', '[']).next().unwrap().split_once('/') {
        Some((_, name)) if name.starts_with("rule-") => "a rule",
        Some((_, "workers" | "pool")) => "a budget",
        Some((_, "rate" | "pace")) => "a limit",
        Some((_, "canary" | "pilot")) => "a stage",
        Some(("UpgradePolicy", _)) => "a broken policy",
        Some((_, name)) => name,
        None => why,
    }
}

fn summary(run: &Run) -> String {
    let entry = |JournalEntry { step, progress, .. }: &JournalEntry| {
        let waiting = progress.waiting_for.as_ref().map(|what| format!(", waiting for {what}")).unwrap_or_default();
        format!(" [{} {} {}: {}, {:?}{waiting}]", step.node, step.kind, step.to, progress.phase, progress.call)
    };
    let failed = run.failed.iter().map(|failed| format!(" failed{}", entry(&failed.entry)));
    format!("{} {:?}{}", run.name(), run.phase, run.in_flight.iter().map(entry).chain(failed).collect::<String>())
}
