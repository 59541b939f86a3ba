//! A step that raises a version, against what has truly happened in the cluster that is followed.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::history::{Since, version};
use super::policy::Case;
use super::{Verdict, require};
use crate::api::{StepKind, Version};
use crate::testkit::memory::Cluster;
use crate::testkit::simulation::wishes::{Kind, Wishes};

/// Times in a status are in whole seconds.
const ROUNDING: Duration = Duration::from_secs(1);
/// The Lease's duration, and two of the follower's looks.
const LEASE_BELIEVED: Duration = Duration::from_secs(26);
/// Its own controller asks a machine again after a minute, and may be blind for half of one.
const SEEN_BY_ITS_CONTROLLER: Duration = Duration::from_secs(120);

/// The lowest of some versions, each time that it changed.
#[derive(Default)]
struct Lowest(Vec<(Instant, Option<Version>)>);

impl Lowest {
    fn set(&mut self, lowest: Option<&Version>) {
        if self.0.last().is_none_or(|(_, last)| last.as_ref() != lowest) {
            self.0.push((Instant::now(), lowest.cloned()));
        }
    }

    fn has_been_below(&self, version: &Version, since: Instant) -> bool {
        let first = self.0.iter().rposition(|(at, _)| *at < since);
        first.is_some_and(|first| self.0[first..].iter().all(|(_, it)| it.as_ref().is_some_and(|it| it < version)))
    }
}

/// What the auditor remembers of the cluster that is followed. Each array is by `Kind`.
#[derive(Default)]
pub struct Followed {
    /// When all the selected nodes first ran each version.
    first_ran: [BTreeMap<Version, Instant>; 2],
    targets: [Lowest; 2],
    /// Of the nodes that answer.
    running: [Lowest; 2],
    is_silent: Since,
    pub lease_written: Option<Instant>,
}

impl Followed {
    pub fn observe(&mut self, cluster: &Cluster, wishes: &Wishes, serves_api: bool) {
        self.is_silent.set(!serves_api);
        for kind in Kind::ALL {
            let mut moved = Vec::new();
            for (name, node) in &cluster.nodes {
                for step in StepKind::ALL.into_iter().filter(|&step| Kind::of(step) == kind) {
                    moved.extend(wishes.owners(name, step).map(|it| (name, version(node, step).unwrap(), &it.target)));
                }
            }
            if let Some((_, first, _)) = moved.first().filter(|(_, first, _)| moved.iter().all(|it| it.1 == *first)) {
                self.first_ran[kind as usize].entry((*first).clone()).or_insert_with(Instant::now);
            }
            self.targets[kind as usize].set(moved.iter().map(|it| it.2).min());
            self.running[kind as usize].set(moved.iter().filter(|it| cluster.reach(it.0).is_ok()).map(|it| it.1).min());
        }
    }
}

impl Case<'_> {
    pub(super) fn has_its_turn(&self) -> Verdict {
        let Self { step, entry, sight, .. } = *self;
        let follows = self.wishes.follows.filter(|follows| !follows.is_waived && step.to > step.from);
        let Some((follows, staging)) = follows.zip(self.auditor.followed.as_ref()) else { return Ok(()) };
        let (staging, kind, target) = (staging.lock().unwrap(), Kind::of(step.kind) as usize, &entry.target);
        let ran = staging.first_ran[kind].get(target).map(Instant::elapsed);
        let soak = Duration::from_secs(follows.soak);
        require!(Promotion, ran.is_some_and(|ran| ran + ROUNDING >= soak), "staging reached {target} {ran:?} ago");
        require!(Promotion, !staging.is_silent.before(sight.read), "staging cannot be read");
        let is_led = staging.lease_written.is_some_and(|at| at + LEASE_BELIEVED >= sight.read);
        require!(Promotion, is_led, "staging has no controller");
        require!(Promotion, !staging.targets[kind].has_been_below(target, sight.read), "staging's target is lower");
        let went_back = staging.running[kind].has_been_below(target, sight.read - SEEN_BY_ITS_CONTROLLER);
        require!(Promotion, !went_back, "a node of staging runs an older version");
        Ok(())
    }
}
