//! What a step does to reach its goal, and what shows that it has.

use super::NodeState;
use super::component::Component;
use super::interrupt::Tick;
use super::ports::Machine;
use super::step::StepRunner;
use crate::api::{Goal, StepInFlight, StepKind};
use crate::facts::image::is_same_schematic;

#[derive(Clone, Copy)]
pub enum Method {
    /// Installs an image, and reboots into it.
    Install,
    Reboot,
    /// Changes the component's image in the machine config.
    Patch(Component),
}

pub fn method(step: &StepInFlight) -> Method {
    match (step.kind, step.goal) {
        (StepKind::Talos, Goal::Version | Goal::Image) => Method::Install,
        (StepKind::Talos, Goal::Reboot) => Method::Reboot,
        // Only a TalosUpgrade has another goal than the version.
        (StepKind::ControlPlane, _) => Method::Patch(Component::ApiServer),
        (StepKind::Kubelet, _) => Method::Patch(Component::Kubelet),
    }
}

/// What a machine runs in place of what a Talos step is for.
pub enum Shortfall {
    Version,
    /// With the one that it runs.
    Schematic(String),
    Reboot,
}

impl StepRunner<'_> {
    /// None: the machine shows the goal as reached.
    pub async fn shortfall(&self, node: &NodeState, machine: &Machine) -> Tick<Option<Shortfall>> {
        if machine.version != self.step.to {
            return Ok(Some(Shortfall::Version));
        }
        match (self.step.goal, &self.step.schematic) {
            (Goal::Version | Goal::Image, None) => Ok(None),
            (Goal::Version | Goal::Image, Some(wanted)) => {
                // Extensions are listed some way into a boot.
                machine.require_running()?;
                let running = self.ports.talos.schematic(node.talos()?).await?;
                Ok((!is_same_schematic(&running, wanted)).then_some(Shortfall::Schematic(running)))
            }
            (Goal::Reboot, _) => {
                let is_new = self.progress.boot_id.as_ref().is_some_and(|before| *before != machine.boot_id);
                Ok((!is_new).then_some(Shortfall::Reboot))
            }
        }
    }
}
