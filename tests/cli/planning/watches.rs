//! Queries, a stage's `require` and audits, in a dry run.

use super::*;

const ERRORS: &str = "queries: [{as: errors, promql: 'job:errors'}]";

fn calm(require: &str) -> Case {
    workers(1).policy(&format!("{{{ERRORS}, rules: [{{name: calm, require: '{require}', otherwise: Wait}}]}}"))
}

fn errors(result: &str) -> String {
    format!("queries: [{{promql: 'job:errors', {result}}}]")
}

/// Another command, on the same documents. Its facts are in YAML.
fn command(case: &Case, args: &[&str]) -> Output {
    let documents: Vec<_> = case.documents.iter().map(Value::to_string).collect();
    let workspace = Workspace::new().file("input.yaml", documents.join("\n---\n"));
    workspace
        .file("facts.yaml", format!("---\n{}", case.facts))
        .run(&[args, &["input.yaml", "--facts=facts.yaml"]].concat())
}

#[test]
fn only_a_whole_answer_is_calm() {
    let case = || calm("!queries.errors.exists(s, s.value >= 1)");
    case().facts(&errors("samples: [{value: 0}, {labels: {job: a}, value: '-Inf'}]")).is("Allowed").findings(&[]);
    case().facts(&errors("samples: [{value: '+Inf'}]")).is("Waiting").findings(&["Wait p/calm w-1"]);
    case().facts(&errors("samples: [{value: 'NaN'}]")).is("Unknown").says("NaN");
    case().facts(&errors("samples: []")).is("Unknown").says("mayBeEmpty");
    case().facts(&errors("unknown: timed out")).is("Unknown").says("timed out");
    let may_be_empty = case().with("queries: [{as: errors, promql: \"job:errors\\n\", mayBeEmpty: true}]");
    may_be_empty.facts(&errors("samples: []")).is("Allowed");
    case().is("Allowed").says("`job:errors`, which needs --prometheus-url");
    case().run(&["--strict"]).exits(3);
}

#[test]
fn a_hold_shows_the_samples_that_decided_it_as_text() {
    let quiet = (0..50).map(|pod| format!("{{labels: {{pod: p{pod}}}, value: 0}},")).collect::<String>();
    let facts = errors(&format!(r#"samples: [{quiet} {{labels: {{pod: "<b>\n::error::"}}, value: 2}}]"#));
    for require in [
        "queries.errors.all(s, s.value == 0)",
        "size(queries.errors.filter(s, s.value > 1)) == 0",
        r#"queries.errors.filter(s, s.labels.pod != "").all(s, s.value < 0.5)"#,
    ] {
        let case = calm(require).facts(&facts);
        case.run(&[]).says(r#"queries.errors = 2 for {pod="<b>\n::error::"} (of 51 samples)"#);
        assert!(!case.run(&["-o", "html"]).stdout.contains("<b>\\n"));
    }
    let case = calm("queries.errors.all(s, s.value == 0)").facts(&facts);
    assert_eq!(command(&case, &["eval", "queries.errors[50].value"]).json(), 2.0);
}

#[test]
fn mistakes_have_their_place_and_a_way_out() {
    for (spec, says) in [
        ("rules: [{name: a, require: 'size(queries.eror) == 0'}]", "queries.errors"),
        ("rules: [{name: a, require: 'queries.errors.all(s, s.valeu < 1)'}]", "no field `valeu`"),
        ("rules: [{name: a, require: 'queries.errors.all(s, s.value == \"0\")'}]", "double"),
        ("stages: [{name: a, require: node.ready}]", "a stage's `require` cannot read `node`"),
        ("variables: [{name: r, expression: step.reboots}], stages: [{name: a, require: vars.r}]", "`vars.r` reads"),
        ("stages: [{name: a, otherwise: Halt}]", "without `require`"),
        ("stages: [{name: a, require: 'true', otherwise: Deny}]", "Wait, Halt"),
        ("audits: [{name: a, require: step.reboots}]", "an audit cannot read `step`"),
        ("budgets: [{name: a, maxUnavailable: 1, match: 'size(queries.errors) > 0'}]", "a budget cannot read"),
    ] {
        workers(1).policy(&format!("{{{ERRORS}, {spec}}}")).run(&[]).exits(2).says(says).says("input.yaml:");
    }
    workers(1).policy("queries: [{as: a, promql: ' '}]").run(&[]).exits(2).says("`promql` is empty");
    for (result, says) in [("samples: [{value: low}]", "must be a number"), ("unknown: null", "either `samples`")] {
        calm("true").facts(&errors(result)).run(&[]).exits(2).says(says).says("facts.json:");
    }
}

#[test]
fn a_dry_run_assumes_a_stages_require_and_knows_of_a_halt() {
    let stage = "{name: canary, match: node.name == 'w-1', soak: 1h, require: 'queries.errors.all(s, s.value < 1)'}";
    let case = workers(2).policy(&format!("{{{ERRORS}, stages: [{stage}]}}")).facts(&errors("samples: [{value: 2}]"));
    case.is("Allowed").waves(&["12:00 w-1", "13:10 w-2"]).findings(&[]).says("On these facts it is false");

    let halt = "{stage: p/canary, upgrade: talos, node: w-1, kind: Talos, target: v1.12.6, message: It rose.}";
    let halted = case.node("w-1", "talos: v1.12.6").facts(&format!("run: {{halted: {halt}}}"));
    halted.is("Waiting").findings(&["Wait p/canary w-2"]).says("It rose.");
    halted.node("cp-1", "talos: v1.12.7").talos("v1.12.7").is("Allowed").findings(&[]);
}

#[test]
fn an_audit_warns_under_any_verdict_and_changes_none() {
    let audit = "audits: [{name: cve, match: node.role == 'Worker', require: node.talos >= 'v1.12.6', message: Old.}]";
    let case = || workers(2).node("w-2", "talos: v1.12.6").policy(audit);
    case().is("Allowed").findings(&["Warn p/cve w-1"]).says("Old.");
    case().with("mode: Audit").is("Allowed").findings(&["Warn p/cve w-1"]);
    let denied = case().with("rules: [{name: never, require: '!step.reboots'}]");
    denied.is("Denied").findings(&["Deny p/never w-1", "Warn p/cve w-1"]);
    let mut idle = case().node("w-2", "talos: {unknown: no answer}");
    idle.documents.remove(0);
    idle.is("Idle").findings(&["Warn p/cve w-2", "Warn p/cve w-1"]).says("no answer");
    command(&idle, &["explain", "--node=w-1"]).says("node.talos  → v1.12.2");
}

#[test]
fn the_comparison_knows_what_a_policy_stops_watching() {
    let policy =
        |spec: String| workers(1).policy(&spec).documents.iter().map(|it| format!("---\n{it}\n")).collect::<String>();
    let stage = |fields: &str| format!("{{{ERRORS}, stages: [{{name: s, {fields}}}]}}");
    let gate = "require: 'size(queries.errors) == 0'";
    for (before, after, direction) in [
        (stage(gate), stage(""), "Looser"),
        (stage(""), stage(gate), "Stricter"),
        (stage(gate), stage("require: 'true'"), "Looser"),
        (stage(&format!("{gate}, otherwise: Halt")), stage(gate), "Looser"),
        (stage(gate), stage(gate).replace("job:errors", "up"), "Changed"),
        (stage(gate), stage(gate).replace("as: errors", "as: errors, mayBeEmpty: true"), "Looser"),
        ("audits: [{name: a, require: node.ready}]".to_owned(), "{}".to_owned(), "Looser"),
    ] {
        let files = Workspace::new().file("base.yaml", policy(before)).file("head.yaml", policy(after.clone()));
        let files = files.file("facts.json", workers(1).facts.to_string());
        let report = files.run(&["plan", "head.yaml", "--base=base.yaml", "--facts=facts.json", "-o", "json"]).json();
        let changes = Planned::items(&report["comparison"]["changes"]);
        assert_eq!(Vec::from_iter(changes.map(|change| &change["direction"])), [direction], "{after}");
    }
}
