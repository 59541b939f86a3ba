//! Reads string literals as what they stand for: versions, patterns, ranges, zones, times and enum values.

use std::sync::Arc;

use chrono::FixedOffset;

use super::checker::{Checker, common_type};
use crate::api::{Minor, VersionError, closest};
use crate::policy::cel::bindings::Activation;
use crate::policy::cel::key::Key;
use crate::policy::cel::patterns::PatternError;
use crate::policy::cel::plain;
use crate::policy::cel::problem::Problem;
use crate::policy::cel::range::RangeError;
use crate::policy::cel::term::{Literal, Op, PlainProgram, Term};
use crate::policy::cel::types::{Notation, Type};

#[derive(Debug, thiserror::Error)]
enum LiteralError {
    #[error(transparent)]
    Version(VersionError),
    #[error(transparent)]
    Pattern(PatternError),
    #[error(transparent)]
    Range(RangeError),
    #[error("`{0}` is not a time zone, such as Europe/Berlin, UTC or +01:00")]
    Zone(String),
    #[error("the value is never `{0}`")]
    NotInEnum(String),
}

impl Checker<'_> {
    /// Adapts each of two terms to the other's type.
    pub(super) fn align(&mut self, pair: &mut [Term]) {
        if let [left, right] = pair {
            self.adapt(left, &right.ty);
            self.adapt(right, &left.ty);
        }
    }

    /// Parses or checks the string literals of a term that meets a value of this type.
    pub(super) fn adapt(&mut self, term: &mut Term, wanted: &Type) {
        if let (Op::List(optional), Type::List(item)) = (&term.op, wanted)
            && optional.is_empty()
        {
            term.args.iter_mut().for_each(|arg| self.adapt(arg, item));
            term.ty = Type::list(common_type(term.args.iter().map(|arg| arg.ty.clone())));
        }
        let Some(text) = term.literal_text() else { return };
        let parsed = match wanted {
            Type::Version => text.parse().map(Literal::Version).map_err(LiteralError::Version),
            Type::Written(Notation::Regex) => {
                self.scope.patterns.get(text).map(Literal::Regex).map_err(LiteralError::Pattern)
            }
            Type::Written(Notation::Range) => {
                text.parse().map(Arc::new).map(Literal::Range).map_err(LiteralError::Range)
            }
            Type::Written(Notation::Zone) if is_offset(text) => return,
            Type::Written(Notation::Zone) => {
                text.parse().map(Literal::Zone).map_err(|_| LiteralError::Zone(text.to_owned()))
            }
            Type::Enum(values) if !values.contains(&text) => Err(LiteralError::NotInEnum(text.to_owned())),
            _ => return,
        };
        match parsed {
            Ok(literal) => term.op = Op::Literal(literal),
            Err(error) => {
                self.problems.push(with_advice(Problem::new(term.bytes.clone(), error.to_string()), text, wanted));
                term.op = Op::Invalid;
            }
        }
        if *wanted == Type::Version {
            term.ty = Type::Version;
        }
    }

    /// Evaluates `duration()`, `timestamp()`, `semver()` and the like of literals, so that a bad one is found on loading.
    pub(super) fn fold(&mut self, term: Term) -> Term {
        let parses = term.function().is_some_and(|name| ["duration", "timestamp", "semver"].contains(&name));
        let is_opaque = matches!(term.ty, Type::Opaque(_));
        if !(parses || is_opaque) || !term.args.iter().all(|arg| matches!(arg.op, Op::Literal(_))) {
            return term;
        }
        // An opaque value has no literal, so it is only checked.
        let finish: plain::Finish<Key> = if is_opaque { |_| Ok(Key::Bool(true)) } else { plain::key };
        let literal = match PlainProgram::new(&term, self.source).run(Activation::default(), finish) {
            Ok(Key::Duration(duration)) => Literal::Duration(duration),
            Ok(Key::Time(time)) => Literal::Time(time),
            Ok(Key::Version(version)) => Literal::Version(version),
            Ok(_) => return term,
            Err(failure) => {
                self.problems.push(Problem::new(term.args[0].bytes.clone(), failure.to_string()));
                return term;
            }
        };
        Term::new(Op::Literal(literal), Vec::new(), term.ty, term.bytes)
    }
}

fn is_offset(text: &str) -> bool {
    let signed = if text.starts_with(['+', '-']) { text.to_owned() } else { format!("+{text}") };
    signed.len() == "+01:00".len() && text.contains(':') && signed.parse::<FixedOffset>().is_ok()
}

fn with_advice(problem: Problem, text: &str, wanted: &Type) -> Problem {
    match wanted {
        Type::Enum(values) => match closest(text, values.iter().copied()) {
            Some(meant) => problem.suggest_string(meant),
            None => problem.help(format!("it is one of \"{}\"", values.join("\", \""))),
        },
        Type::Written(Notation::Zone) => match closest(text, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name())) {
            Some(meant) => problem.suggest_string(meant),
            None => problem,
        },
        Type::Version if text.parse::<Minor>().is_ok() => problem.help(format!(
            "for every patch of a minor, use satisfies(), as in `satisfies(\"<{text}\")` or `satisfies(\"={text}\")`"
        )),
        _ => problem,
    }
}
