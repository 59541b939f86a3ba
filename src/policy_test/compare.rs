//! What a case expected, against what was planned.

use std::collections::BTreeSet;

use similar::{ChangeTag, TextDiff};

use crate::api::time::format_time;
use crate::api::{Expectation, ExpectedFinding, ExpectedWave, Version};
use crate::plan::{Effect, Finding, Plan};
use crate::report::words::{fold, headline};

/// How many equal lines stand around a difference.
const CONTEXT: usize = 3;
const NODES_NAMED: usize = 20;

/// Empty if the plan is as expected.
pub fn diff(expect: &Expectation, plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(verdict) = &expect.verdict {
        lines.extend(value("verdict", verdict, &format!("{:?}", plan.verdict)));
    }
    let (start, end) = (plan.waves.first().and_then(|wave| wave.start), plan.waves.last().and_then(|wave| wave.end));
    for (name, expected, planned) in [("start", expect.start, start), ("end", expect.end, end)] {
        if let Some(expected) = expected {
            lines.extend(value(name, &format_time(expected), &planned.map_or("none".to_owned(), format_time)));
        }
    }
    if let Some(passes) = &expect.passes {
        let planned = plan.passes.iter().map(|pass| format!("{} {}", pass.kind, pass.to));
        lines.extend(list("passes", passes.iter().map(|text| pass(text)), planned));
    }
    if let Some(order) = &expect.order {
        let expected = order.iter().map(|wave| match wave {
            ExpectedWave::One(node) => together([node]),
            ExpectedWave::Together(nodes) => together(nodes),
        });
        let planned = plan.waves.iter().map(|wave| together(wave.steps.iter().map(|step| &step.node)));
        lines.extend(list("order", expected, planned));
    }
    for (node, goals) in expect.goals.iter().flatten() {
        let planned: Vec<_> = plan.steps().filter(|it| it.node == *node && it.reboots).map(|it| it.goal).collect();
        lines.extend(value(&format!("goals of {node}"), &format!("{goals:?}"), &format!("{planned:?}")));
    }
    if let Some(drains) = expect.drains {
        let planned = plan.steps().filter(|step| step.drains).count();
        lines.extend(value("drains", &drains.to_string(), &planned.to_string()));
    }
    if let Some(expected) = &expect.findings {
        lines.extend(findings(expected, &expect.ignore, &plan.findings));
    }
    if !lines.is_empty() {
        lines.push(format!("  The plan is {:?}: {}", plan.verdict, headline(plan)));
        let unlisted = plan.findings.iter().filter(|it| expect.findings.is_none() && it.effect != Effect::Deferred);
        lines.extend(unlisted.map(|finding| format!("    {}", planned_finding(finding))));
    }
    lines
}

fn value(name: &str, expected: &str, planned: &str) -> Vec<String> {
    if expected == planned { Vec::new() } else { vec![format!("- {name}: {expected}"), format!("+ {name}: {planned}")] }
}

fn list(name: &str, expected: impl Iterator<Item = String>, planned: impl Iterator<Item = String>) -> Vec<String> {
    let (expected, planned): (Vec<_>, Vec<_>) = (expected.collect(), planned.collect());
    let [expected, planned] = [&expected, &planned].map(|items| items.iter().map(String::as_str).collect::<Vec<_>>());
    let diff = TextDiff::from_slices(&expected, &planned);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT) {
        lines.push(if lines.is_empty() { format!("  {name}:") } else { "    ...".to_owned() });
        lines.extend(group.iter().flat_map(|op| diff.iter_changes(op)).map(|change| {
            let mark = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            format!("{mark}   {}", change.value())
        }));
    }
    lines
}

/// A version may be written without its `v`.
fn pass(text: &str) -> String {
    let parsed = text.split_once(' ').and_then(|(kind, version)| Some((kind, version.trim().parse::<Version>().ok()?)));
    parsed.map_or_else(|| text.to_owned(), |(kind, version)| format!("{kind} {version}"))
}

fn together<'a>(nodes: impl IntoIterator<Item = &'a String>) -> String {
    let mut names: Vec<_> = nodes.into_iter().map(String::as_str).collect();
    names.sort_unstable();
    if let [only] = names[..] { only.to_owned() } else { format!("[{}]", names.join(", ")) }
}

fn findings(expected: &[ExpectedFinding], ignore: &[String], planned: &[Finding]) -> Vec<String> {
    let (met, unmet): (Vec<_>, Vec<_>) = expected.iter().partition(|expected| is_met(expected, planned));
    let surprising = planned.iter().filter(|finding| {
        let optional = finding.effect == Effect::Deferred || ignore.contains(&finding.rule);
        let asked_about = unmet.iter().any(|expected| expected.rule == finding.rule);
        (!optional || asked_about) && !met.iter().any(|expected| describes(expected, finding))
    });
    let missing = unmet.iter().map(|finding| format!("-   {}", expected_finding(finding)));
    let lines: Vec<_> = missing.chain(surprising.map(|finding| format!("+   {}", planned_finding(finding)))).collect();
    if lines.is_empty() { lines } else { ["  findings:".to_owned()].into_iter().chain(lines).collect() }
}

/// A message that names its node splits a rule into several findings, so their nodes are taken together.
fn is_met(expected: &ExpectedFinding, planned: &[Finding]) -> bool {
    let found: Vec<_> = planned.iter().filter(|finding| describes(expected, finding)).collect();
    let nodes: BTreeSet<_> = found.iter().flat_map(|finding| &finding.nodes).collect();
    !found.is_empty() && expected.nodes.as_ref().is_none_or(|expected| nodes == expected.iter().collect())
}

fn describes(expected: &ExpectedFinding, finding: &Finding) -> bool {
    let effect = match &expected.effect {
        // A rule that cannot be evaluated must not pass for one that warns.
        Some(effect) => {
            *effect == format!("{:?}", finding.effect) && (!finding.unevaluated || expected.message.is_some())
        }
        None => finding.is_objection(),
    };
    effect && expected.rule == finding.rule && expected.message.iter().all(|part| finding.message.contains(part))
}

fn expected_finding(finding: &ExpectedFinding) -> String {
    let effect = finding.effect.as_ref().map(|effect| format!(" {effect}")).unwrap_or_default();
    let message = finding.message.as_ref().map(|part| format!(": ...{part}...")).unwrap_or_default();
    format!("{}{effect}{}{message}", finding.rule, on(finding.nodes.as_deref().unwrap_or_default()))
}

fn planned_finding(finding: &Finding) -> String {
    format!("{} {:?}{}: {}", finding.rule, finding.effect, on(&finding.nodes), finding.message)
}

fn on(nodes: &[String]) -> String {
    if nodes.is_empty() { String::new() } else { format!(" on {}", fold(nodes, NODES_NAMED)) }
}
