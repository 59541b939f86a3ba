//! One comment for a fleet: a row for each cluster, and then their own reports while there is room, worst news first.

use std::io::{self, Write};

use super::escape::{cell, code, prose};
use super::page::{MarkdownPage, ROOM, SMALL, mark};
use crate::report::fleet::{ClusterReport, FleetReport};
use crate::report::words::{self, count, fold};

/// What a cluster's report gets at least, if it is shown.
const LEAST: usize = 6_000;
/// Headings and the footer come after a report's lists have ended.
const TAIL: usize = 1_500;

pub fn write_fleet(out: &mut impl Write, fleet: &FleetReport<'_>) -> io::Result<()> {
    let mut page = MarkdownPage::new(ROOM);
    if let [only] = &fleet.clusters[..] {
        let mut warnings = MarkdownPage::new(2 * SMALL);
        fleet_warnings(&mut warnings, fleet);
        page.room -= warnings.text.len();
        section(&mut page, only, |verdict| format!("talgate: {verdict} in {}", code(only.name)));
        page.paragraph("");
        page.text += &warnings.text;
        return page.finish(out);
    }

    let clusters = fleet.worst_first();
    page.paragraph(&format!("## {} talgate: {}", mark(fleet.verdict()), fleet.verdict()));
    page.paragraph(&fleet.tally());
    page.text += "| Cluster | Verdict | Targets | |\n|---|---|---|---|\n";
    page.list(ROOM / 3, clusters.iter().map(|cluster| row(cluster)));
    fleet_warnings(&mut page, fleet);

    let told: Vec<_> = clusters.into_iter().filter(|cluster| !cluster.is_quiet()).collect();
    for (index, cluster) in told.iter().enumerate() {
        let left = ROOM.saturating_sub(page.text.len());
        if left < LEAST + TAIL {
            let names = fold(told[index..].iter().map(|cluster| code(cluster.name)), 5);
            page.paragraph(&format!("_No room for the plans of {names}. `talgate plan --cluster NAME` shows one._"));
            break;
        }
        let mut own = MarkdownPage::new((left / (told.len() - index)).max(LEAST + TAIL) - TAIL);
        section(&mut own, cluster, |verdict| format!("{}: {verdict}", code(cluster.name)));
        page.paragraph(&own.text);
    }
    page.finish(out)
}

fn section(page: &mut MarkdownPage, cluster: &ClusterReport<'_>, title: impl Fn(String) -> String) {
    page.paragraph(&format!("## {} {}", mark(cluster.verdict()), title(cluster.verdict().to_string())));
    match &cluster.outcome {
        Ok(report) => page.report(report),
        Err(found) => page.invalid(found),
    }
}

fn row(cluster: &ClusterReport<'_>) -> String {
    let upgrades = cluster.outcome.iter().flat_map(|report| &report.plan.upgrades);
    let targets = cell(&fold(upgrades.map(|upgrade| code(&upgrade.target.to_string())), 3));
    let looser = if cluster.may_be_looser() { " **An edit may loosen its guards.**" } else { "" };
    let (verdict, headline) = (cluster.verdict(), cell(&prose(&words::capitalised(&cluster.headline()))));
    format!("| {} | {} {verdict} | {targets} | {headline}{looser} |\n", code(cluster.name), mark(verdict))
}

fn fleet_warnings(page: &mut MarkdownPage, fleet: &FleetReport<'_>) {
    if !fleet.removed.is_empty() {
        let names = fold(fleet.removed.iter().map(|name| code(name)), 5);
        page.paragraph(&format!("> [!CAUTION]\n> **No longer planned:** {names}."));
    }
    if !fleet.warnings.is_empty() {
        page.paragraph(&format!("**{} about the repository**", count(fleet.warnings.len(), "warning")));
        page.diagnostics(fleet.warnings, SMALL);
    }
}
