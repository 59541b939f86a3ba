//! Objects kept current by list and watch.
//!
//! kube's own watcher does not say when it has recovered, nor how far it has come. Both are needed here: a failing
//! watch is an unknown fact, and a decision waits until the cache has caught up with a fresh read.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::Value;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::client::{Requests, in_time, revision_of};
use super::source::{Locator, Source};
use crate::collect::read_page;
use crate::controller::ports::StoreError;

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
    shared: Arc<Shared<T>>,
    _watching: DropGuard,
}

pub enum Change<'a, T> {
    /// The object with this key was one thing, and is another.
    Edited(&'a str, [&'a T; 2]),
    CameOrWent(&'a str),
    /// Any may have changed.
    Any,
}

type Listener<T> = Box<dyn Fn(Change<'_, T>) + Send + Sync>;

struct Shared<T> {
    requests: Requests,
    locator: Locator,
    /// Makes what is kept of an object. None leaves it out.
    shape: Box<dyn Fn(Value) -> Option<T> + Send + Sync>,
    listener: Listener<T>,
    state: watch::Sender<State<T>>,
    /// When the latest list was asked for. One runs at a time.
    listed: Mutex<Option<Instant>>,
    restart: Notify,
    /// The latest failure, if an RBAC rule would mend it.
    forbidden: watch::Sender<Option<String>>,
}

struct State<T> {
    /// By name, or namespace/name.
    objects: BTreeMap<String, T>,
    /// The objects are as they were at this revision. 0 if the server's revisions are not numbers.
    revision: u64,
    /// None until the first attempt has ended.
    health: Option<Result<(), String>>,
    source: Option<Arc<Source>>,
}

impl<T: Clone + PartialEq + Send + Sync + 'static> Cache<T> {
    pub fn start(
        requests: &Requests,
        locator: Locator,
        listener: impl Fn(Change<'_, T>) + Send + Sync + 'static,
        shape: impl Fn(Value) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        let shared = Arc::new(Shared {
            requests: requests.clone(),
            locator,
            shape: Box::new(shape),
            listener: Box::new(listener),
            state: watch::Sender::new(State { objects: BTreeMap::new(), revision: 0, health: None, source: None }),
            listed: Mutex::default(),
            restart: Notify::new(),
            forbidden: watch::Sender::default(),
        });
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(shared.clone().keep_current()));
        Self { shared, _watching: stop.drop_guard() }
    }

    /// The objects as last seen, and why they may be out of date.
    pub async fn read(&self) -> (Vec<T>, Result<(), String>) {
        self.shared.state.subscribe().wait_for(|state| state.health.is_some()).await.ok();
        let state = self.shared.state.borrow();
        (state.objects.values().cloned().collect(), state.health.clone().unwrap_or(Ok(())))
    }

    pub fn missing_grant(&self) -> Option<String> {
        self.shared.forbidden.borrow().clone()
    }

    /// Lists again. A watch that is failing is left to do that, since it makes the objects unknown anyway.
    pub async fn refresh(&self) -> Result<(), String> {
        let source = self.shared.state.borrow().source.clone();
        let Some(source) = source else { return Ok(()) };
        self.shared.list(&source, false).await.map(drop).map_err(|error| self.shared.explain(&source, &error))
    }

    /// A list of more than a page would make each step cost more in a larger cluster, so that is left to its watch.
    pub async fn refresh_if_small(&self) -> Result<(), String> {
        let small = self.shared.state.borrow().objects.len() <= PAGE as usize;
        if small { self.refresh().await } else { Ok(()) }
    }

    /// Waits until the cache is as new as an object that was read past it. None: `key` was found not to exist.
    pub async fn catch_up(&self, key: &str, object: Option<&Value>) -> Result<(), String> {
        let revision = object.map(|object| number(revision_of(object)));
        let caught_up = |state: &State<T>| match revision {
            Some(revision) => state.revision >= revision,
            None => !state.objects.contains_key(key),
        };
        let mut state = self.shared.state.subscribe();
        if timeout(LAG, state.wait_for(caught_up)).await.is_ok() {
            return Ok(());
        }
        self.shared.restart.notify_waiters();
        let ended = state.wait_for(|state| caught_up(state) || matches!(state.health, Some(Err(_))));
        timeout(RELIST, ended).await.map(drop).map_err(|_| format!("the watch is behind on {key}"))
    }
}

impl<T: Clone + PartialEq> Shared<T> {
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
    async fn list_and_watch(&self) -> Result<(), String> {
        let source = Arc::new(
            self.locator.locate(&self.requests).await.inspect_err(|_| drop(self.forbidden.send_replace(None)))?,
        );
        let mut revision = self.list(&source, true).await.map_err(|error| self.explain(&source, &error))?;
        let mut restart = pin!(self.restart.notified());
        loop {
            let began = Instant::now();
            tokio::select! {
                watched = self.watch(&source, &mut revision) => match watched {
                    Ok(true) => tokio::time::sleep_until(began + FIRST_BACKOFF).await,
                    Ok(false) => return Ok(()),
                    Err(error) => return Err(self.explain(&source, &error)),
                },
                () = &mut restart => return Ok(()),
            }
        }
    }

    /// `anew`: no watch is running, so the list stands even if the server has gone back to an older revision.
    async fn list(&self, source: &Source, anew: bool) -> Result<String, StoreError> {
        let wanted = Instant::now();
        let mut listed = self.listed.lock().await;
        if !anew && listed.is_some_and(|asked| asked > wanted) {
            return Ok(String::new());
        }
        let asked = Instant::now();
        let mut params = ListParams::default().limit(PAGE);
        (params.label_selector, params.field_selector) = (source.labels.clone(), source.fields.clone());
        let mut objects = BTreeMap::new();
        let revision = loop {
            let page = in_time(self.requests.0.request_text(source.list(&params)?)).await?;
            let end = read_page(&page, |object| {
                let key = key(&object);
                let Some(new) = (self.shape)(object) else { return };
                // Sharing what has not changed keeps a new list from doubling the memory.
                let old = self.state.borrow().objects.get(&key).filter(|&old| *old == new).cloned();
                objects.insert(key, old.unwrap_or(new));
            })?;
            if end.next.is_empty() {
                break end.revision;
            }
            params.continue_token = Some(end.next);
        };
        let mut changed = false;
        self.state.send_modify(|state| {
            if anew || number(&revision) >= state.revision {
                changed = state.objects != objects;
                (state.objects, state.revision) = (objects, number(&revision));
            }
        });
        *listed = Some(asked);
        if changed {
            (self.listener)(Change::Any);
        }
        Ok(revision)
    }

    /// False if the server no longer has `revision`.
    async fn watch(&self, source: &Arc<Source>, revision: &mut String) -> Result<bool, StoreError> {
        let mut params = WatchParams::default().timeout(WATCH_SECONDS);
        (params.label_selector, params.field_selector) = (source.labels.clone(), source.fields.clone());
        let events = in_time(self.requests.0.request_events::<Value>(source.watch(&params, revision)?)).await?;
        self.forbidden.send_replace(None);
        self.set_health(Ok(()), Some(source.clone()));
        let mut events = pin!(events);
        let silent = |_| StoreError::Other("the API server has fallen silent".to_owned());
        while let Some(event) = timeout(SILENCE, events.next()).await.map_err(silent)? {
            let (object, exists) = match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
                WatchEvent::Deleted(object) => (object, false),
                WatchEvent::Bookmark(bookmark) => {
                    *revision = bookmark.metadata.resource_version;
                    continue;
                }
                WatchEvent::Error(status) if status.code == 410 => return Ok(false),
                WatchEvent::Error(status) => return Err(StoreError::Other(status.message)),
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
            state.revision = revision;
            replaced = (state.objects.get(key) != object.as_ref()).then(|| match &object {
                Some(object) => state.objects.insert(key.to_owned(), object.clone()),
                None => state.objects.remove(key),
            });
        });
        match (replaced, object) {
            (Some(Some(before)), Some(after)) => (self.listener)(Change::Edited(key, [&before, &after])),
            (Some(_), _) => (self.listener)(Change::CameOrWent(key)),
            (None, _) => {}
        }
    }

    fn explain(&self, source: &Source, error: &StoreError) -> String {
        let cause = source.explain(error);
        self.forbidden.send_replace(matches!(error, StoreError::Forbidden(_)).then(|| cause.clone()));
        cause
    }

    fn set_health(&self, health: Result<(), String>, source: Option<Arc<Source>>) {
        let changed = self.state.borrow().health.as_ref() != Some(&health);
        if let (true, Err(cause)) = (changed, &health) {
            tracing::warn!(cause, "a watch is failing");
        }
        self.state.send_modify(|state| (state.health, state.source) = (Some(health), source));
        if changed {
            (self.listener)(Change::Any);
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
