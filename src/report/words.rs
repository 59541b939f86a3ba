//! Wording that the formats share. Nothing here is escaped for a format, except by `printable`.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use chrono_tz::Tz;

use super::FactsSummary;
use crate::api::time::Time;
use crate::api::{Goal, StepKind, Version};
use crate::facts::image::short_schematic;
use crate::plan::caveats::NOT_ENFORCED;
use crate::plan::{Effect, Finding, Pass, Plan, PlannedStep, UpgradeSummary, Verdict, Wave};

/// Continues a count of the nodes at the target.
pub fn overridden(upgrade: &UpgradeSummary) -> String {
    match upgrade.overridden {
        0 => String::new(),
        1 => "; 1 with another target in its version annotation".to_owned(),
        nodes => format!("; {nodes} with other targets in their version annotations"),
    }
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = if noun.ends_with('s') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { plural })
}

/// At most `most` names, and how many more there are.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>, most: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<S> = names.by_ref().take(most).collect();
    let shown = shown.iter().map(S::as_ref).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// At most `most` characters, and a mark if there were more.
pub fn clip(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

pub fn capitalised(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

/// `Sat 2026-03-07 02:00 CET`.
pub fn instant(time: Time, zone: Tz) -> String {
    time.with_timezone(&zone).format("%a %Y-%m-%d %H:%M %Z").to_string()
}

/// The two largest units: `2d 13h`, `45m`.
pub fn roughly(duration: TimeDelta) -> String {
    let minutes = duration.num_minutes().abs();
    let parts = [(minutes / 1440, "d"), (minutes / 60 % 24, "h"), (minutes % 60, "m")];
    let largest = parts.iter().skip_while(|(number, _)| *number == 0).take(2).filter(|(number, _)| *number > 0);
    let text: Vec<_> = largest.map(|(number, unit)| format!("{number}{unit}")).collect();
    if text.is_empty() { "under a minute".to_owned() } else { text.join(" ") }
}

/// What a step of this kind moves.
pub fn component(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Talos => "Talos",
        StepKind::ControlPlane => "Control plane",
        StepKind::Kubelet => "Kubelet",
    }
}

/// Where a step takes its node: `v1.12.6`, `v1.12.6 with schematic 613e1592b2da`, or `v1.12.6 (reboot)`.
pub fn arrival(goal: Goal, to: &Version, schematic: Option<&str>) -> String {
    match (goal, schematic) {
        (Goal::Version | Goal::Image, Some(id)) => format!("{to} with schematic {}", short_schematic(id)),
        (Goal::Version, None) => to.to_string(),
        (Goal::Image, None) => format!("{to} (image)"),
        (Goal::Reboot, _) => format!("{to} (reboot)"),
    }
}

/// `v1.12.2 → v1.12.6` for some steps of one kind, or the version alone if it stays. Then why they reboot, unless
/// all do for the version alone.
pub fn change<'a>(steps: impl Iterator<Item = &'a PlannedStep> + Clone) -> String {
    let (from, to) = (span(steps.clone().map(|step| &step.from)), span(steps.clone().map(|step| &step.to)));
    let versions = if steps.clone().all(|step| step.from == step.to) { to } else { format!("{from} → {to}") };
    let schematics: BTreeSet<_> =
        steps.clone().filter_map(|step| step.schematic.as_deref().map(short_schematic)).collect();
    let schematics = (!schematics.is_empty()).then(|| format!(" with schematic {}", fold(schematics, 2)));
    let goals = Goal::ALL.map(|goal| (goal, steps.clone().filter(|step| step.goal == goal).count()));
    let why = match Vec::from_iter(goals.into_iter().filter(|(_, steps)| *steps > 0)).as_slice() {
        [] | [(Goal::Version, _)] => String::new(),
        [(goal, _)] => format!(" ({})", purpose(*goal)),
        goals => format!(" ({})", fold(goals.iter().map(|(goal, steps)| format!("{steps} {}", purpose(*goal))), 3)),
    };
    format!("{versions}{}{why}", schematics.unwrap_or_default())
}

pub fn purpose(goal: Goal) -> &'static str {
    match goal {
        Goal::Version => "for the version",
        Goal::Image => "for the image",
        Goal::Reboot => "for rebootAfter",
    }
}

/// `v1.12.2`, or `v1.12.0..v1.12.4` for several.
pub fn span<'a>(versions: impl Iterator<Item = &'a Version>) -> String {
    let versions: BTreeSet<_> = versions.collect();
    match (versions.first(), versions.last()) {
        (Some(oldest), Some(newest)) if oldest != newest => format!("{oldest}..{newest}"),
        (oldest, _) => oldest.map(ToString::to_string).unwrap_or_default(),
    }
}

/// What follows the verdict.
pub fn headline(plan: &Plan) -> String {
    match plan.findings.iter().any(|finding| finding.rule == NOT_ENFORCED) {
        true => format!("{} But this is not enforced: tuppr runs the upgrade, and knows no policy.", outlook(plan)),
        false => outlook(plan),
    }
}

fn outlook(plan: &Plan) -> String {
    let rules = |effect| {
        let ids: BTreeSet<_> = plan.findings.iter().filter(|f| f.effect == effect).map(|f| f.rule.as_str()).collect();
        fold(ids, 3)
    };
    let first_start = plan.waves.first().map(|wave| wave.start);
    match (plan.verdict, first_start) {
        (Verdict::Allowed, _) => "the first step can start now.".to_owned(),
        (Verdict::Waiting, _) if !plan.in_flight.is_empty() => {
            format!("{} in flight, and nothing else can start now.", count(plan.in_flight.len(), "step"))
        }
        (Verdict::Waiting, Some(Some(start))) => {
            format!("the first step can start {}, in {}.", instant(start, plan.timezone), roughly(start - plan.now))
        }
        (Verdict::Waiting, None) if rules(Effect::Wait).is_empty() => {
            format!("all that is left is skipped by {}.", rules(Effect::Skip))
        }
        (Verdict::Waiting, _) => format!("nothing can start yet, because of {}.", rules(Effect::Wait)),
        (Verdict::UpToDate, _) => "every selected node is at its target.".to_owned(),
        (Verdict::Idle, _) => "there is no upgrade, so there is nothing to do.".to_owned(),
        (Verdict::Denied, _) => {
            format!("there is no way to the target, because of {}. Nothing starts.", rules(Effect::Deny))
        }
        (Verdict::Unknown, _) => format!("cannot tell, because of {}. Nothing starts.", rules(Effect::Unknown)),
    }
}

/// How much work the plan is and when it ends, if it has steps.
pub fn totals(plan: &Plan) -> Option<String> {
    let end = match plan.waves.last()?.end {
        Some(end) => format!("done by about {}", instant(end, plan.timezone)),
        None => "the end depends on what it waits for".to_owned(),
    };
    let nodes: BTreeSet<_> = plan.steps().map(|step| &step.node).collect();
    let amount = |noun: &str, test: fn(&PlannedStep) -> bool| match plan.steps().filter(|step| test(step)).count() {
        0 => format!("no {noun}"),
        steps => count(steps, noun),
    };
    let (reboots, drains) = (amount("reboot", |step| step.reboots), amount("drain", |step| step.drains));
    let saving = plan
        .drain_once_saves
        .map(|saved| format!(" `drainOnce: true` in a policy would save up to {}.", count(saved, "drain")));
    let (steps, nodes) = (count(plan.steps().count(), "step"), count(nodes.len(), "node"));
    Some(format!("{steps} on {nodes}, {reboots}, {drains}; {end}.{}", saving.unwrap_or_default()))
}

/// How far a denied plan could get, if anything is selected.
pub fn reach(plan: &Plan) -> Option<String> {
    let parts: Vec<_> = plan.reach.iter().map(|reach| format!("{} {}", component(reach.kind), reach.version)).collect();
    (!parts.is_empty()).then(|| format!("The furthest that every selected node can get: {}.", parts.join(", ")))
}

pub fn facts(facts: &FactsSummary, now: Time) -> String {
    let age = facts.observed_at.map_or(String::new(), |observed| match now - observed {
        age if age.num_minutes() < 0 => format!(", observed {} after the time of this plan", roughly(age)),
        age => format!(", observed {} ago", roughly(age)),
    });
    format!("{} from {}{age}", count(facts.node_count, "node"), facts.source)
}

/// The waves of one of the plan's passes.
pub fn waves_of(plan: &Plan, pass: usize) -> &[Wave] {
    let first = plan.waves.partition_point(|wave| wave.pass < pass);
    &plan.waves[first..plan.waves.partition_point(|wave| wave.pass <= pass)]
}

/// `Talos v1.11.6 → v1.12.6`, and `3 nodes, each drained and rebooted`.
pub fn pass_title(kind: StepKind, waves: &[Wave]) -> (String, String) {
    let steps = || waves.iter().flat_map(|wave| &wave.steps);
    let those = |test: fn(&PlannedStep) -> bool| steps().filter(|step| test(step)).count();
    let (all, drained) = (steps().filter(|step| step.kind == kind).count(), those(|step| step.drains));
    let rebooted = those(|step| step.reboots);
    let impact = match (rebooted > 0, drained) {
        (true, _) if !kind.reboots() => format!("{drained} drained, {rebooted} rebooted under the same drain"),
        (true, 0) => "rebooted without a drain".to_owned(),
        (true, _) if drained == all => "drained and rebooted".to_owned(),
        (true, _) => format!("rebooted, {drained} drained"),
        (false, 0) => "no drain or reboot".to_owned(),
        (false, _) if drained == all => "drained, no reboot".to_owned(),
        (false, _) => format!("{drained} drained, no reboot"),
    };
    let kinds = StepKind::ALL.into_iter().filter(|&kind| steps().any(|step| step.kind == kind));
    let titles = kinds.map(|kind| format!("{} {}", component(kind), change(steps().filter(|step| step.kind == kind))));
    (titles.collect::<Vec<_>>().join(" and "), format!("{}, {impact}", count(all, "node")))
}

/// Why a pass goes to its version, and which rules keep other passes from coming first.
pub fn reason(pass: &Pass) -> String {
    let refusals = pass.instead_of.iter().map(|refusal| {
        let rules = by_rule(&refusal.findings).map(|findings| format!("`{}`", findings[0].rule));
        format!(" {} {} is not possible yet: {}.", component(refusal.kind), refusal.to, fold(rules, 3))
    });
    [pass.reason.clone()].into_iter().chain(refusals).collect()
}

/// The heading over the findings of one effect.
pub fn heading(effect: Effect) -> &'static str {
    match effect {
        Effect::Deny => "Denied",
        Effect::Unknown => "Unknown",
        Effect::Wait => "Holds",
        Effect::Skip => "Skipped",
        Effect::Warn => "Warnings",
        Effect::Deferred => "Not in these facts, so checked in the cluster",
    }
}

pub fn by_effect(findings: &[Finding]) -> impl Iterator<Item = &[Finding]> {
    findings.chunk_by(|a, b| a.effect == b.effect)
}

pub fn by_rule(findings: &[Finding]) -> impl Iterator<Item = &[Finding]> {
    findings.chunk_by(|a, b| a.effect == b.effect && a.rule == b.rule && a.source == b.source)
}

/// `On w-1: node.talos = v1.12.2`, if the finding says what its rule read.
pub fn seen(finding: &Finding) -> Option<String> {
    finding.seen.as_ref().map(|seen| format!("On {}: {}", seen.node, values(seen)))
}

pub fn values(seen: &crate::api::Seen) -> String {
    seen.values.iter().map(|(name, value)| format!("{name} = {value}")).collect::<Vec<_>>().join(", ")
}

/// One line that a terminal, or a CI runner reading the log, can only show.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let shown = |c: char| if c.is_control() || reorders(c) { c.escape_default().to_string() } else { c.to_string() };
    let text = text.chars().map(shown).collect::<String>().replace("##[", "##\\[");
    if text.trim_start().starts_with("::") { format!("\\{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_and_workflow_commands_stay_text() {
        assert_eq!(printable("a\u{1b}[2J\nb"), "a\\u{1b}[2J\\nb");
        assert_eq!(printable("::error::x"), "\\::error::x");
    }

    #[test]
    fn a_duration_keeps_its_two_largest_units() {
        let texts = [0, 45, 60, 61, 1441, 3660].map(|minutes| roughly(TimeDelta::minutes(minutes)));
        assert_eq!(texts, ["under a minute", "45m", "1h", "1h 1m", "1d", "2d 13h"]);
    }
}
