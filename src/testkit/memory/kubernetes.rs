//! The Kubernetes API of the cluster in memory.

use serde_json::{Value, json};

use super::{Call, Cluster, Event, Node, STATIC_PODS, Verb, Wire};
use crate::api::{Fact, Version};
use crate::collect;
use crate::execute::component::version_of;
use crate::execute::{Component, KubeError, Kubernetes, NodeState, Objects, Pod};
use crate::permitted::{PermittedFollowers, PermittedNode, PermittedPod};
use crate::talos::AdminKubeconfig;

/// kube-proxy's DaemonSet.
pub fn proxy(version: &Version) -> Value {
    let pod = json!({"spec": {"containers": [{"image": format!("kube-proxy:{version}")}]}});
    json!({"kind": "DaemonSet", "metadata": {"name": "kube-proxy"}, "spec": {"template": pod}})
}

fn proxy_version(object: &Value) -> Option<Version> {
    version_of(object["spec"]["template"]["spec"]["containers"][0]["image"].as_str()?)
}

fn is_same(a: &Value, b: &Value) -> bool {
    a["kind"] == b["kind"] && a["metadata"]["name"] == b["metadata"]["name"]
}

impl Cluster {
    pub fn proxy_version(&self) -> Option<Version> {
        self.objects.iter().find_map(proxy_version)
    }

    fn swap(&mut self, verb: Verb, seen: &NodeState, edit: impl FnOnce(&mut Node)) -> Result<(), KubeError> {
        let node = self.nodes.get_mut(&seen.name).filter(|node| node.state.revision == seen.revision);
        edit(node.ok_or(KubeError::Conflict)?);
        self.note(verb, &seen.name, &seen.name, Vec::new());
        self.publish(&seen.name);
        Ok(())
    }
}

async fn read<T: Send + 'static>(
    wire: &impl Wire,
    serve: impl FnOnce(&Cluster) -> T + Send + 'static,
) -> Result<T, KubeError> {
    wire.kubernetes(Call::Read, |cluster| Ok(serve(cluster))).await
}

async fn remove(wire: &impl Wire, verb: Verb, pod: &PermittedPod) -> Result<(), KubeError> {
    let (name, pod) = (pod.node().to_owned(), Pod::clone(pod));
    let serve = move |cluster: &mut Cluster| {
        if verb == Verb::Evict && cluster.protected == Some(&pod.name) {
            cluster.refusals.push(name);
            return Err(KubeError::Refused("PodDisruptionBudget keep-db needs 1 healthy pods".into()));
        }
        let Some(node) = cluster.nodes.get_mut(&name).filter(|node| node.pods.contains(&pod)) else { return Ok(()) };
        assert!(!pod.stays, "{} was taken from {name}, where it should stay", pod.name);
        if cluster.termination == 0 {
            node.pods.retain(|other| other.uid != pod.uid);
        } else {
            node.pods.iter_mut().for_each(|other| other.terminating |= other.uid == pod.uid);
            node.after(cluster.termination, Event::PodEnded(pod.uid.clone()));
        }
        node.pods.extend(cluster.pods_come_back.then(|| Pod {
            uid: format!("{}'", pod.uid),
            tolerates_cordon: true,
            ..pod.clone()
        }));
        cluster.note(verb, &name, &pod.name, Vec::new());
        Ok(())
    };
    wire.kubernetes(Call::Change(verb), serve).await
}

#[tonic::async_trait]
impl<W: Wire> Kubernetes for W {
    async fn node(&self, name: &str) -> Result<Option<NodeState>, KubeError> {
        let name = name.to_owned();
        read(self, move |cluster| cluster.nodes.get(&name).map(|node| node.state.clone())).await
    }

    async fn control_planes(&self) -> Result<Vec<NodeState>, KubeError> {
        read(self, |cluster| cluster.control_planes().map(|node| node.state.clone()).collect()).await
    }

    async fn mark(&self, seen: &PermittedNode<'_>, cordon: bool) -> Result<(), KubeError> {
        let (verb, seen) = (if cordon { Verb::Cordon } else { Verb::Label }, NodeState::clone(seen));
        let edit = move |node: &mut Node| {
            node.state.labelled = true;
            node.state.cordoned |= cordon;
            node.state.our_cordon |= cordon;
        };
        self.kubernetes(Call::Swap(verb), move |cluster| cluster.swap(verb, &seen, edit)).await
    }

    async fn unmark(&self, seen: &NodeState) -> Result<(), KubeError> {
        let seen = seen.clone();
        let edit = |node: &mut Node| {
            if node.state.our_cordon {
                node.state.cordoned = false;
                node.reopen();
            }
            (node.state.labelled, node.state.our_cordon) = (false, false);
        };
        self.kubernetes(Call::Swap(Verb::Unmark), move |cluster| cluster.swap(Verb::Unmark, &seen, edit)).await
    }

    async fn components(&self, only: Option<&str>) -> Result<Vec<collect::ComponentPod>, KubeError> {
        let only = only.map(str::to_owned);
        read(self, move |cluster| {
            let (mut pods, proxy) = (Vec::new(), cluster.proxy_version().map(|version| (version, true)));
            for (node, it) in cluster.nodes.iter().filter(|(name, _)| only.as_ref().is_none_or(|only| only == *name)) {
                let running = it.running.iter().filter(|(component, _)| STATIC_PODS.contains(component));
                for (component, (version, ready)) in running.chain(proxy.iter().map(|pod| (&Component::Proxy, pod))) {
                    let version = Fact::Known(version.clone());
                    pods.push(collect::ComponentPod {
                        name: component.name(),
                        node: node.clone(),
                        version,
                        ready: *ready,
                    });
                }
            }
            pods
        })
        .await
    }

    async fn pods(&self, node: &str) -> Result<Vec<Pod>, KubeError> {
        let node = node.to_owned();
        read(self, move |cluster| cluster.nodes.get(&node).map_or(Vec::new(), |node| node.pods.clone())).await
    }

    async fn evict(&self, pod: &PermittedPod) -> Result<(), KubeError> {
        remove(self, Verb::Evict, pod).await
    }

    async fn delete(&self, pod: &PermittedPod) -> Result<(), KubeError> {
        remove(self, Verb::Delete, pod).await
    }

    async fn attached_volumes(&self, _: &str, _: &[Pod]) -> Result<Vec<String>, KubeError> {
        read(self, |cluster| cluster.volumes.clone()).await
    }

    fn as_admin(&self, _: &AdminKubeconfig) -> Result<Box<dyn Objects>, KubeError> {
        Ok(Box::new(self.clone()))
    }
}

#[tonic::async_trait]
impl<W: Wire> Objects for W {
    async fn get(&self, manifest: &Value) -> Result<Option<Value>, KubeError> {
        let manifest = manifest.clone();
        read(self, move |cluster| cluster.objects.iter().find(|object| is_same(object, &manifest)).cloned()).await
    }

    async fn apply(&self, _: PermittedFollowers<'_>, manifest: &Value) -> Result<(), KubeError> {
        let mut object = manifest.clone();
        let serve = move |cluster: &mut Cluster| {
            let moves = proxy_version(&object).map(|version| (Some(Component::Proxy), version));
            cluster.note(Verb::Apply, "", object["kind"].as_str().unwrap(), moves.into_iter().collect());
            let available = 5 - cluster.broken_proxies;
            object["status"] =
                json!({"desiredNumberScheduled": 5, "updatedNumberScheduled": 5, "numberAvailable": available});
            cluster.objects.retain(|other| !is_same(other, &object));
            cluster.objects.push(object);
            cluster.revision += 1;
            Ok(())
        };
        self.kubernetes(Call::Change(Verb::Apply), serve).await
    }
}
