//! What an upgrade's health checks say.

use super::Effect;
use super::note::{Note, one_line};
use crate::api::{ClusterFacts, Fact};
use crate::facts::{identity, select};
use crate::policy::HealthCheck;
use crate::policy::cel::{EvalError, Meter};

/// How many failing objects a message names.
const OBJECTS_NAMED: usize = 3;

/// What a health check says of every step of its upgrade. None if it passes.
pub(super) fn ask(check: &HealthCheck, facts: &ClusterFacts, strict: bool, meter: &Meter) -> Option<Note> {
    let selection = &check.selection;
    let objects = match select(facts, selection) {
        Fact::Known(objects) => objects,
        Fact::Absent if !strict => return Some(Note::deferred(check.clause, &selection.to_string())),
        Fact::Absent => return Some(Note::unknown(check.clause, &EvalError::Absent { fact: selection.to_string() })),
        Fact::Unknown(cause) => {
            let failure = EvalError::Unknown { fact: selection.to_string(), cause: cause.to_string() };
            return Some(Note::unknown(check.clause, &failure));
        }
    };
    let failing = objects.iter().filter_map(|object| {
        let name = || {
            let (namespace, name) = identity(object);
            namespace.into_iter().chain(name).collect::<Vec<_>>().join("/")
        };
        match check.expression.test_object(object, meter) {
            Ok(true) => None,
            Ok(false) => Some((object, name())),
            Err(failure) => Some((object, format!("{} ({failure})", name()))),
        }
    });
    let (failed, failing): (Vec<_>, Vec<String>) = failing.unzip();
    if let Some(failure) = check.expression.refusal(meter) {
        return Some(Note::unknown(check.clause, &failure));
    }
    let problem = if objects.is_empty() && (selection.name.is_some() || selection.label_selector.is_some()) {
        format!("There is no {selection}. Create it, or correct the health check.")
    } else if failing.is_empty() {
        return None;
    } else {
        let more = failing.len().saturating_sub(OBJECTS_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        let named = failing[..failing.len().min(OBJECTS_NAMED)].join(", ");
        format!("Waiting for `{}` on {} {named}{more}.", one_line(check.expression.source()), selection.kind)
    };
    let description = check.description.as_ref().map(|text| format!("{}. ", text.trim().trim_end_matches('.')));
    let seen = failed.first().map(|object| check.expression.seen_in(object));
    Some(
        Note::new(check.clause, Effect::Wait, description.unwrap_or_default() + &problem).saw(seen.unwrap_or_default()),
    )
}
