//! The Kubernetes port.

use std::collections::BTreeSet;

use http::{Method, Request, header};
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use super::admin::Admin;
use super::objects::{self, OwnPod, text};
use super::requests::{Fault, Requests, at};
use crate::api::kubernetes::{CONTROL_PLANE, OUR_CORDON, UPGRADING_LABEL};
use crate::collect::{COMPONENT_LABELS, Component};
use crate::execute::{KubeError, Kubernetes, NodeState, Objects, Pod};
use crate::plan::Permit;
use crate::talos::AdminKubeconfig;

const NODES: &str = "/api/v1/nodes";

pub struct LiveKubernetes {
    requests: Requests,
    config: kube::Config,
    own_pod: Option<OwnPod>,
}

impl LiveKubernetes {
    /// `config` is what the client was made from.
    pub fn new(client: kube::Client, config: kube::Config, own_pod: Option<OwnPod>) -> Self {
        Self { requests: Requests(client), config, own_pod }
    }

    async fn patch_node(&self, node: &NodeState, mut patch: Value) -> Result<(), KubeError> {
        patch["metadata"]["resourceVersion"] = node.revision.as_str().into();
        let params = PatchParams { field_manager: Some("talgate".into()), ..PatchParams::default() };
        self.requests.send(at(NODES).patch(&node.name, &params, &Patch::Merge(patch))).await?;
        Ok(())
    }

    async fn remove(&self, method: Method, pod: &Pod, subresource: &str, body: Value) -> Result<(), KubeError> {
        let path = format!("/api/v1/namespaces/{}/pods/{}{subresource}", pod.namespace, pod.name);
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, "application/json");
        let request = request.body(body.to_string().into()).map_err(kube::core::request::Error::BuildRequest);
        match self.requests.find(request).await {
            Ok(_) => Ok(()),
            // A budget answers 429, and two budgets over one pod 500. Both must use up the drain's time.
            Err(Fault::Status(status)) if matches!(status.code, 429 | 500) => {
                let cause = status.details.iter().flat_map(|details| &details.causes).next();
                let cause = cause.map_or(&status.message, |cause| &cause.message);
                Err(KubeError::Refused(cause.replace("The disruption budget", "PodDisruptionBudget").trim().into()))
            }
            Err(fault) => Err(fault.into()),
        }
    }
}

fn only_this(pod: &Pod) -> Value {
    json!({"preconditions": {"uid": pod.uid}})
}

#[tonic::async_trait]
impl Kubernetes for LiveKubernetes {
    async fn node(&self, name: &str) -> Result<Option<NodeState>, KubeError> {
        Ok(self.requests.find(at(NODES).get(name, &Default::default())).await?.map(objects::node))
    }

    async fn control_planes(&self) -> Result<Vec<NodeState>, KubeError> {
        Ok(self
            .requests
            .all(NODES, ListParams::default().labels(CONTROL_PLANE), |node| Some(objects::node(node)))
            .await?)
    }

    async fn mark(&self, _: &Permit, node: &NodeState, cordon: bool) -> Result<(), KubeError> {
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

    async fn components(&self, node: Option<&str>) -> Result<Vec<Component>, KubeError> {
        let mut params = ListParams::default().labels(COMPONENT_LABELS);
        params.field_selector = node.map(|node| format!("spec.nodeName={node}"));
        Ok(self.requests.all("/api/v1/namespaces/kube-system/pods", params, |pod| Component::from_pod(&pod)).await?)
    }

    async fn pods(&self, node: &str) -> Result<Vec<Pod>, KubeError> {
        let params = ListParams::default().fields(&format!("spec.nodeName={node}"));
        Ok(self.requests.all("/api/v1/pods", params, |pod| Some(objects::pod(&pod, self.own_pod.as_ref()))).await?)
    }

    async fn evict(&self, _: &Permit, pod: &Pod) -> Result<(), KubeError> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": only_this(pod),
        });
        self.remove(Method::POST, pod, "/eviction", eviction).await
    }

    async fn delete(&self, _: &Permit, pod: &Pod) -> Result<(), KubeError> {
        self.remove(Method::DELETE, pod, "", only_this(pod)).await
    }

    // A Node's status drops a volume before its detach has begun, so only the attachments tell.
    async fn attached_volumes(&self, node: &str, staying: &[Pod]) -> Result<Vec<String>, KubeError> {
        let mut kept = BTreeSet::new();
        for pod in staying {
            let claims = at(&format!("/api/v1/namespaces/{}/persistentvolumeclaims", pod.namespace));
            for name in &pod.claims {
                let claim = self.requests.find(claims.get(name, &Default::default())).await?;
                kept.extend(claim.map(|claim| text(&claim["spec"]["volumeName"]).to_owned()));
            }
        }
        let here = |attachment: Value| {
            let volume = attachment["spec"]["source"]["persistentVolumeName"].as_str();
            let volume = volume.unwrap_or(text(&attachment["metadata"]["name"]));
            (attachment["spec"]["nodeName"] == node && !kept.contains(volume)).then(|| format!("volume {volume}"))
        };
        Ok(self.requests.all("/apis/storage.k8s.io/v1/volumeattachments", ListParams::default(), here).await?)
    }

    fn as_admin(&self, kubeconfig: &AdminKubeconfig) -> Result<Box<dyn Objects>, KubeError> {
        let unusable = || KubeError::Refused("the kubeconfig that Talos gave cannot be used".into());
        Ok(Box::new(Admin::connect(&self.config, kubeconfig).ok_or_else(unusable)?))
    }
}
