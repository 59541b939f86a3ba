//! Objects kept current by list and watch.
//!
//! kube's own watcher does not say when it has recovered, nor how far it has come. Both are needed here: a failing
//! watch is an unknown fact, and a decision waits until the cache has caught up with a fresh read.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::StreamExt;
use kube::api::WatchEvent;
use serde_json::Value;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::WatchError;
use crate::api::Selection;
use crate::api::time::Time;
use crate::collect::locate;
use crate::controller::ports::RefreshError;
use crate::kubernetes::{Api, Client, Error, revision_of};

const PAGE: u32 = 250;
/// The server ends a watch after this, which shows that the connection lives: its node may have been rebooted.
const WATCH_SECONDS: u32 = 20;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
/// A watch that is further behind than this is given up.
const LAG: Duration = Duration::from_secs(2);
const RELIST: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(200);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// Its watch ends when it is dropped.
pub struct Cache<T> {
    task: Arc<CacheTask<T>>,
    _watching: DropGuard,
}

/// Which objects a cache holds.
pub enum Watched {
    Known(Api),
    /// Its kind is looked up at each attempt, since a CRD may be installed later.
    Selected(Client, Selection),
}

pub enum CacheChange<'a, T> {
    /// The key of an object, with the object before and after.
    Edited(&'a str, [&'a T; 2]),
    CameOrWent(&'a str),
    /// Any may have changed.
    Any,
}

type Listener<T> = Box<dyn Fn(CacheChange<'_, T>) + Send + Sync>;

struct CacheTask<T> {
    watched: Watched,
    /// Makes what is kept of an object. None leaves it out.
    shape: Box<dyn Fn(Value) -> Option<T> + Send + Sync>,
    listener: Listener<T>,
    state: watch::Sender<CacheState<T>>,
    /// When the latest list was asked for. One runs at a time.
    listed: Mutex<Option<Instant>>,
    restart: Notify,
    /// The latest failure, if an RBAC rule would mend it.
    forbidden: watch::Sender<Option<String>>,
}

struct CacheState<T> {
    /// By name, or namespace/name.
    objects: BTreeMap<String, T>,
    /// The objects are as they were at this revision. 0 if the server's revisions are not numbers.
    revision: u64,
    /// None until the first attempt has ended.
    health: Option<Result<(), WatchError>>,
    /// While the watch works.
    source: Option<Arc<Api>>,
    /// When the server was last heard from, or an attempt last failed.
    seen_at: Time,
}

impl<T: Clone + PartialEq + Send + Sync + 'static> Cache<T> {
    pub fn start(
        watched: Watched,
        listener: impl Fn(CacheChange<'_, T>) + Send + Sync + 'static,
        shape: impl Fn(Value) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let task = Arc::new(CacheTask {
            watched,
            shape: Box::new(shape),
            listener: Box::new(listener),
            state: watch::Sender::new(CacheState {
                objects: BTreeMap::new(),
                revision: 0,
                health: None,
                source: None,
                seen_at: Utc::now(),
            }),
            listed: Mutex::default(),
            restart: Notify::new(),
            forbidden: watch::Sender::default(),
        });
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(task.clone().keep_current()));
        Self { task, _watching: stop.drop_guard() }
    }

    /// The objects as last seen, and why they may be out of date.
    pub async fn read(&self) -> (Vec<T>, Result<(), WatchError>) {
        self.task.state.subscribe().wait_for(|state| state.health.is_some()).await.ok();
        let state = self.task.state.borrow();
        (state.objects.values().cloned().collect(), state.health.clone().unwrap_or(Ok(())))
    }

    pub fn get(&self, key: &str) -> Option<T> {
        self.task.state.borrow().objects.get(key).cloned()
    }

    pub fn seen_at(&self) -> Time {
        self.task.state.borrow().seen_at
    }

    pub fn missing_grant(&self) -> Option<String> {
        self.task.forbidden.borrow().clone()
    }

    /// Lists again. A watch that is failing is left to do that, since it makes the objects unknown anyway.
    pub async fn refresh(&self) -> Result<(), WatchError> {
        let source = self.task.state.borrow().source.clone();
        let Some(source) = source else { return Ok(()) };
        self.task.list(&source, false).await.map(drop).map_err(|error| self.task.explain(&source, error))
    }

    /// A list of more than a page would make each step cost more in a larger cluster, so that is left to its watch.
    pub async fn refresh_if_small(&self) -> Result<(), WatchError> {
        let small = self.task.state.borrow().objects.len() <= PAGE as usize;
        if small { self.refresh().await } else { Ok(()) }
    }

    /// Waits until the cache is as new as the revision of an object that was read past it. None: `key` was found not to exist.
    pub async fn catch_up(&self, key: &str, revision: Option<&str>) -> Result<(), RefreshError> {
        let revision = revision.map(number);
        let caught_up = |state: &CacheState<T>| match revision {
            Some(revision) => state.revision >= revision,
            None => !state.objects.contains_key(key),
        };
        let mut state = self.task.state.subscribe();
        if timeout(LAG, state.wait_for(caught_up)).await.is_ok() {
            return Ok(());
        }
        self.task.restart.notify_waiters();
        let ended = state.wait_for(|state| caught_up(state) || matches!(state.health, Some(Err(_))));
        timeout(RELIST, ended).await.map(drop).map_err(|_| RefreshError::Behind(key.to_owned()))
    }
}

impl<T: Clone + PartialEq + Send + Sync> CacheTask<T> {
    async fn keep_current(self: Arc<Self>) {
        let mut backoff = FIRST_BACKOFF;
        loop {
            let began = Instant::now();
            if let Err(cause) = self.list_and_watch().await {
                self.set_health(Err(cause), None);
            }
            if began.elapsed() > LONGEST_BACKOFF {
                backoff = FIRST_BACKOFF;
            }
            sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            backoff = LONGEST_BACKOFF.min(backoff * 3 / 2);
        }
    }

    /// `Ok` when only a new list is needed.
    async fn list_and_watch(&self) -> Result<(), WatchError> {
        let source = Arc::new(match &self.watched {
            Watched::Known(api) => api.clone(),
            Watched::Selected(client, selection) => {
                locate(client, selection).await.inspect_err(|_| drop(self.forbidden.send_replace(None)))?
            }
        });
        let mut revision = self.list(&source, true).await.map_err(|error| self.explain(&source, error))?;
        let mut restart = pin!(self.restart.notified());
        loop {
            let began = Instant::now();
            tokio::select! {
                watched = self.watch(&source, &mut revision) => match watched {
                    Ok(true) => tokio::time::sleep_until(began + FIRST_BACKOFF).await,
                    Ok(false) => return Ok(()),
                    Err(error) => return Err(self.explain(&source, error)),
                },
                () = &mut restart => return Ok(()),
            }
        }
    }

    /// `anew`: no watch is running, so the list stands even if the server has gone back to an older revision.
    async fn list(&self, source: &Api, anew: bool) -> Result<String, Error> {
        let wanted = Instant::now();
        let mut listed = self.listed.lock().await;
        if !anew && listed.is_some_and(|asked| asked > wanted) {
            return Ok(String::new());
        }
        let (asked, seen_at) = (Instant::now(), Utc::now());
        let mut objects = BTreeMap::new();
        let mut take = |object| {
            let key = key(&object);
            let Some(new) = (self.shape)(object) else { return };
            // Sharing what has not changed keeps a new list from doubling the memory.
            let old = self.state.borrow().objects.get(&key).filter(|&old| *old == new).cloned();
            objects.insert(key, old.unwrap_or(new));
        };
        let revision = source.for_each(Some(PAGE), &mut take).await?;
        let mut changed = false;
        self.state.send_modify(|state| {
            if anew || number(&revision) >= state.revision {
                changed = state.objects != objects;
                (state.objects, state.revision, state.seen_at) = (objects, number(&revision), seen_at);
            }
        });
        *listed = Some(asked);
        if changed {
            (self.listener)(CacheChange::Any);
        }
        Ok(revision)
    }

    /// False if the server no longer has `revision`.
    async fn watch(&self, source: &Arc<Api>, revision: &mut String) -> Result<bool, Error> {
        let mut events = source.watch(revision, WATCH_SECONDS).await?;
        self.forbidden.send_replace(None);
        self.set_health(Ok(()), Some(source.clone()));
        while let Some(event) = timeout(SILENCE, events.next()).await.map_err(|_| Error::SilentWatch)? {
            let (object, exists) = match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                WatchEvent::Deleted(object) => (object, false),
                WatchEvent::Bookmark(bookmark) => {
                    *revision = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) if status.code == 410 => return Ok(false),
                WatchEvent::Error(status) => return Err(Error::OtherStatus(status.into())),
            };
            *revision = revision_of(&object).to_owned();
            let key = key(&object);
            self.apply(number(revision), &key, exists.then(|| (self.shape)(object)).flatten());
        }
        Ok(true)
    }

    fn apply(&self, revision: u64, key: &str, object: Option<T>) {
        let mut replaced = None;
        self.state.send_modify(|state| {
            // A fresh list has overtaken the watch.
            if revision != 0 && revision <= state.revision {
                return;
            }
            (state.revision, state.seen_at) = (revision, Utc::now());
            replaced = (state.objects.get(key) != object.as_ref()).then(|| match &object {
                Some(object) => state.objects.insert(key.to_owned(), object.clone()),
                None => state.objects.remove(key),
            });
        });
        match (replaced, object) {
            (Some(Some(before)), Some(after)) => (self.listener)(CacheChange::Edited(key, [&before, &after])),
            (Some(_), _) => (self.listener)(CacheChange::CameOrWent(key)),
            (None, _) => {}
        }
    }

    /// Also remembers whether an RBAC rule is missing.
    fn explain(&self, source: &Api, error: Error) -> WatchError {
        let error = WatchError::new(source, error);
        self.forbidden.send_replace(matches!(error, WatchError::Forbidden { .. }).then(|| error.to_string()));
        error
    }

    fn set_health(&self, health: Result<(), WatchError>, source: Option<Arc<Api>>) {
        // A status shows the message, so a new one is a change.
        let message = |health: &Result<(), WatchError>| health.as_ref().err().map(WatchError::to_string);
        let changed = self.state.borrow().health.as_ref().map(message) != Some(message(&health));
        if let (true, Err(cause)) = (changed, &health) {
            tracing::warn!(%cause, "a watch is failing");
        }
        self.state
            .send_modify(|state| (state.health, state.source, state.seen_at) = (Some(health), source, Utc::now()));
        if changed {
            (self.listener)(CacheChange::Any);
        }
    }
}

fn key(object: &Value) -> String {
    let (namespace, name) = crate::facts::identity(object);
    namespace.into_iter().chain(name).collect::<Vec<_>>().join("/")
}

/// Revisions of one resource are ordered as numbers.
fn number(revision: &str) -> u64 {
    revision.parse().unwrap_or(0)
}
