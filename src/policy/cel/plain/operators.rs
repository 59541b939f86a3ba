//! The operators that replace the crate's, which compare a version with a string as unequal, and let an optional hide
//! any failure.

use std::cmp::Ordering;

use cel::common::types::{CelBool, CelList, CelOptional, CelString, Kind};
use cel::common::value::{CowVal, Val};

use super::aliases::{CallArgs, CallResult};
use super::errors::{ExecResult, decode, encode, error, type_name, wrong_type};
use super::lookup::lookup;
use super::opaque::Opaque;
use super::parsed::as_version;
use super::values::{self, is_node, kind};
use super::{cost, output};
use crate::policy::cel::error::worst;

/// Looks through an optional owner.
fn lookup_within<'b, 'v>(owner: &'b (dyn Val + 'v), key: &dyn Val) -> ExecResult<Option<CowVal<'b, 'v>>> {
    match owner.downcast_ref::<CelOptional>() {
        Some(optional) => optional.option().map_or(Ok(None), |owner| lookup(owner, key)),
        None => lookup(owner, key),
    }
}

/// `owner[key]`. The third argument is the owner's source.
pub fn get<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    if args[0].downcast_ref::<CelOptional>().is_some() {
        return try_get(args);
    }
    let found = match &args[0] {
        CowVal::Borrowed(owner) => lookup(*owner, &*args[1])?,
        CowVal::Owned(owner) => lookup(&**owner, &*args[1])?.map(|found| CowVal::Owned(found.into_owned())),
    };
    if let Some(found) = found {
        return Ok(found);
    }
    let (owner, key) = (values::text(&*args[2])?, output::display(&*args[1]).map_err(encode)?);
    Err(error(match kind(&*args[0]) {
        Kind::List => format!("`{owner}` has no index {key}"),
        Kind::Map if owner.ends_with(".labels") || owner.ends_with(".annotations") => {
            format!(r#"`{owner}` has no key {key}; where it may be missing, write `{owner}[?{key}].orValue("")`"#)
        }
        Kind::Map => format!("`{owner}` has no key {key}"),
        _ => format!("`{owner}` has no {key}; test for it with has()"),
    }))
}

pub fn try_get<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let found = lookup_within(&*args[0], &*args[1])?.map(|found| cost::copy(&*found)).transpose()?;
    Ok(CowVal::owned(CelOptional::from(found)))
}

pub fn has<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(lookup_within(&*args[0], &*args[1])?.is_some())))
}

/// Whether any answer is `wanted`. As with `||`, one that is makes up for others that failed.
pub fn any_is(wanted: bool, answers: impl Iterator<Item = ExecResult<bool>>) -> ExecResult<bool> {
    let mut failure = None;
    for answer in answers {
        cost::charge(0)?;
        match answer {
            Ok(answer) if answer == wanted => return Ok(true),
            Ok(_) => {}
            Err(error) => failure = worst(failure.into_iter().chain([decode(error)])),
        }
    }
    failure.map_or(Ok(false), |failure| Err(encode(failure)))
}

pub fn equal(left: &dyn Val, right: &dyn Val) -> ExecResult<bool> {
    let kinds = (kind(left), kind(right));
    if as_version(left).or(as_version(right)).is_some() && kinds.0 != Kind::NullType && kinds.1 != Kind::NullType {
        return Ok(values::version(left)? == values::version(right)?);
    }
    if let (Some(left), Some(right)) = (left.downcast_ref::<CelOptional>(), right.downcast_ref::<CelOptional>()) {
        return same(left.option(), right.option());
    }
    // As in Kubernetes, a quantity and a string are not just unequal: `!=` would hold whatever the string says.
    if let (Some(own), other) | (other, Some(own)) = (left.downcast_ref::<Opaque>(), right.downcast_ref::<Opaque>())
        && kinds.0 != Kind::NullType
        && kinds.1 != Kind::NullType
    {
        cost::scan(left)?;
        let equal = other.and_then(|other| own.is_equal(other));
        return equal.ok_or_else(|| error(format!("cannot compare {} with {}", type_name(left), type_name(right))));
    }
    let entry = |key: &dyn Val| same(lookup(left, key)?.as_deref(), lookup(right, key)?.as_deref());
    match kinds {
        // A node is the same node whatever is known of it.
        _ if is_node(left) && is_node(right) => entry(&CelString::from("name")),
        (Kind::List, Kind::List) => {
            let (left, right) = (values::items(left)?, values::items(right)?);
            Ok(left.len() == right.len() && !any_is(false, left.iter().zip(&right).map(|(a, b)| equal(*a, *b)))?)
        }
        (Kind::Map | Kind::Struct, _) if left.get_type() == right.get_type() => {
            let keys = values::members(left)?;
            Ok(keys.len() == values::members(right)?.len() && !any_is(false, keys.into_iter().map(entry))?)
        }
        (Kind::String, Kind::String) => Ok(values::text(left)? == values::text(right)?),
        (Kind::Bytes, Kind::Bytes) => cost::weigh(left).map(|()| left.equals(right)),
        (Kind::List | Kind::Map, _) => Ok(false),
        _ if has_parts(right) => Ok(false),
        _ => cost::scan(right).map(|()| left.equals(right)),
    }
}

/// The crate copies the whole of an operand of the wrong type into its error, so it is given none of these.
fn has_parts(value: &dyn Val) -> bool {
    matches!(kind(value), Kind::List | Kind::Map | Kind::Struct) || value.downcast_ref::<CelOptional>().is_some()
}

/// A dynamic value on its way into arithmetic, or to be a map's key.
pub fn simple<'b, 'v>(mut args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    if has_parts(&*args[0]) {
        return Err(error(format!(
            "a value of type {} cannot be a key, or be used in arithmetic",
            type_name(&*args[0])
        )));
    }
    cost::weigh(&*args[0]).map(|()| args.swap_remove(0))
}

fn same(left: Option<&(dyn Val + '_)>, right: Option<&(dyn Val + '_)>) -> ExecResult<bool> {
    match (left, right) {
        (Some(left), Some(right)) => equal(left, right),
        _ => Ok(left.is_none() && right.is_none()),
    }
}

pub fn order(left: &dyn Val, right: &dyn Val) -> ExecResult<Ordering> {
    if as_version(left).or(as_version(right)).is_some() {
        return Ok(values::version(left)?.cmp(&values::version(right)?));
    }
    if matches!(kind(left), Kind::String | Kind::Bytes) {
        cost::weigh(left)?;
    }
    cost::scan(right)?;
    let order = left.as_comparer().filter(|_| !has_parts(right)).and_then(|left| left.compare(right).ok());
    order.ok_or_else(|| error(format!("cannot order {} and {}", type_name(left), type_name(right))))
}

pub fn contains(container: &dyn Val, needle: &dyn Val) -> ExecResult<bool> {
    match kind(container) {
        Kind::List => any_is(true, values::items(container)?.into_iter().map(|item| equal(needle, item))),
        Kind::Map => Ok(lookup(container, needle)?.is_some()),
        _ => Err(wrong_type("a list or a map", container)),
    }
}

pub fn add<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let (left, right) = (&*args[0], &*args[1]);
    if kind(left) == Kind::List {
        let items = values::items(left)?.into_iter().chain(values::items(right)?);
        return Ok(CowVal::owned(CelList::from(items.map(cost::copy).collect::<ExecResult<Vec<_>>>()?)));
    }
    if has_parts(right) {
        return Err(error(format!("this arithmetic is not defined for {} and {}", type_name(left), type_name(right))));
    }
    if [left, right].iter().any(|operand| matches!(kind(*operand), Kind::String | Kind::Bytes)) {
        cost::weigh(left).and_then(|()| cost::weigh(right))?;
    }
    let sum = left.as_adder().ok_or_else(|| wrong_type("a value that can be added", left))?.add(right)?;
    Ok(CowVal::Owned(sum.into_owned()))
}
