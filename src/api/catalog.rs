//! `ReleaseCatalog`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

/// Releases that upgrades pass through. It overrides the built-in catalog minor by minor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReleaseCatalogSpec {
    /// One entry for each Talos minor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub talos: Vec<TalosRelease>,
    /// One entry for each Kubernetes minor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubernetes: Vec<KubernetesRelease>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TalosRelease {
    /// The minor's latest patch, such as v1.11.6.
    pub latest: String,
    /// The Kubernetes minors that it supports.
    pub kubernetes: KubernetesRange,
    /// A control plane on an earlier patch of this minor goes to this one, before it goes to the next minor. Left
    /// out, that of the built-in catalog applies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub leave_from: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KubernetesRange {
    /// The oldest, such as "1.29".
    pub min: String,
    /// The newest, such as "1.34".
    pub max: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KubernetesRelease {
    /// The minor's latest patch, such as v1.33.7.
    pub latest: String,
}
