//! One edit, and what collects the edits to one subject.

use std::cmp::Ordering;

use chrono::TimeDelta;
use serde::Serialize;

use crate::api::time::format_duration;
use crate::api::{Documents, Origin, Position};
use crate::plan::Plan;
use crate::policy::Program;

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub documents: &'a Documents,
    pub program: &'a Program,
    pub plan: &'a Plan,
}

/// One edit to something that guards the cluster.
#[derive(Debug, Serialize)]
pub struct Change {
    pub direction: Direction,
    /// An id such as `production/weekend`, or a document's name.
    pub subject: String,
    pub message: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// In the pull request's files. None if the whole document is gone.
    pub source: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Direction {
    Looser,
    /// It may be either.
    Changed,
    Stricter,
}

impl Direction {
    pub(super) fn looser_if(looser: bool) -> Self {
        if looser { Self::Looser } else { Self::Stricter }
    }
}

/// Records the changes to one subject.
pub struct Log<'a> {
    pub changes: &'a mut Vec<Change>,
    pub subject: String,
    pub origin: Option<&'a Origin>,
    pub path: String,
}

impl Log<'_> {
    /// The log of the part `name`, which stands at `path` below this one.
    pub(super) fn part(&mut self, name: &str, path: &str) -> Log<'_> {
        let (subject, path) = (format!("{}/{name}", self.subject), format!("{}.{path}", self.path));
        Log { changes: self.changes, subject, origin: self.origin, path }
    }

    pub(super) fn add(&mut self, direction: Direction, field: &str, message: impl Into<String>) {
        self.edit(direction, field, message, None, None);
    }

    pub(super) fn edit(
        &mut self,
        direction: Direction,
        field: &str,
        message: impl Into<String>,
        before: Option<String>,
        after: Option<String>,
    ) {
        let path = if field.is_empty() { self.path.clone() } else { format!("{}.{field}", self.path) };
        let source = self.origin.map(|origin| origin.locate(&path).position());
        let subject = self.subject.clone();
        self.changes.push(Change { direction, subject, message: message.into(), before, after, source });
    }

    /// Text whose meaning cannot be compared, such as CEL.
    pub(super) fn text(&mut self, field: &str, before: Option<&str>, after: Option<&str>) {
        let (before, after) = (before.map(str::trim), after.map(str::trim));
        if before != after {
            let message = format!("Its `{field}` changed.");
            self.edit(Direction::Changed, field, message, before.map(Into::into), after.map(Into::into));
        }
    }

    pub(super) fn require(&mut self, before: &str, after: &str) {
        if after.trim() == "true" && before.trim() != "true" {
            self.edit(Direction::Looser, "require", "It can no longer fail.", Some(before.into()), Some(after.into()));
        } else {
            self.text("require", Some(before), Some(after));
        }
    }

    /// The `match` of something that only ever holds steps back.
    pub(super) fn matcher(&mut self, before: Option<&str>, after: Option<&str>) {
        let (direction, message) = match (before, after) {
            (None, Some(_)) => (Direction::Looser, "It applied to every step, and now has a `match`."),
            (Some(_), None) => (Direction::Stricter, "It now applies to every step."),
            _ => return self.text("match", before, after),
        };
        self.edit(direction, "match", message, before.map(Into::into), after.map(Into::into));
    }

    /// A wait, which protects more the longer it is.
    pub(super) fn pause(&mut self, field: &str, what: &str, before: TimeDelta, after: TimeDelta) {
        let verb = match after.cmp(&before) {
            Ordering::Less => "shortened",
            Ordering::Equal => return,
            Ordering::Greater => "lengthened",
        };
        let message = format!("{what} is {verb} from {} to {}.", format_duration(before), format_duration(after));
        self.add(Direction::looser_if(after < before), field, message);
    }

    /// A switch that is looser when it is `loose`, with that consequence.
    pub(super) fn switch(&mut self, field: &str, (before, after): (bool, bool), loose: bool, consequence: &str) {
        if before != after {
            let consequence = if after == loose { format!(": {consequence}") } else { String::new() };
            self.add(Direction::looser_if(after == loose), field, format!("`{field}` is now {after}{consequence}."));
        }
    }
}

/// An item before and after. Those of the pull request come with their place in the list.
pub enum Pair<'a, T> {
    Removed(&'a T),
    Added(usize, &'a T),
    Kept(&'a T, usize, &'a T),
}

/// Pairs items that are `same`, then among the rest those that are `alike`.
pub fn pair<'a, T>(
    base: &'a [T],
    head: &'a [T],
    same: impl Fn(&T, &T) -> bool,
    alike: impl Fn(&T, &T) -> bool,
) -> Vec<Pair<'a, T>> {
    let mut left: Vec<_> = base.iter().collect();
    let mut partners = vec![None; head.len()];
    for test in [&same as &dyn Fn(&T, &T) -> bool, &alike] {
        for (item, partner) in head.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
            *partner = left.iter().position(|old| test(old, item)).map(|index| left.remove(index));
        }
    }
    let present = head.iter().zip(partners).enumerate().map(|(index, (new, old))| match old {
        Some(old) => Pair::Kept(old, index, new),
        None => Pair::Added(index, new),
    });
    left.into_iter().map(Pair::Removed).chain(present).collect()
}
