use super::*;

/// The reason, and the conditions that are true.
fn glance(status: &Status) -> String {
    let raised = status.conditions.iter().filter(|it| it.status == "True").map(|it| it.kind.as_str());
    status.reason().into_iter().chain(raised).collect::<Vec<_>>().join(" ")
}

fn message(status: &Status) -> &str {
    &status.conditions[0].message
}

fn rule(otherwise: &str) -> Value {
    json!({"rules": [{"name": "no", "require": "node.name == 'x'", "otherwise": otherwise, "message": "Not so."}]})
}

fn window() -> Value {
    json!({"windows": [{"name": "night", "start": "0 2 * * *", "duration": "4h"}]})
}

#[test]
fn each_state_looks_different_and_stays_the_same_while_nothing_changes() {
    type Case = (fn(&mut Rig), &'static str, &'static str);
    let cases: [Case; 11] = [
        (|_| {}, "Running Reconciling", "Talos v1.12.6 on w-1."),
        (|rig| rig.upgrade()["spec"]["talos"]["version"] = "v1.12.5".into(), "UpToDate Ready", "Every selected"),
        (|rig| rig.upgrade()["spec"]["suspend"] = true.into(), "Suspended", "set `suspend: false`"),
        (|rig| rig.policy(rule("Deny")), "Denied Stalled", "p/no (w-1, w-2): Not so."),
        (|rig| rig.policy(rule("Wait")), "Waiting Reconciling", "p/no (w-1, w-2): Not so."),
        (|rig| rig.policy(rule("Skip")), "Skipped", "p/no (w-1, w-2): Not so."),
        (|rig| rig.policy(window()), "Waiting Reconciling", "p/night (w-1, w-2) until 2027-03-02T02:00:00Z"),
        (|rig| rig.node("w-2").talos = Fact::unknown("tls: expired"), "Unknown Reconciling", "tls: expired"),
        (|rig| rig.no_credential = Some("no file".into()), "NoCredential Stalled", "kubernetesTalosAPIAccess"),
        (|rig| rig.policy(json!({"rules": 3})), "Invalid Stalled", "UpgradePolicy/p spec: invalid type"),
        (
            |rig| {
                rig.decide();
                rig.fail("w-1", FailureReason::PullFailed, false);
            },
            "Failed Stalled",
            "(PullFailed). It broke.",
        ),
    ];
    for (arrange, expected, words) in cases {
        let mut rig = Rig::new(2);
        arrange(&mut rig);
        let (status, run) = (rig.status("talos"), rig.run.clone());
        assert_eq!(glance(&status), expected, "{status:?}");
        assert!(message(&status).contains(words), "{status:?}");
        assert_eq!(run.in_flight.len(), usize::from(expected.starts_with("Running")));
        rig.pass(30);
        assert_eq!((rig.status("talos"), &rig.run), (status, &run));
    }
}

#[test]
fn a_policy_that_does_not_compile_says_so_on_itself_and_on_no_other_policy() {
    let mut rig = Rig::new(1);
    rig.policy(json!({"rules": [{"name": "typo", "require": "node.redy"}]}));
    rig.apply("UpgradePolicy", "sound", window());
    for name in ["p", "talos"] {
        let status = rig.status(name);
        assert_eq!(glance(&status), "Invalid Stalled");
        assert!(message(&status).contains("UpgradePolicy/p spec.rules[0].require"), "{status:?}");
    }
    assert_eq!(glance(&rig.status("sound")), "Active Ready");
    rig.objects.remove("talos");
    assert_eq!(glance(&rig.status("sound")), "Idle Ready");
}

#[test]
fn a_health_check_stalls_past_its_timeout_but_not_while_the_window_is_closed() {
    let mut rig = Rig::new(1);
    let check = json!({"apiVersion": "v1", "kind": "Pod", "name": "db", "expr": "true", "timeout": "5m"});
    rig.upgrade()["spec"]["healthChecks"] = json!([check]);
    rig.policy(window());
    rig.decide();
    rig.pass(13 * 60);
    assert_eq!(glance(&rig.status("talos")), "Waiting Reconciling");
    rig.pass(60);
    assert_eq!(rig.status("talos").holds[0].rule, "talos/healthChecks[0]");
    rig.pass(4);
    assert_eq!(glance(&rig.status("talos")), "Waiting Reconciling");
    rig.pass(1);
    assert_eq!(glance(&rig.status("talos")), "HealthCheckTimeout Stalled");
}

#[test]
fn a_node_that_reports_the_target_is_not_done_while_its_step_is_in_flight() {
    let mut rig = Rig::new(1);
    rig.decide();
    rig.node("w-1").talos = Fact::Known("v1.12.6".parse().unwrap());
    assert_eq!(glance(&rig.status("talos")), "Running Reconciling");
}

#[test]
fn one_pool_is_ready_while_another_runs_and_a_third_waits_its_turn() {
    let mut rig = Rig::new(3);
    rig.objects.clear();
    for (node, version) in [("w-1", "v1.12.5"), ("w-2", "v1.12.6"), ("w-3", "v1.12.6")] {
        rig.node(node).labels = Arc::new([("pool", node)].into_iter().collect());
        let spec = json!({"talos": {"version": version}, "nodeSelector": {"matchLabels": {"pool": node}}});
        rig.apply("TalosUpgrade", node, spec);
    }
    assert_eq!(glance(&rig.status("w-1")), "UpToDate Ready");
    assert_eq!(glance(&rig.status("w-2")), "Running Reconciling");
    assert_eq!(message(&rig.status("w-3")), "TalosUpgrade w-2 goes first.");
}

#[test]
fn a_node_that_is_pinned_to_an_older_version_is_mentioned() {
    let mut rig = Rig::new(1);
    rig.node("w-1").annotations = Arc::new([("talgate.dev/version", "v1.12.5")].into_iter().collect());
    let message = rig.status("talos").conditions.remove(0).message;
    assert_eq!(message, "Every selected node is at its target; 1 with another target in its version annotation.");
}

#[test]
fn a_condition_of_someone_elses_is_kept() {
    let mut rig = Rig::new(1);
    let mut status = rig.status("talos");
    status.conditions.push(crate::api::Condition { kind: "Audited".into(), ..status.conditions[1].clone() });
    rig.upgrade()["status"] = json!(status);
    rig.end("w-1", Outcome::Done);
    assert_eq!(glance(&rig.status("talos")), "UpToDate Ready Audited");
}
