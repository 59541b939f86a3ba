//! Facts as a command gets them, from a file or a cluster.

use super::stop::Stop;
use crate::api::{ClusterFacts, Diagnostic, GROUP, TUPPR_GROUP, closest};
use crate::report::FactsSummary;

pub struct Gathered {
    pub facts: ClusterFacts,
    /// Where they came from: a file's name, or the cluster's.
    pub source: String,
    /// What a reader should know about how they were collected.
    pub notes: Vec<String>,
}

pub enum GatherError {
    /// A bad file or argument: exit 2.
    Invalid(Vec<Diagnostic>),
    /// The Nodes or the UpgradeRuns could not be read, so nothing is known: exit 3.
    Unreachable { source: String, cause: String },
}

impl Gathered {
    pub fn summary(&self) -> FactsSummary {
        let Self { facts, source, notes } = self;
        let (source, notes) = (source.clone(), notes.clone());
        FactsSummary { source, observed_at: facts.observed_at, node_count: facts.nodes.len(), notes }
    }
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
