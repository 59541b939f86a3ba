//! Which of a plan's findings hold an upgrade at present. A plan also lists those that it will meet later.

use std::collections::BTreeSet;

use super::planned::Planned;
use crate::api::time::Time;
use crate::api::{Fact, HeldBy, Hold, Seen, TimerState};
use crate::controller::decide::timers;
use crate::controller::model::notice::{clip, followed_by};
use crate::plan::{Effect, Finding};

const LISTED_NODES: usize = 10;
const LONGEST_TEXT: usize = 2000;

pub fn with_effect(planned: &Planned<'_>, effect: Effect) -> Vec<Hold> {
    planned.plan.findings.iter().filter(|it| it.effect == effect).map(|finding| hold(planned, finding)).collect()
}

/// What holds the upgrade's steps in flight.
pub fn of_steps(planned: &Planned<'_>) -> Vec<Hold> {
    let mut holds = Vec::<Hold>::new();
    for entry in planned.run.in_flight.iter().filter(|entry| planned.subject.owns(&entry.step)) {
        let Some(HeldBy { rule, effect, message, source }) = entry.progress.held_by.clone() else { continue };
        let place = holds.iter().position(|hold| hold.rule == rule).unwrap_or(holds.len());
        if place == holds.len() {
            let (since, message) = (since(planned, &rule), clip(&message, LONGEST_TEXT));
            let (nodes, node_count, seen, until) = Default::default();
            holds.push(Hold { rule, effect, message, source, nodes, node_count, seen, since, until });
        }
        let Hold { nodes, node_count, .. } = &mut holds[place];
        *node_count += 1;
        nodes.extend((nodes.len() < LISTED_NODES).then(|| entry.step.node.clone()));
    }
    holds
}

/// What the wave at `index` waits for. Those that end last come first.
pub fn before_wave(planned: &Planned<'_>, index: usize) -> Vec<Hold> {
    let (waves, program) = (&planned.plan.waves[..=index], planned.program);
    let wave = &waves[index];
    let nodes: BTreeSet<_> = wave.steps.iter().map(|step| &step.node).collect();
    let awaited: BTreeSet<_> = waves.iter().flat_map(|wave| &wave.after).collect();
    let waits = planned.plan.findings.iter().filter(|it| it.effect == Effect::Wait);
    let waits: Vec<_> = waits.filter(|finding| finding.nodes.iter().any(|node| nodes.contains(node))).collect();
    let in_the_way = |finding: &Finding| match finding.until {
        Some(until) => wave.start.is_none_or(|start| until <= start),
        None => awaited.contains(&finding.rule),
    };
    // A wave does not list a budget that a node which is down has filled.
    let unlisted = index == 0 && !waits.iter().any(|finding| in_the_way(finding));
    let budgets = program.parts.budgets.iter().map(|budget| budget.clause).chain([planned.upgrade.parallelism_clause]);
    let is_full_budget = |finding: &Finding| {
        index == 0 && wave.start.is_none() && budgets.clone().any(|budget| program[budget].id == finding.rule)
    };
    let findings =
        waits.into_iter().filter(|it| in_the_way(it) || (it.until.is_none() && (unlisted || is_full_budget(it))));
    let mut holds: Vec<_> = findings.map(|finding| hold(planned, finding)).collect();
    // A health check that fails outside a window holds nothing, so its timeout must not run.
    if holds.iter().any(|hold| hold.until.is_some()) {
        let checks = program.upgrades.iter().flat_map(|upgrade| &upgrade.health_checks);
        holds.retain(|hold| !checks.clone().any(|check| program[check.clause].id == hold.rule));
    }
    holds.sort_by_cached_key(|hold| std::cmp::Reverse((hold.until, own_end(planned, hold))));

    let interrupted =
        planned.run.rests.iter().filter(|it| it.state == TimerState::Interrupted && !it.duration.0.is_zero());
    let is_interrupted = |hold: &Hold| interrupted.clone().any(|timer| timer.id == hold.rule);
    // Its end moves with the clock until its node is back.
    let has_no_end = holds.iter().any(is_interrupted);
    for hold in &mut holds {
        hold.until = hold.until.or(wave.start.filter(|_| index == 0)).filter(|_| !has_no_end);
    }
    holds.sort_by_key(|hold| (!is_interrupted(hold), hold.rule == program[program.planner.back_off].id));
    let interrupted = interrupted.clone().min_by_key(|timer| holds.first().is_none_or(|hold| hold.rule != timer.id));
    if let (Some(hold), Some(timer)) = (holds.first_mut(), interrupted)
        && let Some(node) = timers::nodes(timer, &planned.view.facts).find(|node| node.ready != Fact::Known(true))
    {
        let restart = format!("The time of {} starts over when {} is ready again.", timer.id, node.name);
        hold.message = followed_by(&hold.message, &restart);
    }
    holds
}

fn since(planned: &Planned<'_>, rule: &str) -> Time {
    planned.subject.status.holds.iter().find(|hold| hold.rule == rule).map_or(planned.now, |hold| hold.since)
}

fn hold(planned: &Planned<'_>, finding: &Finding) -> Hold {
    Hold {
        rule: finding.rule.clone(),
        effect: format!("{:?}", finding.effect),
        message: clip(&finding.message, LONGEST_TEXT),
        source: finding.source.to_string(),
        nodes: finding.nodes.iter().take(LISTED_NODES).cloned().collect(),
        node_count: finding.nodes.len() as u32,
        seen: finding.seen.as_ref().map(clipped),
        since: since(planned, &finding.rule),
        until: finding.until,
    }
}

pub fn clipped(Seen { node, values }: &Seen) -> Seen {
    Seen {
        node: node.clone(),
        values: values.iter().map(|(read, value)| (clip(read, 200), clip(value, 200))).collect(),
    }
}

/// When a window or a freeze would let go by itself. Where both hold a step, the one that does so for longer is the cause.
fn own_end(planned: &Planned<'_>, hold: &Hold) -> Option<Time> {
    let (program, parts) = (planned.program, &planned.program.parts);
    let freeze = parts.freezes.iter().find(|freeze| program[freeze.clause].id == hold.rule);
    let windows = parts.windows.iter().flatten().chain(&planned.upgrade.maintenance);
    let opens =
        windows.filter(|it| program[it.clause].id == hold.rule).filter_map(|it| it.next_start(planned.now)).min();
    freeze.map(|freeze| freeze.until).or(opens).or(hold.until)
}
