//! `--base`.

use serde_json::{Value, json};

use crate::reports::{NOW, policy, talos, workers};
use crate::support::{Output, Workspace};

fn branches(base: &str, head: &str) -> Workspace {
    let facts = workers(["w-1", "w-2"]).to_string();
    Workspace::new().file("facts.json", facts).file("base/all.yaml", base).file("head/all.yaml", head)
}

fn plan(workspace: &Workspace, more: &[&str]) -> Output {
    workspace.run(&[&["plan", "head", "--base=base", "--facts=facts.json", NOW], more].concat())
}

fn comparison(base: &str, head: &str) -> Value {
    plan(&branches(base, head), &["-o", "json"]).json()["comparison"].take()
}

/// Each row is a document's text, a part of it, what replaces that part, and the changes that are reported.
#[track_caller]
fn check(document: &str, rows: &[(&str, &str, &str)]) {
    for (from, to, expected) in rows {
        assert!(document.contains(from), "{from}");
        let comparison = comparison(document, &document.replacen(from, to, 1));
        let changes = comparison["changes"].as_array().unwrap_or_else(|| panic!("{comparison}")).iter();
        let changes: Vec<_> =
            changes.map(|it| format!("{} {}", it["direction"], it["subject"]).replace('"', "")).collect();
        assert_eq!(changes.join(", "), *expected, "{from} to {to}");
    }
}

#[test]
fn edits_to_rules_and_waivers_are_called_out() {
    let document = policy(
        "
  waivable: false
  variables: [{name: limit, expression: '3'}]
  resources: [{as: jobs, apiVersion: batch/v1, kind: Job, namespace: backup}]
  rules:
    - {name: a, require: step.to.patch > vars.limit, otherwise: Deny, message: Old.}
    - {name: b, match: step.reboots, require: size(resources.jobs) == 0, otherwise: Wait}
  waivers:
    - {rule: p/a, reason: Urgent., version: v1.12.6, until: '2026-04-01T00:00:00Z'}",
    );
    check(
        &document,
        &[
            ("Old.", "New.", ""),
            ("version: v1", "version: 1", ""),
            ("- {name: b", "# ", "Looser p/b"),
            ("name: b", "name: c", "Changed p/c"),
            ("Deny", "Warn", "Looser p/a"),
            ("Deny", "Skip", "Looser p/a"),
            ("Wait", "Warn", "Looser p/b"),
            ("Wait", "Skip", "Changed p/b"),
            ("Wait", "Deny", "Stricter p/b"),
            ("name: a,", "name: a, match: step.reboots,", "Looser p/a"),
            ("match: step.reboots,", "", "Stricter p/b"),
            ("match: step.reboots", "match: node.ready", "Changed p/b"),
            ("== 0", "< 9", "Changed p/b"),
            ("size(resources.jobs) == 0", "'true'", "Looser p/b"),
            ("  rules:", "  rules:\n    - {name: c, require: node.ready}", "Stricter p/c"),
            ("  rules:", "  mode: Audit\n  rules:", "Looser p"),
            ("waivable: false", "", "Looser p"),
            ("'3'", "'0'", "Changed p/vars.limit"),
            ("backup", "empty", "Changed p/resources.jobs"),
            ("version: v1.12.6,", "", "Looser p/a"),
            ("v1.12.6", "v1.12.7", "Looser p/a"),
            ("2026-04", "2026-05", "Looser p/a"),
            ("2026-04-01", "2026-03-20", "Stricter p/a"),
            (
                "  waivers:",
                "  waivers:\n    - {rule: builtin/no-downgrade, reason: Back.}",
                "Looser builtin/no-downgrade",
            ),
        ],
    );
    let audit = document.replace("  rules:", "  mode: Audit\n  rules:");
    check(&audit, &[("Audit", "Enforce", "Looser p/a, Stricter p")]);
    check(&audit.replace("Wait", "Skip"), &[("Audit", "Enforce", "Looser p/a, Changed p")]);
}

#[test]
fn edits_to_the_schedule_are_called_out() {
    let document = policy(
        "
  windows: [{name: w, start: 0 2 * * SAT, duration: 4h}]
  freezes: [{name: f, from: '2026-12-20T00:00:00Z', until: '2027-01-04T00:00:00Z'}]
  stages: [{name: s, match: node.ready, soak: 1h}, {name: t}]
  budgets: [{name: b, groupBy: node.zone, maxUnavailable: 2, oneGroupAtATime: true, cooldown: 10m}]
  estimates: {talos: 20m}",
    );
    check(
        &document,
        &[
            ("4h", "240m", ""),
            ("windows:", "#", "Looser p/w"),
            ("4h", "5h", "Looser p/w"),
            ("4h", "3h", "Stricter p/w"),
            ("SAT", "MON", "Changed p/w"),
            ("4h", "4h, match: step.reboots", "Changed p/w"),
            ("4h}", "4h}, {name: x, start: 0 9 * * *, duration: 1h}", "Looser p/x"),
            ("freezes:", "#", "Looser p/f"),
            ("12-20", "12-24", "Looser p/f"),
            ("01-04", "01-02", "Looser p/f"),
            ("01-04", "01-09", "Stricter p/f"),
            ("soak: 1h", "soak: 5m", "Looser p/s"),
            (", {name: t}", "", "Looser p/t"),
            (
                "{name: s, match: node.ready, soak: 1h}, {name: t}",
                "{name: t}, {name: s, match: node.ready, soak: 1h}",
                "Changed p",
            ),
            ("budgets:", "#", "Looser p/b"),
            ("Unavailable: 2", "Unavailable: 10", "Looser p/b"),
            ("Unavailable: 2", "Unavailable: 1", "Stricter p/b"),
            ("Unavailable: 2", "Unavailable: 1%", "Changed p/b"),
            ("Time: true", "Time: false", "Looser p/b"),
            (", cooldown: 10m", "", "Looser p/b"),
            ("node.zone", "node.name", "Changed p/b"),
            ("estimates:", "#", "Looser estimates.talos"),
        ],
    );
}

#[test]
fn edits_to_upgrades_and_the_catalog_are_called_out() {
    let upgrade = talos(
        "v1.12.6",
        "suspend: true
  parallelism: 2
  nodeSelector: {matchLabels: {pool: a}}
  policy: {waitForVolumeDetach: true}
  healthChecks: [{apiVersion: v1, kind: Node, expr: status.ready}]
  maintenance: {windows: [{start: 0 2 * * *, duration: 1h}]}
  hooks: {pre: [{name: backup, image: backup}]}",
    );
    let catalog = "---\napiVersion: talgate.dev/v1alpha1\nkind: ReleaseCatalog\nmetadata: {name: c}\n\
                   spec: {talos: [{latest: v1.12.9, kubernetes: {min: '1.30', max: '1.35'}}]}";
    check(
        &(upgrade + catalog),
        &[
            ("v1.12.6", "v1.12.7", ""),
            ("suspend: true", "", "Looser talos/suspend"),
            ("parallelism: 2", "parallelism: 3", "Looser talos/parallelism"),
            ("parallelism: 2", "", "Changed talos/parallelism"),
            ("nodeSelector:", "#", "Looser talos"),
            ("healthChecks:", "#", "Looser talos/healthChecks"),
            ("status.ready", "status.other", "Changed talos/healthChecks[0]"),
            ("maintenance:", "#", "Looser talos/maintenance"),
            ("0 2", "0 9", "Changed talos/maintenance"),
            ("hooks:", "#", "Looser talos"),
            ("Detach: true", "Detach: true, force: true, nodrain: true", "Looser talos, Looser talos"),
            ("Detach: true}", "Detach: false}\n  drain: {disableEviction: true}", "Looser talos, Looser talos"),
            ("name: talos", "name: talos, annotations: {talgate.dev/approved: v1.12}", "Looser talos"),
            ("talos}\nspec:", "other}\nspec:\n  drain: {disableEviction: true}", "Looser other, Changed other"),
            ("1.35", "1.36", "Looser catalog/talos-1.12"),
            ("1.30", "1.31", "Stricter catalog/talos-1.12"),
        ],
    );
}

#[test]
fn what_a_first_upgrade_would_run_is_called_out() {
    let hooks = "hooks: {pre: [{name: a, image: i}, {name: b, image: i}]}";
    let mirrored = talos("v1.34.3, imageRepository: registry.example", hooks)
        .replace("TalosUpgrade", "KubernetesUpgrade")
        .replace("talos:", "kubernetes:");
    plan(&branches("", &mirrored), &[]).says("A new hook, `b`, runs a Job.").says("+ registry.example");
    check(&talos("v1.12.6", hooks), &[("a, image: i}, {name: b", "b, image: i}, {name: a", "Changed talos")]);
}

#[test]
fn a_deleted_policy_is_called_out_in_every_format() {
    let upgrade = talos("v1.12.6", "");
    let workspace = branches(&format!("{upgrade}---\n{}", policy("{rules: [{name: no, require: 'false'}]}")), &upgrade);
    for format in ["text", "json", "markdown", "github", "sarif", "html"] {
        plan(&workspace, &["-o", format])
            .exits(0)
            .says("The whole policy is removed.")
            .says("This Deny rule is removed.");
    }
    plan(&workspace, &[]).says("The verdict was Denied, and is now Allowed. Adds 2 steps and 2 reboots.");
}

#[test]
fn steps_reboots_and_the_end_are_compared() {
    let found = comparison(
        &talos("v1.12.5", "policy: {nodrain: true}"),
        &talos("v1.12.6", "parallelism: 2\n  policy: {nodrain: true}"),
    );
    assert_eq!([&found["stepsAdded"][1]["to"], &found["stepsRemoved"][1]["to"]], ["v1.12.6", "v1.12.5"]);
    assert_eq!([&found["rebootsAdded"], &found["rebootsRemoved"], &found["endsLaterBySeconds"]], [0, 0, -600]);
    assert_eq!(found["changes"][0]["source"], json!({"file": "head/all.yaml", "line": 6, "column": 16}));
    let back = comparison(&talos("v1.12.6", ""), &talos("v1.12.2", ""));
    assert_eq!((&back["rebootsRemoved"], &back["endsLaterBySeconds"]), (&json!(2), &Value::Null));
}

#[test]
fn a_denied_bump_is_not_called_the_same() {
    let workspace = branches(&talos("v1.12.2", ""), &talos("v1.12.1", ""));
    plan(&workspace, &[]).exits(1).says("was UpToDate, and is now Denied. Neither plan has a step.");
}

#[test]
fn an_empty_or_broken_base_leaves_the_verdict_alone() {
    for (version, code) in [("v1.12.6", 0), ("v1.12.1", 1)] {
        plan(&branches("", &talos(version, "")), &[]).exits(code).says("The base has no upgrade or policy.");
        let broken = branches(&talos("latest", ""), &talos(version, ""));
        plan(&broken, &["-o", "markdown"]).exits(code).says("nothing was compared").says("base/all.yaml:5");
        assert_eq!(plan(&broken, &["-o", "json"]).json()["comparison"]["status"], "BaseInvalid");
    }
    plan(&branches("", &talos("v1.12.6", "")), &["--base=missing"]).exits(0).says("cannot read missing");
}

#[test]
fn the_base_has_its_own_paths_and_variables() {
    let upgrade = talos("'${TALOS}'", "");
    let workspace = branches(&upgrade, &upgrade).file("old.env", "TALOS=v1.12.2").file("new.env", "TALOS=v1.12.6");
    let workspace = workspace.file("more/p.yaml", policy("{}"));
    plan(&workspace, &["--var-file=new.env"]).exits(0).says("The steps are the same. It ends at the same time.");
    let output = plan(&workspace, &["--var-file=new.env", "--base-var-file=old.env", "--base=more"]);
    output.exits(0).says("Adds 2 steps and 2 reboots.").says("The whole policy is removed.");
}

#[test]
fn new_goals_and_their_approvals_are_called_out() {
    let document = "
apiVersion: talgate.dev/v1alpha1
kind: TalosUpgrade
metadata: {name: t, annotations: {talgate.dev/approved: v1.12/schematic-aaaaaaaaaaaa}}
spec:
  talos: {version: v1.12.6, schematic: Configured, rebootAfter: '2026-01-01T00:00:00Z'}
";
    check(
        document,
        &[
            ("Configured", &"b".repeat(64), "Changed t"),
            ("schematic: Configured,", "", "Changed t"),
            ("2026-01", "2026-02", "Changed t"),
            ("00:00:00Z", "01:00:00+01:00", ""),
            ("aaaa}", "aaaa/reboot-20260101T000000Z}", "Looser t"),
            ("v1.12/schematic-a", "v1.12.6/schematic-b", "Looser t"),
            ("/schematic-aaaaaaaaaaaa", "", "Stricter t"),
        ],
    );
    check(&policy("{drainOnce: false}"), &[("false", "true", "Changed p")]);
}

#[test]
fn edits_to_limits_protected_pods_and_deadlines_are_called_out() {
    let document = policy(
        "
  resources: [{as: db, apiVersion: a.io/v1, kind: Db, optional: false}]
  limits:
    - {name: rate, max: 3, per: 1d}
    - {name: zones, groupBy: node.zone, max: 1, per: 1h}
  protectedPods:
    - {name: jobs, namespace: ml, labelSelector: {matchLabels: {a: b}}, timeout: 1d}
    - {name: builds, namespace: ci}
  waivers:
    - {rule: p/rate, reason: Due., from: '2026-04-02T00:00:00Z'}",
    );
    check(
        &document,
        &[
            ("per: 1d", "per: 24h", ""),
            (", timeout: 1d", "", ""),
            ("optional: false", "optional: true", "Looser p/resources.db"),
            ("max: 3", "max: 4", "Looser p/rate"),
            ("max: 3", "max: 2", "Stricter p/rate"),
            ("per: 1d", "per: 20h", "Looser p/rate"),
            ("max: 3", "max: 3, match: step.reboots", "Looser p/rate"),
            ("max: 3", "max: 3, groupBy: node.name", "Looser p/rate"),
            ("groupBy: node.zone, ", "", "Stricter p/zones"),
            ("- {name: zones", "# ", "Looser p/zones"),
            ("name: zones", "name: racks", "Changed p/racks"),
            ("- {name: builds", "# ", "Looser p/builds"),
            ("{a: b}", "{a: b, c: d}", "Looser p/jobs"),
            ("namespace: ml, ", "", "Stricter p/jobs"),
            ("namespace: ml", "namespace: ai", "Changed p/jobs"),
            ("timeout: 1d", "timeout: 1h", "Changed p/jobs"),
            ("04-02", "04-01", "Looser p/rate"),
            ("04-02", "04-03", "Stricter p/rate"),
        ],
    );
}
