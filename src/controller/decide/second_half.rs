//! The Kubelet step that follows a Talos step under the same cordon. One write of the journal ends the first and starts
//! the second, so no other step can take the slot, and no restart can come between them.

use super::decision::Decision;
use super::{hooks, transitions};
use crate::api::kubernetes::UPGRADING_LABEL;
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, OfUpgrade, Run, StepInFlight};
use crate::controller::model::notice::{Notice, sentences};
use crate::controller::model::view::View;
use crate::execute::Outcome;
use crate::plan::Permit;

/// The permit of a step that is done, and has left its node cordoned for the next.
pub fn awaited(run: &Run, step: &StepInFlight, outcome: &Outcome) -> Option<Permit> {
    step.then.as_ref().filter(|_| matches!(outcome, Outcome::Done))?;
    transitions::resume(run, run.in_flight.iter().find(|entry| entry.step == *step)?).map(|(permit, _)| permit)
}

/// If the step may not start, the node is handed back, and takes it later under a drain of its own.
pub fn start(decision: &mut Decision, view: &View, first: &Permit, now: Time) {
    let step = &first.grant().step;
    let mut why = Vec::new();
    if let Some(program) =
        view.usable_program().filter(|_| is_still_drained(view, first) && !hooks::is_held(decision, view))
    {
        let facts = ClusterFacts { run: transitions::facts_in(view, &decision.run, now), ..view.facts.clone() };
        match first.next_under_cordon(program, &facts, now) {
            Ok(permit) => {
                let next = &permit.grant().step;
                // Another upgrade's pre hooks have not run.
                let is_as_planned = step.then.as_ref().is_some_and(|then| then.upgrade == next.upgrade);
                if let Some(upgrade) = program.find_upgrade(&next.upgrade, next.kind).filter(|_| is_as_planned) {
                    let plan = decision.run.plan.clone();
                    return decision.start_step(permit, &program.upgrades[upgrade], (&plan, &program.policy_hash));
                }
            }
            Err(findings) => {
                why.extend(findings.iter().map(|finding| format!("{}: {}", finding.rule, finding.message)))
            }
        }
    }
    decision.releases.push(step.node.clone());
    let what = format!("{} is uncordoned without its Kubelet step, which will drain it again.", step.node);
    let upgrade = step.then.as_ref().map(OfUpgrade::upgrade_id).unwrap_or_default();
    decision.notices.push(Notice::remark(&upgrade, "DrainNotShared", sentences([what].into_iter().chain(why)), true));
}

/// A step can be done without its cordon, as after a retry or an upgrade by hand. A new drain needs every check.
fn is_still_drained(view: &View, first: &Permit) -> bool {
    let grant = first.grant();
    view.facts.nodes.iter().find(|node| node.name == grant.step.node).is_some_and(|node| {
        node.labels.get(UPGRADING_LABEL).is_some() && (!grant.drains || node.cordoned == Fact::Known(true))
    })
}
