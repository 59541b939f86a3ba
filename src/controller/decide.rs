//! One decision, as a pure function: what the journal should say next, and which steps start.

use std::collections::BTreeSet;

use super::notice::Notice;
use super::ports::View;
use super::retries::is_retried;
use super::{rests, transitions};
use crate::api::time::Time;
use crate::api::{Entry, Fact, FailureReason, Node, OfUpgrade, Run, RunPhase, StepInFlight};
use crate::execute::Outcome;
use crate::facts::version_of;
use crate::plan::{self, Permit, Plan, Verdict};
use crate::policy::Program;

pub struct Decision {
    /// None of the rest may be acted on until this is stored.
    pub run: Run,
    /// None while the documents or the credential hold everything.
    pub plan: Option<Plan>,
    pub permits: Vec<Permit>,
    /// Nodes whose failure is cleared. Our marks come off them before the journal forgets them.
    pub releases: Vec<String>,
    pub notices: Vec<Notice>,
    /// The nodes that the changes to the journal rest on, which the view must have fresh.
    pub rests_on: BTreeSet<String>,
}

/// `ended` are the steps that have come to an end since the last decision.
pub fn decide(run: &Run, view: &View, ended: &[(StepInFlight, Outcome)], now: Time) -> Decision {
    let mut decision = Decision {
        run: run.clone(),
        plan: None,
        permits: Vec::new(),
        releases: Vec::new(),
        notices: Vec::new(),
        rests_on: ended.iter().map(|(step, _)| step.node.clone()).collect(),
    };
    let resets = view.subjects.iter().flat_map(|subject| subject.resets.iter().cloned()).collect();
    for (step, outcome) in ended {
        decision.notices.extend(transitions::end(&mut decision.run, step, outcome, &resets, now));
    }
    rests::tend(&mut decision.run, view, now);
    decision.follow_job(view, &resets, now);
    let usable = view.program.as_ref().ok().filter(|it| view.no_credential.is_none() || it.upgrades.is_empty());
    let Some(program) = usable else {
        decision.turn_hooks(view, None);
        decision.tend_silences(view, None, now);
        return decision;
    };
    decision.clear_failures(view, program);

    let mut facts = view.facts.clone();
    facts.run = transitions::facts(&decision.run, now);
    let (plan, permits) = plan::next(program, &facts, now);
    decision.turn_hooks(view, Some(&plan));
    let permits = decision.admit(view, program, &plan, permits);
    decision.start(program, &plan, permits);
    decision.tend_silences(view, Some(&plan), now);
    decision.end_run(program, &plan);
    Decision { plan: Some(plan), ..decision }
}

impl Decision {
    fn clear_failures(&mut self, view: &View, program: &Program) {
        for failed in self.run.failed.clone() {
            let entry = &failed.entry;
            let node = view.facts.nodes.iter().find(|node| node.name == entry.step.node);
            if !is_retried(&failed, &view.subjects) && !node.is_some_and(|node| is_superseded(entry, node, program)) {
                continue;
            }
            let progress = node
                .and_then(|node| entry.progress.retried(may_have_arrived(entry, node, program)))
                .filter(|_| is_retried(&failed, &view.subjects));
            if progress.is_some() && !self.admit_again(view, entry) {
                continue;
            }
            self.releases.extend((node.is_some() && progress.is_none()).then(|| entry.step.node.clone()));
            self.rests_on.insert(entry.step.node.clone());
            self.notices.push(Notice::Retried(entry.step.clone()));
            transitions::clear(&mut self.run, &entry.step, progress);
            if let Some(upgrade) = program.find_upgrade(&entry.step.upgrade, entry.step.kind) {
                transitions::adopt_settings(&mut self.run, &entry.step, &program.upgrades[upgrade].procedure);
            }
        }
    }

    fn start(&mut self, program: &Program, plan: &Plan, permits: Vec<Permit>) {
        for permit in permits {
            let step = &permit.grant().step;
            let Some(upgrade) = program.find_upgrade(&step.upgrade, step.kind) else { continue };
            if !transitions::has_room(&self.run) {
                break;
            }
            if !self.run.is_open() {
                self.begin_run(plan);
            }
            let upgrade = &program.upgrades[upgrade];
            self.run.targets.insert(step.upgrade_id(), upgrade.target.to_string());
            transitions::start(&mut self.run, permit.grant(), &upgrade.procedure, (&plan.id, &program.policy_hash));
            self.rests_on.insert(step.node.clone());
            self.notices.push(Notice::StepStarted(step.clone()));
            self.permits.push(permit);
        }
    }

    pub(super) fn begin_run(&mut self, plan: &Plan) {
        transitions::begin(&mut self.run, &plan.id, plan.now);
        self.run.etcd_leader = plan.etcd_leader.clone();
        let upgrades: BTreeSet<_> = plan.steps().map(OfUpgrade::upgrade_id).collect();
        self.notices.push(Notice::RunStarted {
            run: self.run.name(),
            plan: plan.id.clone(),
            steps: plan.steps().count(),
            upgrades: upgrades.into_iter().collect(),
        });
    }

    fn end_run(&mut self, program: &Program, plan: &Plan) {
        let run = &mut self.run;
        if !run.is_open()
            || run.hooks.is_busy()
            || !run.in_flight.is_empty()
            || !run.failed.is_empty()
            || !plan.waves.is_empty()
        {
            return;
        }
        // An upgrade may have been renamed, or given a target that its nodes already had.
        let stands = |(id, target): (&String, &String)| {
            program.upgrades.iter().any(|it| match id.strip_prefix(it.kind()).and_then(|name| name.strip_prefix('/')) {
                Some(name) => *it.name == *name || it.target.to_string() == *target,
                None => false,
            })
        };
        let phase = match plan.verdict {
            Verdict::Denied | Verdict::Unknown => return,
            Verdict::UpToDate | Verdict::Waiting if run.done > 0 && run.targets.iter().all(stands) => {
                RunPhase::Succeeded
            }
            _ => RunPhase::Abandoned,
        };
        transitions::close(run, phase, plan.now);
        self.notices.push(Notice::run_ended(run));
    }
}

/// A node that is silent may come back on the new version, and would then count as up to date unseen.
fn may_have_arrived(entry: &Entry, node: &Node, program: &Program) -> bool {
    let arrived = version_of(node, entry.step.kind).known().map_or(!came_back(entry), |now| *now == entry.step.to);
    arrived && program.target(node, entry.step.kind).as_ref() == Some(&entry.target)
}

/// Whether the step failed because the node booted its old version.
fn came_back(entry: &Entry) -> bool {
    let reason = entry.progress.failure.as_ref().map(|failure| failure.reason);
    matches!(reason, Some(FailureReason::RolledBack | FailureReason::InstallUnconfirmed))
}

/// Whether the node has a new target, and the failure has left nothing that a person must look at.
fn is_superseded(entry: &Entry, node: &Node, program: &Program) -> bool {
    let target = program.target(node, entry.step.kind);
    let harmless = entry.progress.failure.as_ref().is_some_and(|failure| !failure.unbooted) && !came_back(entry);
    harmless && node.ready == Fact::Known(true) && target.is_some_and(|target| target != entry.target)
}
