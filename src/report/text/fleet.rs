//! A fleet's report for a terminal: a line for each cluster, and then each one's own report.

use std::io::{self, Write};

use super::plan::{style_of, write};
use crate::report::fleet::{FleetReport, FleetVerdict};
use crate::report::style::{BOLD, DIM, RED};
use crate::report::words::printable;

pub fn write_fleet(out: &mut impl Write, fleet: &FleetReport<'_>, verbose: bool) -> io::Result<()> {
    let style = |verdict| match verdict {
        FleetVerdict::Invalid => RED.bold(),
        FleetVerdict::Planned(verdict) => style_of(verdict),
    };
    let (clusters, several) = (fleet.worst_first(), fleet.clusters.len() > 1);
    if several {
        let (verdict, width) = (fleet.verdict(), clusters.iter().map(|it| it.name.len()).max().unwrap_or(0));
        writeln!(out, "{0}{verdict}{0:#}: {1}", style(verdict), fleet.tally())?;
        for cluster in &clusters {
            let (name, verdict, headline) = (cluster.name, cluster.verdict(), printable(&cluster.headline()));
            writeln!(out, "  {name:<width$}  {0}{verdict:<8}{0:#}  {headline}", style(verdict))?;
        }
    }
    for cluster in clusters.iter().filter(|cluster| verbose || !several || !cluster.is_quiet()) {
        let group = cluster.group.map_or(String::new(), |group| format!(" {DIM}({group}){DIM:#}"));
        writeln!(out, "{}{BOLD}== {}{BOLD:#}{group}", if several { "\n" } else { "" }, cluster.name)?;
        match &cluster.outcome {
            Ok(report) => write(out, report, verbose)?,
            Err(found) => {
                writeln!(out, "{0}Invalid{0:#}: {1}", style(FleetVerdict::Invalid), cluster.headline())?;
                for error in found.iter().filter(|it| it.is_error()).take(if verbose { usize::MAX } else { 5 }) {
                    let place = error.position().map_or(String::new(), |place| format!("{place}: "));
                    writeln!(out, "  {}", printable(&format!("{place}{}", error.message)))?;
                }
            }
        }
    }
    Ok(())
}
