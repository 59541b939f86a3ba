//! CEL: checking, compiling and evaluating expressions over the facts.
//!
//! `check` turns source into a typed `Term`. `plain` rewrites that for the `cel` crate's evaluator, and `fast` is a
//! shortcut for the common cases. Both read the facts through the tables in `schema`.

mod batch;
mod check;
mod datum;
mod explain;
mod fast;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod lint;
mod meter;
mod partial;
mod paths;
mod patterns;
mod pins;
mod plain;
mod range;
mod schema;
mod signatures;
mod syntax;
mod term;
#[cfg(test)]
mod tests;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use chrono::TimeDelta;
use serde_json::Value;

pub use self::batch::{Question, test_all};
use self::datum::World;
pub use self::meter::Meter;
use self::paths::Path;
pub use self::pins::Pin;
use self::plain::{Finish, Program};
pub use self::syntax::children;
use self::term::Term;
use crate::api::time::Time;
use crate::api::{Fact, Node, StepKind, Version};
use crate::facts::{Catalog, Cluster, Objects, Step};

/// In bytes.
const MAX_LENGTH: usize = 16 * 1024;
const MAX_DEPTH: usize = 64;
/// Of one evaluation. A unit is about one operator.
const COST_LIMIT: usize = 10_000_000;
/// What plain evaluation takes to start, in those units.
const PLAIN_OVERHEAD: usize = 20;
const BYTES_PER_UNIT: usize = 8;

/// The field that an expression stands in, which decides what it may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A Wait or Warn rule, a policy's variable, or `talgate eval`: everything.
    Timed,
    /// A Deny or Skip rule: no `now`.
    Decisive,
    /// A window, freeze, stage or order key: no `now`.
    Schedule,
    /// A budget: neither `now` nor `step`.
    Budget,
    /// Only `object` and `status`.
    HealthCheck,
}

/// What an expression must give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Bool,
    Text,
    /// Something to sort or group by.
    Key,
    Any,
}

/// What a policy adds to the environment.
#[derive(Debug, Default)]
pub struct Scope {
    resources: BTreeSet<String>,
    variables: Vec<Arc<Variable>>,
    patterns: patterns::Patterns,
}

#[derive(Debug)]
struct Variable {
    name: String,
    /// Its place in the scope.
    number: usize,
    /// None if it does not compile.
    expression: Option<Expression>,
}

impl Scope {
    /// An empty one for another document. They share the limit on compiling patterns.
    pub fn sibling(&self) -> Self {
        Self { patterns: self.patterns.sibling(), ..Self::default() }
    }

    pub fn declare_resource(&mut self, name: &str) {
        self.resources.insert(name.to_owned());
    }

    /// Compiles `vars.<name>`. The name is declared even if that fails, so that one mistake is reported once.
    pub fn declare_variable(&mut self, name: &str, source: &str) -> Result<(), Vec<Problem>> {
        let (expression, outcome) = match self.compile(source, Place::Timed, Expect::Any) {
            Ok(expression) => (Some(expression), Ok(())),
            Err(problems) => (None, Err(problems)),
        };
        self.variables.push(Arc::new(Variable { name: name.to_owned(), number: self.variables.len(), expression }));
        outcome
    }

    pub fn compile(&self, source: &str, place: Place, expect: Expect) -> Result<Expression, Vec<Problem>> {
        let term = check::check(source, self, place, expect)?;
        let paths = paths::paths(&term);
        Ok(Expression {
            source: source.to_owned(),
            program: Program::new(&term, source),
            reads: paths::reads(&paths),
            paths,
            warnings: lint::warnings(&term),
            constant: OnceLock::new(),
            term,
        })
    }

    fn variable(&self, name: &str) -> Option<&Arc<Variable>> {
        self.variables.iter().rfind(|variable| variable.name == name)
    }
}

/// A mistake at some bytes of an expression.
#[derive(Clone, Debug)]
pub struct Problem {
    pub bytes: Range<usize>,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    fn new(bytes: Range<usize>, message: impl Into<String>) -> Self {
        Self { bytes, message: message.into(), help: None }
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// What an expression reads, through its variables too.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reads {
    pub now: bool,
    /// `nodes`, or a part of `cluster` that steps change.
    pub other_nodes: bool,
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

/// The values of the variables. `Place` makes sure that an expression reads none that is left out.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    pub cluster: &'a Cluster,
    pub catalog: &'a Catalog,
    pub resources: &'a BTreeMap<String, Fact<Objects>>,
    pub node: Option<&'a Arc<Node>>,
    pub step: Option<&'a Step>,
    pub now: Option<Time>,
    /// For one who evaluates many expressions, or for many nodes.
    pub meter: Option<&'a Meter>,
}

/// Why an expression has no value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It needs a fact that this source does not have, such as `node.etcd`, and nothing else went wrong.
    Absent {
        fact: String,
    },
    Unknown {
        fact: String,
        cause: String,
    },
    /// The catalog lacks a release; this says what to add.
    Release(String),
    /// A missing key, a wrong type, the cost limit.
    Error(String),
}

/// A value to sort or group by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Bool(bool),
    /// An int, uint or double, as an integer that orders as the number does.
    Number(i128),
    Text(String),
    Version(Version),
    Time(Time),
    Duration(TimeDelta),
}

/// All that some expressions can tell of `node` and `step`. With equal inputs, only the other variables can make their
/// values differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Inputs(Vec<u8>);

impl Inputs {
    pub fn of<'a>(expressions: impl IntoIterator<Item = &'a Expression>, bindings: &Bindings<'_>) -> Self {
        let mut bytes = Vec::new();
        for expression in expressions {
            let world = World::of(bindings);
            // One that is refused fails alike for all.
            match expression.metered(world, || Ok(fast::inputs(&expression.term, world))) {
                Ok(Some(quick)) => bytes.extend([1].into_iter().chain(quick)),
                Ok(None) => bytes.extend([0].into_iter().chain(Self::read_by(expression, bindings).0)),
                Err(_) => bytes.push(2),
            }
        }
        Self(bytes)
    }

    /// The facts themselves, which tell more steps apart, and also decide the wording of a failure.
    pub fn read_by(expression: &Expression, bindings: &Bindings<'_>) -> Self {
        let mut bytes = Vec::new();
        let own = expression.paths.iter().filter(|path| path.is_own());
        own.for_each(|path| path.fingerprint(World::of(bindings), &mut bytes));
        World::of(bindings).count(bytes.len() / BYTES_PER_UNIT);
        Self(bytes)
    }
}

/// One sub-expression and its value, for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub depth: usize,
    pub source: String,
    pub value: Result<String, Failure>,
}

#[derive(Debug)]
pub struct Expression {
    source: String,
    term: Term,
    program: Program,
    paths: Vec<Path>,
    reads: Reads,
    warnings: Vec<Problem>,
    constant: OnceLock<Option<bool>>,
}

impl Expression {
    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn reads(&self) -> Reads {
        self.reads
    }

    /// Whether the value stays the same while time passes, and other nodes take steps of this kind.
    pub fn outlasts(&self, kind: StepKind) -> bool {
        self.paths.iter().all(|path| path.outlasts(kind))
    }

    /// What is legal but probably wrong, such as `getMonth() == 12`.
    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    /// The value, if it is the same bool whatever the facts.
    pub fn constant(&self) -> Option<bool> {
        *self.constant.get_or_init(|| partial::constant(self))
    }

    pub fn test(&self, bindings: &Bindings<'_>) -> Result<bool, Failure> {
        self.test_metered(bindings, &mut 0)
    }

    /// Adds the cost to `spent`.
    pub fn test_metered(&self, bindings: &Bindings<'_>, spent: &mut usize) -> Result<bool, Failure> {
        self.holds(World::of(bindings), spent)
    }

    pub fn text(&self, bindings: &Bindings<'_>) -> Result<String, Failure> {
        self.evaluate(World::of(bindings), plain::text)
    }

    pub fn key(&self, bindings: &Bindings<'_>) -> Result<Key, Failure> {
        self.evaluate(World::of(bindings), plain::key)
    }

    pub fn json(&self, bindings: &Bindings<'_>) -> Result<Value, Failure> {
        self.evaluate(World::of(bindings), plain::json)
    }

    /// Evaluates a health check on one object.
    pub fn test_object(&self, object: &Arc<Value>, meter: &Meter) -> Result<bool, Failure> {
        self.holds(World { bindings: None, object: Some(object), meter: Some(meter) }, &mut 0)
    }

    /// For at least this long, the value stays the same unless the facts change. `TimeDelta::MAX` is for ever.
    pub fn steady_for(&self, bindings: &Bindings<'_>, spent: &mut usize) -> TimeDelta {
        let world = World::of(bindings);
        self.metered(world, || Ok(fast::steady_for(&self.term, world, spent))).unwrap_or_default()
    }

    /// The whole expression, then its parts, depth first. Literals and the insides of macros are left out.
    pub fn explain(&self, bindings: &Bindings<'_>) -> Vec<Part> {
        explain::explain(self, World::of(bindings).aside())
    }

    /// The facts that it reads and their values, such as `node.talos` and `v1.12.2`, for a message.
    pub fn seen(&self, bindings: &Bindings<'_>) -> Vec<(String, String)> {
        explain::seen(self, World::of(bindings))
    }

    /// The same for a health check on one object.
    pub fn seen_in(&self, object: &Arc<Value>) -> Vec<(String, String)> {
        explain::seen(self, World { bindings: None, object: Some(object), meter: None })
    }

    fn holds(&self, world: World<'_>, spent: &mut usize) -> Result<bool, Failure> {
        self.metered(world, || {
            fast::test(&self.term, world, spent).unwrap_or_else(|| {
                let outcome = self.run_plainly(world, plain::boolean);
                *spent += PLAIN_OVERHEAD + plain::last_cost().min(COST_LIMIT);
                outcome
            })
        })
    }

    fn evaluate<T>(&self, world: World<'_>, finish: Finish<T>) -> Result<T, Failure> {
        self.metered(world, || match fast::evaluate(&self.term, world) {
            Some(outcome) => {
                let outcome = plain::convert(outcome?, finish);
                world.count(plain::last_cost().min(COST_LIMIT));
                outcome
            }
            None => self.run_plainly(world, finish),
        })
    }

    fn run_plainly<T>(&self, world: World<'_>, finish: Finish<T>) -> Result<T, Failure> {
        let outcome = self.program.run(world, finish);
        if let Some(meter) = world.meter.filter(|_| plain::last_cost() > COST_LIMIT) {
            meter.note_overrun(self);
        }
        outcome
    }

    #[inline]
    fn metered<T>(&self, world: World<'_>, evaluate: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
        let Some(meter) = world.meter else { return evaluate() };
        meter.refusal(self).map_or_else(|| meter.attribute(self, evaluate), Err)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Absent { fact } => write!(f, "these facts do not have {fact}"),
            Self::Unknown { fact, cause } => write!(f, "{fact} is unknown: {cause}"),
            Self::Release(text) | Self::Error(text) => f.write_str(text),
        }
    }
}
