//! Records a `Trace` for the node that was asked about.

use super::context::EvalContext;
use super::findings::Findings;
use super::note::Note;
use super::{Evaluated, Moment, Placement, Trace};
use crate::policy::ClauseId;
use crate::policy::cel::Expression;

pub(super) fn is_traced(eval: &EvalContext<'_>) -> bool {
    eval.cx.options.trace.as_ref().is_some_and(|name| *name == eval.cluster.node(eval.node).name)
}

/// None unless it is about the traced node, and something happened to it.
pub(super) fn trace<'n>(
    eval: &EvalContext<'_>,
    timed: bool,
    moment: Moment,
    notes: impl IntoIterator<Item = &'n Note>,
    placement: impl FnOnce() -> Option<Placement>,
) -> Option<Trace> {
    let program = eval.cx.program;
    if !is_traced(eval) {
        return None;
    }
    let (mut findings, mut notes) = (Findings::default(), notes.into_iter().peekable());
    let eval = &eval.at(notes.peek().and_then(|note| note.said_at));
    notes.for_each(|note| findings.report(note, eval));
    let findings = findings.list(program, eval.cluster);
    if findings.is_empty() && moment != Moment::Started {
        return None;
    }
    let parts = &program.parts;
    let rules = parts.rules.iter().map(|rule| evaluate(eval, rule.clause, "require", Some(&rule.require)));
    let windows = parts.windows.iter().flatten().map(|window| window.clause);
    let matched = windows.chain(parts.freezes.iter().map(|f| f.clause));
    let clauses = rules
        .chain(matched.map(|clause| evaluate(eval, clause, "", None)))
        .chain(parts.stages.iter().map(|stage| evaluate(eval, stage.clause, "require", stage.require.as_ref())))
        .chain(parts.order.iter().map(|key| evaluate(eval, key.clause, "by", Some(&key.by))))
        .chain(parts.limits.iter().map(|limit| evaluate(eval, limit.clause, "groupBy", limit.group_by.as_ref())))
        .chain(parts.budgets.iter().map(|budget| evaluate(eval, budget.clause, "groupBy", budget.group_by.as_ref())));
    let time = timed.then_some(eval.now);
    Some(Trace { step: eval.step?.clone(), moment, time, placement: placement(), findings, clauses: clauses.collect() })
}

pub(super) fn evaluate(
    eval: &EvalContext<'_>,
    id: ClauseId,
    name: &'static str,
    body: Option<&Expression>,
) -> Evaluated {
    let (clause, bindings) = (&eval.cx.program[id], eval.bindings(id));
    let matcher = clause.matcher.as_ref().map(|matcher| ("match", matcher));
    let body = body.filter(|_| clause.matches(&bindings) == Ok(true)).map(|body| (name, body));
    let fields = matcher.into_iter().chain(body).map(|(name, expression)| (name, expression.explain(&bindings)));
    Evaluated { id: clause.id.clone(), source: clause.location.position(), fields: fields.collect() }
}
