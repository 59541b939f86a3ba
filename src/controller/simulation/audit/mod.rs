//! Judges what the controller does by the true state of the world. It calls nothing of the planner or the executor.

mod changes;
mod journal;
mod ready;
mod sight;

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

pub use self::sight::Sight;
use super::wishes::Wishes;
use crate::api::time::Time;
use crate::api::{Entry, Run, StepKind, Version};
use crate::execute::Component;
use crate::execute::memory::{Cluster, Node};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// Every change is that of a step in the journal, and every step is one that the documents ask for.
    Permit,
    Drain,
    Quorum,
    Skew,
    /// Budgets, parallelism and cooldowns.
    Budget,
    /// Windows, freezes and soaks.
    Window,
    InstalledOnce,
    /// No step is forgotten, and one that has failed stops the run.
    Journal,
    /// A step is done, and an upgrade Ready, only if that is true.
    Ready,
    Finishes,
    NoPanic,
}

#[derive(Clone, Debug)]
pub struct Violation(pub Promise, pub String);

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.0, self.1)
    }
}

macro_rules! require {
    ($promise:ident, $holds:expr, $($otherwise:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(super::Violation(super::Promise::$promise, format!($($otherwise)+)));
        }
    };
}
use require;

type Verdict = Result<(), Violation>;

#[derive(Clone, Copy)]
pub struct Truth<'a> {
    pub cluster: &'a Cluster,
    /// The journal, as it is stored.
    pub run: Option<&'a Run>,
    pub now: Time,
}

pub struct Auditor {
    /// Every edition of the documents, with when it came.
    editions: Vec<(Instant, Wishes)>,
    /// The steps in flight after each write to the journal.
    journals: Vec<(Instant, Vec<Entry>)>,
    nodes: BTreeMap<String, History>,
}

#[derive(Default)]
struct History {
    /// None if it was there from the start.
    joined: Option<Instant>,
    unready_since: Option<Instant>,
    etcd_down_since: Option<Instant>,
    /// When each thing was first healthy at each version.
    arrivals: BTreeMap<(StepKind, Version), Instant>,
    /// The versions that it has been asked to install, and has not been given leave to install again.
    installs: BTreeSet<Version>,
    /// The boot in which an installer last ran, unless that failed.
    installed_in: Option<u32>,
    /// Its present step has installed, rebooted or patched.
    changed: bool,
    /// Its present step has marked it.
    touched: bool,
    /// The edition of the documents at the earliest moment that its failure can have been decided at.
    failed_at: usize,
    /// When it was first healthy after its latest step, and the edition that that step began under.
    rested_since: Option<(Instant, usize)>,
    began_at: usize,
}

impl Auditor {
    pub fn new(cluster: &Cluster, wishes: &Wishes) -> Self {
        let nodes = cluster.nodes.keys().map(|name| (name.clone(), History::default())).collect();
        Self { editions: vec![(Instant::now(), wishes.clone())], journals: Vec::new(), nodes }
    }

    pub fn edited(&mut self, wishes: &Wishes) {
        self.editions.push((Instant::now(), wishes.clone()));
    }

    /// After every event.
    pub fn observe(&mut self, cluster: &Cluster) {
        let now = Instant::now();
        for (name, node) in &cluster.nodes {
            if !self.nodes.contains_key(name) {
                self.nodes.insert(name.clone(), History { joined: Some(now), ..History::default() });
            }
            let history = self.history(name);
            history.unready_since = (!node.state.ready).then(|| history.unready_since.unwrap_or(now));
            history.etcd_down_since = (!node.runs_etcd()).then(|| history.etcd_down_since.unwrap_or(now));
            history.installed_in.take_if(|_| node.exit_code.is_some_and(|code| code != 0));
            for kind in StepKind::ALL {
                if let Some(version) = healthy_version(node, kind) {
                    history.arrivals.entry((kind, version.clone())).or_insert(now);
                }
            }
        }
    }

    fn history(&mut self, node: &str) -> &mut History {
        self.nodes.get_mut(node).unwrap()
    }

    /// The number of the edition that was in force then.
    fn edition_at(&self, time: Instant) -> usize {
        self.editions.iter().rposition(|(came, _)| *came < time).unwrap_or(0)
    }

    fn editions_from(&self, first: usize) -> impl Iterator<Item = &Wishes> + Clone {
        self.editions[first..].iter().map(|(_, wishes)| wishes)
    }

    /// Whether any edition that the controller can have seen last allows it. If none does, the newest says why.
    fn under_some_edition(&self, sight: Sight, check: impl Fn(&Wishes) -> Verdict) -> Verdict {
        self.editions_from(self.edition_at(sight.read)).map(check).reduce(Result::or).unwrap()
    }
}

fn healthy_version(node: &Node, kind: StepKind) -> Option<&Version> {
    let ready = |component| node.running.get(&component).filter(|(_, ready)| *ready).map(|(version, _)| version);
    match kind {
        StepKind::Talos => {
            let serves = !node.state.control_plane || ready(Component::ApiServer).is_some();
            let back = node.stage == "running" && node.state.boot_id == node.boot.to_string();
            (back && serves).then_some(&node.talos)
        }
        StepKind::ControlPlane => ready(Component::ApiServer),
        StepKind::Kubelet => ready(Component::Kubelet),
    }
}
