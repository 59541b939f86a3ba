//! Holds a step while somebody has a machine config staged or on trial. A reboot would start the one and end the other,
//! and a patch would drop the one and make the other permanent.

use chrono::TimeDelta;

use super::step::{Interrupt, StepRunner, Tick};
use super::{NodeState, finding};
use crate::api::{FailureReason, OfUpgrade, Phase};
use crate::plan::{Effect, Finding};
use crate::talos::{MachineConfig, Pending};

/// How long a trial lasts unless it is given a timeout.
const USUAL_TRIAL: TimeDelta = TimeDelta::minutes(1);
const WAY_OUT: &str = "apply the one to keep with `talosctl apply-config --mode no-reboot`, or reboot the node";

impl StepRunner<'_> {
    /// The config that the node runs, if it is also the one that it would boot with.
    pub async fn settled_config(&mut self, node: &NodeState) -> Tick<MachineConfig> {
        let (config, pending) = self.ports.talos.config(node.talos()?).await?;
        let name = &node.name;
        let wait = |what| Err(Interrupt::Wait(FailureReason::ConfigPending, what));
        match pending {
            Pending::Nothing => Ok(config),
            Pending::TrialEnded { version } => {
                let now = self.now();
                let since = *self.memory.trials_ended.entry((name.clone(), version)).or_insert(now);
                match now - since > USUAL_TRIAL {
                    true => Ok(config),
                    false => wait(format!("a minute to show that the trial of a machine config on {name} has ended")),
                }
            }
            // It is drained, and can do its work while it waits for a person.
            Pending::Change if self.progress.phase == Phase::Checking => {
                let message = format!("{name} has a staged or trial machine config: {WAY_OUT}.");
                let finding = finding(&self.flight.upgrade_id(), self.flight, &message);
                Err(Interrupt::Withdrawn(vec![Finding { effect: Effect::Wait, ..finding }]))
            }
            Pending::Change => wait(format!("a staged or trial machine config on {name} to be settled ({WAY_OUT})")),
        }
    }
}
