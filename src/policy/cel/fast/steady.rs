//! How long an expression keeps its value while only `now` moves, so that a search for a time can skip ahead.

use chrono::{DurationRound, NaiveTime, Offset, TimeDelta, TimeZone};
use chrono_tz::Tz;

use super::evaluator::FastEvaluator;
use crate::api::time::Time;
use crate::policy::cel::bindings::Activation;
use crate::policy::cel::limits::COST_LIMIT;
use crate::policy::cel::path::Root;
use crate::policy::cel::term::{Literal, Op, Term};
use crate::policy::cel::value::ValueRef;

/// Every zone's hours begin on a quarter of an hour in UTC.
const QUARTER: TimeDelta = TimeDelta::minutes(15);
const DATE_PARTS: [&str; 6] = ["getDayOfWeek", "getDate", "getDayOfMonth", "getDayOfYear", "getMonth", "getFullYear"];

/// The term has the same value from `now` until just before this much later. `TimeDelta::MAX` is for ever.
pub fn steady_for(term: &Term, activation: Activation<'_>, spent: &mut usize) -> TimeDelta {
    let evaluator = FastEvaluator::new(activation);
    let steady = evaluator.steady(term);
    *spent += evaluator.spent.get().min(COST_LIMIT);
    steady
}

impl<'a> FastEvaluator<'a> {
    fn steady(&self, term: &'a Term) -> TimeDelta {
        if !term.uses.now {
            return TimeDelta::MAX;
        }
        let known = match &term.op {
            Op::Root(_) => Some(TimeDelta::zero()),
            Op::Variable(_) => Some(self.definition(term).map_or(TimeDelta::zero(), |term| self.steady(term))),
            Op::And | Op::Or => {
                let decisive = matches!(term.op, Op::Or);
                let decides =
                    |arg: &&'a Term| matches!(self.probe(arg), Ok(ValueRef::Bool(holds)) if holds == decisive);
                term.args.iter().filter(decides).map(|arg| self.steady(arg)).max()
            }
            Op::Conditional => match self.probe(&term.args[0]) {
                Ok(ValueRef::Bool(holds)) => {
                    Some(self.steady(&term.args[0]).min(self.steady(&term.args[2 - holds as usize])))
                }
                _ => None,
            },
            Op::Compare(_) => self.until_crossing(&term.args[0], &term.args[1]),
            Op::Call(signature) => self.until_calendar_turns(signature.name, &term.args),
            _ => None,
        };
        known.or_else(|| term.args.iter().map(|arg| self.steady(arg)).min()).unwrap_or_default()
    }

    /// For `now > t`, `now - t < d` and the like.
    fn until_crossing(&self, left: &'a Term, right: &'a Term) -> Option<TimeDelta> {
        let left_gains = self.difference_rises(left, right)?;
        let gap = match (self.probe(left).ok()?, self.probe(right).ok()?) {
            (ValueRef::Time(left), ValueRef::Time(right)) => right - left,
            (ValueRef::Duration(left), ValueRef::Duration(right)) => right.checked_sub(&left)?,
            _ => return None,
        };
        let wait = if left_gains { gap } else { -gap };
        Some(if wait < TimeDelta::zero() { TimeDelta::MAX } else { wait })
    }

    fn until_calendar_turns(&self, name: &str, args: &'a [Term]) -> Option<TimeDelta> {
        let (time, zone) = match args {
            [time] => (time, Tz::UTC),
            [time, Term { op: Op::Literal(Literal::Zone(zone)), .. }] => (time, *zone),
            _ => return None,
        };
        let reads_date = DATE_PARTS.contains(&name);
        self.rises(time).filter(|&rises| rises && (reads_date || name == "getHours"))?;
        let ValueRef::Time(time) = self.probe(time).ok()? else { return None };
        let quarter = time.duration_trunc(QUARTER).ok()? + QUARTER - time;
        Some(until_midnight(time, zone).filter(|_| reads_date).unwrap_or(quarter))
    }

    /// Whether the term is a constant plus `now`, or else a constant minus `now`. None if it is neither.
    fn rises(&self, term: &'a Term) -> Option<bool> {
        match (&term.op, term.function(), term.args.as_slice()) {
            (Op::Root(Root::Now), ..) => Some(true),
            (Op::Variable(_), ..) => self.rises(self.definition(term).ok()?),
            (_, Some("_+_"), [moving, fixed] | [fixed, moving]) if !fixed.uses.now => self.rises(moving),
            (_, Some("_-_"), [left, right]) => self.difference_rises(left, right),
            _ => None,
        }
    }

    fn difference_rises(&self, left: &'a Term, right: &'a Term) -> Option<bool> {
        match (left.uses.now, right.uses.now) {
            (true, false) => self.rises(left),
            (false, true) => self.rises(right).map(|rises| !rises),
            _ => None,
        }
    }
}

/// None if the clocks change first.
fn until_midnight(time: Time, zone: Tz) -> Option<TimeDelta> {
    let left = TimeDelta::days(1) - (time.with_timezone(&zone).time() - NaiveTime::MIN);
    let offset = |time: Time| zone.offset_from_utc_datetime(&time.naive_utc()).fix();
    (offset(time) == offset(time.checked_add_signed(left)?)).then_some(left)
}
