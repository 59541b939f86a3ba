//! Makes a whole plan: chooses between the routes, and words the result.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono_tz::Tz;

use super::context::{Context, Purpose};
use super::record::PlanParts;
use super::route::Route;
use super::state::State;
use super::{Effect, Finding, Options, Permit, Plan, Verdict, audits, drain_once, ordering, promotion};
use crate::api::ClusterFacts;
use crate::facts::Cluster;
use crate::policy::{Program, hash};
use crate::threads::join_if;

/// How often the nodes that a rule names are taken out of `drainOnce`, before all are.
const TRIES: usize = 3;
/// In nodes.
const WORTH_A_THREAD: usize = 1000;

/// `cluster` is that of the facts.
pub(super) fn run(
    program: &Program,
    facts: &ClusterFacts,
    options: &Options,
    cluster: Cluster,
    purpose: Purpose,
) -> (Plan, Vec<Permit>) {
    let cx = Context::new(program, facts, options, &cluster, purpose);
    let run = &facts.run;
    let upgrades = cx.claims.summaries(program, &cluster, run);
    let (audited, audits) = (audits::findings(&cx, &cluster), audits::trace(&cx, &cluster));
    let (mut route, verdict) = choose_route(&cx, cluster);
    route.record.findings.absorb(audited);
    let reach = if verdict == Verdict::Denied { route.reach() } else { Vec::new() };

    let Route { state, record: PlanParts { mut waves, findings, mut permits, traces, zone }, mut passes, .. } = route;
    if is_stopped(verdict) {
        (waves, passes) = (Vec::new(), Vec::new());
    }
    permits.retain(|_| verdict == Verdict::Allowed);
    let steps = waves.iter().flat_map(|wave| &wave.steps);
    let saves = if program.parts.drain_once { 0 } else { drain_once::drained_twice(facts, steps.clone()) };
    let end = match waves.is_empty() {
        true => Some(state.clock).filter(|_| !run.in_flight.is_empty() && !is_stopped(verdict)),
        false => waves.iter().filter_map(|wave| wave.end).max().filter(|_| state.timed),
    };
    let peer_soaks = promotion::soaks(&cx, |id| waves.iter().any(|wave| wave.after.iter().any(|it| it == id)));
    let (findings, id) = join_if(
        facts.nodes.len() >= WORTH_A_THREAD,
        || findings.list(program, &state.cluster),
        || hash(&Vec::from_iter(steps.clone().map(|step| (step.kind, &step.node, &step.from, &step.to, &step.image)))),
    );
    let plan = Plan {
        end,
        peer_soaks,
        verdict,
        id,
        now: options.now,
        timezone: zone.unwrap_or(Tz::UTC),
        upgrades,
        in_flight: run.in_flight.clone(),
        passes,
        waves,
        findings,
        reach,
        drain_once_saves: (saves > 0).then_some(saves),
        etcd_leader: facts.nodes.iter().find(|node| ordering::leads(facts, node)).map(|node| node.name.clone()),
        traces,
        audits,
    };
    if !permits.is_empty() {
        let images = super::plan_images(program, facts, &plan);
        permits.iter_mut().for_each(|permit| permit.set_plan_images(images.clone()));
    }
    (plan, permits)
}

/// With `drainOnce` for as many nodes as the rules allow.
fn choose_route<'a>(cx: &'a Context<'a>, cluster: Cluster) -> (Route<'a>, Verdict) {
    let start = State::new(cx, cluster);
    if !cx.program.parts.drain_once {
        return Route::find_from(cx, start);
    }
    let (mut ordinary, mut refused, mut notes) = (None, BTreeSet::new(), Vec::new());
    let mut tries = 0;
    let (mut route, verdict) = loop {
        let choice = drain_once::choose(cx, &start, &refused);
        if tries == 0 && !choice.out_of_order.is_empty() {
            notes.push((drain_once::out_of_order(cx), choice.out_of_order));
        }
        if choice.nodes.is_empty() {
            break ordinary.unwrap_or_else(|| Route::find_from(cx, start));
        }
        let mut state = start.clone();
        state.drained_once = Arc::new(choice.nodes.clone());
        let (route, verdict) = Route::find_from(cx, state);
        if !is_stopped(verdict) && route.state.cleared.is_empty() {
            break (route, verdict);
        }
        let (usual, usual_verdict) = &*ordinary.get_or_insert_with(|| Route::find_from(cx, start.clone()));
        // A rule that waits on this route alone would wait for the very steps that are kept back.
        let waits_only_here = |finding: &Finding| {
            let is_cleared =
                |route: &Route<'_>| route.state.cleared.iter().any(|&it| cx.program[it].id == finding.rule);
            is_cleared(&route) && !is_cleared(usual) && !is_stopped(*usual_verdict)
        };
        let mut objections = route.record.findings.list(cx.program, &route.state.cluster);
        objections.retain(|finding| match verdict {
            Verdict::Denied => finding.effect == Effect::Deny,
            Verdict::Unknown => finding.effect == Effect::Unknown,
            _ => waits_only_here(finding),
        });
        let Some(first) = objections.first() else { break (route, verdict) };
        tries += 1;
        let named = objections.iter().flat_map(|it| &it.nodes).filter_map(|name| start.cluster.find(name));
        let named: BTreeSet<_> = named.filter(|node| choice.nodes.contains(node)).collect();
        let left_out = if named.is_empty() || tries == TRIES { choice.nodes } else { named };
        notes.push((drain_once::refusal(cx, first), left_out.iter().copied().collect()));
        refused.extend(left_out);
    };
    for (note, nodes) in notes.into_iter().filter(|_| !is_stopped(verdict)) {
        route.record.findings.add(&note, nodes);
    }
    (route, verdict)
}

fn is_stopped(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Denied | Verdict::Unknown)
}
