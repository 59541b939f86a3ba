//! Looks for the first time at which every gate is open.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::gate::Gates;
use super::{Gate, Opening};
use crate::api::time::Time;
use crate::plan::Effect;
use crate::plan::context::EvalContext;
use crate::plan::judge::passes;
use crate::plan::limits::LimitTracker;
use crate::plan::note::Note;
use crate::plan::promotion::Turn;
use crate::policy::{Closed, Rule, first_open};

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
    pub eval: &'a EvalContext<'a>,
    pub limits: &'a LimitTracker,
}

enum SearchFailure {
    /// With the gate that was closed last.
    NoTime(Option<Gate>),
    /// The place of the rule that has used up its effort.
    TooCostly(usize),
}

impl Effort {
    pub fn new(steps: usize) -> Self {
        Self { limit: EFFORT_PER_PASS + EFFORT_PER_STEP * steps, spent: BTreeMap::new() }
    }

    fn meter(&mut self, rule: usize) -> Result<&mut usize, SearchFailure> {
        Some(self.spent.entry(rule).or_default())
            .filter(|spent| **spent <= self.limit)
            .ok_or(SearchFailure::TooCostly(rule))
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
        self.gates.gates.iter().filter(|gate| self.closed(gate, self.eval.now, &mut 0).is_some())
    }

    /// Whether the gate would be closed now, with no waiver.
    pub fn would_be_closed(&self, gate: &Gate) -> bool {
        self.closed_unwaived(gate, self.eval.now, &mut 0).is_some()
    }

    pub fn run(&self, give_up_at: Option<Time>, effort: &mut Effort) -> Opening {
        let (rules, calendar): (Vec<_>, Vec<_>) =
            self.gates.gates.iter().partition(|gate| matches!(gate, Gate::Rule { .. }));
        let mut passed = Vec::new();
        if let Err(miss) = self.first_open(&calendar, None, &mut passed, effort) {
            if let SearchFailure::NoTime(Some(freeze @ Gate::Freeze(_))) = miss {
                return Opening::NoTime(vec![freeze]);
            }
            let is_window = |gate: &Gate| matches!(gate, Gate::Windows { .. } | Gate::Maintenance { .. });
            return Opening::NoWindow(passed.into_iter().map(|(gate, _)| gate).filter(is_window).collect());
        }
        // Gates that are closed now are named, even if another's wait would have covered them.
        let mut passed = self.closed_now().map(|gate| (gate.clone(), self.eval.now)).collect();
        match self.first_open(&[calendar, rules].concat(), give_up_at, &mut passed, effort) {
            Ok(time) => Opening::At(time, passed),
            Err(SearchFailure::NoTime(_)) if give_up_at.is_some() => Opening::Later,
            Err(SearchFailure::NoTime(_)) => Opening::NoTime(passed.into_iter().map(|(gate, _)| gate).collect()),
            Err(SearchFailure::TooCostly(rule)) => {
                Opening::Unknown(Box::new(effort.refusal(&self.eval.cx.program.parts.rules[rule])))
            }
        }
    }

    /// Adds to `passed` each gate that it finds closed, with when it first was.
    fn first_open(
        &self,
        gates: &[&Gate],
        give_up_at: Option<Time>,
        passed: &mut Vec<(Gate, Time)>,
        effort: &mut Effort,
    ) -> Result<Time, SearchFailure> {
        let mut last = None;
        let found = first_open(gates, self.eval.now, give_up_at, |&gate, time| {
            let closed = match *gate {
                Gate::Rule { index, .. } => self.closed(gate, time, effort.meter(index)?),
                _ => self.closed(gate, time, &mut 0),
            };
            if closed.is_some() {
                last = Some(gate);
                if !passed.iter().any(|(known, _)| known == gate) {
                    passed.push((gate.clone(), time));
                }
            }
            Ok(closed)
        });
        found?.ok_or_else(|| SearchFailure::NoTime(last.cloned()))
    }

    fn closed(&self, gate: &Gate, time: Time, spent: &mut usize) -> Option<Closed> {
        let (program, Gates { target, delay, .. }) = (self.eval.cx.program, self.gates);
        let (closed, clauses) = (self.closed_unwaived(gate, time, spent)?, gate.clauses(program));
        [time, time + *delay].into_iter().find_map(|start| program.unless_waived(closed, &clauses, target, start))
    }

    fn closed_unwaived(&self, gate: &Gate, time: Time, spent: &mut usize) -> Option<Closed> {
        let program = self.eval.cx.program;
        match *gate {
            Gate::Windows { .. } | Gate::Maintenance { .. } | Gate::Freeze(_) => {
                gate.restriction(program)?.closed(time, self.gates.length)
            }
            Gate::Limit { ref group, steps } => {
                self.limits.full_until(self.eval.cx, group, steps, time).map(Closed::until)
            }
            Gate::Soak { until, .. }
            | Gate::Follow(Turn { until, .. })
            | Gate::RebootAfter { until, .. }
            | Gate::Backoff { until, .. } => (time < until).then(|| Closed::until(until)),
            // A rule that fails to evaluate ends the search, and is then judged at that time.
            Gate::Rule { index, .. } => {
                let (rule, eval) = (&program.parts.rules[index], self.eval.at(Some(time)));
                (passes(rule, &eval, spent) == Ok(false)).then(|| {
                    let bindings = eval.bindings(rule.clause);
                    let steady = program.conditions(rule).map(|it| it.steady_for(&bindings, spent)).min();
                    Closed::at_least_until(
                        time.checked_add_signed(steady.unwrap_or_default().max(TimeDelta::nanoseconds(1))),
                    )
                })
            }
        }
    }
}

/// The first time at which the gates of both steps under one cordon are open.
pub fn both_open(searches: [Search<'_>; 2], give_up_at: Option<Time>, effort: &mut Effort) -> Opening {
    let now = searches[0].eval.now;
    let (mut time, mut passed) = (now, Vec::<(Gate, Time)>::new());
    while time - now < TimeDelta::days(366) {
        let before = time;
        for Search { gates, eval, limits } in &searches {
            let search = Search { gates, eval: &eval.at(Some(time)), limits };
            if search.closed_now().next().is_none() {
                continue;
            }
            match search.run(give_up_at, effort) {
                Opening::At(opens, mut closed) => {
                    closed.retain(|(gate, _)| passed.iter().all(|(known, _)| known != gate));
                    passed.extend(closed);
                    time = opens;
                }
                never => return never,
            }
        }
        if time == before {
            return if time == now { Opening::Now } else { Opening::At(time, passed) };
        }
    }
    Opening::NoWindow(passed.into_iter().map(|(gate, _)| gate).collect())
}
