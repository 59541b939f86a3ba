use super::{Planned, cluster, workers};

const HOLD: &str = r#"name: hold, require: '!("hold" in node.labels)'"#;

#[test]
fn each_effect_does_what_it_says() {
    let case = |effect: &str| {
        workers(2).node("w-1", "labels: {hold: ''}").policy(&format!("rules: [{{{HOLD}, otherwise: {effect}}}]"))
    };
    case("Deny").is("Denied").waves(&[]).findings(&["Deny p/hold w-1"]);
    case("Wait").is("Allowed").waves(&["12:00 w-2", "? w-1"]).findings(&["Wait p/hold w-1"]);
    case("Skip").is("Allowed").waves(&["12:00 w-2"]).findings(&["Skip p/hold w-1"]);
    case("Warn").is("Allowed").waves(&["12:00 w-1", "12:10 w-2"]).findings(&["Warn p/hold w-1"]);
    case("Deny").with("mode: Audit").is("Allowed").findings(&["Warn p/hold w-1"]);
}

#[test]
fn not_knowing_is_never_a_yes() {
    let case = |effect: &str| {
        workers(1).policy(&format!("rules: [{{name: r, require: node.arch == 'amd64', otherwise: {effect}}}]"))
    };
    for (effect, unknown, absent) in [
        ("Deny", "Unknown", "Unknown"),
        ("Skip", "Unknown", "Unknown"),
        ("Wait", "Unknown", "Allowed"),
        ("Warn", "Allowed", "Allowed"),
    ] {
        case(effect).node("w-1", "arch: {unknown: timed out}").is(unknown).says("timed out");
        case(effect).is(absent).says("node.arch");
    }
    Planned::of(&case("Wait").run(&["-o", "json", "--strict"]), "Unknown").says("node.arch");
}

#[test]
fn a_denial_outranks_what_is_unknown_of_the_same_step() {
    let rules = "rules: [{name: rack, require: node.labels.rack == 'a'}, {name: never, require: 'false'}]";
    workers(1).policy(rules).is("Denied").findings(&["Deny p/never w-1"]);
}

#[test]
fn a_failure_in_any_part_of_the_schedule_is_unknown() {
    for (part, id) in [
        ("windows: [{name: x, match: node.labels.a == '', start: '0 2 * * *', duration: 1h}]", "p/x"),
        (
            "freezes: [{name: x, match: node.labels.a == '', from: '2020-01-01T00:00:00Z', until: '2020-01-02T00:00:00Z'}]",
            "p/x",
        ),
        ("stages: [{name: x, match: node.labels.a == ''}]", "p/x"),
        ("order: [{by: node.labels.a}]", "p/order[0]"),
        ("budgets: [{name: x, match: node.role == 'Worker', groupBy: node.labels.a, maxUnavailable: 1}]", "p/x"),
    ] {
        workers(1).policy(part).is("Unknown").findings(&[&format!("Unknown {id} w-1")]);
    }
}

#[test]
fn a_node_whose_readiness_is_unknown_frees_no_slot() {
    workers(1).node("cp-1", "ready: {unknown: no condition}").is("Unknown").says("whether cp-1 is ready: no condition");
}

#[test]
fn a_skipped_dead_node_holds_nothing() {
    let case = workers(2).node("w-2", "{ready: false, talos: {unknown: timeout}}");
    case.is("Unknown").findings(&["Unknown builtin/known-facts w-2"]);
    case.policy("rules: [{name: alive, require: node.ready, otherwise: Skip}]").is("Allowed").waves(&["12:00 w-1"]);
}

#[test]
fn a_waiver_that_ends_before_the_step_starts_does_not_cover_it() {
    let case = |effect: &str| {
        let waivers = "waivers: [{rule: p/r, reason: Urgent., until: '2026-03-04T12:10:00Z'}]";
        workers(2).policy(&format!("{{rules: [{{name: r, require: 'false', otherwise: {effect}}}], {waivers}}}"))
    };
    case("Deny").is("Denied").findings(&["Deny p/r w-2"]).says("Its waiver ends at 2026-03-04T12:10:00Z");
    case("Skip").is("Allowed").waves(&["12:00 w-1"]).findings(&["Skip p/r w-2", "Warn p/r w-1"]);
}

#[test]
fn waivers_do_not_reach_a_policy_that_refuses_them_or_come_from_an_audit() {
    let case = workers(1).policy("rules: [{name: r, require: 'false'}]");
    let waiver = "waivers: [{rule: p/r, reason: Urgent.}]";
    case.clone().document("UpgradePolicy", "q", waiver).is("Allowed");
    case.clone().document("UpgradePolicy", "q", waiver).with("mode: Audit").is("Denied");
    case.clone().with("waivable: false").document("UpgradePolicy", "q", waiver).run(&[]).exits(1).says("has no effect");
    case.with("waivable: false").with(waiver).is("Allowed");
}

#[test]
fn a_broken_message_changes_nothing_and_the_finding_says_what_was_seen() {
    let plan = workers(1)
        .policy("rules: [{name: r, require: node.talos.patch > 4, messageExpression: node.labels.a}]")
        .is("Denied");
    plan.says("Requires `node.talos.patch > 4`. (Its messageExpression failed");
    assert!(plan.0["findings"][0]["seen"]["values"].to_string().contains("node.talos"), "{}", plan.0);
    assert_eq!(plan.0["findings"][0]["source"]["file"], "input.yaml");
}

#[test]
fn health_checks_follow_tupprs_rules() {
    let case = |check: &str, resources: &str| {
        let checks = format!(
            "healthChecks: [{{apiVersion: apps/v1, kind: Deployment, expr: status.readyReplicas > 0, {check}}}]"
        );
        workers(1)
            .with(&checks)
            .facts(&format!("{{resources: [{resources}], collected: [{{apiVersion: apps/v1, kind: Deployment}}]}}"))
    };
    let dns = |status: &str| {
        format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: dns, namespace: a}}, status: {status}}}")
    };
    case("", "").is("Allowed");
    case("name: dns", "").is("Waiting").says("There is no apps/v1 Deployment dns");
    case("labelSelector: {matchLabels: {a: b}}", "").is("Waiting");
    case("", &dns("{readyReplicas: 1}")).is("Allowed").findings(&[]);
    case("", &dns("{}")).is("Waiting").findings(&["Wait talos/healthChecks[0] w-1"]).says("readyReplicas");
    case("", "")
        .facts("collected: [{apiVersion: apps/v1, kind: Deployment, unknown: forbidden}]")
        .is("Unknown")
        .says("forbidden");
}

#[test]
fn control_planes_wait_for_each_other() {
    let case = || cluster(3, 0, "v1.12.6", "v1.34.1").node("cp-1", "talos: v1.12.2").talos("v1.12.6");
    case().node("cp-2", "etcd: {healthy: true, alarms: [NOSPACE]}").is("Waiting").says("raising NOSPACE on cp-2");
    case()
        .node("cp-2", "etcd: {healthy: true, learner: true}")
        .is("Waiting")
        .findings(&["Wait builtin/etcd-quorum cp-1"]);
    case().node("cp-2", "etcd: {unknown: refused}").is("Unknown").findings(&["Unknown builtin/etcd-quorum cp-1"]);
    case().node("cp-3", "apiServerReady: false").is("Waiting").says("cp-3's API server is not ready");
}

#[test]
fn a_minor_that_removes_something_in_use_is_denied() {
    let uses = |component: &str, kind: &str| {
        format!("removals: [{{release: '1.34', component: {component}, kind: {kind}, name: old}}]")
    };
    let healthy = || cluster(1, 1, "v1.12.6", "v1.33.1");
    let api = || healthy().node("cp-1", &uses("kube-apiserver", "API"));
    let denied = api().kubernetes("v1.34.1").is("Denied");
    denied.findings(&["Deny builtin/removed-in-use cp-1"]).says("no longer has kube-apiserver's API old");
    api().kubernetes("v1.33.7").is("Allowed");
    api().kubernetes("v1.34.1").policy("waivers: [{rule: builtin/removed-in-use, reason: Unused.}]").is("Allowed");

    let kubelet = || healthy().node("cp-1", &uses("kubelet", "flag")).kubernetes("v1.34.1");
    kubelet().is("Denied").says("out of the machine config");
    kubelet().with("kubelets: false").is("Allowed");

    let unknown = || healthy().node("w-1", "removals: {unknown: refused}");
    unknown().kubernetes("v1.34.1").is("Unknown").findings(&["Unknown builtin/removed-in-use w-1"]);
    unknown().kubernetes("v1.33.7").is("Allowed");
}

#[test]
fn every_mistake_in_values_is_reported_at_once() {
    let policy = "{windows: [{name: a, start: '0 0 30 2 *', duration: 1w, timezone: Europe/Berln}], \
        budgets: [{name: a, maxUnavailable: 0%}], freezes: [{name: f, from: '2026-01-02T00:00:00Z', until: '2026-01-01T00:00:00Z'}], \
        variables: [{name: my-name, expression: '1'}], waivers: [{rule: node-ready, reason: ' '}]}";
    let output = workers(1).with("parallelism: 0").policy(policy).run(&[]);
    for text in [
        "never fires",
        "`1w` is not a duration",
        "did you mean Europe/Berlin?",
        "the name `a` is used twice",
        "a budget of 0",
        "ends before it begins",
        "cannot refer to `my-name`",
        "did you mean `builtin/node-ready`?",
        "needs a reason",
        "at least 1",
    ] {
        output.exits(2).says(text);
    }
    assert_eq!(output.stdout, "");
}

#[test]
fn a_hold_names_the_nodes_of_later_stages_too() {
    let case = cluster(3, 1, "v1.12.2", "v1.34.1").talos("v1.12.6").with("suspend: true");
    case.is("Waiting").findings(&["Wait talos/suspend cp-1 cp-2 cp-3 w-1"]);
}

#[test]
fn a_kubelet_is_disruptive_only_when_its_minor_changes() {
    let case = cluster(1, 1, "v1.12.6", "v1.34.1").node("w-1", "kubelet: v1.33.1").kubernetes("v1.34.2");
    case.policy("rules: [{name: r, require: '!step.disruptive', otherwise: Warn}]")
        .is("Allowed")
        .findings(&["Warn p/r w-1"]);
}

#[test]
fn slips_that_would_open_a_gate_are_pointed_out() {
    workers(1).annotated("talgate.dev/suspended: 'true'").run(&[]).says("did you mean `talgate.dev/suspend`?");
    workers(1).node("w-1", "annotations: {talgate.dev/verison: v1.12.2}").run(&[]).says("`talgate.dev/version`?");
    workers(1).node("cp-1", "role: Worker").run(&[]).says("Planned as workers despite `apiServer` or `etcd`: cp-1");
    let jobs = "{resources: [{as: jobs, apiVersion: batch/v1, kind: job}], rules: [{name: r, require: size(resources.jobs) == 0, otherwise: Wait}]}";
    workers(1).policy(jobs).is("Allowed").says("resources.jobs (batch/v1 job)");
}

#[test]
fn a_waiver_lifts_one_thing() {
    let case = workers(1).with("maintenance: {windows: [{start: '0 2 * * *', duration: 1h}]}");
    let policy = "{rules: [{name: maintenance, require: 'false'}], waivers: [{rule: talos/maintenance, reason: Now.}]}";
    case.document("UpgradePolicy", "talos", policy).run(&[]).exits(2).says("both an upgrade's setting and a part");
}
