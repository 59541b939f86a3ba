//! A step between the choice of its pass and its start.

use std::sync::Arc;

use chrono::TimeDelta;

use super::note::Note;
use crate::api::Version;
use crate::facts::{NodeId, Step};

/// A rule that a step is not known to pass whenever it is due.
#[derive(Clone)]
pub(super) struct OpenRule {
    pub rule: usize,
    /// What it will say, before any waiver. None if it must be asked.
    pub note: Option<Arc<Note>>,
}

/// A step that is yet to be scheduled.
#[derive(Clone)]
pub(super) struct PendingStep {
    pub node: NodeId,
    pub upgrade: usize,
    pub step: Step,
    /// The API server is already there, and only the followers lag.
    pub followers_only: bool,
    /// What Skip rules said that did not skip the node: deferred, or waived when the pass began.
    pub skip_notes: Vec<Note>,
    /// The holds of earlier stages that have not tried its version.
    pub stage_notes: Vec<Note>,
    /// None before `precheck`.
    pub open_rules: Option<Vec<OpenRule>>,
    /// The Kubelet step that follows this Talos step under the same cordon.
    pub then: Option<Box<PendingStep>>,
}

impl PendingStep {
    /// This step, and any that follows under the same cordon.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.then.as_deref())
    }

    /// The one that is of the pass's own kind.
    pub fn last(&self) -> &Self {
        self.then.as_deref().unwrap_or(self)
    }

    pub fn duration(&self) -> TimeDelta {
        self.chain().map(|it| it.step.duration).sum()
    }
}

/// A step's `from` and `to`, which are known for any step that is scheduled.
pub(super) fn versions(step: &PendingStep) -> Option<(Version, Version)> {
    Some((step.step.from.known()?.clone(), step.step.to.known()?.clone()))
}
