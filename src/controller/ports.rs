//! What the controller's logic needs of the world, in plain types, so that it can also run on a cluster in memory.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::model::notice::Notice;
use super::model::refresh::Refresh;
use super::model::subject::Subject;
use super::model::summary::Summary;
use super::model::view::View;
use crate::api::time::Time;
use crate::api::{HeldSilence, HookJob, Procedure, Progress, Run, Status};
use crate::evaluator::Evaluator;
use crate::execute::{self, Host, KubeError, NodeState, Outcome};
use crate::plan::Permit;

#[derive(Clone)]
pub struct World {
    pub store: Arc<dyn Store>,
    pub observer: Arc<dyn Observer>,
    pub announcers: Vec<Arc<dyn Announcer>>,
    pub published: Published,
    pub executor: Arc<dyn Executor>,
    /// Whatever evaluates the documents runs through this, and never under the journal's lock.
    pub evaluator: Evaluator,
    /// It plans and reports, and does nothing else.
    pub observing: bool,
}

/// What the leader leaves for the tasks beside it, none of which it waits for.
#[derive(Clone, Default)]
pub struct Published {
    /// None until this term's first decision.
    pub wanted: watch::Sender<Option<Wanted>>,
    pub summary: watch::Sender<Summary>,
}

/// What the stored journal asks for, apart from steps.
#[derive(Clone, PartialEq)]
pub struct Wanted {
    pub job: Option<HookJob>,
    pub silences: Vec<HeldSilence>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the object was changed by someone else")]
    Conflict,
    #[error("{0}")]
    NotFound(String),
    /// A write may or may not have been made.
    #[error("{0}")]
    Other(String),
}

#[derive(Debug, thiserror::Error)]
pub enum RefreshError {
    #[error("cannot read Node {node}: {error}")]
    Node { node: String, error: StoreError },
    /// With the name of the object whose latest change has not arrived.
    #[error("the watch is behind on {0}")]
    Behind(String),
    #[error(transparent)]
    Watch(Box<dyn std::error::Error + Send + Sync>),
}

/// What the controller writes, apart from a step's own changes.
#[tonic::async_trait]
pub trait Store: Send + Sync {
    /// The run with the highest number and its revision, never from a cache.
    async fn latest_run(&self) -> Result<Option<(Run, String)>, StoreError>;

    /// Replaces the run if it is still at `revision`, or with None creates it. Gives the new revision.
    async fn write_run(&self, run: &Run, revision: Option<&str>) -> Result<String, StoreError>;

    async fn delete_run(&self, number: u32) -> Result<(), StoreError>;

    /// The observer's next view has it.
    async fn write_status(&self, subject: &Subject, status: &Status) -> Result<(), StoreError>;
}

pub trait Announcer: Send + Sync {
    /// Tells people. It neither waits nor fails.
    fn announce(&self, notice: &Notice, about: &[&Subject]);
}

#[tonic::async_trait]
pub trait Observer: Send + Sync {
    /// The cluster as last seen, which may be stale.
    async fn view(&self) -> View;

    /// Makes later views at least as new as this call, in all that it names.
    async fn refresh(&self, refresh: &Refresh) -> Result<(), RefreshError>;

    /// These nodes may be silent, so only a `refresh` that names them waits for them.
    fn set_in_flight(&self, nodes: BTreeSet<String>);

    /// Resolves when the view may have changed since this last resolved.
    async fn changed(&self);

    /// Notified when this Node changes, for as long as the caller keeps it.
    fn follow(&self, node: &str) -> Arc<Notify>;

    fn now(&self) -> Time;
}

/// All that changes a node.
#[tonic::async_trait]
pub trait Executor: Send + Sync {
    /// As `execute::run`.
    async fn run(&self, permit: &Permit, procedure: &Procedure, progress: Progress, host: Arc<dyn Host>) -> Outcome;

    /// As `execute::marked`.
    async fn marked(&self, node: &str) -> Result<Option<NodeState>, KubeError>;

    /// Lifts our cordon and label, never another's. It fails if the Node has changed since it was read.
    async fn unmark(&self, node: &NodeState) -> Result<(), KubeError>;
}

#[tonic::async_trait]
impl Executor for execute::Clients {
    async fn run(&self, permit: &Permit, procedure: &Procedure, progress: Progress, host: Arc<dyn Host>) -> Outcome {
        let ports = execute::Ports { host, kubernetes: self.kubernetes.clone(), talos: self.talos.clone() };
        execute::run(permit, procedure, progress, &ports).await
    }

    async fn marked(&self, node: &str) -> Result<Option<NodeState>, KubeError> {
        execute::marked(&*self.kubernetes, node).await
    }

    async fn unmark(&self, node: &NodeState) -> Result<(), KubeError> {
        self.kubernetes.unmark(node).await
    }
}

pub trait LeaseStore {
    /// The Lease and its revision, never from a cache.
    fn read(&self) -> impl Future<Output = Result<Option<(LeaseRecord, String)>, StoreError>> + Send;

    /// As `Store::write_run`. Every write makes a new revision.
    fn write(
        &self,
        lease: &LeaseRecord,
        revision: Option<&str>,
    ) -> impl Future<Output = Result<String, StoreError>> + Send;
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeaseRecord {
    pub holder: Option<String>,
    pub duration: Duration,
    /// How often the holder has changed.
    pub transitions: i32,
}

/// Another cluster, which this one follows.
#[tonic::async_trait]
pub trait PeerReader: Send + Sync {
    /// Never from a cache.
    async fn read(&self) -> Result<PeerReading, PeerError>;

    /// By this cluster's clock.
    fn now(&self) -> Time;
}

pub struct PeerReading {
    /// None unless a controller holds one.
    pub lease: Option<PeerLease>,
    pub upgrades: Vec<Subject>,
}

pub struct PeerLease {
    /// It tells one cluster from another.
    pub uid: String,
    /// By that cluster's clock.
    pub renewed_at: Time,
    pub duration: Duration,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PeerError {
    #[error("its context in --peers-kubeconfig leads to this cluster itself. Correct that, or set --cluster-name")]
    Itself,
    #[error("{0}")]
    Unreadable(String),
}
