//! The Lease in a real cluster, as its holder writes it and as anyone may read it.

use std::time::Duration;

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use super::client::{Requests, text};
use super::replacer::Replacer;
use super::source::Source;
use crate::api::time::{Time, parse_time};
use crate::controller::ports::{ADD_GRANT, LeaseRecord, LeaseStore, StoreError};

const LEASE: &str = "talgate";

pub struct Lease(Replacer);

impl Lease {
    pub fn new(requests: Requests, namespace: &str) -> Self {
        Self(Replacer::new(requests, collection(Some(namespace)), |metadata| text(&metadata["resourceVersion"]).into()))
    }
}

#[derive(Debug, PartialEq)]
pub enum Presence {
    Leading,
    /// With the last sign of one.
    Gone(Option<Time>),
    Unknown(String),
}

fn collection(namespace: Option<&str>) -> String {
    Source { namespace: namespace.map(str::to_owned), ..Source::new("coordination.k8s.io/v1", "leases") }.path()
}

fn record(lease: &Value) -> LeaseRecord {
    let spec = &lease["spec"];
    LeaseRecord {
        holder: Some(text(&spec["holderIdentity"]).to_owned()).filter(|holder| !holder.is_empty()),
        duration: Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(60)),
        transitions: spec["leaseTransitions"].as_i64().unwrap_or(0) as i32,
    }
}

impl LeaseStore for Lease {
    async fn read(&self) -> Result<Option<(LeaseRecord, String)>, StoreError> {
        Ok(self.0.read(LEASE).await?.map(|(lease, revision)| (record(&lease), revision)))
    }

    async fn write(&self, lease: &LeaseRecord, revision: Option<&str>) -> Result<String, StoreError> {
        let spec = json!({
            "holderIdentity": lease.holder,
            "leaseDurationSeconds": lease.duration.as_secs_f64().ceil() as u64,
            "leaseTransitions": lease.transitions,
            "renewTime": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true),
        });
        let object =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": LEASE}, "spec": spec});
        self.0.write(object, revision).await
    }
}

/// Whether a controller leads, in whichever namespace. Unlike the election, this compares two clocks.
pub async fn presence(requests: &Requests) -> Presence {
    match requests.get(&format!("{}?fieldSelector=metadata.name={LEASE}", collection(None))).await {
        Ok(list) => presence_by(list["items"].as_array().map_or(&[], Vec::as_slice), Utc::now()),
        Err(StoreError::Forbidden(_)) => Presence::Unknown(format!(
            "listing its Lease is forbidden; {ADD_GRANT} \
             {{apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{LEASE}], verbs: [list]}}"
        )),
        Err(error) => Presence::Unknown(format!("cannot list its Lease: {error}")),
    }
}

fn presence_by(leases: &[Value], now: Time) -> Presence {
    let renewed = |lease: &Value| parse_time(text(&lease["spec"]["renewTime"])).ok();
    let is_held = |lease: &Value| {
        let LeaseRecord { holder, duration, .. } = record(lease);
        let lasts = TimeDelta::from_std(duration).unwrap_or_default();
        holder.is_some() && renewed(lease).is_some_and(|renewed| now - renewed < lasts)
    };
    if leases.iter().any(is_held) { Presence::Leading } else { Presence::Gone(leases.iter().filter_map(renewed).max()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_is_there_while_it_holds_and_renews_a_lease() {
        let at = |second: u32| parse_time(&format!("2026-03-07T01:00:{second:02}Z")).unwrap();
        let lease = |holder: &str, second| json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": at(second)}});
        assert_eq!(presence_by(&[], at(20)), Presence::Gone(None));
        assert_eq!(presence_by(&[lease("a", 6)], at(20)), Presence::Leading);
        assert_eq!(presence_by(&[lease("a", 5)], at(20)), Presence::Gone(Some(at(5))));
        assert_eq!(presence_by(&[lease("", 19)], at(20)), Presence::Gone(Some(at(19))));
        assert_eq!(presence_by(&[lease("old", 0), lease("a", 19)], at(20)), Presence::Leading);
        assert_eq!(presence_by(&[json!({"spec": {"holderIdentity": "a"}})], at(20)), Presence::Gone(None));
    }
}
