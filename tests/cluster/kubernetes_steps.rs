//! Kubernetes upgrades, run by the controller.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};

use crate::support::{Cluster, OURS, Run, kill_at_every_turn, repository, tool, yaml};

const UPGRADE: &str = "kubernetesupgrades/kubernetes";
const QUICK: [&str; 2] = ["--no-controllers", "--reboot-ms=100"];
const PROXY: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";

fn facts(control_planes: u8, workers: u8, talos: &str, kubernetes: &str) -> String {
    let node = |name, role| json!({"name": name, "role": role, "talos": talos, "kubelet": kubernetes});
    let control_planes = (1..=control_planes).map(|n| node(format!("cp-{n}"), "ControlPlane"));
    let workers = (1..=workers).map(|n| node(format!("w-{n}"), "Worker"));
    json!({"nodes": control_planes.chain(workers).collect::<Vec<_>>()}).to_string()
}

fn upgrade(version: &str, more: &str) -> String {
    format!(
        "{{kind: KubernetesUpgrade, metadata: {{name: kubernetes}}, spec: {{kubernetes: {{version: {version}}}, {more}}}}}"
    )
}

/// Each step has its own deadline, so that a long run on a loaded machine does not miss one.
fn finish_run(cluster: &Cluster, number: u64, mut look: impl FnMut()) {
    let mut run = Value::Null;
    while run["phase"] != "Succeeded" {
        let done = run["done"].clone();
        cluster.until("the next step", || {
            look();
            run = cluster.run();
            assert_eq!(run["failed"], Value::Null);
            run["number"] == number && (run["done"] != done || run["phase"] == "Succeeded")
        });
    }
}

fn patches(cluster: &Cluster, node: &str) -> usize {
    let calls = cluster.sandbox.calls();
    calls.iter().filter(|call| call.node == node && call.method.ends_with("/ApplyConfiguration")).count()
}

fn proxy_image(cluster: &Cluster) -> Value {
    cluster.get(PROXY)["spec"]["template"]["spec"]["containers"][0]["image"].clone()
}

fn nodes(state: &Value) -> impl Iterator<Item = (&String, &Value)> {
    state["nodes"].as_object().unwrap().iter()
}

fn assert_all_at(cluster: &Cluster, version: &str) {
    for (name, node) in nodes(&cluster.sandbox.state()) {
        let images = ["configured", "running"].into_iter().flat_map(|side| node[side].as_object().unwrap().values());
        assert!(images.map(|image| image.as_str().unwrap()).all(|image| image.ends_with(version)), "{name}: {node}");
    }
    assert_eq!(cluster.marked(), [""; 0]);
}

/// Everything that the controller has said: its log, Events, statuses and runs.
fn everything_said(cluster: &Cluster) -> String {
    let paths = ["/api/v1/events".to_owned(), format!("{OURS}/kubernetesupgrades"), format!("{OURS}/upgraderuns")];
    let lists = paths.map(|path| cluster.list(&path));
    assert!(lists.iter().all(|list| !list.is_empty()));
    json!([cluster.log(), lists]).to_string()
}

/// From here on, controllers have only the rights that the shipped manifests give.
fn use_the_shipped_rights(cluster: &Cluster) {
    let objects = yaml(&fs::read_to_string(repository().join("deploy/upgrade/talgate.yaml")).unwrap());
    let account = objects.iter().find(|it| it["apiVersion"] == "v1" && it["kind"] == "ServiceAccount").unwrap();
    let rights = objects.iter().filter(|it| *it == account || it["apiVersion"] == "rbac.authorization.k8s.io/v1");
    let own = format!("\"namespace\":{}", account["metadata"]["namespace"]);
    let rights = json!({"apiVersion": "v1", "kind": "List", "items": rights.collect::<Vec<_>>()});
    cluster.sandbox.apply(&rights.to_string().replace(&own, "\"namespace\":\"default\""));
    let token = cluster.sandbox.kubectl(&["create", "token", account["metadata"]["name"].as_str().unwrap()]).ok();
    let mut kubeconfig = yaml(&fs::read_to_string(cluster.sandbox.path("kubeconfig")).unwrap()).remove(0);
    kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
    cluster.sandbox.write("proxied", &kubeconfig.to_string());
}

#[test]
fn control_planes_go_through_three_minors_and_each_worker_is_patched_once() {
    let cluster = Cluster::start(&facts(1, 2, "v1.12.6", "v1.31.4"), &["--reboot-ms=100"]);
    use_the_shipped_rights(&cluster);
    let spec = json!({"nodeName": "w-1", "containers": [{"name": "app", "image": "app"}]});
    cluster.create("/api/v1/namespaces/default/pods", &json!({"metadata": {"name": "app"}, "spec": spec}));
    let _controller = cluster.controller("only", &[]);
    cluster.apply(&upgrade("v1.34.2", "controlPlaneOnly: true"));
    finish_run(&cluster, 1, || ());
    assert!(cluster.sandbox.calls().iter().all(|call| call.node == "cp-1"));
    let proxies = cluster.list("/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app=kube-proxy");
    let images: Vec<_> = proxies.iter().map(|pod| &pod["spec"]["containers"][0]["image"]).collect();
    assert_eq!(images, ["registry.k8s.io/kube-proxy:v1.34.2"; 3]);
    let set = cluster.get(PROXY)["metadata"].clone();
    assert!(
        set["managedFields"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["manager"] == "talos" && it["operation"] == "Apply")
    );

    cluster.apply(&upgrade("v1.34.2", "parallelism: 2"));
    finish_run(&cluster, 2, || ());
    assert_eq!([patches(&cluster, "w-1"), patches(&cluster, "w-2")], [1, 1]);
    assert_eq!(cluster.list("/api/v1/namespaces/default/pods").len(), 0, "a new minor drains first");
    assert_all_at(&cluster, "v1.34.2");
    for call in cluster.sandbox.calls().iter().filter(|call| !call.method.ends_with("Pull")) {
        assert_eq!(call.details["mode"], "NO_REBOOT", "{call:?}");
    }
    assert!(nodes(&cluster.sandbox.state()).all(|(_, node)| node["boots"] == 0));
    cluster.reaches(UPGRADE, "UpToDate", "Git");
}

/// Kubernetes' version skew policy, over each node's images by component. It shares nothing with the planner.
fn assert_skew(images: &BTreeMap<String, Value>) {
    let minors = |component: &str| -> Vec<i32> {
        let tags = images.values().filter_map(|node| Some(node[component].as_str()?.rsplit_once(":v1.")?.1));
        tags.map(|tag| tag.split('.').next().unwrap().parse().unwrap()).collect()
    };
    let api_servers = minors("apiServer");
    assert_eq!(api_servers.len(), 3);
    let lags = [
        ("apiServer", -1..=1),
        ("controllerManager", 0..=1),
        ("scheduler", 0..=1),
        ("kubelet", 0..=3),
        ("proxy", 0..=3),
    ];
    for (component, allowed) in lags {
        let within = |minor: &i32| api_servers.iter().all(|api_server| allowed.contains(&(api_server - minor)));
        assert!(minors(component).iter().all(within), "{component} in {images:#?}");
    }
}

#[test]
fn talos_and_kubernetes_take_turns_as_the_dry_run_said_and_never_break_the_skew_policy() {
    let cluster = Cluster::start(&facts(3, 1, "v1.9.5", "v1.28.9"), &QUICK);
    let talos = "{kind: TalosUpgrade, metadata: {name: talos}, spec: {talos: {version: v1.12.6}}}";
    // By name, since no plan can know who leads etcd after a round of reboots.
    let order = "{kind: UpgradePolicy, metadata: {name: p}, spec: {order: [{by: node.name}]}}";
    let documents = [order, talos, &upgrade("v1.34.2", "")].join("\n---\n");
    let plan = cluster.plan(&documents);
    let images = |side: &str| -> BTreeMap<_, _> {
        nodes(&cluster.sandbox.state()).map(|(name, node)| (name.clone(), node[side].clone())).collect()
    };
    let mut configured = images("configured");
    cluster.apply(&documents);
    let _controller = cluster.controller("only", &[]);
    let mut seen = 0;
    finish_run(&cluster, 1, || {
        let calls = cluster.sandbox.calls().len();
        if std::mem::replace(&mut seen, calls) != calls {
            // Read first, so that it is never newer than the API servers that it is held against.
            let proxy = json!({"proxy": proxy_image(&cluster)});
            assert_skew(&images("running").into_iter().chain([("DaemonSet".to_owned(), proxy)]).collect());
        }
    });
    for call in cluster.sandbox.calls().into_iter().filter(|call| call.details["images"].is_object()) {
        configured.insert(call.node, call.details["images"].clone());
        assert_skew(&configured);
    }

    let brief = |step: &Value| format!("{} {} {} {}", step["kind"], step["node"], step["from"], step["to"]);
    let planned = plan["waves"].as_array().unwrap().iter().flat_map(|wave| wave["steps"].as_array().unwrap());
    let permitted: Vec<_> = cluster.log().iter().filter(|line| line["event"] == "Permit").map(brief).collect();
    assert_eq!(permitted, planned.map(brief).collect::<Vec<_>>());
    assert_all_at(&cluster, "v1.34.2");
    assert_eq!(proxy_image(&cluster), "registry.k8s.io/kube-proxy:v1.34.2");
    let state = cluster.sandbox.state();
    assert!(nodes(&state).all(|(_, node)| node["talos"] == "v1.12.6" && node["installs"] == 3));
    assert_eq!(state["etcd"]["quorumLosses"], 0);
}

#[test]
fn a_config_from_talosctl_changes_in_its_images_and_nowhere_else() {
    let cluster = Cluster::start(&facts(1, 1, "v1.12.6", "v1.33.4"), &[QUICK[0], QUICK[1], "--no-kube-proxy"]);
    let sandbox = &cluster.sandbox;
    fs::create_dir(sandbox.path("generated")).unwrap();
    let offline = || tool("talosctl", &sandbox.path("generated"));
    let settings = "{proxy: {disabled: true}, scheduler: {extraArgs: {feature-gates: PodDisruptionConditions=true}}}";
    let generate = ["gen", "config", "test", "https://127.0.0.1:6443", "--kubernetes-version=1.33.4"];
    offline().args(generate).args(["--config-patch-control-plane", &format!("cluster: {settings}")]).ok();
    let extra = "---\n# Ünrelated: v1.33.4\napiVersion: v1alpha1\nkind: ExtensionServiceConfig\nname: x\nenvironment: ['A=b']\n";
    let configs = [("cp-1", "controlplane.yaml"), ("w-1", "worker.yaml")].map(|(node, file)| {
        let text = fs::read_to_string(sandbox.path("generated").join(file)).unwrap();
        (node, text.replace("ghcr.io/siderolabs/kubelet:v1.33.4", "mirror.test:5000/kubelet:v1.33.4-slim") + extra)
    });
    let set = |node: &str, text: &str| {
        sandbox.write("config.yaml", text);
        sandbox.talosctl(node, &["apply-config", "--mode=no-reboot", "--file=config.yaml"]).ok();
    };
    configs.iter().for_each(|(node, text)| set(node, text));

    let denied = cluster.plan(&upgrade("v1.34.2", ""));
    assert_eq!(
        (&denied["verdict"], &denied["findings"][0]["rule"]),
        (&json!("Denied"), &json!("builtin/removed-in-use"))
    );
    assert!(cluster.says(&["snapshot"]).contains("PodDisruptionConditions"));
    let _controller = cluster.controller("only", &[]);
    cluster.apply(&upgrade("v1.34.2", ""));
    cluster.reaches(UPGRADE, "Denied", "kube-scheduler's feature gate PodDisruptionConditions");
    cluster.apply(
        "{kind: UpgradePolicy, metadata: {name: p}, spec: {waivers: [{rule: builtin/removed-in-use, reason: x}]}}",
    );
    finish_run(&cluster, 1, || ());

    let said = everything_said(&cluster);
    for ((node, before), fields) in configs.iter().zip([5, 1]) {
        let is_image = |line: &&str| line.trim_start().starts_with("image: ") && line.contains(":v1.33.4");
        assert_eq!(before.lines().filter(is_image).count(), fields);
        assert!(before.lines().filter(|line| line.contains('#')).count() > 100);
        let moved = |line: &str| if is_image(&line) { line.replacen(":v1.33.4", ":v1.34.2", 1) } else { line.into() };
        let after = sandbox.ctl(&["config", node]);
        assert!(after == before.split_inclusive('\n').map(moved).collect::<String>(), "{node}");
        assert_eq!(patches(&cluster, node), 1 + fields);
        fs::write(sandbox.path("generated/after.yaml"), &after).unwrap();
        offline().args(["validate", "--mode=metal", "--config=after.yaml"]).ok();
        let main = yaml(&after).remove(0);
        for secret in ["/machine/token", "/cluster/token", "/cluster/secret"] {
            assert!(!said.contains(main.pointer(secret).unwrap().as_str().unwrap()));
        }
    }
    assert_eq!(cluster.get(PROXY), Value::Null);
}

#[test]
fn an_api_server_that_crash_loops_stops_the_run_and_the_status_says_how_to_recover() {
    let cluster = Cluster::start(&facts(3, 0, "v1.12.6", "v1.33.4"), &QUICK);
    let documents = upgrade("v1.34.2", "kubelets: false");
    let plan = cluster.plan(&documents);
    let first = plan["waves"][0]["steps"][0]["node"].as_str().unwrap();
    cluster.sandbox.fault("crash-looping-api-server", first);
    cluster.apply(&documents);
    let _controller = cluster.controller("only", &[]);
    let message = cluster.reaches(UPGRADE, "Failed", &format!("{first}: kube-apiserver v1.34.2 has crashed"));
    assert!(message.contains("back to v1.33.4") && message.contains("talgate retry"), "{message}");
    assert_eq!(BTreeSet::from_iter(cluster.sandbox.calls().into_iter().map(|call| call.node)), [first.into()].into());
    assert_eq!((patches(&cluster, first), cluster.marked()), (1, vec![first.to_owned()]));

    cluster.sandbox.clear("crash-looping-api-server", first);
    cluster.says(&["retry"]);
    cluster.reaches(UPGRADE, "UpToDate", "");
    assert_eq!(["cp-1", "cp-2", "cp-3"].map(|node| patches(&cluster, node)), [4; 3]);
    assert_eq!(cluster.marked(), [""; 0]);
}

#[test]
fn killed_after_each_write_and_call_it_patches_each_field_once_and_leaks_no_secret() {
    // From Talos 1.14, each component has a document of its own.
    let cluster = Cluster::start(&facts(1, 2, "v1.14.0", "v1.34.2"), &QUICK);
    cluster.apply(&upgrade("v1.35.1", ""));
    let finished = || cluster.ready(UPGRADE)["reason"] == "UpToDate";
    let deaths = kill_at_every_turn(&cluster, finished, || {
        assert!(cluster.marked().len() <= 1);
        assert_eq!(cluster.run()["failed"], Value::Null);
    });
    for moment in ["ApplyConfiguration", "Patching", "MovingFollowers", "daemonsets/kube-proxy", "/nodes/w-2"] {
        assert!(deaths.iter().any(|death| death.contains(moment)), "{moment} is not among {deaths:#?}");
    }
    assert_eq!(["cp-1", "w-1", "w-2"].map(|node| patches(&cluster, node)), [5, 1, 1]);
    assert_all_at(&cluster, "v1.35.1");
    assert_eq!(proxy_image(&cluster), "registry.k8s.io/kube-proxy:v1.35.1");
    let annotations = &cluster.get(PROXY)["metadata"]["annotations"];
    assert_eq!(annotations["config.k8s.io/owning-inventory"], "talos-bootstrap-manifests-inventory");

    // Talos quotes a config that it refuses.
    cluster.proxy.trap(|_| false);
    cluster.sandbox.fault("rejected-config", "cp-1");
    let _controller = cluster.controller("victim", &["--log=trace"]);
    cluster.apply(&upgrade("v1.35.2", ""));
    cluster.reaches(UPGRADE, "Failed", "refused kube-apiserver's new image");
    assert!(cluster.sandbox.ctl(&["config", "cp-1"]).contains("SandboxSecret"));
    assert!(!everything_said(&cluster).contains("SandboxSecret"));
}
