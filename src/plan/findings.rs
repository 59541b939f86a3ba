//! Gathers what rules say into one finding for each rule, effect and message.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::context::EvalContext;
use super::{Effect, Finding};
use crate::api::time::{Time, format_time};
use crate::api::{Location, Seen, StringMap};
use crate::facts::{Cluster, NodeId};
use crate::policy::cel::{Failure, Inputs};
use crate::policy::{ClauseId, Program, Rule, Waiver};

/// What one clause says of one step.
#[derive(Clone, Debug)]
pub(super) struct Note {
    pub clause: ClauseId,
    pub effect: Effect,
    pub text: Text,
    /// In place of the clause's own.
    location: Option<Location>,
    until: Option<Time>,
    /// When a rule on `now` said this, if not at the plan's clock.
    pub said_at: Option<Time>,
    /// What was read, where that is the same for every node.
    seen: Option<Arc<StringMap>>,
}

#[derive(Clone, Debug)]
pub(super) enum Text {
    Plain(String),
    /// The message of this rule. Most notes are never reported, so it is evaluated late.
    FailedRule(usize),
    Waived(String),
    /// Why a rule that only warns could not be evaluated.
    Unevaluated(String),
}

impl Note {
    pub fn new(clause: ClauseId, effect: Effect, message: impl Into<String>) -> Self {
        Self::with(clause, effect, Text::Plain(message.into()))
    }

    pub fn with(clause: ClauseId, effect: Effect, text: Text) -> Self {
        Self { clause, effect, text, location: None, until: None, said_at: None, seen: None }
    }

    pub fn unknown(clause: ClauseId, failure: &Failure) -> Self {
        Self::new(clause, Effect::Unknown, cannot_tell(failure))
    }

    pub fn deferred(clause: ClauseId, fact: &str) -> Self {
        Self::new(clause, Effect::Deferred, format!("These facts do not have {fact}."))
    }

    pub fn waived(clause: ClauseId, waiver: &Waiver) -> Self {
        let version = waiver.version.as_ref().map_or(String::new(), |version| format!(" for {version}"));
        let until = waiver.until.map_or(String::new(), |until| format!(" until {}", format_time(until)));
        let message = format!("Waived{version}{until}: {}", waiver.reason.trim());
        Self::with(clause, Effect::Warn, Text::Waived(message)).at(&waiver.location)
    }

    pub fn at(self, location: &Location) -> Self {
        Self { location: Some(location.clone()), ..self }
    }

    pub fn saw(self, values: Vec<(String, String)>) -> Self {
        Self { seen: (!values.is_empty()).then(|| Arc::new(values.into_iter().collect())), ..self }
    }

    pub fn until(self, until: Option<Time>) -> Self {
        Self { until, ..self }
    }
}

pub(super) fn cannot_tell(failure: &Failure) -> String {
    match failure {
        Failure::Absent { .. } => {
            format!("Cannot tell: {failure}. Add it to them, or collect them with a credential that may read it.")
        }
        Failure::Unknown { .. } => format!("Cannot tell: {failure}"),
        Failure::Error(cause) => format!("The expression failed: {cause}"),
        Failure::Release(what_to_add) => what_to_add.clone(),
    }
}

#[derive(Default)]
pub(super) struct Findings {
    entries: BTreeMap<(Effect, ClauseId, String), Entry>,
    /// The messages of rules, by the rule's place and by what the message reads. Wording one takes long.
    worded: BTreeMap<(usize, Inputs), String>,
}

struct Entry {
    nodes: Vec<NodeId>,
    location: Option<Location>,
    until: Option<Time>,
    seen: Option<Seen>,
    unevaluated: bool,
}

impl Findings {
    /// Adds a note that has its own text.
    pub fn add(&mut self, note: &Note, nodes: impl IntoIterator<Item = NodeId>) {
        if let Text::Plain(message) | Text::Waived(message) | Text::Unevaluated(message) = &note.text {
            self.entry(note, message.clone(), || None).nodes.extend(nodes);
        }
    }

    /// Adds any note about the scene's step.
    pub fn report(&mut self, note: &Note, scene: &EvalContext<'_>) {
        if let (Text::Plain(message), Some(values)) = (&note.text, &note.seen) {
            let seen = || Some(Seen { node: scene.cluster.node(scene.node).name.clone(), values: (**values).clone() });
            return self.entry(note, message.clone(), seen).nodes.push(scene.node);
        }
        let Text::FailedRule(index) = note.text else { return self.add(note, [scene.node]) };
        let (rule, scene) = (&scene.cx.program.parts.rules[index], &scene.at(note.said_at));
        // The message of a built-in rule already says what it saw.
        let seen = || {
            let values = (!rule.built_in).then(|| rule.require.seen(&scene.bindings(rule.clause)))?;
            let node = scene.cluster.node(scene.node).name.clone();
            (!values.is_empty()).then(|| Seen { node, values: values.into_iter().collect() })
        };
        let settled = scene.cx.program.message_expression(rule).filter(|it| it.reads().is_settled());
        let message = match settled.map(|expression| Inputs::read_by(expression, &scene.bindings(rule.clause))) {
            Some(inputs) => self.worded.entry((index, inputs)).or_insert_with(|| message(rule, scene)).clone(),
            None => message(rule, scene),
        };
        self.entry(note, message + &ended_waiver(rule, scene), seen).nodes.push(scene.node);
    }

    pub fn absorb(&mut self, other: Self) {
        for (key, entry) in other.entries {
            match self.entries.get_mut(&key) {
                Some(known) => known.nodes.extend(entry.nodes),
                None => drop(self.entries.insert(key, entry)),
            }
        }
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.entries.keys().any(|key| key.0 == effect)
    }

    pub fn list(&self, program: &Program, cluster: &Cluster) -> Vec<Finding> {
        // Upgrades of the two kinds can share an id, so clauses are not yet one to a finding.
        let mut by_id: BTreeMap<_, (ClauseId, &Entry, Vec<NodeId>)> = BTreeMap::new();
        for ((effect, clause, message), entry) in &self.entries {
            let key = (*effect, &program[*clause].id, message);
            by_id.entry(key).or_insert((*clause, entry, Vec::new())).2.extend(&entry.nodes);
        }
        let mut positions = BTreeMap::new();
        let findings = by_id.into_iter().map(|((effect, rule, message), (clause, entry, mut nodes))| {
            nodes.sort_unstable();
            nodes.dedup();
            let source = match &entry.location {
                Some(location) => location.position(),
                None => positions.entry(clause).or_insert_with(|| program[clause].location.position()).clone(),
            };
            Finding {
                rule: rule.clone(),
                effect,
                nodes: nodes.into_iter().map(|id| cluster.node(id).name.clone()).collect(),
                message: message.clone(),
                source,
                until: entry.until,
                seen: entry.seen.clone(),
                unevaluated: entry.unevaluated,
            }
        });
        findings.collect()
    }

    fn entry(&mut self, note: &Note, message: String, seen: impl FnOnce() -> Option<Seen>) -> &mut Entry {
        let unevaluated = matches!(note.text, Text::Unevaluated(_));
        let new = || Entry {
            nodes: Vec::new(),
            location: note.location.clone(),
            until: note.until,
            seen: seen(),
            unevaluated,
        };
        let entry = self.entries.entry((note.effect, note.clause, message)).or_insert_with(new);
        entry.until = entry.until.map(|until| note.until.map_or(until, |other| other.min(until)));
        entry
    }
}

/// A message that cannot be evaluated never changes what the rule decided.
fn message(rule: &Rule, scene: &EvalContext<'_>) -> String {
    let fixed = || match &rule.message {
        Some(message) => message.trim().to_owned(),
        None => format!("Requires `{}`.", one_line(rule.require.source())),
    };
    match scene.cx.program.message_expression(rule).map(|expression| expression.text(&scene.bindings(rule.clause))) {
        Some(Ok(message)) if !message.trim().is_empty() => message.trim().to_owned(),
        Some(Err(failure)) if !rule.built_in => format!("{} (Its messageExpression failed: {failure})", fixed()),
        _ => fixed(),
    }
}

/// Without this, the advice to add a waiver would puzzle someone who has added one.
fn ended_waiver(rule: &Rule, scene: &EvalContext<'_>) -> String {
    let waivers = scene.cx.program[rule.clause].waivers.iter();
    let for_this_target =
        waivers.filter(|waiver| scene.step.is_some_and(|step| waiver.covers(&step.target, Time::MIN_UTC)));
    let ended = for_this_target.filter_map(|waiver| waiver.until).max();
    ended.map_or(String::new(), |until| {
        format!(" Its waiver ends at {}, before this step can start.", format_time(until))
    })
}

/// The way out of a clause that a waiver lifts. It continues a sentence.
pub(super) fn add_a_waiver(program: &Program, clause: ClauseId) -> String {
    match program[clause].policy.map(|policy| &program.parts.policies[policy]).filter(|policy| !policy.waivable) {
        Some(policy) => format!("add a waiver to UpgradePolicy {}, which takes none from other policies", policy.name),
        None => "add a waiver".to_owned(),
    }
}

/// The first few, and how many more there are.
pub(super) fn some_of(all: impl ExactSizeIterator<Item = String>) -> String {
    const NAMED: usize = 5;
    let more = all.len().checked_sub(NAMED).filter(|&more| more > 0).map(|more| format!("{more} more"));
    all.take(NAMED).chain(more).collect::<Vec<_>>().join(", ")
}

pub(super) fn one_line(source: &str) -> String {
    source.lines().map(str::trim).collect::<Vec<_>>().join(" ").trim().to_owned()
}
