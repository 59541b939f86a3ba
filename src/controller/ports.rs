//! What the controller's logic needs of the world, in plain types, so that it can also run on a cluster in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::notice::Notice;
use super::operations::Surroundings;
use crate::api::time::Time;
use crate::api::{ClusterFacts, OfUpgrade, Run, Status, document_id, is_upgrade_kind};
use crate::evaluator::Evaluator;
use crate::execute;
use crate::plan::Plan;
use crate::policy::Program;

/// For people: it is followed by the rule that would mend a cause.
pub const ADD_GRANT: &str = "add the RBAC rule";

pub const RUN: &str = "UpgradeRun";

#[derive(Clone)]
pub struct World {
    pub store: Arc<dyn Store>,
    pub observer: Arc<dyn Observer>,
    pub kubernetes: Arc<dyn execute::Kubernetes>,
    pub talos: Arc<dyn execute::Talos>,
    /// Whatever evaluates the documents runs through this, and never under the journal's lock.
    pub evaluator: Evaluator,
    /// It plans and reports, and does nothing else.
    pub observing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("the object was changed by someone else")]
    Conflict,
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
    /// A write may or may not have been made.
    #[error("{0}")]
    Other(String),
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

    /// Tells people. It neither waits nor fails.
    fn announce(&self, notice: &Notice, about: &[&Subject]);

    /// The stored journal after a decision, whose hook and silences are to be carried out. It neither waits nor fails.
    fn decided(&self, _run: &Run) {}

    /// The plan of that decision, for the metrics.
    fn planned(&self, _plan: &Plan) {}
}

#[tonic::async_trait]
pub trait Observer: Send + Sync {
    /// The cluster as last seen, which may be stale.
    async fn view(&self) -> View;

    /// Makes later views at least as new as this call: in the documents, these nodes and the control planes.
    async fn refresh(&self, nodes: &BTreeSet<String>) -> Result<(), String>;

    /// These nodes may be silent, so only a `refresh` that names them waits for them.
    fn set_in_flight(&self, nodes: BTreeSet<String>);

    /// Resolves when the view may have changed since this last resolved.
    async fn changed(&self);

    /// Notified when this Node changes, for as long as the caller keeps it.
    fn follow(&self, node: &str) -> Arc<Notify>;

    fn now(&self) -> Time;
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

/// The compiled documents, or all that is wrong with them.
pub type ProgramOrMistakes = Result<Arc<Program>, Arc<[Mistake]>>;

#[derive(Clone)]
pub struct View {
    /// The documents, and the latest run.
    pub subjects: Vec<Subject>,
    pub program: ProgramOrMistakes,
    /// Without `run`, which comes from the journal.
    pub facts: ClusterFacts,
    /// When each ready node became so.
    pub ready_since: BTreeMap<String, Time>,
    /// The numbers of the stored runs.
    pub runs: BTreeSet<u32>,
    /// Why the documents or the Nodes cannot be read. Nothing else in the view can then be trusted.
    pub blind: Option<String>,
    /// What is wrong with the Talos credential.
    pub no_credential: Option<String>,
    pub surroundings: Surroundings,
}

/// A document in the cluster, whether or not it compiles, or an UpgradeRun.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub kind: &'static str,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    /// As `StoredDocument::gone`.
    pub gone: bool,
    /// Hashes of its reset annotations, each with the document's identity.
    pub resets: BTreeSet<String>,
    pub status: Status,
}

#[derive(Clone, Debug)]
pub struct Mistake {
    /// `Kind/name`, or empty if it is in no one document.
    pub document: String,
    pub message: String,
}

impl View {
    /// Whether no document has changed between this view and one that gave `program`.
    pub fn still_has(&self, program: &ProgramOrMistakes) -> bool {
        match (&self.program, program) {
            (Ok(now), Ok(then)) => Arc::ptr_eq(now, then),
            (now, then) => now.is_err() && then.is_err(),
        }
    }
}

impl Subject {
    /// One that is gone is none.
    pub fn is_upgrade(&self) -> bool {
        is_upgrade_kind(self.kind) && !self.gone
    }

    pub fn is_run(&self) -> bool {
        self.kind == RUN
    }

    pub fn id(&self) -> String {
        document_id(self.kind, &self.name)
    }

    pub fn owns(&self, step: &(impl OfUpgrade + ?Sized)) -> bool {
        step.upgrade() == (self.kind, self.name.as_str())
    }
}

/// The upgrade `Kind/name`, unless it has been deleted.
pub fn upgrade_by_id<'a>(subjects: &'a [Subject], id: &str) -> Option<&'a Subject> {
    subjects.iter().find(|subject| subject.is_upgrade() && subject.id() == id)
}
