//! Recurring windows. Cron is matched against the wall clock, and daylight saving is resolved here.

use std::fmt;

use chrono::{MappedLocalTime, NaiveDateTime, SubsecRound, TimeDelta, TimeZone};
use chrono_tz::{GapInfo, Tz};
use croner::Cron;

use super::ClauseId;
use crate::api::time::{Time, format_duration};

/// Open during `[start, start + duration)` for each start.
#[derive(Debug)]
pub struct Window {
    pub clause: ClauseId,
    pub duration: TimeDelta,
    pub zone: Tz,
    pub(super) start: String,
    pub(super) cron: Cron,
}

impl Window {
    /// The first start after `time`.
    pub fn next_start(&self, time: Time) -> Option<Time> {
        let starts = self.cron.iter_after(self.wall_clock(time).and_utc());
        starts.filter_map(|start| self.instant(start.naive_utc())).find(|&start| start > time)
    }

    /// When the window closes, if it is open at `time`.
    pub fn open_until(&self, time: Time) -> Option<Time> {
        let wall = self.wall_clock(time);
        // In a repeated hour, a start with a later wall time may already have happened.
        let repeat = match self.zone.from_local_datetime(&wall) {
            MappedLocalTime::Ambiguous(first, second) => second - first,
            _ => TimeDelta::zero(),
        };
        let starts = self.cron.iter_before((wall + repeat + TimeDelta::seconds(1)).and_utc());
        let start = starts.filter_map(|start| self.instant(start.naive_utc())).find(|&start| start <= time)?;
        Some(start + self.duration).filter(|&end| end > time)
    }

    fn wall_clock(&self, time: Time) -> NaiveDateTime {
        time.trunc_subsecs(0).with_timezone(&self.zone).naive_local()
    }

    /// A skipped time happens when the gap ends, and a repeated one the first time.
    fn instant(&self, wall: NaiveDateTime) -> Option<Time> {
        let local = self.zone.from_local_datetime(&wall).earliest();
        local.or_else(|| GapInfo::new(&wall, &self.zone)?.end).map(|time| time.to_utc())
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` for {} ({})", self.start, format_duration(self.duration), self.zone)
    }
}

/// What joined windows say of a step.
#[derive(Debug, PartialEq, Eq)]
pub enum Fit {
    /// They stay open at least until this time.
    Open(Time),
    /// The next start that is worth trying, if there is one.
    Closed(Option<Time>),
}

/// Whether joined windows are open at `start` and stay so for `length`.
pub fn fit<'a>(windows: impl Iterator<Item = &'a Window> + Clone, start: Time, length: TimeDelta) -> Fit {
    let mut open = start;
    while let Some(end) = windows.clone().filter_map(|window| window.open_until(open)).max() {
        open = end;
        if open >= start + length {
            return Fit::Open(open);
        }
    }
    Fit::Closed(windows.filter_map(|window| window.next_start(open)).min())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::time::{parse_duration, parse_time};
    use crate::policy::cron;

    fn window(start: &str, duration: &str, zone: &str) -> Window {
        let (duration, zone, cron) =
            (parse_duration(duration).unwrap(), zone.parse().unwrap(), cron::parse(start).unwrap());
        Window { clause: ClauseId(0), duration, zone, start: start.into(), cron }
    }

    fn at(text: &str) -> Time {
        parse_time(&format!("{text}:00Z")).unwrap()
    }

    #[test]
    fn a_skipped_start_opens_when_the_gap_ends() {
        for (start, opens) in [("0 2 * * 0", "01:00"), ("30 2,14 * * *", "01:00"), ("*/20 2 * * *", "01:00")] {
            let window = window(start, "1h", "Europe/Paris");
            let opens = at(&format!("2027-03-28T{opens}"));
            assert_eq!(window.next_start(at("2027-03-27T20:00")), Some(opens), "{start}");
            assert_eq!(window.open_until(opens), Some(opens + TimeDelta::hours(1)), "{start}");
        }
    }

    #[test]
    fn a_repeated_start_opens_once() {
        let window = window("30 2 * * 0", "45m", "Europe/Paris");
        assert_eq!(window.next_start(at("2027-10-30T20:00")), Some(at("2027-10-31T00:30")));
        assert_eq!(window.open_until(at("2027-10-31T01:10")), Some(at("2027-10-31T01:15")));
        assert_eq!(window.open_until(at("2027-10-31T01:40")), None);
        assert_eq!(window.next_start(at("2027-10-31T01:10")), Some(at("2027-11-07T01:30")));
    }

    #[test]
    fn a_step_may_span_windows_that_touch() {
        let windows = [window("0 1 * * *", "1h", "UTC"), window("0 2 * * *", "5m", "UTC")];
        let fit = |start| fit(windows.iter(), at(start), TimeDelta::minutes(10));
        assert_eq!(fit("2026-03-04T01:55"), Fit::Open(at("2026-03-04T02:05")));
        assert_eq!(fit("2026-03-04T01:56"), Fit::Closed(Some(at("2026-03-05T01:00"))));
    }
}
