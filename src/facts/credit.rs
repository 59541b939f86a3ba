//! Whether what another cluster has reached counts for a version, and from when.

use chrono::TimeDelta;

use crate::api::time::Time;
use crate::api::{Reached, UpgradeKind, Version};

#[derive(Debug, PartialEq)]
pub enum NoCredit {
    NotReached,
    /// After so long, which is less than the soak.
    MovedOn(TimeDelta),
    WentBack(Version),
}

/// When the cluster has run `version` for `soak`, or will have.
pub fn credit(reached: &[Reached], kind: UpgradeKind, version: &Version, soak: TimeDelta) -> Result<Time, NoCredit> {
    let of_kind = || reached.iter().filter(|entry| entry.kind == kind);
    let below = of_kind().filter(|entry| entry.version < *version).max_by_key(|entry| entry.since);
    let (kept, lost): (Vec<_>, Vec<_>) = of_kind()
        .filter(|entry| entry.version == *version)
        .partition(|entry| below.is_none_or(|below| below.since < entry.since || below.until == Some(entry.since)));
    let length = |entry: &Reached| entry.until.map(|until| (until - entry.since).max(TimeDelta::zero()));
    let whole = kept.iter().filter(|entry| length(entry).is_none_or(|length| length >= soak));
    whole.map(|entry| entry.since + soak).min().ok_or_else(|| {
        match (kept.iter().filter_map(|entry| length(entry)).max(), below.filter(|_| !lost.is_empty())) {
            (Some(longest), _) => NoCredit::MovedOn(longest),
            (None, Some(below)) => NoCredit::WentBack(below.version.clone()),
            (None, None) => NoCredit::NotReached,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credit_outlasts_a_later_version_and_not_an_earlier_one() {
        let day = |day| Time::UNIX_EPOCH + TimeDelta::days(day);
        let patch = |patch: u32| format!("v1.12.{patch}").parse::<Version>().unwrap();
        let of = |entries: &[(u32, i64, Option<i64>)]| {
            let entry = |&(number, since, until): &(u32, i64, Option<i64>)| Reached {
                kind: UpgradeKind::TalosUpgrade,
                version: patch(number),
                since: day(since),
                until: until.map(day),
            };
            let reached: Vec<_> = entries.iter().map(entry).collect();
            let ask = |kind| credit(&reached, kind, &patch(6), TimeDelta::days(3));
            assert_eq!(ask(UpgradeKind::KubernetesUpgrade), Err(NoCredit::NotReached));
            ask(UpgradeKind::TalosUpgrade)
        };
        assert_eq!(of(&[(5, 0, Some(1)), (6, 1, None)]), Ok(day(4)));
        assert_eq!(of(&[(5, 1, Some(1)), (6, 1, None)]), Ok(day(4)));
        assert_eq!(of(&[(6, 1, Some(4)), (7, 4, None)]), Ok(day(4)));
        assert_eq!(of(&[(6, 1, Some(3)), (7, 3, None)]), Err(NoCredit::MovedOn(TimeDelta::days(2))));
        assert_eq!(of(&[(7, 1, None)]), Err(NoCredit::NotReached));
        assert_eq!(of(&[(5, 9, None), (6, 1, Some(9))]), Err(NoCredit::WentBack(patch(5))));
        assert_eq!(of(&[(6, 1, Some(9)), (5, 9, Some(10)), (6, 11, None)]), Ok(day(14)));
    }
}
