//! A window or a freeze, as the timeline shades it.

use std::ops::Range;

use chrono_tz::Tz;

use crate::api::time::Time;
use crate::plan::{Period, Times};
use crate::report::words::instant;

pub struct Lane<'a> {
    pub id: &'a str,
    /// `window` or `freeze`.
    pub kind: &'static str,
    pub description: String,
    pub spans: Vec<Range<Time>>,
}

impl<'a> Lane<'a> {
    pub fn new(period: Period<'a>, zone: Tz) -> Self {
        let (kind, when, spans) = match period.times {
            Times::Window { schedule, openings: Some(spans) } => ("window", format!("opens {schedule}"), spans),
            Times::Window { schedule, .. } => ("window", format!("opens {schedule}, too often to draw"), Vec::new()),
            Times::Freeze(span) => {
                let when = format!("frozen from {} until {}", instant(span.start, zone), instant(span.end, zone));
                ("freeze", when, vec![span])
            }
        };
        let only = period.matcher.map_or(String::new(), |matcher| format!(", for steps with `{matcher}`"));
        let waived = if period.has_waivers { ", unless waived" } else { "" };
        Self { id: period.id, kind, description: format!("{when}{only}{waived}"), spans }
    }
}
