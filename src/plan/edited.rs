//! A snapshot has the soaks and cooldowns of the cluster's policies, and a pull request may edit those. The dry run starts
//! the ones that the controller then would.

use std::collections::{BTreeMap, BTreeSet};

use super::finished::{Rest, RestsAfter, rests_after};
use super::renamed;
use crate::api::time::Time;
use crate::api::{ClusterFacts, Cooldown, Fact, Soak, SoakedVersion};
use crate::policy::Program;

/// None if that adds nothing.
pub(super) fn with_rests(program: &Program, facts: &ClusterFacts, now: Time) -> Option<ClusterFacts> {
    let run = &facts.run;
    if run.finished.is_empty() {
        return renamed::carry_over(program, facts, now);
    }
    let down = facts.nodes.iter().filter(|node| node.ready == Fact::Known(false));
    let down: BTreeSet<_> = down.map(|node| &node.name).collect();
    let (mut soaks, mut cooldowns) = (BTreeMap::<_, Soak>::new(), Vec::new());
    for RestsAfter { step, cooldowns: cooling, soak, target } in rests_after(program, facts, &run.finished, now) {
        let times = |rest: &Rest| {
            let since = if down.contains(&step.node) { now } else { rest.since };
            (Some(since), since + rest.length)
        };
        for rest in cooling {
            let is_own = |it: &Cooldown| it.budget == rest.id && it.node == step.node;
            if !run.cooldowns.iter().chain(&cooldowns).any(is_own) {
                let (since, until) = times(&rest);
                cooldowns.push(Cooldown { budget: rest.id, node: step.node.clone(), since, until });
            }
        }
        let Some(rest) = soak else { continue };
        let is_own = |of: &SoakedVersion| of.kind == step.kind && of.version == step.to;
        let recorded = run.soaks.iter().find(|soak| soak.of.as_ref().is_some_and(is_own));
        let of = recorded.and_then(|soak| soak.of.clone());
        let of = of.unwrap_or_else(|| SoakedVersion::on_the_way(step.kind, &step.to, target.as_ref()));
        let ((since, until), paused) = (times(&rest), recorded.is_some_and(|soak| soak.paused));
        let new = || Soak { stage: rest.id.clone(), since, until, of: Some(of.clone()), paused };
        let soak = soaks.entry((rest.id.clone(), of.clone())).or_insert_with(new);
        (soak.since, soak.until) = (soak.since.max(since), soak.until.max(until));
    }
    (!soaks.is_empty() || !cooldowns.is_empty()).then(|| {
        let mut facts = facts.clone();
        facts.run.soaks.extend(soaks.into_values());
        facts.run.cooldowns.extend(cooldowns);
        facts
    })
}
