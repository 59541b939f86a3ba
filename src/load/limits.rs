//! Bounds on what small inputs can grow to. Those on a file's own size and shape are in `files` and `tree`.

use crate::api::Diagnostic;

/// For all documents that are read together, with their aliases and variables filled in.
const MOST_EXPANDED: usize = 64 << 20;
const MOST_MISTAKES: usize = 1000;

/// The bytes that documents may still take up.
#[derive(Clone, Copy, Debug)]
pub struct SizeBudget(Option<usize>);

impl Default for SizeBudget {
    fn default() -> Self {
        Self(Some(MOST_EXPANDED))
    }
}

impl SizeBudget {
    /// False if the bytes do not fit. Every later call is false too.
    #[must_use]
    pub fn take(&mut self, bytes: usize) -> bool {
        self.0 = self.0.and_then(|left| left.checked_sub(bytes));
        !self.is_exceeded()
    }

    pub fn is_exceeded(self) -> bool {
        self.0.is_none()
    }

    pub fn refusal() -> Diagnostic {
        let limit = MOST_EXPANDED >> 20;
        Diagnostic::error(format!("with their aliases and variables, the documents are over the limit of {limit} MiB"))
            .help("let one rule or window match many nodes, and look for a large value that is repeated")
    }
}

/// Whether there are so many mistakes that looking for more would only cost time and memory.
pub fn has_too_many(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.len() > MOST_MISTAKES
}

/// Adds a mistake. One too many becomes an error that says so, even if all were warnings.
pub fn report(diagnostics: &mut Vec<Diagnostic>, diagnostic: Diagnostic) {
    if diagnostics.len() == MOST_MISTAKES {
        let error = Diagnostic::error(format!("reading stopped at the limit of {MOST_MISTAKES} mistakes"));
        diagnostics.push(error.help("mend these, and run again"));
    } else if !has_too_many(diagnostics) {
        diagnostics.push(diagnostic);
    }
}
