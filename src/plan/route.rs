//! Chooses passes until every selected node is at its target, or none is left to take.

use std::cmp::Ordering;

use chrono::TimeDelta;

use super::context::Context;
use super::note::Note;
use super::passes::{CandidatePass, Passes, UnknownVersion};
use super::pending::PendingStep;
use super::record::PlanParts;
use super::schedule::{self, Blocked};
use super::state::State;
use super::{Effect, Moment, Pass, Reach, Refusal, Verdict, drain_once, judge, tracer, warnings};
use crate::api::time::{Time, format_duration, format_time};
use crate::api::{ClusterFacts, OpenPass, Otherwise, StepKind, Version};
use crate::facts::{Cluster, version_of};

pub(super) struct Route<'a> {
    cx: &'a Context<'a>,
    pub state: State,
    pub record: PlanParts,
    pub passes: Vec<Pass>,
    /// The passes that were refused since the last one was taken.
    refused: Vec<(Refusal, PlanParts)>,
}

/// What came of trying one pass.
enum Tried {
    /// It was taken, or a node was skipped: the route is chosen again.
    Changed,
    /// It has no steps, or it was refused.
    Passed,
}

/// Why facts cannot be taken to be at most `limit` old. A date far ahead would pass for ever, so it fails too.
fn staleness(facts: &ClusterFacts, now: Time, limit: TimeDelta) -> Option<String> {
    let most = format_duration(limit);
    let fault = match facts.observed_at {
        None => format!("have no `observedAt`, so they may be older than {most}"),
        Some(at) if now - at > limit => format!("were observed at {}, more than {most} ago", format_time(at)),
        Some(at) if at - now > limit => format!("are dated {}, more than {most} ahead", format_time(at)),
        Some(_) => return None,
    };
    Some(format!("These facts {fault}. Take new ones with `talgate snapshot`."))
}

/// The state in which a pass of this kind goes on.
pub(super) fn in_mid_pass(cx: &Context<'_>, cluster: Cluster, kind: StepKind) -> State {
    let mut route = Route::new(cx, State::new(cx, cluster));
    route.skip_as_before(kind);
    route.state
}

impl<'a> Route<'a> {
    fn new(cx: &'a Context<'a>, state: State) -> Self {
        Self { cx, state, record: PlanParts::default(), passes: Vec::new(), refused: Vec::new() }
    }

    pub fn find_from(cx: &'a Context<'a>, state: State) -> (Self, Verdict) {
        let mut route = Self::new(cx, state);
        let verdict = match route.find() {
            Ok(()) => route.verdict(),
            Err(Blocked::Refused) => Verdict::Denied,
            Err(Blocked::Unknown) => Verdict::Unknown,
        };
        (route, verdict)
    }

    fn find(&mut self) -> Result<(), Blocked> {
        self.check_inputs()?;
        self.finish_open_pass()?;
        self.state.finish_all(self.cx);
        while let Tried::Changed = self.take_next_pass()? {}
        if self.refused.is_empty() && self.cx.program.upgrades.iter().any(|upgrade| upgrade.reboot_after.is_some()) {
            self.state.plans_later_reboots = true;
            while let Tried::Changed = self.take_next_pass()? {}
        }
        if self.refused.is_empty() {
            return Ok(());
        }
        for (_, record) in self.refused.drain(..) {
            self.record.findings.absorb(record.findings);
            self.record.traces.extend(record.traces);
        }
        Err(Blocked::Refused)
    }

    fn check_inputs(&mut self) -> Result<(), Blocked> {
        let Context { program, facts, options, claims, .. } = self.cx;
        let (cluster, findings) = (&self.state.cluster, &mut self.record.findings);
        // Old facts prove no denial either, so this comes first.
        if let Some(message) = options.max_facts_age.and_then(|limit| staleness(facts, options.now, limit)) {
            findings.add(&Note::new(program.planner.known_facts, Effect::Unknown, message), []);
            return Err(Blocked::Unknown);
        }
        warnings::add(self.cx, &self.state, findings);
        for step in &facts.run.failed {
            findings
                .add(&Note::new(program.planner.failed_step, Effect::Wait, &step.message), cluster.find(&step.node));
        }
        self.cx.halt.iter().for_each(|note| findings.add(note, []));
        claims.check(program, cluster).into_iter().for_each(|(note, node)| findings.add(&note, node));
        if findings.has(Effect::Deny) {
            return Err(Blocked::Refused);
        }
        let known_facts = |effect, message: &str| Note::new(program.planner.known_facts, effect, message);
        if cluster.control_planes().is_empty() && program.upgrades.iter().any(|upgrade| !upgrade.is_talos()) {
            let message =
                "These facts have no control plane, so the API servers' version is not known. Add them to the facts.";
            findings.add(&known_facts(Effect::Unknown, message), []);
        }
        for step in facts.run.in_flight.iter().filter(|step| cluster.find(&step.node).is_none()) {
            let message = format!("{} has a step in flight, and is no longer among the nodes.", step.node);
            findings.add(&known_facts(Effect::Unknown, &message), []);
        }
        let guessed = facts.nodes.iter().filter(|node| node.is_control_plane() && node.api_server.is_absent());
        let guessed: Vec<_> = guessed.filter_map(|node| cluster.find(&node.name)).collect();
        if !guessed.is_empty() && !program.upgrades.is_empty() {
            let effect = if options.strict { Effect::Unknown } else { Effect::Deferred };
            let message = "These facts do not have the API server's version, which is guessed from the kubelet's.";
            findings.add(&known_facts(effect, message), guessed);
        }
        if findings.has(Effect::Unknown) { Err(Blocked::Unknown) } else { Ok(()) }
    }

    fn finish_open_pass(&mut self) -> Result<(), Blocked> {
        let open = self.cx.facts.run.pass.as_ref().filter(|pass| pass.inputs == self.cx.program.route_hash);
        let Some(pass) = open else { return Ok(()) };
        self.skip_as_before(pass.kind);
        self.settle(self.passes().unknown_versions(pass.kind))?;
        if self.leaves_a_node_behind(pass) && self.cx.program.parts.stages.iter().any(|stage| stage.soak.is_some()) {
            return Ok(());
        }
        let candidate = CandidatePass { pass: pass.clone(), reason: "This pass has begun.".to_owned() };
        while self.passes.is_empty()
            && let Tried::Changed = self.attempt(&candidate, self.passes().moves(pass))?
        {}
        Ok(())
    }

    /// Whether a node has since come to need an earlier minor or a later patch. A canary that does could not take this
    /// pass, and the others would go before it.
    fn leaves_a_node_behind(&self, open: &OpenPass) -> bool {
        let is_other = |to: &Version| to.line() < open.to.line() || (to.line() == open.to.line() && *to > open.to);
        open.kind != StepKind::Kubelet
            && self.passes().candidates(open.kind).is_ok_and(|next| next.iter().any(|it| is_other(&it.pass.to)))
    }

    /// Skips the nodes that the route skipped on its way to a pass of this kind. Otherwise one that is dead would count
    /// against the shared budget from that pass's second step on.
    fn skip_as_before(&mut self, until: StepKind) {
        if !self.cx.program.parts.rules.iter().any(|rule| rule.otherwise == Otherwise::Skip) {
            return;
        }
        for kind in StepKind::ALL.into_iter().filter(|&kind| kind <= until) {
            loop {
                let mut moves: Vec<PendingStep> = match self.passes().candidates(kind) {
                    Ok(candidates) => candidates.iter().take(1).flat_map(|it| self.passes().moves(&it.pass)).collect(),
                    Err(unknown_versions) => unknown_versions.into_iter().map(|unknown| unknown.step).collect(),
                };
                if !self.skip_any(&mut moves) {
                    break;
                }
            }
        }
    }

    fn skip_any(&mut self, moves: &mut [PendingStep]) -> bool {
        moves.iter_mut().fold(false, |skipped, step| {
            self.ask_skip_rules(step) | step.then.as_deref_mut().is_some_and(|next| self.ask_skip_rules(next)) | skipped
        })
    }

    fn take_next_pass(&mut self) -> Result<Tried, Blocked> {
        self.refused.clear();
        let mut suspended = Vec::new();
        for kind in StepKind::ALL {
            let candidates = match self.passes().candidates(kind) {
                Ok(candidates) => candidates,
                Err(unknown_versions) => return self.settle(unknown_versions).map(|()| Tried::Changed),
            };
            for candidate in candidates {
                let moves = self.passes().moves(&candidate.pass);
                if moves.iter().all(|step| self.cx.program.upgrades[step.upgrade].suspension.is_some()) {
                    suspended.push((candidate, moves));
                } else if let Tried::Changed = self.attempt(&candidate, moves)? {
                    return Ok(Tried::Changed);
                }
            }
        }
        for (candidate, moves) in suspended {
            if let Tried::Changed = self.attempt(&candidate, moves)? {
                return Ok(Tried::Changed);
            }
        }
        Ok(Tried::Passed)
    }

    fn attempt(&mut self, candidate: &CandidatePass, mut moves: Vec<PendingStep>) -> Result<Tried, Blocked> {
        let Some(to) = moves.iter().filter_map(|step| step.last().step.to.known()).max().cloned() else {
            return Ok(Tried::Passed);
        };
        if self.skip_any(&mut moves) {
            return Ok(Tried::Changed);
        }
        if moves
            .iter()
            .flat_map(PendingStep::chain)
            .flat_map(|step| &step.skip_notes)
            .any(|note| note.effect == Effect::Unknown)
        {
            moves.iter().flat_map(PendingStep::chain).for_each(|step| self.report_unknown(step));
            return Err(self.end_unknown());
        }

        let (kind, mut state, mut record) = (candidate.pass.kind, self.state.clone(), PlanParts::default());
        let alone: Vec<_> = moves.iter().filter(|it| self.passes().leaves_talos_behind(it)).map(|it| it.node).collect();
        match schedule::run(self.cx, &mut state, &mut record, &candidate.pass, moves) {
            Ok(()) => {
                record.waves.iter_mut().for_each(|wave| wave.pass = self.passes.len());
                let node_count =
                    record.waves.iter().flat_map(|wave| &wave.steps).filter(|step| step.kind == kind).count();
                let instead_of = self.refused.drain(..).map(|(refusal, _)| refusal).collect();
                self.passes.extend((node_count > 0).then(|| Pass {
                    kind,
                    to,
                    node_count,
                    reason: candidate.reason.clone(),
                    instead_of,
                }));
                if !alone.is_empty() {
                    record.findings.add(&drain_once::too_early(self.cx), alone);
                }
                self.state = state;
                self.record.absorb(record);
                Ok(Tried::Changed)
            }
            Err(Blocked::Refused) => {
                let findings = record.findings.list(self.cx.program, &state.cluster);
                self.refused.push((Refusal { kind, to, findings }, record));
                Ok(Tried::Passed)
            }
            Err(Blocked::Unknown) => {
                self.record.absorb(record);
                Err(self.end_unknown())
            }
        }
    }

    /// Skips the node if a rule says so. Otherwise the step keeps what the rules said, for when it starts.
    fn ask_skip_rules(&mut self, step: &mut PendingStep) -> bool {
        let eval = self.cx.eval(&self.state.cluster, step.node, Some(&step.step), self.state.clock);
        let (skips, kept) = judge::ask_skip_rules(&eval);
        skips.iter().for_each(|note| self.record.findings.report(note, &eval));
        self.record.traces.extend(tracer::trace(&eval, self.state.timed, Moment::Skipped, &skips, || None));
        step.skip_notes = kept;
        if !skips.is_empty() {
            self.state.skip(step.node, step.step.kind);
        }
        !skips.is_empty()
    }

    /// Every node with an unknown version must be skipped, or the plan is unknown.
    fn settle(&mut self, unknown_versions: Vec<UnknownVersion>) -> Result<(), Blocked> {
        if self.report_unskipped(unknown_versions) { Err(self.end_unknown()) } else { Ok(()) }
    }

    fn report_unskipped(&mut self, unknown_versions: Vec<UnknownVersion>) -> bool {
        let mut any = false;
        for UnknownVersion { mut step, note } in unknown_versions {
            if !self.ask_skip_rules(&mut step) {
                any = true;
                step.skip_notes.retain(|note| note.effect == Effect::Unknown);
                step.skip_notes.push(note);
                let eval = self.cx.eval(&self.state.cluster, step.node, Some(&step.step), self.state.clock);
                step.skip_notes.iter().for_each(|note| self.record.findings.report(note, &eval));
                self.record.traces.extend(tracer::trace(
                    &eval,
                    self.state.timed,
                    Moment::Unknown,
                    &step.skip_notes,
                    || None,
                ));
            }
        }
        any
    }

    fn report_unknown(&mut self, step: &PendingStep) {
        let eval = self.cx.eval(&self.state.cluster, step.node, Some(&step.step), self.state.clock);
        let judgement = judge::judge(step, &eval, &self.state.cleared, eval.now);
        judgement.with(Effect::Unknown).for_each(|note| self.record.findings.report(note, &eval));
        self.record.traces.extend(tracer::trace(
            &eval,
            self.state.timed,
            Moment::Unknown,
            judgement.with(Effect::Unknown),
            || None,
        ));
    }

    /// Names every version that is not known as well, since that is often why a rule could not tell.
    fn end_unknown(&mut self) -> Blocked {
        let traces = self.record.traces.len();
        for kind in StepKind::ALL {
            self.report_unskipped(self.passes().unknown_versions(kind));
        }
        self.record.traces.truncate(traces);
        Blocked::Unknown
    }

    fn passes(&self) -> Passes<'_> {
        Passes { cx: self.cx, state: &self.state }
    }

    fn verdict(&self) -> Verdict {
        let (run, findings) = (&self.cx.facts.run, &self.record.findings);
        match self.record.waves.first() {
            Some(wave) if wave.start == Some(self.cx.options.now) => Verdict::Allowed,
            Some(_) => Verdict::Waiting,
            None if findings.has(Effect::Skip) || !run.in_flight.is_empty() || !run.failed.is_empty() => {
                Verdict::Waiting
            }
            None if self.cx.halt.is_some() => Verdict::Waiting,
            None if self.cx.program.upgrades.is_empty() => Verdict::Idle,
            None => Verdict::UpToDate,
        }
    }

    pub fn reach(&self) -> Vec<Reach> {
        let furthest = |kind: StepKind| {
            let claims = self.cx.claims.of_kind(kind).filter(|&(node, _)| !self.state.is_skipped(node, kind));
            let known = |node| version_of(self.state.cluster.node(node), kind).known();
            let nodes: Vec<_> =
                claims.filter_map(|(node, claim)| Some((known(node)?, claim.desired.version.known()))).collect();
            let any =
                |order| nodes.iter().any(|(version, target)| target.is_some_and(|it| (*version).cmp(it) == order));
            // In a rollback, the newest node is the one that has come the least far.
            let versions = nodes.iter().map(|(version, _)| *version);
            let version = if any(Ordering::Greater) && !any(Ordering::Less) { versions.max() } else { versions.min() };
            Some(Reach { kind, version: version?.clone() })
        };
        StepKind::ALL.into_iter().filter_map(furthest).collect()
    }
}
