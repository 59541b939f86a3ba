//! Decisions and statuses on a cluster that is only data.

mod compatibility;
mod decisions;
mod deletions;
mod fresh_reads;
mod goals;
mod hosts;
mod leading;
mod limits;
mod operations;
mod permits;
mod ports;
mod promotion;
mod rechecks;
mod soaks;
mod statuses;
mod warnings;
mod watches;

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::decide::{Decision, decide};
use super::model::documents::{self, Stored};
use super::model::external::ExternalState;
use super::model::subject::RUN;
use super::model::view::View;
use super::status;
use crate::api::time::{Time, parse_time};
use crate::api::{
    ClusterFacts, DOCUMENT_KINDS, Fact, Failure, FailureReason, Node, Run, Status, StepInFlight, StepKind,
};
use crate::execute::Outcome;

struct Rig {
    objects: BTreeMap<String, Value>,
    facts: ClusterFacts,
    ready_since: BTreeMap<String, Time>,
    no_credential: Option<String>,
    external: ExternalState,
    run: Run,
    now: Time,
    ended: Vec<(StepInFlight, Outcome)>,
    reached: status::reached::ReachedRecord,
}

impl Rig {
    /// Workers w-1 and so on, which TalosUpgrade `talos` moves from v1.12.5 to v1.12.6.
    fn new(workers: usize) -> Self {
        let node = |number| {
            json!({"name": format!("w-{number}"), "talos": "v1.12.5", "kubelet": "v1.34.1", "installImage": "",
                "schematic": "", "extensions": [], "platform": "metal", "secureBoot": false,
                "usesKernelArgs": false, "unpinnedImages": [], "pinnedEtcd": ""})
        };
        let facts = json!({"nodes": (1..=workers).map(node).collect::<Vec<_>>(), "collected": [{"apiVersion": "v1", "kind": "Pod"}]});
        let mut rig = Self {
            objects: BTreeMap::new(),
            facts: serde_json::from_value(facts).unwrap(),
            ready_since: BTreeMap::new(),
            no_credential: None,
            external: ExternalState::default(),
            run: Run::default(),
            now: parse_time("2027-03-01T12:00:00Z").unwrap(),
            ended: Vec::new(),
            reached: Default::default(),
        };
        rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.12.6"}}));
        rig
    }

    /// The same, under a control plane that is at the target and takes no workloads.
    fn with_control_plane(workers: usize) -> Self {
        let mut rig = Self::new(workers);
        let mut node = json!(rig.facts.nodes[0]);
        let taint = json!({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"});
        let own = json!({"name": "cp-1", "role": "ControlPlane", "talos": "v1.12.6", "apiServer": "v1.34.1",
            "etcd": {"healthy": true}, "labels": {"role": "cp"}, "object": {"spec": {"taints": [taint]}}});
        node.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        rig.facts.nodes.push(serde_json::from_value(node).unwrap());
        rig
    }

    fn apply(&mut self, kind: &str, name: &str, spec: Value) {
        let object = self.objects.entry(name.to_owned()).or_insert(json!({"kind": kind, "metadata": {"name": name}}));
        object["metadata"]["generation"] = (object["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
        object["spec"] = spec;
    }

    fn policy(&mut self, spec: Value) {
        self.apply("UpgradePolicy", "p", spec);
    }

    fn upgrade(&mut self) -> &mut Value {
        self.objects.get_mut("talos").unwrap()
    }

    fn node(&mut self, name: &str) -> &mut Node {
        Arc::make_mut(self.facts.nodes.iter_mut().find(|node| node.name == name).unwrap())
    }

    fn pass(&mut self, minutes: i64) {
        self.now += TimeDelta::minutes(minutes);
    }

    fn view(&self) -> View {
        let kind =
            |object: &Value| DOCUMENT_KINDS.iter().find(|(kind, _)| object["kind"] == *kind).map_or(RUN, |it| it.0);
        let stored: Vec<_> = self.objects.values().map(|object| Arc::new(Stored::new(kind(object), object))).collect();
        View {
            subjects: stored.iter().map(|stored| stored.subject.clone()).collect(),
            program: documents::compile(&stored),
            facts: self.facts.clone(),
            ready_since: self.ready_since.clone(),
            runs: Default::default(),
            blind: None,
            no_credential: self.no_credential.clone(),
            external: self.external.clone(),
        }
    }

    /// Stores the journal, through its JSON, and the statuses.
    fn decide(&mut self) -> Decision {
        let view = self.view();
        let decision = decide(&self.run, &view, &std::mem::take(&mut self.ended), self.now);
        self.run = serde_json::from_str(&serde_json::to_string(&decision.run).unwrap()).unwrap();
        assert_eq!(self.run, decision.run);
        let reached = self.reached.update(&view, &self.run, decision.plan.as_ref());
        for subject in &view.subjects {
            let report = status::of(subject, &view, &self.run, decision.plan.as_ref(), &reached, self.now);
            self.objects.get_mut(&subject.name).unwrap()["status"] = json!(report.status);
        }
        decision
    }

    /// The nodes that one decision starts.
    fn starts(&mut self) -> String {
        self.decide().permits.iter().map(|permit| permit.grant().step.node.as_str()).collect::<Vec<_>>().join(" ")
    }

    fn status(&mut self, name: &str) -> Status {
        self.decide();
        serde_json::from_value(self.objects[name]["status"].clone()).unwrap()
    }

    fn end(&mut self, node: &str, outcome: Outcome) {
        let step = self.run.in_flight.iter().find(|entry| entry.step.node == node).unwrap().step.clone();
        if matches!(outcome, Outcome::Done) {
            let node = self.node(node);
            *(if step.kind == StepKind::Talos { &mut node.talos } else { &mut node.kubelet }) =
                Fact::Known(step.to.clone());
        }
        self.ended.push((step, outcome));
    }

    fn fail(&mut self, node: &str, reason: FailureReason, unbooted: bool) {
        self.end(node, Outcome::Failed(Failure { reason, message: "It broke.".into(), unbooted }));
    }
}
