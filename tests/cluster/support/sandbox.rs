//! A running `talgate-sim`. docs/guides/sandbox.md describes its options, faults and state.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::{Run, tool, wait_until};

const SIMULATOR: &str = env!("CARGO_BIN_EXE_talgate-sim");

/// Everything stops when it is dropped, or when the test's process dies.
pub struct Sandbox {
    pub simulator: Child,
    dir: TempDir,
}

/// A line of `calls.jsonl`.
#[derive(Debug, Deserialize)]
pub struct Call {
    pub node: String,
    /// Such as `/machine.MachineService/Upgrade`.
    pub method: String,
    /// `time`, and whichever of `image`, `mode`, `images` and so on the call has.
    #[serde(flatten)]
    pub details: Value,
}

impl Sandbox {
    /// Without the controller manager and the scheduler. Pods that name a node still run.
    pub fn start(facts: &str) -> Self {
        Self::start_with(facts, &["--no-controllers"])
    }

    /// With these options of `talgate-sim run`; with none, Deployments and PodDisruptionBudgets work.
    /// A reboot takes 300 ms unless `--reboot-ms` is among them.
    pub fn start_with(facts: &str, options: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("facts.yaml"), facts).unwrap();
        let quick = (!options.iter().any(|option| option.starts_with("--reboot-ms"))).then_some("--reboot-ms=300");
        let simulator = tool(SIMULATOR, dir.path())
            .args(["run", "facts.yaml", ".", "--stop-with-stdin"])
            .args(options)
            .args(quick)
            .stdin(Stdio::piped())
            .stderr(File::create(dir.path().join("simulator.log")).unwrap())
            .spawn()
            .unwrap();
        let mut sandbox = Self { simulator, dir };
        wait_until("the sandbox is ready", || {
            assert!(sandbox.simulator.try_wait().unwrap().is_none(), "the simulator ended");
            sandbox.path("ready").exists()
        });
        sandbox
    }

    /// A file in the sandbox's folder, which is every command's working directory. `kubeconfig`, `talosconfig` and
    /// `facts.yaml` are there.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Replaces a file in one step, as the kubelet replaces a mounted Secret.
    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.path("next"), content).unwrap();
        fs::rename(self.path("next"), self.path(name)).unwrap();
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = tool(program, self.dir.path());
        command.env("KUBECONFIG", self.path("kubeconfig")).env("TALOSCONFIG", self.path("talosconfig")).args(arguments);
        command
    }

    pub fn talgate(&self, arguments: &[&str]) -> Command {
        self.command(env!("CARGO_BIN_EXE_talgate"), arguments)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Command {
        self.command("kubectl", arguments)
    }

    /// Aimed at the node of this name.
    pub fn talosctl(&self, node: &str, arguments: &[&str]) -> Command {
        let mut command = self.command("talosctl", arguments);
        command.args(["--nodes", self.machine(node)["address"].as_str().unwrap()]);
        command
    }

    /// How many requests the API server has forbidden, whether or not their senders told anyone.
    pub fn refusals(&self) -> u64 {
        let metrics = self.kubectl(&["get", "--raw=/metrics"]).ok();
        let counts =
            metrics.lines().filter_map(|line| line.strip_prefix("authorization_attempts_total")?.split_once(' '));
        counts.filter(|(labels, _)| !labels.contains("allowed")).map(|(_, count)| count.parse::<u64>().unwrap()).sum()
    }

    /// Applies Kubernetes objects, on the server's side.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        let arguments = ["apply", "--server-side", "--force-conflicts", "--validate=strict", "--filename=-"];
        let output = self.kubectl(&arguments).feed(yaml);
        assert_eq!(output.code, 0, "{}", output.stderr);
    }

    /// An object or a list, by a path such as `/api/v1/nodes/w-1`.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", "--raw", path]).ok()).unwrap()
    }

    /// Runs `talgate-sim ctl`, as in `["api-server", "stop"]`, `["config", "cp-1"]`, `["revert", "w-1", "v1.11.6"]`
    /// or `["talosconfig", "--role=os:reader", "--lifetime=-60"]`. Returns what it prints.
    #[track_caller]
    pub fn ctl(&self, arguments: &[&str]) -> String {
        self.command(SIMULATOR, &["ctl", "."]).args(arguments).ok()
    }

    #[track_caller]
    pub fn fault(&self, fault: &str, node: &str) {
        self.ctl(&["fault", fault, node]);
    }

    #[track_caller]
    pub fn clear(&self, fault: &str, node: &str) {
        self.ctl(&["clear", fault, node]);
    }

    /// The truth: `etcd` and `nodes`.
    pub fn state(&self) -> Value {
        serde_json::from_str(&self.ctl(&["state"])).unwrap()
    }

    /// One of the state's `nodes`.
    #[track_caller]
    pub fn machine(&self, node: &str) -> Value {
        self.state()["nodes"].get(node).expect("a node of that name").clone()
    }

    /// The changing calls so far, oldest first. Those that were refused count, since they were still tried.
    pub fn calls(&self) -> Vec<Call> {
        let logs = ["calls.jsonl", "refused.jsonl"].map(|name| fs::read_to_string(self.path(name)).unwrap());
        let whole = logs.iter().flat_map(|log| log.split_inclusive('\n')).filter(|line| line.ends_with('\n'));
        let mut calls: Vec<Call> = whole.map(|line| serde_json::from_str(line).unwrap()).collect();
        calls.sort_by_key(|call| call.details["time"].to_string());
        calls
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes its standard input, which stops it.
        self.simulator.wait().ok();
        if std::thread::panicking() {
            for name in ["simulator.log", "calls.jsonl", "refused.jsonl"] {
                eprintln!("--- {name}\n{}", fs::read_to_string(self.path(name)).unwrap_or_default());
            }
        }
    }
}
