//! Regular expressions. A dozen bytes can compile to megabytes, so their size is paid for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use super::BYTES_PER_UNIT;

/// The crate does not tell a pattern's size, so each of these is tried in turn as its limit.
const SIZES: [usize; 6] = [8 << 10, 32 << 10, 128 << 10, 512 << 10, 2 << 20, LARGEST];
const LARGEST: usize = 8 << 20;
/// For the literal patterns of one policy, besides those of the smallest size.
const ROOM: usize = 64 << 20;
const MAX_NESTING: u32 = 32;
const WAY_OUT: &str = r"repeat less, or write [a-z0-9] for \w, which matches all of Unicode";

/// So many characters and classes take about as long as reading the text once.
const WIDTH_PER_READING: usize = 16;

#[derive(Debug)]
pub struct Pattern {
    pub regex: Regex,
    /// At worst, a search takes as long as so many readings of the text.
    readings: usize,
}

impl Pattern {
    fn new(regex: Regex) -> Self {
        let width = regex_syntax::parse(regex.as_str()).map_or(usize::MAX, |tree| width(&tree));
        Self { regex, readings: width / WIDTH_PER_READING }
    }

    /// What a search costs, on top of reading the text.
    pub fn cost(&self, text: &str) -> usize {
        text.len().saturating_mul(self.readings) / BYTES_PER_UNIT
    }
}

/// The characters and classes in a pattern, with its repetitions written out. A search may be at all of them at once.
fn width(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(it) => width(&it.sub).saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        kind => kind.subs().iter().map(width).fold(0, usize::saturating_add).max(1),
    }
}

/// The pattern, and about how many bytes it takes, or took before it failed.
pub fn compile(pattern: &str) -> (Result<Arc<Pattern>, String>, usize) {
    for size in SIZES {
        match RegexBuilder::new(pattern).nest_limit(MAX_NESTING).size_limit(size).build() {
            Ok(regex) => return (Ok(Arc::new(Pattern::new(regex))), size),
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
    by_text: HashMap<String, Result<Arc<Pattern>, String>>,
    size: usize,
}

impl Patterns {
    pub fn get(&self, pattern: &str) -> Result<Arc<Pattern>, String> {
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
