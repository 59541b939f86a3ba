//! Windows and freezes that leave a step no time. A `match` that needs facts is assumed to fall in the step's favour.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::iter::successors;

use chrono::TimeDelta;

use super::Probe;
use crate::api::time::{Time, format_duration, format_time};
use crate::api::{Diagnostic, Fact, Version};
use crate::policy::{ClauseId, Program, Restriction, Window, first_open};

pub const SOON: TimeDelta = TimeDelta::days(90);
/// How many openings of a short window are tried for a neighbour that lengthens it.
const OPENINGS_TRIED: usize = 400;

pub fn lint(program: &Program, probes: &[Probe<'_>], now: Time) -> Vec<Diagnostic> {
    // One warning for each clause, about the first kind of step that it shuts out.
    let mut warnings = BTreeMap::new();
    for probe in probes {
        let mut windows = Vec::new();
        for list in &program.parts.windows {
            let joined: Vec<_> = list.iter().filter(|window| probe.matches(window.clause) != Some(false)).collect();
            let short: Vec<_> = joined.iter().filter(|it| is_too_short(it, &joined, probe.length, now)).collect();
            for window in &short {
                warnings.entry(window.clause).or_insert_with(|| too_short(program, window, probe));
            }
            let applies = joined.iter().any(|window| probe.matches(window.clause) == Some(true));
            if applies && short.len() < joined.len() {
                windows.push(Restriction::Windows(joined));
            }
        }
        let freezes = program.parts.freezes.iter().filter(|freeze| probe.matches(freeze.clause) == Some(true));
        let freezes = freezes.filter(|freeze| freeze.until > now && freeze.from < now + SOON);
        let found = targets(program, probe).into_iter().find_map(|(target, maintenance)| {
            let own = (!maintenance.is_empty()).then_some(Restriction::Maintenance(maintenance));
            let windows: Vec<_> = windows.iter().cloned().chain(own).collect();
            // With no upgrade for such a step, a waiver of any target may be meant for it.
            let freezes =
                freezes.clone().filter(|it| target.known().is_some() || !has_live_waiver(program, it.clause, now));
            let freezes: Vec<_> = freezes.map(Restriction::Freeze).collect();
            // Finding no time takes a search of the whole year, which is not repeated for the same warning.
            let warned = windows.last().and_then(|it| it.clauses().pop()).is_some_and(|it| warnings.contains_key(&it));
            if warned { None } else { no_time(program, probe, &target, &windows, &freezes, now) }
        });
        if let Some((clause, warning)) = found {
            warnings.entry(clause).or_insert(warning);
        }
    }
    warnings.into_iter().map(|(clause, warning)| warning.at(program[clause].location.clone())).collect()
}

/// The target and the windows of each upgrade that makes such a step. If none does, one that states neither.
fn targets<'a>(program: &'a Program, probe: &Probe<'_>) -> Vec<(Fact<Version>, &'a [Window])> {
    let upgrades = program.upgrades.iter().filter(|upgrade| upgrade.makes(probe.kind, probe.role));
    let mut targets: Vec<_> = upgrades.map(|it| (Fact::Known(it.target.clone()), it.maintenance.as_slice())).collect();
    targets.dedup_by(|a, b| a.0 == b.0 && a.1.is_empty() && b.1.is_empty());
    if targets.is_empty() { vec![(Fact::Absent, &[])] } else { targets }
}

fn has_live_waiver(program: &Program, clause: ClauseId, now: Time) -> bool {
    program.upgrades.iter().any(|upgrade| program[clause].waiver(&Fact::Known(upgrade.target.clone()), now).is_some())
}

fn is_too_short(window: &Window, joined: &[&Window], length: TimeDelta, now: Time) -> bool {
    let joined = Restriction::Windows(joined.to_vec());
    let fits = |start| joined.closed(start, length).is_none();
    let mut starts = successors(window.next_start(now), |&start| window.next_start(start)).take(OPENINGS_TRIED);
    window.duration < length && !starts.any(|start| fits(start) || fits(start + window.duration - length))
}

fn too_short(program: &Program, window: &Window, probe: &Probe<'_>) -> Diagnostic {
    let (id, open, length) =
        (&program[window.clause].id, format_duration(window.duration), format_duration(probe.length));
    Diagnostic::warning(format!(
        "the window {id} lasts {open}, which is shorter than a {} step of {length}",
        probe.kind
    ))
    .help("a step must fit in its window: lengthen the window, or lower `estimates`")
}

pub fn first_start(
    program: &Program,
    probe: &Probe<'_>,
    target: &Fact<Version>,
    gates: &[Restriction<'_>],
    from: Time,
) -> Option<Time> {
    let Ok(first) = first_open(gates, from, None, |gate, time| {
        let closed = gate.closed(time, probe.length);
        Ok::<_, Infallible>(closed.and_then(|closed| program.unless_waived(closed, &gate.clauses(), target, time)))
    });
    first
}

fn no_time(
    program: &Program,
    probe: &Probe<'_>,
    target: &Fact<Version>,
    gates: &[Restriction<'_>],
    freezes: &[Restriction<'_>],
    now: Time,
) -> Option<(ClauseId, Diagnostic)> {
    let first_start = |gates: &[Restriction<'_>]| first_start(program, probe, target, gates, now);
    let first = first_start(&[gates, freezes].concat());
    if first.is_some_and(|start| start <= now + SOON) {
        return None;
    }
    let windows: Vec<_> = gates.iter().flat_map(Restriction::clauses).collect();
    let names = |clauses: &[ClauseId]| {
        let ids: BTreeSet<_> = clauses.iter().map(|&clause| program[clause].id.as_str()).collect();
        ids.into_iter().collect::<Vec<_>>().join(", ")
    };
    let step = format!("a {} step of {}", probe.kind, format_duration(probe.length));
    let never = || first.is_none() && (freezes.is_empty() || first_start(gates).is_none());
    if gates.len() > 1 && never() {
        let warning = Diagnostic::warning(format!("the windows {} never meet for {step}", names(&windows)));
        let help = "every policy must agree, so make them overlap; only the windows of one policy are joined";
        return Some((*windows.last()?, warning.help(help)));
    }
    let clauses: Vec<_> = windows.into_iter().chain(freezes.iter().flat_map(Restriction::clauses)).collect();
    let message =
        format!("there is no time for {step} in the next {} days, under {}", SOON.num_days(), names(&clauses));
    let next = first.map(|start| format!("the first start is {}; ", format_time(start))).unwrap_or_default();
    Some((*clauses.last()?, Diagnostic::warning(message).help(format!("{next}widen a window or shorten a freeze"))))
}
