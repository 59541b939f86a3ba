//! Carries out one permitted step to its end. It knows nothing of watches, status or the Lease.
//!
//! A step is a loop of ticks. Each tick reads the node afresh, does what its phase calls for, and either moves on or
//! says what it waits for. So a step may be dropped at any await, and run again from its last saved [`Progress`].

mod boot_entry;
mod cache;
mod close;
pub mod component;
mod config;
mod drain;
mod failure;
mod followers;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod goal;
mod install;
mod interrupt;
mod live;
mod machine;
mod manifests;
mod node;
mod patch;
mod pending;
mod ports;
mod protected_pods;
mod pull;
mod pulled;
mod reboot;
mod recheck;
mod step;
#[cfg(test)]
mod tests;
mod verify_boot;
mod verify_component;

pub use crate::permitted::{NodeState, Pod};
pub use close::marked;
pub use component::Component;
pub use interrupt::finding;
pub use live::{LiveKubernetes, LiveTalos, OwnPod, RecentNodes};
pub use ports::*;
pub use pulled::PulledPass;
pub use step::CHECK_LIFE;

use self::goal::Method;
use self::interrupt::{Interrupt, Tick};
use self::step::{Polling, StepRunner};
use crate::api::{Failure, FailureReason, Phase, Procedure, Progress};
use crate::permitted::PermittedNode;
use crate::plan::{Finding, Permit};

#[derive(Clone, Debug)]
pub enum Outcome {
    /// The node has been seen healthy with its goal reached. It carries no mark of ours, unless a step is to follow under
    /// the same cordon.
    Done,
    /// It is also in the saved progress. See [`Progress::retried`].
    Failed(Failure),
    /// The step was called off. It leaves nothing installed, and the node carries no mark of ours.
    Withdrawn(Vec<Finding>),
}

/// Starts from `Progress::default()`, once the journal holds the step.
pub async fn run(permit: &Permit, procedure: &Procedure, progress: Progress, ports: &Ports) -> Outcome {
    let mut step = StepRunner::new(permit, procedure, progress, ports);
    let outcome = loop {
        if let Some(failure) = step.progress.failure.clone() {
            break Outcome::Failed(failure);
        }
        match step.tick().await {
            Ok(()) => {}
            Err(Interrupt::Done) => break Outcome::Done,
            Err(Interrupt::Withdrawn(findings)) => break Outcome::Withdrawn(findings),
            Err(Interrupt::Failed(reason, what)) => step.fail(reason, &what),
            Err(Interrupt::Wait(reason, what)) if step.is_overdue() => step.time_out(reason, &what),
            Err(Interrupt::Wait(_, what)) => step.wait(what).await,
            Err(Interrupt::Paused(what)) => step.pause(what).await,
        }
    };
    if let Outcome::Failed(_) = outcome {
        step.await_unanswered_call().await;
    }
    while let Err(error) = step.close(&outcome).await {
        step.pause(error.to_string()).await;
    }
    outcome
}

impl StepRunner<'_> {
    async fn tick(&mut self) -> Tick {
        self.may_act().await;
        self.tick_began = self.now();
        let is_unsaved = std::mem::take(&mut self.cache.saves_later);
        if !is_unsaved {
            self.flush().await?;
        }
        let is_about_to_mark = is_unsaved && self.progress.phase == Phase::Draining;
        let node = PermittedNode::read(self.permit, |name| self.read_node(name, is_about_to_mark)).await?;
        let node = &node.ok_or_else(|| self.node_gone())?;
        if self.progress.unwanted {
            return self.give_up(node).await;
        }
        // A leader that withdrew the step may yet ask to lift these, and would do so under a new drain.
        if self.progress.phase == Phase::Pulling && !self.step.already_drained && node.is_marked() {
            self.confirm_journal().await?;
            self.may_act().await;
            return Ok(self.ports.kubernetes.unmark(node).await?);
        }
        // The permit may be old, as after a restart, or the pull may be waiting for a node that has died.
        if self.progress.phase == Phase::Pulling {
            self.allow_calling_off().await?;
        }
        self.count();
        self.polling = self.polling_for(node);
        let tick = match (goal::method(self.step), self.progress.phase) {
            (_, Phase::Draining) => self.drain(node).await,
            (Method::Install, Phase::Pulling) => self.pull_installer(node).await,
            (Method::Install, Phase::Checking) => self.install(node).await,
            (Method::Install, Phase::Installing) => self.find_install(node).await,
            (Method::Install, Phase::Installed) => self.reboot(node).await,
            (Method::Reboot, Phase::Pulling) => self.prepare_reboot(node).await,
            (Method::Reboot, Phase::Checking) => self.reboot_alone(node).await,
            (Method::Install | Method::Reboot, Phase::Rebooting) => self.find_reboot(node).await,
            (Method::Install | Method::Reboot, Phase::Verifying) => self.verify_boot(node).await,
            (Method::Patch(component), Phase::Pulling) => self.pull_component(node, component).await,
            (Method::Patch(component), Phase::Checking) => self.patch(node, component).await,
            (Method::Patch(component), Phase::Patching) => self.find_patch(node, component).await,
            (Method::Patch(component), Phase::Verifying) => self.verify_component(node, component).await,
            (Method::Patch(_), Phase::MovingFollowers) => self.move_followers().await,
            (Method::Patch(_), Phase::SyncingManifests) => self.sync_manifests(node).await,
            (Method::Reboot, Phase::Installing | Phase::Installed)
            | (Method::Install | Method::Reboot, Phase::Patching | Phase::MovingFollowers | Phase::SyncingManifests)
            | (Method::Patch(_), Phase::Installing | Phase::Installed | Phase::Rebooting) => Err(self.damaged()),
        };
        if let Err(Interrupt::Wait(FailureReason::PullFailed | FailureReason::ConfigPending, _)) = tick {
            self.allow_calling_off().await?;
        }
        self.cache.done_with = matches!(tick, Err(Interrupt::Done)).then(|| NodeState::clone(node));
        tick
    }

    fn polling_for(&self, node: &NodeState) -> Polling {
        match self.progress.phase {
            _ if self.is_away(node) => Polling::Rare,
            _ if node.control_plane => Polling::Eager,
            Phase::Verifying if node.ready => Polling::Eager,
            _ => Polling::Usual,
        }
    }
}
