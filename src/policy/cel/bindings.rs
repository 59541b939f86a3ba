//! What an evaluation can read.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde_json::{Map, Value};

use super::meter::Meter;
use super::path::{Path, Root, Segment};
use super::schema;
use super::value::{NoValue, ReadResult, ValueRef};
use crate::api::time::Time;
use crate::api::{Fact, Node};
use crate::facts::{Catalog, Cluster, Objects, Queries, Step};

/// Everything that one evaluation can read: the bindings of a rule, or the object of a health check.
#[derive(Clone, Copy, Default)]
pub struct Activation<'a> {
    pub bindings: Option<&'a Bindings<'a>>,
    pub object: Option<&'a Value>,
    pub meter: Option<&'a Meter>,
}

impl<'a> Activation<'a> {
    pub fn of(bindings: &'a Bindings<'a>) -> Self {
        Self { bindings: Some(bindings), object: None, meter: bindings.meter }
    }

    /// The same, for evaluations that only show values to people.
    pub fn for_display(self) -> Self {
        Self { meter: self.meter.map(Meter::for_display), ..self }
    }

    /// Adds work to the plan's.
    #[inline]
    pub fn count(self, units: usize) {
        self.meter.into_iter().for_each(|meter| meter.add(units));
    }

    #[inline]
    pub fn read(self, root: &Root) -> ReadResult<'a> {
        static NO_STATUS: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        let bindings = self.bindings.ok_or(NoValue::Missing);
        let value = match root {
            Root::Node => bindings?.node.map(|node| ValueRef::Node(node)),
            Root::Step => bindings?.step.map(ValueRef::Step),
            Root::Nodes => Some(ValueRef::Nodes(bindings?.cluster)),
            Root::Cluster => Some(ValueRef::Cluster(bindings?.cluster)),
            Root::Now => bindings?.now.map(ValueRef::Time),
            Root::Resource(name) => {
                Some(ValueRef::Objects(schema::known(bindings?.resources.get(name).ok_or(NoValue::Absent)?)?))
            }
            Root::Query(name) => {
                Some(ValueRef::Samples(schema::known(bindings?.queries.get(name).ok_or(NoValue::Absent)?)?))
            }
            Root::Object => self.object.map(ValueRef::json),
            Root::Status => self.object.map(|object| match &object["status"] {
                Value::Null => ValueRef::Object(&NO_STATUS),
                status => ValueRef::json(status),
            }),
        };
        value.ok_or(NoValue::Missing)
    }
}

impl Path {
    /// Follows the path as far as it leads. Gives the number of segments taken, and what it met last.
    pub fn follow<'a>(&self, activation: Activation<'a>) -> (usize, ReadResult<'a>) {
        self.visit_end(activation, |taken, reading| (taken, reading.clone()))
    }

    /// The same by reference. Copying a value that was just written stalls the processor for longer than reading it takes.
    #[inline]
    pub fn visit_end<'a, T>(&self, activation: Activation<'a>, visit: impl FnOnce(usize, &ReadResult<'a>) -> T) -> T {
        self.visit_from(0, &activation.read(&self.root), visit)
    }

    fn visit_from<'a, T>(
        &self,
        taken: usize,
        reading: &ReadResult<'a>,
        visit: impl FnOnce(usize, &ReadResult<'a>) -> T,
    ) -> T {
        match (self.segments.get(taken), reading) {
            (Some(Segment::Field(field)), Ok(owner)) => self.visit_from(taken + 1, &(field.read)(owner), visit),
            (Some(Segment::Key(key)), Ok(ValueRef::Labels(labels))) => {
                self.visit_from(taken + 1, &labels.get(key).map(ValueRef::Text).ok_or(NoValue::Missing), visit)
            }
            (Some(Segment::Key(key)), Ok(owner @ ValueRef::Object(_))) => {
                self.visit_from(taken + 1, &owner.entry(key).ok_or(NoValue::Missing), visit)
            }
            _ => visit(taken, reading),
        }
    }
}

/// The values of the variables. `ExprSite` makes sure that an expression reads none that is left out.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    pub cluster: &'a Cluster,
    pub catalog: &'a Catalog,
    pub resources: &'a BTreeMap<String, Fact<Objects>>,
    pub queries: &'a Queries,
    pub node: Option<&'a Arc<Node>>,
    pub step: Option<&'a Step>,
    pub now: Option<Time>,
    /// Limits the total work, for a caller that evaluates many expressions or one for many nodes.
    pub meter: Option<&'a Meter>,
}
