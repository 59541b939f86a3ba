//! A rig behind the controller's ports.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::TimeDelta;
use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Rig;
use crate::api::time::Time;
use crate::api::{Run, Status};
use crate::controller::model::notice::Notice;
use crate::controller::model::refresh::Refresh;
use crate::controller::model::subject::Subject;
use crate::controller::model::view::{ProgramOrMistakes, View};
use crate::controller::ports::{Announcer, Observer, RefreshError, Store, StoreError, World};
use crate::controller::runtime::leader::lead;
use crate::controller::runtime::lease::tests::leadership;
use crate::evaluator::{Evaluator, Job};
use crate::execute::{Clients, KubeError, PulledPass};
use crate::talos;
use crate::testkit::memory::{Call, Cluster, Pace, Wire};

pub const HOUR: Duration = Duration::from_secs(3600);

/// A rig as every port. Its nodes never answer.
#[derive(Clone)]
pub struct Ports {
    pub rig: Arc<Mutex<Rig>>,
    /// Nothing comes of a look at the cluster, not even an error.
    pub silent: bool,
    /// How far the clock moves whenever it is read.
    pub tick: TimeDelta,
    /// Views of the same documents share one program.
    pub compiled: Arc<Mutex<Option<(Value, ProgramOrMistakes)>>>,
    pub refreshes: Arc<AtomicUsize>,
    pub node_changed: Arc<Notify>,
    pub announced: Arc<Mutex<Vec<String>>>,
    pub written: Arc<Notify>,
    pub pulled_pass: Arc<PulledPass>,
}

impl Ports {
    pub fn new(rig: Rig) -> Self {
        Self {
            rig: Arc::new(rig.into()),
            silent: false,
            tick: TimeDelta::seconds(1),
            compiled: Arc::default(),
            refreshes: Arc::default(),
            node_changed: Arc::default(),
            announced: Arc::default(),
            written: Arc::default(),
            pulled_pass: Arc::default(),
        }
    }

    pub fn run(&self) -> Run {
        self.rig.lock().unwrap().run.clone()
    }

    pub fn events(&self, start: &str) -> usize {
        self.announced.lock().unwrap().iter().filter(|event| event.starts_with(start)).count()
    }

    /// A new leader leads for ten minutes. Gives the number of its decisions.
    pub async fn lead_a_while(&self) -> usize {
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

    pub fn world(&self, evaluator: &Evaluator) -> World {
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
        let (view, mut compiled) = (rig.view(), self.compiled.lock().unwrap());
        compiled.take_if(|(objects, _)| *objects != json!(rig.objects));
        let program = compiled.get_or_insert_with(|| (json!(rig.objects), view.program.clone())).1.clone();
        View { runs: [rig.run.number].into(), program, ..view }
    }

    async fn refresh(&self, _: &Refresh) -> Result<(), RefreshError> {
        self.refreshes.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }

    fn set_in_flight(&self, _: BTreeSet<String>) {}

    async fn changed(&self) {
        self.written.notified().await;
    }

    fn follow(&self, _: &str) -> Arc<Notify> {
        self.node_changed.clone()
    }

    fn now(&self) -> Time {
        let mut rig = self.rig.lock().unwrap();
        rig.now += self.tick;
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
pub fn held_back() -> (Evaluator, mpsc::UnboundedReceiver<Job>) {
    let (sender, jobs) = mpsc::unbounded_channel();
    (Evaluator::new(move |job| drop(sender.send(job))), jobs)
}
