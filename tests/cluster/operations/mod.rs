//! Hooks, silences, notifications, metrics and observe mode. Every controller here has only the chart's RBAC.

mod deletions;
mod gates;
mod holds;
mod hooks;
mod monitoring;
mod peers;
mod prometheus;

use std::ops::Deref;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Cluster, Run, repository, tool, yaml};

const TALOS: &str = "talosupgrades/talos";
const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.1}
  - {name: w-1, talos: v1.13.1, labels: {pool: a}}
";

/// A cluster whose `TalosUpgrade/talos` moves the worker w-1.
struct Site(Cluster);

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.0
    }
}

/// One of scripts/tools' programs.
fn program(name: &str) -> Command {
    let folder = Command::new(repository().join("scripts/tools")).arg(name).ok();
    tool(format!("{}/{name}", folder.trim()), &std::env::temp_dir())
}

impl Site {
    fn start(flags: &[&str]) -> Self {
        Self::on(Cluster::start(FACTS, flags))
    }

    fn on(cluster: Cluster) -> Self {
        let mut kubeconfig = yaml(&cluster.proxy.kubeconfig()).remove(0);
        kubeconfig["users"] = json!([{"name": "talgate", "user": {"as": "system:serviceaccount:default:talgate"}}]);
        kubeconfig["contexts"][0]["context"]["user"] = "talgate".into();
        cluster.sandbox.write("proxied", &kubeconfig.to_string());
        Self(cluster)
    }

    /// Applies the RBAC that the chart has with these values.
    fn grant(&self, values: &str) {
        let mut helm = program("helm");
        helm.env("HOME", self.sandbox.path("")).env("KUBECONFIG", self.sandbox.path("kubeconfig"));
        helm.args(["template", "talgate"]).arg(repository().join("charts/talgate"));
        let flags =
            ["--namespace=default", "--kube-version=1.34.0", "--show-only=templates/rbac.yaml", "--set", values];
        self.sandbox.apply(&helm.args(flags).ok());
    }

    fn target(&self, version: &str, mut spec: Value) {
        spec["talos"]["version"] = version.into();
        spec["nodeSelector"] = json!({"matchLabels": {"pool": "a"}});
        self.apply(&json!({"kind": "TalosUpgrade", "metadata": {"name": "talos"}, "spec": spec}).to_string());
    }

    fn installs(&self) -> u64 {
        self.sandbox.machine("w-1")["installs"].as_u64().unwrap()
    }
}
