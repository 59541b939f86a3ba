//! Turns the text of fields into values, and gathers every mistake on the way.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use chrono::TimeDelta;

use crate::api::time::{Time, format_duration, parse_duration, parse_time};
use crate::api::{Diagnostic, LabelOperator, LabelSelector, Location, Origin, Selection};
use crate::policy::cel::{Expect, ExprSite, Expression, Problem, Scope};
use crate::policy::{Clause, ClauseId};

#[derive(Default)]
pub(super) struct Compiler {
    pub clauses: Vec<Clause>,
    pub diagnostics: Vec<Diagnostic>,
    /// Each document's scope is a sibling of this one.
    pub scope: Scope,
}

#[derive(Debug, thiserror::Error)]
#[error("this duration must be more than 0s and at most {}", format_duration(*.most))]
struct DurationOutOfRange {
    most: TimeDelta,
}

/// Where a value stands in a document.
#[derive(Clone)]
pub(super) struct FieldPath<'a> {
    origin: &'a Origin,
    path: String,
}

impl<'a> FieldPath<'a> {
    pub fn new(origin: &'a Origin, path: &str) -> Self {
        Self { origin, path: path.to_owned() }
    }

    pub fn child(&self, name: &str) -> Self {
        Self { origin: self.origin, path: format!("{}.{name}", self.path) }
    }

    /// Pairs the items of the list `name` with their fields.
    pub fn each<'i, T>(&self, name: &str, items: &'i [T]) -> Vec<(&'i T, Self)> {
        items.iter().enumerate().map(|(index, item)| (item, self.child(&format!("{name}[{index}]")))).collect()
    }

    pub fn location(&self) -> Location {
        self.origin.locate(&self.path)
    }
}

impl Compiler {
    pub fn error(&mut self, field: &FieldPath<'_>, message: impl Into<String>, help: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(message).at(field.location()).help(help));
    }

    pub fn checked<T>(&mut self, field: &FieldPath<'_>, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.diagnostics.push(Diagnostic::error(error.to_string()).at(field.location()))).ok()
    }

    pub fn parse<T: FromStr<Err: Display>>(&mut self, field: &FieldPath<'_>, text: &str) -> Option<T> {
        self.checked(field, text.parse::<T>())
    }

    pub fn time(&mut self, field: &FieldPath<'_>, text: &str) -> Option<Time> {
        self.checked(field, parse_time(text))
    }

    /// None if the field is left out or wrong. After a mistake no program is made, so a default hides nothing.
    pub fn duration(&mut self, field: &FieldPath<'_>, text: Option<&String>) -> Option<TimeDelta> {
        self.checked(field, parse_duration(text?))
    }

    pub fn positive_duration(
        &mut self,
        field: &FieldPath<'_>,
        text: Option<&String>,
        most: TimeDelta,
    ) -> Option<TimeDelta> {
        let duration = self.duration(field, text)?;
        let fits = duration > TimeDelta::zero() && duration <= most;
        self.checked(field, fits.then_some(duration).ok_or(DurationOutOfRange { most }))
    }

    pub fn expression(
        &mut self,
        scope: &Scope,
        field: &FieldPath<'_>,
        source: &str,
        site: ExprSite,
        expect: Expect,
    ) -> Option<Expression> {
        scope.compile(source, site, expect).map_err(|problems| self.problems(field, source, problems)).ok()
    }

    pub fn problems(&mut self, field: &FieldPath<'_>, source: &str, problems: Vec<Problem>) {
        self.diagnostics.extend(problems.into_iter().map(|problem| Diagnostic {
            help: problem.help,
            ..Diagnostic::error(problem.message).at(field.origin.locate_within(&field.path, source, problem.bytes))
        }));
    }

    pub fn add(&mut self, clause: Clause) -> ClauseId {
        self.clauses.push(clause);
        ClauseId(self.clauses.len() - 1)
    }

    /// Adds a clause that stands in no policy.
    pub fn setting(&mut self, id: String, location: Location, waivable: bool) -> ClauseId {
        self.add(Clause { id, location, policy: None, matcher: None, waivable, waivers: Vec::new() })
    }

    /// Ids are made of names, so a name must not be able to pass for another id.
    pub fn name(&mut self, field: &FieldPath<'_>, name: &str) {
        if name.is_empty() || name.contains(|c: char| c == '/' || c.is_control()) {
            self.error(
                field,
                format!("{name:?} cannot be a name"),
                "use a word or two with no `/`, such as kubelet-skew",
            );
        }
    }

    /// Notes that `name` is taken, and refuses a second use.
    pub fn unique(&mut self, taken: &mut BTreeMap<String, Location>, field: &FieldPath<'_>, name: &str) {
        if let Some(first) = taken.get(name) {
            let help = format!("it is first used at {}; rename one of them", first.position());
            self.error(field, format!("the name `{name}` is used twice in this policy"), help);
        } else {
            taken.insert(name.to_owned(), field.location());
        }
    }

    pub fn selector(&mut self, field: &FieldPath<'_>, selector: &LabelSelector) {
        for (requirement, field) in field.each("matchExpressions", &selector.match_expressions) {
            let operator = requirement.operator;
            match (matches!(operator, LabelOperator::In | LabelOperator::NotIn), requirement.values.is_empty()) {
                (true, true) => self.error(&field, format!("{operator:?} needs values"), "add `values: [...]`"),
                (false, false) => self.error(&field, format!("{operator:?} takes no values"), "use In or NotIn"),
                _ => {}
            }
        }
    }

    pub fn selection(&mut self, field: &FieldPath<'_>, selection: Selection) -> Selection {
        for (name, value, example) in
            [("apiVersion", &selection.api_version, "apps/v1"), ("kind", &selection.kind, "Job")]
        {
            if value.is_empty() {
                self.error(&field.child(name), format!("`{name}` is empty"), format!("write one such as {example}"));
            }
        }
        if let Some(selector) = &selection.label_selector {
            self.selector(&field.child("labelSelector"), selector);
        }
        selection
    }
}
