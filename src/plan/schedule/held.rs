//! Steps that left their line because a rule that reads other nodes holds them.
//!
//! Such a rule says the same of all steps with equal inputs, so they go back to their line one by one, and only for as
//! long as it lets them through.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::lines::Lines;
use super::queue::BranchId;
use crate::policy::cel::InputFingerprint;

/// A line, and what holds some of its steps.
pub type HeldGroup = (BranchId, Cause);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// This step has no room to drain, which says nothing of another.
    Room(usize),
    /// A rule's place among the rules, and its inputs.
    Rule(usize, InputFingerprint),
}

#[derive(Default)]
pub struct Held {
    groups: BTreeMap<HeldGroup, BTreeSet<usize>>,
    /// The steps that have gone back to their line to be asked for their group.
    delegates: HashMap<usize, HeldGroup>,
    /// The groups that are known to be held until another step starts.
    refused: Vec<HeldGroup>,
}

impl Held {
    /// Other nodes have changed, so the first step of each group is asked again.
    pub fn reconsider(&mut self, lines: &mut Lines) {
        self.refused.clear();
        let groups: Vec<_> = self.groups.keys().cloned().collect();
        groups.into_iter().for_each(|group| self.delegate(group, 0, lines));
    }

    /// Takes note that the rules were asked about a step, and that this reason, if any, holds it.
    pub fn asked(&mut self, step: usize, holds: Option<HeldGroup>, lines: &mut Lines) {
        match self.delegates.remove(&step) {
            Some(group) if Some(&group) == holds.as_ref() => self.refused.push(group),
            Some(group) => self.delegate(group, step + 1, lines),
            None => {}
        }
        if let Some(group) = holds {
            self.groups.entry(group).or_default().insert(step);
        }
    }

    /// A start changes the cluster for the steps that come after it in the order.
    pub fn started(&mut self, step: usize, lines: &mut Lines) {
        for group in std::mem::take(&mut self.refused) {
            self.delegate(group, step + 1, lines);
        }
    }

    pub fn out_of(&self, line: BranchId) -> impl Iterator<Item = usize> {
        let groups = self.groups.range((line, Cause::Room(0))..(line + 1, Cause::Room(0)));
        groups.flat_map(|(_, steps)| steps.iter().copied())
    }

    fn delegate(&mut self, group: HeldGroup, from: usize, lines: &mut Lines) {
        let Some(steps) = self.groups.get_mut(&group) else { return };
        let Some(&step) = steps.range(from..).next() else { return };
        steps.remove(&step);
        if steps.is_empty() {
            self.groups.remove(&group);
        }
        lines.rejoin(step);
        self.delegates.insert(step, group);
    }
}
