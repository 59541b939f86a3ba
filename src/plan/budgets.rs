//! Counts unavailable nodes against the budgets, one change at a time.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Effect;
use super::context::Context;
use super::note::{Note, some_of};
use super::ordering::NodeFailure;
use super::pending::PendingStep;
use super::state::{RunningStep, State};
use crate::api::{Fact, StepKind};
use crate::facts::NodeId;
use crate::policy::ClauseId;
use crate::policy::cel::{Expression, Key};

pub(super) struct BudgetTracker {
    kind: StepKind,
    /// The policies' budgets, then the one that is shared by the nodes which none of those matches.
    budgets: Vec<BudgetGroups>,
    /// By node.
    memberships: Vec<Vec<BudgetMembership>>,
    in_flight_by_upgrade: Vec<usize>,
    control_planes_in_flight: usize,
    /// Whether facts that do not have readiness leave it to the cluster, as `builtin/node-ready` then says.
    defers_readiness: bool,
    /// Whether no planned step changes what the budgets' expressions say of a node.
    is_fixed: bool,
}

#[derive(Default)]
struct BudgetGroups {
    groups: Vec<Group>,
    by_key: HashMap<Option<Key>, usize>,
    groups_with_unavailable: BTreeSet<usize>,
}

#[derive(Default)]
struct Group {
    size: usize,
    unavailable: usize,
}

/// A node's place in one budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BudgetMembership {
    pub budget: usize,
    group: usize,
    unavailable: bool,
}

/// Why a step has no slot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Full {
    Group { budget: usize, group: usize, limit: usize },
    OtherGroup { budget: usize, group: usize },
    Parallelism(usize),
    ControlPlane,
}

impl BudgetTracker {
    pub fn new(cx: &Context<'_>, state: &State, kind: StepKind, failures: &mut Vec<NodeFailure>) -> Self {
        let stated = cx.program.parts.budgets.iter();
        let mut expressions =
            stated.flat_map(|budget| cx.program[budget.clause].matcher.iter().chain(&budget.group_by));
        let mut budgets = Self {
            is_fixed: expressions.all(Expression::is_fixed),
            kind,
            budgets: (0..=cx.program.parts.budgets.len()).map(|_| BudgetGroups::default()).collect(),
            memberships: vec![Vec::new(); state.cluster.nodes().len()],
            in_flight_by_upgrade: vec![0; cx.program.upgrades.len()],
            control_planes_in_flight: 0,
            defers_readiness: !cx.options.strict,
        };
        let mut in_flight = vec![false; budgets.memberships.len()];
        for running_step in state.running.values() {
            in_flight[running_step.node] = true;
            budgets.count_in_flight(state, running_step, true);
        }
        for (node, in_flight) in in_flight.into_iter().enumerate() {
            failures.extend(budgets.assign(cx, state, node, in_flight).err().map(|note| (node, *note)));
        }
        budgets
    }

    /// The budgets that count this node, those with the fewest groups first.
    pub fn memberships(&self, node: NodeId) -> Vec<BudgetMembership> {
        let mut memberships = self.memberships[node].clone();
        memberships.sort_by_key(|membership| self.budgets[membership.budget].groups.len());
        memberships
    }

    pub fn group_count(&self, budget: usize) -> usize {
        self.budgets[budget].groups.len()
    }

    /// While one group goes at a time and some node is unavailable, only these memberships may have a slot.
    pub fn memberships_with_turn(&self, budget: usize) -> Option<[BudgetMembership; 2]> {
        let groups = &self.budgets[budget].groups_with_unavailable;
        let &group = groups.first().filter(|_| groups.len() == 1)?;
        Some([false, true].map(|unavailable| BudgetMembership { budget, group, unavailable }))
    }

    pub fn count_in_flight(&mut self, state: &State, running_step: &RunningStep, starts: bool) {
        let change = |count: &mut usize| *count = if starts { *count + 1 } else { *count - 1 };
        for upgrade in running_step.upgrades() {
            change(&mut self.in_flight_by_upgrade[upgrade]);
        }
        if state.cluster.node(running_step.node).is_control_plane() {
            change(&mut self.control_planes_in_flight);
        }
    }

    /// Decides anew which budgets match a node, if their expressions read what its step may have changed.
    pub fn after_step(
        &mut self,
        cx: &Context<'_>,
        state: &State,
        node: NodeId,
        was_real: bool,
    ) -> Result<(), Box<Note>> {
        let is_shared = self.memberships[node].iter().any(|it| it.budget == self.budgets.len() - 1);
        if was_real || !self.is_fixed || (is_shared && !self.shares_default_budget(cx, state, node)) {
            return self.assign(cx, state, node, false);
        }
        self.refresh(state, node);
        Ok(())
    }

    fn assign(&mut self, cx: &Context<'_>, state: &State, node: NodeId, in_flight: bool) -> Result<(), Box<Note>> {
        let eval = cx.eval(&state.cluster, node, None, state.clock);
        let mut keys = Vec::new();
        for index in eval.candidates(&cx.shortlists.budgets) {
            let budget = &cx.program.parts.budgets[index];
            if eval.matches(budget.clause)? {
                let key = budget.group_by.as_ref().map(|by| by.key(&eval.bindings(budget.clause))).transpose();
                keys.push((index, key.map_err(|failure| Note::unknown(budget.clause, &failure))?));
            }
        }
        if keys.is_empty() && (in_flight || self.shares_default_budget(cx, state, node)) {
            keys.push((self.budgets.len() - 1, None));
        }
        let memberships = keys.into_iter().map(|(budget, key)| BudgetMembership {
            budget,
            group: self.budgets[budget].group(key),
            unavailable: false,
        });
        let memberships = memberships.collect();
        self.count(node, false);
        self.memberships[node] = memberships;
        self.count(node, true);
        self.refresh(state, node);
        Ok(())
    }

    /// Takes note of a node's readiness and cooldowns. One that is not known to be ready is unavailable.
    pub fn refresh(&mut self, state: &State, node: NodeId) {
        self.count(node, false);
        let ready = &state.cluster.node(node).ready;
        let ready = *ready == Fact::Known(true) || self.is_deferred(ready);
        for membership in &mut self.memberships[node] {
            membership.unavailable =
                !ready || state.cooldowns.get(&(node, membership.budget)).is_some_and(|&end| end > state.clock);
        }
        self.count(node, true);
    }

    fn is_deferred(&self, ready: &Fact<bool>) -> bool {
        self.defers_readiness && ready.is_absent()
    }

    /// Everything that leaves this step without a slot.
    pub fn full<'s>(
        &'s self,
        cx: &'s Context<'_>,
        state: &State,
        step: &PendingStep,
    ) -> impl Iterator<Item = Full> + 's {
        let limit = |upgrade: usize| cx.program.upgrades[upgrade].parallelism;
        let upgrades = || step.chain().map(|it| it.upgrade);
        let by_budget = self.over_budget(cx, step.node, upgrades().min_by_key(|&it| limit(it).unwrap_or(1)));
        let capped = upgrades()
            .find_map(|it| limit(it).filter(|&most| self.in_flight_by_upgrade[it] >= most))
            .map(Full::Parallelism);
        let second = self.control_planes_in_flight > 0 && state.cluster.node(step.node).is_control_plane();
        by_budget.chain(capped).chain(second.then_some(Full::ControlPlane))
    }

    /// The budgets that do not hold with this node counted once. With no upgrade, the shared one has no limit.
    pub fn over_budget<'s>(
        &'s self,
        cx: &'s Context<'_>,
        node: NodeId,
        upgrade: Option<usize>,
    ) -> impl Iterator<Item = Full> + 's {
        self.memberships[node].iter().filter_map(move |&BudgetMembership { budget, group, unavailable }| {
            let (tally, stated) = (&self.budgets[budget], cx.program.parts.budgets.get(budget));
            let own = &tally.groups[group];
            let limit = match stated {
                Some(stated) => stated.limit.of(own.size),
                None => self.shared_limit(cx, node, upgrade?),
            };
            let elsewhere = tally.groups_with_unavailable.len() > usize::from(own.unavailable > 0);
            if own.unavailable + usize::from(!unavailable) > limit {
                Some(Full::Group { budget, group, limit })
            } else {
                (elsewhere && stated.is_some_and(|stated| stated.one_group_at_a_time))
                    .then_some(Full::OtherGroup { budget, group })
            }
        })
    }

    /// Steps of an upgrade with more parallelism may join one that has its permit, as the plan showed.
    fn shared_limit(&self, cx: &Context<'_>, node: NodeId, upgrade: usize) -> usize {
        let limit = |upgrade: usize| cx.program.upgrades[upgrade].parallelism.unwrap_or(1);
        if !cx.is_rechecked(node) {
            return limit(upgrade);
        }
        let joined = (0..self.in_flight_by_upgrade.len()).filter(|&other| self.in_flight_by_upgrade[other] > 0);
        joined.map(limit).fold(limit(upgrade), usize::max)
    }

    /// This scans every node, so use it only to word a finding.
    pub fn describe(&self, cx: &Context<'_>, state: &State, full: Full, upgrade: Option<usize>) -> Note {
        let own = upgrade.map_or(cx.program.planner.one_target, |it| cx.program.upgrades[it].parallelism_clause);
        let (budget, counted, rule): (usize, &dyn Fn(usize) -> bool, String) = match full {
            Full::Parallelism(most) => {
                return Note::new(
                    own,
                    Effect::Wait,
                    format!("The upgrade's parallelism of {most} is used up by steps in flight."),
                );
            }
            Full::ControlPlane => {
                let clause = cx.program.planner.one_control_plane;
                return Note::new(clause, Effect::Wait, "Another control plane has a step in flight.");
            }
            Full::Group { budget, group, limit } => {
                (budget, &move |other| other == group, format!("At most {limit} may be unavailable"))
            }
            Full::OtherGroup { budget, group } => {
                (budget, &move |other| other != group, "One group goes at a time".to_owned())
            }
        };
        let clause: ClauseId = cx.program.parts.budgets.get(budget).map_or(own, |budget| budget.clause);
        let holds = |membership: &BudgetMembership| {
            membership.budget == budget && membership.unavailable && counted(membership.group)
        };
        let holders: Vec<_> =
            (0..self.memberships.len()).filter(|&node| self.memberships[node].iter().any(holds)).collect();
        // The step that is asked again is not what holds it.
        let holders: Vec<_> = holders.into_iter().filter(|&node| !cx.is_rechecked(node)).collect();
        let mut nodes = holders.iter().map(|&id| state.cluster.node(id));
        if let Some(node) = nodes.find(|node| node.ready.known().is_none() && !self.is_deferred(&node.ready)) {
            let cause = if let Fact::Unknown(cause) = &node.ready { cause } else { "these facts do not say" };
            return Note::new(clause, Effect::Unknown, format!("Cannot tell whether {} is ready: {cause}", node.name));
        }
        let describe = |&id: &NodeId| {
            let node = state.cluster.node(id);
            let why = match node.ready {
                _ if state.running.values().any(|running_step| running_step.node == id) => "has a step in flight",
                Fact::Known(true) => "is cooling down",
                _ if self.is_deferred(&node.ready) => "is cooling down",
                _ => "is not ready",
            };
            format!("{} {why}", node.name)
        };
        let named = some_of(holders.iter().map(describe));
        let is_in_flight = |id: NodeId| state.running.values().any(|running_step| running_step.node == id);
        let way_out =
            match holders.iter().any(|&id| !is_in_flight(id) && state.cluster.node(id).ready == Fact::Known(false)) {
                true => "For a node that stays down, raise the limit or leave it out of what the limit counts",
                false => "To go sooner, raise the limit or shorten any cooldown",
            };
        Note::new(clause, Effect::Wait, format!("{rule}, and {named}. {way_out}."))
    }

    /// The ids of the budgets that count this step, with the size of its group in each.
    pub fn describe_memberships(&self, cx: &Context<'_>, step: &PendingStep) -> Vec<String> {
        let upgrade = &cx.program.upgrades[step.upgrade];
        let describe = |membership: &BudgetMembership| {
            let group = &self.budgets[membership.budget].groups[membership.group];
            let (clause, limit) = match cx.program.parts.budgets.get(membership.budget) {
                Some(budget) => (budget.clause, budget.limit.of(group.size)),
                None => (upgrade.parallelism_clause, upgrade.parallelism.unwrap_or(1)),
            };
            format!("{}: {} of {} unavailable, at most {limit}", cx.program[clause].id, group.unavailable, group.size)
        };
        self.memberships[step.node].iter().map(describe).collect()
    }

    /// A node that another kind of pass skipped is left out too, or one dead node would hold every later pass.
    fn shares_default_budget(&self, cx: &Context<'_>, state: &State, node: NodeId) -> bool {
        let selected = |kind| cx.claims.get(node, kind).is_some();
        match selected(self.kind) {
            true => !state.is_skipped(node, self.kind),
            false => StepKind::ALL.into_iter().any(selected) && !state.is_ever_skipped(node),
        }
    }

    fn count(&mut self, node: NodeId, add: bool) {
        let change = |count: &mut usize| *count = if add { *count + 1 } else { *count - 1 };
        for membership in &self.memberships[node] {
            let tally = &mut self.budgets[membership.budget];
            let group = &mut tally.groups[membership.group];
            change(&mut group.size);
            if membership.unavailable {
                change(&mut group.unavailable);
                match group.unavailable {
                    0 => tally.groups_with_unavailable.remove(&membership.group),
                    _ => tally.groups_with_unavailable.insert(membership.group),
                };
            }
        }
    }
}

impl BudgetGroups {
    fn group(&mut self, key: Option<Key>) -> usize {
        *self.by_key.entry(key).or_insert_with(|| {
            self.groups.push(Group::default());
            self.groups.len() - 1
        })
    }
}
