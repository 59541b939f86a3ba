//! The controller, as one step sees it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use super::error::{DecisionError, usable};
use super::journal::Journal;
use super::lease::Term;
use crate::api::time::Time;
use crate::api::{Progress, StepInFlight};
use crate::controller::decide::recheck;
use crate::controller::model::basis::Basis;
use crate::controller::model::refresh::Refresh;
use crate::controller::model::view::{ProgramOrMistakes, View};
use crate::controller::ports::World;
use crate::execute::{self, Check, HostError};
use crate::plan::{Checkpoint, Finding, Permit, PlanImages};
use crate::policy::ProtectedPods;

/// Each holds a copy of the facts.
const RECHECKS_AT_ONCE: usize = 8;
const SLOW_CHECK: chrono::TimeDelta = chrono::TimeDelta::seconds(1);
/// A view costs more in a larger cluster, so drains share what one has shown of the documents for so long.
const DOCUMENTS_LIFE: chrono::TimeDelta = chrono::TimeDelta::seconds(1);
const SUSPENSION_POLL: Duration = Duration::from_secs(1);

/// What the steps of one term share.
pub struct StepContext {
    pub world: World,
    journal: Arc<Journal>,
    term: Term,
    stop: CancellationToken,
    rechecks: Semaphore,
    /// Drains that wait ask often. However many there are, they keep one core busy at most.
    drain_checks: Semaphore,
    /// The same for the views of steps whose check is slow to come.
    polls: Semaphore,
    /// The documents as a step last saw them, and when it looked.
    documents: Mutex<Option<(Time, ProgramOrMistakes)>>,
}

pub struct StepHost {
    step: StepInFlight,
    shared: Arc<StepContext>,
    node_changed: Arc<Notify>,
    /// Until the first check before the cordon.
    basis: Mutex<Option<Basis>>,
}

impl StepContext {
    pub fn new(world: World, journal: Arc<Journal>, term: Term, stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            world,
            journal,
            term,
            stop,
            rechecks: Semaphore::new(RECHECKS_AT_ONCE),
            drain_checks: Semaphore::new(1),
            polls: Semaphore::new(1),
            documents: Mutex::default(),
        })
    }

    async fn view(&self) -> Result<View, DecisionError> {
        let at = self.world.observer.now();
        let view = usable(self.world.observer.view().await)?;
        let mut latest = self.documents.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.as_ref().is_none_or(|(seen_at, _)| *seen_at <= at || *seen_at > self.world.observer.now()) {
            *latest = Some((at, view.program.clone()));
        }
        Ok(view)
    }

    async fn documents(&self) -> Result<ProgramOrMistakes, DecisionError> {
        let recent = || {
            let latest = self.documents.lock().unwrap_or_else(PoisonError::into_inner).clone();
            latest.filter(|(seen_at, _)| (self.world.observer.now() - *seen_at).abs() < DOCUMENTS_LIFE)
        };
        if let Some((_, program)) = recent() {
            return Ok(program);
        }
        let _turn = self.polls.acquire().await;
        match recent() {
            Some((_, program)) => Ok(program),
            None => Ok(self.view().await?.program),
        }
    }
}

impl StepHost {
    pub fn new(shared: Arc<StepContext>, step: StepInFlight, basis: Option<Basis>) -> Self {
        Self { node_changed: shared.world.observer.follow(&step.node), shared, step, basis: Mutex::new(basis) }
    }

    /// When the permit's facts were read, if that was just now and they still stand. So it is when nothing had to be pulled.
    async fn permit_stands(&self) -> Result<Option<Time>, DecisionError> {
        let basis = self.basis.lock().unwrap_or_else(PoisonError::into_inner).take();
        let observer = &self.shared.world.observer;
        let Some(basis) = basis.filter(|basis| basis.is_recent(observer.now())) else { return Ok(None) };
        let view = self.shared.view().await?;
        let is_unchanged = basis.is_unchanged(&view, self.shared.journal.lock().await?.run());
        Ok((is_unchanged && basis.is_recent(observer.now())).then_some(basis.looked_at))
    }

    async fn check(&self, permit: &Permit, checkpoint: Checkpoint) -> Result<Check, DecisionError> {
        if checkpoint == Checkpoint::BeforeCordon
            && let Some(at) = self.permit_stands().await?
        {
            return Ok(Check { findings: Vec::new(), at });
        }
        // A drain asks often, and the caches will do to let it go on. They may lack its own node, as after a restart.
        if checkpoint == Checkpoint::DuringDrain {
            let cached = self.ask_planner(permit, checkpoint, true).await?;
            if cached.findings.is_empty() {
                return Ok(cached);
            }
        }
        self.ask_planner(permit, checkpoint, false).await
    }

    async fn ask_planner(
        &self,
        permit: &Permit,
        checkpoint: Checkpoint,
        is_cached: bool,
    ) -> Result<Check, DecisionError> {
        let StepContext { world: World { observer, evaluator, .. }, journal, rechecks, drain_checks, .. } =
            &*self.shared;
        let _turn = if is_cached { drain_checks } else { rechecks }.acquire().await;
        let at = observer.now();
        if !is_cached {
            observer
                .refresh(&Refresh { nodes: [self.step.node.clone()].into(), checkpoint: Some(checkpoint), runs: false })
                .await?;
        }
        let run = journal.lock().await?.run().clone();
        let view = self.shared.view().await?;
        let (permit, program, now) = (permit.clone(), view.program.clone(), observer.now());
        let findings =
            evaluator.run("a step's check", move || recheck::objections(&permit, checkpoint, run, view, now)).await;
        if observer.now() - now > SLOW_CHECK && !observer.view().await.still_has(&program) {
            return Err(DecisionError::DocumentsChanged { what: "check" });
        }
        Ok(Check { findings, at })
    }

    async fn images(&self) -> Result<Option<PlanImages>, DecisionError> {
        let StepContext { world: World { observer, evaluator, .. }, journal, rechecks, .. } = &*self.shared;
        let _turn = rechecks.acquire().await;
        let run = journal.lock().await?.run().clone();
        let (view, now) = (usable(observer.view().await)?, observer.now());
        Ok(evaluator.run("a step's images", move || recheck::plan_images(&run, view, now)).await)
    }

    /// Resolves once the step's upgrade is suspended or gone, or has another target.
    async fn called_off(&self, permit: &Permit) -> Finding {
        loop {
            tokio::time::sleep(SUSPENSION_POLL).await;
            let _turn = self.shared.polls.acquire().await;
            if let Some(finding) = recheck::unwanted(permit, &self.shared.world.observer.view().await) {
                return finding;
            }
        }
    }
}

#[tonic::async_trait]
impl execute::Host for StepHost {
    async fn save(&self, progress: &Progress) -> Result<(), HostError> {
        self.shared.journal.save(&self.step, progress).await.map_err(|error| HostError::Journal(error.into()))
    }

    async fn confirm_journal(&self, progress: &Progress) -> Result<(), HostError> {
        let journal = &self.shared.journal;
        journal.confirm(journal.save(&self.step, progress)).await.map_err(|error| HostError::Journal(error.into()))
    }

    async fn recheck(&self, permit: &Permit, checkpoint: Checkpoint) -> Result<Check, HostError> {
        // Neither a slow rule nor a queue of other steps may keep a person from lifting a cordon.
        tokio::select! {
            biased;
            check = self.check(permit, checkpoint) => check.map_err(|error| HostError::Facts(error.into())),
            finding = self.called_off(permit), if checkpoint != Checkpoint::BeforeReboot => {
                Ok(Check { findings: vec![finding], at: self.now() })
            }
        }
    }

    async fn plan_images(&self, _: &Permit) -> Result<Option<PlanImages>, HostError> {
        self.images().await.map_err(|error| HostError::Facts(error.into()))
    }

    async fn protected_pods(&self) -> Result<Vec<ProtectedPods>, HostError> {
        let program = self.shared.documents().await.map_err(|error| HostError::Facts(error.into()))?;
        Ok(program.map_err(|_| HostError::Documents)?.parts.protected_pods.clone())
    }

    async fn may_act(&self) {
        self.shared.term.renewed().await;
        if self.shared.journal.superseded.is_cancelled() {
            std::future::pending().await
        }
    }

    fn is_stopping(&self) -> bool {
        self.shared.stop.is_cancelled()
    }

    fn now(&self) -> Time {
        self.shared.world.observer.now()
    }

    async fn changed(&self) {
        self.node_changed.notified().await;
    }
}
