//! Whether a person has asked to retry a failure.

use std::collections::BTreeSet;

use super::ports::Subject;
use crate::api::{FailedEntry, FailedHook, Run};

pub(super) fn is_retried(failed: &FailedEntry, subjects: &[Subject]) -> bool {
    has_new_reset(subjects, |subject| subject.owns(&failed.entry.step), &failed.stale_resets)
}

pub(super) fn is_hook_retried(failed: &FailedHook, subjects: &[Subject]) -> bool {
    has_new_reset(subjects, |subject| subject.id() == failed.upgrade, &failed.stale_resets)
}

pub(super) fn a_step_lacks_a_retry(run: &Run, subjects: &[Subject]) -> bool {
    run.failed.iter().any(|failed| !is_retried(failed, subjects))
}

/// Whether a step or a hook has failed that nobody has asked to retry yet.
pub fn lacks_a_retry(run: &Run, subjects: &[Subject]) -> bool {
    a_step_lacks_a_retry(run, subjects)
        || run.hooks.failed.as_ref().is_some_and(|failed| !is_hook_retried(failed, subjects))
}

/// A reset is asked on the failure's upgrade or, if that has been deleted, on any other.
fn has_new_reset(subjects: &[Subject], is_owner: impl Fn(&Subject) -> bool, stale: &BTreeSet<String>) -> bool {
    let asked = subjects.iter().find(|subject| is_owner(subject)).map_or(subjects, std::slice::from_ref);
    asked.iter().any(|subject| !subject.resets.is_subset(stale))
}
