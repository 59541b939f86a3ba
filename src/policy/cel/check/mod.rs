//! The static type checker. It turns a parsed expression into a `Term`, and finds every mistake in one pass.

mod calls;
mod checker;
mod literals;
mod macros;
mod names;

use std::ops::Range;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, ListExpr, MapExpr, operators};

use self::checker::{Checker, common_type, literal};
use super::compare_op::CompareOp;
use super::limits::MAX_DEPTH;
use super::problem::Problem;
use super::scope::{Expect, ExprSite, Scope};
use super::syntax;
use super::term::{Access, Op, Term};
use super::types::Type;

pub fn check(source: &str, scope: &Scope, site: ExprSite, expect: Expect) -> Result<Term, Vec<Problem>> {
    let (tree, ranges) = syntax::parse(source).map_err(|problem| vec![problem])?;
    let mut checker = Checker { source, ranges, scope, site, locals: Vec::new(), problems: Vec::new() };
    let term = checker.term(&tree);
    match expect {
        Expect::Bool => checker.require(&term, &Type::Bool),
        Expect::Text => checker.require(&term, &Type::Text),
        Expect::Key if !term.ty.is_ordered() || term.ty == Type::Bytes => {
            checker.mismatch(&term, "a bool, number, string, version, timestamp or duration");
        }
        Expect::Key | Expect::Any => {}
    }
    if term.depth > MAX_DEPTH {
        checker.problems.push(syntax::too_deep(source));
    }
    checker.problems.sort_by_key(|problem| problem.bytes.start);
    if checker.problems.is_empty() { Ok(term) } else { Err(checker.problems) }
}

impl Checker<'_> {
    fn term(&mut self, tree: &IdedExpr) -> Term {
        let bytes = self.ranges.whole(tree);
        match &tree.expr {
            Expr::Literal(value) => literal(value.clone(), bytes),
            Expr::Ident(name) => self.identifier(name, bytes),
            Expr::Select(select) => {
                self.select(&select.operand, &select.field, self.ranges.name(tree), Access::Get, bytes)
            }
            Expr::List(list) => self.list(list, bytes),
            Expr::Map(map) => self.map(map, bytes),
            Expr::Call(call) => self.operator_or_call(tree, call, bytes),
            _ => self.refuse(Problem::new(bytes, "there are no message types here").help("write a map: {\"key\": 1}")),
        }
    }

    fn terms<'t>(&mut self, trees: impl IntoIterator<Item = &'t IdedExpr>) -> Vec<Term> {
        trees.into_iter().map(|tree| self.term(tree)).collect()
    }

    fn operator_or_call(&mut self, tree: &IdedExpr, call: &CallExpr, bytes: Range<usize>) -> Term {
        let name = call.func_name.as_str();
        match name {
            operators::LOGICAL_AND => self.logic(Op::And, call, bytes),
            operators::LOGICAL_OR => self.logic(Op::Or, call, bytes),
            operators::LOGICAL_NOT => self.logic(Op::Not, call, bytes),
            operators::CONDITIONAL => self.conditional(call, bytes),
            operators::IN => self.membership(call, bytes),
            operators::INDEX => self.index(&call.args[0], &call.args[1], Access::Get, bytes),
            operators::OPT_INDEX => self.index(&call.args[0], &call.args[1], Access::Try, bytes),
            operators::OPT_SELECT => {
                let field = names::text_of(&call.args[1]).unwrap_or_default();
                self.select(&call.args[0], field, self.ranges.name(tree), Access::Try, bytes)
            }
            _ => match CompareOp::parse(name.trim_matches('_')) {
                Some(relation) => {
                    let args = self.terms(&call.args);
                    self.comparison(relation, args, bytes)
                }
                None => self.call(tree, call, bytes),
            },
        }
    }

    fn logic(&mut self, op: Op, call: &CallExpr, bytes: Range<usize>) -> Term {
        let args = self.terms(&call.args);
        args.iter().for_each(|arg| self.require(arg, &Type::Bool));
        Term::new(op, args, Type::Bool, bytes)
    }

    fn conditional(&mut self, call: &CallExpr, bytes: Range<usize>) -> Term {
        let mut args = self.terms(&call.args);
        self.require(&args[0], &Type::Bool);
        self.align(&mut args[1..]);
        let (yes, no) = (&args[1].ty, &args[2].ty);
        let ty = yes.common(no).unwrap_or_else(|| {
            if *yes != Type::Null && *no != Type::Null {
                let message = format!("the two branches have different types, {yes} and {no}");
                self.problems.push(Problem::new(bytes.clone(), message));
            }
            Type::Dyn
        });
        Term::new(Op::Conditional, args, ty, bytes)
    }

    fn comparison(&mut self, relation: CompareOp, mut args: Vec<Term>, bytes: Range<usize>) -> Term {
        self.align(&mut args);
        let (left, right) = (&args[0].ty, &args[1].ty);
        if !left.compares_with(right) {
            self.incomparable(left, right, bytes.clone());
        } else if let Some(ty) = [left, right].into_iter().find(|ty| !relation.is_equality() && !ty.is_ordered()) {
            let message = format!("`{}` cannot order values of type {ty}", relation.symbol());
            self.problems.push(Problem::new(bytes.clone(), message));
        }
        Term::new(Op::Compare(relation), args, Type::Bool, bytes)
    }

    fn membership(&mut self, call: &CallExpr, bytes: Range<usize>) -> Term {
        let mut args = self.terms(&call.args);
        let needle = args[0].ty.clone();
        self.adapt(&mut args[1], &Type::list(needle));
        match args[1].ty.clone() {
            Type::List(item) => {
                self.adapt(&mut args[0], &item);
                // The items of a mixed list are checked one by one, where a mistake could open a gate.
                let strict = matches!(args[0].ty, Type::Version | Type::Enum(_));
                let needle = &args[0].ty;
                if matches!(&args[1].op, Op::List(optional) if strict && optional.is_empty()) {
                    for item in args[1].args.iter().filter(|item| !needle.compares_with(&item.ty)) {
                        self.incomparable(needle, &item.ty, item.bytes.clone());
                    }
                } else if !needle.compares_with(&item) {
                    self.incomparable(needle, &item, bytes.clone());
                }
            }
            Type::Map(key, _) => self.require_key(&args[0], &key),
            Type::Dyn => {}
            ty => {
                let problem = Problem::new(args[1].bytes.clone(), format!("`in` needs a list or a map, not {ty}"));
                self.problems.push(match ty {
                    Type::Text => problem.help("look inside a string with `contains()`"),
                    Type::Record(_) => problem.help("test for a field with `has()`"),
                    _ => problem,
                });
            }
        }
        Term::new(Op::In, args, Type::Bool, bytes)
    }

    fn list(&mut self, list: &ListExpr, bytes: Range<usize>) -> Term {
        let items = self.terms(&list.elements);
        let types = items.iter().enumerate().map(|(at, item)| self.element(item, list.optional_indices.contains(&at)));
        let ty = Type::list(common_type(types));
        Term::new(Op::List(list.optional_indices.clone()), items, ty, bytes)
    }

    fn map(&mut self, map: &MapExpr, bytes: Range<usize>) -> Term {
        let (mut args, mut optional, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { continue };
            let (key, value) = (self.term(&entry.key), self.term(&entry.value));
            if !key.ty.is_text() && !matches!(key.ty, Type::Int | Type::Uint | Type::Bool | Type::Dyn) {
                self.mismatch(&key, "a string, int, uint or bool");
            }
            keys.push(key.ty.clone());
            values.push(self.element(&value, entry.optional));
            optional.push(entry.optional);
            args.extend([key, value]);
        }
        Term::new(Op::Map(optional), args, Type::map(common_type(keys), common_type(values)), bytes)
    }

    /// The type that an item or entry adds to its list or map.
    fn element(&mut self, term: &Term, optional: bool) -> Type {
        if optional { self.optional_value(term) } else { term.ty.clone() }
    }
}
