//! `talgate check`.

use walkdir::WalkDir;

use crate::support::{Workspace, repository, run, talgate};

const FROZEN: &str = "freezes: [{name: f, from: 2026-03-01T00:00:00Z, until: 2026-07-01T00:00:00Z}]";
const NOW: &str = "--now=2026-03-04T12:00:00Z";

fn document(kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: talgate.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

fn policy(spec: &str) -> String {
    document("UpgradePolicy", "p", spec)
}

fn window(name: &str, start: &str, duration: &str) -> String {
    format!("{{name: {name}, start: '{start}', duration: {duration}}}")
}

fn warnings(text: &str) -> Vec<String> {
    let report = Workspace::new().pipe(text, &["check", "-", NOW, "-o", "json"]).exits(0).json();
    report["warnings"].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn warns_once_of_each_likely_mistake() {
    let saturday = policy(&format!("windows: [{}]", window("w", "0 2 * * SAT", "4h")));
    let sunday = format!("windows: [{}]", window("w", "0 2 * * SUN", "4h"));
    let talos = |more: &str| document("TalosUpgrade", "t", &format!("talos: {{version: v1.12.6}}, {more}"));
    for (text, expected) in [
        (policy("rules: [{name: r, require: 'node.ready || true'}]"), "p/r can never fail"),
        (
            policy("rules: [{name: r, match: 'step.reboots && step.kind == \"Kubelet\"', require: node.ready}]"),
            "never fail",
        ),
        (policy("rules: [{name: r, match: step.reboots, require: 'step.kind == \"Talos\"'}]"), "never fail"),
        (policy("rules: [{name: r, require: 'now.getMonth() != 12', otherwise: Wait}]"), "getMonth() is never 12"),
        (policy("variables: [{name: v, expression: 'now.getMonth() == 12'}]"), "getMonth() is never 12"),
        (policy(&format!("windows: [{}]", window("w", "0 2 * * *", "5m"))), "shorter than a Talos step of 10m"),
        (saturday.clone() + &document("UpgradePolicy", "q", &sunday), "p/w, q/w never meet"),
        (saturday + &talos("maintenance: {windows: [{start: '0 2 * * SUN', duration: 1h}]}"), "never meet"),
        (policy(FROZEN), "in the next 90 days, under p/f"),
        (policy(&format!("{FROZEN}, waivers: [{{rule: p/f, reason: x, version: v1.12.7}}]")) + &talos(""), "under p/f"),
        (policy(&format!("windows: [{}]", window("w", "0 2 1 12 *", "4h"))), "in the next 90 days, under p/w"),
        (policy("waivers: [{rule: builtin/node-ready, reason: x, until: 2026-03-04T12:00:00Z}]"), "expired"),
        (policy("stages: [{name: s, match: '\"canary\" in node.labels'}]"), "workers before control planes"),
        (talos("policy: {force: true}"), "policy.force"),
        (talos("healthChecks: [{apiVersion: v1, kind: Node, expr: 'true'}]"), "can never fail"),
        (policy("") + "---\napiVersion: talgate.io/v1\nkind: Gate\n", "its API group is `talgate.io`"),
    ] {
        let found = warnings(&text);
        assert!(found.len() == 1 && found[0].contains(expected), "{text}{found:?}");
    }
}

#[test]
fn is_silent_about_what_only_looks_like_one() {
    let only = |matcher: &str, day: &str, duration: &str| {
        format!("windows: [{{name: w, match: '{matcher}', start: '0 2 * * {day}', duration: {duration}}}]")
    };
    for text in [
        policy("rules: [{name: r, match: 'node.zone == \"a\"', require: 'false'}]"),
        policy("rules: [{name: r, require: '!(\"hold\" in node.labels)'}]"),
        policy(&format!("windows: [{}, {}]", window("a", "0 2 * * *", "1h"), window("b", "0 3 * * *", "5m"))),
        policy(&only("!step.reboots", "*", "5m")),
        policy(&only("step.reboots", "SAT", "4h"))
            + &document("UpgradePolicy", "q", &only("!step.reboots", "SUN", "4h")),
        policy(
            "freezes: [{name: f, match: 'node.zone == \"a\"', from: 2026-03-01T00:00:00Z, until: 2027-01-01T00:00:00Z}]",
        ),
        policy(&format!("{FROZEN}, waivers: [{{rule: p/f, reason: x}}]")),
        policy(&format!("{FROZEN}, waivers: [{{rule: p/f, reason: x, version: v1.12.6}}]"))
            + &document("TalosUpgrade", "t", "talos: {version: v1.12.6}"),
        policy("waivers: [{rule: builtin/node-ready, reason: x, until: 2026-03-04T12:00:01Z}]"),
        policy("stages: [{name: a, match: 'node.role == \"ControlPlane\" && node.zone == \"a\"'}]"),
        policy("stages: [{name: a, match: '\"node-role.kubernetes.io/control-plane\" in node.labels'}, {name: b}]"),
    ] {
        assert_eq!(warnings(&text), [""; 0], "{text}");
    }
}

#[test]
fn the_examples_and_the_library_raise_no_alarm() {
    let files = WalkDir::new(repository().join("examples")).into_iter().map(|entry| entry.unwrap().into_path());
    let examples: Vec<_> =
        files.filter(|path| path.ends_with("upgrades.yaml")).map(|path| path.with_file_name("")).collect();
    assert!(examples.len() >= 5, "{examples:?}");
    for folder in examples.into_iter().chain([repository().join("policies")]) {
        run(talgate(repository()).args(["check", "--deny-warnings", NOW]).arg(folder), "").exits(0);
    }
}

#[test]
fn warnings_fail_only_on_request_and_errors_always() {
    let workspace = Workspace::new()
        .file("warn.yaml", policy("rules: [{name: r, require: 'true'}]"))
        .file("wrong.yaml", policy("rules: [{name: r, require: node.redy}]"));
    workspace.run(&["check", "warn.yaml"]).exits(0).says("warn.yaml:5:").says("0 errors, 1 warning");
    workspace.run(&["check", "warn.yaml", "--deny-warnings"]).exits(1);
    let report = workspace.run(&["check", "wrong.yaml", "-o", "json"]).exits(2).json();
    assert_eq!(report["errors"][0]["source"]["line"], 5);
    workspace.run(&["check", "warn.yaml", "-o", "github"]).exits(0).says("::warning file=warn.yaml,line=5,");
    workspace.run(&["check", "wrong.yaml", "-o", "github"]).exits(2).says("::error file=wrong.yaml,line=5,");
}
