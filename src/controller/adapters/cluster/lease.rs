//! The Lease in a real cluster, as its holder writes it and as anyone may read it.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use k8s_openapi::Resource;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;

use super::replacer::Replacer;
use crate::api::time::Time;
use crate::controller::ports::{LeaseRecord, LeaseStore, PeerLease, StoreError};
use crate::kubernetes::{Api, Client, Error, MissingRule};

const LEASE: &str = "talgate";

pub struct ClusterLease {
    leases: Api<Lease>,
    replacer: Replacer,
}

impl ClusterLease {
    pub fn new(client: Client, namespace: &str) -> Self {
        let leases = client.api::<Lease>().within(namespace);
        let replacer = Replacer::new(leases.clone().read_as(), |it| it.resource_version.clone().unwrap_or_default());
        Self { leases, replacer }
    }

    /// None until a controller has made it.
    pub async fn uid(&self) -> Result<Option<String>, Error> {
        Ok(self.leases.find(LEASE).await?.and_then(|lease| lease.metadata.uid))
    }
}

#[derive(Debug, PartialEq)]
pub enum Presence {
    Leading,
    /// With the last renewal, if there was one.
    Gone(Option<Time>),
    Unknown(String),
}

fn record(lease: &Lease) -> LeaseRecord {
    let spec = lease.spec.clone().unwrap_or_default();
    LeaseRecord {
        holder: spec.holder_identity.filter(|holder| !holder.is_empty()),
        duration: Duration::from_secs(spec.lease_duration_seconds.and_then(|it| it.try_into().ok()).unwrap_or(60)),
        transitions: spec.lease_transitions.unwrap_or(0),
    }
}

impl LeaseStore for ClusterLease {
    async fn read(&self) -> Result<Option<(LeaseRecord, String)>, StoreError> {
        Ok(self.leases.find(LEASE).await?.map(|lease| (record(&lease), self.replacer.note(&lease.metadata))))
    }

    async fn write(&self, lease: &LeaseRecord, revision: Option<&str>) -> Result<String, StoreError> {
        let spec = LeaseSpec {
            holder_identity: lease.holder.clone(),
            lease_duration_seconds: Some(lease.duration.as_secs_f64().ceil() as i32),
            lease_transitions: Some(lease.transitions),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        self.replacer.write(LEASE, revision, |metadata| Lease { metadata, spec: Some(spec.clone()) }).await
    }
}

/// In whichever namespace.
pub async fn list_leases(client: &Client) -> Result<Vec<Lease>, Error> {
    let (plurals, name) = (vec![Lease::URL_PATH_SEGMENT], Some(LEASE.to_owned()));
    let rule = MissingRule::Verbs { group: Lease::GROUP, plurals, name, verbs: &["list"] };
    client.api::<Lease>().with_field("metadata.name", Some(LEASE)).needs(rule).list_at_once().await
}

fn renewed(lease: &Lease) -> Option<Time> {
    Time::from_timestamp_micros(lease.spec.as_ref()?.renew_time.as_ref()?.0.as_microsecond())
}

/// Of those that have a holder, the one that was renewed last.
pub fn held_lease(leases: &[Lease]) -> Option<PeerLease> {
    let held = leases.iter().filter(|lease| record(lease).holder.is_some()).filter_map(|lease| {
        Some(PeerLease {
            uid: lease.metadata.uid.clone()?,
            renewed_at: renewed(lease)?,
            duration: record(lease).duration,
        })
    });
    held.max_by_key(|lease| lease.renewed_at)
}

/// Whether a controller leads. Unlike the election, this compares two clocks.
pub async fn presence(client: &Client) -> Presence {
    match list_leases(client).await {
        Ok(leases) => presence_by(&leases, Utc::now()),
        Err(Error::Forbidden { rule: Some(rule), .. }) => {
            Presence::Unknown(format!("listing its Lease is forbidden; {rule}"))
        }
        Err(error) => Presence::Unknown(format!("cannot list its Lease: {error}")),
    }
}

fn presence_by(leases: &[Lease], now: Time) -> Presence {
    let is_held = |lease: &Lease| {
        let LeaseRecord { holder, duration, .. } = record(lease);
        let lasts = TimeDelta::from_std(duration).unwrap_or_default();
        holder.is_some() && renewed(lease).is_some_and(|renewed| now - renewed < lasts)
    };
    if leases.iter().any(is_held) { Presence::Leading } else { Presence::Gone(leases.iter().filter_map(renewed).max()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::time::parse_time;

    #[test]
    fn a_controller_is_there_while_it_holds_and_renews_a_lease() {
        let at = |second: u32| parse_time(&format!("2026-03-07T01:00:{second:02}Z")).unwrap();
        let with = |spec| serde_json::from_value::<Lease>(json!({"spec": spec})).unwrap();
        let lease = |holder: &str, second| {
            with(json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": at(second)}))
        };
        assert_eq!(presence_by(&[], at(20)), Presence::Gone(None));
        assert_eq!(presence_by(&[lease("a", 6)], at(20)), Presence::Leading);
        assert_eq!(presence_by(&[lease("a", 5)], at(20)), Presence::Gone(Some(at(5))));
        assert_eq!(presence_by(&[lease("", 19)], at(20)), Presence::Gone(Some(at(19))));
        assert_eq!(presence_by(&[lease("old", 0), lease("a", 19)], at(20)), Presence::Leading);
        assert_eq!(presence_by(&[with(json!({"holderIdentity": "a"}))], at(20)), Presence::Gone(None));
    }
}
