//! Anything that has an id and can appear in a finding.

use super::Waiver;
use super::cel::{Bindings, EvalError, Expression};
use crate::api::time::Time;
use crate::api::{Fact, Location, Version};

/// A place in `Program::clauses`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClauseId(pub(super) usize);

/// What rules, windows, freezes, stages, budgets and an upgrade's own settings have in common.
#[derive(Clone, Debug)]
pub struct Clause {
    /// Such as `production/weekend`. Upgrades of the two kinds may share one.
    pub id: String,
    pub location: Location,
    /// The place in `Program::policies` of the policy that it stands in.
    pub policy: Option<usize>,
    /// None matches everything.
    pub matcher: Option<Expression>,
    pub waivable: bool,
    /// The waivers that reach it.
    pub waivers: Vec<Waiver>,
}

impl Clause {
    pub fn matches(&self, bindings: &Bindings<'_>) -> Result<bool, EvalError> {
        self.matcher.as_ref().map_or(Ok(true), |matcher| matcher.test(bindings))
    }

    /// The waiver that covers a step toward `target` which starts at `start`.
    pub fn waiver(&self, target: &Fact<Version>, start: Time) -> Option<&Waiver> {
        self.waivers.iter().find(|waiver| waiver.covers(target, start))
    }

    /// The first time, from `time` on, at which a waiver covers a step toward `target`.
    pub fn waived_from(&self, target: &Fact<Version>, time: Time) -> Option<Time> {
        self.waivers.iter().filter(|waiver| waiver.is_for(target)).filter_map(|waiver| waiver.first_start(time)).min()
    }
}

/// The built-in rules that are the planner's own code. Only `room_to_drain` can be waived.
#[derive(Clone, Debug)]
pub struct PlannerClauses {
    pub selects_nodes: ClauseId,
    pub one_target: ClauseId,
    pub known_facts: ClauseId,
    pub known_release: ClauseId,
    pub one_control_plane: ClauseId,
    pub failed_step: ClauseId,
    pub drain_blockers: ClauseId,
    pub room_to_drain: ClauseId,
    pub same_step: ClauseId,
    pub back_off: ClauseId,
    pub stale_facts: ClauseId,
    pub not_enforced: ClauseId,
    pub machine_config_drift: ClauseId,
    pub schematic_drift: ClauseId,
    pub drain_once: ClauseId,
}
