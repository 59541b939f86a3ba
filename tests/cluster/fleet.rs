//! Two sandboxes, of which one follows the other, and the commands that work on both.

use std::fs;
use std::net::TcpListener;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::{Cluster, Controller, OURS, Output, Run, repository, tool, yaml};

const TALOS: &str = "talosupgrades/talos";
const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.1}
  - {name: w-1, talos: v1.13.1, labels: {pool: a}}
  - {name: w-2, talos: v1.13.1, labels: {pool: a}}
";
const SOAK: TimeDelta = TimeDelta::seconds(6);

struct Fleet {
    staging: Cluster,
    prod: Cluster,
}

fn documents(version: &str, soak: &str, followed: &[&str]) -> String {
    let upgrade = json!({"talos": {"version": version}, "nodeSelector": {"matchLabels": {"pool": "a"}}});
    let waivers = json!([{"rule": "builtin/no-downgrade", "reason": "It is a test."}]);
    let policy = json!({"follows": [{"name": "first", "clusters": followed, "soak": soak}], "waivers": waivers});
    let document = |kind, name, spec| json!({"apiVersion": "talgate.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    format!("{}\n---\n{}\n", document("UpgradePolicy", "p", policy), document("TalosUpgrade", "talos", upgrade))
}

/// A cluster's and a user's entry of a kubeconfig.
fn admin(cluster: &Cluster) -> (Value, Value) {
    let own = yaml(&fs::read_to_string(cluster.sandbox.path("kubeconfig")).unwrap()).remove(0);
    (own["clusters"][0]["cluster"].clone(), own["users"][0]["user"].clone())
}

fn kubeconfig(contexts: &[(&str, &(Value, Value))]) -> String {
    let list =
        |entry: fn(&str, &(Value, Value)) -> Value| Value::from_iter(contexts.iter().map(|(name, it)| entry(name, it)));
    let contexts = list(|name, _| json!({"name": name, "context": {"cluster": name, "user": name}}));
    let clusters = list(|name, (cluster, _)| json!({"name": name, "cluster": cluster}));
    json!({"contexts": contexts, "clusters": clusters, "users": list(|name, (_, user)| json!({"name": name, "user": user}))}).to_string()
}

fn time(value: &Value) -> DateTime<Utc> {
    value.as_str().unwrap_or_else(|| panic!("{value} is no time")).parse().unwrap()
}

impl Fleet {
    fn start() -> Self {
        let start = || Cluster::start(FACTS, &["--no-controllers", "--reboot-ms=200"]);
        let (staging, prod) = std::thread::scope(|threads| {
            let staging = threads.spawn(start);
            (start(), staging.join().unwrap())
        });
        Self { staging, prod }
    }

    /// Staging, with nothing but the chart's role for peers.
    fn reader(&self) -> (Value, Value) {
        let sandbox = &self.staging.sandbox;
        let mut helm = tool("helm", &sandbox.path(""));
        helm.args(["template", "talgate"]).arg(repository().join("charts/talgate"));
        helm.args([
            "--namespace=default",
            "--kube-version=1.34.0",
            "--set=peers.reader=true",
            "--show-only=templates/peer.yaml",
        ]);
        sandbox.apply(&helm.ok());
        (admin(&self.staging).0, json!({"token": sandbox.kubectl(&["create", "token", "talgate-peer"]).ok().trim()}))
    }

    fn follower(&self, name: &str) -> Controller {
        self.prod.controller("prod", &["--peers-kubeconfig=peers", "--cluster-name", name])
    }

    fn reached(&self) -> Value {
        self.staging.get(&format!("{OURS}/{TALOS}"))["status"]["reached"].clone()
    }

    /// In a repository of both, and of a cluster that is not there.
    fn talgate(&self, arguments: &[&str]) -> Output {
        let mut command = self.prod.sandbox.talgate(arguments);
        command.current_dir(self.prod.sandbox.path("repository")).env("KUBECONFIG", self.prod.sandbox.path("admins"));
        command.env("TALOSCONFIG", self.prod.sandbox.path("both")).run()
    }

    fn write_repository(&self, documents: &str) {
        let sandbox = &self.prod.sandbox;
        let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let gone = (json!({"server": format!("https://{closed}")}), json!({"token": "hunter2"}));
        sandbox.write(
            "admins",
            &kubeconfig(&[("staging", &admin(&self.staging)), ("prod", &admin(&self.prod)), ("gone", &gone)]),
        );
        let context = |cluster: &Cluster| {
            let own = yaml(&fs::read_to_string(cluster.sandbox.path("talosconfig")).unwrap()).remove(0);
            own["contexts"][own["context"].as_str().unwrap()].clone()
        };
        let contexts =
            json!({"staging": context(&self.staging), "prod": context(&self.prod), "gone": context(&self.prod)});
        sandbox.write("both", &json!({"context": "prod", "contexts": contexts}).to_string());
        // Both have the same node names and addresses, so only the context's name keeps their machines apart.
        let entry =
            |name| json!({"name": name, "paths": ["c"], "facts": format!("facts/{name}.json"), "context": name});
        let spec = json!({"clusters": (["staging", "prod", "gone"].map(entry))});
        let fleet =
            json!({"apiVersion": "talgate.dev/v1alpha1", "kind": "Fleet", "metadata": {"name": "f"}, "spec": spec});
        fs::create_dir_all(sandbox.path("repository/c")).unwrap();
        sandbox.write("repository/talgate.yaml", &fleet.to_string());
        sandbox.write("repository/c/all.yaml", documents);
    }
}

#[test]
fn production_takes_a_version_only_after_staging_has_soaked_it() {
    let fleet = Fleet::start();
    let Fleet { staging, prod } = &fleet;
    let reader = fleet.reader();
    prod.sandbox.write("peers", &kubeconfig(&[("staging", &reader)]));
    let (mut first, second) = (staging.controller("staging", &["--cluster-name=staging"]), fleet.follower("prod"));

    // One version goes to both. The soak is long, so that all which follows happens inside it.
    let version = documents("v1.13.2", "1h", &["staging"]);
    prod.apply(&version);
    prod.reaches(TALOS, "Waiting", "Not all of its nodes are known to have run it");
    staging.apply(&version);
    staging.reaches(TALOS, "UpToDate", "");
    prod.reaches(TALOS, "Waiting", "until staging has run Talos v1.13.2 for 1h. To go sooner");
    let reached = fleet.reached();
    let until = time(&prod.get(&format!("{OURS}/{TALOS}"))["status"]["holds"][0]["until"]);
    assert!(
        (0..=10).contains(&(until - time(&reached[0]["since"]) - TimeDelta::hours(1)).num_seconds()),
        "{until} {reached}"
    );

    // It holds while staging has no controller or does not answer, and the record outlasts both, and the upgrade.
    assert!(first.terminate());
    prod.reaches(TALOS, "Unknown", "no controller is running there");
    staging.sandbox.ctl(&["api-server", "stop"]);
    prod.apply(&documents("v1.13.2", "1s", &["staging"]));
    prod.reaches(TALOS, "Unknown", "for 1s: it ");
    prod.apply(&version);
    staging.sandbox.ctl(&["api-server", "start"]);
    staging.until("its API server", || !fleet.reached().is_null());
    staging.delete(&format!("{OURS}/upgraderuns"));
    first = staging.controller("staging", &["--cluster-name=staging"]);
    prod.reaches(TALOS, "Waiting", "To go sooner");
    staging.delete(&format!("{OURS}/{TALOS}"));
    staging.apply(&version);
    staging.reaches(TALOS, "UpToDate", "");
    assert_eq!(fleet.reached(), reached);

    // A revert takes the credit away, though the soak that is asked for now has been served.
    staging.apply(&documents("v1.13.1", "1h", &["staging"]));
    staging.reaches(TALOS, "UpToDate", "");
    let soak = format!("{}s", SOAK.num_seconds());
    let version = documents("v1.13.2", &soak, &["staging"]);
    prod.apply(&version);
    prod.reaches(TALOS, "Waiting", "for 6s. Not all of its nodes are known to have run it");
    assert_eq!(prod.sandbox.calls().len(), 0);

    // Then it runs as the fleet's plan says.
    fleet.write_repository(&version);
    let plan = fleet.talgate(&["plan", "--live", "--cluster=staging", "--cluster=prod", "-o=json"]);
    let plan: Value = serde_json::from_str(&plan.stdout).unwrap();
    let [of_staging, of_prod] = [0, 1].map(|index| &plan["clusters"][index]);
    assert_eq!(time(&of_prod["start"]), time(&of_staging["end"]) + SOAK, "{plan:#}");
    staging.apply(&version);
    let watched = fleet.talgate(&["status", "--cluster=staging", "--cluster=prod", "--watch"]);
    assert!(watched.code == 0 && watched.stdout.contains("2 clusters: 2 UpToDate."), "{watched:?}");
    let step = |step: &Value| json!([step["node"], step["to"]]);
    let planned = of_prod["report"]["waves"].as_array().unwrap().iter().map(|wave| step(&wave["steps"][0]));
    assert_eq!(Vec::from_iter(prod.run()["steps"].as_array().unwrap().iter().map(step)), Vec::from_iter(planned));
    let ended = time(&staging.run()["steps"][1]["endedAt"]);
    assert!(time(&prod.sandbox.calls()[0].details["time"]) >= ended + SOAK - TimeDelta::seconds(1));

    commands_go_on_past_a_cluster_that_is_gone(&fleet);
    drop(second);
    wrong_contexts_are_no_yes(&fleet, &reader);
    drop(first);
}

fn commands_go_on_past_a_cluster_that_is_gone(fleet: &Fleet) {
    let path = |name: &str| fleet.prod.sandbox.path(&format!("repository/facts/{name}.json"));
    let run = |arguments: &[&str]| {
        let output = fleet.talgate(arguments);
        assert!(output.code == 3 && !format!("{output:?}").contains("hunter2"), "{output:?}");
        output.stdout
    };
    fs::create_dir(path("gone").parent().unwrap()).unwrap();
    fs::write(path("gone"), FACTS).unwrap();
    let said = run(&["snapshot", "--minimal"]);
    assert!(
        said.starts_with("Changed: 2 clusters\n  staging  facts/staging.json: 3 nodes")
            && said.contains("Not changed: 1 cluster\n  gone "),
        "{said}"
    );
    assert_eq!(fs::read_to_string(path("gone")).unwrap(), FACTS);
    let snapshot = fs::read_to_string(path("staging")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&snapshot).unwrap()["reached"], fleet.reached());
    fs::write(path("prod"), &snapshot).unwrap();
    assert!(run(&["snapshot", "--cluster=prod", "--write"]).contains("is of another cluster"));

    let is_suspended = |cluster: &Cluster| {
        cluster.get(&format!("{OURS}/{TALOS}"))["metadata"]["annotations"]["talgate.dev/suspend"] == "true"
    };
    for (command, expected) in [("suspend", true), ("resume", false)] {
        let said = run(&[command, "--fleet"]);
        assert!(
            said.starts_with("Changed: 2 clusters\n") && said.contains("Not changed: 1 cluster\n  gone "),
            "{said}"
        );
        assert_eq!([&fleet.staging, &fleet.prod].map(is_suspended), [expected; 2]);
    }
    assert!(run(&["resume", "--fleet"]).starts_with("Not changed: 3 clusters\n"));
    assert_eq!(fleet.talgate(&["status", "--cluster=staging", "--cluster=prod", "--watch"]).code, 0);
    let status: Value = serde_json::from_str(&run(&["status", "--fleet=talgate.yaml", "-o=json"])).unwrap();
    assert_eq!([0, 1, 2].map(|index| status["clusters"][index]["reason"].clone()), ["UpToDate", "UpToDate", "Unknown"]);
    assert_eq!(status["clusters"][0]["upgrades"][0]["status"]["reached"], fleet.reached());
    assert!(run(&["status", "--fleet", "--watch"]).starts_with("3 clusters: 1 Unknown, 2 UpToDate.\n  gone "));
    assert_eq!(run(&["status", "--fleet", "-o=html"]).matches("<progress").count(), 2);

    let file = fs::read_to_string(fleet.prod.sandbox.path("repository/talgate.yaml")).unwrap();
    fleet.prod.sandbox.write("repository/slip.yaml", &file.replace(r#""context":"prod""#, r#""context":"staging""#));
    for command in ["suspend", "status"] {
        assert!(run(&[command, "--fleet=slip.yaml", "--cluster=prod"]).contains("gives staging the same `context`"));
    }
    assert!(!is_suspended(&fleet.staging));

    let talosconfig = fs::read_to_string(fleet.prod.sandbox.path("both")).unwrap();
    fleet.prod.sandbox.write("both", &talosconfig.replace(r#""staging":"#, r#""other":"#));
    let plan: Value = serde_json::from_str(&run(&["plan", "--live", "-o=json"])).unwrap();
    let is_noted = |index: usize| plan["clusters"][index]["report"]["facts"].to_string().contains("`talosContext`");
    assert_eq!([0, 1].map(is_noted), [true, false]);
}

fn wrong_contexts_are_no_yes(fleet: &Fleet, reader: &(Value, Value)) {
    let Fleet { staging, prod } = fleet;
    staging.apply(&documents("v1.13.3", "0s", &["staging"]));
    let expired = (reader.0.clone(), json!({"token": "hunter2"}));
    let contexts = [("staging", reader), ("twin", reader), ("itself", &admin(prod)), ("expired", &expired)];
    prod.sandbox.write("peers", &kubeconfig(&contexts));
    prod.apply(&documents("v1.13.3", "0s", &["nowhere"]));
    let (calls, follower) = (prod.sandbox.calls().len(), fleet.follower("prod"));
    for (followed, cause) in [
        (&["nowhere"][..], "it has no context `nowhere`"),
        (&["itself"], "leads to this cluster itself"),
        (&["staging", "twin"], "are one cluster"),
        (&["expired"], "may have expired"),
    ] {
        prod.apply(&documents("v1.13.3", "0s", followed));
        assert!(!prod.reaches(TALOS, "Unknown", cause).contains("hunter2"));
    }
    drop(follower);
    prod.apply(&documents("v1.13.3", "0s", &["staging"]));
    let misnamed = fleet.follower("staging");
    prod.reaches(TALOS, "Unknown", "--cluster-name says that this is staging");
    assert_eq!(prod.sandbox.calls().len(), calls);

    // A credential that is renewed needs no restart.
    drop(misnamed);
    prod.apply(&documents("v1.13.3", "0s", &["expired"]));
    let _follower = fleet.follower("prod");
    prod.reaches(TALOS, "Unknown", "may have expired");
    prod.sandbox.write("peers", &kubeconfig(&[("expired", reader)]));
    prod.reaches(TALOS, "UpToDate", "");
}
