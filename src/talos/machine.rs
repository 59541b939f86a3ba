//! Reads of a node's version, boot id, machine config and kubeconfig.

use futures::TryStreamExt;
use prost::Message;

use super::client::only;
use super::proto::common::Empty;
use super::proto::cosi::resource::MachineConfigSpec;
use super::proto::machine::ReadRequest;
use super::{Client, Error, MachineConfig, ResourceType};

const BOOT_ID_FILE: &str = "/proc/sys/kernel/random/boot_id";
const MACHINE_CONFIGS: ResourceType = ResourceType { namespace: "config", name: "MachineConfigs.config.talos.dev" };

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionInfo {
    /// Such as `v1.12.6`. A custom build may have any tag.
    pub tag: String,
    pub arch: String,
}

/// The two differ while a staged or trial change is pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigSlot {
    Running,
    /// What the next boot will use. Before Talos 1.10 it is `NotFound`.
    Persistent,
}

/// Cluster-admin's credential, so it has no `Debug`.
pub struct AdminKubeconfig(pub String);

impl Client {
    pub async fn version(&self, node: &str) -> Result<VersionInfo, Error> {
        let reply = self.read(node, |to| async move { to.machine().version(to.request(Empty {})).await }).await?;
        let version = only(reply.into_inner().messages)?.version.ok_or_else(|| Error::missing("version"))?;
        Ok(VersionInfo { tag: version.tag, arch: version.arch })
    }

    /// The same id that the kubelet reports. Needs `os:admin`.
    pub async fn boot_id(&self, node: &str) -> Result<String, Error> {
        let chunks = self.read(node, |to| async move {
            let stream = to.machine().read(to.request(ReadRequest { path: BOOT_ID_FILE.into() })).await?;
            stream.into_inner().map_ok(|chunk| chunk.bytes).try_concat().await
        });
        let id = String::from_utf8(chunks.await?).ok().map(|text| text.trim().to_owned());
        id.filter(|id| !id.is_empty()).ok_or_else(|| Error::missing("boot id"))
    }

    /// A new one, from a control plane. Needs `os:admin`.
    pub async fn admin_kubeconfig(&self, node: &str) -> Result<AdminKubeconfig, Error> {
        let packed = self.read(node, |to| async move {
            let stream = to.machine().kubeconfig(to.request(Empty {})).await?;
            stream.into_inner().map_ok(|chunk| chunk.bytes).try_concat().await
        });
        let packed = packed.await?;
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&packed[..]));
        let text = archive.entries().ok().and_then(|mut files| std::io::read_to_string(files.next()?.ok()?).ok());
        text.map(AdminKubeconfig).ok_or_else(|| Error::missing("kubeconfig"))
    }

    /// Needs `os:admin`.
    pub async fn machine_config(&self, node: &str, slot: ConfigSlot) -> Result<MachineConfig, Error> {
        let id = match slot {
            ConfigSlot::Running => "v1alpha1",
            ConfigSlot::Persistent => "persistent",
        };
        let resource = self.get_raw(node, MACHINE_CONFIGS, id).await.map_err(|error| match error {
            Error::Refused(complaint) => Error::Refused(super::error::known_cause(&complaint).into()),
            other => other,
        })?;
        let spec = resource.spec.and_then(|spec| MachineConfigSpec::decode(&*spec.proto_spec).ok());
        let text = spec.and_then(|spec| String::from_utf8(spec.yaml_marshalled).ok()).filter(|text| !text.is_empty());
        text.map(MachineConfig::new).ok_or_else(|| Error::missing("machine config"))
    }
}
