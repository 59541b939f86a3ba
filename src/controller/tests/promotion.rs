//! `reached` in a cluster's statuses, and what a follower makes of it.

use super::*;
use crate::api::{Evidence, UpgradeKind};
use crate::controller::model::reached::evidence;

/// Each entry as its version, and the minutes from noon at which it began and ended.
fn reached(rig: &mut Rig, upgrade: &str) -> Vec<(String, i64, Option<i64>)> {
    let minute = |time: Time| (time - parse_time("2027-03-01T12:00:00Z").unwrap()).num_minutes();
    let entries = rig.status(upgrade).reached.into_iter();
    entries.map(|it| (it.version.to_string(), minute(it.since), it.until.map(minute))).collect()
}

fn entry(version: &str, since: i64, until: Option<i64>) -> (String, i64, Option<i64>) {
    (version.to_owned(), since, until)
}

/// Two workers that ran v1.12.5 until minute 0, and have run v1.12.6 since minute 20.
fn rolled_out() -> Rig {
    let mut rig = Rig::new(2);
    for node in ["w-1", "w-2"] {
        rig.decide();
        rig.pass(10);
        rig.end(node, Outcome::Done);
    }
    assert_eq!(reached(&mut rig, "talos"), [entry("v1.12.6", 20, None)]);
    rig
}

#[test]
fn it_outlasts_a_restart_the_runs_and_an_upgrade_that_is_made_again() {
    let mut rig = rolled_out();
    rig.pass(60);
    (rig.reached, rig.run) = Default::default();
    assert_eq!(reached(&mut rig, "talos"), [entry("v1.12.6", 20, None)]);
    rig.objects.clear();
    rig.decide();
    rig.apply("TalosUpgrade", "renamed", json!({"talos": {"version": "v1.12.6"}}));
    assert_eq!(reached(&mut rig, "renamed"), [entry("v1.12.6", 20, None)]);
}

#[test]
fn a_cluster_that_was_there_already_counts_from_the_first_look() {
    let mut rig = Rig::new(2);
    rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.12.5"}}));
    rig.node("w-2").talos = Fact::unknown("refused");
    assert_eq!(reached(&mut rig, "talos"), []);
    rig.pass(5);
    rig.node("w-2").talos = rig.node("w-1").talos.clone();
    assert_eq!(reached(&mut rig, "talos"), [entry("v1.12.5", 5, None)]);
}

#[test]
fn it_ends_when_the_first_node_moves_on_and_not_when_the_target_does() {
    let mut rig = rolled_out();
    rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.12.7"}, "suspend": true}));
    rig.pass(60);
    assert_eq!(reached(&mut rig, "talos"), [entry("v1.12.6", 20, None)]);
    rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.12.7"}}));
    rig.decide();
    // The next leader finds the node moved, and takes the time from the journal.
    rig.pass(500);
    rig.end("w-1", Outcome::Done);
    rig.reached = Default::default();
    assert_eq!(reached(&mut rig, "talos"), [entry("v1.12.6", 20, Some(80))]);
}

#[test]
fn credit_is_lost_with_a_revert_a_node_that_goes_back_and_a_failure() {
    let losses: [fn(&mut Rig); 3] = [
        |rig| rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.12.5"}})),
        |rig| rig.node("w-2").talos = Fact::Known("v1.12.5".parse().unwrap()),
        |rig| {
            rig.facts.nodes.iter_mut().for_each(|node| Arc::make_mut(node).booted_at = Fact::Known(Time::UNIX_EPOCH));
            rig.pass(1);
            rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.12.6", "rebootAfter": rig.now}}));
            assert_eq!(rig.starts(), "w-1");
            rig.fail("w-1", FailureReason::TimedOut, false);
        },
    ];
    for lose in losses {
        let mut rig = rolled_out();
        lose(&mut rig);
        assert_eq!(reached(&mut rig, "talos"), []);
    }
}

#[test]
fn upgrades_of_one_kind_reach_a_version_together() {
    let mut rig = Rig::new(2);
    for (name, node, version) in [("talos", "w-1", "v1.12.5"), ("other", "w-2", "v1.12.6")] {
        rig.node(node).labels = Arc::new([("pool", name)].into_iter().collect());
        rig.apply(
            "TalosUpgrade",
            name,
            json!({"talos": {"version": version}, "nodeSelector": {"matchLabels": {"pool": name}}}),
        );
    }
    assert_eq!(rig.starts(), "w-2");
    rig.end("w-2", Outcome::Done);
    assert!(reached(&mut rig, "other").iter().all(|(version, ..)| version != "v1.12.6"));
}

#[test]
fn a_follower_believes_only_a_status_that_is_current() {
    let doubt = |rig: &Rig| evidence(&rig.view().subjects).unknown.remove(&UpgradeKind::TalosUpgrade);
    let mut rig = rolled_out();
    assert_eq!(doubt(&rig), None);
    rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.12.6"}}));
    assert_eq!(doubt(&rig).unwrap(), "the status of its TalosUpgrade/talos is out of date");
    rig.no_credential = Some("expired".into());
    rig.decide();
    assert_eq!(doubt(&rig).unwrap(), "its TalosUpgrade/talos is NoCredential");
}

#[test]
fn a_follower_waits_for_the_soak_and_never_starts_on_a_peer_that_is_unknown() {
    let (staging, mut rig) = (rolled_out(), Rig::new(1));
    rig.policy(json!({"follows": [{"name": "first", "clusters": ["staging"], "soak": "1h"}]}));
    let tell = |rig: &mut Rig, evidence| rig.facts.peers.evidence.insert("staging".into(), Arc::new(evidence));
    tell(&mut rig, evidence(&staging.view().subjects));
    let status = rig.status("talos");
    assert_eq!((status.reason(), status.holds[0].until), (Some("Waiting"), Some(rig.now + TimeDelta::minutes(80))));
    rig.pass(80);
    tell(&mut rig, Evidence::unknown("no route"));
    assert!(rig.status("talos").conditions[0].message.contains("has run Talos v1.12.6 for 1h: no route."));
    assert_eq!(rig.starts(), "");
    tell(&mut rig, evidence(&staging.view().subjects));
    assert_eq!(rig.starts(), "w-1");
}
