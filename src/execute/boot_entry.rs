//! Keeps an installer from overwriting what the node runs. An installer keeps the default boot entry and replaces the
//! other, so it is safe only while the default is the one that was booted.

use super::step::{Interrupt, StepRunner, Tick};
use super::{Machine, NodeState};
use crate::api::{Call, FailureReason, Minor, Phase};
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
        match self.ports.talos.default_boot_entry(node.talos()?).await? {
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
        let untouched = (self.flight.to.line() >= WROTE_NOTHING.0 && WROTE_NOTHING.1.contains(&code))
            || self.ports.talos.default_boot_entry(address).await == Ok(Some(self.flight.from.clone()));
        if !untouched {
            self.progress.call = Call::Confirmed;
            self.enter(Phase::Installed);
        }
        Interrupt::Failed(FailureReason::InstallFailed, error.to_string())
    }
}
