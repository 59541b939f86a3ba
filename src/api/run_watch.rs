//! What the journal keeps of a stage's `require`: how much of a soak was watched, and a halt.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;
use super::{Halt, is_default};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Watched {
    /// The time from the soak's start until this has been soaked.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Time,
    /// The time since then does not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HaltRecord {
    /// Which stage, and why.
    pub halt: Halt,
    /// When it stopped the run.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Time,
    /// Hashes of the reset annotations that were already there. Any other is a retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_resets: BTreeSet<String>,
}
