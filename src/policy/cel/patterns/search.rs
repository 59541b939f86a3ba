//! Searches that are charged for their work.
//!
//! At worst, a search costs the length of the text times the width of the pattern. If that is small, it is charged.
//! Otherwise a lazy DFA searches, and is charged for the bytes that it reads and the states that it builds. Each call
//! starts with an empty DFA, so the cost is the same every time.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use regex_automata::hybrid::dfa::DFA;
use regex_automata::hybrid::regex::{Cache, Regex as Lazy};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::iter::Searcher;
use regex_automata::{Input, Match, MatchKind, meta};
use regex_syntax::hir::{Hir, HirKind};

use crate::policy::cel::limits::BYTES_PER_UNIT;

/// A step is one byte of text at one character or class of the pattern.
const STEPS_PER_UNIT: usize = 16;
/// About what it costs to set up a lazy DFA.
const DFA_SETUP: usize = 1024;
/// Building a byte of states takes longer than reading one of text.
const STATE_BYTES_PER_UNIT: usize = 2;
/// How many texts a pattern remembers, and of how many bytes at most.
const REMEMBERED: (usize, usize) = (16, 256);

#[derive(Debug)]
pub struct Pattern {
    regex: OnceLock<meta::Regex>,
    tree: Hir,
    width: usize,
    /// None if the pattern is too large for one.
    lazy: OnceLock<Option<Lazy>>,
    /// Whether a lazy DFA matched each text, and what that cost. The controller asks about the same images all day.
    remembered: Mutex<BTreeMap<String, (bool, usize)>>,
}

/// The searches of one call.
struct MeteredSearch<'a, Pay> {
    pattern: &'a Pattern,
    pay: Pay,
    /// How much more may be charged at the worst case before a lazy DFA takes over.
    before_dfa: usize,
    cache: Option<Cache>,
    paid_for_cache: usize,
}

/// A full DFA takes longer to build than it saves on names and labels.
pub(super) fn builder(size_limit: Option<usize>) -> meta::Builder {
    let config = meta::Config::new().nfa_size_limit(size_limit).which_captures(WhichCaptures::Implicit).dfa(false);
    meta::Builder::new().configure(config).clone()
}

impl Pattern {
    pub(super) fn new(regex: Option<meta::Regex>, tree: Hir) -> Self {
        let regex = regex.map(OnceLock::from).unwrap_or_default();
        Self { regex, width: width(&tree), tree, lazy: OnceLock::new(), remembered: Mutex::default() }
    }

    pub fn is_match<E>(&self, text: &str, pay: impl Fn(usize) -> Result<(), E>) -> Result<bool, E> {
        let input = Input::new(text).earliest(true);
        let worst = self.worst_cost(&input);
        if worst <= DFA_SETUP {
            return pay(worst).map(|()| self.regex().is_match(input));
        }
        let remembered = || self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((matches, cost)) = { remembered().get(text).copied() } {
            return pay(cost).map(|()| matches);
        }
        let cost = Cell::new(0_usize);
        let counted = |units| pay(units).map(|()| cost.set(cost.get().saturating_add(units)));
        let matches = MeteredSearch::new(self, counted).find(&input)?.is_some();
        if text.len() <= REMEMBERED.1 {
            let mut remembered = remembered();
            if remembered.len() == REMEMBERED.0 {
                remembered.clear();
            }
            remembered.insert(text.to_owned(), (matches, cost.get()));
        }
        Ok(matches)
    }

    /// The matches that do not overlap, from the left. It ends after a payment has failed.
    pub fn find_all<'t, E>(
        &self,
        text: &'t str,
        pay: impl Fn(usize) -> Result<(), E>,
    ) -> impl Iterator<Item = Result<&'t str, E>> {
        let mut state = Some((Searcher::new(Input::new(text)), MeteredSearch::new(self, pay)));
        std::iter::from_fn(move || {
            let (searcher, search) = state.as_mut()?;
            let mut refusal = None;
            let found =
                searcher.advance(|input| Ok(search.find(input).map_err(|it| refusal = Some(it)).ok().flatten()));
            if refusal.is_some() {
                state = None;
            }
            refusal.map(Err).or_else(|| found.map(|found| Ok(&text[found.range()])))
        })
    }

    fn regex(&self) -> &meta::Regex {
        self.regex.get_or_init(|| builder(None).build_from_hir(&self.tree).expect("the built-in patterns are valid"))
    }

    fn worst_cost(&self, input: &Input<'_>) -> usize {
        input.get_span().len().saturating_mul(self.width) / STEPS_PER_UNIT
    }

    fn lazy(&self) -> Option<&Lazy> {
        let dfa = |reverse, kind| {
            let nfa = thompson::Config::new().which_captures(WhichCaptures::None).reverse(reverse);
            let nfa = thompson::Compiler::new().configure(nfa).build_from_hir(&self.tree).ok()?;
            // With a full cache it gives up, since clearing that would lose the count.
            let config = DFA::config().match_kind(kind).unicode_word_boundary(true).minimum_cache_clear_count(Some(0));
            DFA::builder().configure(config).build_from_nfa(nfa).ok()
        };
        let build =
            || Some(Lazy::builder().build_from_dfas(dfa(false, MatchKind::LeftmostFirst)?, dfa(true, MatchKind::All)?));
        self.lazy.get_or_init(build).as_ref()
    }
}

impl<'a, E, Pay: Fn(usize) -> Result<(), E>> MeteredSearch<'a, Pay> {
    fn new(pattern: &'a Pattern, pay: Pay) -> Self {
        Self { pattern, pay, before_dfa: DFA_SETUP, cache: None, paid_for_cache: 0 }
    }

    fn find(&mut self, input: &Input<'_>) -> Result<Option<Match>, E> {
        let worst = self.pattern.worst_cost(input);
        if worst <= self.before_dfa {
            self.before_dfa -= worst;
        } else if let Some(lazy) = self.pattern.lazy() {
            let cache = self.cache.get_or_insert_with(|| lazy.create_cache());
            let outcome = lazy.try_search(cache, input);
            let (forward, reverse) = cache.as_parts();
            let read = forward.search_total_len() + reverse.search_total_len();
            let cost = read / BYTES_PER_UNIT + cache.memory_usage() / STATE_BYTES_PER_UNIT;
            (self.pay)(cost.saturating_sub(std::mem::replace(&mut self.paid_for_cache, cost)))?;
            // It also gives up on `\b` beside a letter that is not ASCII.
            if let Ok(found) = outcome {
                return Ok(found);
            }
        }
        (self.pay)(worst).map(|()| self.pattern.regex().search(input))
    }
}

/// The characters, classes and repetitions in a pattern, with those written out.
fn width(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(it) => {
            width(&it.sub).saturating_mul(it.max.unwrap_or(it.min).max(1) as usize).saturating_add(1)
        }
        kind => kind.subs().iter().map(width).fold(0, usize::saturating_add).max(1),
    }
}
