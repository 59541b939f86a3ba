//! What the schedule of a pass keeps, and what it can ask about one step.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use super::held::Held;
use super::lines::{LimitBranch, Lines, StepAttributes};
use super::others::ReadsOfOthers;
use crate::api::time::Time;
use crate::api::{OpenPass, StepKind};
use crate::plan::budgets::BudgetTracker;
use crate::plan::context::{Context, EvalContext};
use crate::plan::judge::{Judgement, judge};
use crate::plan::note::Note;
use crate::plan::ordering::{NodeFailure, Queued};
use crate::plan::pending::{PendingStep, versions};
use crate::plan::proof::StageMembers;
use crate::plan::record::PlanParts;
use crate::plan::soak::Soaking;
use crate::plan::stage::stage_id;
use crate::plan::state::State;
use crate::plan::timetable::{Gate, Opening, Timetable};
use crate::plan::{Effect, Moment, Placement, PlannedStep, precheck, tracer};
use crate::policy::ClauseId;

pub struct Schedule<'a> {
    pub cx: &'a Context<'a>,
    pub pass: &'a OpenPass,
    pub state: &'a mut State,
    pub record: &'a mut PlanParts,
    pub budgets: BudgetTracker,
    pub timetable: Timetable,
    /// Every step of the pass, in order. A step is named by its place here.
    pub steps_in_order: Vec<Queued>,
    /// The steps of the stage that is running.
    pub stage: Range<usize>,
    /// Those of them that have not started.
    pub waiting: BTreeSet<usize>,
    /// The soaks that the stage may wait for, and when they end.
    pub soaks: Vec<(Soaking, Time)>,
    pub members: StageMembers,
    /// The same for the Talos steps that go before kubelets under one cordon.
    pub first_halves: Option<(OpenPass, StageMembers)>,
    pub lines: Lines,
    pub held: Held,
    pub others: ReadsOfOthers<'a>,
    /// What the next wave will have waited for.
    pub awaited: BTreeSet<ClauseId>,
    /// The steps that follow others under the same cordon, by when they start, until their wave is written.
    pub following: BTreeMap<Time, Vec<PlannedStep>>,
}

pub fn eval<'a>(cx: &'a Context<'a>, state: &'a State, step: &'a PendingStep) -> EvalContext<'a> {
    cx.eval(&state.cluster, step.node, Some(&step.step), state.clock)
}

impl Schedule<'_> {
    /// Evaluates ahead the rules whose answer stands until a waiting node changes.
    pub fn precheck(&mut self) {
        let evals = self.waiting.iter().map(|&index| eval(self.cx, self.state, &self.steps_in_order[index].step));
        let has_talos = !self.state.drained_once.is_empty();
        let kinds: Vec<_> = [self.pass.kind].into_iter().chain(has_talos.then_some(StepKind::Talos)).collect();
        let open = precheck::open_rules(self.cx.program, &evals.collect::<Vec<_>>(), &kinds);
        for (&index, open) in self.waiting.iter().zip(open) {
            self.steps_in_order[index].step.open_rules = Some(open);
        }
    }

    pub fn form_lines(&mut self) {
        (self.lines, self.held) = Default::default();
        let entered: Vec<_> = self.waiting.clone().into_iter().map(|index| (index, self.gates(index))).collect();
        let mut groups = vec![HashMap::new(); self.cx.program.parts.limits.len()];
        for group in entered.iter().flat_map(|(_, gates)| gates).flat_map(|&gates| self.timetable.limits(gates)) {
            let number = groups[group.limit].len();
            groups[group.limit].entry(group).or_insert(number);
        }
        for (index, gates) in entered {
            let step = &self.steps_in_order[index].step;
            let (node, upgrades) = (step.node, [step.upgrade, step.last().upgrade]);
            let mut cooldowns = self.state.cooldowns.range((node, 0)..(node + 1, 0));
            let memberships = self.budgets.memberships(node);
            let limits = gates.iter().flat_map(|&gates| self.timetable.limits(gates)).map(|group| {
                let all = &groups[group.limit];
                let after_budgets = memberships.partition_point(|it| self.budgets.group_count(it.budget) <= all.len());
                LimitBranch { after_budgets, groups: all.len(), limit: group.limit, group: all[group] }
            });
            let attributes = StepAttributes {
                limits: limits.collect(),
                upgrades,
                control_plane: self.state.cluster.node(node).is_control_plane(),
                cooling: cooldowns.any(|(_, &end)| end > self.state.clock),
                memberships,
            };
            self.lines.add(index, attributes, gates);
        }
    }

    pub fn gates(&mut self, index: usize) -> Result<usize, Box<Note>> {
        let step = &self.steps_in_order[index].step;
        self.timetable.enter(step, &eval(self.cx, self.state, step), &self.soaks, &self.state.cleared)
    }

    /// A step whose gates are not known is judged at once, which makes it unknown or denied.
    pub fn opening(&mut self, index: usize, gates: &Result<usize, Box<Note>>) -> Opening {
        let step = &self.steps_in_order[index].step;
        let eval = eval(self.cx, self.state, step);
        gates.as_ref().map_or(Opening::Now, |&gates| {
            self.timetable.opening(gates, step, &eval, &self.state.limits, self.state.next_end())
        })
    }

    pub fn judge(&mut self, index: usize, gates: &Result<usize, Box<Note>>) -> Judgement {
        let step = &self.steps_in_order[index].step;
        let mut judgement = judge(step, &eval(self.cx, self.state, step), &self.state.cleared, self.state.clock);
        judgement.notes.extend(gates.as_ref().err().map(|note| (**note).clone()));
        if let Some((next, (from, to))) = step.then.as_deref().zip(versions(step)) {
            // It is judged on the node as the first step leaves it.
            self.state.cluster.set_version(step.node, step.step.kind, to);
            let eval = eval(self.cx, self.state, next);
            let start = eval.now + self.cx.time_needed(step.node, step.step.duration);
            judgement.add_next(judge(next, &eval, &self.state.cleared, start), &eval);
            self.state.cluster.set_version(step.node, step.step.kind, from);
        }
        judgement
    }

    /// What one of the step's `gates` says of it.
    pub fn gate_notes(&self, index: usize, gates: &Result<usize, Box<Note>>, gate: &Gate, effect: Effect) -> Vec<Note> {
        let step = &self.steps_in_order[index].step;
        let eval = eval(self.cx, self.state, step);
        gates.iter().flat_map(|&id| self.timetable.notes(id, gate, effect, step.duration(), &eval)).collect()
    }

    pub fn report<'n>(&mut self, index: usize, notes: impl IntoIterator<Item = &'n Note>) {
        let step = &self.steps_in_order[index].step;
        for note in notes {
            let step = if note.of_next { step.last() } else { step };
            self.record.findings.report(note, &eval(self.cx, self.state, step));
        }
    }

    /// Whether the clock is still at the instant that the plan is made for.
    pub fn is_present(&self) -> bool {
        self.state.timed && self.state.clock == self.cx.options.now
    }

    pub fn trace<'n>(&mut self, index: usize, moment: Moment, notes: impl IntoIterator<Item = &'n Note>) {
        let queued = &self.steps_in_order[index];
        let step = &queued.step;
        if !tracer::is_traced(&eval(self.cx, self.state, step)) {
            return;
        }
        let (of_next, own): (Vec<_>, Vec<_>) = notes.into_iter().partition(|note| note.of_next);
        let placement = || Placement {
            stage: stage_id(self.cx.program, queued.stage),
            position: index + 1,
            of: self.steps_in_order.len(),
            etcd_leader: queued.leader,
            budgets: self.budgets.describe_memberships(self.cx, &queued.step),
        };
        let first = eval(self.cx, self.state, step);
        self.record.traces.extend(tracer::trace(&first, self.state.timed, moment, own, || Some(placement())));
        if let Some((next, (from, to))) = step.then.as_deref().zip(versions(step)) {
            self.state.cluster.set_version(step.node, step.step.kind, to);
            let start = (moment == Moment::Started).then(|| self.state.clock + step.step.duration);
            let eval = eval(self.cx, self.state, next).at(start);
            self.record.traces.extend(tracer::trace(&eval, self.state.timed, moment, of_next, || None));
            self.state.cluster.set_version(step.node, step.step.kind, from);
        }
    }

    /// After what the budgets match may have changed. Gives the expressions that failed.
    pub fn recount(&mut self) -> Vec<NodeFailure> {
        let mut failures = Vec::new();
        self.budgets = BudgetTracker::new(self.cx, self.state, self.pass.kind, &mut failures);
        self.form_lines();
        failures
    }
}
