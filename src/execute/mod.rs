//! Carries out one permitted step to its end. It knows nothing of watches, status or the Lease.
//!
//! A step is a loop of looks. Each look reads the node afresh, does what its phase calls for, and either moves on or
//! says what it waits for. So a step may be dropped at any await, and run again from its last saved [`Progress`].

mod boot_entry;
mod component;
mod config;
mod drain;
mod failure;
mod followers;
#[cfg(test)]
pub mod fuzz;
mod install;
mod live;
mod manifests;
#[cfg(test)]
pub mod memory;
mod patch;
mod pending;
mod ports;
mod pull;
mod reboot;
#[cfg(test)]
mod safeguard;
mod step;
#[cfg(test)]
mod tests;

pub use component::Component;
pub use live::{LiveKubernetes, LiveTalos, OwnPod};
pub use ports::*;
pub use pull::PulledPass;
#[cfg(test)]
pub use safeguard::{REMOVED, Safeguard};
pub use step::CHECK_LIFE;

use self::step::{Look, Snag, Step};
use crate::api::{Failure, FailureReason, Phase, Position, Procedure, Progress, StepInFlight, StepKind};
use crate::plan::{Effect, Finding, Permit};

#[derive(Clone, Debug)]
pub enum Outcome {
    /// The node has been seen healthy at the new version, and carries no mark of ours.
    Done,
    /// It is also in the saved progress. See [`Progress::retried`].
    Failed(Failure),
    /// A check refused the step. Nothing was installed, and the node carries no mark of ours.
    Withdrawn(Vec<Finding>),
}

/// Starts from `Progress::default()`, once the journal holds the step.
pub async fn run(permit: &Permit, procedure: &Procedure, progress: Progress, ports: &Ports) -> Outcome {
    let mut step = Step::new(permit, procedure, progress, ports);
    let outcome = loop {
        if let Some(failure) = step.progress.failure.clone() {
            break Outcome::Failed(failure);
        }
        match step.look().await {
            Ok(()) => {}
            Err(Snag::Done) => break Outcome::Done,
            Err(Snag::Withdrawn(findings)) => break Outcome::Withdrawn(findings),
            Err(Snag::Failed(reason, what)) => step.fail(reason, &what),
            Err(Snag::Wait(reason, what)) if step.is_overdue() => step.time_out(reason, &what),
            Err(Snag::Wait(_, what)) => step.wait(what).await,
            Err(Snag::Paused(what)) => step.pause(what).await,
        }
    };
    while let Err(what) = step.close(&outcome).await {
        step.pause(what).await;
    }
    outcome
}

/// Lifts our cordon and label, never another's, from a node whose step a person has released or is planned anew.
pub async fn release(kubernetes: &dyn Kubernetes, node: &str) -> Result<(), String> {
    let attempt = async || match kubernetes.node(node).await? {
        Some(node) if node.labelled || node.our_cordon => kubernetes.unmark(&node).await,
        _ => Ok(()),
    };
    let result = match attempt().await {
        Err(KubeError::Conflict) => attempt().await,
        first => first,
    };
    result.map_err(|error| error.to_string())
}

/// A reason to withdraw a step that no rule gave.
pub fn finding(object: &str, step: &StepInFlight, message: &str) -> Finding {
    let source = Position { file: object.to_owned(), line: 0, column: 0 };
    Finding::new(object, Effect::Unknown, vec![step.node.clone()], message.to_owned(), source)
}

impl Step<'_> {
    async fn look(&mut self) -> Look {
        self.may_act().await;
        self.look_began = self.now();
        self.flush().await?;
        let node = &self.ports.kubernetes.node(&self.flight.node).await?.ok_or_else(|| self.node_gone())?;
        // A leader that withdrew the step may yet ask to lift these, and would do so under a new drain.
        if self.progress.phase == Phase::Pulling && (node.labelled || node.our_cordon) {
            self.may_act().await;
            return Ok(self.ports.kubernetes.unmark(node).await?);
        }
        // The permit may be old, as after a restart, or the pull may be waiting for a node that has died.
        if self.progress.phase == Phase::Pulling {
            self.allow_calling_off().await?;
        }
        self.count();
        self.eager = node.control_plane || (node.ready && self.progress.phase == Phase::Verifying);
        let look = match (self.flight.kind, self.progress.phase) {
            (_, Phase::Draining) => self.drain(node).await,
            (_, Phase::Installing) => self.find_install(node).await,
            (_, Phase::Installed) => self.reboot(node).await,
            (_, Phase::Rebooting) => self.find_reboot(node).await,
            (_, Phase::Patching) => self.find_patch(node).await,
            (_, Phase::MovingFollowers) => self.move_followers().await,
            (_, Phase::SyncingManifests) => self.sync_manifests(node).await,
            (StepKind::Talos, Phase::Pulling) => self.pull_installer(node).await,
            (StepKind::Talos, Phase::Checking) => self.install(node).await,
            (StepKind::Talos, Phase::Verifying) => self.verify_boot(node).await,
            (_, Phase::Pulling) => self.pull_component(node).await,
            (_, Phase::Checking) => self.patch(node).await,
            (_, Phase::Verifying) => self.verify_component(node).await,
        };
        if let Err(Snag::Wait(FailureReason::PullFailed | FailureReason::ConfigPending, _)) = look {
            self.allow_calling_off().await?;
        }
        look
    }

    async fn close(&mut self, outcome: &Outcome) -> Result<(), String> {
        self.may_act().await;
        if let Outcome::Withdrawn(_) = outcome {
            // A successor must not count on the drain.
            self.progress = Progress::default();
        }
        if !matches!(outcome, Outcome::Done) {
            self.save().await?;
            if matches!(outcome, Outcome::Failed(failure) if self.leaves_doubt(failure)) {
                return Ok(());
            }
            self.may_act().await;
        }
        let released = release(&*self.ports.kubernetes, &self.flight.node).await;
        released.map_err(|cause| format!("the node's marks to be lifted ({cause})"))
    }
}
