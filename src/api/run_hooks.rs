//! The parts of an `UpgradeRun` that hold its hooks and silences.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;
use super::{Hook, SilenceMatcher, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HookJournal {
    /// The upgrades whose hooks have begun and not ended.
    #[serde(skip_serializing_if = "is_default")]
    pub rounds: Vec<HookRound>,
    /// The hook that is running. No step starts meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub job: Option<HookJob>,
    /// A pre hook that stops the run until a person retries.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: Option<FailedHook>,
    /// The latest hooks that ended, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub ended: Vec<HookRecord>,
    /// How many hooks have started. It numbers their Jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub started: u32,
}

/// An upgrade's hooks are copied here, so that its post hooks outlive it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookRound {
    /// The upgrade, as Kind/name.
    pub upgrade: String,
    /// Pre until the post hooks are due.
    pub stage: HookStage,
    /// The pre hooks that are yet to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pre: Vec<Hook>,
    /// The post hooks that are yet to start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub post: Vec<Hook>,
}

/// Before an upgrade's steps, or after them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HookStage {
    Pre,
    Post,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookJob {
    /// The Job's name, in the controller's namespace.
    pub name: String,
    /// The upgrade, as Kind/name.
    pub upgrade: String,
    pub stage: HookStage,
    /// What it runs.
    pub hook: Hook,
    /// The Job has been seen, so it is never made again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub created: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedHook {
    /// The upgrade, as Kind/name.
    pub upgrade: String,
    /// What went wrong, and the way out.
    pub message: String,
    /// Hashes of the reset annotations that were already there. Any other is a retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_resets: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HookRecord {
    /// The upgrade, as Kind/name.
    pub upgrade: String,
    pub stage: HookStage,
    /// The hook's name.
    pub name: String,
    /// Its Job's name.
    pub job: String,
    /// When it ended.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub ended_at: Time,
    /// Why it failed, if it did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeldSilence {
    /// Ends the silence's comment in Alertmanager, by which it is found again.
    pub key: String,
    /// The upgrade, as Kind/name.
    pub upgrade: String,
    /// The alerts to silence: all must match.
    pub matchers: Vec<SilenceMatcher>,
    /// When its maxDuration is used up. Time for which it was released is added when it is held again.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Time,
    /// When its upgrade was last seen to stop working. Left out while a step or hook runs.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub idle_since: Option<Time>,
    /// When it was let go. Left out while it is held.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub released_at: Option<Time>,
    /// Why it could not be held, the first time that happened.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<String>,
}

impl HookJournal {
    pub fn round(&self, upgrade: &str) -> Option<&HookRound> {
        self.rounds.iter().find(|round| round.upgrade == upgrade)
    }

    /// Whether the run may not end yet.
    pub fn is_busy(&self) -> bool {
        !self.rounds.is_empty() || self.job.is_some() || self.failed.is_some()
    }
}

impl std::fmt::Display for HookStage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Pre { "pre" } else { "post" })
    }
}
