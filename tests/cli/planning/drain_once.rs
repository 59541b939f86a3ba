//! One drain for a worker's last Talos step and its kubelet.

use serde_json::Value;

use super::{Case, Planned, cluster};

/// Workers that need a Talos patch and the kubelet's next minor, under a control plane that has both.
fn behind(workers: usize) -> Case {
    let case = cluster(1, workers, "v1.12.2", "v1.33.7");
    let case = case.node("cp-1", "{talos: v1.12.6, kubelet: v1.34.3, apiServer: v1.34.3}");
    case.talos("v1.12.6").kubernetes("v1.34.3").policy("drainOnce: true")
}

/// Each step of the node as its kind and version, with `drain` before one that drains.
fn steps_of(plan: &Planned, node: &str) -> Vec<String> {
    let words = |step: &Value| {
        let drain = if step["drains"] == true { "drain " } else { "" };
        format!("{drain}{} {}", step["kind"], step["to"]).replace('"', "")
    };
    plan.steps().filter(|step| step["node"] == node).map(words).collect()
}

#[test]
fn the_second_step_starts_as_the_first_ends_and_keeps_its_slot() {
    let plan = behind(2).is("Allowed");
    plan.waves(&["12:00 w-1", "12:10 w-1", "12:12 w-2", "12:22 w-2"]).findings(&[]);
    assert_eq!(steps_of(&plan, "w-2"), ["drain Talos v1.12.6", "Kubelet v1.34.3"]);
    let two = behind(3).with("budgets: [{name: two, maxUnavailable: 2}]");
    two.is("Allowed").waves(&["12:00 w-1 w-2", "12:10 w-1 w-2", "12:12 w-3", "12:22 w-3"]);
}

#[test]
fn only_an_enforced_policy_turns_it_on_and_the_report_says_what_it_would_save() {
    let audit = behind(2).with("mode: Audit");
    assert_eq!((audit.is("Allowed").count("drains"), &audit.is("Allowed").0["drainOnceSaves"]), (4, &2.into()));
    audit.run(&[]).says("would save up to 2 drains");
    assert!(behind(2).is("Allowed").0["drainOnceSaves"].is_null());
}

#[test]
fn only_the_last_hop_waits_and_only_for_another_minor() {
    let plan = behind(1).node("w-1", "talos: v1.10.9").is("Allowed");
    assert_eq!(steps_of(&plan, "w-1"), ["drain Talos v1.11.6", "drain Talos v1.12.6", "Kubelet v1.34.3"]);
    let patch = behind(1).node("w-1", "kubelet: v1.34.1").is("Allowed");
    patch.passes(&["Talos v1.12.6 w-1", "Kubelet v1.34.3 w-1"]);
}

#[test]
fn both_steps_must_fit_the_windows_of_either() {
    for matcher in ["step.reboots", "'!step.reboots'"] {
        let window = format!("windows: [{{name: w, match: {matcher}, start: '0 12 * * *', duration: 23m}}]");
        let plan = behind(2).with(&window).is("Allowed");
        plan.waves(&["12:00 w-1", "12:10 w-1", "2026-03-05T12:00 w-2", "2026-03-05T12:10 w-2"]);
    }
}

#[test]
fn a_route_that_is_refused_gives_way_to_the_ordinary_one() {
    let short = "windows: [{name: short, match: step.reboots, start: '0 12 * * *', duration: 11m}]";
    let plan = behind(1).with(short).is("Allowed");
    assert_eq!(plan.findings(&["Warn builtin/drain-once w-1"]).says("p/short").count("drains"), 2);

    let rule = "step.kind != 'Kubelet' || nodes.all(n, n.talos == 'v1.12.6')";
    for otherwise in ["Deny", "Wait"] {
        let case = behind(2).with(&format!("rules: [{{name: first, require: \"{rule}\", otherwise: {otherwise}}}]"));
        let plan = case.is("Allowed");
        assert!(plan.says("p/first").count("drains") > 2 && plan.0["waves"][3]["start"].is_string(), "{:#}", plan.0);
    }
}

#[test]
fn a_waiver_must_last_until_the_second_step_starts() {
    let waived = |guard: &str, until: &str| {
        behind(1).with(guard).with(&format!("waivers: [{{rule: p/g, reason: Now., until: '2026-03-04T{until}:00Z'}}]"))
    };
    let window = "windows: [{name: g, match: '!step.reboots', start: '0 14 * * *', duration: 1h}]";
    waived(window, "12:11").is("Allowed").waves(&["12:00 w-1", "12:10 w-1"]).findings(&["Warn p/g w-1"]);
    let short = waived(window, "12:10").is("Waiting");
    short.waves(&["14:00 w-1", "14:10 w-1"]).says("Its waiver does not cover the Kubelet step under the same drain");

    let rule = "rules: [{name: g, match: '!step.reboots', require: step.approved}]";
    waived(rule, "12:11").is("Allowed").waves(&["12:00 w-1", "12:10 w-1"]).findings(&["Warn p/g w-1"]);
    waived(rule, "12:10").is("Denied").says("Its waiver ends at 2026-03-04T12:10:00Z, before this step can start.");
}

#[test]
fn a_waiver_for_the_talos_target_says_that_the_kubelets_needs_one_too() {
    let waived = |versions: &[&str]| {
        let waivers = Vec::from_iter(versions.iter().map(|it| format!("{{rule: p/w, reason: Now., version: {it}}}")));
        let case = behind(1).with("windows: [{name: w, start: '0 14 * * *', duration: 1h}]");
        case.with(&format!("waivers: [{}]", waivers.join(", ")))
    };
    waived(&["v1.12.6"]).is("Waiting").says("which has the target v1.34.3 and starts 10m after the Talos step.");
    assert!(!waived(&["v1.34.3"]).is("Waiting").0.to_string().contains("does not cover"));
    let both = waived(&["v1.12.6", "v1.34.3"]).run(&[]);
    both.says("Allowed");
    // Each waiver has its own line in the file.
    assert_eq!(both.stdout.matches("p/w  input.yaml:").count(), 2, "{}", both.stdout);
}

#[test]
fn explain_shows_both_steps_and_which_of_them_a_rule_holds() {
    let rule = "rules: [{name: ok, match: step.kind == 'Kubelet', require: step.approved, otherwise: Wait}]";
    let text = behind(1).with(rule).command("explain", &["--node", "w-1"]).stdout;
    let outline = text.lines().map(str::trim).filter_map(|line| {
        ["Talos v", "Kubelet v", "Held", "Starts", "step.kind  → \"Kubelet"].into_iter().find(|it| line.starts_with(it))
    });
    let outline = Vec::from_iter(outline.take(6));
    assert_eq!(outline, ["Kubelet v", "Held", "step.kind  → \"Kubelet", "Talos v", "Starts", "Kubelet v"], "{text}");
    let free = behind(1).command("explain", &["--node", "w-1"]);
    free.says("Starts: Wed 2026-03-04 12:00").says("Starts: Wed 2026-03-04 12:10");
}

#[test]
fn a_hold_on_the_kubelet_is_known_before_the_drain() {
    let held = behind(1).with("rules: [{name: ok, match: '!step.reboots', require: step.approved, otherwise: Wait}]");
    held.is("Waiting").findings(&["Wait p/ok w-1"]);
}

#[test]
fn a_canary_does_not_fall_behind_the_control_planes() {
    let case = cluster(3, 2, "v1.12.2", "v1.33.7").talos("v1.12.6").kubernetes("v1.34.3");
    let plan = case.policy("{drainOnce: true, stages: [{name: canary, match: node.name == 'w-1'}]}").is("Allowed");
    plan.findings(&["Warn builtin/drain-once w-1"]);
    assert_eq!(steps_of(&plan, "w-1"), ["drain Talos v1.12.6", "drain Kubelet v1.34.3"]);
    assert_eq!(steps_of(&plan, "w-2"), ["drain Talos v1.12.6", "Kubelet v1.34.3"]);
}

#[test]
fn a_canary_must_have_tried_the_talos_too() {
    let case = behind(2).with("stages: [{name: canary, match: node.name == 'w-1', soak: 1h}]");
    case.is("Allowed").waves(&["12:00 w-1", "12:10 w-1", "13:12 w-2", "13:22 w-2"]);
    let pinned = case.node("w-1", "{kubelet: v1.34.3, annotations: {talgate.dev/version: v1.12.2}}");
    pinned.is("Waiting").says("No node of this stage has tried v1.12.6");
}

#[test]
fn the_kubelet_step_that_awaits_a_step_in_flight_is_judged() {
    let flying = |policy: &str| {
        let step =
            "node: w-1, kind: Talos, from: v1.12.2, to: v1.12.6, upgrade: talos, startedAt: '2026-03-04T11:58:00Z'";
        let run = format!("run: {{inFlight: [{{{step}, then: {{to: v1.34.3, upgrade: k8s}}}}]}}");
        behind(2).with(policy).facts(&run)
    };
    let shared = flying("limits: [{name: rate, max: 4, per: 6h}]").is("Waiting");
    shared.waves(&["12:10 w-2", "12:20 w-2"]);
    assert_eq!(shared.0["inFlight"][0]["then"]["to"], "v1.34.3");

    flying("rules: [{name: keep, require: node.name != 'w-1' || step.kind != 'Kubelet'}]")
        .is("Denied")
        .findings(&["Deny p/keep w-1"]);
    let frozen =
        flying("freezes: [{name: f, from: '2026-03-04T12:05:00Z', until: '2026-03-04T13:00:00Z'}]").is("Waiting");
    assert_eq!(steps_of(&frozen, "w-1"), ["drain Kubelet v1.34.3"]);

    let limit = "limits: [{name: rate, max: 1, per: 1h, match: node.name == 'w-1'}]";
    let waived = |until| flying(limit).with(&format!("waivers: [{{rule: p/rate, reason: Now., until: '{until}'}}]"));
    assert_eq!(steps_of(&waived("2026-03-04T12:05:00Z").is("Waiting"), "w-1"), ["drain Kubelet v1.34.3"]);
    assert_eq!(steps_of(&waived("2026-03-04T12:30:00Z").is("Waiting"), "w-1"), [""; 0]);
}
