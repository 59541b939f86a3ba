//! When windows are open and freezes hold, whatever is planned.

use std::ops::Range;

use crate::api::time::Time;
use crate::policy::{ClauseId, Program, Window};

const MOST_OPENINGS: usize = 1000;

#[derive(Clone, Copy)]
pub struct Calendar<'a>(pub &'a Program);

/// A window or a freeze.
pub struct Period<'a> {
    pub id: &'a str,
    pub times: Times,
    /// The source of its `match`.
    pub matcher: Option<&'a str>,
    pub has_waivers: bool,
}

pub enum Times {
    /// `openings` is None if there are too many to list.
    Window {
        schedule: String,
        openings: Option<Vec<Range<Time>>>,
    },
    Freeze(Range<Time>),
}

impl<'a> Calendar<'a> {
    /// The freezes that overlap `time`, then every window.
    pub fn within(self, time: &Range<Time>) -> Vec<Period<'a>> {
        let Self(program) = self;
        let period = |clause: ClauseId, times| {
            let clause = &program[clause];
            let matcher = clause.matcher.as_ref().map(|matcher| matcher.source());
            Period { id: &clause.id, times, matcher, has_waivers: !clause.waivers.is_empty() }
        };
        let freezes = program.parts.freezes.iter().filter(|freeze| freeze.from < time.end && freeze.until > time.start);
        let freezes = freezes.map(|freeze| period(freeze.clause, Times::Freeze(freeze.from..freeze.until)));
        let maintenance = program.upgrades.iter().flat_map(|upgrade| &upgrade.maintenance);
        let windows = program.parts.windows.iter().flatten().chain(maintenance).map(|window| {
            period(window.clause, Times::Window { schedule: window.to_string(), openings: openings(window, time) })
        });
        freezes.chain(windows).collect()
    }
}

fn openings(window: &Window, time: &Range<Time>) -> Option<Vec<Range<Time>>> {
    let mut spans: Vec<Range<Time>> = Vec::new();
    let mut next = Some(time.start);
    for _ in 0..MOST_OPENINGS {
        let Some(start) = next.filter(|start| *start < time.end) else { return Some(spans) };
        let end = window.open_until(start);
        match (end, spans.last_mut()) {
            (Some(end), Some(last)) if last.end == start => last.end = end,
            (Some(end), _) => spans.push(start..end),
            (None, _) => {}
        }
        next = end.or_else(|| window.next_start(start));
    }
    None
}
