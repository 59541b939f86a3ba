//! `Fleet`: the clusters that a repository has.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{StringMap, is_default};

/// Where a repository keeps its `Fleet`.
pub const FLEET_FILE: &str = "talgate.yaml";

/// The clusters of a repository. It lives in talgate.yaml, and is never applied to a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FleetSpec {
    /// Each name once. Paths are relative to this file, and stay inside the repository.
    pub clusters: Vec<FleetCluster>,
}

/// One cluster. Exactly one of flux, kustomize and paths says where its documents are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FleetCluster {
    /// What reports and --cluster call it.
    pub name: String,
    /// What --group selects it by, such as production.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The folder that the cluster's Flux is bootstrapped on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flux: Option<String>,
    /// A folder that kustomize builds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kustomize: Option<String>,
    /// Files and folders that are read as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paths: Vec<String>,
    /// Globs for what to leave out of paths.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<String>,
    /// Values for the ${NAME} that Git does not hold. They win over varFiles.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: StringMap,
    /// Env files or ConfigMaps with more of them. A later file wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub var_files: Vec<String>,
    /// A snapshot, Nodes from kubectl, a talconfig.yaml or a topf.yaml.
    #[serde(default, skip_serializing_if = "is_default")]
    pub facts: Option<String>,
    /// The kubeconfig's context. It is read if there is no facts, or with --live.
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: Option<String>,
    /// The talosconfig's context. Default: its current one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub talos_context: Option<String>,
}

/// For a message.
pub const CLUSTER_NAME_RULE: &str = "use up to 63 letters, digits, `.`, `_` and `-`, starting with a letter or digit";

/// Names go into commands that people paste, and into names of files.
pub fn is_cluster_name(name: &str) -> bool {
    name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
