//! `-o json`. Fields are only ever added.

use std::io::{self, Write};

use serde::Serialize;

use super::fleet::{FleetReport, FleetVerdict};
use super::{FactsSummary, Report};
use crate::api::time::Time;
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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fleet<'a> {
    api_version: &'static str,
    kind: &'static str,
    name: &'a str,
    verdict: FleetVerdict,
    clusters: Vec<Cluster<'a>>,
    warnings: Vec<JsonDiagnostic<'a>>,
    removed_clusters: &'a [String],
}

#[derive(Serialize)]
struct Cluster<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<&'a str>,
    verdict: FleetVerdict,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    follows: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<PlanReport<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    errors: Option<Vec<JsonDiagnostic<'a>>>,
}

fn write_pretty(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    writeln!(out)
}

pub fn write(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    write_pretty(out, &of_plan(report))
}

pub fn write_fleet(out: &mut impl Write, fleet: &FleetReport<'_>) -> io::Result<()> {
    let clusters = fleet.clusters.iter().map(|cluster| Cluster {
        name: cluster.name,
        group: cluster.group,
        verdict: cluster.verdict(),
        follows: cluster.follows,
        start: cluster.plan().and_then(Plan::start),
        end: cluster.plan().and_then(|plan| plan.end),
        report: cluster.outcome.as_ref().ok().map(of_plan),
        errors: cluster
            .outcome
            .as_ref()
            .err()
            .map(|found| found.iter().filter(|it| it.is_error()).map(entry).collect()),
    });
    let output = Fleet {
        api_version: API_VERSION,
        kind: "FleetReport",
        name: fleet.name,
        verdict: fleet.verdict(),
        clusters: clusters.collect(),
        warnings: fleet.warnings.iter().map(entry).collect(),
        removed_clusters: fleet.removed,
    };
    write_pretty(out, &output)
}

fn of_plan<'a>(report: &'a Report<'_>) -> PlanReport<'a> {
    PlanReport {
        api_version: API_VERSION,
        kind: "PlanReport",
        plan: report.plan,
        facts: &report.facts,
        warnings: report.warnings.iter().map(entry).collect(),
        comparison: report.comparison,
    }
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
