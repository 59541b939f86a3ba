//! What a cluster's statuses say that it has reached, as its own controller and its followers read them.

use super::subject::Subject;
use crate::api::time::has_plain_year;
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
    // No controller writes any other, but a person may.
    let is_sound = |entry: &Reached| [entry.since].iter().chain(&entry.until).all(has_plain_year);
    let of_kind = |kind| agreed(lists(subjects, kind)).into_iter().filter(move |it| it.kind == kind && is_sound(it));
    UpgradeKind::ALL.into_iter().flat_map(of_kind).collect()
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

#[test]
fn a_status_gives_no_credit_for_the_other_kind_or_from_a_time_that_cannot_be() {
    let entry = |kind, since| serde_json::json!({"kind": kind, "version": "v1.12.6", "since": since});
    let [good, far] = ["2026-02-01T00:00:00Z", "+262142-12-31T00:00:00Z"];
    let ready = serde_json::json!({"type": "Ready", "status": "True", "reason": "UpToDate", "message": "",
        "lastTransitionTime": good, "observedGeneration": 0});
    let reached = [entry("TalosUpgrade", good), entry("KubernetesUpgrade", good), entry("TalosUpgrade", far)];
    let status = serde_json::from_value(serde_json::json!({"conditions": [ready], "reached": reached})).unwrap();
    let subject = Subject { kind: "TalosUpgrade", status, ..Subject::default() };
    assert_eq!(recorded(std::slice::from_ref(&subject)), subject.status.reached[..1]);
}
