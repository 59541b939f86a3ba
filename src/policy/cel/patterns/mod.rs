//! Regular expressions. A dozen bytes can compile to megabytes, and a search can read its text again and again, so
//! both are paid for.

mod compile;
mod search;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use self::compile::{Compiled, SMALLEST, WAY_OUT, compile};
pub use self::search::Pattern;
use super::BYTES_PER_UNIT;

/// For the literal patterns of one policy, besides those of the smallest size.
const ROOM: usize = 64 << 20;
/// For compiling those of all documents, in the units of the cost limit.
const EFFORT: usize = 50_000_000;
/// For the patterns that one plan has computed.
const ROOM_FOR_RECENT: usize = 16 << 20;
/// What compiling any pattern costs, and what each of its bytes adds.
const COMPILING: usize = 2_000;
const COMPILING_A_BYTE: usize = 50;

type Outcome = Result<Arc<Pattern>, String>;

/// The literal patterns of one policy, each compiled once.
#[derive(Debug, Default)]
pub struct Patterns {
    known: Mutex<Known>,
    /// Shared by all policies and upgrades.
    effort: Arc<AtomicUsize>,
}

/// The patterns that expressions have computed. A loop tends to ask for the same ones again and again.
#[derive(Default)]
pub struct Recent(Known);

#[derive(Debug, Default)]
struct Known {
    by_text: HashMap<String, Outcome>,
    size: usize,
}

impl Patterns {
    /// Those of another document.
    pub fn sibling(&self) -> Self {
        Self { known: Mutex::default(), effort: self.effort.clone() }
    }

    pub fn get(&self, pattern: &str) -> Outcome {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outcome) = known.by_text.get(pattern) {
            return outcome.clone();
        }
        if known.size >= ROOM {
            return Err(format!("the patterns before this one fill the limit of {} MiB; {WAY_OUT}", ROOM >> 20));
        }
        if self.effort.load(Ordering::Relaxed) > EFFORT {
            return Err(format!(
                "compiling the patterns before this one, in all documents, is over the limit of {EFFORT} operations; \
                 {WAY_OUT}"
            ));
        }
        let Compiled { outcome, size, classes } = compile(pattern);
        known.size += size - SMALLEST;
        self.effort.fetch_add(classes + (size - SMALLEST) / BYTES_PER_UNIT, Ordering::Relaxed);
        known.by_text.insert(pattern.to_owned(), outcome.clone());
        outcome
    }
}

impl Recent {
    pub fn get<E>(&mut self, pattern: &str, pay: impl Fn(usize) -> Result<(), E>) -> Result<Outcome, E> {
        if let Some(outcome) = self.0.by_text.get(pattern) {
            return Ok(outcome.clone());
        }
        pay(COMPILING + pattern.len() * COMPILING_A_BYTE)?;
        let Compiled { outcome, size, classes } = compile(pattern);
        pay(classes + size / BYTES_PER_UNIT)?;
        if self.0.size >= ROOM_FOR_RECENT {
            self.0 = Known::default();
        }
        self.0.size += size + pattern.len();
        self.0.by_text.insert(pattern.to_owned(), outcome.clone());
        Ok(outcome)
    }
}
