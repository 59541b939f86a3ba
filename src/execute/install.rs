//! The call that installs Talos, and how to find out what became of one whose reply was lost.
//!
//! Neither API is idempotent, and they need opposite care. `MachineService.Upgrade` goes on to reboot by itself, and
//! Talos drops a second one meanwhile, so it may be repeated under the same boot id. `LifecycleService.Upgrade` keeps
//! no result once it has ended, and a second one overwrites the fallback, so it is never repeated without a reboot.

use super::interrupt::{Interrupt, Tick};
use super::pull::{installer, not_found, not_yet_pulled};
use super::step::{GRACE, StepRunner};
use crate::api::{Call, FailureReason, Phase, Progress};
use crate::permitted::{PermittedNode, StoredInstaller};
use crate::plan::Checkpoint;
use crate::talos::{Error, UpgradeOptions};

impl StepRunner<'_> {
    pub async fn install(&mut self, node: &PermittedNode<'_>) -> Tick {
        let (talos, address, lifecycle) = (&self.ports.talos, node.talos()?, self.uses_lifecycle_api());
        self.keep_drained(node).await?;
        let image = installer(node)?;
        let stored = if lifecycle { Some(self.stored_installer(node).await?) } else { None };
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
        let reply = match &stored {
            Some(stored) => self.in_time(talos.install(node, stored)).await,
            None => self.in_time(talos.upgrade(node, options)).await,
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
                Err(self.not_carried_out(error, stored.as_ref().map_or(image, StoredInstaller::name)))
            }
        }
    }

    fn not_carried_out(&mut self, error: Error, image: &str) -> Interrupt {
        match error {
            // The kubelet's garbage collection may have taken it during a long drain.
            Error::Refused(cause) if cause.contains("not found in containerd store") => {
                self.cache.installer = None;
                Interrupt::Wait(FailureReason::PullFailed, "the installer image to be pulled again".into())
            }
            Error::Unsupported(_) if self.procedure.stage => {
                Interrupt::Failed(FailureReason::StageUnsupported, "its Talos cannot stage an upgrade".into())
            }
            Error::PullFailed(cause) => not_yet_pulled(&self.step.node, image, &cause),
            Error::NotFound(cause) => not_found(&self.step.node, image, &cause),
            Error::Refused(_) | Error::Unsupported(_) => {
                Interrupt::Failed(FailureReason::UpgradeRefused, error.to_string())
            }
            other => other.into(),
        }
    }

    /// The intent is in the journal, and no reply is.
    pub async fn find_install(&mut self, node: &PermittedNode<'_>) -> Tick {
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
        if talos.is_installing(node).await? {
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
}
