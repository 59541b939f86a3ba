//! The faults, and those of them that strike at a time and not at a request.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::replica::{Replica, Troubles};
use super::scenario::{self, RELEASES};
use super::world::{State, World};
use crate::execute::Component;
use crate::execute::memory::{Cluster, Node, v};

/// No fault begins after this.
const STORM: Duration = Duration::from_secs(900);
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
    BlockedDrain,
    CrashLoop,
    NodeJoins,
    NodeLeaves,
    NewTarget,
    NewPolicy,
    BrokenPolicy,
    Suspension,
    Deletion,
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
        self.random.u64(lengths)
    }

    fn pick(&mut self, fits: impl Fn(&Node) -> bool) -> Option<String> {
        let nodes: Vec<_> = self.cluster.nodes.values().filter(|node| fits(node)).collect();
        // Those that are being upgraded count twice.
        let busy = nodes.iter().filter(|node| node.state.labelled);
        self.random.choice(nodes.iter().chain(busy).collect::<Vec<_>>()).map(|node| node.state.name.clone())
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
    let seconds = state.length();
    let lasting = |whom: &str| Some(format!("{whom} for {seconds}s"));
    let trouble = |state: &mut State, which: fn(&mut Troubles) -> &mut Option<Instant>, seconds| {
        let leader = state.leader()?;
        *which(&mut leader.troubles()) = Some(Instant::now() + Duration::from_secs(seconds));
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
        Fault::NodeJoins => {
            let name = format!("w-{}", 30 - state.faults_left);
            let node = Node::new(&name, &world.scenario.talos, &world.scenario.kubernetes);
            state.cluster.nodes.insert(name.clone(), node);
            state.cluster.publish(&name);
            Some(name)
        }
        Fault::NodeLeaves => state.pick(|node| !node.state.control_plane).inspect(|name| {
            state.cluster.nodes.remove(name);
            state.cluster.publish(name);
        }),
        Fault::NewPolicy => {
            let now = state.now();
            let policy = scenario::policy(&mut state.random, now);
            state.edit(|wishes| wishes.policy = policy);
            Some(String::new())
        }
        Fault::BrokenPolicy => {
            state.edit(|wishes| wishes.policy.broken = true);
            Some(String::new())
        }
        Fault::NewTarget | Fault::Suspension | Fault::Deletion => edit_upgrade(world, state, fault, seconds),
    }
}

fn edit_upgrade(world: &World, state: &mut State, fault: Fault, seconds: u64) -> Option<String> {
    let present: Vec<_> = (0..2).filter_map(|kind| Some((kind, state.wishes.upgrades[kind].clone()?))).collect();
    let (kind, mut upgrade) = state.random.choice(present)?;
    match fault {
        Fault::Suspension => upgrade.suspended = true,
        Fault::NewTarget => {
            let at = RELEASES[kind].iter().position(|release| v(release) == upgrade.target)?;
            upgrade.target = v(RELEASES[kind].get(if state.random.bool() { at + 1 } else { at.checked_sub(1)? })?);
        }
        _ => {
            let again = scenario::upgrade(&mut state.random, upgrade.target.clone(), world.scenario.control_planes);
            world.heal(state, seconds, move |state| state.edit(|it| _ = it.upgrades[kind].get_or_insert(again)));
        }
    }
    state.edit(|wishes| wishes.upgrades[kind] = (fault != Fault::Deletion).then_some(upgrade));
    Some(super::wishes::KINDS[kind].to_owned())
}
