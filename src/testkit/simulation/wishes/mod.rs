//! What people have asked for, as plain values for the auditor. `documents` writes them for the controller.

mod documents;
pub mod goals;
pub mod random;
mod rules;

use self::goals::Goals;
pub use self::rules::{Match, Otherwise, Reading, Rule, Test};
use super::site::{is_worker, zone};
use crate::api::time::Time;
use crate::api::{StageOtherwise, StepKind, Version};

/// A window opens at every multiple of this many minutes.
pub const WINDOW_PERIOD: i64 = 5;
pub const ESTIMATE_SECONDS: i64 = 60;

#[derive(Clone, Debug)]
pub struct Wishes {
    pub upgrades: Vec<Upgrade>,
    pub policy: Policy,
    /// In a policy of its own, which no fault edits.
    pub follows: Option<Follows>,
    /// Counts the edits.
    pub generation: i64,
    /// How often a person has asked for a retry.
    pub retries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Talos,
    Kubernetes,
}

#[derive(Clone, Debug)]
pub struct Upgrade {
    pub kind: Kind,
    pub name: &'static str,
    pub uid: i64,
    /// It has a finalizer and a `deletionTimestamp`.
    pub deleting: bool,
    pub nodes: Nodes,
    pub target: Version,
    pub parallelism: Option<usize>,
    pub suspended: bool,
    pub goals: Goals,
    pub approved: Option<Version>,
    pub approved_goals: Goals,
    pub reset: Option<u32>,
    /// It has a health check on the storage.
    pub checks_health: bool,
    /// How many minutes its maintenance window stays open.
    pub maintenance: Option<i64>,
    pub stage: bool,
    pub force: bool,
    pub pre_pull: bool,
    pub nodrain: bool,
    pub drain_timeout: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nodes {
    All,
    ControlPlanes,
    Workers,
    Zone(&'static str),
    WorkersIn(&'static str),
    Named(&'static str),
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub life: Life,
    pub rules: Vec<Rule>,
    /// For the workers.
    pub budget: Option<Budget>,
    /// How many minutes the window for reboots stays open.
    pub window: Option<i64>,
    pub freeze: Option<(Time, Time)>,
    pub canary: Option<Canary>,
    pub limit: Option<Limit>,
    /// Jobs are protected pods, with a timeout of so many seconds.
    pub protects_jobs: Option<u64>,
    pub waivers: Vec<Waiver>,
    pub drain_once: bool,
    /// Zone b goes before zone a.
    pub reversed: bool,
    /// It does not compile.
    pub broken: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Life {
    #[default]
    Present,
    /// It has a finalizer and a `deletionTimestamp`, and still holds.
    Deleting,
    /// The rest of it is empty.
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub name: &'static str,
    pub limit: usize,
    pub by_zone: bool,
    pub one_zone_at_a_time: bool,
    /// In seconds.
    pub cooldown: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub name: &'static str,
    pub matches: Match,
    pub by_zone: bool,
    pub max: usize,
    /// In seconds.
    pub per: u64,
}

/// A stage of the policy's own.
#[derive(Clone, Copy, Debug)]
pub struct Canary {
    pub name: &'static str,
    pub nodes: Nodes,
    /// A stage of the control planes stands before it.
    pub second: bool,
    /// In seconds.
    pub soak: u64,
    /// It requires a low error rate, and otherwise does this.
    pub gate: Option<StageOtherwise>,
}

#[derive(Clone, Debug)]
pub struct Waiver {
    pub id: String,
    pub version: Option<Version>,
    pub until: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub struct Follows {
    /// In seconds.
    pub soak: u64,
    pub is_waived: bool,
}

pub const FOLLOWS: &str = "promotion/staging";
pub const WINDOW: &str = "policy/window";
pub const FREEZE: &str = "policy/freeze";
pub const ROOM_TO_DRAIN: &str = "builtin/room-to-drain";
pub const NO_DOWNGRADE: &str = "builtin/no-downgrade";
pub const OUTAGE_APPROVAL: &str = "builtin/outage-approval";

impl Kind {
    pub const ALL: [Self; 2] = [Self::Talos, Self::Kubernetes];

    pub fn of(step: StepKind) -> Self {
        if step == StepKind::Talos { Self::Talos } else { Self::Kubernetes }
    }

    pub fn name(self) -> &'static str {
        ["TalosUpgrade", "KubernetesUpgrade"][self as usize]
    }
}

impl Nodes {
    pub fn have(self, node: &str) -> bool {
        match self {
            Self::All => true,
            Self::ControlPlanes => !is_worker(node),
            Self::Workers => is_worker(node),
            Self::Zone(name) => zone(node) == name,
            Self::WorkersIn(name) => is_worker(node) && zone(node) == name,
            Self::Named(name) => node == name,
        }
    }
}

impl Wishes {
    /// The upgrades that count.
    pub fn live(&self) -> impl Iterator<Item = &Upgrade> + Clone {
        self.upgrades.iter().filter(|upgrade| !upgrade.deleting)
    }

    pub fn find(&self, kind: Kind, name: &str) -> Option<&Upgrade> {
        self.live().find(|upgrade| upgrade.kind == kind && upgrade.name == name)
    }

    /// The upgrades that ask for such steps on this node. More than one is a mistake.
    pub fn owners<'a>(&'a self, node: &'a str, kind: StepKind) -> impl Iterator<Item = &'a Upgrade> {
        let exists = kind != StepKind::ControlPlane || !is_worker(node);
        self.live().filter(move |upgrade| exists && upgrade.kind == Kind::of(kind) && upgrade.nodes.have(node))
    }

    /// Every id that a waiver may name.
    pub fn waivable(&self) -> Vec<String> {
        let policy = &self.policy;
        let mut ids = [ROOM_TO_DRAIN, NO_DOWNGRADE, OUTAGE_APPROVAL].map(String::from).to_vec();
        ids.extend(policy.rules.iter().map(Rule::id));
        ids.extend(policy.window.map(|_| WINDOW.to_owned()));
        ids.extend(policy.limit.map(Limit::id));
        ids.extend(policy.freeze.map(|_| FREEZE.to_owned()));
        ids.extend(policy.canary.filter(|canary| canary.soak > 0 || canary.gate.is_some()).map(Canary::id));
        ids.extend(self.live().filter(|upgrade| upgrade.checks_health).map(Upgrade::health_check_id));
        ids.extend(self.live().filter(|upgrade| upgrade.maintenance.is_some()).map(Upgrade::maintenance_id));
        ids
    }

    /// A waiver of nothing does not compile, so people remove it with what it waived.
    pub fn tidy(&mut self) {
        self.widen_window();
        let ids = self.waivable();
        self.policy.waivers.retain(|waiver| ids.contains(&waiver.id));
    }
}

impl Upgrade {
    pub fn health_check_id(&self) -> String {
        format!("{}/healthChecks[0]", self.name)
    }

    pub fn maintenance_id(&self) -> String {
        format!("{}/maintenance", self.name)
    }
}

impl Policy {
    /// For an edit, which brings a policy back that is gone.
    pub fn edit(&mut self) -> &mut Self {
        if self.life == Life::Gone {
            self.life = Life::Present;
        }
        self
    }

    pub fn waives(&self, id: &str, target: &Version, at: Time) -> bool {
        self.waivers.iter().any(|waiver| {
            waiver.id == id
                && waiver.version.as_ref().is_none_or(|version| version == target)
                && waiver.until.is_none_or(|until| at < until)
        })
    }

    /// The place of a node's stage among the stages.
    pub fn stage_of(&self, node: &str) -> usize {
        match self.canary {
            Some(canary) if canary.second && !is_worker(node) => 0,
            Some(canary) if canary.nodes.have(node) => Canary::PLACE,
            _ => 2 + usize::from(is_worker(node)),
        }
    }
}

impl Limit {
    pub fn id(self) -> String {
        format!("policy/{}", self.name)
    }
}

impl Canary {
    pub const PLACE: usize = 1;

    pub fn id(self) -> String {
        format!("policy/{}", self.name)
    }
}

impl std::fmt::Display for Wishes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (kind, document) in self.documents() {
            let (metadata, spec) = (&document["metadata"], &document["spec"]);
            let deleting = if metadata["deletionTimestamp"].is_null() { "" } else { " (being deleted)" };
            write!(f, "\n    {kind} {}{deleting} {} {spec}", metadata["name"], metadata["annotations"])?;
        }
        Ok(())
    }
}
