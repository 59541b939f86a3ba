//! When windows and freezes let a step start. The planner, its later checks and the linter all ask here.

use chrono::{DurationRound, TimeDelta};

use super::{ClauseId, Fit, Freeze, Program, Window, fit};
use crate::api::time::Time;
use crate::api::{Fact, Version};

/// How far ahead a start is looked for.
const HORIZON: TimeDelta = TimeDelta::days(366);
/// A freeze that lasts longer is one until further notice. Neither cron nor RFC 3339 reaches past such dates as 9999.
const LONGEST_FREEZE: TimeDelta = TimeDelta::days(36_525);

/// One thing in the calendar that a step must satisfy.
#[derive(Clone)]
pub enum Restriction<'a> {
    /// Those of one policy's windows that match the step, which must fit in them.
    Windows(Vec<&'a Window>),
    /// An upgrade's own windows, in which the step need only start.
    Maintenance(&'a [Window]),
    Freeze(&'a Freeze),
}

/// A window or a freeze lets no step start at the time that was asked.
#[derive(Clone, Copy)]
pub struct Closed {
    /// The next time that is worth trying, if there is one.
    until: Option<Time>,
    /// Its end is stated, so the search for an open window gets its whole horizon again from there.
    has_stated_end: bool,
}

impl Closed {
    /// Until the first whole minute from this time.
    pub fn at_least_until(time: Option<Time>) -> Self {
        Self { until: time.and_then(|time| time.duration_round_up(TimeDelta::minutes(1)).ok()), has_stated_end: false }
    }

    pub fn until(end: Time) -> Self {
        Self { until: Some(end), has_stated_end: true }
    }
}

impl<'a> Restriction<'a> {
    pub fn windows(&self) -> Vec<&'a Window> {
        match self {
            Self::Windows(windows) => windows.clone(),
            Self::Maintenance(windows) => windows.iter().collect(),
            Self::Freeze(_) => Vec::new(),
        }
    }

    pub fn clauses(&self) -> Vec<ClauseId> {
        match self {
            Self::Windows(windows) => windows.iter().map(|window| window.clause).collect(),
            Self::Maintenance(windows) => windows.iter().take(1).map(|window| window.clause).collect(),
            Self::Freeze(freeze) => vec![freeze.clause],
        }
    }

    /// What it says, before any waiver, of a step of this length that starts at `time`.
    pub fn closed(&self, time: Time, length: TimeDelta) -> Option<Closed> {
        let fit = match self {
            Self::Windows(windows) => fit(windows.iter().copied(), time, length),
            Self::Maintenance(windows) => fit(windows.iter(), time, TimeDelta::zero()),
            Self::Freeze(freeze) => {
                let overlaps = time < freeze.until && (time >= freeze.from || time + length > freeze.from);
                let end = Some(freeze.until).filter(|&end| end - time <= LONGEST_FREEZE);
                return overlaps.then(|| Closed { has_stated_end: true, ..Closed::at_least_until(end) });
            }
        };
        match fit {
            Fit::Open(_) => None,
            Fit::Closed(next) => Some(Closed::at_least_until(next)),
        }
    }
}

impl Program {
    /// What waivers leave of a gate that is closed at `time`: nothing while one holds, and no more than the time until
    /// one begins. A waiver of any of these clauses will do, so joined windows are lifted together.
    pub fn unless_waived(
        &self,
        closed: Closed,
        clauses: &[ClauseId],
        target: &Fact<Version>,
        time: Time,
    ) -> Option<Closed> {
        match clauses.iter().filter_map(|&clause| self[clause].waived_from(target, time)).min() {
            Some(from) if from == time => None,
            Some(from) if from - time <= LONGEST_FREEZE && closed.until.is_none_or(|until| from < until) => {
                Some(Closed::until(from))
            }
            _ => Some(closed),
        }
    }
}

/// Lets each gate in turn push the time forward, until none does. None if that takes past the horizon or `give_up_at`.
pub fn first_open<Gate, Error>(
    gates: &[Gate],
    mut time: Time,
    give_up_at: Option<Time>,
    mut closed: impl FnMut(&Gate, Time) -> Result<Option<Closed>, Error>,
) -> Result<Option<Time>, Error> {
    let mut horizon = time + HORIZON;
    let mut open_in_a_row = 0;
    for gate in gates.iter().cycle() {
        if open_in_a_row == gates.len() {
            break;
        }
        while let Some(Closed { until, has_stated_end }) = closed(gate, time)? {
            let Some(until) = until else { return Ok(None) };
            (time, open_in_a_row) = (until, 0);
            if has_stated_end {
                horizon = time + HORIZON;
            }
            if time > give_up_at.unwrap_or(horizon) {
                return Ok(None);
            }
        }
        open_in_a_row += 1;
    }
    Ok(Some(time))
}
