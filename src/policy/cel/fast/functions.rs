//! The functions that have a shortcut.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::evaluator::{FastEvaluator, Locals};
use super::result::{FastResult, both};
use crate::api::time::parse_time;
use crate::policy::cel::limits::BYTES_PER_UNIT;
use crate::policy::cel::term::{Literal, Op, Term};
use crate::policy::cel::value::ValueRef;

impl<'a> FastEvaluator<'a> {
    pub(super) fn call(&self, name: &str, args: &'a [Term], locals: Locals<'_, 'a>) -> FastResult<'a> {
        let result = match (name, args) {
            ("size", [arg]) => Some(ValueRef::count(self.size(arg, locals)?)),
            ("hasValue", [optional]) => Some(ValueRef::Bool(self.optional(optional, locals)?.is_some())),
            ("orValue", [optional, fallback]) => {
                return self.optional(optional, locals)?.map_or_else(|| self.value(fallback, locals), Ok);
            }
            ("contains" | "startsWith" | "endsWith", [text, part]) if part.function() == Some("_+_") => {
                let mut joined = String::new();
                let (text, ()) = both(self.value(text, locals), self.join(part, locals, &mut joined))?;
                let found = binary(name, self.scanned(text)?, ValueRef::Text(&joined));
                found.map(|found| ValueRef::Bool(matches!(found, ValueRef::Bool(true))))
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

    /// Appends a sum of strings, since a borrowed value cannot hold a new one.
    fn join(&self, term: &'a Term, locals: Locals<'_, 'a>, joined: &mut String) -> FastResult<'a, ()> {
        if let (Some("_+_"), [left, right]) = (term.function(), term.args.as_slice()) {
            return both(self.join(left, locals, joined), self.join(right, locals, joined)).map(drop);
        }
        let ValueRef::Text(text) = self.scanned(self.value(term, locals)?)? else { return Err(self.unsupported()) };
        joined.push_str(text);
        Ok(())
    }

    /// Pays for reading a string, or a version's pre-release.
    #[inline]
    pub(super) fn scanned(&self, value: ValueRef<'a>) -> FastResult<'a> {
        if value.length() >= BYTES_PER_UNIT {
            self.charge(value.length() / BYTES_PER_UNIT)?;
        }
        Ok(value)
    }

    fn unary(&self, name: &str, arg: ValueRef<'a>) -> Option<ValueRef<'a>> {
        match (name, arg) {
            (_, ValueRef::Time(time)) => calendar(name, time.naive_utc()),
            ("timestamp", ValueRef::Text(text)) => {
                let time = parse_time(text).ok()?;
                (2..9999).contains(&time.year()).then_some(ValueRef::Time(time))
            }
            ("catalog.kubernetesFor", _) => {
                self.activation.bindings?.catalog.talos.get(&arg.version()?.line()).map(ValueRef::Support)
            }
            _ => None,
        }
    }

    fn with_parsed(&self, name: &str, arg: ValueRef<'a>, parsed: &Literal) -> Option<ValueRef<'a>> {
        match (name, arg, parsed) {
            ("matches", ValueRef::Text(text), Literal::Regex(pattern)) => {
                pattern.is_match(text, |units| self.charge(units)).ok().map(ValueRef::Bool)
            }
            ("satisfies", ValueRef::Version(version), Literal::Range(range)) => {
                self.charge(range.cost(arg.length())).ok()?;
                range.contains(version).ok().map(ValueRef::Bool)
            }
            (_, ValueRef::Time(time), Literal::Zone(zone)) => calendar(name, time.with_timezone(zone).naive_local()),
            _ => None,
        }
    }
}

fn binary<'a>(name: &str, left: ValueRef<'a>, right: ValueRef<'a>) -> Option<ValueRef<'a>> {
    match (left, right) {
        (ValueRef::Text(text), ValueRef::Text(part)) => match name {
            "startsWith" => Some(ValueRef::Bool(text.starts_with(part))),
            "endsWith" => Some(ValueRef::Bool(text.ends_with(part))),
            "contains" => Some(ValueRef::Bool(text.contains(part))),
            _ => None,
        },
        (ValueRef::Int(left), ValueRef::Int(right)) => match name {
            "_+_" => left.checked_add(right).map(ValueRef::Int),
            "_-_" => left.checked_sub(right).map(ValueRef::Int),
            "_*_" => left.checked_mul(right).map(ValueRef::Int),
            "_/_" => left.checked_div(right).map(ValueRef::Int),
            "_%_" => left.checked_rem(right).map(ValueRef::Int),
            _ => None,
        },
        (ValueRef::Time(time), ValueRef::Duration(duration)) => {
            let moved = match name {
                "_+_" => time.checked_add_signed(duration),
                "_-_" => time.checked_sub_signed(duration),
                _ => None,
            };
            moved.filter(|time| (1..=9999).contains(&time.year())).map(ValueRef::Time)
        }
        (ValueRef::Time(later), ValueRef::Time(earlier)) if name == "_-_" => {
            Some(later - earlier).filter(|duration| duration.num_nanoseconds().is_some()).map(ValueRef::Duration)
        }
        _ if name == "minorsBehind" => Some(ValueRef::Int(left.version()?.minors_behind(&*right.version()?))),
        _ => None,
    }
}

fn calendar<'a>(name: &str, time: NaiveDateTime) -> Option<ValueRef<'a>> {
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
    Some(ValueRef::Int(number.into()))
}
