//! What the other nodes' steps, done or to come, mean for this one.

use super::history::version;
use super::policy::{Case, Point};
use super::{Verdict, require};
use crate::api::{StepKind, Version};
use crate::testkit::simulation::wishes::{Canary, Otherwise, Rule, Test};

/// Another node that an upgrade selects, in which nothing has changed since the controller must have looked.
struct Selected<'a> {
    name: &'a str,
    version: &'a Version,
    target: &'a Version,
}

impl<'a> Case<'a> {
    /// None if an upgrade does not select it, or the controller may see it otherwise.
    fn selected(&self, name: &'a str, kind: StepKind) -> Option<Selected<'a>> {
        let (history, node) = (self.history(name), &self.truth.cluster.nodes[name]);
        let at_rest = history.flying.0.is_none() && history.landed.is_none_or(|at| at < self.sight.read);
        let target = &self.wishes.owners(name, kind).next()?.target;
        let version = version(node, kind).filter(|_| at_rest && history.was_there_before(self.sight.watched))?;
        Some(Selected { name, version, target })
    }

    fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.truth.cluster.nodes.keys().map(String::as_str)
    }

    fn rules(&self, otherwise: Otherwise) -> impl Iterator<Item = &Rule> {
        self.wishes.policy.rules.iter().filter(move |rule| rule.otherwise == otherwise)
    }

    pub(super) fn may_be_skipped(&self, node: &str) -> bool {
        self.rules(Otherwise::Skip).any(|rule| !matches!(rule.requires, Test::NotOn(other) if other != node))
    }

    /// Whether the rule is false for a step that the node must take to reach its target, by whatever way.
    fn stops(&self, rule: &Rule, node: &Selected<'_>, kind: StepKind) -> bool {
        let Selected { name, version, target } = *node;
        // The last step may or may not change the minor.
        let hits = match &rule.requires {
            Test::NotOn(other) => *other == name && rule.matches.selects(name, kind, version, target),
            Test::NotTo(to) => to == target && rule.matches.selects(name, kind, target, target),
            _ => false,
        };
        hits && version < target && !self.wishes.policy.waives(&rule.id(), target, self.times()[0])
    }

    pub(super) fn follows_earlier_stages(&self) -> Verdict {
        let Self { step, entry, wishes, .. } = *self;
        let stage = wishes.policy.stage_of(&step.node);
        // The followers have no stage of their own.
        if step.followers_only || self.history(&step.node).changed || step.to < step.from {
            return Ok(());
        }
        // Its pass is the kubelets', and an edit that gives another node a Talos pass is no reason to give up a drain.
        if step.then.is_some() && self.point > Point::Permit {
            return Ok(());
        }
        let earlier = self.names().filter(|name| wishes.policy.stage_of(name) < stage && !self.may_be_skipped(name));
        for Selected { name, version, target } in earlier.filter_map(|name| self.selected(name, step.kind)) {
            let same_pass = match step.kind {
                StepKind::Kubelet => *version == step.from,
                _ => target.minor.min(version.minor + 1) == step.to.minor && *version < step.to,
            };
            require!(Stage, !same_pass || *target != entry.target, "{name} is in an earlier stage, and at {version}");
            let wanted = wishes.owners(name, step.kind).find_map(|upgrade| upgrade.goals.schematic.as_ref());
            let lacks_image = wanted.is_some_and(|id| *id != self.truth.cluster.nodes[name].schematic);
            let is_due = *version == step.to && version == target && step.then.is_none();
            require!(Stage, !(lacks_image && is_due), "{name} is in an earlier stage, and lacks its schematic");
        }
        let Some(canary) = wishes.policy.canary.filter(|canary| canary.soak > 0 && stage > Canary::PLACE) else {
            return Ok(());
        };
        let in_stage = |name: &&str| wishes.policy.stage_of(name) == Canary::PLACE;
        let canaries: Vec<_> =
            self.names().filter(in_stage).filter(|name| wishes.owners(name, step.kind).next().is_some()).collect();
        let stays_behind = |node: Selected<'_>| {
            let skips = |rule: &Rule| {
                let always = rule.matches.selects(node.name, step.kind, node.version, node.version);
                always && matches!(rule.requires, Test::NotOn(_)) && self.stops(rule, &node, step.kind)
            };
            *node.version < step.to && (*node.target < step.to || self.rules(Otherwise::Skip).any(skips))
        };
        // An image or a reboot brings no version to prove.
        let proven = canaries.is_empty()
            || step.to == step.from
            || !self.knows_the_members()
            || !canaries.iter().all(|name| self.selected(name, step.kind).is_some_and(stays_behind));
        require!(Stage, self.allows(&canary.id(), |_| proven), "none of {canaries:?} will prove that version");
        Ok(())
    }

    /// The whole way is checked, so a step of another node that must be denied holds this one.
    pub(super) fn has_a_way_on(&self) -> Verdict {
        for rule in self.rules(Otherwise::Deny) {
            for name in self.names().filter(|name| *name != self.step.node && !self.may_be_skipped(name)) {
                let stops = |kind| self.selected(name, kind).is_some_and(|node| self.stops(rule, &node, kind));
                require!(Rule, !StepKind::ALL.into_iter().any(stops), "`{}` denies {name}", rule.requires.cel());
            }
        }
        Ok(())
    }
}
