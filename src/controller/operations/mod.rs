//! What surrounds the steps: hooks, silences, notifications, metrics, the hold for tuppr, and observe mode.
//!
//! `hooks`, `silences` and `remarks` are pure, and are part of a decision or a status. `live` stands between the leader
//! and its ports: it makes the world match the stored journal, and adds what it sees to the next view.

mod alertmanager;
#[cfg(test)]
mod compatibility;
mod hooks;
mod jobs;
mod live;
mod metrics;
mod notify;
pub mod observe;
pub mod remarks;
mod server;
mod silences;
mod tuppr;
mod web;

use std::collections::BTreeMap;

pub use self::live::{Operations, Options};
use super::ports::View;
use crate::api::{HeldSilence, HookJob, OfUpgrade, document_id};
use crate::plan::{Plan, Wave};
use crate::policy::Upgrade;

/// The part of a view that no policy reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    pub observing: bool,
    /// The latest hook's Job, by name.
    pub job: Option<(String, JobState)>,
    /// By the silence's key. None without an Alertmanager.
    pub silence_troubles: Option<BTreeMap<String, String>>,
    /// Why tuppr holds every start.
    pub tuppr: Option<Tuppr>,
    /// Why each read that the plan needs is forbidden, with the RBAC rule that would mend it.
    pub missing_grants: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobState {
    Running,
    Succeeded,
    Failed(String),
    /// It cannot be made or read at present.
    Trouble(String),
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

impl Surroundings {
    fn state_of(&self, job: &HookJob) -> Option<&JobState> {
        self.job.as_ref().filter(|(name, _)| *name == job.name).map(|(_, state)| state)
    }

    fn trouble_of(&self, silence: &HeldSilence) -> Option<&str> {
        match &self.silence_troubles {
            Some(troubles) => troubles.get(&silence.key).map(String::as_str),
            None => Some(remarks::NO_ALERTMANAGER),
        }
    }
}

fn id_of(upgrade: &Upgrade) -> String {
    document_id(upgrade.kind(), &upgrade.name)
}

/// None if it is deleted, or the documents do not compile.
fn find_upgrade<'a>(view: &'a View, id: &str) -> Option<&'a Upgrade> {
    view.program.iter().flat_map(|program| &program.upgrades).find(|upgrade| id_of(upgrade) == id)
}

fn is_suspended(view: &View, id: &str) -> bool {
    find_upgrade(view, id).is_some_and(|upgrade| upgrade.suspension.is_some())
}

/// The first wave that has a step of the upgrade.
fn next_wave<'a>(plan: &'a Plan, id: &str) -> Option<&'a Wave> {
    plan.waves.iter().find(|wave| wave.steps.iter().any(|step| step.upgrade_id() == id))
}
