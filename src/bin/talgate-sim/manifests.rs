//! The Kubernetes objects that Talos derives from a control plane's config.

use serde_json::{Value, json};

use crate::config::{Component, Config, SECRET, Settings};
use crate::machine::Machine;
use crate::version;

/// The bootstrap manifests, by id.
pub fn bootstrap(config: &Config) -> Vec<(String, Value)> {
    let Some(proxy) = config.components.get(&Component::Proxy) else { return Vec::new() };
    let named = |name| json!({"name": name, "namespace": "kube-system"});
    let token = json!([{
        "apiVersion": "v1", "kind": "Secret", "metadata": named("bootstrap-token-sandbx"),
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {"token-id": "sandbx", "token-secret": format!("{SECRET}Join")},
    }]);
    let in_cluster = json!([{
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": named("kubeconfig-in-cluster"),
        "data": {"kubeconfig": "apiVersion: v1\nkind: Config\n"},
    }]);
    let labels = json!({"k8s-app": "kube-proxy", "tier": "node"});
    let kube_proxy = json!([
        {
            "apiVersion": "apps/v1", "kind": "DaemonSet",
            "metadata": {"name": "kube-proxy", "namespace": "kube-system", "labels": labels},
            "spec": {
                "selector": {"matchLabels": labels},
                "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}},
                "template": {"metadata": {"labels": labels}, "spec": {
                    "containers": [container(Component::Proxy, proxy)],
                    "hostNetwork": true,
                    "serviceAccountName": "kube-proxy",
                    "tolerations": [{"operator": "Exists"}],
                }},
            },
        },
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named("kube-proxy")},
        {
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "kube-proxy"},
            "subjects": [{"kind": "ServiceAccount", "name": "kube-proxy", "namespace": "kube-system"}],
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:node-proxier"},
        },
    ]);
    let mut manifests = vec![("00-kubelet-bootstrapping-token".into(), token)];
    manifests.extend(config.kube_proxy.then_some(("10-kube-proxy".into(), kube_proxy)));
    manifests.push(("11-kube-config-in-cluster".into(), in_cluster));
    manifests.extend(config.inline_manifests.iter().map(|(name, objects)| (format!("99-{name}"), json!(objects))));
    manifests
}

fn container(component: Component, settings: &Settings) -> Value {
    let command = [&[format!("/usr/local/bin/{}", component.name())], &settings.args[..]].concat();
    json!({"name": component.name(), "image": settings.image, "command": command})
}

pub fn static_pod(component: Component, settings: &Settings, revision: u64) -> Value {
    let name = component.name();
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name, "namespace": "kube-system",
            "annotations": {"talos.dev/config-version": revision.to_string()},
            "labels": {
                "tier": "control-plane", "k8s-app": name, "component": name, "app.kubernetes.io/name": name,
                "app.kubernetes.io/version": version::split_image(&settings.image).1,
            },
        },
        "spec": {"containers": [container(component, settings)], "hostNetwork": true},
    })
}

/// The status of a pod with these containers.
pub fn pod_status(containers: &Value, host: &str, ready: bool, crashing: bool) -> Value {
    let state = match crashing {
        true => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        false => json!({"running": {}}),
    };
    let status = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "ready": ready,
            "started": !crashing, "restartCount": if crashing { 5 } else { 0 }, "state": state,
        })
    };
    let condition = |kind| json!({"type": kind, "status": if ready { "True" } else { "False" }});
    json!({
        "phase": "Running", "hostIP": host, "hostIPs": [{"ip": host}], "podIP": host, "podIPs": [{"ip": host}],
        "conditions": [condition("ContainersReady"), condition("Ready")],
        "containerStatuses": containers.as_array().into_iter().flatten().map(status).collect::<Vec<_>>(),
    })
}

/// A static pod as it runs now, with its status.
pub fn running_pod(machine: &Machine, component: Component, host: &str) -> Option<(Value, Value)> {
    let process = machine.processes.get(&component)?;
    let pod = static_pod(component, &process.settings, process.revision);
    let ready = machine.is_healthy(component);
    let status = pod_status(&pod["spec"]["containers"], host, ready, !ready && machine.is_up() && !process.restarting);
    Some((pod, status))
}
