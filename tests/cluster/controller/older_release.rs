//! talgate itself is upgraded in mid-rollout: an older controller is killed, and this one finishes.
//!
//! `TALGATE_OLDER` names the older binary. If `TALGATE_JOURNALS` names a folder, the journals that it leaves are saved
//! there, as those among the fixtures were.

use std::sync::mpsc;
use std::time::Duration;

use super::*;
use crate::support::{Run, repository};

const KUBERNETES: &str = "kubernetesupgrades/kubernetes";
/// The workers differ in the call that upgrades them.
const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.2, kubelet: v1.34.2, apiServer: v1.34.2}
  - {name: w-1, talos: v1.12.6, kubelet: v1.34.2}
  - {name: w-2, talos: v1.13.1, kubelet: v1.34.2}
";
const NEW_TALOS: &str = "{kind: TalosUpgrade, metadata: {name: talos}, spec: {talos: {version: v1.13.2}}}";

struct Upgrade {
    cluster: Cluster,
    older: String,
}

impl Upgrade {
    fn start() -> Self {
        let older = std::env::var("TALGATE_OLDER").expect("TALGATE_OLDER names the binary of an older release");
        let crds = tempfile::tempdir().unwrap();
        std::process::Command::new(&older).args(["schema", "--crds", "--dir"]).arg(crds.path()).ok();
        let cluster = Cluster::start_with_crds(FACTS, &QUICK, crds.path());
        for node in ["w-1", "w-2"] {
            let spec = json!({"nodeName": node, "containers": [{"name": "app", "image": "app"}]});
            cluster.create("/api/v1/namespaces/default/pods", &json!({"metadata": {"name": node}, "spec": spec}));
        }
        Self { cluster, older }
    }

    /// Kills the older controller as soon as it has written such a journal.
    fn run_older_until(&self, documents: &str, is_the_moment: impl Fn(&Value) -> bool + Send + 'static) {
        let (sender, written) = mpsc::channel();
        self.cluster.proxy.trap(move |write| is_the_moment(&write.body["spec"]) && sender.send(()).is_ok());
        self.cluster.apply(documents);
        let _older = self.cluster.controller_of(&self.older, "talgate", &[]);
        written.recv_timeout(Duration::from_secs(120)).expect("the older controller gets there");
    }

    fn replace(&self, moment: &str) -> Controller {
        if let Ok(folder) = std::env::var("TALGATE_JOURNALS") {
            let metadata = json!({"name": "run-000001"});
            let mut run = json!({"apiVersion": "talgate.dev/v1alpha1", "kind": "UpgradeRun", "metadata": metadata});
            run["spec"] = self.cluster.run();
            std::fs::write(format!("{folder}/{}.json", moment.to_lowercase()), format!("{run:#}\n")).unwrap();
        }
        let crds = repository().join("crds");
        let apply = ["apply", "--server-side", "--force-conflicts", "--filename", crds.to_str().unwrap()];
        self.cluster.sandbox.kubectl(&apply).ok();
        self.cluster.controller("talgate", &[])
    }

    fn finishes(&self, upgrade: &str, installs: [u8; 2]) {
        self.cluster.reaches(upgrade, "UpToDate", "");
        let state = self.cluster.sandbox.state();
        assert_eq!(["w-1", "w-2"].map(|node| state["nodes"][node]["installs"].clone()), installs.map(Value::from));
        assert_eq!((self.cluster.marked(), &self.cluster.run()["number"]), (Vec::new(), &json!(1)));
    }
}

fn is_at(node: &'static str, phase: &'static str) -> impl Fn(&Value) -> bool {
    move |run| {
        let Value::Object(entry) = &run["inFlight"][0] else { return false };
        entry["step"]["node"] == node && entry["progress"]["phase"] == phase
    }
}

#[test]
#[ignore = "needs the binary of an older release"]
fn a_talos_step_is_finished_from_each_phase() {
    let lifecycle = ["Pulling", "Draining", "Checking", "Installed", "Rebooting", "Verifying"].map(|it| ("w-2", it));
    for (node, phase) in lifecycle.into_iter().chain([("w-1", "Checking"), ("w-1", "Verifying")]) {
        println!("{node} at {phase}");
        let upgrade = Upgrade::start();
        upgrade.run_older_until(NEW_TALOS, is_at(node, phase));
        let _newer = upgrade.replace(&format!("talos-{node}-{phase}"));
        upgrade.finishes(TALOS, [1, 1]);
    }
}

#[test]
#[ignore = "needs the binary of an older release"]
fn an_install_that_runs_is_waited_for() {
    for node in ["w-1", "w-2"] {
        let upgrade @ Upgrade { cluster, older } = &Upgrade::start();
        cluster.sandbox.fault("stuck-install", node);
        cluster.apply(NEW_TALOS);
        let older = cluster.controller_of(older, "talgate", &[]);
        cluster.until("the installer", || cluster.sandbox.machine(node)["installs"] == 1);
        drop(older);
        let _newer = upgrade.replace(&format!("talos-{node}-installing"));
        cluster.sandbox.clear("stuck-install", node);
        upgrade.finishes(TALOS, [1, 1]);
    }
}

#[test]
#[ignore = "needs the binary of an older release"]
fn a_kubernetes_step_is_finished_from_each_phase() {
    let document = "{kind: KubernetesUpgrade, metadata: {name: kubernetes}, spec: {kubernetes: {version: v1.34.3}}}";
    let control_plane = ["Patching", "Verifying", "MovingFollowers", "SyncingManifests"].map(|it| ("cp-1", it));
    for (node, phase) in control_plane.into_iter().chain([("w-1", "Patching")]) {
        println!("{node} at {phase}");
        let upgrade = Upgrade::start();
        upgrade.run_older_until(document, is_at(node, phase));
        let _newer = upgrade.replace(&format!("kubernetes-{node}-{phase}"));
        upgrade.finishes(KUBERNETES, [0, 0]);
        for node in upgrade.cluster.sandbox.state()["nodes"].as_object().unwrap().values() {
            assert!(node["running"].as_object().unwrap().values().all(|it| it.as_str().unwrap().ends_with("v1.34.3")));
        }
    }
}

#[test]
#[ignore = "needs the binary of an older release"]
fn a_soak_still_holds() {
    let policy = |soak| {
        let stage = json!({"name": "canary", "match": "node.name == 'w-1'", "soak": soak});
        json!({"kind": "UpgradePolicy", "metadata": {"name": "p"}, "spec": {"stages": [stage]}}).to_string()
    };
    let upgrade @ Upgrade { cluster, .. } = &Upgrade::start();
    cluster.apply(&policy("1h"));
    upgrade.run_older_until(NEW_TALOS, |run| run["done"] == 1);
    let _newer = upgrade.replace("soaking");
    cluster.reaches(TALOS, "Waiting", "p/canary");
    assert_eq!(cluster.sandbox.machine("w-2")["installs"], 0);
    cluster.apply(&policy("1s"));
    upgrade.finishes(TALOS, [1, 1]);
}

#[test]
#[ignore = "needs the binary of an older release"]
fn a_failure_still_waits_for_a_retry() {
    let upgrade @ Upgrade { cluster, .. } = &Upgrade::start();
    cluster.sandbox.fault("rollback", "w-1");
    upgrade.run_older_until(NEW_TALOS, |run| run["failed"][0].is_object());
    let calls = cluster.sandbox.calls().len();
    let _newer = upgrade.replace("failed");
    cluster.reaches(TALOS, "Failed", "RolledBack");
    assert_eq!(cluster.sandbox.calls().len(), calls);
    cluster.sandbox.clear("rollback", "w-1");
    cluster.says(&["retry"]);
    upgrade.finishes(TALOS, [2, 1]);
}
