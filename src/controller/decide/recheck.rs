//! What stands against a step in flight, by the journal and a view. Pure.

use super::{timers, transitions};
use crate::api::time::Time;
use crate::api::{Phase, Run};
use crate::controller::model::view::View;
use crate::execute::finding;
use crate::plan::{self, Checkpoint, Finding, Permit, PlanImages, Verdict};

pub fn objections(permit: &Permit, checkpoint: Checkpoint, mut run: Run, mut view: View, now: Time) -> Vec<Finding> {
    let step = &permit.grant().step;
    // The leader may not have seen the latest edit yet.
    timers::update(&mut run, &view, now);
    if checkpoint == Checkpoint::BeforeReboot {
        // Steps that wait here for one another would do so for ever, so the one with the earlier permit goes first.
        let later = run.in_flight.iter().position(|entry| entry.step == *step).map_or(0, |own| own + 1);
        run.in_flight.extract_if(later.., |entry| entry.progress.phase == Phase::Installed).for_each(drop);
    } else if view.external.tuppr.is_some() {
        return vec![finding("tuppr", step, "tuppr has an upgrade in progress, or may have.")];
    }
    view.facts.run = transitions::facts_in(&view, &run, now);
    match &view.program {
        Ok(program) => permit.recheck(checkpoint, program, &view.facts, now),
        Err(mistakes) => mistakes.iter().map(|mistake| finding(&mistake.document, step, &mistake.message)).collect(),
    }
}

/// `None` if there is no plan for the rest of the way.
pub fn plan_images(run: &Run, mut view: View, now: Time) -> Option<PlanImages> {
    view.facts.run = transitions::facts_in(&view, run, now);
    let program = view.program.as_ref().ok()?;
    let (plan, _) = plan::next(program, &view.facts, now);
    (!matches!(plan.verdict, Verdict::Denied | Verdict::Unknown))
        .then(|| plan::plan_images(program, &view.facts, &plan))
}

/// The part of a check that evaluates nothing.
pub fn unwanted(permit: &Permit, view: &View) -> Option<Finding> {
    permit.unwanted(view.program.as_ref().ok().filter(|_| view.blind.is_none())?, &view.facts)
}
