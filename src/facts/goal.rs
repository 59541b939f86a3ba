//! Whether the facts show a goal as met. The planner and the status both ask here.

use chrono::{NaiveDateTime, TimeDelta};

use super::cluster::version_of;
use super::image::{SHORT_SCHEMATIC, is_same_schematic, short_schematic};
use crate::api::time::Time;
use crate::api::{Fact, Goal, Node, StepKind, Version};

/// How far ahead of ours a node's clock may be before its boot time is not believed.
const CLOCK_SKEW: TimeDelta = TimeDelta::minutes(5);
const APPROVED_TIME: &str = "%Y%m%dT%H%M%SZ";

/// What an upgrade wants of one node.
#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub version: Fact<Version>,
    pub schematic: Fact<Option<String>>,
    pub reboot_after: Option<Time>,
}

impl Desired {
    /// The goal of the node's next step of this kind. None if it needs no step.
    pub fn unmet(&self, node: &Node, kind: StepKind) -> Fact<Option<Goal>> {
        for goal in Goal::ALL {
            match self.is_met(goal, node, kind) {
                Fact::Known(true) => {}
                met => return met.map(|_| Some(goal)),
            }
        }
        Fact::Known(None)
    }

    pub fn is_met(&self, goal: Goal, node: &Node, kind: StepKind) -> Fact<bool> {
        match goal {
            Goal::Version => version_of(node, kind).and_then(|running| self.version.map(|wanted| running == wanted)),
            Goal::Image => self.schematic.and_then(|wanted| match wanted {
                Some(wanted) => node.schematic.map(|running| is_same_schematic(running, wanted)),
                None => Fact::Known(true),
            }),
            Goal::Reboot => self.reboot_after.map_or(Fact::Known(true), |after| node.booted_at.map(|at| *at >= after)),
        }
    }

    pub fn known_schematic(&self) -> Option<&str> {
        self.schematic.known()?.as_deref()
    }

    /// What an approval must have after its version to cover this goal.
    pub fn approval_part(&self, goal: Goal) -> Option<String> {
        match goal {
            Goal::Version => None,
            Goal::Image => self.known_schematic().map(|id| format!("schematic-{}", short_schematic(id))),
            Goal::Reboot => self.reboot_after.map(|after| format!("reboot-{}", after.format(APPROVED_TIME))),
        }
    }

    /// The value of the annotation `approved` that covers a step for this goal. Empty if the target is not known.
    pub fn approval(&self, goal: Goal) -> String {
        let parts = self.approval_part(goal).into_iter().flat_map(|_| self.approval_parts());
        self.version.known().map(|version| approval(version, parts)).unwrap_or_default()
    }

    pub fn approval_parts(&self) -> impl Iterator<Item = String> {
        Goal::ALL.into_iter().filter_map(|goal| self.approval_part(goal))
    }
}

/// The value of the annotation `approved`.
pub fn approval(version: &impl ToString, parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().fold(version.to_string(), |text, part| format!("{text}/{part}"))
}

/// The version in the value of the annotation `approved`, and the parts after it. None if one is not such a part.
pub fn split_approval(text: &str) -> Option<(&str, Vec<String>)> {
    let mut parts = text.split('/');
    let is_part = |part: &&str| match part.split_once('-') {
        Some(("schematic", id)) => id.len() == SHORT_SCHEMATIC,
        Some(("reboot", time)) => NaiveDateTime::parse_from_str(time, APPROVED_TIME).is_ok(),
        _ => false,
    };
    Some((parts.next()?, parts.map(|part| is_part(&part).then(|| part.to_owned())).collect::<Option<_>>()?))
}

/// When a node counts as booted, if that is not what its clock says. `rebooted` is when talgate last rebooted it. A
/// time that lies ahead proves nothing, so such a node counts as booted long ago.
pub fn corrected_boot(node: &Node, rebooted: Option<Time>, now: Time) -> Option<Time> {
    let stated = node.booted_at.known().copied();
    let believed = stated.filter(|&at| at <= now + CLOCK_SKEW);
    match rebooted {
        Some(rebooted) => believed.is_none_or(|at| at < rebooted).then_some(rebooted),
        None => (stated != believed).then_some(Time::UNIX_EPOCH),
    }
}
