//! Promotion: a policy's `follows`, and the evidence that one cluster gives another.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;
use super::{StepKind, Version, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Follow {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// CEL: which of the steps that raise a version wait. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: Option<String>,
    /// Their names, as the fleet and the peers' kubeconfig have them. A cluster never waits for itself.
    pub clusters: Vec<String>,
    /// How long each must have run the step's target, such as 3d. Default: it need only have reached it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soak: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeKind {
    TalosUpgrade,
    KubernetesUpgrade,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reached {
    /// The kind of the upgrades.
    pub kind: UpgradeKind,
    /// What all the nodes that they select have run.
    pub version: Version,
    /// When the last of them was seen to run it.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Time,
    /// When the first of them moved on. Left out while it lasts.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub until: Option<Time>,
}

/// The other clusters, as far as a plan knows of them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peers {
    /// The name of the cluster that is planned.
    pub own_name: Option<String>,
    /// By name. Any other is absent.
    pub evidence: BTreeMap<String, Arc<Evidence>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// By the clock of the cluster that is planned. In a fleet's plan, some are yet to come.
    pub reached: Vec<Reached>,
    /// Why nothing can be told of a kind.
    pub unknown: BTreeMap<UpgradeKind, String>,
    /// A sentence on why there is no more, for the message of a hold.
    pub remark: Option<String>,
}

impl Evidence {
    pub fn unknown(cause: impl std::fmt::Display) -> Self {
        Self { unknown: UpgradeKind::ALL.map(|kind| (kind, cause.to_string())).into(), ..Self::default() }
    }

    /// Of a cluster that gives no credit.
    pub fn none(remark: String) -> Self {
        Self { remark: Some(remark), ..Self::default() }
    }
}

impl UpgradeKind {
    pub const ALL: [Self; 2] = [Self::TalosUpgrade, Self::KubernetesUpgrade];

    pub fn of(step: StepKind) -> Self {
        match step {
            StepKind::Talos => Self::TalosUpgrade,
            StepKind::ControlPlane | StepKind::Kubelet => Self::KubernetesUpgrade,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::TalosUpgrade => "TalosUpgrade",
            Self::KubernetesUpgrade => "KubernetesUpgrade",
        }
    }

    /// Talos or Kubernetes.
    pub fn product(self) -> &'static str {
        self.name().trim_end_matches("Upgrade")
    }
}
