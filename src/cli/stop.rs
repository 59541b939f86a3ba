//! How a command ends without an answer.

use super::diagnostics;
use super::exit::Exit;
use crate::api::Diagnostic;

pub enum Stop {
    Invalid(Vec<Diagnostic>),
    Unknown(Diagnostic),
}

impl Stop {
    pub fn report(self) -> Exit {
        match self {
            Self::Invalid(errors) => diagnostics::fail(&errors),
            Self::Unknown(error) => {
                diagnostics::print(&[error]);
                Exit::Unknown
            }
        }
    }
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Self {
        Self::Invalid(vec![error])
    }
}
