//! What a cluster's statuses say that it has reached, as its own controller and its followers read them.

use super::subject::Subject;
use crate::api::{Evidence, Reached, UpgradeKind};

/// With these, the controller may not have seen a node go back.
const CANNOT_SEE: [&str; 4] = ["Unknown", "Invalid", "NoCredential", "MissingGrant"];

pub fn upgrades_of(subjects: &[Subject], kind: UpgradeKind) -> impl Iterator<Item = &Subject> {
    subjects.iter().filter(move |subject| subject.is_upgrade() && subject.kind == kind.name())
}

/// The lists in the statuses that a controller has written.
pub fn lists(subjects: &[Subject], kind: UpgradeKind) -> impl Iterator<Item = &Vec<Reached>> {
    upgrades_of(subjects, kind).filter(|it| !it.status.conditions.is_empty()).map(|it| &it.status.reached)
}

/// What all of them have. They differ only after a write has failed, and credit that one has lost stays lost.
pub fn agreed<'a>(mut lists: impl Iterator<Item = &'a Vec<Reached>>) -> Vec<Reached> {
    let first = lists.next().cloned().unwrap_or_default();
    lists.fold(first, |kept, list| {
        let common = |entry: Reached| {
            let twin = list.iter().find(|it| (&it.version, it.since) == (&entry.version, entry.since))?;
            Some(Reached { until: entry.until.into_iter().chain(twin.until).min(), ..entry })
        };
        kept.into_iter().filter_map(common).collect()
    })
}

/// Of both kinds.
pub fn recorded(subjects: &[Subject]) -> Vec<Reached> {
    UpgradeKind::ALL.into_iter().flat_map(|kind| agreed(lists(subjects, kind))).collect()
}

/// What a follower makes of another cluster's upgrades, by that cluster's clock.
pub fn evidence(subjects: &[Subject]) -> Evidence {
    let doubt = |upgrade: &Subject| match upgrade.status.reason() {
        _ if upgrade.status.observed_generation != upgrade.generation => {
            Some(format!("the status of its {} is out of date", upgrade.id()))
        }
        Some(reason) if CANNOT_SEE.contains(&reason) => Some(format!("its {} is {reason}", upgrade.id())),
        Some(_) => None,
        None => Some(format!("its {} has no status", upgrade.id())),
    };
    let unknown =
        UpgradeKind::ALL.into_iter().filter_map(|kind| Some((kind, upgrades_of(subjects, kind).find_map(doubt)?)));
    let stalled = subjects.iter().find(|subject| subject.is_upgrade() && subject.status.is("Stalled"));
    let remark = stalled.and_then(|it| Some(format!("Its {} is {}.", it.id(), it.status.reason()?)));
    Evidence { reached: recorded(subjects), unknown: unknown.collect(), remark }
}
