//! The Kubernetes port.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use kube::api::{DeleteParams, ObjectMeta, Patch};
use serde_json::{Value, json};

use super::admin::Admin;
use super::error::removal;
use super::objects::{self, AttachmentObject, ClaimObject, OwnPod};
use super::recent_nodes::RecentNodes;
use crate::api::kubernetes::{CONTROL_PLANE, OUR_CORDON, UPGRADING_LABEL};
use crate::collect::{COMPONENTS, ComponentPod, component_pods};
use crate::execute::{KubeError, Kubernetes, NodeState, Objects, Pod};
use crate::kubernetes::{Client, LONG_DEADLINE, MANAGER, revision_of};
use crate::permitted::{PermittedNode, PermittedPod};
use crate::talos::AdminKubeconfig;

const NODE_NAME: &str = "spec.nodeName";

pub struct LiveKubernetes {
    client: Client,
    config: kube::Config,
    own_pod: Option<OwnPod>,
    recent: Arc<RecentNodes>,
}

impl LiveKubernetes {
    /// `config` is what the client was made from. The client must not retry by itself: a refused eviction is a 429 too.
    pub fn new(client: Client, config: kube::Config, own_pod: Option<OwnPod>, recent: Arc<RecentNodes>) -> Self {
        Self { client: client.with_deadline(LONG_DEADLINE), config, own_pod, recent }
    }

    async fn patch_node(&self, node: &NodeState, mut patch: Value) -> Result<(), KubeError> {
        patch["metadata"]["resourceVersion"] = node.revision.as_str().into();
        let nodes = self.client.nodes();
        let request = nodes.patch(&node.name, Some(MANAGER), Patch::Merge(&patch));
        self.recent.note(&node.name, request, |node| Some(revision_of(node))).await?;
        Ok(())
    }
}

#[tonic::async_trait]
impl Kubernetes for LiveKubernetes {
    async fn node(&self, name: &str) -> Result<Option<NodeState>, KubeError> {
        let nodes = self.client.nodes();
        let node = self.recent.note(name, nodes.find(name), |node| node.as_ref().map(revision_of)).await?;
        Ok(node.map(objects::node))
    }

    async fn control_planes(&self) -> Result<Vec<NodeState>, KubeError> {
        Ok(self.client.nodes().labelled(CONTROL_PLANE).list(|node| Some(objects::node(node))).await?)
    }

    async fn mark(&self, node: &PermittedNode<'_>, cordon: bool) -> Result<(), KubeError> {
        let mut patch = json!({"metadata": {"labels": {UPGRADING_LABEL: "true"}}});
        if cordon {
            patch["metadata"]["annotations"] = json!({OUR_CORDON: "true"});
            patch["spec"] = json!({"unschedulable": true});
        }
        self.patch_node(node, patch).await
    }

    async fn unmark(&self, node: &NodeState) -> Result<(), KubeError> {
        let mut patch = json!({"metadata": {"labels": {UPGRADING_LABEL: null}}});
        if node.our_cordon {
            patch["metadata"]["annotations"] = json!({OUR_CORDON: null});
            patch["spec"] = json!({"unschedulable": null});
        }
        self.patch_node(node, patch).await
    }

    async fn components(&self, node: Option<&str>) -> Result<Vec<ComponentPod>, KubeError> {
        let pods = component_pods(&self.client, &COMPONENTS).with_field(NODE_NAME, node);
        Ok(pods.list(|pod| ComponentPod::from_pod(&pod)).await?)
    }

    async fn pods(&self, node: &str) -> Result<Vec<Pod>, KubeError> {
        let pods = self.client.pods().read_as().with_field(NODE_NAME, Some(node));
        Ok(pods.list(|pod| Some(objects::pod(pod, self.own_pod.as_ref()))).await?)
    }

    async fn evict(&self, pod: &PermittedPod) -> Result<(), KubeError> {
        let (namespace, name) = (Some(pod.namespace.clone()), Some(pod.name.clone()));
        let preconditions = Some(Preconditions { uid: Some(pod.uid.clone()), resource_version: None });
        let eviction = Eviction {
            metadata: ObjectMeta { namespace, name, ..ObjectMeta::default() },
            delete_options: Some(DeleteOptions { preconditions, ..DeleteOptions::default() }),
        };
        removal(self.client.pods().within(&pod.namespace).create_subresource(&pod.name, "eviction", &eviction).await)
    }

    async fn delete(&self, pod: &PermittedPod) -> Result<(), KubeError> {
        let preconditions = Some(kube::api::Preconditions { uid: Some(pod.uid.clone()), resource_version: None });
        let params = DeleteParams { preconditions, ..DeleteParams::default() };
        removal(self.client.pods().within(&pod.namespace).delete(&pod.name, &params).await)
    }

    // A Node's status drops a volume before its detach has begun, so only the attachments tell.
    async fn attached_volumes(&self, node: &str, staying: &[Pod]) -> Result<Vec<String>, KubeError> {
        let mut kept = BTreeSet::new();
        for pod in staying {
            let claims = self.client.api::<PersistentVolumeClaim>().read_as::<ClaimObject>().within(&pod.namespace);
            for name in &pod.claims {
                kept.extend(claims.find(name).await?.and_then(|claim| claim.spec.volume_name));
            }
        }
        let here = |AttachmentObject { metadata, spec }| {
            let volume = spec.source.persistent_volume_name.or(metadata.name).unwrap_or_default();
            (spec.node_name == node && !kept.contains(&volume)).then(|| format!("volume {volume}"))
        };
        Ok(self.client.api::<VolumeAttachment>().read_as().list(here).await?)
    }

    fn as_admin(&self, kubeconfig: &AdminKubeconfig) -> Result<Box<dyn Objects>, KubeError> {
        let unusable = || KubeError::Refused("the kubeconfig that Talos gave cannot be used".into());
        Ok(Box::new(Admin::connect(&self.config, kubeconfig).ok_or_else(unusable)?))
    }
}
