//! Plans from facts in which the controller has a run under way.

use super::{Case, Planned, cluster, workers};

fn flying(case: Case, node: &str, more: &str) -> Case {
    let step = format!(
        "{{node: {node}, kind: Talos, from: v1.12.2, to: v1.12.6, upgrade: talos, startedAt: '2026-03-04T11:56:00Z'}}"
    );
    let silent = "{ready: false, talos: {unknown: rebooting}, schematic: {unknown: rebooting}}";
    case.node(node, silent).facts(&format!("run: {{inFlight: [{step}], {more}}}"))
}

#[test]
fn a_silent_node_in_flight_keeps_its_slot() {
    flying(workers(2), "w-1", "").is("Waiting").waves(&["12:06 w-2"]);
    flying(workers(1), "w-1", "").is("Waiting").waves(&[]);
    flying(workers(2), "w-1", "").at("2026-03-04T15:00:00Z").is("Waiting").waves(&["15:01 w-2"]);
}

#[test]
fn nothing_starts_beside_a_step_of_a_pass_that_other_inputs_chose() {
    let case = flying(workers(3).with("parallelism: 3"), "w-1", "pass: {kind: Talos, to: v1.12.6, inputs: other}");
    case.is("Waiting").waves(&["12:06 w-2 w-3"]);
}

#[test]
fn the_next_control_plane_is_planned_as_if_the_one_in_flight_comes_back() {
    let case = cluster(3, 0, "v1.12.2", "v1.34.1").talos("v1.12.6").node("cp-1", "etcd: {unknown: rebooting}");
    flying(case, "cp-1", "").is("Waiting").waves(&["12:06 cp-2", "12:16 cp-3"]).findings(&[]);
}

#[test]
fn a_silent_api_server_has_the_version_that_the_journal_gives_and_not_its_kubelets() {
    let mut case = cluster(3, 0, "v1.12.6", "v1.33.7").talos("v1.12.6").kubernetes("v1.33.7");
    case = case.node("cp-1", "{kubelet: v1.31.7, apiServer: {unknown: rebooting}}");
    case = flying(case, "cp-1", "");
    case.facts["run"]["inFlight"][0]["apiServer"] = "v1.33.7".into();
    case.is("Waiting").passes(&["Kubelet v1.33.7 cp-1"]);
}

#[test]
fn a_node_with_a_target_of_its_own_is_counted_apart() {
    let case = workers(1).node("w-1", "annotations: {talgate.dev/version: v1.12.2}");
    assert_eq!(case.is("UpToDate").0["upgrades"][0]["overridden"], 1);
    case.run(&[]).says("2 of 2 nodes at it; 1 with another target in its version annotation");
}

#[test]
fn soaks_and_cooldowns_of_the_run_hold_the_next_step() {
    let soak = "run: {soaks: [{stage: p/canary, until: '2026-03-04T12:30:00Z'}]}";
    let case = workers(1).policy("stages: [{name: canary, match: 'false', soak: 1h}]").facts(soak);
    case.is("Waiting").waves(&["12:30 w-1"]).findings(&["Wait p/canary w-1"]);
    let cooldown = "run: {cooldowns: [{budget: p/b, node: cp-1, until: '2026-03-04T12:04:00Z'}]}";
    let case = workers(1).policy("budgets: [{name: b, maxUnavailable: 1, cooldown: 5m}]").facts(cooldown);
    case.is("Waiting").waves(&["12:04 w-1"]).says("cp-1 is cooling down");
}

#[test]
fn a_renamed_soak_or_cooldown_holds_as_it_will_in_the_cluster() {
    let times = "since: '2026-03-04T11:50:00Z', until: '2026-03-04T12:10:00Z'";
    let cooldown = format!("run: {{cooldowns: [{{budget: p/old, node: cp-1, {times}}}]}}");
    let budget = |matcher| {
        let budgets = format!("budgets: [{{name: new, match: {matcher}, maxUnavailable: 1, cooldown: 30m}}]");
        workers(1).policy(&budgets).facts(&cooldown)
    };
    budget("'true'").is("Waiting").waves(&["12:20 w-1"]).findings(&["Wait p/new w-1"]);
    budget("node.name == 'w-1'").is("Allowed");
    let taken = "budgets: [{name: old, maxUnavailable: 2}, {name: new, maxUnavailable: 1, cooldown: 30m}]";
    workers(1).policy(taken).facts(&cooldown).is("Waiting").waves(&["12:20 w-1"]);

    let of = "of: {kind: Talos, version: v1.12.6, target: v1.12.6}";
    let stage = |node, times| {
        let stages = format!("stages: [{{name: new, match: node.name == '{node}', soak: 30m}}]");
        workers(1).policy(&stages).facts(&format!("run: {{soaks: [{{stage: p/old, {of}, {times}}}]}}"))
    };
    stage("cp-1", times).is("Waiting").waves(&["12:20 w-1"]).findings(&["Wait p/new w-1"]);
    stage("w-1", times).is("Allowed");
    stage("cp-1", "since: '2026-03-04T11:50:00Z', until: '2026-03-04T11:50:00Z'").is("Allowed");
}

#[test]
fn a_failed_step_stops_the_run_even_at_the_target() {
    let failed = "run: {failed: [{node: cp-1, message: It never became ready.}]}";
    workers(1).facts(failed).is("Waiting").waves(&["? w-1"]).says("It never became ready.");
    Planned::of(&workers(0).facts(failed).run(&["-o", "json", "--strict"]), "Waiting");
}

#[test]
fn the_leader_that_the_run_began_with_stays_last() {
    let case = cluster(3, 0, "v1.12.2", "v1.34.1").talos("v1.12.6").node("cp-1", "etcd: {healthy: true, leader: true}");
    case.facts("run: {etcdLeader: cp-2}").is("Allowed").passes(&["Talos v1.12.6 cp-1 cp-3 cp-2"]);
}

#[test]
fn a_step_in_flight_counts_only_against_its_own_upgrade() {
    let plan = flying(workers(1).kubernetes("v1.34.1"), "w-1", "").is("Waiting");
    assert_eq!([&plan.0["upgrades"][0]["atTarget"], &plan.0["upgrades"][1]["atTarget"]], [1, 2]);
}
