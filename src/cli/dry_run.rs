//! From one cluster's documents, base and facts to its report. It is the same with and without a fleet.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::gathered::{FactsOrigin, GatherError, Gathered};
use super::inputs::Compiled;
use crate::api::{ClusterFacts, Diagnostic, Documents, Evidence, Peers, StepKind, Version};
use crate::facts::FactRequest;
use crate::plan::compare::{Change, Comparison, Side};
use crate::plan::{self, Calendar, Effect, Finding, Options, Plan, caveats, rollout};
use crate::policy::Program;
use crate::report::words::{component, fold, span};
use crate::report::{FactsSummary, Report};

/// All that has been read for one cluster.
pub struct Read {
    pub head: Compiled,
    pub base: Option<Compiled>,
    pub facts: Result<Gathered, GatherError>,
    pub assume_base: bool,
    /// Edits to what is no document.
    pub changes: Vec<Change>,
}

/// The same with no error in it, and with the facts that the plan starts from.
pub struct Ready {
    pub documents: Documents,
    pub program: Program,
    pub warnings: Vec<Diagnostic>,
    pub facts: Result<ClusterFacts, NoFacts>,
    pub summary: FactsSummary,
    pub caveats: Vec<Finding>,
    base: Option<Compiled>,
    /// What the base's plan knows of other clusters. The facts have the head's.
    base_peers: Peers,
    changes: Vec<Change>,
}

#[derive(Default)]
pub struct HeadAndBase<T> {
    pub head: T,
    pub base: T,
}

pub struct NoFacts {
    pub cause: String,
}

pub struct Planned {
    pub ready: Ready,
    plan: Plan,
    base_plan: Option<Plan>,
    comparison: Option<Comparison>,
}

/// The cluster is read once, for both branches.
pub fn fact_requests(head: &Compiled, base: Option<&Compiled>) -> Vec<FactRequest> {
    let programs = base.into_iter().chain([head]).flat_map(|branch| &branch.program);
    Vec::from_iter(programs.flat_map(Program::fact_requests).collect::<BTreeSet<_>>())
}

impl Read {
    pub fn invalid(errors: Vec<Diagnostic>) -> Self {
        let head = Compiled::invalid(errors);
        Self { head, base: None, facts: Err(GatherError::Invalid(Vec::new())), assume_base: false, changes: Vec::new() }
    }

    pub fn base_program(&self) -> Option<&Program> {
        self.base.as_ref()?.program.as_ref()
    }

    pub fn prepare(self, peers: HeadAndBase<Peers>, options: &Options) -> Result<Ready, Vec<Diagnostic>> {
        let Self { head: Compiled { documents, program, mut found }, base, facts, assume_base, changes } = self;
        let (facts, summary, origin) = match facts {
            Ok(gathered) => {
                let summary = gathered.summary();
                (Ok(ClusterFacts { peers: peers.head, ..gathered.facts }), summary, gathered.origin)
            }
            Err(GatherError::Unreachable { source, cause }) => {
                let summary = FactsSummary { source, observed_at: None, node_count: 0, notes: Vec::new() };
                (Err(NoFacts { cause }), summary, FactsOrigin::Live)
            }
            Err(GatherError::Invalid(more)) => return Err([found, more].concat()),
        };
        found.extend(origin.unread_by(&documents));
        let Some(program) = program.filter(|_| !found.iter().any(Diagnostic::is_error)) else { return Err(found) };

        let mut caveats = caveats::not_enforced(&program, &documents);
        if let (Ok(facts), FactsOrigin::MachineConfig(declared)) = (&facts, &origin) {
            caveats.extend(caveats::machine_config_drift(&program, facts, declared));
        }
        let mut ready = Ready {
            documents,
            program,
            warnings: found,
            facts,
            summary,
            caveats,
            base,
            base_peers: peers.base,
            changes,
        };
        if !matches!(origin, FactsOrigin::Live) {
            if assume_base || matches!(origin, FactsOrigin::MachineConfig(_)) {
                ready.assume_goals(options);
            }
            ready.follow_base(assume_base, matches!(origin, FactsOrigin::MachineConfig(_)), options);
        }
        Ok(ready)
    }
}

impl Ready {
    fn assume_goals(&mut self, options: &Options) {
        let base = self.base.as_ref().and_then(|base| base.program.as_ref());
        let (Ok(facts), Some(base)) = (&self.facts, base) else { return };
        if let Some(facts) = rollout::facts_with_goals(base, facts, options.now) {
            self.facts = Ok(facts);
            let note =
                "These facts lack running schematics or boot times. The base's are assumed to have been reached.";
            self.summary.notes.push(note.to_owned());
        }
    }

    /// Moves the facts on by the base's plan, or else warns that they may be from before it.
    fn follow_base(&mut self, assume: bool, is_machine_config: bool, options: &Options) {
        let (Ok(facts), Some(base)) = (&self.facts, &self.base) else { return };
        let Some(base) = &base.program else {
            let note = "The base has errors, so what it has rolled out since these facts is not known.";
            return self.summary.notes.extend(assume.then(|| note.to_owned()));
        };
        let lenient = Options { now: options.now, strict: false, trace: None, max_facts_age: None };
        let planned = plan::plan(base, &self.as_the_base_has(facts), &lenient);
        self.caveats
            .extend(caveats::doubtful_machine_config(&self.program, base, &planned).filter(|_| is_machine_config));
        let head = || plan::plan(&self.program, facts, &lenient);
        let due = rollout::due(base, &planned);
        let (run, left) = due.split_at(if assume { rollout::waves_run(base, &planned, head) } else { 0 });
        if !left.is_empty() {
            let verdict =
                plan::plan(&self.program, &rollout::facts_after(base, facts, due, options.now), options).verdict;
            self.caveats.push(caveats::stale_facts(&self.program, left, verdict, !assume));
        }
        let in_flight = facts.run.in_flight.iter().filter(|_| assume).map(|it| ((it.kind, &it.node), &it.to));
        let steps = run.iter().flat_map(|wave| &wave.steps).map(|it| ((it.kind, &it.node), &it.to));
        let moved: BTreeMap<_, _> = in_flight.chain(steps).collect();
        if !moved.is_empty() {
            self.summary.notes.push(assumption(moved));
            let holds = planned.findings.iter().filter(|it| it.effect == Effect::Wait && it.until.is_none());
            let holds = BTreeSet::from_iter(holds.map(|hold| &hold.rule));
            if run.iter().any(|wave| wave.start.is_none()) && !holds.is_empty() {
                self.summary.notes.push(format!("That is so only if {} no longer held it.", fold(holds, 3)));
            }
            self.facts = Ok(rollout::facts_after(base, facts, run, options.now));
        }
    }

    fn as_the_base_has<'a>(&self, facts: &'a ClusterFacts) -> Cow<'a, ClusterFacts> {
        match facts.peers == self.base_peers {
            true => Cow::Borrowed(facts),
            false => Cow::Owned(ClusterFacts { peers: self.base_peers.clone(), ..facts.clone() }),
        }
    }

    pub fn plan(mut self, options: &Options) -> Planned {
        let plan_of = |program, is_base| match &self.facts {
            Ok(facts) if is_base => plan::plan(program, &self.as_the_base_has(facts), options),
            Ok(facts) => plan::plan(program, facts, options),
            Err(NoFacts { cause }) => plan::without_facts(program, options.now, cause),
        };
        let mut plan = plan_of(&self.program, false);
        let base_plan = self.base.iter().flat_map(|base| &base.program).next().map(|old| plan_of(old, true));
        let comparison = self.base.as_ref().map(|base| match base.program.as_ref().zip(base_plan.as_ref()) {
            Some((old, old_plan)) => Comparison::new(
                Side { documents: &base.documents, program: old, plan: old_plan },
                Side { documents: &self.documents, program: &self.program, plan: &plan },
                std::mem::take(&mut self.changes),
            ),
            None => Comparison::invalid(&base.found),
        });
        plan.add_findings(self.caveats.clone());
        Planned { ready: self, plan, base_plan, comparison }
    }
}

fn assumption(last: BTreeMap<(StepKind, &String), &Version>) -> String {
    let last: Vec<_> = last.into_iter().collect();
    let kinds = last.chunk_by(|((a, _), _), ((b, _), _)| a == b).map(|steps| {
        let (versions, nodes) =
            (span(steps.iter().map(|(_, to)| *to)), fold(steps.iter().map(|((_, node), _)| node), 3));
        format!("{} {versions} on {nodes}", component(steps[0].0.0))
    });
    format!("The base is assumed to have been rolled out since: {}.", kinds.collect::<Vec<_>>().join("; "))
}

impl Planned {
    /// For the clusters that follow this one. None without facts, or for a base that has no plan.
    pub fn evidence(&self) -> HeadAndBase<Option<Evidence>> {
        let of = |program, plan| Some(plan::planned_evidence(program, self.ready.facts.as_ref().ok()?, plan));
        let base = self.ready.base.as_ref().and_then(|base| of(base.program.as_ref()?, self.base_plan.as_ref()?));
        HeadAndBase { head: of(&self.ready.program, &self.plan), base }
    }

    pub fn report(&self) -> Report<'_> {
        let Ready { program, summary, warnings, .. } = &self.ready;
        let (plan, comparison) = (&self.plan, self.comparison.as_ref());
        Report { plan, calendar: Calendar(program), facts: summary.clone(), warnings, comparison }
    }
}
