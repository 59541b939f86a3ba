//! The API servers and their followers, from their pods.

use serde_json::Value;

use super::kubernetes::{Kubernetes, Query};
use crate::api::kubernetes::is_ready;
use crate::api::{Fact, Version};

pub const API_SERVER: &str = "kube-apiserver";
/// The followers that run on each control plane.
pub const STATIC_FOLLOWERS: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];
pub const PROXY: &str = "kube-proxy";

/// Selects the components' pods in kube-system.
pub const COMPONENT_LABELS: &str = "k8s-app in (kube-apiserver,kube-controller-manager,kube-scheduler,kube-proxy)";

/// One component on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Component {
    pub name: &'static str,
    pub node: String,
    pub version: Fact<Version>,
    pub ready: bool,
}

impl Component {
    /// None for any other pod, and for one that has ended or is being replaced.
    pub fn from_pod(pod: &Value) -> Option<Self> {
        let ended = pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
        if ended || !pod["metadata"]["deletionTimestamp"].is_null() {
            return None;
        }
        Self::new(pod["metadata"]["labels"]["k8s-app"].as_str()?, pod["spec"]["nodeName"].as_str()?, pod, is_ready(pod))
    }

    pub(super) fn new(name: &str, node: &str, pod: &Value, ready: bool) -> Option<Self> {
        let name = [API_SERVER, PROXY].into_iter().chain(STATIC_FOLLOWERS).find(|known| *known == name)?;
        let containers = pod["spec"]["containers"].as_array()?;
        let container = containers.iter().find(|container| container["name"] == name).or(containers.first())?;
        let image = container["image"].as_str().unwrap_or_default();
        let tagged = image.split_once('@').map_or(image, |(tagged, _)| tagged);
        let version = tagged.rsplit_once(':').and_then(|(_, tag)| tag.parse().ok());
        let version = version.ok_or_else(|| format!("{name} on {node} has the image {image}, whose tag is no version"));
        Some(Self { name, node: node.to_owned(), version: version.into(), ready })
    }
}

pub async fn list_components(kubernetes: &Kubernetes) -> Result<Vec<Component>, String> {
    let (namespace, labels) = (Some("kube-system"), Some(COMPONENT_LABELS));
    let query = Query { api_version: "v1", plural: "pods", namespace, labels, fields: None };
    kubernetes.list(query, |pod| Component::from_pod(&pod)).await
}
