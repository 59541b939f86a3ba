//! A fleet's report for a terminal: a table of the clusters, and then each story once.

use std::io::{self, Write};

use anstyle::Style;

use super::plan::{style_of, write};
use crate::report::fleet::{ClusterReport, FleetReport, FleetVerdict};
use crate::report::fleet_table::{self, Row, names};
use crate::report::style::{BOLD, DIM, RED};
use crate::report::words::{fold, printable};

const HEADINGS: [&str; 7] = ["Cluster", "Verdict", "From", "To", "Start", "End", "Held by"];
const NAMES_IN_A_LINE: usize = 6;

pub fn write_fleet(out: &mut impl Write, fleet: &FleetReport<'_>, verbose: bool) -> io::Result<()> {
    if let [only] = &fleet.clusters[..] {
        return section(out, &[only], verbose);
    }
    writeln!(out, "{0}{1}{0:#}: {2}\n", style(fleet.verdict()), fleet.verdict(), fleet.tally())?;
    table(out, fleet)?;
    let each = || fleet.worst_first().into_iter().map(|cluster| vec![cluster]).collect();
    for clusters in if verbose { each() } else { fleet_table::stories(fleet) } {
        writeln!(out)?;
        section(out, &clusters, verbose)?;
    }
    Ok(())
}

fn style(verdict: FleetVerdict) -> Style {
    match verdict {
        FleetVerdict::Invalid => RED.bold(),
        FleetVerdict::Planned(verdict) => style_of(verdict),
    }
}

fn table(out: &mut impl Write, fleet: &FleetReport<'_>) -> io::Result<()> {
    let rows = fleet_table::rows(fleet);
    let lines: Vec<_> = rows.iter().map(|(row, clusters)| lines_of(row, clusters)).collect();
    let headings = HEADINGS.map(str::to_owned);
    let width = |column: usize| lines.iter().flatten().chain([&headings]).map(|it| it[column].chars().count()).max();
    let widths: [_; HEADINGS.len()] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |cells: &[String; HEADINGS.len()], verdict: Style| {
        let last = cells.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
        let cells = cells[..=last].iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let (style, width) =
                (if column == 1 { verdict } else { Style::new() }, if column == last { 0 } else { width });
            format!("{style}{cell:<width$}{style:#}")
        });
        cells.collect::<Vec<_>>().join("  ")
    };
    writeln!(out, "{DIM}{}{DIM:#}", line(&headings, Style::new()))?;
    for ((_, clusters), lines) in rows.iter().zip(&lines) {
        lines.iter().try_for_each(|cells| writeln!(out, "{}", line(cells, style(clusters[0].verdict()))))?;
        for some in clusters.chunks(NAMES_IN_A_LINE).filter(|_| clusters.len() > 2) {
            writeln!(out, "  {DIM}{}{DIM:#}", names(some, usize::MAX, str::to_owned))?;
        }
    }
    match rows.iter().any(|(row, _)| !row.start.is_empty()) {
        true => writeln!(out, "{DIM}Times are estimates, in {}.{DIM:#}", fleet.timezone().name()),
        false => Ok(()),
    }
}

/// One for each kind of upgrade.
fn lines_of(row: &Row, clusters: &[&ClusterReport<'_>]) -> Vec<[String; HEADINGS.len()]> {
    let name =
        if clusters.len() > 2 { format!("{} clusters", clusters.len()) } else { names(clusters, 2, str::to_owned) };
    let holds = [fold(&row.holds, 2)].into_iter().chain(row.remarks.clone()).filter(|it| !it.is_empty());
    let holds = printable(&holds.collect::<Vec<_>>().join("  "));
    let mut moves = row.moves.iter().cloned();
    let (from, to) = moves.next().unwrap_or_default();
    let first = [name, clusters[0].verdict().to_string(), from, to, row.start.clone(), row.end.clone(), holds];
    let more = moves.map(|(from, to)| ["", "", &from, &to, "", "", ""].map(str::to_owned));
    [first].into_iter().chain(more).collect()
}

fn section(out: &mut impl Write, clusters: &[&ClusterReport<'_>], verbose: bool) -> io::Result<()> {
    let cluster = clusters[0];
    let aside = match cluster.group {
        _ if clusters.len() > 1 => format!(" {DIM}(alike; this shows {}){DIM:#}", cluster.name),
        Some(group) => format!(" {DIM}({group}){DIM:#}"),
        None => String::new(),
    };
    writeln!(out, "{BOLD}== {}{BOLD:#}{aside}", names(clusters, NAMES_IN_A_LINE, str::to_owned))?;
    let found = match &cluster.outcome {
        Ok(report) => return write(out, report, verbose),
        Err(found) => found,
    };
    writeln!(out, "{0}Invalid{0:#}: {1}", style(FleetVerdict::Invalid), cluster.headline())?;
    for error in found.iter().filter(|it| it.is_error()).take(if verbose { usize::MAX } else { 5 }) {
        let place = error.position().map_or(String::new(), |place| format!("{place}: "));
        writeln!(out, "  {}", printable(&format!("{place}{}", error.message)))?;
    }
    Ok(())
}
