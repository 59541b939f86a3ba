//! What the planner needs to know of a run that is under way.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;
use super::{Fact, Goal, Minor, StringMap, UpgradeRequests, Version, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunFacts {
    /// The pass that has begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pass: Option<OpenPass>,
    /// etcd's leader when the run began. It goes last in every pass, as the plan showed, whoever leads by then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub etcd_leader: Option<String>,
    /// Steps that have started and not ended. Each keeps its slot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_flight: Vec<StepInFlight>,
    /// Steps that stop the run until a person retries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: Vec<FailedStep>,
    /// A stage whose `require` stops the run until a person retries, or sets another target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub halted: Option<Halt>,
    /// Stages whose nodes are soaking, or have soaked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soaks: Vec<Soak>,
    /// Nodes that a budget still counts after their step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cooldowns: Vec<Cooldown>,
    /// Each node's latest step of each kind, after which an edited policy may ask for a soak or cooldown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished: Vec<FinishedStep>,
    /// Nodes whose step has been withdrawn again and again, and waits before it is tried once more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoffs: Vec<Backoff>,
    /// When talgate rebooted the nodes whose own clock says otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "StringMap")]
    pub reboots: BTreeMap<String, Time>,
    /// Nodes whose step was withdrawn while it waited for protected pods. They go last in their stage, in this order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub busy: Vec<String>,
    /// Steps of this run and earlier ones that are done or have failed, for limits to count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started: Vec<PastSteps>,
    /// When the controller first saw the upgrades' targets. Any other is requested at the time of the plan.
    #[serde(default, skip_serializing_if = "Fact::is_absent")]
    pub requested: Fact<Vec<UpgradeRequests>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum StepKind {
    Talos,
    ControlPlane,
    Kubelet,
}

impl StepKind {
    /// In the order in which passes are tried.
    pub const ALL: [Self; 3] = [Self::Talos, Self::ControlPlane, Self::Kubelet];

    pub fn reboots(self) -> bool {
        match self {
            Self::Talos => true,
            Self::ControlPlane | Self::Kubelet => false,
        }
    }
}

/// Identifies a pass. Its nodes follow from the facts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OpenPass {
    /// What it moves.
    pub kind: StepKind,
    /// The highest version that it moves a node to.
    pub to: Version,
    /// Only kubelets of this minor move.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<Minor>,
    /// Only kubelets whose minor would rise move.
    #[serde(default, skip_serializing_if = "is_default")]
    pub later_minor_only: bool,
    /// A hash of the targets, selectors, policies and catalog that chose the pass. Others choose anew.
    pub inputs: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StepInFlight {
    /// The node's name.
    pub node: String,
    /// What moves.
    pub kind: StepKind,
    /// Why. Default: for the version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goal: Goal,
    /// The version before the step.
    pub from: Version,
    /// The version after it.
    pub to: Version,
    /// The schematic that the node must come back with, if `talos.schematic` asks for one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schematic: Option<String>,
    /// The Kubelet step that is to follow under the same cordon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub then: Option<NextStep>,
    /// It follows a Talos step under the same cordon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub already_drained: bool,
    /// The API server was already at `to`, and `from` is the followers' version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub followers_only: bool,
    /// The version of a control plane's API server, which is silent while this step moves something else.
    #[serde(default, skip_serializing_if = "is_default")]
    pub api_server: Option<Version>,
    /// The upgrade's name.
    pub upgrade: String,
    /// The id of the node's stage, unless that is one of the two built-in ones.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: Option<String>,
    /// When the step got its permit.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_at: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailedStep {
    /// The node's name.
    pub node: String,
    /// What was to move. Default: it may have been anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: Option<StepKind>,
    /// What went wrong, and what to do.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Soak {
    /// The stage's id.
    pub stage: String,
    /// When the soak ends.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Time,
    /// When it began. With this, its length comes from the policy, and `until` is not read.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub since: Option<Time>,
    /// What is soaking. Default: it may be anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub of: Option<SoakedVersion>,
    /// It does not count at present, because the stage's `require` is not seen to hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SoakedVersion {
    /// What the stage's steps moved.
    pub kind: StepKind,
    /// The version that they moved it to.
    pub version: Version,
    /// The target that they were on the way to.
    pub target: Version,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Backoff {
    /// The node's name.
    pub node: String,
    /// How many times in a row its step has been withdrawn.
    pub withdrawals: u32,
    /// The id of the rule that last withdrew it.
    pub rule: String,
    /// When it may be tried again.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Cooldown {
    /// The budget's id.
    pub budget: String,
    /// The node's name.
    pub node: String,
    /// When the cooldown ends.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub until: Time,
    /// When it began. With this, its length comes from the policy, and `until` is not read.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub since: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FinishedStep {
    /// The node's name.
    pub node: String,
    /// What moved.
    pub kind: StepKind,
    /// Why. Default: for the version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goal: Goal,
    /// The version before the step.
    pub from: Version,
    /// The version after it.
    pub to: Version,
    /// When the step got its permit.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_at: Time,
    /// From when a cooldown counts. Default: none can follow any more.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub cools_since: Option<Time>,
    /// The same for a soak.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub soaks_since: Option<Time>,
    /// A hash of the policies of its pass and every later one. For those, `soaks` and `cooldowns` are complete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policies: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NextStep {
    /// The kubelet's version after it.
    pub to: Version,
    /// The KubernetesUpgrade's name.
    pub upgrade: String,
}

/// Steps that differ only in their node and their time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PastSteps {
    /// What they moved.
    pub kind: StepKind,
    /// Why. Default: for the version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goal: Goal,
    /// The version before each step.
    pub from: Version,
    /// The version that it was to reach.
    pub to: Version,
    /// The version that its node was to end at.
    pub target: Version,
    /// The upgrade's name.
    pub upgrade: String,
    /// One for each step.
    pub starts: Vec<StepStart>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepStart {
    /// When the step got its permit.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub at: Time,
    /// The node's name.
    pub node: String,
}

impl RunFacts {
    /// `step.requestedAt`, for a step of this upgrade in a plan that is made at `now`. `target` is the step's `approval`.
    pub fn requested_at(&self, kind: StepKind, upgrade: &str, target: &str, now: Time) -> Fact<Time> {
        if self.requested.is_absent() {
            return Fact::Known(now);
        }
        self.requested.map(|all| {
            let own = all.iter().filter(|it| it.kind == kind.upgrade_kind() && it.name == upgrade);
            own.flat_map(|it| &it.targets).find(|it| it.target == target).map_or(now, |it| it.at)
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Halt {
    /// The id of the stage whose `require` was false.
    pub stage: String,
    /// The name of the upgrade that moved the stage.
    pub upgrade: String,
    /// One of the nodes that it moved.
    pub node: String,
    /// What it moved.
    pub kind: StepKind,
    /// That node's target. Another one clears the halt.
    pub target: Version,
    /// What was seen, and the way out.
    pub message: String,
}

impl SoakedVersion {
    /// For a step whose own target is not on record. Only a hop can be on the way to a present target that is another.
    pub fn on_the_way(kind: StepKind, version: &Version, present: Option<&Version>) -> Self {
        let target = present.filter(|target| target.line() > version.line()).unwrap_or(version);
        Self { kind, version: version.clone(), target: target.clone() }
    }
}

impl std::fmt::Display for StepKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
