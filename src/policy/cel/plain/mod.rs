//! Plain evaluation, by the `cel` crate, of a rewritten expression over our own values. It defines every result.

mod aliases;
mod cost;
mod errors;
mod kubernetes;
mod library;
mod lists;
mod lookup;
mod opaque;
mod operators;
mod output;
mod parsed;
mod resolve;
mod rewrite;
mod values;
mod view;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use cel::common::traits::Indexer;
use cel::common::types::{CelInt, CelString, DYN_TYPE, Type};
use cel::common::value::{CowVal, Val};
use cel::{Context, ExecutionError};

use self::aliases::Boxed;
use self::errors::{ExecResult, error};
use self::resolve::{resolve, worst_failure};
use self::rewrite::HOST;
use self::view::to_cel;
use super::bindings::Activation;
use super::error::EvalError;
use super::limits::{COST_LIMIT, PLAIN_OVERHEAD};
use super::meter::Meter;
use super::term::{CheckedExpr, Op, PlainProgram, PolicyVariable, Term};
use super::value::ValueRef;

pub use self::cost::last_cost;
pub use self::output::{boolean, display, json, key, text};

/// Turns a result into what the caller wants.
pub type Finish<T> = fn(&dyn Val) -> Result<T, EvalError>;

/// The values of the policy's variables that have been read so far.
type Memo<'a> = Arc<Mutex<BTreeMap<usize, Result<Boxed<'a>, EvalError>>>>;

#[derive(Clone)]
struct HostValues<'a> {
    slots: &'a [Op],
    activation: Activation<'a>,
    memo: Memo<'a>,
}

impl CheckedExpr {
    pub fn program(&self) -> &PlainProgram {
        self.plain.get_or_init(|| PlainProgram::new(&self.term, &self.source))
    }
}

impl PlainProgram {
    pub fn new(term: &Term, source: &str) -> Self {
        rewrite::rewrite(term, source)
    }

    pub fn run<T>(&self, activation: Activation<'_>, finish: Finish<T>) -> Result<T, EvalError> {
        self.run_within(COST_LIMIT, activation, finish)
    }

    pub fn run_within<T>(&self, limit: usize, activation: Activation<'_>, finish: Finish<T>) -> Result<T, EvalError> {
        if let Some(failure) = activation.meter.and_then(Meter::exhaustion) {
            return cost::metered(limit, || Err(failure));
        }
        cost::PATTERNS.set(activation.meter.map(|meter| std::mem::take(&mut *meter.patterns())).unwrap_or_default());
        let outcome = cost::metered(limit, || finish(&*self.evaluate(activation, Memo::default())?));
        let patterns = cost::PATTERNS.take();
        if let Some(meter) = activation.meter {
            *meter.patterns() = patterns;
            meter.add(PLAIN_OVERHEAD + last_cost().min(limit));
        }
        outcome
    }

    fn evaluate<'a>(&'a self, activation: Activation<'a>, memo: Memo<'a>) -> Result<Boxed<'a>, EvalError> {
        let mut context = Context::with_env(library::ENV.clone());
        context.add_variable_as_val(HOST, Box::new(HostValues { slots: &self.slots, activation, memo }));
        match resolve(&self.tree, &context) {
            Ok(value) => Ok(value.into_owned()),
            Err(failure) => Err(worst_failure(&self.tree, &context, failure)),
        }
    }
}

/// Gives a fact in the form that `PlainProgram::run` would.
pub fn convert<T>(value: ValueRef<'_>, finish: Finish<T>) -> Result<T, EvalError> {
    cost::metered(COST_LIMIT, || finish(&*to_cel(value)))
}

impl<'a> HostValues<'a> {
    fn slot(&self, op: &'a Op) -> ExecResult<Boxed<'a>> {
        match op {
            Op::Literal(literal) => Ok(view::literal(literal)),
            Op::Root(root) => self
                .activation
                .read(root)
                .map(to_cel)
                .map_err(|no_value| errors::encode(no_value.failure(&root.to_string()))),
            Op::Variable(variable) => self.variable(variable),
            _ => Err(error("this expression has a mistake")),
        }
    }

    fn variable(&self, variable: &'a PolicyVariable) -> ExecResult<Boxed<'a>> {
        let memo = || self.memo.lock().unwrap_or_else(PoisonError::into_inner);
        // The lock is not held while the variable is evaluated, since that may read others.
        let is_new = !memo().contains_key(&variable.number);
        if is_new {
            let outcome = match &variable.definition {
                Some(expression) => expression.program().evaluate(self.activation, self.memo.clone()),
                None => Err(EvalError::Error(format!("`vars.{}` does not compile", variable.name))),
            };
            memo().insert(variable.number, outcome);
        }
        match &memo()[&variable.number] {
            Ok(value) => cost::copy(&**value),
            Err(failure) => Err(errors::encode(failure.clone())),
        }
    }

    /// Answers `[function, version]`.
    fn catalog(&self, call: &dyn Val) -> ExecResult<Boxed<'a>> {
        let catalog = self.activation.bindings.ok_or_else(|| error("`catalog` has no value here"))?.catalog;
        let call = values::items(call)?;
        let line = values::version(call[1])?.line();
        if values::text(call[0])? == "catalog.talosFor" {
            let talos = catalog.oldest_talos_for(line).map(|talos| talos.to_string());
            return Ok(Box::new(CelString::from(talos.unwrap_or_default())));
        }
        let talos =
            catalog.talos_line(line).map_err(|missing| errors::encode(EvalError::Release(missing.to_string())))?;
        Ok(to_cel(ValueRef::Support(talos)))
    }
}

impl Indexer for HostValues<'_> {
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

impl Val for HostValues<'_> {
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

impl fmt::Debug for HostValues<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HOST)
    }
}
