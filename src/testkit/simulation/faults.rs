//! The faults, and those of them that strike at a time and not at a request.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::edits;
use super::replica::{Replica, Troubles};
use super::wishes::random::{one_in, pick};
use super::world::{State, World};
use crate::api::Version;
use crate::execute::Component;
use crate::testkit::memory::{Cluster, Node};

/// No fault begins after this.
const STORM: Duration = Duration::from_secs(1200);
/// A watch that has been silent for so long is given up.
const LONGEST_STALL: u64 = 30;

macro_rules! faults {
    ($($(#[$note:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Fault {
            $($(#[$note])* $name,)*
        }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

faults! {
    CrashBeforeRequest,
    CrashAfterRequest,
    LostRequest,
    LostReply,
    /// The caller gets an error, and the request arrives after that.
    LateRequest,
    /// The process stands still, and wakes believing that it leads.
    Pause,
    Crash,
    Shutdown,
    /// Somebody empties the Lease, so a standby takes it while the holder still acts.
    TwoLeaders,
    CutOff,
    StaleWatch,
    ApiOutage,
    CredentialExpires,
    NodeCertificateExpires,
    /// Until a person turns it on.
    DeadNode,
    PowerCut,
    FlappingNode,
    SickEtcd,
    RollbackOnBoot,
    NoBoot,
    FailingInstaller,
    FailingRegistry,
    DroppedRequest,
    /// A PodDisruptionBudget allows nothing, for up to three hours.
    BlockedDrain,
    SlowPods,
    /// One is bound to a node that is cordoned already.
    LatePod,
    /// A pod that the policy may protect is bound to a node, cordoned or not, and ends by itself.
    LongJob,
    /// The replacements of evicted pods tolerate the cordon, and come back.
    TolerantPods,
    /// Somebody else cordons a node.
    Cordon,
    /// Somebody lifts our cordon.
    Uncordon,
    /// A node gets the label that a rule may look for.
    HoldLabel,
    /// A node's annotation chooses another installer.
    NewImage,
    SickStorage,
    /// The error rate that a stage's `require` reads.
    HighErrors,
    PrometheusOutage,
    CrashLoop,
    NodeJoins,
    NodeLeaves,
    ControlPlaneJoins,
    ControlPlaneLeaves,
    NewTarget,
    /// An older target, with the waiver that allows it.
    Rollback,
    /// Another schematic, or none.
    NewSchematic,
    /// Another time for a rolling reboot, or none.
    NewReboot,
    /// `drainOnce` is turned on or off.
    NewDrainOnce,
    NewSelectors,
    NewSettings,
    Suspension,
    ApprovalRevoked,
    Deletion,
    /// A finalizer keeps the upgrade, with a `deletionTimestamp`.
    SlowDeletion,
    NewPolicy,
    BrokenPolicy,
    PolicyDeletion,
    NewRule,
    NewFreeze,
    NewWindow,
    NewBudget,
    NewLimit,
    NewProtection,
    NewStage,
    NewSoak,
    NewWaiver,
}

impl State {
    pub fn spend(&mut self, fault: Fault, victim: &str) {
        self.faults_left -= 1;
        self.count(&format!("fault: {fault:?}"));
        self.tell(|| format!("FAULT {fault:?} {victim}"));
    }

    /// Of a fault, in seconds: shorter than the Lease, longer than a check is good for, or past every timeout.
    pub fn length(&mut self) -> u64 {
        let lengths = self.random.choice([1..10, 1..10, 10..60, 10..60, 10..60, 60..200, 200..500]).unwrap();
        self.random.u64(lengths).min(self.longest_fault)
    }

    fn pick(&mut self, fits: impl Fn(&Node) -> bool) -> Option<String> {
        let nodes: Vec<_> = self.cluster.nodes.values().filter(|node| fits(node)).collect();
        // Those that are being upgraded count twice.
        let busy = nodes.iter().filter(|node| node.state.labelled);
        self.random.choice(nodes.iter().chain(busy).collect::<Vec<_>>()).map(|node| node.state.name.clone())
    }

    fn join(&mut self, role: &str, talos: &Version, kubernetes: &Version) -> String {
        let name = format!("{role}-{}", 30 - self.faults_left);
        let mut node = Node::new(&name, talos, kubernetes);
        node.booted = Some(Instant::now());
        self.cluster.nodes.insert(name.clone(), node);
        self.cluster.publish(&name);
        name
    }

    fn leave(&mut self, name: &str) {
        self.cluster.nodes.remove(name);
        self.cluster.publish(name);
        if self.cluster.etcd_leader == name {
            let heir = self.cluster.control_planes().next().unwrap().state.name.clone();
            self.cluster.etcd_leader = heir;
        }
    }

    fn leader(&self) -> Option<Replica> {
        let holder = self.lease.as_ref()?.0.holder.as_ref()?;
        self.replicas.iter().find(|replica| replica.identity == *holder).cloned()
    }
}

/// Most faults come just after the controller has done something, and the rest at any time.
pub async fn storm(world: World) {
    while world.age() < STORM && world.state().faults_left > 0 {
        let patience = Duration::from_millis(world.state().random.u64(..60_000));
        timeout(patience, world.delicate.notified()).await.ok();
        let (strikes, delay) = {
            let random = &mut world.state().random;
            (random.u8(..5) < 2, random.choice([30, 500, 5000, 15_000]).map(|most| random.u64(..most)).unwrap())
        };
        if strikes {
            sleep(Duration::from_millis(delay)).await;
            world.event(|state| {
                let fault = state.random.choice(&world.scenario.faults).filter(|_| state.faults_left > 0);
                if let Some((fault, victim)) = fault.and_then(|&fault| Some((fault, strike(&world, state, fault)?))) {
                    state.spend(fault, &victim);
                }
            });
        }
    }
    world.state().faults_left = 0;
}

/// Says whom it struck, or None if it found nobody.
fn strike(world: &World, state: &mut State, fault: Fault) -> Option<String> {
    let seconds = match fault {
        Fault::BlockedDrain if one_in(&mut state.random, 25) => {
            state.random.u64(1000..3 * 3600).min(state.longest_fault)
        }
        _ => state.length(),
    };
    let lasting = |whom: &str| Some(format!("{whom} for {seconds}s"));
    let trouble = |state: &mut State, which: fn(&mut Troubles) -> &mut Option<Instant>, seconds| {
        let leader = state.leader()?;
        *which(&mut leader.troubles()) = Some(Instant::now() + Duration::from_secs(seconds));
        if fault != Fault::CutOff {
            state.auditor.sees_nothing_for(Duration::from_secs(seconds));
        }
        world.heal(state, seconds, State::wake_watchers);
        Some(format!("{} for {seconds}s", leader.identity))
    };
    let switch = |state: &mut State, set: fn(&mut Cluster, bool)| {
        set(&mut state.cluster, true);
        world.heal(state, seconds, move |state| set(&mut state.cluster, false));
        lasting("everywhere")
    };
    let afflict = |state: &mut State, fits: fn(&Node) -> bool, set: fn(&mut Cluster, &str, bool)| {
        let name = state.pick(fits)?;
        set(&mut state.cluster, &name, true);
        let victim = lasting(&name);
        world.heal(state, seconds, move |state| {
            if state.cluster.nodes.contains_key(&name) {
                set(&mut state.cluster, &name, false);
                state.tell(|| format!("{name} is over its {fault:?}"));
            }
        });
        victim
    };
    match fault {
        Fault::CrashBeforeRequest
        | Fault::CrashAfterRequest
        | Fault::LostRequest
        | Fault::LostReply
        | Fault::LateRequest => None,
        Fault::Pause => trouble(state, |it| &mut it.paused, seconds),
        Fault::CutOff => trouble(state, |it| &mut it.cut_off, seconds),
        Fault::StaleWatch if super::replica::lasts(state.leader()?.troubles().stale) => None,
        Fault::StaleWatch => trouble(state, |it| &mut it.stale, seconds.min(LONGEST_STALL)),
        Fault::Crash => state.leader().inspect(|leader| leader.kill()).map(|leader| leader.identity.clone()),
        Fault::Shutdown => state.leader().inspect(|leader| leader.stop.cancel()).map(|leader| leader.identity.clone()),
        Fault::TwoLeaders => {
            let (leader, revision) = (state.leader().filter(|_| state.replicas.len() > 1)?, state.next_revision());
            let (lease, stored) = state.lease.as_mut()?;
            (lease.holder, *stored) = (None, revision);
            Some(leader.identity.clone())
        }
        Fault::ApiOutage => {
            state.api_outage = true;
            world.heal(state, seconds, |state| state.api_outage = false);
            lasting("everywhere")
        }
        Fault::CredentialExpires => {
            state.credential_expired = true;
            state.wake_watchers();
            world.heal(state, seconds, |state| state.credential_expired = false);
            lasting("everywhere")
        }
        Fault::NodeCertificateExpires => {
            afflict(state, |_| true, |it, name, on| it.nodes.get_mut(name).unwrap().certificate_expired = on)
        }
        Fault::DeadNode => state.pick(|_| true).inspect(|name| state.cluster.cut_power(name)),
        Fault::PowerCut => {
            afflict(state, |_| true, |it, name, on| if on { it.cut_power(name) } else { it.revive(name) })
        }
        Fault::FlappingNode => afflict(
            state,
            |node| node.state.ready,
            |it, name, on| it.set_ready(name, !on && it.nodes[name].stage == "running"),
        ),
        Fault::SickEtcd => afflict(
            state,
            |node| node.state.control_plane,
            |it, name, on| it.nodes.get_mut(name).unwrap().etcd_is_sick = on,
        ),
        Fault::RollbackOnBoot => switch(state, |it, on| it.rolls_back = on),
        Fault::NoBoot => switch(state, |it, on| it.never_returns = on),
        Fault::FailingInstaller => switch(state, |it, on| it.installers_fail = on),
        Fault::FailingRegistry => switch(state, |it, on| it.pulls_fail = on),
        Fault::DroppedRequest => switch(state, |it, on| it.drops_requests = on.into()),
        Fault::BlockedDrain => switch(state, |it, on| it.protected = on.then_some("db")),
        Fault::CrashLoop => {
            state.cluster.crashing =
                state.random.choice([Component::ApiServer, Component::Scheduler, Component::Kubelet]);
            state.cluster.crashing.map(|component| component.name().to_owned())
        }
        Fault::SlowPods => {
            let usual = world.scenario.termination;
            state.cluster.termination = seconds;
            world.heal(state, seconds, move |state| state.cluster.termination = usual);
            lasting("everywhere")
        }
        Fault::TolerantPods => switch(state, |it, on| it.pods_come_back = on),
        Fault::LatePod => {
            let name = state.pick(|node| node.state.our_cordon && node.stage == "running")?;
            let owner = pick(&mut state.random, ["db", "web", "batch"]);
            state.cluster.bind(&name, owner);
            Some(format!("of {owner} on {name}"))
        }
        Fault::LongJob => afflict(state, |node| node.stage == "running" && !node.has_job(), Cluster::set_job),
        Fault::Cordon => afflict(state, |node| !node.state.cordoned, Cluster::set_cordon),
        Fault::Uncordon => {
            let name = state.pick(|node| node.state.our_cordon && node.state.cordoned)?;
            state.cluster.set_cordon(&name, false);
            Some(name)
        }
        Fault::HoldLabel => {
            let name = state.pick(|_| true)?;
            state.site.held.insert(name.clone());
            state.cluster.publish(&name);
            let victim = lasting(&name);
            world.heal(state, seconds, move |state| {
                state.site.held.remove(&name);
                state.cluster.publish(&name);
            });
            victim
        }
        Fault::NewImage => {
            let name = state.pick(|_| true)?;
            if !state.site.mirrored.remove(&name) {
                state.site.mirrored.insert(name.clone());
            }
            state.cluster.publish(&name);
            Some(name)
        }
        Fault::SickStorage => {
            let set = |state: &mut State, on| {
                state.site.storage_fails = on;
                state.cluster.revision += 1;
            };
            set(state, true);
            world.heal(state, seconds, move |state| set(state, false));
            lasting("everywhere")
        }
        Fault::HighErrors | Fault::PrometheusOutage => {
            let set = move |state: &mut State, on| {
                let site = &mut state.site;
                *(if fault == Fault::HighErrors { &mut site.errors_are_high } else { &mut site.prometheus_is_down }) =
                    on;
                state.cluster.revision += 1;
            };
            set(state, true);
            world.heal(state, seconds, move |state| set(state, false));
            lasting("everywhere")
        }
        Fault::NodeJoins => Some(state.join("w", &world.scenario.talos, &world.scenario.kubernetes)),
        Fault::ControlPlaneJoins => {
            // From the machine config of a node that may be behind, as far as the skew policy lets it.
            let newest =
                state.cluster.control_planes().map(|node| node.configured()[&Component::ApiServer].minor).max()?;
            let model = state.pick(|node| {
                node.running.get(&Component::ApiServer).unwrap_or(&node.running[&Component::Kubelet]).0.minor + 1
                    >= newest
            })?;
            let Node { talos, running, .. } = &state.cluster.nodes[&model];
            let kubernetes = &running.get(&Component::ApiServer).unwrap_or(&running[&Component::Kubelet]).0;
            Some(state.join("cp", &talos.clone(), &kubernetes.clone()))
        }
        Fault::NodeLeaves => state.pick(|node| !node.state.control_plane).inspect(|name| state.leave(name)),
        Fault::ControlPlaneLeaves if state.cluster.control_planes().count() == 1 => None,
        Fault::ControlPlaneLeaves => state.pick(|node| node.state.control_plane).inspect(|name| state.leave(name)),
        _ => edits::strike(world, state, fault, seconds).map(|()| String::new()),
    }
}
