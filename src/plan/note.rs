//! What one clause says of one step, before it is gathered into a finding.

use std::sync::Arc;

use super::Effect;
use crate::api::time::{Time, format_time};
use crate::api::{Location, StringMap};
use crate::policy::cel::EvalError;
use crate::policy::{ClauseId, Program, Waiver};

/// What one clause says of one step.
#[derive(Clone, Debug)]
pub(super) struct Note {
    pub clause: ClauseId,
    pub effect: Effect,
    pub text: NoteText,
    /// In place of the clause's own.
    pub location: Option<Location>,
    pub until: Option<Time>,
    /// When a rule on `now` said this, if not at the plan's clock.
    pub said_at: Option<Time>,
    /// What was read, where that is the same for every node.
    pub seen: Option<Arc<StringMap>>,
    /// It is about the step that follows under the same cordon.
    pub of_next: bool,
}

#[derive(Clone, Debug)]
pub(super) enum NoteText {
    Plain(Arc<str>),
    /// The message of this rule. Most notes are never reported, so it is evaluated late.
    FailedRule(usize),
    Waived(Arc<str>),
    /// Why a rule that only warns could not be evaluated.
    Unevaluated(Arc<str>),
}

impl NoteText {
    pub fn plain(message: impl AsRef<str>) -> Self {
        Self::Plain(message.as_ref().into())
    }
}

impl Note {
    pub fn new(clause: ClauseId, effect: Effect, message: impl AsRef<str>) -> Self {
        Self::with(clause, effect, NoteText::plain(message))
    }

    pub fn with(clause: ClauseId, effect: Effect, text: NoteText) -> Self {
        Self { clause, effect, text, location: None, until: None, said_at: None, seen: None, of_next: false }
    }

    pub fn unknown(clause: ClauseId, failure: &EvalError) -> Self {
        Self::new(clause, Effect::Unknown, cannot_tell(failure))
    }

    pub fn deferred(clause: ClauseId, fact: &str) -> Self {
        Self::new(clause, Effect::Deferred, format!("These facts do not have {fact}."))
    }

    pub fn waived(clause: ClauseId, waiver: &Waiver) -> Self {
        let version = waiver.version.as_ref().map_or(String::new(), |version| format!(" for {version}"));
        let until = waiver.until.map_or(String::new(), |until| format!(" until {}", format_time(until)));
        let from = waiver.from.map_or(String::new(), |from| format!(" from {}", format_time(from)));
        let message = format!("Waived{version}{from}{until}: {}", waiver.reason.trim());
        Self::with(clause, Effect::Warn, NoteText::Waived(message.into())).at(&waiver.location)
    }

    pub fn at(self, location: &Location) -> Self {
        Self { location: Some(location.clone()), ..self }
    }

    pub fn saw(self, values: Vec<(String, String)>) -> Self {
        Self { seen: (!values.is_empty()).then(|| Arc::new(values.into_iter().collect())), ..self }
    }

    pub fn waits_for_the_clock(&self, program: &Program) -> bool {
        self.effect == Effect::Wait
            && matches!(self.text, NoteText::FailedRule(rule) if program.parts.rules[rule].reads.now)
    }

    pub fn until(self, until: Option<Time>) -> Self {
        Self { until, ..self }
    }
}

pub(super) fn cannot_tell(failure: &EvalError) -> String {
    match failure {
        EvalError::Absent { .. } => {
            format!("Cannot tell: {failure}. Add it to them, or collect them with a credential that may read it.")
        }
        EvalError::Unknown { .. } => format!("Cannot tell: {failure}"),
        EvalError::Error(cause) => format!("The expression failed: {cause}"),
        EvalError::Release(what_to_add) => what_to_add.clone(),
    }
}

/// A mistyped kind or namespace is absent too, and so is a query with no address. The reader must see what was looked for.
pub(super) fn name_absent(failure: EvalError, program: &Program, clause: ClauseId) -> EvalError {
    let (EvalError::Absent { fact }, Some(policy)) = (&failure, program[clause].policy) else { return failure };
    let policy = &program.parts.policies[policy];
    let selection = fact.strip_prefix("resources.").and_then(|name| policy.resources.get(name));
    let query = fact.strip_prefix("queries.").and_then(|name| policy.queries.iter().find(|it| it.r#as == name));
    let query = query.map(|query| format!("`{}`, which needs --prometheus-url", one_line(&query.promql)));
    match selection.map(ToString::to_string).or(query) {
        Some(what) => EvalError::Absent { fact: format!("{fact} ({what})") },
        None => failure,
    }
}

/// The way out of a clause that a waiver lifts. It continues a sentence.
pub(super) fn add_a_waiver(program: &Program, clause: ClauseId) -> String {
    match program[clause].policy.map(|policy| &program.parts.policies[policy]).filter(|policy| !policy.waivable) {
        Some(policy) => format!("add a waiver to UpgradePolicy {}, which takes none from other policies", policy.name),
        None => "add a waiver".to_owned(),
    }
}

/// The first few, and how many more there are.
pub(super) fn some_of(all: impl ExactSizeIterator<Item = String>) -> String {
    const NAMED: usize = 5;
    let more = all.len().checked_sub(NAMED).filter(|&more| more > 0).map(|more| format!("{more} more"));
    all.take(NAMED).chain(more).collect::<Vec<_>>().join(", ")
}

pub(super) fn one_line(source: &str) -> String {
    source.lines().map(str::trim).collect::<Vec<_>>().join(" ").trim().to_owned()
}
