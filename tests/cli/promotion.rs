//! `follows` in a fleet's plan, in `check`, and against the base.

use serde_json::{Value, json};

use crate::fleet::{committed, fleet, plan, talgate};
use crate::reports::{policy, talos, workers};
use crate::support::Workspace;

const FOLLOWS: &str = "{follows: [{name: first, clusters: [staging], soak: 3d}]}";
const BASE: &str = "--base-ref=HEAD";

/// Both have two workers at v1.12.2, and the target v1.12.6.
fn two() -> Workspace {
    let entry = |name| format!("name: {name}, paths: [shared, {name}], facts: {name}.json");
    let workspace = Workspace::new().file("talgate.yaml", fleet(&[&entry("prod"), &entry("staging")]));
    ["prod", "staging"].iter().fold(workspace.file("shared/p.yaml", policy(FOLLOWS)), |workspace, name| {
        workspace
            .file(&format!("{name}/talos.yaml"), talos("v1.12.6", ""))
            .file(&format!("{name}.json"), facts("v1.12.2", json!(null)))
    })
}

fn facts(version: &str, reached: Value) -> String {
    let mut facts = workers(["w-1", "w-2"]);
    facts["nodes"].as_array_mut().unwrap().iter_mut().for_each(|node| node["talos"] = version.into());
    facts["reached"] = reached;
    facts.to_string()
}

fn since(version: &str, since: &str) -> Value {
    json!([{"kind": "TalosUpgrade", "version": version, "since": format!("{since}:00:00Z")}])
}

fn named(name: &str, spec: &str) -> String {
    policy(spec).replace("name: p}", &format!("name: {name}}}"))
}

/// Production's verdict, its start, and what `p/first` says.
fn prod(workspace: &Workspace, more: &[&str]) -> (String, String, String) {
    let cluster = &plan(workspace, &[more, &["-o=json"]].concat()).json()["clusters"][0];
    let findings = cluster["report"]["findings"].as_array().into_iter().flatten();
    let said = findings.filter(|it| it["rule"] == "p/first").map(|it| it["message"].as_str().unwrap()).collect();
    (cluster["verdict"].as_str().unwrap().into(), cluster["start"].as_str().unwrap_or("never").into(), said)
}

#[track_caller]
fn starts(workspace: &Workspace, start: &str) {
    assert_eq!(prod(workspace, &[]).1, format!("{start}:00Z"));
}

#[track_caller]
fn waits(workspace: &Workspace, why: &str) {
    let (verdict, start, said) = prod(workspace, &[]);
    assert!(
        (verdict.as_str(), start.as_str()) == ("Waiting", "never") && said.contains(why),
        "{verdict} {start} {said}"
    );
}

#[test]
fn the_soak_counts_from_the_plans_end_the_record_or_now() {
    starts(&two(), "2026-03-07T12:20");
    starts(&two().file("staging.json", facts("v1.12.6", since("v1.12.6", "2026-03-02T09"))), "2026-03-05T09:00");
    starts(&two().file("staging.json", facts("v1.12.6", json!(null))), "2026-03-07T12:00");
    // A record that the nodes contradict is no evidence.
    starts(&two().file("staging.json", facts("v1.12.2", since("v1.12.6", "2026-01-01T00"))), "2026-03-07T12:20");
    let window = named("w", "{windows: [{name: n, start: '0 2 * * *', duration: 1h}]}");
    starts(&two().file("prod/w.yaml", window), "2026-03-08T02:00");
    assert_eq!(prod(&two(), &["--cluster=prod", "--facts=prod.json"]).1, "2026-03-07T12:20:00Z");
    talgate(&two(), &["explain", "--cluster=prod", "--node=w-1"])
        .exits(0)
        .says("staging has run Talos v1.12.6 for 72h");
}

#[test]
fn a_hop_waits_for_the_target_and_a_rollback_for_nothing() {
    let far = two().file("prod.json", facts("v1.10.2", json!(null)).replace("v1.34.3", "v1.33.3"));
    starts(&far, "2026-03-07T12:20");
    let waiver = named("w", "{waivers: [{rule: builtin/no-downgrade, reason: It broke.}]}");
    starts(&two().file("prod.json", facts("v1.12.7", json!(null))).file("prod/w.yaml", waiver), "2026-03-04T12:00");
}

#[test]
fn a_match_and_a_waiver_let_steps_through() {
    let matching = |matcher: &str| {
        two().file("shared/p.yaml", policy(&FOLLOWS.replace("soak", &format!("match: '{matcher}', soak"))))
    };
    starts(&matching("step.to.minor > step.from.minor"), "2026-03-04T12:00");
    assert_eq!(prod(&matching("node.labels.none == \"\""), &[]).0, "Unknown");
    let waived = two().file("prod/w.yaml", named("w", "{waivers: [{rule: p/first, reason: Urgent.}]}"));
    assert_eq!(prod(&waived, &[]).2, "Waived: Urgent.");
    starts(&waived.file("staging/talos.yaml", talos("v1.12.2", "")), "2026-03-04T12:00");
}

#[test]
fn a_cluster_that_is_broken_held_or_going_back_is_no_yes() {
    let long = || two().file("staging.json", facts("v1.12.6", since("v1.12.6", "2026-01-01T00")));
    starts(&long(), "2026-03-04T12:00");
    starts(&long().file("staging/talos.yaml", talos("v1.12.7", "")), "2026-03-04T12:00");
    waits(&long().file("staging/talos.yaml", talos("v1.12.2", "")), "Its own plan is Denied");
    waits(&long().file("staging/talos.yaml", "apiVersion: talgate.dev/v1alpha1\nkind: Talos"), "It has no plan");
    waits(&long().file("staging/talos.yaml", named("idle", "{}")), "It has no upgrade");
    waits(&two().file("staging.json", facts("v1.12.6", json!({"unknown": "forbidden"}))), "forbidden");
    waits(&two().file("staging/talos.yaml", talos("v1.12.6", "suspend: true")), "has no known end");
    let skip = named("s", "{rules: [{name: s, require: node.name != 'w-2', otherwise: Skip}]}");
    waits(&two().file("staging/s.yaml", skip), "Not all of its nodes");
    let recent = two().file("staging.json", facts("v1.12.6", since("v1.12.6", "2026-03-03T12")));
    waits(&recent.file("staging/talos.yaml", talos("v1.12.7", "")), "It moved on after 24h");

    let mut halted: Value = serde_json::from_str(&facts("v1.12.6", since("v1.12.6", "2026-01-01T00"))).unwrap();
    halted["run"]["halted"] = json!({"stage": "a/b", "upgrade": "talos", "node": "w-1", "kind": "Talos", "target": "v1.12.6", "message": "Errors."});
    waits(&two().file("staging.json", halted.to_string()), "has no known end");
}

#[test]
fn alone_it_is_deferred_or_with_strict_unknown() {
    let alone = ["shared", "prod", "--facts=prod.json"];
    plan(&two(), &alone).exits(0).says("p/first  These facts do not have what staging runs");
    plan(&two(), &[&alone[..], &["--strict"]].concat()).exits(3).says("Plan the fleet");
}

#[test]
fn cycles_and_unknown_names_have_their_line() {
    let follows = |clusters| named("q", &format!("{{follows: [{{name: f, clusters: {clusters}}}]}}"));
    for (clusters, message) in [
        ("[prod]", "staging follows prod, which follows staging"),
        ("[prd]", "did you mean `prod`?"),
        ("[]", "needs from 1 to 100 names"),
        ("['@ops']", "cannot be a cluster's name"),
    ] {
        let workspace = two().file("staging/q.yaml", follows(clusters));
        for command in ["plan", "check"] {
            talgate(&workspace, &[command]).exits(2).says(message).says("staging/q.yaml:4:");
        }
    }
}

#[test]
fn check_warns_when_the_soak_ends_after_the_last_window() {
    let freeze = named("f", "{freezes: [{name: f, from: '2026-03-06T00:00:00Z', until: '2026-09-01T00:00:00Z'}]}");
    talgate(&two(), &["check", "--deny-warnings"]).exits(0);
    talgate(&two().file("prod/f.yaml", freeze), &["check", "--deny-warnings"])
        .exits(1)
        .says("prod has no time for a Talos step in the next 90 days, once staging has soaked")
        .says("start at 2026-09-01T00:00:00Z");
}

#[test]
fn less_waiting_is_a_loosening() {
    for (spec, direction, message) in [
        ("{}", "Looser", "Steps no longer wait for staging."),
        (&*FOLLOWS.replace("3d", "1h"), "Looser", "Its soak is shortened from 72h to 1h."),
        (&*FOLLOWS.replace("[staging]", "[prod]"), "Looser", "It no longer waits for staging."),
        (&*FOLLOWS.replace("3d", "4d"), "Stricter", "Its soak is lengthened from 72h to 96h."),
    ] {
        let report = plan(&committed(two()).file("shared/p.yaml", policy(spec)), &[BASE, "-o=json"]).json();
        let change = &report["clusters"][0]["report"]["comparison"]["changes"][0];
        assert_eq!((&change["direction"], &change["message"]), (&json!(direction), &json!(message)));
    }
}

#[test]
fn a_base_that_waited_for_staging_was_rolled_out_only_if_staging_got_there() {
    assert_eq!(prod(&committed(two()), &[BASE]).0, "UpToDate");
    let behind = committed(two().file("staging/talos.yaml", talos("v1.12.2", "")));
    assert_eq!(prod(&behind, &[BASE]).0, "Waiting");
    assert_eq!(prod(&behind.file("staging/talos.yaml", talos("v1.12.6", "")), &[BASE]).1, "2026-03-07T12:20:00Z");
}

#[test]
fn clusters_with_one_story_are_told_once() {
    let entries =
        ["staging", "a", "b", "c"].map(|name| format!("name: {name}, paths: [shared, prod], facts: prod.json"));
    let workspace = two().file("talgate.yaml", fleet(&entries.each_ref().map(String::as_str)));
    let text = plan(&workspace, &[])
        .exits(0)
        .says("3 clusters  Waiting  Talos v1.12.2  v1.12.6  Sat 2026-03-07 12:20")
        .stdout
        .clone();
    assert_eq!(
        Vec::from_iter(text.lines().filter(|it| it.starts_with("=="))),
        ["== staging", "== a, b, c (alike; this shows a)"]
    );
    assert_eq!(plan(&workspace, &["-v"]).stdout.matches("\n== ").count(), 4);
    plan(&workspace, &["-o=markdown"])
        .says("| `a`, `b`, `c` | ⏳ Waiting |")
        .says("| Sat 2026-03-07 12:40 | `p/first` |");
    let sarif = plan(&workspace, &["-o=sarif"]).json();
    assert_eq!(
        sarif["runs"][0]["results"].as_array().unwrap().iter().filter(|it| it["ruleId"] == "p/first").count(),
        1
    );
    plan(&workspace, &["-o=html"])
        .says("2. After staging")
        .says("p/first: staging soaks until Sat 2026-03-07 12:20 UTC");
}
