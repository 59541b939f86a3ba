//! Each claim that an upgrade is Ready, and the state in which a simulation ends.

use super::{Auditor, Sight, Truth, Verdict, require};
use crate::api::{Status, Version};
use crate::controller::simulation::wishes::KINDS;

impl Auditor {
    pub fn status(&self, truth: Truth<'_>, kind: &str, status: &Status, sight: Sight) -> Verdict {
        let Some(kind) = KINDS.iter().position(|it| *it == kind).filter(|_| status.is("Ready")) else { return Ok(()) };
        // A status speaks of the generation that it names.
        let wishes = self.editions_from(0).find(|wishes| wishes.generation == status.observed_generation).unwrap();
        self.is_at(truth, kind, &wishes.upgrades[kind].as_ref().unwrap().target, sight)
    }

    /// Every upgrade says Ready, and nothing has happened for a while.
    pub fn end(&self, truth: Truth<'_>) -> Verdict {
        let wishes = self.editions_from(0).last().unwrap();
        for (kind, upgrade) in wishes.upgrades.iter().enumerate() {
            upgrade.iter().try_for_each(|upgrade| self.is_at(truth, kind, &upgrade.target, Sight::perfect()))?;
        }
        for (name, node) in &truth.cluster.nodes {
            require!(Finishes, !node.state.labelled && !node.state.cordoned, "{name} is left with our marks");
            require!(Finishes, node.slot == node.talos, "{name} is left with {} unbooted", node.slot);
        }
        let busy = truth.run.is_some_and(|run| !run.in_flight.is_empty() || !run.failed.is_empty());
        require!(Finishes, !busy, "the journal is left with a step");
        Ok(())
    }

    fn is_at(&self, truth: Truth<'_>, kind: usize, target: &Version, sight: Sight) -> Verdict {
        let known = |name: &String| self.nodes[name].joined.is_none_or(|at| at < sight.watched);
        for (name, node) in truth.cluster.nodes.iter().filter(|(name, _)| known(name)) {
            let proxy = truth.cluster.proxy_version().unwrap();
            let versions: Vec<_> = match kind {
                0 => vec![&node.talos],
                _ => node.running.values().map(|(version, _)| version).chain([&proxy]).collect(),
            };
            let there = versions.iter().all(|version| *version == target);
            require!(Ready, there, "the {} is Ready at {target}, and {name} runs {versions:?}", KINDS[kind]);
        }
        Ok(())
    }
}
