//! Reads a `ClusterFacts` file, and makes up what it leaves out.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::boot::{Bootloader, Entry};
use crate::config::{COMPONENTS, Component, Config, Recipe};
use crate::machine::{Fault, Hardware, Machine};
use crate::registry::{EMPTY_SCHEMATIC, Installer, PUBLIC_FACTORY, STOCK_INSTALLER};
use crate::{Result, config, version};

pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
const DEFAULT_TALOS: &str = "v1.12.6";
const DEFAULT_KUBERNETES: &str = "v1.34.3";

#[derive(Deserialize)]
pub struct Facts {
    pub nodes: Vec<NodeFacts>,
    #[serde(default)]
    followers: Fact<String>,
    #[serde(default)]
    pub resources: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(untagged)]
enum Fact<T> {
    Unknown {
        #[serde(rename = "unknown")]
        _cause: String,
    },
    Known(T),
    #[default]
    Absent,
}

impl<T> Fact<T> {
    fn known(&self) -> Option<&T> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeFacts {
    name: String,
    role: Role,
    talos: Fact<String>,
    kubelet: Fact<String>,
    api_server: Fact<String>,
    api_server_ready: Fact<bool>,
    ready: Fact<bool>,
    cordoned: Fact<bool>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    install_image: Fact<String>,
    schematic: Fact<String>,
    extensions: Fact<Vec<String>>,
    platform: Fact<String>,
    secure_boot: Fact<bool>,
    booted_at: Fact<chrono::DateTime<chrono::Utc>>,
    arch: Fact<String>,
    etcd: Fact<Etcd>,
    unpinned_images: Fact<Vec<String>>,
    factory: Fact<String>,
    uses_kernel_args: Fact<bool>,
    #[serde(rename = "pinnedEtcd")]
    _pinned_etcd: IgnoredAny,
    bootloader: Option<Bootloader>,
    extra_kernel_args: Vec<String>,
    #[serde(rename = "grubUseUKICmdline")]
    grub_uses_uki_cmdline: bool,
    #[serde(rename = "removals")]
    _removals: IgnoredAny,
    #[serde(rename = "drainBlockers")]
    _drain_blockers: IgnoredAny,
    object: Value,
}

#[derive(Default, Deserialize, PartialEq)]
enum Role {
    #[default]
    Worker,
    ControlPlane,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Etcd {
    healthy: Fact<bool>,
    leader: bool,
    learner: bool,
    alarms: Vec<String>,
}

/// What a node takes from the rest of the cluster.
pub struct Defaults {
    talos: String,
    kubelet: String,
    followers: String,
    kube_proxy: bool,
    has_workers: bool,
}

impl Facts {
    pub fn read(path: &Path) -> Result<Self> {
        let at = |problem: String| format!("{}: {problem}", path.display());
        let text = std::fs::read_to_string(path).map_err(|error| at(error.to_string()))?;
        let facts: Self = if text.starts_with("{\n  \"") || text.starts_with("{\"") {
            serde_json::from_str(&text).map_err(|error| at(error.to_string()))?
        } else {
            let options = serde_saphyr::options! { budget: None, strict_booleans: true };
            serde_saphyr::from_str_with_options(&text, options).map_err(|error| at(error.to_string()))?
        };
        let mut names = BTreeSet::new();
        match facts.nodes.iter().find(|node| !names.insert(&node.name)) {
            Some(twin) => Err(at(format!("two nodes are named {:?}", twin.name)).into()),
            None if names.is_empty() => Err(at("it has no nodes".into()).into()),
            None => Ok(facts),
        }
    }

    pub fn defaults(&self, kube_proxy: bool) -> Defaults {
        let first = |fact: fn(&NodeFacts) -> &Fact<String>| self.nodes.iter().find_map(|node| tag(fact(node)));
        let kubelet = first(|node| &node.kubelet).unwrap_or(DEFAULT_KUBERNETES.into());
        let control_planes = self.nodes.iter().filter(|node| node.role == Role::ControlPlane);
        let numbers = |tag: &String| tag.split(['v', '.', '-']).filter_map(|n| n.parse().ok()).collect::<Vec<u32>>();
        let oldest = control_planes.filter_map(|node| tag(&node.api_server).or(tag(&node.kubelet))).min_by_key(numbers);
        Defaults {
            talos: first(|node| &node.talos).unwrap_or(DEFAULT_TALOS.into()),
            followers: tag(&self.followers).or(oldest).unwrap_or(kubelet.clone()),
            kubelet,
            kube_proxy,
            has_workers: self.nodes.iter().any(|node| node.role == Role::Worker),
        }
    }

    pub fn etcd_leader(&self) -> Option<String> {
        self.nodes.iter().find(|node| node.etcd.known().is_some_and(|etcd| etcd.leader)).map(|node| node.name.clone())
    }
}

fn tag(fact: &Fact<String>) -> Option<String> {
    fact.known().map(|version| format!("v{}", version.trim_start_matches('v')))
}

impl NodeFacts {
    /// The `number`th machine of the cluster, counting from 0.
    pub fn build(&self, number: usize, defaults: &Defaults) -> Result<(Hardware, Machine)> {
        let talos = tag(&self.talos).unwrap_or(defaults.talos.clone());
        let kubelet = tag(&self.kubelet).unwrap_or(defaults.kubelet.clone());
        let api_server = tag(&self.api_server).unwrap_or(kubelet.clone());
        if let Some(bad) = [&talos, &kubelet, &api_server].into_iter().find(|tag| version::minor(tag).is_none()) {
            return Err(format!("node {:?}: {bad:?} is not a version such as v1.12.6", self.name).into());
        }
        let hardware = self.hardware(number, defaults);
        // A fresh install takes sd-boot from Talos 1.10, and only GRUB takes arguments from the config.
        let has_grub_settings = self.grub_uses_uki_cmdline || !self.kernel_args().is_empty();
        let recent = version::minor(&talos) >= Some(10) && !has_grub_settings;
        let usual = if recent || hardware.secure_boot { Bootloader::SdBoot } else { Bootloader::Grub };
        let bootloader = self.bootloader.unwrap_or(usual);
        let booted = self.entry(&talos, hardware.secure_boot, bootloader);
        let image = self.install_image.known().cloned().unwrap_or_else(|| {
            let flavour = if hardware.secure_boot { "-secureboot" } else { "" };
            match booted.schematic.as_str() {
                "" => format!("{STOCK_INSTALLER}:{talos}"),
                id => format!("{}/{}-installer{flavour}/{id}:{talos}", booted.factory, booted.platform),
            }
        });
        let install = [
            (!image.is_empty()).then(|| ("image", json!(image))),
            (!self.kernel_args().is_empty()).then(|| ("extraKernelArgs", json!(self.kernel_args()))),
            self.grub_uses_uki_cmdline.then_some(("grubUseUKICmdline", json!(true))),
        ];
        let text = config::generate(&Recipe {
            control_plane: hardware.control_plane,
            talos: &talos,
            install: install.into_iter().flatten().collect(),
            versions: [&kubelet, &api_server, &defaults.followers],
            unpinned: self.unpinned()?,
            kube_proxy: defaults.kube_proxy,
        });
        let mut machine = Machine::new(booted, bootloader, Config::parse(text, hardware.control_plane, &talos)?);
        machine.booted_at = self.booted_at.known().copied().unwrap_or(machine.booted_at);
        self.faults().for_each(|fault| machine.inject(fault));
        Ok((hardware, machine))
    }

    fn entry(&self, talos: &str, secure_boot: bool, bootloader: Bootloader) -> Entry {
        let mut extensions = self.extensions.known().cloned().unwrap_or_default();
        extensions.retain(|name| name != "schematic");
        let installer = self.install_image.known().map(|image| Installer::named(image));
        let stock = !secure_boot && version::minor(talos) < Some(14);
        let schematic = match (self.schematic.known(), &installer) {
            (Some(stated), _) => stated.clone(),
            (None, Some(installer)) => installer.schematic.unwrap_or_default().into(),
            (None, None) if !extensions.is_empty() => crate::pki::digest(extensions.join(",").as_bytes()),
            (None, None) => if stock { "" } else { EMPTY_SCHEMATIC }.into(),
        };
        let stated = self.factory.known().map(|url| url.trim_start_matches("https://").trim_end_matches('/'));
        let configured = installer.filter(|installer| installer.schematic.is_some()).map(|installer| installer.host);
        Entry {
            serial: 0,
            version: talos.into(),
            schematic,
            factory: stated.filter(|host| !host.is_empty()).or(configured).unwrap_or(PUBLIC_FACTORY).into(),
            extensions,
            platform: self.platform.known().map_or("metal", String::as_str).into(),
            kernel_args: if bootloader == Bootloader::Grub { self.kernel_args() } else { Vec::new() },
        }
    }

    /// A snapshot says only that there are some.
    fn kernel_args(&self) -> Vec<String> {
        match (self.extra_kernel_args.as_slice(), self.uses_kernel_args.known()) {
            ([], Some(true)) => vec!["net.ifnames=0".into()],
            (stated, _) => stated.to_vec(),
        }
    }

    fn unpinned(&self) -> Result<Vec<Component>> {
        let component = |name: &String| {
            let names = COMPONENTS.map(Component::name).join(", ");
            let found = COMPONENTS.into_iter().find(|component| component.name() == name);
            found.ok_or_else(|| {
                format!("node {:?}: unpinnedImages has {name:?}, which is none of {names}", self.name).into()
            })
        };
        self.unpinned_images.known().into_iter().flatten().map(component).collect()
    }

    fn faults(&self) -> impl Iterator<Item = Fault> {
        let etcd = |test: fn(&Etcd) -> bool| self.etcd.known().is_some_and(test);
        let faults = [
            (Fault::Unreachable, matches!(self.talos, Fact::Unknown { .. })),
            (Fault::NotReady, self.ready.known() == Some(&false)),
            (Fault::ApiServerDown, self.api_server_ready.known() == Some(&false)),
            (Fault::EtcdDown, etcd(|etcd| etcd.healthy.known() == Some(&false) && etcd.alarms.is_empty())),
            (Fault::EtcdLearner, etcd(|etcd| etcd.learner)),
            (Fault::EtcdAlarm, etcd(|etcd| !etcd.alarms.is_empty())),
        ];
        faults.into_iter().filter_map(|(fault, present)| present.then_some(fault))
    }

    fn hardware(&self, number: usize, defaults: &Defaults) -> Hardware {
        let control_plane = self.role == Role::ControlPlane;
        let arch = self.arch.known().map_or("amd64", String::as_str);
        let mut labels = self.labels.clone();
        let usual =
            [("kubernetes.io/hostname", &*self.name), ("kubernetes.io/os", "linux"), ("kubernetes.io/arch", arch)];
        for (key, value) in usual.into_iter().chain(control_plane.then_some((CONTROL_PLANE_LABEL, ""))) {
            // A node's name may be longer than a label's value.
            labels.entry(key.into()).or_insert(value.chars().take(63).collect());
        }
        let taints = match &self.object["spec"] {
            Value::Null if control_plane && defaults.has_workers => {
                vec![json!({"key": CONTROL_PLANE_LABEL, "effect": "NoSchedule"})]
            }
            // Nothing in the sandbox would lift the taints that mirror a node's state.
            spec => (spec["taints"].as_array().into_iter().flatten())
                .filter(|taint| !taint["key"].as_str().is_some_and(|key| key.starts_with("node.kubernetes.io/")))
                .cloned()
                .collect(),
        };
        // A snapshot's real addresses are never used, so that nothing in a rehearsal can reach a real machine.
        let stated = self.object["status"]["addresses"][0]["address"].as_str().and_then(|text| text.parse().ok());
        let made_up = Ipv4Addr::new(127, 1, (number / 250) as u8, (number % 250 + 1) as u8);
        let part = |name: &str| self.object[name].as_object().cloned().unwrap_or_default();
        let mut registration = json!({
            "metadata": {
                "name": self.name, "labels": labels, "annotations": self.annotations,
                "managedFields": self.object["metadata"]["managedFields"],
            },
            "spec": part("spec"),
            "status": part("status"),
        });
        registration["spec"]["taints"] = json!(taints);
        registration["spec"]["unschedulable"] = json!(self.cordoned.known() == Some(&true));
        Hardware {
            name: self.name.clone(),
            address: stated.filter(IpAddr::is_loopback).unwrap_or(made_up.into()),
            control_plane,
            arch: arch.into(),
            secure_boot: self.secure_boot.known() == Some(&true),
            registration: registration.to_string(),
        }
    }
}
