//! The status of upgrades, policies and catalogs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;
use super::{Goal, Reached, RequestedTarget, StepKind, StringMap, Version, is_default};

/// What the controller last saw. A catalog has only `observedGeneration` and `conditions`, and a policy
/// also the `warnings` of its audits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation that this describes; -1 until a controller has seen the object.
    pub observed_generation: i64,
    /// Ready, Reconciling and Stalled, all with one reason and message.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
    /// How far the upgrade has come.
    #[serde(skip_serializing_if = "is_default")]
    pub progress: Option<UpgradeProgress>,
    /// The first of its steps in flight.
    #[serde(skip_serializing_if = "is_default")]
    pub in_flight: Vec<ActiveStep>,
    /// The first of the rules that hold it.
    #[serde(skip_serializing_if = "is_default")]
    pub holds: Vec<Hold>,
    /// The first of the rules that warn, in the order of their ids. They hold nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<Warning>,
    /// When the controller first saw each of its present targets. Rules read it as step.requestedAt.
    #[serde(skip_serializing_if = "is_default")]
    pub requested: Vec<RequestedTarget>,
    /// The last ten versions that all the nodes under upgrades of its kind have run. Clusters that follow this one read it.
    #[serde(skip_serializing_if = "is_default")]
    pub reached: Vec<Reached>,
    /// The name of the UpgradeRun that is open.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<String>,
    /// The value of the annotation talgate.dev/approved that covers its schematic and reboot too.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// Ready, Reconciling or Stalled.
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    pub status: String,
    /// One word that alerts and scripts can rely on.
    pub reason: String,
    /// What is going on, and the way out.
    pub message: String,
    /// The generation that this describes.
    pub observed_generation: i64,
    /// When `status` last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeProgress {
    /// How many nodes it selects.
    pub selected: u32,
    /// How many of those have been seen at their target.
    pub at_target: u32,
    /// Both, as 3/5.
    pub nodes: String,
    /// Its steps in flight and to come. Left out while there is no way to the target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_left: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ActiveStep {
    /// The node's name.
    pub node: String,
    /// What moves.
    pub kind: StepKind,
    /// Why. Default: for the version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goal: Goal,
    /// The version after the step.
    pub to: Version,
    /// What it is doing, or waiting for.
    pub doing: String,
    /// When it got its permit.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The rule's id.
    pub rule: String,
    /// Deny, Unknown, Wait or Skip.
    pub effect: String,
    /// Why, and the way out.
    pub message: String,
    /// The object and field that state the rule.
    pub source: String,
    /// The first of the nodes that it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes: Vec<String>,
    /// How many nodes it holds.
    pub node_count: u32,
    /// The values that the rule read, for one of the nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Option<Seen>,
    /// Since when it has held the upgrade.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Time,
    /// When it lets go, if that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Warning {
    /// The rule's id.
    pub rule: String,
    /// What it says. If that differs between nodes, one of its messages.
    pub message: String,
    /// The object and field that state the rule.
    pub source: String,
    /// The first of the nodes that it warns of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes: Vec<String>,
    /// How many nodes it warns of; 0 if it is about a document.
    pub node_count: u32,
    /// The values that the rule read, for one of the nodes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seen: Option<Seen>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seen {
    /// The node's name.
    pub node: String,
    /// Each value, by the expression that reads it.
    pub values: StringMap,
}

/// The `reason` of the conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Every selected node has been seen at its target.
    UpToDate,
    Running,
    Waiting,
    Suspended,
    /// All that remains is skipped.
    Skipped,
    Unknown,
    Denied,
    Failed,
    HealthCheckTimeout,
    /// A document does not compile.
    Invalid,
    NoCredential,
    /// Something cannot be read or made for want of an RBAC rule.
    MissingGrant,
    /// A pre hook stops the run.
    HookFailed,
    TupprInProgress,
    /// A step would start, if the controller did more than observe.
    Observing,
    /// An upgrade that only a finalizer keeps.
    Deleted,
    /// A policy or catalog that is in use.
    Active,
    /// A policy or catalog, while there is no upgrade.
    Idle,
}

impl Reason {
    /// The statuses of Ready, Reconciling and Stalled.
    pub fn conditions(self) -> [(&'static str, &'static str); 3] {
        let (ready, reconciling, stalled) = match self {
            Self::UpToDate | Self::Active | Self::Idle => ("True", "False", "False"),
            Self::Running | Self::Waiting | Self::TupprInProgress => ("False", "True", "False"),
            Self::Suspended | Self::Skipped | Self::Observing | Self::Deleted => ("False", "False", "False"),
            Self::Unknown => ("Unknown", "True", "False"),
            Self::MissingGrant => ("Unknown", "False", "True"),
            Self::HookFailed
            | Self::Denied
            | Self::Failed
            | Self::HealthCheckTimeout
            | Self::Invalid
            | Self::NoCredential => ("False", "False", "True"),
        };
        [("Ready", ready), ("Reconciling", reconciling), ("Stalled", stalled)]
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    pub fn reason(&self) -> Option<&str> {
        self.condition("Ready").map(|ready| ready.reason.as_str())
    }
}
