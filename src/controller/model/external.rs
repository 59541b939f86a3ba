//! What the controller knows beside the cluster: of hooks, silences, tuppr and its own rights.

use std::collections::BTreeMap;

use crate::api::time::Time;
use crate::api::{HeldSilence, HookJob};

/// The part of a view that no policy reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExternalState {
    pub observing: bool,
    /// The latest hook's Job, by name.
    pub job: Option<(String, JobState)>,
    /// By the silence's key. None without an Alertmanager.
    pub silence_errors: Option<BTreeMap<String, String>>,
    /// Why tuppr holds every start.
    pub tuppr: Option<Tuppr>,
    /// Why each read that the plan needs is forbidden, with the RBAC rule that would mend it.
    pub missing_grants: Vec<String>,
    /// Since when the leader has decided without a break. Only its own views say.
    pub watching_since: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobState {
    Running,
    Succeeded,
    Failed(String),
    /// It cannot be made or read at present.
    Unavailable(String),
    /// Likewise, until an RBAC rule is added.
    Forbidden(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tuppr {
    /// The name of its upgrade.
    InProgress(String),
    Unknown(String),
    /// Unknown until an RBAC rule is added.
    Forbidden(String),
}

impl ExternalState {
    pub fn state_of(&self, job: &HookJob) -> Option<&JobState> {
        self.job.as_ref().filter(|(name, _)| *name == job.name).map(|(_, state)| state)
    }

    pub fn error_of(&self, silence: &HeldSilence) -> Option<&str> {
        match &self.silence_errors {
            Some(errors) => errors.get(&silence.key).map(String::as_str),
            None => Some(NO_ALERTMANAGER),
        }
    }
}

pub const NO_ALERTMANAGER: &str = "the controller has no --alertmanager-url";
