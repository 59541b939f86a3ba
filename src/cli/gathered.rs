//! Facts as a command gets them, from a file or a cluster.

use std::collections::HashMap;
use std::sync::Arc;

use super::stop::Stop;
use crate::api::{ClusterFacts, Declared, Diagnostic, Documents, Fact, GROUP, TUPPR_GROUP, UnreadKey, closest};
use crate::load::FactsFile;
use crate::report::FactsSummary;
use crate::report::words::fold;

pub struct Gathered {
    pub facts: ClusterFacts,
    /// Where they came from: a file's name, or the cluster's.
    pub source: String,
    /// What a reader should know about how they were collected.
    pub notes: Vec<String>,
    pub origin: FactsOrigin,
}

pub enum FactsOrigin {
    Live,
    File,
    /// A talconfig.yaml or topf.yaml.
    MachineConfig(Declared),
}

pub enum GatherError {
    /// A bad file or argument: exit 2.
    Invalid(Vec<Diagnostic>),
    /// The Nodes or the UpgradeRuns could not be read, so nothing is known: exit 3.
    Unreachable { source: String, cause: String },
}

impl Gathered {
    pub fn summary(&self) -> FactsSummary {
        let Self { facts, source, notes, .. } = self;
        let (source, notes) = (source.clone(), notes.clone());
        FactsSummary { source, observed_at: facts.observed_at, node_count: facts.nodes.len(), notes }
    }

    /// A machine config's versions are those that the pull request wants. What runs is what the base wanted.
    pub fn take_versions_from(&mut self, base: Option<&Result<FactsFile, Vec<Diagnostic>>>) {
        let FactsOrigin::MachineConfig(_) = self.origin else { return };
        let nodes = self.facts.nodes.iter_mut().map(Arc::make_mut);
        let note = match base {
            None => "The nodes are taken to run this file's versions, since no --base-ref has a copy of it.",
            Some(Ok(base)) => {
                let by_name: HashMap<_, _> = base.facts.nodes.iter().map(|node| (&node.name, node)).collect();
                let oldest = base.facts.nodes.iter().min_by_key(|node| node.talos.known());
                for node in nodes {
                    if let Some(before) = by_name.get(&node.name).copied().or(oldest) {
                        (node.talos, node.kubelet) = (before.talos.clone(), before.kubelet.clone());
                    }
                }
                "The nodes are taken to run the versions of the base's copy."
            }
            Some(Err(errors)) => {
                let first = errors.first().map_or("", |error| &error.message);
                let unknown = Fact::unknown(format_args!("the base's copy of {} cannot be read: {first}", self.source));
                return nodes.for_each(|node| (node.talos, node.kubelet) = (unknown.clone(), unknown.clone()));
            }
        };
        self.notes.push(note.to_owned());
    }
}

impl From<FactsFile> for Gathered {
    fn from(FactsFile { name, facts, declared, mut notes }: FactsFile) -> Self {
        notes.extend(doubtful_roles(&facts).into_iter().chain(misspelt_annotation(&facts)));
        Self { facts, source: name, notes, origin: declared.map_or(FactsOrigin::File, FactsOrigin::MachineConfig) }
    }
}

impl FactsOrigin {
    /// To a selector or a rule, a label that is left out is one that the node does not have.
    pub fn unread_by(&self, documents: &Documents) -> Vec<Diagnostic> {
        let Self::MachineConfig(declared) = self else { return Vec::new() };
        let error = |UnreadKey { key, cause, location }: &UnreadKey| {
            let error = Diagnostic::error(format!("the plan may depend on `{key}`, whose value is not known: {cause}"));
            error
                .at(location.clone())
                .help("write it out, give its variable in `vars` or with --var, or use `talgate snapshot`")
        };
        declared.unread.iter().filter(|it| documents.may_read(&it.key)).map(error).collect()
    }
}

/// In a file that is written by hand, `role` is easily forgotten, and a control plane then loses its safeguards.
fn doubtful_roles(facts: &ClusterFacts) -> Option<String> {
    let workers = facts.nodes.iter().filter(|node| !node.is_control_plane());
    let names =
        fold(workers.filter(|node| !node.api_server.is_absent() || !node.etcd.is_absent()).map(|node| &node.name), 3);
    (!names.is_empty()).then(|| {
        format!(
            "Planned as workers despite `apiServer` or `etcd`: {names}. A control plane needs `role: ControlPlane`."
        )
    })
}

/// A node whose pin is misspelt would be moved.
pub fn misspelt_annotation(facts: &ClusterFacts) -> Option<String> {
    const READ: [&str; 3] = ["version", "factory-url", "schematic"];
    facts.nodes.iter().find_map(|node| {
        node.annotations.keys().find_map(|key| {
            let Some((GROUP | TUPPR_GROUP, name)) = key.split_once('/') else { return None };
            let meant = closest(name, READ).filter(|_| !READ.contains(&name))?;
            Some(format!("The annotation `{key}` on {} has no effect. Did you mean `{GROUP}/{meant}`?", node.name))
        })
    })
}

impl From<GatherError> for Stop {
    fn from(error: GatherError) -> Self {
        match error {
            GatherError::Invalid(errors) => Self::Invalid(errors),
            GatherError::Unreachable { source, cause } => {
                Self::Unknown(Diagnostic::error(format!("{source}: {cause}")))
            }
        }
    }
}
