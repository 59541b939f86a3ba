//! Pods that are never evicted.

use chrono::TimeDelta;

use super::ClauseId;
use crate::api::{Position, Selection, StringMap};

pub const DEFAULT_PROTECTION_TIMEOUT: TimeDelta = TimeDelta::hours(24);

/// It has its clause's id and position too, because a step that waits for the pods has no program.
#[derive(Clone, Debug)]
pub struct ProtectedPods {
    pub clause: ClauseId,
    pub id: String,
    pub source: Position,
    pub pods: Selection,
    pub timeout: TimeDelta,
}

impl ProtectedPods {
    pub fn protects(&self, namespace: &str, labels: &StringMap) -> bool {
        self.pods.namespace.as_ref().is_none_or(|own| own == namespace)
            && self.pods.label_selector.as_ref().is_none_or(|it| it.matches(|key| labels.get(key).map(String::as_str)))
    }
}
