//! When time lets a step start: windows, freezes, soaks, back-offs, and Wait rules that read `now`.

mod gate;
mod search;

use std::collections::HashMap;

use chrono::TimeDelta;
use chrono_tz::Tz;

pub(super) use self::gate::Gate;
use self::search::{Effort, Search};
use super::context::{Context, EvalContext};
use super::findings::Note;
use super::passes::PendingStep;
use super::soak::Soaking;
use crate::api::time::Time;
use crate::api::{Fact, Otherwise, Version};
use crate::policy::{ClauseId, Program};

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
    /// The first whole minute at which every gate is open, and the gates that were closed before it, with when.
    At(Time, Vec<(Gate, Time)>),
    /// Not before other nodes change.
    Later,
    /// These windows leave no time, which denies the step.
    NoWindow(Vec<Gate>),
    /// These gates leave no time, and one is a rule or a freeze with no end in sight, so the step waits for facts.
    NoTime(Vec<Gate>),
    /// The search was given up, for a rule's cost.
    Unknown(Box<Note>),
}

pub(super) struct Timetable {
    ids: HashMap<Gates, usize>,
    entries: Vec<Entry>,
    effort: Effort,
}

struct Entry {
    gates: Gates,
    /// A rule reads other nodes, so a search holds only for one revision of the cluster.
    volatile: bool,
    /// The last answer, with the time and the revision that it was for.
    searched: Option<(Opening, Time, u64)>,
}

impl Timetable {
    /// For a pass of so many steps.
    pub fn new(steps: usize) -> Self {
        Self { ids: HashMap::new(), entries: Vec::new(), effort: Effort::new(steps) }
    }

    /// An id that all steps with the same gates share.
    pub fn enter(
        &mut self,
        step: &PendingStep,
        scene: &EvalContext<'_>,
        soaks: &[(Soaking, Time)],
        cleared: &[ClauseId],
    ) -> Result<usize, Box<Note>> {
        let Context { program, shortlists, .. } = scene.cx;
        let parts = &program.parts;
        let soaks = soaks.iter().filter(|(soaking, _)| soaking.holds(&step.step));
        let mut gates: Vec<_> =
            soaks.map(|(soaking, until)| Gate::Soak { stage: soaking.stage, until: *until }).collect();
        let name = &scene.cluster.node(step.node).name;
        let backoff = scene.cx.facts.run.backoffs.iter().find(|it| it.node == *name && it.until > scene.now);
        gates.extend(backoff.map(|it| Gate::Backoff {
            withdrawals: it.withdrawals,
            rule: it.rule.clone(),
            until: it.until,
        }));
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
            let clause = parts.freezes[index].clause;
            gates.extend((scene.matches(clause)? && !cleared.contains(&clause)).then_some(Gate::Freeze(index)));
        }
        let mut volatile = false;
        for (index, rule) in parts.rules.iter().enumerate() {
            if rule.otherwise == Otherwise::Wait && rule.reads.now && !cleared.contains(&rule.clause) {
                gates.push(Gate::Rule { index, inputs: scene.inputs(rule) });
                volatile |= rule.reads.other_nodes;
            }
        }
        let gates =
            Gates { gates, target: step.step.target.clone(), length: scene.cx.time_needed(step.node, &step.step) };
        Ok(*self.ids.entry(gates).or_insert_with_key(|gates| {
            self.entries.push(Entry { gates: gates.clone(), volatile, searched: None });
            self.entries.len() - 1
        }))
    }

    /// `next_change` is when a step in flight ends.
    pub fn opening(&mut self, id: usize, scene: &EvalContext<'_>, next_change: Option<Time>) -> Opening {
        let Entry { gates, volatile, searched } = &mut self.entries[id];
        let revision = if *volatile { scene.cluster.revision() } else { 0 };
        let known = searched.as_ref().filter(|(.., searched_in)| *searched_in == revision);
        match known {
            Some((opening, at, _)) if *at == scene.now => return opening.clone(),
            Some((opening @ (Opening::NoWindow(_) | Opening::NoTime(_)), ..)) if !*volatile => return opening.clone(),
            _ => {}
        }
        let search = Search { gates, scene };
        let opening = match known {
            _ if search.closed_now().next().is_none() => Opening::Now,
            Some((opening @ Opening::At(time, _), ..)) if *time > scene.now => opening.clone(),
            _ => search.run(next_change.filter(|_| *volatile), &mut self.effort),
        };
        searched.insert((opening, scene.now, revision)).0.clone()
    }

    /// Whether an opening holds only until other nodes change.
    pub fn is_volatile(&self, id: usize) -> bool {
        self.entries[id].volatile
    }

    /// The warnings for gates that a waiver opens now.
    pub fn waived(&self, id: usize, scene: &EvalContext<'_>) -> Vec<Note> {
        let gates = &self.entries[id].gates;
        let lifted = gates.gates.iter().filter(|gate| !matches!(gate, Gate::Rule { .. })).filter_map(|gate| {
            let program = scene.cx.program;
            let clauses = gate.clauses(program);
            let waived = clauses
                .into_iter()
                .find_map(|clause| Some((clause, program[clause].waiver(&gates.target, scene.now)?)))?;
            Search { gates, scene }.would_be_closed(gate).then(|| Note::waived(waived.0, waived.1))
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
