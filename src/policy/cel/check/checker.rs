//! The checker's state, and the type errors that every part of the walk reports.

use std::ops::Range;

use cel::common::ast::LiteralValue;

use crate::policy::cel::problem::Problem;
use crate::policy::cel::scope::{ExprSite, Scope};
use crate::policy::cel::syntax::SourceRanges;
use crate::policy::cel::term::{Literal, Op, Term};
use crate::policy::cel::types::Type;

pub struct Checker<'a> {
    pub source: &'a str,
    pub ranges: SourceRanges,
    pub scope: &'a Scope,
    pub site: ExprSite,
    /// The variables of the macros around the present term, outermost first.
    pub locals: Vec<(String, Type)>,
    pub problems: Vec<Problem>,
}

/// The type that all of them have, or else `dyn`.
pub fn common_type(types: impl IntoIterator<Item = Type>) -> Type {
    types.into_iter().reduce(|a, b| a.common(&b).unwrap_or(Type::Dyn)).unwrap_or(Type::Dyn)
}

impl Checker<'_> {
    pub fn optional_value(&mut self, term: &Term) -> Type {
        match &term.ty {
            Type::Optional(value) => return (**value).clone(),
            Type::Dyn => {}
            _ => self.mismatch(term, "an optional"),
        }
        Type::Dyn
    }

    pub fn require(&mut self, term: &Term, wanted: &Type) {
        if term.ty.common(wanted).is_none() {
            self.mismatch(term, &wanted.to_string());
        }
    }

    pub fn require_key(&mut self, term: &Term, key: &Type) {
        if term.ty == Type::Version || !term.ty.compares_with(key) {
            self.mismatch(term, &format!("a key of type {key}"));
        }
    }

    pub fn mismatch(&mut self, term: &Term, wanted: &str) {
        let message = format!("expected {wanted}, but {} has type {}", self.quote(term), term.ty);
        let problem = Problem::new(term.bytes.clone(), message);
        self.problems.push(match term.ty {
            Type::Optional(_) => problem.help("take its value with `orValue(...)`, or test it with `hasValue()`"),
            Type::Version | Type::Int if wanted.contains("string") => problem.help("convert it with `string(...)`"),
            _ => problem,
        });
    }

    pub fn incomparable(&mut self, left: &Type, right: &Type, bytes: Range<usize>) {
        let problem = Problem::new(bytes, format!("cannot compare {left} with {right}"));
        let either = |wanted: fn(&Type) -> bool| wanted(left) || wanted(right);
        self.problems.push(if either(|ty| matches!(ty, Type::Optional(_))) {
            problem.help("take the optional's value with `orValue(...)`")
        } else if either(|ty| *ty == Type::Null) {
            problem.help("test for a field with `has()`, and for a key with `in`")
        } else if either(|ty| *ty == Type::Version) {
            problem.help("compare with a full version in quotes, such as \"v1.30.0\", or compare `.minor` with an int")
        } else if either(|ty| matches!(ty, Type::Opaque(_))) {
            problem.help(
                "convert the other side, as with `quantity(...)` or `ip(...)`; quantities order with `isLessThan()`",
            )
        } else if either(|ty| *ty == Type::Duration) {
            problem.help("write a duration as duration(\"10m\")")
        } else if either(|ty| *ty == Type::Time) {
            problem.help("write a time as timestamp(\"2026-12-20T00:00:00Z\")")
        } else if either(Type::is_text) {
            problem.help("add or remove the quotes, or convert the string, as with `int(...)`")
        } else {
            problem
        });
    }

    /// A term's source for a message, unless that is long.
    pub fn quote(&self, term: &Term) -> String {
        let source = self.source.get(term.bytes.clone()).filter(|text| text.len() <= 60 && !text.contains('\n'));
        source.map_or_else(|| "this".to_owned(), |text| format!("`{text}`"))
    }

    pub fn refuse(&mut self, problem: Problem) -> Term {
        let term = Term::invalid(problem.bytes.clone());
        self.problems.push(problem);
        term
    }
}

pub fn literal(value: LiteralValue, bytes: Range<usize>) -> Term {
    let ty = match value {
        LiteralValue::Boolean(_) => Type::Bool,
        LiteralValue::Bytes(_) => Type::Bytes,
        LiteralValue::Double(_) => Type::Double,
        LiteralValue::Int(_) => Type::Int,
        LiteralValue::Null => Type::Null,
        LiteralValue::String(_) => Type::Text,
        LiteralValue::UInt(_) => Type::Uint,
    };
    Term::new(Op::Literal(Literal::Plain(value)), Vec::new(), ty, bytes)
}
