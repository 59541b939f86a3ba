//! No guard vanishes in silence, and a hold says what it saw.

use super::*;

const CANARY: &str = "stages: [{name: canary, match: node.name == 'w-1', soak: 1h}]";
const TAINTED: &str = "object: {spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}}";

impl Planned {
    fn finding(&self, rule: &str) -> &Value {
        Self::items(&self.0["findings"]).find(|finding| finding["rule"] == rule).unwrap_or(&Value::Null)
    }

    fn drains(&self) -> Vec<bool> {
        let steps = Self::items(&self.0["waves"]).flat_map(|wave| Self::items(&wave["steps"]));
        steps.map(|step| step["drains"] == true).collect()
    }
}

#[test]
fn a_stage_with_a_soak_must_try_the_version_first() {
    let case = workers(2).policy(CANARY);
    let skip = "rules: [{name: hold, require: node.name != 'w-1', otherwise: Skip}]";
    let skipped = case.clone().with(skip);
    skipped.is("Waiting").waves(&["? w-2"]).findings(&["Wait p/canary w-2", "Skip p/hold w-1"]).says("w-1 is skipped");
    skipped.clone().node("w-1", "talos: {unknown: no route}").is("Waiting").waves(&["? w-2"]);
    let waived = skipped.with("waivers: [{rule: p/canary, reason: It is in repair.}]");
    waived.is("Allowed").findings(&["Skip p/hold w-1", "Warn p/canary w-2"]);

    let pinned = |version| case.clone().node("w-1", &format!("annotations: {{talgate.dev/version: {version}}}"));
    pinned("v1.12.2").is("Waiting").waves(&["? w-2"]).says("w-1 stays at v1.12.2");
    pinned("v1.12.4").is("Allowed").waves(&["12:00 w-1", "? w-2"]).says("w-1 stays at v1.12.4");
    pinned("v1.12.7").is("Allowed").waves(&["12:00 w-1", "13:10 w-2"]);
    case.node("w-1", "talos: v1.12.6").is("Allowed").waves(&["12:00 w-2"]).findings(&[]);
}

#[test]
fn only_a_stage_with_a_soak_and_selected_nodes_must_be_proven() {
    let pinned = "{annotations: {talgate.dev/version: v1.12.2}, labels: {spare: ''}}";
    let case = workers(2).node("w-1", pinned);
    case.clone().policy("stages: [{name: canary, match: node.name == 'w-1'}]").is("Allowed").waves(&["12:00 w-2"]);
    let unselected = case.with("nodeSelector: {matchExpressions: [{key: spare, operator: DoesNotExist}]}");
    unselected.policy(CANARY).is("Allowed").waves(&["12:00 w-2"]);
}

#[test]
fn nodes_that_must_catch_up_go_before_the_canary_with_a_warning() {
    let case = cluster(1, 2, "v1.12.6", "v1.33.7").node("w-1", "kubelet: v1.32.1").node("w-2", "kubelet: v1.30.1");
    let plan = case.kubernetes("v1.34.2").policy(CANARY).is("Allowed");
    plan.findings(&["Warn p/canary w-2"]).says("Older nodes catch up to v1.33.7");
    let case = cluster(0, 2, "v1.10.9", "v1.33.7").node("w-1", "talos: v1.11.2").talos("v1.12.6").policy(CANARY);
    case.is("Allowed").waves(&["12:00 w-2", "12:10 w-1", "13:20 w-2"]).findings(&["Warn p/canary w-2"]);
}

#[test]
fn a_rollback_waits_for_no_soak() {
    let case = cluster(0, 2, "v1.12.7", "v1.34.1").talos("v1.12.6").policy(CANARY);
    let case = case.with("waivers: [{rule: builtin/no-downgrade, reason: It is bad.}]");
    case.facts("run: {soaks: [{stage: p/canary, until: '2026-03-05T00:00:00Z'}]}")
        .is("Allowed")
        .waves(&["12:00 w-1", "12:10 w-2"]);
}

#[test]
fn a_snapshots_soak_lasts_as_long_as_the_policy_under_review_says() {
    let soak = "run: {soaks: [{stage: p/canary, since: '2026-03-04T11:30:00Z', until: '2026-03-04T11:40:00Z'}]}";
    let case = workers(2).node("w-1", "talos: v1.12.6").facts(soak);
    case.clone().policy(CANARY).is("Waiting").waves(&["12:30 w-2"]);
    case.policy(&CANARY.replace("1h", "30m")).is("Allowed");
}

#[test]
fn a_drain_needs_a_node_that_takes_its_pods() {
    let case = workers(2).with("parallelism: 2").node("cp-1", TAINTED);
    assert_eq!(case.is("Allowed").waves(&["12:00 w-1", "12:10 w-2"]).drains(), [true, true]);
    case.clone().node("cp-1", "object: {}").is("Allowed").waves(&["12:00 w-1 w-2"]);

    let case = case.node("w-2", "{talos: v1.12.6, cordoned: true}");
    case.is("Waiting").findings(&["Wait builtin/room-to-drain w-1"]).says("w-2 is cordoned");
    case.clone().node("w-2", "{cordoned: false, ready: false}").is("Waiting").says("w-2 is not ready");
    case.clone().node("w-2", "cordoned: {unknown: no answer}").is("Unknown").says("no answer");
    assert_eq!(case.clone().with("policy: {nodrain: true}").is("Allowed").drains(), [false]);
    assert_eq!(case.policy("waivers: [{rule: builtin/room-to-drain, reason: x}]").is("Allowed").drains(), [true]);
}

#[test]
fn a_node_whose_pods_could_never_move_is_not_drained_and_facts_without_taints_defer() {
    assert_eq!(workers(1).node("cp-1", TAINTED).is("Allowed").drains(), [false]);
    let machine = "{installImage: '', schematic: '', extensions: [], platform: metal, secureBoot: false}";
    let strict = Planned::of(&workers(1).node("w-1", machine).run(&["-o", "json", "--strict"]), "Allowed");
    assert_eq!((strict.drains(), &strict.finding("builtin/room-to-drain")["effect"]), (vec![true], &json!("Deferred")));
}

#[test]
fn a_guard_that_fits_no_node_says_so() {
    for guard in [
        "windows: [{name: g, match: MATCH, start: '0 * * * *', duration: 1h}]",
        "freezes: [{name: g, match: MATCH, from: '2027-01-01T00:00:00Z', until: '2027-02-01T00:00:00Z'}]",
        "budgets: [{name: g, match: MATCH, maxUnavailable: 1}]",
        "stages: [{name: g, match: MATCH}]",
    ] {
        let case = |matcher| workers(1).policy(&guard.replace("MATCH", matcher));
        case("node.zone == 'north'").is("Allowed").findings(&["Warn p/g"]).says("fits no node");
        case("node.zone == 'north'").with("mode: Audit").is("Allowed").findings(&[]);
        case("node.name == 'cp-1'").is("Allowed").findings(&[]);
        case("cluster.size > 9 && node.ready").is("Allowed").findings(&[]);
    }
}

#[test]
fn a_soak_that_no_step_can_begin_says_so() {
    let shadowed =
        "stages: [{name: all, match: node.role == 'Worker'}, {name: canary, match: node.name == 'w-1', soak: 1h}]";
    workers(2).policy(shadowed).is("Allowed").findings(&["Warn p/canary"]).says("earlier stages take");
    let case = workers(2).node("w-2", "labels: {pool: a}").with("nodeSelector: {matchLabels: {pool: a}}");
    case.policy(CANARY).is("Allowed").findings(&["Warn p/canary"]).says("no upgrade selects");
}

#[test]
fn a_warning_stays_while_its_step_is_in_flight() {
    let step =
        "{node: w-1, kind: Talos, from: v1.12.2, to: v1.12.6, upgrade: talos, startedAt: '2026-03-04T11:59:00Z'}";
    let rules = "rules: [{name: a, require: step.to != 'v1.12.6', otherwise: Warn}, {name: b, require: node.ready, otherwise: Warn}]";
    workers(1).policy(rules).facts(&format!("run: {{inFlight: [{step}]}}")).is("Waiting").findings(&["Warn p/a w-1"]);
}

#[test]
fn a_freeze_until_further_notice_is_what_holds() {
    let freeze = "freezes: [{name: stop, from: '2020-01-01T00:00:00Z', until: '9999-12-31T23:59:59Z'}]";
    let case = workers(1).policy(freeze);
    for case in [case.clone(), case.with("windows: [{name: nights, start: '0 2 * * *', duration: 4h}]")] {
        let plan = case.is("Waiting");
        plan.waves(&["? w-1"]).says("Frozen from 2020");
        assert!(Planned::items(&plan.0["waves"][0]["after"]).any(|id| id == "p/stop"), "{:#}", plan.0);
    }
}

#[test]
fn a_hold_shows_the_values_in_the_objects_that_it_read() {
    let store = |name, health| json!({"apiVersion": "a.example/v1", "kind": "Store", "metadata": {"name": name}, "status": {"health": health}});
    let case = workers(1).facts(&json!({"resources": [store("a", "OK"), store("b", "WARN")]}).to_string());
    let check =
        case.clone().with("healthChecks: [{apiVersion: a.example/v1, kind: Store, expr: status.health == 'OK'}]");
    let seen = check.is("Waiting").finding("talos/healthChecks[0]")["seen"]["values"].to_string();
    assert!(seen.contains("WARN") && !seen.contains("OK"), "{seen}");
    let rule = case.policy("resources: [{as: s, apiVersion: a.example/v1, kind: Store}]");
    let rule =
        rule.with(r#"rules: [{name: r, require: "resources.s.all(s, s.status.health == 'OK')", otherwise: Wait}]"#);
    assert_eq!(rule.is("Waiting").finding("p/r")["seen"]["values"]["resources.s[*].status.health"], r#""OK" / "WARN""#);
}

#[test]
fn the_way_out_is_one_that_works() {
    let closed = "{waivable: false, windows: [{name: w, start: '0 2 * * *', duration: 4h}]}";
    workers(1)
        .policy(closed)
        .is("Waiting")
        .says("add a waiver to UpgradePolicy p, which takes none from other policies");
    let downgrade = workers(2).node("w-1", "talos: v1.12.6").talos("v1.12.2").is("Denied");
    assert_eq!(downgrade.0["reach"][0]["version"], "v1.12.6");
}

#[test]
fn force_is_called_out() {
    workers(1).with("policy: {force: true}").is("Allowed").findings(&["Warn talos/force"]).says("policy.force");
}
