//! The sandbox's own promises, and how the Talos client meets its faults.

use std::fs;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::{Output, Run, Sandbox, tool, wait_until};

#[test]
fn workloads_run_and_nothing_outlives_the_simulator() {
    let facts = "
nodes: [{name: cp-1, role: ControlPlane}, {name: w-1, talos: v1.14.0}]
resources:
  - {apiVersion: ceph.rook.io/v1, kind: CephCluster, metadata: {name: a, namespace: rook}, status: {health: OK}}
";
    let mut sandbox = Sandbox::start_with(facts, &[]);
    assert_eq!(sandbox.get("/apis/ceph.rook.io/v1/namespaces/rook/cephclusters/a")["status"]["health"], "OK");
    assert!(sandbox.ctl(&["config", "w-1"]).contains("kind: KubeletConfig"));
    sandbox.apply(
        "
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}
",
    );
    wait_until("it runs", || {
        sandbox.get("/apis/apps/v1/namespaces/default/deployments/db")["status"]["readyReplicas"] == 1
    });
    sandbox.kubectl(&["drain", "w-1", "--ignore-daemonsets", "--timeout=180s"]).ok();

    let token = format!("--token={}", sandbox.kubectl(&["create", "token", "default"]).ok().trim());
    let refusal = sandbox.kubectl(&["get", "--raw", "/api/v1/nodes", &token]).fails();
    assert!(refusal.contains("system:serviceaccount:default:default"), "{refusal}");

    sandbox.ctl(&["api-server", "stop"]);
    sandbox.kubectl(&["create", "--raw", "/api/v1/namespaces", "--filename=-"]).feed(r#"{"metadata":{"name":"a"}}"#);
    sandbox.ctl(&["api-server", "start"]);
    assert!(sandbox.kubectl(&["get", "--raw", "/api/v1/namespaces/a"]).fails().contains("NotFound"));

    sandbox.ctl(&["join", "{name: w-2, talos: v1.12.6}"]);
    sandbox.ctl(&["revert", "w-2", "v1.11.6"]);
    assert_eq!(sandbox.get("/api/v1/nodes/w-2")["status"]["nodeInfo"]["osImage"], "Talos (v1.11.6)");

    let second = tool(env!("CARGO_BIN_EXE_talgate-sim"), &sandbox.path(".")).args(["run", "facts.yaml", "."]).fails();
    assert!(second.contains("another sandbox is running"), "{second}");

    let direct: Value =
        serde_saphyr::from_str(&fs::read_to_string(sandbox.path("sandbox-data/kubeconfig")).unwrap()).unwrap();
    let api_server = direct["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://");
    assert!(TcpStream::connect(api_server).is_ok());
    sandbox.simulator.kill().unwrap();
    wait_until("the API server has gone", || TcpStream::connect(api_server).is_err());
}

#[test]
fn a_snapshot_can_be_rehearsed_with_what_its_nodes_say() {
    let first = Sandbox::start(
        "
nodes:
  - name: cp-1
    role: ControlPlane
    object:
      spec: {providerID: metal}
      status: {capacity: {cpu: '2'}, conditions: [{type: DiskPressure, status: 'True'}], nodeInfo: {machineID: m}}
",
    );
    let snapshot = first.talgate(&["snapshot"]).ok();
    drop(first);
    let second = Sandbox::start(&snapshot);
    second.fault("not-ready", "cp-1");
    let node = second.get("/api/v1/nodes/cp-1");
    let status = &node["status"];
    let kept = json!([node["spec"]["providerID"], status["capacity"]["cpu"], status["nodeInfo"]["machineID"]]);
    assert_eq!(kept, json!(["metal", "2", "m"]));
    let conditions = status["conditions"].as_array().unwrap().iter().map(|it| json!([it["type"], it["status"]]));
    assert_eq!(Value::from_iter(conditions), json!([["DiskPressure", "True"], ["Ready", "False"]]));
}

#[test]
fn a_folder_with_someone_elses_kubeconfig_is_left_alone() {
    let dir = tempfile::TempDir::new().unwrap();
    fs::write(dir.path().join("facts.yaml"), "nodes: [{name: a}]").unwrap();
    fs::write(dir.path().join("kubeconfig"), "mine").unwrap();
    let refusal = tool(env!("CARGO_BIN_EXE_talgate-sim"), dir.path()).args(["run", "facts.yaml", "."]).fails();
    assert!(refusal.contains("no sandbox made"), "{refusal}");
    assert_eq!(fs::read_to_string(dir.path().join("kubeconfig")).unwrap(), "mine");
}

#[test]
fn reads_pass_over_dead_endpoints() {
    let sandbox = Sandbox::start("nodes: [{name: a, role: ControlPlane}, {name: b, role: ControlPlane}, {name: c}]");
    let platforms = |endpoints: &[&str]| {
        sandbox.write("talosconfig", &sandbox.ctl(&[&["talosconfig"], endpoints].concat()));
        let Output { stdout, stderr, .. } = sandbox.talgate(&["snapshot"]).run();
        let snapshot: Value = serde_json::from_str(&stdout).expect(&stderr);
        [0, 1, 2].map(|index| snapshot["nodes"][index]["platform"].clone())
    };
    sandbox.fault("unreachable", "a");
    let [a, b, c] = platforms(&["--endpoint=a", "--endpoint=b"]);
    assert!(a["unknown"].as_str().unwrap().contains("unreachable"), "{a}");
    assert_eq!(json!([b, c]), json!(["metal", "metal"]));

    sandbox.fault("expired-certificate", "b");
    let [_, _, c] = platforms(&["--endpoint=a", "--endpoint=b"]);
    assert!(c["unknown"].as_str().unwrap().contains("its certificate has expired"), "{c}");
}
