//! All machines, and the one way in which they change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::Write;
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use crate::boot::Entry;
use crate::etcd::Etcd;
use crate::facts::{Defaults, NodeFacts};
use crate::machine::{Hardware, Machine};
use crate::{Result, kube};

pub struct Node {
    hardware: Hardware,
    machine: watch::Sender<Machine>,
    /// What its kubelet last told the API server. Holding it makes one the only writer.
    pub reported: tokio::sync::Mutex<Option<Value>>,
}

impl Deref for Node {
    type Target = Hardware;

    fn deref(&self) -> &Hardware {
        &self.hardware
    }
}

impl Node {
    pub fn read<T>(&self, look: impl FnOnce(&Machine) -> T) -> T {
        look(&self.machine.borrow())
    }

    pub fn subscribe(&self) -> watch::Receiver<Machine> {
        self.machine.subscribe()
    }

    pub async fn wait_until(&self, condition: impl Fn(&Machine) -> bool) {
        // The sender lives as long as `self`, so waiting cannot fail.
        drop(self.machine.subscribe().wait_for(condition).await);
    }
}

#[derive(Default)]
struct Index {
    nodes: Vec<Arc<Node>>,
    by_name: HashMap<String, Arc<Node>>,
    by_address: HashMap<IpAddr, Arc<Node>>,
    control_planes: Vec<Arc<Node>>,
    /// For each schematic, what the first machine that had it began with.
    schematics: HashMap<String, Entry>,
}

pub struct World {
    pub reboot_time: Duration,
    pub etcd: watch::Sender<Etcd>,
    pub kube: kube::Api,
    /// How many Talos calls have come in, by method.
    pub requests: watch::Sender<BTreeMap<String, u64>>,
    /// No image whose name has one of these endings exists.
    pub unpublished: watch::Sender<BTreeSet<String>>,
    index: watch::Sender<Index>,
    defaults: Defaults,
    /// Those that were carried out or acknowledged, and those that were refused.
    calls: [File; 2],
    /// The names of nodes whose kubelets may have something to do.
    pub stale: mpsc::UnboundedSender<String>,
}

impl World {
    pub fn new(
        kube: kube::Api,
        defaults: Defaults,
        calls: [File; 2],
        reboot_time: Duration,
        stale: mpsc::UnboundedSender<String>,
    ) -> Self {
        let (etcd, requests, unpublished, index) = Default::default();
        Self { reboot_time, etcd, kube, requests, unpublished, index, defaults, calls, stale }
    }

    pub fn add(&self, facts: &NodeFacts) -> Result<Arc<Node>> {
        let (hardware, machine) = facts.build(self.index.borrow().nodes.len(), &self.defaults)?;
        if self.named(&hardware.name).is_some() {
            return Err(format!("there is a node named {:?} already", hardware.name).into());
        }
        let booted = machine.booted.clone();
        let node = Arc::new(Node { hardware, machine: watch::Sender::new(machine), reported: Default::default() });
        self.index.send_modify(|index| {
            index.nodes.push(node.clone());
            index.by_name.insert(node.name.clone(), node.clone());
            index.by_address.entry(node.address).or_insert(node.clone());
            index.control_planes.extend(node.control_plane.then(|| node.clone()));
            index.schematics.entry(booted.schematic.clone()).or_insert(booted);
        });
        Ok(node)
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.index.borrow().nodes.clone()
    }

    pub fn control_planes(&self) -> Vec<Arc<Node>> {
        self.index.borrow().control_planes.clone()
    }

    pub fn named(&self, name: &str) -> Option<Arc<Node>> {
        self.index.borrow().by_name.get(name).cloned()
    }

    /// By address or host name, as the proxy would find it.
    pub fn find(&self, target: &str) -> Option<Arc<Node>> {
        target
            .parse()
            .map_or_else(|_| self.named(target), |address| self.index.borrow().by_address.get(&address).cloned())
    }

    pub fn first_with(&self, schematic: &str) -> Option<Entry> {
        self.index.borrow().schematics.get(schematic).cloned()
    }

    /// Changes a machine, and tells etcd, the event stream and its kubelet.
    pub fn update<T: Default>(&self, node: &Node, change: impl FnOnce(&mut Machine) -> T) -> T {
        let mut result = T::default();
        node.machine.send_modify(|machine| {
            let status = |machine: &Machine| (machine.stage, machine.unmet_conditions().is_empty());
            let before = status(machine);
            result = change(machine);
            if status(machine) != before {
                machine.announce_status();
            }
        });
        if node.control_plane {
            self.etcd.send_modify(|etcd| etcd.elect(&self.control_planes()));
        }
        self.wake_kubelet(&node.name);
        result
    }

    pub fn wake_kubelet(&self, node: &str) {
        // Nobody listens once the sandbox is stopping.
        self.stale.send(node.into()).ok();
    }

    /// Appends to `calls.jsonl` or `refused.jsonl`, in one write so that a reader never sees half a line.
    pub fn record(&self, node: &Node, method: &str, mut details: Value) -> std::io::Result<()> {
        details["time"] = json!(chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true));
        details["node"] = json!(node.name);
        details["method"] = json!(method);
        (&self.calls[usize::from(details["refused"] == true)]).write_all(format!("{details}\n").as_bytes())
    }

    /// Waits for so many tenths of a reboot.
    pub async fn pause(&self, tenths: u32) {
        tokio::time::sleep(self.reboot_time * tenths / 10).await;
    }
}
