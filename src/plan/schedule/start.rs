//! Starts steps, and writes down what started.

use std::sync::Arc;

use super::Schedule;
use super::base::eval;
use crate::api::time::Time;
use crate::api::{StepInFlight, StepKind};
use crate::plan::judge::Judgement;
use crate::plan::note::{Note, NoteText};
use crate::plan::passes::versions;
use crate::plan::stage::stage_id;
use crate::plan::state::RunningStep;
use crate::plan::{Effect, Grant, Moment, Permit, PlannedStep, Wave, room};

pub struct Started {
    step: PlannedStep,
    end: Time,
}

impl Schedule<'_> {
    pub(super) fn start(&mut self, index: usize, judgement: &Judgement) -> Option<Started> {
        self.waiting.remove(&index);
        let planned = self.planned(index)?;
        let mut notes = judgement.notes.clone();
        if let Ok(&gates) = self.lines.of(index).gates.as_ref() {
            notes.extend(self.timetable.waived(gates, &eval(self.cx, self.state, &self.steps_in_order[index].step)));
            self.record.zone = self.record.zone.or_else(|| self.timetable.zone(gates, self.cx.program));
        }
        notes.extend(judgement.cleared.iter().cloned());
        notes.extend(self.drain_warnings(index, &planned));
        self.report(index, &notes);
        self.trace(index, Moment::Started, &notes);
        if let Some((_, clauses)) =
            self.lines.of_mut(index).awaited.take().filter(|(opens, _)| *opens == self.state.clock)
        {
            self.awaited.extend(clauses);
        }
        if self.is_present() {
            let permit = self.permit(index, &planned, &notes);
            self.record.permits.extend(permit);
        }

        let queued = &self.steps_in_order[index];
        let (node, end) = (queued.step.node, self.state.clock + queued.step.step.duration);
        let upgrade = Some(queued.step.upgrade);
        let running_step = RunningStep {
            node,
            kind: planned.kind,
            goal: planned.goal,
            to: planned.to.clone(),
            upgrade,
            stage: queued.stage,
            real: false,
        };
        self.budgets.count_in_flight(self.state, &running_step, true);
        self.state.start(running_step, end);
        self.budgets.refresh(self.state, node);
        Some(Started { step: planned, end })
    }

    pub(super) fn skip(&mut self, index: usize, judgement: &Judgement) {
        self.waiting.remove(&index);
        self.report(index, judgement.with(Effect::Skip));
        self.trace(index, Moment::Skipped, judgement.with(Effect::Skip));
        self.state.skip(self.steps_in_order[index].step.node, self.pass.kind);
    }

    pub(super) fn close_wave(&mut self, started: Vec<Started>) {
        let Some(end) = started.iter().map(|started| started.end).max() else { return };
        let program = self.cx.program;
        self.record.waves.push(Wave {
            start: self.state.timed.then_some(self.state.clock),
            end: self.state.timed.then_some(end),
            pass: 0,
            stage: stage_id(program, self.steps_in_order[self.stage.start].stage),
            after: std::mem::take(&mut self.awaited).into_iter().map(|clause| program[clause].id.clone()).collect(),
            steps: started.into_iter().map(|started| started.step).collect(),
        });
    }

    fn planned(&self, index: usize) -> Option<PlannedStep> {
        let step = &self.steps_in_order[index].step;
        let (kind, (from, to)) = (step.step.kind, versions(step)?);
        Some(PlannedStep {
            kind,
            goal: step.step.goal,
            node: self.state.cluster.node(step.node).name.clone(),
            image: step.step.image.known().filter(|_| step.step.reboots()).cloned(),
            upgrade: step.step.upgrade.clone(),
            reboots: step.step.reboots(),
            drains: room::drains(self.cx, step),
            moves_followers: kind == StepKind::ControlPlane && self.state.moves_followers(step.node, &to),
            from,
            to,
        })
    }

    fn drain_warnings(&self, index: usize, planned: &PlannedStep) -> Vec<Note> {
        let (program, step) = (self.cx.program, &self.steps_in_order[index].step);
        let evicts = planned.drains && !program.upgrades[step.upgrade].procedure.disable_eviction;
        let blockers = self.state.cluster.node(step.node).drain_blockers.iter().filter(|_| evicts);
        let warnings = blockers.map(|blocker| {
            let (pod, budget) = (&blocker.pod, &blocker.budget);
            let obstacle = match blocker.overlapping.join(", ").as_str() {
                "" => format!("PodDisruptionBudget {budget} allows no eviction of {pod} at present"),
                others => format!(
                    "Kubernetes will not evict {pod}, which is under the PodDisruptionBudgets {budget}, {others}"
                ),
            };
            let message = format!("{obstacle}. Unless that changes, the drain will time out.");
            Note::new(program.planner.drain_blockers, Effect::Warn, message)
        });
        warnings.collect()
    }

    fn permit(&self, index: usize, planned: &PlannedStep, notes: &[Note]) -> Option<Permit> {
        let (program, queued) = (self.cx.program, &self.steps_in_order[index]);
        let step = &queued.step;
        let waivers = notes.iter().filter_map(|note| match &note.text {
            NoteText::Waived(message) => Some((program[note.clause].id.clone(), message.clone())),
            _ => None,
        });
        let cooldowns = self.state.cooldowns_after(self.cx, step.node).into_iter();
        let pass_images =
            self.record.permits.first().map_or_else(|| self.pass_images(), |first| first.grant().pass_images.clone());
        let node = self.state.cluster.node(step.node);
        let stays = node.is_control_plane() && planned.kind != StepKind::ControlPlane;
        let in_flight = StepInFlight {
            node: planned.node.clone(),
            kind: planned.kind,
            goal: planned.goal,
            from: planned.from.clone(),
            to: planned.to.clone(),
            followers_only: step.followers_only,
            api_server: node.api_server.known().filter(|_| stays).cloned(),
            upgrade: planned.upgrade.to_string(),
            stage: stage_id(program, queued.stage),
            started_at: self.state.clock,
        };
        Some(Permit::new(Grant {
            step: in_flight,
            target: step.step.target.known()?.clone(),
            image: planned.image.clone(),
            passes_kernel_args: planned.reboots && node.uses_kernel_args.known() == Some(&true),
            records_image: planned.reboots && crate::facts::image::is_chosen(node),
            drains: planned.drains,
            moves_followers: planned.moves_followers,
            approved: step.step.approved,
            waivers: waivers.collect(),
            pass: self.pass.clone(),
            pass_images,
            plan_images: None,
            soak: program.parts.stages.get(queued.stage).and_then(|stage| stage.soak),
            cooldowns: cooldowns
                .map(|(budget, time)| (program[program.parts.budgets[budget].clause].id.clone(), time))
                .collect(),
        }))
    }

    fn pass_images(&self) -> Arc<[(String, String)]> {
        let program = self.cx.program;
        let pulled = self.steps_in_order.iter().map(|queued| &queued.step).filter(|step| {
            let upgrade = &program.upgrades[step.upgrade];
            step.step.reboots() && upgrade.procedure.pre_pull && upgrade.suspension.is_none()
        });
        pulled
            .filter_map(|step| {
                Some((self.state.cluster.node(step.node).name.clone(), step.step.image.known()?.clone()))
            })
            .collect()
    }
}
