//! The walk over a term. `functions`, `loops` and `scan` continue it for calls and macros.

use std::cell::Cell;
use std::cmp::Ordering;

use cel::common::ast::LiteralValue;

use super::result::{FastError, FastResult, both, connect};
use crate::policy::cel::bindings::{Activation, Bindings};
use crate::policy::cel::compare_op::CompareOp;
use crate::policy::cel::error::EvalError;
use crate::policy::cel::limits::COST_LIMIT;
use crate::policy::cel::path::Root;
use crate::policy::cel::term::{Access, Literal, MacroKind, Op, Term};
use crate::policy::cel::types::RecordField;
use crate::policy::cel::value::{NoValue, ReadResult, ValueRef};

/// The variables of the macros around a term, innermost first.
pub type Locals<'f, 'a> = Option<&'f Local<'f, 'a>>;

pub struct Local<'f, 'a> {
    pub(super) number: usize,
    pub(super) value: ValueRef<'a>,
    /// Treat this node as different from `node`, whatever its name. See `scan`.
    pub(super) is_other_node: bool,
    pub(super) outer: Locals<'f, 'a>,
}

pub struct FastEvaluator<'a> {
    pub(super) activation: Activation<'a>,
    pub(super) spent: Cell<usize>,
    /// The part of `spent` that cached answers made unnecessary. The plan's meter is not charged for it.
    pub(super) saved: Cell<usize>,
    /// It has met something that has no shortcut.
    pub(super) stuck: Cell<bool>,
}

#[inline(always)]
pub fn equal<'a>(left: ValueRef<'_>, right: ValueRef<'_>) -> FastResult<'a, bool> {
    match (left, right) {
        (ValueRef::Text(left), ValueRef::Text(right)) => Ok(left == right),
        (ValueRef::Node(left), ValueRef::Node(right)) => Ok(left.name == right.name),
        _ => order(left, right).map(Ordering::is_eq),
    }
}

fn order<'a>(left: ValueRef<'_>, right: ValueRef<'_>) -> FastResult<'a, Ordering> {
    Ok(match (left, right) {
        (ValueRef::Int(left), ValueRef::Int(right)) => left.cmp(&right),
        (ValueRef::Version(left), ValueRef::Version(right)) => left.cmp(right),
        (ValueRef::Text(left), ValueRef::Text(right)) => left.cmp(right),
        (ValueRef::Bool(left), ValueRef::Bool(right)) => left.cmp(&right),
        (ValueRef::Time(left), ValueRef::Time(right)) => left.cmp(&right),
        (ValueRef::Duration(left), ValueRef::Duration(right)) => left.cmp(&right),
        _ => left.version().zip(right.version()).map(|(left, right)| left.cmp(&right)).ok_or(FastError::GiveUp)?,
    })
}

#[inline(always)]
fn literal(literal: &Literal) -> FastResult<'_> {
    Ok(match literal {
        Literal::Plain(LiteralValue::String(text)) => ValueRef::Text(text.inner()),
        Literal::Plain(LiteralValue::Int(number)) => ValueRef::Int(*number.inner()),
        Literal::Plain(LiteralValue::Boolean(holds)) => ValueRef::Bool(*holds.inner()),
        Literal::Version(version) => ValueRef::Version(version),
        Literal::Time(time) => ValueRef::Time(*time),
        Literal::Duration(duration) => ValueRef::Duration(*duration),
        _ => return Err(FastError::GiveUp),
    })
}

/// None for what is known to be missing.
fn found<'a>(reading: ReadResult<'a>, reader: &'a Term) -> FastResult<'a, Option<ValueRef<'a>>> {
    match reading {
        Ok(value) => Ok(Some(value)),
        Err(NoValue::Missing) => Ok(None),
        Err(no_value) => Err(FastError::at(&no_value, reader)),
    }
}

#[inline(always)]
pub fn entry<'a>(owner: ValueRef<'a>, key: ValueRef<'a>) -> FastResult<'a, Option<ValueRef<'a>>> {
    match (owner, key) {
        (ValueRef::Labels(_) | ValueRef::Object(_), ValueRef::Text(key)) => Ok(owner.entry(key)),
        (_, ValueRef::Int(index)) if owner.list_size().is_some() => {
            Ok(usize::try_from(index).ok().and_then(|index| owner.item(index)))
        }
        _ => Err(FastError::GiveUp),
    }
}

impl<'a> FastEvaluator<'a> {
    pub(super) fn new(activation: Activation<'a>) -> Self {
        Self { activation, spent: Cell::new(0), saved: Cell::new(0), stuck: Cell::new(false) }
    }

    #[inline]
    pub(super) fn conclude<T>(&self, outcome: FastResult<'a, T>) -> Option<Result<T, EvalError>> {
        self.charge(0).ok()?;
        match outcome {
            Ok(value) => Some(Ok(value)),
            Err(FastError::Absent(Term { op: Op::Field(field, _), .. })) => {
                Some(Err(NoValue::Absent.failure(field.fact)))
            }
            Err(FastError::Absent(Term { op: Op::Root(root), .. })) => {
                Some(Err(NoValue::Absent.failure(&root.to_string())))
            }
            Err(_) => None,
        }
    }

    /// Evaluates a part on its own. If that gives up, other parts can still be tried.
    pub(super) fn probe(&self, term: &'a Term) -> FastResult<'a> {
        self.charge(term.size)?;
        let outcome = self.value(term, None);
        let sound = self.charge(0);
        self.stuck.set(false);
        sound.and(outcome)
    }

    /// Most terms are leaves, which are not worth a call.
    #[inline(always)]
    pub(super) fn value(&self, term: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a> {
        match (&term.op, self.activation.bindings) {
            (Op::Literal(value), _) => literal(value),
            (Op::Root(Root::Node), Some(Bindings { node: Some(node), .. })) => Ok(ValueRef::Node(node)),
            (Op::Root(Root::Step), Some(Bindings { step: Some(step), .. })) => Ok(ValueRef::Step(step)),
            (Op::Field(field, Access::Get), _) => self.field(field, term, locals),
            _ => self.compound(term, locals),
        }
    }

    fn field(&self, field: &RecordField, term: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a> {
        (field.read)(&self.value(&term.args[0], locals)?).map_err(|no_value| FastError::at(&no_value, term))
    }

    fn compound(&self, term: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a> {
        match &term.op {
            Op::Root(root) => self.activation.read(root).map_err(|no_value| FastError::at(&no_value, term)),
            Op::Local(number) => local(locals, *number).map(|local| local.value).ok_or(FastError::GiveUp),
            Op::Variable(_) => self.value(self.definition(term)?, None),
            Op::Field(_, access) | Op::Index(access) => match access {
                Access::Get => self.lookup(term, locals)?.ok_or(FastError::GiveUp),
                Access::Has => Ok(ValueRef::Bool(self.lookup(term, locals)?.is_some())),
                Access::Try => Err(self.unsupported()),
            },
            Op::And | Op::Or | Op::Not | Op::Compare(_) | Op::In => self.test(term, locals).map(ValueRef::Bool),
            Op::Conditional => self.value(self.branch(term, locals)?, locals),
            Op::Call(signature) => self.call(signature.name, &term.args, locals),
            Op::Macro(form) if !form.pairs => match form.kind {
                MacroKind::All | MacroKind::Exists => self.quantify(term, form, locals).map(ValueRef::Bool),
                MacroKind::ExistsOne => Ok(ValueRef::Bool(self.count(term, form, locals)? == 1)),
                _ => Err(self.unsupported()),
            },
            _ => Err(self.unsupported()),
        }
    }

    pub(super) fn test(&self, term: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a, bool> {
        match &term.op {
            Op::And | Op::Or => connect(matches!(term.op, Op::Or), term.args.iter().map(|arg| self.test(arg, locals))),
            Op::Not => Ok(!self.test(&term.args[0], locals)?),
            Op::Compare(relation) => self.compare(term, *relation, locals),
            Op::In => self.contains(&term.args[1], &term.args[0], locals),
            _ => match self.value(term, locals)? {
                ValueRef::Bool(holds) => Ok(holds),
                _ => Err(FastError::GiveUp),
            },
        }
    }

    #[inline(always)]
    pub(super) fn pair(
        &self,
        args: &'a [Term],
        locals: Locals<'_, 'a>,
    ) -> FastResult<'a, (ValueRef<'a>, ValueRef<'a>)> {
        both(self.value(&args[0], locals), self.value(&args[1], locals))
    }

    /// A variable is evaluated at each mention, so each is paid for.
    pub(super) fn definition(&self, term: &'a Term) -> FastResult<'a, &'a Term> {
        let Op::Variable(variable) = &term.op else { return Ok(term) };
        let definition = &variable.definition.as_ref().ok_or(FastError::GiveUp)?.term;
        self.charge(definition.size).map(|()| definition)
    }

    pub(super) fn branch(&self, conditional: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a, &'a Term> {
        Ok(&conditional.args[if self.test(&conditional.args[0], locals)? { 1 } else { 2 }])
    }

    #[inline]
    fn lookup(&self, term: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a, Option<ValueRef<'a>>> {
        match term.op {
            Op::Field(field, _) => found((field.read)(&self.value(&term.args[0], locals)?), term),
            _ => self.pair(&term.args, locals).and_then(|(owner, key)| entry(owner, self.scanned(key)?)),
        }
    }

    /// The value of a term of optional type.
    pub(super) fn optional(&self, term: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a, Option<ValueRef<'a>>> {
        match term.op {
            Op::Field(_, Access::Try) | Op::Index(Access::Try) => self.lookup(term, locals),
            _ => Err(self.unsupported()),
        }
    }

    fn compare(&self, term: &'a Term, relation: CompareOp, locals: Locals<'_, 'a>) -> FastResult<'a, bool> {
        if local(locals, 0).is_some_and(|local| local.is_other_node) && tests_identity(term) {
            return Ok(relation == CompareOp::Unequal);
        }
        let (left, right) = self.pair(&term.args, locals)?;
        let left = self.scanned(left)?;
        match relation {
            CompareOp::Equal => equal(left, right),
            CompareOp::Unequal => equal(left, right).map(|equal| !equal),
            _ => order(left, right).map(|order| relation.holds(order)),
        }
    }

    /// Gives up for good. What is left unevaluated might be over the cost limit, which `|| true` must not absorb.
    pub(super) fn unsupported(&self) -> FastError<'a> {
        self.stuck.set(true);
        FastError::GiveUp
    }

    /// Past the limit, it is left to `plain` to refuse.
    pub(super) fn charge(&self, units: usize) -> FastResult<'a, ()> {
        self.spent.set(self.spent.get().saturating_add(units));
        if self.spent.get() > COST_LIMIT || self.stuck.get() { Err(FastError::GiveUp) } else { Ok(()) }
    }
}

impl Drop for FastEvaluator<'_> {
    #[inline]
    fn drop(&mut self) {
        self.activation.count((self.spent.get() - self.saved.get()).min(COST_LIMIT));
    }
}

fn local<'f, 'a>(locals: Locals<'f, 'a>, number: usize) -> Locals<'f, 'a> {
    std::iter::successors(locals, |local| local.outer).find(|local| local.number == number)
}

/// Whether the term is `n == node` or `n.name == node.name`, or the same with `!=`.
pub fn tests_identity(term: &Term) -> bool {
    fn named(term: &Term) -> &Op {
        match &term.op {
            Op::Field(field, Access::Get) if field.fact == "node.name" => &term.args[0].op,
            other => other,
        }
    }
    matches!(term.op, Op::Compare(relation) if relation.is_equality())
        && matches!(
            (named(&term.args[0]), named(&term.args[1])),
            (Op::Local(0), Op::Root(Root::Node)) | (Op::Root(Root::Node), Op::Local(0))
        )
}
