//! The real talosctl against the simulator, so that the simulator and our client cannot share a misreading.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Run, Sandbox, tool, wait_until};

const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.12.2, kubelet: v1.34.3}
  - {name: cp-2, role: ControlPlane, etcd: {leader: true}}
  - {name: cp-3, role: ControlPlane}
  - {name: w-1, extensions: [iscsi-tools]}
  - {name: w-2}
";

/// A sandbox whose CA and `talosconfig` were made by `talosctl gen`.
fn sandbox() -> Sandbox {
    let keys = TempDir::new().unwrap();
    let run = |home: &Path, line: &str| tool("talosctl", home).args(line.split(' ')).ok();
    run(keys.path(), "gen ca --organization ca");
    run(keys.path(), "gen key --name admin");
    run(keys.path(), "gen csr --key admin.key --ip 127.0.0.1");
    run(keys.path(), "gen crt --ca ca --csr admin.csr --name admin");
    let sandbox = Sandbox::start_with(FACTS, &["--no-controllers", "--ca", keys.path().join("ca").to_str().unwrap()]);
    let issued: Value = serde_saphyr::from_str(&sandbox.ctl(&["talosconfig"])).unwrap();
    let endpoint = issued["contexts"]["sandbox"]["endpoints"][0].as_str().unwrap();
    run(keys.path(), "--talosconfig made config add made --ca ca.crt --crt admin.crt --key admin.key");
    run(keys.path(), "--talosconfig made config context made");
    run(keys.path(), &format!("--talosconfig made config endpoint {endpoint}"));
    fs::copy(keys.path().join("made"), sandbox.path("talosconfig")).unwrap();
    sandbox
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} are not all in:\n{text}");
}

#[test]
fn reads_what_talgate_reads() {
    let sandbox = sandbox();
    let talosctl = |node, line: &str| sandbox.talosctl(node, &line.split(' ').collect::<Vec<_>>());
    assert_has(&talosctl("w-1", "version").ok(), &["NODE:        127.1.0.4", "Tag:         v1.12.2"]);
    assert_has(&talosctl("cp-1", "get machinetype -o yaml").ok(), &["spec: controlplane"]);
    assert_has(&talosctl("w-1", "get extensions -o yaml").ok(), &["name: iscsi-tools", "name: schematic"]);
    let words = |line: &str| talosctl("w-1", line).ok().split_whitespace().collect::<Vec<_>>().join(" ");
    let table = "NODE NAMESPACE TYPE ID VERSION TYPE 127.1.0.4 config MachineType machine-type 1 worker";
    assert_eq!(words("get machinetype"), table);
    assert_has(&words("get extensions"), &["VERSION NAME VERSION", "ExtensionStatus 0 1 iscsi-tools v1.0.0"]);
    assert_has(&talosctl("cp-1", "etcd members").ok(), &["cp-1", "cp-2", "https://127.1.0.3:2380"]);
    let status = talosctl("cp-2", "etcd status").ok();
    let member = status.lines().nth(1).unwrap().split_whitespace().nth(1).unwrap();
    assert_eq!(status.matches(member).count(), 2, "cp-2 leads:\n{status}");
    assert_has(&talosctl("w-1", "etcd status").run().stderr, &["Unimplemented"]);
    sandbox.fault("etcd-alarm", "cp-3");
    assert_has(&talosctl("cp-1", "etcd alarm list").ok(), &["NOSPACE"]);

    let snapshot: Value = serde_json::from_str(&sandbox.talgate(&["snapshot"]).ok()).unwrap();
    assert_eq!(snapshot["nodes"][1]["etcd"]["leader"], true, "{snapshot:#}");
    assert_eq!(snapshot["nodes"][2]["etcd"]["alarms"], json!(["NOSPACE"]));
    assert_eq!(snapshot["nodes"][3]["extensions"][0], "iscsi-tools");
    assert_eq!(snapshot["nodes"][3]["installImage"].as_str().unwrap().split('/').next(), Some("factory.talos.dev"));

    sandbox.write("talosconfig", &sandbox.ctl(&["talosconfig", "--role=os:reader"]));
    talosctl("w-1", "get extensions").ok();
    assert_has(&talosctl("w-1", "get mc").fails(), &["not authorized"]);
    assert_has(&talosctl("w-1", "reboot --wait=false").fails(), &["not authorized"]);
    sandbox.write("talosconfig", &sandbox.ctl(&["talosconfig", "--lifetime=-60"]));
    assert_has(&talosctl("w-1", "version").fails(), &["expired certificate"]);
    assert!(sandbox.calls().is_empty());
}

#[test]
fn upgrades() {
    let sandbox = sandbox();
    let image = "--image=ghcr.io/siderolabs/installer:v1.12.6";
    let before = sandbox.machine("w-1");
    sandbox.talosctl("w-1", &["upgrade", image]).ok();
    let after = sandbox.machine("w-1");
    assert_eq!((&after["talos"], &after["installs"]), (&json!("v1.12.6"), &json!(1)));
    assert_ne!(after["bootId"], before["bootId"]);
    wait_until("the Node shows the new boot, without Talos's cordon", || {
        let node = sandbox.get("/api/v1/nodes/w-1");
        node["status"]["nodeInfo"]["bootID"] == after["bootId"] && node["spec"]["unschedulable"].is_null()
    });
    let node = sandbox.get("/api/v1/nodes/w-1");
    assert_eq!(node["status"]["nodeInfo"]["osImage"], "Talos (v1.12.6)");
    assert!(node["metadata"]["labels"]["extensions.talos.dev/iscsi-tools"].is_null(), "the stock image has none");
    let calls = sandbox.calls();
    let [call] = &calls[..] else { panic!("{calls:?}") };
    assert_eq!((&*call.node, &*call.method), ("w-1", "/machine.MachineService/Upgrade"));
    assert_eq!(call.details["image"], "ghcr.io/siderolabs/installer:v1.12.6");

    // A second call is acknowledged and dropped, and a version that fails to boot falls back.
    sandbox.fault("stuck-install", "w-2");
    sandbox.fault("rollback", "w-2");
    sandbox.talosctl("w-2", &["upgrade", image, "--wait=false"]).ok();
    sandbox.talosctl("w-2", &["upgrade", image, "--wait=false"]).ok();
    wait_until("Talos has cordoned it", || sandbox.get("/api/v1/nodes/w-2")["spec"]["unschedulable"] == true);
    sandbox.clear("stuck-install", "w-2");
    wait_until("it is back", || sandbox.machine("w-2")["stage"] == "running");
    let after = sandbox.machine("w-2");
    assert_eq!(json!([after["talos"], after["installs"], after["boots"]]), json!(["v1.12.2", 1, 1]));

    // Upgrade checks etcd. Reboot does not.
    sandbox.fault("etcd-down", "cp-3");
    assert_has(&sandbox.talosctl("cp-1", &["upgrade", image, "--wait=false"]).fails(), &["error validating etcd"]);
    assert_eq!(sandbox.calls().pop().unwrap().details["refused"], true);
    assert!(!fs::read_to_string(sandbox.path("calls.jsonl")).unwrap().contains("cp-1"));
    sandbox.talosctl("cp-1", &["reboot", "--wait=false"]).ok();
    wait_until("the quorum is lost", || sandbox.state()["etcd"]["quorumLosses"] == 1);
}

#[test]
fn patches_machine_configs() {
    let sandbox = sandbox();
    let patch = |node, mode: &str, patch: Value| {
        sandbox.talosctl(node, &["patch", "mc", "v1alpha1", "--mode", mode, "--patch", &patch.to_string()])
    };
    let kubelet = |version| json!({"machine": {"kubelet": {"image": format!("ghcr.io/siderolabs/kubelet:{version}")}}});
    let output = File::create(sandbox.path("watched")).unwrap();
    let mut watch = sandbox.talosctl("w-1", &["get", "services", "--watch"]).stdout(output).spawn().unwrap();
    let signs = || {
        let watched = fs::read_to_string(sandbox.path("watched")).unwrap();
        let lines = watched.lines().filter(|line| line.contains("kubelet"));
        lines.filter_map(|line| line.split_whitespace().nth(1)).collect::<String>()
    };
    wait_until("the watch has begun", || signs() == "+");
    patch("w-1", "no-reboot", kubelet("v1.35.2")).ok();
    wait_until("the watch shows the restart", || signs() == "+-+");
    watch.kill().unwrap();
    watch.wait().unwrap();
    wait_until("the kubelet reports it", || {
        sandbox.get("/api/v1/nodes/w-1")["status"]["nodeInfo"]["kubeletVersion"] == "v1.35.2"
    });
    assert_eq!(sandbox.machine("w-1")["boots"], 0);
    assert_has(&sandbox.ctl(&["config", "w-1"]), &["kubelet:v1.35.2", "TS_AUTHKEY=SandboxSecret"]);
    assert_has(&patch("w-1", "no-reboot", kubelet("v1.36.0")).fails(), &["too new"]);

    patch("w-2", "staged", kubelet("v1.35.2")).ok();
    let staged = sandbox.machine("w-2");
    assert_eq!(staged["configPending"], true);
    assert_eq!(staged["configured"]["kubelet"], "ghcr.io/siderolabs/kubelet:v1.34.3");
    patch("w-2", "reboot", kubelet("v1.34.4")).ok();
    wait_until("it has rebooted", || sandbox.machine("w-2")["boots"] == 1);

    let image = "registry.k8s.io/kube-apiserver:v1.35.2";
    let container_is = |ready: bool| {
        let pods = sandbox.get("/api/v1/namespaces/kube-system/pods?fieldSelector=metadata.name=kube-apiserver-cp-1");
        let container = &pods["items"][0]["status"]["containerStatuses"][0];
        container["image"] == image && container["ready"] == ready
    };
    sandbox.fault("crash-looping-api-server", "cp-1");
    patch("cp-1", "no-reboot", json!({"cluster": {"apiServer": {"image": image}}})).ok();
    wait_until("the new API server crashes", || container_is(false));
    sandbox.clear("crash-looping-api-server", "cp-1");
    assert!(container_is(true));
}
