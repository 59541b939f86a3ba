//! Which steps of a stage a `require` holds: the stage's own, or that of a stage which is still soaking.

use super::base::Schedule;
use crate::api::ClusterFacts;
use crate::plan::Effect;
use crate::plan::context::Context;
use crate::plan::note::{Note, add_a_waiver, one_line};
use crate::plan::soak::Soaking;
use crate::plan::watch::{self, StageAnswer};
use crate::policy::Stage;
use crate::policy::cel::EvalError;

impl Schedule<'_> {
    /// Only a stage that is due is asked. Of a later one, what is so now says nothing.
    pub(super) fn ask_requires(&mut self, stage: usize) {
        let (cx, is_due) = (self.cx, self.is_present());
        let stages = &cx.program.parts.stages;
        let own = stages.get(stage).filter(|_| is_due || cx.is_dry_run()).and_then(|stage| note(cx, stage));
        for queued in self.steps_in_order[self.stage.clone()].iter_mut().filter(|it| !it.step.step.is_rollback()) {
            queued.step.stage_notes.extend(own.clone());
        }
        let is_open = |paused, until| is_due && (paused || (cx.is_dry_run() && until > cx.options.now));
        for soak in cx.facts.run.soaks.iter().filter(|soak| is_open(soak.paused, soak.until)) {
            let Some(stage) = stages.iter().position(|it| cx.program[it.clause].id == soak.stage) else { continue };
            let Some(note) = note(cx, &stages[stage]) else { continue };
            let soaking = Soaking { stage, of: soak.of.clone() };
            for queued in self.steps_in_order[self.stage.clone()].iter_mut().filter(|it| soaking.holds(&it.step.step)) {
                queued.step.stage_notes.push(note.clone());
            }
            // The note holds in place of the soak, whose end is not known.
            self.soaks.retain(|(other, _)| *other != soaking || note.effect == Effect::Deferred);
        }
    }
}

/// None if the stage has no objection.
fn note(cx: &Context<'_>, stage: &Stage) -> Option<Note> {
    let source = one_line(stage.require.as_ref()?.source());
    // A drain can change objects and metrics, and move Prometheus itself.
    let nothing = ClusterFacts::default();
    let outside = if cx.is_after_drain() { &nothing } else { cx.facts };
    let answer = watch::ask(cx.program, cx.facts, outside, stage, cx.options.now);
    if cx.is_dry_run() {
        let assumed = format!("The plan assumes that `{source}` will hold until the stage is done and has soaked.");
        let deferred = |today: &str| Note::new(stage.clause, Effect::Deferred, format!("{assumed}{today}"));
        return Some(match answer {
            StageAnswer::False { seen, .. } => deferred(" On these facts it is false.").saw(seen),
            StageAnswer::Holds | StageAnswer::Unknown(EvalError::Absent { .. }) => deferred(""),
            StageAnswer::Unknown(failure) => deferred(&format!(" On these facts it has no value: {failure}")),
        });
    }
    match answer {
        StageAnswer::Holds => None,
        StageAnswer::Unknown(_) if cx.is_after_drain() => None,
        StageAnswer::Unknown(failure) => Some(Note::unknown(stage.clause, &failure)),
        StageAnswer::False { seen, .. } => {
            let soak = if stage.soak.is_some() { " Its soak then counts from the start." } else { "" };
            let waiver = add_a_waiver(cx.program, stage.clause);
            let message = format!("The stage waits until `{source}` is true.{soak} To go sooner, {waiver}.");
            Some(Note::new(stage.clause, Effect::Wait, message).saw(seen))
        }
    }
}
