//! Keeps one task running for each step that the journal holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::{Notify, Semaphore};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use super::journal::Journal;
use super::lease::Term;
use super::ports::{Observer, World};
use super::transitions;
use crate::api::time::Time;
use crate::api::{Documents, Progress, Run, StepInFlight};
use crate::execute::{self, Check, Outcome, finding};
use crate::plan::{Checkpoint, Permit};
use crate::policy;

/// Each holds a copy of the facts.
const RECHECKS_AT_ONCE: usize = 8;

/// Dropping it drops every step, which the next holder of the Lease carries on from the journal.
pub struct Steps {
    world: World,
    journal: Arc<Journal>,
    term: Term,
    stop: CancellationToken,
    rechecks: Arc<Semaphore>,
    tasks: JoinSet<(StepInFlight, Outcome)>,
    /// By node. A step stays here until the journal lets it go.
    started: BTreeMap<String, (StepInFlight, AbortHandle)>,
    /// Outcomes that are not yet in the journal.
    pub ended: Vec<(StepInFlight, Outcome)>,
}

impl Steps {
    pub fn new(world: World, journal: Arc<Journal>, term: Term, stop: CancellationToken) -> Self {
        let rechecks = Arc::new(Semaphore::new(RECHECKS_AT_ONCE));
        Self {
            world,
            journal,
            term,
            stop,
            rechecks,
            tasks: JoinSet::new(),
            started: BTreeMap::new(),
            ended: Vec::new(),
        }
    }

    /// `run` must be stored. `permits` are those that it has just taken in; other steps are resumed.
    pub fn follow(&mut self, run: &Run, permits: &[Permit]) -> Result<(), String> {
        let held: BTreeMap<_, _> = run.in_flight.iter().map(|entry| (&entry.step.node, &entry.step)).collect();
        let is_held = |step: &StepInFlight| held.get(&step.node) == Some(&step);
        self.ended.retain(|(step, _)| is_held(step));
        self.started.extract_if(.., |_, (step, _)| !is_held(step)).for_each(|(_, (_, task))| task.abort());
        self.world.observer.set_in_flight(held.keys().map(|&node| node.clone()).collect());

        for entry in &run.in_flight {
            let step = entry.step.clone();
            if self.started.contains_key(&step.node) {
                continue;
            }
            let damaged = || format!("UpgradeRun {} lacks the pass or the procedure of {}", run.name(), step.node);
            let (resumed, procedure) = transitions::resume(run, entry).ok_or_else(damaged)?;
            let new = permits.iter().find(|permit| permit.grant().step == step);
            let permit = new.cloned().unwrap_or(resumed);
            log(run, &permit, new.is_none());
            let host = Arc::new(Host {
                step: step.clone(),
                journal: self.journal.clone(),
                observer: self.world.observer.clone(),
                term: self.term.clone(),
                stop: self.stop.clone(),
                rechecks: self.rechecks.clone(),
                node_changed: self.world.observer.follow(&step.node),
            });
            let ports =
                execute::Ports { host, kubernetes: self.world.kubernetes.clone(), talos: self.world.talos.clone() };
            let progress = entry.progress.clone();
            let task = self.tasks.spawn(async move {
                (permit.grant().step.clone(), execute::run(&permit, &procedure, progress, &ports).await)
            });
            self.started.insert(step.node.clone(), (step, task));
        }
        Ok(())
    }

    /// Resolves when `ended` has grown.
    pub async fn next_end(&mut self) {
        let before = self.ended.len();
        loop {
            let joined = match self.tasks.try_join_next() {
                Some(joined) => Some(joined),
                None if self.ended.len() > before => return,
                None => self.tasks.join_next().await,
            };
            match joined {
                Some(Ok(end)) => self.ended.push(end),
                // A step that nobody carries on would hold its slot for ever. A restart resumes it.
                Some(Err(error)) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Some(Err(_)) => {}
                None => std::future::pending().await,
            }
        }
    }
}

fn log(run: &Run, permit: &Permit, resumed: bool) {
    let grant = permit.grant();
    let (step, pass) = (&grant.step, run.passes.last());
    let waivers: Vec<_> = grant.waivers.iter().map(|(id, _)| id.as_str()).collect();
    tracing::info!(
        event = if resumed { "PermitResumed" } else { "Permit" },
        run = run.name(),
        plan = pass.map(|pass| &pass.plan),
        policies = pass.map(|pass| &pass.policies),
        upgrade = step.upgrade,
        node = step.node,
        kind = %step.kind,
        from = %step.from,
        to = %step.to,
        image = grant.image,
        approved = grant.approved,
        waivers = waivers.join(","),
        "{} may move to {}",
        step.node,
        step.to,
    );
}

/// The controller, as one step sees it.
struct Host {
    step: StepInFlight,
    journal: Arc<Journal>,
    observer: Arc<dyn Observer>,
    term: Term,
    stop: CancellationToken,
    rechecks: Arc<Semaphore>,
    node_changed: Arc<Notify>,
}

#[tonic::async_trait]
impl execute::Host for Host {
    async fn save(&self, progress: &Progress) -> Result<(), String> {
        self.journal.save(&self.step, progress).await
    }

    async fn recheck(&self, permit: &Permit, checkpoint: Checkpoint) -> Result<Check, String> {
        let _turn = self.rechecks.acquire().await;
        let at = self.now();
        // That one is asked often and can only stop the step, so the caches will do.
        if checkpoint != Checkpoint::DuringDrain {
            self.observer.refresh(&BTreeSet::from([self.step.node.clone()])).await?;
        }
        let run = transitions::facts(self.journal.lock().await?.run(), self.now());
        let mut view = self.observer.view().await;
        view.blind.map_or(Ok(()), Err)?;
        view.facts.run = run;
        let program = match view.program {
            Ok(program) => program,
            // The node is installed, and only a built-in rule is asked.
            Err(_) if checkpoint == Checkpoint::BeforeReboot => {
                policy::compile(&Documents::default()).0.ok_or("the built-in rules do not compile")?.into()
            }
            Err(mistakes) => {
                let findings = mistakes.iter().map(|it| finding(&it.document, &self.step, &it.message)).collect();
                return Ok(Check { findings, at });
            }
        };
        Ok(Check {
            findings: permit.recheck(checkpoint, &program, &view.facts, self.now()).err().unwrap_or_default(),
            at,
        })
    }

    async fn may_act(&self) {
        self.term.renewed().await;
        if self.journal.superseded.is_cancelled() {
            std::future::pending().await
        }
    }

    fn is_stopping(&self) -> bool {
        self.stop.is_cancelled()
    }

    fn now(&self) -> Time {
        self.observer.now()
    }

    async fn changed(&self) {
        self.node_changed.notified().await;
    }
}
