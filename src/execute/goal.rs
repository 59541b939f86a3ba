//! What a step does to reach its goal, and what shows that it has.

use super::component::Component;
use super::ports::Machine;
use crate::api::{Goal, StepInFlight, StepKind};

#[derive(Clone, Copy)]
pub enum Method {
    /// Installs an image, and reboots into it.
    Install,
    /// Changes the component's image in the machine config.
    Patch(Component),
}

pub fn method(step: &StepInFlight) -> Method {
    match (step.kind, step.goal) {
        (StepKind::Talos, Goal::Version) => Method::Install,
        (StepKind::ControlPlane, Goal::Version) => Method::Patch(Component::ApiServer),
        (StepKind::Kubelet, Goal::Version) => Method::Patch(Component::Kubelet),
    }
}

/// Whether a machine that is running shows the goal of a Talos step as reached.
pub fn is_reached(step: &StepInFlight, machine: &Machine) -> bool {
    match step.goal {
        Goal::Version => machine.version == step.to,
    }
}
