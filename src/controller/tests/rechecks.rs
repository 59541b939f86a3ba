//! What each later check says of a step in flight, after one change to the world.

use super::*;
use crate::api::Phase;
use crate::api::kubernetes::{CORDON_TAINT, OUR_CORDON, UPGRADING_LABEL};
use crate::api::time::format_time;
use crate::controller::decide::{recheck, transitions};
use crate::controller::model::external::Tuppr;
use crate::plan::Checkpoint;

impl Rig {
    /// The first rule that objects before the cordon, before the install and before the reboot.
    pub(super) fn objections(&self, node: &str) -> [String; 3] {
        let entry = self.run.in_flight.iter().find(|entry| entry.step.node == node).unwrap();
        let permit = transitions::resume(&self.run, entry).unwrap().0;
        let ask = |checkpoint| {
            let findings = recheck::objections(&permit, checkpoint, self.run.clone(), self.view(), self.now);
            findings.first().map(|finding| finding.rule.clone()).unwrap_or_default()
        };
        assert_eq!(ask(Checkpoint::DuringDrain), ask(Checkpoint::BeforeInstall));
        [Checkpoint::BeforeCordon, Checkpoint::BeforeInstall, Checkpoint::BeforeReboot].map(ask)
    }

    fn cordon(&mut self, name: &str) {
        let node = self.node(name);
        (node.cordoned, node.labels) = (Fact::Known(true), Arc::new([(UPGRADING_LABEL, "true")].into_iter().collect()));
        node.annotations = Arc::new([(OUR_CORDON, "true")].into_iter().collect());
        let spec = json!({"unschedulable": true, "taints": [{"key": CORDON_TAINT, "effect": "NoSchedule"}]});
        node.object = Fact::Known(Arc::new(json!({"metadata": {"labels": {UPGRADING_LABEL: "true"}}, "spec": spec})));
    }

    fn in_minutes(&self, minutes: i64) -> String {
        format_time(self.now + TimeDelta::minutes(minutes))
    }
}

/// w-1 of three workers is in mid-drain, at 12:00.
fn draining(policy: Value) -> Rig {
    let mut rig = Rig::with_control_plane(3);
    rig.policy(policy);
    assert_eq!(rig.starts(), "w-1");
    rig.cordon("w-1");
    assert_eq!(rig.objections("w-1"), [""; 3]);
    rig
}

fn rule(require: &str, otherwise: &str) -> Value {
    json!({"rules": [{"name": "r", "require": require, "otherwise": otherwise}]})
}

#[test]
fn an_edit_that_would_refuse_the_permit_withdraws_the_step_until_it_has_installed() {
    let freeze = json!({"name": "r", "from": "2027-03-01T12:00:00Z", "until": "2027-03-02T00:00:00Z"});
    for policy in [
        rule("step.to != 'v1.12.6'", "Deny"),
        rule("node.name != 'w-3'", "Deny"),
        rule("node.name != 'w-1'", "Wait"),
        rule("node.name != 'w-1'", "Skip"),
        rule("step.approved", "Wait"),
        rule("now > timestamp('2027-03-01T13:00:00Z')", "Wait"),
        rule("node.labels['missing'] == ''", "Deny"),
        json!({"freezes": [freeze]}),
        json!({"windows": [{"name": "r", "start": "0 2 * * *", "duration": "1h"}]}),
    ] {
        let mut rig = draining(json!({}));
        rig.policy(policy.clone());
        assert_eq!(rig.objections("w-1"), ["p/r", "p/r", ""], "{policy}");
    }
}

#[test]
fn an_edit_that_leaves_the_step_allowed_does_not() {
    for policy in [
        rule("false", "Warn"),
        rule("node.name != 'w-2'", "Wait"),
        rule("node.name != 'w-2'", "Skip"),
        json!({"order": [{"by": "node.name", "descending": true}]}),
    ] {
        let mut rig = draining(json!({}));
        rig.policy(policy.clone());
        assert_eq!(rig.objections("w-1"), [""; 3], "{policy}");
    }
}

#[test]
fn the_steps_own_marks_are_hidden() {
    for require in [
        "!node.cordoned && node.ready && !('talgate.dev/upgrading' in node.labels) && size(node.annotations) == 0",
        "cluster.unavailable == 0 && nodes.all(n, n.ready && !n.cordoned)",
        "node.name != 'w-1' || !has(node.object.spec.unschedulable) && !has(node.object.spec.taints)",
    ] {
        let mut rig = draining(json!({}));
        rig.policy(rule(require, "Deny"));
        assert_eq!(rig.objections("w-1"), [""; 3], "{require}");
    }
}

#[test]
fn what_a_drain_can_turn_false_is_asked_only_before_the_cordon() {
    let mut rig = draining(json!({}));
    let mut policy = rule("size(resources.pods) > 0", "Deny");
    policy["resources"] = json!([{"as": "pods", "apiVersion": "v1", "kind": "Pod"}]);
    rig.policy(policy.clone());
    assert_eq!(rig.objections("w-1"), ["p/r", "", ""]);
    for (require, later) in [
        ("size(resources.pods) > 0 && step.approved", "p/r"),
        ("size(resources.pods) > 0 || step.approved", ""),
        ("nodes.all(n, size(resources.pods) > 0)", ""),
        ("size(resources.pods) > 0 && now > timestamp('2027-01-01T00:00:00Z')", ""),
        ("size(resources.pods) == 0 && now > timestamp('2027-03-02T00:00:00Z')", "p/r"),
    ] {
        policy["rules"] = rule(require, "Wait")["rules"].take();
        rig.policy(policy.clone());
        assert_eq!(rig.objections("w-1"), ["p/r", later, ""], "{require}");
    }

    let mut rig = draining(json!({}));
    rig.upgrade()["spec"]["healthChecks"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "db", "expr": "true"}]);
    assert_eq!(rig.objections("w-1"), ["talos/healthChecks[0]", "", ""]);
}

#[test]
fn the_whole_step_must_fit_before_the_cordon_and_only_the_instant_before_the_install() {
    let freeze = json!({"name": "r", "from": "2027-03-01T12:30:00Z", "until": "2027-03-02T00:00:00Z"});
    let window = json!({"name": "r", "start": "0 12 * * *", "duration": "30m"});
    for policy in [json!({"freezes": [freeze]}), json!({"windows": [window]})] {
        let mut rig = draining(policy);
        rig.pass(29);
        assert_eq!(rig.objections("w-1"), ["p/r", "", ""]);
        rig.pass(1);
        assert_eq!(rig.objections("w-1"), ["p/r", "p/r", ""]);
    }
}

#[test]
fn a_waiver_must_still_stand() {
    let mut policy = rule("node.name != 'w-1'", "Wait");
    policy["waivers"] = json!([{"rule": "p/r", "reason": "Urgent.", "until": Rig::new(1).in_minutes(5)}]);
    let mut rig = draining(policy);
    rig.pass(5);
    assert_eq!(rig.objections("w-1"), ["p/r", "p/r", ""]);
}

#[test]
fn a_node_that_dies_meanwhile_spends_the_budget_at_every_point() {
    let budget = json!({"budgets": [{"name": "workers", "match": "node.role == 'Worker'", "maxUnavailable": 1}]});
    for (policy, id) in [(budget, "p/workers"), (json!({}), "talos/parallelism")] {
        let mut rig = draining(policy);
        rig.node("w-3").ready = Fact::Known(false);
        assert_eq!(rig.objections("w-1"), [id; 3]);
    }
    let mut rig = draining(rule("node.ready", "Skip"));
    rig.node("w-3").ready = Fact::Known(false);
    assert_eq!(rig.objections("w-1"), [""; 3]);
}

#[test]
fn the_step_must_be_the_one_that_the_plan_would_start() {
    type Change = fn(&mut Rig);
    let changes: [(Change, &str); 7] = [
        (|rig| rig.upgrade()["spec"]["talos"]["version"] = "v1.12.7".into(), "builtin/one-target"),
        (|rig| rig.upgrade()["spec"]["suspend"] = true.into(), "talos/suspend"),
        (|rig| rig.upgrade()["spec"]["policy"] = json!({"nodrain": true}), "builtin/same-step"),
        (|rig| rig.node("w-1").install_image = Fact::Known("mirror.example/installer:v1".into()), "builtin/same-step"),
        (|rig| rig.policy(json!({"stages": [{"name": "s", "match": "node.name == 'w-3'"}]})), "builtin/same-step"),
        (
            |rig| ["w-2", "w-3"].into_iter().for_each(|it| rig.node(it).cordoned = Fact::Known(true)),
            "builtin/room-to-drain",
        ),
        (|rig| rig.external.tuppr = Some(Tuppr::InProgress("talos".into())), "tuppr"),
    ];
    for (change, id) in changes {
        let mut rig = draining(json!({}));
        change(&mut rig);
        assert_eq!(rig.objections("w-1"), [id, id, ""]);
    }
}

#[test]
fn what_a_dry_run_defers_to_the_cluster_gives_no_permit() {
    let mut rig = Rig::new(1);
    rig.node("w-1").unpinned_images = Fact::Absent;
    assert_eq!(rig.status("talos").reason(), Some("Unknown"));
    let mut rig = Rig::with_control_plane(1);
    rig.node("cp-1").object = Fact::Absent;
    assert_eq!(rig.status("talos").reason(), Some("Unknown"));
}

#[test]
fn broken_documents_allow_nothing() {
    let mut rig = draining(json!({}));
    rig.policy(rule("(", "Deny"));
    assert_eq!(rig.objections("w-1"), ["UpgradePolicy/p"; 3]);
}

fn two_in_flight() -> Rig {
    let mut rig = Rig::with_control_plane(4);
    rig.policy(json!({"budgets": [{"name": "all", "maxUnavailable": 2}]}));
    assert_eq!(rig.starts(), "w-1 w-2");
    ["w-1", "w-2"].into_iter().for_each(|node| rig.cordon(node));
    assert_eq!([rig.objections("w-1"), rig.objections("w-2")], [[""; 3]; 2]);
    rig
}

#[test]
fn another_steps_failure_withdraws_this_one() {
    let mut rig = two_in_flight();
    rig.fail("w-2", FailureReason::RolledBack, false);
    rig.decide();
    assert_eq!(rig.objections("w-1"), ["builtin/failed-step", "builtin/failed-step", ""]);
}

#[test]
fn installed_steps_do_not_wait_for_one_another_for_ever() {
    let mut rig = two_in_flight();
    rig.policy(json!({"budgets": [{"name": "all", "maxUnavailable": 1}]}));
    rig.run.in_flight[0].progress.phase = Phase::Installed;
    assert_eq!(rig.objections("w-1")[2], "p/all");
    rig.run.in_flight[1].progress.phase = Phase::Installed;
    assert_eq!([&rig.objections("w-1")[2], &rig.objections("w-2")[2]], ["", "p/all"]);
}

#[test]
fn steps_that_the_plan_starts_together_under_two_parallelisms_all_go_on() {
    let mut rig = Rig::with_control_plane(4);
    rig.node("w-1").labels = Arc::new([("pool", "slow")].into_iter().collect());
    let pool = |operator| json!({"matchExpressions": [{"key": "pool", "operator": operator}]});
    rig.upgrade()["spec"]["nodeSelector"] = pool("Exists");
    let fast = json!({"talos": {"version": "v1.12.6"}, "parallelism": 3, "nodeSelector": pool("DoesNotExist")});
    rig.apply("TalosUpgrade", "fast", fast);
    assert_eq!(rig.starts(), "w-1 w-2 w-3");
    assert_eq!(["w-1", "w-2", "w-3"].map(|node| rig.objections(node)), [[""; 3]; 3]);
}

#[test]
fn a_suspension_calls_a_drain_off_and_the_status_says_how_to_go_on() {
    let mut rig = draining(json!({}));
    rig.upgrade()["spec"]["suspend"] = true.into();
    assert_eq!(rig.objections("w-1"), ["talos/suspend", "talos/suspend", ""]);
    let status = rig.status("talos");
    assert_eq!(status.reason(), Some("Running"));
    assert!(status.conditions[0].message.ends_with("To go on, set `suspend: false`, or run `talgate resume`."));
}

#[test]
fn a_step_is_told_what_stands_against_its_own_node_first_and_no_other_nodes_wait() {
    let rules = |otherwise| {
        let rule =
            |name: &str| json!({"name": name, "require": format!("node.name != '{name}'"), "otherwise": otherwise});
        json!({"rules": [rule("w-2"), rule("w-1"), rule("w-3")]})
    };
    for (otherwise, told) in [("Deny", &["p/w-1", "p/w-2", "p/w-3"][..]), ("Wait", &["p/w-1"]), ("Skip", &["p/w-1"])] {
        let mut rig = draining(json!({}));
        rig.policy(rules(otherwise));
        let permit = transitions::resume(&rig.run, &rig.run.in_flight[0]).unwrap().0;
        let findings = recheck::objections(&permit, Checkpoint::BeforeInstall, rig.run.clone(), rig.view(), rig.now);
        assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.rule.as_str())), told);
    }
}

#[test]
fn a_reboot_waits_for_the_quorum() {
    let mut rig = Rig::with_control_plane(1);
    rig.node("w-1").talos = rig.node("cp-1").talos.clone();
    for name in ["cp-2", "cp-3"] {
        let other = Node { name: name.into(), ..rig.node("cp-1").clone() };
        rig.facts.nodes.push(other.into());
    }
    rig.node("cp-1").talos = Fact::Known("v1.12.5".parse().unwrap());
    assert_eq!(rig.starts(), "cp-1");
    assert_eq!(rig.objections("cp-1"), [""; 3]);
    rig.node("cp-2").etcd = serde_json::from_value(json!({"healthy": false})).unwrap();
    assert_eq!(rig.objections("cp-1"), ["builtin/etcd-quorum"; 3]);
}

#[test]
fn a_node_that_stops_being_ready_is_not_changed() {
    let mut rig = draining(json!({}));
    rig.node("w-1").ready = Fact::Known(false);
    assert_eq!(rig.objections("w-1")[..2], ["builtin/node-ready"; 2]);
}

#[test]
fn a_budget_does_not_see_the_steps_own_cordon_before_the_reboot() {
    let mut rig = draining(json!({"budgets": [{"name": "b", "match": "!node.cordoned", "maxUnavailable": 1}]}));
    rig.upgrade()["spec"]["parallelism"] = 3.into();
    rig.node("w-3").ready = Fact::Known(false);
    assert_eq!(rig.objections("w-1"), ["p/b"; 3]);
}

#[test]
fn an_upgrade_that_no_longer_selects_an_installed_node_still_limits_its_reboot() {
    let mut rig = draining(json!({}));
    rig.node("w-3").labels = std::sync::Arc::new([("pool", "b")].into_iter().collect());
    rig.upgrade()["spec"]["nodeSelector"] = json!({"matchLabels": {"pool": "b"}});
    assert_eq!(rig.objections("w-1")[2], "");
    rig.node("w-3").ready = Fact::Known(false);
    assert_eq!(rig.objections("w-1")[2], "talos/parallelism");
}

#[test]
fn the_status_names_what_holds_a_step_that_can_no_longer_be_withdrawn() {
    let mut rig = draining(json!({}));
    rig.run.in_flight[0].progress.waiting_for = Some("pod a/b to terminate".into());
    let status = rig.status("talos");
    assert!(status.conditions[0].message.ends_with("on w-1.") && status.holds.is_empty());

    let held_by = json!({"rule": "p/r", "effect": "Wait", "message": "No.", "source": "UpgradePolicy/p"});
    rig.run.in_flight[0].progress.held_by = serde_json::from_value(held_by).unwrap();
    let (status, since) = (rig.status("talos"), rig.now);
    assert!(status.conditions[0].message.ends_with("on w-1. p/r holds w-1: No."));
    rig.pass(5);
    let [hold] = &rig.status("talos").holds[..] else { panic!("not one hold") };
    assert_eq!((hold.rule.as_str(), &hold.nodes[..], hold.since), ("p/r", &["w-1".to_owned()][..], since));
}
