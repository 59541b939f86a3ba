//! The call that installs Talos, and how to find out what became of one whose reply was lost.
//!
//! Neither API is idempotent, and they need opposite care. `MachineService.Upgrade` goes on to reboot by itself, and
//! Talos drops a second one meanwhile, so it may be repeated under the same boot id. `LifecycleService.Upgrade` keeps
//! no result once it has ended, and a second one overwrites the fallback, so it is never repeated without a reboot.

use super::pull::{not_found, not_yet_pulled};
use super::step::{GRACE, Interrupt, StepRunner, Tick};
use super::{Machine, NodeState};
use crate::api::{Call, FailureReason, Phase, Progress, RebootMode, Version};
use crate::plan::Checkpoint;
use crate::talos::{self, Error, UpgradeOptions};

/// Whether a node that runs this version has `LifecycleService` and `ImageService`.
pub fn has_lifecycle_api(running: &Version) -> bool {
    *running > Version { prerelease: Some("alpha.2".into()), ..Version::new(1, 13, 0) }
}

impl Machine {
    pub(super) fn is_running(&self) -> bool {
        self.stage == "running"
    }

    pub(super) fn require_running(&self) -> Tick {
        match self.is_running() {
            true => Ok(()),
            false => Err(Interrupt::wait(format!("Talos to be running (it is {})", self.stage))),
        }
    }
}

impl StepRunner<'_> {
    /// Only the older API can stage, or pass kernel arguments on.
    pub fn uses_lifecycle_api(&self) -> bool {
        has_lifecycle_api(&self.flight.from) && !self.procedure.stage && !self.permit.grant().passes_kernel_args
    }

    pub fn reboot_mode(&self) -> talos::RebootMode {
        match self.procedure.reboot_mode {
            RebootMode::Default => talos::RebootMode::Default,
            RebootMode::Powercycle => talos::RebootMode::PowerCycle,
        }
    }

    /// The machine, as the permit expects it. `None`: it has the new version already, which is left to verify.
    pub async fn untouched_machine(&mut self, node: &NodeState) -> Tick<Option<Machine>> {
        let machine = self.ports.talos.machine(node.talos()?).await?;
        if machine.version == self.flight.to {
            self.enter(Phase::Verifying);
            return Ok(None);
        }
        machine.require_running()?;
        if machine.version != self.flight.from {
            return Err(self.unexpected(&machine));
        }
        Ok(Some(machine))
    }

    pub fn unexpected(&self, machine: &Machine) -> Interrupt {
        let (version, from, to) = (&machine.version, &self.flight.from, &self.flight.to);
        Interrupt::Failed(FailureReason::UnexpectedVersion, format!("it runs Talos {version}, neither {from} nor {to}"))
    }

    pub async fn install(&mut self, node: &NodeState) -> Tick {
        let (talos, address, lifecycle) = (&self.ports.talos, node.talos()?, self.uses_lifecycle_api());
        self.keep_drained(node).await?;
        let image = if lifecycle { self.stored_installer(node).await? } else { self.installer()? };
        let checked_at = self.pass(Checkpoint::BeforeInstall).await?;
        if !lifecycle {
            self.hand_over_etcd(node).await;
        }
        let Some(machine) = self.untouched_machine(node).await? else { return Ok(()) };
        if self.progress.call != Call::NotMade && self.has_rebooted(&machine) {
            self.enter(Phase::Verifying);
            return Ok(());
        }
        self.require_safe_to_install(node, &machine).await?;
        self.require_drained(node).await?;
        let boot_id = Some(machine.boot_id);
        let intent = Progress { phase: Phase::Installing, call: Call::Intended, boot_id, ..self.progress.clone() };
        let before = self.intend(intent, checked_at).await?;
        let options = UpgradeOptions {
            reboot_mode: self.reboot_mode(),
            stage: self.procedure.stage,
            force: self.procedure.force,
        };
        let reply = match lifecycle {
            true => self.in_time(talos.install(self.permit, address, &image)).await,
            false => self.in_time(talos.upgrade(self.permit, address, &image, options)).await,
        };
        match reply {
            Ok(()) => {
                self.progress.call = Call::Confirmed;
                self.enter(if lifecycle { Phase::Installed } else { Phase::Verifying });
                Ok(())
            }
            Err(Error::OutcomeUnknown(_)) => Ok(()),
            Err(error @ Error::InstallerFailed { code, .. }) => Err(self.installer_failed(address, code, &error).await),
            Err(error) => {
                self.take_back(before);
                Err(self.not_carried_out(error, &image))
            }
        }
    }

    fn not_carried_out(&mut self, error: Error, image: &str) -> Interrupt {
        match error {
            // The kubelet's garbage collection may have taken it during a long drain.
            Error::Refused(cause) if cause.contains("not found in containerd store") => {
                self.memory.installer = None;
                Interrupt::Wait(FailureReason::PullFailed, "the installer image to be pulled again".into())
            }
            Error::Unsupported(_) if self.procedure.stage => {
                Interrupt::Failed(FailureReason::StageUnsupported, "its Talos cannot stage an upgrade".into())
            }
            Error::PullFailed(cause) => not_yet_pulled(&self.flight.node, image, &cause),
            Error::NotFound(cause) => not_found(&self.flight.node, image, &cause),
            Error::Refused(_) | Error::Unsupported(_) => {
                Interrupt::Failed(FailureReason::UpgradeRefused, error.to_string())
            }
            other => other.into(),
        }
    }

    /// The intent is in the journal, and no reply is.
    pub async fn find_install(&mut self, node: &NodeState) -> Tick {
        #[cfg(test)]
        if super::Safeguard::LookBeforeRepeat.is_removed() {
            return self.install(node).await;
        }
        let (talos, address) = (&self.ports.talos, node.talos()?);
        let machine = talos.machine(address).await?;
        if self.has_rebooted(&machine) {
            self.enter(Phase::Verifying);
            return Ok(());
        }
        if !self.uses_lifecycle_api() && machine.stage == "upgrading" {
            self.progress.call = Call::Confirmed;
            self.enter(Phase::Verifying);
            return Ok(());
        }
        machine.require_running()?;
        if !self.uses_lifecycle_api() {
            self.after(GRACE, "a sign of the upgrade that was asked for")?;
            return self.install(node).await;
        }
        self.may_act().await;
        if talos.is_installing(self.permit, address).await? {
            self.progress.call = Call::Confirmed;
            return Err(Interrupt::wait("the installer to finish"));
        }
        if self.progress.call == Call::Intended {
            self.after(GRACE, "a sign of the install that was asked for")?;
        }
        // It has ended or never began. Only a reboot tells which.
        self.enter(Phase::Installed);
        Ok(())
    }

    pub fn has_rebooted(&mut self, machine: &Machine) -> bool {
        self.memory.rebooted = self.progress.boot_id.as_ref() != Some(&machine.boot_id);
        self.memory.rebooted
    }

    /// Spares the cluster an election timeout. It is no condition for going on: etcd elects a leader either way.
    pub async fn hand_over_etcd(&mut self, node: &NodeState) {
        let talos = &self.ports.talos;
        let Some(address) = node.address.as_deref().filter(|_| node.control_plane) else { return };
        if talos.etcd(address).await.is_ok_and(|member| member.leads_others) {
            self.may_act().await;
            if let Err(error) = talos.forfeit_etcd_leadership(self.permit, address).await {
                tracing::warn!(node = node.name, %error, "etcd's leadership was not handed over");
            }
        }
    }
}
