//! What loops range over, and the functions of lists and sets. They compare items as `==` and `<` do.

use std::cmp::Ordering;
use std::collections::HashMap;

use cel::common::types::{CelInt, CelList, CelMap, CelMapKey, CelOptional, CelString, Kind};
use cel::common::value::{CowVal, Val};

use super::aliases::{Boxed, CallArgs, CallResult};
use super::cost::{self, VALUE, copy};
use super::errors::{ExecResult, error, wrong_type};
use super::lookup::lookup;
use super::operators::{self, any_is, contains, equal, order};
use super::parsed::as_version;
use super::values::{int, items, kind, members};

pub fn list<'b, 'v>(items: impl IntoIterator<Item = ExecResult<Boxed<'v>>>) -> CallResult<'b, 'v> {
    Ok(CowVal::owned(CelList::from(items.into_iter().collect::<ExecResult<Vec<_>>>()?)))
}

/// Pays for a whole loop: the second argument is the cost of one round.
fn pay_for_loop(args: &CallArgs<'_, '_>) -> ExecResult<()> {
    let sizer = args[0].as_sizer().filter(|_| matches!(kind(&*args[0]), Kind::List | Kind::Map));
    let rounds = *sizer.ok_or_else(|| wrong_type("a list or a map", &*args[0]))?.size().inner();
    cost::charge(rounds.saturating_mul(int(&*args[1])?) as usize)
}

/// A list's items, or a map's keys in sorted order.
pub fn each<'b, 'v>(mut args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    pay_for_loop(&args)?;
    match kind(&*args[0]) {
        Kind::List => cost::weigh(&*args[0]).map(|()| args.swap_remove(0)),
        _ => list(members(&*args[0])?.into_iter().map(copy)),
    }
}

/// `[index, item]` or `[key, value]` for each member.
pub fn each_pair<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    pay_for_loop(&args)?;
    let range = &*args[0];
    list(members(range)?.into_iter().enumerate().map(|(index, member)| {
        let pair = match kind(range) {
            Kind::List => [Ok(Box::new(CelInt::from(index as i64)) as Boxed<'v>), copy(member)],
            _ => [copy(member), copy(&*entry(range, member)?)],
        };
        list(pair).map(CowVal::into_owned)
    }))
}

fn entry<'b, 'v>(map: &'b (dyn Val + 'v), key: &dyn Val) -> CallResult<'b, 'v> {
    lookup(map, key)?.ok_or_else(|| error("a map lacks one of its own keys"))
}

fn map<'v>(entries: impl Iterator<Item = ExecResult<(Boxed<'v>, Boxed<'v>)>>) -> ExecResult<Boxed<'v>> {
    let entries = entries.map(|entry| entry.and_then(|(key, value)| Ok((CelMapKey::try_from(key)?, value))));
    Ok(Box::new(CelMap::from(entries.collect::<ExecResult<HashMap<_, _>>>()?)))
}

fn pairs<'b, 'v>(list: &'b (dyn Val + 'v)) -> ExecResult<Vec<(&'b (dyn Val + 'v), &'b (dyn Val + 'v))>> {
    items(list)?.into_iter().map(|pair| items(pair).map(|pair| (pair[0], pair[1]))).collect()
}

pub fn map_of_pairs<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    map(pairs(&*args[0])?.into_iter().map(|(key, value)| Ok((copy(key)?, copy(value)?)))).map(CowVal::Owned)
}

/// A copy made of the crate's own lists and maps, which is all that its functions know.
pub fn native<'v>(value: &(dyn Val + 'v), versions_as_text: bool) -> ExecResult<Boxed<'v>> {
    cost::charge(VALUE)?;
    match (kind(value), as_version(value)) {
        (Kind::List, _) => {
            list(items(value)?.into_iter().map(|item| native(item, versions_as_text))).map(CowVal::into_owned)
        }
        (Kind::Map, _) => map(members(value)?
            .into_iter()
            .map(|key| Ok((copy(key)?, native(&*entry(value, key)?, versions_as_text)?)))),
        (_, Some(version)) if versions_as_text => Ok(Box::new(CelString::from(version.to_string()))),
        _ => copy(value),
    }
}

fn sorted<'b, 'v>(mut pairs: Vec<(&(dyn Val + 'v), &(dyn Val + 'v))>) -> CallResult<'b, 'v> {
    // With one type, and no NaN, the order is total.
    for (key, _) in &pairs {
        order(*key, *key)?;
        if key.get_type() != pairs[0].0.get_type() {
            return Err(error("only values of one type can be sorted"));
        }
    }
    cost::sorting(pairs.iter().map(|(key, _)| *key as &dyn Val))?;
    let mut outcome = Ok(());
    pairs.sort_by(|(a, _), (b, _)| match (as_version(*a), as_version(*b), a.as_comparer()) {
        (Some(a), Some(b), _) => a.cmp(b),
        (_, _, comparer) => comparer.map_or(Ok(Ordering::Equal), |a| a.compare(*b)).unwrap_or_else(|error| {
            outcome = Err(error);
            Ordering::Equal
        }),
    });
    outcome.and_then(|()| list(pairs.into_iter().map(|(_, item)| copy(item))))
}

pub fn sort<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    sorted(items(&*args[0])?.into_iter().map(|item| (item, item)).collect())
}

/// Takes `[key, item]` pairs.
pub fn sort_by_key<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    sorted(pairs(&*args[0])?)
}

pub fn is_sorted(list: &dyn Val) -> ExecResult<bool> {
    items(list)?.windows(2).try_fold(true, |sorted, pair| Ok(order(pair[0], pair[1])?.is_le() && sorted))
}

/// The least or the greatest item.
pub fn extreme<'b, 'v>(args: &CallArgs<'b, 'v>, better: Ordering) -> CallResult<'b, 'v> {
    let items = items(&*args[0])?;
    let first = *items.first().ok_or_else(|| error("an empty list has no least or greatest item"))?;
    let best = items
        .into_iter()
        .try_fold(first, |best, item| order(item, best).map(|order| if order == better { item } else { best }));
    copy(best?).map(CowVal::Owned)
}

pub fn sum<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let items = items(&*args[0])?;
    let Some((&first, rest)) = items.split_first() else { return Ok(CowVal::owned(CelInt::from(0))) };
    if !matches!(kind(first), Kind::Int | Kind::UInt | Kind::Double | Kind::Duration) {
        return Err(wrong_type("a number or a duration", first));
    }
    let total = rest
        .iter()
        .try_fold(CowVal::Borrowed(first), |total, &item| operators::add(vec![total, CowVal::Borrowed(item)]));
    Ok(CowVal::Owned(total?.into_owned()))
}

pub fn distinct<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let mut kept: Vec<&(dyn Val + 'v)> = Vec::new();
    for item in items(&*args[0])? {
        cost::charge(kept.len())?;
        if !any_is(true, kept.iter().map(|other| equal(item, *other)))? {
            kept.push(item);
        }
    }
    list(kept.into_iter().map(copy))
}

pub fn end<'b, 'v>(args: &CallArgs<'b, 'v>, last: bool) -> CallResult<'b, 'v> {
    let items = items(&*args[0])?;
    let item = if last { items.last() } else { items.first() };
    Ok(CowVal::owned(CelOptional::from(item.map(|item| copy(*item)).transpose()?)))
}

pub fn index_of(list: &dyn Val, needle: &dyn Val, last: bool) -> ExecResult<i64> {
    let mut items: Vec<_> = items(list)?.into_iter().enumerate().collect();
    if last {
        items.reverse();
    }
    for (index, item) in items {
        if equal(item, needle)? {
            return Ok(index as i64);
        }
    }
    Ok(-1)
}

pub fn range<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let size = usize::try_from(int(&*args[0])?).map_err(|_| error("lists.range() needs a size of 0 or more"))?;
    cost::charge(size.saturating_mul(VALUE))?;
    list((0..size).map(|number| Ok(Box::new(CelInt::from(number as i64)) as Boxed<'v>)))
}

/// Whether some item of `others` is (or is not) in the set.
pub fn any_member(wanted: bool, set: &dyn Val, others: &dyn Val) -> ExecResult<bool> {
    items(set)?;
    any_is(wanted, items(others)?.into_iter().map(|item| contains(set, item)))
}
