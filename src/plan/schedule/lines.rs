//! Steps that budgets and time treat alike share a line, which waits as one.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::queue::{BranchId, Queue};
use crate::api::time::Time;
use crate::plan::budgets::{BudgetMembership, BudgetTracker, Full};
use crate::plan::note::Note;
use crate::plan::timetable::Gate;
use crate::policy::ClauseId;

#[derive(Default)]
pub struct Lines {
    queue: Queue<Attribute>,
    /// By branch. Only a leaf is a line.
    lines: Vec<Option<Line>>,
    /// By step, from `first_step`.
    line_of: Vec<BranchId>,
    first_step: usize,
    /// What is put aside until the next instant.
    passed_over: Vec<BranchId>,
    /// The lines that are put aside until a time.
    parked: BTreeSet<(Time, BranchId)>,
}

pub struct Line {
    /// Its gates in the timetable, or why they are not known.
    pub gates: Result<usize, Box<Note>>,
    /// The gates of which its steps already have a finding.
    pub reported: Vec<Gate>,
    /// When it opens, and what it waits for until then.
    pub awaited: Option<(Time, Vec<ClauseId>)>,
}

/// What decides whether a step has a slot.
pub struct StepAttributes {
    /// Of the step, and of the last under the same cordon.
    pub upgrades: [usize; 2],
    pub control_plane: bool,
    /// The end of its own cooldown will set the node apart from those that it is like.
    pub cooling: bool,
    /// The budgets with the fewest groups come first, since one full group there holds the most.
    pub memberships: Vec<BudgetMembership>,
    pub limits: Vec<LimitBranch>,
}

/// A step's group in one limit. Limits stand among the budgets, by their number of groups too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LimitBranch {
    /// How many of the step's budgets have no more groups than the limit.
    pub after_budgets: usize,
    pub groups: usize,
    pub limit: usize,
    pub group: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Attribute {
    Upgrade([usize; 2]),
    ControlPlane(bool),
    Alone(usize),
    Budget(usize),
    BudgetMembership(BudgetMembership),
    Limit(LimitBranch),
    Gates(Option<usize>),
}

impl Lines {
    /// Steps are added in their order.
    pub fn add(&mut self, step: usize, attributes: StepAttributes, gates: Result<usize, Box<Note>>) {
        let StepAttributes { upgrades, control_plane, cooling, memberships, mut limits } = attributes;
        limits.sort_unstable();
        let shared = (0..=memberships.len()).flat_map(|place| {
            let limits = limits.iter().filter(move |it| it.after_budgets == place).map(|&it| Attribute::Limit(it));
            let budget =
                memberships.get(place).map(|&it| [Attribute::Budget(it.budget), Attribute::BudgetMembership(it)]);
            limits.chain(budget.into_iter().flatten())
        });
        let path = [Attribute::Upgrade(upgrades), Attribute::ControlPlane(control_plane)].into_iter();
        let path = path
            .chain((cooling || gates.is_err()).then_some(Attribute::Alone(step)))
            .chain(shared)
            .chain([Attribute::Gates(gates.as_ref().ok().copied())]);
        let leaf = self.queue.leaf(path);
        self.lines.resize_with(self.lines.len().max(leaf + 1), || None);
        self.lines[leaf].get_or_insert(Line { gates, reported: Vec::new(), awaited: None });
        if self.line_of.is_empty() {
            self.first_step = step;
        }
        self.line_of.resize(step + 1 - self.first_step, leaf);
        self.queue.insert(leaf, step);
    }

    /// The first step whose line is not put aside.
    pub fn first(&self) -> Option<usize> {
        self.queue.first()
    }

    pub fn id(&self, step: usize) -> BranchId {
        self.line_of[step - self.first_step]
    }

    pub fn of(&self, step: usize) -> &Line {
        self.lines[self.id(step)].as_ref().expect("every step has a line")
    }

    pub fn of_mut(&mut self, step: usize) -> &mut Line {
        let id = self.id(step);
        self.lines[id].as_mut().expect("every step has a line")
    }

    /// The steps that are in this step's line at present.
    pub fn steps_in_line(&self, step: usize) -> impl Iterator<Item = usize> {
        self.queue.steps(self.id(step))
    }

    pub fn leave(&mut self, step: usize) {
        self.queue.remove(self.id(step), step);
    }

    pub fn rejoin(&mut self, step: usize) {
        self.queue.insert(self.id(step), step);
    }

    /// Passes over every step that lacks a slot for one of the same reasons. Within an instant, no slot comes free.
    pub fn pass_over_full(&mut self, step: usize, reasons: &[Full], budgets: &BudgetTracker) {
        let shares_a_reason = |(_, shared): &(BranchId, Attribute)| {
            reasons.iter().any(|&reason| match (reason, *shared) {
                (Full::Parallelism(_), Attribute::Upgrade(_)) | (Full::ControlPlane, Attribute::ControlPlane(_)) => {
                    true
                }
                (Full::Group { budget, .. }, Attribute::BudgetMembership(membership)) => membership.budget == budget,
                (Full::OtherGroup { budget, .. }, Attribute::Budget(shared)) => shared == budget,
                _ => false,
            })
        };
        let widest = self.queue.path(self.id(step)).filter(shares_a_reason).last();
        let (branch, shared) = widest.expect("every reason is about something on the path");
        let except = if let Attribute::Budget(budget) = shared { budgets.memberships_with_turn(budget) } else { None };
        self.queue.put_aside(branch, except.into_iter().flatten().map(Attribute::BudgetMembership));
        self.passed_over.push(branch);
    }

    /// Passes over this step's line for the present instant.
    pub fn pass_over(&mut self, step: usize) {
        self.queue.put_aside(self.id(step), []);
        self.passed_over.push(self.id(step));
    }

    /// Puts this step's line aside until a whole minute, or for good.
    pub fn park(&mut self, step: usize, until: Option<Time>) {
        self.queue.put_aside(self.id(step), []);
        self.parked.extend(until.map(|until| (until, self.id(step))));
    }

    /// Puts aside the lines that share this step's group in a limit, which is full until then.
    pub fn park_limit(&mut self, step: usize, limit: usize, until: Time) {
        let is_limit =
            |(_, shared): &(BranchId, Attribute)| matches!(shared, Attribute::Limit(it) if it.limit == limit);
        let (branch, _) = self.queue.path(self.id(step)).find(is_limit).expect("each of its limits is on the path");
        self.queue.put_aside(branch, []);
        self.parked.insert((until, branch));
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.parked.first().map(|&(time, _)| time)
    }

    pub fn begin_instant(&mut self, now: Time) {
        self.passed_over.drain(..).for_each(|branch| self.queue.take_back(branch));
        // What a line waits for may end within the minute before it is woken.
        while self.next_wake().is_some_and(|alarm| alarm - now < TimeDelta::minutes(1))
            && let Some((_, line)) = self.parked.pop_first()
        {
            self.queue.take_back(line);
        }
    }
}
