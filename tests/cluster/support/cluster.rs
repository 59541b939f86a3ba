//! A sandbox with talgate's CRDs, and controllers to run against it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use http::{Method, Request};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::proxy::Proxy;
use super::{Output, Run, Sandbox};

pub const OURS: &str = "/apis/talgate.dev/v1alpha1";
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Cluster {
    /// Controllers reach the API server through it.
    pub proxy: Proxy,
    client: kube::Client,
    runtime: Runtime,
    pub sandbox: Sandbox,
}

/// Killed when it is dropped.
pub struct Controller(Child);

impl Cluster {
    /// `flags` are those of `talgate-sim run`.
    pub fn start(facts: &str, flags: &[&str]) -> Self {
        Self::start_with_crds(facts, flags, &repository().join("crds"))
    }

    pub fn start_with_crds(facts: &str, flags: &[&str], folder: &Path) -> Self {
        let sandbox = Sandbox::start_with(facts, flags);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = runtime.block_on(async {
            let file = kube::config::Kubeconfig::read_from(sandbox.path("kubeconfig")).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
            config.default_retry = false;
            kube::Client::try_from(config).unwrap()
        });
        let proxy = Proxy::start(runtime.handle(), client.clone());
        fs::write(sandbox.path("proxied"), proxy.kubeconfig()).unwrap();
        fs::write(sandbox.path("controller.log"), "").unwrap();
        let cluster = Self { proxy, client, runtime, sandbox };
        let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
        let crds: Vec<_> = files.flat_map(|file| yaml(&fs::read_to_string(file).unwrap())).collect();
        for crd in crds.iter().filter(|crd| crd["kind"] == "CustomResourceDefinition") {
            cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd);
        }
        for plural in crds.iter().filter_map(|crd| crd["spec"]["names"]["plural"].as_str()) {
            cluster
                .until(plural, || cluster.request(Method::GET, &format!("{OURS}/{plural}"), "", &Value::Null).is_ok());
        }
        cluster
    }

    fn request(&self, method: Method, path: &str, content: &str, body: &Value) -> Result<Value, String> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header("content-type", content).body(body).unwrap();
        self.runtime.block_on(self.client.request(request)).map_err(|error| format!("{path}: {error}"))
    }

    /// Null if there is no such object, or no answer.
    pub fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path, "", &Value::Null).unwrap_or_default()
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        self.request(Method::GET, path, "", &Value::Null).unwrap()["items"].as_array().unwrap().clone()
    }

    pub fn create(&self, collection: &str, object: &Value) {
        self.request(Method::POST, collection, "application/json", object).unwrap();
    }

    pub fn patch(&self, path: &str, patch: Value) {
        self.request(Method::PATCH, path, "application/merge-patch+json", &patch).unwrap();
    }

    pub fn delete(&self, path: &str) {
        self.request(Method::DELETE, path, "", &Value::Null).unwrap();
    }

    /// Applies documents of talgate's kinds, as Flux would. They need no `apiVersion`.
    pub fn apply(&self, documents: &str) {
        for mut document in yaml(documents) {
            document["apiVersion"] = "talgate.dev/v1alpha1".into();
            let plural = document["kind"].as_str().unwrap().to_lowercase().replace("policy", "policie") + "s";
            let name = document["metadata"]["name"].as_str().unwrap();
            let path = format!("{OURS}/{plural}/{name}?fieldManager=git&force=true&fieldValidation=Strict");
            self.request(Method::PATCH, &path, "application/apply-patch+yaml", &document).unwrap();
        }
    }

    /// A controller that takes over at once from an earlier one of the same `identity`.
    pub fn controller(&self, identity: &str, flags: &[&str]) -> Controller {
        self.controller_of(env!("CARGO_BIN_EXE_talgate"), identity, flags)
    }

    /// The same from another binary.
    pub fn controller_of(&self, binary: &str, identity: &str, flags: &[&str]) -> Controller {
        let log = File::options().append(true).open(self.sandbox.path("controller.log")).unwrap();
        let mut command = self.sandbox.command(binary, &["controller", "--namespace=default", "--kubeconfig=proxied"]);
        Controller(command.args(["--identity", identity]).args(flags).stderr(log).spawn().unwrap())
    }

    pub fn talgate(&self, arguments: &[&str]) -> Output {
        self.sandbox.talgate(arguments).run()
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn says(&self, arguments: &[&str]) -> String {
        self.sandbox.talgate(arguments).ok()
    }

    /// The live dry run of some documents.
    pub fn plan(&self, documents: &str) -> Value {
        let file = self.sandbox.path("documents.yaml");
        let typed = yaml(documents).into_iter().map(|mut document| {
            document["apiVersion"] = "talgate.dev/v1alpha1".into();
            format!("---\n{document}\n")
        });
        fs::write(&file, typed.collect::<String>()).unwrap();
        let output = self.talgate(&["plan", file.to_str().unwrap(), "--strict", "-o", "json"]);
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    /// The lines of every controller's log.
    pub fn log(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.sandbox.path("controller.log")).unwrap();
        let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {text}"))).collect()
    }

    /// The spec of the latest UpgradeRun.
    pub fn run(&self) -> Value {
        let runs = self.get(&format!("{OURS}/upgraderuns"));
        runs["items"].as_array().and_then(|runs| runs.last()).map_or(Value::Null, |run| run["spec"].clone())
    }

    /// The Ready condition of a document such as `talosupgrades/talos`, unless that is of an earlier generation.
    pub fn ready(&self, document: &str) -> Value {
        let object = self.get(&format!("{OURS}/{document}"));
        let current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        if current { object["status"]["conditions"][0].clone() } else { Value::Null }
    }

    /// Waits for a reason whose message has these words, and gives the message.
    pub fn reaches(&self, document: &str, reason: &str, words: &str) -> String {
        let mut message = String::new();
        self.until(&format!("{document} to be {reason} with {words:?}"), || {
            let ready = self.ready(document);
            message = ready["message"].as_str().unwrap_or_default().to_owned();
            ready["reason"] == reason && message.contains(words)
        });
        message
    }

    pub fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(30));
        while !condition() {
            if Instant::now() > deadline {
                let log = fs::read_to_string(self.sandbox.path("controller.log")).unwrap();
                let tail = log.lines().rev().take(25).collect::<Vec<_>>().into_iter().rev().collect::<Vec<_>>();
                let status = self.talgate(&["status"]).stdout;
                panic!("gave up waiting for {what}\n{status}{}\n{}", self.run()["inFlight"], tail.join("\n"));
            }
            std::thread::sleep(pause);
            pause = (pause * 3 / 2).min(Duration::from_millis(250));
        }
    }

    /// The nodes that are cordoned, or have a label, annotation or taint of talgate's.
    pub fn marked(&self) -> Vec<String> {
        let is_marked = |node: &Value| {
            let marks = json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"]["taints"]]);
            node["spec"]["unschedulable"] == true || marks.to_string().contains("\"talgate.dev/")
        };
        let nodes = self.list("/api/v1/nodes").into_iter().filter(is_marked);
        nodes.map(|node| node["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }
}

impl Controller {
    /// Such as `STOP`.
    pub fn signal(&self, signal: &str) {
        let sent = Command::new("sh").args(["-c", "kill -s $0 $1", signal, &self.0.id().to_string()]).status();
        assert!(sent.unwrap().success());
    }

    /// Whether it exits with 0 on SIGTERM.
    pub fn terminate(mut self) -> bool {
        self.signal("TERM");
        self.0.wait().unwrap().success()
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).to_owned()
}

pub fn yaml(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}
