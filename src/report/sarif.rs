//! `-o sarif`: SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::Report;
use super::annotations::{self, CodeAnnotation, Level};
use super::fleet::{FleetReport, FleetVerdict};
use crate::api::{Diagnostic, Position};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn write(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    let plan = report.plan;
    // GitHub refuses a whole upload for one result with no location.
    let annotations = annotations::anchored(annotations::of_report(report), plan);
    log(out, &annotations, true, json!({"verdict": plan.verdict, "planId": plan.id}))
}

pub fn write_fleet(out: &mut impl Write, fleet: &FleetReport<'_>) -> io::Result<()> {
    let verdict = fleet.verdict();
    log(out, &annotations::of_fleet(fleet), verdict != FleetVerdict::Invalid, json!({"verdict": verdict}))
}

pub fn write_invalid(out: &mut impl Write, diagnostics: &[Diagnostic]) -> io::Result<()> {
    log(out, &annotations::of_diagnostics(diagnostics), false, json!({}))
}

fn log(out: &mut impl Write, annotations: &[CodeAnnotation], planned: bool, properties: Value) -> io::Result<()> {
    let (located, homeless): (Vec<_>, Vec<_>) = annotations.iter().partition(|annotation| annotation.source.is_some());
    let ids = Vec::from_iter(located.iter().map(|annotation| &annotation.rule).collect::<BTreeSet<_>>());
    let rules = ids.iter().map(|id| json!({"id": id, "shortDescription": {"text": plain(id)}}));
    let results = located.iter().map(|annotation| {
        let mut result = notification(annotation);
        result["ruleId"] = json!(annotation.rule);
        result["ruleIndex"] = json!(ids.partition_point(|id| **id < annotation.rule));
        result["locations"] = annotation.source.iter().map(location).collect();
        result
    });
    let driver = json!({"name": "talgate", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)});
    let run = json!({
        "tool": {"driver": driver},
        "invocations": [{
            "executionSuccessful": planned,
            "toolExecutionNotifications": Value::from_iter(homeless.into_iter().map(notification)),
        }],
        "columnKind": "unicodeCodePoints",
        "results": Value::from_iter(results),
        "properties": properties,
    });
    serde_json::to_writer_pretty(&mut *out, &json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}))?;
    writeln!(out)
}

fn notification(annotation: &CodeAnnotation) -> Value {
    let level = match annotation.level {
        Level::Error => "error",
        Level::Warning => "warning",
        Level::Note => "note",
    };
    json!({"level": level, "message": {"text": plain(&format!("{}. {}", annotation.title, annotation.message))}})
}

fn location(source: &Position) -> Value {
    let scheme = if Path::new(&source.file).is_absolute() { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(&source.file, RESERVED));
    let region = json!({"startLine": source.line.max(1), "startColumn": source.column.max(1)});
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
}

/// Even in plain text, SARIF reads `[a](b)` as a link and `{0}` as a placeholder.
fn plain(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}
