//! Whether the facts show a goal as met. The planner and the status both ask here.

use super::cluster::version_of;
use crate::api::{Fact, Goal, Node, StepKind, Version};

/// What an upgrade wants of one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub version: Fact<Version>,
}

impl Desired {
    /// The goal of the node's next step of this kind. None if it needs no step.
    pub fn unmet(&self, node: &Node, kind: StepKind) -> Fact<Option<Goal>> {
        for goal in Goal::ALL {
            match self.is_met(goal, node, kind) {
                Fact::Known(true) => {}
                met => return met.map(|_| Some(goal)),
            }
        }
        Fact::Known(None)
    }

    fn is_met(&self, goal: Goal, node: &Node, kind: StepKind) -> Fact<bool> {
        match goal {
            Goal::Version => version_of(node, kind).and_then(|running| self.version.map(|wanted| running == wanted)),
        }
    }
}
