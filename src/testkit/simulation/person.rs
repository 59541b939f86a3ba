//! Somebody who reads the statuses now and then, and does only what they say.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::wishes::random::{self, RELEASES, pick};
use super::wishes::{FOLLOWS, Kind, NO_DOWNGRADE, Nodes, OUTAGE_APPROVAL, Otherwise, Test, Upgrade, Waiver};
use super::world::{State, World};
use crate::api::{Hold, Phase, Status, StepKind, Version};
use crate::controller::decide::retries::failures;
use crate::testkit::memory::v;

/// No status can tell of an API server that is down, but after so long people notice.
const OUTAGE_NOTICED: Duration = Duration::from_secs(120);
/// After the last fault, they give up after so many edits, or so long. A rollout needs a fraction of either.
const PATIENCE: (i64, Duration) = (40, Duration::from_secs(4 * 3600));

/// Ends once the faults are over and every upgrade is Ready. False: they have given up.
pub async fn attend(world: World) -> bool {
    let (mut served_at, mut calm_since) = (Instant::now(), (0, Instant::now()));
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
            let upgrades: Vec<_> = state.wishes.live().cloned().collect();
            let unready = upgrades.iter().filter(|upgrade| !state.read(upgrade)).count();
            let ready = state.read_run() && unready == 0;
            // A cluster that is followed has its faults while the other takes its steps.
            if ready && state.followed.is_none() {
                state.faults_left = 0;
            }
            ready && state.faults_left == 0 && state.healing == 0 && state.has_settled()
        });
        if finished {
            return true;
        }
        let state = world.state();
        if state.faults_left > 0 || state.healing > 0 || state.awaits_staging {
            calm_since = (state.wishes.generation, Instant::now());
        } else if state.wishes.generation > calm_since.0 + PATIENCE.0 || calm_since.1.elapsed() > PATIENCE.1 {
            return false;
        }
    }
}

fn words(status: &Status) -> String {
    let holds = status.holds.iter().map(|hold| format!(" {} {} {}", hold.rule, hold.nodes.join(" "), hold.message));
    status.conditions[0].message.clone() + &holds.collect::<String>()
}

fn named_in(text: &str) -> impl Fn(&str) -> bool {
    move |name| text.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == name)
}

impl State {
    /// Whether this upgrade is Ready. After an edit, no status is up to date.
    fn read(&mut self, upgrade: &Upgrade) -> bool {
        let subject = self.shelf.documents.subjects.iter().find(|it| it.uid == upgrade.uid.to_string());
        let Some(subject) = subject.filter(|it| it.status.observed_generation == it.generation) else { return false };
        let (status, text) = (subject.status.clone(), words(&subject.status));
        let is_held = status.holds.iter().any(|hold| status.conditions[0].message.contains(&hold.rule));
        match status.reason().unwrap() {
            "Running" if !is_held => {}
            "UpToDate" => return true,
            "Failed" if text.contains("`talgate retry`") => self.retry(&text, None),
            "Suspended" => self.change("resumes", upgrade, |it| it.suspended = false),
            "Running" if text.contains("`talgate resume`") => {
                self.change("resumes a step", upgrade, |it| it.suspended = false);
            }
            "Invalid" => {
                self.did("mends the policy");
                self.edit(|wishes| wishes.policy.broken = false);
            }
            "Running" | "Denied" | "Skipped" | "Waiting" | "Unknown" | "HealthCheckTimeout" => {
                self.mend(named_in(&text));
                let mut holds = status.holds;
                self.random.shuffle(&mut holds);
                holds.iter().find_map(|hold| self.answer(upgrade, hold));
            }
            _ => {}
        }
        false
    }

    /// `talgate status` shows the run as well, whatever has become of its upgrades. Whether nothing is left in it.
    fn read_run(&mut self) -> bool {
        let Some(run) = self.run().cloned() else { return true };
        let waits = run.in_flight.iter().map(|entry| &entry.progress).filter(|it| it.phase == Phase::Installed);
        waits.filter_map(|progress| progress.waiting_for.as_deref()).for_each(|text| self.mend(named_in(text)));
        // The status says when a retry has yet to be seen.
        let subjects = Vec::from_iter(self.shelf.documents.subjects.iter().cloned().chain(self.run_subject()));
        if let Some(text) =
            failures(&run).filter(|it| !it.is_retried(&subjects)).find_map(|it| it.without_upgrade(&subjects))
        {
            self.did("finds a failure whose upgrade is gone");
            let on_the_run = self.wishes.live().count() == 0 || self.random.bool();
            self.retry(&text, on_the_run.then_some(run.number));
        }
        run.in_flight.is_empty() && run.failed.is_empty() && run.halted.is_none()
    }

    /// By an annotation on this run, or else on the upgrades.
    fn retry(&mut self, text: &str, run: Option<u32>) {
        // While faults last, people also retry without having mended anything.
        if self.faults_left == 0 || self.random.bool() {
            self.mend(named_in(text));
        }
        if text.contains("(OtherBootEntry)") {
            self.roll_back(named_in(text));
        }
        self.did("retries");
        self.run_resets.extend(run.map(|run| (run, self.wishes.retries)));
        self.edit(|wishes| {
            wishes.retries += 1;
            for upgrade in &mut wishes.upgrades {
                upgrade.reset = if run.is_some() { upgrade.reset } else { Some(wishes.retries) };
                upgrade.force |= text.contains("policy.force");
            }
        });
    }

    /// None if there is nothing to edit, as for a hold that ends by itself.
    fn answer(&mut self, upgrade: &Upgrade, hold: &Hold) -> Option<()> {
        let policy = &self.wishes.policy;
        let rule = policy.rules.iter().find(|rule| rule.id() == hold.rule).map(|rule| rule.requires.clone());
        let is_unproven = hold.until.is_none() && policy.canary.is_some_and(|canary| canary.id() == hold.rule);
        match (hold.rule.as_str(), rule) {
            (OUTAGE_APPROVAL, _) | (_, Some(Test::Approved)) if !upgrade.is_approved() => {
                self.change("approves", upgrade, Upgrade::approve);
            }
            (_, Some(Test::FewDown(_))) => self.mend(|_| true),
            (_, Some(Test::NotOn(_) | Test::NotTo(_))) if self.random.bool() => {
                self.did("removes a rule");
                self.edit(|wishes| wishes.policy.rules.retain(|rule| rule.id() != hold.rule));
            }
            (_, Some(Test::NotOn(_) | Test::NotTo(_))) => self.waive("waives a rule", hold),
            _ if self.soaks_too_long(upgrade, hold) => {
                let soak = pick(&mut self.random, [0, 20]);
                self.did("shortens a soak");
                self.edit(|wishes| wishes.policy.canary.as_mut().unwrap().soak = soak);
            }
            (FOLLOWS, _) if hold.message.contains("To go on") && !self.awaits_staging => {
                self.did("waives the wait for staging");
                self.edit(|wishes| wishes.follows.iter_mut().for_each(|follows| follows.is_waived = true));
            }
            _ if is_unproven => self.waive("waives a stage", hold),
            (NO_DOWNGRADE | "builtin/rollback-limit", _) => self.undo_downgrades(),
            ("builtin/talos-supports-kubernetes", _) => {
                let oldest = self.cluster.nodes.values().map(|node| node.talos.clone()).min()?;
                let present = self.highest_target(Kind::Talos).unwrap_or(oldest);
                let next = RELEASES[0].iter().map(|it| v(it)).find(|it| it.minor > present.minor);
                self.select_all(Kind::Talos, next.unwrap_or(present));
            }
            ("builtin/kubelet-skew" | "builtin/kubelet-not-newer" | "builtin/api-server-skew", _) => {
                self.select_all(Kind::Kubernetes, self.highest_target(Kind::Kubernetes)?);
            }
            ("builtin/selects-nodes" | "builtin/one-target", _) => {
                let kind = Kind::ALL.into_iter().find(|kind| hold.message.contains(kind.name()))?;
                self.select_all(kind, self.highest_target(kind)?);
            }
            _ => return None,
        }
        Some(())
    }

    /// Nobody expects to have to shorten a soak for a rollback, or to have to shorten it twice.
    fn soaks_too_long(&self, upgrade: &Upgrade, hold: &Hold) -> bool {
        let is_ahead = |name: &String| {
            let target = self.wishes.owners(name, StepKind::Talos).next().map(|upgrade| &upgrade.target);
            self.cluster.nodes.get(name).zip(target).is_some_and(|(node, target)| node.talos > *target)
        };
        let is_rollback = upgrade.kind == Kind::Talos && hold.nodes.iter().all(is_ahead);
        let is_long = self.wishes.policy.canary.is_some_and(|canary| canary.id() == hold.rule && canary.soak > 3600);
        is_long && hold.until.is_some() && !is_rollback
    }

    fn waive(&mut self, what: &str, hold: &Hold) {
        self.did(what);
        self.edit(|wishes| wishes.policy.waivers.push(Waiver { id: hold.rule.clone(), version: None, until: None }));
    }

    fn highest_target(&self, kind: Kind) -> Option<Version> {
        self.wishes.live().filter(|upgrade| upgrade.kind == kind).map(|upgrade| upgrade.target.clone()).max()
    }

    /// Leaves one upgrade of this kind, for all the nodes, and skips none.
    fn select_all(&mut self, kind: Kind, target: Version) {
        let new = random::upgrade(&mut self.random, kind, "main", Nodes::All, target.clone());
        self.did("lets one upgrade select all");
        self.edit(|wishes| {
            let kept = wishes.live().find(|upgrade| upgrade.kind == kind).cloned().unwrap_or(new);
            wishes.upgrades.retain(|upgrade| upgrade.kind != kind);
            wishes.policy.rules.retain(|rule| rule.otherwise != Otherwise::Skip);
            wishes.upgrades.push(Upgrade { nodes: Nodes::All, target, ..kept });
        });
    }

    fn undo_downgrades(&mut self) {
        for upgrade in self.wishes.upgrades.clone() {
            let nodes = self.cluster.nodes.values().filter(|node| upgrade.nodes.have(&node.state.name));
            let versions = nodes.flat_map(|node| match upgrade.kind {
                Kind::Talos => vec![node.talos.clone(), node.slot.clone()],
                Kind::Kubernetes => node.configured().into_values().collect(),
            });
            if let Some(newest) = versions.max().filter(|newest| upgrade.target < *newest) {
                self.change("raises a target", &upgrade, |it| it.target = newest);
            }
        }
    }

    fn did(&mut self, what: &str) {
        self.count(&format!("person: {what}"));
        self.tell(|| format!("PERSON {what}"));
    }

    fn change(&mut self, what: &str, upgrade: &Upgrade, change: impl FnOnce(&mut Upgrade)) {
        self.did(what);
        self.edit(|wishes| change(wishes.upgrades.iter_mut().find(|it| it.uid == upgrade.uid).unwrap()));
    }

    fn mend(&mut self, is_named: impl Fn(&str) -> bool) {
        let broken =
            self.cluster.nodes.iter().filter(|(name, it)| is_named(name) && (it.is_dead() || it.is_crashing()));
        for (name, dead) in broken.map(|(name, node)| (name.clone(), node.is_dead())).collect::<Vec<_>>() {
            self.did(if dead { "turns a machine on" } else { "mends a component" });
            self.cluster.revive(&name);
        }
    }

    fn roll_back(&mut self, is_named: impl Fn(&str) -> bool) {
        let idle = self.cluster.nodes.iter().filter(|(_, node)| node.stage == "running" && !node.installing);
        // The status may be older than a retry that has carried the step on.
        let has_failed =
            |name: &str| self.run().is_some_and(|run| run.failed.iter().any(|it| it.entry.step.node == name));
        for name in idle.map(|(name, _)| name.clone()).filter(|it| is_named(it) && has_failed(it)).collect::<Vec<_>>() {
            self.did("rolls a machine back");
            let node = self.cluster.nodes.get_mut(&name).unwrap();
            (node.slot, node.slot_schematic) = (node.talos.clone(), node.schematic.clone());
            self.cluster.cut_power(&name);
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
