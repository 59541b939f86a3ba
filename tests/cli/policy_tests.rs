//! `talgate test`, and the policy library.

use std::fs;

use crate::support::{Output, Workspace, repository, run, talgate};

const POLICY: &str = "
apiVersion: talgate.dev/v1alpha1
kind: UpgradePolicy
metadata: {name: p}
spec:
  rules:
    - {name: stable, require: step.to.patch > 0, message: No first release.}
    - {name: held, require: '!(\"hold\" in node.labels)', otherwise: Skip}
";

fn with_cases(cases: &str) -> Workspace {
    let test = format!(
        "apiVersion: talgate.dev/v1alpha1
kind: PolicyTest
metadata: {{name: t}}
spec:
  inputs: [../policy.yaml]
  talos: v1.12.6
  facts: {{nodes: [{{name: a, talos: v1.12.2, kubelet: v1.34.1}}, {{name: b, talos: v1.12.2, kubelet: v1.34.1}}]}}
  cases: [{cases}]
"
    );
    Workspace::new().file("policy.yaml", POLICY).file("tests/t.yaml", test)
}

fn test(cases: &str) -> Output {
    with_cases(cases).run(&["test", "."])
}

#[test]
fn the_library_passes_and_every_rule_in_it_is_made_to_fail() {
    let tested = run(talgate(repository()).args(["test", "policies", "--require-coverage"]), "");
    tested.exits(0);
    let index = fs::read_to_string(repository().join("policies/README.md")).unwrap();
    for entry in fs::read_dir(repository().join("policies")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() && name != "builtin" {
            assert!(tested.stdout.matches(&format!("ok    {name}: ")).count() >= 2, "{name}");
            assert!(index.contains(&format!("({name}/policy.yaml)")), "{name}");
        }
    }
}

#[test]
fn each_part_of_an_expectation_can_fail() {
    for (expect, shown) in [
        ("verdict: Denied", "- verdict: Denied\n      + verdict: Allowed"),
        ("order: [b, a]", "+   a"),
        ("order: [[a, b]]", "-   [a, b]"),
        ("passes: [Talos 1.12.7]", "+   Talos v1.12.6"),
        ("start: 2026-01-01T00:00:00Z", "+ start: 2026-03-07T01:00:00Z"),
        ("end: 2026-01-01T00:00:00Z", "+ end: 2026-03-07T01:20:00Z"),
        ("findings: [{rule: p/stable}]", "-   p/stable"),
    ] {
        test(&format!("{{name: c, now: 2026-03-07T01:00:00Z, expect: {{{expect}}}}}")).exits(1).says(shown);
    }
}

#[test]
fn a_warning_that_cannot_be_evaluated_has_not_failed() {
    let policy = POLICY.replace("step.to.patch > 0,", "node.labels.typo == '', otherwise: Warn,");
    let expecting = |finding: &str| {
        let workspace = with_cases(&format!("{{name: c, expect: {{findings: [{{rule: p/stable, {finding}}}]}}}}"));
        workspace.file("policy.yaml", &policy).run(&["test", ".", "--require-coverage"])
    };
    expecting("").exits(1).says("+   p/stable Warn");
    expecting("effect: Warn").exits(1).says("+   p/stable Warn");
    let untested = expecting("effect: Warn, message: has no key");
    assert!(untested.says("ok    t: c").stdout.contains("p/stable"));
}

#[test]
fn a_failed_request_stays_unknown_until_a_case_gives_its_kind() {
    let rule = "  resources: [{as: jobs, apiVersion: batch/v1, kind: Job}]\n  rules:\n    - {name: idle, require: size(resources.jobs) < 2}";
    let facts =
        "{nodes: [{name: a, talos: v1.12.2}], collected: [{apiVersion: batch/v1, kind: Job, unknown: forbidden}]}";
    for (object, verdict) in
        [("apiVersion: v1, kind: ConfigMap", "Unknown"), ("apiVersion: batch/v1, kind: Job", "Allowed")]
    {
        let case = format!("{{name: c, facts: {facts}, resources: [{{{object}}}], expect: {{verdict: {verdict}}}}}");
        with_cases(&case).file("policy.yaml", POLICY.replace("  rules:", rule)).run(&["test", "."]).exits(0);
    }
}

#[test]
fn findings_are_compared_whole() {
    let held =
        |expect: &str| test(&format!("{{name: c, nodes: {{b: {{labels: {{hold: x}}}}}}, expect: {{{expect}}}}}"));
    held("findings: [{rule: p/held, effect: Skip, nodes: [b], message: hold}]").exits(0);
    held("findings: [], ignore: [p/held]").exits(0);
    for wrong in ["", "{rule: p/held, effect: Deny}", "{rule: p/held, nodes: [a]}", "{rule: p/held, message: other}"] {
        held(&format!("findings: [{wrong}]")).exits(1).says("+   p/held Skip on b");
    }
}

#[test]
fn a_rule_that_cannot_be_evaluated_has_not_failed() {
    let case = "{name: c, nodes: {a: {ready: {unknown: down}}}, expect: {findings: [{rule: builtin/node-ready}]}}";
    test(case).exits(1).says("+   builtin/node-ready Unknown on a");
}

#[test]
fn refuses_a_test_that_could_not_fail_for_the_right_reason() {
    for (case, error) in [
        ("", "has no cases"),
        ("{name: c, expect: {}}", "expects nothing"),
        ("{name: c, expect: {ignore: [p/held]}}", "expects nothing"),
        ("{name: c, expect: {findings: [{rule: p/stabel}]}}", "did you mean `p/stable`?"),
        ("{name: c, expect: {verdict: allowed}}", "did you mean `Allowed`?"),
        ("{name: c, tallos: v1.13.0, expect: {order: []}}", "did you mean `talos`?"),
        ("{name: c, nodes: {x: {ready: false}}, expect: {order: []}}", "no node `x`"),
        ("{name: c, nodes: {a: {redy: false}}, expect: {order: []}}", "did you mean `ready`?"),
        ("{name: c, inputs: [gone.yaml], expect: {order: []}}", "cannot read tests/gone.yaml"),
        ("{name: c, facts: gone.yaml, expect: {order: []}}", "cannot read tests/gone.yaml"),
        ("{name: c, documents: [{kind: Job}], expect: {order: []}}", "no upgrade, policy or catalog"),
        ("{name: c, expect: {start: 2026-01-01T00:00:00Z}}", "depends on the time"),
        ("{name: c, expect: {order: []}}, {name: c, expect: {order: []}}", "two cases"),
    ] {
        test(case).exits(2).says(error).says("tests/t.yaml:8:");
    }
    Workspace::new().file("policy.yaml", POLICY).run(&["test", "."]).exits(2).says("no test was found");
}

#[test]
fn lists_the_rules_that_no_test_made_fail() {
    let workspace = with_cases("{name: c, talos: v1.13.0, expect: {verdict: Denied}}")
        .file("untested.yaml", POLICY.replace("{name: p}", "{name: q}"));
    let output = workspace.run(&["test", "."]);
    output.exits(0).says("p/held").says("q/stable");
    assert!(!output.stdout.contains("p/stable"), "{}", output.stdout);
    workspace.run(&["test", ".", "--require-coverage"]).exits(1);
    workspace.run(&["test", ".", "--run", "t: c"]).exits(0).says("1 passed");
    workspace.run(&["test", ".", "--run", "other"]).exits(2);
}

#[test]
fn an_upgrade_in_a_test_stays_out_of_a_plan() {
    let upgrade = "{apiVersion: talgate.dev/v1alpha1, kind: KubernetesUpgrade, metadata: {name: k}, \
                   spec: {kubernetes: {version: '${V}'}}}";
    let workspace =
        with_cases(&format!("{{name: c, vars: {{V: v1.34.2}}, documents: [{upgrade}], expect: {{verdict: Unknown}}}}"));
    workspace.run(&["test", "."]).exits(0);
    let plan = workspace.pipe("nodes: []", &["plan", ".", "--facts", "-", "-o", "json"]);
    assert_eq!(plan.exits(0).json()["verdict"], "Idle");
}

#[test]
fn names_stay_text_in_junit() {
    let cases = r#"{name: "<b a=\"&\">\e]]>", expect: {order: ["</failure>"]}}, {name: fine, expect: {order: [a, b]}}"#;
    with_cases(cases)
        .run(&["test", ".", "-o", "junit"])
        .exits(1)
        .says(r#"<testsuite name="t" tests="2" failures="1">"#)
        .says(r#"name="&#60;b a=&#34;&#38;&#34;&#62;\u{1b}]]&#62;""#)
        .says("-   &#60;/failure&#62;");
}

#[test]
fn a_case_can_give_and_expect_goals() {
    let booted = "nodes: {a: {bootedAt: '2026-01-01T00:00:00Z'}, b: {bootedAt: '2026-03-01T00:00:00Z'}}";
    let given = format!("name: c, talos: v1.12.2, rebootAfter: '2026-02-01T00:00:00Z', {booted}");
    let case = |expect: &str| test(&format!("{{{given}, now: '2026-03-04T12:00:00Z', expect: {{{expect}}}}}"));
    case("goals: {a: [Reboot], b: []}, drains: 1").exits(0);
    case("goals: {a: [Image]}").exits(1).says("+ goals of a: [Reboot]");
    case("drains: 2").exits(1).says("+ drains: 1");
    case("goals: {c: []}").exits(2).says("the facts have no node `c`");
    case("goals: {}").exits(2).says("expects nothing");
    test(&format!("{{{given}, expect: {{drains: 1}}}}")).exits(2).says("depends on the time");
}
