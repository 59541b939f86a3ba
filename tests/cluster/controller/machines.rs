//! The controller on machines that have more than a version: boot entries, pending configs, and two image stores.

use serde_json::{Value, json};

use super::{QUICK, TALOS};
use crate::support::{Cluster, Run, yaml};

const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.1, kubelet: v1.34.1}
  - {name: w-1, labels: {pool: a}}
  - {name: w-2, talos: v1.9.5, kubelet: v1.32.3, labels: {pool: b}}
";

fn upgrade(cluster: &Cluster, pool: &str, version: &str, stage: bool) {
    let spec = json!({"talos": {"version": version}, "nodeSelector": {"matchLabels": {"pool": pool}}, "policy": {"stage": stage}});
    cluster.apply(&json!({"kind": "TalosUpgrade", "metadata": {"name": "talos"}, "spec": spec}).to_string());
}

fn set_debug(cluster: &Cluster, node: &str, mode: &str, on: bool) {
    let patch = json!({"debug": on}).to_string();
    cluster.sandbox.talosctl(node, &["patch", "mc", "v1alpha1", "--mode", mode, "--timeout=1h", "-p", &patch]).ok();
}

fn changes(cluster: &Cluster) -> usize {
    cluster.sandbox.calls().iter().filter(|call| !call.method.ends_with("Pull")).count()
}

#[test]
fn a_node_comes_back_as_it_was() {
    let cluster = Cluster::start(FACTS, &QUICK);
    let _controller = cluster.controller("only", &[]);
    an_installer_fails_early_and_then_late(&cluster);
    somebody_picks_the_old_boot_entry(&cluster);
    a_pending_config_holds_the_step(&cluster, ("w-1", "a"), "try", "v1.13.4");
    the_old_call_finds_its_installer_after_a_hiccup(&cluster);
    an_image_that_annotations_chose_ends_up_in_the_config(&cluster);
    a_pending_config_holds_the_step(&cluster, ("w-2", "b"), "staged", "v1.9.6");
    an_image_of_the_last_pass_is_missing(&cluster);
    a_config_does_not_parse(&cluster);
}

fn an_installer_fails_early_and_then_late(cluster: &Cluster) {
    cluster.sandbox.fault("failed-install", "w-1");
    upgrade(cluster, "a", "v1.13.2", false);
    cluster.reaches(TALOS, "Failed", "The old version still runs");
    assert_eq!(cluster.marked(), [""; 0]);
    cluster.sandbox.clear("failed-install", "w-1");
    cluster.sandbox.fault("failed-install-late", "w-1");
    cluster.says(&["retry"]);
    cluster.reaches(TALOS, "Failed", "It may hold v1.13.2 unbooted");
    assert_eq!(cluster.marked(), ["w-1"]);
    cluster.sandbox.clear("failed-install-late", "w-1");
    cluster.says(&["retry"]);
    cluster.reaches(TALOS, "UpToDate", "");
    assert_eq!(cluster.sandbox.machine("w-1")["bootEntries"], json!(["v1.13.2", "v1.13.1"]));
}

fn somebody_picks_the_old_boot_entry(cluster: &Cluster) {
    cluster.sandbox.fault("boot-menu", "w-1");
    upgrade(cluster, "a", "v1.13.3", false);
    cluster.reaches(TALOS, "Failed", "default boot entry is still v1.13.3");
    upgrade(cluster, "a", "v1.13.2", false);
    cluster.says(&["retry"]);
    cluster.reaches(TALOS, "Failed", "runs Talos v1.13.2 and would boot v1.13.3");
    let before = cluster.sandbox.machine("w-1");
    assert_eq!(before["bootedEntryKept"], true);
    cluster.sandbox.talosctl("w-1", &["rollback"]).ok();
    cluster.until("the reboot", || cluster.sandbox.machine("w-1")["boots"] != before["boots"]);
    cluster.says(&["retry"]);
    cluster.reaches(TALOS, "UpToDate", "");
    assert_eq!(cluster.sandbox.machine("w-1")["bootEntries"], json!(["v1.13.2", "v1.13.3"]));
    upgrade(cluster, "a", "v1.13.3", false);
    cluster.reaches(TALOS, "UpToDate", "");
    assert_eq!(cluster.sandbox.machine("w-1")["bootEntries"], json!(["v1.13.3", "v1.13.2"]));
}

fn a_pending_config_holds_the_step(cluster: &Cluster, (node, pool): (&str, &str), mode: &str, version: &str) {
    set_debug(cluster, node, mode, true);
    assert_eq!(cluster.sandbox.machine(node)["persistentConfig"], false);
    let before = changes(cluster);
    upgrade(cluster, pool, version, false);
    cluster.until("the status to give the way out", || cluster.talgate(&["status"]).stdout.contains("apply-config"));
    assert_eq!((changes(cluster), cluster.marked()), (before, Vec::new()));
    set_debug(cluster, node, "no-reboot", false);
    cluster.reaches(TALOS, "UpToDate", "");
}

fn the_old_call_finds_its_installer_after_a_hiccup(cluster: &Cluster) {
    let before = cluster.sandbox.machine("w-1")["downloads"].as_u64().unwrap();
    cluster.sandbox.fault("flaky-pull", "w-1");
    upgrade(cluster, "a", "v1.13.5", true);
    cluster.reaches(TALOS, "UpToDate", "");
    let after = cluster.sandbox.machine("w-1");
    assert_eq!((&after["downloads"], &after["faults"]), (&json!(before + 1), &json!([])));
}

fn an_image_that_annotations_chose_ends_up_in_the_config(cluster: &Cluster) {
    let (factory, schematic) = ("factory.example/metal-installer", "ab".repeat(32));
    let annotate = |annotations| cluster.patch("/api/v1/nodes/w-1", json!({"metadata": {"annotations": annotations}}));
    annotate(json!({"talgate.dev/factory-url": factory, "talgate.dev/schematic": schematic}));
    upgrade(cluster, "a", "v1.13.6", false);
    cluster.reaches(TALOS, "UpToDate", "");
    let config = yaml(&cluster.sandbox.ctl(&["config", "w-1"])).remove(0);
    assert_eq!(config["machine"]["install"]["image"], format!("{factory}/{schematic}:v1.13.6"));
    annotate(json!({"talgate.dev/factory-url": null, "talgate.dev/schematic": null}));
}

fn an_image_of_the_last_pass_is_missing(cluster: &Cluster) {
    let before = changes(cluster);
    cluster.sandbox.ctl(&["unpublish", "kubelet:v1.34.2"]);
    let nodes = json!({"matchExpressions": [{"key": "pool", "operator": "NotIn", "values": ["b"]}]});
    let spec = json!({"kubernetes": {"version": "v1.34.2"}, "nodeSelector": nodes});
    cluster.apply(&json!({"kind": "KubernetesUpgrade", "metadata": {"name": "k"}, "spec": spec}).to_string());
    cluster.reaches("kubernetesupgrades/k", "Failed", "kubelet:v1.34.2 could not be pulled");
    assert_eq!(changes(cluster), before);
}

fn a_config_does_not_parse(cluster: &Cluster) {
    cluster.sandbox.fault("garbled-config", "w-1");
    cluster.sandbox.ctl(&["publish", "kubelet:v1.34.2"]);
    let snapshot = cluster.talgate(&["snapshot"]);
    let facts: Value = serde_json::from_str(&snapshot.stdout).unwrap();
    assert_eq!(facts["nodes"][1]["installImage"], json!({"unknown": "the machine config cannot be parsed"}));
    cluster.says(&["retry"]);
    cluster.until("the config to be named", || cluster.talgate(&["status"]).stdout.contains("machine config"));
    let status = cluster.talgate(&["status"]).stdout;
    let said = json!([snapshot.stdout, snapshot.stderr, status, cluster.log(), cluster.list("/api/v1/events")]);
    assert!(!said.to_string().contains("SandboxSecret"));
}
