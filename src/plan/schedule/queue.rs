//! Waiting steps in a tree, by what they have in common. Whatever holds one step under a branch holds them all, so all of
//! them can be put aside at once, and the first step that is left is always at hand.

use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::HashMap;

/// A place in `Queue::branches`.
pub type BranchId = usize;

const ROOT: BranchId = 0;

pub struct Queue<Key> {
    branches: Vec<Branch<Key>>,
    children: HashMap<(BranchId, Key), BranchId>,
}

struct Branch<Key> {
    /// None for the root.
    parent: Option<(BranchId, Key)>,
    /// A leaf's steps, or else what each child offers.
    steps: BTreeSet<usize>,
    /// The only children that count, while some are put aside.
    only: Option<Vec<BranchId>>,
    /// Its first step that is not put aside.
    offers: Option<usize>,
}

impl<Key> Default for Queue<Key> {
    fn default() -> Self {
        Self { branches: vec![Branch::under(None)], children: HashMap::default() }
    }
}

impl<Key: Copy + Eq + Hash> Queue<Key> {
    /// The branch at the end of this path, which is made if need be. Steps go only to branches that have no child.
    pub fn leaf(&mut self, path: impl Iterator<Item = Key>) -> BranchId {
        path.fold(ROOT, |parent, key| {
            *self.children.entry((parent, key)).or_insert_with(|| {
                self.branches.push(Branch::under(Some((parent, key))));
                self.branches.len() - 1
            })
        })
    }

    pub fn first(&self) -> Option<usize> {
        self.branches[ROOT].offers
    }

    pub fn steps(&self, leaf: BranchId) -> impl Iterator<Item = usize> {
        self.branches[leaf].steps.iter().copied()
    }

    /// The branches from this one up, each with the key that leads to it.
    pub fn path(&self, branch: BranchId) -> impl Iterator<Item = (BranchId, Key)> {
        let branches = std::iter::successors(Some(branch), |&branch| Some(self.branches[branch].parent?.0));
        branches.filter_map(|branch| Some((branch, self.branches[branch].parent?.1)))
    }

    pub fn insert(&mut self, leaf: BranchId, step: usize) {
        self.branches[leaf].steps.insert(step);
        self.update(leaf);
    }

    pub fn remove(&mut self, leaf: BranchId, step: usize) {
        self.branches[leaf].steps.remove(&step);
        self.update(leaf);
    }

    /// Puts aside all that is under the branch, but for the children with these keys.
    pub fn put_aside(&mut self, branch: BranchId, except: impl IntoIterator<Item = Key>) {
        let kept = except.into_iter().filter_map(|key| self.children.get(&(branch, key)).copied());
        self.branches[branch].only = Some(kept.collect());
        self.update(branch);
    }

    pub fn take_back(&mut self, branch: BranchId) {
        self.branches[branch].only = None;
        self.update(branch);
    }

    fn update(&mut self, mut id: BranchId) {
        loop {
            let offers = match &self.branches[id].only {
                Some(children) => children.iter().filter_map(|&child| self.branches[child].offers).min(),
                None => self.branches[id].steps.first().copied(),
            };
            let offered = std::mem::replace(&mut self.branches[id].offers, offers);
            let Some((parent, _)) = self.branches[id].parent.filter(|_| offered != offers) else { return };
            let steps = &mut self.branches[parent].steps;
            offered.inspect(|step| _ = steps.remove(step));
            steps.extend(offers);
            id = parent;
        }
    }
}

impl<Key> Branch<Key> {
    fn under(parent: Option<(BranchId, Key)>) -> Self {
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
