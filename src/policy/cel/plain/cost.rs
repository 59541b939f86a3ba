//! Bounds the time and memory of one evaluation. Work is paid for before it is done.

use std::cell::{Cell, RefCell};

use cel::common::types::{CelBytes, CelList, CelMap, CelMapKey, CelOptional, CelString};
use cel::common::value::Val;

use super::aliases::Boxed;
use super::errors::{ExecResult, error};
use super::opaque::Opaque;
use super::parsed::as_version;
use crate::policy::cel::error::EvalError;
use crate::policy::cel::limits::{BYTES_PER_UNIT, COST_LIMIT, over_cost_limit};
use crate::policy::cel::patterns::RecentPatterns;

/// The cost of making or copying one value.
pub const VALUE: usize = 4;

thread_local! {
    /// The crate's functions are bare pointers, so the meter cannot be handed to them.
    static SPENT: Cell<usize> = const { Cell::new(0) };
    static LIMIT: Cell<usize> = const { Cell::new(COST_LIMIT) };
    /// The plan's cache of patterns, which is moved here for one evaluation.
    pub static PATTERNS: RefCell<RecentPatterns> = RefCell::default();
}

/// The meter is read at the end, because `|| true` would absorb the error of `charge`.
pub fn metered<T>(limit: usize, evaluate: impl FnOnce() -> Result<T, EvalError>) -> Result<T, EvalError> {
    SPENT.set(0);
    LIMIT.set(limit);
    let outcome = evaluate();
    if SPENT.get() > limit { Err(EvalError::Error(over_cost_limit())) } else { outcome }
}

/// The cost of the last evaluation on this thread.
pub fn last_cost() -> usize {
    SPENT.get()
}

pub fn charge(units: usize) -> ExecResult<()> {
    SPENT.set(SPENT.get().saturating_add(units));
    if SPENT.get() > LIMIT.get() { Err(error(over_cost_limit())) } else { Ok(()) }
}

/// The length of a string, of bytes, of a URL or of a version's pre-release. For other values it is 0.
pub fn length(value: &dyn Val) -> usize {
    let bytes = (value.downcast_ref::<CelString>().map(|text| text.inner().len()))
        .or_else(|| value.downcast_ref::<CelBytes>().map(|bytes| bytes.inner().len()))
        .or_else(|| value.downcast_ref().map(Opaque::length))
        .or_else(|| as_version(value)?.prerelease.as_deref().map(str::len));
    bytes.unwrap_or(0)
}

/// Pays for reading those bytes.
pub fn scan(value: &dyn Val) -> ExecResult<()> {
    charge(length(value) / BYTES_PER_UNIT)
}

/// Pays for sorting by these keys.
pub fn sorting<'b>(keys: impl ExactSizeIterator<Item = &'b (dyn Val + 'b)>) -> ExecResult<()> {
    const COMPARISONS_PER_UNIT: usize = 4;
    let rounds = keys.len().max(1).ilog2() as usize;
    charge(
        keys.map(|key| 1 + length(key) / BYTES_PER_UNIT).sum::<usize>().saturating_mul(rounds) / COMPARISONS_PER_UNIT,
    )
}

/// Pays for a copy of the value. Views of the facts are copied by reference.
pub fn weigh(value: &dyn Val) -> ExecResult<()> {
    charge(VALUE + length(value) / BYTES_PER_UNIT)?;
    if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().try_for_each(|item| weigh(&**item))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().try_for_each(|(key, item)| weigh(CelMapKey::inner(key)).and_then(|()| weigh(&**item)))
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(Ok(()), weigh)
    }
}

pub fn copy<'v>(value: &(dyn Val + 'v)) -> ExecResult<Boxed<'v>> {
    weigh(value).map(|()| value.clone_as_boxed())
}
