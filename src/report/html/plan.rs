//! One cluster's plan.

use std::collections::BTreeSet;
use std::io::{self, Write};

use chrono_tz::Tz;
use maud::{Markup, html};

use super::escape::{prose, text};
use super::page::{Heading, page, section};
use super::timeline;
use crate::api::time::Time;
use crate::api::{Diagnostic, Position};
use crate::plan::compare::Comparison;
use crate::plan::{Finding, Plan};
use crate::report::words::{self, count, fold};
use crate::report::{Report, annotations, comparison};

/// How many nodes or messages are shown before the rest is folded.
const UNFOLDED: usize = 6;

pub fn write(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    let (verdict, headline) = (format!("{:?}", report.plan.verdict), words::capitalised(&words::headline(report.plan)));
    out.write_all(page(&Heading::of_plan(&verdict, &headline), body(report)).as_bytes())
}

pub fn body(report: &Report<'_>) -> Markup {
    let plan = report.plan;
    html! {
        (figures(plan))
        @if !plan.waves.is_empty() {
            (section("", "Timeline", timeline::render(report)))
        }
        @if let Some(comparison) = report.comparison {
            (section("", comparison::TITLE, compared(comparison, plan)))
        }
        @if !plan.passes.is_empty() {
            (section("", "Passes", passes(plan)))
        }
        @for findings in words::by_effect(&plan.findings) {
            @let effect = findings[0].effect;
            (section(&format!("{effect:?}"), words::heading(effect), rules(plan, findings)))
        }
        @if !report.warnings.is_empty() {
            (section("Warn", "Warnings about the documents", diagnostics(report.warnings)))
        }
        @if !plan.waves.is_empty() {
            (section("", "Waves", waves(plan)))
        }
        footer {
            "Plan " code { (plan.id) } " as at " (words::instant(plan.now, plan.timezone)) ". "
            "Facts: " (text(&words::facts(&report.facts, plan.now))) "."
            @for note in &report.facts.notes { br; (prose(note)) }
        } "\n"
    }
}

pub fn write_invalid(out: &mut impl Write, found: &[Diagnostic]) -> io::Result<()> {
    let heading = Heading::of_plan("Invalid", "The inputs have errors, so there is no plan.");
    out.write_all(page(&heading, errors(found)).as_bytes())
}

pub fn errors(found: &[Diagnostic]) -> Markup {
    section("Deny", "Errors", diagnostics(found))
}

fn figures(plan: &Plan) -> Markup {
    let mut figures = Vec::new();
    for upgrade in &plan.upgrades {
        let kind = upgrade.kind.trim_end_matches("Upgrade");
        let name = if kind.eq_ignore_ascii_case(&upgrade.name) { String::new() } else { format!("{}: ", upgrade.name) };
        let progress = format!(
            "{name}{} of {} there{}",
            upgrade.at_target,
            count(upgrade.selected, "node"),
            words::overridden(upgrade)
        );
        figures.push((kind, upgrade.target.to_string(), progress));
    }
    if let Some(last) = plan.waves.last() {
        let nodes = count(plan.steps().map(|step| &step.node).collect::<BTreeSet<_>>().len(), "node");
        let steps = format!("on {nodes}, in {}", count(plan.waves.len(), "wave"));
        figures.push(("Steps", plan.steps().count().to_string(), steps));
        let drains = count(plan.steps().filter(|step| step.drains).count(), "drain");
        figures.push((
            "Reboots",
            plan.steps().filter(|step| step.reboots).count().to_string(),
            format!("and {drains}"),
        ));
        figures.push(done_in(last.end, plan.now, plan.timezone));
    }
    if !plan.in_flight.is_empty() {
        figures.push((
            "In flight",
            plan.in_flight.len().to_string(),
            fold(plan.in_flight.iter().map(|it| &it.node), 3),
        ));
    }
    html! {
        (figure_list(&figures))
        @if let Some(reach) = words::reach(plan) { p { (reach) } "\n" }
    }
}

pub fn done_in(end: Option<Time>, now: Time, zone: Tz) -> (&'static str, String, String) {
    match end {
        Some(end) => ("Done in about", words::roughly(end - now), words::instant(end, zone)),
        None => ("Done in", "Not known".to_owned(), "a hold has no known end".to_owned()),
    }
}

/// Each has a name, a value and a detail.
pub fn figure_list(figures: &[(&str, String, String)]) -> Markup {
    html! {
        dl class="figures" {
            @for (name, value, detail) in figures {
                div { dt { (name) } dd { b { (value) } " " (text(detail)) } }
            }
        } "\n"
    }
}

fn title(name: &str, source: Option<&Position>) -> Markup {
    let source = source.map(ToString::to_string).unwrap_or_default();
    html! { h3 { (text(name)) " " small { (text(&source)) } } }
}

fn diff(lines: &[String]) -> Markup {
    html! {
        @for line in lines {
            @if line.starts_with('+') { ins { (text(line)) } } @else { del { (text(line)) } } "\n"
        }
    }
}

fn compared(comparison: &Comparison, plan: &Plan) -> Markup {
    match comparison {
        Comparison::BaseInvalid { errors } => html! {
            p { b { (comparison::BASE_INVALID) } } "\n"
            @for error in errors { p { (prose(&comparison::base_error(error))) } "\n" }
        },
        Comparison::Compared(difference) => html! {
            p { (comparison::summary(difference, plan)) } "\n"
            (diff(&comparison::steps(difference, plan, UNFOLDED)))
            @for change in &difference.changes {
                @let direction = format!("{:?}", change.direction);
                article class=(direction) {
                    (title(&format!("{direction}: {}", change.subject), change.source.as_ref()))
                    p { (prose(&change.message)) }
                    (diff(&comparison::diff(change)))
                } "\n"
            }
        },
    }
}

fn passes(plan: &Plan) -> Markup {
    html! {
        @for (index, pass) in plan.passes.iter().enumerate() {
            @let (title, impact) = words::pass_title(pass.kind, words::waves_of(plan, index));
            article class=(pass.kind) {
                h3 { (index + 1) ". " (title) " " small { (impact) } }
                p { (prose(&words::reason(pass))) }
            } "\n"
        }
    }
}

fn rules(plan: &Plan, findings: &[Finding]) -> Markup {
    html! {
        @for findings in words::by_rule(findings) {
            @let (shown, folded) = findings.split_at(findings.len().min(UNFOLDED));
            article {
                (title(&findings[0].rule, annotations::places(plan, &findings[0]).first().copied()))
                (messages(plan, shown))
                @if !folded.is_empty() {
                    details { summary { (count(folded.len(), "more message")) } (messages(plan, folded)) }
                }
            } "\n"
        }
    }
}

fn messages(plan: &Plan, findings: &[Finding]) -> Markup {
    html! {
        @for finding in findings {
            p { (prose(&finding.message)) }
            @if let Some(until) = finding.until {
                p class="detail" { "Until " (words::instant(until, plan.timezone)) }
            }
            @if let Some(seen) = words::seen(finding) { p class="detail" { (text(&seen)) } }
            div class="detail" { (nodes(&finding.nodes)) }
        }
    }
}

fn nodes(names: &[impl AsRef<str>]) -> Markup {
    let all = text(&fold(names, usize::MAX));
    html! {
        @if names.len() > UNFOLDED { details { summary { (text(&fold(names, UNFOLDED))) } (all) } } @else { (all) }
    }
}

pub fn diagnostics(diagnostics: &[Diagnostic]) -> Markup {
    html! {
        @for found in annotations::of_diagnostics(diagnostics) {
            article { (title(&found.title, found.source.as_ref())) p { (prose(&found.message)) } } "\n"
        }
    }
}

fn waves(plan: &Plan) -> Markup {
    let headings = ["Wave", "Starts", "Step", "Stage", "Nodes", "Waits for"];
    html! {
        details {
            summary { (count(plan.waves.len(), "wave")) ", as a table" }
            table {
                thead { tr { @for name in headings { th scope="col" { (name) } } } }
                tbody { "\n"
                    @for (index, wave) in plan.waves.iter().enumerate() {
                        @let start = wave.start.map(|start| words::instant(start, plan.timezone));
                        @let (step, _) = words::pass_title(plan.passes[wave.pass].kind, std::slice::from_ref(wave));
                        tr {
                            td { (index + 1) }
                            td { (start.as_deref().unwrap_or("not known")) }
                            td { (step) }
                            td { (text(wave.stage.as_deref().unwrap_or_default())) }
                            td { (nodes(&wave.steps.iter().map(|step| &step.node).collect::<Vec<_>>())) }
                            td { (text(&wave.after.join(", "))) }
                        } "\n"
                    }
                }
            }
        } "\n"
    }
}
