//! `PolicyTest`. It lives only in files.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::time::Time;
use super::{ClusterFacts, Fact, Goal, Node, Object, QueryResult, Reached, StringMap, Version};

/// Plans to make, and what each must say. What stands beside `cases` holds for all of them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct PolicyTestSpec {
    #[serde(flatten)]
    pub given: Given,
    /// One plan each.
    pub cases: Vec<TestCase>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct TestCase {
    /// What the case shows. Unique in this test.
    pub name: String,
    #[serde(flatten)]
    pub given: Given,
    /// What the plan must say. Only what is stated is compared.
    pub expect: Expectation,
}

/// What a plan is made from.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Given {
    /// Files and folders of policies and upgrades, relative to this file. A case's are added.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// Whole documents, such as a policy with a waiver. A case's are added.
    // They are loaded from the file's text, so that their mistakes have positions.
    #[serde(default, rename = "documents")]
    _documents: Vec<Object>,
    /// Values for ${NAME} in the inputs and documents.
    #[serde(default)]
    pub vars: StringMap,
    /// The target of every TalosUpgrade. If there is none, one named talos is added.
    pub talos: Option<Version>,
    /// The talos.schematic of every TalosUpgrade.
    pub schematic: Option<String>,
    /// The talos.rebootAfter of every TalosUpgrade. Give the nodes their bootedAt too.
    #[serde(default, rename = "rebootAfter")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub reboot_after: Option<Time>,
    /// The target of every KubernetesUpgrade. If there is none, one named kubernetes is added.
    pub kubernetes: Option<Version>,
    /// The talgate.dev/approved annotation of every upgrade.
    pub approved: Option<String>,
    /// A facts file, relative to this file, or the facts themselves.
    pub facts: Option<TestFacts>,
    /// Changes to the facts' nodes, by name. Labels and annotations are added, and other fields replaced.
    #[serde(default)]
    #[schemars(schema_with = "node_changes")]
    pub nodes: BTreeMap<String, Object>,
    /// Kubernetes objects to add to the facts. Once this is stated, a selection that finds none is empty, not absent.
    pub resources: Option<Vec<Object>>,
    /// Results of queries to add to the facts. Each replaces one with the same `promql`.
    #[serde(default)]
    pub queries: Vec<QueryResult>,
    /// For each cluster that is followed, what it has reached, or {unknown: <cause>}. A case's replace the test's.
    #[serde(default)]
    pub peers: BTreeMap<String, Fact<Vec<Reached>>>,
    /// The name of the cluster that is planned, which never waits for itself.
    #[serde(default, rename = "clusterName")]
    pub cluster_name: Option<String>,
    /// The time of the plan. Default: the facts' observedAt.
    #[serde(default)]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub now: Option<Time>,
    /// When the upgrades' targets were requested, for step.requestedAt. Default: the time of the plan.
    #[serde(default, rename = "requestedAt")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub requested_at: Option<Time>,
    /// Plan as with --strict.
    pub strict: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum TestFacts {
    File(String),
    Inline(Box<ClusterFacts>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// The plan's verdict.
    #[serde(default)]
    #[schemars(extend("enum" = ["Allowed", "Waiting", "UpToDate", "Idle", "Denied", "Unknown"]))]
    pub verdict: Option<String>,
    /// When the first wave starts.
    #[serde(default)]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub start: Option<Time>,
    /// When the last wave ends, by the estimates.
    #[serde(default)]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub end: Option<Time>,
    /// Every pass, as its kind and version, such as "Talos v1.12.6".
    pub passes: Option<Vec<String>>,
    /// Every wave: a node's name, or a list of the nodes that start together.
    pub order: Option<Vec<ExpectedWave>>,
    /// For each node that is named, the goals of its Talos steps, in order.
    pub goals: Option<BTreeMap<String, Vec<Goal>>>,
    /// How many steps drain their node.
    pub drains: Option<usize>,
    /// Every finding. Deferred ones may be left out, and [] means that there are no others.
    pub findings: Option<Vec<ExpectedFinding>>,
    /// Ids whose findings need not be listed.
    #[serde(default)]
    pub ignore: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ExpectedWave {
    One(String),
    Together(Vec<String>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedFinding {
    /// An id, such as production/weekend.
    pub rule: String,
    /// Default: Deny, Wait, Skip or Warn, which are the effects of a rule that was evaluated and failed.
    #[serde(default)]
    #[schemars(extend("enum" = ["Deny", "Wait", "Skip", "Warn", "Unknown", "Deferred"]))]
    pub effect: Option<String>,
    /// Exactly these nodes, in any order.
    pub nodes: Option<Vec<String>>,
    /// A part of the message.
    pub message: Option<String>,
}

fn node_changes(generator: &mut SchemaGenerator) -> Schema {
    let mut node = Node::json_schema(generator);
    node.remove("required");
    node.get_mut("properties").and_then(|fields| fields.as_object_mut()?.remove("name"));
    json_schema!({"type": "object", "additionalProperties": node})
}
