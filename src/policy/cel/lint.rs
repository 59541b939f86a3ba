//! Finds what is legal but probably wrong.

use std::ops::RangeInclusive;

use super::compare_op::CompareOp;
use super::problem::Problem;
use super::term::{Op, Term};
use super::types::Type;

const CALENDAR: &[(&str, RangeInclusive<i64>, &str)] = &[
    ("getMonth", 0..=11, "January is 0 and December is 11"),
    ("getDayOfWeek", 0..=6, "Sunday is 0 and Saturday is 6"),
    ("getDayOfMonth", 0..=30, "the first day is 0; getDate() counts from 1"),
    ("getDate", 1..=31, "the first day is 1"),
    ("getDayOfYear", 0..=365, "the first day is 0"),
    ("getHours", 0..=23, "midnight is 0"),
    ("getMinutes", 0..=59, "the full hour is 0"),
    ("getSeconds", 0..=59, "the full minute is 0"),
];

pub fn warnings(term: &Term) -> Vec<Problem> {
    let mut found = match (&term.op, term.args.as_slice()) {
        (Op::Compare(relation), [left, right]) => {
            // `getHours() < 24` is a fair way to end a range.
            let ends_range = *relation == CompareOp::Less && left.function() == Some("getHours");
            let calendar = out_of_range(left, right).filter(|_| !(ends_range && right.literal_int() == Some(24)));
            let as_text = [left, right].into_iter().find_map(|side| version_as_text(side, *relation));
            let lacks_v = lacks_v(left, right).or_else(|| lacks_v(right, left));
            calendar.into_iter().chain(out_of_range(right, left)).chain(as_text.or(lacks_v)).collect()
        }
        (Op::In, [needle, Term { op: Op::List(_), args: items, .. }]) => {
            items.iter().filter_map(|item| out_of_range(needle, item).or_else(|| lacks_v(needle, item))).collect()
        }
        (Op::Call(signature), [text, start]) if signature.name == "startsWith" => Vec::from_iter(lacks_v(text, start)),
        _ => Vec::new(),
    };
    found.extend(term.args.iter().flat_map(warnings));
    found
}

fn out_of_range(call: &Term, number: &Term) -> Option<Problem> {
    let (name, range, advice) = CALENDAR.iter().find(|(name, ..)| call.function() == Some(name))?;
    let value = number.literal_int().filter(|value| call.args[0].ty == Type::Time && !range.contains(value))?;
    let message = format!("{name}() is never {value}: it goes from {} to {}", range.start(), range.end());
    Some(Problem::new(number.bytes.clone(), message).help(*advice))
}

fn version_as_text(term: &Term, relation: CompareOp) -> Option<Problem> {
    (!relation.is_equality() && is_version_as_text(term)).then(|| {
        Problem::new(term.bytes.clone(), "as text, v1.9.0 comes after v1.10.0").help("compare the version itself")
    })
}

fn lacks_v(term: &Term, literal: &Term) -> Option<Problem> {
    let text = literal.literal_text().filter(|text| text.starts_with(|first: char| first.is_ascii_digit()))?;
    is_version_as_text(term).then(|| {
        Problem::new(literal.bytes.clone(), "this never matches: as text, a version begins with v")
            .help(format!("write \"v{text}\", or compare the version itself"))
    })
}

fn is_version_as_text(term: &Term) -> bool {
    term.function() == Some("string") && term.args[0].ty == Type::Version
}
