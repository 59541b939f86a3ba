//! Turns a result into what the caller asked for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelOptional, CelString, CelTimestamp, CelType, CelUInt, Kind,
};
use cel::common::value::Val;
use chrono::{SecondsFormat, TimeDelta};
use serde_json::{Map, Value, json};

use super::cost;
use super::errors::{ExecResult, LONGEST_TEXT, decode, error, shortened, wrong_type};
use super::lookup::lookup;
use super::opaque::Opaque;
use super::parsed::as_version;
use super::values::{self, is_node, kind};
use crate::api::time::format_duration;
use crate::policy::cel::error::EvalError;
use crate::policy::cel::key::Key;

/// How many items of a list or map people are shown.
const SHOWN: usize = 5;

pub fn boolean(value: &dyn Val) -> Result<bool, EvalError> {
    values::boolean(value).map_err(decode)
}

pub fn text(value: &dyn Val) -> Result<String, EvalError> {
    values::text(value).map(shortened).map_err(decode)
}

pub fn key(value: &dyn Val) -> Result<Key, EvalError> {
    if value.downcast_ref::<CelString>().is_some_and(|text| text.inner().len() > LONGEST_TEXT) {
        return Err(EvalError::Error(format!("the key is over the limit of {LONGEST_TEXT} bytes; use a part of it")));
    }
    let key = (value.downcast_ref::<CelString>().map(|text| Key::Text(text.inner().to_owned())))
        .or_else(|| value.downcast_ref::<CelBool>().map(|holds| Key::Bool(*holds.inner())))
        .or_else(|| value.downcast_ref::<CelInt>().map(|number| integer_key((*number.inner()).into())))
        .or_else(|| value.downcast_ref::<CelUInt>().map(|number| integer_key((*number.inner()).into())))
        .or_else(|| {
            value.downcast_ref::<CelDouble>().filter(|n| !n.inner().is_nan()).map(|n| number_key(*n.inner(), 0))
        })
        .or_else(|| value.downcast_ref::<CelTimestamp>().map(|time| Key::Time(time.inner().to_utc())))
        .or_else(|| value.downcast_ref::<CelDuration>().map(|duration| Key::Duration(*duration.inner())))
        .or_else(|| as_version(value).cloned().map(Key::Version));
    key.ok_or_else(|| decode(wrong_type("a value that can be ordered", value)))
}

fn integer_key(integer: i128) -> Key {
    let nearest = integer as f64;
    number_key(nearest, integer - nearest as i128)
}

/// Orders by the nearest double, then by what an integer differs from that.
fn number_key(nearest: f64, remainder: i128) -> Key {
    let magnitude = i128::from(nearest.abs().to_bits());
    Key::Number((if nearest < 0.0 { -magnitude } else { magnitude } << 32) + remainder)
}

pub fn json(value: &dyn Val) -> Result<Value, EvalError> {
    to_json(value).map_err(decode)
}

fn to_json(value: &dyn Val) -> ExecResult<Value> {
    cost::charge(cost::VALUE)?;
    if let Some(optional) = value.downcast_ref::<CelOptional>() {
        return optional.option().map_or(Ok(Value::Null), to_json);
    }
    if let Some(scalar) = scalar(value) {
        return Ok(scalar);
    }
    if kind(value) == Kind::List {
        return values::items(value)?.into_iter().map(to_json).collect();
    }
    let mut entries = Map::new();
    for key in values::members(value)? {
        // A record's field that is not known says so in its place.
        let entry = match lookup(value, key).map_err(decode) {
            Ok(Some(entry)) => to_json(&*entry)?,
            Ok(None) => continue,
            Err(EvalError::Absent { .. }) => json!({"absent": true}),
            Err(EvalError::Unknown { cause, .. }) => json!({"unknown": cause}),
            Err(failure) => return Err(error(failure.to_string())),
        };
        let name = to_json(key).map(|key| key.as_str().map_or_else(|| key.to_string(), str::to_owned))?;
        if entries.insert(name, entry).is_some() {
            return Err(error("two keys of a map are the same in JSON"));
        }
    }
    Ok(Value::Object(entries))
}

fn scalar(value: &dyn Val) -> Option<Value> {
    Some(match kind(value) {
        Kind::NullType => Value::Null,
        Kind::Boolean => json!(value.downcast_ref::<CelBool>()?.inner()),
        Kind::Int => json!(value.downcast_ref::<CelInt>()?.inner()),
        Kind::UInt => json!(value.downcast_ref::<CelUInt>()?.inner()),
        Kind::Double => match *value.downcast_ref::<CelDouble>()?.inner() {
            number if number.is_finite() => json!(number),
            number => json!(number.to_string().replace("inf", "Infinity")),
        },
        Kind::String => json!(value.downcast_ref::<CelString>()?.inner()),
        Kind::Bytes => json!(BASE64_STANDARD.encode(value.downcast_ref::<CelBytes>()?.inner())),
        Kind::Timestamp => {
            json!(value.downcast_ref::<CelTimestamp>()?.inner().to_utc().to_rfc3339_opts(SecondsFormat::AutoSi, true))
        }
        Kind::Duration => json!(duration(*value.downcast_ref::<CelDuration>()?.inner())),
        Kind::Type => json!(value.downcast_ref::<CelType>()?.name()),
        _ => json!(value.downcast_ref().map(Opaque::to_string).or_else(|| Some(as_version(value)?.to_string()))?),
    })
}

fn duration(duration: TimeDelta) -> String {
    let (sign, length) = (if duration < TimeDelta::zero() { "-" } else { "" }, duration.abs());
    match length.subsec_nanos() {
        nanos if nanos % 1_000_000 == 0 => format!("{sign}{}", format_duration(length)),
        nanos => format!("{sign}{}.{nanos:09}s", length.num_seconds()),
    }
}

/// One short line for people.
pub fn display(value: &dyn Val) -> Result<String, EvalError> {
    show(value, 2).map_err(decode)
}

fn show(value: &dyn Val, levels: usize) -> ExecResult<String> {
    if let Some(optional) = value.downcast_ref::<CelOptional>() {
        return optional.option().map_or(Ok("none".to_owned()), |inner| show(inner, levels));
    }
    match scalar(value) {
        Some(Value::String(text)) if kind(value) != Kind::String => return Ok(text),
        Some(scalar) => return Ok(scalar.to_string()),
        None => {}
    }
    if is_node(value)
        && let Some(name) = lookup(value, &CelString::from("name"))?
    {
        return values::text(&*name).map(|name| name.escape_debug().to_string());
    }
    let is_list = kind(value) == Kind::List;
    let members = values::members(value)?;
    let mut parts = Vec::new();
    for &member in members.iter().take(if levels == 0 { 0 } else { SHOWN }) {
        if is_list {
            parts.push(show(member, levels - 1)?);
            continue;
        }
        let entry = match lookup(value, member).map_err(decode) {
            Ok(Some(entry)) => show(&*entry, levels - 1)?,
            Ok(None) => continue,
            Err(EvalError::Absent { .. }) => "absent".to_owned(),
            Err(_) => "unknown".to_owned(),
        };
        parts.push(format!("{}: {entry}", show(member, 0)?));
    }
    match members.len().saturating_sub(SHOWN) {
        _ if levels == 0 && !members.is_empty() => parts.push("...".to_owned()),
        0 => {}
        more => parts.push(format!("and {more} more")),
    }
    Ok(if is_list { format!("[{}]", parts.join(", ")) } else { format!("{{{}}}", parts.join(", ")) })
}
