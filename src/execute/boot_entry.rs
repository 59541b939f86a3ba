//! Keeps an installer from overwriting what the node runs. An installer keeps the default boot entry and replaces the
//! other, so it is safe only while the default is the one that was booted. Nor is a node handed back while its
//! default is a version that nobody wants.

use super::interrupt::{Interrupt, Tick};
use super::step::StepRunner;
use super::{Machine, NodeState};
use crate::api::{Call, FailureReason, Minor, Phase, Version};
use crate::facts::image::short_schematic;
use crate::permitted::PermittedNode;
use crate::talos::Error;

/// From this version, these exit codes mean bad input and a failed check, which come before any write.
const WROTE_NOTHING: (Minor, [i32; 2]) = (Minor { major: 1, minor: 14 }, [2, 4]);

impl StepRunner<'_> {
    /// Asked before the cordon, and again before the call.
    pub async fn require_safe_to_install(&mut self, node: &NodeState, machine: &Machine) -> Tick {
        self.settled_config(node).await?;
        // A call that was lost may have changed the default. Talos drops a second one while that is at work.
        if self.progress.call != Call::NotMade {
            return Ok(());
        }
        self.require_running_default(node, machine).await
    }

    pub async fn default_entry(&mut self, address: &str) -> Result<Option<Version>, Error> {
        let default = self.ports.talos.default_boot_entry(address).await?;
        // An entry shows only its version, which does not tell two images of one version apart.
        self.cache.default_entry = default.filter(|default| self.step.from != self.step.to || *default != self.step.to);
        Ok(self.cache.default_entry.clone())
    }

    async fn require_running_default(&mut self, node: &NodeState, machine: &Machine) -> Tick {
        match self.default_entry(node.talos()?).await? {
            Some(default) if default != machine.version => {
                let what = format!("it runs Talos {} and would boot {default} next", machine.version);
                Err(Interrupt::Failed(FailureReason::OtherBootEntry, what))
            }
            _ => Ok(()),
        }
    }

    /// An installer changes the default before its last steps, and nothing undoes that. Unless it is known not to have
    /// come so far, the node counts as installed.
    pub async fn installer_failed(&mut self, address: &str, code: i32, error: &Error) -> Interrupt {
        let untouched = (self.step.to.line() >= WROTE_NOTHING.0 && WROTE_NOTHING.1.contains(&code))
            || self.default_entry(address).await == Ok(Some(self.step.from.clone()));
        if !untouched {
            self.progress.call = Call::Confirmed;
            self.enter(Phase::Installed);
        }
        Interrupt::Failed(FailureReason::InstallFailed, error.to_string())
    }

    /// Ends a step that was retried after its target was taken back. It neither installs nor reboots.
    pub async fn give_up(&mut self, node: &PermittedNode<'_>) -> Tick {
        let (talos, address, to) = (&self.ports.talos, node.talos()?, self.wanted());
        let machine = talos.machine(address).await?;
        let same_boot = !self.has_rebooted(&machine);
        machine.require_running()?;
        if self.shortfall(node, &machine).await?.is_none() {
            self.progress.unwanted = false;
            self.enter(Phase::Verifying);
            return Ok(());
        }
        if same_boot && self.uses_lifecycle_api() {
            self.may_act().await;
            if talos.is_installing(node).await? {
                return Err(Interrupt::wait("the installer to finish"));
            }
        }
        self.require_running_default(node, &machine).await?;
        // No boot entry shows an install that is staged.
        self.cache.default_entry.take_if(|_| same_boot && self.procedure.stage);
        let unseen = match (&self.cache.default_entry, same_boot) {
            (Some(_), _) => String::new(),
            (None, false) => format!(" If somebody chose that in the boot menu, {to} is still the default entry."),
            (None, true) => {
                let what = format!("it has not rebooted since {to} was to be installed, and may boot that next");
                return Err(Interrupt::Failed(FailureReason::OtherBootEntry, what));
            }
        };
        Err(self.call_off(&format!("{to} is no longer the target, and the node runs {}.{unseen}", machine.version)))
    }

    /// What the step installs, in a message.
    pub fn wanted(&self) -> String {
        match self.step.schematic.as_deref().filter(|_| self.step.from == self.step.to) {
            Some(id) => format!("the schematic {}", short_schematic(id)),
            None => self.step.to.to_string(),
        }
    }
}
