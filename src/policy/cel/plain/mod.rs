//! Plain evaluation, by the `cel` crate, of a rewritten expression over our own values. It defines every result.

mod cost;
mod errors;
mod library;
mod lists;
mod operators;
mod output;
mod rewrite;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use cel::common::ast::{Expr, operators::CONDITIONAL};
use cel::common::traits::Indexer;
use cel::common::types::{CelBool, CelInt, CelString, DYN_TYPE, Type};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError, IdedExpr};

pub use self::cost::{last_cost, refusal};
use self::errors::{Outcome, error};
pub use self::output::{boolean, display, json, key, text};
use self::values::{Boxed, value};
use super::datum::{Datum, World};
use super::term::{Op, Term};
use super::{COST_LIMIT, Failure, Meter, PLAIN_OVERHEAD, Variable, children};

/// The one variable of a rewritten expression. Indexing it gives whatever comes from outside.
const HOST: &str = "@host";

#[derive(Debug)]
pub struct Program {
    tree: IdedExpr,
    /// What `@host[i]` stands for.
    slots: Vec<Op>,
}

/// Turns a result into what the caller wants.
pub type Finish<T> = fn(&dyn Val) -> Result<T, Failure>;

/// The values of the policy's variables that have been read so far.
type Memo<'a> = Arc<Mutex<BTreeMap<usize, Result<Boxed<'a>, Failure>>>>;

#[derive(Clone)]
struct Host<'a> {
    slots: &'a [Op],
    world: World<'a>,
    memo: Memo<'a>,
}

impl Program {
    pub fn new(term: &Term, source: &str) -> Self {
        rewrite::rewrite(term, source)
    }

    pub fn run<T>(&self, world: World<'_>, finish: Finish<T>) -> Result<T, Failure> {
        self.run_within(COST_LIMIT, world, finish)
    }

    pub fn run_within<T>(&self, limit: usize, world: World<'_>, finish: Finish<T>) -> Result<T, Failure> {
        if let Some(failure) = world.meter.and_then(Meter::exhaustion) {
            return cost::metered(limit, || Err(failure));
        }
        cost::PATTERNS.set(world.meter.map(|meter| std::mem::take(&mut *meter.patterns())).unwrap_or_default());
        let outcome = cost::metered(limit, || finish(&*self.evaluate(world, Memo::default())?));
        let patterns = cost::PATTERNS.take();
        if let Some(meter) = world.meter {
            *meter.patterns() = patterns;
            meter.add(PLAIN_OVERHEAD + last_cost().min(limit));
        }
        outcome
    }

    fn evaluate<'a>(&'a self, world: World<'a>, memo: Memo<'a>) -> Result<Boxed<'a>, Failure> {
        let mut context = Context::with_env(library::ENV.clone());
        context.add_variable_as_val(HOST, Box::new(Host { slots: &self.slots, world, memo }));
        match resolve(&self.tree, &context) {
            Ok(value) => Ok(value.into_owned()),
            Err(failure) => Err(gravest(&self.tree, &context, failure)),
        }
    }
}

/// Gives a fact in the form that `Program::run` would.
pub fn convert<T>(datum: Datum<'_>, finish: Finish<T>) -> Result<T, Failure> {
    cost::metered(COST_LIMIT, || finish(&*value(datum)))
}

fn resolve<'e, 'v>(tree: &'e IdedExpr, context: &'e Context<'_, 'v>) -> Result<CowVal<'e, 'v>, Failure> {
    cel::Value::resolve_val(tree, context).map_err(errors::decode)
}

/// The crate reports one failed operand, whichever it meets. An absent fact is only deferred, so before one is
/// reported, this looks among the other operands for a real failure.
fn gravest(tree: &IdedExpr, context: &Context<'_, '_>, failure: Failure) -> Failure {
    if !matches!(failure, Failure::Absent { .. }) {
        return failure;
    }
    let among = |trees: Vec<&IdedExpr>| worst(trees.into_iter().filter_map(|tree| failure_of(tree, context)));
    let found = match &tree.expr {
        Expr::Call(call) if call.func_name == CONDITIONAL => {
            let taken = resolve(&call.args[0], context).ok().and_then(|value| value.downcast_ref::<CelBool>().copied());
            failure_of(&call.args[taken.map_or(0, |holds| if *holds.inner() { 1 } else { 2 })], context)
        }
        Expr::Call(_) | Expr::List(_) | Expr::Map(_) => among(children(tree)),
        Expr::Comprehension(each) => match (resolve(&each.accu_init, context), resolve(&each.iter_range, context)) {
            (Ok(start), Ok(range)) => {
                let mut inner = context.new_inner_scope();
                inner.add_variable_as_val(&each.accu_var, start.into_owned());
                let steps = values::items(&*range).unwrap_or_default().into_iter().filter_map(|item| {
                    inner.add_variable_as_val(&each.iter_var, item.clone_as_boxed());
                    failure_of(&each.loop_step, &inner)
                });
                worst(steps).or_else(|| failure_of(&each.result, &inner))
            }
            (Err(failure), _) => Some(gravest(&each.accu_init, context, failure)),
            (_, Err(failure)) => Some(gravest(&each.iter_range, context, failure)),
        },
        _ => None,
    };
    found.unwrap_or(failure)
}

fn failure_of(tree: &IdedExpr, context: &Context<'_, '_>) -> Option<Failure> {
    // Each level evaluates all below it again. Our tree has about two parts for each that was written.
    if let Err(refusal) = cost::charge(size(tree) / 2) {
        return Some(errors::decode(refusal));
    }
    resolve(tree, context).err().map(|failure| gravest(tree, context, failure))
}

fn size(tree: &IdedExpr) -> usize {
    let parts = match &tree.expr {
        Expr::Comprehension(each) => vec![&each.accu_init, &each.iter_range, &each.result],
        _ => children(tree),
    };
    1 + parts.into_iter().map(size).sum::<usize>()
}

/// The first real failure, or else the first absent fact.
fn worst(failures: impl Iterator<Item = Failure>) -> Option<Failure> {
    failures.min_by_key(|failure| matches!(failure, Failure::Absent { .. }))
}

impl<'a> Host<'a> {
    fn slot(&self, op: &'a Op) -> Outcome<Boxed<'a>> {
        match op {
            Op::Literal(literal) => Ok(values::literal(literal)),
            Op::Root(root) => {
                self.world.read(root).map(value).map_err(|gap| errors::encode(gap.failure(&root.to_string())))
            }
            Op::Variable(variable) => self.variable(variable),
            _ => Err(error("this expression has a mistake")),
        }
    }

    fn variable(&self, variable: &'a Variable) -> Outcome<Boxed<'a>> {
        let memo = || self.memo.lock().unwrap_or_else(PoisonError::into_inner);
        // The lock is not held while the variable is evaluated, since that may read others.
        let is_new = !memo().contains_key(&variable.number);
        if is_new {
            let outcome = match &variable.expression {
                Some(expression) => expression.program.evaluate(self.world, self.memo.clone()),
                None => Err(Failure::Error(format!("`vars.{}` does not compile", variable.name))),
            };
            memo().insert(variable.number, outcome);
        }
        match &memo()[&variable.number] {
            Ok(value) => cost::copy(&**value),
            Err(failure) => Err(errors::encode(failure.clone())),
        }
    }

    /// Answers `[function, version]`.
    fn catalog(&self, call: &dyn Val) -> Outcome<Boxed<'a>> {
        let catalog = self.world.bindings.ok_or_else(|| error("`catalog` has no value here"))?.catalog;
        let call = values::items(call)?;
        let line = values::version(call[1])?.line();
        if values::text(call[0])? == "catalog.talosFor" {
            let talos = catalog.oldest_talos_for(line).map(|talos| talos.to_string());
            return Ok(Box::new(CelString::from(talos.unwrap_or_default())));
        }
        let talos = catalog.talos_line(line).map_err(|advice| errors::encode(Failure::Release(advice)))?;
        Ok(value(Datum::Support(talos)))
    }
}

impl Indexer for Host<'_> {
    fn get<'b, 'v>(&'b self, index: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Ok(CowVal::Owned(match index.downcast_ref::<CelInt>() {
            Some(slot) => self.slot(&self.slots[*slot.inner() as usize])?,
            None => self.catalog(index)?,
        }))
    }

    fn steal<'v>(self: Box<Self>, index: &dyn Val) -> Result<Boxed<'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(index).map(CowVal::into_owned)
    }
}

impl Val for Host<'_> {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}

impl fmt::Debug for Host<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HOST)
    }
}
