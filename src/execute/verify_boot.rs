//! Finds out what a node that was rebooted came back as.

use chrono::TimeDelta;

use super::goal::Shortfall;
use super::interrupt::{Interrupt, Tick};
use super::step::StepRunner;
use super::{Machine, NodeState};
use crate::api::{Call, FailureReason, Phase};
use crate::permitted::PermittedNode;
use crate::talos::Error;

/// Talos leaves the stage `running` as soon as it acts. If it is busy, it acknowledges a request and drops it.
const DROPPED_AFTER: TimeDelta = TimeDelta::seconds(15);

impl StepRunner<'_> {
    pub async fn verify_boot(&mut self, node: &PermittedNode<'_>) -> Tick {
        let Some(machine) = self.returning_machine(node).await? else { return Ok(()) };
        if !self.has_rebooted(&machine) {
            return self.await_going_down(&machine);
        }
        // A staged install runs early in a boot of the old version, so no version counts before this.
        machine.require_running()?;
        if let Some(shortfall) = self.shortfall(node, &machine).await? {
            return self.came_back_unchanged(node, &machine, shortfall).await;
        }
        require_ready(node, &machine)?;
        if node.control_plane {
            self.verify_control_plane(node).await?;
        }
        if self.permit.grant().records_image {
            self.record_installer(node).await?;
        }
        Err(Interrupt::Done)
    }

    pub fn is_back(&self, node: &NodeState) -> bool {
        node.ready && self.progress.boot_id.as_ref() != Some(&node.boot_id)
    }

    /// `None`: the Node has changed meanwhile. A read that went out while it was down may hang long after it is back.
    async fn returning_machine(&mut self, node: &NodeState) -> Tick<Option<Machine>> {
        let may_interrupt = !self.is_back(node) && !self.is_overdue();
        let reply = tokio::select! {
            biased;
            reply = self.ports.talos.machine(node.talos()?) => reply,
            () = self.ports.host.changed(), if may_interrupt => {
                self.cache.last_read = None;
                return Ok(None);
            }
        };
        match reply {
            Err(Error::Unreachable(_)) => Err(Interrupt::wait("the node to come back (it does not answer)")),
            reply => Ok(Some(reply?)),
        }
    }

    fn await_going_down(&mut self, machine: &Machine) -> Tick {
        if !machine.is_running() {
            return Err(Interrupt::wait(format!("the node to reboot (it is {})", machine.stage)));
        }
        self.after(DROPPED_AFTER, "the node to act on the request that it acknowledged")?;
        self.enter(match self.step.goal.installs() {
            true if self.uses_lifecycle_api() => Phase::Installed,
            true => Phase::Installing,
            false => Phase::Checking,
        });
        Ok(())
    }

    /// An install that never began and one that fell back look the same, so neither is repeated unasked.
    async fn came_back_unchanged(&mut self, node: &NodeState, machine: &Machine, shortfall: Shortfall) -> Tick {
        let what = match &shortfall {
            Shortfall::Version => format!("came back on Talos {}, not {}", machine.version, self.step.to),
            Shortfall::Schematic(running) => {
                let running = if running.is_empty() { "none" } else { running };
                format!(
                    "came back with the schematic {running}, not {}",
                    self.step.schematic.as_deref().unwrap_or_default()
                )
            }
            Shortfall::Reboot => return Err(self.call_off("The node has not been rebooted yet.")),
        };
        let reason = match self.progress.call {
            Call::NotMade => return Err(self.call_off(&format!("Somebody rebooted the node, and it {what}."))),
            Call::Intended => FailureReason::InstallUnconfirmed,
            Call::Confirmed => FailureReason::RolledBack,
        };
        if matches!(shortfall, Shortfall::Version) && machine.version != self.step.from {
            return Err(self.unexpected(machine));
        }
        self.default_entry(node.talos()?).await?;
        Err(Interrupt::Failed(reason, format!("it {what}")))
    }
}

/// A Node stays Ready for a while after its machine has gone down, under the old boot id.
fn require_ready(node: &NodeState, machine: &Machine) -> Tick {
    match node.ready && node.boot_id == machine.boot_id {
        true => Ok(()),
        false => Err(Interrupt::wait("the Node to be Ready after its reboot")),
    }
}
