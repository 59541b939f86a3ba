//! Checks the calls that bind variables, such as `all()` and `cel.bind()`.

use std::ops::{Range, RangeInclusive};

use cel::IdedExpr;
use cel::common::ast::Expr;

use super::checker::Checker;
use crate::policy::cel::problem::Problem;
use crate::policy::cel::term::{Macro, MacroKind, Op, Term};
use crate::policy::cel::types::Type;

/// A name, its meaning, its number of variables, and how many expressions follow them.
const FORMS: &[(&str, MacroKind, usize, RangeInclusive<usize>)] = &[
    ("all", MacroKind::All, 1, 1..=1),
    ("all", MacroKind::All, 2, 1..=1),
    ("exists", MacroKind::Exists, 1, 1..=1),
    ("exists", MacroKind::Exists, 2, 1..=1),
    ("exists_one", MacroKind::ExistsOne, 1, 1..=1),
    ("exists_one", MacroKind::ExistsOne, 2, 1..=1),
    ("existsOne", MacroKind::ExistsOne, 1, 1..=1),
    ("existsOne", MacroKind::ExistsOne, 2, 1..=1),
    ("filter", MacroKind::Filter, 1, 1..=1),
    ("map", MacroKind::Map, 1, 1..=2),
    ("transformList", MacroKind::Map, 2, 1..=2),
    ("transformMap", MacroKind::TransformMap, 2, 1..=2),
    ("sortBy", MacroKind::SortBy, 1, 1..=1),
    ("optMap", MacroKind::OptMap, 1, 1..=1),
    ("optFlatMap", MacroKind::OptFlatMap, 1, 1..=1),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FORMS.iter().map(|form| form.0)
}

fn variable(tree: &IdedExpr) -> Option<String> {
    match &tree.expr {
        Expr::Ident(name) => Some(name.clone()),
        _ => None,
    }
}

impl Checker<'_> {
    pub(super) fn bind(&mut self, args: &[IdedExpr], bytes: Range<usize>) -> Term {
        let (Some(name), [_, value, body]) = (args.first().and_then(variable), args) else {
            return self.refuse(Problem::new(bytes, "write this as `cel.bind(name, value, expression)`"));
        };
        let (value, local) = (self.term(value), self.locals.len());
        self.locals.push((name, value.ty.clone()));
        let body = self.term(body);
        self.locals.truncate(local);
        let ty = body.ty.clone();
        Term::new(Op::Macro(Macro { kind: MacroKind::Bind, local, pairs: false }), vec![value, body], ty, bytes)
    }

    pub(super) fn comprehension(
        &mut self,
        name: &str,
        range: &IdedExpr,
        args: &[IdedExpr],
        bytes: Range<usize>,
    ) -> Term {
        let range = self.term(range);
        let form = FORMS.iter().filter(|form| form.0 == name).find_map(|(_, kind, count, bodies)| {
            let (variables, rest) = args.split_at_checked(*count).filter(|(_, rest)| bodies.contains(&rest.len()))?;
            Some((*kind, variables.iter().map(variable).collect::<Option<Vec<_>>>()?, rest))
        });
        let Some((kind, variables, bodies)) = form.filter(|(_, names, _)| names.first() != names.get(1)) else {
            let variables = if name.starts_with("transform") { "key, value" } else { "x" };
            return self.refuse(Problem::new(bytes, format!("write this as `{name}({variables}, expression)`")));
        };
        let (local, pairs) = (self.locals.len(), variables.len() == 2);
        let (first, second) = self.variable_types(kind, &range, pairs);
        self.locals.extend(variables.into_iter().zip([first.clone(), second]));
        let bodies = self.terms(bodies);
        self.locals.truncate(local);

        let (last, conditions) = bodies.split_last().expect("every form has an expression");
        conditions.iter().for_each(|condition| self.require(condition, &Type::Bool));
        let ty = match kind {
            MacroKind::All | MacroKind::Exists | MacroKind::ExistsOne | MacroKind::Filter => {
                self.require(last, &Type::Bool);
                if kind == MacroKind::Filter { Type::list(first) } else { Type::Bool }
            }
            MacroKind::SortBy => {
                if !last.ty.is_ordered() {
                    self.mismatch(last, "a value that can be ordered");
                }
                Type::list(first)
            }
            MacroKind::Map => Type::list(last.ty.clone()),
            MacroKind::TransformMap => Type::map(first, last.ty.clone()),
            MacroKind::OptMap => Type::optional(last.ty.clone()),
            MacroKind::OptFlatMap => Type::optional(self.optional_value(last)),
            MacroKind::Bind => last.ty.clone(),
        };
        Term::new(Op::Macro(Macro { kind, local, pairs }), [range].into_iter().chain(bodies).collect(), ty, bytes)
    }

    fn variable_types(&mut self, kind: MacroKind, range: &Term, pairs: bool) -> (Type, Type) {
        match &range.ty {
            _ if matches!(kind, MacroKind::OptMap | MacroKind::OptFlatMap) => (self.optional_value(range), Type::Dyn),
            Type::List(item) if pairs => (Type::Int, (**item).clone()),
            Type::List(item) => ((**item).clone(), Type::Dyn),
            Type::Map(key, value) => ((**key).clone(), (**value).clone()),
            Type::Dyn => (Type::Dyn, Type::Dyn),
            _ => {
                self.mismatch(range, "a list or a map");
                (Type::Dyn, Type::Dyn)
            }
        }
    }
}
