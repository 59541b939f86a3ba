//! The passes that could come next, and the steps in each.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::Effect;
use super::claims::Claim;
use super::context::Context;
use super::note::Note;
use super::pending::{PendingStep, versions};
use super::stage::stage_of;
use super::state::State;
use super::unknown::{component, goal_not_known, not_known};
use crate::api::{Fact, Goal, Minor, OpenPass, StepKind, Version};
use crate::facts::{MissingRelease, NodeId, Step, image, version_of};

pub(super) struct CandidatePass {
    pub pass: OpenPass,
    pub reason: String,
}

/// A step whose versions are not known. The route cannot be chosen unless a rule skips it.
pub(super) struct UnknownVersion {
    pub step: PendingStep,
    pub note: Note,
}

/// A selected, unskipped node that is known not to be at its target.
struct BehindTarget<'a> {
    node: NodeId,
    claim: &'a Claim,
    goal: Goal,
    from: &'a Version,
    target: &'a Version,
    /// The patch of its present minor that it must pass through first.
    leave_from: Option<&'a Version>,
}

pub(super) struct Passes<'a> {
    pub cx: &'a Context<'a>,
    pub state: &'a State,
}

impl<'a> Passes<'a> {
    /// In the order in which they are tried. None are left once this kind is at its target.
    pub fn candidates(&self, kind: StepKind) -> Result<Vec<CandidatePass>, Vec<UnknownVersion>> {
        let unknown_versions = self.unknown_versions(kind);
        if !unknown_versions.is_empty() {
            return Err(unknown_versions);
        }
        if kind == StepKind::Kubelet {
            return self.kubelet_candidates();
        }
        if let Some((from, to)) = self.follower_step(kind).and_then(|step| versions(&step)) {
            let name =
                self.cx.facts.oldest_follower.as_deref().unwrap_or("A controller manager, scheduler or kube-proxy");
            return Ok(vec![self.candidate(kind, to, format!("{name} is still at {from}, behind the API servers."))]);
        }
        let pending: Vec<_> = self.pending(kind).collect();
        let Some(lowest) = pending.iter().map(BehindTarget::hop_line).min() else { return Ok(Vec::new()) };
        let members = || pending.iter().filter(|pending| pending.hop_line() == lowest);
        let mut highest = None;
        let mut unknown_versions = Vec::new();
        for pending in members() {
            match self.hop(kind, pending) {
                Ok(hop) => highest = highest.max(Some(hop)),
                Err(missing) => unknown_versions.push(UnknownVersion {
                    step: self.step(
                        kind,
                        pending.node,
                        pending.claim,
                        Fact::unknown("the catalog lacks the next minor"),
                    ),
                    note: Note::new(self.cx.program.planner.known_release, Effect::Unknown, missing.to_string())
                        .at(&self.cx.program.upgrades[pending.claim.upgrade].target_location),
                }),
            }
        }
        let Some(to) = highest.filter(|_| unknown_versions.is_empty()) else { return Err(unknown_versions) };
        let reason = match members().map(|pending| pending.target).max().filter(|target| target.line() > lowest) {
            Some(_) if members().any(|pending| pending.leave_from == Some(to)) => {
                format!("A control plane leaves {lowest} only from {to} on, as the catalog says.")
            }
            Some(target) => format!("One minor at a time on the way to {target}; this is the latest {lowest}."),
            None => match members().map(|pending| pending.goal).min().unwrap_or_default() {
                Goal::Version => "This is the target.",
                Goal::Image => "These nodes run another schematic than `talos.schematic` asks for.",
                Goal::Reboot => "These nodes booted before `talos.rebootAfter`.",
            }
            .to_owned(),
        };
        Ok(vec![self.candidate(kind, to.clone(), reason)])
    }

    /// The steps of a pass that have not started, in the order of the nodes' names.
    pub fn moves(&self, pass: &OpenPass) -> Vec<PendingStep> {
        let kind = pass.kind;
        let in_flight: BTreeSet<_> = self.state.running.values().map(|running_step| running_step.node).collect();
        if let Some(step) = self.follower_step(kind) {
            return [step]
                .into_iter()
                .filter(|step| in_flight.is_empty() && step.step.to.known() == Some(&pass.to))
                .collect();
        }
        let first_talos_stage = LazyCell::new(|| self.first_talos_stage());
        let has_its_turn = |step: &PendingStep| first_talos_stage.is_none_or(|first| self.stage(step) <= first);
        let moves = self.pending(kind).filter(|pending| !in_flight.contains(&pending.node)).filter_map(|pending| {
            let to = match kind {
                StepKind::Kubelet => pending.kubelet_hop(pass)?,
                StepKind::Talos | StepKind::ControlPlane => {
                    self.hop(kind, &pending).ok().filter(|&hop| hop.line() == pass.to.line() && *hop <= pass.to)?
                }
            };
            let step = self.step(kind, pending.node, pending.claim, Fact::Known(to.clone()));
            let is_last = kind == StepKind::Kubelet && to.line() == pending.target.line();
            Some(match is_last.then(|| self.kept_talos_step(pending.node)).flatten().filter(has_its_turn) {
                Some(first) => PendingStep { then: Some(Box::new(step)), ..first },
                None => step,
            })
        });
        // A step is large, so growing the list would cost as much as filling it.
        let mut all = Vec::with_capacity(self.state.cluster.nodes().len());
        all.extend(moves);
        all
    }

    /// The selected, unskipped nodes whose version or target is not known.
    pub fn unknown_versions(&self, kind: StepKind) -> Vec<UnknownVersion> {
        let unknown = |(node, claim): (NodeId, &Claim)| {
            let followers = (kind == StepKind::ControlPlane).then_some(&self.state.followers);
            let facts = self.state.cluster.node(node);
            let message = not_known(component(kind), version_of(facts, kind))
                .or_else(|| not_known("target", &claim.desired.version))
                .or_else(|| {
                    goal_not_known(&claim.desired, facts, kind).filter(|_| self.cx.silent.binary_search(&node).is_err())
                })
                .or_else(|| not_known("followers'", followers.filter(|followers| !followers.is_absent())?))?;
            let step = self.step(kind, node, claim, Fact::unknown("the step's versions are not known"));
            Some(UnknownVersion {
                step,
                note: Note::new(self.cx.program.planner.known_facts, Effect::Unknown, message),
            })
        };
        self.unskipped(kind).filter_map(unknown).collect()
    }

    fn kubelet_candidates(&self) -> Result<Vec<CandidatePass>, Vec<UnknownVersion>> {
        let kind = StepKind::Kubelet;
        let Some(oldest) = self.pending(kind).map(|pending| pending.from.line()).min() else { return Ok(Vec::new()) };
        let Fact::Known(api_servers) = self.state.cluster.span(StepKind::ControlPlane) else {
            return Err(self.unknown_api_servers());
        };
        let short = self.pending(StepKind::ControlPlane).next().is_some();
        let members = || self.pending(kind).filter(|pending| !short || pending.from.line() == oldest);
        let Some(highest_target) = members().map(|pending| pending.target).max() else { return Ok(Vec::new()) };
        let (to, reason) = match short {
            true => (highest_target.min(&api_servers.oldest), "The oldest kubelets catch up with the API servers."),
            false => (highest_target, "This is the target."),
        };
        let shaped = |to: &Version, later_minor_only: bool, reason: String| {
            let mut candidate = self.candidate(kind, to.clone(), reason);
            candidate.pass = OpenPass { from: short.then_some(oldest), later_minor_only, ..candidate.pass };
            candidate
        };
        let lower =
            self.cx.program.catalog.kubernetes.iter().rev().filter(|(line, _)| oldest < **line && **line < to.line());
        let lower =
            lower.map(|(line, latest)| shaped(latest, true, format!("Kubelets stop at the latest {line} on the way.")));
        Ok([shaped(to, short, reason.to_owned())].into_iter().chain(lower).collect())
    }

    /// A kubelet's next version depends on every API server, selected or not.
    fn unknown_api_servers(&self) -> Vec<UnknownVersion> {
        let cluster = &self.state.cluster;
        let causes = cluster
            .control_planes()
            .iter()
            .map(|&id| cluster.node(id))
            .filter_map(|node| not_known(&format!("{}'s API server", node.name), &node.api_server));
        let note =
            Note::new(self.cx.program.planner.known_facts, Effect::Unknown, causes.collect::<Vec<_>>().join("; "));
        let unknown = |pending: BehindTarget<'_>| UnknownVersion {
            step: self.step(
                StepKind::Kubelet,
                pending.node,
                pending.claim,
                Fact::unknown("an API server's is not known"),
            ),
            note: note.clone(),
        };
        self.pending(StepKind::Kubelet).map(unknown).collect()
    }

    fn follower_step(&self, kind: StepKind) -> Option<PendingStep> {
        let followers = self.state.followers.known().filter(|_| kind == StepKind::ControlPlane)?;
        let Fact::Known(api_servers) = self.state.cluster.span(kind) else { return None };
        let (node, claim) = self.cx.claims.of_kind(kind).next()?;
        let lag = api_servers.oldest == api_servers.newest && *followers < api_servers.oldest;
        (lag && !self.state.is_skipped(node, kind)).then(|| {
            let mut step = self.step(kind, node, claim, Fact::Known(api_servers.oldest));
            step.step.from = Fact::Known(followers.clone());
            PendingStep { followers_only: true, ..step }
        })
    }

    fn unskipped(&self, kind: StepKind) -> impl Iterator<Item = (NodeId, &'a Claim)> {
        let state = self.state;
        self.cx.claims.of_kind(kind).filter(move |(node, _)| !state.is_skipped(*node, kind))
    }

    /// Without the last Talos steps that wait for a kubelet's.
    fn pending(&self, kind: StepKind) -> impl Iterator<Item = BehindTarget<'a>> {
        let behind = self.unskipped(kind).filter_map(move |(node, claim)| self.behind(kind, node, claim));
        behind.filter(move |behind| kind != StepKind::Talos || !self.is_kept(behind))
    }

    fn behind(&self, kind: StepKind, node: NodeId, claim: &'a Claim) -> Option<BehindTarget<'a>> {
        let (state, catalog) = (self.state, &self.cx.program.catalog);
        let facts = state.cluster.node(node);
        let (from, target) = (version_of(facts, kind).known()?, claim.desired.version.known()?);
        let goal = claim.desired.unmet(facts, kind).known().copied()??;
        // A reboot that is not due yet must not hold up other passes.
        if goal == Goal::Reboot && !state.plans_later_reboots && claim.desired.reboot_after > Some(state.clock) {
            return None;
        }
        let leaves = kind == StepKind::Talos && facts.is_control_plane() && target.line() > from.line();
        let leave_from = leaves.then(|| catalog.talos.get(&from.line())?.leave_from.as_ref()).flatten();
        Some(BehindTarget { node, claim, goal, from, target, leave_from: leave_from.filter(|it| *it > from) })
    }

    /// Whether the node has a Talos step to take.
    pub fn needs_talos(&self, node: NodeId) -> bool {
        let claim = self.cx.claims.get(node, StepKind::Talos).filter(|_| !self.state.is_skipped(node, StepKind::Talos));
        claim.is_some_and(|claim| self.behind(StepKind::Talos, node, claim).is_some())
    }

    /// Whether the node's kubelet has yet to reach its target's minor.
    pub fn needs_kubelet_minor(&self, node: NodeId) -> bool {
        let kind = StepKind::Kubelet;
        let claim = self.cx.claims.get(node, kind).filter(|_| !self.state.is_skipped(node, kind));
        claim.and_then(|claim| self.behind(kind, node, claim)).is_some_and(|it| it.from.line() < it.target.line())
    }

    fn is_kept(&self, talos: &BehindTarget<'_>) -> bool {
        self.state.drained_once.contains(&talos.node)
            && talos.hop_line() == talos.target.line()
            && self.needs_kubelet_minor(talos.node)
    }

    /// The first stage that has a Talos step left. Its pass may be refused or suspended, or be newer than the kubelets'.
    fn first_talos_stage(&self) -> Option<Option<usize>> {
        let kind = StepKind::Talos;
        let step = |it: BehindTarget<'a>| self.step(kind, it.node, it.claim, Fact::Known(it.target.clone()));
        self.pending(kind).map(|behind| self.stage(&step(behind))).min()
    }

    /// None if it cannot be told.
    pub fn stage(&self, step: &PendingStep) -> Option<usize> {
        stage_of(&self.cx.eval(&self.state.cluster, step.node, Some(&step.step), self.state.clock)).ok()
    }

    /// Whether this is a node's last Kubelet step, and goes without the Talos step that was kept for it.
    pub fn leaves_talos_behind(&self, step: &PendingStep) -> bool {
        let line = |version: &Fact<Version>| version.known().map(Version::line);
        step.step.kind == StepKind::Kubelet
            && line(&step.step.to) == line(&step.step.target)
            && self.kept_talos_step(step.node).is_some()
    }

    /// The step that the node would take next, in whatever pass.
    pub fn next_step(&self, kind: StepKind, node: NodeId) -> Option<PendingStep> {
        let behind = self.behind(kind, node, self.cx.claims.get(node, kind)?)?;
        let to = if kind == StepKind::Kubelet { behind.target } else { self.hop(kind, &behind).ok()? };
        Some(self.step(kind, node, behind.claim, Fact::Known(to.clone())))
    }

    fn kept_talos_step(&self, node: NodeId) -> Option<PendingStep> {
        let kind = StepKind::Talos;
        let claim = self.cx.claims.get(node, kind).filter(|_| !self.state.is_skipped(node, kind))?;
        let kept = self.behind(kind, node, claim).filter(|behind| self.is_kept(behind))?;
        Some(self.step(kind, node, claim, Fact::Known(kept.target.clone())))
    }

    fn hop(&self, kind: StepKind, pending: &BehindTarget<'a>) -> Result<&'a Version, MissingRelease> {
        if let Some(patch) = pending.leave_from {
            return Ok(patch);
        }
        match pending.hop_line() {
            line if line == pending.target.line() => Ok(pending.target),
            line => self.cx.program.catalog.latest(kind, line),
        }
    }

    fn candidate(&self, kind: StepKind, to: Version, reason: String) -> CandidatePass {
        let inputs = self.cx.program.route_hash.clone();
        CandidatePass { pass: OpenPass { kind, to, from: None, later_minor_only: false, inputs }, reason }
    }

    pub fn step(&self, kind: StepKind, id: NodeId, claim: &Claim, to: Fact<Version>) -> PendingStep {
        let goal = claim.desired.unmet(self.state.cluster.node(id), kind).known().copied().flatten();
        self.step_for(goal.unwrap_or_default(), kind, id, claim, to)
    }

    pub fn step_for(&self, goal: Goal, kind: StepKind, id: NodeId, claim: &Claim, to: Fact<Version>) -> PendingStep {
        let (program, node, desired) = (self.cx.program, self.state.cluster.node(id), &claim.desired);
        let upgrade = &program.upgrades[claim.upgrade];
        let installs = kind.reboots() && goal.installs();
        // A new schematic comes with the last step.
        let is_last = to == desired.version;
        let installer = |to: &Version| {
            desired.schematic.and_then(|wanted| match wanted {
                Some(_) if !is_last => image::installer_as_running(node, to),
                wanted => image::installer(node, to, wanted.as_deref()),
            })
        };
        let approval = desired.approval(goal);
        let step = Step {
            kind,
            goal,
            from: version_of(node, kind).clone(),
            image: if installs { to.and_then(installer) } else { Fact::Known(String::new()) },
            schematic: desired.known_schematic().filter(|_| installs && is_last).map(str::to_owned),
            to,
            target: desired.version.clone(),
            approved: upgrade.approves(desired, goal),
            duration: program.estimate(kind),
            upgrade: upgrade.name.clone(),
            requested_at: self.cx.facts.run.requested_at(kind, &upgrade.name, &approval, self.cx.options.now),
            approval,
        };
        PendingStep {
            node: id,
            upgrade: claim.upgrade,
            step,
            followers_only: false,
            skip_notes: Vec::new(),
            stage_notes: Vec::new(),
            open_rules: None,
            then: None,
        }
    }
}

impl<'a> BehindTarget<'a> {
    fn hop_line(&self) -> Minor {
        self.leave_from.map_or(self.target.line().min(self.from.line().next()), Version::line)
    }

    fn kubelet_hop<'p>(&self, pass: &'p OpenPass) -> Option<&'p Version>
    where
        'a: 'p,
    {
        let to = self.target.min(&pass.to);
        let moves = if pass.later_minor_only { to.line() > self.from.line() } else { to == self.target };
        (moves && pass.from.is_none_or(|line| line == self.from.line())).then_some(to)
    }
}
