//! Versions, ranges, durations and times.

use chrono::SubsecRound;

use crate::api::time::{format_duration, format_time, parse_duration, parse_time};
use crate::api::{Minor, Version};
use crate::policy::cel::range::{RangeError, VersionRange};

/// Each line of the input, such as "2026-12-20T00:00:00.5+01:00" or "1.13.0-rc.1", is tried as each kind of value.
pub fn versions(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let lines = || text.lines().take(4);
    lines().for_each(prints_and_parses_back);
    let versions: Vec<Version> = lines().chain(["1.13.0-rc.1", "1.13.0"]).flat_map(str::parse).collect();
    for a in &versions {
        versions.iter().for_each(|b| orders_consistently(a, b, &versions));
        lines().for_each(|range| holds_if_each_comparison_does(range, a));
    }
}

fn prints_and_parses_back(text: &str) {
    let bare = text.strip_prefix('v').unwrap_or(text);
    if let Ok(version) = text.parse::<Version>() {
        assert_eq!(version.to_string(), format!("v{bare}"));
    }
    if let Ok(minor) = text.parse::<Minor>() {
        assert_eq!(minor.to_string(), bare);
    }
    if let Ok(duration) = parse_duration(text) {
        assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }
    if let Ok(time) = parse_time(text) {
        assert_eq!(parse_time(&format_time(time)), Ok(time.trunc_subsecs(0)));
    }
}

fn contains(range: &str, version: &Version) -> Option<Result<bool, RangeError>> {
    Some(range.parse::<VersionRange>().ok()?.contains(version))
}

fn orders_consistently(a: &Version, b: &Version, others: &[Version]) {
    assert_eq!(a.cmp(b), b.cmp(a).reverse());
    assert_eq!(a.cmp(b).is_eq(), a == b);
    assert!(others.iter().all(|c| !(a < b && b < c) || a < c));
    assert_eq!(a.minors_behind(b).cmp(&0), b.line().cmp(&a.line()));
    match contains(&format!("<{b}"), a).unwrap() {
        Ok(holds) => assert_eq!(holds, a < b),
        Err(_) => assert!(a.prerelease.is_some() && *b == Version::new(a.major, a.minor, a.patch)),
    }
    assert_eq!(contains(&format!(">={}", b.line()), a), Some(Ok(a.line() >= b.line())));
}

fn holds_if_each_comparison_does(range: &str, version: &Version) {
    let parts: Option<Vec<_>> = range.split(',').map(|part| contains(part, version)).collect();
    let whole = contains(range, version);
    assert_eq!(whole.is_some(), parts.is_some());
    let (Some(whole), Some(parts)) = (whole, parts) else { return };
    assert_eq!(whole == Ok(true), parts.iter().all(|part| *part == Ok(true)));
    assert_eq!(whole == Ok(false), parts.contains(&Ok(false)));
}
