//! The past steps that limits count. They outlast their run, and the journal's list of the steps that ended.

use crate::api::time::Time;
use crate::api::{ClusterFacts, JournalEntry, PastSteps, Run, RunFacts, StepInFlight, StepStart};
use crate::plan;
use crate::policy::{LONGEST_LIMIT_PERIOD, Program};

/// So many are kept though no limit counts them, for one that is added or edited later.
const ALWAYS_KEPT: usize = 300;
/// Of the journal's 1.5 MB.
const MOST_BYTES: usize = 600_000;
/// What JSON takes beside the names, for one step and for each list of steps.
const BYTES_PER_START: usize = 45;
const BYTES_PER_LIST: usize = 130;

/// The step is done or has failed. Until then it counted as one in flight.
pub fn record(run: &mut Run, JournalEntry { step, target, .. }: &JournalEntry) {
    let StepInFlight { node, kind, goal, from, to, upgrade, started_at, .. } = step.clone();
    let starts = vec![StepStart { at: started_at, node }];
    let new = PastSteps { kind, goal, from, to, target: target.clone(), upgrade, starts };
    let is_alike = |it: &&mut PastSteps| {
        (it.kind, it.goal, &it.from, &it.to, &it.target, &it.upgrade)
            == (new.kind, new.goal, &new.from, &new.to, &new.target, &new.upgrade)
    };
    match run.started.iter_mut().find(is_alike) {
        Some(alike) => alike.starts.extend(new.starts),
        None => run.started.push(new),
    }
}

/// The step is in flight again.
pub fn forget(run: &mut Run, step: &StepInFlight) {
    retain(run, |start| start.at != step.started_at || start.node != step.node);
}

/// To forget a step that a limit counts would let another through, and to forget the reboot of a node with a wrong clock
/// would repeat it. So none starts while there is no room.
pub fn has_room(run: &Run) -> bool {
    let lists = run.started.iter().map(|steps| BYTES_PER_LIST + steps.upgrade.len());
    let nodes = starts(run).map(|start| &start.node).chain(run.reboots.keys());
    lists.chain(nodes.map(|node| BYTES_PER_START + node.len())).sum::<usize>() < MOST_BYTES
}

pub fn prune(run: &mut Run, program: &Program, facts: &ClusterFacts, now: Time) {
    retain(run, |start| start.at + LONGEST_LIMIT_PERIOD > now);
    let mut all: Vec<_> = starts(run).collect();
    all.sort_unstable();
    let Some(too_old) = all.into_iter().nth_back(ALWAYS_KEPT).cloned() else { return };
    let counted = if program.parts.limits.is_empty() {
        Default::default()
    } else {
        let past = RunFacts { started: run.started.clone(), ..RunFacts::default() };
        plan::counted_by_limits(program, &ClusterFacts { run: past, ..facts.clone() }, now)
    };
    retain(run, |start| *start > too_old || counted.contains(start));
}

fn starts(run: &Run) -> impl Iterator<Item = &StepStart> {
    run.started.iter().flat_map(|steps| &steps.starts)
}

fn retain(run: &mut Run, keeps: impl Fn(&StepStart) -> bool) {
    run.started.iter_mut().for_each(|steps| steps.starts.retain(&keeps));
    run.started.retain(|steps| !steps.starts.is_empty());
}
