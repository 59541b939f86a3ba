//! Each write to the journal: the steps that it starts, ends and forgets.

use std::time::Duration;

use chrono::{TimeDelta, Timelike};
use tokio::time::Instant;

use super::changes::is_wanted;
use super::{Auditor, Sight, Truth, Verdict, require};
use crate::api::{Entry, Run, StepInFlight, StepKind, StepResult};
use crate::controller::simulation::wishes::{CANARY, ESTIMATE_SECONDS, WINDOW_PERIOD, Wishes, owner, zone};

/// Several times what the longest rollout needs.
const MOST_WRITES: usize = 3000;

fn failed(run: &Run) -> impl Iterator<Item = &Entry> {
    run.failed.iter().map(|failed| &failed.entry)
}

fn has<'a>(entries: impl IntoIterator<Item = &'a Entry>, step: &StepInFlight) -> bool {
    entries.into_iter().any(|entry| entry.step == *step)
}

fn is_worker(node: &str) -> bool {
    node.starts_with('w')
}

impl Auditor {
    /// `truth` has the journal that `new` replaces.
    pub fn journal(&mut self, truth: Truth<'_>, new: &Run, sight: Sight) -> Verdict {
        let none = Run::default();
        let old = truth.run.unwrap_or(&none);
        require!(Journal, new.number >= old.number, "{} is written after {}", new.name(), old.name());
        for entry in old.in_flight.iter().filter(|entry| !has(&new.in_flight, &entry.step)) {
            self.ends(truth, entry, new, sight)?;
        }
        for entry in failed(old).filter(|entry| !has(failed(new), &entry.step)) {
            self.is_cleared(entry)?;
        }
        for entry in &new.in_flight {
            if !has(old.in_flight.iter().chain(failed(old)), &entry.step) {
                self.starts(truth, entry, new, sight)?;
            }
        }
        let control_planes = new.in_flight.iter().filter(|entry| !is_worker(&entry.step.node)).count();
        require!(Quorum, control_planes <= 1, "{control_planes} control planes are in flight");
        require!(Finishes, self.journals.len() < MOST_WRITES, "the journal is written without end");
        self.journals.push((Instant::now(), new.in_flight.clone()));
        Ok(())
    }

    fn ends(&mut self, truth: Truth<'_>, entry: &Entry, new: &Run, sight: Sight) -> Verdict {
        let StepInFlight { node, kind, to, started_at, .. } = &entry.step;
        let edition = self.edition_at(sight.read);
        let history = self.history(node);
        let record = new.steps.iter().rfind(|record| record.node == *node && record.started_at == *started_at);
        match record.map(|record| record.result) {
            Some(StepResult::Done) => {
                let arrived = history.arrivals.get(&(*kind, to.clone()));
                require!(Ready, arrived.is_some(), "{node} is done, and has never been healthy with {kind} {to}");
                history.rested_since = arrived.filter(|_| history.changed).map(|&since| (since, history.began_at));
            }
            Some(StepResult::Failed) => {
                history.failed_at = edition;
                return if has(failed(new), &entry.step) { Ok(()) } else { self.is_cleared(entry) };
            }
            Some(StepResult::Withdrawn) => {
                require!(Journal, !history.changed, "the step of {node} is withdrawn after it has changed the node");
            }
            None => {
                require!(Journal, false, "the step of {node} is forgotten");
            }
        }
        let marked = truth.cluster.nodes.get(node).is_some_and(|it| it.state.labelled || it.state.our_cordon);
        require!(Journal, !marked, "{node} keeps our marks after its step");
        Ok(())
    }

    fn is_cleared(&mut self, Entry { step, target, .. }: &Entry) -> Verdict {
        let editions: Vec<_> = self.editions_from(self.nodes[&step.node].failed_at).collect();
        let resets = |wishes: &Wishes| wishes.upgrades.iter().flatten().filter_map(|it| it.reset).max();
        let retried = editions.iter().any(|wishes| resets(wishes) > resets(editions[0]));
        let mut upgrades = editions.iter().filter_map(|wishes| wishes.upgrades[owner(step.kind)].as_ref());
        let moved_on = upgrades.any(|upgrade| upgrade.target != *target);
        require!(Journal, retried || moved_on, "the failure of {} is cleared, unasked", step.node);
        let history = self.history(&step.node);
        // A new target forgives only an installer that wrote nothing.
        if retried || history.installed_in.is_none() {
            history.installs.remove(&step.to);
        }
        Ok(())
    }

    fn starts(&mut self, truth: Truth<'_>, entry: &Entry, new: &Run, sight: Sight) -> Verdict {
        let name = &entry.step.node;
        require!(Journal, new.failed.is_empty(), "{name} starts while a failure stops the run");
        let dated = truth.now - sight.read.elapsed() <= entry.step.started_at && entry.step.started_at <= truth.now;
        require!(Window, dated, "the permit of {name} is dated {}", entry.step.started_at);
        let down = self.nodes[name].unready_since.is_some_and(|since| since < sight.read);
        require!(Permit, !down, "{name} starts, and is not ready");
        let soaks = self.rests(CANARY, sight, |wishes| wishes.policy.soak.unwrap_or(0));
        require!(Window, !soaks || !truth.cluster.nodes.contains_key(CANARY), "{name} starts while the canary soaks");
        self.under_some_edition(sight, |wishes| {
            is_wanted(wishes, entry)?;
            let upgrade = wishes.upgrades[owner(entry.step.kind)].as_ref().unwrap();
            let outage =
                entry.step.kind == StepKind::Talos && !is_worker(name) && truth.cluster.control_planes().count() < 3;
            let approved = upgrade.approved.as_ref() == Some(&upgrade.target);
            require!(Quorum, approved || !outage, "nobody has approved the outage that {name} will cause");
            in_time(wishes, &entry.step)?;
            self.within_budgets(truth, wishes, &entry.step, new, sight)
        })?;
        let edition = self.edition_at(sight.read);
        let history = self.history(name);
        (history.changed, history.touched, history.began_at) = (false, false, edition);
        Ok(())
    }

    /// Whether the node's latest step ended less long ago than every edition since its start has asked it to rest.
    fn rests(&self, node: &str, sight: Sight, seconds: impl Fn(&Wishes) -> u64) -> bool {
        self.nodes.get(node).and_then(|history| history.rested_since).is_some_and(|(since, edition)| {
            since + Duration::from_secs(self.editions_from(edition).map(seconds).min().unwrap()) > sight.sent
        })
    }

    fn within_budgets(
        &self,
        truth: Truth<'_>,
        wishes: &Wishes,
        step: &StepInFlight,
        new: &Run,
        sight: Sight,
    ) -> Verdict {
        let parallelism = wishes.upgrades[owner(step.kind)].as_ref().unwrap().parallelism;
        let flying = new.in_flight.iter().filter(|entry| owner(entry.step.kind) == owner(step.kind)).count();
        require!(Budget, parallelism.is_none_or(|most| flying <= most), "{flying} steps are in flight");
        require!(Skew, new.in_flight.iter().all(|it| it.step.kind == step.kind), "two passes overlap");

        let budget_of = |node: &str| wishes.policy.budget.filter(|_| is_worker(node));
        let budget = budget_of(&step.node);
        let in_group = |node: &str| match budget {
            Some(budget) => is_worker(node) && (!budget.by_zone || zone(node) == zone(&step.node)),
            None => budget_of(node).is_none(),
        };
        let is_unavailable = |node: &str| {
            let known_by = if is_worker(node) { sight.watched } else { sight.read };
            let cooldown = |wishes: &Wishes| wishes.policy.budget.map_or(0, |budget| budget.cooldown);
            new.in_flight.iter().any(|entry| entry.step.node == node)
                || self.nodes[node].unready_since.is_some_and(|since| since < known_by)
                || (budget.is_some() && self.rests(node, sight, cooldown))
        };
        let unavailable: Vec<_> = truth.cluster.nodes.keys().filter(|it| in_group(it) && is_unavailable(it)).collect();
        let limit = budget.map_or(parallelism.unwrap_or(1), |budget| budget.limit);
        require!(Budget, unavailable.len() <= limit, "{unavailable:?} are unavailable, and {limit} may be");
        Ok(())
    }
}

fn in_time(wishes: &Wishes, step: &StepInFlight) -> Verdict {
    let (start, name) = (step.started_at, &step.node);
    let end = start + TimeDelta::seconds(ESTIMATE_SECONDS);
    let frozen = wishes.policy.freeze.is_some_and(|(from, until)| start < until && from < end);
    require!(Window, !frozen, "{name} starts at {start}, and runs into the freeze");
    if let Some(minutes) = wishes.policy.window.filter(|_| step.kind == StepKind::Talos) {
        let open_for = i64::from(start.num_seconds_from_midnight()) % (WINDOW_PERIOD * 60);
        require!(Window, open_for + ESTIMATE_SECONDS <= minutes * 60, "{name} starts at {start}, outside its window");
    }
    Ok(())
}
