//! Steps that left their line because a rule that reads other nodes holds them.
//!
//! Such a rule says the same of all steps with equal inputs, so they go back to their line one by one, and only for as
//! long as it lets them through.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::lines::Lines;
use super::queue::ForkId;
use crate::policy::cel::Inputs;

/// A line, and what holds some of its steps.
pub(super) type Reason = (ForkId, Cause);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    /// This step has no room to drain, which says nothing of another.
    Room(usize),
    /// A rule's place among the rules, and its inputs.
    Rule(usize, Inputs),
}

#[derive(Default)]
pub(super) struct Held {
    groups: BTreeMap<Reason, BTreeSet<usize>>,
    /// The steps that have gone back to their line to be asked for their group.
    delegates: HashMap<usize, Reason>,
    /// The groups that are known to be held until another step starts.
    refused: Vec<Reason>,
}

impl Held {
    /// Other nodes have changed, so each group sends its first step.
    pub fn reconsider(&mut self, lines: &mut Lines) {
        self.refused.clear();
        let reasons: Vec<_> = self.groups.keys().cloned().collect();
        reasons.into_iter().for_each(|reason| self.delegate(reason, 0, lines));
    }

    /// Takes note that the rules were asked about a step, and that this reason, if any, holds it.
    pub fn asked(&mut self, step: usize, holds: Option<Reason>, lines: &mut Lines) {
        match self.delegates.remove(&step) {
            Some(reason) if Some(&reason) == holds.as_ref() => self.refused.push(reason),
            Some(reason) => self.delegate(reason, step + 1, lines),
            None => {}
        }
        if let Some(reason) = holds {
            self.groups.entry(reason).or_default().insert(step);
        }
    }

    /// A start changes the cluster for the steps that come after it in the order.
    pub fn started(&mut self, step: usize, lines: &mut Lines) {
        for reason in std::mem::take(&mut self.refused) {
            self.delegate(reason, step + 1, lines);
        }
    }

    pub fn out_of(&self, line: ForkId) -> impl Iterator<Item = usize> {
        let groups = self.groups.range((line, Cause::Room(0))..(line + 1, Cause::Room(0)));
        groups.flat_map(|(_, steps)| steps.iter().copied())
    }

    fn delegate(&mut self, reason: Reason, from: usize, lines: &mut Lines) {
        let Some(steps) = self.groups.get_mut(&reason) else { return };
        let Some(&step) = steps.range(from..).next() else { return };
        steps.remove(&step);
        if steps.is_empty() {
            self.groups.remove(&reason);
        }
        lines.rejoin(step);
        self.delegates.insert(step, reason);
    }
}
