//! Users' rules. Each is here twice: as CEL for the controller, and as plain Rust for the auditor.

use super::Nodes;
use crate::api::time::{Time, format_time};
use crate::api::{StepInFlight, StepKind, Version};
use crate::testkit::simulation::site::{HOLD, UPGRADING, is_worker};

#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub matches: Match,
    pub requires: Test,
    pub otherwise: Otherwise,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Otherwise {
    Deny,
    Wait,
    Skip,
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Match {
    All,
    Reboots,
    Disruptive,
    Workers,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    NotTo(Version),
    NotOn(&'static str),
    Approved,
    /// Nobody has put the label `hold` on the node.
    NotHeld,
    /// The step's own cordon and label must not turn it false.
    NotMarked,
    /// Fewer than so many nodes are not ready. The step's own must not count.
    FewDown(usize),
    /// It reads `resources`.
    StorageIsHealthy,
    NotBetween(Time, Time),
}

/// What the rules read, apart from the time.
pub struct Reading<'a> {
    pub step: &'a StepInFlight,
    pub approved: bool,
    pub held: bool,
    /// By somebody else.
    pub cordoned: bool,
    /// How many other nodes are not ready or in flight.
    pub down: usize,
    pub storage_is_sick: bool,
}

impl Rule {
    pub fn id(&self) -> String {
        format!("policy/{}", self.name)
    }
}

impl Match {
    pub fn cel(self) -> &'static str {
        match self {
            Self::All => "true",
            Self::Reboots => "step.reboots",
            Self::Disruptive => "step.disruptive",
            Self::Workers => "node.role == 'Worker'",
        }
    }

    pub fn selects(self, node: &str, kind: StepKind, from: &Version, to: &Version) -> bool {
        match self {
            Self::All => true,
            Self::Reboots => kind == StepKind::Talos,
            Self::Disruptive => kind == StepKind::Talos || (kind == StepKind::Kubelet && from.minor != to.minor),
            Self::Workers => is_worker(node),
        }
    }
}

impl Test {
    pub fn cel(&self) -> String {
        match self {
            Self::NotTo(version) => format!("step.to != '{version}'"),
            Self::NotOn(node) => format!("node.name != '{node}'"),
            Self::Approved => "step.approved".into(),
            Self::NotHeld => format!("!('{HOLD}' in node.labels)"),
            Self::NotMarked => format!("!node.cordoned && !('{UPGRADING}' in node.labels)"),
            Self::FewDown(1) => "cluster.unavailable == 0".into(),
            Self::FewDown(limit) => format!("size(nodes.filter(n, !n.ready)) < {limit}"),
            Self::StorageIsHealthy => "resources.storage.all(s, s.status.healthy)".into(),
            Self::NotBetween(from, until) => {
                format!("now < timestamp('{}') || now >= timestamp('{}')", format_time(*from), format_time(*until))
            }
        }
    }

    pub fn holds(&self, reading: &Reading<'_>, now: Time) -> bool {
        match self {
            Self::NotTo(version) => reading.step.to != *version,
            Self::NotOn(node) => reading.step.node != *node,
            Self::Approved => reading.approved,
            Self::NotHeld => !reading.held,
            Self::NotMarked => !reading.cordoned,
            Self::FewDown(limit) => reading.down < *limit,
            Self::StorageIsHealthy => !reading.storage_is_sick,
            Self::NotBetween(from, until) => now < *from || now >= *until,
        }
    }
}

impl Nodes {
    pub fn cel(self) -> String {
        match self {
            Self::All => "true".into(),
            Self::ControlPlanes => "node.role == 'ControlPlane'".into(),
            Self::Workers => "node.role == 'Worker'".into(),
            Self::Zone(zone) => format!("node.zone == '{zone}'"),
            Self::WorkersIn(zone) => format!("node.role == 'Worker' && node.zone == '{zone}'"),
            Self::Named(name) => format!("node.name == '{name}'"),
        }
    }
}
