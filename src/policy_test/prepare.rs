//! Turns a case into a program, facts and a time, and refuses one that could not fail for the right reason.

use std::sync::Arc;

use serde_json::Value;

use super::PreparedCase;
use crate::api::time::{Time, format_time};
use crate::api::{
    ClusterFacts, Collected, Diagnostic, Document, Documents, Evidence, Fact, GROUP, Given, Location, Node, Object,
    Origin, RequestedTarget, UpgradeRequests, closest,
};
use crate::facts::{FactRequest, identity, record_query};
use crate::load::LoadedCase;
use crate::plan::Options;
use crate::policy::{self, Program};

/// None comes with an error.
pub fn prepare(loaded: LoadedCase, diagnostics: &mut Vec<Diagnostic>) -> Option<PreparedCase> {
    let LoadedCase { test, shared, case, mut documents, mut facts, origin, path } = loaded;
    let mut setup = Setup { origin: &origin, layers: [(&shared, "spec"), (&case.given, &path)], errors: Vec::new() };
    setup.set_targets(&mut documents);
    setup.set_goals(&mut documents);
    setup.change_nodes(&mut facts);
    let (program, found) = policy::compile(&documents);
    diagnostics.extend(found);

    let expect = case.expect;
    let timed = expect.start.is_some() || expect.end.is_some();
    let stated = [expect.verdict.is_some(), timed, expect.passes.is_some(), expect.order.is_some()];
    let goals = || expect.goals.iter().flat_map(|goals| goals.keys());
    for name in goals().filter(|name| facts.nodes.iter().all(|node| node.name != **name)) {
        let help = "`goals` names nodes that `facts` has";
        setup.refuse(&format!("{path}.expect.goals.{name}"), format!("the facts have no node `{name}`"), help);
    }
    if !stated.contains(&true) && expect.findings.is_none() && expect.drains.is_none() && goals().next().is_none() {
        let help = "state its verdict, start, end, passes, order, goals, drains or findings";
        setup.refuse(&format!("{path}.expect"), "this case expects nothing, so it cannot fail", help);
    }
    let now = setup.last(|given| given.now).or(facts.observed_at);
    if let Some(program) = &program {
        setup.add_resources(&mut facts, program);
        setup.set_requests(&mut facts, program);
        setup.add_queries(&mut facts, program);
        setup.set_peers(&mut facts, program);
        for (index, finding) in expect.findings.iter().flatten().enumerate() {
            setup.check_id(program, &finding.rule, &format!("{path}.expect.findings[{index}].rule"));
        }
        for (index, id) in expect.ignore.iter().enumerate() {
            setup.check_id(program, id, &format!("{path}.expect.ignore[{index}]"));
        }
        if now.is_none() && (timed || depends_on_the_date(program) || !facts.peers.evidence.is_empty()) {
            let help = "add a time such as `now: 2026-03-07T01:00:00Z`, here or for all cases";
            setup.refuse(&path, "this case depends on the time, and does not state it", help);
        }
    }
    let strict = setup.last(|given| given.strict).unwrap_or(false);
    let options = Options { now: now.unwrap_or(Time::UNIX_EPOCH), strict, trace: None, max_facts_age: None };
    let sound = setup.errors.is_empty();
    diagnostics.extend(setup.errors);
    let source = origin.locate(&path).position();
    Some(PreparedCase { test, name: case.name, source, program: program.filter(|_| sound)?, facts, options, expect })
}

fn depends_on_the_date(program: &Program) -> bool {
    let parts = &program.parts;
    !parts.windows.is_empty()
        || !parts.freezes.is_empty()
        || parts.rules.iter().any(|rule| rule.reads.now)
        || parts
            .audits
            .iter()
            .flat_map(|it| program[it.clause].matcher.iter().chain([&it.require]))
            .any(|it| it.reads().now)
        || program.upgrades.iter().any(|upgrade| !upgrade.maintenance.is_empty() || upgrade.reboot_after.is_some())
        || program
            .clauses
            .iter()
            .flat_map(|clause| &clause.waivers)
            .any(|waiver| waiver.from.or(waiver.until).is_some())
}

struct Setup<'a> {
    origin: &'a Origin,
    /// What the whole test gives, then what the case does, each with its path.
    layers: [(&'a Given, &'a str); 2],
    errors: Vec<Diagnostic>,
}

impl<'a> Setup<'a> {
    fn last<T>(&self, field: impl Fn(&'a Given) -> Option<T>) -> Option<T> {
        self.layers.iter().rev().find_map(|(given, _)| field(given))
    }

    fn refuse(&mut self, path: &str, message: impl Into<String>, help: impl Into<String>) {
        self.errors.push(Diagnostic::error(message).at(self.origin.locate(path)).help(help));
    }

    fn set_targets(&self, documents: &mut Documents) {
        if let Some(version) = self.last(|given| given.talos.as_ref()) {
            for upgrade in self.at_least_one(&mut documents.talos_upgrades, "talos") {
                upgrade.spec.talos.version = version.to_string();
            }
        }
        if let Some(version) = self.last(|given| given.kubernetes.as_ref()) {
            for upgrade in self.at_least_one(&mut documents.kubernetes_upgrades, "kubernetes") {
                upgrade.spec.kubernetes.version = version.to_string();
            }
        }
        if let Some(approved) = self.last(|given| given.approved.as_ref()) {
            let talos = documents.talos_upgrades.iter_mut().map(|upgrade| &mut upgrade.annotations);
            let kubernetes = documents.kubernetes_upgrades.iter_mut().map(|upgrade| &mut upgrade.annotations);
            for annotations in talos.chain(kubernetes) {
                annotations.insert(format!("{GROUP}/approved"), approved.clone());
            }
        }
    }

    fn set_goals(&mut self, documents: &mut Documents) {
        let (schematic, after) = (self.last(|given| given.schematic.clone()), self.last(|given| given.reboot_after));
        if documents.talos_upgrades.is_empty() && (schematic.is_some() || after.is_some()) {
            let (path, help) = (self.layers[1].1, "give it a version too, as in `talos: v1.12.6`");
            self.refuse(path, "this case has a schematic or a reboot, and no TalosUpgrade", help);
        }
        for talos in documents.talos_upgrades.iter_mut().map(|upgrade| &mut upgrade.spec.talos) {
            talos.schematic = schematic.clone().or(talos.schematic.take());
            talos.reboot_after = after.map(format_time).or(talos.reboot_after.take());
        }
    }

    fn at_least_one<'d, Spec: Default>(
        &self,
        upgrades: &'d mut Vec<Document<Spec>>,
        name: &str,
    ) -> &'d mut [Document<Spec>] {
        if upgrades.is_empty() {
            let origin = match self.origin.locate(self.layers[1].1) {
                Location::File { file, bytes } => {
                    Origin::File { file, values: Arc::new([(String::new(), bytes)].into()) }
                }
                Location::Object { object, .. } => Origin::Object(object),
                whole @ Location::Set { .. } => Origin::Built { whole, values: Arc::default() },
            };
            upgrades.push(Document {
                tuppr: false,
                name: name.into(),
                annotations: Default::default(),
                spec: Spec::default(),
                origin,
            });
        }
        upgrades
    }

    fn change_nodes(&mut self, facts: &mut ClusterFacts) {
        for (given, path) in self.layers {
            for (name, changes) in &given.nodes {
                let path = format!("{path}.nodes.{name}");
                let Some(node) = facts.nodes.iter_mut().find(|node| node.name == *name) else {
                    let help = match closest(name, facts.nodes.iter().map(|node| node.name.as_str())) {
                        Some(near) => format!("did you mean `{near}`?"),
                        None => "`nodes` changes nodes that `facts` has".to_owned(),
                    };
                    self.refuse(&path, format!("the facts have no node `{name}`"), help);
                    continue;
                };
                match changed(node, changes) {
                    Ok(new) => *node = Arc::new(new),
                    Err(cause) => self.refuse(&path, cause.to_string(), "write the fields as in a ClusterFacts"),
                }
            }
        }
    }

    fn add_resources(&mut self, facts: &mut ClusterFacts, program: &Program) {
        if self.last(|given| given.resources.as_ref()).is_none() {
            return;
        }
        for (given, path) in self.layers {
            for (index, object) in given.resources.iter().flatten().enumerate() {
                let object = Value::Object(object.clone());
                if !object["apiVersion"].is_string() || !object["kind"].is_string() {
                    let path = format!("{path}.resources[{index}]");
                    self.refuse(&path, "nothing can select this resource", "give it `apiVersion` and `kind`");
                }
                let same_type = |other: &Value| ["apiVersion", "kind"].iter().all(|key| other[key] == object[key]);
                let named = identity(&object).1.is_some();
                facts.resources.retain(|other| !(named && same_type(other) && identity(other) == identity(&object)));
                facts.resources.push(Arc::new(object));
            }
        }
        // A request that failed stays so, unless the case gives objects of its kind.
        let given: Vec<_> = self.layers.iter().flat_map(|(given, _)| given.resources.iter().flatten()).collect();
        let is_given =
            |entry: &Collected| given.iter().any(|it| it.get("kind").is_some_and(|kind| *kind == *entry.kind));
        let mut collected = facts.collected.take().unwrap_or_default();
        collected.retain(|entry| !is_given(entry));
        let failed: Vec<_> =
            collected.iter().filter(|it| it.unknown.is_some() || it.not_served).map(|it| it.kind.clone()).collect();
        let pods = program.parts.protected_pods.iter().map(|protected| protected.pods.clone());
        let selections =
            program.selections().into_iter().chain(pods).filter(|selection| !failed.contains(&selection.kind));
        collected.extend(selections.map(|it| Collected {
            api_version: it.api_version,
            kind: it.kind,
            ..Collected::default()
        }));
        facts.collected = Some(collected);
    }

    fn set_requests(&self, facts: &mut ClusterFacts, program: &Program) {
        let Some(at) = self.last(|given| given.requested_at) else { return };
        let requests = program.upgrades.iter().map(|upgrade| UpgradeRequests {
            kind: upgrade.kind().to_owned(),
            name: upgrade.name.to_string(),
            targets: upgrade.targets(&facts.nodes).into_iter().map(|target| RequestedTarget { target, at }).collect(),
        });
        facts.run.requested = Fact::Known(requests.collect());
    }

    fn add_queries(&mut self, facts: &mut ClusterFacts, program: &Program) {
        let asked = program.fact_requests();
        for (given, path) in self.layers {
            for (index, result) in given.queries.iter().enumerate() {
                let path = format!("{path}.queries[{index}]");
                if let Some(problem) = result.problem() {
                    self.refuse(&path, problem, "write it as in a ClusterFacts");
                } else if !asked.contains(&FactRequest::Query(result.promql.trim().to_owned())) {
                    self.refuse(&path, "no policy of this case has this query", "copy `promql` from the policy");
                }
                record_query(facts, result.clone());
            }
        }
    }

    fn set_peers(&mut self, facts: &mut ClusterFacts, program: &Program) {
        facts.peers.own_name = self.last(|given| given.cluster_name.clone());
        let followed = program.followed(None);
        for (given, path) in self.layers {
            for (name, reached) in &given.peers {
                if !followed.contains(name.as_str()) {
                    let message = format!("no policy of this case follows `{name}`");
                    self.refuse(&format!("{path}.peers.{name}"), message, "copy the name from `follows`");
                }
                let evidence = match reached {
                    Fact::Known(reached) => Some(Evidence { reached: reached.clone(), ..Evidence::default() }),
                    Fact::Unknown(cause) => Some(Evidence::unknown(cause)),
                    Fact::Absent => None,
                };
                facts.peers.evidence.remove(name);
                facts.peers.evidence.extend(evidence.map(|evidence| (name.clone(), Arc::new(evidence))));
            }
        }
    }

    fn check_id(&mut self, program: &Program, id: &str, path: &str) {
        if let Err(advice) = program.find_id(id) {
            self.refuse(path, format!("nothing in this case's inputs has the id `{id}`"), advice.to_string());
        }
    }
}

fn changed(node: &Node, changes: &Object) -> serde_json::Result<Node> {
    let mut fields = serde_json::to_value(node)?;
    for (name, value) in changes {
        match (name.as_str(), &mut fields[name], value) {
            ("labels" | "annotations", Value::Object(old), Value::Object(new)) => old.extend(new.clone()),
            (_, old, new) => *old = new.clone(),
        }
    }
    serde_json::from_value(fields)
}
