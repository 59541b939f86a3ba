//! An upgrade, with the plan and the journal that its status is made from.

use crate::api::time::Time;
use crate::api::{Run, UpgradeProgress};
use crate::controller::model::subject::Subject;
use crate::controller::model::view::View;
use crate::plan::{Plan, UpgradeSummary, Verdict};
use crate::policy::{Program, Upgrade};

pub struct Planned<'a> {
    pub subject: &'a Subject,
    pub view: &'a View,
    pub run: &'a Run,
    pub program: &'a Program,
    pub plan: &'a Plan,
    pub upgrade: &'a Upgrade,
    pub now: Time,
}

impl Planned<'_> {
    pub fn summary(&self) -> Option<&UpgradeSummary> {
        self.plan.upgrades.iter().find(|it| it.kind == self.upgrade.kind() && it.name == self.upgrade.name)
    }

    pub fn progress(&self) -> Option<UpgradeProgress> {
        let summary = self.summary()?;
        let in_flight = self
            .plan
            .in_flight
            .iter()
            .filter(|step| self.subject.owns(*step) || step.then.as_ref().is_some_and(|next| self.subject.owns(next)))
            .count();
        let steps = in_flight + self.plan.steps().filter(|step| self.subject.owns(*step)).count();
        Some(UpgradeProgress {
            selected: summary.selected as u32,
            at_target: summary.at_target as u32,
            nodes: format!("{}/{}", summary.at_target, summary.selected),
            steps_left: (!matches!(self.plan.verdict, Verdict::Denied | Verdict::Unknown)).then_some(steps as u32),
        })
    }

    /// Another upgrade's trouble takes nothing from one whose own work is done.
    pub fn is_done(&self) -> bool {
        let Some(progress) = self.progress() else { return false };
        let followers = self.view.facts.followers.known().is_some_and(|version| *version >= self.upgrade.target);
        let planned = progress.steps_left.map_or(self.upgrade.is_talos() || followers, |steps| steps == 0);
        let contested = self.plan.findings.iter().any(|it| it.rule == self.program[self.program.planner.one_target].id);
        progress.selected > 0 && progress.at_target == progress.selected && planned && !contested
    }
}
