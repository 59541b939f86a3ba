//! Counts the work of all evaluations in one plan, and ends them at its limits.
//!
//! The caches that save work are here too. One that outlived the plan would make the count, and so the verdict, depend
//! on the plans before it.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::error::EvalError;
use super::limits::over_cost_limit;
use super::patterns::RecentPatterns;
use super::scan_cache::ScanCache;
use super::term::{CheckedExpr, Term};

/// What all of a plan's expressions may cost together, before the allowance for each node and object.
const PER_PLAN: usize = 300_000_000;
const PER_NODE: usize = 100_000;
const PER_OBJECT: usize = 10_000;
/// What one loop over the facts may spend on each node and object.
const PER_ROUND: usize = 40;
/// What one expression may cost in a plan, not counting one such loop in each evaluation.
const PER_EXPRESSION: usize = 120_000_000;
/// Cheaper evaluations are not booked to their expression, which would cost more than they do.
const WORTH_NOTING: usize = 100;
/// How many bytes of an expression a message quotes.
const QUOTED: usize = 80;

/// What it holds depends on the order of evaluation, so each thread needs its own. Expressions are known by their
/// addresses, and must outlive it.
pub struct Meter {
    limits: CostLimits,
    spent: AtomicUsize,
    refuses_any: AtomicBool,
    accounts: Mutex<HashMap<usize, ExpressionCost>>,
    scans: Mutex<HashMap<usize, ScanCache>>,
    patterns: Mutex<RecentPatterns>,
    for_display: OnceLock<Box<Meter>>,
}

#[derive(Clone, Copy)]
pub(super) struct CostLimits {
    pub(super) plan: usize,
    pub(super) one_loop: usize,
    pub(super) expression: usize,
}

impl CostLimits {
    pub(super) fn new(nodes: usize, objects: usize) -> Self {
        let plan = PER_PLAN + PER_NODE * nodes + PER_OBJECT * objects;
        Self { plan, one_loop: PER_ROUND * (nodes + objects), expression: PER_EXPRESSION }
    }
}

/// What one expression has cost.
#[derive(Clone, Default)]
struct ExpressionCost {
    quote: String,
    spent: usize,
    beyond_one_loop: usize,
    /// One evaluation met the cost limit. The plan pays for that once, and not at every node.
    overran: bool,
}

impl Meter {
    /// For facts of so many nodes and Kubernetes objects.
    pub fn new(nodes: usize, objects: usize) -> Self {
        Self::with(CostLimits::new(nodes, objects))
    }

    pub(super) fn with(limits: CostLimits) -> Self {
        let (spent, refuses_any, accounts, scans, patterns, for_display) = Default::default();
        Self { limits, spent, refuses_any, accounts, scans, patterns, for_display }
    }

    /// One for another thread, which may spend what this one has left.
    pub fn fork(&self) -> Self {
        let fork = Self::with(self.limits);
        fork.add(self.spent());
        fork.refuses_any.store(self.refuses_any.load(Relaxed), Relaxed);
        lock(&fork.accounts).clone_from(&lock(&self.accounts));
        fork
    }

    /// Adds the work of forks. They must all have been made at one moment, with this meter unused since.
    pub fn join(&self, forks: impl IntoIterator<Item = Self>) {
        let mut accounts = lock(&self.accounts);
        let (before, spent_before) = (accounts.clone(), self.spent());
        for fork in forks {
            self.add(fork.spent() - spent_before);
            for (address, after) in lock(&fork.accounts).drain() {
                let (spent, beyond) = before.get(&address).map_or((0, 0), |it| (it.spent, it.beyond_one_loop));
                let account = accounts.entry(address).or_default();
                account.spent += after.spent - spent;
                account.beyond_one_loop += after.beyond_one_loop - beyond;
                account.quote = after.quote;
                self.refuses_any.fetch_or(account.beyond_one_loop > self.limits.expression, Relaxed);
            }
        }
    }

    /// Why the expression is evaluated no more, if it is not.
    #[inline]
    pub(super) fn refusal(&self, expression: &CheckedExpr) -> Option<EvalError> {
        (self.refuses_any.load(Relaxed) || self.is_used_up()).then(|| self.word_refusal(expression))?
    }

    fn word_refusal(&self, expression: &CheckedExpr) -> Option<EvalError> {
        let own = lock(&self.accounts).get(&address(expression)).map(|it| (it.overran, it.beyond_one_loop));
        match own {
            Some((true, _)) => Some(EvalError::Error(over_cost_limit())),
            Some((_, beyond)) if beyond > self.limits.expression => Some(EvalError::Error(format!(
                "over all the nodes or objects that it is asked of, the expression is over the cost limit of {} \
                 operations in one plan; look for a loop within a loop or a search of a long text, or narrow what it \
                 is asked of",
                self.limits.expression
            ))),
            _ => self.exhaustion(),
        }
    }

    /// Why nothing is evaluated any more, if nothing is.
    pub(super) fn exhaustion(&self) -> Option<EvalError> {
        self.is_used_up().then(|| {
            let accounts = lock(&self.accounts);
            let costliest = accounts.values().max_by_key(|it| (it.spent, &it.quote));
            let start = costliest.map_or(String::new(), |it| format!(", beginning with `{}`", it.quote));
            EvalError::Error(format!(
                "the expressions together are over the cost limit of {} operations in one plan; \
                 remove some, or make them loop less{start}",
                self.limits.plan
            ))
        })
    }

    fn is_used_up(&self) -> bool {
        self.spent() > self.limits.plan
    }

    pub(super) fn spent(&self) -> usize {
        self.spent.load(Relaxed)
    }

    /// Only one thread counts, so this needs no atomic addition.
    pub(super) fn add(&self, units: usize) {
        self.spent.store(self.spent().saturating_add(units), Relaxed);
    }

    /// Notes that the work which `evaluate` adds is this expression's.
    #[inline]
    pub(super) fn attribute<T>(&self, expression: &CheckedExpr, evaluate: impl FnOnce() -> T) -> T {
        let before = self.spent();
        self.add(expression.term.size);
        let outcome = evaluate();
        let work = self.spent() - before;
        if work >= WORTH_NOTING {
            self.note(expression, |account| {
                account.spent += work;
                account.beyond_one_loop += work.saturating_sub(self.limits.one_loop);
            });
        }
        outcome
    }

    pub(super) fn note_overrun(&self, expression: &CheckedExpr) {
        self.note(expression, |account| account.overran = true);
    }

    fn note(&self, expression: &CheckedExpr, change: impl FnOnce(&mut ExpressionCost)) {
        let mut accounts = lock(&self.accounts);
        let new = || ExpressionCost { quote: quote(&expression.source), ..ExpressionCost::default() };
        let account = accounts.entry(address(expression)).or_insert_with(new);
        change(account);
        self.refuses_any.fetch_or(account.overran || account.beyond_one_loop > self.limits.expression, Relaxed);
    }

    /// A second meter for showing values to people, since that work must not change a verdict.
    pub(super) fn for_display(&self) -> &Self {
        self.for_display.get_or_init(|| Box::new(Self::with(self.limits)))
    }

    /// Lends what is kept for one macro. The lock is not held meanwhile, since its condition may have macros too.
    pub(super) fn with_scan_cache<T>(&self, term: &Term, work: impl FnOnce(&mut ScanCache) -> T) -> T {
        let mut scans = lock(&self.scans).remove(&address(term)).unwrap_or_default();
        let outcome = work(&mut scans);
        lock(&self.scans).insert(address(term), scans);
        outcome
    }

    pub(super) fn patterns(&self) -> MutexGuard<'_, RecentPatterns> {
        lock(&self.patterns)
    }
}

fn quote(source: &str) -> String {
    let line = source.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= QUOTED { line } else { format!("{}...", &line[..line.floor_char_boundary(QUOTED)]) }
}

fn address<T>(value: &T) -> usize {
    std::ptr::from_ref(value).addr()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
