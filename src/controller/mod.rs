//! Enforces the policies in the cluster, and carries out the plan.
//!
//! `decide`, `transitions`, `rests`, `retries`, `status` and `warnings` are pure. `leader`, `steps`, `journal` and `lease` know the
//! world only through `ports`, and time only through tokio and the observer. `cluster` has the ports on a real cluster.

mod backoff;
pub mod cluster;
mod decide;
pub mod documents;
mod holds;
mod host;
mod journal;
mod leader;
mod lease;
mod notice;
pub mod operations;
pub mod ports;
mod recheck;
mod rests;
mod retries;
#[cfg(test)]
mod simulation;
mod status;
mod steps;
#[cfg(test)]
mod tests;
mod transitions;
mod warnings;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::cluster::{Lease, Objects, Requests, Watcher, connect, latest_run};
use self::lease::Election;
use self::operations::Operations;
use self::ports::{StoreError, World};
pub use self::retries::{RunFailure, failures};
pub use self::warnings::describe as describe_warning;
pub use self::webhook::Webhook;
use crate::api::RunFacts;
use crate::api::time::Time;
use crate::evaluator::Evaluator;
use crate::execute::{LiveKubernetes, LiveTalos, OwnPod};
use crate::talos;

pub struct Settings {
    pub kubernetes: kube::Config,
    pub talos: talos::Talosconfig,
    /// Where the Lease is.
    pub namespace: String,
    /// No two running replicas may share it.
    pub identity: String,
    pub own_pod: Option<OwnPod>,
    pub lease_duration: Duration,
    pub kept_runs: u32,
    pub webhook: Option<Webhook>,
    pub operations: operations::Options,
}

/// What a controller has under way, for a live plan or snapshot. Where none is installed, that is nothing.
pub async fn under_way(client: &kube::Client, now: Time) -> Result<RunFacts, StoreError> {
    match latest_run(&Requests(client.clone())).await {
        Ok(Some((run, _))) => Ok(transitions::facts(&run, now)),
        Ok(None) | Err(StoreError::NotFound(_)) => Ok(RunFacts::default()),
        Err(error) => Err(error),
    }
}

/// Runs until `stop`. It fails only if no client can be made from the settings.
pub async fn run(settings: Settings, stop: CancellationToken) -> Result<(), kube::Error> {
    let Settings { kubernetes, talos, namespace, identity, own_pod, lease_duration, kept_runs, webhook, operations } =
        settings;
    let talos = talos::Client::new(talos, talos::Limits::default());
    let evaluator = Evaluator::on_threads();
    let watcher = Watcher::start(Requests(connect(&kubernetes)?), talos.clone(), evaluator.clone(), operations.observe);
    let watcher = Arc::new(watcher);
    let lease = Lease::new(Requests(connect(&kubernetes)?), &namespace);
    let (election, leadership) = Election::new(lease, identity, lease_duration);
    let fence = leadership.clone();
    let world = World {
        store: Arc::new(Objects::new(Requests(connect(&kubernetes)?), watcher.clone())),
        observer: watcher.clone(),
        kubernetes: Arc::new(LiveKubernetes::new(connect(&kubernetes)?, kubernetes.clone(), own_pod)),
        talos: Arc::new(LiveTalos::new(talos.fenced(move || fence.may_act()))),
        evaluator: evaluator.clone(),
        observing: operations.observe,
    };
    if let Some(webhook) = webhook {
        tokio::spawn(webhook.serve(connect(&kubernetes)?, namespace.clone(), watcher.clone(), evaluator));
    }
    let home = (Requests(connect(&kubernetes)?), namespace);
    let world = Operations::surround(world, operations, home, talos, leadership.clone(), stop.clone());

    // The Lease is kept until the last step has stopped.
    let resign = CancellationToken::new();
    let election = tokio::spawn(election.run(resign.clone().cancelled_owned()));
    tokio::spawn(resign.clone().run_until_cancelled_owned(async move { watcher.machines.keep_current().await }));
    leader::lead(world, leadership, kept_runs, stop).await;
    resign.cancel();
    election.await.ok();
    Ok(())
}
