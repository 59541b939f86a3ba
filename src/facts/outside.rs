//! Facts that documents ask for from outside the nodes.
//!
//! A new kind is a variant of [`FactRequest`] and one of [`FactAnswer`]. No match on either has a catch-all, so the
//! compiler names the rest: how it is asked once, how the controller keeps it current, and where it is recorded.

use std::sync::Arc;

use serde_json::Value;

use super::queries::{Samples, query_result, record_query};
use super::resources::{Objects, identity, selects};
use crate::api::time::Time;
use crate::api::{ClusterFacts, Collected, Fact, Selection};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FactRequest {
    /// PromQL.
    Query(String),
    Objects(Selection),
}

/// What was asked, and what came of it. A fact that is absent was not asked for after all.
#[derive(Clone, Debug, PartialEq)]
pub enum FactAnswer {
    Query(String, Fact<Samples>),
    Objects(Selection, Fact<Objects>),
    /// The cluster does not serve the kind, in these words.
    NotServed(Selection, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// The answer is no older than this.
    pub seen_at: Time,
    pub answer: FactAnswer,
}

/// The Nodes are at hand anyway, so a selection of them needs no request.
#[derive(Clone, Copy)]
pub struct SeenNodes<'a> {
    /// None if their objects were not kept.
    pub objects: Option<&'a [Arc<Value>]>,
    pub seen_at: Time,
}

pub fn is_of_nodes(selection: &Selection) -> bool {
    selection.api_version == "v1" && selection.kind == "Node"
}

impl SeenNodes<'_> {
    pub fn select(&self, selection: &Selection) -> Observation {
        let takes_all = is_of_nodes(selection) && selection.name.is_none() && selection.label_selector.is_none();
        let selected = |all: &[Arc<Value>]| {
            Fact::Known(all.iter().filter(|it| takes_all || selects(selection, it)).cloned().collect())
        };
        let answer = FactAnswer::Objects(selection.clone(), self.objects.map_or(Fact::Absent, selected));
        Observation { seen_at: self.seen_at, answer }
    }
}

/// Puts the answers where rules read them. Facts that have a time are as old as their oldest answer.
pub fn record_observations(facts: &mut ClusterFacts, observations: Vec<Observation>) {
    facts.collected.get_or_insert_default();
    for Observation { seen_at, answer } in observations {
        facts.observed_at = facts.observed_at.map(|at| at.min(seen_at));
        match answer {
            FactAnswer::Query(promql, found) => {
                query_result(promql, found).into_iter().for_each(|result| record_query(facts, result));
            }
            FactAnswer::Objects(selection, Fact::Known(objects)) => {
                facts.resources.extend(objects);
                record_selection(facts, selection, None, false);
            }
            FactAnswer::Objects(selection, Fact::Unknown(cause)) => {
                record_selection(facts, selection, Some(cause.to_string()), false);
            }
            FactAnswer::Objects(_, Fact::Absent) => {}
            FactAnswer::NotServed(selection, cause) => record_selection(facts, selection, Some(cause), true),
        }
    }
    // Reading a key out of an object takes far longer than comparing it.
    let mut keyed: Vec<_> = facts.resources.iter().map(|object| (key(object), object)).collect();
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    keyed.dedup_by(|a, b| a.0 == b.0);
    facts.resources = keyed.into_iter().map(|(_, object)| object.clone()).collect();
}

fn record_selection(facts: &mut ClusterFacts, selection: Selection, unknown: Option<String>, not_served: bool) {
    let Selection { api_version, kind, namespace, name, label_selector } = selection;
    let collected = Collected { api_version, kind, namespace, name, label_selector, unknown, not_served };
    facts.collected.get_or_insert_default().push(collected);
}

fn key(object: &Value) -> impl Ord {
    (object["apiVersion"].as_str(), object["kind"].as_str(), identity(object))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::facts::select;

    #[test]
    fn each_answer_is_read_back_as_it_was_given() {
        let at = |second| Time::from_timestamp(second, 0).unwrap();
        let pod = Arc::new(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}));
        let answers = [
            (json!({"apiVersion": "v1", "kind": "Pod"}), Fact::Known(vec![pod.clone()])),
            (json!({"apiVersion": "v1", "kind": "Pod", "name": "a"}), Fact::Known(vec![pod])),
            (json!({"apiVersion": "v1", "kind": "Service"}), Fact::unknown("forbidden")),
            (json!({"apiVersion": "v1", "kind": "Node"}), Fact::Absent),
        ];
        let answers = answers
            .map(|(selection, found)| (serde_json::from_value::<Collected>(selection).unwrap().selection(), found));
        let observe = |((selection, found), second)| Observation {
            seen_at: at(second),
            answer: FactAnswer::Objects(selection, found),
        };
        let mut facts = ClusterFacts { observed_at: Some(at(7)), ..ClusterFacts::default() };
        record_observations(&mut facts, answers.clone().into_iter().zip(5..).map(observe).collect());
        for (selection, found) in &answers {
            assert_eq!(select(&facts, selection), *found, "{selection}");
        }
        assert_eq!(facts.observed_at, Some(at(5)));
    }
}
