//! A mistake in the inputs, or something legal that is probably one.

use super::{Location, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The way out.
    pub help: Option<String>,
    pub location: Option<Location>,
    pub kind: DiagnosticKind,
}

/// The diagnostics that some caller treats in a way of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DiagnosticKind {
    Other,
    /// No document has this id. One that is applied later may bring it.
    DanglingId,
    /// A required field directly under `spec` is left out, as it may be in a Kustomize patch.
    MissingSpecField,
    /// The text is a template that has not been rendered.
    Template,
    /// An unknown field is passed over. With `has_hint`, the help names the field or the place that was meant.
    IgnoredField {
        path: Box<str>,
        has_hint: bool,
    },
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        let kind = DiagnosticKind::Other;
        Self { severity: Severity::Error, message: message.into(), help: None, location: None, kind }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn at(self, location: Location) -> Self {
        Self { location: Some(location), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn of_kind(self, kind: DiagnosticKind) -> Self {
        Self { kind, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn position(&self) -> Option<Position> {
        self.location.as_ref().map(Location::position)
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // A distance takes time and memory by the product of the two lengths.
    const LONGEST: usize = 128;
    let word = (word.len() <= LONGEST).then(|| word.to_lowercase())?;
    let tolerance = |candidate: &str| (candidate.len() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.chars().count().abs_diff(word.chars().count()) <= tolerance(candidate))
        .map(|candidate| (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, candidate)| *distance <= tolerance(candidate))
        .min()
        .map(|(_, candidate)| candidate)
}
