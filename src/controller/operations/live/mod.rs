//! The leader's store and observer, with everything that surrounds the steps added.

mod errands;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::{Mutex, Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::alertmanager::Alertmanager;
use super::jobs::Jobs;
use super::metrics::{self, Counters, Failures, Gauges};
use super::notify::{Notification, Notifier, QUEUED, Sieve};
use super::server::Probes;
use super::web::Endpoint;
use super::{Surroundings, server};
use crate::api::time::Time;
use crate::api::{HeldSilence, HookJob, Run, Status};
use crate::controller::cluster::Requests;
use crate::controller::lease::Leadership;
use crate::controller::notice::Notice;
use crate::controller::ports::{Observer, Store, StoreError, Subject, View, World};
use crate::controller::warnings;
use crate::plan::Plan;
use crate::talos;

pub struct Options {
    pub observe: bool,
    pub metrics: Option<TcpListener>,
    pub alertmanager: Option<Endpoint>,
    /// The name of a Secret in the controller's namespace.
    pub notify_secret: Option<String>,
}

pub struct Operations {
    store: Arc<dyn Store>,
    observer: Arc<dyn Observer>,
    requests: Requests,
    talos: talos::Client,
    /// What the stored journal asks for. None until this term's first decision.
    wanted: watch::Sender<Option<Wanted>>,
    surroundings: watch::Sender<Surroundings>,
    changed: Notify,
    /// Keeps an older answer from replacing a newer one.
    asking_tuppr: Mutex<()>,
    latest: watch::Sender<Latest>,
    counters: Counters,
    sieve: watch::Sender<Sieve>,
    notifications: Option<mpsc::Sender<Notification>>,
}

#[derive(Clone, PartialEq)]
struct Wanted {
    job: Option<HookJob>,
    silences: Vec<HeldSilence>,
}

/// For the metrics.
#[derive(Default)]
struct Latest {
    leading: bool,
    decided_at: Option<Time>,
    subjects: Vec<Subject>,
    failures: Option<Failures>,
    warnings: BTreeMap<String, usize>,
}

impl Operations {
    /// Its tasks last as long as the runtime, so that the probes answer through a shutdown.
    pub fn surround(
        world: World,
        options: Options,
        (requests, namespace): (Requests, String),
        talos: talos::Client,
        leadership: Leadership,
        stop: CancellationToken,
    ) -> World {
        let counters = Counters::new();
        let notifications = options.notify_secret.map(|secret| {
            let (sender, queue) = mpsc::channel(QUEUED);
            let (requests, namespace, counters) = (requests.clone(), namespace.clone(), counters.clone());
            tokio::spawn(Notifier { requests, namespace, secret, counters }.serve(queue));
            sender
        });
        let silence_troubles = options.alertmanager.is_some().then(Default::default);
        let surroundings = Surroundings { observing: options.observe, silence_troubles, ..Surroundings::default() };
        let operations = Arc::new(Self {
            store: world.store,
            observer: world.observer,
            requests: requests.clone(),
            talos,
            wanted: watch::Sender::default(),
            surroundings: watch::Sender::new(surroundings),
            changed: Notify::new(),
            asking_tuppr: Mutex::default(),
            latest: watch::Sender::default(),
            counters,
            sieve: watch::Sender::default(),
            notifications,
        });
        if let Some(listener) = options.metrics {
            tokio::spawn(server::serve(
                listener,
                operations.clone(),
                Probes { watchdog: world.evaluator.watchdog.clone(), stop },
            ));
        }
        let (jobs, alertmanager) = (Jobs { requests, namespace }, options.alertmanager.map(Alertmanager));
        tokio::spawn(operations.clone().serve(leadership, jobs, alertmanager));
        World { store: operations.clone(), observer: operations, ..world }
    }

    fn see(&self, change: impl FnOnce(&mut Surroundings)) {
        let changed = self.surroundings.send_if_modified(|around| {
            let before = around.clone();
            change(around);
            *around != before
        });
        if changed {
            self.changed.notify_one();
        }
    }

    fn is_observing(&self) -> bool {
        self.surroundings.borrow().observing
    }

    /// No step, hook or silence begins before it is in the journal.
    fn may_write(&self) -> Result<(), StoreError> {
        if self.is_observing() { Err(StoreError::Forbidden("talgate only observes".to_owned())) } else { Ok(()) }
    }

    pub(super) fn metrics(&self) -> Result<String, std::fmt::Error> {
        let credential_expiry = self.talos.identity().ok().map(|identity| identity.expires);
        let (around, wanted) = (self.surroundings.borrow().clone(), self.wanted.borrow().clone());
        let held = wanted.iter().flat_map(|it| &it.silences).filter(|silence| silence.released_at.is_none());
        let latest = self.latest.borrow();
        let gauges = Gauges {
            observing: around.observing,
            leading: latest.leading,
            credential_expiry,
            decided_at: latest.decided_at.filter(|_| latest.leading),
            subjects: if latest.leading { &latest.subjects } else { &[] },
            failures: latest.failures.filter(|_| latest.leading),
            warnings: if latest.leading { latest.warnings.clone() } else { BTreeMap::new() },
            failing_silences: held.filter(|silence| around.trouble_of(silence).is_some()).count(),
        };
        metrics::render(&self.counters, &gauges)
    }
}

#[tonic::async_trait]
impl Store for Operations {
    async fn latest_run(&self) -> Result<Option<(Run, String)>, StoreError> {
        self.store.latest_run().await
    }

    async fn write_run(&self, run: &Run, revision: Option<&str>) -> Result<String, StoreError> {
        self.may_write()?;
        self.store.write_run(run, revision).await
    }

    async fn delete_run(&self, number: u32) -> Result<(), StoreError> {
        if self.is_observing() { Ok(()) } else { self.store.delete_run(number).await }
    }

    async fn write_status(&self, subject: &Subject, status: &Status) -> Result<(), StoreError> {
        self.store.write_status(subject, status).await
    }

    fn announce(&self, notice: &Notice, about: &[&Subject]) {
        self.store.announce(notice, about);
        self.counters.count(notice, self.now());
        let Some(queue) = &self.notifications else { return };
        self.sieve.send_modify(|sieve| {
            if sieve.pass(notice, about).is_some_and(|notification| queue.try_send(notification).is_err()) {
                tracing::warn!(reason = notice.reason(), "a notification is dropped, because too many are waiting");
                self.counters.notified(false);
            }
        });
    }

    fn planned(&self, plan: &Plan) {
        let rules = warnings::by_rule(plan).into_iter().map(|(rule, nodes)| (rule.to_owned(), nodes.len()));
        self.latest.send_modify(|latest| {
            if warnings::is_whole(plan) {
                latest.warnings.clear();
            }
            latest.warnings.extend(rules);
        });
    }

    fn decided(&self, run: &Run) {
        let failures = Failures { steps: run.failed.len(), hooks: run.hooks.failed.iter().len() };
        self.latest.send_modify(|latest| (latest.decided_at, latest.failures) = (Some(self.now()), Some(failures)));
        let wanted = Wanted { job: run.hooks.job.clone(), silences: run.silences.clone() };
        let wanted = self.may_write().ok().map(|()| wanted);
        self.wanted.send_if_modified(|before| std::mem::replace(before, wanted.clone()) != wanted);
    }
}

#[tonic::async_trait]
impl Observer for Operations {
    async fn view(&self) -> View {
        let mut view = self.observer.view().await;
        let missing_grants = view.surroundings.missing_grants;
        view.surroundings = Surroundings { missing_grants, ..self.surroundings.borrow().clone() };
        self.latest.send_modify(|latest| latest.subjects.clone_from(&view.subjects));
        view
    }

    async fn refresh(&self, nodes: &BTreeSet<String>) -> Result<(), String> {
        self.observer.refresh(nodes).await?;
        self.ask_tuppr().await;
        Ok(())
    }

    fn set_in_flight(&self, nodes: BTreeSet<String>) {
        self.observer.set_in_flight(nodes);
    }

    async fn changed(&self) {
        tokio::select! {
            () = self.observer.changed() => {}
            () = self.changed.notified() => {}
        }
    }

    fn follow(&self, node: &str) -> Arc<Notify> {
        self.observer.follow(node)
    }

    fn now(&self) -> Time {
        self.observer.now()
    }
}
