//! A plan, as reports and the JSON output give it.

use std::ops::Range;
use std::sync::Arc;

use chrono_tz::Tz;
use serde::{Serialize, Serializer};

use super::finding::Finding;
use super::{Evaluated, Trace};
use crate::api::time::Time;
use crate::api::{Goal, OfUpgrade, Position, StepInFlight, StepKind, Version};
use crate::facts::{VersionSpan, image};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub verdict: Verdict,
    /// A hash of the steps and their order.
    pub id: String,
    pub now: Time,
    /// The zone of the windows that the steps wait for.
    #[serde(serialize_with = "zone_name")]
    pub timezone: Tz,
    pub upgrades: Vec<UpgradeSummary>,
    /// Steps that the controller has started.
    pub in_flight: Vec<StepInFlight>,
    pub passes: Vec<Pass>,
    pub waves: Vec<Wave>,
    pub findings: Vec<Finding>,
    /// For a denied plan, how far the selected nodes could get.
    pub reach: Vec<Reach>,
    /// At most how many drains `drainOnce` would save, where no policy sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_once_saves: Option<usize>,
    /// When the last step ends, in flight or to come, if that is known.
    #[serde(skip)]
    pub end: Option<Time>,
    /// The soaks of other clusters that it waits for.
    #[serde(skip)]
    pub peer_soaks: Vec<PeerSoak>,
    /// The node that goes last for being etcd's leader.
    #[serde(skip)]
    pub etcd_leader: Option<String>,
    #[serde(skip)]
    pub traces: Vec<Trace>,
    /// The audits, as they evaluated for the traced node.
    #[serde(skip)]
    pub audits: Vec<Evaluated>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub enum Verdict {
    Allowed,
    Waiting,
    UpToDate,
    Idle,
    Denied,
    Unknown,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeSummary {
    pub kind: &'static str,
    pub name: Arc<str>,
    pub target: Version,
    /// How many nodes it selects.
    pub selected: usize,
    /// How many of those are known to be at their target in everything that it moves.
    pub at_target: usize,
    /// How many of them have another target, from their own annotation.
    pub overridden: usize,
    /// The approval that covers its schematic and reboot too, if it asks for either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// What they are known to run of that.
    #[serde(skip)]
    pub running: Option<VersionSpan>,
    pub source: Position,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pass {
    pub kind: StepKind,
    /// The highest version that it moves a node to.
    pub to: Version,
    pub node_count: usize,
    /// Why it goes to this version.
    pub reason: String,
    /// The passes that would have come first.
    pub instead_of: Vec<Refusal>,
}

/// A pass that Deny rules refuse.
#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub kind: StepKind,
    pub to: Version,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Wave {
    /// None once the plan has waited for facts.
    pub start: Option<Time>,
    pub end: Option<Time>,
    /// Its place in `passes`.
    pub pass: usize,
    /// The id of its stage, unless that is one of the two built-in ones.
    pub stage: Option<String>,
    /// The ids that it waited for, other than a free slot.
    pub after: Vec<String>,
    pub steps: Vec<PlannedStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedStep {
    pub kind: StepKind,
    pub goal: Goal,
    pub node: String,
    pub from: Version,
    pub to: Version,
    /// The installer image, if the facts say.
    pub image: Option<String>,
    /// The schematic that it installs because `talos.schematic` asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schematic: Option<String>,
    pub upgrade: Arc<str>,
    pub reboots: bool,
    pub drains: bool,
    /// It goes on to move the controller managers, the schedulers and kube-proxy.
    pub moves_followers: bool,
}

/// The oldest version among the selected nodes, or in a rollback the newest, after every pass that is allowed.
#[derive(Debug, Serialize)]
pub struct Reach {
    pub kind: StepKind,
    pub version: Version,
}

impl Plan {
    pub fn steps(&self) -> impl Iterator<Item = &PlannedStep> {
        self.waves.iter().flat_map(|wave| &wave.steps)
    }

    /// In flight or to come.
    pub fn has_steps(&self) -> bool {
        !self.waves.is_empty() || !self.in_flight.is_empty()
    }

    /// When the first step starts or started, if that is known.
    pub fn start(&self) -> Option<Time> {
        self.in_flight.iter().map(|step| step.started_at).chain(self.waves.first().and_then(|wave| wave.start)).min()
    }

    /// Its findings, and those that only put a pass off.
    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        let refusals = self.passes.iter().flat_map(|pass| &pass.instead_of);
        self.findings.iter().chain(refusals.flat_map(|refusal| &refusal.findings))
    }
}

impl OfUpgrade for PlannedStep {
    fn upgrade(&self) -> (&'static str, &str) {
        (self.kind.upgrade_kind(), &self.upgrade)
    }
}

impl PlannedStep {
    /// The installer image, without its tag.
    pub fn image_repository(&self) -> Option<&str> {
        self.image.as_deref().map(image::repository)
    }
}

fn zone_name<S: Serializer>(zone: &Tz, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(zone.name())
}

/// The time for which another cluster runs a target before this one may take it.
#[derive(Debug)]
pub struct PeerSoak {
    pub rule: String,
    pub cluster: String,
    pub time: Range<Time>,
}
