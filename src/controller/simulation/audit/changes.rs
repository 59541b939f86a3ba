//! Each change that the controller makes to the cluster.

use super::{Auditor, Sight, Truth, Verdict, require};
use crate::api::{Call, Entry, Phase, StepKind, Version};
use crate::controller::simulation::wishes::{TIMEOUT_SECONDS, Wishes, owner};
use crate::execute::Component;
use crate::execute::memory::{Deed, Node, Verb};

/// A permit may wait for two minutes, and its image may take until the timeout.
const FIRST_TOUCH_SECONDS: i64 = 120 + TIMEOUT_SECONDS as i64;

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
            return Ok(());
        }
        let written = self.journals.iter().rfind(|(written, _)| *written <= sight.sent);
        let entry = written.iter().flat_map(|(_, entries)| entries).find(|entry| permits(entry, deed)).cloned();
        require!(Permit, entry.is_some(), "the journal held no intent for `{deed}`");
        let entry = &entry.unwrap();
        // These may arrive late and do no harm.
        let harmless = matches!(verb, Verb::Pull | Verb::Forfeit | Verb::Apply);
        let held = truth.run.iter().flat_map(|run| &run.in_flight).any(|entry| permits(entry, deed));
        require!(Permit, held || harmless, "the journal no longer holds the intent for `{deed}`");
        if matches!(verb, Verb::Label | Verb::Cordon) && !std::mem::replace(&mut self.history(name).touched, true) {
            let age = (truth.now - sight.sent.elapsed() - entry.step.started_at).num_seconds();
            require!(Window, age <= FIRST_TOUCH_SECONDS, "{name} is first touched {age}s after its permit");
        }
        for (component, version) in &deed.moves {
            self.keeps_skew(truth, name, *component, version, sight)?;
        }
        let is_own = |(component, _): &(Option<Component>, _)| {
            matches!(component, None | Some(Component::ApiServer | Component::Kubelet))
        };
        let begins = deed.moves.iter().any(is_own);
        if begins {
            self.under_some_edition(sight, |wishes| is_wanted(wishes, entry))?;
        }
        if begins || verb == Verb::Reboot {
            let node = &truth.cluster.nodes[name];
            self.history(name).changed = true;
            let drained = !node.state.our_cordon || node.pods.iter().all(|pod| pod.stays);
            require!(Drain, drained && node.state.labelled, "{name} is changed before its drain");
            if node.state.control_plane && entry.step.kind != StepKind::Kubelet {
                self.keeps_quorum(truth, name, sight)?;
            }
            if matches!(verb, Verb::Install | Verb::Upgrade) {
                self.installs_once(node, &entry.step.to)?;
            }
        }
        Ok(())
    }

    fn installs_once(&mut self, node: &Node, version: &Version) -> Verdict {
        let (name, history) = (&node.state.name, self.history(&node.state.name));
        let again = history.installed_in.replace(node.boot) == Some(node.boot);
        require!(InstalledOnce, !again, "a second install in one boot overwrites the fallback of {name}");
        require!(InstalledOnce, history.installs.insert(version.clone()), "{name} installs {version} again, unasked");
        Ok(())
    }

    fn keeps_quorum(&self, truth: Truth<'_>, name: &str, sight: Sight) -> Verdict {
        for other in truth.cluster.control_planes().filter(|other| other.state.name != name) {
            let (going, other) = (matches!(other.stage, "upgrading" | "rebooting"), &other.state.name);
            require!(Quorum, !going, "{name} is changed while we take {other} down");
            let down = self.nodes[other].etcd_down_since.filter(|&since| since < sight.read);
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
            let known = |(name, _): &(&String, _)| self.nodes[*name].joined.is_none_or(|at| at < sight.watched);
            let nodes = truth.cluster.nodes.iter().filter(known);
            nodes.filter_map(move |(_, node)| node.running.get(&component)).map(|(version, _)| version.minor)
        };
        let oldest_api_server = running(Component::ApiServer).min().unwrap();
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
        require!(Skew, from <= to, "{what} on {name} goes back from {from} to {to}");
        require!(Skew, runs || from.minor == to.minor, "with {what} {to}, Talos and Kubernetes on {name} do not match");
        Ok(())
    }
}

fn permits(entry: &Entry, deed: &Deed) -> bool {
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

pub(super) fn is_wanted(wishes: &Wishes, entry: &Entry) -> Verdict {
    let (step, upgrade) = (&entry.step, wishes.upgrades[owner(entry.step.kind)].as_ref());
    let wanted = upgrade.is_some_and(|it| it.target == entry.target && step.to <= it.target && !it.suspended);
    require!(Permit, wanted && !wishes.policy.broken, "the documents do not ask for {} on {}", step.to, step.node);
    Ok(())
}
