//! Bounds the time and memory of one evaluation. Work is paid for before it is done.

use std::cell::{Cell, RefCell};

use cel::common::types::{CelBytes, CelList, CelMap, CelMapKey, CelOptional, CelString};
use cel::common::value::Val;

use super::errors::{Outcome, error};
use super::values::{Boxed, as_version};
use crate::policy::cel::patterns::Recent;
use crate::policy::cel::{BYTES_PER_UNIT, COST_LIMIT, Failure};

/// The cost of making or copying one value.
pub const VALUE: usize = 4;

thread_local! {
    /// The crate's functions are bare pointers, so the meter cannot be handed to them.
    static SPENT: Cell<usize> = const { Cell::new(0) };
    static LIMIT: Cell<usize> = const { Cell::new(COST_LIMIT) };
    /// The plan's, lent for one evaluation.
    pub static PATTERNS: RefCell<Recent> = RefCell::default();
}

pub fn refusal() -> String {
    format!(
        "the expression is over the cost limit of {COST_LIMIT} operations; \
         look for a loop within a loop, or a search of a long text"
    )
}

/// The meter is read at the end, because `|| true` would absorb the error of `charge`.
pub fn metered<T>(limit: usize, evaluate: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    SPENT.set(0);
    LIMIT.set(limit);
    let outcome = evaluate();
    if SPENT.get() > limit { Err(Failure::Error(refusal())) } else { outcome }
}

/// Of the last evaluation on this thread.
pub fn last_cost() -> usize {
    SPENT.get()
}

pub fn charge(units: usize) -> Outcome<()> {
    SPENT.set(SPENT.get().saturating_add(units));
    if SPENT.get() > LIMIT.get() { Err(error(refusal())) } else { Ok(()) }
}

/// Of a string, bytes or a version's pre-release. Other values have none.
pub fn length(value: &dyn Val) -> usize {
    let bytes = (value.downcast_ref::<CelString>().map(|text| text.inner().len()))
        .or_else(|| value.downcast_ref::<CelBytes>().map(|bytes| bytes.inner().len()))
        .or_else(|| as_version(value)?.prerelease.as_deref().map(str::len));
    bytes.unwrap_or(0)
}

/// Pays for reading those bytes.
pub fn scan(value: &dyn Val) -> Outcome<()> {
    charge(length(value) / BYTES_PER_UNIT)
}

/// Pays for sorting by these keys.
pub fn sorting<'b>(keys: impl ExactSizeIterator<Item = &'b (dyn Val + 'b)>) -> Outcome<()> {
    const COMPARISONS_PER_UNIT: usize = 4;
    let rounds = keys.len().max(1).ilog2() as usize;
    charge(
        keys.map(|key| 1 + length(key) / BYTES_PER_UNIT).sum::<usize>().saturating_mul(rounds) / COMPARISONS_PER_UNIT,
    )
}

/// Pays for a copy of the value. Views of the facts are copied by reference.
pub fn weigh(value: &dyn Val) -> Outcome<()> {
    charge(VALUE + length(value) / BYTES_PER_UNIT)?;
    if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().try_for_each(|item| weigh(&**item))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().try_for_each(|(key, item)| weigh(CelMapKey::inner(key)).and_then(|()| weigh(&**item)))
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(Ok(()), weigh)
    }
}

pub fn copy<'v>(value: &(dyn Val + 'v)) -> Outcome<Boxed<'v>> {
    weigh(value).map(|()| value.clone_as_boxed())
}
