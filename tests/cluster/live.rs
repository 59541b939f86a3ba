//! `plan` and `snapshot` against a live cluster.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Run, Sandbox, tool, wait_until};

const THREE_AND_ONE: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.8}
  - {name: cp-2, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.8, etcd: {healthy: true, leader: true}}
  - {name: cp-3, role: ControlPlane, talos: v1.11.6, kubelet: v1.33.8}
  - {name: w-1, talos: v1.11.6, kubelet: v1.33.8, extensions: [iscsi-tools], platform: hcloud, secureBoot: true}
";

const TALOS: &str = "{kind: TalosUpgrade, metadata: {name: talos}, spec: {talos: {version: v1.12.6}}}";
const KUBERNETES: &str = "{kind: KubernetesUpgrade, metadata: {name: k8s}, spec: {kubernetes: {version: v1.34.4}}}";

/// A sandbox, whose folder is also the working directory of what runs against it.
struct Live(Sandbox);

impl Live {
    fn start(facts: &str) -> Self {
        Self(Sandbox::start(facts))
    }

    fn write(&self, name: &str, text: impl AsRef<str>) {
        self.0.write(name, text.as_ref());
    }

    /// Each is a flow mapping with no `apiVersion`.
    fn documents(&self, documents: &[&str]) {
        let typed = documents.iter().map(|it| it.replacen('{', "---\n{apiVersion: talgate.dev/v1alpha1, ", 1) + "\n");
        self.write("documents.yaml", typed.collect::<String>());
    }

    /// With no talosconfig, unless `source` names one.
    fn plan_from(&self, source: &[&str]) -> Value {
        let arguments = [&["plan", "documents.yaml", "--now", "2026-03-04T12:00:00Z", "-o", "json"], source].concat();
        let output = self.0.talgate(&arguments).env_remove("TALOSCONFIG").feed("");
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr))
    }

    fn plan_with(&self, talosconfig: &str) -> Value {
        self.plan_from(&["--strict", "--kubeconfig", "kubeconfig", "--talosconfig", talosconfig])
    }

    fn plan(&self) -> Value {
        self.plan_with("talosconfig")
    }

    fn snapshot(&self, more: &[&str]) -> String {
        self.0.talgate(&["snapshot"]).args(more).ok()
    }

    fn kubectl(&self, args: &[&str]) -> String {
        self.0.kubectl(args).ok()
    }

    fn create(&self, objects: impl IntoIterator<Item = Value>) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
        self.write("objects.json", list.to_string());
        self.kubectl(&["create", "--validate=false", "-f", "objects.json"]);
    }
}

/// `Talos cp-1 v1.11.6 v1.12.6`
fn steps(plan: &Value) -> Vec<String> {
    let steps = plan["waves"].as_array().unwrap().iter().flat_map(|wave| wave["steps"].as_array().unwrap());
    steps.map(|step| ["kind", "node", "from", "to"].map(|field| step[field].as_str().unwrap()).join(" ")).collect()
}

/// Some finding has this effect, is about this node, and says this.
#[track_caller]
fn assert_finds(plan: &Value, effect: &str, node: &str, text: &str) {
    let fits = |finding: &Value| {
        finding["effect"] == effect
            && finding["nodes"].as_array().unwrap().contains(&node.into())
            && finding["message"].as_str().unwrap().contains(text)
    };
    assert!(plan["findings"].as_array().unwrap().iter().any(fits), "no {effect} {node} {text:?} in {plan:#}");
    assert!(effect != "Unknown" || plan["verdict"] == "Unknown", "{plan:#}");
}

#[test]
fn the_api_server_takes_the_examples_and_its_nodes_give_the_same_steps() {
    let live = Live::start(THREE_AND_ONE);
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"));
    live.kubectl(&["apply", "-f", repository.join("crds").to_str().unwrap()]);
    live.kubectl(&["wait", "--for=condition=Established", "--timeout=120s", "crd", "--all"]);
    let examples = fs::read_dir(repository.join("examples")).unwrap().map(|entry| entry.unwrap().path());
    let files = examples.flat_map(|example| ["upgrades.yaml", "policy.yaml"].map(|name| example.join(name)));
    let applied = files
        .filter(|file| file.exists())
        .map(|file| live.kubectl(&["apply", "--dry-run=server", "-f", file.to_str().unwrap()]));
    assert!(applied.count() >= 5);

    live.documents(&[TALOS, KUBERNETES]);
    live.kubectl(&["apply", "-f", "documents.yaml"]);
    live.write("documents.yaml", live.kubectl(&["get", "talosupgrades,kubernetesupgrades", "-o", "yaml"]));
    let expected = steps(&live.plan_from(&["--kubeconfig", "kubeconfig"]));
    assert_eq!(expected.len(), 4 + 3 + 4);
    for format in ["yaml", "json"] {
        live.write("nodes", live.kubectl(&["get", "nodes", "-o", format]));
        assert_eq!(steps(&live.plan_from(&["--facts", "nodes"])), expected);
    }
}

#[test]
fn a_strict_plan_defers_nothing_changes_nothing_and_equals_its_snapshot() {
    let live = Live::start(THREE_AND_ONE);
    let config_map = |n| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("c{n}"), "labels": {"a": "b"}}});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "hunter2"}});
    // More than one page of them.
    live.create((0..501).map(config_map).chain([secret]));
    let policy = "{kind: UpgradePolicy, metadata: {name: p}, spec: {
        resources: [{as: maps, apiVersion: v1, kind: ConfigMap, labelSelector: {matchLabels: {a: b}}},
                    {as: none, apiVersion: batch/v1, kind: Job}, {as: secrets, apiVersion: v1, kind: Secret}],
        rules: [{name: r, require: size(resources.maps) == 501 && size(resources.none) == 0}]}}";
    live.documents(&[TALOS, KUBERNETES, policy]);

    let plan = live.plan();
    assert_eq!((&plan["verdict"], &plan["findings"]), (&json!("Allowed"), &json!([])), "{plan:#}");
    assert_eq!(steps(&plan)[2], "Talos cp-2 v1.11.6 v1.12.6", "the etcd leader goes last");
    let image = plan["waves"][3]["steps"][0]["image"].as_str().unwrap();
    assert!(image.starts_with("factory.talos.dev/hcloud-installer-secureboot/"), "{image}");
    for format in ["yaml", "json"] {
        let snapshot = live.snapshot(&["documents.yaml", "-o", format]);
        assert!(snapshot.contains("never reads Secrets"));
        for word in ["aHVudGVyMg", "hunter2", "resourceVersion", "managedFields", "lastHeartbeatTime", "LS0tLS1CRUdJTi"]
        {
            assert!(!snapshot.contains(word), "{word}");
        }
        live.write("snapshot", snapshot);
        let replayed = live.plan_from(&["--strict", "--facts", "snapshot"]);
        for field in ["verdict", "id", "waves", "findings"] {
            assert_eq!(replayed[field], plan[field], "{field}");
        }
    }
    assert!(live.0.calls().is_empty());
}

#[test]
fn what_cannot_be_asked_is_unknown_with_its_node_and_cause() {
    let live = Live::start(THREE_AND_ONE);
    // Every Node says that it is at this target.
    live.documents(&[&TALOS.replace("v1.12.6", "v1.11.6")]);
    assert_eq!(live.plan()["verdict"], "UpToDate");
    for (option, cause) in [("--lifetime=-60", "expired"), ("--role=os:nothing", "permission denied")] {
        live.write("other", live.0.ctl(&["talosconfig", option]));
        assert_finds(&live.plan_with("other"), "Unknown", "w-1", cause);
    }

    let mut stranger = tool("talosctl", &live.0.path("."));
    stranger.args(["gen", "config", "other", "https://127.0.0.1:1", "-t", "talosconfig", "-o", "-"]);
    let ca = |text: &str| text.lines().find_map(|line| line.trim().strip_prefix("ca: ")).unwrap().to_owned();
    let ours = live.0.ctl(&["talosconfig"]);
    live.write("other", ours.replace(&ca(&ours), &ca(&stranger.ok())));
    assert_finds(&live.plan_with("other"), "Unknown", "w-1", "tls");

    live.0.ctl(&["fault", "unreachable", "w-1"]);
    assert_finds(&live.plan(), "Unknown", "w-1", "unreachable");
    live.0.ctl(&["clear", "unreachable", "w-1"]);

    live.documents(&[TALOS]);
    live.0.ctl(&["fault", "etcd-down", "cp-3"]);
    assert_finds(&live.plan(), "Wait", "cp-1", "unhealthy on cp-3");
    live.0.ctl(&["clear", "etcd-down", "cp-3"]);

    live.write("talosconfig", live.0.ctl(&["talosconfig", "--role=os:reader"]));
    let node = &serde_json::from_str::<Value>(&live.snapshot(&[])).unwrap()["nodes"][0];
    assert_eq!(
        (&node["installImage"], &node["etcd"]["healthy"], &node["platform"]),
        (&Value::Null, &json!(true), &json!("metal"))
    );
}

#[test]
fn a_forbidden_request_gives_the_rule_to_add() {
    let live = Live::start(THREE_AND_ONE);
    live.documents(&[KUBERNETES]);
    let mut config: Value = serde_json::from_str(&live.kubectl(&["config", "view", "--raw", "-o", "json"])).unwrap();
    config["users"][0]["user"]["as"] = "limited".into();
    live.write("limited", config.to_string());
    live.kubectl(&["create", "clusterrole", "nodes", "--verb=list", "--resource=nodes"]);
    live.kubectl(&["create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--user=limited"]);
    let plan = || live.plan_from(&["--kubeconfig", "limited"]);
    wait_until("the binding takes effect", || !plan().to_string().contains("listing nodes"));
    assert_finds(&plan(), "Unknown", "cp-1", r#"{apiGroups: [""], resources: [pods]"#);
}

#[test]
fn the_reader_of_the_examples_sees_what_an_admin_does_and_is_refused_nothing() {
    let live = Live::start(THREE_AND_ONE);
    live.documents(&[TALOS, KUBERNETES]);
    live.0.apply(include_str!("../../examples/ci/reader.yaml"));
    // A budget that allows nothing has its namespace's pods listed.
    live.kubectl(&["create", "poddisruptionbudget", "db", "--selector=app=db", "--min-available=1"]);
    let crds = concat!(env!("CARGO_MANIFEST_DIR"), "/crds/upgraderuns.yaml");
    live.kubectl(&["apply", "--server-side", "-f", crds]);
    wait_until("the kind is served", || live.0.kubectl(&["get", "upgraderuns"]).run().code == 0);
    live.0.apply(include_str!("../fixtures/v1alpha1/runs/failed-steps.yaml"));

    let mut config: Value = serde_json::from_str(&live.kubectl(&["config", "view", "--raw", "-o", "json"])).unwrap();
    config["users"][0]["user"]["as"] = "system:serviceaccount:talgate-ci:reader".into();
    live.write("reader", config.to_string());
    let plan = || live.plan_from(&["--kubeconfig", "reader"]);
    wait_until("the binding takes effect", || !plan().to_string().contains("listing nodes"));
    let refusals = live.0.refusals();
    let seen = |plan: Value| (plan["findings"].clone(), plan["facts"]["notes"].clone(), steps(&plan));
    assert_eq!(seen(plan()), seen(live.plan_from(&[])));
    let snapshot: Value = serde_json::from_str(&live.snapshot(&["--kubeconfig", "reader"])).unwrap();
    assert!(snapshot["run"]["failed"][0].is_object(), "{}", snapshot["run"]);
    assert_eq!(live.0.refusals(), refusals);

    // The role as the first release shipped it.
    let role = include_str!("../../examples/ci/reader.yaml");
    live.0.apply(&role.replace("[upgraderuns]\n    verbs: [get, list]", "[upgraderuns]\n    verbs: [list]"));
    let rule = "resources: [upgraderuns], verbs: [get, list";
    wait_until("the plan gives the rule", || plan().to_string().contains(rule));
    assert_eq!(plan()["verdict"], "Unknown");
    let refused = live.0.talgate(&["snapshot", "--kubeconfig", "reader"]).run();
    assert!(refused.code == 3 && refused.stdout.is_empty() && refused.stderr.contains(rule), "{}", refused.stderr);
    assert!(live.0.refusals() > refusals);
}

#[test]
fn lagging_followers_go_first_and_what_blocks_a_drain_is_named() {
    let live = Live::start(&format!("{THREE_AND_ONE}  - {{name: w-2}}\nfollowers: v1.32.12\n"));
    let metadata = json!({"name": "db-1", "labels": {"app": "db"}});
    live.create([
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "db"}}),
        json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"},
               "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}}),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata,
               "spec": {"nodeName": "w-1", "serviceAccountName": "db", "containers": [{"name": "db", "image": "db"}]}}),
    ]);
    live.kubectl(&["wait", "--for=condition=Ready", "--timeout=120s", "pod/db-1"]);
    live.documents(&[KUBERNETES]);
    let plan = live.plan();
    assert_eq!(steps(&plan)[..2], ["ControlPlane cp-1 v1.32.12 v1.33.8", "ControlPlane cp-1 v1.33.8 v1.34.4"]);
    assert!(plan.to_string().contains("kube-controller-manager on cp-1 is still at v1.32.12"), "{plan:#}");
    assert_finds(&plan, "Warn", "w-1", "default/db allows no eviction of default/db-1");
}

#[test]
fn a_node_is_known_by_an_address_of_its_own() {
    let live = Live::start(THREE_AND_ONE);
    live.documents(&[TALOS]);
    let address = |name| {
        live.kubectl(&["get", "node", name, "-o", r#"jsonpath={.status.addresses[?(@.type=="InternalIP")].address}"#])
    };
    let internal = |address: &str| json!({"type": "InternalIP", "address": address});

    let dual_stack = json!({"status": {"addresses": [internal(&address("cp-1")), internal("::1")]}});
    live.kubectl(&["patch", "node", "cp-1", "--subresource=status", "--type=merge", "-p", &dual_stack.to_string()]);
    assert_eq!(steps(&live.plan()).iter().filter(|step| step.contains("cp-1")).count(), 1);

    let info = json!({"osImage": "Talos (v1.11.6)", "kubeletVersion": "v1.33.8"});
    let status = json!({"addresses": [internal(&address("w-1"))], "nodeInfo": info});
    live.create([json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "stale"}, "status": status})]);
    let plan = live.plan();
    assert_finds(&plan, "Unknown", "w-1", "the Node stale has the same address");
    assert_finds(&plan, "Unknown", "stale", "the Node w-1 has the same address");

    live.kubectl(&[
        "patch",
        "node",
        "w-1",
        "--subresource=status",
        "--type=merge",
        "-p",
        r#"{"status": {"addresses": []}}"#,
    ]);
    assert_finds(&live.plan(), "Unknown", "stale", "is w-1; this Node may be stale");
}

#[test]
fn a_fleet_reads_its_contexts_and_a_minimal_snapshot_gives_the_same_steps() {
    let live = Live::start(THREE_AND_ONE);
    live.documents(&[TALOS, KUBERNETES]);
    live.kubectl(&["annotate", "node", "w-1", "example.com/rack=r1", "talgate.dev/version=v1.12.5"]);
    let context = live.kubectl(&["config", "current-context"]);
    let cluster =
        |name| json!({"name": name, "paths": ["documents.yaml"], "facts": "a.json", "context": context.trim()});
    let spec = json!({"clusters": [cluster("a"), cluster("b")]});
    let fleet = json!({"apiVersion": "talgate.dev/v1alpha1", "kind": "Fleet", "metadata": {"name": "f"}, "spec": spec});
    live.write("talgate.yaml", fleet.to_string());

    let snapshot = live.snapshot(&["--cluster=a", "--minimal"]);
    let id = live.kubectl(&["get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}"]);
    let address = live.kubectl(&["get", "node", "w-1", "-o", "jsonpath={.status.addresses[0].address}"]);
    assert!(snapshot.contains(&format!("\"clusterId\": \"{id}\"")) && snapshot.contains("v1.12.5"), "{snapshot}");
    assert!(!snapshot.contains(&address) && !snapshot.contains("rack") && !snapshot.contains("nodeInfo"), "{snapshot}");
    live.write("a.json", snapshot);

    let plan = |more: &[&str]| -> Value {
        serde_json::from_str(&live.0.talgate(&["plan", "-o", "json"]).args(more).run().stdout).unwrap()
    };
    let [stored, fresh] =
        [&["--cluster=a"][..], &["--cluster=a", "--live"]].map(|it| plan(it)["clusters"][0]["report"].take());
    assert!(
        fresh["facts"]["source"].as_str().unwrap().starts_with("the live cluster")
            && stored["facts"]["source"] == "a.json"
    );
    assert_eq!((steps(&stored).len(), &stored["id"]), (4 + 3 + 4, &fresh["id"]));
    assert!(plan(&["--live"])["clusters"][1]["errors"][0]["message"].as_str().unwrap().contains(&id));
}
