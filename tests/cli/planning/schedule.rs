use super::{cluster, workers};

#[test]
fn the_etcd_leader_goes_last_and_control_planes_go_alone() {
    let case = cluster(3, 2, "v1.12.2", "v1.34.1").node("cp-1", "etcd: {healthy: true, leader: true}").talos("v1.12.6");
    case.with("parallelism: 9")
        .is("Allowed")
        .waves(&["12:00 cp-2", "12:10 cp-3", "12:20 cp-1", "12:30 w-1 w-2"])
        .findings(&[]);
}

#[test]
fn order_keys_compare_as_their_type() {
    let case =
        workers(3).node("w-1", "labels: {n: '9'}").node("w-2", "labels: {n: '10'}").node("w-3", "labels: {n: '-1'}");
    case.policy("order: [{by: int(node.labels.n), descending: true}]")
        .is("Allowed")
        .passes(&["Talos v1.12.6 w-2 w-1 w-3"]);
}

#[test]
fn a_slot_is_filled_as_soon_as_it_is_free() {
    let late = "windows: [{name: late, match: node.name == 'w-2', start: '5 12 * * *', duration: 1h}]";
    let case = workers(4).with("parallelism: 2").policy(late);
    case.is("Allowed").waves(&["12:00 w-1 w-3", "12:10 w-2 w-4"]);
    workers(2).with("parallelism: 2").policy(late).is("Allowed").waves(&["12:00 w-1", "12:05 w-2"]);
}

#[test]
fn a_node_that_is_down_holds_its_group_and_with_one_group_at_a_time_the_others() {
    let case = |more: &str| {
        let budget = format!("budgets: [{{name: b, groupBy: \"'b' in node.labels\", maxUnavailable: 1, {more}}}]");
        workers(2).node("w-2", "labels: {b: ''}").node("cp-1", "ready: false").policy(&budget)
    };
    case("").is("Allowed").waves(&["12:00 w-2", "? w-1"]).findings(&["Wait p/b w-1"]).says("cp-1 is not ready");
    case("oneGroupAtATime: true").is("Waiting").waves(&["? w-1", "? w-2"]);
}

#[test]
fn a_budget_follows_what_steps_change() {
    let case = workers(4).policy("budgets: [{name: old, match: node.talos < 'v1.12.6', maxUnavailable: 50%}]");
    case.is("Allowed").waves(&["12:00 w-1 w-2", "12:10 w-3", "12:20 w-4"]);
}

#[test]
fn soaks_and_cooldowns_reach_into_the_next_pass() {
    let case = cluster(1, 2, "v1.12.6", "v1.34.2").node("w-1", "talos: v1.12.2").node("w-2", "kubelet: v1.34.1");
    let case = case.talos("v1.12.6").kubernetes("v1.34.2");
    case.clone()
        .policy("stages: [{name: all, soak: 1h}]")
        .is("Allowed")
        .waves(&["12:00 w-1", "13:10 w-2"])
        .findings(&[]);
    let waived = "{stages: [{name: all, soak: 1h}], waivers: [{rule: p/all, reason: Urgent.}]}";
    case.clone().policy(waived).is("Allowed").waves(&["12:00 w-1", "12:10 w-2"]).findings(&["Warn p/all w-2"]);
    case.policy("budgets: [{name: b, maxUnavailable: 1, cooldown: 5m}]")
        .is("Allowed")
        .waves(&["12:00 w-1", "12:15 w-2"]);
}

#[test]
fn a_rule_sees_steps_in_flight() {
    let case = workers(3)
        .with("parallelism: 3")
        .policy("rules: [{name: calm, require: cluster.unavailable < 2, otherwise: Wait}]");
    case.is("Allowed").waves(&["12:00 w-1 w-2", "12:10 w-3"]).findings(&[]);
}

#[test]
fn a_clock_rule_is_searched_for_each_node_and_together_with_windows() {
    let rule = "rules: [{name: hour, require: now.getHours() == int(node.labels.hour), otherwise: Wait}]";
    let case = workers(2).node("w-1", "labels: {hour: '20'}").node("w-2", "labels: {hour: '14'}").policy(rule);
    case.is("Waiting").waves(&["14:00 w-2", "20:00 w-1"]).findings(&["Wait p/hour w-1 w-2"]);
    let friday = case.with("windows: [{name: friday, start: '30 14 * * FRI', duration: 8h}]");
    friday.is("Waiting").waves(&["2026-03-06T14:30 w-2", "2026-03-06T20:00 w-1"]);
}

#[test]
fn a_clock_rule_that_never_holds_waits_for_facts() {
    let case = workers(1).policy("rules: [{name: r, require: now.getFullYear() > 2030, otherwise: Wait}]");
    case.is("Waiting").waves(&["? w-1"]).findings(&["Wait p/r w-1"]);
}

#[test]
fn a_window_shorter_than_the_step_denies_every_node() {
    let case = cluster(3, 1, "v1.12.2", "v1.34.1")
        .talos("v1.12.6")
        .policy("windows: [{name: w, start: '0 2 * * *', duration: 9m}]");
    case.is("Denied").findings(&["Deny p/w cp-1 cp-2 cp-3 w-1"]).says("for a step of 10m");
}

#[test]
fn the_longest_estimate_wins_even_below_the_default() {
    let case = workers(2).policy("estimates: {talos: 4m}").document("UpgradePolicy", "q", "estimates: {talos: 6m}");
    case.is("Allowed").waves(&["12:00 w-1", "12:06 w-2"]);
}

#[test]
fn the_same_inputs_give_the_same_bytes_and_the_id_ignores_the_time() {
    let case = workers(3).policy("rules: [{name: r, require: 'false', otherwise: Warn}]");
    assert_eq!(case.run(&["-o", "json"]).stdout, case.run(&["-o", "json"]).stdout);
    assert_eq!(case.is("Allowed").0["id"], case.clone().at("2027-01-01T00:00:00Z").is("Allowed").0["id"]);
    assert_ne!(case.is("Allowed").0["id"], workers(2).is("Allowed").0["id"]);
}

#[test]
fn a_clock_rule_finds_the_first_minute_however_it_reads_the_time() {
    for (require, start) in [
        ("now.getHours('Asia/Kathmandu') == 20", "14:15 w-1"),
        ("now.getHours('+00:07') == 14", "13:53 w-1"),
        ("now.getHours() == 13 && now.getMinutes() > 6", "13:07 w-1"),
        ("(now + duration('7m')).getHours() == 13", "12:53 w-1"),
        ("now >= timestamp('2026-03-04T12:20:30Z')", "12:21 w-1"),
    ] {
        let policy = format!(
            "{{variables: [{{name: v, expression: \"{require}\"}}], rules: [{{name: r, require: vars.v, otherwise: Wait}}]}}"
        );
        workers(1).policy(&policy).is("Waiting").waves(&[start]);
    }
}

#[test]
fn steps_that_one_rule_holds_alike_go_as_it_lets_them() {
    let case = |require: &str| {
        let case = workers(5).with("parallelism: 9").node("w-3", "labels: {lead: ''}");
        case.policy(&format!("rules: [{{name: r, require: \"{require}\", otherwise: Wait}}]")).is("Allowed")
    };
    case("size(nodes.filter(n, n != node && !n.ready)) < 2").waves(&["12:00 w-1 w-2", "12:10 w-3 w-4", "12:20 w-5"]);
    // Once w-3 has started, the rule lets through those that come after it, and the first two have missed their turn.
    let follows = "'lead' in node.labels || cluster.talos.oldest == step.to || cluster.unavailable > 0";
    case(follows).waves(&["12:00 w-3 w-4 w-5", "? w-1 w-2"]);
}

#[test]
fn each_node_keeps_to_its_own_window() {
    let windows = "windows:
        - {name: a, match: node.name == 'w-1', start: '0 15 * * *', duration: 1h}
        - {name: b, match: \"step.reboots && node.name in ['w-2', 'w-3']\", start: '0 14 * * *', duration: 10m}
        - {name: c, match: \"node.name == 'w-3' || node.name == 'w-4'\", start: '30 14 * * *', duration: 1h}";
    let waves = ["12:00 w-5", "14:00 w-2", "14:30 w-3", "14:40 w-4", "15:00 w-1"];
    workers(5).policy(windows).is("Allowed").waves(&waves);
    let by_label = "windows: [{name: a, match: node.labels.slot == 'a', start: '0 15 * * *', duration: 1h}]";
    workers(1).policy(by_label).is("Unknown").findings(&["Unknown p/a w-1"]);
}

#[test]
fn a_wait_that_ends_within_a_minute_lets_a_step_go_when_a_slot_comes_free() {
    let policy = "{estimates: {talos: 645s}, freezes: [{name: f, match: node.name == 'w-1', \
                  from: '2026-03-04T00:00:00Z', until: '2026-03-04T12:10:30Z'}]}";
    workers(3).policy(policy).is("Allowed").waves(&["12:00 w-2", "12:10 w-1", "12:21 w-3"]);
}

#[test]
fn a_stage_that_is_surveyed_on_two_cores_keeps_each_answer_with_its_node() {
    let rules: Vec<_> =
        (0..60).map(|n| format!("{{name: r{n}, require: node.name != 'w-{n}9', otherwise: Warn}}")).collect();
    let planned = workers(400).with("parallelism: 400").policy(&format!("rules: [{}]", rules.join(","))).is("Allowed");
    let mut expected: Vec<_> = (1..40).map(|n| format!("Warn p/r{n} w-{n}9")).collect();
    expected.sort();
    planned.findings(&expected.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn a_rule_on_the_versions_that_a_pass_moves_is_asked_as_they_move() {
    let case = workers(3).node("w-1", "talos: v1.12.1");
    let rule = |condition| format!("rules: [{{name: r, {condition}, otherwise: Warn}}]");
    for condition in
        ["require: cluster.talos.oldest < '1.12.2'", "match: cluster.talos.oldest > '1.12.1', require: '!node.ready'"]
    {
        case.clone().policy(&rule(condition)).is("Allowed").findings(&["Warn p/r w-2 w-3"]);
    }
}

#[test]
fn a_window_that_reads_other_nodes_is_asked_again_when_they_have_changed() {
    let window =
        |matches: &str| format!("windows: [{{name: late, match: \"{matches}\", start: '0 15 * * *', duration: 1h}}]");
    // The first is told by a part that does not read the node, and the second cannot be told.
    for matches in [
        "node.role == 'Worker' && nodes.filter(n, n.talos == 'v1.12.6').size() > 2",
        "nodes.filter(n, n.talos > node.talos).size() > 2",
    ] {
        workers(3).policy(&window(matches)).is("Allowed").waves(&["12:00 w-1", "12:10 w-2", "15:00 w-3"]);
    }
}

#[test]
fn a_large_cluster_takes_a_budget_that_reads_only_what_steps_leave_alone() {
    let budget = |matches: &str| format!("budgets: [{{name: b, match: \"{matches}\", maxUnavailable: 1}}]");
    workers(1500).policy(&budget("nodes.exists(n, n.zone == node.zone && n != node)")).is("Allowed");
}
