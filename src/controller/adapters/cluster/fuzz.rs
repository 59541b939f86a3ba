//! What must hold for whatever another cluster's API server says.

use k8s_openapi::api::coordination::v1::Lease;
use serde::Deserialize;
use serde_json::{Value, json};

use super::lease::held_lease;
use crate::api::time::{LONGEST_DURATION, format_time, parse_time};
use crate::api::{UpgradeKind, Version};
use crate::controller::model::documents::Stored;
use crate::controller::ports::PeerReading;
use crate::controller::runtime::peer::evidence_after_renewal;
use crate::facts::credit;

#[derive(Deserialize)]
struct Objects {
    leases: Vec<Lease>,
    upgrades: Vec<Value>,
}

pub fn peer(input: &[u8]) {
    let Ok(Objects { leases, upgrades }) = serde_json::from_slice(input) else { return };
    let of_kind = |kind: UpgradeKind| upgrades.iter().filter(move |object| object["kind"] == kind.name());
    let read = |kind: UpgradeKind| of_kind(kind).map(move |object| Stored::new(kind.name(), object).subject);
    let reading =
        PeerReading { lease: held_lease(&leases), upgrades: UpgradeKind::ALL.into_iter().flat_map(read).collect() };
    let Ok(evidence) = evidence_after_renewal(reading, parse_time("2026-03-07T00:00:00Z").unwrap()) else { return };
    for entry in evidence.reached.iter().filter(|entry| !evidence.unknown.contains_key(&entry.kind)) {
        credit(&evidence.reached, entry.kind, &entry.version, LONGEST_DURATION).map(format_time).ok();
        let vouches = |object: &Value| {
            let generation = |value: &Value| value.as_i64().unwrap_or(0);
            let is_same = |it: &Value| {
                it["kind"] == json!(entry.kind)
                    && Version::deserialize(&it["version"]).ok().as_ref() == Some(&entry.version)
            };
            generation(&object["status"]["observedGeneration"]) == generation(&object["metadata"]["generation"])
                && object["status"]["reached"].as_array().is_some_and(|list| list.iter().any(is_same))
        };
        let mut live = of_kind(entry.kind).zip(read(entry.kind)).filter(|(_, subject)| subject.is_upgrade()).peekable();
        assert!(live.peek().is_some() && live.all(|(object, _)| vouches(object)), "credit for {entry:?}");
    }
}
