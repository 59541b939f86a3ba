//! What there is to say about lines of the user's files: the content of annotations and of SARIF results.

use std::collections::BTreeMap;

use super::fleet::FleetReport;
use super::words::{self, clip, count, fold};
use super::{Report, comparison};
use crate::api::{Diagnostic, Position};
use crate::plan::compare::{Comparison, Direction};
use crate::plan::{Effect, Finding, Plan, UpgradeSummary};

const MOST_MESSAGES: usize = 5;
const KUBERNETES_RULES: [&str; 3] = ["builtin/kubelet-skew", "builtin/kubelet-not-newer", "builtin/api-server-skew"];
const TALOS_RULES: [&str; 3] = ["builtin/keeps-extensions", "builtin/keeps-secure-boot", "builtin/outage-approval"];

pub struct CodeAnnotation {
    pub level: Level,
    /// A finding's rule, or one of the ids under `talgate/`.
    pub rule: String,
    pub title: String,
    pub message: String,
    pub source: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Error,
    Warning,
    Note,
}

/// The most severe first, since GitHub shows only the first few.
pub fn of_report(report: &Report<'_>) -> Vec<CodeAnnotation> {
    let mut annotations = report.comparison.map_or_else(Vec::new, of_comparison);
    annotations.extend(words::by_rule(&report.plan.findings).flat_map(|findings| of_rule(report.plan, findings)));
    annotations.extend(of_diagnostics(report.warnings));
    annotations.sort_by_key(|annotation| annotation.level);
    annotations
}

/// What several clusters say of a line that they share is said once, with their names.
pub fn of_fleet(fleet: &FleetReport<'_>) -> Vec<CodeAnnotation> {
    let mut said = BTreeMap::<_, Vec<_>>::new();
    for cluster in &fleet.clusters {
        let annotations =
            cluster.outcome.as_ref().map_or_else(|found| of_diagnostics(found), |it| anchored(of_report(it), it.plan));
        for CodeAnnotation { level, rule, title, message, source } in annotations {
            said.entry((level, source, rule, title, message)).or_default().push(cluster.name);
        }
    }
    let annotations = said.into_iter().map(|((level, source, rule, title, message), clusters)| CodeAnnotation {
        level,
        rule,
        title: format!("{title} ({})", fold(clusters, 3)),
        message,
        source,
    });
    let mut annotations: Vec<_> = annotations.chain(of_diagnostics(fleet.warnings)).collect();
    annotations.sort_by_key(|annotation| annotation.level);
    annotations
}

/// Puts those that have no place on the first target.
pub fn anchored(mut annotations: Vec<CodeAnnotation>, plan: &Plan) -> Vec<CodeAnnotation> {
    for annotation in annotations.iter_mut().filter(|annotation| annotation.source.is_none()) {
        annotation.source = plan.upgrades.first().map(|upgrade| upgrade.source.clone());
    }
    annotations
}

pub fn of_diagnostics(diagnostics: &[Diagnostic]) -> Vec<CodeAnnotation> {
    let annotation = |diagnostic: &Diagnostic| {
        let (level, rule, title) = match diagnostic.is_error() {
            true => (Level::Error, "talgate/invalid-input", "Invalid input"),
            false => (Level::Warning, "talgate/doubtful-input", "Doubtful input"),
        };
        let help = diagnostic.help.as_ref().map_or(String::new(), |help| format!("\nHelp: {}", clip(help, 1000)));
        let message = format!("{}{help}", clip(&diagnostic.message, 1000));
        let source = diagnostic.position();
        CodeAnnotation { level, rule: rule.to_owned(), title: title.to_owned(), message, source }
    };
    let mut annotations: Vec<_> = diagnostics.iter().map(annotation).collect();
    annotations.sort_by(|a, b| (a.level, &a.source).cmp(&(b.level, &b.source)));
    annotations
}

fn of_comparison(comparison: &Comparison) -> Vec<CodeAnnotation> {
    let annotation = |rule: &str, title, message, source| CodeAnnotation {
        level: Level::Warning,
        rule: format!("talgate/{rule}"),
        title,
        message,
        source,
    };
    if let Comparison::BaseInvalid { .. } = comparison {
        return vec![annotation("base-invalid", "Not compared".to_owned(), comparison::BASE_INVALID.to_owned(), None)];
    }
    let changes = comparison.changes().iter().filter(|change| change.direction != Direction::Stricter);
    let annotations = changes.map(|change| {
        let lines = [vec![change.message.clone()], comparison::diff(change)].concat();
        let rule = if change.direction == Direction::Looser { "looser" } else { "changed" };
        let title = format!("{:?}: {}", change.direction, clip(&change.subject, 200));
        annotation(rule, title, clip(&lines.join("\n"), 2000), change.source.clone())
    });
    annotations.collect()
}

fn of_rule(plan: &Plan, findings: &[Finding]) -> Vec<CodeAnnotation> {
    let first = &findings[0];
    let mut lines = Vec::new();
    for finding in findings.iter().take(MOST_MESSAGES) {
        lines.push(clip(&finding.message, 500));
        if !finding.nodes.is_empty() {
            lines.push(format!("Nodes: {}", fold(finding.nodes.iter().map(|node| clip(node, 64)), 5)));
        }
        lines.extend(finding.until.map(|until| format!("Until {}", words::instant(until, plan.timezone))));
    }
    lines.extend(words::seen(first).map(|seen| clip(&seen, 300)));
    if findings.len() > MOST_MESSAGES {
        lines.push(format!("And {}.", count(findings.len() - MOST_MESSAGES, "more message")));
    }
    let level = match first.effect {
        Effect::Deny | Effect::Unknown => Level::Error,
        Effect::Warn => Level::Warning,
        Effect::Wait | Effect::Skip | Effect::Deferred => Level::Note,
    };
    let mut sources: Vec<_> = places(plan, first).into_iter().cloned().map(Some).collect();
    sources.truncate(if level == Level::Error { usize::MAX } else { 1 });
    sources.resize(sources.len().max(1), None);
    let title = format!("{:?}: {}", first.effect, clip(&first.rule, 200));
    let annotation = |source| CodeAnnotation {
        level,
        rule: first.rule.clone(),
        title: title.clone(),
        message: lines.join("\n"),
        source,
    };
    sources.into_iter().map(annotation).collect()
}

/// Where the user's own files cause a finding. The built-in rules are not among them, so the targets stand in.
pub fn places<'a>(plan: &'a Plan, finding: &'a Finding) -> Vec<&'a Position> {
    match finding.has_built_in_source() {
        true => likely_upgrades(plan, finding).into_iter().map(|upgrade| &upgrade.source).collect(),
        false => vec![&finding.source],
    }
}

/// A finding does not name its upgrade. Each test narrows the upgrades down, and is skipped if it would leave none.
fn likely_upgrades<'a>(plan: &'a Plan, finding: &Finding) -> Vec<&'a UpgradeSummary> {
    let tests: [&dyn Fn(&UpgradeSummary) -> bool; 3] = [
        &|upgrade| {
            let foreign = if upgrade.kind == "TalosUpgrade" { KUBERNETES_RULES } else { TALOS_RULES };
            !foreign.contains(&finding.rule.as_str())
        },
        &|upgrade| upgrade.at_target < upgrade.selected,
        &|upgrade| finding.message.contains(&format!("v{}.", upgrade.target.line())),
    ];
    tests.iter().fold(plan.upgrades.iter().collect(), |left: Vec<_>, test| {
        let fitting: Vec<_> = left.iter().copied().filter(|upgrade| test(upgrade)).collect();
        if fitting.is_empty() { left } else { fitting }
    })
}

impl CodeAnnotation {
    /// Its place, if that is a line of a file.
    pub fn line(&self) -> Option<&Position> {
        self.source.as_ref().filter(|source| source.line > 0 && source.file != "<stdin>")
    }
}
