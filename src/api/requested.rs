//! When the controller first saw each target.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestedTarget {
    /// A version, a new image or a reboot, written as the annotation talgate.dev/approved would name it, such as v1.13.9.
    pub target: String,
    /// When the controller first saw it.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpgradeRequests {
    /// TalosUpgrade or KubernetesUpgrade.
    pub kind: String,
    /// The upgrade's name.
    pub name: String,
    /// As its status has them.
    pub targets: Vec<RequestedTarget>,
}
