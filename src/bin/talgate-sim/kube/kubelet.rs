//! Keeps each Node as its kubelet and Talos would. Nothing is written unless something changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::StreamExt;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{CONCURRENCY, POLL, items, merge, now, pods, text};
use crate::config::Component;
use crate::machine::Machine;
use crate::world::{Node, World};
use crate::{Result, version};

const LONGEST_LABEL_VALUE: usize = 63;

pub fn play_kubelets(world: &Arc<World>, mut wakeups: UnboundedReceiver<String>) {
    tokio::spawn(pods::watch(world.clone()));
    let world = world.clone();
    tokio::spawn(async move {
        let mut names = Vec::new();
        while wakeups.recv_many(&mut names, usize::MAX).await > 0 {
            let names: BTreeSet<_> = names.drain(..).collect();
            let nodes: Vec<_> = names.iter().filter_map(|name| world.named(name)).collect();
            futures::stream::iter(nodes)
                .for_each_concurrent(CONCURRENCY, |node| report_or_retry(world.clone(), node))
                .await;
        }
    });
}

async fn report_or_retry(world: Arc<World>, node: Arc<Node>) {
    if let Err(error) = report(&world, &node).await {
        eprintln!("warning: the kubelet of {}: {error}", node.name);
        tokio::spawn(async move {
            tokio::time::sleep(POLL * 10).await;
            world.wake_kubelet(&node.name);
        });
    }
}

/// Brings the Node and its pods up to date with the machine.
pub async fn report(world: &World, node: &Node) -> Result {
    let mut reported = node.reported.lock().await;
    let view = node.read(|machine| view(node, machine, reported.as_ref()));
    if reported.as_ref() != Some(&view) {
        publish(world, node, &view, reported.as_ref()).await?;
        *reported = Some(view);
    }
    pods::tend(&world.kube, node).await
}

/// A kubelet that is not running reports nothing new, so the Node keeps its old version and boot id.
fn view(node: &Node, machine: &Machine, before: Option<&Value>) -> Value {
    let mut view = before.filter(|_| !machine.is_healthy(Component::Kubelet)).cloned().unwrap_or_else(|| {
        let kubelet =
            machine.processes.get(&Component::Kubelet).map(|process| version::of_image(&process.settings.image));
        let mut metadata = json!({"labels": {}, "annotations": {}});
        for (name, version) in machine.booted.layers() {
            let place = if version.len() > LONGEST_LABEL_VALUE { "annotations" } else { "labels" };
            metadata[place][format!("extensions.talos.dev/{name}")] = json!(version);
        }
        json!({"metadata": metadata, "nodeInfo": {
            "osImage": format!("Talos ({})", machine.booted.version),
            "kubeletVersion": kubelet,
            "bootID": machine.boot_id,
            "architecture": node.arch,
            "operatingSystem": "linux",
            "kernelVersion": "6.18.0-talos",
            "containerRuntimeVersion": "containerd://2.2.0",
        }})
    });
    view["ready"] = json!(if machine.node_is_ready() { "True" } else { "False" });
    view
}

async fn publish(world: &World, node: &Node, view: &Value, before: Option<&Value>) -> Result {
    let reason = if text(&view["ready"]) == "True" { "KubeletReady" } else { "KubeletNotReady" };
    let condition = json!({
        "type": "Ready", "status": view["ready"], "reason": reason, "lastHeartbeatTime": now(), "lastTransitionTime": now(),
    });
    let mut object: Value = serde_json::from_str(&node.registration)?;
    let others = items(&object["status"]["conditions"]).filter(|other| other["type"] != "Ready");
    let status = json!({"nodeInfo": view["nodeInfo"], "conditions": others.chain([&condition]).collect::<Vec<_>>()});
    if let Some(before) = before {
        let mut patch = json!({"metadata": view["metadata"], "status": status});
        let rebooted = before["nodeInfo"]["bootID"] != view["nodeInfo"]["bootID"];
        if before["ready"] == view["ready"] && !rebooted {
            patch["status"] = json!({"nodeInfo": view["nodeInfo"]});
        }
        for place in ["labels", "annotations"] {
            for (key, _) in before["metadata"][place].as_object().into_iter().flatten() {
                // Null, which removes it, unless the extension is still there.
                patch["metadata"][place][key] = view["metadata"][place][key].clone();
            }
        }
        let found = world.kube.send(Method::PATCH, &format!("/api/v1/nodes/{}/status", node.name), &patch).await?;
        // A Node that was deleted comes back only when its kubelet starts.
        if found.is_some() || !rebooted {
            return Ok(());
        }
    }
    let addresses =
        json!([{"type": "InternalIP", "address": node.address}, {"type": "Hostname", "address": node.name}]);
    if object["status"]["capacity"].is_null() {
        object["status"]["capacity"] =
            json!({"cpu": "16", "memory": "64Gi", "ephemeral-storage": "500Gi", "pods": "110"});
    }
    merge(&mut object, &json!({"metadata": view["metadata"], "status": status}));
    object["status"]["addresses"] = addresses;
    world.kube.send(Method::POST, "/api/v1/nodes", &object).await.map(drop)
}
