//! When a step reads its Node again, and when the watch's silence will do.

use chrono::TimeDelta;
use futures::FutureExt;

use super::step::StepRunner;
use super::{KubeError, NodeState};
use crate::api::Phase;

/// A watch can stall unnoticed.
const WATCH_TRUSTED: TimeDelta = TimeDelta::seconds(15);

impl StepRunner<'_> {
    /// The last reply will do while a worker reboots, and for a mark, which fails if the Node has changed since.
    pub async fn read_node(&mut self, name: &str, is_about_to_mark: bool) -> Result<Option<NodeState>, KubeError> {
        // Taken before the read, so that a later change is not missed.
        let has_changed = self.ports.host.changed().now_or_never().is_some();
        let (now, last) = (self.now(), self.cache.last_read.take());
        let last = last.filter(|(at, node)| {
            let is_recent = (TimeDelta::zero()..WATCH_TRUSTED).contains(&(now - *at));
            let will_do = (is_about_to_mark && !node.labelled) || self.is_away(node);
            !has_changed && is_recent && will_do && !self.is_overdue()
        });
        self.cache.last_read = match last {
            Some(last) => Some(last),
            None => self.ports.kubernetes.node(name).await?.map(|node| (now, node)),
        };
        Ok(self.cache.last_read.as_ref().map(|(_, node)| node.clone()))
    }

    /// Never a control plane, since the watch may go down with it.
    pub fn is_away(&self, node: &NodeState) -> bool {
        let is_rebooting = self.progress.phase == Phase::Verifying && self.step.kind.reboots();
        is_rebooting && !node.control_plane && !self.is_back(node)
    }
}
