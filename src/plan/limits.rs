//! Counts the steps that have started against the limits.
//!
//! The journal keeps steps and not counts, so a limit that is new or edited counts the past as if it had always been there.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::context::{Context, EvalContext};
use super::note::Note;
use crate::api::time::Time;
use crate::api::{Fact, Goal, Node, StepKind, StepStart, Version};
use crate::facts::{Cluster, Desired, Step, image, remove_marks, version_of};
use crate::policy::RateLimit;
use crate::policy::cel::{Bindings, EvalError, Expression, Key};

/// A limit's place in the program, and the value of its `groupBy` if it has one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LimitGroup {
    pub limit: usize,
    key: Option<Key>,
}

/// For each group, when its latest `max` steps started, oldest first. The group without a key of a limit that has
/// `groupBy` holds the steps whose group is not known, which count in every group.
#[derive(Clone, Default)]
pub struct LimitTracker(HashMap<LimitGroup, VecDeque<Time>>);

/// A step that has ended, is in flight, or has its turn right after one that is.
struct PastStep<'a> {
    at: Time,
    node: &'a str,
    kind: StepKind,
    goal: Goal,
    /// None for a step that is yet to follow under the same cordon.
    from: Option<&'a Version>,
    to: &'a Version,
    /// None for one in flight, whose target is its node's present one.
    target: Option<&'a Version>,
    upgrade: &'a str,
}

impl LimitTracker {
    pub(super) fn new(cx: &Context<'_>, cluster: &Cluster) -> Self {
        let mut counted = counted(cx, cluster);
        // Every group starts from the steps that have none, so those come first.
        counted.sort_by_key(|(group, _)| group.key.is_some());
        let mut tracker = Self::default();
        counted.iter().for_each(|(group, start)| tracker.count(cx, group, start.at));
        tracker
    }

    pub(super) fn count(&mut self, cx: &Context<'_>, group: &LimitGroup, start: Time) {
        if !self.0.contains_key(group) {
            self.0.insert(group.clone(), self.starts(group).cloned().unwrap_or_default());
        }
        let starts = self.0.entry(group.clone()).or_default();
        starts.insert(starts.partition_point(|&other| other <= start), start);
        if starts.len() > cx.program.parts.limits[group.limit].max {
            starts.pop_front();
        }
    }

    /// When the group has room for so many more `steps`, unless it has at `time`.
    pub(super) fn full_until(&self, cx: &Context<'_>, group: &LimitGroup, steps: usize, time: Time) -> Option<Time> {
        let limit = &cx.program.parts.limits[group.limit];
        let last_to_leave = self.starts(group)?.iter().nth_back(limit.max.saturating_sub(steps))?;
        Some(*last_to_leave + limit.per).filter(|&end| end > time && !cx.is_counted())
    }

    fn starts(&self, group: &LimitGroup) -> Option<&VecDeque<Time>> {
        self.0.get(group).or_else(|| self.0.get(&LimitGroup { limit: group.limit, key: None }))
    }
}

/// The groups that the evaluated step would count in. After a drain they still decide the route, as they did before it.
pub(super) fn groups_of(eval: &EvalContext<'_>) -> Result<Vec<LimitGroup>, Box<Note>> {
    let mut groups = Vec::new();
    for (place, limit) in eval.cx.program.parts.limits.iter().enumerate() {
        let key = || key(limit, &eval.bindings(limit.clause)).map_err(|it| Box::new(Note::unknown(limit.clause, &it)));
        match eval.matches(limit.clause).and_then(|matches| matches.then(key).transpose()) {
            Ok(key) => groups.extend(key.map(|key| LimitGroup { limit: place, key })),
            Err(_) if eval.cx.is_counted() => {}
            Err(note) => return Err(note),
        }
    }
    Ok(groups)
}

/// The past steps that can still hold another.
pub(super) fn holding(cx: &Context<'_>, cluster: &Cluster) -> BTreeSet<StepStart> {
    let mut counts = HashMap::new();
    let latest = counted(cx, cluster).into_iter().rev().filter(|(group, _)| {
        let count = counts.entry(group.clone()).or_insert(0);
        *count += 1;
        *count <= cx.program.parts.limits[group.limit].max
    });
    latest.map(|(_, start)| start).collect()
}

fn key(limit: &RateLimit, bindings: &Bindings<'_>) -> Result<Option<Key>, EvalError> {
    limit.group_by.as_ref().map(|by| by.key(bindings)).transpose()
}

/// Each past step in each limit that counts it, oldest first. One that may have matched counts, as when its node is gone.
fn counted(cx: &Context<'_>, cluster: &Cluster) -> Vec<(LimitGroup, StepStart)> {
    let (now, limits) = (cx.options.now, &cx.program.parts.limits);
    let longest = limits.iter().map(|limit| limit.per).max().filter(|_| !cx.is_counted());
    let Some(longest) = longest.filter(|_| !cluster.nodes().is_empty()) else { return Vec::new() };
    let mut counted = Vec::new();
    for past in past_steps(cx).filter(|past| past.at + longest > now) {
        let (node, step) = past.restore(cx, cluster);
        for (place, limit) in limits.iter().enumerate().filter(|(_, limit)| past.at + limit.per > now) {
            let clause = &cx.program[limit.clause];
            // The meter's caches are about the nodes as they are now.
            let scans = clause.matcher.iter().chain(&limit.group_by).map(Expression::reads).any(|it| it.other_nodes);
            let present = cx.eval(cluster, 0, Some(&step), now).bindings(limit.clause);
            let bindings = Bindings { node: node.as_ref(), meter: present.meter.filter(|_| !scans), ..present };
            if clause.matches(&bindings) != Ok(false) {
                let group = LimitGroup { limit: place, key: key(limit, &bindings).ok().flatten() };
                counted.push((group, StepStart { at: past.at, node: past.node.to_owned() }));
            }
        }
    }
    counted.sort_by_key(|(_, start)| start.at);
    counted
}

fn past_steps<'a>(cx: &Context<'a>) -> impl Iterator<Item = PastStep<'a>> {
    let run = &cx.facts.run;
    let in_flight = run.in_flight.iter().map(|step| PastStep {
        at: step.started_at,
        node: &step.node,
        kind: step.kind,
        goal: step.goal,
        from: Some(&step.from),
        to: &step.to,
        target: None,
        upgrade: &step.upgrade,
    });
    let ended = run.started.iter().flat_map(|steps| {
        steps.starts.iter().map(|start| PastStep {
            at: start.at,
            node: &start.node,
            kind: steps.kind,
            goal: steps.goal,
            from: Some(&steps.from),
            to: &steps.to,
            target: Some(&steps.target),
            upgrade: &steps.upgrade,
        })
    });
    let (now, estimate) = (cx.options.now, cx.program.estimate(StepKind::Talos));
    let following = run.in_flight.iter().filter_map(move |step| {
        let next = step.then.as_ref()?;
        Some(PastStep {
            at: now.max(step.started_at + estimate),
            node: &step.node,
            kind: StepKind::Kubelet,
            goal: Goal::Version,
            from: None,
            to: &next.to,
            target: None,
            upgrade: &next.upgrade,
        })
    });
    ended.chain(in_flight).chain(following)
}

impl PastStep<'_> {
    /// Its node, if that still exists, with the version that it had then. And the step as rules saw it.
    fn restore(&self, cx: &Context<'_>, cluster: &Cluster) -> (Option<Arc<Node>>, Step) {
        let (kind, id) = (self.kind, cluster.find(self.node));
        let running = || Some(version_of(cluster.node(id?), kind).clone());
        let from = self.from.cloned().map(Fact::Known).or_else(running).unwrap_or_default();
        let node = id.map(|id| {
            let mut node = Node::clone(cluster.node(id));
            remove_marks(&mut node);
            *match kind {
                StepKind::Talos => &mut node.talos,
                StepKind::ControlPlane => &mut node.api_server,
                StepKind::Kubelet => &mut node.kubelet,
            } = from.clone();
            Arc::new(node)
        });
        let present = || Some(cx.claims.get(id?, kind)?.desired.version.clone());
        let target = self.target.cloned().map(Fact::Known).or_else(present).unwrap_or_default();
        let upgrade = cx.program.find_upgrade(self.upgrade, kind).map(|place| &cx.program.upgrades[place]);
        let desired = upgrade
            .zip(node.as_ref())
            .map(|(upgrade, node)| Desired { version: target.clone(), ..upgrade.desired(node) });
        let approval = desired.as_ref().map(|it| it.approval(self.goal)).unwrap_or_default();
        let step = Step {
            kind,
            goal: self.goal,
            from,
            to: Fact::Known(self.to.clone()),
            target,
            image: match &node {
                _ if !(kind.reboots() && self.goal.installs()) => Fact::Known(String::new()),
                Some(node) => image::installer(node, self.to, None),
                None => Fact::Absent,
            },
            schematic: None,
            approved: upgrade.zip(desired).is_some_and(|(upgrade, desired)| upgrade.approves(&desired, self.goal)),
            duration: cx.program.estimate(kind),
            upgrade: self.upgrade.into(),
            requested_at: cx.facts.run.requested_at(kind, self.upgrade, &approval, self.at),
            approval,
        };
        (node, step)
    }
}
