//! What a Talos step asks of its machine in more than one phase.

use super::interrupt::{Interrupt, Tick};
use super::step::StepRunner;
use super::{Machine, NodeState};
use crate::api::{FailureReason, Phase, RebootMode, Version};
use crate::permitted::PermittedNode;
use crate::talos;

/// Whether a node that runs this version has `LifecycleService` and `ImageService`.
pub fn has_lifecycle_api(running: &Version) -> bool {
    *running > Version { prerelease: Some("alpha.2".into()), ..Version::new(1, 13, 0) }
}

impl StepRunner<'_> {
    /// Only the older API can stage, or pass kernel arguments on.
    pub fn uses_lifecycle_api(&self) -> bool {
        has_lifecycle_api(&self.step.from) && !self.procedure.stage && !self.permit.grant().passes_kernel_args
    }

    pub fn reboot_mode(&self) -> talos::RebootMode {
        match self.procedure.reboot_mode {
            RebootMode::Default => talos::RebootMode::Default,
            RebootMode::Powercycle => talos::RebootMode::PowerCycle,
        }
    }

    /// The machine, as the permit expects it. `None`: it has been changed already, which is left to verify.
    pub async fn untouched_machine(&mut self, node: &NodeState) -> Tick<Option<Machine>> {
        let machine = self.ports.talos.machine(node.talos()?).await?;
        let has_moved = machine.version == self.step.to && self.step.from != self.step.to;
        if has_moved || self.shortfall(node, &machine).await?.is_none() {
            self.enter(Phase::Verifying);
            return Ok(None);
        }
        machine.require_running()?;
        if machine.version != self.step.from {
            return Err(self.unexpected(&machine));
        }
        Ok(Some(machine))
    }

    pub fn unexpected(&self, machine: &Machine) -> Interrupt {
        let (version, from, to) = (&machine.version, &self.step.from, &self.step.to);
        let expected = if from == to { format!("not {to}") } else { format!("neither {from} nor {to}") };
        Interrupt::Failed(FailureReason::UnexpectedVersion, format!("it runs Talos {version}, {expected}"))
    }

    pub fn has_rebooted(&mut self, machine: &Machine) -> bool {
        self.cache.rebooted = self.progress.boot_id.as_ref() != Some(&machine.boot_id);
        self.cache.rebooted
    }

    /// Spares the cluster an election timeout. It is no condition for going on: etcd elects a leader either way.
    pub async fn hand_over_etcd(&mut self, node: &PermittedNode<'_>) {
        let talos = &self.ports.talos;
        let Some(address) = node.address.as_deref().filter(|_| node.control_plane) else { return };
        if talos.etcd(address).await.is_ok_and(|member| member.leads_others) {
            self.may_act().await;
            if let Err(error) = talos.forfeit_etcd_leadership(node).await {
                tracing::warn!(node = node.name, %error, "etcd's leadership was not handed over");
            }
        }
    }
}
