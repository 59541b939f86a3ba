//! What the planner reads of a machine, and that each kind of node comes back as it was. The nodes are simulated.

use serde_json::json;

use crate::support::Cluster;

const TALOS: &str = "talosupgrades/talos";
const QUICK: [&str; 2] = ["--no-controllers", "--reboot-ms=200"];

fn upgrade(version: &str, pool: &str) -> String {
    let spec = json!({"talos": {"version": version}, "nodeSelector": {"matchLabels": {"pool": pool}}});
    json!({"kind": "TalosUpgrade", "metadata": {"name": "talos"}, "spec": spec}).to_string()
}

fn waiver(rule: &str) -> String {
    let spec = json!({"waivers": [{"rule": rule, "reason": "On purpose."}]});
    json!({"kind": "UpgradePolicy", "metadata": {"name": "p"}, "spec": spec}).to_string()
}

#[test]
fn nodes_keep_their_platform_kernel_arguments_schematic_kubelet_and_data() {
    let facts = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.1, kubelet: v1.31.1}
  - {name: cloud, talos: v1.13.1, platform: hcloud, installImage: 'ghcr.io/siderolabs/installer:v1.13.1', labels: {pool: a}}
  - {name: grub, talos: v1.13.1, extraKernelArgs: [net.ifnames=0], labels: {pool: a}}
  - {name: private, talos: v1.13.1, schematic: ab12, factory: factory.example, installImage: '', labels: {pool: a}}
  - {name: unpinned, talos: v1.13.1, unpinnedImages: [kubelet], labels: {pool: unpinned}}
  - {name: old, talos: v1.7.5, kubelet: v1.30.1, labels: {pool: old}}
";
    let cluster = Cluster::start(facts, &QUICK);
    let _controller = cluster.controller("only", &[]);
    let machine = |node| cluster.sandbox.machine(node);

    cluster.apply(&upgrade("v1.13.2", "unpinned"));
    cluster.reaches(TALOS, "Denied", "builtin/pinned-kubernetes (unpinned)");
    cluster.apply(&upgrade("v1.7.7", "old"));
    cluster.reaches(TALOS, "Denied", "builtin/oldest-talos (old)");
    assert_eq!(cluster.sandbox.calls().len(), 0);

    cluster.apply(&waiver("builtin/oldest-talos"));
    cluster.reaches(TALOS, "UpToDate", "");
    assert_eq!((&machine("old")["talos"], &machine("old")["wipes"]), (&json!("v1.7.7"), &json!(0)));

    cluster.apply(&upgrade("v1.13.2", "a"));
    cluster.reaches(TALOS, "UpToDate", "");
    assert_eq!(["cloud", "grub", "private"].map(|node| machine(node)["talos"].clone()), ["v1.13.2"; 3]);
    assert_eq!(machine("cloud")["platform"], "hcloud");
    assert_eq!(machine("grub")["kernelArgs"], json!(["net.ifnames=0"]));
    assert_eq!([&machine("private")["schematic"], &machine("private")["factory"]], ["ab12", "factory.example"]);
    // From 1.13.4 that flag would skip Talos's own etcd check.
    let call = cluster.sandbox.calls().into_iter().rfind(|it| it.node == "grub" && it.method.ends_with("/Upgrade"));
    assert_eq!(call.unwrap().details["preserve"], false);
}

#[test]
fn a_control_plane_takes_the_last_patch_of_1_10_before_etcd_moves_on() {
    let facts = "nodes: [{name: cp-1, role: ControlPlane, talos: v1.10.3, kubelet: v1.33.1, labels: {pool: a}}]";
    let cluster = Cluster::start(facts, &QUICK);
    cluster.sandbox.ctl(&["fault", "etcd-zombie-member", "cp-1"]);
    cluster.apply(&waiver("builtin/outage-approval"));
    cluster.apply(&upgrade("v1.11.6", "a"));
    let _controller = cluster.controller("only", &[]);
    cluster.reaches(TALOS, "UpToDate", "");
    let hops: Vec<_> = cluster.run()["steps"].as_array().unwrap().iter().map(|step| step["to"].clone()).collect();
    assert_eq!(hops, ["v1.10.9", "v1.11.6"]);
}
