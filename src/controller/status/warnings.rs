//! A plan's Warn findings, as an upgrade's status and Events give them: one for each rule.

use std::collections::{BTreeMap, BTreeSet};

use super::planned::Planned;
use super::{audits, holds};
use crate::api::{Hold, OfUpgrade, Status, Warning};
use crate::controller::model::notice::{Notice, clip};
use crate::controller::model::subject::Subject;
use crate::plan::{Effect, Plan, Verdict};
use crate::report::words::fold;

pub const LISTED: usize = 50;
const LISTED_NODES: usize = 10;
const LONGEST_MESSAGE: usize = 500;

/// The nodes of each rule that warns.
pub fn by_rule(plan: &Plan) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut rules = BTreeMap::<_, BTreeSet<_>>::new();
    for finding in plan.findings.iter().filter(|finding| finding.effect == Effect::Warn) {
        rules.entry(finding.rule.as_str()).or_default().extend(finding.nodes.iter().map(String::as_str));
    }
    rules
}

/// A finding names no upgrade. It is shown on those that have a step on its nodes or, if none has, on all.
pub fn of(planned: &Planned<'_>) -> Vec<Warning> {
    let Planned { plan, subject, .. } = planned;
    let is_shown = |nodes: &BTreeSet<&str>| {
        let to_come = plan.steps().map(|step| (&step.node, step as &dyn OfUpgrade));
        let steps = to_come.chain(plan.in_flight.iter().map(|step| (&step.node, step as &dyn OfUpgrade)));
        let mut on_them = steps.filter(|(node, _)| nodes.contains(node.as_str())).peekable();
        on_them.peek().is_none() || on_them.any(|(_, step)| subject.owns(step))
    };
    let mut rules = by_rule(plan);
    let warning = |Hold { rule, message, source, seen, .. }| {
        let all = rules.remove(rule.as_str()).filter(is_shown)?;
        let nodes = all.iter().take(LISTED_NODES).map(|&node| node.to_owned()).collect();
        Some(Warning {
            rule,
            message: clip(&message, LONGEST_MESSAGE),
            source,
            nodes,
            node_count: all.len() as u32,
            seen,
        })
    };
    let present = holds::with_effect(planned, Effect::Warn).into_iter().filter_map(warning);
    let earlier = subject.status.warnings.iter().filter(|_| !is_whole(plan)).cloned();
    let all: BTreeMap<_, _> = earlier.chain(present).map(|warning| (warning.rule.clone(), warning)).collect();
    // An audit is about no step, and is asked under any verdict.
    let mut all: Vec<_> = all.into_values().filter(|it| planned.program.audit_ids().all(|id| id != it.rule)).collect();
    all.extend(audits::warnings(planned.program, plan, None));
    all.sort_by(|a, b| a.rule.cmp(&b.rule));
    all.truncate(LISTED);
    all
}

/// Whether a warning that the plan lacks has passed. An unknown fact stops it before it asks every rule.
pub fn is_whole(plan: &Plan) -> bool {
    plan.verdict != Verdict::Unknown
}

/// Whether `new` only words the warnings of `old` anew, as a message that prints `now` does at every decision.
pub fn only_rewords(new: &Status, old: &Status) -> bool {
    let unworded = |status: &Status| {
        let mut status = status.clone();
        status.warnings.iter_mut().for_each(|warning| warning.message.clear());
        status
    };
    unworded(new) == unworded(old)
}

pub fn notice(subject: &Subject, warning: &Warning) -> Notice {
    Notice::remark(&subject.id(), "Warned", describe(warning), true)
}

/// On one line.
pub fn describe(Warning { rule, message, source, nodes, node_count, seen }: &Warning) -> String {
    let nodes = match (*node_count as usize).saturating_sub(3) {
        _ if nodes.is_empty() => String::new(),
        0 => format!(" ({})", fold(nodes, 3)),
        more => format!(" ({} and {more} more)", fold(nodes.iter().take(3), 3)),
    };
    let seen = seen.as_ref().map(|seen| {
        let values: Vec<_> = seen.values.iter().map(|(read, value)| format!("{read} = {value}")).collect();
        format!(" On {}: {}.", seen.node, values.join(", "))
    });
    format!("{rule}{nodes}: {message}{} [{source}]", seen.unwrap_or_default())
}
