//! Warnings that no step of the schedule would bring up.

use super::context::Context;
use super::findings::Findings;
use super::note::Note;
use super::passes::Passes;
use super::state::{RunningStep, State};
use super::{Effect, judge};
use crate::api::{Fact, Otherwise, StepKind};
use crate::facts::Cluster;
use crate::facts::image::{is_same_schematic, schematic_in, short_schematic};
use crate::policy::cel::Expression;
use crate::policy::{ClauseId, MatchIndex};

pub(super) fn add(cx: &Context<'_>, state: &State, findings: &mut Findings) {
    let cluster = &state.cluster;
    for clause in cx.program.upgrades.iter().filter_map(|upgrade| upgrade.force_clause) {
        let message = "`policy.force` asks Talos to skip its own etcd checks. talgate's rules still apply. \
                       Remove it, unless etcd has two members.";
        findings.add(&Note::new(clause, Effect::Warn, message), []);
    }
    for (clause, what) in unmatched(cx, cluster) {
        let message = format!("This {what} has no effect, because its `match` fits no node. Correct it, or remove it.");
        findings.add(&Note::new(clause, Effect::Warn, message), []);
    }
    for (clause, why) in idle_soaks(cx, cluster) {
        let message = format!("This stage soaks nothing, because {why}.");
        findings.add(&Note::new(clause, Effect::Warn, message), []);
    }
    of_steps_in_flight(cx, state, findings);
    schematic_drift(cx, cluster, findings);
}

/// Without `talos.schematic` nothing reboots for an image, which people who have changed one do not expect.
fn schematic_drift(cx: &Context<'_>, cluster: &Cluster, findings: &mut Findings) {
    for (id, claim) in cx.claims.of_kind(StepKind::Talos) {
        let (node, upgrade) = (cluster.node(id), &cx.program.upgrades[claim.upgrade]);
        let is_settled = upgrade.schematic.is_none() && node.talos == claim.desired.version;
        let Some(running) = node.schematic.known().filter(|_| is_settled) else { continue };
        let configured = node.install_image.known().map(|image| schematic_in(image));
        let named = [("schematic annotation", node.annotation("schematic")), ("machine config", configured)];
        let differs =
            |(_, id): &(_, Option<&str>)| id.is_some_and(|id| !id.is_empty() && !is_same_schematic(id, running));
        if let Some((place, Some(named))) = named.into_iter().find(differs) {
            let runs = if running.is_empty() { "none" } else { short_schematic(running) };
            let message = format!(
                "The node's {place} names the schematic {}, and it runs {runs}. To install that, set \
                 `talos.schematic: Configured`.",
                short_schematic(named)
            );
            findings.add(
                &Note::new(cx.program.planner.schematic_drift, Effect::Warn, message).at(&upgrade.target_location),
                [id],
            );
        }
    }
}

fn reads_only_node(matcher: &Expression) -> bool {
    matcher.reads_node() && !matcher.reads().beyond_node
}

/// The stages with a soak whose `match` fits nodes, none of which can ever take a step in it.
fn idle_soaks(cx: &Context<'_>, cluster: &Cluster) -> Vec<(ClauseId, &'static str)> {
    let (program, stages) = (cx.program, &cx.program.parts.stages);
    if program.upgrades.is_empty() || stages.iter().all(|stage| stage.soak.is_none()) {
        return Vec::new();
    }
    let stages = stages.iter().filter(|it| program[it.clause].matcher.as_ref().is_none_or(reads_only_node));
    let stages: Vec<_> = stages.collect();
    let shortlist = MatchIndex::new(program, stages.iter().map(|stage| stage.clause));
    let (mut idle, mut used) = (vec![None; stages.len()], vec![false; stages.len()]);
    for node in 0..cluster.nodes().len() {
        let eval = cx.eval(cluster, node, None, cx.options.now);
        let selected = StepKind::ALL.into_iter().any(|kind| cx.claims.get(node, kind).is_some());
        let mut taken = false;
        for place in eval.candidates(&shortlist) {
            let fits = eval.matches(stages[place].clause);
            match (selected, taken) {
                _ if matches!(fits, Ok(false)) => continue,
                (true, false) => used[place] = true,
                (true, true) => idle[place] = Some("earlier stages take all its selected nodes. Move it before them"),
                (false, _) => _ = idle[place].get_or_insert("no upgrade selects any of its nodes. Select one of them"),
            }
            taken |= fits.is_ok();
        }
    }
    let unused = (0..stages.len()).filter(|&place| !used[place] && stages[place].soak.is_some());
    unused.filter_map(|place| Some((stages[place].clause, idle[place]?))).collect()
}

/// Otherwise a warning would vanish from the status just as its step begins.
fn of_steps_in_flight(cx: &Context<'_>, state: &State, findings: &mut Findings) {
    let rules = cx.program.parts.rules.iter().enumerate().filter(|(_, rule)| rule.otherwise == Otherwise::Warn);
    if state.running.is_empty() || rules.clone().next().is_none() {
        return;
    }
    let mut cluster = state.cluster.clone();
    for RunningStep { node, kind, goal, to, .. } in state.running.values() {
        let Some(claim) = cx.claims.get(*node, *kind) else { continue };
        let step = Passes { cx, state }.step_for(*goal, *kind, *node, claim, Fact::Known(to.clone())).step;
        // As at its permit.
        cluster.recover(*node);
        cluster.set_ready(*node, true);
        let eval = cx.eval(&cluster, *node, Some(&step), cx.options.now);
        let notes = rules.clone().filter_map(|(rule, _)| judge::ask(rule, &eval));
        for note in notes.filter(|note| note.effect == Effect::Warn) {
            findings.report(&judge::unless_waived(note.clone(), note.clause, &eval), &eval);
        }
        cluster.set_ready(*node, false);
    }
}

/// The windows, freezes, budgets, limits and stages whose `match` reads only `node`, and is false for every node.
fn unmatched(cx: &Context<'_>, cluster: &Cluster) -> Vec<(ClauseId, &'static str)> {
    let (program, parts) = (cx.program, &cx.program.parts);
    let guards = (parts.windows.iter().flatten().map(|it| (it.clause, "window")))
        .chain(parts.freezes.iter().map(|it| (it.clause, "freeze")))
        .chain(parts.budgets.iter().map(|it| (it.clause, "budget")))
        .chain(parts.limits.iter().map(|it| (it.clause, "limit")))
        .chain(parts.stages.iter().map(|it| (it.clause, "stage")));
    let is_on_nodes = |clause: ClauseId| program[clause].matcher.as_ref().is_some_and(reads_only_node);
    let guards: Vec<_> = guards.filter(|&(clause, _)| is_on_nodes(clause) && !cluster.nodes().is_empty()).collect();
    let shortlist = MatchIndex::new(program, guards.iter().map(|&(clause, _)| clause));
    let (mut fits, mut left) = (vec![false; guards.len()], guards.len());
    for node in 0..cluster.nodes().len() {
        if left == 0 {
            break;
        }
        let eval = cx.eval(cluster, node, None, cx.options.now);
        for place in eval.candidates(&shortlist) {
            // One that cannot be evaluated may fit.
            if !fits[place] && !matches!(eval.matches(guards[place].0), Ok(false)) {
                (fits[place], left) = (true, left - 1);
            }
        }
    }
    guards.into_iter().zip(fits).filter(|(_, fits)| !fits).map(|(guard, _)| guard).collect()
}
