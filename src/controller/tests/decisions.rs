use super::*;
use crate::api::{Phase, Progress, RunPhase};
use crate::controller::decide::started;
use crate::controller::decide::transitions::{self, MOST_ENTRIES};

#[test]
fn a_run_goes_node_by_node_and_the_next_gets_the_next_number() {
    let mut rig = Rig::new(2);
    assert_eq!(rig.starts(), "w-1");
    assert_eq!(rig.starts(), "");
    rig.end("w-1", Outcome::Done);
    assert_eq!(rig.starts(), "w-2");
    rig.end("w-2", Outcome::Done);
    let reasons: Vec<_> = rig.decide().notices.iter().map(|notice| notice.reason().to_owned()).collect();
    assert_eq!(reasons, ["StepDone", "RunEnded"]);
    assert_eq!((rig.run.phase, rig.run.done, rig.run.passes[0].done), (RunPhase::Succeeded, 2, 2));

    rig.node("w-2").talos = Fact::Known("v1.12.5".parse().unwrap());
    assert_eq!(rig.starts(), "w-2");
    assert_eq!(rig.run.name(), "run-000002");
}

#[test]
fn a_deleted_upgrade_frees_no_slot_and_its_step_keeps_its_procedure() {
    let mut rig = Rig::new(2);
    rig.upgrade()["spec"]["policy"] = json!({"timeout": "7m", "rebootMode": "powercycle"});
    rig.decide();
    let procedure = rig.view().program.unwrap().upgrades[0].procedure.clone();
    rig.objects.clear();
    rig.decide();
    rig.apply("TalosUpgrade", "other", json!({"talos": {"version": "v1.12.6"}}));
    assert_eq!(rig.starts(), "");
    assert_eq!(transitions::resume(&rig.run, &rig.run.in_flight[0]).unwrap().1, procedure);
}

#[test]
fn only_a_reset_that_is_newer_than_the_failure_retries_it() {
    for key in ["talgate.dev/reset", "tuppr.home-operations.com/reset"] {
        let mut rig = Rig::new(2);
        rig.upgrade()["metadata"]["annotations"] = json!({key: "from Git"});
        rig.decide();
        rig.fail("w-1", FailureReason::RolledBack, false);
        assert_eq!((rig.starts(), rig.starts()), ("".into(), "".into()));

        rig.upgrade()["metadata"]["annotations"] = json!({key: "again"});
        let decision = rig.decide();
        assert_eq!((decision.releases, decision.permits.len()), (vec!["w-1".to_owned()], 1));
        rig.fail("w-1", FailureReason::RolledBack, false);
        assert_eq!((rig.starts(), rig.starts()), ("".into(), "".into()));

        rig.upgrade()["metadata"]["annotations"] = json!({});
        assert_eq!(rig.starts(), "");
        rig.upgrade()["metadata"]["annotations"] = json!({key: "again"});
        assert_eq!(rig.starts(), "w-1");
    }
}

#[test]
fn a_retry_carries_an_unbooted_install_on_and_does_not_plan_another() {
    let mut rig = Rig::new(2);
    rig.decide();
    rig.fail("w-1", FailureReason::TimedOut, true);
    rig.decide();
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
    rig.upgrade()["spec"]["policy"] = json!({"timeout": "2h", "stage": true});
    rig.upgrade()["spec"]["drain"] = json!({"disableEviction": true});
    let decision = rig.decide();
    assert!(decision.permits.is_empty() && decision.releases.is_empty());
    let settings = transitions::resume(&rig.run, &rig.run.in_flight[0]).unwrap().1;
    assert_eq!((settings.timeout.0.num_hours(), settings.disable_eviction, settings.stage), (2, true, false));
    assert_eq!((rig.run.in_flight.len(), rig.run.phase), (1, RunPhase::Running));
}

#[test]
fn a_retry_verifies_a_silent_node_unless_it_was_seen_on_its_old_version() {
    for (reason, verified) in [(FailureReason::TimedOut, true), (FailureReason::RolledBack, false)] {
        let mut rig = Rig::new(1);
        rig.decide();
        rig.run.in_flight[0].progress.phase = Phase::Verifying;
        rig.fail("w-1", reason, false);
        rig.decide();
        rig.node("w-1").talos = Fact::unknown("down");
        rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
        assert_eq!((rig.decide().releases.is_empty(), rig.run.in_flight.len()), (verified, verified.into()));
    }
}

#[test]
fn a_node_that_may_boot_a_version_which_was_taken_back_is_looked_at_before_it_is_up_to_date() {
    for (phase, reason, unbooted) in [
        (Phase::Installed, FailureReason::InstallFailed, true),
        (Phase::Installed, FailureReason::QuorumAtRisk, true),
        (Phase::Verifying, FailureReason::RolledBack, false),
        (Phase::Verifying, FailureReason::TimedOut, false),
        (Phase::Pulling, FailureReason::OtherBootEntry, false),
    ] {
        for target in ["v1.12.5", "v1.12.7"] {
            let mut rig = Rig::new(1);
            rig.decide();
            rig.run.in_flight[0].progress.phase = phase;
            rig.fail("w-1", reason, unbooted);
            rig.decide();
            rig.upgrade()["spec"]["talos"]["version"] = target.into();
            assert_eq!(rig.status("talos").reason(), Some("Failed"), "{reason}");
            rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
            assert_eq!(rig.status("talos").reason(), Some("Running"), "{reason}");
            assert!(rig.run.in_flight[0].progress.unwanted, "{reason}");
        }
    }
}

#[test]
fn a_step_whose_node_was_rebooted_into_its_other_entry_counts_as_done() {
    let mut rig = Rig::new(1);
    rig.decide();
    rig.fail("w-1", FailureReason::OtherBootEntry, false);
    rig.decide();
    rig.node("w-1").talos = Fact::Known("v1.12.6".parse().unwrap());
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
    rig.decide();
    assert_eq!(rig.run.in_flight[0].progress.phase, Phase::Verifying);
    rig.end("w-1", Outcome::Done);
    rig.decide();
    assert_eq!((rig.run.phase, rig.run.done), (RunPhase::Succeeded, 1));
}

#[test]
fn a_cause_gets_its_full_stop_before_the_next_sentence() {
    let mut rig = Rig::new(1);
    rig.node("w-1").install_image = Fact::unknown("it cannot be parsed");
    let message = rig.status("talos").conditions.remove(0).message;
    assert!(message.ends_with("it cannot be parsed. See status.holds for more."), "{message}");
    assert_eq!(crate::controller::model::notice::sentences(["a", "b.", "c:\n  [d]", "e"]), "a. b. c:\n  [d]\ne");
}

#[test]
fn a_run_whose_upgrade_is_deleted_halfway_is_abandoned() {
    for (selected, version, phase) in [("w-3", "v1.12.5", RunPhase::Abandoned), ("w-1", "v1.12.6", RunPhase::Succeeded)]
    {
        let mut rig = Rig::new(3);
        rig.decide();
        rig.end("w-1", Outcome::Done);
        rig.objects.clear();
        rig.node(selected).labels = Arc::new([("other", "")].into_iter().collect());
        rig.apply(
            "TalosUpgrade",
            "other",
            json!({"talos": {"version": version}, "nodeSelector": {"matchLabels": {"other": ""}}}),
        );
        rig.decide();
        assert_eq!(rig.run.phase, phase);
    }
}

#[test]
fn a_new_target_clears_only_a_failure_that_left_nothing_behind() {
    for (reason, unbooted, ready, cleared) in [
        (FailureReason::PullFailed, false, true, true),
        (FailureReason::PullFailed, false, false, false),
        (FailureReason::TimedOut, true, true, false),
        (FailureReason::RolledBack, false, true, false),
        (FailureReason::InstallUnconfirmed, false, true, false),
    ] {
        let mut rig = Rig::new(1);
        rig.decide();
        rig.fail("w-1", reason, unbooted);
        rig.node("w-1").ready = Fact::Known(ready);
        assert_eq!(rig.starts(), "");
        rig.upgrade()["spec"]["talos"]["version"] = "v1.12.7".into();
        rig.decide();
        assert_eq!(rig.run.failed.is_empty(), cleared, "{reason} {unbooted} {ready}");
    }
}

#[test]
fn a_step_that_is_withdrawn_again_and_again_backs_off_and_never_fails() {
    let mut rig = Rig::new(1);
    let mut waits = Vec::new();
    for _ in 0..12 {
        assert_eq!(rig.starts(), "w-1");
        let why = crate::execute::finding("p/r", &rig.run.in_flight[0].step, "No.");
        rig.end("w-1", Outcome::Withdrawn(vec![why]));
        if waits.is_empty() {
            waits.push(0);
            continue;
        }
        let hold = rig.status("talos").holds.remove(0);
        assert!(hold.rule == "builtin/back-off" && hold.message.contains("last by p/r"), "{hold:?}");
        waits.push((hold.until.unwrap() - rig.now).num_seconds());
        rig.now = hold.until.unwrap();
    }
    for (wait, least) in waits.iter().zip([0, 10, 20, 40, 80, 160, 320, 640, 1280, 1800, 1800, 1800]) {
        assert!((least..=least * 5 / 4).contains(wait), "{waits:?}");
    }
    rig.pass(-1);
    rig.policy(json!({"freezes": [{"name": "f", "from": "2027-01-01T00:00:00Z", "until": "2027-06-01T00:00:00Z"}]}));
    assert_eq!(Vec::from_iter(rig.status("talos").holds.into_iter().map(|hold| hold.rule)), ["p/f"]);
    rig.policy(json!({"rules": [{"name": "r", "require": "step.approved", "otherwise": "Wait"}]}));
    assert_eq!(rig.status("talos").holds[0].rule, "p/r");
    rig.policy(json!({}));
    rig.pass(1);
    assert_eq!((rig.starts(), rig.run.failed.len()), ("w-1".into(), 0));
    rig.end("w-1", Outcome::Done);
    rig.decide();
    assert!(rig.run.backoffs.is_empty());
}

#[test]
fn a_failure_is_superseded_only_by_a_new_target_for_its_own_node() {
    let mut rig = Rig::with_control_plane(1);
    rig.objects.clear();
    rig.node("w-1").kubelet = Fact::Known("v1.33.4".parse().unwrap());
    rig.apply("KubernetesUpgrade", "a", json!({"kubernetes": {"version": "v1.34.1"}, "controlPlaneOnly": true}));
    let workers = json!({"matchExpressions": [{"key": "role", "operator": "DoesNotExist"}]});
    rig.apply("KubernetesUpgrade", "b", json!({"kubernetes": {"version": "v1.33.5"}, "nodeSelector": workers}));
    assert_eq!(rig.starts(), "w-1");
    rig.fail("w-1", FailureReason::ConfigRefused, false);
    assert_eq!((rig.starts(), rig.starts(), rig.run.failed.len()), ("".into(), "".into(), 1));
}

#[test]
fn a_dead_node_that_an_earlier_pass_skipped_holds_no_step_of_a_later_one() {
    let mut rig = Rig::with_control_plane(3);
    let pool = |name: &str| json!({"matchLabels": {"pool": name}});
    rig.upgrade()["spec"]["nodeSelector"] = pool("dead");
    rig.apply("KubernetesUpgrade", "k", json!({"kubernetes": {"version": "v1.34.2"}, "nodeSelector": pool("live")}));
    for (node, pool) in [("w-1", "live"), ("w-2", "live"), ("w-3", "dead")] {
        rig.node(node).labels = Arc::new([("pool", pool)].into_iter().collect());
    }
    rig.node("w-3").ready = Fact::Known(false);
    rig.policy(json!({"rules": [{"name": "down", "require": "node.ready", "otherwise": "Skip"}]}));
    assert_eq!(rig.starts(), "w-1");
    assert_eq!(rig.objections("w-1"), [""; 3]);
    rig.end("w-1", Outcome::Done);
    assert_eq!(rig.starts(), "w-2");
}

fn resting(policy: Value) -> Rig {
    let mut rig = Rig::new(2);
    rig.policy(policy);
    rig.decide();
    rig.end("w-1", Outcome::Done);
    assert_eq!(rig.starts(), "");
    rig
}

fn rests() -> [Value; 2] {
    [
        json!({"stages": [{"name": "canary", "match": "node.name == 'w-1'", "soak": "10m"}]}),
        json!({"budgets": [{"name": "all", "maxUnavailable": 1, "cooldown": "10m"}]}),
    ]
}

#[test]
fn a_soak_or_cooldown_starts_over_when_its_node_drops_out_at_minute_seven() {
    for policy in rests() {
        let mut rig = resting(policy);
        rig.pass(7);
        rig.node("w-1").ready = Fact::Known(false);
        let status = rig.status("talos");
        assert!(status.holds[0].message.contains("starts over when w-1 is ready"), "{status:?}");
        rig.pass(60);
        assert_eq!(rig.status("talos"), status);
        rig.node("w-1").ready = Fact::Known(true);
        assert_eq!(rig.status("talos").holds[0].until, Some(rig.now + TimeDelta::minutes(10)));
        rig.pass(9);
        assert_eq!(rig.starts(), "");
        rig.pass(1);
        assert_eq!(rig.starts(), "w-2");
    }
}

#[test]
fn a_lapse_counts_even_if_no_controller_saw_it() {
    for policy in rests() {
        let mut rig = resting(policy);
        rig.ready_since.insert("w-1".into(), rig.now + TimeDelta::minutes(7));
        rig.pass(16);
        assert_eq!(rig.starts(), "");
        rig.pass(1);
        assert_eq!(rig.starts(), "w-2");
    }
}

#[test]
fn the_journal_of_5000_nodes_and_ten_passes_is_under_half_of_what_etcd_takes() {
    let mut rig = Rig::new(MOST_ENTRIES + 5);
    rig.upgrade()["spec"]["parallelism"] = 5000.into();
    rig.policy(json!({"stages": [{"name": "all", "match": "true", "soak": "10m"}]}));
    let permits = rig.decide().permits;
    assert_eq!(permits.len(), MOST_ENTRIES);

    let program = rig.view().program.unwrap();
    let procedure = program.upgrades[0].procedure.clone();
    let (mut run, mut grant) = (Run::default(), permits[0].grant().clone());
    grant.image = Some(format!("factory.talos.dev/metal-installer/{:064}:v1.12.6", 0));
    let failure = Failure { reason: FailureReason::TimedOut, message: "x".repeat(9000), unbooted: false };
    for (pass, node) in (0..10).flat_map(|pass| (0..5000).map(move |node| (pass, node))) {
        (grant.pass.inputs, grant.step.node) = (pass.to_string(), format!("{node:063}"));
        transitions::start(&mut run, &grant, &procedure, ("plan", "policies"));
        transitions::advance(&mut run, &grant.step, &Progress { boot_id: Some("b".repeat(36)), ..Progress::default() });
        let last = pass == 9 && node >= 5000 - MOST_ENTRIES;
        let outcome = if last { Outcome::Failed(failure.clone()) } else { Outcome::Done };
        transitions::end(&mut run, &grant.step, &outcome, &Default::default(), rig.now);
        if (node + 1) % MOST_ENTRIES == 0 {
            transitions::forget_reboots(&mut run, &rig.facts, rig.now);
            started::prune(&mut run, &program, &rig.facts, rig.now);
        }
    }
    assert_eq!(run.steps.len() + run.steps_dropped as usize, 50_000);
    let bytes = serde_json::to_string(&run).unwrap().len();
    assert!(bytes < 750_000, "{bytes}");
}
