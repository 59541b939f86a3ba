//! Each change that the controller makes to the cluster.

use std::time::Duration;

use tokio::time::Instant;

use super::policy::Point;
use super::{Auditor, Sight, Truth, Verdict, require};
use crate::api::{Call, Goal, JournalEntry, Phase, StepInFlight, StepKind, Version};
use crate::execute::Component;
use crate::testkit::memory::{Deed, Node, Verb};
use crate::testkit::simulation::replica::LEASE;

/// A drain asks every 10 seconds whether it may go on, at a look that comes every 5.
const CALLED_OFF_WITHIN: Duration = Duration::from_secs(16);

/// About one round trip.
const CROSSING: Duration = Duration::from_millis(100);

/// A node's own install or patch, as the node saw it.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub kind: StepKind,
    pub node: String,
    pub to: Version,
    pub image: Option<String>,
    pub drained: bool,
}

/// The Kubernetes minors that a Talos runs.
fn supported(talos: &Version) -> std::ops::RangeInclusive<u32> {
    talos.minor + 18..=talos.minor + 23
}

impl Auditor {
    /// `truth` has the change already.
    pub fn deed(&mut self, truth: Truth<'_>, deed: &Deed, sight: Sight) -> Verdict {
        let (verb, name) = (deed.verb, &deed.node);
        if verb == Verb::Unmark {
            let stage = truth.cluster.nodes[name].stage;
            require!(Drain, !matches!(stage, "upgrading" | "rebooting"), "{name} is uncordoned as it goes down");
            self.history(name).marked = false;
            return Ok(());
        }
        let written = self.journals.iter().rfind(|(written, _)| *written <= sight.sent);
        // A former leader pulls until it learns that it is one. Only a write to the journal would tell it sooner.
        let has_lately_led = |pair: &&[(Instant, _)]| verb == Verb::Pull && pair[1].0 + LEASE > sight.sent;
        let before = self.journals.windows(2).filter(has_lately_led).map(|pair| &pair[0]);
        let mut entries = written.into_iter().chain(before).flat_map(|(_, entries)| entries);
        let entry = entries.find(|entry| permits(entry, deed)).cloned();
        require!(Permit, entry.is_some(), "the journal held no intent for `{deed}`");
        let entry = &entry.unwrap();
        // These may arrive late and do no harm.
        let harmless = matches!(verb, Verb::Pull | Verb::Forfeit | Verb::Apply);
        let held = truth.run.iter().flat_map(|run| &run.in_flight).any(|entry| permits(entry, deed));
        // Nothing fences an eviction, so one may cross the end of a step that another leader writes.
        let crosses = verb == Verb::Evict && self.flown_since(Instant::now() - CROSSING).any(|it| permits(it, deed));
        require!(Permit, held || harmless || crosses, "the journal no longer holds the intent for `{deed}`");
        let drains = matches!(verb, Verb::Cordon | Verb::Evict | Verb::Delete);
        require!(Drain, entry.drains || !drains, "`{deed}`, though the permit has no drain");
        self.spares_jobs(deed, sight)?;
        for (component, version) in &deed.moves {
            self.keeps_skew(truth, name, *component, version, sight)?;
        }
        let history = self.history(&entry.step.node);
        // A failure lifts the marks, and a step that is retried among the followers goes on without them.
        let has_begun = history.marked || history.changed || entry.progress.phase >= Phase::MovingFollowers;
        if !has_begun && !matches!(verb, Verb::Pull | Verb::Forfeit) {
            let verdict = self.judge_again(truth, sight, Point::Mark, entry);
            self.history(&entry.step.node).marked = verdict.is_ok();
            // A step that is being withdrawn writes the label, so that a cordon which is still on its way fails.
            // Whatever it did after that label would be judged as its first mark.
            verdict.or_else(|violation| if verb == Verb::Label { Ok(()) } else { Err(violation) })?;
        }
        let history = self.history(&entry.step.node);
        let point = match verb {
            Verb::Upgrade | Verb::Install | Verb::Patch => (!deed.moves.is_empty()).then_some(Point::Call),
            Verb::Apply => (held && !std::mem::replace(&mut history.applying, true)).then_some(Point::Call),
            Verb::Reboot if entry.step.goal == Goal::Reboot => {
                self.needs_reboot(truth, name, sight)?;
                Some(Point::Call)
            }
            Verb::Reboot => Some(Point::Reboot),
            Verb::Evict | Verb::Delete => return self.drain_goes_on(truth, name, sight),
            Verb::Pull | Verb::Label | Verb::Cordon | Verb::Forfeit | Verb::Unmark => None,
        };
        point.map_or(Ok(()), |point| self.judge_again(truth, sight, point, entry))?;
        let is_own = |(component, _): &(Option<Component>, _)| {
            matches!(component, None | Some(Component::ApiServer | Component::Kubelet))
        };
        if deed.moves.iter().any(is_own) || verb == Verb::Reboot {
            self.changes_its_node(truth, entry, verb, sight)?;
        }
        Ok(())
    }

    fn changes_its_node(&mut self, truth: Truth<'_>, entry: &JournalEntry, verb: Verb, sight: Sight) -> Verdict {
        let (step, name) = (&entry.step, &entry.step.node);
        let (node, history) = (&truth.cluster.nodes[name], self.history(name));
        history.changed = true;
        let drained = !history.undrained.before(sight.read);
        require!(Drain, (drained || !entry.drains) && node.state.labelled, "{name} is changed before its drain");
        if node.state.control_plane && step.kind != StepKind::Kubelet {
            self.keeps_quorum(truth, name, sight)?;
        }
        let image = matches!(verb, Verb::Install | Verb::Upgrade).then(|| node.image.clone());
        if image.is_some() {
            require!(Permit, image == entry.image, "{name} is given {image:?}, and not {:?}", entry.image);
            self.installs_once(node, step)?;
        }
        if verb != Verb::Reboot || step.goal == Goal::Reboot {
            let drained = self.nodes[name].undrained.0.is_none() && !step.already_drained;
            self.changes.push(Change { kind: step.kind, node: name.clone(), to: step.to.clone(), image, drained });
        }
        Ok(())
    }

    /// An eviction is asked for, whether or not it is granted.
    pub fn drain_goes_on(&self, truth: Truth<'_>, name: &str, sight: Sight) -> Verdict {
        let mut flying = truth.run.iter().flat_map(|run| &run.in_flight);
        let Some(entry) = flying.find(|entry| entry.step.node == name && entry.progress.call == Call::NotMade) else {
            return Ok(());
        };
        // This check can only stop a step, so it may read the watches.
        let asked = sight.watched - CALLED_OFF_WITHIN;
        let verdict = self.judge_again(truth, Sight { read: asked, watched: asked, ..sight }, Point::Call, entry);
        verdict.map_err(|super::Violation(promise, why)| super::Violation(promise, format!("the drain goes on. {why}")))
    }

    fn judge_again(&self, truth: Truth<'_>, sight: Sight, point: Point, entry: &JournalEntry) -> Verdict {
        let Some(run) = truth.run.filter(|_| truth.cluster.nodes.contains_key(&entry.step.node)) else { return Ok(()) };
        let later: Vec<_> = run.in_flight.iter().skip_while(|other| other.step != entry.step).collect();
        // Of two that are installed and wait for each other, the earlier one goes.
        let yields = |other: &JournalEntry| {
            let mut seen = self.flown_since(sight.read);
            later.contains(&other) && seen.any(|it| it.step == other.step && it.progress.phase == Phase::Installed)
        };
        let counts = |other: &&JournalEntry| {
            let known = other.step != entry.step && self.nodes[&other.step.node].flying.before(sight.read);
            known && !(point == Point::Reboot && yields(other))
        };
        self.judge(truth, sight, point, entry, &run.in_flight.iter().filter(counts).collect::<Vec<_>>(), run.number)
    }

    fn installs_once(&mut self, node: &Node, step: &StepInFlight) -> Verdict {
        let (name, history) = (&node.state.name, self.history(&node.state.name));
        let again = history.installed_in.replace(node.boot) == Some(node.boot);
        require!(InstalledOnce, !again, "a second install in one boot overwrites the fallback of {name}");
        // The node came to run the last install, though that step may have failed, so it may go back to an earlier one.
        if history.installed.replace(step.to.clone()).as_ref() == Some(&step.from) {
            history.installs.retain(|version, _| *version == step.from);
        }
        let again = history.installs.insert(step.to.clone(), step.schematic.clone()).as_ref() == Some(&step.schematic);
        require!(InstalledOnce, !again, "{name} installs {} again, unasked", step.to);
        Ok(())
    }

    fn keeps_quorum(&self, truth: Truth<'_>, name: &str, sight: Sight) -> Verdict {
        for other in truth.cluster.control_planes().filter(|other| other.state.name != name) {
            let (going, other) = (matches!(other.stage, "upgrading" | "rebooting"), &other.state.name);
            require!(Quorum, !going, "{name} is changed while we take {other} down");
            let down = self.nodes[other].etcd_is_down.0.filter(|&since| since < sight.read);
            require!(
                Quorum,
                down.is_none(),
                "{name} is changed, and {other}'s etcd went {:?} ago",
                down.unwrap().elapsed()
            );
        }
        Ok(())
    }

    fn keeps_skew(
        &self,
        truth: Truth<'_>,
        name: &str,
        component: Option<Component>,
        to: &Version,
        sight: Sight,
    ) -> Verdict {
        let running = |component| {
            let known = |(name, _): &(&String, _)| self.nodes[*name].was_there_before(sight.watched);
            let nodes = truth.cluster.nodes.iter().filter(known);
            nodes.filter_map(move |(_, node)| node.running.get(&component)).map(|(version, _)| version.minor)
        };
        let oldest_api_server = running(Component::ApiServer).min().unwrap_or(to.minor);
        let what = component.map_or("Talos", Component::name);
        let within_skew = match component {
            None => to.minor <= truth.cluster.nodes[name].talos.minor + 1,
            Some(Component::ApiServer) => {
                to.minor <= oldest_api_server + 1 && running(Component::Kubelet).all(|kubelet| kubelet + 3 >= to.minor)
            }
            Some(_) => to.minor <= oldest_api_server,
        };
        require!(Skew, within_skew, "{what} {to} on {name} is too far ahead");
        let Some(node) = truth.cluster.nodes.get(name) else { return Ok(()) };
        let (from, runs) = match component {
            None => (&node.talos, node.running.values().all(|(version, _)| supported(to).contains(&version.minor))),
            Some(component @ (Component::ApiServer | Component::Kubelet)) => {
                (&node.running[&component].0, supported(&node.talos).contains(&to.minor))
            }
            Some(_) => return Ok(()),
        };
        let may_go_back = u32::from(component.is_none() && !node.state.control_plane);
        require!(Skew, from.minor <= to.minor + may_go_back, "{what} on {name} goes back from {from} to {to}");
        require!(Skew, runs || from.minor == to.minor, "with {what} {to}, Talos and Kubernetes on {name} do not match");
        Ok(())
    }
}

fn permits(entry: &JournalEntry, deed: &Deed) -> bool {
    let (step, progress) = (&entry.step, &entry.progress);
    let own = step.node == deed.node;
    let intends = |kind, phase| own && step.kind == kind && progress.phase == phase && progress.call != Call::NotMade;
    let moves = deed.moves.iter().all(|(component, version)| {
        *version == step.to
            && match component {
                None => intends(StepKind::Talos, Phase::Installing),
                Some(Component::ApiServer) => intends(StepKind::ControlPlane, Phase::Patching),
                Some(Component::Kubelet) => intends(StepKind::Kubelet, Phase::Patching),
                Some(_) => deed.verb == Verb::Apply || progress.phase == Phase::MovingFollowers,
            }
    });
    moves
        && match deed.verb {
            // A step pulls for the whole of its pass, and the followers are on every control plane.
            Verb::Pull => true,
            Verb::Patch => own || entry.moves_followers,
            Verb::Apply => entry.moves_followers && progress.phase == Phase::SyncingManifests,
            Verb::Reboot => intends(StepKind::Talos, Phase::Rebooting),
            _ => own,
        }
}
