//! The leader's latest decision, as the metrics show it.

use std::collections::BTreeMap;

use super::subject::Subject;
use crate::api::time::Time;

#[derive(Clone, Default)]
pub struct Summary {
    pub leading: bool,
    pub decided_at: Option<Time>,
    pub subjects: Vec<Subject>,
    pub failures: Option<Failures>,
    /// Each rule that warns, and of how many nodes.
    pub warnings: BTreeMap<String, usize>,
    /// Every audit, by id.
    pub audits: BTreeMap<String, AuditedNodes>,
}

#[derive(Clone, Copy, Default)]
pub struct AuditedNodes {
    pub failed: usize,
    /// It could not be evaluated for these.
    pub unknown: usize,
}

/// Those that stop the run, whether or not their upgrades still exist.
#[derive(Clone, Copy)]
pub struct Failures {
    pub steps: usize,
    pub hooks: usize,
    pub stages: usize,
}
