//! What the checker finds.

use std::ops::Range;

/// A mistake at some bytes of an expression.
#[derive(Clone, Debug)]
pub struct Problem {
    pub bytes: Range<usize>,
    pub message: String,
    pub help: Option<String>,
    /// Whether `help` names what was probably meant.
    pub has_suggestion: bool,
}

impl Problem {
    pub(super) fn new(bytes: Range<usize>, message: impl Into<String>) -> Self {
        Self { bytes, message: message.into(), help: None, has_suggestion: false }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(super) fn suggest(self, meant: impl std::fmt::Display) -> Self {
        Self { has_suggestion: true, ..self.help(format!("did you mean `{meant}`?")) }
    }

    /// Suggests the contents of a string literal.
    pub(super) fn suggest_string(self, meant: &str) -> Self {
        Self { has_suggestion: true, ..self.help(format!("did you mean \"{meant}\"?")) }
    }
}
