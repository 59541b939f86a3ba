//! Finds among many clauses the few whose `match` may hold, so that a window for each node costs no more than one.

use std::collections::{HashMap, HashSet};

use super::cel::{Bindings, Expression, Pin};
use super::{ClauseId, Program};

pub struct Shortlist<'a> {
    /// The places of the clauses that must always be asked.
    unpinned: Vec<usize>,
    subjects: Vec<Subject<'a>>,
}

/// Something that several clauses compare with strings.
struct Subject<'a> {
    /// One of those clauses, and its comparison.
    sample: (ClauseId, Pin<'a>),
    places: Vec<usize>,
    by_value: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Shortlist<'a> {
    pub fn new(program: &'a Program, clauses: impl Iterator<Item = ClauseId>) -> Self {
        let pins = |id: ClauseId| program[id].matcher.as_ref().map(Expression::pins).unwrap_or_default();
        let pinned: Vec<_> = clauses.map(|id| (id, pins(id))).collect();
        // Each policy has its own variables.
        let key = |id: ClauseId, pin: &Pin<'a>| (program[id].policy, pin.subject.clone());
        let mut values: HashMap<_, HashSet<&str>> = HashMap::new();
        for (id, pins) in &pinned {
            pins.iter().for_each(|pin| values.entry(key(*id, pin)).or_default().extend(&pin.values));
        }

        let mut list = Self { unpinned: Vec::new(), subjects: Vec::new() };
        let mut by_key = HashMap::new();
        for (place, (id, pins)) in pinned.into_iter().enumerate() {
            let Some(pin) = pins.into_iter().max_by_key(|pin| values[&key(id, pin)].len()) else {
                list.unpinned.push(place);
                continue;
            };
            let accepted = pin.values.clone();
            let index = *by_key.entry(key(id, &pin)).or_insert_with(|| {
                list.subjects.push(Subject { sample: (id, pin), places: Vec::new(), by_value: HashMap::new() });
                list.subjects.len() - 1
            });
            let subject = &mut list.subjects[index];
            subject.places.push(place);
            accepted.into_iter().for_each(|value| subject.by_value.entry(value).or_default().push(place));
        }
        list
    }

    /// Places among the clauses, rising. The `match` of every other clause is false.
    pub fn candidates<'b>(&self, bindings: impl Fn(ClauseId) -> Bindings<'b>) -> Vec<usize> {
        let mut places = self.unpinned.clone();
        for Subject { sample: (id, pin), places: all, by_value } in &self.subjects {
            places
                .extend(pin.read(&bindings(*id)).map_or(Some(all), |value| by_value.get(value)).into_iter().flatten());
        }
        places.sort_unstable();
        places.dedup();
        places
    }
}
