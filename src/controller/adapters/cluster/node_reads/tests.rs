use serde_json::json;

use super::*;
use crate::api::kubernetes::{facts_from_nodes, node_from_object};
use crate::api::time::parse_time;
use crate::api::{UpgradePolicySpec, Version};
use crate::controller::model::documents::compile;
use crate::plan;

fn node(name: &str, pool: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "uid": name, "labels": {"pool": pool, "rack": "1"}},
        "spec": {"providerID": "metal://1", "taints": [{"key": pool}]},
        "status": {
            "capacity": {"cpu": "16", "example.com/gpu": "2"},
            "conditions": [{"type": "Ready", "status": "True"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250, "other": 1}},
            "nodeInfo": {"osImage": "Talos (v1.13.1)", "kubeletVersion": "v1.34.1"},
            "volumesInUse": ["a"],
        },
    })
}

/// Checks that the plan is the same on excerpts as on whole Nodes, and says of each Node whether it was cut.
#[track_caller]
fn cuts(policy: Value, checks: Value) -> [bool; 2] {
    let upgrade = json!({"talos": {"version": Version::new(1, 13, 2)}, "healthChecks": checks});
    let stored = [("UpgradePolicy", policy), ("TalosUpgrade", upgrade)]
        .map(|(kind, spec)| Arc::new(Stored::new(kind, &json!({"metadata": {"name": "a"}, "spec": spec}))));
    let program = compile(&stored).unwrap();
    let reads = NodeReads::of(&program, &stored);
    let whole = facts_from_nodes([node("w-1", "a"), node("w-2", "b")]);
    let mut cut = whole.clone();
    cut.resources = whole.resources.iter().map(|object| Arc::new(reads.excerpt((**object).clone()))).collect();
    for (node, excerpt) in cut.nodes.iter_mut().zip(&cut.resources) {
        Arc::make_mut(node).object = node_from_object(excerpt).object;
    }
    let now = parse_time("2026-03-07T01:00:00Z").unwrap();
    let options = plan::Options { now, strict: false, trace: None, max_facts_age: None };
    let planned = |facts| {
        let plan = plan::plan(&program, facts, &options);
        format!("{:?} {} {:#?}", plan.verdict, plan.id, plan.findings)
    };
    assert_eq!(planned(&cut), planned(&whole), "{stored:?}");
    [0, 1].map(|index| cut.resources[index] != whole.resources[index])
}

/// Of an object `$`, and whether they leave some of it unread.
const READS: [(&str, bool); 19] = [
    ("$.spec.taints.exists(t, t.key == 'a')", true),
    ("$.status.capacity['example.com/gpu'] == '2'", true),
    ("$['status'].`capacity`.cpu == '16'", true),
    ("has($.spec.providerID) && !has($.spec.unschedulable)", true),
    ("$.spec.missing.deeper", true),
    ("$.spec.providerID.deeper", true),
    ("size($.status) == 5 && 'cpu' in $.status.capacity", true),
    ("$.status.?daemonEndpoints.kubeletEndpoint.Port.orValue(0) == 10250", true),
    ("$.status[?'daemonEndpoints'].kubeletEndpoint.Port.orValue(0) == 10250", true),
    ("$.status.conditions[0].type == 'Ready'", true),
    ("$ // all of it?\n .metadata\n .uid.startsWith('w-1')", true),
    ("[$.spec][0].providerID != '' && {'a': $.metadata}.a.uid == 'w-1'", true),
    ("(true ? $.spec : $.status).providerID != ''", true),
    ("cel.bind(it, $.status, it.volumesInUse == ['a'])", true),
    ("$.spec.all(key, key != 'taints')", true),
    ("size($) == 5", false),
    ("cel.bind(it, $, it.spec.providerID != '')", false),
    ("$['sp' + 'ec'].providerID != ''", false),
    ("$.exists(key, value, has(value.providerID))", false),
];

#[test]
fn a_rule_cannot_tell_the_excerpt_from_the_node() {
    let rule = |require: String| json!({"rules": [{"name": "r", "require": require, "otherwise": "Warn"}]});
    for (read, cut) in READS {
        for object in ["node.object", "nodes[0].object", r"dyn(node)['\x6fbject']"] {
            let read = read.replace('$', object);
            // The rule that fails shows the values that it saw.
            for require in [format!("!({read})"), read] {
                assert_eq!(cuts(rule(require.clone()), json!([])), [cut; 2], "{require}");
            }
        }
    }
    for unnamed in ["dyn(node)['ob' + 'ject'].spec.providerID == ''", "dyn(node).exists(k, v, has(v.spec))"] {
        assert_eq!(cuts(rule(unnamed.into()), json!([])), [false; 2], "{unnamed}");
    }
}

#[test]
fn a_health_check_cannot_either() {
    let check = |expr: &str| json!([{"apiVersion": "v1", "kind": "Node", "expr": expr}]);
    for (read, cut) in READS {
        for expr in [read.replace('$', "object"), read.replace("$.status", "status").replace('$', "object")] {
            assert_eq!(cuts(json!({}), check(&expr)), [cut; 2], "{expr}");
        }
    }
    let mut some = check("false");
    some[0]["labelSelector"] = json!({"matchLabels": {"pool": "b"}});
    assert_eq!(cuts(json!({}), some), [true; 2]);
}

#[test]
fn nodes_among_a_policys_resources_stay_whole() {
    let policy = json!({
        "resources": [{"as": "b", "apiVersion": "v1", "kind": "Node", "labelSelector": {"matchLabels": {"pool": "b"}}}],
        "rules": [{"name": "r", "require": "resources.b.exists(it, size(it.status) == 5)"}],
    });
    assert_eq!(cuts(policy, json!([])), [true, false]);
}

#[test]
fn every_expression_of_a_policy_counts() {
    let (test, text) = ("size(node.object) == 5", "string(size(node.object))");
    let policies = [
        json!({"variables": [{"name": "v", "expression": test}]}),
        json!({"rules": [{"name": "r", "match": test, "require": "false"}]}),
        json!({"rules": [{"name": "r", "require": "false", "messageExpression": text}]}),
        json!({"windows": [{"name": "w", "match": test, "start": "0 2 * * *", "duration": "4h"}]}),
        json!({"freezes": [{"name": "f", "match": test, "from": "2026-01-01T00:00:00Z", "until": "2026-04-01T00:00:00Z"}]}),
        json!({"stages": [{"name": "s", "match": test}]}),
        json!({"order": [{"by": text}]}),
        json!({"budgets": [{"name": "b", "groupBy": text, "maxUnavailable": 1}]}),
    ];
    for policy in policies {
        assert_eq!(cuts(policy.clone(), json!([])), [false; 2], "{policy}");
    }
}

/// A field that is added to a policy must be sorted into one list or the other.
#[test]
fn no_other_field_of_a_policy_holds_an_expression() {
    let others = "apiVersion as clusters controlPlane cooldown descending duration from key kind kubelet labelSelector \
        matchExpressions matchLabels max maxUnavailable mayBeEmpty message name namespace oneGroupAtATime operator \
        optional otherwise per promql reason rule soak start talos timeout timezone until values version";
    let schema = schemars::schema_for!(UpgradePolicySpec).to_value();
    let types = schema["$defs"].as_object().unwrap().values();
    let fields = types.filter_map(|it| it["properties"].as_object()).flat_map(|fields| fields.keys());
    let mut unknown: Vec<_> = fields.filter(|field| !others.split_whitespace().any(|it| it == *field)).collect();
    unknown.sort();
    unknown.dedup();
    let mut expressions = EXPRESSIONS;
    expressions.sort();
    assert_eq!(unknown, expressions);
}

#[test]
fn no_built_in_rule_reads_an_object() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/policies/builtin")).unwrap() {
        let path = file.unwrap().path();
        assert!(!std::fs::read_to_string(&path).unwrap().contains(".object"), "{}", path.display());
    }
}
