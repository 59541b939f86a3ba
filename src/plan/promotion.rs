//! What `follows` says of a step: it waits until a time, or for news of another cluster.

use super::Effect;
use super::context::{Context, EvalContext};
use super::note::{Note, add_a_waiver};
use super::outcome::PeerSoak;
use crate::api::time::{Time, format_duration};
use crate::api::{Evidence, UpgradeKind, Version};
use crate::facts::{NoCredit, credit};
use crate::policy::{ClauseId, Follow};

/// A wait whose end is known.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Turn {
    pub clause: ClauseId,
    pub until: Time,
    /// Such as `staging has run Talos v1.12.6 for 3d`.
    pub condition: String,
}

/// One cluster that one step waits for.
struct Wait<'a> {
    follow: &'a Follow,
    cluster: &'a str,
    kind: UpgradeKind,
    target: &'a Version,
    evidence: Option<&'a Evidence>,
}

fn waits_of<'a>(
    cx: &'a Context<'a>,
    follow: &'a Follow,
    kind: UpgradeKind,
    target: &'a Version,
) -> impl Iterator<Item = Wait<'a>> {
    let peers = &cx.facts.peers;
    follow.others(peers.own_name.as_deref()).map(move |(cluster, _)| Wait {
        follow,
        cluster,
        kind,
        target,
        evidence: peers.evidence.get(cluster).map(|it| &**it),
    })
}

/// Only a step that raises a version waits, and it waits for its target, whatever hop it takes.
fn waits<'a>(follow: &'a Follow, eval: &EvalContext<'a>) -> Result<Vec<Wait<'a>>, Box<Note>> {
    let Some(step) = eval.step.filter(|step| step.to.known() > step.from.known()) else { return Ok(Vec::new()) };
    let waits = step.target.known().into_iter();
    let waits: Vec<_> =
        waits.flat_map(|target| waits_of(eval.cx, follow, UpgradeKind::of(step.kind), target)).collect();
    Ok(if !waits.is_empty() && eval.matches(follow.clause)? { waits } else { Vec::new() })
}

/// For each `follows`, the cluster that is ready last, unless that is past.
pub(super) fn turns(eval: &EvalContext<'_>) -> Result<Vec<Turn>, Box<Note>> {
    let mut turns = Vec::new();
    for follow in &eval.cx.program.parts.follows {
        let waits = waits(follow, eval)?;
        let last = waits.iter().filter_map(|wait| Some((wait.end()?, wait))).max_by_key(|(until, _)| *until);
        let last = last.filter(|(until, _)| *until > eval.now);
        turns.extend(last.map(|(until, wait)| Turn { clause: follow.clause, until, condition: wait.condition() }));
    }
    Ok(turns)
}

/// The waits that have no known end. A `match` that fails is reported with the turns.
pub(super) fn notes(eval: &EvalContext<'_>) -> Vec<Note> {
    let waits = eval.cx.program.parts.follows.iter().flat_map(|follow| waits(follow, eval)).flatten();
    waits.filter_map(|wait| wait.note(eval.cx)).collect()
}

/// Those of the `follows` that a plan has waited for.
pub(super) fn soaks(cx: &Context<'_>, was_awaited: impl Fn(&str) -> bool) -> Vec<PeerSoak> {
    let program = cx.program;
    let follows = program.parts.follows.iter().filter(|follow| was_awaited(&program[follow.clause].id));
    let waits = follows.flat_map(|follow| {
        program.upgrades.iter().flat_map(move |upgrade| waits_of(cx, follow, upgrade.upgrade_kind(), &upgrade.target))
    });
    let soak = |wait: Wait<'_>| {
        let end = wait.end().filter(|&end| end > cx.options.now)?;
        let (rule, cluster) = (program[wait.follow.clause].id.clone(), wait.cluster.to_owned());
        Some(PeerSoak { rule, cluster, time: end - wait.follow.soak..end })
    };
    waits.filter_map(soak).collect()
}

impl Wait<'_> {
    fn end(&self) -> Option<Time> {
        let evidence = self.evidence.filter(|it| !it.unknown.contains_key(&self.kind))?;
        credit(&evidence.reached, self.kind, self.target, self.follow.soak).ok()
    }

    fn condition(&self) -> String {
        let Self { cluster, kind, target, follow, .. } = self;
        match follow.soak.is_zero() {
            true => format!("{cluster} runs {} {target}", kind.product()),
            false => format!("{cluster} has run {} {target} for {}", kind.product(), format_duration(follow.soak)),
        }
    }

    fn note(&self, cx: &Context<'_>) -> Option<Note> {
        let (clause, cluster) = (self.follow.clause, self.cluster);
        let cannot_tell = |cause: &str| {
            let message = format!("Cannot tell whether {}: {}.", self.condition(), cause.trim_end_matches('.'));
            Some(Note::new(clause, Effect::Unknown, message))
        };
        let evidence = match self.evidence {
            Some(evidence) => evidence,
            None if cx.options.strict => {
                return cannot_tell("this plan is of one cluster. Plan the fleet, with no PATH");
            }
            None => return Some(Note::deferred(clause, &format!("what {cluster} runs, as a fleet's plan does"))),
        };
        if let Some(cause) = evidence.unknown.get(&self.kind) {
            return cannot_tell(cause);
        }
        let (state, way_out) = match credit(&evidence.reached, self.kind, self.target, self.follow.soak).err()? {
            NoCredit::NotReached => ("Not all of its nodes are known to have run it".to_owned(), "bring it there"),
            NoCredit::WentBack(version) => (format!("It went back to {version}"), "bring it there again"),
            NoCredit::MovedOn(length) => {
                (format!("It moved on after {}", format_duration(length)), "take the target that it has now")
            }
        };
        let remark = evidence.remark.as_ref().map_or(String::new(), |remark| format!(" {remark}"));
        let waiver = add_a_waiver(cx.program, clause);
        let message = format!("Waiting until {}. {state}.{remark} To go on, {way_out}, or {waiver}.", self.condition());
        Some(Note::new(clause, Effect::Wait, message))
    }
}
