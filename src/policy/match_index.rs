//! Finds among many clauses the few whose `match` may hold, so that a window for each node costs no more than one.

use std::collections::{HashMap, HashSet};

use super::cel::{Bindings, Expression, Pin};
use super::{ClauseId, Program};

pub struct MatchIndex<'a> {
    /// The positions of the clauses that must always be asked.
    unpinned: Vec<usize>,
    compared: Vec<ComparedValue<'a>>,
}

/// Something that several clauses compare with strings.
struct ComparedValue<'a> {
    /// One of those clauses, and its comparison.
    sample: (ClauseId, Pin<'a>),
    positions: Vec<usize>,
    by_value: HashMap<&'a str, Vec<usize>>,
}

impl<'a> MatchIndex<'a> {
    pub fn new(program: &'a Program, clauses: impl Iterator<Item = ClauseId>) -> Self {
        let pins = |id: ClauseId| program[id].matcher.as_ref().map(Expression::pins).unwrap_or_default();
        let pinned: Vec<_> = clauses.map(|id| (id, pins(id))).collect();
        // Each policy has its own variables.
        let key = |id: ClauseId, pin: &Pin<'a>| (program[id].policy, pin.subject.clone());
        let mut values: HashMap<_, HashSet<&str>> = HashMap::new();
        for (id, pins) in &pinned {
            pins.iter().for_each(|pin| values.entry(key(*id, pin)).or_default().extend(&pin.values));
        }

        let mut index = Self { unpinned: Vec::new(), compared: Vec::new() };
        let mut by_key = HashMap::new();
        for (position, (id, pins)) in pinned.into_iter().enumerate() {
            let Some(pin) = pins.into_iter().max_by_key(|pin| values[&key(id, pin)].len()) else {
                index.unpinned.push(position);
                continue;
            };
            let accepted = pin.values.clone();
            let at = *by_key.entry(key(id, &pin)).or_insert_with(|| {
                index.compared.push(ComparedValue {
                    sample: (id, pin),
                    positions: Vec::new(),
                    by_value: HashMap::new(),
                });
                index.compared.len() - 1
            });
            let subject = &mut index.compared[at];
            subject.positions.push(position);
            accepted.into_iter().for_each(|value| subject.by_value.entry(value).or_default().push(position));
        }
        index
    }

    /// Positions among the clauses, in ascending order. The `match` of every other clause is false.
    pub fn candidates<'b>(&self, bindings: impl Fn(ClauseId) -> Bindings<'b>) -> Vec<usize> {
        let mut positions = self.unpinned.clone();
        for ComparedValue { sample: (id, pin), positions: all, by_value } in &self.compared {
            positions
                .extend(pin.read(&bindings(*id)).map_or(Some(all), |value| by_value.get(value)).into_iter().flatten());
        }
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}
