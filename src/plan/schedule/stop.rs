//! What happens when nothing more can start: the pass waits for facts, is refused, or cannot be judged.

use std::collections::{BTreeMap, BTreeSet};

use super::Schedule;
use crate::api::Fact;
use crate::facts::NodeId;
use crate::plan::findings::Findings;
use crate::plan::judge::Judgement;
use crate::plan::note::Note;
use crate::plan::ordering::NodeFailure;
use crate::plan::timetable::Opening;
use crate::plan::{Effect, Moment};

impl Schedule<'_> {
    /// Records what holds each step, then goes on as if that had cleared. If only denied steps are left, the pass is
    /// refused.
    pub(super) fn suppose_cleared(&mut self) -> Result<(), Blocked> {
        let mut held = BTreeSet::new();
        let mut cleared = BTreeSet::new();
        for index in self.waiting.clone() {
            let judgement = self.judge_whole(index);
            if judgement.has(Effect::Deny) {
                continue;
            }
            if judgement.has(Effect::Unknown) {
                self.report(index, judgement.with(Effect::Unknown));
                return Err(self.give_up());
            }
            held.insert(index);
            cleared.extend(judgement.with(Effect::Wait).map(|note| note.clause));
            self.report(index, judgement.with(Effect::Wait));
            self.trace(index, Moment::Held, judgement.with(Effect::Wait));
        }
        if held.is_empty() {
            return Err(self.refuse());
        }
        self.report_missing_slots(held);
        let cluster = &mut self.state.cluster;
        let down: Vec<NodeId> =
            (0..cluster.nodes().len()).filter(|&id| cluster.node(id).ready == Fact::Known(false)).collect();
        if cleared.is_empty() && down.is_empty() && !self.record.findings.has(Effect::Unknown) {
            let message = "The planner found no way forward and no rule that holds it. Please report this.";
            self.record.findings.add(&Note::new(self.cx.program.planner.known_facts, Effect::Unknown, message), []);
        }
        if self.record.findings.has(Effect::Unknown) {
            return Err(Blocked::Unknown);
        }
        down.into_iter().for_each(|node| cluster.set_ready(node, true));
        self.state.timed = false;
        self.state.cleared.extend(&cleared);
        self.awaited.extend(cleared);
        self.precheck();
        self.others.update(self.cx, self.state);
        let failures = self.recount();
        self.check(failures)
    }

    pub(super) fn report_missing_slots(&mut self, steps: BTreeSet<usize>) {
        let mut notes = BTreeMap::new();
        for index in steps {
            let step = &self.steps_in_order[index].step;
            let upgrade = step.upgrade;
            for full in self.budgets.full(self.cx, self.state, step).collect::<Vec<_>>() {
                let note = notes
                    .entry((full, upgrade))
                    .or_insert_with(|| self.budgets.describe(self.cx, self.state, full, Some(upgrade)));
                self.report(index, [&*note]);
                self.trace(index, Moment::Held, [&*note]);
            }
        }
    }

    /// An expression of a stage, an order or a budget has failed, if there are any failures.
    pub(super) fn check(&mut self, failures: Vec<NodeFailure>) -> Result<(), Blocked> {
        if failures.is_empty() { Ok(()) } else { Err(self.fail(failures)) }
    }

    /// The pass is unknown for these failures, unless their steps are denied anyway.
    pub(super) fn fail(&mut self, failures: Vec<NodeFailure>) -> Blocked {
        let remaining = self.remaining();
        let denied =
            remaining.iter().copied().filter(|&index| self.judge_whole(index).has(Effect::Deny)).collect::<Vec<_>>();
        let nodes: BTreeSet<NodeId> = denied.iter().map(|&index| self.steps_in_order[index].step.node).collect();
        if !denied.is_empty()
            && (denied.len() == remaining.len() || failures.iter().all(|(node, _)| nodes.contains(node)))
        {
            return self.refuse();
        }
        for (node, note) in failures {
            self.record.findings.add(&note, [node]);
        }
        self.give_up()
    }

    /// Reports what is unknown of every step that is left, so that one run shows all there is to mend.
    pub(super) fn give_up(&mut self) -> Blocked {
        for index in self.remaining() {
            let gates = self.gates(index);
            let judgement = self.judge(index, &gates);
            if !judgement.has(Effect::Deny) {
                self.report(index, judgement.with(Effect::Unknown));
                self.trace(index, Moment::Unknown, judgement.with(Effect::Unknown));
            }
        }
        Blocked::Unknown
    }

    /// Leaves in the record only the denials, for every node that is left.
    fn refuse(&mut self) -> Blocked {
        self.record.findings = Findings::default();
        self.record.traces.clear();
        for index in self.remaining() {
            let judgement = self.judge_whole(index);
            self.report(index, judgement.with(Effect::Deny));
            self.trace(index, Moment::Denied, judgement.with(Effect::Deny));
        }
        Blocked::Refused
    }

    fn remaining(&self) -> Vec<usize> {
        self.waiting.iter().copied().chain(self.stage.end..self.steps_in_order.len()).collect()
    }

    /// The rules and the timetable together. Here a rule on the clock holds only a step for which it leaves no time.
    fn judge_whole(&mut self, index: usize) -> Judgement {
        let program = self.cx.program;
        let gates = self.gates(index);
        let mut judgement = self.judge(index, &gates);
        judgement.notes.retain(|note| !note.waits_for_the_clock(program));
        let (effect, closed) = match self.opening(index, &gates) {
            Opening::NoWindow(closed) => (Effect::Deny, closed),
            Opening::NoTime(closed) => (Effect::Wait, closed),
            Opening::Unknown(note) => {
                judgement.notes.push(*note);
                return judgement;
            }
            Opening::Now | Opening::At(..) | Opening::Later => return judgement,
        };
        judgement.notes.extend(closed.iter().flat_map(|gate| self.gate_notes(index, &gates, gate, effect)));
        judgement
    }
}

/// Why a pass cannot be finished. The findings are in its record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blocked {
    Refused,
    Unknown,
}
