//! Somebody who reads the statuses now and then, and does only what they say.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::scenario::{self, RELEASES};
use super::wishes::{KINDS, Upgrade};
use super::world::{State, World};
use crate::api::Status;
use crate::execute::memory::v;

/// No status can tell of an API server that is down, but after so long people notice.
const OUTAGE_NOTICED: Duration = Duration::from_secs(120);

/// Ends once the faults are over and every upgrade is Ready.
pub async fn attend(world: World) {
    let mut served_at = Instant::now();
    loop {
        let pause = Duration::from_secs(world.state().random.u64(10..40));
        sleep(pause).await;
        let finished = world.event(|state| {
            if !state.serves_api() {
                if served_at.elapsed() > OUTAGE_NOTICED {
                    state.mend(|name| name.starts_with("cp"));
                }
                return false;
            }
            served_at = Instant::now();
            let ready = [0, 1].map(|kind| read(&world, state, kind)) == [true; 2];
            if ready {
                state.faults_left = 0;
            }
            ready && state.healing == 0 && state.has_settled()
        });
        if finished {
            return;
        }
    }
}

/// Whether this upgrade is Ready, or does not exist.
fn read(world: &World, state: &mut State, kind: usize) -> bool {
    let Some(subject) = state.shelf.documents.subjects.iter().find(|it| it.kind == KINDS[kind]) else { return true };
    let current = subject.status.observed_generation == subject.generation;
    let Some(ready) = subject.status.condition("Ready").filter(|_| current) else { return false };
    let (reason, text) = (ready.reason.clone(), words(&subject.status));
    let names = |name: &str| text.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == name);
    match reason.as_str() {
        "UpToDate" => return true,
        "Failed" if text.contains("`talgate retry`") => {
            // While faults last, people also retry without having mended anything.
            if state.faults_left == 0 || state.random.bool() {
                state.mend(names);
            }
            state.did("retries");
            state.edit(|wishes| {
                for upgrade in wishes.upgrades.iter_mut().flatten() {
                    upgrade.reset = Some(wishes.generation);
                    upgrade.force |= text.contains("policy.force");
                }
            });
        }
        "Suspended" => state.change("resumes", kind, |it| it.suspended = false),
        "Invalid" => {
            state.did("mends the policy");
            state.edit(|wishes| wishes.policy.broken = false);
        }
        "Denied" if text.contains("builtin/no-downgrade") => (0..2).for_each(|kind| undo_downgrade(state, kind)),
        "Denied" if text.contains("builtin/talos-supports-kubernetes") => raise_talos(world, state),
        "Waiting" if text.contains("builtin/outage-approval") && kind == 0 => {
            state.change("approves", kind, |it| it.approved = Some(it.target.clone()));
        }
        "Waiting" | "Unknown" => state.mend(names),
        _ => {}
    }
    false
}

fn words(status: &Status) -> String {
    let holds = status.holds.iter().map(|hold| format!(" {} {} {}", hold.rule, hold.nodes.join(" "), hold.message));
    status.conditions[0].message.clone() + &holds.collect::<String>()
}

fn undo_downgrade(state: &mut State, kind: usize) {
    let versions = state.cluster.nodes.values().flat_map(|node| match kind {
        0 => vec![node.talos.clone(), node.slot.clone()],
        _ => node.configured().into_values().collect(),
    });
    let newest = versions.max().unwrap();
    if state.wishes.upgrades[kind].as_ref().is_some_and(|upgrade| upgrade.target < newest) {
        state.change("raises a target", kind, |it| it.target = newest);
    }
}

fn raise_talos(world: &World, state: &mut State) {
    let present = state.wishes.upgrades[0].as_ref().map_or(&world.scenario.talos, |upgrade| &upgrade.target);
    let Some(target) = RELEASES[0].iter().map(|it| v(it)).find(|it| it.minor > present.minor) else { return };
    let new = scenario::upgrade(&mut state.random, target.clone(), world.scenario.control_planes);
    state.did("raises a target");
    state.edit(|wishes| wishes.upgrades[0].get_or_insert(new).target = target);
}

impl State {
    fn did(&mut self, what: &str) {
        self.count(&format!("person: {what}"));
        self.tell(|| format!("PERSON {what}"));
    }

    fn change(&mut self, what: &str, kind: usize, change: impl FnOnce(&mut Upgrade)) {
        self.did(what);
        self.edit(|wishes| change(wishes.upgrades[kind].as_mut().unwrap()));
    }

    fn mend(&mut self, is_named: impl Fn(&str) -> bool) {
        let broken =
            self.cluster.nodes.iter().filter(|(name, it)| is_named(name) && (it.is_dead() || it.is_crashing()));
        for (name, dead) in broken.map(|(name, node)| (name.clone(), node.is_dead())).collect::<Vec<_>>() {
            self.did(if dead { "turns a machine on" } else { "mends a component" });
            self.cluster.revive(&name);
        }
    }

    /// The controller has had a quiet minute, in which to take back a Ready that a fault has made untrue.
    fn has_settled(&mut self) -> bool {
        let leads = self.lease.as_ref().and_then(|(lease, _)| lease.holder.as_ref());
        let led = self.replicas.iter().any(|replica| Some(&replica.identity) == leads && replica.is_untroubled());
        let quiet = (self.cluster.revision, Instant::now());
        self.quiet.take_if(|(revision, _)| *revision != quiet.0 || !led);
        self.quiet.get_or_insert(quiet).1.elapsed() > Duration::from_secs(60)
    }
}
