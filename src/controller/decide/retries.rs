//! Whose a failure is, and whether a person has asked to retry it. The controller, `status` and `retry` all ask here.

use std::collections::BTreeSet;

use super::transitions::explain;
use crate::api::{FailedHook, FailedJournalEntry, HaltRecord, OfUpgrade, Run};
use crate::controller::model::subject::{Subject, upgrade_by_id};

/// A step, a pre hook or a stage that stops the run.
#[derive(Clone, Copy)]
pub enum RunFailure<'a> {
    Step(&'a FailedJournalEntry),
    Hook(&'a FailedHook),
    Halt(&'a HaltRecord),
}

pub fn failures(run: &Run) -> impl Iterator<Item = RunFailure<'_>> {
    run.failed
        .iter()
        .map(RunFailure::Step)
        .chain(run.hooks.failed.iter().map(RunFailure::Hook))
        .chain(run.halted.iter().map(RunFailure::Halt))
}

impl RunFailure<'_> {
    pub fn upgrade_id(self) -> String {
        match self {
            Self::Step(failed) => failed.entry.step.upgrade_id(),
            Self::Hook(failed) => failed.upgrade.clone(),
            Self::Halt(halted) => halted.halt.upgrade_id(),
        }
    }

    /// None once its upgrade has been deleted.
    pub fn owner(self, subjects: &[Subject]) -> Option<&Subject> {
        upgrade_by_id(subjects, &self.upgrade_id())
    }

    /// Whether a new reset on `asked` retries it. One on the run always does, and one on another upgrade does only
    /// once its own has been deleted.
    pub fn listens_to(self, asked: &Subject, subjects: &[Subject]) -> bool {
        asked.is_run() || self.owner(subjects).is_none_or(|owner| owner.id() == asked.id())
    }

    pub fn is_retried(self, subjects: &[Subject]) -> bool {
        let (Self::Step(FailedJournalEntry { stale_resets, .. })
        | Self::Hook(FailedHook { stale_resets, .. })
        | Self::Halt(HaltRecord { stale_resets, .. })) = self;
        subjects.iter().any(|asked| !asked.resets.is_subset(stale_resets) && self.listens_to(asked, subjects))
    }

    /// What went wrong and the way out, if no upgrade is left to say so.
    pub fn without_upgrade(self, subjects: &[Subject]) -> Option<String> {
        let what = match self {
            _ if self.owner(subjects).is_some() => return None,
            Self::Step(failed) => explain(failed),
            Self::Hook(failed) => failed.message.clone(),
            Self::Halt(halted) => halted.halt.message.clone(),
        };
        Some(format!(
            "{} has been deleted, and its failure holds every upgrade until `talgate retry`. {what}",
            self.upgrade_id()
        ))
    }

    /// A reset that was removed counts again when it comes back. One that was meant for another upgrade never counts,
    /// not even after this one is deleted.
    fn stale_resets(self, subjects: &[Subject]) -> BTreeSet<String> {
        let (Self::Step(FailedJournalEntry { stale_resets, .. })
        | Self::Hook(FailedHook { stale_resets, .. })
        | Self::Halt(HaltRecord { stale_resets, .. })) = self;
        let all = subjects.iter().flat_map(|subject| subject.resets.iter().map(move |reset| (subject, reset)));
        let stale = all.filter(|(subject, reset)| stale_resets.contains(*reset) || !self.listens_to(subject, subjects));
        stale.map(|(_, reset)| reset.clone()).collect()
    }
}

/// Brings the stale resets of every failure up to date.
pub(super) fn note_resets(run: &mut Run, subjects: &[Subject]) {
    for failed in &mut run.failed {
        failed.stale_resets = RunFailure::Step(failed).stale_resets(subjects);
    }
    if let Some(halted) = &mut run.halted {
        halted.stale_resets = RunFailure::Halt(halted).stale_resets(subjects);
    }
    if let Some(failed) = &mut run.hooks.failed {
        failed.stale_resets = RunFailure::Hook(failed).stale_resets(subjects);
    }
}

pub(super) fn is_retried(failed: &FailedJournalEntry, subjects: &[Subject]) -> bool {
    RunFailure::Step(failed).is_retried(subjects)
}

pub(super) fn a_step_lacks_a_retry(run: &Run, subjects: &[Subject]) -> bool {
    run.failed.iter().any(|failed| !is_retried(failed, subjects))
}
