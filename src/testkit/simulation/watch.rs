//! What a process sees of the world: no more, and no sooner, than `Observer` promises.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use futures::future::OptionFuture;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::faults::Fault;
use super::relapses;
use super::replica::{Process, lasts};
use super::safeguard::Safeguard;
use super::shelf::Documents;
use super::site::STORAGE;
use super::wire::Request;
use super::world::State;
use crate::api::time::Time;
use crate::api::{self, ClusterFacts, Collected, Etcd, Evidence, Fact, Peers, QueryResult, Version};
use crate::controller::model::refresh::Refresh;
use crate::controller::model::subject::Subject;
use crate::controller::model::view::View;
use crate::controller::ports::{Observer, RefreshError};
use crate::execute::Component;
use crate::testkit::memory::Node;

/// How long an answer from Talos is kept while the Node shows no change.
const MACHINE_PERIOD: Duration = Duration::from_secs(50);
const QUERY_PERIOD: Duration = Duration::from_secs(10);
/// How long a machine that is down may keep a read waiting.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Caches {
    pub documents: Option<Documents>,
    is_broken: bool,
    runs: BTreeSet<u32>,
    latest_run: Option<Subject>,
    nodes: BTreeMap<String, Listed>,
    followers: Fact<Version>,
    storage: Arc<Value>,
    /// With when it was asked.
    errors: Option<(QueryResult, Instant)>,
    machines: BTreeMap<String, Answer>,
    in_flight: BTreeSet<String>,
}

/// What the API server says of a node.
struct Listed {
    facts: api::Node,
    /// A change in it has Talos asked again.
    sign: (String, bool),
    ready_since: Time,
}

/// What Talos said of it.
struct Answer {
    sign: (String, bool),
    at: Instant,
    talos: Fact<Version>,
    schematic: Fact<String>,
    booted_at: Fact<Time>,
    etcd: Fact<Etcd>,
}

impl Caches {
    fn list_all(&mut self, state: &State) {
        self.list(state, |_| true);
        self.list_runs(state);
        self.list_components(state);
    }

    fn list_runs(&mut self, state: &State) {
        self.latest_run = state.run_subject();
        self.runs = state.runs.keys().copied().collect();
    }

    /// Catches up in the documents, and in the nodes that are `wanted`.
    fn list(&mut self, state: &State, wanted: impl Fn(&str) -> bool) {
        self.documents = Some(state.shelf.documents.clone());
        self.storage = state.site.storage(&state.cluster);
        self.nodes.retain(|name, _| !wanted(name));
        let nodes = state.cluster.nodes.iter().filter(|(name, _)| wanted(name));
        self.nodes.extend(nodes.map(|(name, node)| (name.clone(), listed(state, node))));
    }

    fn list_components(&mut self, state: &State) {
        for node in state.cluster.control_planes() {
            let Some(listed) = self.nodes.get_mut(&node.state.name) else { continue };
            let (version, is_ready) = node.running[&Component::ApiServer].clone();
            (listed.facts.api_server, listed.facts.api_server_ready) =
                (Fact::Known(version), Some(Fact::Known(is_ready)));
        }
        let followers = state.cluster.control_planes().flat_map(|node| {
            [Component::ControllerManager, Component::Scheduler].map(|it| node.running[&it].0.clone())
        });
        self.followers = followers.chain(state.cluster.proxy_version()).min().map_or(Fact::Absent, Fact::Known);
    }

    fn ask(&mut self, state: &State, name: &str) {
        let Some(listed) = self.nodes.get(name) else { return };
        let cluster = &state.cluster;
        let node = match state.credential_expired {
            true => Fact::unknown("tls: the client certificate has expired"),
            false => Fact::from(cluster.reach(name)),
        };
        let healthy = node.map(|node| node.runs_etcd() && cluster.has_quorum());
        let etcd = Fact::Known(Etcd { healthy, leader: cluster.etcd_leader == name, ..Etcd::default() });
        let etcd = if listed.facts.is_control_plane() { etcd } else { Fact::Absent };
        let talos = node.map(|node| node.talos.clone());
        let schematic = node.map(|node| node.schematic.clone());
        let lag = TimeDelta::days(if state.site.slow_clocks.contains(name) { 3650 } else { 0 });
        let booted_at = node.map(|node| node.booted_at(state.now()) - lag);
        let answer = Answer { sign: listed.sign.clone(), at: Instant::now(), talos, schematic, booted_at, etcd };
        self.machines.insert(name.to_owned(), answer);
    }

    fn follow_machines(&mut self, state: &State) {
        let is_due = |name: &String, listed: &Listed| {
            self.machines.get(name).is_none_or(|answer| {
                let aged = answer.sign != listed.sign || answer.at.elapsed() > MACHINE_PERIOD;
                aged && !self.in_flight.contains(name)
            })
        };
        let due: Vec<_> =
            self.nodes.iter().filter(|(name, it)| is_due(name, it)).map(|(name, _)| name.clone()).collect();
        due.iter().for_each(|name| self.ask(state, name));
    }

    fn follow_prometheus(&mut self, state: &State) {
        self.errors.take_if(|(_, asked)| asked.elapsed() >= QUERY_PERIOD);
        self.errors.get_or_insert_with(|| (state.site.errors(), Instant::now()));
    }

    fn facts(&self) -> ClusterFacts {
        let node = |(name, listed): (&String, &Listed)| {
            let Answer { talos, schematic, booted_at, etcd, .. } = &self.machines[name];
            Arc::new(api::Node {
                talos: talos.clone(),
                etcd: etcd.clone(),
                install_image: talos.map(|_| String::new()),
                schematic: schematic.clone(),
                booted_at: booted_at.clone(),
                extensions: talos.map(|_| Vec::new()),
                platform: talos.map(|_| "metal".to_owned()),
                secure_boot: talos.map(|_| false),
                uses_kernel_args: talos.map(|_| false),
                unpinned_images: talos.map(|_| Vec::new()),
                pinned_etcd: talos.map(|_| String::new()),
                ..listed.facts.clone()
            })
        };
        let (nodes, followers) = (self.nodes.iter().map(node).collect(), self.followers.clone());
        let storage = Collected { api_version: STORAGE.0.into(), kind: STORAGE.1.into(), ..Collected::default() };
        let (resources, collected) = (vec![self.storage.clone()], Some(vec![storage]));
        let queries = self.errors.iter().map(|(result, _)| result.clone()).collect();
        ClusterFacts { nodes, followers, resources, collected, queries, ..ClusterFacts::default() }
    }

    /// What `talgate snapshot` would give.
    pub fn snapshot(state: &State) -> ClusterFacts {
        let mut caches = Self::default();
        caches.list_all(state);
        caches.follow_machines(state);
        caches.follow_prometheus(state);
        caches.facts()
    }
}

fn listed(world: &State, node: &Node) -> Listed {
    let (state, facts) = (&node.state, world.site.facts(node));
    Listed { facts, sign: (state.boot_id.clone(), state.ready), ready_since: world.now() - node.ready_since.elapsed() }
}

#[tonic::async_trait]
impl Observer for Process {
    async fn view(&self) -> View {
        self.awake().await;
        let peer = OptionFuture::from(self.peer.as_ref().map(|peer| peer.latest())).await;
        let peer =
            peer.map(|it| ("staging".to_owned(), it.evidence.unwrap_or_else(|error| Evidence::unknown(error).into())));
        let (mut state, troubles) = (self.world.state(), *self.replica.troubles());
        state.audit(|auditor, truth| auditor.look(truth));
        let caches = &mut *self.replica.caches.lock().unwrap();
        let blind = !state.serves_api() || lasts(troubles.cut_off);
        // A watch that has stalled does not notice that it is broken either. One that has noticed lists anew.
        let stalled = lasts(troubles.stale) && caches.documents.is_some() && !caches.is_broken;
        caches.is_broken = blind && !stalled;
        if (!blind && !stalled) || caches.documents.is_none() {
            caches.list_all(&state);
        }
        caches.follow_machines(&state);
        caches.follow_prometheus(&state);
        let Documents { mut subjects, program } = caches.documents.clone().unwrap();
        subjects.extend(caches.latest_run.clone());
        let ready = caches.nodes.iter().filter(|(_, listed)| listed.sign.1);
        let view = View {
            subjects,
            program,
            facts: ClusterFacts {
                peers: Peers { own_name: None, evidence: peer.into_iter().collect() },
                ..caches.facts()
            },
            ready_since: ready.map(|(name, listed)| (name.clone(), listed.ready_since)).collect(),
            runs: caches.runs.clone(),
            blind: (blind && !stalled).then(|| "the API server does not answer".to_owned()),
            no_credential: state.credential_expired.then(|| "its certificate has expired".to_owned()),
            external: Default::default(),
        };
        relapses::view(view, &state.wishes, state.run())
    }

    async fn refresh(&self, refresh: &Refresh) -> Result<(), RefreshError> {
        if let Some(peer) = self.peer.as_ref().filter(|_| !Safeguard::FreshPeers.is_removed()) {
            peer.refresh().await;
        }
        let (replica, refresh) = (self.replica.clone(), refresh.clone());
        let serve = move |state: &mut State| {
            let caches = &mut *replica.caches.lock().unwrap();
            let extent = refresh.extent(state.shelf.documents.program.as_deref().ok(), |name| name.starts_with("cp"));
            let reads_control_planes = extent.control_planes && !Safeguard::FreshFacts.is_removed();
            let wanted = |name: &str| refresh.nodes.contains(name) || (name.starts_with("cp") && reads_control_planes);
            caches.list(state, wanted);
            if extent.runs {
                caches.list_runs(state);
            }
            if extent.components && !Safeguard::FreshFacts.is_removed() {
                caches.list_components(state);
            }
            caches.errors = Some((state.site.errors(), Instant::now()));
            let has_answered = |name: &str| caches.machines.get(name).is_some_and(|it| it.talos.known().is_some());
            let is_asked = |name: &&String| match name.starts_with("cp") {
                true => wanted(name),
                false => wanted(name) && (extent.machines || !has_answered(name)),
            };
            let asked: Vec<_> = state.cluster.nodes.keys().filter(is_asked).collect();
            asked.iter().for_each(|name| caches.ask(state, name));
            asked.iter().any(|&name| state.cluster.nodes[name].is_dead())
        };
        let met_dead = self.ask(Request { name: "a fresh look", chance: 0.03, ..Request::READ }, serve).await;
        let met_dead = met_dead.map_err(|cause| RefreshError::Watch(cause.into()))?;
        // The others have answered meanwhile, and their answers age.
        if met_dead && self.world.scenario.faults.contains(&Fault::DeadNode) {
            sleep(READ_TIMEOUT).await;
            self.replica.troubles().delayed = Some(Instant::now());
        }
        Ok(())
    }

    fn set_in_flight(&self, nodes: BTreeSet<String>) {
        self.replica.caches.lock().unwrap().in_flight = nodes;
    }

    async fn changed(&self) {
        self.replica.changed.notified().await;
        if let Some(end) = { self.replica.troubles().stale } {
            sleep_until(end).await;
        }
    }

    fn follow(&self, _: &str) -> Arc<Notify> {
        let follower = Arc::new(Notify::new());
        self.world.state().watchers.push(Arc::downgrade(&follower));
        follower
    }

    fn now(&self) -> Time {
        self.world.state().now()
    }
}
