//! Why a decision or a step's check could not be made. Each is tried again.

use std::time::Duration;

use super::journal::JournalError;
use crate::controller::model::view::View;
use crate::controller::ports::RefreshError;
use crate::execute::KubeError;

#[derive(Debug, thiserror::Error)]
pub enum DecisionError {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Refresh(#[from] RefreshError),
    /// With the view's own cause.
    #[error("{0}")]
    Blind(String),
    #[error(transparent)]
    Release(#[from] KubeError),
    #[error("the facts took too long to read")]
    StaleFacts,
    /// `what` is a decision or a check.
    #[error("the documents changed while a slow {what} was made")]
    DocumentsChanged { what: &'static str },
    #[error("UpgradeRun {run} lacks the pass or the procedure of {node}")]
    DamagedJournal { run: String, node: String },
    #[error("no decision was reached within {0:?}")]
    TimedOut(Duration),
}

/// The view, if anything can be decided on it.
pub fn usable(view: View) -> Result<View, DecisionError> {
    match view.blind {
        Some(cause) => Err(DecisionError::Blind(cause)),
        None => Ok(view),
    }
}
