//! Holds a step while somebody has a machine config staged or on trial. A reboot would start the one and end the other,
//! and a patch would drop the one and make the other permanent.

use chrono::TimeDelta;

use super::NodeState;
use super::interrupt::{Interrupt, Tick};
use super::step::StepRunner;
use crate::api::{FailureReason, Phase};
use crate::talos::{MachineConfig, Pending};

/// How long a trial lasts unless it is given a timeout.
const USUAL_TRIAL: TimeDelta = TimeDelta::minutes(1);
const WAY_OUT: &str = "apply the one to keep with `talosctl apply-config --mode no-reboot`, or reboot the node";

impl StepRunner<'_> {
    /// The config that the node runs, if it is also the one that it would boot with.
    pub async fn settled_config(&mut self, node: &NodeState) -> Tick<MachineConfig> {
        let (config, pending) = self.ports.talos.config(node.talos()?).await?;
        let name = &node.name;
        match pending {
            Pending::Nothing => Ok(config),
            Pending::TrialEnded { version } => {
                let now = self.now();
                let since = *self.cache.trials_ended.entry((name.clone(), version)).or_insert(now);
                match now - since > USUAL_TRIAL {
                    true => Ok(config),
                    // It ends by itself, and a shorter timeout must not fail the step.
                    false => {
                        Err(Interrupt::Paused(format!("the machine config on {name} to stay unchanged after a trial")))
                    }
                }
            }
            // It is drained, and can do its work while it waits for a person.
            Pending::Change if self.progress.phase == Phase::Checking => {
                Err(self.call_off(&format!("{name} has a staged or trial machine config: {WAY_OUT}.")))
            }
            Pending::Change => {
                let what = format!("a staged or trial machine config on {name} to be settled ({WAY_OUT})");
                Err(Interrupt::Wait(FailureReason::ConfigPending, what))
            }
        }
    }
}
