//! A borrowed view of the facts, which costs nothing to make or copy.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use chrono::TimeDelta;
use serde_json::{Map, Value};

use super::schema::{self, Record};
use super::term::Root;
use super::{Bindings, Failure, Meter};
use crate::api::time::Time;
use crate::api::{Etcd, Labels, Minor, Node, Removal, Version};
use crate::facts::{Cluster, Step, TalosLine};

/// The wide tag aligns every payload, so that copying one is three whole words.
#[derive(Clone, Copy, Debug)]
#[repr(u64)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(&'a str),
    Time(Time),
    Duration(TimeDelta),
    Version(&'a Version),
    /// The version that opens a minor.
    Release(Minor),
    Node(&'a Node),
    Etcd(&'a Etcd),
    Removal(&'a Removal),
    Step(&'a Step),
    Cluster(&'a Cluster),
    Span((&'a Version, &'a Version)),
    Support(&'a TalosLine),
    Labels(&'a Labels),
    Object(&'a Map<String, Value>),
    Texts(&'a [String]),
    Removals(&'a [Removal]),
    Array(&'a [Value]),
    Objects(&'a [Arc<Value>]),
    Nodes(&'a Cluster),
    ControlPlanes(&'a Cluster),
}

/// Why a field or key has no value.
#[derive(Clone, Debug)]
pub enum Gap {
    /// There is known to be none. Only this can be tested with `has()` or covered with `.?`.
    Missing,
    Absent,
    Unknown(Arc<str>),
}

pub type Reading<'a> = Result<Datum<'a>, Gap>;

impl Gap {
    pub fn failure(self, fact: &str) -> Failure {
        match self {
            Self::Missing => Failure::Error(format!("`{fact}` has no value here")),
            Self::Absent => Failure::Absent { fact: fact.to_owned() },
            Self::Unknown(cause) => Failure::Unknown { fact: fact.to_owned(), cause: cause.to_string() },
        }
    }
}

impl<'a> Datum<'a> {
    pub fn count(count: usize) -> Self {
        Self::Int(count as i64)
    }

    pub fn json(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(number) => (number.as_i64().map(Self::Int))
                .or_else(|| number.as_u64().map(Self::Uint))
                .unwrap_or_else(|| Self::Double(number.as_f64().unwrap_or(f64::NAN))),
            Value::String(text) => Self::Text(text),
            Value::Array(items) => Self::Array(items),
            Value::Object(entries) => Self::Object(entries),
        }
    }

    pub fn version(self) -> Option<Cow<'a, Version>> {
        match self {
            Self::Version(version) => Some(Cow::Borrowed(version)),
            Self::Release(line) => Some(Cow::Owned(Version::new(line.major, line.minor, 0))),
            _ => None,
        }
    }

    /// The bytes that comparing it may have to read.
    #[inline]
    pub fn length(self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Version(version) => version.prerelease.as_deref().map_or(0, str::len),
            _ => 0,
        }
    }

    /// Whether it has no parts but a version's.
    pub fn is_simple(self) -> bool {
        self.version().is_some() || (self.record().is_none() && self.list_size().or(self.map_size()).is_none())
    }

    pub fn record(self) -> Option<&'static Record> {
        Some(match self {
            Self::Node(_) => &schema::NODE,
            Self::Etcd(_) => &schema::ETCD,
            Self::Removal(_) => &schema::REMOVAL,
            Self::Step(_) => &schema::STEP,
            Self::Cluster(_) => &schema::CLUSTER,
            Self::Span(_) => &schema::SPAN,
            Self::Support(_) => &schema::SUPPORT,
            Self::Version(_) | Self::Release(_) => &schema::VERSION,
            _ => return None,
        })
    }

    /// None unless this is a list.
    pub fn list_size(self) -> Option<usize> {
        match self {
            Self::Texts(items) => Some(items.len()),
            Self::Removals(items) => Some(items.len()),
            Self::Array(items) => Some(items.len()),
            Self::Objects(items) => Some(items.len()),
            Self::Nodes(cluster) => Some(cluster.nodes().len()),
            Self::ControlPlanes(cluster) => Some(cluster.control_planes().len()),
            _ => None,
        }
    }

    pub fn item(self, index: usize) -> Option<Self> {
        match self {
            Self::Texts(items) => items.get(index).map(|text| Self::Text(text)),
            Self::Removals(items) => items.get(index).map(Self::Removal),
            Self::Array(items) => items.get(index).map(Self::json),
            Self::Objects(items) => items.get(index).map(|object| Self::json(object)),
            Self::Nodes(cluster) => cluster.nodes().get(index).map(|node| Self::Node(node)),
            Self::ControlPlanes(cluster) => cluster.control_planes().get(index).map(|&id| Self::Node(cluster.node(id))),
            _ => None,
        }
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        (0..).map_while(move |index| self.item(index))
    }

    /// None unless this is a map.
    pub fn map_size(self) -> Option<usize> {
        match self {
            Self::Labels(entries) => Some(entries.iter().len()),
            Self::Object(entries) => Some(entries.len()),
            _ => None,
        }
    }

    pub fn entry(self, key: &str) -> Option<Self> {
        match self {
            Self::Labels(entries) => entries.get(key).map(Self::Text),
            Self::Object(entries) => entries.get(key).map(Self::json),
            _ => None,
        }
    }

    /// A map's keys, or a record's fields.
    pub fn keys(self) -> Vec<&'a str> {
        match self {
            Self::Labels(entries) => entries.keys().collect(),
            Self::Object(entries) => entries.keys().map(String::as_str).collect(),
            _ => self.record().iter().flat_map(|record| record.fields).map(|field| field.name).collect(),
        }
    }
}

/// Appends bytes that are equal only for readings that no expression can tell apart.
pub fn fingerprint(reading: &Reading<'_>, bytes: &mut Vec<u8>) {
    let mut put = |tag: u8, content: &[u8]| {
        bytes.push(tag);
        bytes.extend((content.len() as u32).to_le_bytes());
        bytes.extend(content);
    };
    let datum = match reading {
        Ok(datum) => *datum,
        Err(Gap::Missing) => return put(b'-', &[]),
        Err(Gap::Absent) => return put(b'_', &[]),
        Err(Gap::Unknown(cause)) => return put(b'?', cause.as_bytes()),
    };
    match datum {
        Datum::Version(version) if version.prerelease.is_none() => {
            put(b'v', [version.major, version.minor, version.patch].map(u32::to_le_bytes).as_flattened());
        }
        Datum::Bool(value) => put(b'b', &[value.into()]),
        Datum::Int(value) => put(b'i', &value.to_le_bytes()),
        Datum::Text(text) => put(b's', text.as_bytes()),
        Datum::Null | Datum::Uint(_) | Datum::Double(_) | Datum::Time(_) | Datum::Duration(_) => {
            bytes.extend(format!("#{datum:?};").bytes());
        }
        _ => {
            if let Some(record) = datum.record() {
                put(b'r', record.name.as_bytes());
                record.fields.iter().for_each(|field| fingerprint(&(field.read)(datum), bytes));
            } else if let Some(size) = datum.list_size() {
                put(b'l', &size.to_le_bytes());
                datum.items().for_each(|item| fingerprint(&Ok(item), bytes));
            } else {
                let keys = datum.keys();
                put(b'm', &keys.len().to_le_bytes());
                for key in keys {
                    fingerprint(&Ok(Datum::Text(key)), bytes);
                    fingerprint(&datum.entry(key).ok_or(Gap::Missing), bytes);
                }
            }
        }
    }
}

/// Everything that one evaluation can read.
#[derive(Clone, Copy, Default)]
pub struct World<'a> {
    pub bindings: Option<&'a Bindings<'a>>,
    pub object: Option<&'a Value>,
    pub meter: Option<&'a Meter>,
}

impl<'a> World<'a> {
    pub fn of(bindings: &'a Bindings<'a>) -> Self {
        Self { bindings: Some(bindings), object: None, meter: bindings.meter }
    }

    /// The same, for evaluations that only show values to people.
    pub fn aside(self) -> Self {
        Self { meter: self.meter.map(Meter::aside), ..self }
    }

    /// Adds work to the plan's.
    #[inline]
    pub fn count(self, units: usize) {
        self.meter.into_iter().for_each(|meter| meter.add(units));
    }

    #[inline]
    pub fn read(self, root: &Root) -> Reading<'a> {
        static NO_STATUS: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        let bindings = self.bindings.ok_or(Gap::Missing);
        let datum = match root {
            Root::Node => bindings?.node.map(|node| Datum::Node(node)),
            Root::Step => bindings?.step.map(Datum::Step),
            Root::Nodes => Some(Datum::Nodes(bindings?.cluster)),
            Root::Cluster => Some(Datum::Cluster(bindings?.cluster)),
            Root::Now => bindings?.now.map(Datum::Time),
            Root::Resource(name) => {
                Some(Datum::Objects(schema::known(bindings?.resources.get(name).ok_or(Gap::Absent)?)?))
            }
            Root::Object => self.object.map(Datum::json),
            Root::Status => self.object.map(|object| match &object["status"] {
                Value::Null => Datum::Object(&NO_STATUS),
                status => Datum::json(status),
            }),
        };
        datum.ok_or(Gap::Missing)
    }
}
