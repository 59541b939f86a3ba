//! Changes to the clusters that a policy follows.

use super::Direction::{Looser, Stricter};
use super::change::{Log, Pair, pair};
use super::schedules::{length, renamed};
use crate::api::Follow;

pub(super) fn compare(log: &mut Log<'_>, old: &[Follow], new: &[Follow]) {
    let only_in = |one: &Follow, other: &Follow| {
        let names: Vec<_> = one.clusters.iter().filter(|name| !other.clusters.contains(name)).cloned().collect();
        Some(names.join(", ")).filter(|names| !names.is_empty())
    };
    for pair in pair(old, new, |a, b| a.name == b.name, |a, b| a.clusters == b.clusters) {
        match pair {
            Pair::Removed(follow) => {
                let message = format!("Steps no longer wait for {}.", follow.clusters.join(", "));
                log.part(&follow.name, "follows").add(Looser, "", message);
            }
            Pair::Added(index, follow) => {
                let message = format!("Steps now wait for {}.", follow.clusters.join(", "));
                log.part(&follow.name, &format!("follows[{index}]")).add(Stricter, "", message);
            }
            Pair::Kept(old, index, new) => {
                let log = &mut log.part(&new.name, &format!("follows[{index}]"));
                renamed(log, &old.name, &new.name);
                log.matcher(old.r#match.as_deref(), new.r#match.as_deref());
                if let Some(names) = only_in(old, new) {
                    log.add(Looser, "clusters", format!("It no longer waits for {names}."));
                }
                if let Some(names) = only_in(new, old) {
                    log.add(Stricter, "clusters", format!("It now waits for {names} too."));
                }
                log.pause("soak", "Its soak", length(old.soak.as_ref()), length(new.soak.as_ref()));
            }
        }
    }
}
