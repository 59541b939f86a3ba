//! Regular expressions. A dozen bytes can compile to megabytes, so their size is paid for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex::{Regex, RegexBuilder};

/// The crate does not tell a pattern's size, so each of these is tried in turn as its limit.
const SIZES: [usize; 6] = [8 << 10, 32 << 10, 128 << 10, 512 << 10, 2 << 20, LARGEST];
const LARGEST: usize = 8 << 20;
/// For the literal patterns of one policy, besides those of the smallest size.
const ROOM: usize = 64 << 20;
const MAX_NESTING: u32 = 32;
const WAY_OUT: &str = r"repeat less, or write [a-z0-9] for \w, which matches all of Unicode";

/// The pattern, and about how many bytes it takes, or took before it failed.
pub fn compile(pattern: &str) -> (Result<Arc<Regex>, String>, usize) {
    for size in SIZES {
        match RegexBuilder::new(pattern).nest_limit(MAX_NESTING).size_limit(size).build() {
            Ok(regex) => return (Ok(Arc::new(regex)), size),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(error) => {
                let error = error.to_string();
                let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                return (Err(format!("`{pattern}` is not a regular expression: {reason}")), size);
            }
        }
    }
    (Err(format!("`{pattern}` compiles to more than the limit of {} MiB; {WAY_OUT}", LARGEST >> 20)), LARGEST)
}

/// The literal patterns of one policy, each compiled once.
#[derive(Debug, Default)]
pub struct Patterns(Mutex<Compiled>);

#[derive(Debug, Default)]
struct Compiled {
    by_text: HashMap<String, Result<Arc<Regex>, String>>,
    size: usize,
}

impl Patterns {
    pub fn get(&self, pattern: &str) -> Result<Arc<Regex>, String> {
        let mut compiled = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = compiled.by_text.get(pattern) {
            return known.clone();
        }
        if compiled.size >= ROOM {
            return Err(format!("the patterns before this one fill the limit of {} MiB; {WAY_OUT}", ROOM >> 20));
        }
        let (outcome, size) = compile(pattern);
        compiled.size += size - SIZES[0];
        compiled.by_text.insert(pattern.to_owned(), outcome.clone());
        outcome
    }
}
