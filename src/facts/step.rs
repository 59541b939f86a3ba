//! One move of one thing on one node.

use std::sync::Arc;

use chrono::TimeDelta;

use crate::api::time::Time;
use crate::api::{Fact, Goal, StepKind, Version};

/// `step` in CEL. Only Skip rules are asked about a step whose versions are not known.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub kind: StepKind,
    pub goal: Goal,
    pub from: Fact<Version>,
    pub to: Fact<Version>,
    /// The version that the node is to end at.
    pub target: Fact<Version>,
    /// The installer image of a step that installs, and `""` for any other.
    pub image: Fact<String>,
    /// The schematic that it installs because `talos.schematic` asks for it.
    pub schematic: Option<String>,
    pub approved: bool,
    /// The value of the annotation `approved` that covers it.
    pub approval: String,
    pub duration: TimeDelta,
    /// The upgrade's name.
    pub upgrade: Arc<str>,
    /// When the controller first saw the target.
    pub requested_at: Fact<Time>,
}

impl Step {
    pub fn reboots(&self) -> bool {
        self.kind.reboots()
    }

    pub fn installs(&self) -> bool {
        self.reboots() && self.goal.installs()
    }

    pub fn is_rollback(&self) -> bool {
        self.to.known().zip(self.from.known()).is_some_and(|(to, from)| to < from)
    }

    /// Whether the node's pods must go: it reboots, or its kubelet changes minor.
    pub fn is_disruptive(&self) -> bool {
        let line = |version: &Fact<Version>| version.known().map(Version::line);
        match self.kind {
            StepKind::Talos => true,
            StepKind::ControlPlane => false,
            StepKind::Kubelet => line(&self.from) != line(&self.to),
        }
    }
}
