//! One decision, as a pure function: what the journal should say next, and which steps start.

mod backoff;
mod decision;
pub mod hooks;
pub mod recheck;
pub mod retries;
pub mod silences;
pub mod timers;
pub mod transitions;

pub use decision::Decision;

use self::retries::is_retried;
use super::model::notice::Notice;
use super::model::view::View;
use crate::api::time::Time;
use crate::api::{
    ClusterFacts, Fact, FailureReason, JournalEntry, Node, OfUpgrade, Progress, Run, RunPhase, StepInFlight, StepKind,
};
use crate::execute::Outcome;
use crate::facts::version_of;
use crate::plan::{self, Permit, Plan, Verdict};
use crate::policy::Program;

/// `ended` are the steps that have come to an end since the last decision.
pub fn decide(run: &Run, view: &View, ended: &[(StepInFlight, Outcome)], now: Time) -> Decision {
    let mut decision = Decision::new(run.clone());
    decision.needs_fresh.extend(ended.iter().map(|(step, _)| step.node.clone()));
    let resets = view.subjects.iter().flat_map(|subject| subject.resets.iter().cloned()).collect();
    for (step, outcome) in ended {
        decision.notices.extend(transitions::end(&mut decision.run, step, outcome, &resets, now));
    }
    timers::update(&mut decision.run, view, now);
    hooks::follow_job(&mut decision, view, &resets, now);
    let Some(program) = view.usable_program() else {
        hooks::start_due(&mut decision, view, None);
        silences::update(&mut decision, view, None, now);
        return decision;
    };
    clear_failures(&mut decision, view, program);

    let facts = ClusterFacts { run: transitions::facts(&decision.run, now), ..view.facts.clone() };
    let (plan, permits) = plan::next(program, &facts, now);
    hooks::start_due(&mut decision, view, Some(&plan));
    let permits = hooks::admit(&mut decision, view, program, &plan, permits);
    start(&mut decision, program, &plan, permits);
    silences::update(&mut decision, view, Some(&plan), now);
    end_run(&mut decision, program, &plan);
    Decision { plan: Some(plan), ..decision }
}

/// `None`: the node is planned anew.
pub fn after_retry(entry: &JournalEntry, node: &Node, program: &Program) -> Option<Progress> {
    let target = program.target(node, entry.step.kind);
    let is_wanted = target.is_some_and(|target| target == entry.target || target == entry.step.to);
    match !is_wanted && may_hide_an_install(entry, node) {
        true => entry.progress.retried_unwanted(),
        false => entry.progress.retried(may_have_arrived(entry, node, program)),
    }
}

/// Whether the node's next boot may start a version that the facts do not show.
fn may_hide_an_install(entry: &JournalEntry, node: &Node) -> bool {
    let JournalEntry { step, progress, .. } = entry;
    step.kind == StepKind::Talos && progress.may_boot_another() && node.talos.known() != Some(&step.to)
}

/// A node that is silent may come back on the new version, and would then count as up to date unseen.
fn may_have_arrived(entry: &JournalEntry, node: &Node, program: &Program) -> bool {
    let arrived = version_of(node, entry.step.kind).known().map_or(!came_back(entry), |now| *now == entry.step.to);
    arrived && program.target(node, entry.step.kind).as_ref() == Some(&entry.target)
}

/// Whether the step failed because the node booted its old version.
fn came_back(entry: &JournalEntry) -> bool {
    let reason = entry.progress.failure.as_ref().map(|failure| failure.reason);
    matches!(reason, Some(FailureReason::RolledBack | FailureReason::InstallUnconfirmed))
}

/// Whether the node has a new target, and the failure has left nothing that a person must look at.
pub fn is_superseded(entry: &JournalEntry, node: &Node, program: &Program) -> bool {
    let target = program.target(node, entry.step.kind);
    let booted = entry.progress.failure.as_ref().is_some_and(|failure| !failure.unbooted);
    let harmless = booted && !came_back(entry) && !may_hide_an_install(entry, node);
    harmless && node.ready == Fact::Known(true) && target.is_some_and(|target| target != entry.target)
}

/// What observe mode does in place of a decision. It asks for the dry run, so no permit is ever made.
pub fn dry_run(run: Run, view: &View, now: Time) -> Decision {
    let facts = ClusterFacts { run: transitions::facts(&run, now), ..view.facts.clone() };
    // os:reader cannot read a machine config, so a strict plan would always be Unknown.
    let options = plan::Options { now, strict: false, trace: None, max_facts_age: None };
    Decision { plan: view.usable_program().map(|program| plan::plan(program, &facts, &options)), ..Decision::new(run) }
}

fn clear_failures(decision: &mut Decision, view: &View, program: &Program) {
    for failed in decision.run.failed.clone() {
        let entry = &failed.entry;
        let node = view.facts.nodes.iter().find(|node| node.name == entry.step.node);
        if !is_retried(&failed, &view.subjects) && !node.is_some_and(|node| is_superseded(entry, node, program)) {
            continue;
        }
        let progress =
            node.and_then(|node| after_retry(entry, node, program)).filter(|_| is_retried(&failed, &view.subjects));
        if progress.is_some() && !hooks::admit_again(decision, view, entry) {
            continue;
        }
        decision.releases.extend((node.is_some() && progress.is_none()).then(|| entry.step.node.clone()));
        decision.needs_fresh.insert(entry.step.node.clone());
        decision.notices.push(Notice::Retried(entry.step.clone()));
        transitions::clear(&mut decision.run, &entry.step, progress);
        if let Some(upgrade) = program.find_upgrade(&entry.step.upgrade, entry.step.kind) {
            transitions::adopt_settings(&mut decision.run, &entry.step, &program.upgrades[upgrade].procedure);
        }
    }
}

fn start(decision: &mut Decision, program: &Program, plan: &Plan, permits: Vec<Permit>) {
    for permit in permits {
        let step = &permit.grant().step;
        let Some(upgrade) = program.find_upgrade(&step.upgrade, step.kind) else { continue };
        if !transitions::has_room(&decision.run) {
            break;
        }
        if !decision.run.is_open() {
            decision.begin_run(plan);
        }
        let upgrade = &program.upgrades[upgrade];
        decision.run.targets.insert(step.upgrade_id(), upgrade.target.to_string());
        transitions::start(&mut decision.run, permit.grant(), &upgrade.procedure, (&plan.id, &program.policy_hash));
        decision.needs_fresh.insert(step.node.clone());
        decision.notices.push(Notice::StepStarted(step.clone()));
        decision.permits.push(permit);
    }
}

fn end_run(decision: &mut Decision, program: &Program, plan: &Plan) {
    let run = &mut decision.run;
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
        Verdict::UpToDate | Verdict::Waiting if run.done > 0 && run.targets.iter().all(stands) => RunPhase::Succeeded,
        _ => RunPhase::Abandoned,
    };
    transitions::close(run, phase, plan.now);
    decision.notices.push(Notice::run_ended(run));
}
