//! What people have asked for, as plain values for the auditor and as documents for the controller.

use serde_json::{Value, json};

use crate::api::time::{Time, format_time};
use crate::api::{StepKind, Version};

/// A window opens at every multiple of this many minutes.
pub const WINDOW_PERIOD: i64 = 5;
pub const ESTIMATE_SECONDS: i64 = 60;
pub const TIMEOUT_SECONDS: u64 = 150;
pub const CANARY: &str = "w-1";

#[derive(Clone, Debug)]
pub struct Wishes {
    /// The TalosUpgrade, then the KubernetesUpgrade.
    pub upgrades: [Option<Upgrade>; 2],
    pub policy: Policy,
    /// Counts the edits.
    pub generation: i64,
}

#[derive(Clone, Debug)]
pub struct Upgrade {
    pub uid: i64,
    pub target: Version,
    pub parallelism: Option<usize>,
    pub suspended: bool,
    pub approved: Option<Version>,
    pub reset: Option<i64>,
    pub stage: bool,
    pub force: bool,
    pub pre_pull: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// For the workers.
    pub budget: Option<Budget>,
    /// How many minutes the window for reboots stays open.
    pub window: Option<i64>,
    pub freeze: Option<(Time, Time)>,
    /// For how many seconds the stage of the canary soaks.
    pub soak: Option<u64>,
    /// It does not compile.
    pub broken: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub limit: usize,
    pub by_zone: bool,
    /// In seconds.
    pub cooldown: u64,
}

pub const KINDS: [&str; 2] = ["TalosUpgrade", "KubernetesUpgrade"];

/// The place in `Wishes::upgrades` of the upgrade that makes such steps.
pub fn owner(kind: StepKind) -> usize {
    usize::from(kind != StepKind::Talos)
}

pub fn zone(node: &str) -> &'static str {
    if node.ends_with(['1', '3', '5', '7', '9']) { "a" } else { "b" }
}

impl Wishes {
    /// Each with its kind.
    pub fn documents(&self) -> Vec<(&'static str, Value)> {
        let upgrades =
            self.upgrades.iter().zip(KINDS).filter_map(|(it, kind)| Some((kind, it.as_ref()?.document(kind))));
        let mut documents: Vec<_> = upgrades.chain([("UpgradePolicy", self.policy.document())]).collect();
        documents.iter_mut().for_each(|(_, document)| document["metadata"]["generation"] = self.generation.into());
        documents
    }
}

impl std::fmt::Display for Wishes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (upgrade, kind) in self.upgrades.iter().zip(KINDS).filter_map(|(it, kind)| Some((it.as_ref()?, kind))) {
            let Upgrade { target, parallelism, suspended, approved, stage, force, .. } = upgrade;
            let approved = approved.as_ref() == Some(target);
            let flags = [(*suspended, " suspended"), (approved, " approved"), (*stage, " stage"), (*force, " force")];
            let flags: String = flags.into_iter().filter_map(|(set, flag)| set.then_some(flag)).collect();
            write!(f, "{kind} {target}{flags}, parallelism {parallelism:?}; ")?;
        }
        write!(f, "{:?}", self.policy)
    }
}

impl Upgrade {
    fn document(&self, kind: &str) -> Value {
        let timeout = format!("{TIMEOUT_SECONDS}s");
        let mut spec = json!({
            "suspend": self.suspended,
            "parallelism": self.parallelism,
            "policy": {"timeout": timeout, "drainTimeout": timeout, "stage": self.stage, "force": self.force},
        });
        match kind {
            "TalosUpgrade" => spec["talos"] = json!({"version": self.target, "prePull": self.pre_pull}),
            _ => spec["kubernetes"] = json!({"version": self.target}),
        }
        let reset = self.reset.map(|reset| reset.to_string());
        let annotations = json!({"talgate.dev/approved": self.approved, "talgate.dev/reset": reset});
        json!({"metadata": {"name": "main", "uid": self.uid.to_string(), "annotations": annotations}, "spec": spec})
    }
}

impl Policy {
    fn document(&self) -> Value {
        let estimate = format!("{ESTIMATE_SECONDS}s");
        let mut spec = json!({"estimates": {"talos": estimate, "controlPlane": estimate, "kubelet": estimate}});
        if let Some(Budget { limit, by_zone, cooldown }) = self.budget {
            spec["budgets"] = json!([{
                "name": "workers",
                "match": "node.role == 'Worker'",
                "maxUnavailable": limit,
                "groupBy": by_zone.then_some("node.zone"),
                "cooldown": (cooldown > 0).then(|| format!("{cooldown}s")),
            }]);
        }
        if let Some(minutes) = self.window {
            let (start, duration) = (format!("*/{WINDOW_PERIOD} * * * *"), format!("{minutes}m"));
            spec["windows"] =
                json!([{"name": "window", "match": "step.reboots", "start": start, "duration": duration}]);
        }
        if let Some((from, until)) = self.freeze {
            spec["freezes"] = json!([{"name": "freeze", "from": format_time(from), "until": format_time(until)}]);
        }
        if let Some(seconds) = self.soak {
            let (canary, soak) = (format!("node.name == '{CANARY}'"), format!("{seconds}s"));
            spec["stages"] = json!([
                {"name": "control-planes", "match": "node.role == 'ControlPlane'"},
                {"name": "canary", "match": canary, "soak": soak},
            ]);
        }
        if self.broken {
            spec["rules"] = json!([{"name": "typo", "require": "node.raedy"}]);
        }
        json!({"metadata": {"name": "policy", "uid": "0"}, "spec": spec})
    }
}
