//! Tells of a decision that is stored: in statuses, in notices, and to the tasks beside the leader.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::lease::Term;
use crate::api::Run;
use crate::api::time::Time;
use crate::controller::decide::{Decision, retries};
use crate::controller::model::notice::Notice;
use crate::controller::model::summary::Failures;
use crate::controller::model::view::View;
use crate::controller::ports::{Published, StoreError, Wanted, World};
use crate::controller::status::reached::ReachedRecord;
use crate::controller::status::{self, audits, warnings};
use crate::execute::CHECK_LIFE;
use crate::plan::{Plan, Verdict};

/// Each status that is written wakes the leader, so words that always differ would keep it busy.
const REWORDING: Duration = Duration::from_secs(10);

pub struct Reporter<'a> {
    world: &'a World,
    term: &'a Term,
    idle: bool,
    /// What has been announced of the failures whose upgrades are deleted.
    left_behind: BTreeSet<String>,
    /// When a status was last written only for the words of its warnings, by the upgrade's uid.
    reworded: BTreeMap<String, Instant>,
    reached: ReachedRecord,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write the status of {document}: {error}")]
pub struct StatusNotWritten {
    document: String,
    error: StoreError,
}

impl<'a> Reporter<'a> {
    pub fn new(world: &'a World, term: &'a Term) -> Self {
        Self {
            world,
            term,
            idle: false,
            left_behind: BTreeSet::new(),
            reworded: BTreeMap::new(),
            reached: ReachedRecord::default(),
        }
    }

    /// Gives what `write_statuses` does.
    pub async fn report(&mut self, view: &View, decision: &Decision) -> Result<Option<Time>, StatusNotWritten> {
        let (run, plan) = (&decision.run, decision.plan.as_ref());
        self.publish(view, run, plan);
        decision.notices.iter().for_each(|notice| self.announce(notice, view));
        self.announce_left_behind(view, run);
        let idle = plan.is_some_and(|plan| plan.verdict == Verdict::Idle);
        if !std::mem::replace(&mut self.idle, idle) && idle {
            tracing::info!(event = "Idle", "there is no upgrade, so there is nothing to do");
        }
        self.write_statuses(view, run, plan).await
    }

    fn publish(&self, view: &View, run: &Run, plan: Option<&Plan>) {
        let Published { wanted, summary } = &self.world.published;
        summary.send_modify(|summary| {
            summary.decided_at = Some(plan.map_or_else(|| self.world.observer.now(), |plan| plan.now));
            summary.failures = Some(Failures {
                steps: run.failed.len(),
                hooks: run.hooks.failed.iter().len(),
                stages: run.halted.iter().len(),
            });
            if plan.is_some_and(warnings::is_whole) {
                summary.warnings.clear();
            }
            if let Some((program, plan)) = view.program.as_ref().ok().zip(plan) {
                // Audits are asked under any verdict.
                summary.warnings.retain(|rule, _| !summary.audits.contains_key(rule));
                summary.audits = audits::counts(program, plan);
            }
            let rules = plan.into_iter().flat_map(warnings::by_rule);
            summary.warnings.extend(rules.map(|(rule, nodes)| (rule.to_owned(), nodes.len())));
        });
        let now =
            (!self.world.observing).then(|| Wanted { job: run.hooks.job.clone(), silences: run.silences.clone() });
        wanted.send_if_modified(|before| std::mem::replace(before, now.clone()) != now);
    }

    fn announce(&self, notice: &Notice, view: &View) {
        if notice.is_warning() {
            tracing::warn!(event = notice.reason(), "{notice}");
        } else {
            tracing::info!(event = notice.reason(), "{notice}");
        }
        let about = notice.about(&view.subjects);
        self.world.announcers.iter().for_each(|announcer| announcer.announce(notice, &about));
    }

    /// The Events of a deleted upgrade are hard to find, so the run gets one for each failure that it has left.
    fn announce_left_behind(&mut self, view: &View, run: &Run) {
        let before = std::mem::take(&mut self.left_behind);
        for failure in retries::failures(run) {
            let Some(message) = failure.without_upgrade(&view.subjects) else { continue };
            if !before.contains(&message) {
                let notice = Notice::remark(&failure.upgrade_id(), "Failed", message.clone(), true);
                self.announce(&notice, view);
            }
            self.left_behind.insert(message);
        }
    }

    /// The one place that writes a status. Gives the time at which one is due again, as when a health check
    /// will have held for too long.
    pub async fn write_statuses(
        &mut self,
        view: &View,
        run: &Run,
        plan: Option<&Plan>,
    ) -> Result<Option<Time>, StatusNotWritten> {
        self.world.published.summary.send_modify(|summary| summary.subjects.clone_from(&view.subjects));
        let (mut stalls_at, mut result) = (Vec::new(), Ok(()));
        let mut warned: BTreeSet<_> =
            view.subjects.iter().flat_map(|it| &it.status.warnings).map(|it| it.rule.clone()).collect();
        self.reworded.retain(|_, at| at.elapsed() < REWORDING);
        let reached = self.reached.update(view, run, plan);
        for subject in view.subjects.iter().filter(|subject| !subject.is_run()).take_while(|_| self.term.may_act()) {
            let now = self.world.observer.now();
            let report = status::of(subject, view, run, plan, &reached, now);
            stalls_at.extend(report.stalls_at);
            if report.status == subject.status {
                continue;
            }
            // Others act on this, so after a pause it takes a new look.
            if subject.is_upgrade() && report.status.is("Ready") && plan.is_some_and(|it| now - it.now > CHECK_LIFE) {
                stalls_at.push(now);
                continue;
            }
            if warnings::only_rewords(&report.status, &subject.status) {
                if self.reworded.contains_key(&subject.uid) {
                    continue;
                }
                self.reworded.insert(subject.uid.clone(), Instant::now());
            }
            match self.world.store.write_status(subject, &report.status).await {
                Ok(()) => {
                    let new = report.status.warnings.iter().filter(|warning| warned.insert(warning.rule.clone()));
                    let notices =
                        report.notice.into_iter().chain(new.map(|warning| warnings::notice(subject, warning)));
                    notices.for_each(|notice| self.announce(&notice, view));
                }
                Err(StoreError::NotFound(_)) => {}
                Err(error) => result = Err(StatusNotWritten { document: subject.id(), error }),
            }
        }
        result.map(|()| stalls_at.into_iter().min())
    }
}
