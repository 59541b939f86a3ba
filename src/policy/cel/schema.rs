//! The fields that CEL sees. Each entry gives a field's name, type and value to the checker and to both evaluators.

use std::fmt;

use cel::common::types::Type as RuntimeType;

use super::datum::{Datum, Gap, Reading};
use super::types::Type;
use crate::api::{Fact, Node, StepKind};

pub struct Record {
    pub name: &'static str,
    pub runtime_type: RuntimeType,
    pub fields: &'static [Field],
}

pub struct Field {
    pub name: &'static str,
    /// How a failure names it, such as `node.etcd`.
    pub fact: &'static str,
    pub ty: fn() -> Type,
    pub read: for<'a> fn(Datum<'a>) -> Reading<'a>,
}

macro_rules! record {
    ($record:ident, $name:literal, $owner:pat, { $($field:literal: $ty:expr => $read:expr,)* }) => {
        pub static $record: Record = Record {
            name: $name,
            runtime_type: RuntimeType::new_struct_type($name),
            fields: &[$(Field {
                name: $field,
                fact: concat!($name, ".", $field),
                ty: || $ty,
                read: |datum| match datum {
                    $owner => $read,
                    _ => Err(Gap::Missing),
                },
            }),*],
        };
    };
}

const ROLES: &[&str] = &["Worker", "ControlPlane"];
const STEP_KINDS: &[&str] = &["Talos", "ControlPlane", "Kubelet"];

record!(NODE, "node", Datum::Node(node), {
    "name": Type::Text => Ok(Datum::Text(&node.name)),
    "role": Type::Enum(ROLES) => Ok(Datum::Text(ROLES[node.role as usize])),
    "zone": Type::Text => Ok(Datum::Text(node.zone())),
    "labels": Type::map(Type::Text, Type::Text) => Ok(Datum::Labels(&node.labels)),
    "annotations": Type::map(Type::Text, Type::Text) => Ok(Datum::Labels(&node.annotations)),
    "talos": Type::Version => known(&node.talos).map(Datum::Version),
    "kubelet": Type::Version => known(&node.kubelet).map(Datum::Version),
    "apiServer": Type::Version => on_control_plane(node, &node.api_server).map(Datum::Version),
    "apiServerReady": Type::Bool => node.api_server_ready.as_ref().map_or(Err(Gap::Missing), flag),
    "ready": Type::Bool => flag(&node.ready),
    "cordoned": Type::Bool => flag(&node.cordoned),
    "installImage": Type::Text => text(&node.install_image),
    "schematic": Type::Text => text(&node.schematic),
    "factory": Type::Text => text(&node.factory),
    "extensions": Type::list(Type::Text) => known(&node.extensions).map(|names| Datum::Texts(names)),
    "platform": Type::Text => text(&node.platform),
    "secureBoot": Type::Bool => flag(&node.secure_boot),
    "usesKernelArgs": Type::Bool => flag(&node.uses_kernel_args),
    "unpinnedImages": Type::list(Type::Text) => known(&node.unpinned_images).map(|names| Datum::Texts(names)),
    "pinnedEtcd": Type::Text => on_control_plane(node, &node.pinned_etcd).map(|version| Datum::Text(version)),
    "osImage": Type::Text => node.os_image().map(Datum::Text).ok_or(Gap::Missing),
    "arch": Type::Text => text(&node.arch),
    "etcd": Type::Record(&ETCD) => on_control_plane(node, &node.etcd).map(Datum::Etcd),
    "removals": Type::list(Type::Record(&REMOVAL)) =>
        node.removals.as_ref().map_or(Err(Gap::Missing), known).map(|removals| Datum::Removals(removals)),
    "object": Type::Dyn => known(&node.object).map(|object| Datum::json(object)),
});

record!(ETCD, "node.etcd", Datum::Etcd(etcd), {
    "healthy": Type::Bool => flag(&etcd.healthy),
    "leader": Type::Bool => Ok(Datum::Bool(etcd.leader)),
    "learner": Type::Bool => Ok(Datum::Bool(etcd.learner)),
    "alarms": Type::list(Type::Text) => Ok(Datum::Texts(&etcd.alarms)),
});

record!(REMOVAL, "removal", Datum::Removal(removal), {
    "release": Type::Version => Ok(Datum::Release(removal.release)),
    "component": Type::Text => Ok(Datum::Text(&removal.component)),
    "kind": Type::Text => Ok(Datum::Text(&removal.kind)),
    "name": Type::Text => Ok(Datum::Text(&removal.name)),
});

record!(STEP, "step", Datum::Step(step), {
    "kind": Type::Enum(STEP_KINDS) => Ok(Datum::Text(STEP_KINDS[step.kind as usize])),
    "from": Type::Version => known(&step.from).map(Datum::Version),
    "to": Type::Version => known(&step.to).map(Datum::Version),
    "target": Type::Version => known(&step.target).map(Datum::Version),
    "image": Type::Text => text(&step.image),
    "reboots": Type::Bool => Ok(Datum::Bool(step.reboots())),
    "disruptive": Type::Bool => known(&step.from).and(known(&step.to)).map(|_| Datum::Bool(step.is_disruptive())),
    "approved": Type::Bool => Ok(Datum::Bool(step.approved)),
    "duration": Type::Duration => Ok(Datum::Duration(step.duration)),
    "upgrade": Type::Text => Ok(Datum::Text(&step.upgrade)),
});

record!(CLUSTER, "cluster", Datum::Cluster(cluster), {
    "size": Type::Int => Ok(Datum::count(cluster.nodes().len())),
    "controlPlanes": Type::list(Type::Record(&NODE)) => Ok(Datum::ControlPlanes(cluster)),
    "unavailable": Type::Int => known(&cluster.unavailable()).map(|&count| Datum::count(count)),
    "talos": Type::Record(&SPAN) => span(cluster.extremes(StepKind::Talos)),
    "apiServer": Type::Record(&SPAN) => span(cluster.extremes(StepKind::ControlPlane)),
    "kubelet": Type::Record(&SPAN) => span(cluster.extremes(StepKind::Kubelet)),
});

record!(SPAN, "span", Datum::Span(span), {
    "oldest": Type::Version => Ok(Datum::Version(span.0)),
    "newest": Type::Version => Ok(Datum::Version(span.1)),
});

record!(SUPPORT, "support", Datum::Support(line), {
    "min": Type::Version => Ok(Datum::Release(line.min)),
    "max": Type::Version => Ok(Datum::Release(line.max)),
});

record!(VERSION, "version", version @ (Datum::Version(_) | Datum::Release(_)), {
    "major": Type::Int => Ok(Datum::Int(version.version().ok_or(Gap::Missing)?.major.into())),
    "minor": Type::Int => Ok(Datum::Int(version.version().ok_or(Gap::Missing)?.minor.into())),
    "patch": Type::Int => Ok(Datum::Int(version.version().ok_or(Gap::Missing)?.patch.into())),
    "prerelease": Type::Text => Ok(Datum::Text(match version {
        Datum::Version(version) => version.prerelease.as_deref().unwrap_or(""),
        _ => "",
    })),
});

pub fn known<T>(fact: &Fact<T>) -> Result<&T, Gap> {
    match fact {
        Fact::Known(value) => Ok(value),
        Fact::Unknown(cause) => Err(Gap::Unknown(cause.clone())),
        Fact::Absent => Err(Gap::Absent),
    }
}

fn on_control_plane<'a, T>(node: &Node, fact: &'a Fact<T>) -> Result<&'a T, Gap> {
    if node.is_control_plane() { known(fact) } else { Err(Gap::Missing) }
}

fn flag(fact: &Fact<bool>) -> Reading<'_> {
    known(fact).map(|&value| Datum::Bool(value))
}

fn text(fact: &Fact<String>) -> Reading<'_> {
    known(fact).map(|value| Datum::Text(value))
}

fn span<'a>(fact: Fact<(&'a crate::api::Version, &'a crate::api::Version)>) -> Reading<'a> {
    known(&fact).map(|&span| Datum::Span(span))
}

impl Record {
    pub fn field(&self, name: &str) -> Option<&'static Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.fact)
    }
}
