//! Typed access to the values of the crate's evaluator.

use std::borrow::Cow;

use cel::common::types::{CelBool, CelInt, CelString, Kind};
use cel::common::value::{CowVal, Val};

use super::aliases::CallResult;
use super::cost;
use super::errors::{ExecResult, error, wrong_type};
use super::parsed::as_version;
use crate::api::Version;
use crate::policy::cel::limits::BYTES_PER_UNIT;
use crate::policy::cel::schema;

pub fn kind(value: &dyn Val) -> Kind {
    value.get_type().kind()
}

pub fn is_node(value: &dyn Val) -> bool {
    *value.get_type() == schema::NODE.runtime_type
}

pub fn text<'b>(value: &'b (dyn Val + '_)) -> ExecResult<&'b str> {
    let text = value.downcast_ref::<CelString>().ok_or_else(|| wrong_type("string", value))?.inner();
    cost::charge(text.len() / BYTES_PER_UNIT).map(|()| text)
}

pub fn int(value: &dyn Val) -> ExecResult<i64> {
    value.downcast_ref::<CelInt>().map(|number| *number.inner()).ok_or_else(|| wrong_type("int", value))
}

pub fn boolean(value: &dyn Val) -> ExecResult<bool> {
    value.downcast_ref::<CelBool>().map(|holds| *holds.inner()).ok_or_else(|| wrong_type("bool", value))
}

/// A version, or a string that spells one.
pub fn version<'b>(value: &'b (dyn Val + '_)) -> ExecResult<Cow<'b, Version>> {
    match as_version(value) {
        Some(version) => cost::scan(value).map(|()| Cow::Borrowed(version)),
        None if kind(value) == Kind::String => text(value)?.parse::<Version>().map(Cow::Owned).map_err(error),
        None => Err(wrong_type("version", value)),
    }
}

pub fn items<'b, 'v>(list: &'b (dyn Val + 'v)) -> ExecResult<Vec<&'b (dyn Val + 'v)>> {
    if kind(list) == Kind::List { members(list) } else { Err(wrong_type("list", list)) }
}

/// A list's items, a map's keys in sorted order, or a record's field names.
pub fn members<'b, 'v>(value: &'b (dyn Val + 'v)) -> ExecResult<Vec<&'b (dyn Val + 'v)>> {
    let iterable = value.as_iterable().ok_or_else(|| wrong_type("a list or a map", value))?;
    cost::charge(value.as_sizer().map_or(0, |sizer| *sizer.size().inner() as usize))?;
    let mut iterator = iterable.iter();
    let mut members: Vec<_> = std::iter::from_fn(|| iterator.next()).collect();
    if kind(value) == Kind::Map {
        cost::sorting(members.iter().map(|key| *key as &dyn Val))?;
        members.sort_by(|a, b| {
            let order = || a.as_comparer().and_then(|a| a.compare(*b).ok()).unwrap_or(std::cmp::Ordering::Equal);
            a.get_type().name().cmp(b.get_type().name()).then_with(order)
        });
    }
    Ok(members)
}

pub fn truth<'b, 'v>(holds: bool) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(holds)))
}

pub fn number<'b, 'v>(number: i64) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(number)))
}

pub fn string<'b, 'v>(text: String) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(CelString::from(text)))
}
