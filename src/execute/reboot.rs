//! Reboots a node: after an install, or as a goal of its own.

use super::NodeState;
use super::interrupt::{Interrupt, Tick};
use super::step::{GRACE, StepRunner};
use crate::api::time::Time;
use crate::api::{Call, FailureReason, Phase, Progress};
use crate::permitted::PermittedNode;
use crate::plan::Checkpoint;
use crate::policy::ETCD_QUORUM;
use crate::talos::Error;

impl StepRunner<'_> {
    pub async fn reboot(&mut self, node: &PermittedNode<'_>) -> Tick {
        if !self.awaits_reboot(node).await? {
            return Ok(());
        }
        self.keep_drained(node).await?;
        let checked_at = self.await_reboot_check().await?;
        self.settled_config(node).await?;
        self.send_reboot(node, self.progress.clone(), checked_at).await
    }

    /// A reboot would start a staged config or an unbooted install, so both are looked for before the cordon.
    pub async fn prepare_reboot(&mut self, node: &NodeState) -> Tick {
        let Some(machine) = self.untouched_machine(node).await? else { return Ok(()) };
        self.require_safe_to_install(node, &machine).await?;
        self.pull_plan_images().await?;
        self.settled_config(node).await?;
        self.begin_drain().await
    }

    /// With nothing installed, the reboot is the call that changes the node, so everything is asked before it.
    pub async fn reboot_alone(&mut self, node: &PermittedNode<'_>) -> Tick {
        if self.progress.call != Call::NotMade && !self.awaits_reboot(node).await? {
            return Ok(());
        }
        self.keep_drained(node).await?;
        let checked_at = self.pass(Checkpoint::BeforeInstall).await?;
        let Some(machine) = self.untouched_machine(node).await? else { return Ok(()) };
        self.require_safe_to_install(node, &machine).await?;
        let intent = Progress { call: Call::Intended, boot_id: Some(machine.boot_id), ..self.progress.clone() };
        self.send_reboot(node, intent, checked_at).await
    }

    async fn send_reboot(&mut self, node: &PermittedNode<'_>, intent: Progress, checked_at: Time) -> Tick {
        self.hand_over_etcd(node).await;
        self.require_drained(node).await?;
        let before = self.intend(Progress { phase: Phase::Rebooting, ..intent }, checked_at).await?;
        match self.ports.talos.reboot(node, self.reboot_mode()).await {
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
    async fn await_reboot_check(&mut self) -> Tick<Time> {
        let check = self.check(Checkpoint::BeforeReboot).await?;
        let quorum = check.findings.iter().find(|finding| finding.rule == ETCD_QUORUM);
        let Some(finding) = quorum.or(check.findings.first()) else { return Ok(check.at) };
        let what = self.hold("reboot into what is installed", finding);
        Err(if quorum.is_some() { Interrupt::Wait(FailureReason::QuorumAtRisk, what) } else { Interrupt::Paused(what) })
    }

    /// The intent is in the journal, and no reply is.
    pub async fn find_reboot(&mut self, node: &NodeState) -> Tick {
        if self.awaits_reboot(node).await? {
            self.after(GRACE, "a sign of the reboot that was asked for")?;
            self.enter(if self.step.goal.installs() { Phase::Installed } else { Phase::Checking });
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
}
