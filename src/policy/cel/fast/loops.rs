//! Lists, and the macros over them.

use super::evaluator::{FastEvaluator, Local, Locals, entry, equal};
use super::result::{FastError, FastResult, both, connect};
use crate::policy::cel::term::{Macro, MacroKind, Op, Term};
use crate::policy::cel::types::Type;
use crate::policy::cel::value::ValueRef;

/// Goes on after an absent fact, since a later operand may have a real error, which counts for more.
fn gather<'a>(items: impl Iterator<Item = FastResult<'a, Option<ValueRef<'a>>>>) -> FastResult<'a, Vec<ValueRef<'a>>> {
    let (mut gathered, mut outcome) = (Vec::new(), Ok(()));
    for item in items {
        outcome = both(outcome, item).map(|((), item)| gathered.extend(item));
    }
    outcome.map(|()| gathered)
}

impl<'a> FastEvaluator<'a> {
    fn list(&self, term: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a, Vec<ValueRef<'a>>> {
        match &term.op {
            Op::Variable(_) => self.list(self.definition(term)?, None),
            Op::Conditional => self.list(self.branch(term, locals)?, locals),
            Op::List(optional) if optional.is_empty() => {
                gather(term.args.iter().map(|item| self.value(item, locals).map(Some)))
            }
            Op::Macro(form @ Macro { kind: MacroKind::Filter, .. }) => self.matching(term, form, locals),
            _ => {
                let list = self.value(term, locals)?;
                self.charge(list.list_size().ok_or(FastError::GiveUp)?)?;
                Ok(list.items().collect())
            }
        }
    }

    /// Each item of a macro's list, with what its condition gives.
    fn tested(
        &self,
        term: &'a Term,
        form: &Macro,
        outer: Locals<'_, 'a>,
    ) -> FastResult<'a, impl Iterator<Item = (ValueRef<'a>, FastResult<'a, bool>)>> {
        let (items, condition) = (self.list(&term.args[0], outer)?, &term.args[1]);
        self.charge(items.len().saturating_mul(condition.size))?;
        Ok(items.into_iter().map(move |value| {
            (value, self.test(condition, Some(&Local { number: form.local, value, is_other_node: false, outer })))
        }))
    }

    fn matching(&self, term: &'a Term, form: &Macro, locals: Locals<'_, 'a>) -> FastResult<'a, Vec<ValueRef<'a>>> {
        gather(self.tested(term, form, locals)?.map(|(item, holds)| Ok(holds?.then_some(item))))
    }

    /// `all()` and `exists()`.
    pub(super) fn quantify(&self, term: &'a Term, form: &Macro, locals: Locals<'_, 'a>) -> FastResult<'a, bool> {
        let decisive = form.kind == MacroKind::Exists;
        match self.scan(term, locals) {
            Some(scanned) => scanned.quantify(decisive),
            None => connect(decisive, self.tested(term, form, locals)?.map(|(_, holds)| holds)),
        }
    }

    /// How many items meet the condition of `filter()` or `exists_one()`.
    pub(super) fn count(&self, term: &'a Term, form: &Macro, locals: Locals<'_, 'a>) -> FastResult<'a, usize> {
        match self.scan(term, locals) {
            Some(scanned) => scanned.count(),
            None => self.matching(term, form, locals).map(|items| items.len()),
        }
    }

    pub(super) fn size(&self, term: &'a Term, locals: Locals<'_, 'a>) -> FastResult<'a, usize> {
        match &term.op {
            Op::Variable(_) => self.size(self.definition(term)?, None),
            Op::Macro(form @ Macro { kind: MacroKind::Filter, .. }) => self.count(term, form, locals),
            _ => match self.scanned(self.value(term, locals)?)? {
                ValueRef::Text(text) => Ok(text.chars().count()),
                other => other.list_size().or(other.map_size()).ok_or(FastError::GiveUp),
            },
        }
    }

    pub(super) fn contains(
        &self,
        container: &'a Term,
        needle: &'a Term,
        locals: Locals<'_, 'a>,
    ) -> FastResult<'a, bool> {
        let needle = self.value(needle, locals);
        let is_literal = |item: &Term| matches!(item.op, Op::Literal(_));
        match (&container.op, &container.ty) {
            (_, Type::Map(..)) => {
                let (needle, map) = both(needle, self.value(container, locals))?;
                Ok(entry(map, self.scanned(needle)?)?.is_some())
            }
            (Op::List(optional), _) if optional.is_empty() && container.args.iter().all(is_literal) => {
                let needle = needle?;
                connect(true, container.args.iter().map(|item| equal(needle, self.scanned(self.value(item, locals)?)?)))
            }
            _ => {
                let (needle, items) = both(needle, self.list(container, locals))?;
                connect(true, items.into_iter().map(|item| equal(needle, self.scanned(item)?)))
            }
        }
    }
}
