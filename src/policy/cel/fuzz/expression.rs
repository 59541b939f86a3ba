//! Checks an expression, and evaluates it in every way on a small cluster that changes.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::writer;
use crate::api::time::parse_time;
use crate::api::{Fact, Goal, StepKind, Version};
use crate::facts::{Catalog, Cluster, Step};
use crate::policy::cel::bindings::{Activation, Bindings};
use crate::policy::cel::error::EvalError;
use crate::policy::cel::expression::Expression;
use crate::policy::cel::inputs::InputFingerprint;
use crate::policy::cel::meter::Meter;
use crate::policy::cel::problem::Problem;
use crate::policy::cel::scope::{Expect, ExprSite, Scope};
use crate::policy::cel::types::Type;
use crate::policy::cel::{plain, syntax};

static CATALOG: LazyLock<Catalog> = LazyLock::new(Catalog::built_in);

static SCOPE: LazyLock<Scope> = LazyLock::new(|| {
    let mut scope = Scope::default();
    ["ceph", "forbidden", "skipped"].into_iter().for_each(|name| scope.declare_resource(name));
    scope.declare_variable("gpu", "node.platform == 'a'").unwrap();
    scope.declare_variable("others", "nodes.filter(n, n.name != node.name)").unwrap();
    scope
});

/// Text is the expression itself. Few mutations of text are well typed, so other bytes steer a writer of expressions.
pub fn expression(input: &[u8]) {
    let source = str::from_utf8(input).map_or_else(|_| writer::write(input), str::to_owned);
    syntax::assert_parsers_agree(&source);
    let placed = |problem: &Problem| assert!(source.get(problem.bytes.clone()).is_some(), "{source}: {problem:?}");
    match SCOPE.compile(&source, ExprSite::Unrestricted, Expect::Any) {
        Ok(expression) => {
            expression.warnings().iter().for_each(placed);
            evaluate(&expression);
        }
        Err(problems) => {
            assert!(!problems.is_empty());
            problems.iter().for_each(placed);
        }
    }
}

/// Each fact is known somewhere, and many are missing, unknown or absent somewhere else.
fn cluster() -> Cluster {
    let nodes = json!([
        {"name": "a", "role": "ControlPlane", "talos": "v1.12.6", "kubelet": "v1.34.1", "apiServer": "v1.34.1",
         "etcd": {"healthy": true, "alarms": ["NOSPACE"]}, "platform": "a", "secureBoot": true, "extensions": [],
         "object": {"spec": {"flag": 1.5, "taints": null}}},
        {"name": "b", "talos": "v1.12.2", "kubelet": "v1.32.0", "platform": {"unknown": "denied"},
         "extensions": ["zfs", "é"], "labels": {"topology.kubernetes.io/zone": "a", "pin": "v1.12.2"},
         "object": {"spec": {"flag": true, "taints": [{"key": "a"}, 2]}, "status": {"pods": 110}}},
        {"name": "c", "talos": "v1.13.0-rc.1", "kubelet": "v1.32.0", "ready": false, "labels": {"pin": "a"}},
    ]);
    Cluster::new(serde_json::from_value(nodes).unwrap())
}

fn evaluate(expression: &Expression) {
    let ceph = Arc::new(json!({"status": {"ceph": {"health": "HEALTH_OK"}}}));
    let resources = [("ceph", Fact::Known(vec![ceph])), ("forbidden", Fact::unknown("403")), ("skipped", Fact::Absent)];
    let resources = BTreeMap::from(resources.map(|(name, objects)| (name.to_owned(), objects)));
    let step = Step {
        kind: StepKind::Talos,
        goal: Goal::Version,
        schematic: None,
        approval: String::new(),
        from: Fact::Known(Version::new(1, 12, 2)),
        to: Fact::Known(Version::new(1, 13, 0)),
        target: Fact::unknown("no target"),
        image: Fact::Absent,
        approved: false,
        duration: TimeDelta::minutes(10),
        upgrade: "talos".into(),
        requested_at: Fact::Absent,
    };
    let (mut cluster, now) = (cluster(), parse_time("2026-03-29T00:59:30Z").ok());
    let meter = Meter::new(cluster.nodes().len(), 1);
    for changed in [false, true] {
        let (mut by_inputs, mut by_likeness) = (HashMap::new(), HashMap::new());
        for node in cluster.nodes() {
            let (catalog, node, step) = (&*CATALOG, Some(node), Some(&step));
            let bindings = Bindings {
                cluster: &cluster,
                catalog,
                resources: &resources,
                queries: &Default::default(),
                node,
                step,
                now,
                meter: Some(&meter),
            };
            let Some(value) = agreed_value(expression, &bindings) else { return };
            let earlier =
                by_inputs.entry(InputFingerprint::read_by(expression, &bindings)).or_insert_with(|| value.clone());
            assert_eq!(*earlier, value, "equal inputs, different values: {}", expression.source());
            let alike =
                by_likeness.entry(InputFingerprint::of([expression], &bindings)).or_insert_with(|| value.clone().ok());
            assert_eq!(*alike, value.ok(), "nodes that look alike differ: {}", expression.source());
            if changed && by_inputs.len() == 1 {
                assert!(!expression.explain(&bindings).is_empty());
                expression.seen(&bindings);
            }
        }
        cluster.set_ready(2, true);
        cluster.set_version(1, StepKind::Talos, Version::new(1, 13, 0));
    }
}

/// None at the cost limit, which the fast path meets later than plain evaluation.
fn agreed_value(expression: &Expression, bindings: &Bindings<'_>) -> Option<Result<Value, EvalError>> {
    let source = expression.source();
    let value = expression.checked.program().run(Activation::of(bindings), plain::json);
    if matches!(&value, Err(EvalError::Error(message)) if message.contains("cost limit")) {
        return None;
    }
    assert_eq!(expression.json(bindings), value, "the fast path differs: {source}");
    if let Ok(value) = &value {
        let is_as_checked = match expression.checked.term.ty {
            Type::Bool => value.is_boolean() && expression.test(bindings).ok() == value.as_bool(),
            Type::Int => value.is_i64(),
            Type::Text | Type::Version => value.is_string(),
            Type::List(_) => value.is_array(),
            _ => true,
        };
        assert!(is_as_checked, "{value} is no {}: {source}", expression.checked.term.ty);
        assert!(expression.constant().is_none_or(|constant| *value == constant), "not constant: {source}");
    }
    Some(value)
}

#[test]
fn most_written_expressions_compile_and_all_pass() {
    let mut random = fastrand::Rng::with_seed(1);
    let inputs: Vec<Vec<_>> = (0..200).map(|_| (0..12).map(|_| random.u8(..)).collect()).collect();
    inputs.iter().for_each(|input| expression(input));
    let compiles = |input: &&Vec<u8>| SCOPE.compile(&writer::write(input), ExprSite::Unrestricted, Expect::Any).is_ok();
    assert!(inputs.iter().filter(compiles).count() > 120);
}
