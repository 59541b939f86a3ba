//! When time lets a step start: windows, freezes, soaks, and Wait rules that read `now`.

use std::collections::{BTreeMap, HashMap};

use chrono::{DurationRound, TimeDelta};
use chrono_tz::Tz;

use super::context::{Context, Scene};
use super::findings::{Note, Text};
use super::passes::Move;
use super::{Effect, judge};
use crate::api::time::{Time, format_duration, format_time};
use crate::api::{Fact, Otherwise, Version};
use crate::policy::cel::Inputs;
use crate::policy::{ClauseId, Fit, Program, Window, fit};

/// How far ahead a start is looked for.
const HORIZON: TimeDelta = TimeDelta::days(366);
const MINUTE: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Gate {
    /// Those of one policy's windows that match the step.
    Windows {
        list: usize,
        matching: Vec<usize>,
    },
    Maintenance {
        upgrade: usize,
    },
    Freeze(usize),
    Soak {
        stage: usize,
        until: Time,
    },
    /// `inputs` keeps apart the steps of which the rule may say different things.
    Rule {
        index: usize,
        inputs: Inputs,
    },
}

/// All that decides when a step may start. Steps with equal gates share one search.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Gates {
    gates: Vec<Gate>,
    target: Fact<Version>,
    length: TimeDelta,
}

#[derive(Clone)]
pub(super) enum Opening {
    Now,
    /// The first whole minute at which every gate is open, and the gates that were closed before it.
    At(Time, Vec<Gate>),
    /// Not before other nodes change.
    Later,
    /// These windows leave no time, which denies the step.
    NoWindow(Vec<Gate>),
    /// These gates leave no time, and one is a rule, so the step waits for facts.
    NoTime(Vec<Gate>),
}

#[derive(Default)]
pub(super) struct Timetable {
    ids: HashMap<Gates, usize>,
    entries: Vec<Entry>,
}

struct Entry {
    gates: Gates,
    /// A rule reads other nodes, so a search holds only for one revision of the cluster.
    volatile: bool,
    /// The last answer, with the time and the revision that it was for.
    searched: Option<(Opening, Time, u64)>,
}

impl Timetable {
    /// An id that all steps with the same gates share.
    pub fn enter(
        &mut self,
        step: &Move,
        scene: &Scene<'_>,
        soaks: &BTreeMap<usize, Time>,
        cleared: &[ClauseId],
    ) -> Result<usize, Box<Note>> {
        let Context { program, shortlists, .. } = scene.cx;
        let parts = &program.parts;
        let mut gates: Vec<_> = soaks.iter().map(|(&stage, &until)| Gate::Soak { stage, until }).collect();
        for (list, windows) in parts.windows.iter().enumerate() {
            let mut matching = Vec::new();
            for index in scene.candidates(&shortlists.windows[list]) {
                matching.extend(scene.matches(windows[index].clause)?.then_some(index));
            }
            gates.extend((!matching.is_empty()).then_some(Gate::Windows { list, matching }));
        }
        if !program.upgrades[step.upgrade].maintenance.is_empty() {
            gates.push(Gate::Maintenance { upgrade: step.upgrade });
        }
        for index in scene.candidates(&shortlists.freezes) {
            gates.extend(scene.matches(parts.freezes[index].clause)?.then_some(Gate::Freeze(index)));
        }
        let mut volatile = false;
        for (index, rule) in parts.rules.iter().enumerate() {
            if rule.otherwise == Otherwise::Wait && rule.reads.now && !cleared.contains(&rule.clause) {
                gates.push(Gate::Rule { index, inputs: scene.inputs(rule) });
                volatile |= rule.reads.other_nodes;
            }
        }
        let gates = Gates { gates, target: step.step.target.clone(), length: step.step.duration };
        Ok(*self.ids.entry(gates).or_insert_with_key(|gates| {
            self.entries.push(Entry { gates: gates.clone(), volatile, searched: None });
            self.entries.len() - 1
        }))
    }

    /// `next_change` is when a step in flight ends.
    pub fn opening(&mut self, id: usize, scene: &Scene<'_>, next_change: Option<Time>) -> Opening {
        let Entry { gates, volatile, searched } = &mut self.entries[id];
        let revision = if *volatile { scene.cluster.revision() } else { 0 };
        let known = searched.as_ref().filter(|(.., searched_in)| *searched_in == revision);
        match known {
            Some((opening, at, _)) if *at == scene.now => return opening.clone(),
            Some((opening @ (Opening::NoWindow(_) | Opening::NoTime(_)), ..)) if !*volatile => return opening.clone(),
            _ => {}
        }
        let opening = match known {
            _ if gates.gates.iter().all(|gate| gates.closed(gate, scene, scene.now).is_none()) => Opening::Now,
            Some((opening @ Opening::At(time, _), ..)) if *time > scene.now => opening.clone(),
            _ => gates.search(scene, next_change.filter(|_| *volatile)),
        };
        searched.insert((opening, scene.now, revision)).0.clone()
    }

    /// Whether an opening holds only until other nodes change.
    pub fn is_volatile(&self, id: usize) -> bool {
        self.entries[id].volatile
    }

    /// The warnings for gates that a waiver opens now.
    pub fn waived(&self, id: usize, scene: &Scene<'_>) -> Vec<Note> {
        let gates = &self.entries[id].gates;
        let lifted = gates.gates.iter().filter(|gate| !matches!(gate, Gate::Rule { .. })).filter_map(|gate| {
            let program = scene.cx.program;
            let clauses = gate.clauses(program);
            let waived = clauses
                .into_iter()
                .find_map(|clause| Some((clause, program[clause].waiver(&gates.target, scene.now)?)))?;
            gates.closed_unwaived(gate, scene, scene.now).map(|_| Note::waived(waived.0, waived.1))
        });
        lifted.collect()
    }

    pub fn gates(&self, id: usize) -> &[Gate] {
        &self.entries[id].gates.gates
    }

    pub fn zone(&self, id: usize, program: &Program) -> Option<Tz> {
        self.gates(id).iter().find_map(|gate| Some(gate.windows(program).first()?.zone))
    }
}

/// A gate is closed at least until this time, or for ever.
struct Closed(Option<Time>);

impl Gates {
    fn closed(&self, gate: &Gate, scene: &Scene<'_>, time: Time) -> Option<Closed> {
        let program = scene.cx.program;
        let waived =
            || gate.clauses(program).iter().any(|&clause| program[clause].waiver(&self.target, time).is_some());
        self.closed_unwaived(gate, scene, time).filter(|_| !waived())
    }

    fn closed_unwaived(&self, gate: &Gate, scene: &Scene<'_>, time: Time) -> Option<Closed> {
        let program = scene.cx.program;
        match *gate {
            Gate::Windows { .. } | Gate::Maintenance { .. } => {
                let length = if matches!(gate, Gate::Windows { .. }) { self.length } else { TimeDelta::zero() };
                match fit(gate.windows(program).iter().copied(), time, length) {
                    Fit::Open(_) => None,
                    Fit::Closed(next) => Some(Closed(next)),
                }
            }
            Gate::Freeze(index) => {
                let freeze = &program.parts.freezes[index];
                (time < freeze.until && time + self.length > freeze.from).then_some(Closed(Some(freeze.until)))
            }
            Gate::Soak { until, .. } => (time < until).then_some(Closed(Some(until))),
            // A rule that fails to evaluate ends the search, and is then judged at that time.
            Gate::Rule { index, .. } => {
                let rule = &program.parts.rules[index];
                let scene = Scene { now: time, ..*scene };
                (judge::passes(rule, &scene) == Ok(false)).then(|| {
                    let bindings = scene.bindings(rule.clause);
                    let steady = program.conditions(rule).map(|condition| condition.steady_for(&bindings)).min();
                    Closed(time.checked_add_signed(steady.unwrap_or_default().max(TimeDelta::nanoseconds(1))))
                })
            }
        }
    }

    /// Lets each gate in turn push the time forward, until none does.
    fn search(&self, scene: &Scene<'_>, give_up_at: Option<Time>) -> Opening {
        let is_rule = |gate: &&Gate| matches!(gate, Gate::Rule { .. });
        let calendar: Vec<_> = self.gates.iter().filter(|gate| !is_rule(gate)).collect();
        let mut passed = Vec::new();
        if self.first_open(&calendar, scene, None, &mut passed).is_none() {
            passed.retain(|gate| matches!(gate, Gate::Windows { .. } | Gate::Maintenance { .. }));
            return Opening::NoWindow(passed);
        }
        let all: Vec<_> = calendar.into_iter().chain(self.gates.iter().filter(is_rule)).collect();
        // Gates that are closed now are named, even if another's wait would have covered them.
        let mut passed: Vec<_> =
            all.iter().filter(|gate| self.closed(gate, scene, scene.now).is_some()).map(|&gate| gate.clone()).collect();
        match self.first_open(&all, scene, give_up_at, &mut passed) {
            Some(time) => Opening::At(time, passed),
            None if give_up_at.is_some() => Opening::Later,
            None => Opening::NoTime(passed),
        }
    }

    fn first_open(
        &self,
        gates: &[&Gate],
        scene: &Scene<'_>,
        give_up_at: Option<Time>,
        passed: &mut Vec<Gate>,
    ) -> Option<Time> {
        let mut time = scene.now;
        let mut horizon = time + HORIZON;
        let mut open_in_a_row = 0;
        for &gate in gates.iter().cycle() {
            if open_in_a_row == gates.len() {
                break;
            }
            while let Some(Closed(until)) = self.closed(gate, scene, time) {
                if !passed.contains(gate) {
                    passed.push(gate.clone());
                }
                open_in_a_row = 0;
                time = match gate {
                    Gate::Soak { .. } => until?,
                    _ => until?.duration_round_up(MINUTE).ok()?,
                };
                // A freeze or soak has a stated end, so it takes nothing from the time that windows are given.
                if matches!(gate, Gate::Freeze(_) | Gate::Soak { .. }) {
                    horizon = time + HORIZON;
                }
                if time > give_up_at.unwrap_or(horizon) {
                    return None;
                }
            }
            open_in_a_row += 1;
        }
        Some(time)
    }
}

impl Gate {
    fn windows<'a>(&self, program: &'a Program) -> Vec<&'a Window> {
        match self {
            Self::Windows { list, matching } => {
                matching.iter().map(|&index| &program.parts.windows[*list][index]).collect()
            }
            Self::Maintenance { upgrade } => program.upgrades[*upgrade].maintenance.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub fn clauses(&self, program: &Program) -> Vec<ClauseId> {
        let parts = &program.parts;
        match *self {
            Self::Windows { .. } => self.windows(program).iter().map(|window| window.clause).collect(),
            Self::Maintenance { upgrade } => vec![program.upgrades[upgrade].maintenance[0].clause],
            Self::Freeze(index) => vec![parts.freezes[index].clause],
            Self::Soak { stage, .. } => vec![parts.stages[stage].clause],
            Self::Rule { index, .. } => vec![parts.rules[index].clause],
        }
    }

    /// What to say of a step of this length that the gate holds or, with `Effect::Deny`, leaves no time for.
    pub fn notes(&self, program: &Program, effect: Effect, length: TimeDelta) -> Vec<Note> {
        let windows = self.windows(program);
        let outside = |opens: String, need: String| match effect {
            Effect::Deny => format!(
                "The window {opens} leaves no time{need} in the next 366 days that every policy agrees to. \
                 Lengthen it, or make the windows overlap."
            ),
            _ => format!("Waiting for the window {opens}. To go sooner, add a waiver."),
        };
        let clauses = self.clauses(program);
        let texts: Vec<Text> = match *self {
            Self::Windows { .. } => {
                let need = || format!(" for a step of {}", format_duration(length));
                windows.iter().map(|window| Text::Plain(outside(window.to_string(), need()))).collect()
            }
            Self::Maintenance { .. } => {
                let opens: Vec<_> = windows.iter().map(|window| window.to_string()).collect();
                vec![Text::Plain(outside(opens.join(" or "), String::new()))]
            }
            Self::Freeze(index) => {
                let freeze = &program.parts.freezes[index];
                let (from, until) = (format_time(freeze.from), format_time(freeze.until));
                vec![Text::Plain(format!("Frozen from {from} until {until}. To go sooner, add a waiver."))]
            }
            Self::Soak { .. } => {
                vec![Text::Plain("The stage's nodes are soaking. To go sooner, add a waiver.".to_owned())]
            }
            Self::Rule { index, .. } => vec![Text::FailedRule(index)],
        };
        clauses.into_iter().zip(texts).map(|(clause, text)| Note::with(clause, effect, text)).collect()
    }
}
