//! A borrowed view of the facts, which costs nothing to make or copy.

use std::borrow::Cow;
use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Map, Value};

use super::error::EvalError;
use crate::api::time::Time;
use crate::api::{Etcd, Labels, Minor, Node, Removal, Sample, Version};
use crate::facts::{Cluster, Step, TalosLine};

/// The wide tag aligns every payload, so that copying one is three whole words.
#[derive(Clone, Copy, Debug)]
#[repr(u64)]
pub enum ValueRef<'a> {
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
    Sample(&'a Sample),
    Step(&'a Step),
    Cluster(&'a Cluster),
    Span((&'a Version, &'a Version)),
    Support(&'a TalosLine),
    Labels(&'a Labels),
    Object(&'a Map<String, Value>),
    Texts(&'a [String]),
    Removals(&'a [Removal]),
    Samples(&'a [Sample]),
    Array(&'a [Value]),
    Objects(&'a [Arc<Value>]),
    Nodes(&'a Cluster),
    ControlPlanes(&'a Cluster),
}

/// Why a field or key has no value.
#[derive(Clone, Debug)]
pub enum NoValue {
    /// There is known to be none. Only this can be tested with `has()` or covered with `.?`.
    Missing,
    Absent,
    Unknown(Arc<str>),
}

pub type ReadResult<'a> = Result<ValueRef<'a>, NoValue>;

impl NoValue {
    pub fn failure(self, fact: &str) -> EvalError {
        match self {
            Self::Missing => EvalError::Error(format!("`{fact}` has no value here")),
            Self::Absent => EvalError::Absent { fact: fact.to_owned() },
            Self::Unknown(cause) => EvalError::Unknown { fact: fact.to_owned(), cause: cause.to_string() },
        }
    }
}

impl<'a> ValueRef<'a> {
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

    /// None unless this is a list.
    pub fn list_size(self) -> Option<usize> {
        match self {
            Self::Texts(items) => Some(items.len()),
            Self::Removals(items) => Some(items.len()),
            Self::Samples(items) => Some(items.len()),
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
            Self::Samples(items) => items.get(index).map(Self::Sample),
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
}
