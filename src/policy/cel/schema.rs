//! The fields that CEL sees. Each entry gives a field's name, type and value to the checker and to both evaluators.

use cel::common::types::Type as RuntimeType;

use super::types::{RecordField, RecordType, Type};
use super::value::{NoValue, ReadResult, ValueRef};
use crate::api::{Fact, Goal, Node, StepKind};
use crate::facts::image::schematic_in;

macro_rules! record {
    ($record:ident, $name:literal, $owner:pat, { $($field:literal: $ty:expr => $read:expr,)* }) => {
        pub static $record: RecordType = RecordType {
            name: $name,
            runtime_type: RuntimeType::new_struct_type($name),
            fields: &[$(RecordField {
                name: $field,
                fact: concat!($name, ".", $field),
                ty: || $ty,
                read: |value| match *value {
                    $owner => $read,
                    _ => Err(NoValue::Missing),
                },
            }),*],
        };
    };
}

const ROLES: &[&str] = &["Worker", "ControlPlane"];
const STEP_KINDS: &[&str; StepKind::ALL.len()] =
    &[kind_name(StepKind::Talos), kind_name(StepKind::ControlPlane), kind_name(StepKind::Kubelet)];

const GOALS: &[&str; Goal::ALL.len()] = &[Goal::Version.name(), Goal::Image.name(), Goal::Reboot.name()];

const fn kind_name(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Talos => "Talos",
        StepKind::ControlPlane => "ControlPlane",
        StepKind::Kubelet => "Kubelet",
    }
}

record!(NODE, "node", ValueRef::Node(node), {
    "name": Type::Text => Ok(ValueRef::Text(&node.name)),
    "role": Type::Enum(ROLES) => Ok(ValueRef::Text(ROLES[node.role as usize])),
    "zone": Type::Text => Ok(ValueRef::Text(node.zone())),
    "labels": Type::map(Type::Text, Type::Text) => Ok(ValueRef::Labels(&node.labels)),
    "annotations": Type::map(Type::Text, Type::Text) => Ok(ValueRef::Labels(&node.annotations)),
    "talos": Type::Version => known(&node.talos).map(ValueRef::Version),
    "kubelet": Type::Version => known(&node.kubelet).map(ValueRef::Version),
    "apiServer": Type::Version => on_control_plane(node, &node.api_server).map(ValueRef::Version),
    "apiServerReady": Type::Bool => node.api_server_ready.as_ref().map_or(Err(NoValue::Missing), flag),
    "ready": Type::Bool => flag(&node.ready),
    "cordoned": Type::Bool => flag(&node.cordoned),
    "installImage": Type::Text => text(&node.install_image),
    "schematic": Type::Text => text(&node.schematic),
    "configuredSchematic": Type::Text => known(&node.install_image).map(|image| ValueRef::Text(schematic_in(image))),
    "bootedAt": Type::Time => known(&node.booted_at).map(|&time| ValueRef::Time(time)),
    "factory": Type::Text => text(&node.factory),
    "extensions": Type::list(Type::Text) => known(&node.extensions).map(|names| ValueRef::Texts(names)),
    "platform": Type::Text => text(&node.platform),
    "secureBoot": Type::Bool => flag(&node.secure_boot),
    "usesKernelArgs": Type::Bool => flag(&node.uses_kernel_args),
    "unpinnedImages": Type::list(Type::Text) => known(&node.unpinned_images).map(|names| ValueRef::Texts(names)),
    "pinnedEtcd": Type::Text => on_control_plane(node, &node.pinned_etcd).map(|version| ValueRef::Text(version)),
    "osImage": Type::Text => node.os_image().map(ValueRef::Text).ok_or(NoValue::Missing),
    "arch": Type::Text => text(&node.arch),
    "etcd": Type::Record(&ETCD) => on_control_plane(node, &node.etcd).map(ValueRef::Etcd),
    "removals": Type::list(Type::Record(&REMOVAL)) =>
        node.removals.as_ref().map_or(Err(NoValue::Missing), known).map(|removals| ValueRef::Removals(removals)),
    "object": Type::Dyn => known(&node.object).map(|object| ValueRef::json(object)),
});

record!(ETCD, "node.etcd", ValueRef::Etcd(etcd), {
    "healthy": Type::Bool => flag(&etcd.healthy),
    "leader": Type::Bool => Ok(ValueRef::Bool(etcd.leader)),
    "learner": Type::Bool => Ok(ValueRef::Bool(etcd.learner)),
    "alarms": Type::list(Type::Text) => Ok(ValueRef::Texts(&etcd.alarms)),
});

record!(REMOVAL, "removal", ValueRef::Removal(removal), {
    "release": Type::Version => Ok(ValueRef::Release(removal.release)),
    "component": Type::Text => Ok(ValueRef::Text(&removal.component)),
    "kind": Type::Text => Ok(ValueRef::Text(&removal.kind)),
    "name": Type::Text => Ok(ValueRef::Text(&removal.name)),
});

record!(SAMPLE, "sample", ValueRef::Sample(sample), {
    "labels": Type::map(Type::Text, Type::Text) => Ok(ValueRef::Labels(&sample.labels)),
    "value": Type::Double => Ok(ValueRef::Double(sample.value.0)),
});

record!(STEP, "step", ValueRef::Step(step), {
    "kind": Type::Enum(STEP_KINDS) => Ok(ValueRef::Text(kind_name(step.kind))),
    "goal": Type::Enum(GOALS) => Ok(ValueRef::Text(step.goal.name())),
    "from": Type::Version => known(&step.from).map(ValueRef::Version),
    "to": Type::Version => known(&step.to).map(ValueRef::Version),
    "target": Type::Version => known(&step.target).map(ValueRef::Version),
    "image": Type::Text => text(&step.image),
    "schematic": Type::Text => Ok(ValueRef::Text(step.schematic.as_deref().unwrap_or_default())),
    "reboots": Type::Bool => Ok(ValueRef::Bool(step.reboots())),
    "disruptive": Type::Bool => known(&step.from).and(known(&step.to)).map(|_| ValueRef::Bool(step.is_disruptive())),
    "approved": Type::Bool => Ok(ValueRef::Bool(step.approved)),
    "approval": Type::Text => Ok(ValueRef::Text(&step.approval)),
    "duration": Type::Duration => Ok(ValueRef::Duration(step.duration)),
    "upgrade": Type::Text => Ok(ValueRef::Text(&step.upgrade)),
    "requestedAt": Type::Time => known(&step.requested_at).map(|&time| ValueRef::Time(time)),
});

record!(CLUSTER, "cluster", ValueRef::Cluster(cluster), {
    "size": Type::Int => Ok(ValueRef::count(cluster.nodes().len())),
    "controlPlanes": Type::list(Type::Record(&NODE)) => Ok(ValueRef::ControlPlanes(cluster)),
    "unavailable": Type::Int => known(&cluster.unavailable()).map(|&count| ValueRef::count(count)),
    "talos": Type::Record(&SPAN) => span(cluster.extremes(StepKind::Talos)),
    "apiServer": Type::Record(&SPAN) => span(cluster.extremes(StepKind::ControlPlane)),
    "kubelet": Type::Record(&SPAN) => span(cluster.extremes(StepKind::Kubelet)),
});

record!(SPAN, "span", ValueRef::Span(span), {
    "oldest": Type::Version => Ok(ValueRef::Version(span.0)),
    "newest": Type::Version => Ok(ValueRef::Version(span.1)),
});

record!(SUPPORT, "support", ValueRef::Support(line), {
    "min": Type::Version => Ok(ValueRef::Release(line.min)),
    "max": Type::Version => Ok(ValueRef::Release(line.max)),
});

record!(VERSION, "version", version @ (ValueRef::Version(_) | ValueRef::Release(_)), {
    "major": Type::Int => Ok(ValueRef::Int(version.version().ok_or(NoValue::Missing)?.major.into())),
    "minor": Type::Int => Ok(ValueRef::Int(version.version().ok_or(NoValue::Missing)?.minor.into())),
    "patch": Type::Int => Ok(ValueRef::Int(version.version().ok_or(NoValue::Missing)?.patch.into())),
    "prerelease": Type::Text => Ok(ValueRef::Text(match version {
        ValueRef::Version(version) => version.prerelease.as_deref().unwrap_or(""),
        _ => "",
    })),
});

impl<'a> ValueRef<'a> {
    pub fn record(self) -> Option<&'static RecordType> {
        Some(match self {
            Self::Node(_) => &NODE,
            Self::Etcd(_) => &ETCD,
            Self::Removal(_) => &REMOVAL,
            Self::Sample(_) => &SAMPLE,
            Self::Step(_) => &STEP,
            Self::Cluster(_) => &CLUSTER,
            Self::Span(_) => &SPAN,
            Self::Support(_) => &SUPPORT,
            Self::Version(_) | Self::Release(_) => &VERSION,
            _ => return None,
        })
    }

    /// Whether it has no parts but a version's.
    pub fn is_simple(self) -> bool {
        self.version().is_some() || (self.record().is_none() && self.list_size().or(self.map_size()).is_none())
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

impl Type {
    pub fn fields(&self) -> Option<&'static [RecordField]> {
        match self {
            Self::Record(record) => Some(record.fields),
            Self::Version => Some(VERSION.fields),
            _ => None,
        }
    }
}

pub fn known<T>(fact: &Fact<T>) -> Result<&T, NoValue> {
    match fact {
        Fact::Known(value) => Ok(value),
        Fact::Unknown(cause) => Err(NoValue::Unknown(cause.clone())),
        Fact::Absent => Err(NoValue::Absent),
    }
}

fn on_control_plane<'a, T>(node: &Node, fact: &'a Fact<T>) -> Result<&'a T, NoValue> {
    if node.is_control_plane() { known(fact) } else { Err(NoValue::Missing) }
}

fn flag(fact: &Fact<bool>) -> ReadResult<'_> {
    known(fact).map(|&value| ValueRef::Bool(value))
}

fn text(fact: &Fact<String>) -> ReadResult<'_> {
    known(fact).map(|value| ValueRef::Text(value))
}

fn span<'a>(fact: Fact<(&'a crate::api::Version, &'a crate::api::Version)>) -> ReadResult<'a> {
    known(&fact).map(|&span| ValueRef::Span(span))
}
