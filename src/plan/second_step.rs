//! Whether the Kubelet step may follow a Talos step under the same cordon, once that is done.

use std::sync::Arc;

use super::context::{Purpose, Recheck};
use super::state::{self, OVERDUE, unmarked};
use super::{Options, Permit, Plan, whole};
use crate::api::{ClusterFacts, OpenPass, PastSteps, StepInFlight, StepKind, StepStart};
use crate::policy::Program;

/// Each takes a whole plan. The rest are planned with a drain of their own, so that every rule is still asked of them.
const MOST_ASKED: usize = 20;

/// It is asked as a drained step is: it keeps the slot, and the windows need only be open. But the limits are asked, since
/// a waiver may have run out. None if the node is gone.
pub(super) fn ask(
    program: &Program,
    mut facts: ClusterFacts,
    options: &Options,
    name: &str,
    pass: Option<&OpenPass>,
) -> Option<(Plan, Option<Permit>)> {
    facts.run.pass = pass.map(|pass| OpenPass { inputs: program.route_hash.clone(), ..pass.clone() });
    facts.nodes.iter_mut().filter(|node| node.name == name).for_each(|node| *node = unmarked(node).into());
    let cluster = state::cluster(&facts, options.now);
    let purpose = Purpose::Recheck(Recheck { node: cluster.find(name)?, drained: true, counted: false });
    let (plan, permits) = whole::run(program, &facts, options, cluster, purpose);
    let is_next = |permit: &Permit| permit.grant().step.node == name && permit.grant().step.kind == StepKind::Kubelet;
    Some((plan, permits.into_iter().find(is_next).map(Permit::already_drained)))
}

/// For a dry run: the facts without the second steps that the controller would refuse, which the plan then judges as it
/// does any step. None if there are none.
pub(super) fn without_refused(program: &Program, facts: &ClusterFacts, options: &Options) -> Option<ClusterFacts> {
    let firsts = facts.run.in_flight.iter().enumerate().filter(|(_, step)| step.then.is_some());
    let refused =
        firsts.enumerate().filter(|&(nth, (_, step))| nth >= MOST_ASKED || !follows(program, facts, options, step));
    let refused: Vec<_> = refused.map(|(_, (place, _))| place).collect();
    (!refused.is_empty()).then(|| {
        let mut facts = facts.clone();
        refused.into_iter().for_each(|place| facts.run.in_flight[place].then = None);
        facts
    })
}

/// Supposes that `first` ends on its estimate.
fn follows(program: &Program, facts: &ClusterFacts, options: &Options, first: &StepInFlight) -> bool {
    let StepInFlight { node: name, kind, goal, from, to, upgrade, started_at, .. } = first.clone();
    let mut cluster = state::cluster(facts, options.now);
    let Some(node) = cluster.find(&name) else { return false };
    cluster.recover(node);
    cluster.set_version(node, kind, to.clone());
    let mut after = facts.clone();
    after.nodes.iter_mut().filter(|it| it.name == name).for_each(|it| *it = Arc::clone(cluster.node(node)));
    after.run.in_flight.retain(|step| step.node != name);
    let starts = vec![StepStart { at: started_at, node: name.clone() }];
    after.run.started.push(PastSteps { kind, goal, from, target: to.clone(), to, upgrade, starts });
    let now = (started_at + program.estimate(kind)).max(options.now + OVERDUE);
    let options = Options { now, strict: options.strict, trace: None, max_facts_age: None };
    let asked = ask(program, after, &options, &name, facts.run.pass.as_ref());
    asked.and_then(|(_, permit)| permit).is_some_and(|permit| {
        let next = &permit.grant().step;
        first.then.as_ref().is_some_and(|then| (&then.to, &then.upgrade) == (&next.to, &next.upgrade))
    })
}
