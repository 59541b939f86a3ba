//! What a step remembers between ticks. Losing it is harmless.

use std::collections::{BTreeMap, BTreeSet};

use super::{NodeState, Pod};
use crate::api::time::Time;
use crate::api::{HeldBy, Version};
use crate::permitted::StoredInstaller;
use crate::plan::PlanImages;

#[derive(Default)]
pub struct StepCache {
    pub drain: DrainProgress,
    /// When the check before the cordon passed, until it is used.
    pub may_mark_at: Option<Time>,
    /// The node's marks are known to follow that check.
    pub marked: bool,
    /// When the drain was last allowed to go on.
    pub drain_checked_at: Option<Time>,
    /// The name under which the node stores the installer.
    pub installer: Option<StoredInstaller>,
    /// Nodes and their components' images. Pulled at every tick, one would take the blame for another wait's timeout.
    pub pulled: BTreeSet<(String, String)>,
    /// Those that a permit from the journal lacks.
    pub plan_images: Option<PlanImages>,
    /// When a node's machine config was first seen at the version that a trial has left it at.
    pub trials_ended: BTreeMap<(String, u64), Time>,
    /// When a step that waits for a person or a registry began to, or last asked whether it may go on.
    pub held_at: Option<Time>,
    /// What has refused the present tick.
    pub held_by: Option<HeldBy>,
    /// The node has been seen under a new boot id.
    pub rebooted: bool,
    /// The default boot entry, when it was last read. `None`: the node did not show it.
    pub default_entry: Option<Version>,
    /// The followers that have been seen at the new version, or the manifests that have been applied.
    pub finished: BTreeSet<String>,
    /// A patch that has no intent in the journal may still be on its way.
    pub patch_unanswered: bool,
    pub updated_proxies: u64,
    /// The next tick need not begin with a save.
    pub saves_later: bool,
    /// When the Node was last asked for, and the reply. None once the watch has told of a change.
    pub last_read: Option<(Time, NodeState)>,
    /// The Node, as the tick that found the step done read it.
    pub done_with: Option<NodeState>,
}

#[derive(Default)]
pub struct DrainProgress {
    pub complete: bool,
    /// An eviction has been refused.
    pub blocked: bool,
    /// The uids of the pods that must go, and of their controllers.
    pub pods: BTreeSet<String>,
    pub owners: BTreeSet<String>,
    /// When the last of them was seen to be gone.
    pub empty_since: Option<Time>,
}

impl DrainProgress {
    /// A replacement that tolerates the cordon would land on the node again for ever, so it stays.
    pub fn must_go(&self, pod: &Pod) -> bool {
        let came_back = pod.tolerates_cordon && pod.owner.as_ref().is_some_and(|owner| self.owners.contains(owner));
        !pod.stays && (self.pods.contains(&pod.uid) || !came_back)
    }
}
