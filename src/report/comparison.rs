//! `--base` in words, for every format.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use super::words::{self, count, fold};
use crate::plan::compare::{BaseError, Change, Difference, Direction};
use crate::plan::{Plan, PlannedStep, Verdict};

pub const TITLE: &str = "Compared with the base";
pub const BASE_INVALID: &str =
    "The base has errors, so nothing was compared. Check by eye that no policy or setting is loosened.";

pub fn heading(direction: Direction) -> &'static str {
    match direction {
        Direction::Looser => "Looser",
        Direction::Changed => "Changed, and may be looser",
        Direction::Stricter => "Stricter",
    }
}

pub fn by_direction(changes: &[Change]) -> impl Iterator<Item = &[Change]> {
    changes.chunk_by(|a, b| a.direction == b.direction)
}

pub fn base_error(error: &BaseError) -> String {
    error.source.as_ref().map_or(error.message.clone(), |source| format!("{source}: {}", error.message))
}

/// What happens to the plan, in a few sentences.
pub fn summary(difference: &Difference, plan: &Plan) -> String {
    let base = &difference.base;
    let mut sentences = Vec::new();
    if base.documents == 0 {
        sentences.push("The base has no upgrade or policy.".to_owned());
    } else if base.verdict != plan.verdict {
        sentences.push(format!("The verdict was {:?}, and is now {:?}.", base.verdict, plan.verdict));
    }
    if [base.verdict, plan.verdict].contains(&Verdict::Unknown) {
        sentences.push("The steps of an Unknown plan cannot be compared.".to_owned());
        return sentences.join(" ");
    }
    let amounts = |verb: &str, steps: usize, reboots: usize| match (steps, reboots) {
        (0, _) => None,
        (_, 0) => Some(format!("{verb} {}.", count(steps, "step"))),
        _ => Some(format!("{verb} {} and {}.", count(steps, "step"), count(reboots, "reboot"))),
    };
    let added = amounts("Adds", difference.steps_added.len(), difference.reboots_added);
    let removed = amounts("Removes", difference.steps_removed.len(), difference.reboots_removed);
    if plan.waves.is_empty() && removed.is_none() {
        sentences.push("Neither plan has a step.".to_owned());
    } else if added.is_none() && removed.is_none() {
        let order = if base.id == plan.id { "" } else { ", in another order" };
        sentences.push(format!("The steps are the same{order}."));
    }
    sentences.extend(added.into_iter().chain(removed));
    sentences.extend(match (difference.ends_later_by_seconds, plan.waves.last().map(|wave| wave.end), base.end) {
        (Some(0), ..) => Some("It ends at the same time.".to_owned()),
        (Some(seconds), ..) => {
            let way = if seconds > 0 { "later" } else { "sooner" };
            Some(format!("It ends {} {way}.", words::roughly(TimeDelta::seconds(seconds))))
        }
        (None, Some(None), Some(_)) => Some("Its end is no longer known.".to_owned()),
        _ => None,
    });
    sentences.join(" ")
}

/// One line for each component and version that is added (`+`) or removed (`-`).
pub fn steps(difference: &Difference, plan: &Plan, most_nodes: usize) -> Vec<String> {
    if [difference.base.verdict, plan.verdict].contains(&Verdict::Unknown) {
        return Vec::new();
    }
    let lines = |sign: char, steps: &[PlannedStep]| -> Vec<String> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for step in steps {
            groups.entry((step.kind, &step.to, step.goal, step.schematic.as_deref())).or_default().push(&step.node);
        }
        let groups = groups.into_iter();
        groups
            .map(|((kind, to, goal, schematic), on)| {
                format!(
                    "{sign} {} {} on {}",
                    words::component(kind),
                    words::arrival(goal, to, schematic),
                    fold(on, most_nodes)
                )
            })
            .collect()
    };
    [lines('-', &difference.steps_removed), lines('+', &difference.steps_added)].concat()
}

/// The value before and after, as the lines of a diff.
pub fn diff(change: &Change) -> Vec<String> {
    let sides = [('-', &change.before), ('+', &change.after)];
    let lines =
        sides.into_iter().flat_map(|(sign, text)| text.iter().flat_map(|it| it.lines()).map(move |it| (sign, it)));
    lines.map(|(sign, line)| format!("{sign} {line}")).collect()
}
