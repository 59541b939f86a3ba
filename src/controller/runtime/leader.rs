//! What the holder of the Lease does: look, decide, write, act, report, and sleep until something changes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::error::{DecisionError, usable};
use super::journal::{Journal, JournalError};
use super::lease::{Leadership, Term};
use super::reporter::{Reporter, StatusNotWritten};
use super::steps::Steps;
use crate::api::Run;
use crate::api::time::Time;
use crate::controller::decide::{Decision, decide, dry_run, retries, timers, watch};
use crate::controller::model::basis::Basis;
use crate::controller::model::refresh::Refresh;
use crate::controller::model::view::View;
use crate::controller::ports::World;
use crate::execute;
use crate::plan::Plan;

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
        // A standby's webhook must follow these nodes again.
        world.observer.set_in_flight(BTreeSet::new());
    }
}

pub struct Leader<'a> {
    world: &'a World,
    term: &'a Term,
    journal: &'a Journal,
    steps: Steps,
    kept_runs: u32,
    failing_since: Option<Instant>,
    /// The first and the latest of the looks that have followed each other without a break.
    watching: Option<(Time, Time)>,
    /// The nodes that the last plan would start next, one for each step in flight.
    next_nodes: Vec<String>,
    /// Whether the nodes whose steps it took over have been read.
    has_read_resumed: bool,
    reporter: Reporter<'a>,
}

enum TurnError {
    Undecided(DecisionError),
    /// One status could not be written, which takes nothing from the others.
    Unreported(StatusNotWritten),
}

impl<'a> Leader<'a> {
    pub fn new(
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
            watching: None,
            next_nodes: Vec::new(),
            has_read_resumed: false,
            reporter: Reporter::new(world, term),
        }
    }

    async fn serve(&mut self) {
        loop {
            self.term.renewed().await;
            let began = Instant::now();
            let _watch = self.world.evaluator.watchdog.watch("the leader's loop", STUCK);
            let late = |_| Err(TurnError::Undecided(DecisionError::TimedOut(LONGEST_TURN)));
            let (pause, longest) = match timeout(LONGEST_TURN, self.reconcile()).await.unwrap_or_else(late) {
                Ok(wake) => {
                    self.failing_since = None;
                    tracing::debug!(event = "Decided", seconds = began.elapsed().as_secs_f64());
                    let due = wake.map(|wake| (wake - self.world.observer.now()).to_std().unwrap_or_default());
                    // However often a large cluster changes, planning takes at most half of the time.
                    (began.elapsed().clamp(SETTLE, SETTLE * 10), due.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP))
                }
                Err(trouble) => {
                    // What the last look saw may not have reached the journal.
                    self.watching.take_if(|_| matches!(trouble, TurnError::Undecided(_)));
                    let failing = self.failing_since.get_or_insert(began).elapsed();
                    match trouble {
                        _ if failing < PATIENCE => {}
                        TurnError::Unreported(cause) => tracing::warn!(%cause, "cannot report"),
                        TurnError::Undecided(cause) => {
                            tracing::warn!(%cause, "cannot decide");
                            let report = async {
                                let view = View { blind: Some(cause.to_string()), ..self.world.observer.view().await };
                                self.reporter.write_statuses(&view, &Run::default(), None).await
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
                let rested = Instant::now() + pause;
                tokio::select! {
                    biased;
                    () = observer.changed() => {}
                    () = journal.saved.notified() => {}
                }
                // A step often ends just after its Node has changed, and must not find a decision in the way.
                sleep_until(rested.max(Instant::now() + SETTLE)).await;
                // The decision will see what has come since.
                observer.changed().now_or_never();
                journal.saved.notified().now_or_never();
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
    #[tracing::instrument(name = "decision", skip_all)]
    async fn reconcile(&mut self) -> Result<Option<Time>, TurnError> {
        let decided = if self.world.observing { self.observe().await } else { self.commit().await };
        let (view, decision) = decided.map_err(TurnError::Undecided)?;
        let stalls_at = self.reporter.report(&view, &decision).await.map_err(TurnError::Unreported)?;
        let Decision { run, plan, .. } = decision;
        if !self.world.observing {
            self.prune(&view, &run).await;
        }

        let now = plan.as_ref().map_or_else(|| self.world.observer.now(), |plan| plan.now);
        let starts = plan.iter().flat_map(|plan| &plan.waves).filter_map(|wave| wave.start);
        let holds = plan.iter().flat_map(|plan| &plan.findings).filter_map(|finding| finding.until);
        let timers = run.rests.iter().filter_map(|timer| timers::until(timer, now));
        let waivers = view.program.iter().flat_map(|program| &program.clauses).flat_map(|clause| &clause.waivers);
        let holds = holds.chain(waivers.filter_map(|waiver| waiver.from));
        let timers = timers.chain(watch::next_look(&run, &view, now).filter(|_| !self.world.observing));
        Ok(starts.chain(holds).chain(timers).chain(stalls_at).filter(|&time| time > now).min())
    }

    /// The journal is read as it stands, and none of its steps or hooks is carried on.
    async fn observe(&self) -> Result<(View, Decision), DecisionError> {
        let World { observer, store, evaluator, .. } = self.world;
        let view = usable(observer.view().await)?;
        let stored = if view.runs.is_empty() { None } else { store.latest_run().await.map_err(JournalError::Read)? };
        let (run, now) = (stored.map(|(run, _)| run).unwrap_or_default(), observer.now());
        let work = move || {
            let decision = dry_run(run, &view, now);
            (view, decision)
        };
        Ok(evaluator.run("a decision", work).await)
    }

    /// A decision on the caches is enough if it changes nothing. Otherwise the affected objects are read again, and
    /// the decision is repeated on them before it is stored.
    pub async fn commit(&mut self) -> Result<(View, Decision), DecisionError> {
        let World { observer, executor, .. } = self.world;
        self.steps.follow(self.journal.lock().await?.run(), &[], None)?;
        self.read_resumed().await?;
        let ended = self.steps.ended.iter().map(|(step, _)| &step.node);
        // If the last plan is right about who follows them, one decision is enough.
        let likely = ended.chain(self.next_nodes.iter().take(self.steps.ended.len()));
        let mut fresh = Some(BTreeSet::from_iter(likely.cloned())).filter(|nodes| !nodes.is_empty());
        let mut runs = false;
        loop {
            let looked_at = observer.now();
            if let Some(nodes) = &fresh {
                observer.refresh(&Refresh { nodes: nodes.clone(), checkpoint: None, runs }).await?;
            }
            let mut view = usable(observer.view().await)?;
            view.external.watching_since = Some(self.look(observer.now()));
            let (view, before, mut decision) = self.decide(view).await?;
            let mut journal = self.journal.lock().await?;
            let Some(run) = journal.carry_over(&before, decision.run) else { continue };
            decision.run = run;
            let coming = decision.plan.iter().flat_map(Plan::steps).map(|step| &step.node);
            let coming = coming.filter(|node| decision.permits.iter().all(|it| it.grant().step.node != **node));
            self.next_nodes = coming.take(decision.run.in_flight.len()).cloned().collect();
            if decision.run == *journal.run() {
                return Ok((view, decision));
            }
            // Otherwise the compare-and-swap on the open run is all that bears on them.
            let has_failure = |run| retries::failures(run).next().is_some();
            let lacks_runs = !runs && (!before.is_open() || has_failure(&before) || has_failure(&decision.run));
            if lacks_runs || !fresh.as_ref().is_some_and(|fresh| fresh.is_superset(&decision.needs_fresh)) {
                runs |= lacks_runs;
                fresh.get_or_insert_default().extend(decision.needs_fresh);
                continue;
            }
            for node in &decision.releases {
                let Some(node) = executor.marked(node).await? else { continue };
                journal.confirm().await?;
                if !self.term.may_act() {
                    return Err(JournalError::LeaseLapsed.into());
                }
                executor.unmark(&node).await?;
            }
            if !decision.permits.is_empty() && observer.now() - looked_at > execute::CHECK_LIFE {
                return Err(DecisionError::StaleFacts);
            }
            journal.write(decision.run.clone()).await?;
            // Steps that start together were each judged without the later ones.
            let basis = || Basis { looked_at, view: view.clone(), run: journal.run().clone() };
            self.steps.follow(journal.run(), &decision.permits, (decision.permits.len() == 1).then(basis))?;
            return Ok((view, decision));
        }
    }

    /// A node in flight is not followed, and another leader may have changed its Talos since this replica last asked. If the
    /// step is Talos's own, the journal says what the node ran, and the node may be down.
    async fn read_resumed(&mut self) -> Result<(), DecisionError> {
        if self.has_read_resumed {
            return Ok(());
        }
        let journal = self.journal.lock().await?;
        let steps = journal.run().in_flight.iter().map(|entry| &entry.step);
        let nodes: BTreeSet<_> = steps.filter(|step| !step.kind.reboots()).map(|step| step.node.clone()).collect();
        drop(journal);
        if !nodes.is_empty() {
            self.world.observer.refresh(&Refresh { nodes, checkpoint: None, runs: false }).await?;
        }
        self.has_read_resumed = true;
        Ok(())
    }

    /// Since when this leader has been watching.
    fn look(&mut self, now: Time) -> Time {
        let unbroken = self.watching.filter(|&(_, last)| last <= now && now - last <= watch::LONGEST_GAP);
        self.watching.insert((unbroken.map_or(now, |(first, _)| first), now)).0
    }

    /// Also gives the journal that it was made on. That is not locked meanwhile, so steps can save their progress.
    async fn decide(&self, view: View) -> Result<(View, Run, Decision), DecisionError> {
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
            () = outdated => Err(DecisionError::DocumentsChanged { what: "decision" }),
        }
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
        let settled = async {
            while let Ok(journal) = self.journal.lock().await {
                if !journal.run().in_flight.iter().any(|entry| entry.progress.phase.awaits_reply()) {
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
