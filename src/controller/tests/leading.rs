//! The leader's loop, with evaluations that take as long as the test likes.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Rig;
use super::warnings::warn;
use crate::api::time::Time;
use crate::api::{Phase, Progress, Run, Status};
use crate::controller::model::notice::Notice;
use crate::controller::model::refresh::Refresh;
use crate::controller::model::subject::Subject;
use crate::controller::model::view::View;
use crate::controller::ports::{Announcer, Observer, RefreshError, Store, StoreError, World};
use crate::controller::runtime::journal::Journal;
use crate::controller::runtime::leader::{Leader, lead};
use crate::controller::runtime::lease::tests::{leadership, term};
use crate::evaluator::{Evaluator, Job};
use crate::execute::{Clients, KubeError, PulledPass};
use crate::talos;
use crate::testkit::memory::{Call, Cluster, Pace, Wire};

const HOUR: Duration = Duration::from_secs(3600);

/// A rig as every port. Its nodes never answer.
#[derive(Clone)]
struct Ports {
    rig: Arc<Mutex<Rig>>,
    /// Nothing comes of a look at the cluster, not even an error.
    silent: bool,
    announced: Arc<Mutex<Vec<String>>>,
    written: Arc<Notify>,
    pulled_pass: Arc<PulledPass>,
}

impl Ports {
    fn new(rig: Rig) -> Self {
        Self {
            rig: Arc::new(rig.into()),
            silent: false,
            announced: Arc::default(),
            written: Arc::default(),
            pulled_pass: Arc::default(),
        }
    }

    fn run(&self) -> Run {
        self.rig.lock().unwrap().run.clone()
    }

    fn events(&self, start: &str) -> usize {
        self.announced.lock().unwrap().iter().filter(|event| event.starts_with(start)).count()
    }

    /// A new leader leads for ten minutes. Gives the number of its decisions.
    async fn lead_a_while(&self) -> usize {
        let (sender, decisions) = std::sync::mpsc::channel();
        let evaluator = Evaluator::new(move |job| {
            job();
            sender.send(()).unwrap();
        });
        timeout(HOUR / 6, lead(self.world(&evaluator), leadership("a"), 1, CancellationToken::new()))
            .await
            .unwrap_err();
        decisions.try_iter().count()
    }

    fn world(&self, evaluator: &Evaluator) -> World {
        let (all, evaluator) = (Arc::new(self.clone()), evaluator.clone());
        World {
            store: all.clone(),
            observer: all.clone(),
            announcers: vec![all.clone()],
            published: Default::default(),
            executor: Arc::new(Clients { kubernetes: all.clone(), talos: all }),
            evaluator,
            observing: false,
        }
    }
}

#[tonic::async_trait]
impl Store for Ports {
    async fn latest_run(&self) -> Result<Option<(Run, String)>, StoreError> {
        Ok(Some((self.run(), String::new())).filter(|(run, _)| run.number > 0))
    }

    async fn write_run(&self, run: &Run, _: Option<&str>) -> Result<String, StoreError> {
        self.rig.lock().unwrap().run = run.clone();
        Ok(String::new())
    }

    async fn delete_run(&self, _: u32) -> Result<(), StoreError> {
        Ok(())
    }

    async fn write_status(&self, subject: &Subject, status: &Status) -> Result<(), StoreError> {
        self.rig.lock().unwrap().objects.get_mut(&subject.name).unwrap()["status"] = json!(status);
        self.written.notify_one();
        Ok(())
    }
}

impl Announcer for Ports {
    fn announce(&self, notice: &Notice, about: &[&Subject]) {
        let events = about.iter().map(|subject| format!("{} {}: {notice}", subject.id(), notice.reason()));
        self.announced.lock().unwrap().extend(events);
    }
}

#[tonic::async_trait]
impl Observer for Ports {
    async fn view(&self) -> View {
        if self.silent {
            pending::<()>().await;
        }
        let rig = self.rig.lock().unwrap();
        View { runs: [rig.run.number].into(), ..rig.view() }
    }

    async fn refresh(&self, _: &Refresh) -> Result<(), RefreshError> {
        Ok(())
    }

    fn set_in_flight(&self, _: BTreeSet<String>) {}

    async fn changed(&self) {
        self.written.notified().await;
    }

    fn follow(&self, _: &str) -> Arc<Notify> {
        Arc::default()
    }

    fn now(&self) -> Time {
        let mut rig = self.rig.lock().unwrap();
        rig.now += chrono::TimeDelta::seconds(1);
        rig.now
    }
}

impl Wire for Ports {
    async fn talos<T: Send + 'static>(
        &self,
        _: Call,
        _: &str,
        _: impl FnOnce(&mut Cluster) -> Result<T, talos::Error> + Send + 'static,
    ) -> Result<T, talos::Error> {
        pending().await
    }

    async fn kubernetes<T: Send + 'static>(
        &self,
        _: Call,
        _: impl FnOnce(&mut Cluster) -> Result<T, KubeError> + Send + 'static,
    ) -> Result<T, KubeError> {
        pending().await
    }

    fn pace(&self) -> Pace {
        Pace::default()
    }

    fn pulled_pass(&self) -> &PulledPass {
        &self.pulled_pass
    }
}

/// Its jobs run when the test runs them.
fn held_back() -> (Evaluator, mpsc::UnboundedReceiver<Job>) {
    let (sender, jobs) = mpsc::unbounded_channel();
    (Evaluator::new(move |job| drop(sender.send(job))), jobs)
}

#[tokio::test(start_paused = true)]
async fn a_step_saves_its_progress_while_a_decision_is_evaluated_and_the_decision_keeps_it() {
    let mut rig = Rig::new(3);
    assert_eq!(rig.starts(), "w-1");
    rig.upgrade()["spec"]["parallelism"] = 2.into();
    let (ports, (evaluator, mut jobs)) = (Ports::new(rig), held_back());
    let (world, term) = (ports.world(&evaluator), term("a").await);
    let journal = Arc::new(Journal::new(world.store.clone(), term.clone()));
    let mut leader = Leader::new(&world, &term, &journal, 1, CancellationToken::new());
    let step = async {
        // One on the caches, and one on fresh facts. A third would mean that the decision started over.
        for phase in [Phase::Installing, Phase::Installed] {
            let job = jobs.recv().await.unwrap();
            journal.save(&ports.run().in_flight[0].step, &Progress { phase, ..Progress::default() }).await.unwrap();
            job();
        }
    };
    let (committed, ()) = timeout(HOUR, async { tokio::join!(leader.commit(), step) }).await.unwrap();
    assert_eq!(committed.unwrap().1.permits.len(), 1);
    let phases: Vec<_> = ports.run().in_flight.iter().map(|entry| entry.progress.phase).collect();
    assert_eq!(phases, [Phase::Installed, Progress::default().phase]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_decision_is_given_up_for_newer_documents() {
    let (ports, (evaluator, mut jobs)) = (Ports::new(Rig::new(1)), held_back());
    tokio::spawn(lead(ports.world(&evaluator), leadership("a"), 1, CancellationToken::new()));
    let _never_run = jobs.recv().await.unwrap();
    ports.rig.lock().unwrap().upgrade()["spec"]["suspend"] = true.into();
    timeout(Duration::from_secs(5), jobs.recv()).await.unwrap().unwrap()();
    sleep(Duration::from_millis(10)).await;
    assert_eq!(ports.rig.lock().unwrap().upgrade()["status"]["conditions"][0]["reason"], "Suspended");
}

#[tokio::test(start_paused = true)]
async fn a_decision_that_never_ends_fails_the_probe_and_holds_up_no_shutdown() {
    for observing in [false, true] {
        let (ports, (evaluator, _jobs), stop) = (Ports::new(Rig::new(1)), held_back(), CancellationToken::new());
        let world = World { observing, ..ports.world(&evaluator) };
        let leader = tokio::spawn(lead(world, leadership("a"), 1, stop.clone()));
        sleep(Duration::from_secs(301)).await;
        assert!(evaluator.watchdog.stuck().unwrap().starts_with("a decision"));
        stop.cancel();
        timeout(Duration::from_millis(1), leader).await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_does_not_answer_never_fails_the_probe() {
    let (ports, evaluator) = (Ports { silent: true, ..Ports::new(Rig::new(1)) }, Evaluator::inline());
    tokio::spawn(lead(ports.world(&evaluator), leadership("a"), 1, CancellationToken::new()));
    for _ in 0..60 {
        sleep(HOUR / 60).await;
        assert_eq!(evaluator.watchdog.stuck(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_is_no_longer_run_fails_the_probe() {
    let (ports, evaluator) = (Ports { silent: true, ..Ports::new(Rig::new(1)) }, Evaluator::inline());
    let mut leader = std::pin::pin!(lead(ports.world(&evaluator), leadership("a"), 1, CancellationToken::new()));
    timeout(Duration::from_secs(1), &mut leader).await.unwrap_err();
    sleep(HOUR / 4).await;
    assert_eq!(evaluator.watchdog.stuck().unwrap(), "the leader's loop has been stuck for over 15 minutes");
}

#[tokio::test(start_paused = true)]
async fn a_warning_is_announced_once_each_time_it_appears_even_if_its_words_keep_changing() {
    let mut rule = warn("r", "false");
    rule["messageExpression"] = "string(now)".into();
    let mut rig = Rig::new(2);
    rig.upgrade()["spec"]["suspend"] = true.into();
    let ports = Ports::new(rig);
    for (rules, events) in [(json!([rule]), 1), (json!([rule]), 1), (json!([]), 1), (json!([rule]), 2)] {
        ports.rig.lock().unwrap().policy(json!({"rules": rules}));
        let decisions = ports.lead_a_while().await;
        assert!(decisions < 30, "{decisions}");
        assert_eq!(ports.events("TalosUpgrade/talos Warned: p/r"), events);
    }
}

#[tokio::test(start_paused = true)]
async fn the_run_gets_one_event_for_a_failure_that_has_lost_its_upgrade() {
    let ports = Ports::new(Rig::failed());
    ports.lead_a_while().await;
    assert_eq!(ports.events("UpgradeRun/"), 0);
    ports.rig.lock().unwrap().objects.remove("talos");
    ports.lead_a_while().await;
    assert_eq!(ports.events("UpgradeRun/run-000001 Failed: TalosUpgrade/talos has been deleted"), 1);
}
