//! What an upgrade asks for beside its version, and what an approval of it covers.

use chrono::{SubsecRound, TimeDelta};
use fastrand::Rng;

use super::random::{one_in, pick};
use super::{Kind, Upgrade, Wishes};
use crate::api::Goal;
use crate::api::time::Time;

/// Long enough for two steps under one cordon, with time to spare for their checks.
const SHORTEST_SHARED_WINDOW: i64 = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Goals {
    pub schematic: Option<String>,
    pub reboot_after: Option<Time>,
}

pub fn schematic(random: &mut Rng) -> String {
    pick(random, ["a", "b", "c"]).repeat(64)
}

/// It has passed, or comes within the time of a rollout.
pub fn reboot_after(random: &mut Rng, now: Time) -> Time {
    now.trunc_subsecs(0) + TimeDelta::seconds(pick(random, [-600, 0, 0, 40, 400]))
}

impl Wishes {
    /// `running` is the version that the nodes start with.
    pub fn draw_goals(&mut self, random: &mut Rng, running: &crate::api::Version, now: Time) {
        let moves_both = Kind::ALL.into_iter().all(|kind| self.live().any(|upgrade| upgrade.kind == kind));
        self.policy.drain_once = moves_both && !one_in(random, 4);
        let (has_goals, stays) = (one_in(random, 3), random.bool());
        for upgrade in self.upgrades.iter_mut().filter(|upgrade| has_goals && upgrade.kind == Kind::Talos) {
            let (image, reboot) = pick(random, [(true, false), (false, true), (true, true)]);
            let approved = upgrade.approved.is_some();
            upgrade.goals.schematic = image.then(|| schematic(random));
            upgrade.goals.reboot_after = reboot.then(|| reboot_after(random, now));
            if stays {
                upgrade.target = running.clone();
                upgrade.approved = approved.then(|| running.clone());
            }
            if approved && random.bool() {
                upgrade.approve();
            }
        }
        self.widen_window();
    }

    pub(super) fn widen_window(&mut self) {
        if let Some(minutes) = self.policy.window.as_mut().filter(|_| self.policy.drain_once) {
            *minutes = SHORTEST_SHARED_WINDOW.max(*minutes);
        }
    }
}

impl Upgrade {
    pub fn approve(&mut self) {
        (self.approved, self.approved_goals) = (Some(self.target.clone()), self.goals.clone());
    }

    pub fn approves(&self, goal: Goal) -> bool {
        let (asked, approved) = (&self.goals, &self.approved_goals);
        self.approved.as_ref() == Some(&self.target)
            && match goal {
                Goal::Version => true,
                Goal::Image => asked.schematic.is_none() || asked.schematic == approved.schematic,
                Goal::Reboot => asked.reboot_after.is_none() || asked.reboot_after == approved.reboot_after,
            }
    }

    pub fn is_approved(&self) -> bool {
        Goal::ALL.into_iter().all(|goal| self.approves(goal))
    }

    /// The annotation's value.
    pub(super) fn approval(&self) -> Option<String> {
        let Goals { schematic, reboot_after } = &self.approved_goals;
        let image = schematic.as_ref().map(|id| format!("/schematic-{}", &id[..12])).unwrap_or_default();
        let reboot = reboot_after.map(|time| time.format("/reboot-%Y%m%dT%H%M%SZ").to_string()).unwrap_or_default();
        self.approved.as_ref().map(|version| format!("{version}{image}{reboot}"))
    }
}
