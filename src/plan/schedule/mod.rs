//! The schedule of one pass.
//!
//! An instant looks at `lines` of steps, and not at each node. Rules are asked only of a step that has a slot and whose
//! time has come.

mod held;
mod lines;
mod queue;
mod start;
mod stop;

use std::collections::BTreeSet;
use std::ops::Range;

use self::held::{Cause, Held};
use self::lines::{Lines, Standing};
use super::budgets::BudgetTracker;
use super::context::{Context, EvalContext};
use super::findings::Note;
use super::judge::{Judgement, judge};
use super::ordering::{self, Queued};
use super::passes::PendingStep;
use super::record::Record;
use super::soak::{Members, Soaking};
use super::state::State;
use super::timetable::{Gate, Opening, Timetable};
use super::{Effect, Moment, precheck};
use crate::api::OpenPass;
use crate::api::time::Time;
use crate::policy::ClauseId;

/// Why a pass cannot be finished. The findings are in its record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    Refused,
    Unknown,
}

pub(super) struct Schedule<'a> {
    cx: &'a Context<'a>,
    pass: &'a OpenPass,
    state: &'a mut State,
    record: &'a mut Record,
    ledger: BudgetTracker,
    timetable: Timetable,
    /// Every step of the pass, in order. A step is named by its place here.
    lineup: Vec<Queued>,
    /// The steps of the stage that is running.
    stage: Range<usize>,
    /// Those of them that have not started.
    waiting: BTreeSet<usize>,
    /// The soaks that the stage may wait for, and when they end.
    soaks: Vec<(Soaking, Time)>,
    members: Members,
    lines: Lines,
    held: Held,
    /// What windows, freezes or budgets match can change with every step.
    shifting: bool,
    /// What the next wave will have waited for.
    awaited: BTreeSet<ClauseId>,
}

/// Runs a pass to its end, supposing that each step takes its estimate.
pub(super) fn run(
    cx: &Context<'_>,
    state: &mut State,
    record: &mut Record,
    pass: &OpenPass,
    moves: Vec<PendingStep>,
) -> Result<(), Stop> {
    let mut faults = Vec::new();
    let lineup = ordering::arrange(cx, state, moves, &mut faults);
    let first_stage = lineup.first().map(|queued| queued.stage);
    if state.flights.values().any(|flight| flight.kind != pass.kind || Some(flight.stage) != first_stage) {
        state.land_all(cx);
    }
    let ledger = BudgetTracker::new(cx, state, pass.kind, &mut faults);
    let members = Members::new(cx, state, pass, &lineup);
    let mut schedule = Schedule {
        members,
        cx,
        pass,
        state,
        record,
        ledger,
        timetable: Timetable::new(lineup.len()),
        lineup,
        stage: 0..0,
        waiting: BTreeSet::new(),
        soaks: Vec::new(),
        lines: Lines::default(),
        held: Held::default(),
        shifting: cx.program.schedules_by_other_nodes(),
        awaited: BTreeSet::new(),
    };
    schedule.check(faults)?;
    while schedule.enter_next_stage() {
        while !schedule.waiting.is_empty() || !schedule.state.flights.is_empty() {
            match schedule.next()? {
                Some(later) => schedule.advance(later)?,
                None if schedule.waiting.is_empty() => {}
                None => schedule.suppose_cleared()?,
            }
        }
    }
    Ok(())
}

impl Schedule<'_> {
    /// Starts every step that may start at the state's clock. Returns when there will next be something to decide,
    /// or None if only new facts can move the stage.
    fn next(&mut self) -> Result<Option<Time>, Stop> {
        self.lines.begin_instant(self.state.clock);
        let mut started = Vec::new();
        let mut opens: Option<Time> = None;
        let mut lacks_slot = false;
        while let Some(index) = self.lines.first() {
            let full: Vec<_> = self.ledger.full(self.cx, self.state, &self.lineup[index].step).collect();
            if !full.is_empty() {
                lacks_slot = true;
                self.lines.pass_over_full(index, &full, &self.ledger);
                continue;
            }
            let gates = self.lines.of(index).gates.clone();
            let until = match self.opening(index, &gates) {
                Opening::Now => {
                    self.consider(index, &mut started)?;
                    continue;
                }
                Opening::At(time, closed) => {
                    self.wait_for(index, time, closed);
                    Some(time)
                }
                Opening::Later | Opening::NoWindow(_) | Opening::NoTime(_) => None,
                Opening::Unknown(note) => return Err(self.fail(vec![(self.lineup[index].step.node, *note)])),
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
        self.close_wave(started);
        let next = [opens, self.lines.next_alarm(), self.state.next_landing()].into_iter().flatten().min();
        // A cooldown is waited out, so that it is not reported among what only new facts can clear.
        let is_full = |&index: &usize| self.ledger.full(self.cx, self.state, &self.lineup[index].step).next().is_some();
        let cooled = self.state.cooldown_ends.first().map(|&(end, ..)| end);
        let cooled = cooled.filter(|_| lacks_slot || (next.is_none() && self.waiting.iter().any(is_full)));
        Ok(next.into_iter().chain(cooled).min())
    }

    /// Asks the rules about the first step of a line, which then starts or steps aside.
    fn consider(&mut self, index: usize, started: &mut Vec<start::Started>) -> Result<(), Stop> {
        let judgement = self.judge(index, &self.lines.of(index).gates);
        self.lines.leave(index);
        let scene = scene(self.cx, self.state, &self.lineup[index].step);
        let (line, rules) = (self.lines.id(index), &self.cx.program.parts.rules);
        let by_rule = judgement.fickle_rule.map(|rule| (line, Cause::Rule(rule, scene.inputs(&rules[rule]))));
        let holds = by_rule.or(judgement.lacks_room.then_some((line, Cause::Room(index))));
        let holds = holds.filter(|_| !judgement.has(Effect::Skip));
        self.held.asked(index, holds, &mut self.lines);
        if judgement.has(Effect::Skip) {
            self.skip(index, &judgement);
        } else if judgement.has(Effect::Unknown) && !judgement.has(Effect::Deny) {
            return Err(self.give_up());
        } else if !judgement.has(Effect::Deny) && !judgement.has(Effect::Wait) {
            started.extend(self.start(index, &judgement));
            self.held.started(index, &mut self.lines);
        }
        Ok(())
    }

    /// Moves the clock, and ends the steps and cooldowns that are due.
    fn advance(&mut self, now: Time) -> Result<(), Stop> {
        self.state.clock = now;
        // A freeze with no end in sight holds the next wave, whatever else that then waits for.
        let (freezes, cleared) = (&self.cx.program.parts.freezes, &self.state.cleared);
        self.awaited.retain(|clause| cleared.contains(clause) && freezes.iter().any(|freeze| freeze.clause == *clause));
        let mut faults = Vec::new();
        let revision = self.state.cluster.revision();
        while self.state.next_landing().is_some_and(|end| end <= now)
            && let Some(flight) = self.state.land(self.cx)
        {
            self.ledger.count_flight(self.state, &flight, false);
            let seated = self.ledger.seat(self.cx, self.state, flight.node, false);
            faults.extend(seated.err().map(|note| (flight.node, *note)));
        }
        while let Some(&(end, node, budget)) = self.state.cooldown_ends.first().filter(|&&(end, ..)| end <= now) {
            self.state.cooldown_ends.pop_first();
            self.ledger.refresh(self.state, node);
            self.awaited.extend((end == now).then_some(self.cx.program.parts.budgets[budget].clause));
        }
        self.check(faults)?;
        if self.state.cluster.revision() != revision {
            if self.shifting {
                return self.recount();
            }
            self.held.reconsider(&mut self.lines);
        }
        Ok(())
    }

    fn enter_next_stage(&mut self) -> bool {
        let first = self.stage.end;
        let Some(stage) = self.lineup.get(first).map(|queued| queued.stage) else { return false };
        self.stage = first..first + self.lineup[first..].partition_point(|queued| queued.stage == stage);
        self.waiting = self.stage.clone().collect();
        // A stage that the controller is in the middle of does not wait for its own soak, even after an edit.
        let shape = |pass: &OpenPass| OpenPass { inputs: String::new(), ..pass.clone() };
        let begun = self.cx.facts.run.pass.as_ref().is_some_and(|open| shape(open) == shape(self.pass));
        self.soaks = self.state.soaks.clone().into_iter().collect();
        self.soaks
            .retain(|(soaking, until)| *until > self.state.clock && !(begun && soaking.is_from(stage, self.pass)));
        let proofs = self.members.before(stage, self.cx, self.state, self.pass);
        for Queued { step, .. } in &mut self.lineup[self.stage.clone()] {
            step.unproven_stages = proofs.iter().filter_map(|proof| proof.ask(&step.step)).collect();
        }
        self.survey();
        self.form_lines();
        true
    }

    /// Holds until a waiting node changes.
    fn survey(&mut self) {
        let scenes = self.waiting.iter().map(|&index| scene(self.cx, self.state, &self.lineup[index].step));
        let passed = precheck::passed(self.cx.program, &scenes.collect::<Vec<_>>(), self.pass.kind);
        for (&index, passed) in self.waiting.iter().zip(passed) {
            self.lineup[index].step.passed = passed;
        }
    }

    fn recount(&mut self) -> Result<(), Stop> {
        let mut faults = Vec::new();
        self.ledger = BudgetTracker::new(self.cx, self.state, self.pass.kind, &mut faults);
        self.form_lines();
        self.check(faults)
    }

    fn form_lines(&mut self) {
        (self.lines, self.held) = Default::default();
        for index in self.waiting.clone() {
            let gates = self.gates(index);
            let PendingStep { node, upgrade, .. } = self.lineup[index].step;
            let mut cooldowns = self.state.cooldowns.range((node, 0)..(node + 1, 0));
            let standing = Standing {
                upgrade,
                control_plane: self.state.cluster.node(node).is_control_plane(),
                cooling: cooldowns.any(|(_, &end)| end > self.state.clock),
                seats: self.ledger.seats(node),
            };
            self.lines.add(index, standing, gates);
        }
    }

    fn gates(&mut self, index: usize) -> Result<usize, Box<Note>> {
        let step = &self.lineup[index].step;
        self.timetable.enter(step, &scene(self.cx, self.state, step), &self.soaks, &self.state.cleared)
    }

    /// A step whose gates are not known is judged at once, which makes it unknown or denied.
    fn opening(&mut self, index: usize, gates: &Result<usize, Box<Note>>) -> Opening {
        let scene = scene(self.cx, self.state, &self.lineup[index].step);
        gates.as_ref().map_or(Opening::Now, |&gates| self.timetable.opening(gates, &scene, self.state.next_landing()))
    }

    fn judge(&self, index: usize, gates: &Result<usize, Box<Note>>) -> Judgement {
        let step = &self.lineup[index].step;
        let mut judgement = judge(step, &scene(self.cx, self.state, step), &self.state.cleared);
        judgement.notes.extend(gates.as_ref().err().map(|note| (**note).clone()));
        judgement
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
            let steps: BTreeSet<_> = self.lines.company(step).chain(self.held.out_of(self.lines.id(step))).collect();
            for note in gate.notes(program, Effect::Wait, program.estimate(self.pass.kind)) {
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

    fn report<'n>(&mut self, index: usize, notes: impl IntoIterator<Item = &'n Note>) {
        let scene = scene(self.cx, self.state, &self.lineup[index].step);
        for note in notes {
            self.record.findings.report(note, &scene);
        }
    }

    /// Whether the clock is still at the instant that the plan is made for.
    fn is_present(&self) -> bool {
        self.state.timed && self.state.clock == self.cx.options.now
    }
}

fn scene<'a>(cx: &'a Context<'a>, state: &'a State, step: &'a PendingStep) -> EvalContext<'a> {
    cx.scene(&state.cluster, step.node, Some(&step.step), state.clock)
}
