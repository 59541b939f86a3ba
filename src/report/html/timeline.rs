//! Nodes against time, as SVG.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Write};
use std::ops::Range;

use super::axis::Axis;
use super::escape::{Prose, Text};
use super::lane::Lane;
use crate::api::time::Time;
use crate::plan::{Plan, Wave};
use crate::report::Report;
use crate::report::words::{self, clip, count, fold};

const WIDTH: f64 = 1120.0;
/// Where the plot starts and ends.
const LEFT: f64 = 176.0;
const RIGHT: f64 = WIDTH - 16.0;
const AXIS_HEIGHT: f64 = 44.0;
const LANE: f64 = 20.0;
const MOST_LANES: usize = 6;
const TALLEST_PLOT: f64 = 560.0;
/// The height that a line of text needs.
const LINE: f64 = 16.0;

struct Timeline<'a> {
    plan: &'a Plan,
    axis: Axis,
    /// The width of each wave.
    columns: Vec<Range<f64>>,
    /// Each node with its first wave, in that order.
    nodes: Vec<(&'a str, &'a Wave)>,
    rows: HashMap<&'a str, usize>,
    row_height: f64,
    plot: Range<f64>,
}

pub fn write(out: &mut String, report: &Report<'_>) -> fmt::Result {
    let plan = report.plan;
    let busy: Vec<_> = plan.waves.iter().map_while(|wave| Some(wave.start?..wave.end?)).collect();
    let untimed = plan.waves.len() - busy.len();
    let share = if busy.is_empty() { 0.0 } else { (busy.len() as f64 / plan.waves.len() as f64).clamp(0.3, 0.7) };
    let divide = if untimed == 0 { RIGHT } else { LEFT + (RIGHT - LEFT) * share };
    let axis = Axis::new(plan.now, &busy, LEFT..divide);
    let slot = (RIGHT - divide - 24.0) / untimed as f64;
    let slots = (0..untimed).map(|index| divide + 16.0 + slot * index as f64).map(|x| x..x + slot);
    let columns = busy.iter().map(|span| axis.x(span.start)..axis.x(span.end)).chain(slots).collect();
    let periods = axis.time().into_iter().flat_map(|time| report.calendar.within(&time));
    let lanes: Vec<_> = periods.map(|period| Lane::new(period, plan.timezone)).collect();

    let (mut nodes, mut rows) = (Vec::new(), HashMap::new());
    for (wave, step) in plan.waves.iter().flat_map(|wave| wave.steps.iter().map(move |step| (wave, step))) {
        rows.entry(step.node.as_str()).or_insert_with(|| {
            nodes.push((step.node.as_str(), wave));
            nodes.len() - 1
        });
    }
    let row_height = (TALLEST_PLOT / nodes.len() as f64).min(32.0);
    let held = plan.waves.iter().any(|wave| !wave.after.is_empty());
    let top = AXIS_HEIGHT + LANE * (lanes.len().min(MOST_LANES) + usize::from(held)) as f64 + 8.0;
    let plot = top..top + row_height * nodes.len() as f64;
    let timeline = Timeline { plan, axis, columns, nodes, rows, row_height, plot };

    let height = timeline.plot.end + 26.0;
    writeln!(out, r#"<div class="scroll" tabindex="0" role="group" aria-label="Timeline">"#)?;
    writeln!(
        out,
        r#"<svg viewBox="0 0 {WIDTH} {height:.0}" role="img" aria-label="Nodes against time. The table of waves below says the same.">"#
    )?;
    timeline.names(out)?;
    timeline.axis(out)?;
    lanes.iter().take(MOST_LANES).enumerate().try_for_each(|(index, lane)| timeline.lane(out, index, lane))?;
    if untimed > 0 {
        let (x, width, height) = (divide + 8.0, RIGHT - divide - 8.0, timeline.plot.end - AXIS_HEIGHT + 4.0);
        writeln!(
            out,
            r#"<rect class="open" x="{x:.1}" y="{AXIS_HEIGHT}" width="{width:.1}" height="{height:.1}" rx="6"/>"#
        )?;
        writeln!(out, r#"<text class="day" x="{x:.1}" y="16">Once the holds clear</text>"#)?;
        writeln!(out, r#"<text x="{x:.1}" y="34">The order is known, the times are not.</text>"#)?;
    }
    if held {
        timeline.holds(out)?;
    }
    plan.waves.iter().zip(&timeline.columns).try_for_each(|(wave, x)| timeline.wave(out, wave, x))?;
    writeln!(out, "</svg></div>")?;
    timeline.legend(out, &lanes)
}

impl Timeline<'_> {
    fn y(&self, row: usize) -> f64 {
        self.plot.start + self.row_height * row as f64
    }

    /// Where rows are too thin for every name, some stand for the rest.
    fn names(&self, out: &mut String) -> fmt::Result {
        let every = if self.row_height >= LINE { 1 } else { (1.75 * LINE / self.row_height).ceil() as usize };
        for (row, (name, _)) in self.nodes.iter().enumerate().step_by(every) {
            let (x, y) = (LEFT - 12.0, self.y(row) + self.row_height / 2.0);
            writeln!(out, r#"<path class="row" d="M{LEFT} {y:.1}H{RIGHT}"/>"#)?;
            writeln!(out, r#"<text class="node" x="{x}" y="{:.1}">{}</text>"#, y + 4.0, Text(&tail(name, 21)))?;
        }
        let mut row = 0;
        for stage in self.nodes.chunk_by(|a, b| a.1.stage == b.1.stage) {
            if row > 0 {
                writeln!(out, r#"<path class="stage" d="M0 {:.1}H{RIGHT}"/>"#, self.y(row))?;
            }
            row += stage.len();
        }
        Ok(())
    }

    fn lane(&self, out: &mut String, index: usize, lane: &Lane<'_>) -> fmt::Result {
        let (kind, y) = (lane.kind, AXIS_HEIGHT + LANE * index as f64);
        writeln!(out, r#"<g class="{kind}"><title>{}: {}</title>"#, Text(lane.id), Text(&lane.description))?;
        writeln!(
            out,
            r#"<text class="lane" x="{}" y="{}">{}</text>"#,
            LEFT - 12.0,
            y + 13.0,
            Text(&tail(lane.id, 26))
        )?;
        for span in &lane.spans {
            let x = self.axis.x(span.start);
            let (width, height) = ((self.axis.x(span.end) - x).max(0.6), self.plot.end - y - 6.0);
            let place = format!(r#"x="{x:.1}" y="{}" width="{width:.1}""#, y + 6.0);
            writeln!(out, r#"<rect class="shade" {place} height="{height:.1}"/><rect {place} height="6"/>"#)?;
        }
        writeln!(out, "</g>")
    }

    fn axis(&self, out: &mut String) -> fmt::Result {
        let local = |time: Time, format| time.with_timezone(&self.plan.timezone).format(format).to_string();
        let (bottom, mut day, mut free) = (self.plot.end, String::new(), 0.0);
        let end = self.axis.0.last().map_or(RIGHT, |stretch| stretch.x.end);
        for tick in self.axis.ticks(self.plan.timezone) {
            let x = self.axis.x(tick);
            writeln!(out, r#"<path class="tick" d="M{x:.1} {}V{bottom:.1}"/>"#, AXIS_HEIGHT - 4.0)?;
            writeln!(out, r#"<text class="middle" x="{x:.1}" y="34">{}</text>"#, local(tick, "%H:%M"))?;
            if local(tick, "%a %-d %b") != day && x >= free && x < end - 48.0 {
                (day, free) = (local(tick, "%a %-d %b"), x + 72.0);
                writeln!(out, r#"<text class="day" x="{:.1}" y="16">{day}</text>"#, x - 16.0)?;
            }
        }
        for (x, wait) in self.axis.0.iter().filter_map(|stretch| Some((&stretch.x, stretch.wait?))) {
            let (width, wait, height) = (x.end - x.start, words::roughly(wait), bottom - AXIS_HEIGHT);
            let place = format!(r#"x="{:.1}" y="{AXIS_HEIGHT}" width="{width:.1}" height="{height:.1}""#, x.start);
            writeln!(out, r#"<rect class="wait" {place}><title>Nothing runs for {wait}</title></rect>"#)?;
            if width >= 44.0 {
                writeln!(
                    out,
                    r#"<text class="middle" x="{:.1}" y="{:.1}">{wait}</text>"#,
                    x.start + width / 2.0,
                    bottom + 18.0
                )?;
            }
        }
        Ok(())
    }

    /// A mark at the start of each wave that waited, with the rule where there is room.
    fn holds(&self, out: &mut String) -> fmt::Result {
        let y = self.plot.start - 16.0;
        writeln!(out, r#"<text class="lane" x="{}" y="{:.1}">waits for</text>"#, LEFT - 12.0, y + 4.0)?;
        let held: Vec<_> =
            self.plan.waves.iter().zip(&self.columns).filter(|(wave, _)| !wave.after.is_empty()).collect();
        for (index, (wave, x)) in held.iter().enumerate() {
            let (x, rules) = (x.start, wave.after.join(", "));
            writeln!(
                out,
                r#"<path class="hold" d="M{x:.1} {:.1}l5 5-5 5-5-5z"><title>{}</title></path>"#,
                y - 5.0,
                Text(&rules)
            )?;
            let room = (held.get(index + 1).map_or(WIDTH, |(_, next)| next.start) - x - 16.0) / 6.0;
            let short = || fold(wave.after.iter().filter_map(|id| id.rsplit('/').next()), 2);
            if let Some(label) = [rules.clone(), short()].iter().find(|label| label.chars().count() as f64 <= room) {
                writeln!(out, r#"<text class="held" x="{:.1}" y="{:.1}">{}</text>"#, x + 9.0, y + 4.0, Text(label))?;
            }
        }
        Ok(())
    }

    /// Thin rows that touch are drawn as one block, which keeps the page small at thousands of nodes.
    fn wave(&self, out: &mut String, wave: &Wave, x: &Range<f64>) -> fmt::Result {
        let roomy = self.row_height >= LINE;
        let mut steps: Vec<_> = wave.steps.iter().map(|step| (self.rows[step.node.as_str()], step)).collect();
        steps.sort_by_key(|(row, _)| *row);
        let when = wave.start.map_or("time not known".to_owned(), |start| words::instant(start, self.plan.timezone));
        for block in steps.chunk_by(|a, b| !roomy && a.0 + 1 == b.0 && a.1.to == b.1.to) {
            let (row, step) = block[0];
            let inset = if roomy { self.row_height * 0.14 } else { 0.0 };
            let (y, height) = (self.y(row) + inset, (self.row_height * block.len() as f64 - 2.0 * inset).max(3.0));
            let (width, radius) = ((x.end - x.start - 1.0).max(2.0), if roomy { 4 } else { 1 });
            let class = format!("{}{}", step.kind, if wave.start.is_none() { " untimed" } else { "" });
            let nodes = fold(block.iter().map(|(_, step)| clip(&step.node, 64)), 4);
            let from = words::span(block.iter().map(|(_, step)| &step.from));
            let title = format!("{nodes}: {} {from} → {}, {when}", words::component(step.kind), step.to);
            let place =
                format!(r#"x="{:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" rx="{radius}""#, x.start);
            write!(out, r#"<g class="step {class}"><title>{}</title><rect {place}/>"#, Text(&title))?;
            // Colour alone must not tell the kinds apart.
            let name = words::component(step.kind);
            let labels = [format!("{name} {}", step.to), name.to_owned(), name[..1].to_owned()];
            if let Some(label) = labels.iter().find(|it| height >= 14.0 && it.len() as f64 * 6.0 + 4.0 <= width) {
                write!(
                    out,
                    r#"<text x="{:.1}" y="{:.1}">{label}</text>"#,
                    x.start + width / 2.0,
                    y + height / 2.0 + 4.0
                )?;
            }
            writeln!(out, "</g>")?;
        }
        Ok(())
    }

    fn legend(&self, out: &mut String, lanes: &[Lane<'_>]) -> fmt::Result {
        write!(out, r#"<ul class="legend">"#)?;
        for kind in self.plan.passes.iter().map(|pass| pass.kind).collect::<BTreeSet<_>>() {
            write!(out, r#"<li><i class="{kind}"></i>{}</li>"#, words::component(kind))?;
        }
        if self.axis.0.iter().any(|stretch| stretch.wait.is_some()) {
            write!(out, r#"<li><i class="wait"></i>A wait, not to scale</li>"#)?;
        }
        if self.row_height < LINE {
            write!(out, "<li>{}, in the order of their first step</li>", count(self.nodes.len(), "row"))?;
        }
        if !self.axis.0.is_empty() {
            write!(out, "<li>Times are estimates, in {}</li>", self.plan.timezone.name())?;
        }
        for (index, Lane { id, kind, description, .. }) in lanes.iter().enumerate() {
            let drawn = if index < MOST_LANES { "" } else { " (not drawn)" };
            write!(
                out,
                r#"<li class="wide"><i class="{kind}"></i><b>{}</b> {}{drawn}</li>"#,
                Text(id),
                Prose(description)
            )?;
        }
        writeln!(out, "</ul>")
    }
}

/// Names of nodes often differ only at the end.
fn tail(name: &str, most: usize) -> String {
    match name.chars().count().checked_sub(most) {
        Some(extra @ 1..) => format!("…{}", name.chars().skip(extra + 1).collect::<String>()),
        _ => name.to_owned(),
    }
}
