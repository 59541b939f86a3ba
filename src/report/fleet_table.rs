//! The table that a fleet's report leads with, and which clusters have the same story.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use chrono_tz::Tz;

use super::fleet::{ClusterReport, FleetReport};
use super::words::{self, count, fold};
use super::{Report, comparison};
use crate::api::time::Time;
use crate::api::{Diagnostic, UpgradeKind};
use crate::plan::caveats::NOT_ENFORCED;
use crate::plan::compare::Comparison;
use crate::plan::{Effect, Plan, Verdict};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Row {
    /// For each kind of upgrade, such as `Talos v1.12.2` and `v1.12.6`.
    pub moves: Vec<(String, String)>,
    pub start: String,
    pub end: String,
    /// The ids of the rules that decide its verdict.
    pub holds: Vec<String>,
    /// What its reader must not miss.
    pub remarks: Vec<String>,
}

impl Row {
    pub fn of(cluster: &ClusterReport<'_>, zone: Tz) -> Self {
        let plan = match &cluster.outcome {
            Ok(report) => report.plan,
            Err(found) => {
                let errors = count(found.iter().filter(|it| it.is_error()).count(), "error");
                return Self { remarks: vec![format!("Its inputs have {errors}.")], ..Self::default() };
            }
        };
        let time = |time: Option<Time>| match time {
            _ if !plan.has_steps() => String::new(),
            Some(time) => time.with_timezone(&zone).format("%a %Y-%m-%d %H:%M").to_string(),
            None => "not known".to_owned(),
        };
        let effects: &[_] = match plan.verdict {
            Verdict::Denied => &[Effect::Deny],
            Verdict::Unknown => &[Effect::Unknown],
            _ => &[Effect::Wait, Effect::Skip],
        };
        let holds = plan.findings.iter().filter(|it| effects.contains(&it.effect)).map(|it| it.rule.clone());
        let remarks = [
            cluster.may_be_looser().then_some("An edit may loosen its guards."),
            plan.findings.iter().any(|it| it.rule == NOT_ENFORCED).then_some("Not enforced: tuppr runs it."),
        ];
        Self {
            moves: UpgradeKind::ALL.into_iter().filter_map(|kind| versions(plan, kind)).collect(),
            start: time(plan.start()),
            end: time(plan.end),
            holds: holds.collect::<BTreeSet<_>>().into_iter().collect(),
            remarks: remarks.into_iter().flatten().map(str::to_owned).collect(),
        }
    }
}

fn versions(plan: &Plan, kind: UpgradeKind) -> Option<(String, String)> {
    let upgrades = || plan.upgrades.iter().filter(|upgrade| upgrade.kind == kind.name());
    upgrades().next()?;
    let running = words::span(upgrades().flat_map(|it| &it.running).flat_map(|span| [&span.oldest, &span.newest]));
    let from = if running.is_empty() { "not known" } else { &running };
    Some((format!("{} {from}", kind.product()), words::span(upgrades().map(|upgrade| &upgrade.target))))
}

/// Worst news first. Clusters whose rows would be the same share one.
pub fn rows<'f, 'a>(fleet: &'f FleetReport<'a>) -> Vec<(Row, Vec<&'f ClusterReport<'a>>)> {
    let zone = fleet.timezone();
    let rows = grouped(fleet, |cluster| (cluster.verdict().to_string(), Row::of(cluster, zone)));
    rows.into_iter().map(|clusters| (Row::of(clusters[0], zone), clusters)).collect()
}

/// Worst news first. The reports of each group differ only in their nodes, and in where their facts are from.
pub fn stories<'f, 'a>(fleet: &'f FleetReport<'a>) -> Vec<Vec<&'f ClusterReport<'a>>> {
    let story = |cluster: &ClusterReport<'_>| {
        let told = cluster.outcome.as_ref().map_or_else(|found| remarks(found), story);
        (cluster.verdict().to_string(), Row::of(cluster, Tz::UTC), told)
    };
    grouped(fleet, story).into_iter().filter(|clusters| !clusters[0].is_quiet()).collect()
}

/// How a group is named in a heading.
pub fn names(clusters: &[&ClusterReport<'_>], most: usize, name: impl Fn(&str) -> String) -> String {
    fold(clusters.iter().map(|cluster| name(cluster.name)), most)
}

fn remarks(diagnostics: &[Diagnostic]) -> Vec<String> {
    diagnostics.iter().map(|it| format!("{:?} {}", it.position(), it.message)).collect()
}

fn story(report: &Report<'_>) -> Vec<String> {
    let plan = report.plan;
    let passes = plan.passes.iter().enumerate();
    let passes =
        passes.map(|(index, pass)| format!("{:?}", words::pass_title(pass.kind, words::waves_of(plan, index))));
    let findings = plan.findings.iter().map(|it| format!("{:?} {} {}", it.effect, it.rule, it.message));
    let compared = report.comparison.into_iter().flat_map(|comparison| match comparison {
        Comparison::BaseInvalid { errors } => errors.iter().map(comparison::base_error).collect(),
        Comparison::Compared(difference) => {
            let changes = difference.changes.iter();
            let changes = changes.map(|it| format!("{} {} {:?}", it.subject, it.message, comparison::diff(it)));
            changes.chain([comparison::summary(difference, plan)]).collect::<Vec<_>>()
        }
    });
    passes.chain(findings).chain(compared).chain(remarks(report.warnings)).chain(report.facts.notes.clone()).collect()
}

fn grouped<'f, 'a, K: Hash + Eq>(
    fleet: &'f FleetReport<'a>,
    key: impl Fn(&ClusterReport<'a>) -> K,
) -> Vec<Vec<&'f ClusterReport<'a>>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<_>>::new());
    for cluster in fleet.worst_first() {
        let place = *places.entry(key(cluster)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(cluster);
    }
    groups
}
