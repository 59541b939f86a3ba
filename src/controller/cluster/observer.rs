//! Views of a real cluster, put together from the caches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use chrono::{SubsecRound, Utc};
use futures::future::{join_all, try_join_all};
use serde_json::Value;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::Instant;

use super::cache::{Cache, Listener};
use super::client::{Requests, text};
use super::machines::Machines;
use super::source::{Locator, Source};
use crate::api::kubernetes::{drop_volatile, is_control_plane, typed};
use crate::api::time::{Time, parse_time};
use crate::api::{ClusterFacts, Collected, Fact, Removal, Run, Selection};
use crate::collect::{Component, Kubernetes, Observed, add_removed_apis, assemble, find_removed_apis};
use crate::controller::documents::{self, KINDS, Stored};
use crate::controller::ports::{Mistake, Observer, View};
use crate::facts::{identity, selects};
use crate::policy::Program;
use crate::talos;

const METRICS_PERIOD: Duration = Duration::from_secs(30);
const IDLE_METRICS_PERIOD: Duration = Duration::from_secs(3600);

pub struct Watcher {
    requests: Requests,
    changed: Arc<Notify>,
    listener: Listener,
    followers: watch::Sender<BTreeMap<String, Weak<Notify>>>,
    /// By kind.
    pub(super) documents: BTreeMap<&'static str, Cache<Arc<Stored>>>,
    runs: Cache<u32>,
    nodes: Cache<Arc<Value>>,
    /// The control planes' static pods, and kube-proxy's. Only the first stay few in any cluster.
    components: [Cache<Component>; 2],
    compiled: Mutex<Option<Compiled>>,
    /// The APIs in use that a release removes, and when that was asked.
    removed_apis: Mutex<Option<(Instant, Fact<Vec<Removal>>)>>,
    pub machines: Machines,
}

#[derive(Clone)]
struct Compiled {
    digest: String,
    program: Result<Arc<Program>, Arc<[Mistake]>>,
    /// None for a selection of Nodes, which are cached already.
    selected: BTreeMap<Selection, Option<Arc<Cache<Arc<Value>>>>>,
}

impl Watcher {
    pub fn start(requests: Requests, talos: talos::Client, observing: bool) -> Self {
        let changed = Arc::new(Notify::new());
        let followers = watch::Sender::<BTreeMap<String, Weak<Notify>>>::default();
        let listener: Listener = {
            let changed = changed.clone();
            Arc::new(move |_| changed.notify_one())
        };
        let node_listener: Listener = {
            let (changed, followers) = (changed.clone(), followers.clone());
            Arc::new(move |name| {
                let followers = followers.borrow();
                let concerned = followers.iter().filter(|(node, _)| name.is_none_or(|name| name == *node));
                concerned.filter_map(|(_, follower)| follower.upgrade()).for_each(|follower| follower.notify_one());
                changed.notify_one();
            })
        };
        let documents = KINDS.map(|(kind, plural)| {
            let shape = move |object| Some(Arc::new(Stored::new(kind, &object)));
            (kind, Cache::start(&requests, Locator::Known(Source::ours(plural)), &listener, shape))
        });
        let runs = Locator::Known(Source { metadata_only: true, ..Source::ours("upgraderuns") });
        let components = ["kube-apiserver,kube-controller-manager,kube-scheduler", "kube-proxy"].map(|names| {
            let (namespace, labels) = (Some("kube-system".to_owned()), Some(format!("k8s-app in ({names})")));
            let pods = Locator::Known(Source { namespace, labels, ..Source::new("v1", "pods") });
            Cache::start(&requests, pods, &listener, |pod| Component::from_pod(&pod))
        });
        Self {
            documents: documents.into(),
            runs: Cache::start(&requests, runs, &listener, |run| Run::number_of(text(&run["metadata"]["name"]))),
            nodes: Cache::start(
                &requests,
                Locator::Known(Source::new("v1", "nodes")),
                &node_listener,
                whole("v1", "Node"),
            ),
            components,
            compiled: Mutex::default(),
            removed_apis: Mutex::default(),
            machines: Machines::new(talos, changed.clone(), observing),
            requests,
            changed,
            listener,
            followers,
        }
    }

    /// Asks Talos about the Nodes that have changed. A view does so only while there is an upgrade.
    pub async fn follow_machines(&self) {
        self.machines.set_nodes(&self.nodes.read().await.0);
        self.machines.follow_nodes().await;
    }

    async fn stored(&self) -> (Vec<Arc<Stored>>, Result<(), String>) {
        let (lists, health): (Vec<_>, Vec<_>) =
            join_all(self.documents.values().map(Cache::read)).await.into_iter().unzip();
        (lists.concat(), health.into_iter().collect())
    }

    /// Starts and stops watches as the documents' selections change.
    async fn compile(&self, stored: &[Arc<Stored>]) -> Compiled {
        let digest = documents::digest(stored);
        let mut latest = self.compiled.lock().await;
        if let Some(latest) = latest.as_ref().filter(|latest| latest.digest == digest) {
            return latest.clone();
        }
        let program = documents::compile(stored);
        let mut running = latest.take().map(|latest| latest.selected).unwrap_or_default();
        let needed =
            program.iter().filter(|program| !program.upgrades.is_empty()).flat_map(|program| program.selections());
        let selected = needed.map(|selection| {
            let start = || {
                let (locator, shape) =
                    (Locator::Selected(selection.clone()), whole(&selection.api_version, &selection.kind));
                let nodes = (selection.api_version.as_str(), selection.kind.as_str()) == ("v1", "Node");
                (!nodes).then(|| Arc::new(Cache::start(&self.requests, locator, &self.listener, shape)))
            };
            (selection.clone(), running.remove(&selection).unwrap_or_else(start))
        });
        let selected = selected.collect();
        latest.insert(Compiled { digest, program, selected }).clone()
    }

    /// They are in the API server's metrics, which are megabytes. So they are seldom read, unless a minor is to come.
    async fn removed_apis(&self, program: &Program, facts: &ClusterFacts) -> Fact<Vec<Removal>> {
        let minor_to_come = program.upgrades.iter().filter(|upgrade| !upgrade.is_talos()).any(|upgrade| {
            let mut running = facts.nodes.iter().filter_map(|node| node.api_server.known());
            running.any(|version| version.line() < upgrade.target.line())
        });
        let mut latest = self.removed_apis.lock().await;
        let current = latest.take().filter(|(asked, apis)| {
            asked.elapsed() < if minor_to_come || apis.known().is_none() { METRICS_PERIOD } else { IDLE_METRICS_PERIOD }
        });
        let current = match current {
            Some(current) => current,
            None => (Instant::now(), find_removed_apis(&Kubernetes(self.requests.0.clone())).await),
        };
        latest.insert(current).1.clone()
    }

    async fn refresh_nodes(&self, names: &BTreeSet<String>) -> Result<(), String> {
        let (cached, health) = self.nodes.read().await;
        health?;
        let control_planes = cached.iter().filter(|node| is_control_plane(node)).map(|node| name(node));
        let asked: BTreeSet<_> = names.iter().map(String::as_str).chain(control_planes).collect();
        let reads = asked.into_iter().map(|name| async move {
            let node = self.requests.find(&format!("/api/v1/nodes/{name}")).await;
            self.nodes.catch_up(name, node.map_err(|error| format!("cannot read Node {name}: {error}"))?.as_ref()).await
        });
        try_join_all(reads).await?;
        self.machines.set_nodes(&self.nodes.read().await.0);
        self.machines.refresh(names).await;
        Ok(())
    }
}

#[tonic::async_trait]
impl Observer for Watcher {
    async fn view(&self) -> View {
        // This may take as long as a dead node does, so everything is read after it.
        if self.stored().await.0.iter().any(|stored| stored.subject.is_upgrade()) {
            self.follow_machines().await;
        }
        let (stored, documents_health) = self.stored().await;
        let compiled = self.compile(&stored).await;
        let (runs, runs_health) = self.runs.read().await;
        let (nodes, nodes_health) = self.nodes.read().await;
        let (static_pods, static_health) = self.components[0].read().await;
        let (proxies, proxy_health) = self.components[1].read().await;
        let components = static_health.and(proxy_health).map(|()| [static_pods, proxies].concat());
        let (resources, collected) = compiled.resources(&nodes).await;
        let mut facts = self.machines.read(|talos| {
            assemble(&Observed {
                nodes: &nodes,
                components: components.as_deref().map_err(String::as_str),
                machines: Some(&talos.machines),
                etcd: Some(&talos.etcd),
                drain_blockers: &BTreeMap::new(),
            })
        });
        if let Some(program) = compiled.program.as_ref().ok().filter(|program| !program.upgrades.is_empty()) {
            let apis = self.removed_apis(program, &facts).await;
            add_removed_apis(&mut facts, &apis);
        }
        View {
            subjects: stored.iter().map(|stored| stored.subject.clone()).collect(),
            program: compiled.program,
            facts: ClusterFacts { resources, collected: Some(collected), ..facts },
            ready_since: nodes.iter().filter_map(|node| Some((name(node).to_owned(), ready_since(node)?))).collect(),
            runs: runs.into_iter().collect(),
            blind: documents_health.and(runs_health).and(nodes_health).err(),
            no_credential: self.machines.credential_fault(),
            surroundings: Default::default(),
        }
    }

    async fn refresh(&self, nodes: &BTreeSet<String>) -> Result<(), String> {
        self.refresh_nodes(nodes).await?;
        // Last, because Talos can be slow, and a suspension that comes meanwhile must count.
        let selected =
            self.compiled.lock().await.as_ref().map(|compiled| compiled.selected.clone()).unwrap_or_default();
        tokio::try_join!(
            try_join_all(self.documents.values().map(Cache::refresh)),
            try_join_all(self.components.iter().map(Cache::refresh_if_small)),
            try_join_all(selected.values().flatten().map(|cache| cache.refresh_if_small())),
        )?;
        Ok(())
    }

    fn set_in_flight(&self, nodes: BTreeSet<String>) {
        self.machines.set_in_flight(nodes);
    }

    async fn changed(&self) {
        self.changed.notified().await;
    }

    fn follow(&self, node: &str) -> Arc<Notify> {
        let follower = Arc::new(Notify::new());
        self.followers.send_modify(|followers| {
            followers.retain(|_, follower| follower.strong_count() > 0);
            followers.insert(node.to_owned(), Arc::downgrade(&follower));
        });
        follower
    }

    fn now(&self) -> Time {
        Utc::now().trunc_subsecs(3)
    }
}

impl Compiled {
    async fn resources(&self, nodes: &[Arc<Value>]) -> (Vec<Arc<Value>>, Vec<Collected>) {
        let (mut objects, mut collected) = (Vec::new(), Vec::new());
        for (selection, cache) in &self.selected {
            let (found, health) = match cache {
                Some(cache) => cache.read().await,
                None => (nodes.iter().filter(|node| selects(selection, node)).cloned().collect(), Ok(())),
            };
            objects.extend(found.into_iter().filter(|_| health.is_ok()));
            let Selection { api_version, kind, namespace, name, label_selector } = selection.clone();
            collected.push(Collected { api_version, kind, namespace, name, label_selector, unknown: health.err() });
        }
        fn key(object: &Value) -> impl Ord {
            (text(&object["apiVersion"]), text(&object["kind"]), identity(object))
        }
        objects.sort_by(|a, b| key(a).cmp(&key(b)));
        objects.dedup_by(|a, b| key(a) == key(b));
        (objects, collected)
    }
}

/// An object as rules see it.
fn whole(api_version: &str, kind: &str) -> impl Fn(Value) -> Option<Arc<Value>> + use<> {
    let (api_version, kind) = (api_version.to_owned(), kind.to_owned());
    move |mut object| {
        drop_volatile(&mut object);
        Some(typed(object, &api_version, &kind))
    }
}

fn name(node: &Value) -> &str {
    text(&node["metadata"]["name"])
}

fn ready_since(node: &Value) -> Option<Time> {
    let ready =
        node["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == "Ready" && it["status"] == "True")?;
    parse_time(ready["lastTransitionTime"].as_str()?).ok()
}
