//! Whether a step drains its node, and whether the pods then have anywhere to go.

use super::Effect;
use super::context::{Context, EvalContext};
use super::note::{Note, some_of};
use super::pending::PendingStep;
use crate::api::Fact;
use crate::facts::NodeId;
use crate::policy::cel::EvalError;

/// The other nodes that may be able to take this one's pods. Other taints do not count, because pods may tolerate
/// them, and ruling a node out can end in a reboot with no drain.
fn takers<'a>(cx: &'a Context<'_>, drained: NodeId) -> impl Iterator<Item = (NodeId, Fact<bool>)> + 'a {
    // Those after it come first, since they are the least likely to be in flight.
    let others = (drained + 1..cx.tainted.len()).chain(0..drained).map(move |other| {
        let could = match (&cx.tainted[other], &cx.tainted[drained]) {
            (Fact::Known(false), _) | (_, Fact::Known(true)) => Fact::Known(true),
            (theirs, own) => theirs.and_then(|_| own.map(|_| false)),
        };
        (other, could)
    });
    others.filter(|(_, could)| *could != Fact::Known(false))
}

/// The plan shows this, and the executor does as the permit says.
pub(super) fn drains(cx: &Context<'_>, step: &PendingStep) -> bool {
    step.step.is_disruptive()
        && cx.program.upgrades[step.upgrade].procedure.drain
        && takers(cx, step.node).next().is_some()
}

/// What `builtin/room-to-drain` says, before any waiver. None if it has no objection.
pub(super) fn ask(step: &PendingStep, eval: &EvalContext<'_>) -> Option<Note> {
    let (cx, clause) = (eval.cx, eval.cx.program.planner.room_to_drain);
    if !drains(cx, step) {
        return None;
    }
    let (mut closed, mut absent, mut unknown) = (Vec::new(), None, None);
    for (id, could) in takers(cx, step.node) {
        let node = eval.cluster.node(id);
        if node.ready == Fact::Known(false) || node.cordoned == Fact::Known(true) {
            closed.push(node);
            continue;
        }
        let read = [("ready", &node.ready), ("cordoned", &node.cordoned), ("object.spec.taints", &could)];
        match read.into_iter().find(|(_, fact)| fact.known().is_none()) {
            None => return None,
            Some((name, Fact::Unknown(cause))) => {
                unknown =
                    Some(EvalError::Unknown { fact: format!("{}'s {name}", node.name), cause: cause.to_string() });
            }
            Some((name, _)) => absent = Some(name),
        }
    }
    if let Some(failure) = unknown {
        return Some(Note::unknown(clause, &failure));
    }
    // Deferred even under `--strict`, so that stored snapshots plan as they did.
    if let Some(fact) = absent.map(|name| format!("node.{name}")) {
        return Some(if cx.is_dry_run() {
            Note::deferred(clause, &fact)
        } else {
            Note::unknown(clause, &EvalError::Absent { fact })
        });
    }
    closed.sort_by_key(|node| &node.name);
    let closed = closed.iter().map(|node| {
        format!("{} is {}", node.name, if node.cordoned == Fact::Known(true) { "cordoned" } else { "not ready" })
    });
    let way_out = "Uncordon or bring back one of them. To drain regardless, add a waiver for builtin/room-to-drain";
    Some(Note::new(clause, Effect::Wait, format!("The pods would have nowhere to go: {}. {way_out}.", some_of(closed))))
}
