//! The functions that have a shortcut.

use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};

use super::{Evaluator, Locals, Quick, both};
use crate::api::time::parse_time;
use crate::policy::cel::BYTES_PER_UNIT;
use crate::policy::cel::datum::Datum;
use crate::policy::cel::term::{Literal, Op, Term};

impl<'a> Evaluator<'a> {
    pub(super) fn call(&self, name: &str, args: &'a [Term], locals: Locals<'_, 'a>) -> Quick<'a> {
        let result = match (name, args) {
            ("size", [arg]) => Some(Datum::count(self.size(arg, locals)?)),
            ("hasValue", [optional]) => Some(Datum::Bool(self.optional(optional, locals)?.is_some())),
            ("orValue", [optional, fallback]) => {
                return self.optional(optional, locals)?.map_or_else(|| self.value(fallback, locals), Ok);
            }
            ("contains" | "startsWith" | "endsWith", [text, part]) if part.function() == Some("_+_") => {
                let mut joined = String::new();
                let (text, ()) = both(self.value(text, locals), self.join(part, locals, &mut joined))?;
                let found = binary(name, self.scanned(text)?, Datum::Text(&joined));
                found.map(|found| Datum::Bool(matches!(found, Datum::Bool(true))))
            }
            (_, [arg]) => self.unary(name, self.scanned(self.value(arg, locals)?)?),
            (
                _,
                [
                    arg,
                    Term {
                        op: Op::Literal(parsed @ (Literal::Regex(_) | Literal::Range(_) | Literal::Zone(_))), ..
                    },
                ],
            ) => self.with_parsed(name, self.scanned(self.value(arg, locals)?)?, parsed),
            (_, [_, _]) => {
                let (left, right) = self.pair(args, locals)?;
                binary(name, self.scanned(left)?, right)
            }
            _ => None,
        };
        result.ok_or_else(|| self.unsupported())
    }

    /// Appends a sum of strings, which no datum can own.
    fn join(&self, term: &'a Term, locals: Locals<'_, 'a>, joined: &mut String) -> Quick<'a, ()> {
        if let (Some("_+_"), [left, right]) = (term.function(), term.args.as_slice()) {
            return both(self.join(left, locals, joined), self.join(right, locals, joined)).map(drop);
        }
        let Datum::Text(text) = self.scanned(self.value(term, locals)?)? else { return Err(self.unsupported()) };
        joined.push_str(text);
        Ok(())
    }

    /// Pays for reading a string, or a version's pre-release.
    #[inline]
    pub(super) fn scanned(&self, datum: Datum<'a>) -> Quick<'a> {
        if datum.length() >= BYTES_PER_UNIT {
            self.charge(datum.length() / BYTES_PER_UNIT)?;
        }
        Ok(datum)
    }

    fn unary(&self, name: &str, arg: Datum<'a>) -> Option<Datum<'a>> {
        match (name, arg) {
            (_, Datum::Time(time)) => calendar(name, time.naive_utc()),
            ("timestamp", Datum::Text(text)) => {
                let time = DateTime::parse_from_rfc3339(text).ok().zip(parse_time(text).ok())?.1;
                (2..9999).contains(&time.year()).then_some(Datum::Time(time))
            }
            ("catalog.kubernetesFor", _) => {
                self.world.bindings?.catalog.talos.get(&arg.version()?.line()).map(Datum::Support)
            }
            _ => None,
        }
    }

    fn with_parsed(&self, name: &str, arg: Datum<'a>, parsed: &Literal) -> Option<Datum<'a>> {
        match (name, arg, parsed) {
            ("matches", Datum::Text(text), Literal::Regex(pattern)) => {
                pattern.is_match(text, |units| self.charge(units)).ok().map(Datum::Bool)
            }
            ("satisfies", Datum::Version(version), Literal::Range(range)) => {
                self.charge(range.cost(arg.length())).ok()?;
                range.contains(version).ok().map(Datum::Bool)
            }
            (_, Datum::Time(time), Literal::Zone(zone)) => calendar(name, time.with_timezone(zone).naive_local()),
            _ => None,
        }
    }
}

fn binary<'a>(name: &str, left: Datum<'a>, right: Datum<'a>) -> Option<Datum<'a>> {
    match (left, right) {
        (Datum::Text(text), Datum::Text(part)) => match name {
            "startsWith" => Some(Datum::Bool(text.starts_with(part))),
            "endsWith" => Some(Datum::Bool(text.ends_with(part))),
            "contains" => Some(Datum::Bool(text.contains(part))),
            _ => None,
        },
        (Datum::Int(left), Datum::Int(right)) => match name {
            "_+_" => left.checked_add(right).map(Datum::Int),
            "_-_" => left.checked_sub(right).map(Datum::Int),
            "_*_" => left.checked_mul(right).map(Datum::Int),
            "_/_" => left.checked_div(right).map(Datum::Int),
            "_%_" => left.checked_rem(right).map(Datum::Int),
            _ => None,
        },
        (Datum::Time(time), Datum::Duration(duration)) => {
            let moved = match name {
                "_+_" => time.checked_add_signed(duration),
                "_-_" => time.checked_sub_signed(duration),
                _ => None,
            };
            moved.filter(|time| (1..=9999).contains(&time.year())).map(Datum::Time)
        }
        (Datum::Time(later), Datum::Time(earlier)) if name == "_-_" => {
            Some(later - earlier).filter(|duration| duration.num_nanoseconds().is_some()).map(Datum::Duration)
        }
        _ if name == "minorsBehind" => Some(Datum::Int(left.version()?.minors_behind(&*right.version()?))),
        _ => None,
    }
}

fn calendar<'a>(name: &str, time: NaiveDateTime) -> Option<Datum<'a>> {
    let number = match name {
        "getHours" => time.hour(),
        "getMinutes" => time.minute(),
        "getDayOfWeek" => time.weekday().num_days_from_sunday(),
        "getDate" => time.day(),
        "getDayOfMonth" => time.day0(),
        "getDayOfYear" => time.ordinal0(),
        "getMonth" => time.month0(),
        "getFullYear" => time.year().try_into().ok()?,
        _ => return None,
    };
    Some(Datum::Int(number.into()))
}
