//! Limits and protected pods.

use std::time::Duration;

use chrono::TimeDelta;

use super::policy::{Case, Point};
use super::{Auditor, Sight, Verdict, require};
use crate::api::StepInFlight;
use crate::testkit::memory::{Deed, JOB, Verb};
use crate::testkit::simulation::site::zone;

/// For so long, steps share what one of them has seen of the documents.
const DOCUMENTS_SHARED: Duration = Duration::from_secs(1);

impl Case<'_> {
    pub(super) fn within_limit(&self) -> Verdict {
        let step = self.step;
        let Some(limit) = self.wishes.policy.limit.filter(|_| self.point == Point::Permit) else { return Ok(()) };
        let matches = |it: &StepInFlight| limit.matches.selects(&it.node, it.kind, &it.from, &it.to);
        let counts = |other: &&StepInFlight| {
            let is_recent = other.started_at > step.started_at - TimeDelta::seconds(limit.per as i64);
            matches(other) && is_recent && (!limit.by_zone || zone(&other.node) == zone(&step.node))
        };
        let count = self.auditor.started.iter().filter(counts).count();
        let has_room = !matches(step) || count < limit.max;
        require!(Budget, self.allows(&limit.id(), |_| has_room), "{count} steps have started in {}s", limit.per);
        Ok(())
    }
}

impl Auditor {
    /// A protected job is not evicted, and nothing else is, nor is its node rebooted, once the step must have seen it.
    pub(super) fn spares_jobs(&self, deed: &Deed, sight: Sight) -> Verdict {
        let evicts = matches!(deed.verb, Verb::Evict | Verb::Delete);
        if !evicts && !matches!(deed.verb, Verb::Upgrade | Verb::Install | Verb::Reboot) {
            return Ok(());
        }
        let harms = (evicts && deed.subject == JOB) || self.nodes[&deed.node].job.before(sight.read);
        let mut editions = self.editions_from(self.edition_at(sight.watched - DOCUMENTS_SHARED));
        let protected = editions.all(|wishes| wishes.policy.protects_jobs.is_some());
        require!(Drain, !(harms && protected), "`{deed}`, though {} has a protected job", deed.node);
        Ok(())
    }
}
