//! Warnings about the documents as a whole, which belong to no step.

use super::Effect;
use super::context::Context;
use super::findings::{Findings, Note};
use crate::facts::Cluster;
use crate::policy::{ClauseId, Shortlist};

pub(super) fn add(cx: &Context<'_>, cluster: &Cluster, findings: &mut Findings) {
    for clause in cx.program.upgrades.iter().filter_map(|upgrade| upgrade.force_clause) {
        let message = "`policy.force` asks Talos to skip its own etcd checks. talgate's rules still apply. \
                       Remove it, unless etcd has two members.";
        findings.add(&Note::new(clause, Effect::Warn, message), []);
    }
    for (clause, what) in unmatched(cx, cluster) {
        let message = format!("This {what} has no effect, because its `match` fits no node. Correct it, or remove it.");
        findings.add(&Note::new(clause, Effect::Warn, message), []);
    }
}

/// The windows, freezes, budgets and stages whose `match` reads only `node`, and is false for every node.
fn unmatched(cx: &Context<'_>, cluster: &Cluster) -> Vec<(ClauseId, &'static str)> {
    let (program, parts) = (cx.program, &cx.program.parts);
    let guards = (parts.windows.iter().flatten().map(|it| (it.clause, "window")))
        .chain(parts.freezes.iter().map(|it| (it.clause, "freeze")))
        .chain(parts.budgets.iter().map(|it| (it.clause, "budget")))
        .chain(parts.stages.iter().map(|it| (it.clause, "stage")));
    let is_on_nodes = |clause: ClauseId| {
        program[clause].matcher.as_ref().is_some_and(|matcher| matcher.reads_node() && !matcher.reads().beyond_node)
    };
    let guards: Vec<_> = guards.filter(|&(clause, _)| is_on_nodes(clause) && !cluster.nodes().is_empty()).collect();
    let shortlist = Shortlist::new(program, guards.iter().map(|&(clause, _)| clause));
    let (mut fits, mut left) = (vec![false; guards.len()], guards.len());
    for node in 0..cluster.nodes().len() {
        if left == 0 {
            break;
        }
        let scene = cx.scene(cluster, node, None, cx.options.now);
        for place in scene.candidates(&shortlist) {
            // One that cannot be evaluated may fit.
            if !fits[place] && !matches!(scene.matches(guards[place].0), Ok(false)) {
                (fits[place], left) = (true, left - 1);
            }
        }
    }
    guards.into_iter().zip(fits).filter(|(_, fits)| !fits).map(|(guard, _)| guard).collect()
}
