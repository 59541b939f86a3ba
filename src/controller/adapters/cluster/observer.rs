//! Views of a real cluster, put together from the caches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::{SubsecRound, Utc};
use futures::future::{OptionFuture, join_all, try_join_all};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::Instant;

use super::cache::{Cache, CacheChange, Watched};
use super::compiled::CompiledDocuments;
use super::error::WatchError;
use super::external::ExternalTracker;
use super::machines::Machines;
use super::node::CachedNode;
use super::node_reads::NodeReads;
use super::peers::{PeerSettings, PeerTracker};
use super::runs::run_names;
use crate::api::time::Time;
use crate::api::{ClusterFacts, DOCUMENT_KINDS, Removal, Run};
use crate::collect::{
    COMPONENTS, ComponentPod, MetricsError, Observed, add_removed_apis, assemble_completed, component_pods,
    find_removed_apis,
};
use crate::controller::model::documents::{self, Stored};
use crate::controller::model::external::ExternalState;
use crate::controller::model::refresh::{Extent, Refresh};
use crate::controller::model::subject::{RUN, Subject};
use crate::controller::model::view::View;
use crate::controller::ports::{Observer, RefreshError};
use crate::evaluator::Evaluator;
use crate::execute::RecentNodes;
use crate::facts::{Objects, SeenNodes, record_observations};
use crate::kubernetes::{Client, revision_of};
use crate::policy::Program;
use crate::prometheus::Prometheus;
use crate::talos;

const METRICS_PERIOD: Duration = Duration::from_secs(30);
const IDLE_METRICS_PERIOD: Duration = Duration::from_secs(3600);
/// A review parses every Node whole, at about 30 kB each.
const MOST_NODES_WITH_OBJECTS_IN_A_REVIEW: usize = 1000;

type RemovedApis = Result<Vec<Removal>, MetricsError>;
type NodeSubscribers = watch::Sender<BTreeMap<String, Weak<Notify>>>;

pub struct Watcher {
    client: Client,
    prometheus: Option<Prometheus>,
    evaluator: Evaluator,
    changed: Arc<Notify>,
    subscribers: NodeSubscribers,
    /// By kind.
    pub(super) documents: BTreeMap<&'static str, Cache<Arc<Stored>>>,
    /// By number.
    runs: Cache<(u32, Subject)>,
    nodes: Cache<Arc<CachedNode>>,
    /// What the compiled documents read of a Node, for the Nodes' watch.
    reads: watch::Sender<Arc<NodeReads>>,
    /// The control planes' static pods, and kube-proxy's. Only the first stay few in any cluster.
    components: [Cache<ComponentPod>; 2],
    compiled: Arc<Mutex<Option<Arc<CompiledDocuments>>>>,
    /// The APIs in use that a release removes, and when that was asked.
    removed_apis: Mutex<Option<(Instant, RemovedApis)>>,
    peers: PeerTracker,
    pub recent_nodes: Arc<RecentNodes>,
    pub machines: Machines,
    pub external: Arc<ExternalTracker>,
}

impl Watcher {
    pub fn start(
        client: Client,
        talos: talos::Client,
        prometheus: Option<Prometheus>,
        peers: PeerSettings,
        evaluator: Evaluator,
        external: ExternalState,
    ) -> Self {
        let changed = Arc::new(Notify::new());
        let (subscribers, reads) = (NodeSubscribers::default(), watch::Sender::default());
        let documents = DOCUMENT_KINDS.map(|(kind, plural)| {
            let shape = move |object| Some(Arc::new(Stored::new(kind, &object)));
            (kind, Cache::start(Watched::Known(client.ours(plural)), wake(&changed), shape))
        });
        let [static_pods @ .., proxy] = COMPONENTS;
        let components = [&static_pods[..], &[proxy]].map(|names| {
            let pods = Watched::Known(component_pods(&client, names));
            Cache::start(pods, wake(&changed), |pod| ComponentPod::from_pod(&pod))
        });
        Self {
            documents: documents.into(),
            runs: Cache::start(Watched::Known(run_names(&client)), wake(&changed), |run| {
                // Without its generation, so that the leader's own writes do not wake it.
                let subject = Subject { generation: 0, ..Stored::new(RUN, &run).subject };
                Some((Run::number_of(&subject.name)?, subject))
            }),
            nodes: Cache::start(
                Watched::Known(client.nodes()),
                node_listener(changed.clone(), subscribers.clone(), reads.subscribe()),
                |node| Some(Arc::new(CachedNode::new(node))),
            ),
            reads,
            components,
            compiled: Arc::default(),
            removed_apis: Mutex::default(),
            recent_nodes: Arc::default(),
            peers: PeerTracker::new(peers, client.clone(), changed.clone()),
            machines: Machines::new(talos, changed.clone(), external.observing),
            external: Arc::new(ExternalTracker::new(external, changed.clone(), client.clone())),
            client,
            prometheus,
            evaluator,
            changed,
            subscribers,
        }
    }

    /// Asks Talos about the Nodes that have changed. A view does so only while there is an upgrade or an audit.
    pub async fn follow_machines(&self) {
        self.machines.set_nodes(&self.nodes.read().await.0);
        self.machines.follow_nodes().await;
    }

    async fn stored(&self) -> (Vec<Arc<Stored>>, Result<(), WatchError>) {
        let (lists, health): (Vec<_>, Vec<_>) =
            join_all(self.documents.values().map(Cache::read)).await.into_iter().unzip();
        (lists.concat(), health.into_iter().collect())
    }

    /// For the review of a document that is not stored yet, and so may read any part of a Node. In a large cluster the
    /// Node objects are absent.
    pub async fn view_for_review(&self) -> View {
        self.view_with(|nodes, _| {
            let small = nodes.len() <= MOST_NODES_WITH_OBJECTS_IN_A_REVIEW;
            small.then(|| nodes.iter().map(|node| Arc::new(node.whole())).collect())
        })
        .await
    }

    /// `objects` gives one for each Node.
    async fn view_with(&self, objects: fn(&[Arc<CachedNode>], &Arc<NodeReads>) -> Option<Objects>) -> View {
        // This may take as long as a dead node does, so everything is read after it.
        if self
            .stored()
            .await
            .0
            .iter()
            .any(|stored| stored.subject.is_upgrade() || stored.spec["audits"][0].is_object())
        {
            self.follow_machines().await;
        }
        let (stored, documents_health, compiled) = self.compile().await;
        let peers = OptionFuture::from(compiled.program.as_deref().ok().map(|it| self.peers.latest(it))).await;
        let (runs, runs_health) = self.runs.read().await;
        let seen_at = self.nodes.seen_at();
        let (nodes, nodes_health) = self.nodes.read().await;
        let (static_pods, static_health) = self.components[0].read().await;
        let (proxies, proxy_health) = self.components[1].read().await;
        let components = static_health.and(proxy_health).map(|()| [static_pods, proxies].concat());
        let objects = objects(&nodes, &compiled.reads);
        let observations = compiled.observations(SeenNodes { objects: objects.as_deref(), seen_at }).await;
        let mut facts = self.machines.read(|talos| {
            let observed = Observed {
                components: components.as_deref().map_err(|error| error as _),
                machines: Some(&talos.machines),
                etcd: Some(&talos.etcd),
                drain_blockers: &BTreeMap::new(),
            };
            let complete = |(index, node): (usize, &Arc<CachedNode>)| {
                let object = objects.as_ref().map(|objects| &objects[index]);
                node.completed(object, talos.machines.get(&node.facts.name), |node| observed.complete(node))
            };
            assemble_completed(nodes.iter().enumerate().map(complete).collect(), &observed)
        });
        record_observations(&mut facts, observations);
        facts.peers = peers.unwrap_or_default();
        let watches =
            self.documents.values().map(Cache::missing_grant).chain(self.components.iter().map(Cache::missing_grant));
        let watches = watches.chain([self.runs.missing_grant(), self.nodes.missing_grant()]).flatten();
        let mut missing_grants: BTreeSet<_> = watches.chain(compiled.missing_grants()).collect();
        if let Some(program) = compiled.program.as_ref().ok().filter(|program| !program.upgrades.is_empty()) {
            let needed = is_minor_to_come(program, &facts);
            let apis = self.removed_apis(needed).await;
            if let (true, Err(error @ MetricsError::Forbidden(_))) = (needed, &apis) {
                missing_grants.insert(error.to_string());
            }
            add_removed_apis(&mut facts, &apis.into());
        }
        let latest_run = runs.iter().max_by_key(|(number, _)| number).map(|(_, run)| run);
        View {
            subjects: stored.iter().map(|stored| &stored.subject).chain(latest_run).cloned().collect(),
            program: compiled.program.clone(),
            facts,
            ready_since: nodes.iter().filter_map(|node| Some((node.facts.name.clone(), node.ready_since?))).collect(),
            runs: runs.iter().map(|(number, _)| *number).collect(),
            blind: documents_health.and(runs_health).and(nodes_health).err().map(|error| error.to_string()),
            no_credential: self.machines.credential_problem(),
            external: ExternalState { missing_grants: missing_grants.into_iter().collect(), ..self.external.current() },
        }
    }

    /// The documents are read under the lock, so that older ones never replace newer ones.
    async fn compile(&self) -> (Vec<Arc<Stored>>, Result<(), WatchError>, Arc<CompiledDocuments>) {
        let mut latest = self.compiled.clone().lock_owned().await;
        let (stored, health) = self.stored().await;
        if let Some(current) = latest.clone().filter(|latest| latest.digest == documents::digest(&stored)) {
            return (stored, health, current);
        }
        // The work takes the lock along, so that it is not lost when a review runs out of time.
        let (client, changed, reads) = (self.client.clone(), self.changed.clone(), self.reads.clone());
        let prometheus = self.prometheus.clone();
        let work = move || {
            let compiled =
                Arc::new(CompiledDocuments::new(&stored, latest.as_deref(), &client, prometheus.as_ref(), &changed));
            reads.send_replace(compiled.reads.clone());
            (stored, health, latest.insert(compiled).clone())
        };
        self.evaluator.run("compiling the documents", work).await
    }

    /// They are in the API server's metrics, which are megabytes. So they are seldom read, unless a minor is to come.
    async fn removed_apis(&self, minor_to_come: bool) -> RemovedApis {
        let mut latest = self.removed_apis.lock().await;
        let current = latest.take().filter(|(asked, apis)| {
            asked.elapsed() < if minor_to_come || apis.is_err() { METRICS_PERIOD } else { IDLE_METRICS_PERIOD }
        });
        let current = match current {
            Some(current) => current,
            None => (Instant::now(), find_removed_apis(&self.client).await),
        };
        latest.insert(current).1.clone()
    }

    async fn refresh_nodes(&self, names: &BTreeSet<String>, extent: Extent) -> Result<(), RefreshError> {
        let (cached, health) = self.nodes.read().await;
        health?;
        // One by one, since to list them by their label the API server may read every Node from etcd.
        let control_planes = cached.iter().filter(|node| extent.control_planes && node.facts.is_control_plane());
        let control_planes = control_planes.map(|node| &node.facts.name);
        let asked: BTreeSet<_> = names.iter().chain(control_planes).collect();
        let reads = asked.into_iter().map(|name| async move {
            if let Some(revision) = self.recent_nodes.revision(name) {
                return self.nodes.catch_up(name, Some(&revision)).await;
            }
            let node = self.client.nodes().find(name).await;
            let node = node.map_err(|error| RefreshError::Node { node: name.to_owned(), error: error.into() })?;
            self.nodes.catch_up(name, node.as_ref().map(revision_of)).await
        });
        try_join_all(reads).await?;
        self.machines.set_nodes(&self.nodes.read().await.0);
        self.machines.refresh(names, extent).await;
        Ok(())
    }

    async fn extent(&self, refresh: &Refresh) -> Extent {
        let compiled = self.compile().await.2;
        let is_control_plane = |name: &str| self.nodes.get(name).is_none_or(|node| node.facts.is_control_plane());
        refresh.extent(compiled.program.as_deref().ok(), is_control_plane)
    }

    async fn read_afresh(&self, nodes: &BTreeSet<String>, extent: Extent) -> Result<(), RefreshError> {
        tokio::join!(self.refresh_nodes(nodes, extent), self.peers.refresh()).0?;
        // Last, because Talos and other clusters can be slow, and a suspension that comes meanwhile must count.
        let compiled = self.compiled.lock().await.clone();
        let documents = self.documents.iter().filter(|(kind, _)| extent.reads_documents(kind));
        let lists = async {
            tokio::try_join!(
                try_join_all(documents.map(|(_, cache)| cache.refresh())),
                try_join_all(extent.runs.then(|| self.runs.refresh())),
                try_join_all(self.components.iter().filter(|_| extent.components).map(Cache::refresh_if_small)),
                try_join_all(compiled.iter().map(|compiled| compiled.refresh())),
            )
        };
        tokio::join!(lists, self.external.ask_tuppr()).0?;
        Ok(())
    }
}

#[tonic::async_trait]
impl Observer for Watcher {
    async fn view(&self) -> View {
        self.view_with(|nodes, reads| Some(nodes.iter().map(|node| node.excerpt(reads)).collect())).await
    }

    async fn refresh(&self, refresh: &Refresh) -> Result<(), RefreshError> {
        let mut extent = self.extent(refresh).await;
        loop {
            self.read_afresh(&refresh.nodes, extent).await?;
            // What was read may call for more: a new rule, or a node's new role.
            if std::mem::replace(&mut extent, self.extent(refresh).await) == extent {
                return Ok(());
            }
        }
    }

    fn set_in_flight(&self, nodes: BTreeSet<String>) {
        self.machines.set_in_flight(nodes);
    }

    async fn changed(&self) {
        self.changed.notified().await;
    }

    fn follow(&self, node: &str) -> Arc<Notify> {
        let subscriber = Arc::new(Notify::new());
        self.subscribers.send_modify(|subscribers| {
            subscribers.retain(|_, subscriber| subscriber.strong_count() > 0);
            subscribers.insert(node.to_owned(), Arc::downgrade(&subscriber));
        });
        subscriber
    }

    fn now(&self) -> Time {
        Utc::now().trunc_subsecs(3)
    }
}

fn is_minor_to_come(program: &Program, facts: &ClusterFacts) -> bool {
    program.upgrades.iter().filter(|upgrade| !upgrade.is_talos()).any(|upgrade| {
        let mut running = facts.nodes.iter().filter_map(|node| node.api_server.known());
        running.any(|version| version.line() < upgrade.target.line())
    })
}

fn wake<T>(changed: &Arc<Notify>) -> impl Fn(CacheChange<'_, T>) + use<T> {
    let changed = changed.clone();
    move |_| changed.notify_one()
}

/// Wakes the step on a Node at any change to it, and the leader at one that could change a decision.
fn node_listener(
    changed: Arc<Notify>,
    subscribers: NodeSubscribers,
    reads: watch::Receiver<Arc<NodeReads>>,
) -> impl Fn(CacheChange<'_, Arc<CachedNode>>) {
    move |change| {
        let (name, matters) = match change {
            CacheChange::Edited(name, [before, after]) => (Some(name), !after.decides_like(before, &reads.borrow())),
            CacheChange::CameOrWent(name) => (Some(name), true),
            CacheChange::Any => (None, true),
        };
        let subscribers = subscribers.borrow();
        let concerned = subscribers.iter().filter(|(node, _)| name.is_none_or(|name| name == *node));
        concerned.filter_map(|(_, subscriber)| subscriber.upgrade()).for_each(|subscriber| subscriber.notify_one());
        if matters {
            changed.notify_one();
        }
    }
}
