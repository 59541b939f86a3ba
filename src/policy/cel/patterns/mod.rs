//! Regular expressions. A dozen bytes can compile to megabytes, and a search can read its text again and again, so
//! both are paid for.

mod compile;
mod search;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use self::compile::{CompiledPattern, PatternResult, SMALLEST, compile};
use super::limits::BYTES_PER_UNIT;

pub use self::compile::PatternError;
pub use self::search::Pattern;

/// The bytes that the literal patterns of one policy may take. Those of the smallest size are free.
const MAX_POLICY_SIZE: usize = 64 << 20;
/// What compiling the literal patterns of all documents may cost, in the units of the cost limit.
const MAX_TOTAL_COST: usize = 50_000_000;
/// The bytes that a plan keeps of the patterns that its expressions have computed.
const MAX_RECENT_SIZE: usize = 16 << 20;
/// What compiling any pattern costs, and what each of its bytes adds.
const COMPILING: usize = 2_000;
const COMPILING_A_BYTE: usize = 50;

/// The literal patterns of one policy, each compiled once.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    known: Arc<Mutex<PatternCache>>,
    /// Shared by all policies and upgrades.
    total_cost: Arc<AtomicUsize>,
    built_in: bool,
}

/// The patterns that expressions have computed. A loop tends to ask for the same ones again and again.
#[derive(Default)]
pub struct RecentPatterns(PatternCache);

#[derive(Debug, Default)]
struct PatternCache {
    by_text: HashMap<String, PatternResult>,
    size: usize,
}

impl Patterns {
    pub fn built_in() -> Self {
        Self { built_in: true, ..Self::default() }
    }

    /// Those of another document.
    pub fn sibling(&self) -> Self {
        Self { known: Arc::default(), total_cost: self.total_cost.clone(), built_in: self.built_in }
    }

    pub fn get(&self, pattern: &str) -> PatternResult {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcome) = known.by_text.get(pattern) {
            return outcome.clone();
        }
        if known.size >= MAX_POLICY_SIZE {
            return Err(PatternError::TotalTooLarge { limit: MAX_POLICY_SIZE });
        }
        if self.total_cost.load(Ordering::Relaxed) > MAX_TOTAL_COST {
            return Err(PatternError::TotalTooCostly { limit: MAX_TOTAL_COST });
        }
        let CompiledPattern { outcome, size, classes } = compile(pattern, self.built_in);
        known.size += size - SMALLEST;
        self.total_cost.fetch_add(classes + (size - SMALLEST) / BYTES_PER_UNIT, Ordering::Relaxed);
        known.by_text.insert(pattern.to_owned(), outcome.clone());
        outcome
    }
}

impl RecentPatterns {
    pub fn get<E>(&mut self, pattern: &str, pay: impl Fn(usize) -> Result<(), E>) -> Result<PatternResult, E> {
        if let Some(outcome) = self.0.by_text.get(pattern) {
            return Ok(outcome.clone());
        }
        pay(COMPILING + pattern.len() * COMPILING_A_BYTE)?;
        let CompiledPattern { outcome, size, classes } = compile(pattern, false);
        pay(classes + size / BYTES_PER_UNIT)?;
        if self.0.size >= MAX_RECENT_SIZE {
            self.0 = PatternCache::default();
        }
        self.0.size += size + pattern.len();
        self.0.by_text.insert(pattern.to_owned(), outcome.clone());
        Ok(outcome)
    }
}
