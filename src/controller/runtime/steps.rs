//! Keeps one task running for each step that the journal holds.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::error::DecisionError;
use super::host::{StepContext, StepHost};
use super::journal::Journal;
use super::lease::Term;
use crate::api::{Run, StepInFlight};
use crate::controller::decide::transitions;
use crate::controller::model::basis::Basis;
use crate::controller::ports::World;
use crate::execute::Outcome;
use crate::plan::Permit;

/// Dropping it drops every step, which the next holder of the Lease carries on from the journal.
pub struct Steps {
    shared: Arc<StepContext>,
    tasks: JoinSet<(StepInFlight, Outcome)>,
    /// By node. A step stays here until the journal lets it go.
    started: BTreeMap<String, (StepInFlight, AbortHandle)>,
    /// Outcomes that are not yet in the journal.
    pub ended: Vec<(StepInFlight, Outcome)>,
}

impl Steps {
    pub fn new(world: World, journal: Arc<Journal>, term: Term, stop: CancellationToken) -> Self {
        Self {
            shared: StepContext::new(world, journal, term, stop),
            tasks: JoinSet::new(),
            started: BTreeMap::new(),
            ended: Vec::new(),
        }
    }

    /// `run` must be stored. `permits` are those that it has just taken in; other steps are resumed. `basis` is for the first.
    pub fn follow(&mut self, run: &Run, permits: &[Permit], mut basis: Option<Basis>) -> Result<(), DecisionError> {
        let held: BTreeMap<_, _> = run.in_flight.iter().map(|entry| (&entry.step.node, &entry.step)).collect();
        let is_held = |step: &StepInFlight| held.get(&step.node) == Some(&step);
        self.ended.retain(|(step, _)| is_held(step));
        self.started.extract_if(.., |_, (step, _)| !is_held(step)).for_each(|(_, (_, task))| task.abort());
        self.shared.world.observer.set_in_flight(held.keys().map(|&node| node.clone()).collect());

        for entry in &run.in_flight {
            let step = entry.step.clone();
            if self.started.contains_key(&step.node) {
                continue;
            }
            let damaged = || DecisionError::DamagedJournal { run: run.name(), node: step.node.clone() };
            let (resumed, procedure) = transitions::resume(run, entry).ok_or_else(damaged)?;
            let new = permits.iter().find(|permit| permit.grant().step == step);
            let permit = new.cloned().unwrap_or(resumed);
            log(run, &permit, new.is_none());
            let host = Arc::new(StepHost::new(self.shared.clone(), step.clone(), new.and_then(|_| basis.take())));
            let executor = self.shared.world.executor.clone();
            let progress = entry.progress.clone();
            // It outlasts the decision that starts it.
            let span = tracing::info_span!(parent: None, "step", node = step.node, kind = %step.kind, to = %step.to);
            let work =
                async move { (permit.grant().step.clone(), executor.run(&permit, &procedure, progress, host).await) };
            let task = self.tasks.spawn(work.instrument(span));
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
        goal = step.goal.name(),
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
