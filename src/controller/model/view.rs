//! Everything that one decision looks at.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::external::ExternalState;
use super::subject::Subject;
use crate::api::ClusterFacts;
use crate::api::time::Time;
use crate::policy::Program;

/// The compiled documents, or all that is wrong with them.
pub type ProgramOrMistakes = Result<Arc<Program>, Arc<[Mistake]>>;

#[derive(Clone)]
pub struct View {
    /// The documents, and the latest run.
    pub subjects: Vec<Subject>,
    pub program: ProgramOrMistakes,
    /// Without `run`, which comes from the journal.
    pub facts: ClusterFacts,
    /// When each ready node became so.
    pub ready_since: BTreeMap<String, Time>,
    /// The numbers of the stored runs.
    pub runs: BTreeSet<u32>,
    /// Why the documents or the Nodes cannot be read. Nothing else in the view can then be trusted.
    pub blind: Option<String>,
    /// What is wrong with the Talos credential.
    pub no_credential: Option<String>,
    pub external: ExternalState,
}

#[derive(Clone, Debug)]
pub struct Mistake {
    /// `Kind/name`, or empty if it is in no one document.
    pub document: String,
    pub message: String,
}

impl View {
    /// None while the documents or the credential hold everything.
    pub fn usable_program(&self) -> Option<&Program> {
        self.program.as_deref().ok().filter(|program| self.no_credential.is_none() || program.upgrades.is_empty())
    }

    /// Whether no document has changed between this view and one that gave `program`.
    pub fn still_has(&self, program: &ProgramOrMistakes) -> bool {
        match (&self.program, program) {
            (Ok(now), Ok(then)) => Arc::ptr_eq(now, then),
            (now, then) => now.is_err() && then.is_err(),
        }
    }
}
