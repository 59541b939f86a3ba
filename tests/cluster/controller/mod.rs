//! The controller, against a real API server and the simulator.
//!
//! Starting a sandbox costs more than most scenarios do, so each test plays several in a row on one.

mod crashes;
mod drains;
mod examples;
mod faults;
mod goals;
mod holds;
mod limits;
mod machines;
mod older_release;
mod outages;

use std::cell::Cell;
use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{Cluster, Controller, OURS};

const TALOS: &str = "talosupgrades/talos";
const QUICK: [&str; 2] = ["--no-controllers", "--reboot-ms=200"];

/// Three control planes, and two workers that `TalosUpgrade/talos` moves a patch at a time.
struct Pool {
    only: Cell<Option<Controller>>,
    cluster: Cluster,
    patch: Cell<u32>,
}

impl Deref for Pool {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl Pool {
    fn start(flags: &[&str]) -> Self {
        let facts = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.13.1}
  - {name: cp-2, role: ControlPlane, talos: v1.13.1}
  - {name: cp-3, role: ControlPlane, talos: v1.13.1}
  - {name: w-1, talos: v1.13.1, labels: {pool: a}}
  - {name: w-2, talos: v1.13.1, labels: {pool: a}}
";
        Self { only: Cell::new(None), cluster: Cluster::start(facts, flags), patch: Cell::new(1) }
    }

    /// Kills the controller, if there is one, and starts another.
    fn restart(&self, flags: &[&str]) {
        self.only.take();
        self.only.set(Some(self.controller("only", flags)));
    }

    fn version(&self) -> String {
        format!("v1.13.{}", self.patch.get())
    }

    /// The upgrade, with more fields of its spec.
    fn document(&self, mut spec: Value) -> String {
        spec["talos"]["version"] = self.version().into();
        spec["nodeSelector"] = json!({"matchLabels": {"pool": "a"}});
        json!({"kind": "TalosUpgrade", "metadata": {"name": "talos"}, "spec": spec}).to_string()
    }

    fn edit(&self, spec: Value) {
        self.apply(&self.document(spec));
    }

    fn bump(&self, spec: Value) {
        self.patch.set(self.patch.get() + 1);
        self.edit(spec);
    }

    fn policy(&self, spec: Value) {
        self.apply(&json!({"kind": "UpgradePolicy", "metadata": {"name": "p"}, "spec": spec}).to_string());
    }

    fn sim(&self, command: &str) -> String {
        self.sandbox.ctl(&command.split(' ').collect::<Vec<_>>())
    }

    fn machine(&self, node: &str) -> Value {
        self.sandbox.machine(node)
    }

    fn installs(&self) -> [u64; 2] {
        let state = self.sandbox.state();
        ["w-1", "w-2"].map(|node| state["nodes"][node]["installs"].as_u64().unwrap())
    }

    /// Waits until a step's line in the status has these words.
    fn does(&self, node: &str, words: &str) {
        self.until(&format!("{node} to be at {words:?}"), || {
            let step = &self.get(&format!("{OURS}/{TALOS}"))["status"]["inFlight"][0];
            step["node"] == node && step["to"] == self.version() && step["doing"].as_str().unwrap().contains(words)
        });
    }

    /// Bumps the target, and waits until the installer runs on w-1, where it stays until `stuck-install` is cleared.
    fn bump_into_install(&self, spec: Value) {
        let [before, _] = self.installs();
        self.sim("fault stuck-install w-1");
        self.bump(spec);
        self.until("the installer", || self.installs()[0] > before);
    }

    /// Plays a scenario that must end with both workers at the target, unmarked, after so many more installs.
    fn play(&self, installs: [u64; 2], scenario: impl FnOnce(&Self)) {
        let before = self.installs();
        scenario(self);
        self.reaches(TALOS, "UpToDate", "");
        assert_eq!([&self.machine("w-1")["talos"], &self.machine("w-2")["talos"]], [&json!(self.version()); 2]);
        assert_eq!(self.installs(), [before[0] + installs[0], before[1] + installs[1]]);
        assert_eq!(self.marked(), [""; 0]);
    }
}
