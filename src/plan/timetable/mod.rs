//! When time lets a step start: windows, freezes, soaks, back-offs, and Wait rules that read `now`.

mod gate;
mod search;

pub use gate::Opening;

use std::collections::HashMap;

use chrono_tz::Tz;

use self::gate::Gates;
use self::search::{Effort, Search};
use super::context::{Context, EvalContext};
use super::note::Note;
use super::passes::PendingStep;
use super::soak::Soaking;
use crate::api::Otherwise;
use crate::api::time::Time;
use crate::policy::{ClauseId, Program};

pub(super) use self::gate::Gate;

pub struct Timetable {
    ids: HashMap<Gates, usize>,
    entries: Vec<CachedOpening>,
    effort: Effort,
}

struct CachedOpening {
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
        eval: &EvalContext<'_>,
        soaks: &[(Soaking, Time)],
        cleared: &[ClauseId],
    ) -> Result<usize, Box<Note>> {
        let Context { program, shortlists, .. } = eval.cx;
        let parts = &program.parts;
        let soaks = soaks.iter().filter(|(soaking, _)| soaking.holds(&step.step));
        let mut gates: Vec<_> =
            soaks.map(|(soaking, until)| Gate::Soak { stage: soaking.stage, until: *until }).collect();
        let name = &eval.cluster.node(step.node).name;
        let backoff = eval.cx.facts.run.backoffs.iter().find(|it| it.node == *name && it.until > eval.now);
        gates.extend(backoff.map(|it| Gate::Backoff {
            withdrawals: it.withdrawals,
            rule: it.rule.clone(),
            until: it.until,
        }));
        for (list, windows) in parts.windows.iter().enumerate() {
            let mut matching = Vec::new();
            for index in eval.candidates(&shortlists.windows[list]) {
                matching.extend(eval.matches(windows[index].clause)?.then_some(index));
            }
            gates.extend((!matching.is_empty()).then_some(Gate::Windows { list, matching }));
        }
        if !program.upgrades[step.upgrade].maintenance.is_empty() {
            gates.push(Gate::Maintenance { upgrade: step.upgrade });
        }
        for index in eval.candidates(&shortlists.freezes) {
            let clause = parts.freezes[index].clause;
            gates.extend((eval.matches(clause)? && !cleared.contains(&clause)).then_some(Gate::Freeze(index)));
        }
        let mut volatile = false;
        for (index, rule) in parts.rules.iter().enumerate() {
            if rule.otherwise == Otherwise::Wait && rule.reads.now && !cleared.contains(&rule.clause) {
                gates.push(Gate::Rule { index, inputs: eval.inputs(rule) });
                volatile |= rule.reads.other_nodes;
            }
        }
        let gates =
            Gates { gates, target: step.step.target.clone(), length: eval.cx.time_needed(step.node, &step.step) };
        Ok(*self.ids.entry(gates).or_insert_with_key(|gates| {
            self.entries.push(CachedOpening { gates: gates.clone(), volatile, searched: None });
            self.entries.len() - 1
        }))
    }

    /// `next_change` is when a step in flight ends.
    pub fn opening(&mut self, id: usize, eval: &EvalContext<'_>, next_change: Option<Time>) -> Opening {
        let CachedOpening { gates, volatile, searched } = &mut self.entries[id];
        let revision = if *volatile { eval.cluster.revision() } else { 0 };
        let known = searched.as_ref().filter(|(.., searched_in)| *searched_in == revision);
        match known {
            Some((opening, at, _)) if *at == eval.now => return opening.clone(),
            Some((opening @ (Opening::NoWindow(_) | Opening::NoTime(_)), ..)) if !*volatile => return opening.clone(),
            _ => {}
        }
        let search = Search { gates, eval };
        let opening = match known {
            _ if search.closed_now().next().is_none() => Opening::Now,
            Some((opening @ Opening::At(time, _), ..)) if *time > eval.now => opening.clone(),
            _ => search.run(next_change.filter(|_| *volatile), &mut self.effort),
        };
        searched.insert((opening, eval.now, revision)).0.clone()
    }

    /// Whether an opening holds only until other nodes change.
    pub fn is_volatile(&self, id: usize) -> bool {
        self.entries[id].volatile
    }

    /// The warnings for gates that a waiver opens now.
    pub fn waived(&self, id: usize, eval: &EvalContext<'_>) -> Vec<Note> {
        let gates = &self.entries[id].gates;
        let lifted = gates.gates.iter().filter(|gate| !matches!(gate, Gate::Rule { .. })).filter_map(|gate| {
            let program = eval.cx.program;
            let clauses = gate.clauses(program);
            let waived = clauses
                .into_iter()
                .find_map(|clause| Some((clause, program[clause].waiver(&gates.target, eval.now)?)))?;
            Search { gates, eval }.would_be_closed(gate).then(|| Note::waived(waived.0, waived.1))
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
