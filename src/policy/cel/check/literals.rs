//! Reads string literals as what they stand for: versions, patterns, ranges, zones, times and enum values.

use std::sync::Arc;

use chrono::FixedOffset;

use super::{Checker, common_type};
use crate::api::closest;
use crate::policy::cel::datum::World;
use crate::policy::cel::plain::{self, Program};
use crate::policy::cel::term::{Literal, Op, Term};
use crate::policy::cel::types::{Notation, Type};
use crate::policy::cel::{Key, Problem};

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
            Type::Version => text.parse().map(Literal::Version),
            Type::Written(Notation::Regex) => self.scope.patterns.get(text).map(Literal::Regex),
            Type::Written(Notation::Range) => text.parse().map(|range| Literal::Range(Arc::new(range))),
            Type::Written(Notation::Zone) if is_offset(text) => return,
            Type::Written(Notation::Zone) => text
                .parse()
                .map(Literal::Zone)
                .map_err(|_| format!("`{text}` is not a time zone, such as Europe/Berlin, UTC or +01:00")),
            Type::Enum(values) if !values.contains(&text) => Err(format!("the value is never `{text}`")),
            _ => return,
        };
        match parsed {
            Ok(literal) => term.op = Op::Literal(literal),
            Err(message) => {
                self.problems.push(Problem { bytes: term.bytes.clone(), message, help: advice(text, wanted) });
                term.op = Op::Invalid;
            }
        }
        if *wanted == Type::Version {
            term.ty = Type::Version;
        }
    }

    /// Evaluates `duration()`, `timestamp()` or `semver()` of literals, so that a bad one is found on loading.
    pub(super) fn fold(&mut self, term: Term) -> Term {
        let parses = term.function().is_some_and(|name| ["duration", "timestamp", "semver"].contains(&name));
        if !parses || !term.args.iter().all(|arg| matches!(arg.op, Op::Literal(_))) {
            return term;
        }
        let literal = match Program::new(&term, self.source).run(World::default(), plain::key) {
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

fn advice(text: &str, wanted: &Type) -> Option<String> {
    let suggestion = |choice| format!("did you mean \"{choice}\"?");
    match wanted {
        Type::Enum(values) => Some(
            closest(text, values.iter().copied())
                .map_or_else(|| format!("it is one of \"{}\"", values.join("\", \"")), suggestion),
        ),
        Type::Written(Notation::Zone) => {
            closest(text, chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name())).map(suggestion)
        }
        Type::Version if text.parse::<crate::api::Minor>().is_ok() => Some(format!(
            "for every patch of a minor, use satisfies(), as in `satisfies(\"<{text}\")` or `satisfies(\"={text}\")`"
        )),
        _ => None,
    }
}
