//! This controller takes over the journals that earlier releases wrote. The hashes in them must keep their meaning.

use serde_json::json;

use super::Rig;
use crate::api::time::parse_time;
use crate::api::{Fact, JournalEntry, Phase, Procedure, Progress, Run, RunPhase, TimerState};
use crate::controller::decide::transitions;
use crate::controller::model::external::JobState;
use crate::testkit::compatibility::runs;

impl Rig {
    /// The cluster of the fixtures, a quarter of an hour into the run.
    fn taking_over(run: &Run) -> Self {
        let mut rig = Self::new(2);
        for name in ["w-1", "w-2"] {
            rig.node(name).talos = Fact::Known("v1.13.0".parse().unwrap());
        }
        rig.upgrade()["spec"]["talos"]["version"] = "v1.13.6".into();
        rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
        (rig.run, rig.now) = (run.clone(), parse_time("2026-03-07T01:15:00Z").unwrap());
        rig
    }

    fn with_journal(name: &str) -> Self {
        Self::taking_over(&runs(&format!("runs/{name}.yaml"))[0].1)
    }
}

/// A step as it was permitted, without the key under which its settings happen to be kept.
fn permitted(run: &Run, entry: &JournalEntry) -> (JournalEntry, Procedure) {
    let bare = JournalEntry { procedure: String::new(), progress: Progress::default(), ..entry.clone() };
    (bare, run.procedures[&entry.procedure].clone())
}

#[test]
fn every_step_gets_its_permit_and_its_settings_back() {
    let mut resumed = 0;
    for (name, run) in ["runs", "recorded-runs"].into_iter().flat_map(runs) {
        for entry in run.in_flight.iter().chain(run.failed.iter().map(|failed| &failed.entry)) {
            let retried = Run { in_flight: vec![entry.clone()], ..run.clone() };
            let (permit, procedure) = transitions::resume(&retried, entry).expect(&name);
            let mut again = Run::default();
            transitions::start(&mut again, permit.grant(), &procedure, ("", ""));
            assert_eq!(permitted(&again, &again.in_flight[0]), permitted(&run, entry), "{name}");
            resumed += 1;
        }
    }
    assert!(resumed >= 30, "{resumed}");
}

#[test]
fn steps_keep_their_slots_and_failures_still_stop_the_run() {
    for (name, run) in runs("runs") {
        if run.in_flight.is_empty() && run.phase != RunPhase::Failed {
            continue;
        }
        let mut rig = Rig::taking_over(&run);
        assert_eq!(rig.starts(), "", "{name}");
        let held = |run: Run| (run.number, run.phase, run.in_flight, run.failed, run.hooks.failed);
        assert_eq!(held(rig.run), held(run), "{name}");
    }
}

#[test]
fn a_run_that_has_ended_is_followed_by_the_next() {
    for name in ["succeeded", "abandoned"] {
        let mut rig = Rig::with_journal(name);
        assert_eq!((rig.starts(), rig.run.name()), ("w-1".into(), "run-000008".into()));
    }
}

#[test]
fn only_a_new_reset_carries_an_unbooted_install_on() {
    let mut rig = Rig::with_journal("failed-unbooted");
    rig.decide();
    assert!(rig.run.in_flight.is_empty());
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "2"});
    assert_eq!(rig.starts(), "");
    assert_eq!((rig.run.phase, rig.run.in_flight[0].progress.phase), (RunPhase::Running, Phase::Installed));
}

#[test]
fn a_soak_goes_on_and_still_knows_its_nodes() {
    let mut rig = Rig::with_journal("soaking");
    rig.apply(
        "UpgradePolicy",
        "production",
        json!({"stages": [{"name": "canary", "match": "node.name == 'w-1'", "soak": "1h"}]}),
    );
    rig.node("w-1").talos = Fact::Known("v1.13.6".parse().unwrap());
    assert_eq!(rig.status("talos").holds[0].until, parse_time("2026-03-07T02:10:00Z").ok());
    rig.node("w-1").ready = Fact::Known(false);
    assert_eq!((rig.starts(), rig.run.rests[0].state), (String::new(), TimerState::Interrupted));
}

#[test]
fn a_running_hook_is_followed_and_its_silence_is_not_made_twice() {
    let mut rig = Rig::with_journal("pre-hook");
    let before = rig.run.clone();
    rig.upgrade()["spec"]["silences"] = json!([{"matchers": before.silences[0].matchers, "maxDuration": "2h"}]);
    assert_eq!(rig.starts(), "");
    assert_eq!((&rig.run.hooks, &rig.run.silences), (&before.hooks, &before.silences));
    rig.external.job = Some((before.hooks.job.unwrap().name, JobState::Succeeded));
    rig.decide();
    assert_eq!(rig.run.hooks.job.unwrap().hook.name, "check");
}

#[test]
fn a_recorded_soak_and_a_recorded_failure_still_hold_the_next_node() {
    let taking_over = |name: &str| {
        let run = runs(&format!("recorded-runs/{name}.json")).remove(0).1;
        let mut rig = Rig { now: run.started_at + chrono::TimeDelta::minutes(5), run, ..Rig::new(2) };
        rig.upgrade()["spec"]["talos"]["version"] = "v1.13.2".into();
        rig.node("w-1").talos = Fact::Known("v1.12.6".parse().unwrap());
        rig.node("w-2").talos = Fact::Known("v1.13.1".parse().unwrap());
        rig
    };
    let mut rig = taking_over("soaking");
    rig.node("w-1").talos = Fact::Known("v1.13.2".parse().unwrap());
    rig.policy(json!({"stages": [{"name": "canary", "match": "node.name == 'w-1'", "soak": "1h"}]}));
    assert_eq!((rig.starts(), rig.status("talos").holds[0].rule.as_str()), (String::new(), "p/canary"));
    rig.pass(60);
    assert_eq!(rig.starts(), "w-2");

    let mut rig = taking_over("failed");
    assert_eq!((rig.starts(), rig.run.phase), (String::new(), RunPhase::Failed));
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
    assert_eq!(rig.starts(), "w-1");
}
