//! What running passes forward has produced.

use chrono_tz::Tz;

use super::findings::Findings;
use super::{Permit, Trace, Wave};

#[derive(Default)]
pub(super) struct PlanParts {
    pub waves: Vec<Wave>,
    pub findings: Findings,
    /// For the steps that start at the plan's own instant. They are handed out only if the whole plan is allowed.
    pub permits: Vec<Permit>,
    pub traces: Vec<Trace>,
    /// That of the first window which applies to a step.
    pub zone: Option<Tz>,
}

impl PlanParts {
    pub fn absorb(&mut self, other: Self) {
        self.waves.extend(other.waves);
        self.findings.absorb(other.findings);
        self.permits.extend(other.permits);
        self.traces.extend(other.traces);
        self.zone = self.zone.or(other.zone);
    }
}
