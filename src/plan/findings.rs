//! Gathers what rules say into one finding for each rule, effect and message.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::context::EvalContext;
use super::note::{Note, NoteText, one_line};
use super::{Effect, Finding};
use crate::api::time::{Time, format_time};
use crate::api::{Location, Seen};
use crate::facts::{Cluster, NodeId};
use crate::policy::cel::InputFingerprint;
use crate::policy::{ClauseId, Program, Rule};

#[derive(Default)]
pub(super) struct Findings {
    /// By effect and clause, and then by message.
    entries: HashMap<(Effect, ClauseId), BTreeMap<Arc<str>, Gathered>>,
    /// The messages of rules, by the rule's place and by what the message reads. Wording one takes long.
    worded: BTreeMap<(usize, InputFingerprint), String>,
}

struct Gathered {
    nodes: Vec<NodeId>,
    location: Option<Location>,
    until: Option<Time>,
    seen: Option<Seen>,
    unevaluated: bool,
}

impl Findings {
    /// Adds a note that has its own text.
    pub fn add(&mut self, note: &Note, nodes: impl IntoIterator<Item = NodeId>) {
        if let NoteText::Plain(message) | NoteText::Waived(message) | NoteText::Unevaluated(message) = &note.text {
            self.entry(note, message, || None).nodes.extend(nodes);
        }
    }

    /// Adds any note about the evaluated step.
    pub fn report(&mut self, note: &Note, eval: &EvalContext<'_>) {
        if let (NoteText::Plain(message), Some(values)) = (&note.text, &note.seen) {
            let seen = || Some(Seen { node: eval.cluster.node(eval.node).name.clone(), values: (**values).clone() });
            return self.entry(note, message, seen).nodes.push(eval.node);
        }
        let NoteText::FailedRule(index) = note.text else { return self.add(note, [eval.node]) };
        let (rule, eval) = (&eval.cx.program.parts.rules[index], &eval.at(note.said_at));
        // The message of a built-in rule already says what it saw.
        let seen = || {
            let values = (!rule.built_in).then(|| rule.require.seen(&eval.bindings(rule.clause)))?;
            let node = eval.cluster.node(eval.node).name.clone();
            (!values.is_empty()).then(|| Seen { node, values: values.into_iter().collect() })
        };
        let inputs = eval.cx.program.message_expression(rule).map_or(Some(InputFingerprint::default()), |it| {
            it.reads().is_settled().then(|| InputFingerprint::read_by(it, &eval.bindings(rule.clause)))
        });
        let message = match inputs {
            Some(inputs) => self.worded.entry((index, inputs)).or_insert_with(|| message(rule, eval)).clone(),
            None => message(rule, eval),
        };
        self.entry(note, &(message + &untimely_waiver(rule, eval)).into(), seen).nodes.push(eval.node);
    }

    pub fn absorb(&mut self, other: Self) {
        for (key, by_message) in other.entries {
            let own = self.entries.entry(key).or_default();
            for (message, entry) in by_message {
                match own.get_mut(&message) {
                    Some(known) => known.nodes.extend(entry.nodes),
                    None => drop(own.insert(message, entry)),
                }
            }
        }
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.entries.keys().any(|key| key.0 == effect)
    }

    pub fn list(&self, program: &Program, cluster: &Cluster) -> Vec<Finding> {
        // Upgrades of the two kinds can share an id, so clauses are not yet one to a finding.
        let mut by_id: BTreeMap<_, (ClauseId, &Gathered, Vec<NodeId>)> = BTreeMap::new();
        for (&(effect, clause), by_message) in BTreeMap::from_iter(&self.entries) {
            for (message, entry) in by_message {
                let key = (effect, &program[clause].id, message);
                by_id.entry(key).or_insert((clause, entry, Vec::new())).2.extend(&entry.nodes);
            }
        }
        let mut positions = BTreeMap::new();
        let findings = by_id.into_iter().map(|((effect, rule, message), (clause, entry, nodes))| {
            let source = match &entry.location {
                Some(location) => location.position(),
                None => positions.entry(clause).or_insert_with(|| program[clause].location.position()).clone(),
            };
            Finding {
                rule: rule.clone(),
                effect,
                nodes: each_once(nodes, cluster.nodes().len())
                    .into_iter()
                    .map(|id| cluster.node(id).name.clone())
                    .collect(),
                message: message.to_string(),
                source,
                until: entry.until,
                seen: entry.seen.clone(),
                unevaluated: entry.unevaluated,
            }
        });
        findings.collect()
    }

    fn entry(&mut self, note: &Note, message: &Arc<str>, seen: impl FnOnce() -> Option<Seen>) -> &mut Gathered {
        let unevaluated = matches!(note.text, NoteText::Unevaluated(_));
        let new = || Gathered {
            nodes: Vec::new(),
            location: note.location.clone(),
            until: note.until,
            seen: seen(),
            unevaluated,
        };
        let by_message = self.entries.entry((note.effect, note.clause)).or_default();
        // Thousands of steps often share one note.
        let entry = match by_message.keys().next().is_some_and(|first| Arc::ptr_eq(first, message)) {
            true => by_message.values_mut().next().expect("it has a first"),
            false => by_message.entry(message.clone()).or_insert_with(new),
        };
        entry.until = entry.until.map(|until| note.until.map_or(until, |other| other.min(until)));
        entry
    }
}

/// In order. Where they are many of `all`, marking them is quicker than sorting.
fn each_once(mut nodes: Vec<NodeId>, all: usize) -> Vec<NodeId> {
    if nodes.len() * 8 < all {
        nodes.sort_unstable();
        nodes.dedup();
        return nodes;
    }
    let mut is_named = vec![false; all];
    nodes.drain(..).for_each(|node| is_named[node] = true);
    nodes.extend((0..all).filter(|&node| is_named[node]));
    nodes
}

/// The note with its final text, for one that is reported where its step is not at hand.
pub(super) fn worded(note: Note, eval: &EvalContext<'_>) -> Note {
    let NoteText::FailedRule(index) = note.text else { return note };
    let rule = &eval.cx.program.parts.rules[index];
    let seen = if rule.built_in { Vec::new() } else { rule.require.seen(&eval.bindings(rule.clause)) };
    Note { text: NoteText::plain(message(rule, eval) + &untimely_waiver(rule, eval)), ..note }.saw(seen)
}

/// A message that cannot be evaluated never changes what the rule decided.
fn message(rule: &Rule, eval: &EvalContext<'_>) -> String {
    let fixed = || match &rule.message {
        Some(message) => message.trim().to_owned(),
        None => format!("Requires `{}`.", one_line(rule.require.source())),
    };
    match eval.cx.program.message_expression(rule).map(|expression| expression.text(&eval.bindings(rule.clause))) {
        Some(Ok(message)) if !message.trim().is_empty() => message.trim().to_owned(),
        Some(Err(failure)) if !rule.built_in => format!("{} (Its messageExpression failed: {failure})", fixed()),
        _ => fixed(),
    }
}

/// Without this, the advice to add a waiver would puzzle someone who has added one.
fn untimely_waiver(rule: &Rule, eval: &EvalContext<'_>) -> String {
    let (clause, Some(step)) = (&eval.cx.program[rule.clause], eval.step) else { return String::new() };
    if let Some(from) = clause.waived_from(&step.target, eval.now).filter(|&from| from > eval.now) {
        let until = clause.waiver(&step.target, from).and_then(|waiver| waiver.until);
        let end = until.map_or(String::new(), |until| format!(", and ends at {}", format_time(until)));
        return format!(" Its waiver begins at {}{end}.", format_time(from));
    }
    let ended =
        clause.waivers.iter().filter(|waiver| waiver.is_for(&step.target)).filter_map(|waiver| waiver.until).max();
    ended.map_or(String::new(), |until| {
        format!(" Its waiver ends at {}, before this step can start.", format_time(until))
    })
}
