//! Upgrades of both kinds, in one form.

use std::sync::Arc;

use chrono::TimeDelta;
use serde::Serialize;

use super::cel::Expression;
use super::{ClauseId, Window};
use crate::api::time::Time;
use crate::api::{Goal, LabelSelector, Location, Minor, Procedure, Selection, UpgradeKind, Version};
use crate::facts::Desired;

#[derive(Debug)]
pub struct Upgrade {
    pub name: Arc<str>,
    pub moves: Moves,
    pub target: Version,
    pub target_location: Location,
    pub schematic: Option<WantedSchematic>,
    /// With the clause under which it holds reboots until then.
    pub reboot_after: Option<(Time, ClauseId)>,
    pub selector: LabelSelector,
    pub selector_location: Location,
    pub approval: Option<Approval>,
    /// What the approval has after its version, for other goals.
    pub approved_parts: Vec<String>,
    /// The most steps in flight, if it is stated.
    pub parallelism: Option<usize>,
    pub parallelism_clause: ClauseId,
    /// How to resume it, if it is suspended.
    pub suspension: Option<&'static str>,
    pub suspend_clause: ClauseId,
    /// Where a TalosUpgrade sets `policy.force`.
    pub force_clause: Option<ClauseId>,
    pub health_checks: Vec<HealthCheck>,
    /// Joined, and all under one clause.
    pub maintenance: Vec<Window>,
    pub procedure: Procedure,
}

#[derive(Debug, Serialize)]
pub enum Moves {
    Talos,
    Kubernetes { control_plane_only: bool, kubelets: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WantedSchematic {
    Id(String),
    /// The one in each node's machine config.
    Configured,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    Version(Version),
    /// Every patch of a minor.
    Minor(Minor),
}

#[derive(Debug)]
pub struct HealthCheck {
    pub clause: ClauseId,
    pub selection: Selection,
    pub expression: Expression,
    pub timeout: TimeDelta,
    pub description: Option<String>,
}

impl Upgrade {
    pub fn is_talos(&self) -> bool {
        matches!(self.moves, Moves::Talos)
    }

    /// The document's kind.
    pub fn kind(&self) -> &'static str {
        self.upgrade_kind().name()
    }

    pub fn upgrade_kind(&self) -> UpgradeKind {
        if self.is_talos() { UpgradeKind::TalosUpgrade } else { UpgradeKind::KubernetesUpgrade }
    }

    /// An approval of a version covers no later image or reboot.
    pub fn approves(&self, desired: &Desired, goal: Goal) -> bool {
        let version = desired.version.known().is_some_and(|target| match &self.approval {
            Some(Approval::Version(version)) => version == target,
            Some(Approval::Minor(line)) => *line == target.line(),
            None => false,
        });
        version && desired.approval_part(goal).is_none_or(|part| self.approved_parts.contains(&part))
    }
}
