//! The types that the checker reasons with.

use std::fmt;

use cel::common::types::Type as RuntimeType;

use super::value::{ReadResult, ValueRef};

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Known only at run time. Also the type of a term with a mistake, so that one mistake is reported once.
    Dyn,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    Text,
    Bytes,
    Time,
    Duration,
    Version,
    /// One of Kubernetes' `quantity`, `url`, `ip` and `cidr`. It has only functions and `==`.
    Opaque(&'static str),
    /// What `type()` gives.
    Meta,
    /// A string with one of these values.
    Enum(&'static [&'static str]),
    Record(&'static RecordType),
    List(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Optional(Box<Type>),
    /// `T` in a signature.
    Parameter,
    /// In a signature, a string that is parsed on loading if it is a literal.
    Written(Notation),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notation {
    Regex,
    Range,
    Zone,
}

impl Type {
    pub fn list(item: Self) -> Self {
        Self::List(Box::new(item))
    }

    pub fn map(key: Self, value: Self) -> Self {
        Self::Map(Box::new(key), Box::new(value))
    }

    pub fn optional(value: Self) -> Self {
        Self::Optional(Box::new(value))
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Text | Self::Enum(_) | Self::Written(_))
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Uint | Self::Double)
    }

    pub fn is_ordered(&self) -> bool {
        self.is_number()
            || self.is_text()
            || matches!(self, Self::Dyn | Self::Bool | Self::Bytes | Self::Time | Self::Duration | Self::Version)
    }

    /// Whether a value can be large.
    pub fn is_sized(&self) -> bool {
        matches!(self, Self::Dyn | Self::Text | Self::Bytes | Self::List(_) | Self::Map(..) | Self::Optional(_))
    }

    /// The type of a value that has one of the two, unless they are at odds.
    pub fn common(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (Self::Dyn, _) | (_, Self::Dyn) => Self::Dyn,
            _ if self.is_text() && other.is_text() => Self::Text,
            (Self::List(a), Self::List(b)) => Self::list(a.common(b)?),
            (Self::Optional(a), Self::Optional(b)) => Self::optional(a.common(b)?),
            (Self::Map(k, a), Self::Map(l, b)) => Self::map(k.common(l)?, a.common(b)?),
            _ => return None,
        })
    }

    /// Whether values of the two can be equal.
    pub fn compares_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Version, Self::Text) | (Self::Text, Self::Version) => true,
            (Self::List(a), Self::List(b)) | (Self::Optional(a), Self::Optional(b)) => a.compares_with(b),
            (Self::Map(k, a), Self::Map(l, b)) => k.compares_with(l) && a.compares_with(b),
            _ => (self.is_number() && other.is_number()) || self.common(other).is_some(),
        }
    }

    /// The number of types that it is made of.
    pub fn size(&self) -> usize {
        match self {
            Self::List(inner) | Self::Optional(inner) => 1 + inner.size(),
            Self::Map(key, value) => 1 + key.size() + value.size(),
            _ => 1,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dyn => "dyn",
            Self::Null => "null",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::Text | Self::Enum(_) | Self::Written(_) => "string",
            Self::Bytes => "bytes",
            Self::Time => "timestamp",
            Self::Duration => "duration",
            Self::Version => "version",
            Self::Opaque(name) => name,
            Self::Meta => "type",
            Self::Parameter => "T",
            Self::Record(record) => record.name,
            Self::List(item) => return write!(f, "list({item})"),
            Self::Map(key, value) => return write!(f, "map({key}, {value})"),
            Self::Optional(value) => return write!(f, "optional({value})"),
        })
    }
}

pub struct RecordType {
    pub name: &'static str,
    pub runtime_type: RuntimeType,
    pub fields: &'static [RecordField],
}

pub struct RecordField {
    pub name: &'static str,
    /// How a failure names it, such as `node.etcd`.
    pub fact: &'static str,
    pub ty: fn() -> Type,
    pub read: for<'a> fn(&ValueRef<'a>) -> ReadResult<'a>,
}

impl PartialEq for RecordField {
    fn eq(&self, other: &Self) -> bool {
        self.fact == other.fact
    }
}

impl Eq for RecordField {}

impl std::hash::Hash for RecordField {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.fact.hash(state);
    }
}

impl RecordType {
    pub fn field(&self, name: &str) -> Option<&'static RecordField> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl PartialEq for RecordType {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for RecordType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for RecordField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.fact)
    }
}
