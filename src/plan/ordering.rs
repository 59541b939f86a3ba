//! Puts the steps of a pass in stages and in order.

use std::cmp::Ordering;
use std::mem::discriminant;

use super::Effect;
use super::context::Context;
use super::note::Note;
use super::pending::PendingStep;
use super::stage::stage_of;
use super::state::State;
use crate::api::{ClusterFacts, Node};
use crate::facts::NodeId;
use crate::policy::cel::Key;

pub(super) struct Queued {
    pub step: PendingStep,
    /// The users' stages are numbered as in the program. The two built-in ones follow.
    pub stage: usize,
    pub leader: bool,
}

/// What a step is sorted by.
struct Place {
    /// Among the steps before they are sorted.
    index: usize,
    node: NodeId,
    stage: usize,
    keys: Vec<Key>,
    leader: bool,
    /// Its place among the nodes whose protected pods have kept a step waiting. All others go first.
    busy: Option<usize>,
}

/// An expression that failed, and the node for which it did.
pub(super) type NodeFailure = (NodeId, Note);

/// Reboots move the leadership, so a run keeps the leader that it began with, and with that the order that was shown.
/// Being wrong about the leader costs one more handover, and risks nothing.
pub(super) fn leads(facts: &ClusterFacts, node: &Node) -> bool {
    match &facts.run.etcd_leader {
        Some(leader) => *leader == node.name,
        None => node.etcd.known().is_some_and(|etcd| etcd.leader),
    }
}

/// The order means nothing if `failures` grows.
pub(super) fn arrange(
    cx: &Context<'_>,
    state: &State,
    moves: Vec<PendingStep>,
    failures: &mut Vec<NodeFailure>,
) -> Vec<Queued> {
    let order = &cx.program.parts.order;
    let place = |(index, step): (usize, &PendingStep)| {
        let (stage, keys) = place(cx, state, step).unwrap_or_else(|note| {
            failures.push((step.node, *note));
            (0, Vec::new())
        });
        let leader = leads(cx.facts, state.cluster.node(step.node));
        let busy = cx.facts.run.busy.iter().position(|name| *name == state.cluster.node(step.node).name);
        Place { index, node: step.node, stage, keys, leader, busy }
    };
    let mut places: Vec<_> = moves.iter().enumerate().map(place).collect();
    for (index, key) in order.iter().enumerate() {
        let mut typed = places.iter().filter_map(|place| Some((place.node, discriminant(place.keys.get(index)?))));
        let first = typed.next().map(|(_, kind)| kind);
        let note = Note::new(
            key.clause,
            Effect::Unknown,
            "This key has different types on different nodes, so they have no order.",
        );
        failures.extend(typed.filter(|(_, kind)| Some(*kind) != first).map(|(node, _)| (node, note.clone())));
    }
    if failures.is_empty() {
        places.sort_by(|a, b| {
            let keys = a.keys.iter().zip(&b.keys).zip(order);
            let mut by_key = keys.map(|((a, b), key)| if key.descending { b.cmp(a) } else { a.cmp(b) });
            let by_keys = || by_key.find(|order| order.is_ne()).unwrap_or(Ordering::Equal);
            // A step that has its permit keeps its turn, even if one before it is no longer held.
            let has_turn = |place: &Place| cx.is_rechecked(place.node);
            a.stage
                .cmp(&b.stage)
                .then(has_turn(b).cmp(&has_turn(a)))
                .then(a.busy.cmp(&b.busy))
                .then_with(by_keys)
                .then((a.leader, a.node).cmp(&(b.leader, b.node)))
        });
    }
    let mut moves: Vec<_> = moves.into_iter().map(Some).collect();
    let queue = |Place { index, stage, leader, .. }| Queued {
        step: moves[index].take().expect("it has one place"),
        stage,
        leader,
    };
    places.into_iter().map(queue).collect()
}

fn place(cx: &Context<'_>, state: &State, step: &PendingStep) -> Result<(usize, Vec<Key>), Box<Note>> {
    let parts = &cx.program.parts;
    let eval = cx.eval(&state.cluster, step.node, Some(&step.step), state.clock);
    let stage = stage_of(&eval)?;
    let keys = parts.order.iter().map(|key| {
        key.by.key(&eval.bindings(key.clause)).map_err(|failure| Box::new(Note::unknown(key.clause, &failure)))
    });
    Ok((stage, keys.collect::<Result<_, _>>()?))
}
