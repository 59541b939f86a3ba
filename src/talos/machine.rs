//! Reads of a node's version, boot id, files and kubeconfig.

use futures::TryStreamExt;

use super::client::only;
use super::proto::common::Empty;
use super::proto::machine::ReadRequest;
use super::{Client, Error};
use crate::api::Version;
use crate::api::kubernetes::without_build;
use crate::api::time::Time;

const BOOT_ID_FILE: &str = "/proc/sys/kernel/random/boot_id";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionInfo {
    /// Such as `v1.12.6`. A custom build may have any tag.
    pub tag: String,
    pub arch: String,
}

/// Cluster-admin's credential, so it has no `Debug`.
pub struct AdminKubeconfig(pub String);

impl Client {
    pub async fn version(&self, node: &str) -> Result<VersionInfo, Error> {
        let reply = self.read(node, |to| async move { to.machine().version(to.request(Empty {})).await }).await?;
        let version = only(reply.into_inner().messages)?.version.ok_or_else(|| Error::missing("version"))?;
        Ok(VersionInfo { tag: version.tag, arch: version.arch })
    }

    pub async fn talos_version(&self, node: &str) -> Result<Version, Error> {
        let tag = self.version(node).await?.tag;
        without_build(&tag).parse::<Version>().map_err(|error| Error::Malformed(error.to_string()))
    }

    /// By the node's own clock.
    pub async fn booted_at(&self, node: &str) -> Result<Time, Error> {
        let reply = self.read(node, |to| async move { to.machine().system_stat(to.request(Empty {})).await }).await?;
        let seconds = i64::try_from(only(reply.into_inner().messages)?.boot_time).ok();
        seconds.and_then(|seconds| Time::from_timestamp(seconds, 0)).ok_or_else(|| Error::missing("boot time"))
    }

    /// The same id that the kubelet reports. Needs `os:admin`.
    pub async fn boot_id(&self, node: &str) -> Result<String, Error> {
        let id = String::from_utf8(self.file(node, BOOT_ID_FILE).await?).ok().map(|text| text.trim().to_owned());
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

    pub(super) async fn file(&self, node: &str, path: &str) -> Result<Vec<u8>, Error> {
        let chunks = self.read(node, |to| async move {
            let stream = to.machine().read(to.request(ReadRequest { path: path.into() })).await?;
            stream.into_inner().map_ok(|chunk| chunk.bytes).try_concat().await
        });
        chunks.await
    }
}
