//! Remembers the expressions that have met the cost limit, so that a plan pays for that once and not at every node.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Expression;

/// What it holds depends on the order of evaluation, so each thread needs its own.
#[derive(Default)]
pub struct Overruns {
    any: AtomicBool,
    addresses: Mutex<BTreeSet<usize>>,
}

impl Overruns {
    pub(super) fn add(&self, expression: &Expression) {
        self.addresses().insert(std::ptr::from_ref(expression).addr());
        self.any.store(true, Ordering::Relaxed);
    }

    pub(super) fn has(&self, expression: &Expression) -> bool {
        self.any.load(Ordering::Relaxed) && self.addresses().contains(&std::ptr::from_ref(expression).addr())
    }

    fn addresses(&self) -> MutexGuard<'_, BTreeSet<usize>> {
        self.addresses.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
