//! A checked expression: what the checker gives, and what everything else works from.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use cel::common::ast::LiteralValue;
use chrono::TimeDelta;
use chrono_tz::Tz;

use super::Variable;
use super::patterns::Pattern;
use super::range::VersionRange;
use super::schema::Field;
use super::signatures::Signature;
use super::types::Type;
use crate::api::Version;
use crate::api::time::Time;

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
    Variable(Arc<Variable>),
    /// A macro's variable, by its place among those in scope.
    Local(usize),
    /// A field that the checker has resolved. Its owner is the one argument.
    Field(&'static Field, Access),
    /// A key, an index, or a field of a dynamic or optional value.
    Index(Access),
    And,
    Or,
    Not,
    Conditional,
    Compare(Relation),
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

#[derive(Clone, Debug, PartialEq)]
pub enum Root {
    Node,
    Step,
    Nodes,
    Cluster,
    Now,
    Resource(String),
    Object,
    Status,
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
pub enum Relation {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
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
            Op::Variable(variable) => 2 + variable.expression.as_ref().map_or(0, |expression| expression.term.depth),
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
                variable.expression.as_ref().map_or(fixed, |it| Self { local: false, ..it.term.uses })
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

impl Relation {
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }

    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::Unequal)
    }

    pub fn symbol(self) -> &'static str {
        ["==", "!=", "<", "<=", ">", ">="][self as usize]
    }

    pub fn parse(symbol: &str) -> Option<Self> {
        [Self::Equal, Self::Unequal, Self::Less, Self::AtMost, Self::Greater, Self::AtLeast]
            .into_iter()
            .find(|relation| relation.symbol() == symbol)
    }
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
            Self::Resource(name) => return write!(f, "resources.{name}"),
        })
    }
}
