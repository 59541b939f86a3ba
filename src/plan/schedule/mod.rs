//! The schedule of one pass.
//!
//! Steps that budgets and time treat alike wait in one line, so the work at each instant grows with the lines, not the nodes.
//! Rules are asked only of a step that has a slot and whose
//! time has come.

mod base;
mod held;
mod lines;
mod others;
mod queue;
mod required;
mod start;
mod stop;

pub use stop::Blocked;

use std::collections::{BTreeMap, BTreeSet};

use self::base::{Schedule, eval};
use self::held::{Cause, Held};
use self::lines::Lines;
use self::others::ReadsOfOthers;
use super::budgets::BudgetTracker;
use super::context::Context;
use super::ordering::{self, Queued};
use super::pending::PendingStep;
use super::proof::StageMembers;
use super::record::PlanParts;
use super::state::State;
use super::timetable::{Gate, Opening, Timetable};
use super::{Effect, Moment, PlannedStep};
use crate::api::OpenPass;
use crate::api::time::Time;
use crate::facts::NodeId;

/// Runs a pass to its end, supposing that each step takes its estimate.
pub fn run(
    cx: &Context<'_>,
    state: &mut State,
    record: &mut PlanParts,
    pass: &OpenPass,
    moves: Vec<PendingStep>,
) -> Result<(), Blocked> {
    let mut failures = Vec::new();
    let steps_in_order = ordering::arrange(cx, state, moves, &mut failures);
    let first_stage = steps_in_order.first().map(|queued| queued.stage);
    if state
        .running
        .values()
        .any(|running_step| running_step.pass_kind() != pass.kind || Some(running_step.stage) != first_stage)
    {
        state.finish_all(cx);
    }
    let budgets = BudgetTracker::new(cx, state, pass.kind, &mut failures);
    let members = StageMembers::new(cx, state, pass, &steps_in_order);
    let first_halves = StageMembers::of_first_halves(cx, state, &steps_in_order);
    let mut schedule = Schedule {
        others: ReadsOfOthers::new(cx, state),
        members,
        first_halves,
        cx,
        pass,
        state,
        record,
        budgets,
        timetable: Timetable::new(steps_in_order.len()),
        steps_in_order,
        stage: 0..0,
        waiting: BTreeSet::new(),
        soaks: Vec::new(),
        lines: Lines::default(),
        held: Held::default(),
        awaited: BTreeSet::new(),
        following: BTreeMap::new(),
    };
    schedule.check(failures)?;
    while schedule.enter_next_stage() {
        while !schedule.waiting.is_empty() || !schedule.state.running.is_empty() {
            match schedule.next()? {
                Some(later) => schedule.advance(later)?,
                None if schedule.waiting.is_empty() => {}
                None => schedule.suppose_cleared()?,
            }
        }
        schedule.close_waves(Vec::new());
    }
    Ok(())
}

impl Schedule<'_> {
    /// Starts every step that may start at the state's clock. Returns when there will next be something to decide,
    /// or None if only new facts can move the stage.
    fn next(&mut self) -> Result<Option<Time>, Blocked> {
        self.lines.begin_instant(self.state.clock);
        let mut started = Vec::new();
        let mut opens: Option<Time> = None;
        let mut lacks_slot = false;
        while let Some(index) = self.lines.first() {
            let full: Vec<_> = self.budgets.full(self.cx, self.state, &self.steps_in_order[index].step).collect();
            if !full.is_empty() {
                lacks_slot = true;
                self.lines.pass_over_full(index, &full, &self.budgets);
                continue;
            }
            let gates = self.lines.of(index).gates.clone();
            let until = match self.opening(index, &gates) {
                Opening::Now => {
                    self.consider(index, &mut started)?;
                    continue;
                }
                Opening::At(time, closed) => {
                    self.park_full_limits(index);
                    self.wait_for(index, time, closed);
                    Some(time)
                }
                Opening::Later | Opening::NoWindow(_) | Opening::NoTime(_) => None,
                Opening::Unknown(note) => return Err(self.fail(vec![(self.steps_in_order[index].step.node, *note)])),
            };
            if gates.is_ok_and(|gates| self.timetable.is_volatile(gates)) {
                self.lines.pass_over(index);
                opens = opens.into_iter().chain(until).min();
            } else {
                self.lines.park(index, until);
            }
        }
        if started.is_empty() && lacks_slot && self.is_present() {
            self.report_missing_slots(self.waiting.clone());
        }
        self.close_waves(started);
        let next = [opens, self.lines.next_wake(), self.state.next_end()].into_iter().flatten().min();
        // A cooldown is waited out, so that it is not reported among what only new facts can clear.
        let is_full =
            |&index: &usize| self.budgets.full(self.cx, self.state, &self.steps_in_order[index].step).next().is_some();
        let cooled = self.state.cooldown_ends.first().map(|&(end, ..)| end);
        let cooled = cooled.filter(|_| lacks_slot || (next.is_none() && self.waiting.iter().any(is_full)));
        Ok(next.into_iter().chain(cooled).min())
    }

    /// Asks the rules about the first step of a line, which then starts or steps aside.
    fn consider(&mut self, index: usize, started: &mut Vec<PlannedStep>) -> Result<(), Blocked> {
        let judgement = self.judge(index, &self.lines.of(index).gates.clone());
        self.lines.leave(index);
        let eval = eval(self.cx, self.state, &self.steps_in_order[index].step);
        let (line, rules) = (self.lines.id(index), &self.cx.program.parts.rules);
        let by_rule = judgement.volatile_rule.map(|rule| (line, Cause::Rule(rule, eval.inputs(&rules[rule]))));
        let holds = by_rule.or(judgement.depends_on_others.then_some((line, Cause::Room(index))));
        let holds = holds.filter(|_| !judgement.has(Effect::Skip));
        self.held.asked(index, holds, &mut self.lines);
        if judgement.has(Effect::Skip) {
            self.skip(index, &judgement);
        } else if judgement.has(Effect::Unknown) && !judgement.has(Effect::Deny) {
            return Err(self.give_up());
        } else if !judgement.has(Effect::Deny) && !judgement.has(Effect::Wait) {
            started.extend(self.start(index, judgement));
            self.held.started(index, &mut self.lines);
        }
        Ok(())
    }

    /// Moves the clock, and ends the steps and cooldowns that are due.
    fn advance(&mut self, now: Time) -> Result<(), Blocked> {
        self.state.clock = now;
        // A freeze with no end in sight holds the next wave, whatever else that then waits for.
        let (freezes, cleared) = (&self.cx.program.parts.freezes, &self.state.cleared);
        self.awaited.retain(|clause| cleared.contains(clause) && freezes.iter().any(|freeze| freeze.clause == *clause));
        let (mut ended, mut has_real_step_ended) = (Vec::new(), false);
        while self.state.next_end().is_some_and(|end| end <= now)
            && let Some(running_step) = self.state.finish_next(self.cx)
        {
            self.budgets.count_in_flight(self.state, &running_step, false);
            has_real_step_ended |= running_step.real;
            ended.push(running_step.node);
        }
        let assign = |&node: &NodeId| {
            Some((node, *self.budgets.after_step(self.cx, self.state, node, has_real_step_ended).err()?))
        };
        let failures = ended.iter().filter_map(assign).collect();
        while let Some(&(end, node, budget)) = self.state.cooldown_ends.first().filter(|&&(end, ..)| end <= now) {
            self.state.cooldown_ends.pop_first();
            self.budgets.refresh(self.state, node);
            self.awaited.extend((end == now).then_some(self.cx.program.parts.budgets[budget].clause));
        }
        self.check(failures)?;
        let Some(&node) = ended.first() else { return Ok(()) };
        let changed = self.others.update(self.cx, self.state);
        if let Some(Err(note)) = changed.map(|clause| self.others.book(clause, self.state)) {
            return Err(self.fail(vec![(node, *note)]));
        }
        // A real step takes its label and annotation with it.
        if changed.is_some() || (has_real_step_ended && !self.others.is_empty()) {
            let failures = self.recount();
            return self.check(failures);
        }
        self.held.reconsider(&mut self.lines);
        Ok(())
    }

    fn enter_next_stage(&mut self) -> bool {
        let first = self.stage.end;
        let Some(stage) = self.steps_in_order.get(first).map(|queued| queued.stage) else { return false };
        self.stage = first..first + self.steps_in_order[first..].partition_point(|queued| queued.stage == stage);
        self.waiting = self.stage.clone().collect();
        // A stage that the controller is in the middle of does not wait for its own soak, even after an edit.
        let shape = |pass: &OpenPass| OpenPass { inputs: String::new(), ..pass.clone() };
        let begun = self.cx.facts.run.pass.as_ref().is_some_and(|open| shape(open) == shape(self.pass));
        self.soaks = self.state.soaks.clone().into_iter().collect();
        self.soaks.retain(|(soaking, until)| {
            *until > self.state.clock && !(begun && soaking.is_from(stage, self.pass, self.cx.program.parts.drain_once))
        });
        let proofs = self.members.before(stage, self.cx, self.state, self.pass);
        let first_halves = self.first_halves.iter();
        let of_talos: Vec<_> =
            first_halves.flat_map(|(pass, it)| it.before(stage, self.cx, self.state, pass)).collect();
        for Queued { step, .. } in &mut self.steps_in_order[self.stage.clone()] {
            let own = proofs.iter().filter_map(|proof| proof.ask(&step.last().step));
            let first = of_talos.iter().filter(|_| step.then.is_some()).filter_map(|proof| proof.ask(&step.step));
            step.stage_notes = own.chain(first).collect();
        }
        self.ask_requires(stage);
        self.precheck();
        self.form_lines();
        true
    }

    /// Many lines can share a limit, and only a few get through each time that it has room. So once they have been
    /// told of it, they wait for it together.
    fn park_full_limits(&mut self, step: usize) {
        let (program, now) = (self.cx.program, self.state.clock);
        let line = self.lines.of(step);
        let groups = line.gates.iter().flat_map(|&gates| self.timetable.limits(gates));
        let reported = groups.filter(|&group| line.reported.iter().any(|gate| gate.limit_group() == Some(group)));
        let full = reported.filter_map(|group| {
            // The lines may have different targets, so any waiver ends the common wait.
            let waivers = program[program.parts.limits[group.limit].clause].waivers.iter();
            let end = self.state.limits.full_until(self.cx, group, 1, now)?;
            let end = waivers.filter_map(|waiver| waiver.first_start(now)).fold(end, Time::min);
            (end > now).then_some((group.limit, end))
        });
        for (limit, end) in full.collect::<Vec<_>>() {
            self.lines.park_limit(step, limit, end);
        }
    }

    /// Reports what closes the line of this step.
    fn wait_for(&mut self, step: usize, until: Time, gates: Vec<(Gate, Time)>) {
        let program = self.cx.program;
        self.lines.of_mut(step).awaited =
            Some((until, gates.iter().flat_map(|(gate, _)| gate.clauses(program)).collect()));
        // A back-off that ends sooner than the rest holds nothing.
        let gates =
            gates.into_iter().filter(|(gate, _)| !matches!(gate, Gate::Backoff { until: end, .. } if *end < until));
        for (gate, closed_at) in gates {
            // A soak is part of the plan, not a hold on it, unless it is why nothing starts now.
            if self.lines.of(step).reported.contains(&gate) || (matches!(gate, Gate::Soak { .. }) && !self.is_present())
            {
                continue;
            }
            let steps: BTreeSet<_> =
                self.lines.steps_in_line(step).chain(self.held.out_of(self.lines.id(step))).collect();
            for note in self.gate_notes(step, &self.lines.of(step).gates, &gate, Effect::Wait) {
                let mut note = note.until(self.state.timed.then_some(until));
                note.said_at = matches!(gate, Gate::Rule { .. }).then_some(closed_at);
                for &index in &steps {
                    self.report(index, [&note]);
                    self.trace(index, Moment::Held, [&note]);
                }
            }
            self.lines.of_mut(step).reported.push(gate);
        }
    }
}
