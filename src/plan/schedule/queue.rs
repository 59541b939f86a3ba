//! Waiting steps in a tree, by what they have in common. Whatever holds one step under a fork holds them all, so a
//! whole branch can be put aside at once, and the first step that is left is always at hand.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

/// A place in `Queue::forks`.
pub(super) type ForkId = usize;

const ROOT: ForkId = 0;

pub(super) struct Queue<Key> {
    forks: Vec<Fork<Key>>,
    children: HashMap<(ForkId, Key), ForkId>,
}

struct Fork<Key> {
    /// None for the root.
    parent: Option<(ForkId, Key)>,
    /// A leaf's steps, or else what each child offers.
    steps: BTreeSet<usize>,
    /// The only children that count, while some are put aside.
    only: Option<Vec<ForkId>>,
    /// Its first step that is not put aside.
    offers: Option<usize>,
}

impl<Key> Default for Queue<Key> {
    fn default() -> Self {
        Self { forks: vec![Fork::under(None)], children: HashMap::new() }
    }
}

impl<Key: Copy + Eq + Hash> Queue<Key> {
    /// The fork at the end of this path, which is made if need be. Steps go only to forks that have no child.
    pub fn leaf(&mut self, path: impl Iterator<Item = Key>) -> ForkId {
        path.fold(ROOT, |parent, key| {
            *self.children.entry((parent, key)).or_insert_with(|| {
                self.forks.push(Fork::under(Some((parent, key))));
                self.forks.len() - 1
            })
        })
    }

    pub fn first(&self) -> Option<usize> {
        self.forks[ROOT].offers
    }

    pub fn steps(&self, leaf: ForkId) -> impl Iterator<Item = usize> {
        self.forks[leaf].steps.iter().copied()
    }

    /// The forks from this one up, each with the key that leads to it.
    pub fn path(&self, fork: ForkId) -> impl Iterator<Item = (ForkId, Key)> {
        let forks = std::iter::successors(Some(fork), |&fork| Some(self.forks[fork].parent?.0));
        forks.filter_map(|fork| Some((fork, self.forks[fork].parent?.1)))
    }

    pub fn insert(&mut self, leaf: ForkId, step: usize) {
        self.forks[leaf].steps.insert(step);
        self.update(leaf);
    }

    pub fn remove(&mut self, leaf: ForkId, step: usize) {
        self.forks[leaf].steps.remove(&step);
        self.update(leaf);
    }

    /// Puts aside all that is under the fork, but for the children with these keys.
    pub fn put_aside(&mut self, fork: ForkId, except: impl IntoIterator<Item = Key>) {
        let kept = except.into_iter().filter_map(|key| self.children.get(&(fork, key)).copied());
        self.forks[fork].only = Some(kept.collect());
        self.update(fork);
    }

    pub fn take_back(&mut self, fork: ForkId) {
        self.forks[fork].only = None;
        self.update(fork);
    }

    fn update(&mut self, mut id: ForkId) {
        loop {
            let offers = match &self.forks[id].only {
                Some(children) => children.iter().filter_map(|&child| self.forks[child].offers).min(),
                None => self.forks[id].steps.first().copied(),
            };
            let offered = std::mem::replace(&mut self.forks[id].offers, offers);
            let Some((parent, _)) = self.forks[id].parent.filter(|_| offered != offers) else { return };
            let steps = &mut self.forks[parent].steps;
            offered.inspect(|step| _ = steps.remove(step));
            steps.extend(offers);
            id = parent;
        }
    }
}

impl<Key> Fork<Key> {
    fn under(parent: Option<(ForkId, Key)>) -> Self {
        Self { parent, steps: BTreeSet::new(), only: None, offers: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offers_the_first_step_that_is_not_put_aside() {
        let mut queue = Queue::default();
        let leaves = ["ax", "ay", "bx", "ax"].map(|path| queue.leaf(path.chars()));
        leaves.iter().enumerate().for_each(|(step, &leaf)| queue.insert(leaf, step));
        let (a, _) = queue.path(leaves[0]).last().unwrap();
        assert_eq!(queue.first(), Some(0));
        queue.put_aside(a, ['y']);
        assert_eq!(queue.first(), Some(1));
        queue.remove(leaves[1], 1);
        assert_eq!(queue.first(), Some(2));
        queue.put_aside(leaves[2], []);
        queue.remove(leaves[0], 0);
        assert_eq!(queue.first(), None);
        queue.take_back(a);
        assert_eq!(queue.first(), Some(3));
    }
}
