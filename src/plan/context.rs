//! What stays the same while one plan is made.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::claims::Claims;
use super::note::Note;
use super::protected_pods::ProtectedPodsByNode;
use super::{Options, halt, health};
use crate::api::kubernetes::has_control_plane_taint;
use crate::api::time::Time;
use crate::api::{ClusterFacts, Fact, Node, Otherwise};
use crate::facts::{Cluster, NodeId, Objects, Queries, Step, outside_items};
use crate::policy::cel::{Bindings, InputFingerprint, Meter};
use crate::policy::{ClauseId, MatchIndex, Program, Rule, Upgrade};
use crate::threads::join_if;

/// Health checks on fewer objects than this are done before a thread has started.
const WORTH_A_THREAD: usize = 1000;

type Resources = BTreeMap<String, Fact<Objects>>;

pub(super) struct Context<'a> {
    pub program: &'a Program,
    pub facts: &'a ClusterFacts,
    pub options: &'a Options,
    pub claims: Claims,
    /// For each upgrade, what its health checks say of any of its steps.
    pub health: Vec<Vec<Note>>,
    /// Nodes that are in flight, whose facts are checked once they answer again.
    pub silent: Vec<NodeId>,
    pub shortlists: Shortlists<'a>,
    /// For each node, whether it has the taint that keeps workloads off a control plane.
    pub tainted: Vec<Fact<bool>>,
    /// Empty unless this is a dry run.
    pub protected_pods: ProtectedPodsByNode<'a>,
    purpose: Purpose,
    /// For each policy.
    resources: Vec<Resources>,
    queries: Vec<Queries>,
    /// What a halt says of every step but a rollback.
    pub halt: Option<Note>,
    pub meter: Meter,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    DryRun,
    Permits,
    /// To learn whether a step that has its permit would get it again.
    Recheck(Recheck),
}

impl Purpose {
    fn recheck(self) -> Option<Recheck> {
        if let Self::Recheck(recheck) = self { Some(recheck) } else { None }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Recheck {
    pub node: NodeId,
    /// Its drain has begun. That can turn objects' statuses false, and has used up some of its window.
    pub drained: bool,
    /// The limits have counted it, and do not ask again.
    pub counted: bool,
}

/// For each list of `Parts` that is matched against every node.
pub(super) struct Shortlists<'a> {
    pub windows: Vec<MatchIndex<'a>>,
    pub freezes: MatchIndex<'a>,
    pub stages: MatchIndex<'a>,
    pub budgets: MatchIndex<'a>,
    /// The Wait rules that time alone may lift, since they read `now` or have a waiver.
    pub timed_rules: Vec<usize>,
}

/// One step, or for a budget one node, at one moment.
#[derive(Clone, Copy)]
pub(super) struct EvalContext<'a> {
    pub cx: &'a Context<'a>,
    pub cluster: &'a Cluster,
    pub node: NodeId,
    pub step: Option<&'a Step>,
    pub now: Time,
    pub meter: &'a Meter,
}

impl<'a> Context<'a> {
    pub fn new(
        program: &'a Program,
        facts: &'a ClusterFacts,
        options: &'a Options,
        cluster: &Cluster,
        purpose: Purpose,
    ) -> Self {
        let resources = program.parts.policies.iter().map(|policy| policy.select(facts));
        let meter = Meter::new(cluster.nodes().len(), outside_items(facts));
        let health_of = |upgrade: &Upgrade| {
            let checks =
                upgrade.health_checks.iter().filter(|_| !purpose.recheck().is_some_and(|recheck| recheck.drained));
            checks.filter_map(|check| health::ask(check, facts, options.strict, &meter)).collect()
        };
        let health = || program.upgrades.iter().map(health_of).collect();
        let of_nodes = || (Claims::new(program, cluster), cluster.nodes().iter().map(|it| is_tainted(it)).collect());
        let (health, (claims, tainted)) = join_if(facts.resources.len() >= WORTH_A_THREAD, health, of_nodes);
        let mut silent: Vec<_> = facts.run.in_flight.iter().filter_map(|step| cluster.find(&step.node)).collect();
        silent.sort_unstable();
        let parts = &program.parts;
        let is_timed = |rule: &Rule| {
            rule.otherwise == Otherwise::Wait && (rule.reads.now || !program[rule.clause].waivers.is_empty())
        };
        let shortlists = Shortlists {
            timed_rules: (0..parts.rules.len()).filter(|&rule| is_timed(&parts.rules[rule])).collect(),
            windows: parts
                .windows
                .iter()
                .map(|list| MatchIndex::new(program, list.iter().map(|it| it.clause)))
                .collect(),
            freezes: MatchIndex::new(program, parts.freezes.iter().map(|freeze| freeze.clause)),
            stages: MatchIndex::new(program, parts.stages.iter().map(|stage| stage.clause)),
            budgets: MatchIndex::new(program, parts.budgets.iter().map(|budget| budget.clause)),
        };
        let resources = resources.collect();
        let protected_pods = match purpose {
            Purpose::DryRun => ProtectedPodsByNode::new(program, facts),
            Purpose::Permits | Purpose::Recheck(_) => ProtectedPodsByNode::default(),
        };
        let queries = parts.policies.iter().map(|policy| policy.samples(facts)).collect();
        let halt = halt::halt_note(program, facts);
        Self {
            program,
            facts,
            options,
            protected_pods,
            claims,
            health,
            silent,
            shortlists,
            tainted,
            purpose,
            resources,
            queries,
            halt,
            meter,
        }
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self.purpose, Purpose::DryRun)
    }

    pub fn is_rechecked(&self, node: NodeId) -> bool {
        self.purpose.recheck().is_some_and(|recheck| recheck.node == node)
    }

    pub fn is_recheck(&self) -> bool {
        self.purpose.recheck().is_some()
    }

    /// Whether this is the check of a step whose drain has begun.
    pub fn is_after_drain(&self) -> bool {
        self.purpose.recheck().is_some_and(|recheck| recheck.drained)
    }

    /// Whether this is the check of a step that the limits have counted.
    pub fn is_counted(&self) -> bool {
        self.purpose.recheck().is_some_and(|recheck| recheck.counted)
    }

    /// Whether a drain may have turned the rule false. Other nodes stay skipped, or they would hold this one.
    pub fn leaves_out(&self, rule: &Rule, node: NodeId) -> bool {
        let applies = |recheck: Recheck| recheck.drained && (recheck.node == node || rule.otherwise != Otherwise::Skip);
        rule.reads.resources && self.purpose.recheck().is_some_and(applies)
    }

    /// For how long windows must stay open, and freezes stay away, for this step.
    pub fn time_needed(&self, node: NodeId, duration: TimeDelta) -> TimeDelta {
        if self.purpose.recheck().is_some_and(|recheck| recheck.drained && recheck.node == node) {
            TimeDelta::zero()
        } else {
            duration
        }
    }

    pub fn eval<'s>(
        &'s self,
        cluster: &'s Cluster,
        node: NodeId,
        step: Option<&'s Step>,
        now: Time,
    ) -> EvalContext<'s> {
        EvalContext { cx: self, cluster, node, step, now, meter: &self.meter }
    }
}

impl<'a> EvalContext<'a> {
    pub fn at(&self, time: Option<Time>) -> Self {
        Self { now: time.unwrap_or(self.now), ..*self }
    }

    /// What the expressions of this clause see.
    pub fn bindings(&self, clause: ClauseId) -> Bindings<'a> {
        static NONE: Resources = BTreeMap::new();
        static NO_QUERIES: Queries = BTreeMap::new();
        Bindings {
            cluster: self.cluster,
            catalog: &self.cx.program.catalog,
            resources: self.cx.program[clause].policy.map_or(&NONE, |policy| &self.cx.resources[policy]),
            queries: self.cx.program[clause].policy.map_or(&NO_QUERIES, |policy| &self.cx.queries[policy]),
            node: Some(self.cluster.node(self.node)),
            step: self.step,
            now: Some(self.now),
            meter: Some(self.meter),
        }
    }

    /// A rule says the same of all steps for which this is equal.
    pub fn inputs(&self, rule: &Rule) -> InputFingerprint {
        InputFingerprint::of(self.cx.program.conditions(rule), &self.bindings(rule.clause))
    }

    /// The places in a list of the only clauses that can match.
    pub fn candidates(&self, list: &MatchIndex<'_>) -> Vec<usize> {
        list.candidates(|clause| self.bindings(clause))
    }

    /// Whether the `match` of a window, freeze, stage or budget holds.
    pub fn matches(&self, clause: ClauseId) -> Result<bool, Box<Note>> {
        self.cx.program[clause]
            .matches(&self.bindings(clause))
            .map_err(|failure| Box::new(Note::unknown(clause, &failure)))
    }
}

/// Talos gives that taint to no worker, so facts that have no Node object tell of a worker all the same.
fn is_tainted(node: &Node) -> Fact<bool> {
    match &node.object {
        Fact::Absent if !node.is_control_plane() => Fact::Known(false),
        object => object.map(|object| has_control_plane_taint(object)),
    }
}
