//! The facts as values of the crate's evaluator, and typed access to any such value.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use cel::ExecutionError;
use cel::common::traits::{self, Indexer, Iterable, Sizer, Zeroer};
use cel::common::types::{
    CelBool, CelDouble, CelDuration, CelInt, CelNull, CelString, CelTimestamp, CelUInt, DYN_TYPE, Kind, LIST_TYPE,
    MAP_TYPE, Type,
};
use cel::common::value::{CowVal, StaticVal, Val};

use super::cost;
use super::errors::{Outcome, encode, error, wrong_type};
use crate::api::Version;
use crate::policy::cel::datum::{Datum, Gap};
use crate::policy::cel::term::Literal;
use crate::policy::cel::{BYTES_PER_UNIT, schema};

pub type Boxed<'v> = Box<dyn Val + 'v>;

/// A record, list or map of the facts. Nothing is converted until it is read.
#[derive(Debug)]
struct View<'a> {
    datum: Datum<'a>,
    /// The node that this is part of, if it came from a list. A failure has to say which.
    node: Option<&'a str>,
    /// The items or keys, once a loop has asked for them.
    members: OnceLock<Vec<Boxed<'a>>>,
}

/// A version, or a literal that was parsed on loading.
#[derive(Clone, Debug)]
pub struct Parsed(pub Literal);

pub fn value(datum: Datum<'_>) -> Boxed<'_> {
    part_of(datum, None)
}

fn part_of<'a>(datum: Datum<'a>, node: Option<&'a str>) -> Boxed<'a> {
    match datum {
        Datum::Null => Box::new(CelNull),
        Datum::Bool(value) => Box::new(CelBool::from(value)),
        Datum::Int(value) => Box::new(CelInt::from(value)),
        Datum::Uint(value) => Box::new(CelUInt::from(value)),
        Datum::Double(value) => Box::new(CelDouble::from(value)),
        Datum::Text(text) => Box::new(CelString::from(text)),
        Datum::Time(time) => Box::new(CelTimestamp::from(time.fixed_offset())),
        Datum::Duration(duration) => Box::new(CelDuration::from(duration)),
        _ => match datum.version() {
            Some(version) => Box::new(Parsed(Literal::Version(version.into_owned()))),
            None => Box::new(View { datum, node, members: OnceLock::new() }),
        },
    }
}

fn item(datum: Datum<'_>) -> Boxed<'_> {
    part_of(datum, if let Datum::Node(node) = datum { Some(&node.name) } else { None })
}

pub fn literal(literal: &Literal) -> Boxed<'_> {
    match literal {
        Literal::Plain(plain) => plain.to_val().into_owned(),
        Literal::Time(time) => value(Datum::Time(*time)),
        Literal::Duration(duration) => value(Datum::Duration(*duration)),
        Literal::Zone(zone) => value(Datum::Text(zone.name())),
        Literal::Version(_) | Literal::Regex(_) | Literal::Range(_) => Box::new(Parsed(literal.clone())),
    }
}

pub fn kind(value: &dyn Val) -> Kind {
    value.get_type().kind()
}

pub fn is_node(value: &dyn Val) -> bool {
    *value.get_type() == schema::NODE.runtime_type
}

pub fn text<'b>(value: &'b (dyn Val + '_)) -> Outcome<&'b str> {
    let text = value.downcast_ref::<CelString>().ok_or_else(|| wrong_type("string", value))?.inner();
    cost::charge(text.len() / BYTES_PER_UNIT).map(|()| text)
}

pub fn int(value: &dyn Val) -> Outcome<i64> {
    value.downcast_ref::<CelInt>().map(|number| *number.inner()).ok_or_else(|| wrong_type("int", value))
}

pub fn boolean(value: &dyn Val) -> Outcome<bool> {
    value.downcast_ref::<CelBool>().map(|holds| *holds.inner()).ok_or_else(|| wrong_type("bool", value))
}

pub fn as_version<'b>(value: &'b (dyn Val + '_)) -> Option<&'b Version> {
    match value.downcast_ref() {
        Some(Parsed(Literal::Version(version))) => Some(version),
        _ => None,
    }
}

/// A version, or a string that spells one.
pub fn version<'b>(value: &'b (dyn Val + '_)) -> Outcome<Cow<'b, Version>> {
    match as_version(value) {
        Some(version) => cost::scan(value).map(|()| Cow::Borrowed(version)),
        None if kind(value) == Kind::String => text(value)?.parse::<Version>().map(Cow::Owned).map_err(error),
        None => Err(wrong_type("version", value)),
    }
}

pub fn items<'b, 'v>(list: &'b (dyn Val + 'v)) -> Outcome<Vec<&'b (dyn Val + 'v)>> {
    if kind(list) == Kind::List { members(list) } else { Err(wrong_type("list", list)) }
}

/// A list's items, a map's keys in sorted order, or a record's field names.
pub fn members<'b, 'v>(value: &'b (dyn Val + 'v)) -> Outcome<Vec<&'b (dyn Val + 'v)>> {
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

fn missing() -> ExecutionError {
    ExecutionError::NoSuchKey(Arc::default())
}

impl<'a> View<'a> {
    fn member(&self, key: &dyn Val) -> Outcome<Boxed<'a>> {
        if self.datum.list_size().is_some() {
            return usize::try_from(int(key)?).ok().and_then(|at| self.datum.item(at)).map(item).ok_or_else(missing);
        }
        let key = key.downcast_ref::<CelString>().ok_or_else(missing)?.inner();
        let Some(record) = self.datum.record() else {
            return self.datum.entry(key).map(value).ok_or_else(missing);
        };
        let field = record.field(key).ok_or_else(|| error(format!("a {} has no field `{key}`", record.name)))?;
        match ((field.read)(self.datum), self.node) {
            (Ok(datum), node) => Ok(part_of(datum, node)),
            (Err(Gap::Missing), _) => Err(missing()),
            (Err(Gap::Unknown(cause)), Some(node)) => {
                Err(encode(Gap::Unknown(format!("{node}: {cause}").into()).failure(field.fact)))
            }
            (Err(gap), _) => Err(encode(gap.failure(field.fact))),
        }
    }
}

impl Val for View<'_> {
    fn get_type(&self) -> &Type {
        match self.datum.record() {
            Some(record) => &record.runtime_type,
            None if self.datum.list_size().is_some() => &LIST_TYPE,
            None => &MAP_TYPE,
        }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.datum.record().is_none().then_some(self)
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.datum.record().is_none().then_some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v>
    where
        Self: 'v,
    {
        part_of(self.datum, self.node)
    }
}

impl Sizer for View<'_> {
    fn size(&self) -> CelInt {
        CelInt::from(self.datum.list_size().or(self.datum.map_size()).unwrap_or(0) as i64)
    }
}

impl Zeroer for View<'_> {
    fn is_zero_value(&self) -> bool {
        *self.size().inner() == 0
    }
}

impl Indexer for View<'_> {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> Outcome<CowVal<'b, 'v>>
    where
        Self: 'v,
    {
        Ok(CowVal::Owned(self.member(key)?))
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> Outcome<Boxed<'v>>
    where
        Self: 'v,
    {
        self.get(key).map(CowVal::into_owned)
    }
}

impl Iterable for View<'_> {
    fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        let members = self.members.get_or_init(|| match self.datum.list_size() {
            Some(_) => self.datum.items().map(item).collect(),
            None => self.datum.keys().into_iter().map(|key| value(Datum::Text(key))).collect(),
        });
        Box::new(Members(members.iter()))
    }
}

struct Members<'b, 'a>(std::slice::Iter<'b, Boxed<'a>>);

impl<'b, 'a: 'v, 'v> traits::Iterator<'b, 'v> for Members<'b, 'a> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'v)> {
        Some(&**self.0.next()?)
    }
}

impl Val for Parsed {
    fn get_type(&self) -> &Type {
        if matches!(self.0, Literal::Version(_)) { &schema::VERSION.runtime_type } else { Self::cel_type() }
    }

    fn cel_type() -> &'static Type {
        &DYN_TYPE
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Parsed {}
