//! Which steps a soak holds.

use crate::api::{Fact, OpenPass, SoakedVersion, StepKind, Version};
use crate::facts::Step;

/// A stage's place in the program, and what is soaking there.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Soaking {
    pub stage: usize,
    pub of: Option<SoakedVersion>,
}

impl Soaking {
    /// It holds what builds on its version. A rollback, or a fix under a newer target, gets away from that version.
    pub fn holds(&self, step: &Step) -> bool {
        let builds_on = |of: &SoakedVersion| {
            let is_past = |new: &Fact<Version>, soaked: &Version| new.known().is_some_and(|new| new > soaked);
            of.kind.upgrade_kind() != step.kind.upgrade_kind()
                || !(is_past(&step.to, &of.version) && is_past(&step.target, &of.target))
        };
        !step.is_rollback() && self.of.as_ref().is_none_or(builds_on)
    }

    /// Whether this stage's steps of this pass began it.
    pub fn is_from(&self, stage: usize, pass: &OpenPass, drains_once: bool) -> bool {
        let is_first_half =
            |of: &SoakedVersion| drains_once && pass.kind == StepKind::Kubelet && of.kind == StepKind::Talos;
        self.stage == stage
            && self
                .of
                .as_ref()
                .is_none_or(|of| is_first_half(of) || (of.kind == pass.kind && of.version.line() == pass.to.line()))
    }
}
