//! `talgate status -o html`: a line for each cluster, which opens into all that it says.

use maud::html;

use super::escape::{prose, text};
use super::page::{Heading, page, section};
use crate::report::status::{ClusterStatus, FleetStatus, Tone};

fn class(cluster: &ClusterStatus) -> &'static str {
    match cluster.tone() {
        Tone::Stalled => "Denied",
        Tone::Unknown => "Unknown",
        Tone::Busy => "Waiting",
        Tone::Done => "UpToDate",
    }
}

pub fn status_page(fleet: &FleetStatus) -> String {
    let clusters = fleet.worst_first();
    let lines = html! {
        @for cluster in &clusters {
            @let progress = cluster.upgrades.iter().filter_map(|upgrade| upgrade.status.as_ref()?.progress.as_ref());
            @let (there, all) = progress.fold((0_u64, 0), |(there, all), it| (there + u64::from(it.at_target), all + u64::from(it.selected)));
            details class="cluster" {
                summary {
                    span class="name" {
                        b { (text(&cluster.name)) }
                        span class={ "verdict " (class(cluster)) } { (text(&cluster.reason)) }
                    }
                    span class={ "track " (class(cluster)) } {
                        @if all > 0 { progress value=(there) max=(all) {} }
                        span class="caption" {
                            @if !cluster.upgrades.is_empty() { (cluster.targets()) " · " }
                            (prose(&cluster.message))
                        }
                    }
                }
                div class="own" { p class="detail" { (text(&cluster.details)) } }
            } "\n"
        }
    };
    let (worst, headline) = (clusters[0], fleet.tally());
    let heading = Heading {
        command: "talgate status",
        verdict: &worst.reason,
        class: class(worst),
        headline: &headline,
        is_of_fleet: true,
    };
    page(&heading, section("", "Clusters", lines))
}
