//! Everything that a step reads or changes, in plain types, so that the same logic runs on a cluster held in memory.

use std::sync::Arc;

use serde_json::Value;

use super::{Component, PulledPass};
use crate::api::time::Time;
use crate::api::{Progress, Version};
use crate::collect;
use crate::permitted::{
    NodeState, PatchableNode, PermittedFollowers, PermittedNode, PermittedPod, Pod, StoredInstaller,
};
use crate::plan::{Checkpoint, Finding, Permit, PlanImages};
use crate::policy::ProtectedPods;
use crate::talos::{AdminKubeconfig, Error, ImageStore, MachineConfig, Pending, RebootMode, Resource, UpgradeOptions};

/// What all steps share.
pub struct Clients {
    pub kubernetes: Arc<dyn Kubernetes>,
    pub talos: Arc<dyn Talos>,
}

#[derive(Clone)]
pub struct Ports {
    pub host: Arc<dyn Host>,
    pub kubernetes: Arc<dyn Kubernetes>,
    pub talos: Arc<dyn Talos>,
}

/// The controller, as one step sees it. Every error is retried, and pauses the step's timeouts.
#[tonic::async_trait]
pub trait Host: Send + Sync {
    /// Stores the progress by compare-and-swap. `Ok` means that it is durable. If the journal no longer holds this
    /// step, or another has written it, this must not succeed: drop the step's future.
    async fn save(&self, progress: &Progress) -> Result<(), HostError>;

    /// As `save`, and fails if another leader has written the journal, even if there is nothing new to store. A withdrawal
    /// writes the journal and then the Node, so between a read of the Node and a write to the revision seen, this keeps a
    /// former leader from undoing it.
    async fn confirm_journal(&self, progress: &Progress) -> Result<(), HostError>;

    /// `Permit::recheck` on fresh facts. `Err` means that the API server could not be asked.
    async fn recheck(&self, permit: &Permit, checkpoint: Checkpoint) -> Result<Check, HostError>;

    /// What a permit from the journal lacks. `None` if the rest of the way cannot be planned at present.
    async fn plan_images(&self, permit: &Permit) -> Result<Option<PlanImages>, HostError>;

    /// Those of the present policies, and not of the ones that gave the permit.
    async fn protected_pods(&self) -> Result<Vec<ProtectedPods>, HostError>;

    /// Resolves once this process holds the Lease: at once, if it does. Awaited right before every changing call.
    async fn may_act(&self);

    /// The process is about to end.
    fn is_stopping(&self) -> bool;

    fn now(&self) -> Time;

    /// Resolves when the step's Node may have changed since this last resolved, as `Notify::notified` does after
    /// `notify_one`. A step also looks again by itself, so this only makes it prompt.
    async fn changed(&self);
}

/// Each text continues "waiting for".
#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("the journal to be written ({0})")]
    Journal(Box<dyn std::error::Error + Send + Sync>),
    #[error("the documents to compile")]
    Documents,
    #[error("fresh facts ({0})")]
    Facts(Box<dyn std::error::Error + Send + Sync>),
}

pub struct Check {
    /// What stands against going on.
    pub findings: Vec<Finding>,
    /// When the facts were asked for. Their replies may have waited for any time, as when the process was paused.
    pub at: Time,
}

#[tonic::async_trait]
pub trait Kubernetes: Send + Sync {
    /// Never from a cache.
    async fn node(&self, name: &str) -> Result<Option<NodeState>, KubeError>;

    /// In the order of their names.
    async fn control_planes(&self) -> Result<Vec<NodeState>, KubeError>;

    /// Labels the node and, if asked, cordons it and marks the cordon as ours: in one write, to the revision seen.
    async fn mark(&self, node: &PermittedNode<'_>, cordon: bool) -> Result<(), KubeError>;

    /// Removes the label, and the cordon if it is ours: in one write, to the revision seen.
    async fn unmark(&self, node: &NodeState) -> Result<(), KubeError>;

    /// The pods of the control plane and of kube-proxy, from which the planner's facts come: on one node, or all.
    async fn components(&self, node: Option<&str>) -> Result<Vec<collect::ComponentPod>, KubeError>;

    async fn pods(&self, node: &str) -> Result<Vec<Pod>, KubeError>;

    /// A pod that is gone already is no error. A refusal names the PodDisruptionBudget.
    async fn evict(&self, pod: &PermittedPod) -> Result<(), KubeError>;

    async fn delete(&self, pod: &PermittedPod) -> Result<(), KubeError>;

    /// The PersistentVolumes that are attached to the node, without those of the pods that stay.
    async fn attached_volumes(&self, node: &str, staying: &[Pod]) -> Result<Vec<String>, KubeError>;

    /// The same API server, under that credential. The manifests may hold anything, and our own rights are few.
    fn as_admin(&self, kubeconfig: &AdminKubeconfig) -> Result<Box<dyn Objects>, KubeError>;
}

#[tonic::async_trait]
pub trait Objects: Send + Sync {
    /// The live object that a manifest describes. No error quotes either.
    async fn get(&self, manifest: &Value) -> Result<Option<Value>, KubeError>;

    /// Server-side apply, as Talos's own field manager. What the manifest no longer has is removed, however Talos or
    /// talosctl wrote it. No error quotes the manifest.
    async fn apply(&self, permit: PermittedFollowers<'_>, manifest: &Value) -> Result<(), KubeError>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KubeError {
    /// The API server did not serve the request. A write may have been made all the same.
    #[error("{0}")]
    Away(String),
    #[error("the object changed meanwhile")]
    Conflict,
    #[error("{0}")]
    Refused(String),
}

/// `node` is an address. What an error says of a changing call is in [`Error`].
#[tonic::async_trait]
pub trait Talos: Send + Sync {
    async fn machine(&self, node: &str) -> Result<Machine, Error>;

    async fn etcd(&self, node: &str) -> Result<EtcdRole, Error>;

    /// `None` if Talos is not configured to run it.
    async fn static_pod(&self, node: &str, component: Component) -> Result<Option<StaticPod>, Error>;

    async fn kubelet_is_healthy(&self, node: &str) -> Result<bool, Error>;

    /// The machine config that runs.
    async fn config(&self, node: &str) -> Result<(MachineConfig, Pending), Error>;

    /// The schematic that runs, or `""`.
    async fn schematic(&self, node: &str) -> Result<String, Error>;

    /// The version that a reboot would start. `None` if the bootloader does not show it.
    async fn default_boot_entry(&self, node: &str) -> Result<Option<Version>, Error>;

    async fn manifests(&self, node: &str) -> Result<Vec<Resource<Vec<Value>>>, Error>;

    async fn admin_kubeconfig(&self, node: &str) -> Result<AdminKubeconfig, Error>;

    /// Whether an installer that `install` started is still at work.
    async fn is_installing(&self, node: &PermittedNode<'_>) -> Result<bool, Error>;

    /// Gives the name under which the node stores the image. It only fills a cache, and is also made ahead for later
    /// steps, so it is the one call whose node and image the permit does not fix.
    async fn pull(&self, permit: &Permit, node: &str, store: ImageStore, image: &str) -> Result<String, Error>;

    async fn forfeit_etcd_leadership(&self, node: &PermittedNode<'_>) -> Result<(), Error>;

    /// `MachineService.Upgrade`: Talos acknowledges, and then installs and reboots by itself.
    async fn upgrade(&self, node: &PermittedNode<'_>, options: UpgradeOptions) -> Result<(), Error>;

    /// `LifecycleService.Upgrade`: returns when the other boot slot is written, and does not reboot.
    async fn install(&self, node: &PermittedNode<'_>, image: &StoredInstaller) -> Result<(), Error>;

    async fn reboot(&self, node: &PermittedNode<'_>, mode: RebootMode) -> Result<(), Error>;

    async fn apply_config(&self, node: &PatchableNode<'_>, config: &MachineConfig) -> Result<(), Error>;

    /// One for all the steps of this process.
    fn pulled_pass(&self) -> &PulledPass;
}

/// All of one boot.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub version: Version,
    pub boot_id: String,
    /// Such as `booting`, `running` or `upgrading`.
    pub stage: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EtcdRole {
    pub healthy_voter: bool,
    /// It leads, and is not the only member.
    pub leads_others: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StaticPod {
    /// Of the container that the kubelet reports, not of the one that it is asked to run.
    pub image: Option<String>,
    pub ready: bool,
    /// How often it has been restarted, if it is waiting to be restarted again.
    pub crashes: u64,
}
