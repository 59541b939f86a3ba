//! A shortcut for the common subset of CEL, straight over the borrowed facts.
//!
//! It gives what `plain` would, or it gives up. It words no error: on any failure but an absent fact, it gives up.

mod functions;
mod inputs;
mod loops;
mod scan;
mod steady;

use std::cell::Cell;
use std::cmp::Ordering;

use cel::common::ast::LiteralValue;

pub use self::inputs::inputs;
pub use self::scan::Tallies;
pub use self::steady::steady_for;
use super::datum::{Datum, Gap, Reading, World};
use super::schema::Field;
use super::term::{Access, Literal, MacroKind, Op, Relation, Root, Term};
use super::{Bindings, COST_LIMIT, Failure};

#[derive(Clone, Copy)]
enum Stop<'a> {
    /// The term that met an absent fact.
    Absent(&'a Term),
    GiveUp,
}

type Quick<'a, T = Datum<'a>> = Result<T, Stop<'a>>;

/// The variables of the macros around a term, innermost first.
type Locals<'f, 'a> = Option<&'f Local<'f, 'a>>;

struct Local<'f, 'a> {
    number: usize,
    value: Datum<'a>,
    /// Take this node for another than `node`, whatever its name. See `scan`.
    is_stranger: bool,
    outer: Locals<'f, 'a>,
}

struct Evaluator<'a> {
    world: World<'a>,
    spent: Cell<usize>,
    /// The part of that which kept answers have made unnecessary. The plan does not pay for it.
    saved: Cell<usize>,
    /// It has met something that has no shortcut.
    stuck: Cell<bool>,
}

/// None if it gives up.
pub fn evaluate<'a>(term: &'a Term, world: World<'a>) -> Option<Result<Datum<'a>, Failure>> {
    let evaluator = Evaluator::new(world);
    // An unknown fact in one of these names its node if that came from a list, which only `plain` remembers.
    evaluator.conclude(evaluator.value(term, None)).filter(|it| !matches!(it, Ok(Datum::Node(_) | Datum::Etcd(_))))
}

/// The same for a condition. Its cost is added to `spent`.
pub fn test(term: &Term, world: World<'_>, spent: &mut usize) -> Option<Result<bool, Failure>> {
    let evaluator = Evaluator::new(world);
    let outcome = evaluator.conclude(evaluator.test(term, None));
    *spent += term.size + evaluator.spent.get().min(COST_LIMIT);
    outcome
}

impl<'a> Stop<'a> {
    fn at(gap: &Gap, reader: &'a Term) -> Self {
        if matches!(gap, Gap::Absent) { Self::Absent(reader) } else { Self::GiveUp }
    }

    /// An absent fact counts only if nothing else went wrong.
    fn and(self, later: Self) -> Self {
        if matches!(later, Self::GiveUp) { later } else { self }
    }
}

#[inline(always)]
fn both<'a, A, B>(first: Quick<'a, A>, second: Quick<'a, B>) -> Quick<'a, (A, B)> {
    match (first, second) {
        (Ok(first), Ok(second)) => Ok((first, second)),
        (Err(first), Err(second)) => Err(first.and(second)),
        (Err(stop), _) | (_, Err(stop)) => Err(stop),
    }
}

/// `||` if `decisive` is true, and `&&` if it is false.
#[inline(always)]
fn connect<'a>(decisive: bool, operands: impl Iterator<Item = Quick<'a, bool>>) -> Quick<'a, bool> {
    let mut outcome = Ok(!decisive);
    for operand in operands {
        match operand {
            Ok(holds) if holds == decisive => return operand,
            _ => outcome = both(outcome, operand).map(|_| !decisive),
        }
    }
    outcome
}

#[inline(always)]
fn equal<'a>(left: Datum<'_>, right: Datum<'_>) -> Quick<'a, bool> {
    match (left, right) {
        (Datum::Text(left), Datum::Text(right)) => Ok(left == right),
        (Datum::Node(left), Datum::Node(right)) => Ok(left.name == right.name),
        _ => order(left, right).map(Ordering::is_eq),
    }
}

fn order<'a>(left: Datum<'_>, right: Datum<'_>) -> Quick<'a, Ordering> {
    Ok(match (left, right) {
        (Datum::Int(left), Datum::Int(right)) => left.cmp(&right),
        (Datum::Version(left), Datum::Version(right)) => left.cmp(right),
        (Datum::Text(left), Datum::Text(right)) => left.cmp(right),
        (Datum::Bool(left), Datum::Bool(right)) => left.cmp(&right),
        (Datum::Time(left), Datum::Time(right)) => left.cmp(&right),
        (Datum::Duration(left), Datum::Duration(right)) => left.cmp(&right),
        _ => left.version().zip(right.version()).map(|(left, right)| left.cmp(&right)).ok_or(Stop::GiveUp)?,
    })
}

#[inline(always)]
fn literal(literal: &Literal) -> Quick<'_> {
    Ok(match literal {
        Literal::Plain(LiteralValue::String(text)) => Datum::Text(text.inner()),
        Literal::Plain(LiteralValue::Int(number)) => Datum::Int(*number.inner()),
        Literal::Plain(LiteralValue::Boolean(holds)) => Datum::Bool(*holds.inner()),
        Literal::Version(version) => Datum::Version(version),
        Literal::Time(time) => Datum::Time(*time),
        Literal::Duration(duration) => Datum::Duration(*duration),
        _ => return Err(Stop::GiveUp),
    })
}

/// None for what is known to be missing.
fn found<'a>(reading: Reading<'a>, reader: &'a Term) -> Quick<'a, Option<Datum<'a>>> {
    match reading {
        Ok(datum) => Ok(Some(datum)),
        Err(Gap::Missing) => Ok(None),
        Err(gap) => Err(Stop::at(&gap, reader)),
    }
}

#[inline(always)]
fn entry<'a>(owner: Datum<'a>, key: Datum<'a>) -> Quick<'a, Option<Datum<'a>>> {
    match (owner, key) {
        (Datum::Labels(_) | Datum::Object(_), Datum::Text(key)) => Ok(owner.entry(key)),
        (_, Datum::Int(index)) if owner.list_size().is_some() => {
            Ok(usize::try_from(index).ok().and_then(|index| owner.item(index)))
        }
        _ => Err(Stop::GiveUp),
    }
}

impl<'a> Evaluator<'a> {
    fn new(world: World<'a>) -> Self {
        Self { world, spent: Cell::new(0), saved: Cell::new(0), stuck: Cell::new(false) }
    }

    #[inline]
    fn conclude<T>(&self, outcome: Quick<'a, T>) -> Option<Result<T, Failure>> {
        self.charge(0).ok()?;
        match outcome {
            Ok(value) => Some(Ok(value)),
            Err(Stop::Absent(Term { op: Op::Field(field, _), .. })) => Some(Err(Gap::Absent.failure(field.fact))),
            Err(Stop::Absent(Term { op: Op::Root(root), .. })) => Some(Err(Gap::Absent.failure(&root.to_string()))),
            Err(_) => None,
        }
    }

    /// Evaluates a part on its own. If that gives up, other parts can still be tried.
    fn probe(&self, term: &'a Term) -> Quick<'a> {
        self.charge(term.size)?;
        let outcome = self.value(term, None);
        let sound = self.charge(0);
        self.stuck.set(false);
        sound.and(outcome)
    }

    /// Most terms are leaves, which are not worth a call.
    #[inline(always)]
    fn value(&self, term: &'a Term, locals: Locals<'_, 'a>) -> Quick<'a> {
        match (&term.op, self.world.bindings) {
            (Op::Literal(value), _) => literal(value),
            (Op::Root(Root::Node), Some(Bindings { node: Some(node), .. })) => Ok(Datum::Node(node)),
            (Op::Root(Root::Step), Some(Bindings { step: Some(step), .. })) => Ok(Datum::Step(step)),
            (Op::Field(field, Access::Get), _) => self.field(field, term, locals),
            _ => self.compound(term, locals),
        }
    }

    fn field(&self, field: &Field, term: &'a Term, locals: Locals<'_, 'a>) -> Quick<'a> {
        (field.read)(self.value(&term.args[0], locals)?).map_err(|gap| Stop::at(&gap, term))
    }

    fn compound(&self, term: &'a Term, locals: Locals<'_, 'a>) -> Quick<'a> {
        match &term.op {
            Op::Root(root) => self.world.read(root).map_err(|gap| Stop::at(&gap, term)),
            Op::Local(number) => local(locals, *number).map(|local| local.value).ok_or(Stop::GiveUp),
            Op::Variable(_) => self.value(self.definition(term)?, None),
            Op::Field(_, access) | Op::Index(access) => match access {
                Access::Get => self.lookup(term, locals)?.ok_or(Stop::GiveUp),
                Access::Has => Ok(Datum::Bool(self.lookup(term, locals)?.is_some())),
                Access::Try => Err(self.unsupported()),
            },
            Op::And | Op::Or | Op::Not | Op::Compare(_) | Op::In => self.test(term, locals).map(Datum::Bool),
            Op::Conditional => self.value(self.branch(term, locals)?, locals),
            Op::Call(signature) => self.call(signature.name, &term.args, locals),
            Op::Macro(form) if !form.pairs => match form.kind {
                MacroKind::All | MacroKind::Exists => self.quantify(term, form, locals).map(Datum::Bool),
                MacroKind::ExistsOne => Ok(Datum::Bool(self.count(term, form, locals)? == 1)),
                _ => Err(self.unsupported()),
            },
            _ => Err(self.unsupported()),
        }
    }

    fn test(&self, term: &'a Term, locals: Locals<'_, 'a>) -> Quick<'a, bool> {
        match &term.op {
            Op::And | Op::Or => connect(matches!(term.op, Op::Or), term.args.iter().map(|arg| self.test(arg, locals))),
            Op::Not => Ok(!self.test(&term.args[0], locals)?),
            Op::Compare(relation) => self.compare(term, *relation, locals),
            Op::In => self.contains(&term.args[1], &term.args[0], locals),
            _ => match self.value(term, locals)? {
                Datum::Bool(holds) => Ok(holds),
                _ => Err(Stop::GiveUp),
            },
        }
    }

    #[inline(always)]
    fn pair(&self, args: &'a [Term], locals: Locals<'_, 'a>) -> Quick<'a, (Datum<'a>, Datum<'a>)> {
        both(self.value(&args[0], locals), self.value(&args[1], locals))
    }

    /// A variable is evaluated at each mention, so each is paid for.
    fn definition(&self, term: &'a Term) -> Quick<'a, &'a Term> {
        let Op::Variable(variable) = &term.op else { return Ok(term) };
        let definition = &variable.expression.as_ref().ok_or(Stop::GiveUp)?.term;
        self.charge(definition.size).map(|()| definition)
    }

    fn branch(&self, conditional: &'a Term, locals: Locals<'_, 'a>) -> Quick<'a, &'a Term> {
        Ok(&conditional.args[if self.test(&conditional.args[0], locals)? { 1 } else { 2 }])
    }

    #[inline]
    fn lookup(&self, term: &'a Term, locals: Locals<'_, 'a>) -> Quick<'a, Option<Datum<'a>>> {
        match term.op {
            Op::Field(field, _) => found((field.read)(self.value(&term.args[0], locals)?), term),
            _ => self.pair(&term.args, locals).and_then(|(owner, key)| entry(owner, self.scanned(key)?)),
        }
    }

    /// The value of a term of optional type.
    fn optional(&self, term: &'a Term, locals: Locals<'_, 'a>) -> Quick<'a, Option<Datum<'a>>> {
        match term.op {
            Op::Field(_, Access::Try) | Op::Index(Access::Try) => self.lookup(term, locals),
            _ => Err(self.unsupported()),
        }
    }

    fn compare(&self, term: &'a Term, relation: Relation, locals: Locals<'_, 'a>) -> Quick<'a, bool> {
        if local(locals, 0).is_some_and(|local| local.is_stranger) && scan::tests_identity(term) {
            return Ok(relation == Relation::Unequal);
        }
        let (left, right) = self.pair(&term.args, locals)?;
        let left = self.scanned(left)?;
        match relation {
            Relation::Equal => equal(left, right),
            Relation::Unequal => equal(left, right).map(|equal| !equal),
            _ => order(left, right).map(|order| relation.holds(order)),
        }
    }

    /// Gives up for good. What is left unevaluated might be over the cost limit, which `|| true` must not absorb.
    fn unsupported(&self) -> Stop<'a> {
        self.stuck.set(true);
        Stop::GiveUp
    }

    /// Past the limit, it is left to `plain` to refuse.
    fn charge(&self, units: usize) -> Quick<'a, ()> {
        self.spent.set(self.spent.get().saturating_add(units));
        if self.spent.get() > COST_LIMIT || self.stuck.get() { Err(Stop::GiveUp) } else { Ok(()) }
    }
}

impl Drop for Evaluator<'_> {
    #[inline]
    fn drop(&mut self) {
        self.world.count((self.spent.get() - self.saved.get()).min(COST_LIMIT));
    }
}

fn local<'f, 'a>(locals: Locals<'f, 'a>, number: usize) -> Locals<'f, 'a> {
    std::iter::successors(locals, |local| local.outer).find(|local| local.number == number)
}
