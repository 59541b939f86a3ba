//! The journal says when a soak or cooldown began, and the present policy how long it lasts.

use super::*;
use crate::controller::decide::transitions;
use crate::plan::{self, Options};

fn soak(name: &str, length: &str) -> Value {
    json!({"stages": [{"name": name, "match": "node.name == 'w-1'", "soak": length}]})
}

fn cooldown(name: &str, length: &str) -> Value {
    json!({"budgets": [{"name": name, "maxUnavailable": 1, "cooldown": length}]})
}

/// w-1 is done at 12:00, and the others are held by a suspension.
fn after_the_first(policy: Value) -> Rig {
    let mut rig = Rig::new(3);
    rig.policy(policy);
    assert_eq!(rig.starts(), "w-1");
    rig.end("w-1", Outcome::Done);
    rig.upgrade()["spec"]["suspend"] = true.into();
    assert_eq!(rig.starts(), "");
    rig
}

fn resume(rig: &mut Rig) {
    rig.upgrade()["spec"]["suspend"] = false.into();
}

#[test]
fn a_longer_one_holds_even_if_it_was_over_or_is_new_or_renamed() {
    for policy in [soak, cooldown] {
        for before in [policy("a", "10m"), policy("a", "1m"), policy("a", "0s"), policy("old", "10m"), json!({})] {
            let mut rig = after_the_first(before.clone());
            rig.pass(5);
            rig.decide();
            rig.policy(policy("a", "1h"));
            resume(&mut rig);
            let hold = rig.status("talos").holds.remove(0);
            assert_eq!((&*hold.rule, hold.until), ("p/a", Some(rig.now + TimeDelta::minutes(55))), "{before}");
            let settled = rig.run.clone();
            rig.pass(54);
            assert_eq!((rig.starts(), &rig.run), (String::new(), &settled), "{before}");
            rig.pass(1);
            assert_eq!(rig.starts(), "w-2", "{before}");
        }
    }
}

#[test]
fn one_that_comes_during_a_nodes_second_step_counts_from_the_end_of_that() {
    for policy in [soak, cooldown] {
        for before in [json!({}), policy("a", "0s"), policy("old", "1h"), policy("a", "1m")] {
            let mut rig = after_the_first(before.clone());
            rig.upgrade()["spec"] = json!({"talos": {"version": "v1.12.7"}});
            assert_eq!(rig.starts(), "w-1", "{before}");
            rig.policy(policy("a", "1h"));
            rig.decide();
            rig.pass(5);
            rig.end("w-1", Outcome::Done);
            let hold = rig.status("talos").holds.remove(0);
            assert_eq!((&*hold.rule, hold.until), ("p/a", Some(rig.now + TimeDelta::hours(1))), "{before}");
            rig.pass(59);
            assert_eq!(rig.starts(), "", "{before}");
            rig.pass(1);
            assert_eq!(rig.starts(), "w-2", "{before}");
        }
    }
}

#[test]
fn a_plan_on_a_snapshot_says_what_the_controller_does_after_the_edit() {
    let budget = |name, matcher| json!({"name": name, "match": matcher, "maxUnavailable": 1, "cooldown": "1h"});
    let stage = |name, node| json!({"name": name, "match": format!("node.name == '{node}'"), "soak": "1h"});
    let mut policies = vec![
        json!({}),
        json!({"budgets": [budget("a", "node.name == 'w-3'"), budget("b", "true")]}),
        json!({"stages": [stage("b", "w-1"), stage("a", "w-2")]}),
    ];
    for (name, length) in [("a", "1m"), ("a", "10m"), ("a", "1h"), ("b", "1h")] {
        policies.extend([soak(name, length), cooldown(name, length)]);
    }
    let mut held = 0;
    for (before, after) in policies.iter().flat_map(|before| policies.iter().map(move |after| (before, after))) {
        let mut rig = after_the_first(before.clone());
        rig.pass(5);
        rig.decide();
        let run = transitions::facts_for_any_policy(&rig.run, rig.now);
        rig.policy(after.clone());
        resume(&mut rig);
        let view = rig.view();
        let snapshot = ClusterFacts { run, ..view.facts.clone() };
        let options = Options { now: rig.now, strict: true, trace: None, max_facts_age: None };
        let planned = plan::plan(view.usable_program().unwrap(), &snapshot, &options);
        let start = rig.decide().plan.unwrap().waves[0].start;
        assert_eq!(planned.waves[0].start, start, "{before} to {after}");
        held += usize::from(start != Some(rig.now));
    }
    assert_eq!(held, 8 * policies.len());
}

#[test]
fn one_that_has_started_over_holds_on_under_a_new_name() {
    for policy in [soak, cooldown] {
        let mut rig = after_the_first(policy("old", "10m"));
        rig.pass(8);
        rig.ready_since.insert("w-1".into(), rig.now);
        rig.decide();
        rig.pass(5);
        rig.policy(policy("new", "10m"));
        resume(&mut rig);
        assert_eq!(rig.starts(), "");
        rig.pass(5);
        assert_eq!(rig.starts(), "w-2");
    }
}

#[test]
fn one_from_an_earlier_run_holds_on_under_a_new_name() {
    for policy in [soak, cooldown] {
        let waived = |name| {
            let mut policy = policy(name, "1h");
            match policy.get_mut("budgets") {
                Some(budgets) => budgets[0]["match"] = "node.name != 'w-2'".into(),
                None => {
                    policy["waivers"] =
                        json!([{"rule": format!("p/{name}"), "reason": "Now.", "until": "2027-03-01T12:06:00Z"}])
                }
            }
            policy
        };
        let mut rig = Rig::new(3);
        let late = rig.facts.nodes.split_off(1);
        rig.policy(waived("old"));
        assert_eq!(rig.starts(), "w-1");
        rig.end("w-1", Outcome::Done);
        rig.decide();
        rig.pass(5);
        rig.facts.nodes.push(late[0].clone());
        assert_eq!((rig.starts().as_str(), rig.run.number), ("w-2", 2));
        rig.pass(5);
        rig.end("w-2", Outcome::Done);
        rig.facts.nodes.push(late[1].clone());
        rig.policy(waived("new"));
        let hold = rig.status("talos").holds.remove(0);
        assert_eq!((&*hold.rule, hold.until), ("p/new", Some(rig.now + TimeDelta::minutes(50))));
        rig.pass(50);
        assert_eq!(rig.starts(), "w-3");
    }
}

#[test]
fn a_soak_that_nobody_has_watched_holds_on_under_a_new_name() {
    let watched = |name| {
        let mut policy = soak(name, "10m");
        policy["stages"][0]["require"] = "true".into();
        policy
    };
    let mut rig = after_the_first(watched("old"));
    rig.pass(30);
    rig.decide();
    rig.policy(watched("new"));
    resume(&mut rig);
    assert_eq!(rig.starts(), "");
    assert_eq!(rig.status("talos").holds[0].rule, "p/new");
}

#[test]
fn a_watched_soak_does_not_pass_while_the_policy_is_broken() {
    let mut watched = soak("a", "10m");
    watched["stages"][0]["require"] = "true".into();
    let mut rig = Rig::new(2);
    rig.policy(watched.clone());
    assert_eq!(rig.starts(), "w-1");
    rig.policy(json!({"rules": [{"name": "typo", "require": "node.raedy"}]}));
    rig.end("w-1", Outcome::Done);
    rig.decide();
    rig.pass(11);
    rig.decide();
    rig.policy(watched);
    assert_eq!((rig.starts().as_str(), rig.status("talos").holds[0].rule.as_str()), ("", "p/a"));
}

#[test]
fn a_renamed_soak_holds_after_the_upgrade_has_let_its_node_go() {
    let mut rig = after_the_first(soak("old", "1h"));
    for name in ["w-2", "w-3"] {
        rig.node(name).labels = Arc::new([("pool", "rest")].into_iter().collect());
    }
    rig.upgrade()["spec"]["nodeSelector"] = json!({"matchLabels": {"pool": "rest"}});
    rig.policy(soak("new", "1h"));
    resume(&mut rig);
    assert_eq!(rig.starts(), "");
    rig.pass(60);
    assert_eq!(rig.starts(), "w-2");
}

#[test]
fn a_soak_that_is_put_back_holds_a_pass_that_began_without_it() {
    let mut rig = Rig::with_control_plane(1);
    rig.apply("KubernetesUpgrade", "kubernetes", json!({"kubernetes": {"version": "v1.34.9"}}));
    rig.policy(soak("a", "1h"));
    assert_eq!(rig.starts(), "w-1");
    rig.end("w-1", Outcome::Done);
    rig.pass(1);
    assert_eq!(rig.starts(), "");
    rig.policy(soak("a", "0s"));
    assert_eq!(rig.starts(), "cp-1", "{:?}", rig.status("kubernetes"));
    rig.policy(soak("a", "1h"));
    rig.decide();
    assert_eq!(rig.objections("cp-1")[0], "p/a");
}

#[test]
fn one_that_is_shortened_or_removed_lets_go() {
    for policy in [soak, cooldown] {
        for after in [policy("a", "5m"), policy("a", "0s"), json!({})] {
            let mut rig = after_the_first(policy("a", "24h"));
            rig.pass(5);
            rig.policy(after.clone());
            resume(&mut rig);
            assert_eq!(rig.starts(), "w-2", "{after}");
        }
    }
}

#[test]
fn a_soak_that_is_lengthened_in_the_next_stages_drain_withdraws_it() {
    let mut rig = after_the_first(soak("a", "1m"));
    rig.pass(1);
    resume(&mut rig);
    assert_eq!(rig.starts(), "w-2");
    rig.policy(soak("a", "1h"));
    assert_eq!(rig.objections("w-2"), ["p/a", "p/a", ""]);
}

#[test]
fn a_soak_holds_neither_a_rollback_nor_a_fix_even_if_its_canary_is_down() {
    for (target, ready) in [("v1.12.5", true), ("v1.12.5", false), ("v1.12.7", true), ("v1.12.7", false)] {
        let mut rig = after_the_first(soak("a", "24h"));
        let mut policy = soak("a", "24h");
        let waiver = |rule| json!({"rule": rule, "reason": "The canary is sick."});
        policy["waivers"] = json!(["builtin/no-downgrade", "builtin/node-ready"].map(waiver));
        rig.policy(policy);
        rig.node("w-1").ready = Fact::Known(ready);
        rig.upgrade()["spec"] = json!({"talos": {"version": target}});
        assert_eq!(rig.starts(), "w-1", "{target} {ready}");
        assert_eq!(rig.objections("w-1"), [""; 3]);
    }
}

#[test]
fn an_edit_does_not_make_a_stage_wait_for_its_own_soak() {
    let stage = |length| json!({"stages": [{"name": "a", "match": "node.name != 'w-3'", "soak": length}]});
    let mut rig = after_the_first(stage("1h"));
    rig.policy(stage("2h"));
    resume(&mut rig);
    assert_eq!(rig.starts(), "w-2");
    rig.end("w-2", Outcome::Done);
    assert_eq!(rig.status("talos").holds[0].until, Some(rig.now + TimeDelta::hours(2)));
}

#[test]
fn a_canary_that_comes_to_need_another_pass_takes_it_first() {
    let mut rig = after_the_first(soak("a", "1m"));
    rig.pass(1);
    resume(&mut rig);
    rig.node("w-1").talos = Fact::Known("v1.10.9".parse().unwrap());
    rig.node("w-1").kubelet = Fact::Known("v1.33.1".parse().unwrap());
    assert_eq!(rig.starts(), "w-1");
}

#[test]
fn of_a_window_and_a_freeze_the_one_that_holds_for_longer_is_named_first() {
    for (until, first) in [
        ("2027-03-01T13:00:00Z", "p/a-window"),
        ("2027-06-01T00:00:00Z", "p/freeze"),
        ("9999-12-31T23:59:59Z", "p/freeze"),
    ] {
        let mut rig = Rig::new(1);
        rig.policy(json!({
            "windows": [{"name": "a-window", "start": "0 2 * * *", "duration": "4h"}],
            "freezes": [{"name": "freeze", "from": "2027-01-01T00:00:00Z", "until": until}],
        }));
        assert_eq!(rig.status("talos").holds[0].rule, first);
    }
}

#[test]
fn a_hold_keeps_a_value_whose_name_has_the_word_now() {
    let mut rig = Rig::new(1);
    rig.policy(json!({"rules": [{"name": "r", "require": "'patch-now' in node.labels", "otherwise": "Wait"}]}));
    let seen = rig.status("talos").holds.remove(0).seen.unwrap();
    assert_eq!(seen.values[r#"node.labels["patch-now"]"#], "missing");
}

#[test]
fn a_canary_that_will_be_skipped_in_a_later_pass_proves_nothing() {
    let starts = |rules| {
        let mut rig = Rig::new(2);
        rig.node("w-1").annotations = std::sync::Arc::new([("talgate.dev/version", "v1.13.2")].into_iter().collect());
        rig.policy(
            json!({"stages": [{"name": "canary", "match": "node.name == 'w-1'", "soak": "1h"}], "rules": rules}),
        );
        (rig.starts(), rig.status("talos").conditions[0].message.contains("w-1 is skipped"))
    };
    assert_eq!(starts(json!([])), ("w-2".into(), false));
    assert_eq!(
        starts(json!([{"name": "r", "require": "node.name != 'w-1'", "otherwise": "Skip"}])),
        (String::new(), true)
    );
}
