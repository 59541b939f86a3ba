//! Limits, deadlines, protected pods and optional resources.

use super::*;

const HOURLY: &str = "limits: [{name: slow, max: 1, per: 1h}]";
const BY_ZONE: &str = "limits: [{name: slow, groupBy: node.zone, max: 1, per: 1h}]";

fn in_zones(case: Case, zones: &str) -> Case {
    zones.chars().enumerate().fold(case, |case, (index, zone)| {
        case.node(&format!("w-{}", index + 1), &format!("labels: {{topology.kubernetes.io/zone: {zone}}}"))
    })
}

fn rebooted(node: &str, at: &str) -> String {
    let starts = format!("starts: [{{node: {node}, at: '2026-03-04T{at}:00Z'}}]");
    format!(
        "run: {{started: [{{kind: Talos, from: v1.12.2, to: v1.12.6, target: v1.12.6, upgrade: talos, {starts}}}]}}"
    )
}

#[test]
fn a_limit_holds_like_a_window_and_is_shared_by_a_wave_and_by_passes() {
    let case =
        workers(4).policy("limits: [{name: slow, max: 3, per: 1d}]").with("budgets: [{name: b, maxUnavailable: 4}]");
    let plan = case.clone().is("Allowed");
    plan.waves(&["12:00 w-1 w-2 w-3", "2026-03-05T12:00 w-4"])
        .findings(&["Wait p/slow w-4"])
        .says("At most 3 steps may start in 24h");
    assert_eq!(plan.0["waves"][1]["after"], json!(["p/slow"]));
    for format in ["text", "markdown", "html"] {
        case.run(&["-o", format]).says("p/slow");
    }
    workers(1).kubernetes("v1.34.3").policy(HOURLY).is("Allowed").waves(&[
        "12:00 w-1",
        "13:00 cp-1",
        "14:00 cp-1",
        "15:00 w-1",
    ]);
}

#[test]
fn each_group_has_its_own_rate_and_every_limit_must_agree() {
    let case = in_zones(workers(4), "aabb");
    case.clone().policy(BY_ZONE).is("Allowed").waves(&["12:00 w-1", "12:10 w-3", "13:00 w-2", "13:10 w-4"]);
    case.policy("limits: [{name: each, groupBy: node.name, max: 1, per: 1d}, {name: all, max: 1, per: 30m}]")
        .is("Allowed")
        .waves(&["12:00 w-1", "12:30 w-2", "13:00 w-3", "13:30 w-4"])
        .findings(&["Wait p/all w-2 w-3 w-4"]);
}

#[test]
fn past_steps_count_as_they_were_and_one_of_a_lost_node_counts_in_every_group() {
    let case = in_zones(workers(3), "aab").node("w-1", "talos: v1.12.6");
    case.clone().policy(BY_ZONE).facts(&rebooted("w-1", "11:30")).is("Allowed").waves(&["12:00 w-3", "12:30 w-2"]);
    case.clone().policy(BY_ZONE).facts(&rebooted("w-1", "11:00")).is("Allowed").waves(&["12:00 w-2", "12:10 w-3"]);
    case.clone().policy(BY_ZONE).facts(&rebooted("gone", "11:30")).is("Waiting").waves(&["12:30 w-2", "12:40 w-3"]);
    let old_nodes = "limits: [{name: slow, match: node.talos < 'v1.12.6', max: 1, per: 1h}]";
    case.clone().policy(old_nodes).facts(&rebooted("w-1", "11:30")).is("Waiting").waves(&["12:30 w-2", "13:30 w-3"]);
    let step =
        "{node: w-1, kind: Talos, from: v1.12.2, to: v1.12.6, upgrade: talos, startedAt: '2026-03-04T11:55:00Z'}";
    case.policy(HOURLY).facts(&format!("run: {{inFlight: [{step}]}}")).is("Waiting").waves(&["12:55 w-2", "13:55 w-3"]);
}

#[test]
fn a_limit_that_cannot_be_evaluated_is_unknown_and_a_wrong_one_is_refused() {
    workers(2).policy("limits: [{name: slow, groupBy: node.labels.rack, max: 1, per: 1h}]").is("Unknown").says("rack");
    for (spec, expected) in [
        ("limits: [{name: a, max: 0, per: 1h}]", "`max` must be at least 1"),
        ("limits: [{name: a, max: 1, per: 32d}]", "at most 744h"),
        ("limits: [{name: a, match: now.getHours() > 1, max: 1, per: 1h}]", "cannot read `now`"),
        ("protectedPods: [{name: a}]", "which pods"),
        ("{protectedPods: [{name: a, namespace: b}], waivers: [{rule: p/a, reason: No.}]}", "cannot be waived"),
        (
            "waivers: [{rule: builtin/node-ready, reason: No., from: '2027-01-02T00:00:00Z', until: '2027-01-01T00:00:00Z'}]",
            "ends before",
        ),
    ] {
        workers(1).policy(spec).run(&[]).exits(2).says(expected);
    }
}

#[test]
fn a_waiver_with_from_is_a_deadline_for_whatever_waits() {
    let waiver = |more: &str| format!("waivers: [{{rule: p/a, reason: Due., from: '2026-03-04T18:00:00Z', {more}}}]");
    for holds in [
        "windows: [{name: a, start: '0 2 1 * *', duration: 4h}]",
        "freezes: [{name: a, from: '2026-01-01T00:00:00Z', until: '9999-01-01T00:00:00Z'}]",
        "rules: [{name: a, require: step.approved, otherwise: Wait}]",
        "rules: [{name: a, require: now.getFullYear() > 2026, otherwise: Wait}]",
    ] {
        let plan = workers(1).policy(holds).with(&waiver("")).is("Waiting");
        plan.waves(&["18:00 w-1"]).findings(&["Wait p/a w-1", "Warn p/a w-1"]).says("Waived from 2026-03-04T18:00:00Z");
        let other = workers(1).policy(holds).with(&waiver("version: v1.12.7")).is("Waiting");
        assert_ne!(other.0["waves"][0]["start"], "2026-03-04T18:00:00Z");
    }
    let limited = workers(3).policy("limits: [{name: a, max: 1, per: 1d}]").with(&waiver(""));
    limited.is("Allowed").waves(&["12:00 w-1", "18:00 w-2", "18:10 w-3"]);
    let denied = workers(1).policy("rules: [{name: a, require: step.approved}]").with(&waiver(""));
    denied.is("Denied").says("Its waiver begins at 2026-03-04T18:00:00Z");
    denied.at("2026-03-04T18:00:00Z").is("Allowed");
}

#[test]
fn a_request_has_the_time_that_the_facts_give_for_that_target() {
    let case =
        workers(1).policy("rules: [{name: age, require: now >= step.requestedAt + duration('2h'), otherwise: Wait}]");
    let requested = |version| {
        format!(
            "run: {{requested: [{{kind: TalosUpgrade, name: talos, targets: [{{target: {version}, at: '2026-03-04T11:00:00Z'}}]}}]}}"
        )
    };
    case.clone().facts(&requested("v1.12.6")).is("Waiting").waves(&["13:00 w-1"]);
    case.clone().facts(&requested("v1.12.5")).is("Waiting").waves(&["14:00 w-1"]);
    case.facts("run: {requested: {unknown: forbidden}}").is("Unknown").says("forbidden");
}

#[test]
fn only_a_kind_that_is_not_served_makes_an_optional_resource_empty() {
    let case = |optional: bool, answer: &str| {
        workers(1)
            .policy(&format!("resources: [{{as: db, apiVersion: a.io/v1, kind: Db, optional: {optional}}}]"))
            .with("rules: [{name: none, require: size(resources.db) == 0}]")
            .facts(&format!("collected: [{{apiVersion: a.io/v1, kind: Db, {answer}}}]"))
    };
    case(true, "notServed: true").is("Allowed").findings(&[]);
    case(false, "notServed: true").is("Unknown").says("does not serve a.io/v1 Db");
    case(true, "unknown: forbidden").is("Unknown").says("forbidden");
}

#[test]
fn both_steps_under_one_drain_count_and_need_room_together() {
    let case = |max| {
        let case =
            cluster(1, 2, "v1.12.2", "v1.33.1").node("cp-1", "{talos: v1.12.6, kubelet: v1.34.1, apiServer: v1.34.1}");
        case.talos("v1.12.6")
            .kubernetes("v1.34.1")
            .policy(&format!("{{drainOnce: true, limits: [{{name: a, max: {max}, per: 1h}}]}}"))
    };
    case(3).is("Allowed").waves(&["12:00 w-1", "12:10 w-1", "13:00 w-2", "13:10 w-2"]).says("need room together");
    case(1).is("Allowed").waves(&["12:00 w-1", "13:00 w-2", "14:00 w-1", "15:00 w-2"]);
}
