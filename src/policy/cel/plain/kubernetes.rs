//! The functions of Kubernetes' quantity, URL, IP and CIDR libraries.

use core::net::IpAddr;
use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use cel::common::functions::Function;
use cel::common::types::{CelDouble, CelInt, CelList, CelMap, CelMapKey, CelString};
use cel::common::value::{CowVal, Val};
use ipnet::IpNet;

use super::aliases::{Boxed, CallArgs, CallResult};
use super::cost::{self, VALUE};
use super::errors::{ExecResult, error, wrong_type};
use super::opaque::Opaque;
use super::values::{number, string, text, truth, version};
use crate::policy::cel::address::{self, parse_cidr, parse_ip};
use crate::policy::cel::quantity::{Quantity, QuantityError};
use crate::policy::cel::url::{Url, is_url, parse_url};

/// The cost of parsing a short text, or of arithmetic on a quantity.
const OPERATION: usize = 40;

/// As `library::OURS`.
pub const FUNCTIONS: &[(&str, Function)] = &[
    // Quantities
    ("quantity", |args| made(Opaque::Quantity(parsed(&*args[0])?.parse().map_err(error)?))),
    ("isQuantity", |args| match parsed(&*args[0])?.parse::<Quantity>() {
        Err(refusal @ QuantityError::TooLarge) => Err(error(refusal)),
        quantity => truth(quantity.is_ok()),
    }),
    ("sign", |args| number(quantity(&*args[0])?.sign())),
    ("isInteger", |args| truth(quantity(&*args[0])?.as_integer().is_some())),
    ("asInteger", |args| {
        let integer = quantity(&*args[0])?.as_integer();
        number(integer.ok_or_else(|| error("this quantity is not held as an int; compare it with another quantity"))?)
    }),
    ("asApproximateFloat", |args| Ok(CowVal::owned(CelDouble::from(quantity(&*args[0])?.as_float())))),
    ("add", |args| made(Opaque::Quantity(quantity(&*args[0])?.plus(&operand(&*args[1])?)))),
    ("sub", |args| made(Opaque::Quantity(quantity(&*args[0])?.plus(&operand(&*args[1])?.negated())))),
    // Quantities and versions
    ("compareTo", |args| number(compare(&args)? as i64)),
    ("isLessThan", |args| truth(compare(&args)?.is_lt())),
    ("isGreaterThan", |args| truth(compare(&args)?.is_gt())),
    // URLs
    ("url", |args| made(Opaque::Url(Arc::new(parse_url(parsed(&*args[0])?).map_err(error)?)))),
    ("isURL", |args| truth(is_url(parsed(&*args[0])?))),
    ("getScheme", |args| string(url(&*args[0])?.scheme.clone())),
    ("getHost", |args| string(url(&*args[0])?.host.clone())),
    ("getHostname", |args| string(url(&*args[0])?.hostname_and_port().0.to_owned())),
    ("getPort", |args| string(url(&*args[0])?.hostname_and_port().1.to_owned())),
    ("getEscapedPath", |args| string(url(&*args[0])?.escaped_path.clone())),
    ("getQuery", query),
    // IP addresses
    ("ip", |args| match args[0].downcast_ref() {
        Some(Opaque::Cidr(cidr)) => made(Opaque::Ip(cidr.addr())),
        _ => made(Opaque::Ip(parse_ip(parsed(&*args[0])?).map_err(error)?)),
    }),
    ("isIP", |args| truth(parse_ip(parsed(&*args[0])?).is_ok())),
    ("ip.isCanonical", |args| {
        let written = parsed(&*args[0])?;
        truth(parse_ip(written).map_err(error)?.to_string() == written)
    }),
    ("family", |args| number(if ip(&*args[0])?.is_ipv4() { 4 } else { 6 })),
    ("isUnspecified", |args| truth(ip(&*args[0])?.is_unspecified())),
    ("isLoopback", |args| truth(ip(&*args[0])?.is_loopback())),
    ("isLinkLocalMulticast", |args| truth(address::is_link_local_multicast(ip(&*args[0])?))),
    ("isLinkLocalUnicast", |args| truth(address::is_link_local_unicast(ip(&*args[0])?))),
    ("isGlobalUnicast", |args| truth(address::is_global_unicast(ip(&*args[0])?))),
    // CIDRs
    ("cidr", |args| made(Opaque::Cidr(parse_cidr(parsed(&*args[0])?).map_err(error)?))),
    ("isCIDR", |args| truth(parse_cidr(parsed(&*args[0])?).is_ok())),
    ("containsIP", |args| {
        let other = if is_text(&*args[1]) { parse_ip(parsed(&*args[1])?).map_err(error) } else { ip(&*args[1]) };
        truth(cidr(&*args[0])?.contains(&other?))
    }),
    ("containsCIDR", |args| {
        let other = if is_text(&*args[1]) { parse_cidr(parsed(&*args[1])?).map_err(error) } else { cidr(&*args[1]) };
        truth(cidr(&*args[0])?.contains(&other?))
    }),
    ("masked", |args| made(Opaque::Cidr(cidr(&*args[0])?.trunc()))),
    ("prefixLength", |args| number(cidr(&*args[0])?.prefix_len().into())),
];

fn made<'b, 'v>(value: Opaque) -> CallResult<'b, 'v> {
    cost::charge(VALUE).map(|()| CowVal::owned(value))
}

fn is_text(value: &dyn Val) -> bool {
    value.downcast_ref::<CelString>().is_some()
}

/// A string that is about to be parsed, which takes several passes over it.
fn parsed<'b>(value: &'b (dyn Val + '_)) -> ExecResult<&'b str> {
    let text = text(value)?;
    cost::charge(OPERATION + text.len()).map(|()| text)
}

fn quantity<'b>(value: &'b (dyn Val + '_)) -> ExecResult<&'b Quantity> {
    match value.downcast_ref() {
        Some(Opaque::Quantity(quantity)) => cost::charge(OPERATION).map(|()| quantity),
        _ => Err(wrong_type("quantity", value)),
    }
}

fn operand(value: &dyn Val) -> ExecResult<Quantity> {
    match value.downcast_ref::<CelInt>() {
        Some(number) => Ok(Quantity::from(*number.inner())),
        None => quantity(value).cloned(),
    }
}

fn compare(args: &CallArgs<'_, '_>) -> ExecResult<Ordering> {
    match args[0].downcast_ref::<Opaque>() {
        Some(_) => Ok(quantity(&*args[0])?.compare(quantity(&*args[1])?)),
        None => Ok(version(&*args[0])?.cmp(&version(&*args[1])?)),
    }
}

fn url<'b>(value: &'b (dyn Val + '_)) -> ExecResult<&'b Url> {
    match value.downcast_ref() {
        Some(Opaque::Url(url)) => cost::scan(value).map(|()| &**url),
        _ => Err(wrong_type("url", value)),
    }
}

fn query<'b, 'v>(args: CallArgs<'b, 'v>) -> CallResult<'b, 'v> {
    let url = url(&*args[0])?;
    // Two bytes are enough for a key, its list and its value.
    cost::charge(url.size().saturating_mul(2 * VALUE))?;
    let boxed = |text: String| Box::new(CelString::from(text)) as Boxed<'v>;
    let entries = url.query().into_iter().map(|(key, values)| {
        let values = CelList::from(values.into_iter().map(boxed).collect::<Vec<_>>());
        Ok((CelMapKey::try_from(boxed(key))?, Box::new(values) as Boxed<'v>))
    });
    Ok(CowVal::owned(CelMap::from(entries.collect::<ExecResult<HashMap<_, _>>>()?)))
}

fn ip(value: &dyn Val) -> ExecResult<IpAddr> {
    match value.downcast_ref() {
        Some(Opaque::Ip(ip)) => Ok(*ip),
        _ => Err(wrong_type("ip", value)),
    }
}

fn cidr(value: &dyn Val) -> ExecResult<IpNet> {
    match value.downcast_ref() {
        Some(Opaque::Cidr(cidr)) => Ok(*cidr),
        _ => Err(wrong_type("cidr", value)),
    }
}
