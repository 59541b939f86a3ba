//! The true state of one simulation. Every change to it is an event, after which the auditor looks.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::audit::{Auditor, Followed, Sight, Truth, Violation};
use super::relapses;
use super::replica::Replica;
use super::scenario::Scenario;
use super::shelf::Shelf;
use super::site::Site;
use super::wishes::Wishes;
use crate::api::Run;
use crate::api::time::Time;
use crate::controller::model::documents::Stored;
use crate::controller::model::subject::{RUN, Subject};
use crate::controller::ports::LeaseRecord;
use crate::testkit::memory::{Cluster, Verb, proxy};

/// How often each thing happened.
pub type Tally = BTreeMap<String, u64>;

#[derive(Clone)]
pub struct World(Arc<Shared>);

pub struct Shared {
    pub scenario: Scenario,
    /// The cluster that this one follows.
    pub staging: Option<World>,
    began: Instant,
    state: Mutex<State>,
    /// A machine has something new to do.
    rescheduled: Notify,
    /// Something has happened after which a fault would be worst.
    pub delicate: Notify,
    pub violated: Notify,
}

pub struct State {
    pub random: Rng,
    pub cluster: Cluster,
    pub site: Site,
    pub wishes: Wishes,
    pub shelf: Shelf,
    /// By number, each with its revision.
    pub runs: BTreeMap<u32, (Run, String)>,
    /// The reset annotation of a run, by its number.
    pub run_resets: BTreeMap<u32, u32>,
    pub lease: Option<(LeaseRecord, String)>,
    /// By this cluster's clock.
    pub lease_written: Time,
    /// If another cluster follows this one: what that one's auditor knows of it.
    pub followed: Option<Arc<Mutex<Followed>>>,
    /// The cluster that this one follows has yet to finish.
    pub awaits_staging: bool,
    pub replicas: Vec<Replica>,
    /// Those to tell when the API server shows a change.
    pub watchers: Vec<Weak<Notify>>,
    pub api_outage: bool,
    pub credential_expired: bool,
    pub faults_left: u32,
    pub longest_fault: u64,
    /// Faults that will yet end by themselves.
    pub healing: u32,
    /// The cluster's revision, and since when it has had it under a working leader.
    pub quiet: Option<(u64, Instant)>,
    pub auditor: Auditor,
    pub violation: Option<Violation>,
    pub tally: Tally,
    pub trace: Option<String>,
    clock: (Instant, Time),
}

impl std::ops::Deref for World {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl World {
    pub fn new(mut scenario: Scenario, traced: bool) -> Self {
        let staging = scenario.staging.take().map(|staging| Self::new(*staging, traced));
        let mut cluster = Cluster::new(&scenario.nodes(), &scenario.talos, &scenario.kubernetes, scenario.pace);
        cluster.objects.push(proxy(&scenario.kubernetes));
        cluster.termination = scenario.termination;
        let began = Instant::now();
        let mut state = State {
            random: scenario.random.clone(),
            auditor: Auditor::new(&cluster, &scenario.site, &scenario.wishes),
            cluster,
            site: scenario.site.clone(),
            wishes: scenario.wishes.clone(),
            shelf: Shelf::new(&scenario.wishes),
            runs: BTreeMap::new(),
            run_resets: BTreeMap::new(),
            lease: None,
            lease_written: scenario.start,
            followed: None,
            awaits_staging: staging.is_some(),
            replicas: Vec::new(),
            watchers: Vec::new(),
            api_outage: false,
            credential_expired: false,
            faults_left: scenario.most_faults,
            longest_fault: scenario.longest_fault,
            healing: 0,
            quiet: None,
            violation: None,
            tally: Tally::new(),
            trace: traced.then(|| format!("{scenario}\n")),
            clock: (began, scenario.start),
        };
        if let Some(staging) = &staging {
            state.auditor.followed = Some(staging.state().followed.insert(Arc::default()).clone());
        }
        let (rescheduled, delicate, violated) = Default::default();
        Self(Arc::new(Shared { scenario, staging, began, state: Mutex::new(state), rescheduled, delicate, violated }))
    }

    /// For whatever the auditor need not look at.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    /// A change that is none of the controller's doing.
    pub fn event<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.request(Sight::perfect(), change)
    }

    pub fn request<T>(&self, sight: Sight, serve: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state();
        let before = (state.cluster.revision, state.serves_api(), state.cluster.next_due());
        let result = serve(state);
        for deed in std::mem::take(&mut state.cluster.deeds) {
            state.tell(|| format!("  > {deed}"));
            state.count(&format!("call: {}", deed.verb.name()));
            state.audit(|auditor, truth| auditor.deed(truth, &deed, sight));
            if !matches!(deed.verb, Verb::Evict | Verb::Forfeit) {
                self.delicate.notify_waiters();
            }
        }
        for node in std::mem::take(&mut state.cluster.refusals) {
            state.audit(|auditor, truth| auditor.drain_goes_on(truth, &node, sight));
        }
        state.auditor.observe(&state.cluster, &state.site);
        if let Some(followed) = &state.followed {
            followed.lock().unwrap().observe(&state.cluster, &state.wishes, state.serves_api());
        }
        for replica in state.replicas.iter().filter(|it| it.has_lost_its_host(&state.cluster)) {
            replica.kill();
        }
        if (state.cluster.revision, state.serves_api()) != (before.0, before.1) {
            state.wake_watchers();
        }
        if state.cluster.next_due() != before.2 {
            self.rescheduled.notify_one();
        }
        if state.violation.is_some() {
            self.violated.notify_one();
        }
        result
    }

    /// Ends a fault after so many seconds.
    pub fn heal(&self, state: &mut State, seconds: u64, mend: impl FnOnce(&mut State) + Send + 'static) {
        state.healing += 1;
        let world = self.clone();
        tokio::spawn(async move {
            sleep(Duration::from_secs(seconds)).await;
            world.event(|state| {
                state.healing -= 1;
                mend(state);
            });
        });
    }

    pub async fn run_machines(self) {
        let advance = |state: &mut State| {
            let (node, event) = state.cluster.advance()?;
            state.tell(|| format!("{node}: {event}"));
            Some(())
        };
        loop {
            while self.event(advance).is_some() {}
            let due = self.state().cluster.next_due();
            tokio::select! {
                biased;
                () = self.rescheduled.notified() => {}
                () = sleep_until(due.unwrap_or(self.began)), if due.is_some() => {}
            }
        }
    }
}

impl State {
    pub fn now(&self) -> Time {
        self.clock.1 + self.clock.0.elapsed()
    }

    /// The journal.
    pub fn run(&self) -> Option<&Run> {
        self.runs.values().next_back().map(|(run, _)| run)
    }

    /// The latest run as an object, which people can annotate.
    pub fn run_subject(&self) -> Option<Subject> {
        let run = self.run()?;
        let reset = self.run_resets.get(&run.number).map(|reset| json!({"talgate.dev/reset": reset.to_string()}));
        Some(Stored::new(RUN, &json!({"metadata": {"name": run.name(), "annotations": reset}})).subject)
    }

    pub fn serves_api(&self) -> bool {
        !self.api_outage && self.cluster.serves_api()
    }

    pub fn tell(&mut self, what: impl FnOnce() -> String) {
        let now = self.now();
        if let Some(trace) = &mut self.trace {
            writeln!(trace, "{} {}", now.format("%T%.3f"), what()).unwrap();
        }
    }

    pub fn count(&mut self, what: &str) {
        *self.tally.entry(what.to_owned()).or_default() += 1;
    }

    pub fn audit(&mut self, check: impl FnOnce(&mut Auditor, Truth<'_>) -> Result<(), Violation>) {
        let run = self.runs.values().next_back().map(|(run, _)| run);
        let truth = Truth { cluster: &self.cluster, site: &self.site, run, now: self.now() };
        if let (Err(violation), None) = (check(&mut self.auditor, truth), &self.violation) {
            self.tell(|| format!("VIOLATION {violation}"));
            self.violation = Some(violation);
        }
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Wishes)) {
        change(&mut self.wishes);
        self.wishes.tidy();
        self.wishes.generation += 1;
        self.shelf.store(relapses::documents(self.wishes.clone(), &self.shelf.wishes, self.run()));
        self.auditor.edited(&self.wishes);
        self.cluster.revision += 1;
        let wishes = self.wishes.clone();
        self.tell(|| format!("the documents are now{wishes}"));
    }

    pub fn wake_watchers(&mut self) {
        self.watchers.retain(|watcher| watcher.upgrade().inspect(|watcher| watcher.notify_one()).is_some());
    }

    pub fn next_revision(&mut self) -> String {
        self.random.u64(..).to_string()
    }
}
