//! A new schematic, a rolling reboot, and one drain for two steps.

use serde_json::{Value, json};

use super::{QUICK, TALOS};
use crate::support::{Cluster, OURS, kill_at_every_turn, yaml};

const WORKERS: [&str; 2] = ["w-1", "w-2"];

fn apply_talos(cluster: &Cluster, talos: Value) {
    let spec = json!({"talos": talos, "nodeSelector": {"matchLabels": {"pool": "a"}}});
    cluster.apply(&json!({"kind": "TalosUpgrade", "metadata": {"name": "talos"}, "spec": spec}).to_string());
}

/// Gives what the controllers died after.
fn finish_under_kills(cluster: &Cluster) -> String {
    let finished = || {
        let ready = cluster.ready(TALOS);
        // A death between the intent of an install and the call leaves a doubt that only a person may settle.
        if ready["reason"] == "Failed" {
            assert!(ready["message"].as_str().unwrap().contains("InstallUnconfirmed"), "{ready}");
            let reset = json!({"talgate.dev/reset": chrono::Utc::now().to_rfc3339()});
            cluster.patch(&format!("{OURS}/{TALOS}"), json!({"metadata": {"annotations": reset}}));
        }
        ready["reason"] == "UpToDate"
    };
    kill_at_every_turn(cluster, finished, || assert!(disturbed(cluster) <= 1)).join("\n")
}

fn disturbed(cluster: &Cluster) -> usize {
    cluster.list("/api/v1/nodes").iter().filter(|node| node["spec"]["unschedulable"] == true).count()
}

#[test]
fn killed_after_each_write_it_installs_a_schematic_once_and_reboots_once() {
    let facts = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.1, kubelet: v1.34.1}
  - {name: w-1, talos: v1.12.6, labels: {pool: a}}
  - {name: w-2, talos: v1.13.1, labels: {pool: a}}
";
    let (cluster, schematic) = (Cluster::start(facts, &QUICK), "b".repeat(64));
    let each = |field: &str| WORKERS.map(|node| cluster.sandbox.machine(node)[field].as_u64().unwrap());
    cluster.patch("/api/v1/nodes/w-1", json!({"metadata": {"annotations": {"talgate.dev/version": "v1.12.6"}}}));
    apply_talos(&cluster, json!({"version": "v1.13.1", "schematic": "Configured"}));
    let early = cluster.talgate(&["approve"]);
    assert!(early.code == 2 && early.stderr.contains("Configured"), "{early:?}");

    apply_talos(&cluster, json!({"version": "v1.13.1", "schematic": schematic}));
    assert!(cluster.says(&["approve"]).contains("v1.13.1/schematic-bbbbbbbbbbbb is approved"));
    let deaths = finish_under_kills(&cluster);
    assert!(deaths.contains("MachineService/Upgrade") && deaths.contains("LifecycleService/Upgrade"), "{deaths}");
    for (node, version) in WORKERS.into_iter().zip(["v1.12.6", "v1.13.1"]) {
        let (machine, config) =
            (cluster.sandbox.machine(node), yaml(&cluster.sandbox.ctl(&["config", node])).remove(0));
        assert_eq!((&machine["talos"], &machine["schematic"]), (&json!(version), &json!(schematic)));
        let image = config["machine"]["install"]["image"].as_str().unwrap();
        assert!(image.ends_with(&format!("/{schematic}:{version}")), "{image}");
    }
    assert_eq!(each("installs"), [1, 1]);

    let boots = each("boots");
    cluster.sandbox.fault("wrong-clock", "w-2");
    // Boot times are whole seconds.
    let after = (chrono::Utc::now() + chrono::TimeDelta::seconds(1)).to_rfc3339();
    assert!(cluster.says(&["reboot", "--apply", "--after", &after]).contains("TalosUpgrade/talos now has this"));
    finish_under_kills(&cluster);
    assert_eq!((each("installs"), each("boots"), disturbed(&cluster)), ([1, 1], boots.map(|before| before + 1), 0));
    assert!(cluster.run()["reboots"]["w-2"].is_string(), "{}", cluster.run());
    assert!(cluster.says(&["approve"]).contains("v1.13.1/schematic-bbbbbbbbbbbb/reboot-"));
}

#[test]
fn with_drain_once_real_pods_are_moved_once_where_they_were_moved_twice() {
    let facts = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.1, kubelet: v1.33.7}
  - {name: w-1, labels: {pool: a}}
  - {name: w-2, labels: {pool: a}}
";
    let cluster = Cluster::start(facts, &[QUICK[1], "--no-kube-proxy"]);
    let selector = json!({"matchLabels": {"app": "web"}});
    let pod = json!({"nodeSelector": {"pool": "a"}, "containers": [{"name": "web", "image": "web"}]});
    let spec =
        json!({"replicas": 2, "selector": selector, "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod}});
    cluster.create("/apis/apps/v1/namespaces/default/deployments", &json!({"metadata": {"name": "web"}, "spec": spec}));
    let budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    cluster.create(budgets, &json!({"metadata": {"name": "web"}, "spec": {"minAvailable": 1, "selector": selector}}));

    for (drain_once, talos, kubernetes, drains) in [(false, "v1.13.2", "v1.34.1", 2), (true, "v1.13.3", "v1.35.2", 1)] {
        cluster.until("the pods", || cluster.get(&format!("{budgets}/web"))["status"]["currentHealthy"] == 2);
        cluster.apply(&format!("{{kind: UpgradePolicy, metadata: {{name: p}}, spec: {{drainOnce: {drain_once}}}}}"));
        cluster.apply(&format!(
            "{{kind: KubernetesUpgrade, metadata: {{name: k}}, spec: {{kubernetes: {{version: {kubernetes}}}}}}}"
        ));
        apply_talos(&cluster, json!({"version": talos}));
        let since = cluster.proxy.writes().len();
        let _controller = cluster.controller("only", &[]);
        cluster.reaches(TALOS, "UpToDate", "");
        cluster.reaches("kubernetesupgrades/k", "UpToDate", "");

        let writes = cluster.proxy.writes().split_off(since);
        for node in WORKERS {
            // A write that met a conflict is repeated, so only changes count.
            let own = writes.iter().filter(|write| write.path.ends_with(&format!("/nodes/{node}")));
            let states = own.filter_map(|write| write.body["spec"].get("unschedulable"));
            let mut cordons: Vec<_> = states.map(|state| *state == true).collect();
            cordons.dedup();
            assert_eq!(cordons, [true, false].repeat(drains), "{node}");
        }
        assert!(writes.iter().any(|write| write.path.ends_with("/eviction")) && cluster.marked().is_empty());
    }
}
