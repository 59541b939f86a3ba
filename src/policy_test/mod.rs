//! Runs the cases of `PolicyTest` documents.

mod compare;
mod coverage;
pub mod junit;
mod prepare;
pub mod text;

pub use coverage::Coverage;
pub use prepare::prepare;

use crate::api::{ClusterFacts, Expectation, Position};
use crate::plan::{self, Options};
use crate::policy::Program;

/// A case with no mistake in it.
pub struct PreparedCase {
    test: String,
    name: String,
    source: Position,
    program: Program,
    facts: ClusterFacts,
    options: Options,
    expect: Expectation,
}

pub struct CaseResult {
    pub test: String,
    pub name: String,
    pub source: Position,
    /// Empty if the case passed. Lines start with `-` (expected), `+` (planned) or a space.
    pub diff: Vec<String>,
}

impl PreparedCase {
    pub fn is_named(&self, part: &str) -> bool {
        format!("{}: {}", self.test, self.name).contains(part)
    }

    pub fn run(self, coverage: &mut Coverage) -> CaseResult {
        let plan = plan::plan(&self.program, &self.facts, &self.options);
        coverage.record(&self.program, &plan);
        CaseResult { diff: compare::diff(&self.expect, &plan), test: self.test, name: self.name, source: self.source }
    }
}

impl CaseResult {
    pub fn failed(&self) -> bool {
        !self.diff.is_empty()
    }
}
