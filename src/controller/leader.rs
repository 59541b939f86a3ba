//! What the holder of the Lease does: look, decide, write, act, report, and sleep until something changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::decide::{Decision, decide};
use super::journal::Journal;
use super::lease::{Leadership, Term};
use super::notice::Notice;
use super::ports::{StoreError, View, World};
use super::steps::Steps;
use super::{operations, rests, retries, status, warnings};
use crate::api::time::Time;
use crate::api::{Entry, Phase, Run};
use crate::execute;
use crate::plan::{Plan, Verdict};

/// Covers a wall clock that jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Changes that come close together share one decision.
const SETTLE: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// An error that passes sooner than this reaches no status.
const PATIENCE: Duration = Duration::from_secs(3);
/// A decision and its statuses are given up after this, whatever they wait for.
const LONGEST_TURN: Duration = Duration::from_secs(10 * 60);
const LONGEST_BLIND_REPORT: Duration = Duration::from_secs(60);
/// Longer than those two and a sleep together, so that no silence of the API server or Talos can cause it.
const STUCK: Duration = Duration::from_secs(15 * 60);
/// Each status that is written wakes the leader, so words that always differ would keep it busy.
const REWORDING: Duration = Duration::from_secs(10);
/// While a decision takes longer than this, it is given up if a document changes.
const SLOW_DECISION: Duration = Duration::from_secs(2);
/// Within a pod's default grace period.
const SHUTDOWN: Duration = Duration::from_secs(20);

/// Leads whenever this replica holds the Lease, until `stop`. `kept_runs` is at least 1.
pub async fn lead(world: World, mut leadership: Leadership, kept_runs: u32, stop: CancellationToken) {
    while let Some(Some(term)) = stop.run_until_cancelled(leadership.next_term()).await {
        let journal = Arc::new(Journal::new(world.store.clone(), term.clone()));
        let mut leader = Leader::new(&world, &term, &journal, kept_runs, stop.clone());
        let serve = async {
            stop.run_until_cancelled(leader.serve()).await;
            leader.wind_down().await;
        };
        tokio::select! {
            biased;
            () = term.ended() => {}
            () = journal.superseded.cancelled() => tracing::warn!("the journal has changed, and is read anew"),
            () = serve => {}
        }
    }
}

pub(super) struct Leader<'a> {
    world: &'a World,
    term: &'a Term,
    journal: &'a Journal,
    steps: Steps,
    kept_runs: u32,
    failing_since: Option<Instant>,
    idle: bool,
    /// What has been announced of the failures whose upgrades are deleted.
    left_behind: BTreeSet<String>,
    /// When a status was last written only for the words of its warnings, by the upgrade's uid.
    reworded: BTreeMap<String, Instant>,
}

enum Trouble {
    Undecided(String),
    /// One status could not be written, which takes nothing from the others.
    Unreported(String),
}

impl<'a> Leader<'a> {
    pub(super) fn new(
        world: &'a World,
        term: &'a Term,
        journal: &'a Arc<Journal>,
        kept_runs: u32,
        stop: CancellationToken,
    ) -> Self {
        let steps = Steps::new(world.clone(), journal.clone(), term.clone(), stop);
        Self {
            world,
            term,
            journal,
            steps,
            kept_runs,
            failing_since: None,
            idle: false,
            left_behind: BTreeSet::new(),
            reworded: BTreeMap::new(),
        }
    }

    async fn serve(&mut self) {
        loop {
            self.term.renewed().await;
            let began = Instant::now();
            let _watch = self.world.evaluator.watchdog.watch("the leader's loop", STUCK);
            let late = |_| Err(Trouble::Undecided(format!("no decision was reached within {LONGEST_TURN:?}")));
            let (pause, longest) = match timeout(LONGEST_TURN, self.reconcile()).await.unwrap_or_else(late) {
                Ok(wake) => {
                    self.failing_since = None;
                    tracing::debug!(event = "Decided", seconds = began.elapsed().as_secs_f64());
                    let due = wake.map(|wake| (wake - self.world.observer.now()).to_std().unwrap_or_default());
                    // However often a large cluster changes, planning takes at most half of the time.
                    (began.elapsed().clamp(SETTLE, SETTLE * 10), due.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP))
                }
                Err(trouble) => {
                    let failing = self.failing_since.get_or_insert(began).elapsed();
                    match trouble {
                        _ if failing < PATIENCE => {}
                        Trouble::Unreported(cause) => tracing::warn!(cause, "cannot report"),
                        Trouble::Undecided(cause) => {
                            tracing::warn!(cause, "cannot decide");
                            let report = async {
                                let view = View { blind: Some(cause), ..self.world.observer.view().await };
                                self.report(&view, &Run::default(), None).await
                            };
                            // This is likely to fail for the same cause.
                            timeout(LONGEST_BLIND_REPORT, report).await.ok();
                        }
                    }
                    let backoff = (failing / 2).clamp(SETTLE, LONGEST_BACKOFF).mul_f64(0.75 + fastrand::f64() / 2.0);
                    (backoff.min(SETTLE * 10), backoff)
                }
            };
            let (observer, journal) = (&self.world.observer, self.journal);
            let changed = async {
                sleep(pause).await;
                tokio::select! {
                    biased;
                    () = observer.changed() => {}
                    () = journal.saved.notified() => {}
                }
            };
            tokio::select! {
                biased;
                () = self.steps.next_end() => {}
                () = changed => {}
                () = sleep(longest) => {}
            }
        }
    }

    /// Gives the time at which something will be due.
    async fn reconcile(&mut self) -> Result<Option<Time>, Trouble> {
        let decided =
            if self.world.observing { operations::observe::look(self.world).await } else { self.commit().await };
        let (view, Decision { run, plan, notices, .. }) = decided.map_err(Trouble::Undecided)?;
        self.world.store.decided(&run);
        notices.iter().for_each(|notice| notice.announce(&*self.world.store, &view.subjects));
        plan.iter().for_each(|plan| self.world.store.planned(plan));
        self.announce_left_behind(&view, &run);
        let idle = plan.as_ref().is_some_and(|plan| plan.verdict == Verdict::Idle);
        if !std::mem::replace(&mut self.idle, idle) && idle {
            tracing::info!(event = "Idle", "there is no upgrade, so there is nothing to do");
        }
        let stalls_at = self.report(&view, &run, plan.as_ref()).await.map_err(Trouble::Unreported)?;
        self.prune(&view, &run).await;

        let now = plan.as_ref().map_or_else(|| self.world.observer.now(), |plan| plan.now);
        let starts = plan.iter().flat_map(|plan| &plan.waves).filter_map(|wave| wave.start);
        let holds = plan.iter().flat_map(|plan| &plan.findings).filter_map(|finding| finding.until);
        let rests = run.rests.iter().filter_map(|rest| rests::until(rest, now));
        Ok(starts.chain(holds).chain(rests).chain(stalls_at).filter(|&time| time > now).min())
    }

    /// Caches may only decide that nothing changes. Anything else is decided again once what it rests on is fresh.
    pub(super) async fn commit(&mut self) -> Result<(View, Decision), String> {
        let World { observer, kubernetes, .. } = self.world;
        self.steps.follow(self.journal.lock().await?.run(), &[])?;
        let mut fresh: Option<BTreeSet<String>> = (!self.steps.ended.is_empty())
            .then(|| self.steps.ended.iter().map(|(step, _)| step.node.clone()).collect());
        loop {
            let looked_at = observer.now();
            if let Some(nodes) = &fresh {
                observer.refresh(nodes).await?;
            }
            let view = observer.view().await;
            view.blind.clone().map_or(Ok(()), Err)?;
            let (view, before, mut decision) = self.decide(view).await?;
            let mut journal = self.journal.lock().await?;
            let Some(run) = journal.carry_over(&before, decision.run) else { continue };
            decision.run = run;
            if decision.run == *journal.run() {
                return Ok((view, decision));
            }
            if !fresh.as_ref().is_some_and(|fresh| fresh.is_superset(&decision.rests_on)) {
                fresh.get_or_insert_default().extend(decision.rests_on);
                continue;
            }
            for node in &decision.releases {
                if !self.term.may_act() {
                    return Err("the Lease has not been renewed".to_owned());
                }
                execute::release(&**kubernetes, node).await?;
            }
            if !decision.permits.is_empty() && observer.now() - looked_at > execute::CHECK_LIFE {
                return Err("the facts took too long to read".to_owned());
            }
            journal.write(decision.run.clone()).await?;
            self.steps.follow(journal.run(), &decision.permits)?;
            return Ok((view, decision));
        }
    }

    /// Also gives the journal that it was made on. That is not locked meanwhile, so steps can save their progress.
    async fn decide(&self, view: View) -> Result<(View, Run, Decision), String> {
        let mut journal = self.journal.lock().await?;
        if view.runs.last().copied().unwrap_or(0) != journal.run().number {
            journal.reload().await?;
        }
        let (run, ended, now) = (journal.run().clone(), self.steps.ended.clone(), self.world.observer.now());
        drop(journal);
        let program = view.program.clone();
        // Whoever removes a costly rule must not have to wait for it.
        let outdated = async {
            sleep(SLOW_DECISION).await;
            while self.world.observer.view().await.still_has(&program) {
                sleep(SLOW_DECISION).await;
            }
        };
        let work = move || {
            let decision = decide(&run, &view, &ended, now);
            (view, run, decision)
        };
        tokio::select! {
            biased;
            decided = self.world.evaluator.run("a decision", work) => Ok(decided),
            () = outdated => Err("the documents changed while a slow decision was made".to_owned()),
        }
    }

    /// The Events of a deleted upgrade are hard to find, so the run gets one for each failure that it has left.
    fn announce_left_behind(&mut self, view: &View, run: &Run) {
        let before = std::mem::take(&mut self.left_behind);
        for failure in retries::failures(run) {
            let Some(message) = failure.without_upgrade(&view.subjects) else { continue };
            if !before.contains(&message) {
                let notice = Notice::remark(&failure.upgrade_id(), "Failed", message.clone(), true);
                notice.announce(&*self.world.store, &view.subjects);
            }
            self.left_behind.insert(message);
        }
    }

    /// The one place that writes a status. Gives the time at which a health check will have held for too long.
    async fn report(&mut self, view: &View, run: &Run, plan: Option<&Plan>) -> Result<Option<Time>, String> {
        let (mut stalls_at, mut result) = (Vec::new(), Ok(()));
        let mut warned: BTreeSet<_> =
            view.subjects.iter().flat_map(|it| &it.status.warnings).map(|it| it.rule.clone()).collect();
        self.reworded.retain(|_, at| at.elapsed() < REWORDING);
        for subject in view.subjects.iter().filter(|subject| !subject.is_run()).take_while(|_| self.term.may_act()) {
            let report = status::of(subject, view, run, plan, self.world.observer.now());
            stalls_at.extend(report.stalls_at);
            if report.status == subject.status {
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
                    notices.for_each(|notice| notice.announce(&*self.world.store, &view.subjects));
                }
                Err(StoreError::NotFound(_)) => {}
                Err(error) => result = Err(format!("cannot write the status of {}: {error}", subject.id())),
            }
        }
        result.map(|()| stalls_at.into_iter().min())
    }

    async fn prune(&self, view: &View, run: &Run) {
        for &number in view.runs.range(..=run.number.saturating_sub(self.kept_runs)).take_while(|_| self.term.may_act())
        {
            if let Err(error) = self.world.store.delete_run(number).await {
                tracing::warn!(%error, number, "cannot delete an old UpgradeRun");
            }
        }
    }

    /// Lets calls that are under way get their replies into the journal, so that the next leader need not wonder.
    async fn wind_down(&mut self) {
        let awaits_reply =
            |entry: &Entry| matches!(entry.progress.phase, Phase::Installing | Phase::Rebooting | Phase::Patching);
        let settled = async {
            while let Ok(journal) = self.journal.lock().await {
                if !journal.run().in_flight.iter().any(awaits_reply) {
                    self.journal.superseded.cancel();
                    return;
                }
                drop(journal);
                self.journal.saved.notified().await;
            }
        };
        if !self.world.observing {
            timeout(SHUTDOWN, settled).await.ok();
        }
    }
}
