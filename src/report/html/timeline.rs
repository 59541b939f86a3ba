//! Nodes against time, as SVG.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use maud::{Markup, PreEscaped, html};

use super::axis::Axis;
use super::escape::{prose, text};
use super::lane::Lane;
use crate::api::time::Time;
use crate::plan::{Plan, PlannedStep, Wave};
use crate::report::Report;
use crate::report::words::{self, clip, count, fold};

const WIDTH: f64 = 1120.0;
/// Where the plot starts and ends.
const LEFT: f64 = 176.0;
const RIGHT: f64 = WIDTH - 16.0;
/// Where the labels left of the plot end.
const LABELS: f64 = LEFT - 12.0;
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

pub fn render(report: &Report<'_>) -> Markup {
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

    let view_box = format!("0 0 {WIDTH} {:.0}", timeline.plot.end + 26.0);
    let label = "Nodes against time. The table of waves below says the same.";
    html! {
        div class="scroll" tabindex="0" role="group" aria-label="Timeline" { "\n"
            svg viewBox=(view_box) role="img" aria-label=(label) { "\n"
                (timeline.names())
                (timeline.ticks())
                (timeline.waits())
                @for (index, lane) in lanes.iter().take(MOST_LANES).enumerate() { (timeline.lane(index, lane)) }
                @if untimed > 0 { (timeline.untimed_area(divide)) }
                @if held { (timeline.holds()) }
                @for (wave, x) in plan.waves.iter().zip(&timeline.columns) { (timeline.wave(wave, x)) }
            }
        } "\n"
        (timeline.legend(&lanes))
    }
}

/// A coordinate, to a tenth of a pixel.
fn px(value: f64) -> String {
    format!("{value:.1}")
}

/// maud ends an element that has no content with `>`, as in HTML. In SVG, that would leave it open.
fn self_closing(PreEscaped(mut element): Markup) -> Markup {
    element.insert(element.len() - 1, '/');
    PreEscaped(element)
}

fn line(class: &str, path: &str) -> Markup {
    self_closing(html! { path class=(class) d=(path); })
}

impl Timeline<'_> {
    fn y(&self, row: usize) -> f64 {
        self.plot.start + self.row_height * row as f64
    }

    fn has_tall_rows(&self) -> bool {
        self.row_height >= LINE
    }

    /// Where rows are too thin for every name, only some are named. A line divides the stages.
    fn names(&self) -> Markup {
        let every = if self.has_tall_rows() { 1 } else { (1.75 * LINE / self.row_height).ceil() as usize };
        let new_stages = (1..self.nodes.len()).filter(|&row| self.nodes[row - 1].1.stage != self.nodes[row].1.stage);
        html! {
            @for (row, (name, _)) in self.nodes.iter().enumerate().step_by(every) {
                @let y = self.y(row) + self.row_height / 2.0;
                (line("row", &format!("M{LEFT} {y:.1}H{RIGHT}"))) "\n"
                text class="node" x=(LABELS) y=(px(y + 4.0)) { (text(&tail(name, 21))) } "\n"
            }
            @for row in new_stages { (line("stage", &format!("M0 {:.1}H{RIGHT}", self.y(row)))) "\n" }
        }
    }

    fn lane(&self, index: usize, lane: &Lane<'_>) -> Markup {
        let y = AXIS_HEIGHT + LANE * index as f64;
        let (top, height) = (y + 6.0, px(self.plot.end - y - 6.0));
        html! {
            g class=(lane.kind) {
                title { (text(lane.id)) ": " (text(&lane.description)) } "\n"
                text class="lane" x=(LABELS) y=(y + 13.0) { (text(&tail(lane.id, 26))) } "\n"
                @for span in &lane.spans {
                    @let x = self.axis.x(span.start);
                    @let width = px((self.axis.x(span.end) - x).max(0.6));
                    (self_closing(html! { rect class="shade" x=(px(x)) y=(top) width=(width) height=(height); }))
                    (self_closing(html! { rect x=(px(x)) y=(top) width=(width) height="6"; })) "\n"
                }
            } "\n"
        }
    }

    fn ticks(&self) -> Markup {
        let local = |time: Time, format| time.with_timezone(&self.plan.timezone).format(format).to_string();
        let end = self.axis.0.last().map_or(RIGHT, |stretch| stretch.x.end);
        // A day is named at its first tick that has space for the name.
        let (mut named, mut free_from) = (String::new(), 0.0);
        let ticks = self.axis.ticks(self.plan.timezone).into_iter().map(|tick| {
            let (x, day) = (self.axis.x(tick), local(tick, "%a %-d %b"));
            let day = Some(day).filter(|day| *day != named && x >= free_from && x < end - 48.0);
            if let Some(day) = &day {
                (named, free_from) = (day.clone(), x + 72.0);
            }
            (x, local(tick, "%H:%M"), day)
        });
        html! {
            @for (x, time, day) in ticks {
                (line("tick", &format!("M{x:.1} {}V{:.1}", AXIS_HEIGHT - 4.0, self.plot.end))) "\n"
                text class="middle" x=(px(x)) y="34" { (time) } "\n"
                @if let Some(day) = day { text class="day" x=(px(x - 16.0)) y="16" { (day) } "\n" }
            }
        }
    }

    /// The stretches in which nothing runs, which are not to scale.
    fn waits(&self) -> Markup {
        let waits = self.axis.0.iter().filter_map(|stretch| Some((&stretch.x, words::roughly(stretch.wait?))));
        let (top, height) = (AXIS_HEIGHT, px(self.plot.end - AXIS_HEIGHT));
        html! {
            @for (x, wait) in waits {
                @let width = x.end - x.start;
                rect class="wait" x=(px(x.start)) y=(top) width=(px(width)) height=(height) {
                    title { "Nothing runs for " (wait) }
                } "\n"
                @if width >= 44.0 {
                    text class="middle" x=(px(x.start + width / 2.0)) y=(px(self.plot.end + 18.0)) { (wait) } "\n"
                }
            }
        }
    }

    /// The frame around the waves whose times are not known, right of `divide`.
    fn untimed_area(&self, divide: f64) -> Markup {
        let (x, y) = (px(divide + 8.0), AXIS_HEIGHT);
        let (width, height) = (px(RIGHT - divide - 8.0), px(self.plot.end - AXIS_HEIGHT + 4.0));
        html! {
            (self_closing(html! { rect class="open" x=(x) y=(y) width=(width) height=(height) rx="6"; })) "\n"
            text class="day" x=(x) y="16" { "Once the holds clear" } "\n"
            text x=(x) y="34" { "The order is known, the times are not." } "\n"
        }
    }

    /// A mark at the start of each wave that waited, with the rule if there is space for it.
    fn holds(&self) -> Markup {
        let y = self.plot.start - 16.0;
        let held: Vec<_> =
            self.plan.waves.iter().zip(&self.columns).filter(|(wave, _)| !wave.after.is_empty()).collect();
        let marks = held.iter().enumerate().map(|(index, (wave, x))| {
            let (x, rules) = (x.start, wave.after.join(", "));
            let space = (held.get(index + 1).map_or(WIDTH, |(_, next)| next.start) - x - 16.0) / 6.0;
            let short = fold(wave.after.iter().filter_map(|id| id.rsplit('/').next()), 2);
            let label = [rules.clone(), short].into_iter().find(|label| label.chars().count() as f64 <= space);
            (x, rules, label)
        });
        html! {
            text class="lane" x=(LABELS) y=(px(y + 4.0)) { "waits for" } "\n"
            @for (x, rules, label) in marks {
                path class="hold" d=(format!("M{x:.1} {:.1}l5 5-5 5-5-5z", y - 5.0)) { title { (text(&rules)) } } "\n"
                @if let Some(label) = label {
                    text class="held" x=(px(x + 9.0)) y=(px(y + 4.0)) { (text(&label)) } "\n"
                }
            }
        }
    }

    /// Thin rows that touch are drawn as one block, which keeps the page small at thousands of nodes.
    fn wave(&self, wave: &Wave, x: &Range<f64>) -> Markup {
        let mut steps: Vec<_> = wave.steps.iter().map(|step| (self.rows[step.node.as_str()], step)).collect();
        steps.sort_by_key(|(row, _)| *row);
        let when = wave.start.map(|start| words::instant(start, self.plan.timezone));
        let blocks = steps
            .chunk_by(|a, b| !self.has_tall_rows() && a.0 + 1 == b.0 && (&a.1.to, a.1.goal) == (&b.1.to, b.1.goal));
        html! { @for block in blocks { (self.block(block, x, when.as_deref())) } }
    }

    /// Steps of one wave with their rows, which follow each other.
    fn block(&self, block: &[(usize, &PlannedStep)], x: &Range<f64>, when: Option<&str>) -> Markup {
        let (row, step) = block[0];
        let (inset, radius) = if self.has_tall_rows() { (self.row_height * 0.14, 4) } else { (0.0, 1) };
        let (y, height) = (self.y(row) + inset, (self.row_height * block.len() as f64 - 2.0 * inset).max(3.0));
        let (x, width) = (x.start, (x.end - x.start - 1.0).max(2.0));
        let nodes = fold(block.iter().map(|(_, step)| clip(&step.node, 64)), 4);
        let (name, change) = (words::component(step.kind), words::change(block.iter().map(|(_, step)| *step)));
        let title = format!("{nodes}: {name} {change}, {}", when.unwrap_or("time not known"));
        // Colour alone must not tell the kinds apart.
        let labels = [format!("{name} {}", step.to), name.to_owned(), name[..1].to_owned()];
        let label = labels.iter().find(|it| height >= 14.0 && it.len() as f64 * 6.0 + 4.0 <= width);
        html! {
            g class={ "step " (step.kind) @if when.is_none() { " untimed" } } {
                title { (text(&title)) }
                (self_closing(html! { rect x=(px(x)) y=(px(y)) width=(px(width)) height=(px(height)) rx=(radius); }))
                @if let Some(label) = label {
                    text x=(px(x + width / 2.0)) y=(px(y + height / 2.0 + 4.0)) { (label) }
                }
            } "\n"
        }
    }

    fn legend(&self, lanes: &[Lane<'_>]) -> Markup {
        let kinds: BTreeSet<_> = self.plan.passes.iter().map(|pass| pass.kind).collect();
        html! {
            ul class="legend" {
                @for kind in kinds { li { i class=(kind) {} (words::component(kind)) } }
                @if self.axis.0.iter().any(|stretch| stretch.wait.is_some()) {
                    li { i class="wait" {} "A wait, not to scale" }
                }
                @if !self.has_tall_rows() {
                    li { (count(self.nodes.len(), "row")) ", in the order of their first step" }
                }
                @if !self.axis.0.is_empty() { li { "Times are estimates, in " (self.plan.timezone.name()) } }
                @for (index, lane) in lanes.iter().enumerate() {
                    li class="wide" {
                        i class=(lane.kind) {} b { (text(lane.id)) } " " (prose(&lane.description))
                        @if index >= MOST_LANES { " (not drawn)" }
                    }
                }
            } "\n"
        }
    }
}

/// Names of nodes often differ only at the end.
fn tail(name: &str, most: usize) -> String {
    match name.chars().count().checked_sub(most) {
        Some(extra @ 1..) => format!("…{}", name.chars().skip(extra + 1).collect::<String>()),
        _ => name.to_owned(),
    }
}
