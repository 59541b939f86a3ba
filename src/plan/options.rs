//! What a caller chooses of one plan.

use chrono::TimeDelta;

use crate::api::time::Time;

#[derive(Clone, Debug)]
pub struct Options {
    pub now: Time,
    /// An absent fact is unknown, not deferred.
    pub strict: bool,
    /// The node whose steps `Plan::traces` explains.
    pub trace: Option<String>,
    /// Facts that are older than this, or do not say their age, are not planned on.
    pub max_facts_age: Option<TimeDelta>,
}

impl Options {
    pub(super) fn strict(now: Time) -> Self {
        Self { now, strict: true, trace: None, max_facts_age: None }
    }
}
