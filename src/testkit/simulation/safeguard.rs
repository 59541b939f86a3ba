//! Lets the simulation take a safeguard away, to show that it would notice.

use std::cell::Cell;

use crate::plan::Checkpoint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Safeguard {
    /// The journal is written by compare-and-swap.
    JournalSwap,
    /// A decision and a check read the control planes again.
    FreshFacts,
    Check(Checkpoint),
    /// After a lost reply, the node is asked before the call is repeated.
    LookBeforeRepeat,
    /// A node that has rebooted must have the new version.
    VersionBeforeDone,
    /// Every check after the permit.
    LaterChecks,
    /// One function says which upgrade a node belongs to.
    OneOwner,
    /// The planner alone says whether a step drains.
    OneDrain,
    /// An upgrade that a finalizer keeps is gone.
    DeletionTimestamp,
    /// A failure can be retried when its upgrade is gone.
    FailureOfTheRun,
    /// A soak lasts as long as the policy says now.
    PresentSoak,
    Limits,
    ProtectedPods,
    /// A query that fails is unknown, and never calm.
    UnknownQuery,
    Follows,
    /// A decision and a check ask the clusters that are followed again.
    FreshPeers,
}

thread_local! {
    /// A simulation runs on one thread.
    pub static REMOVED: Cell<Option<Safeguard>> = const { Cell::new(None) };
}

impl Safeguard {
    pub fn is_removed(self) -> bool {
        REMOVED.get().is_some_and(|it| it == self || (it == Self::LaterChecks && matches!(self, Self::Check(_))))
    }
}
