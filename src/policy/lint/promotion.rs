//! Soaks and windows that, one cluster after another, leave the last no time. Each cluster is taken to need one step.

use std::collections::BTreeMap;

use super::calendar::{SOON, first_start};
use super::probe::Probe;
use crate::api::time::{Time, format_time};
use crate::api::{Diagnostic, Fact, UpgradeKind};
use crate::policy::{Program, Restriction};

/// Each cluster comes after those that it follows.
pub fn lint_promotion(clusters: &[(&str, &Program)], now: Time) -> Vec<Diagnostic> {
    if clusters.iter().all(|(_, program)| program.parts.follows.is_empty()) {
        return Vec::new();
    }
    // The earliest end, for a version that is committed now. One that has no time is warned of, and so left out.
    let mut ends = BTreeMap::<_, Time>::new();
    let mut warnings = BTreeMap::new();
    for &(name, program) in clusters {
        let probes = Probe::all(program);
        let made = probes.iter().filter(|probe| program.upgrades.iter().any(|it| it.makes(probe.kind, probe.role)));
        for probe in made {
            let kind = UpgradeKind::of(probe.kind);
            let follows = program.parts.follows.iter().filter(|follow| probe.matches(follow.clause) == Some(true));
            let turns = follows.flat_map(|follow| follow.others(Some(name)).map(move |(other, _)| (follow, other)));
            let turns = turns.filter_map(|(follow, other)| {
                Some((*ends.get(&(other.as_str(), kind))? + follow.soak, follow.clause, other))
            });
            let turn = turns.max();
            let is_soon = |start: &Time| *start <= now + SOON;
            let start = earliest(program, probe, turn.map_or(now, |(time, ..)| time));
            if let Some(start) = start.filter(is_soon) {
                let end = ends.entry((name, kind)).or_insert(start);
                *end = (start + probe.length).max(*end);
            } else if let Some((turn, clause, other)) = turn
                && earliest(program, probe, now).is_some_and(|start| is_soon(&start))
            {
                let message = format!(
                    "{name} has no time for a {} step in the next {} days, once {other} has soaked",
                    probe.kind,
                    SOON.num_days()
                );
                let first = start.map_or(String::new(), |start| format!(", and start at {}", format_time(start)));
                let help = format!(
                    "a version that is committed now would have soaked at {}{first}; shorten a soak, or widen a window",
                    format_time(turn)
                );
                let warning = Diagnostic::warning(message).at(program[clause].location.clone()).help(help);
                warnings.entry((name, clause)).or_insert(warning);
            }
        }
    }
    warnings.into_values().collect()
}

/// Under the windows and freezes that are sure to apply, for the upgrade that can go first.
fn earliest(program: &Program, probe: &Probe<'_>, from: Time) -> Option<Time> {
    let windows = program.parts.windows.iter().filter_map(|list| {
        let joined: Vec<_> = list.iter().filter(|window| probe.matches(window.clause) != Some(false)).collect();
        joined.iter().any(|window| probe.matches(window.clause) == Some(true)).then_some(Restriction::Windows(joined))
    });
    let freezes = program.parts.freezes.iter().filter(|freeze| probe.matches(freeze.clause) == Some(true));
    let shared: Vec<_> = windows.chain(freezes.map(Restriction::Freeze)).collect();
    let upgrades = program.upgrades.iter().filter(|upgrade| upgrade.makes(probe.kind, probe.role));
    let starts = upgrades.filter_map(|upgrade| {
        let own = (!upgrade.maintenance.is_empty()).then_some(Restriction::Maintenance(&upgrade.maintenance));
        let gates: Vec<_> = shared.iter().cloned().chain(own).collect();
        first_start(program, probe, &Fact::Known(upgrade.target.clone()), &gates, from)
    });
    starts.min()
}
