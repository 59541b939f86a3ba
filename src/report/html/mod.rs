//! `-o html`: one page, with no script and nothing to fetch.

mod axis;
mod escape;
mod lane;
mod timeline;

use std::collections::BTreeSet;
use std::fmt::{self, Write as _};
use std::io::{self, Write};

use self::escape::{Prose, Text};
use super::words::{self, count, fold};
use super::{Report, annotations, comparison};
use crate::api::{Diagnostic, Position};
use crate::plan::compare::Comparison;
use crate::plan::{Finding, Plan};

const STYLE: &str = include_str!("style.css");
/// How many nodes or messages are shown before the rest is folded.
const UNFOLDED: usize = 6;

pub fn write(out: &mut impl Write, report: &Report<'_>) -> io::Result<()> {
    let plan = report.plan;
    page(out, &format!("{:?}", plan.verdict), &words::capitalised(&words::headline(plan)), |out| {
        figures(out, plan)?;
        if !plan.waves.is_empty() {
            section(out, "", "Timeline", |out| timeline::write(out, report))?;
        }
        if let Some(comparison) = report.comparison {
            section(out, "", comparison::TITLE, |out| compared(out, comparison, plan))?;
        }
        if !plan.passes.is_empty() {
            section(out, "", "Passes", |out| passes(out, plan))?;
        }
        for findings in words::by_effect(&plan.findings) {
            let effect = findings[0].effect;
            section(out, &format!("{effect:?}"), words::heading(effect), |out| {
                words::by_rule(findings).try_for_each(|findings| rule(out, plan, findings))
            })?;
        }
        if !report.warnings.is_empty() {
            section(out, "Warn", "Warnings about the documents", |out| diagnostics(out, report.warnings))?;
        }
        if !plan.waves.is_empty() {
            section(out, "", "Waves", |out| waves(out, plan))?;
        }
        let (now, facts) = (words::instant(plan.now, plan.timezone), words::facts(&report.facts, plan.now));
        write!(out, "<footer>Plan <code>{}</code> as at {now}. Facts: {}.", plan.id, Text(&facts))?;
        report.facts.notes.iter().try_for_each(|note| write!(out, "<br>{}", Prose(note)))?;
        writeln!(out, "</footer>")
    })
}

pub fn write_invalid(out: &mut impl Write, found: &[Diagnostic]) -> io::Result<()> {
    page(out, "Invalid", "The inputs have errors, so there is no plan.", |out| {
        section(out, "Deny", "Errors", |out| diagnostics(out, found))
    })
}

fn page(
    out: &mut impl Write,
    verdict: &str,
    headline: &str,
    content: impl FnOnce(&mut String) -> fmt::Result,
) -> io::Result<()> {
    let mut body = String::new();
    content(&mut body).map_err(io::Error::other)?;
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{verdict} · talgate plan</title>
<style>
{STYLE}</style>
</head>
<body><main>
<header class="{verdict}"><p class="brand">talgate plan</p><h1><span>{verdict}</span> {}</h1></header>
{body}</main></body>
</html>
"#,
        Text(headline)
    )
}

fn section(
    out: &mut String,
    class: &str,
    title: &str,
    content: impl FnOnce(&mut String) -> fmt::Result,
) -> fmt::Result {
    writeln!(out, r#"<section class="{class}"><h2>{title}</h2>"#)?;
    content(out)?;
    writeln!(out, "</section>")
}

fn figures(out: &mut String, plan: &Plan) -> fmt::Result {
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
        figures.push(match last.end {
            Some(end) => ("Done in about", words::roughly(end - plan.now), words::instant(end, plan.timezone)),
            None => ("Done in", "Not known".to_owned(), "a hold has no known end".to_owned()),
        });
    }
    if !plan.in_flight.is_empty() {
        figures.push((
            "In flight",
            plan.in_flight.len().to_string(),
            fold(plan.in_flight.iter().map(|it| &it.node), 3),
        ));
    }
    write!(out, r#"<dl class="figures">"#)?;
    for (name, value, detail) in figures {
        write!(out, "<div><dt>{name}</dt><dd><b>{value}</b> {}</dd></div>", Text(&detail))?;
    }
    writeln!(out, "</dl>")?;
    words::reach(plan).iter().try_for_each(|reach| writeln!(out, "<p>{reach}</p>"))
}

fn title(out: &mut String, name: &str, source: Option<&Position>) -> fmt::Result {
    let source = source.map(ToString::to_string).unwrap_or_default();
    write!(out, r#"<h3>{} <small>{}</small></h3>"#, Text(name), Text(&source))
}

fn diff(out: &mut String, lines: &[String]) -> fmt::Result {
    lines.iter().try_for_each(|line| {
        let tag = if line.starts_with('+') { "ins" } else { "del" };
        writeln!(out, "<{tag}>{}</{tag}>", Text(line))
    })
}

fn compared(out: &mut String, comparison: &Comparison, plan: &Plan) -> fmt::Result {
    let difference = match comparison {
        Comparison::Compared(difference) => difference,
        Comparison::BaseInvalid { errors } => {
            writeln!(out, "<p><b>{}</b></p>", comparison::BASE_INVALID)?;
            return errors
                .iter()
                .try_for_each(|error| writeln!(out, "<p>{}</p>", Prose(&comparison::base_error(error))));
        }
    };
    writeln!(out, "<p>{}</p>", comparison::summary(difference, plan))?;
    diff(out, &comparison::steps(difference, plan, UNFOLDED))?;
    for change in &difference.changes {
        write!(out, r#"<article class="{:?}">"#, change.direction)?;
        title(out, &format!("{:?}: {}", change.direction, change.subject), change.source.as_ref())?;
        write!(out, "<p>{}</p>", Prose(&change.message))?;
        diff(out, &comparison::diff(change))?;
        writeln!(out, "</article>")?;
    }
    Ok(())
}

fn passes(out: &mut String, plan: &Plan) -> fmt::Result {
    for (index, pass) in plan.passes.iter().enumerate() {
        let (title, impact) = words::pass_title(pass.kind, words::waves_of(plan, index));
        let (kind, number, reason) = (pass.kind, index + 1, words::reason(pass));
        writeln!(
            out,
            r#"<article class="{kind}"><h3>{number}. {title} <small>{impact}</small></h3><p>{}</p></article>"#,
            Prose(&reason)
        )?;
    }
    Ok(())
}

fn rule(out: &mut String, plan: &Plan, findings: &[Finding]) -> fmt::Result {
    write!(out, "<article>")?;
    title(out, &findings[0].rule, annotations::places(plan, &findings[0]).first().copied())?;
    for (index, finding) in findings.iter().enumerate() {
        if index == UNFOLDED {
            write!(out, "<details><summary>{}</summary>", count(findings.len() - UNFOLDED, "more message"))?;
        }
        write!(out, "<p>{}</p>", Prose(&finding.message))?;
        let until = finding.until.map(|until| format!("Until {}", words::instant(until, plan.timezone)));
        for detail in until.into_iter().chain(words::seen(finding)) {
            write!(out, r#"<p class="detail">{}</p>"#, Text(&detail))?;
        }
        write!(out, r#"<div class="detail">"#)?;
        nodes(out, &finding.nodes)?;
        write!(out, "</div>")?;
    }
    writeln!(out, "{}</article>", if findings.len() > UNFOLDED { "</details>" } else { "" })
}

fn nodes(out: &mut String, names: &[impl AsRef<str>]) -> fmt::Result {
    let (some, all) = (fold(names, UNFOLDED), fold(names, usize::MAX));
    match names.len() > UNFOLDED {
        true => write!(out, "<details><summary>{}</summary>{}</details>", Text(&some), Text(&all)),
        false => write!(out, "{}", Text(&all)),
    }
}

fn diagnostics(out: &mut String, diagnostics: &[Diagnostic]) -> fmt::Result {
    annotations::of_diagnostics(diagnostics).iter().try_for_each(|remark| {
        write!(out, "<article>")?;
        title(out, &remark.title, remark.source.as_ref())?;
        writeln!(out, "<p>{}</p></article>", Prose(&remark.message))
    })
}

fn waves(out: &mut String, plan: &Plan) -> fmt::Result {
    write!(out, "<details><summary>{}, as a table</summary><table><thead><tr>", count(plan.waves.len(), "wave"))?;
    for name in ["Wave", "Starts", "Step", "Stage", "Nodes", "Waits for"] {
        write!(out, r#"<th scope="col">{name}</th>"#)?;
    }
    writeln!(out, "</tr></thead><tbody>")?;
    for (index, wave) in plan.waves.iter().enumerate() {
        let start = wave.start.map_or("not known".to_owned(), |start| words::instant(start, plan.timezone));
        let (step, _) = words::pass_title(plan.passes[wave.pass].kind, std::slice::from_ref(wave));
        let stage = Text(wave.stage.as_deref().unwrap_or_default());
        write!(out, "<tr><td>{}</td><td>{start}</td><td>{step}</td><td>{stage}</td><td>", index + 1)?;
        nodes(out, &wave.steps.iter().map(|step| &step.node).collect::<Vec<_>>())?;
        writeln!(out, "</td><td>{}</td></tr>", Text(&wave.after.join(", ")))?;
    }
    writeln!(out, "</tbody></table></details>")
}
