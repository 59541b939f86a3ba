//! Draws each cluster's steps, windows and soaks on one axis. A lane is stretched to the page, so it holds no text.

use std::collections::BTreeSet;
use std::ops::Range;

use chrono_tz::Tz;
use maud::{Markup, html};

use super::axis::Axis;
use super::escape::text;
use super::lane::Lane;
use crate::api::StepKind;
use crate::api::time::Time;
use crate::plan::Wave;
use crate::report::Report;
use crate::report::fleet::FleetReport;
use crate::report::words;

const WIDTH: f64 = 900.0;
/// For the steps whose times are not known, right of the axis.
const UNTIMED: f64 = 90.0;
const HEIGHT: f64 = 24.0;
/// The width that a day's name needs, in the narrowest layout that shows all of them.
const DAY: f64 = 84.0;

pub struct Lanes {
    pub zone: Tz,
    axis: Axis,
    kinds: BTreeSet<StepKind>,
    has_untimed: bool,
}

fn time(wave: &Wave) -> Option<Range<Time>> {
    Some(wave.start?..wave.end?)
}

fn percent(x: f64) -> String {
    format!("left:{:.2}%", x / WIDTH * 100.0)
}

/// Bars between two heights. Those that touch are one, which keeps the page small.
fn bars(class: &str, title: &str, spans: impl Iterator<Item = Range<f64>>, y: Range<f64>) -> Markup {
    let mut joined: Vec<Range<f64>> = Vec::new();
    for span in spans {
        match joined.last_mut() {
            Some(last) if span.start <= last.end + 0.5 => last.end = last.end.max(span.end),
            _ => joined.push(span),
        }
    }
    let bar = |x: &Range<f64>| {
        format!("M{:.1} {}H{:.1}V{}H{:.1}z", x.start, y.start, x.end.max(x.start + 1.0), y.end, x.start)
    };
    html! { @if !joined.is_empty() { path class=(class) d=(joined.iter().map(bar).collect::<String>()) { title { (text(title)) } } } }
}

impl Lanes {
    pub fn new(fleet: &FleetReport<'_>) -> Self {
        let waves = || fleet.plans().flat_map(|plan| &plan.waves);
        let mut busy: Vec<_> = waves().filter_map(time).collect();
        busy.sort_by_key(|span| span.start);
        let has_untimed = waves().any(|wave| wave.start.is_none());
        let right = if has_untimed { WIDTH - UNTIMED } else { WIDTH };
        let now = fleet.plans().next().map(|plan| plan.now).unwrap_or_default();
        let kinds = waves().map(|wave| wave.steps[0].kind).collect();
        Self { zone: fleet.timezone(), axis: Axis::new(now, &busy, 0.0..right), kinds, has_untimed }
    }

    fn x(&self, span: &Range<Time>) -> Range<f64> {
        self.axis.x(span.start)..self.axis.x(span.end)
    }

    fn waits(&self) -> impl Iterator<Item = Range<f64>> {
        self.axis.0.iter().filter(|stretch| stretch.wait.is_some()).map(|stretch| stretch.x.clone())
    }

    pub fn axis(&self) -> Markup {
        let local = |time: Time, format| time.with_timezone(&self.zone).format(format).to_string();
        let end = self.axis.0.last().map_or(0.0, |stretch| stretch.x.end);
        let starts = self.axis.0.iter().filter(|stretch| stretch.wait.is_none()).map(|stretch| stretch.time.start);
        let ticks = self.axis.ticks(self.zone);
        let (mut days, mut free_from) = (Vec::<(f64, String)>::new(), 0.0);
        for tick in starts.chain(ticks.iter().copied()).collect::<BTreeSet<_>>() {
            let (x, day) = (self.axis.x(tick), local(tick, "%a %-d %b"));
            if x >= free_from && x <= end - DAY && days.last().is_none_or(|(_, last)| *last != day) {
                days.push((x, day));
                free_from = x + DAY;
            }
        }
        html! {
            @if !self.axis.0.is_empty() {
                div class="axis" aria-hidden="true" {
                    @for (x, day) in days { b style=(percent(x)) { (day) } }
                    @for tick in ticks.iter().filter(|&&tick| self.axis.x(tick) <= end - DAY / 2.0) {
                        i style=(percent(self.axis.x(*tick))) { (local(*tick, "%H:%M")) }
                    }
                    @if self.has_untimed { i style=(percent(WIDTH - UNTIMED + 8.0)) { "not known" } }
                } "\n"
            }
        }
    }

    pub fn draw(&self, report: &Report<'_>) -> Markup {
        let plan = report.plan;
        if plan.waves.is_empty() {
            return html! {};
        }
        let periods = self.axis.time().into_iter().flat_map(|time| report.calendar.within(&time));
        let steps = |kind| plan.waves.iter().filter(move |wave| wave.steps[0].kind == kind);
        let untimed = plan.waves.iter().find(|wave| wave.start.is_none());
        // A stage's soak, from the wave before to the one that waited.
        let soaks = plan.waves.windows(2).filter_map(|pair| {
            let stage = pair[0].stage.as_ref().filter(|stage| pair[1].after.contains(stage))?;
            Some((format!("{stage} soaks"), pair[0].end?..pair[1].start?))
        });
        let soaks = soaks.chain(plan.peer_soaks.iter().map(|soak| {
            let until = words::instant(soak.time.end, self.zone);
            (format!("{}: {} soaks until {until}", soak.rule, soak.cluster), soak.time.clone())
        }));
        html! {
            svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) preserveAspectRatio="none" aria-hidden="true" {
                (bars("idle", "Nothing runs in any cluster", self.waits(), 0.0..HEIGHT))
                @for lane in periods.map(|period| Lane::new(period, self.zone)) {
                    @let title = format!("{}: {}", lane.id, lane.description);
                    (bars(&format!("period {}", lane.kind), &title, lane.spans.iter().map(|span| self.x(span)), 0.0..HEIGHT))
                }
                @for (title, span) in soaks { (bars("soak", &title, [self.x(&span)].into_iter(), 10.0..14.0)) }
                @for kind in StepKind::ALL {
                    @let title = format!("{} {}", words::component(kind), words::change(steps(kind).flat_map(|wave| &wave.steps)));
                    (bars(&kind.to_string(), &title, steps(kind).filter_map(time).map(|span| self.x(&span)), 4.0..20.0))
                }
                @if let Some(wave) = untimed {
                    @let class = format!("later {}", wave.steps[0].kind);
                    (bars(&class, "Once the holds clear", [WIDTH - UNTIMED + 8.0..WIDTH].into_iter(), 4.0..20.0))
                }
            }
        }
    }

    pub fn legend(&self) -> Markup {
        html! {
            @if !self.kinds.is_empty() {
                ul class="legend" {
                    @for &kind in &self.kinds { li { i class=(kind) {} (words::component(kind)) } }
                    li { i class="soak" {} "Soak" }
                    li { i class="period window" {} "Window" }
                    li { i class="period freeze" {} "Freeze" }
                    @if self.waits().next().is_some() { li { i class="idle" {} "A wait, not to scale" } }
                    li { "Times are estimates, in " (self.zone.name()) }
                } "\n"
            }
        }
    }
}
