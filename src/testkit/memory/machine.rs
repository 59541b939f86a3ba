//! One machine, and what it does by itself: installing, rebooting, and restarting components.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::{Cluster, SECRET};
use crate::api::Version;
use crate::api::time::Time;
use crate::execute::component::version_of;
use crate::execute::{Component, NodeState, Pod};
use crate::facts::image::schematic_in;
use crate::talos::Pending;

/// The name of a long-running pod, and its label.
pub const JOB: &str = "job";
pub const STATIC_PODS: [Component; 3] = [Component::ApiServer, Component::ControllerManager, Component::Scheduler];
const COMPONENTS: [Component; 5] =
    [Component::ApiServer, Component::ControllerManager, Component::Scheduler, Component::Proxy, Component::Kubelet];

/// How long things take, in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub pull: u64,
    pub install: u64,
    pub shutdown: u64,
    pub down: u64,
    pub boot: u64,
    /// From the stage `running` until the Node is Ready under the new boot id.
    pub report: u64,
    /// How long the Node of a machine that is down stays Ready.
    pub lapse: u64,
    /// For a component to stop, and again for it to be ready.
    pub restart: u64,
}

pub struct Node {
    pub state: NodeState,
    pub ready_since: Instant,
    pub pods: Vec<Pod>,
    pub talos: Version,
    /// What the next boot starts.
    pub slot: Version,
    /// The one that runs, and the one that the next boot starts.
    pub schematic: String,
    pub slot_schematic: String,
    /// The installer that it was last given.
    pub image: String,
    pub boot: u32,
    /// None: long ago.
    pub booted: Option<Instant>,
    /// `down`: it does not answer.
    pub stage: &'static str,
    pub installing: bool,
    /// Of the latest installer in this boot.
    pub exit_code: Option<i32>,
    pub etcd_is_sick: bool,
    pub certificate_expired: bool,
    pub config: String,
    pub staged: Option<String>,
    /// What shows while nothing is staged.
    pub pending: Pending,
    /// The version of each static pod and of the kubelet, and whether it is ready.
    pub running: BTreeMap<Component, (Version, bool)>,
    pub restarted_at: Instant,
    /// Of a component whose image the config does not name.
    default_version: Version,
    pub(super) agenda: Vec<(Instant, Event)>,
}

#[derive(Clone, Debug)]
pub enum Event {
    Installed(Version),
    /// With the version that the next boot is to install.
    Off(Option<Version>),
    On(Option<Version>),
    Running,
    Reported,
    Lapsed,
    Restarting,
    Restarted,
    /// With the pod's uid.
    PodEnded(String),
}

impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Installed(_) => "the installer ends",
            Self::Off(_) => "goes down",
            Self::On(_) => "boots",
            Self::Running => "is running",
            Self::Reported => "is Ready",
            Self::Lapsed => "is not Ready",
            Self::Restarting => "restarts what its config has changed",
            Self::Restarted => "has restarted it",
            Self::PodEnded(_) => "a pod has ended",
        })
    }
}

impl Node {
    pub fn new(name: &str, talos: &Version, kubernetes: &Version) -> Self {
        let control_plane = name.starts_with("cp");
        let runs = STATIC_PODS.into_iter().filter(|_| control_plane).chain([Component::Kubelet]);
        Self {
            state: NodeState {
                name: name.into(),
                address: Some(name.into()),
                control_plane,
                ready: true,
                boot_id: "0".into(),
                kubelet: Some(kubernetes.clone()),
                ..NodeState::default()
            },
            ready_since: Instant::now(),
            pods: Self::workload(""),
            talos: talos.clone(),
            slot: talos.clone(),
            schematic: String::new(),
            slot_schematic: String::new(),
            image: String::new(),
            boot: 0,
            booted: None,
            stage: "running",
            installing: false,
            exit_code: None,
            etcd_is_sick: false,
            certificate_expired: false,
            config: format!(
                "version: v1alpha1\nmachine:\n  token: {SECRET}\n  kubelet:\n    image: m/kubelet:{kubernetes}\ncluster: {{}}\n"
            ),
            staged: None,
            pending: Pending::Nothing,
            running: runs.map(|component| (component, (kubernetes.clone(), true))).collect(),
            restarted_at: Instant::now(),
            default_version: kubernetes.clone(),
            agenda: Vec::new(),
        }
    }

    /// Each `generation` has other uids.
    pub(super) fn workload(generation: &str) -> Vec<Pod> {
        let pod = |(name, stays): (&str, bool)| Pod {
            namespace: "apps".into(),
            name: name.into(),
            uid: format!("{name}{generation}"),
            owner: Some(name.into()),
            stays,
            ..Pod::default()
        };
        [("agent", true), ("db", false), ("web", false)].map(pod).into()
    }

    /// The pods that were evicted come back, and a job goes on.
    pub(super) fn reopen(&mut self) {
        self.pods.retain(|pod| pod.name == JOB);
        self.pods.extend(Self::workload(&self.state.revision));
    }

    pub fn has_job(&self) -> bool {
        self.pods.iter().any(|pod| pod.name == JOB && !pod.terminating)
    }

    /// The versions that the machine config names.
    pub fn configured(&self) -> BTreeMap<Component, Version> {
        let config: Value = serde_saphyr::from_str(&self.config).unwrap();
        let version = |component: Component| {
            let image = component.path().iter().fold(&config, |value, key| &value[key]);
            (component, image.as_str().map_or(self.default_version.clone(), |image| version_of(image).unwrap()))
        };
        COMPONENTS.map(version).into()
    }

    pub fn booted_at(&self, now: Time) -> Time {
        self.booted.map_or(Time::UNIX_EPOCH, |booted| now - booted.elapsed())
    }

    /// Whether a reboot would start what runs now.
    pub fn boots_the_same(&self) -> bool {
        self.slot == self.talos && self.slot_schematic == self.schematic
    }

    pub fn runs_etcd(&self) -> bool {
        self.is_booted() && !self.etcd_is_sick
    }

    /// It is off, and nothing will turn it on.
    pub fn is_dead(&self) -> bool {
        self.stage == "down" && !self.agenda.iter().any(|(_, event)| matches!(event, Event::On(_)))
    }

    /// A component is not ready, and will not become so by itself.
    pub fn is_crashing(&self) -> bool {
        self.stage == "running" && self.agenda.is_empty() && self.running.values().any(|(_, ready)| !ready)
    }

    fn is_booted(&self) -> bool {
        matches!(self.stage, "running" | "upgrading" | "rebooting")
    }

    pub(super) fn after(&mut self, seconds: u64, event: Event) {
        self.agenda.push((Instant::now() + Duration::from_secs(seconds), event));
    }

    fn turn_off(&mut self, pace: Pace) {
        self.agenda.retain(|(_, event)| matches!(event, Event::Lapsed | Event::PodEnded(_)));
        (self.stage, self.installing, self.exit_code) = ("down", false, None);
        self.running.values_mut().for_each(|(_, ready)| *ready = false);
        self.after(pace.lapse, Event::Lapsed);
    }

    fn follow_config(&mut self) {
        let configured = self.configured();
        for (component, running) in self.running.iter_mut().filter(|(it, running)| running.0 != configured[it]) {
            (*running, self.restarted_at) = ((configured[component].clone(), false), Instant::now());
        }
    }

    fn start_components(&mut self, crashing: Option<Component>) {
        for (component, (version, ready)) in &mut self.running {
            *ready |= crashing != Some(*component) || *version == self.default_version;
        }
        self.state.kubelet = Some(self.running[&Component::Kubelet].0.clone());
    }
}

impl Cluster {
    pub fn cut_power(&mut self, name: &str) {
        self.nodes.get_mut(name).unwrap().turn_off(self.pace);
    }

    /// Turns the machine on if it is dead, and gives its components another try.
    pub fn revive(&mut self, name: &str) {
        let Some(node) = self.nodes.get_mut(name) else { return };
        if node.is_dead() {
            node.after(0, Event::On(None));
        } else if node.is_crashing() {
            self.crashing = None;
            node.after(0, Event::Restarted);
        }
    }

    /// As somebody else does it. Once the node is open, its pods come back.
    pub fn set_cordon(&mut self, name: &str, cordoned: bool) {
        let node = self.nodes.get_mut(name).unwrap();
        if std::mem::replace(&mut node.state.cordoned, cordoned) && !cordoned {
            node.reopen();
        }
        self.publish(name);
    }

    /// A pod that does not tolerate a cordon, whether or not the node has one.
    pub fn bind(&mut self, name: &str, owner: &str) {
        self.revision += 1;
        let (uid, owner) = (format!("{owner}-late-{}", self.revision), Some(owner.into()));
        let pod = Pod { namespace: "apps".into(), name: uid.clone(), uid, owner, ..Pod::default() };
        self.nodes.get_mut(name).unwrap().pods.push(pod);
    }

    /// Binds a job to the node, whether or not that is cordoned, or ends it.
    pub fn set_job(&mut self, name: &str, runs: bool) {
        self.revision += 1;
        let (uid, labels) = (format!("{JOB}-{}", self.revision), [(JOB.into(), "true".into())].into());
        let pods = &mut self.nodes.get_mut(name).unwrap().pods;
        pods.retain(|pod| pod.name != JOB);
        pods.extend(runs.then(|| Pod { namespace: "apps".into(), name: JOB.into(), uid, labels, ..Pod::default() }));
    }

    pub fn set_ready(&mut self, name: &str, ready: bool) {
        let node = self.nodes.get_mut(name).unwrap();
        if std::mem::replace(&mut node.state.ready, ready) != ready {
            node.ready_since = Instant::now();
            self.publish(name);
        }
    }

    /// Lets one thing happen that is due, and says what.
    pub fn advance(&mut self) -> Option<(String, Event)> {
        let (now, pace) = (Instant::now(), self.pace);
        let is_due = |node: &Node| node.agenda.iter().position(|(due, _)| *due <= now);
        let (at, node) = self.nodes.values_mut().find_map(|node| Some((is_due(node)?, node)))?;
        let (name, event) = (node.state.name.clone(), node.agenda.remove(at).1);
        match &event {
            Event::Installed(version) => {
                (node.installing, node.exit_code) = (false, Some(self.installers_fail.into()));
                if !self.installers_fail || self.installers_fail_late {
                    (node.slot, node.slot_schematic) = (version.clone(), schematic_in(&node.image).to_owned());
                }
                if node.stage == "installing" {
                    node.after(0, Event::On(None));
                } else if node.stage == "upgrading" {
                    node.after(0, Event::Off(None));
                }
            }
            Event::Off(staged) => {
                node.turn_off(pace);
                if !self.never_returns {
                    node.after(pace.down, Event::On(staged.clone()));
                }
            }
            Event::On(staged) => {
                if self.rolls_back {
                    (node.slot, node.slot_schematic) = (node.talos.clone(), node.schematic.clone());
                }
                node.schematic.clone_from(&node.slot_schematic);
                node.booted = Some(now);
                (node.talos, node.boot, node.exit_code) = (node.slot.clone(), node.boot + 1, None);
                node.stage = if staged.is_some() { "installing" } else { "booting" };
                match staged {
                    Some(version) => node.after(pace.install, Event::Installed(version.clone())),
                    None => node.after(pace.boot, Event::Running),
                }
            }
            Event::Running => {
                node.stage = "running";
                node.follow_config();
                node.after(pace.report, Event::Reported);
            }
            Event::Reported => {
                node.agenda.retain(|(_, event)| !matches!(event, Event::Lapsed));
                node.state.boot_id = node.boot.to_string();
                node.start_components(self.crashing);
                self.set_ready(&name, true);
            }
            Event::Lapsed => self.set_ready(&name, false),
            Event::Restarting => {
                node.follow_config();
                node.after(pace.restart, Event::Restarted);
            }
            Event::Restarted => node.start_components(self.crashing),
            Event::PodEnded(uid) => node.pods.retain(|pod| pod.uid != *uid),
        }
        if matches!(event, Event::Reported | Event::Restarting | Event::Restarted) {
            self.publish(&name);
        }
        Some((name, event))
    }
}
