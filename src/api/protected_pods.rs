//! A policy's `protectedPods`, and a step's wait for them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;
use super::{LabelSelector, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ProtectedPods {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// Default: every namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Only pods with these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: Option<LabelSelector>,
    /// How long a step waits for them to end. It is then withdrawn, and other nodes go first. Default: 24h.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProtectedWait {
    /// The id of the protected pods.
    pub rule: String,
    /// When the step began to wait.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Time,
}
