//! Asks the audits of every node as it is now. They take no part in the route, and change no verdict.

use std::collections::HashMap;

use super::context::{Context, EvalContext};
use super::findings::Findings;
use super::note::{Note, NoteText, cannot_tell, name_absent, one_line};
use super::{Effect, Evaluated, tracer};
use crate::facts::{Cluster, outside_items};
use crate::policy::Audit;
use crate::policy::cel::{EvalError, InputFingerprint, Meter};

pub(super) fn findings(cx: &Context<'_>, cluster: &Cluster) -> Findings {
    let mut findings = Findings::default();
    for audit in cx.program.parts.audits.iter().filter(|_| !cx.is_recheck()) {
        // A costly audit must not use up what the rules may spend.
        let meter = Meter::new(cluster.nodes().len(), outside_items(cx.facts));
        let conditions = || cx.program[audit.clause].matcher.iter().chain([&audit.require]);
        let (mut known, mut failed) = (HashMap::new(), None);
        for node in 0..cluster.nodes().len() {
            let eval = EvalContext { meter: &meter, ..cx.eval(cluster, node, None, cx.options.now) };
            let bindings = eval.bindings(audit.clause);
            let inputs = InputFingerprint::of(conditions(), &bindings);
            let ask = || Ok(!cx.program[audit.clause].matches(&bindings)? || audit.require.test(&bindings)?);
            match known.get(&inputs).copied().map_or_else(ask, Ok) {
                Ok(passes) => {
                    known.insert(inputs, passes);
                    if !passes {
                        let note =
                            || Note::new(audit.clause, Effect::Warn, message(audit)).saw(audit.require.seen(&bindings));
                        findings.report(failed.get_or_insert_with(note), &eval);
                    }
                }
                Err(failure) => findings.add(&unevaluated(cx, audit, failure), [node]),
            }
        }
    }
    findings
}

fn message(audit: &Audit) -> String {
    match &audit.message {
        Some(message) => message.trim().to_owned(),
        None => format!("Requires `{}`.", one_line(audit.require.source())),
    }
}

fn unevaluated(cx: &Context<'_>, audit: &Audit, failure: EvalError) -> Note {
    match name_absent(failure, cx.program, audit.clause) {
        EvalError::Absent { fact } if !cx.options.strict => Note::deferred(audit.clause, &fact),
        failure => Note::with(audit.clause, Effect::Warn, NoteText::Unevaluated(cannot_tell(&failure).into())),
    }
}

/// Each audit at work on the traced node.
pub(super) fn trace(cx: &Context<'_>, cluster: &Cluster) -> Vec<Evaluated> {
    let Some(node) = cx.options.trace.as_ref().and_then(|name| cluster.find(name)) else { return Vec::new() };
    let meter = Meter::new(cluster.nodes().len(), outside_items(cx.facts));
    let eval = EvalContext { meter: &meter, ..cx.eval(cluster, node, None, cx.options.now) };
    cx.program.parts.audits.iter().map(|it| tracer::evaluate(&eval, it.clause, "require", Some(&it.require))).collect()
}
