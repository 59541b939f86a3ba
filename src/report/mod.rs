//! A plan in each output format.

mod annotations;
mod comparison;
pub mod explain;
pub mod fleet;
mod fleet_table;
pub mod github;
pub mod html;
pub mod json;
pub mod markdown;
pub mod sarif;
#[cfg(feature = "cluster")]
pub mod status;
pub mod style;
pub mod text;
pub mod words;

use crate::api::Diagnostic;
use crate::api::time::Time;
use crate::plan::compare::Comparison;
use crate::plan::{Calendar, Plan};

/// A plan, and what a reader needs beside it.
pub struct Report<'a> {
    pub plan: &'a Plan,
    pub calendar: Calendar<'a>,
    pub facts: FactsSummary,
    /// Warnings about the documents.
    pub warnings: &'a [Diagnostic],
    /// With `--base`.
    pub comparison: Option<&'a Comparison>,
}

/// Where the facts came from.
#[derive(Clone, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FactsSummary {
    pub source: String,
    pub observed_at: Option<Time>,
    pub node_count: usize,
    /// What this source could not supply.
    pub notes: Vec<String>,
}
