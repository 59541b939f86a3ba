//! A machine's resources, as `talosctl get` shows them.

use serde_json::{Value, json};
use tonic::{Result, Status};

use super::route::Role;
use super::typed;
use crate::boot::Bootloader;
use crate::config::{Component, Config, STATIC_PODS};
use crate::machine::{Fault, Machine};
use crate::manifests;
use crate::proto::cosi::resource::{Metadata, Resource, Spec};
use crate::world::Node;

pub struct Kind {
    pub namespace: &'static str,
    pub name: &'static str,
    /// The first minor of Talos that has it.
    pub since: u32,
    pub role: Role,
    /// Besides those that follow from its name.
    aliases: &'static [&'static str],
    /// Each with its JSONPath.
    columns: &'static [(&'static str, &'static str)],
    list: fn(&Node, &Machine) -> Vec<Item>,
    proto_spec: fn(&Value) -> Vec<u8>,
}

/// Its id, version and spec.
type Item = (String, u64, Value);

const fn kind(namespace: &'static str, name: &'static str, list: fn(&Node, &Machine) -> Vec<Item>) -> Kind {
    Kind { namespace, name, since: 0, role: Role::Reader, aliases: &[], columns: &[], list, proto_spec: |_| Vec::new() }
}

const MACHINE_CONFIGS: &str = "MachineConfigs.config.talos.dev";
const FACTORY_NAME: &str = "Image Factory";

pub static KINDS: [Kind; 20] = [
    Kind {
        columns: &[("Aliases", "{.aliases[:]}")],
        proto_spec: typed::definition,
        ..kind("meta", "ResourceDefinitions.meta.cosi.dev", definitions)
    },
    Kind { role: Role::Admin, proto_spec: typed::machine_config, ..kind("config", MACHINE_CONFIGS, machine_configs) },
    Kind {
        columns: &[("Type", "{@}")],
        ..kind("config", "MachineTypes.config.talos.dev", |node, _| {
            one("machine-type", json!(if node.control_plane { "controlplane" } else { "worker" }))
        })
    },
    Kind {
        aliases: &["extensions"],
        columns: &[("Name", "{.metadata.name}"), ("Version", "{.metadata.version}")],
        ..kind("runtime", "ExtensionStatuses.runtime.talos.dev", extensions)
    },
    Kind {
        since: 14,
        columns: &[("Schematic ID", "{.schematicId}"), ("Flavor", "{.flavor}"), ("API URL", "{.apiUrl}")],
        ..kind("runtime", "ImageFactorySchematics.runtime.talos.dev", schematic)
    },
    Kind {
        columns: &[("Stage", "{.stage}"), ("Ready", "{.status.ready}")],
        ..kind("runtime", "MachineStatuses.runtime.talos.dev", machine_status)
    },
    Kind {
        columns: &[
            ("Platform", "{.platform}"),
            ("Type", "{.instanceType}"),
            ("Region", "{.region}"),
            ("Zone", "{.zone}"),
        ],
        ..kind("runtime", "PlatformMetadatas.talos.dev", |_, machine| {
            one("platformmetadata", json!({"platform": machine.booted.platform}))
        })
    },
    Kind { columns: &[("SecureBoot", "{.secureBoot}")], ..kind("runtime", "SecurityStates.talos.dev", security_state) },
    Kind {
        since: 11,
        columns: &[("Booted Entry", "{.bootedEntry}")],
        ..kind("runtime", "BootedEntries.talos.dev", |_, machine| match machine.disk.bootloader {
            Bootloader::SdBoot => one("bootedentry", json!({"bootedEntry": machine.booted.file_name()})),
            Bootloader::Grub => Vec::new(),
        })
    },
    Kind {
        since: 11,
        aliases: &["cmdline"],
        columns: &[("Cmdline", "{.cmdline}")],
        ..kind("runtime", "KernelCmdlines.runtime.talos.dev", |_, machine| {
            one("cmdline", json!({"cmdline": machine.cmdline()}))
        })
    },
    Kind {
        aliases: &["svc"],
        columns: &[("Running", "{.running}"), ("Healthy", "{.healthy}"), ("Health Unknown", "{.unknown}")],
        proto_spec: typed::service,
        ..kind("runtime", "Services.v1alpha1.talos.dev", services)
    },
    Kind {
        since: 14,
        columns: &[("Boot ID", "{.bootID}")],
        ..kind("runtime", "BootIDs.runtime.talos.dev", |_, machine| one("boot-id", json!({"bootID": machine.boot_id})))
    },
    Kind {
        columns: &[("Nodename", "{.nodename}")],
        ..kind("k8s", "Nodenames.kubernetes.talos.dev", |node, _| {
            one("nodename", json!({"nodename": node.name, "hostnameVersion": "1", "skipNodeRegistration": false}))
        })
    },
    Kind {
        role: Role::Admin,
        proto_spec: typed::kubelet,
        ..kind("k8s", "KubeletSpecs.kubernetes.talos.dev", kubelet_spec)
    },
    Kind { proto_spec: typed::static_pod, ..kind("k8s", "StaticPods.kubernetes.talos.dev", static_pods) },
    Kind {
        aliases: &["podstatus"],
        columns: &[("Ready", r#"{.conditions[?(@.type=="Ready")].status}"#)],
        ..kind("k8s", "StaticPodStatuses.kubernetes.talos.dev", static_pod_statuses)
    },
    Kind {
        proto_spec: typed::api_server,
        ..kind("controlplane", "APIServerConfigs.kubernetes.talos.dev", |_, it| settings(it, Component::ApiServer))
    },
    Kind {
        proto_spec: typed::follower,
        ..kind("controlplane", "ControllerManagerConfigs.kubernetes.talos.dev", |_, machine| {
            settings(machine, Component::ControllerManager)
        })
    },
    Kind {
        proto_spec: typed::follower,
        ..kind("controlplane", "SchedulerConfigs.kubernetes.talos.dev", |_, it| settings(it, Component::Scheduler))
    },
    Kind {
        proto_spec: typed::manifest,
        ..kind("controlplane", "Manifests.kubernetes.talos.dev", |_, machine| {
            let manifests = manifests::bootstrap(&machine.config).into_iter();
            manifests.map(|(id, objects)| (id, machine.config_version, objects)).collect()
        })
    },
];

impl Kind {
    pub fn resources(&self, node: &Node, machine: &Machine, wanted: impl Fn(&str) -> bool) -> Result<Vec<Resource>> {
        let items = (self.list)(node, machine).into_iter().filter(|(id, ..)| wanted(id));
        items.map(|item| self.encode(machine, item)).collect()
    }

    /// Stands for a resource that does not exist.
    pub fn tombstone(&self, id: &str) -> Resource {
        Resource { metadata: Some(self.metadata(id.into(), "undefined".into())), spec: Some(Spec::default()) }
    }

    fn metadata(&self, id: String, version: String) -> Metadata {
        let (namespace, r#type) = (self.namespace.into(), self.name.into());
        Metadata { namespace, r#type, id, version, phase: "running".into(), ..Default::default() }
    }

    fn encode(&self, machine: &Machine, (id, version, value): Item) -> Result<Resource> {
        let mut metadata = self.metadata(id, version.to_string());
        let yaml_spec = match (self.name, value.as_str()) {
            (MACHINE_CONFIGS, Some(text)) if !machine.is_at_least(12) => text.into(),
            (MACHINE_CONFIGS, _) => {
                metadata.annotations.insert("talos.dev/yaml-spec".into(), "1".into());
                value.to_string()
            }
            _ => serde_saphyr::to_string(&value).map_err(|error| Status::internal(error.to_string()))?,
        };
        Ok(Resource { metadata: Some(metadata), spec: Some(Spec { proto_spec: (self.proto_spec)(&value), yaml_spec }) })
    }

    /// It also goes by its singular, its plural and its initials.
    fn definition(&self) -> Value {
        let plural = self.name.split('.').next().unwrap_or(self.name);
        let endings = [("uses", "us"), ("ies", "y"), ("s", "")];
        let singular = endings.iter().find_map(|(many, one)| Some(format!("{}{one}", plural.strip_suffix(many)?)));
        let singular = singular.unwrap_or(plural.into());
        let initials = Some(plural.matches(char::is_uppercase).collect::<String>()).filter(|it| it.len() > 1);
        let names = self.aliases.iter().copied().chain([&*singular]).chain(initials.as_deref());
        let aliases: Vec<_> = names.map(str::to_lowercase).collect();
        let columns: Vec<_> = self.columns.iter().map(|(name, path)| json!({"name": name, "jsonPath": path})).collect();
        json!({
            "type": self.name, "displayType": singular, "defaultNamespace": self.namespace, "aliases": aliases,
            "allAliases": Value::from_iter(aliases.iter().cloned().chain([plural.to_lowercase()])),
            "printColumns": columns, "sensitivity": if self.role == Role::Admin { "sensitive" } else { "" },
        })
    }
}

fn one(id: &str, spec: Value) -> Vec<Item> {
    vec![(id.into(), 1, spec)]
}

fn definitions(_: &Node, machine: &Machine) -> Vec<Item> {
    let kinds = KINDS.iter().filter(|kind| machine.is_at_least(kind.since));
    kinds.map(|kind| (kind.name.to_lowercase(), 1, kind.definition())).collect()
}

fn machine_configs(_: &Node, machine: &Machine) -> Vec<Item> {
    let garble = usize::from(machine.has(Fault::GarbledConfig));
    let item =
        |id: &str, version, it: &Config| (id.into(), version, json!(it.text.replacen("token: ", "token: [\"", garble)));
    let persistent = machine.shows_saved_config().then(|| item("persistent", machine.saves, &machine.saved));
    persistent.into_iter().chain([item("v1alpha1", machine.config_version, &machine.config)]).collect()
}

fn extensions(_: &Node, machine: &Machine) -> Vec<Item> {
    let layer = |((name, version), number): ((&str, &str), u32)| {
        let author = match name {
            "schematic" => format!("{FACTORY_NAME} ({})", machine.booted.factory_url()),
            _ => "Sandbox".into(),
        };
        let metadata = json!({"name": name, "version": version, "author": author});
        (number.to_string(), 1, json!({"image": format!("{number}.sqsh"), "metadata": metadata}))
    };
    machine.booted.layers().zip(0..).map(layer).collect()
}

fn schematic(_: &Node, machine: &Machine) -> Vec<Item> {
    let (id, url) = (&machine.booted.schematic, machine.booted.factory_url());
    let spec = json!({"schematicId": id, "flavor": FACTORY_NAME, "apiUrl": url});
    if id.is_empty() { Vec::new() } else { one("image-factory-schematic", spec) }
}

/// `bootedWithUKI` is left out when it is false, and before Talos 1.10.
fn security_state(node: &Node, machine: &Machine) -> Vec<Item> {
    let mut spec = json!({"secureBoot": node.secure_boot});
    if machine.disk.bootloader == Bootloader::SdBoot && machine.is_at_least(10) {
        spec["bootedWithUKI"] = true.into();
    }
    one("securitystate", spec)
}

fn machine_status(_: &Node, machine: &Machine) -> Vec<Item> {
    let unmet: Vec<_> =
        machine.unmet_conditions().iter().map(|name| json!({"name": name, "reason": "not ready"})).collect();
    let spec = json!({"stage": machine.stage, "status": {"ready": unmet.is_empty(), "unmetConditions": unmet}});
    vec![("machine".into(), machine.events.len() as u64, spec)]
}

/// The kubelet's is gone while it restarts.
fn services(node: &Node, machine: &Machine) -> Vec<Item> {
    let service = |id: &str, healthy| (id.into(), 1, json!({"running": true, "healthy": healthy, "unknown": false}));
    let present = machine.is_up() && machine.processes.get(&Component::Kubelet).is_some_and(|p| !p.restarting);
    let etcd = (node.control_plane && machine.is_up()).then(|| service("etcd", !machine.has(Fault::EtcdDown)));
    let kubelet = present.then(|| service("kubelet", machine.is_healthy(Component::Kubelet)));
    [Some(service("apid", true)), etcd, kubelet].into_iter().flatten().collect()
}

fn kubelet_spec(_: &Node, machine: &Machine) -> Vec<Item> {
    let (kubelet, revision) =
        (machine.config.components.get(&Component::Kubelet), machine.wanted_revision(Component::Kubelet));
    let spec = kubelet.map(|kubelet| json!({"image": kubelet.image, "args": kubelet.args, "config": {}}));
    spec.map(|spec| ("kubelet".into(), revision, spec)).into_iter().collect()
}

/// Its version is what the component's pod will carry as `talos.dev/config-version`.
fn settings(machine: &Machine, component: Component) -> Vec<Item> {
    let spec = machine.config.components.get(&component).map(|it| json!({"enabled": true, "image": it.image}));
    spec.map(|spec| (component.name().into(), machine.wanted_revision(component), spec)).into_iter().collect()
}

/// What the config asks for, which is ahead of what runs.
fn static_pods(_: &Node, machine: &Machine) -> Vec<Item> {
    let pod = |component: Component| {
        let (settings, revision) = (machine.config.components.get(&component)?, machine.wanted_revision(component));
        Some((component.name().into(), revision, manifests::static_pod(component, settings, revision)))
    };
    STATIC_PODS.into_iter().filter_map(pod).collect()
}

fn static_pod_statuses(node: &Node, machine: &Machine) -> Vec<Item> {
    let status = |component: Component| {
        let (_, status) = manifests::running_pod(machine, component, &node.address.to_string())?;
        let id = format!("kube-system/{}-{}", component.name(), node.name);
        Some((id, machine.processes.get(&component)?.revision, status))
    };
    STATIC_PODS.into_iter().filter(|_| machine.is_up()).filter_map(status).collect()
}
