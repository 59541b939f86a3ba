//! A checked expression: what the checker gives, and what everything else works from.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cel::IdedExpr;
use cel::common::ast::LiteralValue;
use chrono::TimeDelta;
use chrono_tz::Tz;

use super::compare_op::CompareOp;
use super::path::{Path, Root};
use super::patterns::Pattern;
use super::range::VersionRange;
use super::signatures::Signature;
use super::types::{RecordField, Type};
use crate::api::Version;
use crate::api::time::Time;

/// The whole of an expression, or of a policy's variable.
#[derive(Debug)]
pub struct CheckedExpr {
    pub source: String,
    pub term: Term,
    /// Made on first use, since the fast evaluator needs none.
    pub plain: OnceLock<PlainProgram>,
    /// The facts that it reads, through variables too.
    pub paths: Vec<Path>,
}

/// `vars.<name>`.
#[derive(Debug)]
pub struct PolicyVariable {
    pub name: String,
    /// Its position in the scope.
    pub number: usize,
    /// None if it does not compile.
    pub definition: Option<CheckedExpr>,
}

/// A term, rewritten for the `cel` crate's evaluator. `plain` makes and runs it.
#[derive(Debug)]
pub struct PlainProgram {
    pub tree: IdedExpr,
    /// What `@host[i]` stands for.
    pub slots: Vec<Op>,
}

#[derive(Debug)]
pub struct Term {
    pub op: Op,
    pub args: Vec<Term>,
    pub ty: Type,
    pub bytes: Range<usize>,
    /// The number of terms in it, itself included.
    pub size: usize,
    /// How deep it nests, through variables too.
    pub depth: usize,
    pub uses: Uses,
}

/// What a term reads, through variables too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Uses {
    /// `node` or `step`.
    pub own: bool,
    /// `nodes` or `cluster`.
    pub others: bool,
    pub now: bool,
    /// What no step changes: resources, the catalog, a health check's object.
    pub fixed: bool,
    /// The variable of a macro, in it or around it.
    pub local: bool,
}

#[derive(Clone, Debug)]
pub enum Op {
    Literal(Literal),
    TypeName(String),
    Root(Root),
    Variable(Arc<PolicyVariable>),
    /// A macro's variable, by its place among those in scope.
    Local(usize),
    /// A field that the checker has resolved. Its owner is the one argument.
    Field(&'static RecordField, Access),
    /// A key, an index, or a field of a dynamic or optional value.
    Index(Access),
    And,
    Or,
    Not,
    Conditional,
    Compare(CompareOp),
    In,
    Call(&'static Signature),
    /// Which items are written with `?`.
    List(Vec<usize>),
    /// The arguments are keys and values in turn. Says which entries are written with `?`.
    Map(Vec<bool>),
    /// The first argument is what it ranges over or binds. The others see its variables.
    Macro(Macro),
    /// Stands for a mistake, so it is never evaluated.
    Invalid,
}

#[derive(Clone, Debug)]
pub enum Literal {
    Plain(LiteralValue),
    Version(Version),
    Time(Time),
    Duration(TimeDelta),
    Regex(Arc<Pattern>),
    Range(Arc<VersionRange>),
    Zone(Tz),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// `a.b`
    Get,
    /// `a.?b`
    Try,
    /// `has(a.b)`
    Has,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Macro {
    pub kind: MacroKind,
    /// The number of its first variable.
    pub local: usize,
    /// Whether it has a variable for the key or index, and one for the value.
    pub pairs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MacroKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    /// An optional condition, then the item.
    Map,
    /// An optional condition, then the value.
    TransformMap,
    SortBy,
    Bind,
    OptMap,
    OptFlatMap,
}

impl Term {
    pub fn new(op: Op, args: Vec<Term>, ty: Type, bytes: Range<usize>) -> Self {
        // Macros and variables take several levels of the evaluator's stack.
        let own_depth = match &op {
            Op::Variable(variable) => 2 + variable.definition.as_ref().map_or(0, |expression| expression.term.depth),
            Op::Macro(..) => 3,
            _ => 1,
        };
        let depth = own_depth + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        // A variable can double a type at each mention.
        let ty = if ty.size() > 32 { Type::Dyn } else { ty };
        let uses = args.iter().fold(Uses::of(&op), |uses, arg| uses.and(arg.uses));
        Self { size: 1 + args.iter().map(|arg| arg.size).sum::<usize>(), depth, uses, op, args, ty, bytes }
    }

    pub fn invalid(bytes: Range<usize>) -> Self {
        Self::new(Op::Invalid, Vec::new(), Type::Dyn, bytes)
    }

    pub fn literal_text(&self) -> Option<&str> {
        match &self.op {
            Op::Literal(Literal::Plain(LiteralValue::String(text))) => Some(text.inner()),
            _ => None,
        }
    }

    pub fn literal_int(&self) -> Option<i64> {
        match &self.op {
            Op::Literal(Literal::Plain(LiteralValue::Int(number))) => Some(*number.inner()),
            _ => None,
        }
    }

    pub fn function(&self) -> Option<&'static str> {
        match self.op {
            Op::Call(signature) => Some(signature.name),
            _ => None,
        }
    }

    /// Whether it reads anything but literals.
    pub fn reads_facts(&self) -> bool {
        Uses { local: false, ..self.uses } != Uses::default()
    }
}

impl Uses {
    fn of(op: &Op) -> Self {
        let none = Self::default();
        let fixed = Self { fixed: true, ..none };
        match op {
            Op::Root(Root::Node | Root::Step) => Self { own: true, ..none },
            Op::Root(Root::Nodes | Root::Cluster) => Self { others: true, ..none },
            Op::Root(Root::Now) => Self { now: true, ..none },
            Op::Root(_) | Op::Invalid => fixed,
            Op::Call(signature) if signature.name.starts_with("catalog.") => fixed,
            Op::Local(_) => Self { local: true, ..none },
            Op::Variable(variable) => {
                variable.definition.as_ref().map_or(fixed, |it| Self { local: false, ..it.term.uses })
            }
            _ => none,
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            own: self.own || other.own,
            others: self.others || other.others,
            now: self.now || other.now,
            fixed: self.fixed || other.fixed,
            local: self.local || other.local,
        }
    }

    /// Whether the value stays the same for as long as a step waits.
    pub fn is_settled(self) -> bool {
        !self.others && !self.now
    }
}
