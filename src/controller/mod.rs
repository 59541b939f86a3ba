//! Enforces the policies in the cluster, and carries out the plan.
//!
//! Each of these layers uses only those before it: `model`, `decide`, `status`, `ports`, `runtime`, `adapters`.

pub mod adapters;
pub mod decide;
pub mod model;
pub mod ports;
pub mod runtime;
mod status;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::adapters::cluster::{ClusterLease, ClusterStore, Events, PeerSettings, Watcher};
use self::adapters::operations::{Operations, OperationsSettings, Probes};
use self::ports::{Published, World};
use self::runtime::leader;
use self::runtime::lease::Election;
use crate::evaluator::Evaluator;
use crate::execute::{Clients, LiveKubernetes, LiveTalos, OwnPod};
use crate::kubernetes::Client;
use crate::prometheus::Prometheus;
use crate::talos;

pub use adapters::cluster::{UnderWay, under_way};
pub use adapters::webhook::Webhook;
pub use decide::retries::{RunFailure, failures};
pub use status::warnings::describe as describe_warning;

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
    pub prometheus: Option<Prometheus>,
    pub peers_kubeconfig: Option<PathBuf>,
    pub cluster_name: Option<String>,
    pub operations: OperationsSettings,
}

/// Runs until `stop`. It fails only if no client can be made from the settings.
pub async fn run(settings: Settings, stop: CancellationToken) -> Result<(), kube::Error> {
    let Settings {
        kubernetes,
        talos,
        namespace,
        identity,
        own_pod,
        lease_duration,
        kept_runs,
        webhook,
        prometheus,
        peers_kubeconfig,
        cluster_name,
        operations,
    } = settings;
    let connect = || Client::rate_limited(&kubernetes);
    let talos = talos::Client::new(talos, talos::Limits::default());
    let evaluator = Evaluator::on_threads();
    let peers = PeerSettings { kubeconfig: peers_kubeconfig, own_name: cluster_name, namespace: namespace.clone() };
    let watcher =
        Watcher::start(connect()?, talos.clone(), prometheus, peers, evaluator.clone(), operations.external_state());
    let watcher = Arc::new(watcher);
    let lease = ClusterLease::new(connect()?, &namespace);
    let (election, leadership) = Election::new(lease, identity, lease_duration);
    let fence = leadership.clone();
    let (published, observing) = (Published::default(), operations.observe);
    let beside = Operations {
        client: connect()?,
        namespace: namespace.clone(),
        talos: talos.clone(),
        published: published.clone(),
        external: watcher.external.clone(),
        leadership: leadership.clone(),
        probes: Probes { watchdog: evaluator.watchdog.clone(), stop: stop.clone() },
    };
    let writes = connect()?;
    let mut announcers = beside.start(operations);
    announcers.push(Arc::new(Events::start(&writes)));
    let world = World {
        store: Arc::new(ClusterStore::new(writes, watcher.clone())),
        observer: watcher.clone(),
        announcers,
        published,
        executor: Arc::new(Clients {
            kubernetes: Arc::new(LiveKubernetes::new(
                connect()?,
                kubernetes.clone(),
                own_pod,
                watcher.recent_nodes.clone(),
            )),
            talos: Arc::new(LiveTalos::new(talos.fenced(move || fence.may_act()))),
        }),
        evaluator: evaluator.clone(),
        observing,
    };
    if let Some(webhook) = webhook {
        tokio::spawn(webhook.serve(connect()?, namespace, watcher.clone(), evaluator));
    }

    // The Lease is kept until the last step has stopped.
    let resign = CancellationToken::new();
    let election = tokio::spawn(election.run(resign.clone().cancelled_owned()));
    tokio::spawn(resign.clone().run_until_cancelled_owned(async move { watcher.machines.keep_current().await }));
    leader::lead(world, leadership, kept_runs, stop).await;
    resign.cancel();
    election.await.ok();
    Ok(())
}
