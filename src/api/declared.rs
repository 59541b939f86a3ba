//! What a `talconfig.yaml` or `topf.yaml` says, beyond the facts that are taken from it.

use super::{Location, Position, StepKind, Version};

#[derive(Clone, Debug, Default)]
pub struct Declared {
    pub versions: Vec<DeclaredVersion>,
    pub schematics: Vec<DeclaredSchematic>,
    /// Labels and annotations that are left out of the facts.
    pub unread: Vec<UnreadKey>,
}

/// One line that gives nodes a version.
#[derive(Clone, Debug)]
pub struct DeclaredVersion {
    /// `Talos` or `Kubelet`.
    pub kind: StepKind,
    pub version: Version,
    pub nodes: Vec<String>,
    pub source: Position,
}

/// The schematic in a node's installer image, or `""`.
#[derive(Clone, Debug)]
pub struct DeclaredSchematic {
    pub node: String,
    pub id: String,
    pub source: Position,
}

/// A label or annotation whose value Git does not hold.
#[derive(Clone, Debug)]
pub struct UnreadKey {
    pub key: String,
    pub cause: String,
    pub location: Location,
}
