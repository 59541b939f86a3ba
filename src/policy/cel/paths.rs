//! Finds the facts that an expression reads.

use foldhash::HashSet;

use super::path::{Path, Root, Segment};
use super::term::{Access, Op, Term};
use super::types::Type;
use crate::api::StepKind;

/// In the order in which they are first written, through variables too.
pub fn paths(term: &Term) -> Vec<Path> {
    let mut found = Vec::new();
    collect(term, &mut found);
    let mut seen = HashSet::default();
    let mut is_first = Vec::from_iter(found.iter().map(|path| seen.insert(path))).into_iter();
    drop(seen);
    found.retain(|_| is_first.next() == Some(true));
    found
}

fn collect(term: &Term, found: &mut Vec<Path>) {
    match (path(term), &term.op) {
        (Some(path), _) => found.push(path),
        (None, Op::Variable(variable)) => found.extend(variable.definition.iter().flat_map(|e| e.paths.clone())),
        (None, _) => term.args.iter().for_each(|arg| collect(arg, found)),
    }
}

/// The path whose value decides the term's, if there is one.
pub fn path(term: &Term) -> Option<Path> {
    let (owner, segment) = match (&term.op, term.args.as_slice()) {
        (Op::Root(root), _) => return Some(Path { root: root.clone(), segments: Vec::new() }),
        (Op::Field(field, _), [owner]) => (owner, Segment::Field(field)),
        (Op::Index(_), [owner, key]) => (owner, Segment::Key(key.literal_text()?.to_owned())),
        (Op::In, [key, owner]) if matches!(owner.ty, Type::Map(..)) => {
            (owner, Segment::Key(key.literal_text()?.to_owned()))
        }
        _ => return None,
    };
    let is_fact = matches!(owner.op, Op::Root(_) | Op::Field(_, Access::Get) | Op::Index(Access::Get));
    let mut path = path(owner).filter(|_| is_fact && !matches!(owner.ty, Type::Optional(_)))?;
    path.segments.push(segment);
    Some(path)
}

pub fn reads(paths: &[Path]) -> Reads {
    let is_changed_by_steps =
        |path: &Path| path.root != Root::Now && !StepKind::ALL.iter().all(|&it| path.outlasts(it));
    Reads {
        now: paths.iter().any(|path| path.root == Root::Now),
        other_nodes: paths.iter().any(is_changed_by_steps),
        resources: paths.iter().any(|path| matches!(path.root, Root::Resource(_) | Root::Query(_))),
        beyond_node: paths.iter().any(|path| path.root != Root::Node),
    }
}

/// What an expression reads, through its variables too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reads {
    pub now: bool,
    /// `nodes`, or a part of `cluster` that steps change.
    pub other_nodes: bool,
    /// `resources` or `queries`, which a drain can change.
    pub resources: bool,
    /// Anything but `node`.
    pub beyond_node: bool,
}

impl Reads {
    /// Whether the value stays the same for as long as a step waits.
    pub fn is_settled(self) -> bool {
        !self.now && !self.other_nodes
    }
}

impl std::ops::BitOr for Reads {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            now: self.now | other.now,
            other_nodes: self.other_nodes | other.other_nodes,
            resources: self.resources | other.resources,
            beyond_node: self.beyond_node | other.beyond_node,
        }
    }
}
