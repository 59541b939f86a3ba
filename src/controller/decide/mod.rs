//! One decision, as a pure function: what the journal should say next, and which steps start.

mod backoff;
mod decision;
mod failed;
pub mod hooks;
pub mod recheck;
pub mod retries;
mod second_half;
pub mod silences;
pub mod started;
pub mod timers;
pub mod transitions;
pub mod watch;

pub use decision::Decision;

use self::failed::{after_retry, is_superseded};
use self::retries::is_retried;
use super::model::notice::Notice;
use super::model::view::View;
use crate::api::time::Time;
use crate::api::{ClusterFacts, Run, RunPhase, StepInFlight};
use crate::execute::Outcome;
use crate::plan::{self, Permit, Plan, Verdict};
use crate::policy::Program;

/// `ended` are the steps that have come to an end since the last decision.
pub fn decide(run: &Run, view: &View, ended: &[(StepInFlight, Outcome)], now: Time) -> Decision {
    let mut decision = Decision::new(run.clone());
    decision.needs_fresh.extend(ended.iter().map(|(step, _)| step.node.clone()));
    let resets = view.subjects.iter().flat_map(|subject| subject.resets.iter().cloned()).collect();
    let first_halves: Vec<_> =
        ended.iter().filter_map(|(step, outcome)| second_half::awaited(run, step, outcome)).collect();
    for (step, outcome) in ended {
        decision.notices.extend(transitions::end(&mut decision.run, step, outcome, &resets, now));
    }
    timers::update(&mut decision.run, view, now);
    watch::update(&mut decision, view, now);
    transitions::forget_reboots(&mut decision.run, &view.facts, now);
    first_halves.iter().for_each(|first| second_half::start(&mut decision, view, first, now));
    hooks::follow_job(&mut decision, view, &resets, now);
    let Some(program) = view.usable_program() else {
        hooks::start_due(&mut decision, view, None);
        silences::update(&mut decision, view, None, now);
        return decision;
    };
    clear_failures(&mut decision, view, program);
    if !ended.is_empty() || !started::has_room(&decision.run) {
        started::prune(&mut decision.run, program, &view.facts, now);
    }

    let facts = ClusterFacts { run: transitions::facts_in(view, &decision.run, now), ..view.facts.clone() };
    let (plan, permits) = plan::next(program, &facts, now);
    watch::between_steps(&mut decision, view, program, &plan);
    hooks::start_due(&mut decision, view, Some(&plan));
    let permits = hooks::admit(&mut decision, view, program, &plan, permits);
    start(&mut decision, program, &plan, permits);
    silences::update(&mut decision, view, Some(&plan), now);
    if !watch::keeps_open(&decision.run, view, program) {
        end_run(&mut decision, program, &plan);
    }
    Decision { plan: Some(plan), ..decision }
}

/// What observe mode does in place of a decision. It asks for the dry run, which gives no permit.
pub fn dry_run(run: Run, view: &View, now: Time) -> Decision {
    let facts = ClusterFacts { run: transitions::facts_in(view, &run, now), ..view.facts.clone() };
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
        decision.start_step(permit, &program.upgrades[upgrade], (&plan.id, &program.policy_hash));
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
