//! The API servers and their followers, from their pods.

use serde_json::Value;

use super::list::{ListError, list};
use crate::api::kubernetes::is_ready;
use crate::api::{Fact, Version};
use crate::kubernetes::{Api, Client};

pub const API_SERVER: &str = "kube-apiserver";
/// The followers that run on each control plane.
pub const STATIC_FOLLOWERS: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];
pub const PROXY: &str = "kube-proxy";

pub const COMPONENTS: [&str; 4] = [API_SERVER, STATIC_FOLLOWERS[0], STATIC_FOLLOWERS[1], PROXY];

/// One component on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct ComponentPod {
    pub name: &'static str,
    pub node: String,
    pub version: Fact<Version>,
    pub ready: bool,
}

impl ComponentPod {
    /// None for any other pod, and for one that has ended or is being replaced.
    pub fn from_pod(pod: &Value) -> Option<Self> {
        let ended = pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
        if ended || !pod["metadata"]["deletionTimestamp"].is_null() {
            return None;
        }
        Self::new(pod["metadata"]["labels"]["k8s-app"].as_str()?, pod["spec"]["nodeName"].as_str()?, pod, is_ready(pod))
    }

    pub(super) fn new(name: &str, node: &str, pod: &Value, ready: bool) -> Option<Self> {
        let name = COMPONENTS.into_iter().find(|known| *known == name)?;
        let containers = pod["spec"]["containers"].as_array()?;
        let container = containers.iter().find(|container| container["name"] == name).or(containers.first())?;
        let image = container["image"].as_str().unwrap_or_default();
        let tagged = image.split_once('@').map_or(image, |(tagged, _)| tagged);
        let version = tagged.rsplit_once(':').and_then(|(_, tag)| tag.parse().ok());
        let version = version.ok_or_else(|| format!("{name} on {node} has the image {image}, whose tag is no version"));
        Some(Self { name, node: node.to_owned(), version: version.into(), ready })
    }
}

/// The pods of some of the `COMPONENTS`.
pub fn component_pods(client: &Client, names: &[&str]) -> Api {
    client.pods().within("kube-system").labelled(&format!("k8s-app in ({})", names.join(",")))
}

pub async fn list_components(client: &Client) -> Result<Vec<ComponentPod>, ListError> {
    list(&component_pods(client, &COMPONENTS), |pod| ComponentPod::from_pod(&pod)).await
}
