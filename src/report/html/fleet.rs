//! A fleet's plan: a lane for each cluster, in the order of promotion, which opens into its own plan.

use std::collections::BTreeSet;
use std::io::{self, Write};

use maud::{Markup, html};

use super::escape::text;
use super::fleet_lanes::Lanes;
use super::page::{Heading, page, section};
use super::plan;
use crate::report::fleet::{ClusterReport, FleetReport};
use crate::report::fleet_table::Row;
use crate::report::words::{self, count, fold};

pub fn write_fleet(out: &mut impl Write, fleet: &FleetReport<'_>) -> io::Result<()> {
    if let ([only], []) = (&fleet.clusters[..], fleet.warnings) {
        return match &only.outcome {
            Ok(report) => plan::write(out, report),
            Err(found) => plan::write_invalid(out, found),
        };
    }
    let (lanes, mut clusters) = (Lanes::new(fleet), fleet.worst_first());
    clusters.sort_by_key(|cluster| (cluster.level, cluster.plan().and_then(|plan| plan.start())));
    let levels: Vec<_> = clusters.chunk_by(|a, b| a.level == b.level).collect();
    let timeline = html! {
        (lanes.axis())
        @for (index, level) in levels.iter().enumerate() {
            @if levels.len() > 1 || level[0].level > 0 { (level_title(index, level)) }
            @for cluster in *level { (lane(cluster, &lanes)) }
        }
        (lanes.legend())
    };
    let body = html! {
        (figures(fleet))
        (section("", "Clusters", timeline))
        @if !fleet.warnings.is_empty() {
            (section("Warn", "Warnings about the repository", plan::diagnostics(fleet.warnings)))
        }
        footer { "Fleet " code { (text(fleet.name)) } ". Open a cluster for its own timeline." } "\n"
    };
    let (verdict, tally) = (fleet.verdict().to_string(), fleet.tally());
    out.write_all(page(&Heading { is_of_fleet: true, ..Heading::of_plan(&verdict, &tally) }, body).as_bytes())
}

fn figures(fleet: &FleetReport<'_>) -> Markup {
    let moving: Vec<_> = fleet.plans().filter(|plan| plan.has_steps()).collect();
    let Some(now) = moving.first().map(|plan| plan.now) else { return html! {} };
    let steps = || moving.iter().flat_map(|plan| plan.steps());
    let drains = count(steps().filter(|step| step.drains).count(), "drain");
    let ends: Option<Vec<_>> = moving.iter().map(|plan| plan.end).collect();
    let stuck = fleet.clusters.iter().filter(|it| it.verdict().fails()).count();
    let figures = [
        ("Steps", steps().count().to_string(), format!("in {}", count(moving.len(), "cluster"))),
        ("Reboots", steps().filter(|step| step.reboots).count().to_string(), format!("and {drains}")),
        match stuck {
            0 => plan::done_in(ends.and_then(|ends| ends.into_iter().max()), now, fleet.timezone()),
            _ => ("Done in", "Not known".to_owned(), format!("no plan for {}", count(stuck, "cluster"))),
        },
    ];
    plan::figure_list(&figures)
}

fn level_title(index: usize, level: &[&ClusterReport<'_>]) -> Markup {
    let followed: BTreeSet<_> = level.iter().flat_map(|cluster| cluster.follows).collect();
    let title = if followed.is_empty() { "First".to_owned() } else { format!("After {}", fold(followed, 4)) };
    html! { h3 class="level" { (index + 1) ". " (text(&title)) small { (count(level.len(), "cluster")) } } "\n" }
}

fn lane(cluster: &ClusterReport<'_>, lanes: &Lanes) -> Markup {
    let (verdict, row) = (cluster.verdict().to_string(), Row::of(cluster, lanes.zone));
    let moves = row
        .moves
        .iter()
        .map(|(from, to)| if from.ends_with(&format!(" {to}")) { from.clone() } else { format!("{from} → {to}") });
    let times = (!row.start.is_empty()).then(|| match row.start.as_str() {
        "not known" => "once the holds clear".to_owned(),
        start => format!("{start} to {}", row.end),
    });
    let holds = (!row.holds.is_empty()).then(|| format!("held by {}", fold(&row.holds, 2)));
    let caption: Vec<_> = moves.chain(times).chain(holds).collect();
    html! {
        details class="cluster" {
            summary {
                span class="name" { b { (text(cluster.name)) } span class={ "verdict " (verdict) } { (verdict) } }
                span class="track" {
                    @if let Ok(report) = &cluster.outcome { (lanes.draw(report)) }
                    span class="caption" {
                        (text(&caption.join(" · ")))
                        @for remark in &row.remarks { " " strong { (remark) } }
                    }
                }
            } "\n"
            div class="own" {
                p { (text(&words::capitalised(&cluster.headline()))) } "\n"
                @match &cluster.outcome {
                    Ok(report) => (plan::body(report)),
                    Err(found) => (plan::errors(found)),
                }
            }
        } "\n"
    }
}
