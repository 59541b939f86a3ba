//! The functions that we add to the crate's, or put in their place.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr};
use cel::common::functions::Function;
use cel::common::types::{CelString, CelTimestamp, DYN_TYPE, Kind};
use cel::common::value::{CowVal, Val};
use cel::{Context, Env, IdedExpr, extensions};

use super::aliases::{Boxed, CallArgs, CallResult};
use super::cost::{self, VALUE};
use super::errors::{ExecResult, error};
use super::opaque::Opaque;
use super::parsed::{ParsedLiteral, as_version};
use super::values::{boolean, int, items, kind, number, string, text, truth, version};
use super::{kubernetes, lists, operators};
use crate::api::time::parse_time;
use crate::api::{Version, VersionError};
use crate::policy::cel::limits::BYTES_PER_UNIT;
use crate::policy::cel::patterns::Pattern;
use crate::policy::cel::range::VersionRange;
use crate::policy::cel::term::Literal;

/// Each is registered as `@name`, with a method's receiver as its first argument. The checker has seen to the number
/// of arguments. Each pays for its own work.
const OURS: &[(&str, Function)] = &[
    // What only the rewrite calls
    ("get", operators::get),
    ("tryGet", operators::try_get),
    ("has", operators::has),
    ("equal", |args| truth(operators::equal(&*args[0], &*args[1])?)),
    ("order", |args| number(operators::order(&*args[0], &*args[1])? as i64)),
    ("isIn", |args| truth(operators::contains(&*args[1], &*args[0])?)),
    ("_+_", operators::add),
    ("condition", |args| truth(boolean(&*args[0])?)),
    ("weigh", |mut args| cost::weigh(&*args[0]).map(|()| args.swap_remove(0))),
    ("scan", |mut args| cost::scan(&*args[0]).map(|()| args.swap_remove(0))),
    ("simple", operators::simple),
    ("native", |args| lists::native(&*args[0], false).map(CowVal::Owned)),
    ("each", lists::each),
    ("eachPair", lists::each_pair),
    ("mapOfPairs", lists::map_of_pairs),
    ("sortByKey", lists::sort_by_key),
    // Versions
    ("semver", |args| Ok(CowVal::owned(ParsedLiteral(Literal::Version(semver(&args)?.map_err(error)?))))),
    ("isSemver", |args| truth(semver(&args)?.is_ok())),
    ("major", |args| number(version(&*args[0])?.major.into())),
    ("minor", |args| number(version(&*args[0])?.minor.into())),
    ("patch", |args| number(version(&*args[0])?.patch.into())),
    ("minorsBehind", |args| number(version(&*args[0])?.minors_behind(&*version(&*args[1])?))),
    ("satisfies", |args| {
        let range = range(&*args[1])?;
        cost::charge(range.cost(cost::length(&*args[0])))?;
        truth(range.contains(&*version(&*args[0])?).map_err(error)?)
    }),
    // Conversions
    ("string", |args| match as_version(&*args[0]) {
        Some(version) => cost::scan(&*args[0]).and_then(|()| string(version.to_string())),
        None => match args[0].downcast_ref() {
            Some(address @ (Opaque::Ip(_) | Opaque::Cidr(_))) => string(address.to_string()),
            _ => standard("string", false, args),
        },
    }),
    ("duration", duration),
    ("timestamp", timestamp),
    // Strings
    ("matches", |args| truth(pattern(&*args[1])?.is_match(text(&*args[0])?, cost::charge)?)),
    ("find", |args| {
        let found = pattern(&*args[1])?.find_all(text(&*args[0])?, cost::charge).next().transpose()?;
        string(found.unwrap_or_default().to_owned())
    }),
    ("findAll", find_all),
    ("replace", replace),
    ("split", |args| {
        cost::charge(text(&*args[0])?.matches(text(&*args[1])?).count() * VALUE)
            .and_then(|()| standard("split", true, args))
    }),
    ("join", join),
    ("format", format),
    ("indexOf", |args| index_of("indexOf", args)),
    ("lastIndexOf", |args| index_of("lastIndexOf", args)),
    // Lists and sets
    ("sum", lists::sum),
    ("min", |args| lists::extreme(&args, Ordering::Less)),
    ("max", |args| lists::extreme(&args, Ordering::Greater)),
    ("math.least", |args| lists::extreme(&args, Ordering::Less)),
    ("math.greatest", |args| lists::extreme(&args, Ordering::Greater)),
    ("isSorted", |args| truth(lists::is_sorted(&*args[0])?)),
    ("sort", lists::sort),
    ("distinct", lists::distinct),
    ("first", |args| lists::end(&args, false)),
    ("last", |args| lists::end(&args, true)),
    ("lists.range", lists::range),
    ("sets.contains", |args| truth(!lists::any_member(false, &*args[0], &*args[1])?)),
    ("sets.intersects", |args| truth(lists::any_member(true, &*args[0], &*args[1])?)),
    ("sets.equivalent", |args| {
        truth(!lists::any_member(false, &*args[0], &*args[1])? && !lists::any_member(false, &*args[1], &*args[0])?)
    }),
];

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        env.add_extension(extension).expect("the extensions do not overlap");
    }
    for (name, function) in OURS.iter().chain(kubernetes::FUNCTIONS) {
        for count in 1..=4 {
            let parameters = (0..count).map(|_| DYN_TYPE).collect();
            env.add_overload(&format!("@{name}"), &count.to_string(), parameters, *function)
                .expect("each name is listed once");
        }
    }
    Arc::new(env)
});

pub fn is_ours(name: &str) -> bool {
    OURS.iter().chain(kubernetes::FUNCTIONS).any(|(ours, _)| *ours == name)
}

/// Calls the crate's function of this name. Its methods can only be reached through an expression.
fn standard<'b, 'v>(name: &str, is_method: bool, args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let mut context = Context::with_env(ENV.clone());
    let mut names = Vec::new();
    for (place, arg) in args.into_iter().enumerate() {
        cost::weigh(&*arg)?;
        context.add_variable_as_val(place.to_string(), arg.into_owned());
        names.push(IdedExpr { id: 0, expr: Expr::Ident(place.to_string()) });
    }
    let target = is_method.then(|| Box::new(names.remove(0)));
    let call = IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: name.to_owned(), target, args: names }) };
    Ok(CowVal::Owned(cel::Value::resolve_val(&call, &context)?.into_owned()))
}

/// With `true` as the second argument, missing parts are 0 and leading zeros are dropped, as in Kubernetes.
fn semver(args: &CallArgs<'_, '_>) -> ExecResult<Result<Version, VersionError>> {
    let written = text(&*args[0])?;
    if !args.get(1).map_or(Ok(false), |normalize| boolean(&**normalize))? {
        return Ok(written.parse());
    }
    let bare = written.strip_prefix('v').unwrap_or(written);
    let (core, prerelease) = bare.split_at(bare.find('-').unwrap_or(bare.len()));
    let unpadded = |part: &str| part.parse::<u32>().map_or_else(|_| part.to_owned(), |number| number.to_string());
    let mut parts: Vec<_> = core.split('.').map(unpadded).collect();
    parts.resize(parts.len().max(3), "0".to_owned());
    Ok(format!("{}{prerelease}", parts.join(".")).parse())
}

fn range(value: &dyn Val) -> ExecResult<Arc<VersionRange>> {
    match value.downcast_ref() {
        Some(ParsedLiteral(Literal::Range(range))) => Ok(range.clone()),
        _ => text(value)?.parse::<VersionRange>().map(Arc::new).map_err(error),
    }
}

/// The crate stops at the first thing that it cannot read, and would take `1h30` or `1h2d` for an hour.
fn duration<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    if kind(&*args[0]) != Kind::String {
        return standard("duration", false, args);
    }
    let written = text(&*args[0])?.to_owned();
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let unsigned = written.strip_prefix('-').unwrap_or(&written);
    let whole = unsigned.starts_with(is_numeric)
        && !unsigned.ends_with(is_numeric)
        && unsigned.split(is_numeric).all(|unit| ["", "h", "m", "s", "ms", "us", "ns"].contains(&unit))
        && unsigned.split(char::is_alphabetic).all(|number| number.is_empty() || number.parse::<f64>().is_ok());
    (whole || unsigned == "0").then(|| standard("duration", false, args).ok()).flatten().ok_or_else(|| {
        error(format!("`{written}` is not a duration, such as 45s, 10m or 1h30m; the largest unit is h"))
    })
}

/// The crate keeps the written offset, and `getHours()` would answer in it rather than in UTC.
fn timestamp<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    if kind(&*args[0]) != Kind::String {
        return standard("timestamp", false, args);
    }
    let time = parse_time(text(&*args[0])?).map_err(error)?;
    standard("timestamp", false, args)?;
    Ok(CowVal::owned(CelTimestamp::from(time.fixed_offset())))
}

fn pattern(value: &dyn Val) -> ExecResult<Arc<Pattern>> {
    if let Some(ParsedLiteral(Literal::Regex(pattern))) = value.downcast_ref() {
        return Ok(pattern.clone());
    }
    let source = text(value)?;
    cost::PATTERNS.with_borrow_mut(|recent| recent.get(source, cost::charge))?.map_err(error)
}

fn find_all<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let limit = args.get(2).map_or(Ok(-1), |limit| int(&**limit))?;
    let pattern = pattern(&*args[1])?;
    let found = pattern.find_all(text(&*args[0])?, cost::charge).take(usize::try_from(limit).unwrap_or(usize::MAX));
    lists::list(found.map(|found| {
        cost::charge(VALUE)?;
        Ok(Box::new(CelString::from(found?.to_owned())) as Boxed<'v>)
    }))
}

fn replace<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let places = text(&*args[0])?.matches(text(&*args[1])?).count();
    cost::charge(places.saturating_mul(text(&*args[2])?.len()) / BYTES_PER_UNIT)?;
    standard("replace", true, args)
}

fn join<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let separator = args.get(1).map_or(Ok(""), |separator| text(&**separator))?;
    let parts = items(&*args[0])?.into_iter().map(text).collect::<ExecResult<Vec<_>>>()?;
    cost::charge(parts.len().saturating_mul(separator.len()) / BYTES_PER_UNIT)?;
    string(parts.join(separator))
}

fn format<'b, 'v>(mut args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    args[1] = CowVal::Owned(lists::native(&*args[1], true)?);
    standard("format", true, args)
}

fn index_of<'b, 'v>(name: &str, args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    if kind(&*args[0]) == Kind::List && args.len() == 2 {
        return number(lists::index_of(&*args[0], &*args[1], name == "lastIndexOf")?);
    }
    // The crate's search is quadratic.
    cost::charge(text(&*args[0])?.len().saturating_mul(text(&*args[1])?.len()) / BYTES_PER_UNIT)?;
    standard(name, true, args)
}
