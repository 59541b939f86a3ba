//! Reads of Talos's resources, as `talosctl get` shows them.

use std::fmt;

use futures::TryStreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::proto::cosi::resource as wire;
use super::{Client, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub namespace: &'static str,
    /// In full, such as `Services.v1alpha1.talos.dev`.
    pub name: &'static str,
}

const fn kind(namespace: &'static str, name: &'static str) -> ResourceType {
    ResourceType { namespace, name }
}

const EXTENSIONS: ResourceType = kind("runtime", "ExtensionStatuses.runtime.talos.dev");
const MACHINE_STATUSES: ResourceType = kind("runtime", "MachineStatuses.runtime.talos.dev");
const MANIFESTS: ResourceType = kind("controlplane", "Manifests.kubernetes.talos.dev");
const NODENAMES: ResourceType = kind("k8s", "Nodenames.kubernetes.talos.dev");
const PLATFORMS: ResourceType = kind("runtime", "PlatformMetadatas.talos.dev");
const SECURITY_STATES: ResourceType = kind("runtime", "SecurityStates.talos.dev");
const SERVICES: ResourceType = kind("runtime", "Services.v1alpha1.talos.dev");
const STATIC_PODS: ResourceType = kind("k8s", "StaticPods.kubernetes.talos.dev");
const STATIC_POD_STATUSES: ResourceType = kind("k8s", "StaticPodStatuses.kubernetes.talos.dev");

#[derive(Clone, PartialEq)]
pub struct Resource<T = Value> {
    pub id: String,
    /// Changes with each update, and starts over when the resource is made anew.
    pub version: String,
    pub spec: T,
}

/// Leaves out the spec, because a manifest may be a Secret.
impl<T> fmt::Debug for Resource<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Resource").field("id", &self.id).field("version", &self.version).finish_non_exhaustive()
    }
}

/// The Image Factory's schematic is the extension `schematic`, with its id as the version.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Extension {
    pub name: String,
    pub version: String,
    /// A schematic's ends with its factory's URL, in parentheses.
    #[serde(default)]
    pub author: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SecurityState {
    pub secure_boot: bool,
    /// Talos leaves it out when it is false, and before 1.10.
    #[serde(default, rename = "bootedWithUKI")]
    pub booted_with_uki: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct MachineStatus {
    /// Such as `booting`, `running` or `upgrading`.
    pub stage: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Service {
    pub running: bool,
    pub healthy: bool,
}

impl Client {
    /// One resource, with its YAML spec read into `T`.
    pub async fn get<T: DeserializeOwned>(&self, node: &str, of: ResourceType, id: &str) -> Result<Resource<T>, Error> {
        parse(of, self.get_raw(node, of, id).await?)
    }

    /// Every resource of a type, in the order of their ids.
    pub async fn list<T: DeserializeOwned>(&self, node: &str, of: ResourceType) -> Result<Vec<Resource<T>>, Error> {
        let items = self.read(node, |to| async move {
            let request = wire::ListRequest { namespace: of.namespace.into(), r#type: of.name.into() };
            to.state().list(to.request(request)).await?.into_inner().try_collect::<Vec<_>>().await
        });
        let items = items.await?.into_iter().map(|item| parse(of, item.resource.unwrap_or_default()));
        let mut resources = items.collect::<Result<Vec<_>, _>>()?;
        resources.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(resources)
    }

    pub(super) async fn get_raw(&self, node: &str, of: ResourceType, id: &str) -> Result<wire::Resource, Error> {
        let reply = self.read(node, |to| async move {
            let request = wire::GetRequest { namespace: of.namespace.into(), r#type: of.name.into(), id: id.into() };
            to.state().get(to.request(request)).await
        });
        reply.await?.into_inner().resource.ok_or_else(|| Error::missing("resource"))
    }

    pub async fn extensions(&self, node: &str) -> Result<Vec<Extension>, Error> {
        #[derive(Deserialize)]
        struct Spec {
            metadata: Extension,
        }
        Ok(self.list::<Spec>(node, EXTENSIONS).await?.into_iter().map(|layer| layer.spec.metadata).collect())
    }

    /// Such as `metal` or `hcloud`.
    pub async fn platform(&self, node: &str) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Spec {
            platform: String,
        }
        Ok(self.get::<Spec>(node, PLATFORMS, "platformmetadata").await?.spec.platform)
    }

    pub async fn security_state(&self, node: &str) -> Result<SecurityState, Error> {
        Ok(self.get(node, SECURITY_STATES, "securitystate").await?.spec)
    }

    /// The name of the Kubernetes Node that the machine at this address registers.
    pub async fn nodename(&self, node: &str) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Spec {
            nodename: String,
        }
        Ok(self.get::<Spec>(node, NODENAMES, "nodename").await?.spec.nodename)
    }

    pub async fn machine_status(&self, node: &str) -> Result<MachineStatus, Error> {
        Ok(self.get(node, MACHINE_STATUSES, "machine").await?.spec)
    }

    /// Such as `kubelet` or `etcd`. While a service restarts it is `NotFound`.
    pub async fn service(&self, node: &str, name: &str) -> Result<Service, Error> {
        Ok(self.get(node, SERVICES, name).await?.spec)
    }

    /// The Pods that the kubelet is asked to run, by component, such as `kube-apiserver`.
    pub async fn static_pods(&self, node: &str) -> Result<Vec<Resource>, Error> {
        self.list(node, STATIC_PODS).await
    }

    /// The PodStatus of each that it does run, by `<namespace>/<component>-<node name>`.
    pub async fn static_pod_statuses(&self, node: &str) -> Result<Vec<Resource>, Error> {
        self.list(node, STATIC_POD_STATUSES).await
    }

    /// A control plane's bootstrap manifests, each a list of Kubernetes objects. Some are Secrets.
    pub async fn manifests(&self, node: &str) -> Result<Vec<Resource<Vec<Value>>>, Error> {
        self.list(node, MANIFESTS).await
    }
}

fn parse<T: DeserializeOwned>(of: ResourceType, resource: wire::Resource) -> Result<Resource<T>, Error> {
    let (metadata, spec) = resource.metadata.zip(resource.spec).ok_or_else(|| Error::missing("resource"))?;
    // Inline manifests can be far larger than the default budget, and the size of a message is bounded already.
    let options = serde_saphyr::options! { budget: None, strict_booleans: true };
    // The parser's own message would quote the spec.
    let spec = serde_saphyr::from_str_with_options(&spec.yaml_spec, options)
        .map_err(|_| Error::Malformed(format!("{} {:?} does not have the expected form", of.name, metadata.id)))?;
    Ok(Resource { id: metadata.id, version: metadata.version, spec })
}
