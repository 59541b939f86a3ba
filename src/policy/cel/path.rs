//! A way from a variable to a fact, such as `node.labels["rack"]`.

use std::fmt;

use super::schema;
use super::types::RecordField;
use crate::api::StepKind;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Node,
    Step,
    Nodes,
    Cluster,
    Now,
    Resource(String),
    Query(String),
    Object,
    Status,
}

impl fmt::Display for Root {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Node => "node",
            Self::Step => "step",
            Self::Nodes => "nodes",
            Self::Cluster => "cluster",
            Self::Now => "now",
            Self::Object => "object",
            Self::Status => "status",
            Self::Query(name) => return write!(f, "queries.{name}"),
            Self::Resource(name) => return write!(f, "resources.{name}"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    pub root: Root,
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Field(&'static RecordField),
    Key(String),
}

impl Path {
    /// Whether it starts at `node` or `step`.
    pub fn is_own(&self) -> bool {
        matches!(self.root, Root::Node | Root::Step)
    }

    /// Whether it leads to the same value after time has passed, and other nodes have taken steps of this kind.
    pub fn outlasts(&self, kind: StepKind) -> bool {
        let changed = match kind {
            StepKind::Talos => "talos",
            StepKind::ControlPlane => "apiServer",
            StepKind::Kubelet => "kubelet",
        };
        match (&self.root, self.segments.first()) {
            (Root::Cluster, Some(Segment::Field(field))) => {
                matches!(field.name, "size" | "talos" | "apiServer" | "kubelet") && field.name != changed
            }
            (root, _) => !matches!(root, Root::Nodes | Root::Cluster | Root::Now),
        }
    }

    /// Whether it leads to a fact of the node that no planned step changes, not even its own.
    pub fn is_fixed(&self) -> bool {
        let is_fixed = |name| matches!(name, "name" | "role" | "zone" | "labels" | "annotations" | "arch" | "platform");
        self.root == Root::Node && matches!(self.segments.first(), Some(Segment::Field(field)) if is_fixed(field.name))
    }

    /// The first segments only, and never a part of a version: people want to see the whole.
    pub fn shortened(&self, segments: usize) -> Self {
        let is_part = |segment: &Segment| matches!(segment, Segment::Field(field) if field.fact.starts_with(schema::VERSION.name));
        Self {
            root: self.root.clone(),
            segments: self.segments[..segments].iter().filter(|segment| !is_part(segment)).cloned().collect(),
        }
    }
}

impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.root)?;
        self.segments.iter().try_for_each(|segment| match segment {
            Segment::Field(field) => write!(f, ".{}", field.name),
            Segment::Key(key) => write!(f, "[{key:?}]"),
        })
    }
}
