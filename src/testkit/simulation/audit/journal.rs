//! Each write to the journal: the steps that it starts, ends and forgets.

use std::time::Duration;

use tokio::time::Instant;

use super::goals::{has_reached_goal, is_taken_back, pass_of};
use super::policy::Point;
use super::rests::Timer;
use super::{Auditor, Sight, Truth, Verdict, require};
use crate::api::{Goal, JournalEntry, Run, StepInFlight, StepKind, StepResult};
use crate::testkit::simulation::site::is_worker;
use crate::testkit::simulation::wishes::Wishes;

/// Several times what the longest rollout needs.
const MOST_WRITES: usize = 5000;
/// From a node's second withdrawal in a row: the first pause, which doubles, and the longest.
const BACK_OFF: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(30 * 60));

fn failed(run: &Run) -> impl Iterator<Item = &JournalEntry> {
    run.failed.iter().map(|failed| &failed.entry)
}

fn has<'a>(entries: impl IntoIterator<Item = &'a JournalEntry>, step: &StepInFlight) -> bool {
    entries.into_iter().any(|entry| entry.step == *step)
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
        self.halts(old, new, sight)?;
        self.halted.set(!new.failed.is_empty());
        for (place, entry) in new.in_flight.iter().enumerate() {
            if !has(old.in_flight.iter().chain(failed(old)), &entry.step) {
                self.starts(truth, new, place, sight)?;
                self.started.push(entry.step.clone());
            }
            self.history(&entry.step.node).flying.set(true);
        }
        let control_planes = new.in_flight.iter().filter(|entry| !is_worker(&entry.step.node)).count();
        require!(Quorum, control_planes <= 1, "{control_planes} control planes are in flight");
        require!(NoSpin, self.journals.len() < MOST_WRITES, "the journal is written without end");
        self.journals.push((Instant::now(), new.in_flight.clone()));
        Ok(())
    }

    fn ends(&mut self, truth: Truth<'_>, entry: &JournalEntry, new: &Run, sight: Sight) -> Verdict {
        let StepInFlight { node, kind, to, started_at, .. } = &entry.step;
        let edition = self.edition_at(sight.read);
        let mut written = self.journals.iter().flat_map(|(_, entries)| entries);
        let was_unwanted = written.any(|it| it.progress.unwanted && it.step == entry.step);
        let (history, run) = (self.history(node), truth.run.map_or(0, |run| run.number));
        history.flying.set(false);
        history.landed = Some(Instant::now());
        let withdrawals = history.withdrawals.take().filter(|(.., of)| *of == run).map_or(0, |(count, ..)| count);
        let record = new.steps.iter().rfind(|record| record.node == *node && record.started_at == *started_at);
        match record.map(|record| record.result) {
            Some(StepResult::Done) => {
                let arrived = history.arrivals.contains(&(*kind, to.clone()));
                require!(Ready, arrived, "{node} is done, and has never been healthy with {kind} {to}");
                has_reached_goal(truth, &entry.step)?;
                history.rebooted = history.rebooted.max((*kind == StepKind::Talos).then_some(*started_at));
                history.installs.retain(|version, _| version == to);
                let (after, since, edition) = (entry.clone(), sight.read, history.began_at);
                history.rest = history.changed.then_some(Timer { after, run, since, edition, lapses: Vec::new() });
            }
            Some(StepResult::Failed) => {
                history.failed_at = edition;
                return if has(failed(new), &entry.step) { Ok(()) } else { self.is_cleared(entry) };
            }
            Some(StepResult::Withdrawn) => {
                let is_undone = was_unwanted && truth.cluster.nodes.get(node).is_none_or(|it| it.boots_the_same());
                let unchanged = !history.changed || is_undone;
                require!(Journal, unchanged, "the step of {node} is withdrawn after it has changed the node");
                history.withdrawals = Some((withdrawals + 1, sight.read, run));
                self.started.retain(|step| *step != entry.step);
            }
            None => {
                require!(Journal, false, "the step of {node} is forgotten");
            }
        }
        let marked = truth.cluster.nodes.get(node).is_some_and(|it| it.state.labelled || it.state.our_cordon);
        let goes_on = new.in_flight.iter().any(|next| next.step.node == *node && next.step.already_drained);
        require!(Journal, !marked || goes_on, "{node} keeps our marks after its step");
        Ok(())
    }

    fn is_cleared(&mut self, JournalEntry { step, target, .. }: &JournalEntry) -> Verdict {
        let editions: Vec<_> = self.editions_from(self.nodes[&step.node].failed_at).collect();
        let retried = editions.iter().any(|wishes| wishes.retries > editions[0].retries);
        let has_other_target = |wishes: &&Wishes| {
            wishes.owners(&step.node, step.kind).any(|it| it.target != *target || is_taken_back(it, step))
        };
        let moved_on = editions.iter().any(has_other_target);
        require!(Journal, retried || moved_on, "the failure of {} is cleared, unasked", step.node);
        let history = self.history(&step.node);
        // A new target forgives only an installer that wrote nothing.
        if retried || history.installed_in.is_none() {
            history.installs.remove(&step.to);
        }
        Ok(())
    }

    /// The step at this place in `new`. Those before it were permitted before it.
    fn starts(&mut self, truth: Truth<'_>, new: &Run, place: usize, sight: Sight) -> Verdict {
        let (entry, others) = (&new.in_flight[place], new.in_flight[..place].iter().collect::<Vec<_>>());
        let name = &entry.step.node;
        require!(Journal, new.failed.is_empty(), "{name} starts while a failure stops the run");
        require!(Skew, others.iter().all(|other| pass_of(&other.step) == pass_of(&entry.step)), "two passes overlap");
        let mut before = truth.run.iter().flat_map(|run| &run.in_flight);
        let follows = before.any(|first| first.step.node == *name && first.step.then.is_some());
        require!(Drain, follows || !entry.step.already_drained, "{name} counts on a drain that no step has made");
        let dated = truth.now - sight.read.elapsed() <= entry.step.started_at && entry.step.started_at <= truth.now;
        require!(Window, dated, "the permit of {name} is dated {}", entry.step.started_at);
        let edition = self.edition_at(sight.read);
        let history = self.history(name);
        if let Some((count @ 2.., at, _)) = history.withdrawals.filter(|(.., run)| *run == new.number) {
            let pause = BACK_OFF.1.min(BACK_OFF.0 * (1 << (count - 2).min(8)));
            require!(NoSpin, at + pause <= sight.sent, "{name} starts within {pause:?} of withdrawal {count}");
        }
        (history.changed, history.applying, history.marked, history.began_at) = (false, false, false, edition);
        history.arrivals.clear();
        // It may have left since the controller looked.
        if truth.cluster.nodes.contains_key(name) {
            self.judge(truth, sight, Point::Permit, entry, &others, new.number)?;
            if entry.step.goal == Goal::Reboot {
                self.needs_reboot(truth, name, sight)?;
            }
        }
        Ok(())
    }
}
