//! How far a step in flight has come. It is written before each call that changes the node, so that whoever takes the
//! step over knows what may have happened.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ProtectedWait, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// What the step is doing.
    pub phase: Phase,
    /// What it waits for, for people to read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting_for: Option<String>,
    /// Set while a check refuses a step that can no longer be withdrawn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_by: Option<HeldBy>,
    /// The node's boot id before the install.
    #[serde(default, skip_serializing_if = "is_default")]
    pub boot_id: Option<String>,
    /// Whether talgate cordoned the node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cordoned: bool,
    /// What is known of the call that installs or patches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub call: Call,
    /// The step was retried after its target was taken back. It only checks that the node would not boot its version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unwanted: bool,
    /// The time used of the present timeout. Time without the API server or the Lease does not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent_seconds: u32,
    /// Set while protected pods keep the step waiting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected_pods: Option<ProtectedWait>,
    /// Why the step failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldBy {
    /// The rule's id.
    pub rule: String,
    /// Deny, Unknown, Wait or Skip.
    pub effect: String,
    /// Why, and the way out.
    pub message: String,
    /// The object and field that state the rule.
    pub source: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pulling,
    Draining,
    Checking,
    Installing,
    Installed,
    Rebooting,
    Patching,
    Verifying,
    MovingFollowers,
    SyncingManifests,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Call {
    #[default]
    NotMade,
    // Its reply has not been seen.
    Intended,
    // The node has been seen to act on it.
    Confirmed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// A stable name for what went wrong.
    pub reason: FailureReason,
    /// What went wrong, and the way out.
    pub message: String,
    /// The node may hold an install that it has not booted. Any reboot would start it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unbooted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailureReason {
    NodeGone,
    UnexpectedVersion,
    StageUnsupported,
    PullFailed,
    DrainTimedOut,
    VolumesAttached,
    UpgradeRefused,
    InstallFailed,
    QuorumAtRisk,
    RolledBack,
    InstallUnconfirmed,
    ConfigPending,
    ConfigUnpatchable,
    ConfigRefused,
    ComponentUnhealthy,
    ManifestsFailed,
    TimedOut,
    WithdrawnTwice,
    OtherBootEntry,
}

impl Progress {
    /// The phase and what it waits for, for people.
    pub fn doing(&self) -> String {
        match &self.waiting_for {
            Some(what) => format!("{}: waiting for {what}", self.phase),
            None => self.phase.to_string(),
        }
    }

    /// Where a failed step goes on when a person retries it. `None`: it is planned anew, from the facts.
    ///
    /// A step with an unbooted install must go on, because a second install would overwrite the fallback. So must one
    /// that has begun on the followers, because the facts do not show whether the manifests were applied. So must
    /// one whose node may have `arrived` at the new version without being seen healthy, or it would count as up to date.
    pub fn retried(&self, arrived: bool) -> Option<Self> {
        let failure = self.failure.as_ref().filter(|failure| failure.reason != FailureReason::NodeGone)?;
        let phase = match self.phase {
            phase @ (Phase::MovingFollowers | Phase::SyncingManifests) => phase,
            phase if failure.unbooted => phase,
            _ if arrived && self.may_boot_another() => Phase::Verifying,
            _ => return None,
        };
        Some(Self { phase, unwanted: false, ..self.without_failure() })
    }

    /// The same for a Talos step whose version is no longer asked for. It must not boot that, and its node must not
    /// count as up to date while the next reboot would.
    pub fn retried_unwanted(&self) -> Option<Self> {
        let failure = self.failure.as_ref().filter(|failure| failure.reason != FailureReason::NodeGone);
        failure.filter(|_| self.may_boot_another()).map(|_| Self { unwanted: true, ..self.without_failure() })
    }

    /// Whether a failed Talos step may have left a default boot entry other than the version that it started from.
    pub fn may_boot_another(&self) -> bool {
        let shows = |failure: &Failure| failure.unbooted || failure.reason == FailureReason::OtherBootEntry;
        self.unwanted || self.phase == Phase::Verifying || self.failure.as_ref().is_some_and(shows)
    }

    fn without_failure(&self) -> Self {
        Self { failure: None, waiting_for: None, held_by: None, spent_seconds: 0, ..self.clone() }
    }
}

impl Phase {
    /// Whether the intent of a call is in the journal, and its reply is not.
    pub fn awaits_reply(self) -> bool {
        matches!(self, Self::Installing | Self::Rebooting | Self::Patching)
    }
}

impl std::fmt::Display for Phase {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

impl std::fmt::Display for FailureReason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
