//! What Talos has said about each machine and about etcd.
//!
//! A machine is asked again when its Node shows a change, when a decision depends on it, and now and then. So a step
//! costs the same number of calls in any size of cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use futures::{FutureExt, StreamExt, stream};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep};

use super::node::CachedNode;
use crate::api::time::format_time;
use crate::collect::{EtcdFacts, MachineFacts, TalosTarget, distrust_shared_addresses, observe_etcd, observe_machine};
use crate::controller::model::refresh::Extent;
use crate::policy::hash;
use crate::talos;

const AT_ONCE: usize = 128;
const TICK: Duration = Duration::from_millis(500);
const PERIOD: Duration = Duration::from_secs(60);
/// In a large cluster the period is this for each node.
const PERIOD_PER_NODE: Duration = Duration::from_millis(120);
const ETCD_PERIOD: Duration = Duration::from_secs(15);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// With the webhook off, a standby or a leader with no upgrade asks for no facts, and after this long makes no call.
const INTEREST: Duration = Duration::from_secs(150);

pub struct Machines {
    client: talos::Client,
    changed: Arc<Notify>,
    state: watch::Sender<MachinesState>,
    /// The leader, the webhook and the steps would each ask about the same changes: at the start, every machine.
    following: Mutex<()>,
    /// Reading is all that the credential must allow.
    observing: bool,
}

#[derive(Default)]
pub struct MachinesState {
    pub machines: BTreeMap<String, Arc<MachineFacts>>,
    pub etcd: EtcdFacts,
    /// Each Node, with a fingerprint of what it says of its machine.
    nodes: BTreeMap<String, (TalosTarget, String)>,
    /// What those were made from.
    cached: Vec<Arc<CachedNode>>,
    asked: BTreeMap<String, Asked>,
    etcd_asked: Option<Asked>,
    in_flight: BTreeSet<String>,
    wanted_at: Option<Instant>,
}

struct Asked {
    /// What the Nodes said then.
    fingerprint: String,
    at: Instant,
    again: Instant,
    failures: u32,
}

impl Asked {
    fn new(before: Option<&Self>, fingerprint: String, at: Instant, answered: bool, period: Duration) -> Self {
        let failures = if answered { 0 } else { before.map_or(0, |before| before.failures) + 1 };
        let wait =
            if answered { period } else { LONGEST_BACKOFF.min(TICK.mul_f64(1.5f64.powi(failures.min(20) as i32))) };
        Self {
            fingerprint,
            at,
            again: Instant::now() + wait.min(period).mul_f64(0.5 + fastrand::f64() / 2.0),
            failures,
        }
    }
}

fn fingerprint(node: &CachedNode, target: &TalosTarget) -> String {
    let address = target.address.clone().unwrap_or_else(|error| error.to_string());
    format!("{} {} {address}", node.fingerprint, target.control_plane)
}

impl MachinesState {
    /// Whether any Node has come or gone, or has another address or role.
    fn set_nodes(&mut self, nodes: &[Arc<CachedNode>]) -> bool {
        let before = std::mem::replace(&mut self.cached, nodes.to_vec());
        let changed: Vec<_> = before.iter().zip(nodes).filter(|(old, new)| !Arc::ptr_eq(old, new)).collect();
        if before.len() == nodes.len() && changed.iter().all(|(old, new)| old.target == new.target) {
            for (_, node) in changed {
                self.nodes.entry(node.target.name.clone()).and_modify(|it| it.1 = fingerprint(node, &it.0));
            }
            return false;
        }
        let targets = distrust_shared_addresses(nodes.iter().map(|node| node.target.clone()).collect());
        let entry = |(target, node): (TalosTarget, &Arc<CachedNode>)| {
            let fingerprint = fingerprint(node, &target);
            (target.name.clone(), (target, fingerprint))
        };
        self.nodes = targets.into_iter().zip(nodes).map(entry).collect();
        self.machines.retain(|name, _| self.nodes.contains_key(name));
        self.asked.retain(|name, _| self.nodes.contains_key(name));
        true
    }

    fn control_planes(&self) -> impl Iterator<Item = &(TalosTarget, String)> {
        self.nodes.values().filter(|(target, _)| target.control_plane)
    }

    /// A control plane in flight is expected to change.
    fn etcd_fingerprint(&self) -> String {
        let fingerprint = |(target, fingerprint): &(TalosTarget, String)| {
            (!self.in_flight.contains(&target.name)).then(|| fingerprint.clone())
        };
        hash(&self.control_planes().map(fingerprint).collect::<Vec<_>>())
    }

    fn select(&self, due: impl Fn(&str, Option<&Asked>) -> bool) -> BTreeSet<String> {
        // Both are in the order of the names.
        let mut asked = self.asked.iter().peekable();
        let due = self.nodes.iter().filter(|(name, (_, fingerprint))| {
            while asked.next_if(|(other, _)| other < name).is_some() {}
            due(fingerprint, asked.next_if(|(other, _)| other == name).map(|(_, asked)| asked))
        });
        due.map(|(name, _)| name).filter(|name| !self.in_flight.contains(*name)).cloned().collect()
    }

    fn is_wanted(&self) -> bool {
        self.wanted_at.is_some_and(|wanted| wanted.elapsed() < INTEREST)
    }
}

impl Machines {
    pub fn new(client: talos::Client, changed: Arc<Notify>, observing: bool) -> Self {
        Self { client, changed, state: watch::Sender::default(), following: Mutex::default(), observing }
    }

    pub fn read<T>(&self, read: impl FnOnce(&MachinesState) -> T) -> T {
        read(&self.state.borrow())
    }

    pub fn credential_problem(&self) -> Option<String> {
        match self.client.identity() {
            Err(error) => Some(error.to_string()),
            Ok(identity) if identity.expires <= chrono::Utc::now() => {
                Some(format!("its certificate expired at {}", format_time(identity.expires)))
            }
            Ok(identity) if !self.observing && !identity.is_admin() => {
                Some("its certificate lacks the role os:admin".to_owned())
            }
            Ok(_) => None,
        }
    }

    pub fn set_in_flight(&self, nodes: BTreeSet<String>) {
        self.state.send_modify(|state| state.in_flight = nodes);
        self.update_endpoints();
    }

    pub fn set_nodes(&self, nodes: &[Arc<CachedNode>]) {
        let mut has_moved = false;
        self.state.send_modify(|state| has_moved = state.set_nodes(nodes));
        if has_moved {
            self.update_endpoints();
        }
    }

    /// Calls go through the control planes' own addresses, and last through one that is in flight.
    fn update_endpoints(&self) {
        let state = self.state.borrow();
        let reachable =
            state.control_planes().filter_map(|(target, _)| Some((&target.name, target.address.as_ref().ok()?)));
        let (all, busy): (Vec<_>, Vec<_>) =
            reachable.map(|(name, address)| (address, state.in_flight.contains(name).then_some(address))).unzip();
        self.client.use_control_planes(all);
        self.client.avoid(busy.into_iter().flatten());
    }

    /// Asks about whatever the Nodes show to have changed.
    pub async fn follow_nodes(&self) {
        let _turn = self.following.lock().await;
        self.state.send_modify(|state| {
            // What was heard before a long pause is not worth keeping.
            if state.wanted_at.is_some() && !state.is_wanted() {
                (state.asked, state.etcd_asked) = Default::default();
            }
            state.wanted_at = Some(Instant::now());
        });
        let (changed, etcd) = self.read(|state| {
            let etcd = state.etcd_asked.as_ref().is_none_or(|asked| asked.fingerprint != state.etcd_fingerprint());
            (state.select(|fingerprint, asked| asked.is_none_or(|asked| asked.fingerprint != fingerprint)), etcd)
        });
        tokio::join!(self.ask(&changed), OptionFuture::from(etcd.then(|| self.ask_etcd())));
        // The time that this round took must not count as a pause, or in a large cluster every view would start over.
        self.state.send_modify(|state| state.wanted_at = Some(Instant::now()));
    }

    /// A machine that has given no answer yet is asked in any case.
    pub async fn refresh(&self, nodes: &BTreeSet<String>, extent: Extent) {
        let has_answered = |name: &String| self.read(|state| state.asked.get(name).is_some_and(|it| it.failures == 0));
        let nodes = nodes.iter().filter(|name| extent.machines || !has_answered(name)).cloned().collect();
        tokio::join!(self.ask(&nodes), OptionFuture::from(extent.control_planes.then(|| self.ask_etcd())));
    }

    /// Asks again on a timer. It runs beside the decisions, so that a dead node delays none.
    pub async fn keep_current(&self) {
        let is_due = |asked: Option<&Asked>| asked.is_some_and(|asked| asked.again <= Instant::now());
        let machines = async {
            loop {
                sleep(TICK).await;
                let due = self.read(|state| state.is_wanted().then(|| state.select(|_, asked| is_due(asked))));
                self.ask(&due.unwrap_or_default()).await;
            }
        };
        let etcd = async {
            loop {
                sleep(TICK).await;
                if self.read(|state| state.is_wanted() && is_due(state.etcd_asked.as_ref())) {
                    self.ask_etcd().await;
                }
            }
        };
        let credential = async {
            let mut problem = self.credential_problem();
            loop {
                sleep(TICK * 2).await;
                if std::mem::replace(&mut problem, self.credential_problem()) != problem {
                    self.state.send_modify(|state| {
                        state.asked.clear();
                        state.etcd_asked = None;
                    });
                    self.changed.notify_one();
                }
            }
        };
        tokio::join!(machines, etcd, credential);
    }

    async fn ask(&self, names: &BTreeSet<String>) {
        let nodes: Vec<_> = self.read(|state| names.iter().filter_map(|name| state.nodes.get(name).cloned()).collect());
        stream::iter(nodes)
            .for_each_concurrent(AT_ONCE, |(target, fingerprint)| self.ask_one(target, fingerprint).boxed())
            .await;
    }

    async fn ask_one(&self, target: TalosTarget, fingerprint: String) {
        let at = Instant::now();
        let machine = Arc::new(observe_machine(&self.client, &target).await);
        let texts = [&machine.install_image, &machine.schematic, &machine.platform];
        let answered = texts.iter().all(|fact| !matches!(fact, crate::api::Fact::Unknown(_)))
            && !matches!(machine.secure_boot, crate::api::Fact::Unknown(_));
        self.state.send_modify(|state| {
            let before = state.asked.get(&target.name);
            if before.is_some_and(|before| before.at > at) {
                return;
            }
            let period = PERIOD.max(PERIOD_PER_NODE * state.nodes.len() as u32);
            state.asked.insert(target.name.clone(), Asked::new(before, fingerprint, at, answered, period));
            if state.machines.insert(target.name, machine.clone()) != Some(machine) {
                self.changed.notify_one();
            }
        });
    }

    async fn ask_etcd(&self) {
        let at = Instant::now();
        let (targets, fingerprint): (Vec<_>, _) = self.read(|state| {
            (state.control_planes().map(|(target, _)| target.clone()).collect(), state.etcd_fingerprint())
        });
        let etcd = observe_etcd(&self.client, &targets).await;
        let sound = etcd.values().all(|member| {
            member.known().is_some_and(|it| it.healthy.known() == Some(&true) && !it.learner && it.alarms.is_empty())
        });
        self.state.send_modify(|state| {
            if state.etcd_asked.as_ref().is_some_and(|before| before.at > at) {
                return;
            }
            state.etcd_asked = Some(Asked::new(state.etcd_asked.as_ref(), fingerprint, at, sound, ETCD_PERIOD));
            if std::mem::replace(&mut state.etcd, etcd) != state.etcd {
                self.changed.notify_one();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde_json::json;

    use super::*;

    /// The clock is virtual, and moves only while a call waits for the endpoint, which never answers.
    #[tokio::test(start_paused = true)]
    async fn a_slow_round_is_kept_and_one_from_before_a_pause_is_not() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap();
        let [crt, key] = [certificate.pem(), key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
        let context = json!({"endpoints": [silent.local_addr().unwrap()], "ca": crt, "crt": crt, "key": key});
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, json!({"context": "a", "contexts": {"a": context}}).to_string()).unwrap();
        let config = talos::Talosconfig { path: file.path().into(), context: None };
        let client = talos::Client::new(config, talos::Limits { connect: INTEREST * 2, ..Default::default() });
        let machines = Machines::new(client, Arc::default(), false);
        let status = json!({"addresses": [{"type": "InternalIP", "address": "127.0.0.2"}]});
        machines.set_nodes(&[Arc::new(CachedNode::new(json!({"metadata": {"name": "a"}, "status": status})))]);
        let asks = async || {
            let began = Instant::now();
            machines.follow_nodes().await;
            began.elapsed() > INTEREST
        };
        assert!(asks().await);
        assert!(!asks().await);
        sleep(INTEREST).await;
        assert!(asks().await);
    }
}
