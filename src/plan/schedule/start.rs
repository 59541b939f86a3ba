//! Starts steps, and writes down what started.

use std::sync::Arc;

use super::Schedule;
use super::base::eval;
use crate::api::time::Time;
use crate::api::{NextStep, StepInFlight, StepKind};
use crate::plan::judge::Judgement;
use crate::plan::note::{Note, NoteText};
use crate::plan::pending::{PendingStep, versions};
use crate::plan::stage::stage_id;
use crate::plan::state::RunningStep;
use crate::plan::{Effect, Grant, Moment, Permit, PlannedStep, Wave, room};

impl Schedule<'_> {
    pub(super) fn start(&mut self, index: usize, judgement: Judgement) -> Option<PlannedStep> {
        self.waiting.remove(&index);
        let planned = self.planned(&self.steps_in_order[index].step)?;
        let Judgement { mut notes, cleared, .. } = judgement;
        if let Ok(&gates) = self.lines.of(index).gates.as_ref() {
            notes.extend(self.timetable.waived(
                gates,
                &eval(self.cx, self.state, &self.steps_in_order[index].step),
                &self.state.limits,
            ));
            let now = self.state.clock;
            let next = now + self.steps_in_order[index].step.step.duration;
            self.timetable.limits(gates).for_each(|group| self.state.limits.count(self.cx, group, now));
            self.timetable.next_limits(gates).for_each(|group| self.state.limits.count(self.cx, group, next));
            self.record.zone = self.record.zone.or_else(|| self.timetable.zone(gates, self.cx.program));
        }
        notes.extend(cleared);
        notes.extend(self.drain_warnings(index, &planned));
        if planned.drains || planned.reboots {
            notes.extend(self.cx.protected_pods.notes(&planned.node));
        }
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
        let next = queued.step.then.as_ref().and_then(|next| self.planned(next));
        let slot_end = self.state.clock + queued.step.duration();
        let running_step = RunningStep {
            node,
            kind: planned.kind,
            goal: planned.goal,
            to: planned.to.clone(),
            schematic: planned.schematic.clone(),
            started_at: self.state.clock,
            then: next.as_ref().map(|next| (next.to.clone(), Some(queued.step.last().upgrade))),
            upgrade,
            stage: queued.stage,
            real: false,
        };
        self.budgets.count_in_flight(self.state, &running_step, true);
        self.state.start(running_step, slot_end);
        if let Some(next) = next {
            self.following.entry(end).or_default().push(PlannedStep { drains: false, ..next });
        }
        self.budgets.refresh(self.state, node);
        Some(planned)
    }

    pub(super) fn skip(&mut self, index: usize, judgement: &Judgement) {
        self.waiting.remove(&index);
        self.report(index, judgement.with(Effect::Skip));
        self.trace(index, Moment::Skipped, judgement.with(Effect::Skip));
        let step = &self.steps_in_order[index].step;
        let is_own = step.skip_notes.iter().any(|note| note.effect == Effect::Skip);
        self.state.skip(step.node, if is_own { step.step.kind } else { self.pass.kind });
    }

    /// Writes the waves that have started by now. Each has steps of one kind.
    pub(super) fn close_waves(&mut self, started: Vec<PlannedStep>) {
        while let Some(due) = self.following.first_entry().filter(|first| *first.key() <= self.state.clock) {
            let (start, steps) = due.remove_entry();
            self.write_wave(start, steps, Vec::new());
        }
        let (own, first_halves): (Vec<_>, Vec<_>) = started.into_iter().partition(|step| step.kind == self.pass.kind);
        for steps in [first_halves, own].into_iter().filter(|steps| !steps.is_empty()) {
            let after = std::mem::take(&mut self.awaited).into_iter().map(|clause| self.cx.program[clause].id.clone());
            self.write_wave(self.state.clock, steps, after.collect());
        }
    }

    fn write_wave(&mut self, start: Time, steps: Vec<PlannedStep>, after: Vec<String>) {
        let program = self.cx.program;
        self.record.waves.push(Wave {
            start: self.state.timed.then_some(start),
            end: self.state.timed.then_some(start + program.estimate(steps[0].kind)),
            pass: 0,
            stage: stage_id(program, self.steps_in_order[self.stage.start].stage),
            after,
            steps,
        });
    }

    fn planned(&self, step: &PendingStep) -> Option<PlannedStep> {
        let (kind, (from, to)) = (step.step.kind, versions(step)?);
        Some(PlannedStep {
            kind,
            goal: step.step.goal,
            node: self.state.cluster.node(step.node).name.clone(),
            image: step.step.image.known().filter(|_| step.step.installs()).cloned(),
            schematic: step.step.schematic.clone(),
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
            NoteText::Waived(message) => Some((program[note.clause].id.clone(), message.to_string())),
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
            schematic: planned.schematic.clone(),
            then: step.then.as_ref().and_then(|next| {
                Some(NextStep { to: next.step.to.known()?.clone(), upgrade: next.step.upgrade.to_string() })
            }),
            already_drained: false,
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
            passes_kernel_args: step.step.installs() && node.uses_kernel_args.known() == Some(&true),
            // Before its last step, the machine config may be all that names the schematic to come.
            records_image: match self.cx.claims.get(step.node, planned.kind)?.desired.known_schematic() {
                Some(_) => planned.schematic.is_some(),
                None => step.step.installs() && crate::facts::image::is_chosen(node),
            },
            drains: planned.drains,
            moves_followers: planned.moves_followers,
            approved: step.step.approved,
            approval: step.step.approval.clone(),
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
            step.step.installs() && upgrade.procedure.pre_pull && upgrade.suspension.is_none()
        });
        pulled
            .filter_map(|step| {
                Some((self.state.cluster.node(step.node).name.clone(), step.step.image.known()?.clone()))
            })
            .collect()
    }
}
