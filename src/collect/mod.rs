//! Live facts from Kubernetes and Talos. Nothing here changes anything.
//!
//! Fetching and assembly are apart: [`assemble`] is pure, so that the controller can feed it from watch caches, and
//! observe one machine or only etcd again.

mod address;
mod assemble;
mod components;
mod config;
mod drain;
mod etcd;
mod list;
mod machine;
mod outside;
mod removals;
mod resources;

pub use address::{TalosTarget, distrust_shared_addresses, targets};
pub use assemble::{Observed, assemble, assemble_completed};
pub use components::{COMPONENTS, ComponentPod, component_pods, list_components};
pub use drain::find_drain_blockers;
pub use etcd::{EtcdFacts, observe_etcd};
pub use list::{ListError, for_rules, list_nodes};
pub use machine::{MachineFacts, observe_machine};
pub use removals::{MetricsError, add_removed_apis, find_removed_apis};
pub use resources::{SelectError, locate};

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{SubsecRound, Utc};
use futures::future::join_all;

use crate::api::ClusterFacts;
use crate::api::kubernetes::node_from_object;
use crate::facts::{FactRequest, SeenNodes, record_observations};
use crate::prometheus::Prometheus;
use crate::{kubernetes, talos};

pub struct Collection {
    pub facts: ClusterFacts,
    /// What could not be collected, where no fact says so.
    pub notes: Vec<String>,
}

/// Observes everything once. It fails only if the Nodes cannot be listed: any other failure is an unknown fact.
/// `progress` is called with the number of nodes each time that one has been asked.
pub async fn collect(
    kubernetes: &kubernetes::Client,
    talos: Option<&talos::Client>,
    prometheus: Option<&Prometheus>,
    requests: &[FactRequest],
    progress: &(dyn Fn(usize) + Sync),
) -> Result<Collection, ListError> {
    let seen_at = Utc::now();
    let nodes = list_nodes(kubernetes).await?;
    let from_talos = async {
        let client = talos?;
        let targets = targets(&nodes);
        let control_planes = targets.iter().filter(|target| target.control_plane);
        client.use_control_planes(control_planes.filter_map(|target| target.address.as_ref().ok()));
        let machines = join_all(targets.iter().map(|target| async {
            let machine = observe_machine(client, target).await;
            progress(targets.len());
            (target.name.clone(), Arc::new(machine))
        }));
        let (machines, etcd) = tokio::join!(machines, observe_etcd(client, &targets));
        Some((BTreeMap::from_iter(machines), etcd))
    };
    let (from_talos, components, blockers, removed_apis, cluster_id, observations) = tokio::join!(
        from_talos,
        list_components(kubernetes),
        find_drain_blockers(kubernetes),
        find_removed_apis(kubernetes),
        cluster_id(kubernetes),
        outside::observe_all(kubernetes, prometheus, requests, SeenNodes { objects: Some(&nodes), seen_at }),
    );
    let mut notes = Vec::new();
    let drain_blockers = blockers.unwrap_or_else(|cause| {
        notes.push(format!("What may block a drain is not known: {cause}"));
        BTreeMap::new()
    });
    let mut facts = assemble(
        nodes.iter().map(node_from_object),
        &Observed {
            components: components.as_deref().map_err(|error| error as _),
            machines: from_talos.as_ref().map(|(machines, _)| machines),
            etcd: from_talos.as_ref().map(|(_, etcd)| etcd),
            drain_blockers: &drain_blockers,
        },
    );
    add_removed_apis(&mut facts, &removed_apis.into());
    facts.cluster_id = cluster_id;
    facts.observed_at = Some(seen_at.trunc_subsecs(0));
    record_observations(&mut facts, observations);
    Ok(Collection { facts, notes })
}

/// No plan depends on it, so an identity that may not read it does without.
async fn cluster_id(kubernetes: &kubernetes::Client) -> Option<String> {
    let namespace = kubernetes.dynamic("v1", "namespaces").get("kube-system").await.ok()?;
    namespace["metadata"]["uid"].as_str().map(str::to_owned)
}

#[cfg(test)]
mod tests;
