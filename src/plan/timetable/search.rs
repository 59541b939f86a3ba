//! Looks for the first time at which every gate is open.

use std::collections::BTreeMap;

use chrono::{DurationRound, TimeDelta};

use super::{Gate, Gates, Opening};
use crate::api::time::Time;
use crate::plan::Effect;
use crate::plan::context::Scene;
use crate::plan::findings::Note;
use crate::plan::judge::passes;
use crate::policy::{Fit, Rule, fit};

/// How far ahead a start is looked for.
const HORIZON: TimeDelta = TimeDelta::days(366);
const MINUTE: TimeDelta = TimeDelta::minutes(1);
/// What the searches of one pass may spend on one rule, in the units of CEL's cost limit.
const EFFORT_PER_PASS: usize = 100_000_000;
const EFFORT_PER_STEP: usize = 20_000;

pub struct Effort {
    limit: usize,
    /// By the rule's place.
    spent: BTreeMap<usize, usize>,
}

pub struct Search<'a> {
    pub gates: &'a Gates,
    pub scene: &'a Scene<'a>,
}

/// A gate is closed at least until this time, or for ever.
struct Closed(Option<Time>);

enum Miss {
    NoTime,
    /// The place of the rule that has used up its effort.
    TooCostly(usize),
}

impl Effort {
    pub fn new(steps: usize) -> Self {
        Self { limit: EFFORT_PER_PASS + EFFORT_PER_STEP * steps, spent: BTreeMap::new() }
    }

    fn meter(&mut self, rule: usize) -> Result<&mut usize, Miss> {
        Some(self.spent.entry(rule).or_default()).filter(|spent| **spent <= self.limit).ok_or(Miss::TooCostly(rule))
    }

    fn refusal(&self, rule: &Rule) -> Note {
        let message = format!(
            "Cannot tell when this rule holds: the search is over the limit of {} operations. \
             Compare `now` with a timestamp, or put a window in the rule's place.",
            self.limit
        );
        Note::new(rule.clause, Effect::Unknown, message)
    }
}

impl Search<'_> {
    pub fn closed_now(&self) -> impl Iterator<Item = &Gate> {
        self.gates.gates.iter().filter(|gate| self.closed(gate, self.scene.now, &mut 0).is_some())
    }

    /// Whether the gate would be closed now, with no waiver.
    pub fn would_be_closed(&self, gate: &Gate) -> bool {
        self.closed_unwaived(gate, self.scene.now, &mut 0).is_some()
    }

    pub fn run(&self, give_up_at: Option<Time>, effort: &mut Effort) -> Opening {
        let (rules, calendar): (Vec<_>, Vec<_>) =
            self.gates.gates.iter().partition(|gate| matches!(gate, Gate::Rule { .. }));
        let mut passed = Vec::new();
        if self.first_open(&calendar, None, &mut passed, effort).is_err() {
            let is_window = |gate: &Gate| matches!(gate, Gate::Windows { .. } | Gate::Maintenance { .. });
            return Opening::NoWindow(passed.into_iter().map(|(gate, _)| gate).filter(is_window).collect());
        }
        // Gates that are closed now are named, even if another's wait would have covered them.
        let mut passed = self.closed_now().map(|gate| (gate.clone(), self.scene.now)).collect();
        match self.first_open(&[calendar, rules].concat(), give_up_at, &mut passed, effort) {
            Ok(time) => Opening::At(time, passed),
            Err(Miss::NoTime) if give_up_at.is_some() => Opening::Later,
            Err(Miss::NoTime) => Opening::NoTime(passed.into_iter().map(|(gate, _)| gate).collect()),
            Err(Miss::TooCostly(rule)) => {
                Opening::Unknown(Box::new(effort.refusal(&self.scene.cx.program.parts.rules[rule])))
            }
        }
    }

    /// Lets each gate in turn push the time forward, until none does.
    fn first_open(
        &self,
        gates: &[&Gate],
        give_up_at: Option<Time>,
        passed: &mut Vec<(Gate, Time)>,
        effort: &mut Effort,
    ) -> Result<Time, Miss> {
        let mut time = self.scene.now;
        let mut horizon = time + HORIZON;
        let mut open_in_a_row = 0;
        for &gate in gates.iter().cycle() {
            if open_in_a_row == gates.len() {
                break;
            }
            while let Some(Closed(until)) = match *gate {
                Gate::Rule { index, .. } => self.closed(gate, time, effort.meter(index)?),
                _ => self.closed(gate, time, &mut 0),
            } {
                if !passed.iter().any(|(known, _)| known == gate) {
                    passed.push((gate.clone(), time));
                }
                open_in_a_row = 0;
                let until = match gate {
                    Gate::Soak { .. } => until,
                    _ => until.and_then(|until| until.duration_round_up(MINUTE).ok()),
                };
                time = until.ok_or(Miss::NoTime)?;
                // A freeze or soak has a stated end, so it takes nothing from the time that windows are given.
                if matches!(gate, Gate::Freeze(_) | Gate::Soak { .. }) {
                    horizon = time + HORIZON;
                }
                if time > give_up_at.unwrap_or(horizon) {
                    return Err(Miss::NoTime);
                }
            }
            open_in_a_row += 1;
        }
        Ok(time)
    }

    fn closed(&self, gate: &Gate, time: Time, spent: &mut usize) -> Option<Closed> {
        let (program, target) = (self.scene.cx.program, &self.gates.target);
        let waived = || gate.clauses(program).iter().any(|&clause| program[clause].waiver(target, time).is_some());
        self.closed_unwaived(gate, time, spent).filter(|_| !waived())
    }

    fn closed_unwaived(&self, gate: &Gate, time: Time, spent: &mut usize) -> Option<Closed> {
        let (program, length) = (self.scene.cx.program, self.gates.length);
        match *gate {
            Gate::Windows { .. } | Gate::Maintenance { .. } => {
                let length = if matches!(gate, Gate::Windows { .. }) { length } else { TimeDelta::zero() };
                match fit(gate.windows(program).iter().copied(), time, length) {
                    Fit::Open(_) => None,
                    Fit::Closed(next) => Some(Closed(next)),
                }
            }
            Gate::Freeze(index) => {
                let freeze = &program.parts.freezes[index];
                (time < freeze.until && time + length > freeze.from).then_some(Closed(Some(freeze.until)))
            }
            Gate::Soak { until, .. } => (time < until).then_some(Closed(Some(until))),
            // A rule that fails to evaluate ends the search, and is then judged at that time.
            Gate::Rule { index, .. } => {
                let (rule, scene) = (&program.parts.rules[index], self.scene.at(Some(time)));
                (passes(rule, &scene, spent) == Ok(false)).then(|| {
                    let bindings = scene.bindings(rule.clause);
                    let steady = program.conditions(rule).map(|it| it.steady_for(&bindings, spent)).min();
                    Closed(time.checked_add_signed(steady.unwrap_or_default().max(TimeDelta::nanoseconds(1))))
                })
            }
        }
    }
}
