//! Steps for a schematic or a reboot, and two steps under one cordon.

use super::policy::{Case, Point};
use super::{Auditor, Sight, Truth, Verdict, require};
use crate::api::time::Time;
use crate::api::{Goal, JournalEntry, StepInFlight, StepKind};
use crate::execute::Component;
use crate::testkit::memory::Node;
use crate::testkit::simulation::wishes::{Kind, Upgrade};

/// The kind of the pass that a step belongs to.
pub fn pass_of(step: &StepInFlight) -> StepKind {
    if step.then.is_some() { StepKind::Kubelet } else { step.kind }
}

/// The upgrades whose parallelism a step counts against.
pub fn upgrades_of(step: &StepInFlight) -> impl Iterator<Item = (Kind, &str)> {
    let next = step.then.iter().map(|next| (Kind::Kubernetes, next.upgrade.as_str()));
    next.chain([(Kind::of(step.kind), step.upgrade.as_str())])
}

pub fn has_goals_of(upgrade: &Upgrade, node: &Node, now: Time) -> bool {
    upgrade.goals.schematic.as_ref().is_none_or(|id| *id == node.schematic)
        && upgrade.goals.reboot_after.is_none_or(|after| node.booted_at(now) >= after)
}

/// Whether a failed step was for something that the upgrade no longer asks for.
pub fn is_taken_back(upgrade: &Upgrade, step: &StepInFlight) -> bool {
    (step.schematic.is_some() && step.schematic != upgrade.goals.schematic)
        || (step.goal == Goal::Reboot && upgrade.goals.reboot_after.is_none())
}

/// Of a step that the journal calls done.
pub fn has_reached_goal(truth: Truth<'_>, step: &StepInFlight) -> Verdict {
    let Some(node) = truth.cluster.nodes.get(&step.node) else { return Ok(()) };
    let has_image = step.schematic.as_ref().is_none_or(|id| *id == node.schematic);
    require!(Ready, has_image, "{} is done, and runs the schematic {:?}", step.node, node.schematic);
    let has_booted = step.goal != Goal::Reboot || node.booted_at(truth.now) >= step.started_at;
    require!(Ready, has_booted, "{} is done, and has not rebooted", step.node);
    Ok(())
}

impl Auditor {
    /// A clock that is wrong hides other people's reboots, and never the controller's own.
    pub(super) fn needs_reboot(&self, truth: Truth<'_>, name: &str, sight: Sight) -> Verdict {
        let node = &truth.cluster.nodes[name];
        let is_seen = !truth.site.slow_clocks.contains(name) && node.booted.is_some_and(|at| at < sight.read);
        let latest = self.nodes[name].rebooted.max(is_seen.then(|| node.booted_at(truth.now)));
        self.under_some_edition(sight, |wishes| {
            let mut times = wishes.owners(name, StepKind::Talos).filter_map(|upgrade| upgrade.goals.reboot_after);
            let is_due = times.any(|after| latest < Some(after) && after <= truth.now);
            require!(InstalledOnce, is_due, "{name} is to reboot unasked; it last did at {latest:?}");
            Ok(())
        })
    }
}

impl Case<'_> {
    /// Whether the node's pods have gone, so that only what holds at this instant counts.
    pub(super) fn is_drained(&self) -> bool {
        self.point >= Point::Call || self.step.already_drained
    }

    pub(super) fn has_a_wanted_goal(&self, upgrade: &Upgrade) -> Verdict {
        let Self { step, entry, .. } = *self;
        let goals = &upgrade.goals;
        let is_asked = match step.goal {
            Goal::Version => true,
            Goal::Image => goals.schematic.is_some(),
            Goal::Reboot => goals.reboot_after.is_some_and(|after| after <= self.times()[1]),
        };
        require!(Permit, is_asked, "its upgrade does not ask for the goal {:?} now", step.goal);
        if let Some((image, id)) = entry.image.as_ref().zip(goals.schematic.as_ref()) {
            require!(Permit, step.to != entry.target || image.contains(id), "{image} lacks the schematic {id}");
        }
        Ok(())
    }

    /// Both steps under one cordon are judged before the first begins.
    pub(super) fn allows_second_half(&self) -> Verdict {
        let Some(next) = self.step.then.as_ref().filter(|_| self.point == Point::Permit) else { return Ok(()) };
        require!(Permit, self.wishes.policy.drain_once, "no policy asks for one drain");
        let owner = self.wishes.owners(&self.step.node, StepKind::Kubelet).find(|it| it.name == next.upgrade);
        let owner = owner.filter(|upgrade| !upgrade.suspended && next.to <= upgrade.target);
        require!(Permit, owner.is_some(), "no upgrade asks for kubelet {} under its cordon", next.to);
        let upgrade = owner.unwrap();
        let from = self.truth.cluster.nodes[&self.step.node].running[&Component::Kubelet].0.clone();
        let (kind, goal, to) = (StepKind::Kubelet, Goal::Version, next.to.clone());
        let step = StepInFlight { kind, goal, from, to, schematic: None, then: None, ..self.step.clone() };
        let entry = &JournalEntry { step, target: upgrade.target.clone(), image: None, ..self.entry.clone() };
        Case { entry, step: &entry.step, ..*self }.passes_rules(upgrade)
    }
}
