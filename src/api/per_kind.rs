//! One value for each kind of step.

use std::ops::{Index, IndexMut};

use super::StepKind;

/// Unlike an array, it stops compiling when a kind is added.
#[derive(Clone, Debug, Default)]
pub struct PerKind<T> {
    talos: T,
    control_plane: T,
    kubelet: T,
}

impl<T> Index<StepKind> for PerKind<T> {
    type Output = T;

    fn index(&self, kind: StepKind) -> &T {
        match kind {
            StepKind::Talos => &self.talos,
            StepKind::ControlPlane => &self.control_plane,
            StepKind::Kubelet => &self.kubelet,
        }
    }
}

impl<T> IndexMut<StepKind> for PerKind<T> {
    fn index_mut(&mut self, kind: StepKind) -> &mut T {
        match kind {
            StepKind::Talos => &mut self.talos,
            StepKind::ControlPlane => &mut self.control_plane,
            StepKind::Kubelet => &mut self.kubelet,
        }
    }
}
