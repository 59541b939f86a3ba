//! The plans of a repository's clusters, as every format gets them.

use std::fmt;

use chrono_tz::Tz;
use serde::{Serialize, Serializer};

use super::Report;
use super::words::{self, count};
use crate::api::Diagnostic;
use crate::plan::compare::{Comparison, Direction};
use crate::plan::{Effect, Plan, Verdict};

pub struct FleetReport<'a> {
    pub name: &'a str,
    /// At least one, in the order of the fleet's file.
    pub clusters: Vec<ClusterReport<'a>>,
    /// About no one cluster.
    pub warnings: &'a [Diagnostic],
    /// Clusters that only the base has.
    pub removed: &'a [String],
}

pub struct ClusterReport<'a> {
    pub name: &'a str,
    pub group: Option<&'a str>,
    /// The names of the clusters that it waits for.
    pub follows: &'a [String],
    /// It follows only clusters of lower levels.
    pub level: usize,
    /// Or its errors and warnings.
    pub outcome: Result<Report<'a>, &'a [Diagnostic]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FleetVerdict {
    Invalid,
    Planned(Verdict),
}

impl FleetVerdict {
    /// A fleet has the first that any cluster has.
    fn rank(self) -> u8 {
        match self {
            Self::Invalid => 0,
            Self::Planned(Verdict::Denied) => 1,
            Self::Planned(Verdict::Unknown) => 2,
            Self::Planned(Verdict::Allowed) => 3,
            Self::Planned(Verdict::Waiting) => 4,
            Self::Planned(Verdict::UpToDate) => 5,
            Self::Planned(Verdict::Idle) => 6,
        }
    }

    pub fn fails(self) -> bool {
        self.rank() < Self::Planned(Verdict::Allowed).rank()
    }
}

impl fmt::Display for FleetVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid => f.pad("Invalid"),
            Self::Planned(verdict) => f.pad(&format!("{verdict:?}")),
        }
    }
}

impl Serialize for FleetVerdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'a> FleetReport<'a> {
    pub fn verdict(&self) -> FleetVerdict {
        self.clusters.iter().map(ClusterReport::verdict).min_by_key(|it| it.rank()).unwrap_or(FleetVerdict::Invalid)
    }

    /// Those that fail the check, then those whose guards may be looser, then the rest in the order of promotion.
    pub fn worst_first(&self) -> Vec<&ClusterReport<'a>> {
        let mut clusters: Vec<_> = self.clusters.iter().collect();
        clusters.sort_by_key(|it| (!it.verdict().fails() && !it.may_be_looser(), it.verdict().rank(), it.level));
        clusters
    }

    /// `3 clusters: 1 Denied, 2 Waiting.`
    pub fn tally(&self) -> String {
        let mut verdicts: Vec<_> = self.clusters.iter().map(ClusterReport::verdict).collect();
        verdicts.sort_by_key(|it| it.rank());
        let parts: Vec<_> =
            verdicts.chunk_by(|a, b| a == b).map(|same| format!("{} {}", same.len(), same[0])).collect();
        format!("{}: {}.", count(verdicts.len(), "cluster"), parts.join(", "))
    }

    pub fn plans(&self) -> impl Iterator<Item = &'a Plan> {
        self.clusters.iter().filter_map(ClusterReport::plan)
    }

    /// That of the windows, if all the plans that have one agree on it.
    pub fn timezone(&self) -> Tz {
        let mut zones = self.plans().map(|plan| plan.timezone).filter(|&zone| zone != Tz::UTC);
        zones.next().filter(|&first| zones.all(|zone| zone == first)).unwrap_or(Tz::UTC)
    }

    /// Every error and warning. One in a file that clusters share is there for each.
    pub fn diagnostics(&self) -> impl Iterator<Item = &'a Diagnostic> {
        let of = |cluster: &ClusterReport<'a>| cluster.outcome.as_ref().map_or_else(|found| *found, |it| it.warnings);
        self.clusters.iter().flat_map(of).chain(self.warnings)
    }
}

impl<'a> ClusterReport<'a> {
    pub fn plan(&self) -> Option<&'a Plan> {
        self.outcome.as_ref().ok().map(|report| report.plan)
    }

    pub fn verdict(&self) -> FleetVerdict {
        self.outcome.as_ref().map_or(FleetVerdict::Invalid, |report| FleetVerdict::Planned(report.plan.verdict))
    }

    /// What follows the verdict.
    pub fn headline(&self) -> String {
        match &self.outcome {
            Ok(report) => words::headline(report.plan),
            Err(found) => {
                let errors = found.iter().filter(|it| it.is_error()).count();
                format!("its inputs have {}, so there is no plan.", count(errors, "error"))
            }
        }
    }

    pub fn may_be_looser(&self) -> bool {
        self.outcome.as_ref().ok().and_then(|report| report.comparison).is_some_and(|comparison| {
            matches!(comparison, Comparison::BaseInvalid { .. })
                || comparison.changes().iter().any(|change| change.direction != Direction::Stricter)
        })
    }

    /// Whether its row in a table says all that there is to say.
    pub fn is_quiet(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|report| {
            let unchanged = |comparison: &Comparison| match comparison {
                Comparison::Compared(it) => it.changes.is_empty() && it.base.verdict == report.plan.verdict,
                Comparison::BaseInvalid { .. } => false,
            };
            matches!(report.plan.verdict, Verdict::UpToDate | Verdict::Idle)
                && report.plan.findings.iter().all(|finding| finding.effect == Effect::Deferred)
                && report.warnings.is_empty()
                && report.facts.notes.is_empty()
                && report.comparison.is_none_or(unchanged)
        })
    }
}
