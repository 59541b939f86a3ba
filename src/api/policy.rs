//! `UpgradePolicy`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Follow, LabelSelector, ProtectedPods, Query, RateLimit, is_default, selects_objects};

/// What may be upgraded, when, and in which order. All policies apply together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UpgradePolicySpec {
    /// Audit: rules only warn, and nothing else in the policy has an effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// False: other policies' waivers do not reach this one. Default: true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waivable: Option<bool>,
    /// Named expressions, read as vars.<name>. Each may read those before it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub variables: Vec<Variable>,
    /// Live objects, read as the list resources.<as>.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<Resource>,
    /// Prometheus queries, read as the list of samples queries.<as>.
    #[serde(default, skip_serializing_if = "is_default")]
    pub queries: Vec<Query>,
    /// Conditions on each node as it is now. They only warn, whether or not anything is planned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub audits: Vec<Audit>,
    /// Conditions on each step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Vec<Rule>,
    /// When steps may run. Those that match a step are joined, and the step must fit in them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub windows: Vec<Window>,
    /// Periods that no step overlaps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub freezes: Vec<Freeze>,
    /// Groups of nodes that go one after another. The other control planes follow, then the other workers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stages: Vec<Stage>,
    /// The order of nodes inside a stage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Vec<OrderKey>,
    /// How many nodes may be unavailable at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub budgets: Vec<Budget>,
    /// A worker takes its last Talos step and its kubelet's new minor under one drain. Any enforced policy turns it on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain_once: bool,
    /// How many steps may start in a period.
    #[serde(default, skip_serializing_if = "is_default")]
    pub limits: Vec<RateLimit>,
    /// Pods that are never evicted. A drain waits for them to end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protected_pods: Vec<ProtectedPods>,
    /// Other clusters that must have run a target first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows: Vec<Follow>,
    /// How long steps take. The longest that any policy states is used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub estimates: Estimates,
    /// Exceptions to rules, health checks, windows, freezes, limits, soaks and follows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waivers: Vec<Waiver>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Enforce,
    Audit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Variable {
    /// A CEL identifier.
    pub name: String,
    /// CEL.
    pub expression: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Resource {
    /// A CEL identifier.
    pub r#as: String,
    /// The objects' group and version, such as apps/v1.
    pub api_version: String,
    /// The objects' kind.
    pub kind: String,
    /// Default: every namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Default: every object of the kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// Only objects with these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: Option<LabelSelector>,
    /// If the cluster does not serve this kind, the list is empty and not unknown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

selects_objects!(Resource);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// CEL: the steps that the rule is about. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: Option<String>,
    /// CEL that must be true of each of those steps.
    pub require: String,
    /// What happens to a step that fails the rule. Default: Deny.
    #[serde(default, skip_serializing_if = "is_default")]
    pub otherwise: Otherwise,
    /// What to tell people when the rule fails.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// CEL that gives the message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message_expression: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Otherwise {
    #[default]
    Deny,
    Wait,
    Skip,
    Warn,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Window {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// CEL: the steps that need this window. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: Option<String>,
    /// When it opens, as five-field cron. Day of month and weekday must both match.
    pub start: String,
    /// How long it stays open, such as 4h.
    pub duration: String,
    /// An IANA zone. Default: UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timezone: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Freeze {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// CEL: the steps that are frozen. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: Option<String>,
    /// When it begins, in RFC 3339.
    pub from: String,
    /// When it ends, in RFC 3339.
    pub until: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stage {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// CEL: its nodes. A node belongs to the first stage that matches it. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: Option<String>,
    /// How long its nodes must stay ready before anything else starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soak: Option<String>,
    /// CEL that must be true from the stage's first step to the end of its soak. It sees no step or node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub require: Option<String>,
    /// When `require` is false, Wait holds the stage and starts its soak over, and Halt stops the run. Default: Wait.
    #[serde(default, skip_serializing_if = "is_default")]
    pub otherwise: Option<StageOtherwise>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StageOtherwise {
    Wait,
    Halt,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Audit {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// CEL: the nodes that the audit is about. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: Option<String>,
    /// CEL that should be true of each of those nodes. It sees no step.
    pub require: String,
    /// What to tell people of a node for which it is false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OrderKey {
    /// CEL that gives a string, number, bool, version, time or duration.
    pub by: String,
    /// Highest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub descending: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Budget {
    /// Unique in this policy. The id is <policy>/<name>.
    pub name: String,
    /// CEL: the nodes that it counts. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub r#match: Option<String>,
    /// CEL: nodes with equal values form a group, and the limit holds in each group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub group_by: Option<String>,
    /// A count, or a percentage of the group that is rounded down and at least 1.
    pub max_unavailable: CountOrPercent,
    /// Hold a step while another group has an unavailable node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub one_group_at_a_time: bool,
    /// How long a node stays unavailable to this budget after its step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cooldown: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum CountOrPercent {
    Count(i64),
    Percent(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Estimates {
    /// Default: 10m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub talos: Option<String>,
    /// Default: 3m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub control_plane: Option<String>,
    /// Default: 2m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubelet: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Waiver {
    /// The id to lift, such as production/weekend.
    pub rule: String,
    /// Why, for reviewers and the audit record.
    pub reason: String,
    /// Only for steps toward this target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Only for steps that start at this time or later, in RFC 3339.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from: Option<String>,
    /// Only for steps that start before this time, in RFC 3339.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<String>,
}
