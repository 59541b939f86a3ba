//! One machine's state, and the faults that it can be given.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::boot::{Bootloader, Disk, Entry};
use crate::config::{Component, Config, STATIC_PODS, Settings};
use crate::proto::talosctl::{MachineStatusEvent, machine_status_event};
use crate::proto::{common, machine::Event};
use crate::registry::Store;
use crate::version;

/// Unless the facts have `bootedAt`.
const UPTIME_AT_START: TimeDelta = TimeDelta::days(1);
const WRONG_CLOCK: TimeDelta = TimeDelta::days(3650);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// Talos calls fail at once. Kubernetes and etcd notice nothing.
    Unreachable,
    /// Talos calls get no answer.
    Silent,
    /// Talos calls take two seconds.
    Slow,
    /// The machine is off: no Talos API, kubelet or etcd.
    Down,
    /// The node's own Talos certificate has expired.
    ExpiredCertificate,
    /// Changing calls other than pulls take effect, and their replies are lost.
    LostReply,
    /// Changing calls other than pulls are lost on the way, which looks the same to the caller.
    LostRequest,
    /// Reboots and old-style upgrades are acknowledged and dropped.
    DroppedCall,
    /// No image is found.
    FailedPull,
    /// The next download fails with a registry's error. That clears it.
    FlakyPull,
    /// Every download fails with a registry's error.
    RegistryDown,
    /// The installer fails before it has written a boot entry.
    FailedInstall,
    /// The installer fails after it has made the new version the default.
    FailedInstallLate,
    /// At the next boot, somebody picks the entry that is not the default. That clears it.
    BootMenu,
    /// The installer does not finish until this is cleared.
    StuckInstall,
    /// A reboot does not end until this is cleared.
    StuckBoot,
    /// A newly installed version fails to boot, and the old one comes back.
    Rollback,
    /// Its clock is ten years behind.
    WrongClock,
    /// The Node is not Ready.
    NotReady,
    /// The Node is not Ready after its next boot.
    NeverReady,
    /// The API server is not ready.
    ApiServerDown,
    /// The API server crashes with any image but its present one.
    CrashLoopingApiServer,
    /// The kubelet crashes with any image but its present one.
    CrashLoopingKubelet,
    /// Machine configs are refused, with an error that quotes them.
    RejectedConfig,
    /// The machine config is served with a syntax error on the line of a secret.
    GarbledConfig,
    /// Deleted pods stay Terminating.
    StuckPods,
    /// The etcd member is stopped.
    EtcdDown,
    /// The etcd member has the alarm NOSPACE.
    EtcdAlarm,
    /// The etcd member has no vote.
    EtcdLearner,
    /// etcd also lists a dead member that this machine replaced.
    EtcdStaleMember,
    /// etcd's old store has a removed member. The etcd of Talos 1.10.9 clears it; that of 1.11 does not start with it.
    EtcdZombieMember,
}

/// What no call changes.
pub struct Hardware {
    pub name: String,
    pub address: IpAddr,
    pub control_plane: bool,
    pub arch: String,
    pub secure_boot: bool,
    /// The Node that it registers, before its kubelet fills it in. As JSON, since thousands would be large parsed.
    pub registration: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Running,
    Upgrading,
    Rebooting,
    Off,
    Booting,
}

#[derive(Clone)]
pub struct Process {
    pub settings: Settings,
    /// Counts the changes of its settings, from 1.
    pub revision: u64,
    pub restarting: bool,
}

pub struct Machine {
    pub stage: Stage,
    pub boot_id: String,
    pub booted_at: DateTime<Utc>,
    pub boots: u32,
    pub installs: u32,
    pub booted: Entry,
    pub disk: Disk,
    pub installing: bool,
    /// How often an upgrade has erased its data, and how often one has taken it out of etcd.
    pub wipes: u32,
    pub etcd_leaves: u32,
    pub images: BTreeMap<Store, BTreeSet<String>>,
    pub downloads: u32,
    pub config: Arc<Config>,
    /// 1 after a boot, and one more each time that the running config is replaced.
    pub config_version: u64,
    /// What the next boot reads.
    pub saved: Arc<Config>,
    /// Since the last boot.
    pub saves: u64,
    pub applies: u32,
    /// These follow the config after a delay.
    pub processes: BTreeMap<Component, Process>,
    /// Since the last boot.
    pub events: Vec<Event>,
    /// Each with the number of boots and the config at its onset.
    pub faults: BTreeMap<Fault, (u32, Arc<Config>)>,
}

impl Machine {
    pub fn new(booted: Entry, bootloader: Bootloader, config: Config) -> Self {
        let config = Arc::new(config);
        let mut machine = Self {
            stage: Stage::Running,
            boot_id: random_id(),
            booted_at: Utc::now() - UPTIME_AT_START,
            boots: 0,
            installs: 0,
            disk: Disk { bootloader, default: booted.clone(), other: None },
            booted,
            installing: false,
            wipes: 0,
            etcd_leaves: 0,
            images: BTreeMap::new(),
            downloads: 0,
            config_version: 1,
            saved: config.clone(),
            saves: 0,
            config,
            applies: 0,
            processes: BTreeMap::new(),
            events: Vec::new(),
            faults: BTreeMap::new(),
        };
        machine.start_processes();
        machine.announce_status();
        machine
    }

    /// As `SystemStat` gives it.
    pub fn boot_time(&self) -> DateTime<Utc> {
        if self.has(Fault::WrongClock) { self.booted_at - WRONG_CLOCK } else { self.booted_at }
    }

    /// Starts the default entry with the saved config.
    pub fn boot(&mut self) {
        if self.unbooted().is_some() && self.has(Fault::Rollback) {
            self.disk.revert();
        }
        let picked = self.faults.remove(&Fault::BootMenu).and(self.disk.other.as_ref());
        self.booted = picked.unwrap_or(&self.disk.default).clone();
        if self.booted.version == "v1.10.9" {
            self.faults.remove(&Fault::EtcdZombieMember);
        } else if self.is_at_least(11) && self.has(Fault::EtcdZombieMember) {
            self.inject(Fault::EtcdDown);
        }
        (self.stage, self.boot_id, self.boots) = (Stage::Booting, random_id(), self.boots + 1);
        self.booted_at = Utc::now();
        self.events.clear();
        self.images.remove(&Store::System);
        self.saved = Arc::new(self.saved.under(&self.booted.version));
        (self.config, self.config_version, self.saves) = (self.saved.clone(), 1, 0);
        self.start_processes();
    }

    /// The default entry, if it is not the one that runs.
    pub fn unbooted(&self) -> Option<&Entry> {
        Some(&self.disk.default).filter(|entry| entry.serial != self.booted.serial)
    }

    /// A config that was only read from the disk is not served as `persistent`.
    pub fn shows_saved_config(&self) -> bool {
        self.is_at_least(10) && self.saves > 0
    }

    pub fn cmdline(&self) -> String {
        [&[format!("talos.platform={}", self.booted.platform)], &self.booted.kernel_args[..]].concat().join(" ")
    }

    pub fn inject(&mut self, fault: Fault) {
        self.faults.entry(fault).or_insert((self.boots, self.config.clone()));
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains_key(&fault)
    }

    pub fn is_at_least(&self, minor: u32) -> bool {
        version::minor(&self.booted.version) >= Some(minor)
    }

    pub fn answers(&self) -> bool {
        self.stage != Stage::Off && !self.has(Fault::Down) && !self.has(Fault::Unreachable)
    }

    /// Whether its services and pods run.
    pub fn is_up(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Upgrading) && !self.has(Fault::Down)
    }

    pub fn is_healthy(&self, component: Component) -> bool {
        let Some(process) = self.processes.get(&component) else { return false };
        let changed_since = |fault| {
            self.faults
                .get(&fault)
                .is_some_and(|(_, then)| then.images().get(&component) != Some(&&*process.settings.image))
        };
        let broken = match component {
            Component::Kubelet => changed_since(Fault::CrashLoopingKubelet),
            Component::ApiServer => changed_since(Fault::CrashLoopingApiServer) || self.has(Fault::ApiServerDown),
            _ => false,
        };
        self.is_up() && !process.restarting && !broken
    }

    /// The Node's Ready condition. A kubelet restarts too quickly for that to change.
    pub fn node_is_ready(&self) -> bool {
        let restarting = self.processes.get(&Component::Kubelet).is_some_and(|kubelet| kubelet.restarting);
        let never = self.faults.get(&Fault::NeverReady).is_some_and(|(boots, _)| self.boots > *boots);
        self.is_up() && (restarting || self.is_healthy(Component::Kubelet)) && !self.has(Fault::NotReady) && !never
    }

    /// Talos checks them only while it boots and runs, so a machine on its way down is ready.
    pub fn unmet_conditions(&self) -> Vec<&'static str> {
        let pods = STATIC_PODS.iter().all(|pod| !self.processes.contains_key(pod) || self.is_healthy(*pod));
        let services = self.is_healthy(Component::Kubelet) && !self.has(Fault::EtcdDown);
        let checks = [("services", services), ("staticPods", pods), ("nodeReady", self.node_is_ready())];
        let checked = matches!(self.stage, Stage::Booting | Stage::Running);
        checks.into_iter().filter(|(_, met)| checked && !met).map(|(name, _)| name).collect()
    }

    /// Makes each process run what the config says.
    fn start_processes(&mut self) {
        for component in self.config.clone().components.keys().filter(|name| **name != Component::Proxy) {
            self.start(*component);
        }
    }

    pub fn start(&mut self, component: Component) {
        if let Some(settings) = self.config.components.get(&component).cloned() {
            let revision = self.wanted_revision(component);
            self.processes.insert(component, Process { settings, revision, restarting: false });
        }
    }

    pub fn wanted_revision(&self, component: Component) -> u64 {
        let wanted = self.config.components.get(&component);
        self.processes.get(&component).map_or(1, |now| now.revision + u64::from(Some(&now.settings) != wanted))
    }

    pub fn emit(&mut self, name: &str, payload: &impl Message, actor: &str) {
        let data = common::Any { type_url: format!("talos/runtime/machine.{name}"), value: payload.encode_to_vec() };
        self.events.push(Event { metadata: None, data: Some(data), id: random_id(), actor_id: actor.into() });
    }

    pub fn announce_status(&mut self) {
        use machine_status_event::{Stage as Wire, Status};
        let stage = match self.stage {
            Stage::Running => Wire::Running,
            Stage::Upgrading => Wire::Upgrading,
            Stage::Rebooting | Stage::Off => Wire::Rebooting,
            Stage::Booting => Wire::Booting,
        };
        let status = Some(Status { ready: self.unmet_conditions().is_empty() });
        self.emit("MachineStatusEvent", &MachineStatusEvent { stage: stage.into(), status }, "");
    }
}

/// In the form of a UUID.
pub fn random_id() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
