//! `talosctl upgrade-k8s` and the controller, each on one of two equal sandboxes.

use serde_json::{Value, json};

use crate::support::{Cluster, Run, yaml};

const FACTS: &str = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.12.6, kubelet: v1.34.1}
  - {name: cp-2, role: ControlPlane}
  - {name: w-1}
";
const NODES: [&str; 3] = ["cp-1", "cp-2", "w-1"];
const SETTINGS: &str = "/api/v1/namespaces/default/configmaps/settings";
const LOGIN: &str = "/api/v1/namespaces/default/secrets/login";
const OBJECTS: [&str; 8] = [
    SETTINGS,
    LOGIN,
    "/api/v1/namespaces/default/services/web",
    "/api/v1/namespaces/kube-system/secrets/bootstrap-token-sandbx",
    "/api/v1/namespaces/kube-system/configmaps/kubeconfig-in-cluster",
    "/api/v1/namespaces/kube-system/serviceaccounts/kube-proxy",
    "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kube-proxy",
];

/// Gives the control planes an inline manifest whose objects have these keys.
fn set_manifest(cluster: &Cluster, keys: &[&str]) {
    let data = Value::from_iter(keys.iter().map(|key| (*key, "x")));
    let ports: Vec<_> = keys.iter().zip(80..).map(|(name, port)| json!({"name": name, "port": port})).collect();
    let named = |name| json!({"name": name, "namespace": "default", "labels": data});
    let objects = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named("settings"), "data": data}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": named("login"), "stringData": data}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": named("web"), "spec": {"clusterIP": "None", "ports": ports}}),
    ];
    let contents = objects.map(|object| object.to_string()).join("\n---\n");
    for node in ["cp-1", "cp-2"] {
        let mut documents = yaml(&cluster.sandbox.ctl(&["config", node]));
        documents[0]["cluster"]["inlineManifests"] = json!([{"name": "mine", "contents": contents}]);
        cluster
            .sandbox
            .write("config.yaml", &documents.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n"));
        cluster.sandbox.talosctl(node, &["apply-config", "--mode=no-reboot", "--file=config.yaml"]).ok();
    }
    cluster.until("Talos to create the objects", || !cluster.get(OBJECTS[2]).is_null());
}

/// talosctl writes a config out anew, with some fields that are empty.
fn without_empty_fields(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let fields = fields.into_iter().map(|(name, value)| (name, without_empty_fields(value)));
    fields.filter(|(_, value)| ![json!(null), json!(""), json!([]), json!({})].contains(value)).collect()
}

fn configs(cluster: &Cluster) -> [Vec<Value>; 3] {
    NODES.map(|node| yaml(&cluster.sandbox.ctl(&["config", node])).into_iter().map(without_empty_fields).collect())
}

/// Without what the API server keeps for itself.
fn object(cluster: &Cluster, path: &str) -> Value {
    let mut object = cluster.sandbox.get(path);
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|name, _| !["uid", "resourceVersion", "creationTimestamp", "managedFields"].contains(&&**name));
    object
}

/// talosctl does not pull kube-proxy's image in advance.
fn pulled(machine: &Value) -> Vec<(&String, &Value)> {
    let stores = machine["images"].as_object().unwrap().iter();
    let images = stores.flat_map(|(store, images)| images.as_array().unwrap().iter().map(move |image| (store, image)));
    images.filter(|(_, image)| !image.as_str().unwrap().contains("kube-proxy")).collect()
}

#[test]
fn leaves_the_same_configs_and_manifests_as_talosctl_after_a_patch_and_after_a_minor() {
    let [theirs, ours] = [(); 2].map(|()| Cluster::start(FACTS, &["--no-controllers", "--reboot-ms=100"]));
    let both = [&theirs, &ours];
    both.iter().for_each(|cluster| set_manifest(cluster, &["a", "b", "c"]));
    let _controller = ours.controller("only", &[]);
    // The first removal is from objects as Talos created them, and the second from objects as each tool left them.
    for (version, keys) in [("v1.34.3", &["a", "b"][..]), ("v1.35.2", &["a"])] {
        both.iter().for_each(|cluster| set_manifest(cluster, keys));
        let spec = json!({"kubernetes": {"version": version}});
        ours.apply(&json!({"kind": "KubernetesUpgrade", "metadata": {"name": "k"}, "spec": spec}).to_string());
        theirs.sandbox.talosctl("cp-1", &["upgrade-k8s", "--to", version]).ok();
        ours.reaches("kubernetesupgrades/k", "UpToDate", "");

        assert_eq!(configs(&ours), configs(&theirs));
        for node in NODES {
            let [theirs, ours] = both.map(|cluster| cluster.sandbox.machine(node));
            assert_eq!((&ours["running"], pulled(&ours)), (&theirs["running"], pulled(&theirs)), "{node}");
            assert!(ours["running"].as_object().unwrap().values().all(|it| it.as_str().unwrap().ends_with(version)));
        }
        for path in OBJECTS {
            assert_eq!(object(&ours, path), object(&theirs, path));
        }
        for path in [SETTINGS, LOGIN] {
            assert_eq!(Vec::from_iter(object(&ours, path)["data"].as_object().unwrap().keys()), keys);
        }
    }

    // The one difference: talosctl replaces an object whole, and so drops what somebody else has added.
    both.iter().for_each(|cluster| cluster.patch(SETTINGS, json!({"data": {"added": "by hand"}})));
    ours.apply(
        "{kind: KubernetesUpgrade, metadata: {name: k}, spec: {kubernetes: {version: v1.35.3}, kubelets: false}}",
    );
    theirs.sandbox.talosctl("cp-1", &["upgrade-k8s", "--to=v1.35.3", "--upgrade-kubelet=false"]).ok();
    ours.reaches("kubernetesupgrades/k", "UpToDate", "");
    assert_eq!(both.map(|cluster| cluster.get(SETTINGS)["data"]["added"].clone()), [json!(null), json!("by hand")]);
}
