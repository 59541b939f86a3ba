//! The Talos port.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use serde_json::Value;

use crate::api::Version;
use crate::api::kubernetes::without_build;
use crate::execute::machine::has_lifecycle_api;
use crate::execute::{Component, EtcdRole, Machine, PulledPass, StaticPod, Talos};
use crate::permitted::{PatchableNode, PermittedNode, StoredInstaller};
use crate::plan::Permit;
use crate::talos::{
    AdminKubeconfig, Client, Error, ImageStore, MachineConfig, Pending, RebootMode, Resource, UpgradeOptions,
};

/// No machine reboots and answers again in less than this.
const SAME_BOOT: Duration = Duration::from_millis(500);

pub struct LiveTalos {
    client: Client,
    pulled_pass: PulledPass,
    /// By address.
    boots: Mutex<HashMap<String, Boot>>,
}

/// The one that a machine was last seen in. Only a reboot changes the version.
#[derive(Clone)]
struct Boot {
    id: String,
    version: Version,
    seen_at: Instant,
}

impl LiveTalos {
    pub fn new(client: Client) -> Self {
        Self { client, pulled_pass: PulledPass::default(), boots: Mutex::default() }
    }

    fn boots(&self) -> MutexGuard<'_, HashMap<String, Boot>> {
        self.boots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn version_just_seen(&self, node: &str) -> Option<Version> {
        self.boots().get(node).filter(|boot| boot.seen_at.elapsed() < SAME_BOOT).map(|boot| boot.version.clone())
    }
}

#[tonic::async_trait]
impl Talos for LiveTalos {
    async fn machine(&self, node: &str) -> Result<Machine, Error> {
        let (known, seen_at) = (self.boots().get(node).cloned(), Instant::now());
        // It was read in the known boot, if that is still the boot afterwards.
        let status = OptionFuture::from(known.as_ref().map(|_| self.client.machine_status(node))).await.transpose()?;
        let boot_id = self.client.boot_id(node).await?;
        let (version, status) = match known.filter(|known| known.id == boot_id).zip(status) {
            Some((known, status)) => (known.version, status),
            None => {
                let read = tokio::try_join!(self.client.talos_version(node), self.client.machine_status(node))?;
                if self.client.boot_id(node).await? != boot_id {
                    return Err(Error::Unreachable("it rebooted while it was read".into()));
                }
                read
            }
        };
        self.boots().insert(node.to_owned(), Boot { id: boot_id.clone(), version: version.clone(), seen_at });
        Ok(Machine { version, boot_id, stage: status.stage })
    }

    async fn etcd(&self, node: &str) -> Result<EtcdRole, Error> {
        let (status, members) = tokio::try_join!(self.client.etcd_status(node), self.client.etcd_members(node))?;
        Ok(EtcdRole {
            healthy_voter: status.errors.is_empty() && status.leader != 0 && !status.learner,
            leads_others: status.leader == status.member_id && members.len() > 1,
        })
    }

    async fn static_pod(&self, node: &str, component: Component) -> Result<Option<StaticPod>, Error> {
        let name = component.name();
        let (wanted, statuses) =
            tokio::try_join!(self.client.static_pods(node), self.client.static_pod_statuses(node))?;
        // While Talos boots, or from 1.14 while etcd is unwell, it wants none of the control plane's pods.
        let wants = |component: Component| wanted.iter().any(|pod| pod.id == component.name());
        if wants(Component::ApiServer) && !wants(component) {
            return Ok(None);
        }
        let own = statuses.iter().filter(|status| status.id.starts_with(&format!("kube-system/{name}-")));
        let mut containers = own.filter_map(|status| status.spec["containerStatuses"].as_array()).flatten();
        let read = |container: &Value| StaticPod {
            image: container["image"].as_str().map(String::from),
            ready: container["ready"] == true,
            crashes: match container["state"]["waiting"]["reason"] == "CrashLoopBackOff" {
                true => container["restartCount"].as_u64().unwrap_or(0),
                false => 0,
            },
        };
        Ok(Some(containers.find(|container| container["name"] == name).map(read).unwrap_or_default()))
    }

    async fn kubelet_is_healthy(&self, node: &str) -> Result<bool, Error> {
        match self.client.service(node, "kubelet").await {
            // It is being restarted.
            Err(Error::NotFound(_)) => Ok(false),
            found => found.map(|service| service.running && service.healthy),
        }
    }

    async fn config(&self, node: &str) -> Result<(MachineConfig, Pending), Error> {
        self.client.machine_config_and_pending(node, self.version_just_seen(node)).await
    }

    async fn schematic(&self, node: &str) -> Result<String, Error> {
        let extensions = self.client.extensions(node).await?;
        Ok(extensions.into_iter().find(|it| it.name == "schematic").map(|it| it.version).unwrap_or_default())
    }

    async fn default_boot_entry(&self, node: &str) -> Result<Option<Version>, Error> {
        let tag = self.client.default_boot_entry(node).await?;
        tag.map(|tag| without_build(&tag).parse::<Version>().map_err(|error| Error::Malformed(error.to_string())))
            .transpose()
    }

    async fn manifests(&self, node: &str) -> Result<Vec<Resource<Vec<Value>>>, Error> {
        self.client.manifests(node).await
    }

    async fn admin_kubeconfig(&self, node: &str) -> Result<AdminKubeconfig, Error> {
        self.client.admin_kubeconfig(node).await
    }

    // Talos has no call for this. But it takes the installer's lock before it looks the image up, and pulls nothing.
    async fn is_installing(&self, node: &PermittedNode<'_>) -> Result<bool, Error> {
        match self.client.install(node, &StoredInstaller::none()).await {
            Err(Error::Refused(cause)) if cause.contains("already in progress") => Ok(true),
            Err(Error::Refused(cause)) if cause.contains("not found in containerd store") => Ok(false),
            Err(error) => Err(error),
            Ok(()) => Err(Error::Malformed(format!("it claims to have installed {}", StoredInstaller::none().name()))),
        }
    }

    async fn pull(&self, permit: &Permit, node: &str, store: ImageStore, image: &str) -> Result<String, Error> {
        let version = match self.version_just_seen(node) {
            Some(version) => version,
            None => self.client.talos_version(node).await?,
        };
        match has_lifecycle_api(&version) {
            true => self.client.pull(permit, node, store, image).await,
            false => self.client.pull_legacy(permit, node, store, image).await.map(|()| image.to_owned()),
        }
    }

    async fn forfeit_etcd_leadership(&self, node: &PermittedNode<'_>) -> Result<(), Error> {
        self.client.forfeit_etcd_leadership(node).await.map(drop)
    }

    async fn upgrade(&self, node: &PermittedNode<'_>, options: UpgradeOptions) -> Result<(), Error> {
        self.client.upgrade_legacy(node, options).await
    }

    async fn install(&self, node: &PermittedNode<'_>, image: &StoredInstaller) -> Result<(), Error> {
        self.client.install(node, image).await
    }

    async fn reboot(&self, node: &PermittedNode<'_>, mode: RebootMode) -> Result<(), Error> {
        self.client.reboot(node, mode).await
    }

    async fn apply_config(&self, node: &PatchableNode<'_>, config: &MachineConfig) -> Result<(), Error> {
        self.client.apply_config(node, config).await
    }

    fn pulled_pass(&self) -> &PulledPass {
        &self.pulled_pass
    }
}
