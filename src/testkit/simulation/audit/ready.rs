//! Each claim that an upgrade is Ready, and the state in which a simulation ends.

use super::goals::has_goals_of;
use super::{Auditor, Sight, Truth, Verdict, require};
use crate::api::Status;
use crate::controller::model::subject::Subject;
use crate::execute::Component;
use crate::testkit::simulation::wishes::{Kind, Upgrade};

impl Auditor {
    pub fn status(&self, truth: Truth<'_>, subject: &Subject, status: &Status, sight: Sight) -> Verdict {
        // A status speaks of the generation that it names.
        let wishes = self.editions_from(0).find(|wishes| wishes.generation == status.observed_generation).unwrap();
        let upgrade = wishes.live().find(|upgrade| upgrade.uid.to_string() == subject.uid);
        upgrade.filter(|_| status.is("Ready")).map_or(Ok(()), |upgrade| self.is_at(truth, upgrade, sight))
    }

    /// Every upgrade says Ready, and nothing has happened for a while.
    pub fn end(&self, truth: Truth<'_>) -> Verdict {
        let wishes = self.editions_from(0).last().unwrap();
        wishes.live().try_for_each(|upgrade| self.is_at(truth, upgrade, Sight::perfect()))?;
        for (name, node) in &truth.cluster.nodes {
            require!(Finishes, !node.state.labelled && !node.state.cordoned, "{name} is left with our marks");
            require!(Finishes, node.boots_the_same(), "{name} is left with {} unbooted", node.slot);
        }
        let busy = truth.run.is_some_and(|run| !run.in_flight.is_empty() || !run.failed.is_empty());
        require!(Finishes, !busy, "the journal is left with a step");
        Ok(())
    }

    fn is_at(&self, truth: Truth<'_>, upgrade: &Upgrade, sight: Sight) -> Verdict {
        let (Upgrade { kind, name: own, target, .. }, proxy) = (upgrade, truth.cluster.proxy_version().unwrap());
        // The followers wait for the last API server, which may be another upgrade's.
        let has_followers = truth.cluster.control_planes().all(|node| upgrade.nodes.have(&node.state.name))
            && self.members_changed.is_none_or(|at| at < sight.watched);
        let counts = |name: &String| upgrade.nodes.have(name) && self.nodes[name].was_there_before(sight.watched);
        for (name, node) in truth.cluster.nodes.iter().filter(|(name, _)| counts(name)) {
            let running = node.running.iter().map(|(component, (version, _))| (*component, version));
            let there = match kind {
                Kind::Talos => node.talos == *target && has_goals_of(upgrade, node, truth.now),
                Kind::Kubernetes => {
                    running.chain([(Component::Proxy, &proxy)]).all(|(component, version)| match component {
                        Component::ApiServer | Component::Kubelet => version == target,
                        _ => version >= target || !has_followers,
                    })
                }
            };
            require!(Ready, there, "{} {own} is Ready at {target}, and {name} is not there", kind.name());
        }
        Ok(())
    }
}
