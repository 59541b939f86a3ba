//! Tests of the whole module, on one small cluster.

mod checking;
mod compatibility;
mod evaluation;
mod kubernetes;
mod limits;
mod shortcut;
mod showing;

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::bindings::Activation;
use super::limits::*;
use super::*;
use crate::api::time::{Time, parse_time};
use crate::api::{Fact, Goal, StepKind, Version};
use crate::facts::{Catalog, Cluster, Objects, Step};

struct Fixture {
    scope: Scope,
    cluster: Cluster,
    catalog: Catalog,
    resources: BTreeMap<String, Fact<Objects>>,
    /// `w-1`, at first.
    node: usize,
    step: Step,
    now: Time,
}

fn version(text: &str) -> Fact<Version> {
    Fact::Known(text.parse().unwrap())
}

impl Fixture {
    /// On `w-1`, `schematic` is unknown and `platform` is absent.
    fn new() -> Self {
        Self::of(json!([
            {"name": "cp-1", "role": "ControlPlane", "talos": "v1.12.6", "kubelet": "v1.34.1", "apiServer": "v1.34.1",
             "etcd": {"healthy": true, "leader": true}},
            {"name": "w-1", "talos": "v1.12.2", "kubelet": "v1.32.0", "schematic": {"unknown": "denied"},
             "extensions": ["zfs"], "labels": {"topology.kubernetes.io/zone": "a", "pin": "v1.12.2", "pool": "gpu"},
             "object": {"spec": {"taints": [{"key": "gpu"}]}, "status": {"pods": 110}}},
            {"name": "w-2", "talos": "v1.13.0-rc.1", "kubelet": "v1.33.0", "ready": false},
        ]))
    }

    fn of(nodes: Value) -> Self {
        let ceph = json!({"status": {"ceph": {"health": "HEALTH_OK"}}});
        let resources = BTreeMap::from([
            ("ceph".to_owned(), Fact::Known(vec![Arc::new(ceph)])),
            ("forbidden".to_owned(), Fact::unknown("403")),
            ("skipped".to_owned(), Fact::Absent),
        ]);
        let mut scope = Scope::default();
        resources.keys().for_each(|name| scope.declare_resource(name));
        let step = Step {
            kind: StepKind::Talos,
            goal: Goal::Version,
            schematic: None,
            approval: String::new(),
            from: version("v1.12.2"),
            to: version("v1.12.6"),
            target: version("v1.13.1"),
            image: Fact::Absent,
            approved: false,
            duration: TimeDelta::minutes(10),
            upgrade: "talos".into(),
            requested_at: Fact::Known(parse_time("2026-03-04T12:00:00Z").unwrap()),
        };
        let (cluster, now) = (Cluster::new(serde_json::from_value(nodes).unwrap()), parse_time("2026-03-07T23:30:00Z"));
        Self { scope, cluster, catalog: Catalog::built_in(), resources, node: 1, step, now: now.unwrap() }
    }

    fn with(mut self, name: &str, source: &str) -> Self {
        self.scope.declare_variable(name, source).unwrap();
        self
    }

    fn bindings(&self) -> Bindings<'_> {
        static NO_QUERIES: crate::facts::Queries = crate::facts::Queries::new();
        Bindings {
            queries: &NO_QUERIES,
            cluster: &self.cluster,
            catalog: &self.catalog,
            resources: &self.resources,
            node: Some(self.cluster.node(self.node)),
            step: Some(&self.step),
            now: Some(self.now),
            meter: None,
        }
    }

    fn compile(&self, source: &str) -> Expression {
        self.scope
            .compile(source, ExprSite::Unrestricted, Expect::Any)
            .unwrap_or_else(|problems| panic!("{source}: {problems:?}"))
    }

    /// Evaluates both ways.
    fn json(&self, source: &str) -> Result<Value, EvalError> {
        let (expression, bindings) = (self.compile(source), self.bindings());
        let plain = expression.checked.program().run(Activation::of(&bindings), plain::json);
        assert_eq!(expression.json(&bindings), plain, "{source}");
        plain
    }

    fn holds(&self, sources: &[&str]) {
        sources.iter().for_each(|source| assert_eq!(self.json(source), Ok(json!(true)), "{source}"));
    }

    fn error(&self, source: &str) -> String {
        match self.json(source) {
            Err(EvalError::Error(message)) => message,
            other => panic!("{source}: {other:?}"),
        }
    }
}

#[test]
fn expressions_and_scopes_cross_threads() {
    let fixture = Fixture::new();
    let expression = fixture.compile("nodes.exists(n, !n.ready)");
    let outcome = std::thread::scope(|threads| threads.spawn(|| expression.test(&fixture.bindings())).join());
    assert_eq!(outcome.unwrap(), Ok(true));
}

#[test]
fn the_reference_names_every_field_and_function() {
    let reference = include_str!("../../../../docs/reference/cel.md");
    let fields = [&schema::NODE, &schema::ETCD, &schema::STEP, &schema::CLUSTER].map(|record| record.fields);
    for field in fields.into_iter().flatten() {
        assert!(reference.contains(&format!("`{}`", field.fact)), "{}", field.fact);
    }
    for signature in signatures::SIGNATURES.iter().filter(|signature| !signature.name.ends_with('_')) {
        assert!(reference.contains(&format!("{}(", signature.name)), "{}", signature.name);
    }
}

#[test]
fn the_examples_of_the_reference_compile() {
    let blocks = include_str!("../../../../docs/reference/cel.md").split("```cel\n").skip(1);
    let examples: Vec<_> = blocks.flat_map(|block| block.lines().take_while(|line| *line != "```")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        assert_eq!(Fixture::new().compile(example).checked.term.ty, types::Type::Bool, "{example}");
    }
}
