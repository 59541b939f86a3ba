//! What the auditor remembers of one node.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::rests::Timer;
use crate::api::time::Time;
use crate::api::{StepKind, Version};
use crate::execute::Component;
use crate::testkit::memory::Node;
use crate::testkit::simulation::site::Site;

/// Since when something has been so without a break, if it is so.
#[derive(Clone, Copy, Default)]
pub struct Since(pub Option<Instant>);

impl Since {
    pub fn set(&mut self, is_so: bool) {
        self.0 = is_so.then(|| self.0.unwrap_or_else(Instant::now));
    }

    /// Whether anyone who has looked since then has seen it.
    pub fn before(self, look: Instant) -> bool {
        self.0.is_some_and(|since| since < look)
    }
}

#[derive(Default)]
pub struct History {
    /// None if it was there from the start.
    pub joined: Option<Instant>,
    pub has_left: bool,
    pub unready: Since,
    pub etcd_is_down: Since,
    pub cordoned: Since,
    pub cordoned_by_others: Since,
    /// It is not cordoned, or has a pod that must go.
    pub undrained: Since,
    /// It has a job that is not terminating.
    pub job: Since,
    pub held: Since,
    /// Without the annotation that names the mirror, and with it.
    pub mirrored: [Since; 2],

    /// The journal has a step of it in flight.
    pub flying: Since,
    /// When it last had none any more.
    pub landed: Option<Instant>,
    /// The versions at which each thing has been healthy since its latest step began.
    pub arrivals: BTreeSet<(StepKind, Version)>,
    /// The versions that it has been asked to install, and has not been given leave to install again.
    /// Each has the schematic that was last asked for with it.
    pub installs: BTreeMap<Version, Option<String>>,
    /// When the latest Talos step that is done began.
    pub rebooted: Option<Time>,
    /// The version of the latest install.
    pub installed: Option<Version>,
    /// The boot in which an installer last ran, unless that failed.
    pub installed_in: Option<u32>,
    /// Its present step has installed, rebooted or patched.
    pub changed: bool,
    /// Its present step has begun on the manifests.
    pub applying: bool,
    /// It carries the marks of its present step, and the documents allowed them.
    pub marked: bool,
    /// The edition of the documents under which its latest step began.
    pub began_at: usize,
    /// The edition of the documents at the earliest moment that its failure can have been decided at.
    pub failed_at: usize,
    /// How many of its steps in a row were withdrawn, and when and in which run the last was.
    pub withdrawals: Option<(u32, Instant, u32)>,
    pub rest: Option<Timer>,
}

impl History {
    /// `watched`: a controller can see what happens now.
    pub fn observe(&mut self, node: &Node, site: &Site, watched: bool) {
        let state = &node.state;
        if let Some(rest) = self.rest.as_mut().filter(|_| state.ready == self.unready.0.is_some()) {
            rest.readiness_changes(state.ready, watched);
        }
        self.unready.set(!state.ready);
        self.etcd_is_down.set(!node.runs_etcd());
        self.cordoned.set(state.cordoned);
        self.cordoned_by_others.set(state.cordoned && !state.our_cordon);
        self.undrained.set(!state.cordoned || node.pods.iter().any(|pod| !pod.stays && !pod.tolerates_cordon));
        self.job.set(node.has_job());
        self.held.set(site.held.contains(&state.name));
        let mirrored = site.mirrored.contains(&state.name);
        self.mirrored[0].set(!mirrored);
        self.mirrored[1].set(mirrored);
        self.installed_in.take_if(|_| node.exit_code.is_some_and(|code| code != 0));
        for kind in StepKind::ALL {
            self.arrivals.extend(healthy_version(node, kind).map(|version| (kind, version.clone())));
        }
    }

    pub fn was_there_before(&self, look: Instant) -> bool {
        self.joined.is_none_or(|at| at < look)
    }
}

/// None for the API server of a worker.
pub fn version(node: &Node, kind: StepKind) -> Option<&Version> {
    match kind {
        StepKind::Talos => Some(&node.talos),
        StepKind::ControlPlane => node.running.get(&Component::ApiServer).map(|(version, _)| version),
        StepKind::Kubelet => Some(&node.running[&Component::Kubelet].0),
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
