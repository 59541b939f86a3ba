//! Steps at the same version, and the Kubelet step that follows a Talos step under one cordon.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::Rig;
use crate::api::kubernetes::{OUR_CORDON, UPGRADING_LABEL};
use crate::api::time::{Time, format_time};
use crate::api::{Fact, FailureReason, Goal, RunPhase, StepKind};
use crate::controller::decide::{Decision, dry_run, transitions};
use crate::execute::Outcome;
use crate::plan::Checkpoint;

impl Rig {
    /// Two workers that need Talos and a kubelet, of which w-1 has been drained for both.
    fn in_a_visit() -> Self {
        let mut rig = Self::with_control_plane(2);
        for name in ["w-1", "w-2"] {
            rig.node(name).kubelet = Fact::Known("v1.33.7".parse().unwrap());
        }
        rig.apply("KubernetesUpgrade", "k8s", json!({"kubernetes": {"version": "v1.34.1"}}));
        rig.policy(json!({"drainOnce": true}));
        assert_eq!(rig.starts(), "w-1");
        assert!(rig.run.in_flight[0].step.then.is_some());
        rig.mark("w-1", true);
        rig.pass(10);
        rig
    }

    fn mark(&mut self, name: &str, marked: bool) {
        let (node, mark) = (self.node(name), |key| Arc::new(marked.then_some((key, "true")).into_iter().collect()));
        (node.labels, node.annotations, node.cordoned) = (mark(UPGRADING_LABEL), mark(OUR_CORDON), Fact::Known(marked));
    }

    fn flying(&self) -> Vec<(&str, StepKind, bool)> {
        self.run.in_flight.iter().map(|it| (it.step.node.as_str(), it.step.kind, it.step.already_drained)).collect()
    }

    fn rebooting(booted_at: Time) -> Self {
        let mut rig = Self::new(1);
        rig.upgrade()["spec"]["talos"] = json!({"version": "v1.12.5", "rebootAfter": format_time(rig.now)});
        rig.node("w-1").booted_at = Fact::Known(booted_at);
        rig
    }
}

fn hands_back(decision: &Decision) -> bool {
    decision.releases == ["w-1"] && decision.notices.iter().any(|notice| notice.reason() == "DrainNotShared")
}

#[test]
fn one_write_ends_the_talos_step_and_starts_the_kubelets() {
    let mut rig = Rig::in_a_visit();
    rig.end("w-1", Outcome::Done);
    assert!(rig.decide().releases.is_empty());
    assert_eq!(rig.flying(), [("w-1", StepKind::Kubelet, true)]);

    let (permit, _) = transitions::resume(&rig.run, &rig.run.in_flight[0]).unwrap();
    let mut view = rig.view();
    view.facts.run = transitions::facts(&rig.run, rig.now);
    for checkpoint in [Checkpoint::BeforeCordon, Checkpoint::BeforeInstall] {
        let findings = permit.recheck(checkpoint, view.usable_program().unwrap(), &view.facts, rig.now);
        assert!(findings.is_empty(), "{findings:?}");
    }
    rig.mark("w-1", false);
    rig.end("w-1", Outcome::Done);
    rig.decide();
    assert_eq!(rig.flying(), [("w-2", StepKind::Talos, false)]);
}

#[test]
fn a_dry_run_foresees_whether_the_node_is_handed_back() {
    let rule = |otherwise| json!([{"name": "r", "require": "step.kind != 'Kubelet'", "otherwise": otherwise}]);
    for (rules, is_refused) in [(json!([]), false), (rule("Warn"), false), (rule("Wait"), true), (rule("Deny"), true)] {
        let mut rig = Rig::in_a_visit();
        rig.policy(json!({"drainOnce": true, "rules": rules}));
        let plan = dry_run(rig.run.clone(), &rig.view(), rig.now).plan.unwrap();
        rig.end("w-1", Outcome::Done);
        assert_eq!([plan.in_flight[0].then.is_none(), hands_back(&rig.decide())], [is_refused; 2], "{rules}");
    }
}

#[test]
fn a_restart_between_the_two_keeps_the_slot() {
    let mut rig = Rig::in_a_visit();
    rig.end("w-1", Outcome::Done);
    // The outcome is lost with the process, and the next one finds it again.
    rig.ended.clear();
    assert_eq!((rig.starts().as_str(), rig.flying()), ("", vec![("w-1", StepKind::Talos, false)]));
    rig.end("w-1", Outcome::Done);
    rig.decide();
    assert_eq!(rig.flying(), [("w-1", StepKind::Kubelet, true)]);
}

#[test]
fn the_second_step_does_not_see_its_own_cordon_and_is_never_another_install() {
    let mut rig = Rig::in_a_visit();
    rig.policy(json!({"drainOnce": true, "rules": [{"name": "r", "require": "!node.cordoned"}]}));
    rig.end("w-1", Outcome::Done);
    rig.decide();
    assert_eq!(rig.flying(), [("w-1", StepKind::Kubelet, true)]);

    let mut rig = Rig::in_a_visit();
    rig.objects.clear();
    rig.apply("TalosUpgrade", "k8s", json!({"talos": {"version": "v1.12.7"}, "nodeSelector": {"matchExpressions": [{"key": "role", "operator": "DoesNotExist"}]}}));
    rig.end("w-1", Outcome::Done);
    assert!(hands_back(&rig.decide()));
    assert!(rig.flying().iter().all(|(.., already_drained)| !already_drained), "{:?}", rig.flying());
}

#[test]
fn a_second_step_that_may_no_longer_start_gives_the_cordon_back() {
    let edits: [fn(&mut Rig); 4] = [
        |rig| rig.objects.get_mut("k8s").unwrap()["spec"]["suspend"] = true.into(),
        |rig| drop(rig.objects.remove("k8s")),
        |rig| rig.policy(json!({"drainOnce": true, "rules": [{"name": "r", "require": "step.kind != 'Kubelet'"}]})),
        |rig| rig.policy(json!({"rules": [{"name": "typo", "require": "node.raedy"}]})),
    ];
    for edit in edits {
        let mut rig = Rig::in_a_visit();
        edit(&mut rig);
        rig.end("w-1", Outcome::Done);
        assert!(hands_back(&rig.decide()));
        assert!(rig.flying().iter().all(|(node, ..)| *node != "w-1"), "{:?}", rig.flying());
    }
}

#[test]
fn a_node_that_has_lost_its_cordon_does_not_count_as_drained() {
    let mut rig = Rig::in_a_visit();
    rig.mark("w-1", false);
    rig.end("w-1", Outcome::Done);
    assert!(hands_back(&rig.decide()));
    assert_eq!(rig.flying(), [("w-1", StepKind::Kubelet, false)]);
}

#[test]
fn no_kubelet_follows_a_talos_that_fell_back_or_was_withdrawn() {
    let mut rig = Rig::in_a_visit();
    rig.fail("w-1", FailureReason::RolledBack, false);
    assert_eq!((rig.starts(), rig.run.phase), (String::new(), RunPhase::Failed));

    let mut rig = Rig::in_a_visit();
    rig.mark("w-1", false);
    rig.end("w-1", Outcome::Withdrawn(Vec::new()));
    rig.decide();
    assert_eq!(rig.flying(), [("w-1", StepKind::Talos, false)]);
}

#[test]
fn a_wrong_clock_reboots_once_and_a_right_one_leaves_no_record() {
    for days in [-3650, 3650] {
        let mut rig = Rig::rebooting(Rig::new(0).now + TimeDelta::days(days));
        assert_eq!((rig.starts(), rig.run.in_flight[0].step.goal), ("w-1".into(), Goal::Reboot));
        rig.end("w-1", Outcome::Done);
        rig.pass(10);
        assert_eq!((rig.status("talos").reason(), rig.run.reboots.len()), (Some("UpToDate"), 1));
        rig.upgrade()["spec"]["talos"]["rebootAfter"] = format_time(rig.now).into();
        assert_eq!(rig.starts(), "w-1");
    }
    let mut rig = Rig::rebooting(Time::UNIX_EPOCH);
    assert_eq!(rig.starts(), "w-1");
    rig.pass(5);
    rig.node("w-1").booted_at = Fact::Known(rig.now);
    rig.end("w-1", Outcome::Done);
    assert_eq!((rig.status("talos").reason(), rig.run.reboots.len()), (Some("UpToDate"), 0));
}

#[test]
fn the_journal_records_the_approval_that_covered_the_goal() {
    let mut rig = Rig::rebooting(Time::UNIX_EPOCH);
    rig.policy(json!({"rules": [{"name": "r", "require": "step.approved", "otherwise": "Wait"}]}));
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/approved": "v1.12.5"});
    let approval = rig.status("talos").approval.unwrap();
    assert_eq!((approval.as_str(), rig.run.in_flight.len()), ("v1.12.5/reboot-20270301T120000Z", 0));
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/approved": approval});
    assert_eq!(rig.starts(), "w-1");
    assert!(rig.run.passes[0].approvals.contains(&format!("TalosUpgrade/talos={approval}")));
}

#[test]
fn a_schematic_that_fell_back_is_not_installed_again_unasked() {
    let mut rig = Rig::new(1);
    rig.upgrade()["spec"]["talos"] = json!({"version": "v1.12.5", "schematic": "b".repeat(64)});
    assert_eq!(rig.starts(), "w-1");
    rig.fail("w-1", FailureReason::RolledBack, false);
    assert_eq!((rig.starts(), rig.starts()), Default::default());
    assert!(rig.status("talos").conditions[0].message.contains("schematic bbbbbbbbbbbb"));
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
    assert_eq!(rig.starts(), "w-1");
}

#[test]
fn a_limit_that_rules_out_one_drain_does_so_after_the_drain_too() {
    let mut rig = Rig::with_control_plane(2);
    rig.node("w-1").kubelet = Fact::Known("v1.33.7".parse().unwrap());
    rig.apply("KubernetesUpgrade", "k8s", json!({"kubernetes": {"version": "v1.34.1"}}));
    rig.policy(json!({"drainOnce": true, "limits": [{"name": "one", "max": 1, "per": "1h"}]}));
    assert_eq!((rig.starts().as_str(), &rig.run.in_flight[0].step.then), ("w-1", &None));
    rig.mark("w-1", true);
    assert_eq!(rig.objections("w-1"), [""; 3]);
}

/// The waves as `kind nodes minutes`, from now.
fn waves(rig: &mut Rig) -> Vec<String> {
    let (now, plan) = (rig.now, rig.decide().plan.unwrap());
    let wave = |wave: &crate::plan::Wave| {
        let nodes: Vec<_> = wave.steps.iter().map(|step| step.node.as_str()).collect();
        let [start, end] = [wave.start, wave.end].map(|time| (time.unwrap() - now).num_minutes());
        format!("{} {} {start}-{end}", wave.steps[0].kind, nodes.join("+"))
    };
    plan.waves.iter().map(wave).collect()
}

/// Three workers that need Talos and a kubelet, under one drain.
fn drained_once(rules: Value) -> Rig {
    let mut rig = Rig::with_control_plane(3);
    for name in ["w-1", "w-2", "w-3"] {
        rig.node(name).kubelet = Fact::Known("v1.33.7".parse().unwrap());
    }
    rig.apply("KubernetesUpgrade", "k8s", json!({"kubernetes": {"version": "v1.34.1"}}));
    rig.policy(json!({"drainOnce": true, "estimates": {"talos": "10m", "kubelet": "2m"}, "rules": rules}));
    rig
}

#[test]
fn a_node_whose_second_step_waits_for_another_node_goes_as_soon_as_that_has() {
    for kind in ["Talos", "Kubelet"] {
        let require = "nodes.exists(n, n.name == 'w-2' && n.kubelet == 'v1.34.1')";
        let matches = format!("node.name == 'w-1' && step.kind == '{kind}'");
        let mut rig = drained_once(json!([{"name": "r", "match": matches, "require": require, "otherwise": "Wait"}]));
        assert_eq!(
            waves(&mut rig)[..4],
            ["Talos w-2 0-10", "Kubelet w-2 10-12", "Talos w-1 12-22", "Kubelet w-1 22-24"]
        );
    }
}

#[test]
fn a_limit_holds_the_second_step_when_the_first_has_outlasted_a_waiver() {
    for (minutes, goes_on) in [(14, true), (15, false)] {
        let mut rig = drained_once(json!([]));
        let until = format_time(rig.now + TimeDelta::minutes(15));
        rig.policy(json!({
            "drainOnce": true,
            "limits": [{"name": "a", "max": 2, "per": "1h"}],
            "waivers": [{"rule": "p/a", "reason": "For now.", "until": until}],
        }));
        let past = json!({"kind": "Talos", "from": "v1.12.5", "to": "v1.12.6", "target": "v1.12.6", "upgrade": "talos",
            "starts": [{"at": format_time(rig.now), "node": "cp-1"}]});
        rig.run.started = vec![serde_json::from_value(past).unwrap()];
        assert_eq!((rig.starts().as_str(), rig.run.in_flight[0].step.then.is_some()), ("w-1", true));
        rig.mark("w-1", true);
        rig.pass(minutes);
        rig.end("w-1", Outcome::Done);
        assert_eq!(hands_back(&rig.decide()), !goes_on);
        assert_eq!(rig.flying() == [("w-1", StepKind::Kubelet, true)], goes_on);
    }
}

#[test]
fn the_second_steps_of_a_wave_have_the_room_that_was_kept_for_them() {
    let mut rig = drained_once(json!([]));
    let budgets = json!([{"name": "b", "maxUnavailable": 2}]);
    rig.policy(json!({"drainOnce": true, "budgets": budgets, "limits": [{"name": "a", "max": 4, "per": "1h"}]}));
    assert_eq!(rig.starts(), "w-1 w-2");
    for node in ["w-2", "w-1"] {
        rig.mark(node, true);
        rig.pass(7);
        rig.end(node, Outcome::Done);
        assert_eq!(rig.starts(), node);
    }
}

#[test]
fn a_node_that_is_skipped_for_talos_still_takes_its_kubelet() {
    let rule =
        json!({"name": "r", "match": "step.kind == 'Talos'", "require": "node.name != 'w-1'", "otherwise": "Skip"});
    let waves = waves(&mut drained_once(json!([rule])));
    let own: Vec<_> = waves.iter().filter(|wave| wave.contains("w-1")).collect();
    assert!(own.len() == 1 && own[0].starts_with("Kubelet"), "{waves:?}");
}

#[test]
fn of_waves_that_start_together_the_one_for_talos_is_first() {
    let mut rig = drained_once(json!([]));
    rig.node("w-1").talos = rig.node("cp-1").talos.clone();
    for name in ["talos", "k8s"] {
        rig.objects.get_mut(name).unwrap()["spec"]["parallelism"] = 2.into();
    }
    assert_eq!(waves(&mut rig)[..2], ["Talos w-2 0-10", "Kubelet w-1 0-2"]);
}

#[test]
fn a_node_whose_waiver_for_talos_runs_out_before_its_turn_still_takes_its_kubelet() {
    let rule =
        json!({"name": "r", "match": "step.kind == 'Talos'", "require": "node.name != 'w-3'", "otherwise": "Skip"});
    let mut rig = drained_once(json!([rule]));
    let until = format_time(rig.now + chrono::TimeDelta::minutes(15));
    rig.objects.get_mut("p").unwrap()["spec"]["waivers"] =
        json!([{"rule": "p/r", "reason": "For now.", "until": until}]);
    let waves = waves(&mut rig);
    let own: Vec<_> = waves.iter().filter(|wave| wave.contains("w-3")).collect();
    assert!(own.len() == 1 && own[0].starts_with("Kubelet"), "{waves:?}");
}

/// The control plane has an upgrade of its own, and has yet to take it.
fn drained_once_after_a_control_plane(rules: Value) -> Rig {
    let mut rig = drained_once(rules);
    rig.node("cp-1").talos = rig.node("w-1").talos.clone();
    let selector = |operator| json!({"matchExpressions": [{"key": "role", "operator": operator}]});
    rig.upgrade()["spec"]["nodeSelector"] = selector("DoesNotExist");
    rig.apply("TalosUpgrade", "cp", json!({"talos": {"version": "v1.12.6"}, "nodeSelector": selector("Exists")}));
    rig.objects.get_mut("cp").unwrap()["metadata"]["annotations"] = json!({"talgate.dev/approved": "v1.12.6"});
    rig
}

#[test]
fn one_drain_never_takes_talos_to_a_worker_before_an_earlier_stage() {
    let alone = |rig: &mut Rig| {
        let decision = rig.decide();
        let warned = decision.plan.unwrap().findings.iter().any(|it| it.message.contains("has yet to take Talos"));
        assert_eq!((rig.flying()[0].1, warned), (StepKind::Kubelet, true));
    };
    let mut rig = drained_once_after_a_control_plane(json!([]));
    assert_eq!(rig.starts(), "cp-1");

    let mut rig = drained_once_after_a_control_plane(json!([]));
    rig.objects.get_mut("cp").unwrap()["spec"]["suspend"] = true.into();
    alone(&mut rig);
    // It is resumed in the middle of the kubelets' pass.
    rig.objects.get_mut("cp").unwrap()["spec"]["suspend"] = false.into();
    rig.end("w-1", Outcome::Done);
    alone(&mut rig);

    let require = "cluster.kubelet.oldest.minor == 34";
    let rule = json!({"name": "r", "match": "node.role == 'ControlPlane'", "require": require});
    alone(&mut drained_once_after_a_control_plane(json!([rule])));
}
