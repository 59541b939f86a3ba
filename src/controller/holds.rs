//! Which of a plan's findings hold an upgrade at present. A plan also lists those that it will meet later.

use std::collections::BTreeSet;

use super::notice::clip;
use super::rests;
use super::status::Planned;
use crate::api::{Fact, Hold, RestState, Seen, StringMap};
use crate::plan::{Effect, Finding};

const LISTED_NODES: usize = 10;
const LONGEST_TEXT: usize = 2000;

pub fn with_effect(planned: &Planned<'_>, effect: Effect) -> Vec<Hold> {
    planned.plan.findings.iter().filter(|it| it.effect == effect).map(|finding| hold(planned, finding)).collect()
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
    let findings = waits.into_iter().filter(|finding| in_the_way(finding) || (unlisted && finding.until.is_none()));
    let mut holds: Vec<_> = findings.map(|finding| hold(planned, finding)).collect();
    // A health check that fails outside a window holds nothing, so its timeout must not run.
    if holds.iter().any(|hold| hold.until.is_some()) {
        let checks = program.upgrades.iter().flat_map(|upgrade| &upgrade.health_checks);
        holds.retain(|hold| !checks.clone().any(|check| program[check.clause].id == hold.rule));
    }
    holds.sort_by_key(|hold| std::cmp::Reverse(hold.until));

    let interrupted = planned.run.rests.iter().find(|rest| rest.state == RestState::Interrupted);
    for hold in &mut holds {
        hold.until = hold.until.or(wave.start.filter(|_| index == 0)).filter(|_| interrupted.is_none());
    }
    if let (Some(hold), Some(rest)) = (holds.first_mut(), interrupted)
        && let Some(node) = rests::nodes(rest, &planned.view.facts).find(|node| node.ready != Fact::Known(true))
    {
        hold.message += &format!(" The time of {} starts over when {} is ready again.", rest.id, node.name);
    }
    holds
}

fn hold(planned: &Planned<'_>, finding: &Finding) -> Hold {
    let before = planned.subject.status.holds.iter().find(|hold| hold.rule == finding.rule);
    Hold {
        rule: finding.rule.clone(),
        effect: format!("{:?}", finding.effect),
        message: clip(&finding.message, LONGEST_TEXT),
        source: finding.source.to_string(),
        nodes: finding.nodes.iter().take(LISTED_NODES).cloned().collect(),
        node_count: finding.nodes.len() as u32,
        seen: finding.seen.as_ref().and_then(steady_part),
        since: before.map_or(planned.now, |hold| hold.since),
        until: finding.until,
    }
}

/// `now` would make every status differ from the last.
fn steady_part(Seen { node, values }: &Seen) -> Option<Seen> {
    let steady = values.iter().filter(|(read, _)| !reads_now(read));
    let values: StringMap = steady.map(|(read, value)| (read.clone(), clip(value, 200))).collect();
    (!values.is_empty()).then(|| Seen { node: node.clone(), values })
}

fn reads_now(expression: &str) -> bool {
    expression.split(|c: char| !c.is_alphanumeric()).any(|word| word == "now")
}
