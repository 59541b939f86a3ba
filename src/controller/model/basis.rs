//! What a permit was granted on, so that a check which would only repeat that decision need not be made.

use std::sync::Arc;

use chrono::TimeDelta;

use super::external::ExternalState;
use super::view::View;
use crate::api::time::Time;
use crate::api::{ClusterFacts, Run};

/// For so long, the decision's fresh reads are as good as a check's own would be by the time that it has planned.
const LIFE: TimeDelta = TimeDelta::milliseconds(500);

pub struct Basis {
    /// When the fresh reads began.
    pub looked_at: Time,
    pub view: View,
    /// With the step in it.
    pub run: Run,
}

impl Basis {
    pub fn is_recent(&self, now: Time) -> bool {
        (TimeDelta::zero()..LIFE).contains(&(now - self.looked_at))
    }

    /// Whether nothing that a check reads has changed since.
    pub fn is_unchanged(&self, view: &View, run: &Run) -> bool {
        let rest = |it: &ClusterFacts| {
            let (nodes, resources) = Default::default();
            ClusterFacts { nodes, resources, ..it.clone() }
        };
        let external = |view: &View| ExternalState { watching_since: None, ..view.external.clone() };
        let (then, now) = (&self.view.facts, &view.facts);
        *run == self.run
            && view.still_has(&self.view.program)
            && external(view) == external(&self.view)
            && are_equal(&then.nodes, &now.nodes)
            && are_equal(&then.resources, &now.resources)
            && rest(then) == rest(now)
    }
}

/// Views share what has not changed.
fn are_equal<T: PartialEq>(one: &[Arc<T>], other: &[Arc<T>]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(one, other)| Arc::ptr_eq(one, other) || one == other)
}
