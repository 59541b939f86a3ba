//! The facts as values of the crate's evaluator.

use std::sync::{Arc, OnceLock};

use cel::ExecutionError;
use cel::common::traits::{self, Indexer, Iterable, Sizer, Zeroer};
use cel::common::types::{
    CelBool, CelDouble, CelDuration, CelInt, CelNull, CelString, CelTimestamp, CelUInt, DYN_TYPE, LIST_TYPE, MAP_TYPE,
    Type,
};
use cel::common::value::{CowVal, Val};

use super::aliases::Boxed;
use super::errors::{ExecResult, encode, error};
use super::parsed::ParsedLiteral;
use super::values::int;
use crate::policy::cel::term::Literal;
use crate::policy::cel::value::{NoValue, ValueRef};

/// A record, list or map of the facts. Nothing is converted until it is read.
#[derive(Debug)]
struct FactsView<'a> {
    value: ValueRef<'a>,
    /// The node that this is part of, if it came from a list. A failure has to say which.
    node: Option<&'a str>,
    /// The items or keys, once a loop has asked for them.
    members: OnceLock<Vec<Boxed<'a>>>,
}

pub fn to_cel(value: ValueRef<'_>) -> Boxed<'_> {
    part_of(value, None)
}

fn part_of<'a>(value: ValueRef<'a>, node: Option<&'a str>) -> Boxed<'a> {
    match value {
        ValueRef::Null => Box::new(CelNull),
        ValueRef::Bool(value) => Box::new(CelBool::from(value)),
        ValueRef::Int(value) => Box::new(CelInt::from(value)),
        ValueRef::Uint(value) => Box::new(CelUInt::from(value)),
        ValueRef::Double(value) => Box::new(CelDouble::from(value)),
        ValueRef::Text(text) => Box::new(CelString::from(text)),
        ValueRef::Time(time) => Box::new(CelTimestamp::from(time.fixed_offset())),
        ValueRef::Duration(duration) => Box::new(CelDuration::from(duration)),
        _ => match value.version() {
            Some(version) => Box::new(ParsedLiteral(Literal::Version(version.into_owned()))),
            None => Box::new(FactsView { value, node, members: OnceLock::new() }),
        },
    }
}

fn item(value: ValueRef<'_>) -> Boxed<'_> {
    part_of(value, if let ValueRef::Node(node) = value { Some(&node.name) } else { None })
}

pub fn literal(literal: &Literal) -> Boxed<'_> {
    match literal {
        Literal::Plain(plain) => plain.to_val().into_owned(),
        Literal::Time(time) => to_cel(ValueRef::Time(*time)),
        Literal::Duration(duration) => to_cel(ValueRef::Duration(*duration)),
        Literal::Zone(zone) => to_cel(ValueRef::Text(zone.name())),
        Literal::Version(_) | Literal::Regex(_) | Literal::Range(_) => Box::new(ParsedLiteral(literal.clone())),
    }
}

fn missing() -> ExecutionError {
    ExecutionError::NoSuchKey(Arc::default())
}

impl<'a> FactsView<'a> {
    fn member(&self, key: &dyn Val) -> ExecResult<Boxed<'a>> {
        if self.value.list_size().is_some() {
            return usize::try_from(int(key)?).ok().and_then(|at| self.value.item(at)).map(item).ok_or_else(missing);
        }
        let key = key.downcast_ref::<CelString>().ok_or_else(missing)?.inner();
        let Some(record) = self.value.record() else {
            return self.value.entry(key).map(to_cel).ok_or_else(missing);
        };
        let field = record.field(key).ok_or_else(|| error(format!("a {} has no field `{key}`", record.name)))?;
        match ((field.read)(&self.value), self.node) {
            (Ok(value), node) => Ok(part_of(value, node)),
            (Err(NoValue::Missing), _) => Err(missing()),
            (Err(NoValue::Unknown(cause)), Some(node)) => {
                Err(encode(NoValue::Unknown(format!("{node}: {cause}").into()).failure(field.fact)))
            }
            (Err(no_value), _) => Err(encode(no_value.failure(field.fact))),
        }
    }
}

impl Val for FactsView<'_> {
    fn get_type(&self) -> &Type {
        match self.value.record() {
            Some(record) => &record.runtime_type,
            None if self.value.list_size().is_some() => &LIST_TYPE,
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
        self.value.record().is_none().then_some(self)
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        self.value.record().is_none().then_some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Boxed<'v>
    where
        Self: 'v,
    {
        part_of(self.value, self.node)
    }
}

impl Sizer for FactsView<'_> {
    fn size(&self) -> CelInt {
        CelInt::from(self.value.list_size().or(self.value.map_size()).unwrap_or(0) as i64)
    }
}

impl Zeroer for FactsView<'_> {
    fn is_zero_value(&self) -> bool {
        *self.size().inner() == 0
    }
}

impl Indexer for FactsView<'_> {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> ExecResult<CowVal<'b, 'v>>
    where
        Self: 'v,
    {
        Ok(CowVal::Owned(self.member(key)?))
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> ExecResult<Boxed<'v>>
    where
        Self: 'v,
    {
        self.get(key).map(CowVal::into_owned)
    }
}

impl Iterable for FactsView<'_> {
    fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        let members = self.members.get_or_init(|| match self.value.list_size() {
            Some(_) => self.value.items().map(item).collect(),
            None => self.value.keys().into_iter().map(|key| to_cel(ValueRef::Text(key))).collect(),
        });
        Box::new(MemberIter(members.iter()))
    }
}

struct MemberIter<'b, 'a>(std::slice::Iter<'b, Boxed<'a>>);

impl<'b, 'a: 'v, 'v> traits::Iterator<'b, 'v> for MemberIter<'b, 'a> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'v)> {
        Some(&**self.0.next()?)
    }
}
