//! Reads a key, an index or a field.

use cel::ExecutionError;
use cel::common::types::{CelDouble, CelInt, CelString, CelUInt, Kind};
use cel::common::value::{CowVal, Val};

use super::cost;
use super::errors::{ExecResult, error, wrong_type};
use super::parsed::as_version;
use super::values::{self, kind};
use crate::policy::cel::schema;
use crate::policy::cel::value::ValueRef;

/// None only for a key, index or field that is known to be missing.
pub fn lookup<'b, 'v>(owner: &'b (dyn Val + 'v), key: &dyn Val) -> ExecResult<Option<CowVal<'b, 'v>>> {
    if let Some(version) = as_version(owner) {
        let name = values::text(key)?;
        let part = schema::VERSION.field(name).and_then(|field| (field.read)(&ValueRef::Version(version)).ok());
        return match part {
            Some(ValueRef::Int(number)) => Ok(Some(CowVal::owned(CelInt::from(number)))),
            Some(ValueRef::Text(text)) => Ok(Some(CowVal::owned(CelString::from(text.to_owned())))),
            _ => Err(error(format!("a version has no field `{name}`"))),
        };
    }
    if as_version(key).is_some() {
        return Err(error("a version cannot be a key; convert it with string()"));
    }
    cost::scan(key)?;
    let indexer = owner.as_indexer().ok_or_else(|| wrong_type("a list, a map or an object", owner))?;
    let found = if kind(owner) == Kind::List { indexer.get(&CelInt::from(position(key)?)) } else { indexer.get(key) };
    match found {
        Err(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_)) => Ok(None),
        found => found.map(Some),
    }
}

fn position(index: &dyn Val) -> ExecResult<i64> {
    match (index.downcast_ref::<CelUInt>(), index.downcast_ref::<CelDouble>()) {
        (Some(number), _) => Ok(i64::try_from(*number.inner()).unwrap_or(i64::MAX)),
        (_, Some(number)) if number.inner().fract() == 0.0 => Ok(*number.inner() as i64),
        _ => values::int(index),
    }
}
