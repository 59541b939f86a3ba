//! The types of every function and arithmetic operator.

use std::fmt;
use std::sync::LazyLock;

use super::schema;
use super::types::{Notation, Type};

/// `names: parameters -> result`. A name with a leading dot is a method of its first parameter. `X` stands for each
/// of the types after `for`.
const TABLE: &[&str] = &[
    "_+_: X; X -> X for int uint double string bytes duration",
    "_+_: list(dyn); list(dyn) -> list(dyn)",
    "_+_ _-_: timestamp; duration -> timestamp",
    "_+_: duration; timestamp -> timestamp",
    "_-_: X; X -> X for int uint double duration",
    "_-_: timestamp; timestamp -> duration",
    "_*_ _/_: X; X -> X for int uint double",
    "_%_: X; X -> X for int uint",
    "-_: X -> X for int double",
    "size .size: X -> int for string bytes list(dyn) map",
    "int: X -> int for int uint double string timestamp",
    "uint: X -> uint for int uint double string",
    "double: X -> double for int uint double string",
    "string: X -> string for string bool int uint double bytes timestamp duration version",
    "bytes: X -> bytes for string bytes",
    "bool: X -> bool for string bool",
    "duration: X -> duration for string duration",
    "timestamp: X -> timestamp for string int timestamp",
    "dyn: dyn -> dyn",
    "type: dyn -> type",
    // Versions
    "semver: string -> version",
    "semver: string; bool -> version",
    "isSemver: string -> bool",
    "isSemver: string; bool -> bool",
    ".major .minor .patch: version -> int",
    ".minorsBehind .compareTo: version; version -> int",
    ".isLessThan .isGreaterThan: version; version -> bool",
    ".satisfies: version; range -> bool",
    "catalog.kubernetesFor: version -> support",
    "catalog.talosFor: version -> string",
    // Kubernetes' quantities, URLs, IP addresses and CIDRs
    "quantity: string -> quantity",
    "url: string -> url",
    "ip: string -> ip",
    "cidr: string -> cidr",
    "isQuantity isURL isIP isCIDR ip.isCanonical: string -> bool",
    "sign .sign .asInteger: quantity -> int",
    ".isInteger: quantity -> bool",
    ".asApproximateFloat: quantity -> double",
    ".add .sub: quantity; X -> quantity for quantity int",
    ".compareTo: quantity; quantity -> int",
    ".isLessThan .isGreaterThan: quantity; quantity -> bool",
    ".getScheme .getHost .getHostname .getPort .getEscapedPath: url -> string",
    ".getQuery: url -> query",
    ".family: ip -> int",
    ".isUnspecified .isLoopback .isLinkLocalMulticast .isLinkLocalUnicast .isGlobalUnicast: ip -> bool",
    ".containsIP: cidr; X -> bool for ip string",
    ".containsCIDR: cidr; X -> bool for cidr string",
    ".ip: cidr -> ip",
    ".masked: cidr -> cidr",
    ".prefixLength: cidr -> int",
    "string: X -> string for ip cidr",
    // Strings
    ".contains .startsWith .endsWith: string; string -> bool",
    "matches .matches: string; regex -> bool",
    ".find: string; regex -> string",
    ".findAll: string; regex -> list(string)",
    ".findAll: string; regex; int -> list(string)",
    ".lowerAscii .upperAscii .trim .reverse strings.quote: string -> string",
    ".charAt .substring: string; int -> string",
    ".substring: string; int; int -> string",
    ".indexOf .lastIndexOf: string; string -> int",
    ".indexOf .lastIndexOf: string; string; int -> int",
    ".replace: string; string; string -> string",
    ".replace: string; string; string; int -> string",
    ".split: string; string -> list(string)",
    ".split: string; string; int -> list(string)",
    ".join: list(string) -> string",
    ".join: list(string); string -> string",
    ".format: string; list(dyn) -> string",
    // Lists and sets
    ".sum: list(X) -> X for int uint double duration",
    ".min .max: list(T) -> T",
    ".isSorted: list(T) -> bool",
    ".sort .distinct .reverse: list(T) -> list(T)",
    ".first .last: list(T) -> optional(T)",
    ".indexOf .lastIndexOf: list(T); T -> int",
    ".slice: list(T); int; int -> list(T)",
    ".flatten: list(dyn) -> list(dyn)",
    ".flatten: list(dyn); int -> list(dyn)",
    "lists.range: int -> list(int)",
    "sets.contains sets.equivalent sets.intersects: list(T); list(T) -> bool",
    // Numbers
    "math.abs math.sign: X -> X for int uint double",
    "math.ceil math.floor math.round math.trunc: double -> double",
    "math.isNaN math.isInf math.isFinite: double -> bool",
    "math.least math.greatest: list(T) -> T",
    // Time
    ".getFullYear .getMonth .getDate .getDayOfMonth .getDayOfWeek .getDayOfYear: timestamp -> int",
    ".getFullYear .getMonth .getDate .getDayOfMonth .getDayOfWeek .getDayOfYear: timestamp; zone -> int",
    ".getHours .getMinutes .getSeconds .getMilliseconds: X -> int for timestamp duration",
    ".getHours .getMinutes .getSeconds .getMilliseconds: timestamp; zone -> int",
    // Optionals
    "optional.of optional.ofNonZeroValue: T -> optional(T)",
    "optional.none: -> optional(dyn)",
    ".hasValue: optional(T) -> bool",
    ".value: optional(T) -> T",
    ".or: optional(T); optional(T) -> optional(T)",
    ".orValue: optional(T); T -> T",
];

#[derive(Debug)]
pub struct Signature {
    pub name: &'static str,
    pub is_method: bool,
    pub parameters: Vec<Type>,
    pub result: Type,
}

pub static SIGNATURES: LazyLock<Vec<Signature>> = LazyLock::new(|| TABLE.iter().flat_map(|row| parse(row)).collect());

pub fn overloads(name: &str, is_method: bool) -> impl Iterator<Item = &'static Signature> {
    SIGNATURES.iter().filter(move |signature| signature.name == name && signature.is_method == is_method)
}

fn parse(row: &'static str) -> Vec<Signature> {
    let (row, choices) = row.split_once(" for ").unwrap_or((row, "dyn"));
    let (names, types) = row.split_once(':').expect("a signature has names");
    let (parameters, result) = types.split_once("->").expect("a signature has a result");
    let signature = |name: &'static str, x| Signature {
        name: name.trim_start_matches('.'),
        is_method: name.starts_with('.'),
        parameters: parameters.split(';').filter(|ty| !ty.trim().is_empty()).map(|ty| parse_type(ty, x)).collect(),
        result: parse_type(result, x),
    };
    names.split(' ').flat_map(|name| choices.split(' ').map(move |x| signature(name, x))).collect()
}

fn parse_type(text: &'static str, x: &'static str) -> Type {
    match text.trim().trim_end_matches(')').split_once('(').unwrap_or((text.trim().trim_end_matches(')'), "")) {
        ("list", item) => Type::list(parse_type(item, x)),
        ("optional", value) => Type::optional(parse_type(value, x)),
        ("map", _) => Type::map(Type::Dyn, Type::Dyn),
        ("X", _) => parse_type(x, x),
        ("T", _) => Type::Parameter,
        ("dyn", _) => Type::Dyn,
        ("bool", _) => Type::Bool,
        ("int", _) => Type::Int,
        ("uint", _) => Type::Uint,
        ("double", _) => Type::Double,
        ("string", _) => Type::Text,
        ("bytes", _) => Type::Bytes,
        ("timestamp", _) => Type::Time,
        ("duration", _) => Type::Duration,
        ("version", _) => Type::Version,
        (name @ ("quantity" | "url" | "ip" | "cidr"), _) => Type::Opaque(name),
        ("query", _) => Type::map(Type::Text, Type::list(Type::Text)),
        ("type", _) => Type::Meta,
        ("support", _) => Type::Record(&schema::SUPPORT),
        ("regex", _) => Type::Written(Notation::Regex),
        ("range", _) => Type::Written(Notation::Range),
        ("zone", _) => Type::Written(Notation::Zone),
        _ => unreachable!("the table names no type `{text}`"),
    }
}

impl Signature {
    /// The type of a call with these arguments, if it takes them.
    pub fn apply(&self, args: &[&Type]) -> Option<Type> {
        let mut t = None;
        let takes = self.parameters.len() == args.len()
            && self.parameters.iter().zip(args).enumerate().all(|(place, (parameter, arg))| {
                // A string may stand for a version, except as the receiver.
                let stands_in = *parameter == Type::Version && **arg == Type::Text && !(self.is_method && place == 0);
                stands_in || accepts(parameter, arg, &mut t)
            });
        takes.then(|| substitute(&self.result, &t.unwrap_or(Type::Dyn)))
    }
}

fn accepts(parameter: &Type, arg: &Type, t: &mut Option<Type>) -> bool {
    match (parameter, arg) {
        (Type::Parameter, _) => {
            let bound = t.get_or_insert_with(|| arg.clone());
            let fits = bound.compares_with(arg);
            *bound = bound.common(arg).unwrap_or(Type::Dyn);
            fits
        }
        (Type::List(inner), Type::List(arg)) | (Type::Optional(inner), Type::Optional(arg)) => accepts(inner, arg, t),
        (Type::List(inner) | Type::Optional(inner), Type::Dyn) => accepts(inner, arg, t),
        _ => parameter.common(arg).is_some(),
    }
}

fn substitute(ty: &Type, t: &Type) -> Type {
    match ty {
        Type::Parameter => t.clone(),
        Type::List(item) => Type::list(substitute(item, t)),
        Type::Optional(value) => Type::optional(substitute(value, t)),
        _ => ty.clone(),
    }
}

/// A call as people write it, with types for arguments.
pub fn spell(name: &str, is_method: bool, args: &[impl fmt::Display]) -> String {
    let args: Vec<_> = args.iter().map(ToString::to_string).collect();
    match (name.strip_suffix('_').map(|name| name.trim_start_matches('_')), args.as_slice()) {
        (Some(operator), [operand]) => format!("{operator}{operand}"),
        (Some(operator), [left, right]) => format!("{left} {operator} {right}"),
        (_, [receiver, rest @ ..]) if is_method => format!("{receiver}.{name}({})", rest.join(", ")),
        _ => format!("{name}({})", args.join(", ")),
    }
}
