//! The timeline as a Mermaid chart.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use crate::plan::{Plan, Wave};
use crate::report::words::{self, count};

const MOST_BARS: usize = 24;
const MOST_CHARTS: usize = 3;
const LONG_WAIT: TimeDelta = TimeDelta::hours(8);

/// Mermaid's axis is linear, so a short plan gets a chart for each night's work. More would bury the comment.
pub fn charts(plan: &Plan) -> Vec<String> {
    let timed = &plan.waves[..plan.waves.partition_point(|wave| wave.start.is_some())];
    let close = |a: &Wave, b: &Wave| a.end.zip(b.start).is_some_and(|(end, start)| start - end < LONG_WAIT);
    let sittings: Vec<_> = timed.chunk_by(close).collect();
    let sittings = if sittings.len() <= MOST_CHARTS && timed.len() <= MOST_BARS { sittings } else { vec![timed] };
    let firsts = sittings.iter().scan(1, |next, waves| Some(std::mem::replace(next, *next + waves.len())));
    sittings.iter().zip(firsts).filter_map(|(waves, first)| chart(plan, waves, first)).collect()
}

/// `number` is that of the first wave. None if there are too many passes to draw.
fn chart(plan: &Plan, timed: &[Wave], mut number: usize) -> Option<String> {
    let (start, end) = (timed.first()?.start?, timed.iter().filter_map(|wave| wave.end).max()?);
    let joins: [fn(&Wave, &Wave) -> bool; 4] = [
        |_, _| false,
        |a, b| a.pass == b.pass && a.stage == b.stage && b.start <= a.end,
        |a, b| a.pass == b.pass && a.stage == b.stage,
        |a, b| a.pass == b.pass,
    ];
    let bars =
        joins.into_iter().map(|join| timed.chunk_by(join).collect::<Vec<_>>()).find(|it| it.len() <= MOST_BARS)?;

    let axis = match (end - start).num_hours() {
        ..12 => "%H:%M",
        12..96 => "%a %H:%M",
        _ => "%b %d",
    };
    let first_day = start.with_timezone(&plan.timezone).format("%a %Y-%m-%d");
    let mut chart = format!(
        "```mermaid\ngantt\n  title From {first_day}, {} time\n  dateFormat YYYY-MM-DD HH:mm:ss\n  axisFormat {axis}\n  todayMarker off\n",
        plan.timezone.name()
    );
    let mut pass = None;
    for waves in bars {
        let first = &waves[0];
        if pass.replace(first.pass) != Some(first.pass) {
            chart += &format!("  section Pass {}\n", first.pass + 1);
        }
        let (start, end) = (first.start?, waves.iter().filter_map(|wave| wave.end).max()?);
        let steps: Vec<_> = waves.iter().flat_map(|wave| &wave.steps).collect();
        let nodes = match Vec::from_iter(BTreeSet::from_iter(steps.iter().map(|step| &step.node)))[..] {
            [node] => label(node),
            ref nodes => count(nodes.len(), "node"),
        };
        // Under `drainOnce`, a pass has steps of two kinds.
        let kinds = BTreeSet::from_iter(steps.iter().map(|step| step.kind));
        let tag = if steps.iter().any(|step| step.reboots) { "" } else { "active, " };
        // The wave's number comes first, so that no name is read as a keyword.
        chart += &format!(
            "  {number}. {} on {nodes} :{tag}{}, {}s\n",
            Vec::from_iter(kinds.into_iter().map(words::component)).join(" and "),
            start.with_timezone(&plan.timezone).format("%Y-%m-%d %H:%M:%S"),
            (end - start).num_seconds().max(1)
        );
        number += waves.len();
    }
    Some(chart + "```\n")
}

/// Mermaid has no way to quote a task's name.
fn label(name: &str) -> String {
    name.chars().take(40).map(|c| if c.is_ascii_alphanumeric() || c == '-' || c == '.' { c } else { '?' }).collect()
}
