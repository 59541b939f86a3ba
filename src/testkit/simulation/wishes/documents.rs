//! The wishes as objects of the API server.

use serde_json::{Value, json};

use super::{
    Budget, ESTIMATE_SECONDS, FOLLOWS, Follows, Kind, Life, Limit, Nodes, Policy, Test, Upgrade, WINDOW_PERIOD, Wishes,
};
use crate::api::time::format_time;
use crate::testkit::memory::JOB;
use crate::testkit::simulation::site::{ERRORS, HOSTNAME, ROLE, STORAGE, ZONE};

impl Wishes {
    /// Each with its kind, in the order in which the API server lists them.
    pub fn documents(&self) -> Vec<(&'static str, Value)> {
        let mut upgrades: Vec<_> = self.upgrades.iter().collect();
        upgrades.sort_by_key(|upgrade| (upgrade.kind.name(), upgrade.name));
        let upgrades = upgrades.into_iter().map(|upgrade| (upgrade.kind.name(), upgrade.document()));
        let policy = (self.policy.life != Life::Gone).then(|| ("UpgradePolicy", self.policy.document()));
        let mut documents: Vec<_> = upgrades.chain(policy).chain(self.follows.map(promotion)).collect();
        for (_, document) in &mut documents {
            document["metadata"]["generation"] = self.generation.into();
            drop_nulls(document);
        }
        documents
    }
}

fn promotion(Follows { soak, is_waived }: Follows) -> (&'static str, Value) {
    let follows = json!([{"name": "staging", "clusters": ["staging"], "soak": seconds(soak)}]);
    let waivers = is_waived.then(|| json!([{"rule": FOLLOWS, "reason": "Staging is elsewhere."}]));
    (
        "UpgradePolicy",
        json!({"metadata": metadata("promotion", -1, false), "spec": {"follows": follows, "waivers": waivers}}),
    )
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn metadata(name: &str, uid: i64, deleting: bool) -> Value {
    json!({"name": name, "uid": uid.to_string(), "deletionTimestamp": deleting.then_some("2027-03-01T00:00:00Z")})
}

fn window(minutes: i64) -> Value {
    json!({"start": format!("*/{WINDOW_PERIOD} * * * *"), "duration": format!("{minutes}m")})
}

fn seconds(seconds: u64) -> Option<String> {
    (seconds > 0).then(|| format!("{seconds}s"))
}

impl Upgrade {
    fn document(&self) -> Value {
        let check = || json!([{"apiVersion": STORAGE.0, "kind": STORAGE.1, "expr": "status.healthy"}]);
        let mut spec = json!({
            "suspend": self.suspended.then_some(true),
            "parallelism": self.parallelism,
            "healthChecks": self.checks_health.then(check),
            "maintenance": self.maintenance.map(|minutes| json!({"windows": [window(minutes)]})),
            "policy": {
                "timeout": "150s",
                "drainTimeout": self.drain_timeout,
                "stage": self.stage.then_some(true),
                "force": self.force.then_some(true),
                "nodrain": self.nodrain.then_some(true),
            },
        });
        match self.kind {
            Kind::Talos => {
                spec["talos"] = json!({"version": self.target, "prePull": self.pre_pull,
                "schematic": self.goals.schematic, "rebootAfter": self.goals.reboot_after.map(format_time)})
            }
            Kind::Kubernetes => spec["kubernetes"] = json!({"version": self.target}),
        }
        let labels = match self.nodes {
            Nodes::All => None,
            Nodes::ControlPlanes if self.kind == Kind::Kubernetes => {
                spec["controlPlaneOnly"] = true.into();
                None
            }
            Nodes::ControlPlanes => Some(json!({ROLE: "control-plane"})),
            Nodes::Workers => Some(json!({ROLE: "worker"})),
            Nodes::Zone(zone) => Some(json!({ZONE: zone})),
            Nodes::WorkersIn(zone) => Some(json!({ROLE: "worker", ZONE: zone})),
            Nodes::Named(name) => Some(json!({HOSTNAME: name})),
        };
        spec["nodeSelector"] = labels.map(|labels| json!({"matchLabels": labels})).into();
        let mut metadata = metadata(self.name, self.uid, self.deleting);
        let reset = self.reset.map(|reset| reset.to_string());
        metadata["annotations"] = json!({"talgate.dev/approved": self.approval(), "talgate.dev/reset": reset});
        json!({"metadata": metadata, "spec": spec})
    }
}

impl Policy {
    fn document(&self) -> Value {
        let estimate = format!("{ESTIMATE_SECONDS}s");
        let rules = self.rules.iter().map(|rule| {
            let otherwise = format!("{:?}", rule.otherwise);
            json!({"name": rule.name, "match": rule.matches.cel(), "require": rule.requires.cel(), "otherwise": otherwise})
        });
        let typo = self.broken.then(|| json!({"name": "typo", "require": "node.raedy"}));
        let waivers = self.waivers.iter().map(|waiver| {
            let until = waiver.until.map(format_time);
            json!({"rule": waiver.id, "reason": "It is urgent.", "version": waiver.version, "until": until})
        });
        let mut spec = json!({
            "estimates": {"talos": estimate, "controlPlane": estimate, "kubelet": estimate},
            "rules": rules.chain(typo).collect::<Vec<_>>(),
            "waivers": waivers.collect::<Vec<_>>(),
            "drainOnce": self.drain_once.then_some(true),
            "order": self.reversed.then(|| json!([{"by": "node.zone", "descending": true}])),
        });
        if self.rules.iter().any(|rule| rule.requires == Test::StorageIsHealthy) {
            spec["resources"] = json!([{"as": "storage", "apiVersion": STORAGE.0, "kind": STORAGE.1}]);
        }
        if let Some(Budget { name, limit, by_zone, one_zone_at_a_time, cooldown }) = self.budget {
            spec["budgets"] = json!([{
                "name": name,
                "match": Nodes::Workers.cel(),
                "maxUnavailable": limit,
                "groupBy": by_zone.then_some("node.zone"),
                "oneGroupAtATime": one_zone_at_a_time.then_some(true),
                "cooldown": seconds(cooldown),
            }]);
        }
        if let Some(Limit { name, matches, by_zone, max, per }) = self.limit {
            let group_by = by_zone.then_some("node.zone");
            spec["limits"] =
                json!([{"name": name, "match": matches.cel(), "groupBy": group_by, "max": max, "per": seconds(per)}]);
        }
        if let Some(timeout) = self.protects_jobs {
            let selector = json!({"matchLabels": {JOB: "true"}});
            spec["protectedPods"] = json!([{"name": "jobs", "labelSelector": selector, "timeout": seconds(timeout)}]);
        }
        if let Some(mut window) = self.window.map(window) {
            (window["name"], window["match"]) = ("window".into(), "step.reboots".into());
            spec["windows"] = json!([window]);
        }
        if let Some((from, until)) = self.freeze {
            spec["freezes"] = json!([{"name": "freeze", "from": format_time(from), "until": format_time(until)}]);
        }
        if let Some(canary) = self.canary {
            let first = canary.second.then(|| json!({"name": "control-planes", "match": Nodes::ControlPlanes.cel()}));
            let own = json!({"name": canary.name, "match": canary.nodes.cel(), "soak": seconds(canary.soak),
                "require": canary.gate.map(|_| "queries.errors.all(s, s.value < 0.01)"), "otherwise": canary.gate});
            spec["queries"] = canary.gate.map(|_| json!([{"as": "errors", "promql": ERRORS}])).into();
            spec["stages"] = first.into_iter().chain([own]).collect();
        }
        json!({"metadata": metadata("policy", 0, self.life == Life::Deleting), "spec": spec})
    }
}
