//! Rewrites a checked term into the crate's syntax tree, with our operators and with the cost of each loop and copy.

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedEntryExpr, ListExpr, LiteralValue, MapEntryExpr, MapExpr,
    operators,
};

use super::library;
use crate::policy::cel::compare_op::CompareOp;
use crate::policy::cel::signatures::Signature;
use crate::policy::cel::term::{Access, Literal, Macro, MacroKind, Op, PlainProgram, Term};
use crate::policy::cel::types::Type;

/// The one variable of a rewritten expression. Indexing it gives whatever comes from outside.
pub const HOST: &str = "@host";
const RESULT: &str = "@result";

struct Rewriter<'a> {
    source: &'a str,
    slots: Vec<Op>,
    /// What each macro variable in scope is read as.
    locals: Vec<IdedExpr>,
}

/// The term has no macro variable but its own.
pub fn rewrite(term: &Term, source: &str) -> PlainProgram {
    let mut rewriter = Rewriter { source, slots: Vec::new(), locals: Vec::new() };
    let tree = rewriter.term(term);
    PlainProgram { tree, slots: rewriter.slots }
}

impl Rewriter<'_> {
    fn term(&mut self, term: &Term) -> IdedExpr {
        let args = &term.args;
        match &term.op {
            Op::Literal(Literal::Plain(value)) => tree(Expr::Literal(value.clone())),
            Op::Literal(_) | Op::Root(_) | Op::Variable(_) | Op::Invalid => {
                self.slots.push(term.op.clone());
                call(operators::INDEX, [name(HOST), int(self.slots.len() - 1)])
            }
            Op::TypeName(type_name) => name(type_name),
            Op::Local(local) => self.locals[*local].clone(),
            Op::Field(field, access) => self.lookup(&args[0], text(field.name), *access),
            Op::Index(access) => {
                let key = self.term(&args[1]);
                self.lookup(&args[0], key, *access)
            }
            Op::And => call(operators::LOGICAL_AND, args.iter().map(|arg| self.condition(arg))),
            Op::Or => call(operators::LOGICAL_OR, args.iter().map(|arg| self.condition(arg))),
            Op::Not => not(self.condition(&args[0])),
            Op::Conditional => choose(self.condition(&args[0]), self.term(&args[1]), self.term(&args[2])),
            Op::Compare(relation) => self.comparison(*relation, args),
            Op::In => call("@isIn", self.terms(args)),
            Op::Call(signature) => self.call(signature, args),
            Op::List(optional) => {
                let items = args.iter().map(|arg| self.copied(arg)).collect();
                tree(Expr::List(ListExpr::new_with_optionals(items, optional.clone())))
            }
            Op::Map(optional) => self.map(args, optional),
            Op::Macro(form) => self.expand(*form, args),
        }
    }

    fn terms(&mut self, terms: &[Term]) -> Vec<IdedExpr> {
        terms.iter().map(|term| self.term(term)).collect()
    }

    fn condition(&mut self, term: &Term) -> IdedExpr {
        if term.ty == Type::Bool { self.term(term) } else { call("@condition", [self.term(term)]) }
    }

    /// A value that the crate is about to copy or scan.
    fn copied(&mut self, term: &Term) -> IdedExpr {
        let is_small = !term.ty.is_sized() || term.literal_text().is_some_and(|text| text.len() < 32);
        if is_small { self.term(term) } else { call("@weigh", [self.term(term)]) }
    }

    /// The same, where a list or a map would be a mistake.
    fn simple(&mut self, term: &Term) -> IdedExpr {
        if term.ty == Type::Dyn { call("@simple", [self.term(term)]) } else { self.copied(term) }
    }

    fn comparison(&mut self, relation: CompareOp, args: &[Term]) -> IdedExpr {
        let args = self.terms(args);
        match relation {
            CompareOp::Equal => call("@equal", args),
            CompareOp::Unequal => not(call("@equal", args)),
            _ => call(&format!("_{}_", relation.symbol()), [call("@order", args), int(0)]),
        }
    }

    fn lookup(&mut self, owner: &Term, key: IdedExpr, access: Access) -> IdedExpr {
        let source = self.source.get(owner.bytes.clone()).unwrap_or_default();
        match access {
            Access::Get => {
                let source = source.split_whitespace().collect::<Vec<_>>().join(" ");
                call("@get", [self.term(owner), key, text(&source)])
            }
            Access::Try => call("@tryGet", [self.term(owner), key]),
            Access::Has => call("@has", [self.term(owner), key]),
        }
    }

    fn map(&mut self, args: &[Term], optional: &[bool]) -> IdedExpr {
        let entries = args.chunks(2).zip(optional).map(|(pair, &optional)| {
            let entry = MapEntryExpr { key: self.simple(&pair[0]), value: self.copied(&pair[1]), optional };
            IdedEntryExpr { id: 0, expr: EntryExpr::MapEntry(entry) }
        });
        tree(Expr::Map(MapExpr { entries: entries.collect() }))
    }

    fn call(&mut self, signature: &Signature, args: &[Term]) -> IdedExpr {
        let function = signature.name;
        let mut args = match function {
            // The crate would evaluate the alternative even where it is not needed.
            "or" | "orValue" => {
                let optional = || name("@optional");
                let present = if function == "or" { optional() } else { method("value", optional()) };
                let choice = choose(method("hasValue", optional()), present, self.copied(&args[1]));
                return bind("@optional", self.copied(&args[0]), choice);
            }
            _ if function.starts_with("catalog.") => {
                return call(operators::INDEX, [name(HOST), list([text(function), self.copied(&args[0])])]);
            }
            _ if library::is_ours(function) => return call(&format!("@{function}"), self.terms(args)),
            "_-_" | "_*_" | "_/_" | "_%_" | "-_" => args.iter().map(|arg| self.simple(arg)).collect(),
            "size" if args[0].ty == Type::Dyn => vec![call("@scan", [self.term(&args[0])])],
            "size" | "dyn" | "type" | "hasValue" if args[0].ty != Type::Text => self.terms(args),
            "slice" | "flatten" | "reverse" => args.iter().map(|arg| call("@native", [self.term(arg)])).collect(),
            _ => args.iter().map(|arg| self.copied(arg)).collect(),
        };
        let target = signature.is_method.then(|| Box::new(args.remove(0)));
        tree(Expr::Call(CallExpr { func_name: function.to_owned(), target, args }))
    }

    fn expand(&mut self, form: Macro, args: &[Term]) -> IdedExpr {
        let variable = format!("@{}", form.local);
        let binds = matches!(form.kind, MacroKind::Bind | MacroKind::OptMap | MacroKind::OptFlatMap);
        let subject = if binds { self.copied(&args[0]) } else { self.term(&args[0]) };
        match form.kind {
            _ if form.pairs => self.locals.extend([0, 1].map(|at| call(operators::INDEX, [name(&variable), int(at)]))),
            MacroKind::OptMap | MacroKind::OptFlatMap => self.locals.push(method("value", name(&variable))),
            _ => self.locals.push(name(&variable)),
        }
        let expansion = match form.kind {
            MacroKind::Bind => bind(&variable, subject, self.copied(&args[1])),
            MacroKind::OptMap | MacroKind::OptFlatMap => {
                let mapped = self.copied(&args[1]);
                let present = if form.kind == MacroKind::OptMap { call("optional.of", [mapped]) } else { mapped };
                let choice = choose(method("hasValue", name(&variable)), present, call("optional.none", []));
                bind(&variable, subject, choice)
            }
            _ => {
                let round = int(1 + args[1..].iter().map(|body| body.size).sum::<usize>());
                let range = call(if form.pairs { "@eachPair" } else { "@each" }, [subject, round]);
                self.repeat(form, &variable, range, &args[1..])
            }
        };
        self.locals.truncate(form.local);
        expansion
    }

    /// The crate knows these shapes of loop: it absorbs failures in the first, and appends in place in the second.
    fn repeat(&mut self, form: Macro, variable: &str, range: IdedExpr, bodies: &[Term]) -> IdedExpr {
        let each = |accu_init, loop_cond, loop_step| {
            tree(Expr::Comprehension(Box::new(ComprehensionExpr {
                iter_range: range,
                iter_var: variable.to_owned(),
                iter_var2: None,
                accu_var: RESULT.to_owned(),
                accu_init,
                loop_cond,
                loop_step,
                result: name(RESULT),
            })))
        };
        let first = self.locals[form.local].clone();
        let last = &bodies[bodies.len() - 1];
        let item = match form.kind {
            MacroKind::All => {
                let step = call(operators::LOGICAL_AND, [name(RESULT), self.condition(last)]);
                return each(truth(true), name(RESULT), step);
            }
            MacroKind::Exists => {
                let step = call(operators::LOGICAL_OR, [name(RESULT), self.condition(last)]);
                return each(truth(false), not(name(RESULT)), step);
            }
            MacroKind::ExistsOne => truth(true),
            MacroKind::Filter => first,
            MacroKind::TransformMap => list([first, self.copied(last)]),
            MacroKind::SortBy => list([self.copied(last), first]),
            _ => self.copied(last),
        };
        let mut step = call(operators::ADD, [name(RESULT), list([item])]);
        if bodies.len() == 2 || matches!(form.kind, MacroKind::ExistsOne | MacroKind::Filter) {
            step = choose(self.condition(&bodies[0]), step, name(RESULT));
        }
        let items = each(list([]), truth(true), step);
        match form.kind {
            MacroKind::ExistsOne => call(operators::EQUALS, [call("size", [items]), int(1)]),
            MacroKind::TransformMap => call("@mapOfPairs", [items]),
            MacroKind::SortBy => call("@sortByKey", [items]),
            _ => items,
        }
    }
}

fn tree(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn name(name: &str) -> IdedExpr {
    tree(Expr::Ident(name.to_owned()))
}

fn int(number: usize) -> IdedExpr {
    tree(Expr::Literal(LiteralValue::Int((number as i64).into())))
}

fn text(text: &str) -> IdedExpr {
    tree(Expr::Literal(LiteralValue::String(text.to_owned().into())))
}

fn truth(holds: bool) -> IdedExpr {
    tree(Expr::Literal(LiteralValue::Boolean(holds.into())))
}

fn list(items: impl IntoIterator<Item = IdedExpr>) -> IdedExpr {
    tree(Expr::List(ListExpr::new(items.into_iter().collect())))
}

fn call(function: &str, args: impl IntoIterator<Item = IdedExpr>) -> IdedExpr {
    tree(Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args: args.into_iter().collect() }))
}

fn method(function: &str, receiver: IdedExpr) -> IdedExpr {
    tree(Expr::Call(CallExpr { func_name: function.to_owned(), target: Some(Box::new(receiver)), args: Vec::new() }))
}

fn not(condition: IdedExpr) -> IdedExpr {
    call(operators::LOGICAL_NOT, [condition])
}

fn choose(condition: IdedExpr, yes: IdedExpr, no: IdedExpr) -> IdedExpr {
    call(operators::CONDITIONAL, [condition, yes, no])
}

/// A loop of no rounds, whose accumulator is the variable.
fn bind(variable: &str, value: IdedExpr, result: IdedExpr) -> IdedExpr {
    tree(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: list([]),
        iter_var: "@unused".to_owned(),
        iter_var2: None,
        accu_var: variable.to_owned(),
        accu_init: value,
        loop_cond: truth(false),
        loop_step: truth(false),
        result,
    })))
}
