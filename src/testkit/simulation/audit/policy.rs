//! What the documents say of one step at one instant.
//!
//! A fact counts against a step if it has been so since before the controller must last have looked.

use chrono::{TimeDelta, Timelike};
use tokio::time::Instant;

use super::goals::upgrades_of;
use super::history::History;
use super::{Auditor, Sight, Truth, Verdict, require};
use crate::api::time::Time;
use crate::api::{JournalEntry, Phase, StepInFlight, StepKind};
use crate::testkit::simulation::site::{MIRROR, is_worker, zone};
use crate::testkit::simulation::wishes::{
    ESTIMATE_SECONDS, FREEZE, Kind, Match, NO_DOWNGRADE, OUTAGE_APPROVAL, Otherwise, ROOM_TO_DRAIN, Reading, Test,
    Upgrade, WINDOW, WINDOW_PERIOD, Wishes,
};

/// The moments at which a step is judged.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Point {
    Permit,
    /// The first label or cordon.
    Mark,
    /// The call that installs or patches.
    Call,
    /// From Talos 1.13, the reboot into what is installed.
    Reboot,
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub auditor: &'a Auditor,
    pub truth: Truth<'a>,
    pub sight: Sight,
    pub wishes: &'a Wishes,
    pub point: Point,
    pub entry: &'a JournalEntry,
    pub step: &'a StepInFlight,
    /// The other steps in flight that count against it.
    pub others: &'a [&'a JournalEntry],
    /// The number of its run.
    pub run: u32,
}

impl Auditor {
    pub(super) fn judge(
        &self,
        truth: Truth<'_>,
        sight: Sight,
        point: Point,
        entry: &JournalEntry,
        others: &[&JournalEntry],
        run: u32,
    ) -> Verdict {
        let step = &entry.step;
        let judge =
            |wishes: &Wishes| Case { auditor: self, truth, sight, wishes, point, entry, step, others, run }.judge();
        self.under_some_edition(sight, judge).map_err(|mut violation| {
            violation.1 = format!("{point:?} of {} {} on {}: {}", step.kind, step.to, step.node, violation.1);
            violation
        })
    }
}

impl Case<'_> {
    fn judge(&self) -> Verdict {
        let Self { step, wishes, .. } = *self;
        require!(Permit, !wishes.policy.broken, "the policy does not compile");
        if self.point == Point::Reboot {
            return self.within_budgets(wishes.find(Kind::Talos, &step.upgrade));
        }
        let owners: Vec<_> = wishes.owners(&step.node, step.kind).collect();
        require!(Permit, owners.len() == 1, "{} upgrades select it", owners.len());
        let upgrade = owners[0];
        self.is_wanted(upgrade)?;
        self.has_a_wanted_goal(upgrade)?;
        self.allows_second_half()?;
        self.passes_built_in_rules(upgrade)?;
        self.passes_rules(upgrade)?;
        self.is_in_time(upgrade)?;
        self.within_budgets(Some(upgrade))?;
        self.within_limit()?;
        self.has_room(upgrade)?;
        self.follows_earlier_stages()?;
        self.awaits_no_soak()?;
        self.passes_gate()?;
        self.has_its_turn()?;
        self.has_a_way_on()
    }

    pub fn history(&self, node: &str) -> &History {
        &self.auditor.nodes[node]
    }

    /// Other workers are only watched, and for a worker's step so are the control planes.
    fn look_at(&self, node: &str) -> Instant {
        let is_read = node == self.step.node || !(is_worker(node) || is_worker(&self.step.node));
        if is_read { self.sight.read } else { self.sight.watched }
    }

    fn is_down(&self, node: &str) -> bool {
        self.was_down(node, self.look_at(node))
    }

    fn was_down(&self, node: &str, look: Instant) -> bool {
        self.others.iter().any(|other| other.step.node == node) || self.history(node).unready.before(look)
    }

    fn other_nodes(&self) -> impl Iterator<Item = &str> {
        self.truth.cluster.nodes.keys().map(String::as_str).filter(|node| *node != self.step.node)
    }

    /// Whether the controller must know which nodes there are.
    pub fn knows_the_members(&self) -> bool {
        self.auditor.members_changed.is_none_or(|at| at < self.sight.watched)
    }

    /// The earliest and the latest time at which the controller can have asked.
    pub fn times(&self) -> [Time; 2] {
        match self.point {
            Point::Permit => [self.step.started_at; 2],
            _ => [self.sight.read, self.sight.sent].map(|instant| self.truth.now - instant.elapsed()),
        }
    }

    /// Whether it is so, or else waived, at either of those times.
    pub fn allows(&self, id: &str, is_so: impl Fn(Time) -> bool) -> bool {
        self.times().into_iter().any(|at| is_so(at) || self.wishes.policy.waives(id, &self.entry.target, at))
    }

    fn is_wanted(&self, upgrade: &Upgrade) -> Verdict {
        let Self { step, entry, sight, .. } = *self;
        let asked = upgrade.name == step.upgrade && upgrade.target == entry.target;
        require!(Permit, asked, "its upgrade is {}, to {}", upgrade.name, upgrade.target);
        // Followers catch up with API servers that are past their target.
        require!(Permit, step.to <= entry.target || step.followers_only, "that is past its target");
        require!(Permit, !upgrade.suspended, "its upgrade is suspended");
        require!(Journal, !self.auditor.halted.before(sight.read), "a failure stops the run");
        if let Some(image) = &entry.image {
            let is_other = self.history(&step.node).mirrored[usize::from(!image.starts_with(MIRROR))];
            require!(Permit, !is_other.before(sight.read), "the node's annotations do not choose {image}");
        }
        Ok(())
    }

    fn passes_built_in_rules(&self, upgrade: &Upgrade) -> Verdict {
        let Self { step, truth, sight, .. } = *self;
        let history = self.history(&step.node);
        // The followers are no more on its node than on any other control plane.
        let is_past_its_node = self.entry.progress.phase >= Phase::MovingFollowers;
        require!(Permit, is_past_its_node || !history.unready.before(sight.read), "the node is not ready");
        require!(Skew, self.allows(NO_DOWNGRADE, |_| step.from <= step.to), "it goes back from {}", step.from);
        if is_worker(&step.node) {
            return Ok(());
        }
        let down = self.other_nodes().find(|node| !is_worker(node) && self.is_down(node));
        require!(Quorum, down.is_none(), "{} is not ready", down.unwrap());
        let outage = step.kind == StepKind::Talos && truth.cluster.control_planes().count() < 3;
        let accepted = !outage || !self.knows_the_members() || upgrade.approves(step.goal);
        require!(Quorum, self.allows(OUTAGE_APPROVAL, |_| accepted), "nobody has approved the outage");
        Ok(())
    }

    pub(super) fn passes_rules(&self, upgrade: &Upgrade) -> Verdict {
        let Self { step, sight, .. } = *self;
        let history = self.history(&step.node);
        // For a rule that reads other nodes, the control planes are read anew, whatever the step.
        let look_at = |node: &str| if is_worker(node) { sight.watched } else { sight.read };
        let reading = Reading {
            step,
            approved: upgrade.approves(step.goal),
            held: history.held.before(sight.read),
            cordoned: history.cordoned_by_others.before(sight.read),
            down: self.other_nodes().filter(|node| self.was_down(node, look_at(node))).count(),
            // A drain can turn it false, so after the drain nothing asks.
            storage_is_sick: !self.is_drained() && self.auditor.storage_is_sick.before(sight.read),
        };
        for rule in self.wishes.policy.rules.iter().filter(|rule| rule.otherwise != Otherwise::Warn) {
            let passes = !rule.matches.selects(&step.node, step.kind, &step.from, &step.to)
                || self.allows(&rule.id(), |at| rule.requires.holds(&reading, at));
            require!(Rule, passes, "`{}` is false, and says {:?}", rule.requires.cel(), rule.otherwise);
        }
        let healthy = |at| !upgrade.checks_health || Test::StorageIsHealthy.holds(&reading, at);
        require!(Rule, self.allows(&upgrade.health_check_id(), healthy), "its health check fails");
        Ok(())
    }

    fn is_in_time(&self, upgrade: &Upgrade) -> Verdict {
        let policy = &self.wishes.policy;
        let steps = 1 + i64::from(self.step.then.is_some());
        let needed = if self.is_drained() { 0 } else { steps * ESTIMATE_SECONDS };
        let is_open = |minutes: Option<i64>, needed: i64, at: Time| {
            let open_for = i64::from(at.num_seconds_from_midnight()) % (WINDOW_PERIOD * 60);
            minutes.is_none_or(|minutes| open_for + needed.max(1) <= minutes * 60)
        };
        let window = policy.window.filter(|_| self.step.kind == StepKind::Talos);
        require!(Window, self.allows(WINDOW, |at| is_open(window, needed, at)), "it is outside the window");
        let maintained = self.allows(&upgrade.maintenance_id(), |at| is_open(upgrade.maintenance, 0, at));
        require!(Window, maintained, "it is outside its upgrade's maintenance window");
        let misses =
            |at| policy.freeze.is_none_or(|(from, until)| at >= until || at + TimeDelta::seconds(needed) <= from);
        require!(Window, self.allows(FREEZE, misses), "it meets the freeze");
        Ok(())
    }

    fn within_budgets(&self, upgrade: Option<&Upgrade>) -> Verdict {
        let Self { step, wishes, others, .. } = *self;
        if let Some(most) = upgrade.and_then(|upgrade| upgrade.parallelism).filter(|_| self.point < Point::Reboot) {
            let own = (Kind::of(step.kind), step.upgrade.as_str());
            let own = others.iter().filter(|other| upgrades_of(&other.step).any(|it| it == own)).count();
            require!(Budget, own < most, "{own} other steps of its upgrade are in flight, and {most} may be in all");
        }
        let (limit, unavailable): (_, Vec<_>) = match wishes.policy.budget {
            Some(budget) if is_worker(&step.node) => {
                let workers = self.other_nodes().filter(|node| is_worker(node));
                let (own, elsewhere): (Vec<_>, Vec<_>) = workers
                    .filter(|node| self.is_down(node) || self.cools_down(node))
                    .partition(|node| !budget.by_zone || zone(node) == zone(&step.node));
                let alone = elsewhere.is_empty() || !budget.one_zone_at_a_time;
                require!(Budget, alone, "one zone goes at a time, and {elsewhere:?} are unavailable");
                (budget.limit, own)
            }
            budget => {
                let Some(upgrade) = upgrade else { return Ok(()) };
                let shares = |node: &&str| {
                    let selected = wishes.live().any(|upgrade| upgrade.nodes.have(node)) && !self.may_be_skipped(node);
                    let flies = others.iter().any(|other| other.step.node == *node);
                    (budget.is_none() || !is_worker(node)) && (selected || flies)
                };
                // Steps of an upgrade with more parallelism may join one that has its permit.
                let joined = self
                    .auditor
                    .flown_since(self.sight.read)
                    .filter(|_| self.point > Point::Permit || step.already_drained);
                let joined =
                    joined.flat_map(|it| upgrades_of(&it.step)).filter_map(|(kind, name)| wishes.find(kind, name));
                let limit = joined.chain([upgrade]).filter_map(|upgrade| upgrade.parallelism).fold(1, usize::max);
                (limit, self.other_nodes().filter(shares).filter(|node| self.is_down(node)).collect())
            }
        };
        require!(Budget, unavailable.len() < limit, "{unavailable:?} are unavailable, and {limit} may be in all");
        Ok(())
    }

    fn has_room(&self, upgrade: &Upgrade) -> Verdict {
        let Self { step, entry, truth, .. } = *self;
        if !self.knows_the_members() {
            return Ok(());
        }
        let could_take = |node: &&str| !truth.site.is_tainted(node) || truth.site.is_tainted(&step.node);
        let takers: Vec<_> = self.other_nodes().filter(could_take).collect();
        let disruptive = Match::Disruptive.selects(&step.node, step.kind, &step.from, &step.to);
        let drains = disruptive && !upgrade.nodrain && !takers.is_empty();
        // A step keeps the settings that it started with.
        require!(Drain, self.point > Point::Permit || entry.drains == drains, "it has `drains: {}`", entry.drains);
        let is_open = |node: &&str| !self.is_down(node) && !self.history(node).cordoned.before(self.look_at(node));
        let has_room = !(drains && entry.drains) || takers.iter().any(is_open);
        require!(Drain, self.allows(ROOM_TO_DRAIN, |_| has_room), "none of {takers:?} can take its pods");
        Ok(())
    }
}
