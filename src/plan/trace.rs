//! Why one node is held, or placed where it is.

use super::Finding;
use super::context::EvalContext;
use super::findings::{Findings, Note};
use crate::api::Position;
use crate::api::time::Time;
use crate::facts::Step;
use crate::policy::ClauseId;
use crate::policy::cel::{Expression, Part};

/// One moment in the planning of one of the node's steps.
#[derive(Debug)]
pub struct Trace {
    pub step: Step,
    pub moment: Moment,
    /// None once the plan has waited for facts.
    pub time: Option<Time>,
    /// None before the pass has been put in order.
    pub placement: Option<Placement>,
    /// What decided this moment, and any warnings.
    pub findings: Vec<Finding>,
    /// Every rule, window, freeze, stage, order key and budget, as it evaluated then.
    pub clauses: Vec<Evaluated>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Skipped,
    Held,
    Denied,
    Unknown,
    Started,
}

#[derive(Debug)]
pub struct Placement {
    /// None for the two built-in stages.
    pub stage: Option<String>,
    /// Its place in the pass's order, from 1.
    pub position: usize,
    pub of: usize,
    pub etcd_leader: bool,
    /// Each budget that counts the node, and how full it was.
    pub budgets: Vec<String>,
}

#[derive(Debug)]
pub struct Evaluated {
    pub id: String,
    pub source: Position,
    /// `match`, `require`, `by` or `groupBy`, with the value of each sub-expression.
    pub fields: Vec<(&'static str, Vec<Part>)>,
}

impl Trace {
    /// None unless the scene is about the traced node, and something happened to it.
    pub(super) fn of<'n>(
        scene: &EvalContext<'_>,
        timed: bool,
        moment: Moment,
        notes: impl IntoIterator<Item = &'n Note>,
        placement: impl FnOnce() -> Option<Placement>,
    ) -> Option<Self> {
        let program = scene.cx.program;
        scene.cx.options.trace.as_ref().filter(|name| **name == scene.cluster.node(scene.node).name)?;
        let (mut findings, mut notes) = (Findings::default(), notes.into_iter().peekable());
        let scene = &scene.at(notes.peek().and_then(|note| note.said_at));
        notes.for_each(|note| findings.report(note, scene));
        let findings = findings.list(program, scene.cluster);
        if findings.is_empty() && moment != Moment::Started {
            return None;
        }
        let parts = &program.parts;
        let rules = parts.rules.iter().map(|rule| evaluate(scene, rule.clause, "require", Some(&rule.require)));
        let windows = parts.windows.iter().flatten().map(|window| window.clause);
        let matched =
            windows.chain(parts.freezes.iter().map(|f| f.clause)).chain(parts.stages.iter().map(|s| s.clause));
        let clauses = rules
            .chain(matched.map(|clause| evaluate(scene, clause, "", None)))
            .chain(parts.order.iter().map(|key| evaluate(scene, key.clause, "by", Some(&key.by))))
            .chain(
                parts.budgets.iter().map(|budget| evaluate(scene, budget.clause, "groupBy", budget.group_by.as_ref())),
            );
        let time = timed.then_some(scene.now);
        Some(Self {
            step: scene.step?.clone(),
            moment,
            time,
            placement: placement(),
            findings,
            clauses: clauses.collect(),
        })
    }
}

fn evaluate(scene: &EvalContext<'_>, id: ClauseId, name: &'static str, body: Option<&Expression>) -> Evaluated {
    let (clause, bindings) = (&scene.cx.program[id], scene.bindings(id));
    let matcher = clause.matcher.as_ref().map(|matcher| ("match", matcher));
    let body = body.filter(|_| clause.matches(&bindings) == Ok(true)).map(|body| (name, body));
    let fields = matcher.into_iter().chain(body).map(|(name, expression)| (name, expression.explain(&bindings)));
    Evaluated { id: clause.id.clone(), source: clause.location.position(), fields: fields.collect() }
}
