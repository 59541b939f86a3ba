//! Reboots an installed node, and finds out what it came back as.

use chrono::TimeDelta;

use super::step::{GRACE, Interrupt, StepRunner, Tick};
use super::{Component, Machine, NodeState};
use crate::api::time::Time;
use crate::api::{Call, FailureReason, Phase, Progress};
use crate::plan::Checkpoint;
use crate::policy::ETCD_QUORUM;
use crate::talos::Error;

/// Talos leaves the stage `running` as soon as it acts. If it is busy, it acknowledges a request and drops it.
const DROPPED_AFTER: TimeDelta = TimeDelta::seconds(15);

impl StepRunner<'_> {
    pub async fn reboot(&mut self, node: &NodeState) -> Tick {
        if !self.awaits_reboot(node).await? {
            return Ok(());
        }
        self.keep_drained(node).await?;
        let checked_at = self.await_leave_to_reboot().await?;
        self.settled_config(node).await?;
        self.hand_over_etcd(node).await;
        self.require_drained(node).await?;
        let before = self.intend(Progress { phase: Phase::Rebooting, ..self.progress.clone() }, checked_at).await?;
        match self.ports.talos.reboot(self.permit, node.talos()?, self.reboot_mode()).await {
            Ok(()) => self.enter(Phase::Verifying),
            Err(Error::OutcomeUnknown(_)) => {}
            Err(error) => {
                self.take_back(before);
                return Err(error.into());
            }
        }
        Ok(())
    }

    /// A full budget is no fault of this step, so only etcd can use up its timeout.
    async fn await_leave_to_reboot(&self) -> Tick<Time> {
        let check = self.check(Checkpoint::BeforeReboot).await?;
        let quorum = check.findings.iter().find(|finding| finding.rule == ETCD_QUORUM);
        let Some(finding) = quorum.or(check.findings.first()) else { return Ok(check.at) };
        let what = format!("leave to reboot into what is installed ({}: {})", finding.rule, finding.message);
        Err(if quorum.is_some() { Interrupt::Wait(FailureReason::QuorumAtRisk, what) } else { Interrupt::Paused(what) })
    }

    /// The intent is in the journal, and no reply is.
    pub async fn find_reboot(&mut self, node: &NodeState) -> Tick {
        if self.awaits_reboot(node).await? {
            self.after(GRACE, "a sign of the reboot that was asked for")?;
            self.enter(Phase::Installed);
        }
        Ok(())
    }

    /// If it does not, the step moves on.
    async fn awaits_reboot(&mut self, node: &NodeState) -> Tick<bool> {
        let machine = self.ports.talos.machine(node.talos()?).await?;
        let awaits = !self.has_rebooted(&machine) && machine.is_running();
        if !awaits {
            self.enter(Phase::Verifying);
        }
        Ok(awaits)
    }

    pub async fn verify_boot(&mut self, node: &NodeState) -> Tick {
        let Some(machine) = self.returning_machine(node).await? else { return Ok(()) };
        if !self.has_rebooted(&machine) {
            return self.await_going_down(&machine);
        }
        // A staged install runs early in a boot of the old version, so no version counts before this.
        machine.require_running()?;
        #[cfg(test)]
        let machine = super::Safeguard::trust(machine, &self.flight.to);
        if machine.version != self.flight.to {
            return self.came_back_unchanged(node, &machine).await;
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

    /// `None`: the Node has changed meanwhile. A read that went out while it was down may hang long after it is back.
    async fn returning_machine(&mut self, node: &NodeState) -> Tick<Option<Machine>> {
        let is_back = node.ready && self.progress.boot_id.as_ref() != Some(&node.boot_id);
        let may_interrupt = !is_back && !self.is_overdue();
        let reply = tokio::select! {
            biased;
            reply = self.ports.talos.machine(node.talos()?) => reply,
            () = self.ports.host.changed(), if may_interrupt => return Ok(None),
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
        self.enter(if self.uses_lifecycle_api() { Phase::Installed } else { Phase::Installing });
        Ok(())
    }

    /// An install that never began and one that fell back look the same, so neither is repeated unasked.
    async fn came_back_unchanged(&mut self, node: &NodeState, machine: &Machine) -> Tick {
        let what = format!("came back on Talos {}, not {}", machine.version, self.flight.to);
        let reason = match self.progress.call {
            Call::NotMade => return Err(self.call_off(&format!("Somebody rebooted the node, and it {what}."))),
            Call::Intended => FailureReason::InstallUnconfirmed,
            Call::Confirmed => FailureReason::RolledBack,
        };
        if machine.version != self.flight.from {
            return Err(self.unexpected(machine));
        }
        self.default_entry(node.talos()?).await?;
        Err(Interrupt::Failed(reason, format!("it {what}")))
    }

    pub async fn verify_control_plane(&self, node: &NodeState) -> Tick {
        let (talos, address) = (&self.ports.talos, node.talos()?);
        if !talos.etcd(address).await?.healthy_voter {
            return Err(Interrupt::wait("its etcd member to be a healthy voter"));
        }
        match talos.static_pod(address, Component::ApiServer).await? {
            Some(pod) if pod.ready => Ok(()),
            _ => Err(Interrupt::wait("its API server to be ready")),
        }
    }
}

/// A Node stays Ready for a while after its machine has gone down, under the old boot id.
fn require_ready(node: &NodeState, machine: &Machine) -> Tick {
    match node.ready && node.boot_id == machine.boot_id {
        true => Ok(()),
        false => Err(Interrupt::wait("the Node to be Ready after its reboot")),
    }
}
