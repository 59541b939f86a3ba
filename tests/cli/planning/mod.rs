//! What `talgate plan` decides. Each test starts from a small healthy cluster and changes one thing.

mod drain_once;
mod effects;
mod examples;
mod fewest;
mod field_reports;
mod goals;
mod guards;
mod limits;
mod machines;
mod mid_run;
mod route;
mod schedule;
mod shortcuts;
mod text;
mod watches;

use serde_json::{Value, json};

use crate::support::{Output, Workspace};

/// A Wednesday.
const NOW: &str = "2026-03-04T12:00:00Z";

#[derive(Clone)]
struct Case {
    documents: Vec<Value>,
    facts: Value,
    now: &'static str,
}

struct Planned(Value);

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn merge(into: &mut Value, changes: &str) {
    into.as_object_mut().unwrap().extend(yaml(changes).as_object().unwrap().clone());
}

/// Nodes named cp-1, cp-2, ... and w-1, w-2, ...
fn cluster(control_planes: usize, workers: usize, talos: &str, kubernetes: &str) -> Case {
    let control_planes = (1..=control_planes).map(|index| {
        json!({"name": format!("cp-{index}"), "role": "ControlPlane", "talos": talos, "kubelet": kubernetes,
            "apiServer": kubernetes, "etcd": {"healthy": true}})
    });
    let workers =
        (1..=workers).map(|index| json!({"name": format!("w-{index}"), "talos": talos, "kubelet": kubernetes}));
    let nodes: Vec<_> = control_planes.chain(workers).collect();
    Case {
        documents: Vec::new(),
        facts: json!({"apiVersion": "talgate.dev/v1alpha1", "kind": "ClusterFacts", "nodes": nodes}),
        now: NOW,
    }
}

/// Workers that need one Talos patch, under a control plane that has it.
fn workers(count: usize) -> Case {
    cluster(1, count, "v1.12.2", "v1.34.1").node("cp-1", "talos: v1.12.6").talos("v1.12.6")
}

impl Case {
    fn document(mut self, kind: &str, name: &str, spec: &str) -> Self {
        self.documents.retain(|document| document["kind"] != kind || document["metadata"]["name"] != name);
        self.documents.push(
            json!({"apiVersion": "talgate.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": yaml(spec)}),
        );
        self
    }

    fn talos(self, version: &str) -> Self {
        self.document("TalosUpgrade", "talos", &format!("talos: {{version: {version}}}"))
    }

    fn kubernetes(self, version: &str) -> Self {
        self.document("KubernetesUpgrade", "k8s", &format!("kubernetes: {{version: {version}}}"))
    }

    fn policy(self, spec: &str) -> Self {
        self.document("UpgradePolicy", "p", spec)
    }

    /// Changes the spec of the last document.
    fn with(mut self, changes: &str) -> Self {
        merge(&mut self.documents.last_mut().unwrap()["spec"], changes);
        self
    }

    fn annotated(mut self, annotations: &str) -> Self {
        self.documents.last_mut().unwrap()["metadata"]["annotations"] = yaml(annotations);
        self
    }

    fn node(mut self, name: &str, changes: &str) -> Self {
        merge(
            self.facts["nodes"].as_array_mut().unwrap().iter_mut().find(|node| node["name"] == name).unwrap(),
            changes,
        );
        self
    }

    fn facts(mut self, changes: &str) -> Self {
        merge(&mut self.facts, changes);
        self
    }

    fn at(self, now: &'static str) -> Self {
        Self { now, ..self }
    }

    fn run(&self, args: &[&str]) -> Output {
        self.command("plan", args)
    }

    fn command(&self, command: &str, args: &[&str]) -> Output {
        let documents: Vec<_> =
            self.documents.iter().map(|document| serde_json::to_string_pretty(document).unwrap()).collect();
        let workspace =
            Workspace::new().file("input.yaml", documents.join("\n---\n")).file("facts.json", self.facts.to_string());
        workspace.run(&[&[command, "input.yaml", "--facts", "facts.json", "--now", self.now], args].concat())
    }

    #[track_caller]
    fn is(&self, verdict: &str) -> Planned {
        Planned::of(&self.run(&["-o", "json"]), verdict)
    }
}

impl Planned {
    #[track_caller]
    fn of(output: &Output, verdict: &str) -> Self {
        let plan = output.json();
        assert_eq!(plan["verdict"], verdict, "{plan:#}");
        output.exits(match verdict {
            "Denied" => 1,
            "Unknown" => 3,
            _ => 0,
        });
        Self(plan)
    }

    fn items(value: &Value) -> impl Iterator<Item = &Value> {
        value.as_array().unwrap().iter()
    }

    fn nodes(wave: &Value) -> String {
        Self::items(&wave["steps"]).map(|step| step["node"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    /// Each wave as its start and its nodes. The day is left out if it is that of `NOW`.
    #[track_caller]
    fn waves(&self, expected: &[&str]) -> &Self {
        let waves = Self::items(&self.0["waves"]).map(|wave| {
            let start = wave["start"].as_str().map_or("?", |start| start[..16].trim_start_matches(&NOW[..11]));
            format!("{start} {}", Self::nodes(wave))
        });
        assert_eq!(waves.collect::<Vec<_>>(), expected);
        self
    }

    #[track_caller]
    fn passes(&self, expected: &[&str]) -> &Self {
        let passes = Self::items(&self.0["passes"]).enumerate().map(|(index, pass)| {
            let nodes: Vec<_> =
                Self::items(&self.0["waves"]).filter(|wave| wave["pass"] == index).map(Self::nodes).collect();
            format!("{} {} {}", pass["kind"].as_str().unwrap(), pass["to"].as_str().unwrap(), nodes.join(" "))
        });
        assert_eq!(passes.collect::<Vec<_>>(), expected);
        self
    }

    /// Every finding but the deferred ones, as its effect, its rule and its nodes.
    #[track_caller]
    fn findings(&self, expected: &[&str]) -> &Self {
        let findings =
            Self::items(&self.0["findings"]).filter(|finding| finding["effect"] != "Deferred").map(|finding| {
                let words = [&finding["effect"], &finding["rule"]].into_iter().chain(Self::items(&finding["nodes"]));
                words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
            });
        assert_eq!(findings.collect::<Vec<_>>(), expected, "{:#}", self.0["findings"]);
        self
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Self {
        let mut messages = Self::items(&self.0["findings"]).map(|finding| finding["message"].as_str().unwrap());
        assert!(messages.any(|message| message.contains(text)), "no {text:?} in {:#}", self.0["findings"]);
        self
    }

    fn steps(&self) -> impl Iterator<Item = &Value> {
        Self::items(&self.0["waves"]).flat_map(|wave| Self::items(&wave["steps"]))
    }

    /// How many steps have this flag.
    fn count(&self, flag: &str) -> usize {
        self.steps().filter(|step| step[flag] == true).count()
    }

    fn image(&self) -> &Value {
        &self.0["waves"][0]["steps"][0]["image"]
    }
}
