//! `-o json`. Fields are only ever added.

use std::io::{self, Write};

use serde::Serialize;

use super::{FactsSummary, Report};
use crate::api::{API_VERSION, Diagnostic, Position};
use crate::plan::Plan;
use crate::plan::compare::Comparison;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PlanReport<'a> {
    api_version: &'static str,
    kind: &'static str,
    #[serde(flatten)]
    plan: &'a Plan,
    facts: &'a FactsSummary,
    warnings: Vec<JsonDiagnostic<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<&'a Comparison>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CheckReport<'a> {
    api_version: &'static str,
    kind: &'static str,
    documents: usize,
    errors: Vec<JsonDiagnostic<'a>>,
    warnings: Vec<JsonDiagnostic<'a>>,
}

#[derive(Serialize)]
struct JsonDiagnostic<'a> {
    message: &'a str,
    help: Option<&'a str>,
    source: Option<Position>,
}

pub fn write(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    let output = PlanReport {
        api_version: API_VERSION,
        kind: "PlanReport",
        plan: report.plan,
        facts: &report.facts,
        warnings: report.warnings.iter().map(entry).collect(),
        comparison: report.comparison,
    };
    serde_json::to_writer_pretty(&mut *out, &output)?;
    writeln!(out)
}

/// What `talgate check` found in so many documents.
pub fn of_check(documents: usize, found: &[Diagnostic]) -> impl Serialize {
    let entries = |errors| found.iter().filter(|it| it.is_error() == errors).map(entry).collect();
    CheckReport {
        api_version: API_VERSION,
        kind: "CheckReport",
        documents,
        errors: entries(true),
        warnings: entries(false),
    }
}

fn entry(diagnostic: &Diagnostic) -> JsonDiagnostic<'_> {
    JsonDiagnostic { message: &diagnostic.message, help: diagnostic.help.as_deref(), source: diagnostic.position() }
}
