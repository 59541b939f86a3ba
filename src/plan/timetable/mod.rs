//! When time lets a step start: windows, freezes, limits, soaks, other clusters, back-offs, and Wait rules that read `now` or whose
//! waiver is yet to begin.

mod gate;
mod search;

pub use gate::Opening;

use chrono::TimeDelta;
use chrono_tz::Tz;
use foldhash::HashMap;

use self::gate::Gates;
use self::search::{Effort, Search, both_open};
use super::Effect;
use super::context::{Context, EvalContext};
use super::limits::{LimitGroup, LimitTracker, groups_of};
use super::note::{Note, NoteText};
use super::pending::PendingStep;
use super::promotion::turns;
use super::soak::Soaking;
use crate::api::time::{Time, format_duration};
use crate::api::{Goal, StepKind};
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
    /// Until when each of its limits was full at that search.
    limits_full_until: Vec<Option<Time>>,
}

impl Timetable {
    /// For a pass of so many steps.
    pub fn new(steps: usize) -> Self {
        Self { ids: HashMap::default(), entries: Vec::new(), effort: Effort::new(steps) }
    }

    /// An id that all steps with the same gates share.
    pub fn enter(
        &mut self,
        step: &PendingStep,
        eval: &EvalContext<'_>,
        soaks: &[(Soaking, Time)],
        cleared: &[ClauseId],
    ) -> Result<usize, Box<Note>> {
        let length = eval.cx.time_needed(step.node, step.duration());
        let gates_of = |step: &PendingStep| {
            Self::gates_of(step, &EvalContext { step: Some(&step.step), ..*eval }, soaks, cleared, length)
        };
        let delay = eval.cx.time_needed(step.node, step.step.duration);
        let then = step.then.as_deref().map(gates_of).transpose()?.map(|gates| Box::new(Gates { delay, ..gates }));
        let mut gates = Gates { then, ..gates_of(step)? };
        share_limits(&mut gates, eval.cx.program)?;
        Ok(*self.ids.entry(gates).or_insert_with_key(|gates| {
            let rules = &eval.cx.program.parts.rules;
            let mut all = gates.gates.iter().chain(gates.then.iter().flat_map(|then| &then.gates));
            let volatile = all.any(|gate| matches!(gate, Gate::Rule { index, .. } if rules[*index].reads.other_nodes));
            self.entries.push(CachedOpening {
                gates: gates.clone(),
                volatile,
                searched: None,
                limits_full_until: Vec::new(),
            });
            self.entries.len() - 1
        }))
    }

    fn gates_of(
        step: &PendingStep,
        eval: &EvalContext<'_>,
        soaks: &[(Soaking, Time)],
        cleared: &[ClauseId],
        length: TimeDelta,
    ) -> Result<Gates, Box<Note>> {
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
        let reboot_after = program.upgrades[step.upgrade].reboot_after.filter(|_| step.step.goal == Goal::Reboot);
        gates.extend(reboot_after.map(|(until, clause)| Gate::RebootAfter { clause, until }));
        gates.extend(turns(eval)?.into_iter().map(Gate::Follow));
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
        gates.extend(groups_of(eval)?.into_iter().map(|group| Gate::Limit { group, steps: 1 }));
        let is_waived_later =
            |clause: ClauseId| program[clause].waived_from(&step.step.target, eval.now) > Some(eval.now);
        for &index in &shortlists.timed_rules {
            let rule = &parts.rules[index];
            if (rule.reads.now || is_waived_later(rule.clause)) && !cleared.contains(&rule.clause) {
                gates.push(Gate::Rule { index, inputs: eval.inputs(rule) });
            }
        }
        Ok(Gates { gates, target: step.step.target.clone(), length, delay: TimeDelta::zero(), then: None })
    }

    /// `next_change` is when a step in flight ends.
    pub fn opening(
        &mut self,
        id: usize,
        step: &PendingStep,
        eval: &EvalContext<'_>,
        limits: &LimitTracker,
        next_change: Option<Time>,
    ) -> Opening {
        let CachedOpening { gates, volatile, searched, limits_full_until } = &mut self.entries[id];
        let all = gates.gates.iter().chain(gates.then.iter().flat_map(|then| &then.gates));
        let full_until = all.filter_map(|gate| match gate {
            Gate::Limit { group, steps } => Some(limits.full_until(eval.cx, group, *steps, eval.now)),
            _ => None,
        });
        let full_until: Vec<_> = full_until.collect();
        if *limits_full_until != full_until {
            (*searched, *limits_full_until) = (None, full_until);
        }
        let revision = if *volatile { eval.cluster.revision() } else { 0 };
        let known = searched.as_ref().filter(|(.., searched_in)| *searched_in == revision);
        match known {
            Some((opening, at, _)) if *at == eval.now => return opening.clone(),
            Some((opening @ (Opening::NoWindow(_) | Opening::NoTime(_)), ..)) if !*volatile => return opening.clone(),
            _ => {}
        }
        let search = Search { gates, eval, limits };
        let last = &EvalContext { step: Some(&step.last().step), ..*eval };
        let then = gates.then.as_deref().map(|gates| Search { gates, eval: last, limits });
        let give_up_at = next_change.filter(|_| *volatile);
        let opening = match known {
            _ if then.iter().chain([&search]).all(|it| it.closed_now().next().is_none()) => Opening::Now,
            Some((opening @ Opening::At(time, _), ..)) if *time > eval.now => opening.clone(),
            _ => match then {
                Some(then) => both_open([search, then], give_up_at, &mut self.effort),
                None => search.run(give_up_at, &mut self.effort),
            },
        };
        searched.insert((opening, eval.now, revision)).0.clone()
    }

    /// Whether an opening holds only until other nodes change.
    pub fn is_volatile(&self, id: usize) -> bool {
        self.entries[id].volatile
    }

    /// The warnings for gates that a waiver opens now.
    pub fn waived(&self, id: usize, eval: &EvalContext<'_>, limits: &LimitTracker) -> Vec<Note> {
        let (first, program) = (&self.entries[id].gates, eval.cx.program);
        let steps = [first].into_iter().chain(first.then.as_deref()).filter(|_| program.has_waivers);
        let all = steps.flat_map(|gates| gates.gates.iter().map(move |gate| (gates, gate)));
        let lifted = all.filter(|(_, gate)| !matches!(gate, Gate::Rule { .. })).filter_map(|(gates, gate)| {
            let clauses = gate.clauses(program);
            let waived = clauses
                .into_iter()
                .find_map(|clause| Some((clause, program[clause].waiver(&gates.target, eval.now)?)))?;
            Search { gates, eval, limits }.would_be_closed(gate).then(|| Note::waived(waived.0, waived.1))
        });
        lifted.collect()
    }

    /// What to say of steps that this gate of theirs holds or, with `Effect::Deny`, leaves no time for.
    pub fn notes(
        &self,
        id: usize,
        gate: &Gate,
        effect: Effect,
        length: TimeDelta,
        eval: &EvalContext<'_>,
    ) -> Vec<Note> {
        let (first, program) = (&self.entries[id].gates, eval.cx.program);
        let notes = gate.notes(program, effect, length);
        let Some(next) = first.then.as_deref().filter(|next| next.gates.contains(gate)) else { return notes };
        // Without this, the advice to add a waiver would puzzle someone who has added one.
        let falls_short = |clause: ClauseId| {
            let starts = [first, next].map(|gates| program[clause].waived_from(&gates.target, eval.now));
            starts.into_iter().flatten().min().is_some_and(|start| {
                [start, start + next.delay].iter().any(|&time| program[clause].waiver(&next.target, time).is_none())
            })
        };
        let of_next = !first.gates.contains(gate);
        let explained = |note: Note| match (&note.text, next.target.known()) {
            (NoteText::Plain(message), Some(target)) if falls_short(note.clause) => {
                let delay = format_duration(program.estimate(StepKind::Talos));
                let text = NoteText::plain(format!(
                    "{message} Its waiver does not cover the Kubelet step under the same drain, which has the target \
                     {target} and starts {delay} after the Talos step."
                ));
                Note { text, of_next, ..note }
            }
            _ => Note { of_next, ..note },
        };
        notes.into_iter().map(explained).collect()
    }

    pub fn gates(&self, id: usize) -> &[Gate] {
        &self.entries[id].gates.gates
    }

    /// The groups that these steps count in.
    pub fn limits(&self, id: usize) -> impl Iterator<Item = &LimitGroup> {
        self.gates(id).iter().filter_map(Gate::limit_group)
    }

    /// Those that the steps which follow under the same cordon count in.
    pub fn next_limits(&self, id: usize) -> impl Iterator<Item = &LimitGroup> {
        self.entries[id].gates.then.iter().flat_map(|then| &then.gates).filter_map(Gate::limit_group)
    }

    pub fn zone(&self, id: usize, program: &Program) -> Option<Tz> {
        self.gates(id).iter().find_map(|gate| Some(gate.windows(program).first()?.zone))
    }
}

/// A group that counts both steps under a cordon needs room for both at the start, or the drain would be wasted. One that
/// never has it refuses this route.
fn share_limits(gates: &mut Gates, program: &Program) -> Result<(), Box<Note>> {
    for gate in gates.then.iter_mut().flat_map(|then| &mut then.gates) {
        if let Gate::Limit { group, steps } = gate
            && gates.gates.iter().any(|first| first.limit_group() == Some(group))
        {
            *steps = 2;
            let limit = &program.parts.limits[group.limit];
            if limit.max < *steps {
                let message =
                    "It counts both steps under one drain, and has room for one. Raise `max`, or narrow its `match`.";
                return Err(Box::new(Note::new(limit.clause, Effect::Deny, message)));
            }
        }
    }
    Ok(())
}
