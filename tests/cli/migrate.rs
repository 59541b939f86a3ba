//! `talgate migrate`.

use std::fs;

use serde_json::{Value, json};

use crate::support::Workspace;

const BEFORE: &str = "---
# yaml-language-server: $schema=https://example.com/tuppr.home-operations.com/talosupgrade_v1alpha1.json
apiVersion: &api tuppr.home-operations.com/v1alpha1
kind: TalosUpgrade
metadata:
  name: talos
  annotations:
    tuppr.home-operations.com/reset: again # by hand
spec:
  talos:
    # renovate: datasource=github-releases depName=siderolabs/talos
    version: ${TALOS}
  parallelism: ${AT_ONCE}
  drain:
    deleteLocalData: true
    ignoreDaemonSets: true
  policy: {old: 1, force: true, older: 2, oldest: 3}
  # Both kinds wait for this.
  healthChecks: &checks
    - wait: true
      apiVersion: v1
      kind: Node
      retries: 3 # was 5
      expr: status.ready
---
apiVersion: \"tuppr.home-operations.com/v1alpha1\"
kind: KubernetesUpgrade
metadata: {name: kubernetes}
spec: {kubernetes: {version: v1.34.3}}
---
apiVersion: other.example/v1alpha1
kind: TalosUpgrade
";

const AFTER: &str = "---
apiVersion: &api talgate.dev/v1alpha1
kind: TalosUpgrade
metadata:
  name: talos
  annotations:
    talgate.dev/reset: again # by hand
spec:
  talos:
    # renovate: datasource=github-releases depName=siderolabs/talos
    version: ${TALOS}
  parallelism: ${AT_ONCE}
  policy: {force: true}
  # Both kinds wait for this.
  healthChecks: &checks
    - apiVersion: v1
      kind: Node
      # was 5
      expr: status.ready
---
apiVersion: \"talgate.dev/v1alpha1\"
kind: KubernetesUpgrade
metadata: {name: kubernetes}
spec: {kubernetes: {version: v1.34.3}}
---
apiVersion: other.example/v1alpha1
kind: TalosUpgrade
";

fn read(workspace: &Workspace, name: &str) -> String {
    fs::read_to_string(workspace.path(name)).unwrap()
}

fn upgrade(spec: &str) -> String {
    format!(
        "apiVersion: tuppr.home-operations.com/v1alpha1\nkind: TalosUpgrade\nmetadata: {{name: t}}\nspec:\n  {spec}\n"
    )
}

#[test]
fn edits_only_what_it_must() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for (before, after) in [(BEFORE.to_owned(), AFTER.to_owned()), (windows(BEFORE), windows(AFTER))] {
        let workspace = Workspace::new().file("a.yaml", before);
        workspace.run(&["migrate", ".", "--write"]).exits(0).says("Changed 1 file");
        assert_eq!(read(&workspace, "a.yaml"), after);
        workspace.run(&["migrate", ".", "--write"]).exits(0).says("no document");
    }
}

#[test]
fn the_steps_stay_the_same() {
    let workspace = Workspace::new().file("a.yaml", BEFORE);
    let steps = || {
        let facts = "nodes: [{name: a, role: ControlPlane, talos: v1.12.2, kubelet: v1.34.1}]";
        let args = ["plan", "a.yaml", "--facts=-", "--var=TALOS=v1.12.6", "--var=AT_ONCE=2", "-ojson"];
        workspace.pipe(facts, &args).exits(0).json()["waves"].clone()
    };
    let before = steps();
    assert_eq!(before.as_array().unwrap().len(), 3);
    workspace.run(&["migrate", ".", "--write"]).exits(0);
    assert_eq!(steps(), before);
}

#[test]
fn prints_a_diff_and_the_differences_that_apply() {
    let workspace = Workspace::new().file("a.yaml", BEFORE);
    let output = workspace.run(&["migrate", "a.yaml", "--schema=../talgate.json"]);
    assert!(output.exits(0).stdout.starts_with("--- a/a.yaml\n+++ b/a.yaml\n"));
    output.says("+# yaml-language-server: $schema=../talgate.json\n").says("a.yaml:13: parallelism:");
    output.says("a.yaml:15: Removed: the unknown field `spec.drain.deleteLocalData`").says("a.yaml:17: policy.force:");
    assert!(!output.stderr.contains("hooks"));
    assert_eq!(read(&workspace, "a.yaml"), BEFORE);
}

#[test]
fn migrates_a_patch_and_points_at_its_target() {
    let target = "patches:\n  - target: {group: tuppr.home-operations.com}\n";
    let workspace = Workspace::new().file("patch.yaml", upgrade("parallelism: 2")).file("kustomization.yaml", target);
    workspace.run(&["migrate", ".", "--write"]).exits(0).says("kustomization.yaml:2: Left as it is");
    assert!(read(&workspace, "patch.yaml").starts_with("apiVersion: talgate.dev/"));
}

#[test]
fn one_bad_file_leaves_every_file_alone() {
    for (spec, error) in [
        ("image: {tag: v1.11.1}", "spec.talos.version"),
        ("talos: {version: v1.12.6}\n  maintenanceWindow: {}", "spec.maintenance.windows"),
        ("talos:\n    version: {{ .Values.version }}", "render first"),
        ("talos: {version: v1.12.6}\nsops: {version: 3.9.0}", "decrypt the file"),
    ] {
        let workspace = Workspace::new().file("a.yaml", BEFORE).file("b.yaml", upgrade(spec));
        workspace.run(&["migrate", ".", "--write"]).exits(2).says(error);
        assert_eq!(read(&workspace, "a.yaml"), BEFORE);
    }
}

#[test]
fn json_stays_json() {
    let document = |drain: Value, api_version: &str| {
        let spec = json!({"drain": drain, "talos": {"version": "v1.12.6"}});
        let metadata = json!({"name": "t"});
        format!("{:#}", json!({"apiVersion": api_version, "kind": "TalosUpgrade", "metadata": metadata, "spec": spec}))
    };
    let old = json!({"deleteLocalData": true, "enabled": false, "force": true});
    let workspace = Workspace::new().file("a.json", document(old, "tuppr.home-operations.com/v1alpha1"));
    workspace.run(&["migrate", ".", "--write"]).exits(0);
    assert_eq!(read(&workspace, "a.json"), document(json!({"enabled": false}), "talgate.dev/v1alpha1"));
}

#[test]
fn refuses_to_remove_a_field_that_another_depends_on() {
    let text = upgrade("talos: {version: v1.12.6}\n  old: &count 3\n  parallelism: *count");
    Workspace::new().pipe(&text, &["migrate", "-"]).exits(2).says("<stdin>:6:3").says("by hand");
}

/// Whether the plan drains a worker, and what it says on standard error.
fn drains(text: &str) -> (bool, String) {
    let facts = "nodes: [{name: a, talos: v1.12.2, kubelet: v1.34.1}, {name: b, talos: v1.12.6, kubelet: v1.34.1}]";
    let output = Workspace::new().file("a.yaml", text).pipe(facts, &["plan", "a.yaml", "--facts=-", "-ojson"]);
    (output.exits(0).json()["waves"][0]["steps"][0]["drains"] == true, output.stderr)
}

fn migrated(text: &str) -> String {
    let workspace = Workspace::new().file("a.yaml", text);
    workspace.run(&["migrate", ".", "--write"]).exits(0);
    read(&workspace, "a.yaml")
}

fn ours(text: &str) -> String {
    text.replace("tuppr.home-operations.com", "talgate.dev")
}

fn with_target(settings: &str) -> String {
    upgrade(&format!("talos: {{version: v1.12.6}}\n  {}", settings.replace('\n', "\n  ")))
}

#[test]
fn a_node_is_drained_as_tuppr_would_before_and_after() {
    for (settings, expected) in [
        ("policy: {nodrain: true}", false),
        ("policy: {nodrain: true}\ndrain: {enabled: false}", false),
        ("policy: {nodrain: true, waitForVolumeDetach: true}", true),
        ("policy: {nodrain: true}\ndrain: {enabled: true}", true),
        ("drain: {enabled: false}", true),
    ] {
        let text = with_target(settings);
        assert_eq!((drains(&text).0, drains(&migrated(&text)).0), (expected, expected), "{settings}");
    }
}

#[test]
fn our_own_documents_keep_their_meaning_and_are_warned_of_tuppr_s() {
    for (settings, expected, warning) in [
        ("policy: {nodrain: true, waitForVolumeDetach: true}", false, "`policy.waitForVolumeDetach` has no effect"),
        ("policy: {nodrain: true}\ndrain: {enabled: true}", false, "`drain.enabled` has no effect"),
        ("drain: {enabled: false, disableEviction: true}", true, "pods are deleted"),
    ] {
        let (drains, said) = drains(&ours(&with_target(settings)));
        assert!(drains == expected && said.contains(warning), "{settings}: {said}");
    }
}

#[test]
fn writes_out_what_tuppr_does() {
    for (before, after) in [
        (
            "policy:\n  nodrain: true # why\n  waitForVolumeDetach: true",
            "policy:\n  nodrain: false # why\n  volumeDetachTimeout: 2m\n  waitForVolumeDetach: true",
        ),
        ("drain: {enabled: false, disableEviction: true}", "drain: {enabled: false, disableEviction: false}"),
        (
            "drain: {enabled: false, disableEviction: true}\npolicy: {old: 1, waitForVolumeDetach: true, older: 2}",
            "drain: {enabled: false, disableEviction: true}\npolicy: {volumeDetachTimeout: 2m, waitForVolumeDetach: true}",
        ),
        ("drain:\n  enabled: true", "policy: {volumeDetachTimeout: 2m}\ndrain:\n  enabled: true"),
        ("policy: {}\ndrain: {enabled: true}", "policy: {volumeDetachTimeout: 2m}\ndrain: {enabled: true}"),
        ("policy:\n  old: 1\ndrain: {enabled: true}", "policy: {volumeDetachTimeout: 2m}\ndrain: {enabled: true}"),
        (
            "policy:\n  stage: false\n  old: 1\ndrain: {enabled: true}",
            "policy:\n  volumeDetachTimeout: 2m\n  stage: false\ndrain: {enabled: true}",
        ),
        (
            "hooks:\n  pre:\n  - &a\n    name: a\n    image: a\n  post:\n  - {<<: *a, name: b}\n  - image: c\n    name: c",
            "hooks:\n  pre:\n  - &a\n    name: a\n    tolerations: [{operator: Exists}]\n    image: a\n  post:\n  \
             - {<<: *a, name: b}\n  - tolerations: [{operator: Exists}]\n    image: c\n    name: c",
        ),
    ] {
        for ending in ["\n", "\r\n"] {
            let text = |settings| with_target(settings).replace('\n', ending);
            assert_eq!(migrated(&text(before)), ours(&text(after)));
        }
    }
    let spec = json!({"talos": {"version": "v1.12.6"}, "drain": {"enabled": true}, "hooks": {"pre": [{"name": "a", "image": "a"}]}});
    let document = json!({"apiVersion": "tuppr.home-operations.com/v1alpha1", "kind": "TalosUpgrade", "metadata": {"name": "t"}, "spec": spec});
    for text in [format!("{document}"), format!("{document:#}")] {
        let spec = &serde_json::from_str::<Value>(&migrated(&text)).unwrap()["spec"];
        assert_eq!(spec["policy"], json!({"volumeDetachTimeout": "2m"}));
        assert_eq!(spec["hooks"]["pre"][0]["tolerations"], json!([{"operator": "Exists"}]));
    }
}

#[test]
fn says_what_it_cannot_see() {
    for text in [with_target("policy:\n  nodrain: ${SKIP}"), upgrade("parallelism: 1\n  policy:\n    nodrain: true")] {
        Workspace::new()
            .pipe(&text, &["migrate", "-"])
            .exits(0)
            .says("<stdin>:7: policy.nodrain: This is set by a patch");
    }
}

#[test]
fn changes_nothing_by_a_value_that_the_file_does_not_have() {
    for text in [
        with_target("policy:\n  nodrain: true\ndrain:\n  enabled: ${D:=true}"),
        with_target("policy:\n  nodrain: true\n  waitForVolumeDetach: ${W:-true}"),
        with_target("drain:\n  enabled: ${D:=false}\n  disableEviction: true"),
        with_target("drain:\n  enabled: ${D}\n  disableEviction: true"),
        with_target("drain:\n  disableEviction: ${E:=true}"),
        with_target("policy: ${POLICY}\ndrain:\n  disableEviction: true"),
        upgrade("parallelism: 1\n  drain:\n    disableEviction: true"),
    ] {
        assert_eq!(migrated(&text), ours(&text));
        Workspace::new().pipe(&text, &["migrate", "-"]).exits(0).says("is left for you to change");
    }
    let decided = |policy| {
        with_target(&format!("policy:\n  {policy}\n  waitForVolumeDetach: true\ndrain:\n  enabled: ${{D:=false}}"))
    };
    assert_eq!(migrated(&decided("nodrain: true")), ours(&decided("nodrain: false\n  volumeDetachTimeout: 2m")));
}

#[test]
fn check_plan_and_migrate_name_a_difference_on_its_line() {
    let kubernetes = |settings: &str| {
        with_target(settings)
            .replace("TalosUpgrade", "KubernetesUpgrade")
            .replace("talos: {version: v1.12.6}", "kubernetes: {version: v1.34.1}")
    };
    let facts = "nodes: [{name: a, role: ControlPlane, talos: v1.12.6, kubelet: v1.34.1, apiServer: v1.34.1}]";
    for (text, words) in [
        (with_target("parallelism: 2"), "parallelism: The next node starts"),
        (with_target("policy: {drainTimeout: 5m}"), "policy.drainTimeout: tuppr 0.5.0 has no such field"),
        (with_target("suspend: true"), "suspend: tuppr 0.5.0 has no such field"),
        (with_target("policy: {placement: soft}"), "policy.placement: This has no effect"),
        (with_target("hooks: {pre: [{name: a, image: a}]}"), "hooks.pre: Health checks still apply"),
        (with_target("healthChecks: [{apiVersion: v1, kind: Secret, expr: has(object.data)}]"), "never reads Secrets"),
        (kubernetes("controlPlaneOnly: true"), "controlPlaneOnly: tuppr 0.5.0 has no such field"),
        (kubernetes("maintenance: {windows: [{start: 0 22-2 * * *, duration: 1h}]}"), "maintenance: The windows gate"),
    ] {
        let workspace = Workspace::new().file("a.yaml", &text).file("ours.yaml", migrated(&text));
        for command in [&["check"][..], &["plan", "--facts=-"], &["migrate"]] {
            workspace.pipe(facts, &[command, &["a.yaml"]].concat()).exits(0).says(words).says("a.yaml:6:");
        }
        assert!(!workspace.run(&["check", "ours.yaml"]).exits(0).stderr.contains("tuppr"), "{text}");
    }
    let ordinary = "parallelism: 1\npolicy: {rebootMode: powercycle, force: false}\n\
        healthChecks: [{apiVersion: v1, kind: Node, expr: has(status.a), timeout: 5m}]";
    Workspace::new().pipe(&with_target(ordinary), &["check", "-", "--deny-warnings"]).exits(0);
}

#[test]
fn a_zone_in_the_cron_outranks_the_windows_own() {
    let window =
        "maintenance: {windows: [{start: CRON_TZ=Asia/Tokyo 0 23-1 * * FRI-MON, duration: 1h, timezone: UTC}]}";
    let workspace = Workspace::new().file("a.yaml", with_target(window));
    let facts = "nodes: [{name: a, talos: v1.12.2, kubelet: v1.34.1}]";
    let output = workspace.pipe(facts, &["plan", "a.yaml", "--facts=-", "--now=2026-03-04T12:00:00Z", "-ojson"]);
    assert_eq!(output.exits(0).says("`timezone` has no effect").json()["waves"][0]["start"], "2026-03-05T15:00:00Z");
}
