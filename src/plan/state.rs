//! The world as a plan has left it so far.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::TimeDelta;

use super::context::Context;
use super::limits::LimitTracker;
use super::soak::Soaking;
use super::stage::built_in_stage;
use crate::api::time::Time;
use crate::api::{ClusterFacts, Etcd, Fact, Goal, Node, SoakedVersion, StepInFlight, StepKind, Version};
use crate::facts::{Cluster, NodeId, corrected_boot, remove_marks};
use crate::policy::ClauseId;

/// A step that has outlasted its estimate is assumed to need this much longer.
pub(super) const OVERDUE: TimeDelta = TimeDelta::minutes(1);

#[derive(Clone)]
pub(super) struct State {
    pub cluster: Cluster,
    pub clock: Time,
    /// False once the plan has waited for facts, after which `clock` is only a supposition.
    pub timed: bool,
    pub followers: Fact<Version>,
    /// By when they end.
    pub running: BTreeMap<(Time, NodeId), RunningStep>,
    /// The workers that keep their last Talos step until their kubelet's is due.
    pub drained_once: Arc<BTreeSet<NodeId>>,
    /// Nothing else is left, so reboots whose time has not come are planned too.
    pub plans_later_reboots: bool,
    /// Rules that are assumed to have stopped waiting.
    pub cleared: Vec<ClauseId>,
    /// When each soak ends.
    pub soaks: BTreeMap<Soaking, Time>,
    /// When a node's cooldown in a budget ends.
    pub cooldowns: BTreeMap<(NodeId, usize), Time>,
    /// The same, by time.
    pub cooldown_ends: BTreeSet<(Time, NodeId, usize)>,
    pub limits: LimitTracker,
    /// By node, then by `StepKind`.
    skipped: Vec<[bool; StepKind::ALL.len()]>,
}

#[derive(Clone)]
pub(super) struct RunningStep {
    pub node: NodeId,
    pub kind: StepKind,
    pub goal: Goal,
    pub to: Version,
    pub schematic: Option<String>,
    pub started_at: Time,
    /// The version and the upgrade of the Kubelet step that follows under the same cordon.
    pub then: Option<(Version, Option<usize>)>,
    /// None if the upgrade has been deleted.
    pub upgrade: Option<usize>,
    /// Its place among the stages; see `Queued::stage`.
    pub stage: usize,
    /// The controller started it, so the facts may show the node in the middle of it.
    pub real: bool,
}

impl RunningStep {
    fn moves(&self) -> impl Iterator<Item = (StepKind, &Version)> {
        [(self.kind, &self.to)].into_iter().chain(self.then.iter().map(|(to, _)| (StepKind::Kubelet, to)))
    }

    /// That of the pass which it belongs to.
    pub fn pass_kind(&self) -> StepKind {
        if self.then.is_some() { StepKind::Kubelet } else { self.kind }
    }

    /// Those whose parallelism it counts against.
    pub fn upgrades(&self) -> impl Iterator<Item = usize> {
        self.upgrade.into_iter().chain(self.then.iter().filter_map(|(_, upgrade)| *upgrade))
    }
}

/// The nodes, with those in flight as the journal says they were before their step.
pub(super) fn cluster(facts: &ClusterFacts, now: Time) -> Cluster {
    let in_flight: BTreeMap<_, _> = facts.run.in_flight.iter().map(|step| (step.node.as_str(), step)).collect();
    let now = now.max(facts.observed_at.unwrap_or(now));
    let planned_from = |node: &Arc<Node>| {
        let mut node = in_flight.get(node.name.as_str()).map_or(node.clone(), |step| rewind(node, step).into());
        if let Some(at) = corrected_boot(&node, facts.run.reboots.get(&node.name).copied(), now) {
            Arc::make_mut(&mut node).booted_at = Fact::Known(at);
        }
        node
    };
    Cluster::new(facts.nodes.iter().map(planned_from).collect())
}

/// A node that is being upgraded may not answer, so its unknown facts become absent.
fn rewind(node: &Node, step: &StepInFlight) -> Node {
    fn excuse<T>(fact: &mut Fact<T>) {
        if let Fact::Unknown(_) = fact {
            *fact = Fact::Absent;
        }
    }
    let mut node = node.clone();
    excuse(&mut node.install_image);
    excuse(&mut node.schematic);
    excuse(&mut node.extensions);
    excuse(&mut node.platform);
    excuse(&mut node.secure_boot);
    excuse(&mut node.arch);
    excuse(&mut node.factory);
    excuse(&mut node.uses_kernel_args);
    excuse(&mut node.unpinned_images);
    excuse(&mut node.pinned_etcd);
    if node.api_server.known().is_none() {
        node.api_server = step.api_server.clone().map_or(Fact::Absent, Fact::Known);
    }
    node.removals.take_if(|removals| removals.known().is_none());
    if let Fact::Unknown(_) = node.etcd {
        node.etcd = Fact::Known(Etcd { healthy: Fact::Known(false), ..Etcd::default() });
    }
    // A node that is down shows neither, and its step will see to both.
    if step.kind.reboots() {
        node.booted_at = Fact::Known(step.started_at);
        node.schematic = step.schematic.clone().map_or(node.schematic, Fact::Known);
    }
    node.ready = Fact::Known(true);
    rewind_version(&mut node, step);
    node
}

pub(super) fn unmarked(node: &Node) -> Node {
    let mut node = node.clone();
    remove_marks(&mut node);
    node
}

pub(super) fn rewind_version(node: &mut Node, step: &StepInFlight) {
    let from = Fact::Known(step.from.clone());
    match step.kind {
        StepKind::Talos => node.talos = from,
        StepKind::ControlPlane if step.followers_only => node.api_server = Fact::Known(step.to.clone()),
        StepKind::ControlPlane => node.api_server = from,
        StepKind::Kubelet => node.kubelet = from,
    }
}

impl State {
    pub fn new(cx: &Context<'_>, cluster: Cluster) -> Self {
        let (program, run, now) = (cx.program, &cx.facts.run, cx.options.now);
        let parts = &program.parts;
        let stage_index = |id: &str| parts.stages.iter().position(|stage| program[stage.clause].id == id);
        let mut state = Self {
            limits: LimitTracker::new(cx, &cluster),
            skipped: vec![[false; StepKind::ALL.len()]; cluster.nodes().len()],
            cluster,
            clock: now,
            timed: true,
            followers: cx.facts.followers.clone(),
            running: BTreeMap::new(),
            drained_once: Arc::default(),
            plans_later_reboots: false,
            cleared: Vec::new(),
            soaks: BTreeMap::new(),
            cooldowns: BTreeMap::new(),
            cooldown_ends: BTreeSet::new(),
        };
        // The journal says when one began, and the policy how long it lasts.
        let end = |since: Option<Time>, stated: Time, length: Option<TimeDelta>| {
            length.map(|length| since.map_or(stated, |since| since + length)).filter(|&end| end > now)
        };
        for soak in &run.soaks {
            if let Some(stage) = stage_index(&soak.stage)
                && let Some(end) = end(soak.since, soak.until, parts.stages[stage].soak)
            {
                state.soak(Soaking { stage, of: soak.of.clone() }, end);
            }
        }
        for cooldown in &run.cooldowns {
            let budget = parts.budgets.iter().position(|budget| program[budget.clause].id == cooldown.budget);
            if let (Some(node), Some(budget)) = (state.cluster.find(&cooldown.node), budget)
                && let Some(end) = end(cooldown.since, cooldown.until, parts.budgets[budget].cooldown)
            {
                state.cool(node, budget, end);
            }
        }
        for step in &run.in_flight {
            let Some(node) = state.cluster.find(&step.node) else { continue };
            let stage = step.stage.as_deref().and_then(stage_index);
            let running_step = RunningStep {
                node,
                kind: step.kind,
                goal: step.goal,
                to: step.to.clone(),
                schematic: step.schematic.clone(),
                started_at: step.started_at,
                then: step
                    .then
                    .as_ref()
                    .map(|next| (next.to.clone(), program.find_upgrade(&next.upgrade, StepKind::Kubelet))),
                upgrade: program.find_upgrade(&step.upgrade, step.kind),
                stage: stage.unwrap_or_else(|| built_in_stage(program, state.cluster.node(node))),
                real: true,
            };
            // The followers' pods restart during a step on a control plane.
            if state.cluster.node(node).is_control_plane() && state.followers.known().is_none() {
                state.followers = Fact::Absent;
            }
            let next = step.then.as_ref().map(|_| program.estimate(StepKind::Kubelet)).unwrap_or_default();
            state.start(running_step, (step.started_at + program.estimate(step.kind)).max(now + OVERDUE) + next);
        }
        state
    }

    pub fn is_skipped(&self, node: NodeId, kind: StepKind) -> bool {
        self.skipped[node][kind as usize]
    }

    pub fn is_ever_skipped(&self, node: NodeId) -> bool {
        StepKind::ALL.iter().any(|&kind| self.is_skipped(node, kind))
    }

    pub fn skip(&mut self, node: NodeId, kind: StepKind) {
        self.skipped[node][kind as usize] = true;
    }

    pub fn start(&mut self, running_step: RunningStep, end: Time) {
        self.cluster.set_ready(running_step.node, false);
        self.running.insert((end, running_step.node), running_step);
    }

    pub fn next_end(&self) -> Option<Time> {
        self.running.keys().next().map(|&(end, _)| end)
    }

    /// Supposes that the earliest step in flight ends on its estimate, and moves the clock there.
    pub fn finish_next(&mut self, cx: &Context<'_>) -> Option<RunningStep> {
        let ((end, node), running_step) = self.running.pop_first()?;
        self.clock = self.clock.max(end);
        if running_step.real {
            self.cluster.recover(node);
        }
        for (kind, to) in running_step.moves() {
            self.cluster.set_version(node, kind, to.clone());
        }
        if running_step.kind.reboots() {
            self.cluster.set_booted(node, running_step.started_at, running_step.schematic.as_deref());
        }
        self.cluster.set_ready(node, true);
        if running_step.kind == StepKind::ControlPlane && self.moves_followers(node, &running_step.to) {
            self.followers = Fact::Known(running_step.to.clone());
        }
        let parts = &cx.program.parts;
        if let Some(soak) = parts.stages.get(running_step.stage).and_then(|stage| stage.soak) {
            for (kind, to) in running_step.moves() {
                let target = cx.claims.get(node, kind).and_then(|claim| claim.desired.version.known());
                let of = SoakedVersion::on_the_way(kind, to, target);
                self.soak(Soaking { stage: running_step.stage, of: Some(of) }, end + soak);
            }
        }
        for (index, cooldown) in self.cooldowns_after(cx, node) {
            self.cool(node, index, end + cooldown);
        }
        Some(running_step)
    }

    pub fn finish_all(&mut self, cx: &Context<'_>) {
        while self.finish_next(cx).is_some() {}
    }

    /// The budgets that go on counting this node after a step, and for how long. A match that fails counts it.
    pub fn cooldowns_after(&self, cx: &Context<'_>, node: NodeId) -> Vec<(usize, TimeDelta)> {
        let eval = cx.eval(&self.cluster, node, None, self.clock);
        let budgets = eval.candidates(&cx.shortlists.budgets).into_iter();
        let budgets = budgets.map(|index| (index, &cx.program.parts.budgets[index]));
        let counts = |clause| !matches!(eval.matches(clause), Ok(false));
        budgets
            .filter_map(|(index, budget)| Some((index, budget.cooldown.filter(|_| counts(budget.clause))?)))
            .collect()
    }

    /// Whether this node's API server is the last to reach `to`.
    pub fn moves_followers(&self, node: NodeId, to: &Version) -> bool {
        let mut others = self.cluster.control_planes().iter().filter(|&&other| other != node);
        others.all(|&other| self.cluster.node(other).api_server.known().is_some_and(|version| version >= to))
    }

    fn soak(&mut self, soaking: Soaking, end: Time) {
        let until = self.soaks.entry(soaking).or_insert(end);
        *until = end.max(*until);
    }

    fn cool(&mut self, node: NodeId, budget: usize, until: Time) {
        self.cooldowns.insert((node, budget), until);
        self.cooldown_ends.insert((until, node, budget));
    }
}
