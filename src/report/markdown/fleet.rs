//! One comment for a fleet: a table of the clusters, and then each story once while there is room, worst news first.

use std::io::{self, Write};

use super::escape::{cell, code, prose};
use super::page::{MarkdownPage, ROOM, SMALL, mark};
use crate::report::fleet::{ClusterReport, FleetReport};
use crate::report::fleet_table::{self, Row, names};
use crate::report::words::{count, fold};

/// What a cluster's report gets at least, if it is shown.
const LEAST: usize = 6_000;
/// Headings and the footer come after a report's lists have ended.
const TAIL: usize = 1_500;
const NAMED: usize = 5;

pub fn write_fleet(out: &mut impl Write, fleet: &FleetReport<'_>) -> io::Result<()> {
    let mut page = MarkdownPage::new(ROOM);
    if let [only] = &fleet.clusters[..] {
        let mut warnings = MarkdownPage::new(2 * SMALL);
        fleet_warnings(&mut warnings, fleet);
        page.room -= warnings.text.len();
        section(&mut page, &[only], |verdict| format!("talgate: {verdict} in {}", code(only.name)));
        page.paragraph("");
        page.text += &warnings.text;
        return page.finish(out);
    }

    page.paragraph(&format!("## {} talgate: {}", mark(fleet.verdict()), fleet.verdict()));
    page.paragraph(&fleet.tally());
    let zone = fleet.timezone().name();
    page.text +=
        &format!("| Cluster | Verdict | From | To | Start ({zone}) | End | Held by |\n|---|---|---|---|---|---|---|\n");
    let all_names: usize = fleet.clusters.iter().map(|cluster| cluster.name.len() + 4).sum();
    let most = if all_names < ROOM / 6 { usize::MAX } else { NAMED };
    page.list(ROOM / 2, fleet_table::rows(fleet).iter().map(|(cells, clusters)| row(cells, clusters, most)));
    fleet_warnings(&mut page, fleet);

    let told = fleet_table::stories(fleet);
    for (index, clusters) in told.iter().enumerate() {
        let left = ROOM.saturating_sub(page.text.len());
        if left < LEAST + TAIL {
            let names = names(&told[index..].concat(), NAMED, code);
            page.paragraph(&format!("_No room for the plans of {names}. `talgate plan --cluster NAME` shows one._"));
            break;
        }
        let mut own = MarkdownPage::new((left / (told.len() - index)).max(LEAST + TAIL) - TAIL);
        section(&mut own, clusters, |verdict| format!("{}: {verdict}", names(clusters, NAMED, code)));
        page.paragraph(&own.text);
    }
    page.finish(out)
}

fn section(page: &mut MarkdownPage, clusters: &[&ClusterReport<'_>], title: impl Fn(String) -> String) {
    let cluster = clusters[0];
    page.paragraph(&format!("## {} {}", mark(cluster.verdict()), title(cluster.verdict().to_string())));
    if clusters.len() > 1 {
        page.paragraph(&format!("_These {} are alike. This shows {}._", clusters.len(), code(cluster.name)));
    }
    match &cluster.outcome {
        Ok(report) => page.report(report),
        Err(found) => page.invalid(found),
    }
}

fn row(row: &Row, clusters: &[&ClusterReport<'_>], most_names: usize) -> String {
    let lines = |texts: Vec<String>| texts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("<br>");
    let (from, to) = row.moves.iter().map(|(from, to)| (prose(from), prose(to))).unzip();
    let holds = [fold(row.holds.iter().map(|id| code(id)), 3)].into_iter();
    let holds = holds.chain(row.remarks.iter().map(|remark| format!("**{remark}**"))).collect();
    let verdict = clusters[0].verdict();
    let verdict = format!("{} {verdict}", mark(verdict));
    let cells = [
        names(clusters, most_names, code),
        verdict,
        lines(from),
        lines(to),
        row.start.clone(),
        row.end.clone(),
        lines(holds),
    ];
    format!("| {} |\n", cells.map(|text| cell(&text)).join(" | "))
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
