//! `-o github`: workflow commands that GitHub Actions turns into annotations.

use std::io::{self, Write};

use super::Report;
use super::annotations::{self, CodeAnnotation, Level};
use super::fleet::FleetReport;
use super::words::{self, clip, printable};
use crate::api::Diagnostic;

pub fn write(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    annotate(out, &annotations::of_report(report))?;
    writeln!(out, "{:?}: {}", report.plan.verdict, printable(&clip(&words::headline(report.plan), 1000)))
}

pub fn write_fleet(out: &mut impl Write, fleet: &FleetReport<'_>) -> io::Result<()> {
    annotate(out, &annotations::of_fleet(fleet))?;
    fleet.worst_first().into_iter().try_for_each(|cluster| {
        writeln!(out, "{}: {}: {}", cluster.name, cluster.verdict(), printable(&clip(&cluster.headline(), 1000)))
    })
}

pub fn write_invalid(out: &mut impl Write, diagnostics: &[Diagnostic]) -> io::Result<()> {
    annotate(out, &annotations::of_diagnostics(diagnostics))
}

/// One plain line for each, since the log does not show an annotation's place.
pub fn write_log(out: &mut impl Write, diagnostics: &[Diagnostic]) -> io::Result<()> {
    annotations::of_diagnostics(diagnostics).into_iter().try_for_each(|annotation| {
        let level = if annotation.level == Level::Error { "error" } else { "warning" };
        let place = annotation.source.map_or(String::new(), |source| format!("{source}: "));
        writeln!(out, "{level}: {}", printable(&format!("{place}{}", annotation.message.replace('\n', " "))))
    })
}

fn annotate(out: &mut impl Write, annotations: &[CodeAnnotation]) -> io::Result<()> {
    for annotation in annotations {
        let command = match annotation.level {
            Level::Error => "error",
            Level::Warning => "warning",
            Level::Note => "notice",
        };
        let place =
            annotation.line().map(|at| format!("file={},line={},col={},", property(&at.file), at.line, at.column));
        let (title, message) = (property(&annotation.title), data(&annotation.message));
        writeln!(out, "::{command} {}title={title}::{message}", place.unwrap_or_default())?;
    }
    Ok(())
}

fn data(text: &str) -> String {
    text.lines().map(|line| printable(line).replace('%', "%25")).collect::<Vec<_>>().join("%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
