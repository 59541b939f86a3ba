//! The chart, installed in a sandbox, and its controller, run with no more than the chart gives it.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};

use regex::Regex;
use serde_json::Value;

use crate::support::{Output, Run, Sandbox, tool, wait_until};

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/talgate");

const NAMESPACE: &str = "
apiVersion: v1
kind: Namespace
metadata:
  name: talgate
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
";

pub struct Release {
    pub sandbox: Sandbox,
}

/// A process in place of one of the Deployment's pods, which no kubelet runs here.
pub struct Replica {
    process: Child,
    log: std::path::PathBuf,
    /// Where the probes go.
    pub metrics: String,
}

impl Release {
    pub fn new(sandbox: Sandbox) -> Self {
        sandbox.apply(NAMESPACE);
        Self { sandbox }
    }

    /// Stands in for the CRD of Talos, tuppr or another operator.
    pub fn define(&self, api_version: &str, kind: &str, scope: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let plural = format!("{}s", kind.to_lowercase());
        self.sandbox.apply(&format!(
            "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: {plural}.{group}}}
spec:
  group: {group}
  scope: {scope}
  names: {{kind: {kind}, plural: {plural}}}
  versions:
    - name: {version}
      served: true
      storage: true
      schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}
"
        ));
        self.wait_until_served(&format!("{plural}.{group}"));
    }

    fn wait_until_served(&self, resource: &str) {
        wait_until("the kind is served", || self.sandbox.kubectl(&["get", resource]).run().code == 0);
    }

    pub fn helm(&self, arguments: &[&str]) -> Command {
        let mut command = tool("helm", &self.sandbox.path("."));
        command.args(["--kubeconfig=kubeconfig", "--namespace=talgate"]).args(arguments);
        command
    }

    /// Installs or upgrades, with these `--set` values.
    pub fn install(&self, values: &str) {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [webhook, metrics] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let values = format!("--set=webhook.port={webhook},metrics.port={metrics},{values}");
        let output = self.helm(&["upgrade", "--install", "talgate", CHART, &values]).run();
        assert!(output.code == 0 && !output.stderr.contains("PodSecurity"), "{}", output.stderr);
        self.wait_until_served("talgate");
    }

    /// Starts the Deployment's command with the ServiceAccount's token and the Talos role that the chart asks for.
    /// It listens on the webhook Service's own address, which is on loopback, so the API server finds it unaided.
    pub fn start(&self, pod: &str, leave_out: &[&str]) -> Replica {
        self.start_by(self.sandbox.talgate(&[]), pod, leave_out)
    }

    /// Writes the credentials to `pod-token`, `pod-kubeconfig` and `pod-talosconfig`, and gives `program` the arguments.
    pub fn start_by(&self, mut program: Command, pod: &str, leave_out: &[&str]) -> Replica {
        let sandbox = &self.sandbox;
        let token = sandbox.kubectl(&["create", "token", "talgate", "--namespace=talgate"]).ok();
        let admin = fs::read_to_string(sandbox.path("kubeconfig")).unwrap();
        let own = Regex::new("token: .*").unwrap().replace(&admin, format!("token: {}", token.trim()));
        assert_ne!(own, admin);
        sandbox.write("pod-kubeconfig", &own);
        sandbox.write("pod-token", token.trim());
        let account = sandbox.get("/apis/talos.dev/v1alpha1/namespaces/talgate/serviceaccounts/talgate-talos");
        let role = format!("--role={}", account["spec"]["roles"][0].as_str().unwrap());
        sandbox.write("pod-talosconfig", &sandbox.ctl(&["talosconfig", &role]));

        let service = sandbox.get("/api/v1/namespaces/talgate/services/talgate-webhook");
        let address = service["spec"]["clusterIP"].as_str().unwrap();
        assert!(address.starts_with("127."));
        let container = self.container();
        let arguments = container["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap());
        let arguments = arguments.filter(|argument| !leave_out.iter().any(|flag| argument.starts_with(flag)));
        let log = sandbox.path(&format!("{pod}.log"));
        let process = program
            .args(arguments.map(|argument| argument.replace("0.0.0.0", address)))
            .envs([("KUBECONFIG", "pod-kubeconfig"), ("TALOSCONFIG", "pod-talosconfig")])
            .envs([("POD_NAME", pod), ("POD_NAMESPACE", "talgate")])
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        Replica { process, log, metrics: format!("{address}:{}", container["ports"][0]["containerPort"]) }
    }

    pub fn container(&self) -> Value {
        let deployment = self.sandbox.get("/apis/apps/v1/namespaces/talgate/deployments/talgate");
        deployment["spec"]["template"]["spec"]["containers"][0].clone()
    }

    pub fn dry_run(&self, yaml: &str) -> Output {
        // The server checks the fields of an apply anyway, and fetching its OpenAPI document is slow.
        let arguments = ["apply", "--server-side", "--force-conflicts", "--validate=false", "--dry-run=server", "-f=-"];
        self.sandbox.kubectl(&arguments).feed(yaml)
    }

    /// The Ready condition of an upgrade such as `talosupgrades/talos`, once it has this reason for its present spec.
    #[track_caller]
    pub fn wait_for(&self, upgrade: &str, reason: &str) -> Value {
        let mut ready = Value::Null;
        wait_until(&format!("{upgrade} is {reason}"), || {
            let object = self.sandbox.get(&format!("/apis/talgate.dev/v1alpha1/{upgrade}"));
            ready = object["status"]["conditions"][0].clone();
            assert_ne!(ready["reason"], "Failed", "{ready}");
            ready["reason"] == reason && ready["observedGeneration"] == object["metadata"]["generation"]
        });
        ready
    }
}

impl Replica {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.log.display(), fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}

/// A document of ours. `spec` is in YAML's flow style.
pub fn document(kind: &str, name: &str, spec: &str) -> String {
    format!("apiVersion: talgate.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n---\n")
}
