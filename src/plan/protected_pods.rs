//! What a dry run can say of protected pods. Only the step itself knows which are there once the node is cordoned.

use std::collections::BTreeMap;

use super::Effect;
use super::note::{Note, some_of};
use crate::api::kubernetes::stays_in_a_drain;
use crate::api::time::format_duration;
use crate::api::{ClusterFacts, Fact};
use crate::facts::{Objects, identity, select};
use crate::policy::{Program, ProtectedPods};

/// For each `protectedPods`, the names of those that the facts have, by node.
#[derive(Default)]
pub(super) struct ProtectedPodsByNode<'a>(Vec<(&'a ProtectedPods, Fact<PodsByNode>)>);

type PodsByNode = BTreeMap<String, Vec<String>>;

impl<'a> ProtectedPodsByNode<'a> {
    pub fn new(program: &'a Program, facts: &ClusterFacts) -> Self {
        Self(program.parts.protected_pods.iter().map(|it| (it, select(facts, &it.pods).map(by_node))).collect())
    }

    /// For a step that drains or reboots this node.
    pub fn notes(&self, node: &str) -> Vec<Note> {
        let notes = self.0.iter().filter_map(|(protected, pods)| {
            let waits = format!("waits up to {} for", format_duration(protected.timeout));
            let Some(pods) = pods.known() else {
                let cause = if let Fact::Unknown(cause) = pods { format!(" ({cause})") } else { String::new() };
                let message =
                    format!("These facts do not have {}{cause}. Each step {waits} them to end.", protected.pods);
                return Some(Note::new(protected.clause, Effect::Deferred, message));
            };
            let names = some_of(pods.get(node)?.iter().cloned());
            let message = format!("The step {waits} protected pods to end, which the times leave out: {names}.");
            Some(Note::new(protected.clause, Effect::Warn, message))
        });
        notes.collect()
    }
}

fn by_node(pods: &Objects) -> BTreeMap<String, Vec<String>> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for pod in pods.iter().filter(|pod| !stays_in_a_drain(pod)) {
        if let (Some(node), (namespace, name)) = (pod["spec"]["nodeName"].as_str(), identity(pod)) {
            let name = Vec::from_iter(namespace.into_iter().chain(name)).join("/");
            by_node.entry(node.to_owned()).or_default().push(name);
        }
    }
    by_node
}
