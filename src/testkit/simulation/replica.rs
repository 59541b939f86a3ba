//! One life of one controller process: the real election and the real leader, on a node that may go down under it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::executor::Weakened;
use super::peer::Staging;
use super::watch::Caches;
use super::world::World;
use crate::controller::ports;
use crate::controller::runtime::leader;
use crate::controller::runtime::lease::Election;
use crate::controller::runtime::peer::PeerWatch;
use crate::execute::{Clients, PulledPass};
use crate::testkit::memory::Cluster;

pub const LEASE: Duration = Duration::from_secs(15);
const KEPT_RUNS: u32 = 2;

/// What the world knows of a process.
#[derive(Clone)]
pub struct Replica(Arc<Life>);

pub struct Life {
    pub identity: String,
    host: String,
    dead: CancellationToken,
    pub stop: CancellationToken,
    pub changed: Arc<Notify>,
    pub pulled_pass: PulledPass,
    troubles: Mutex<Troubles>,
    pub caches: Mutex<Caches>,
}

/// When each ends, or last ended.
#[derive(Clone, Copy, Default)]
pub struct Troubles {
    /// No reply reaches it.
    pub paused: Option<Instant>,
    /// It does not reach the API server.
    pub cut_off: Option<Instant>,
    /// Its watches tell it nothing.
    pub stale: Option<Instant>,
    /// It waited longer than a round trip, for a reply or for the Lease.
    pub delayed: Option<Instant>,
}

/// A replica's way to the world. It has all the ports.
#[derive(Clone)]
pub struct Process {
    pub world: World,
    pub replica: Replica,
    /// Of the cluster that is followed.
    pub peer: Option<Arc<PeerWatch>>,
}

pub fn lasts(trouble: Option<Instant>) -> bool {
    trouble.is_some_and(|end| end > Instant::now())
}

impl std::ops::Deref for Replica {
    type Target = Life;

    fn deref(&self) -> &Life {
        &self.0
    }
}

impl Life {
    pub fn troubles(&self) -> MutexGuard<'_, Troubles> {
        self.troubles.lock().unwrap()
    }

    pub fn is_untroubled(&self) -> bool {
        let Troubles { paused, cut_off, stale, .. } = *self.troubles();
        ![paused, cut_off, stale].into_iter().any(lasts)
    }

    pub fn kill(&self) {
        self.dead.cancel();
    }

    pub fn is_dead(&self) -> bool {
        self.dead.is_cancelled()
    }

    pub fn has_lost_its_host(&self, cluster: &Cluster) -> bool {
        cluster.nodes.get(&self.host).is_none_or(|host| host.stage == "down")
    }
}

/// Starts the replica again whenever it ends, as a Deployment would.
pub async fn supervise(world: World, name: char) {
    let mut identity = format!("{name}0");
    for life in 1.. {
        if let Some(replica) = start(&world, &identity) {
            let reader = Process { world: world.clone(), replica: replica.clone(), peer: None };
            let staging = world.staging.clone().map(|world| Box::new(Staging { world, reader: reader.clone() }));
            let peer = staging.map(|staging| Arc::new(PeerWatch::start(staging, replica.changed.clone())));
            let process = Process { peer, ..reader };
            replica.dead.run_until_cancelled(process.run()).await;
            replica.kill();
            let mut state = world.state();
            state.replicas.retain(|it| !it.is_dead());
            state.tell(|| format!("{identity} has ended"));
            if replica.has_lost_its_host(&state.cluster) {
                state.count("outcome: controller went down with its node");
            }
        }
        let (keeps_name, milliseconds) = {
            let random = &mut world.state().random;
            (random.bool(), random.choice([200, 200, 200, 3000, 3000, 3000, 20_000, 20_000, 60_000, 400_000]).unwrap())
        };
        identity = if keeps_name { identity } else { format!("{name}{life}") };
        sleep(Duration::from_millis(milliseconds)).await;
    }
}

fn start(world: &World, identity: &str) -> Option<Replica> {
    let state = &mut *world.state();
    let hosts: Vec<_> = state.cluster.nodes.values().filter(|node| node.stage == "running").collect();
    let host = state.random.choice(hosts)?.state.name.clone();
    state.tell(|| format!("{identity} starts on {host}"));
    let (dead, stop, changed, pulled_pass, troubles, caches) = Default::default();
    let life = Life { identity: identity.to_owned(), host, dead, stop, changed, pulled_pass, troubles, caches };
    let replica = Replica(Arc::new(life));
    state.watchers.push(Arc::downgrade(&replica.changed));
    state.replicas.push(replica.clone());
    Some(replica)
}

impl Process {
    /// As `controller::run`.
    async fn run(self) {
        let (election, leadership) = Election::new(self.clone(), self.replica.identity.clone(), LEASE);
        let (stop, resign, all) = (self.replica.stop.clone(), CancellationToken::new(), Arc::new(self));
        let ports = ports::World {
            store: all.clone(),
            observer: all.clone(),
            announcers: vec![all.clone()],
            published: Default::default(),
            executor: Arc::new(Weakened(Clients { kubernetes: all.clone(), talos: all })),
            evaluator: crate::evaluator::Evaluator::inline(),
            observing: false,
        };
        let lead = async {
            leader::lead(ports, leadership, KEPT_RUNS, stop).await;
            resign.cancel();
        };
        tokio::join!(election.run(resign.cancelled()), lead);
    }
}
