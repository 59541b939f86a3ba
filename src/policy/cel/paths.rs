//! The facts that an expression reads, as paths such as `node.labels["rack"]`.

use std::collections::BTreeSet;

use super::Reads;
use super::datum::{Datum, Gap, Reading, World, fingerprint};
use super::schema::{self, Field};
use super::term::{Access, Op, Root, Term};
use super::types::Type;
use crate::api::StepKind;

#[derive(Clone, Debug)]
pub struct Path {
    pub root: Root,
    hops: Vec<Hop>,
}

#[derive(Clone, Debug)]
enum Hop {
    Field(&'static Field),
    Key(String),
}

/// In the order in which they are first written, through variables too.
pub fn paths(term: &Term) -> Vec<Path> {
    let mut found = Vec::new();
    collect(term, &mut found);
    let mut names = BTreeSet::new();
    found.retain(|path| names.insert(path.to_string()));
    found
}

fn collect(term: &Term, found: &mut Vec<Path>) {
    match (path(term), &term.op) {
        (Some(path), _) => found.push(path),
        (None, Op::Variable(variable)) => found.extend(variable.expression.iter().flat_map(|e| e.paths.clone())),
        (None, _) => term.args.iter().for_each(|arg| collect(arg, found)),
    }
}

/// The path whose value decides the term's, if there is one.
pub fn path(term: &Term) -> Option<Path> {
    let (owner, hop) = match (&term.op, term.args.as_slice()) {
        (Op::Root(root), _) => return Some(Path { root: root.clone(), hops: Vec::new() }),
        (Op::Field(field, _), [owner]) => (owner, Hop::Field(field)),
        (Op::Index(_), [owner, key]) => (owner, Hop::Key(key.literal_text()?.to_owned())),
        (Op::In, [key, owner]) if matches!(owner.ty, Type::Map(..)) => {
            (owner, Hop::Key(key.literal_text()?.to_owned()))
        }
        _ => return None,
    };
    let is_fact = matches!(owner.op, Op::Root(_) | Op::Field(_, Access::Get) | Op::Index(Access::Get));
    let mut path = path(owner).filter(|_| is_fact && !matches!(owner.ty, Type::Optional(_)))?;
    path.hops.push(hop);
    Some(path)
}

pub fn reads(paths: &[Path]) -> Reads {
    let is_changed_by_steps =
        |path: &Path| path.root != Root::Now && !StepKind::ALL.iter().all(|&it| path.outlasts(it));
    Reads {
        now: paths.iter().any(|path| path.root == Root::Now),
        other_nodes: paths.iter().any(is_changed_by_steps),
        resources: paths.iter().any(|path| matches!(path.root, Root::Resource(_))),
        beyond_node: paths.iter().any(|path| path.root != Root::Node),
    }
}

impl Path {
    /// Whether it starts at `node` or `step`.
    pub fn is_own(&self) -> bool {
        matches!(self.root, Root::Node | Root::Step)
    }

    /// Whether it leads to the same value after time has passed, and other nodes have taken steps of this kind.
    pub fn outlasts(&self, kind: StepKind) -> bool {
        match (&self.root, self.hops.first()) {
            (Root::Cluster, Some(Hop::Field(field))) => match field.name {
                "size" => true,
                "talos" => kind != StepKind::Talos,
                "apiServer" => kind != StepKind::ControlPlane,
                "kubelet" => kind != StepKind::Kubelet,
                _ => false,
            },
            (root, _) => !matches!(root, Root::Nodes | Root::Cluster | Root::Now),
        }
    }

    /// Follows the path as far as it leads. Gives the number of hops taken, and what it met last.
    pub fn follow<'a>(&self, world: World<'a>) -> (usize, Reading<'a>) {
        let mut reading = world.read(&self.root);
        let mut taken = 0;
        for hop in &self.hops {
            reading = match (hop, &reading) {
                (Hop::Field(field), Ok(owner)) => (field.read)(*owner),
                (Hop::Key(key), Ok(owner @ (Datum::Labels(_) | Datum::Object(_)))) => {
                    owner.entry(key).ok_or(Gap::Missing)
                }
                _ => break,
            };
            taken += 1;
        }
        (taken, reading)
    }

    /// Appends bytes that stand for what it leads to.
    pub fn fingerprint(&self, world: World<'_>, bytes: &mut Vec<u8>) {
        Self::fingerprint_end(&self.follow(world), bytes);
    }

    /// The same for what `follow` has given.
    pub fn fingerprint_end((hops, reading): &(usize, Reading<'_>), bytes: &mut Vec<u8>) {
        bytes.push(*hops as u8);
        fingerprint(reading, bytes);
    }

    /// The first hops only, and never a part of a version: people want to see the whole.
    pub fn shortened(&self, hops: usize) -> Self {
        let is_part = |hop: &Hop| matches!(hop, Hop::Field(field) if field.fact.starts_with(schema::VERSION.name));
        Self { root: self.root.clone(), hops: self.hops[..hops].iter().filter(|hop| !is_part(hop)).cloned().collect() }
    }
}

impl std::fmt::Display for Path {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.root)?;
        self.hops.iter().try_for_each(|hop| match hop {
            Hop::Field(field) => write!(f, ".{}", field.name),
            Hop::Key(key) => write!(f, "[{key:?}]"),
        })
    }
}
