//! Limits, busy nodes and the times of requests, from one decision to the next.

use super::*;
use crate::api::{Phase, ProtectedWait};
use crate::execute::finding;

fn limit(name: &str, max: u32, per: &str) -> Value {
    json!({"limits": [{"name": name, "max": max, "per": per}]})
}

impl Rig {
    fn withdraw(&mut self, node: &str, rule: &str) {
        let step = &self.run.in_flight.iter().find(|entry| entry.step.node == node).unwrap().step;
        self.end(node, Outcome::Withdrawn(vec![finding(rule, step, "It may not go on.")]));
    }

    fn target(&mut self, version: &str) {
        self.upgrade()["spec"]["talos"]["version"] = version.into();
    }
}

#[test]
fn a_limit_counts_earlier_runs_even_if_it_is_new_or_renamed() {
    for before in [limit("a", 2, "1h"), limit("old", 9, "1m"), json!({})] {
        let mut rig = Rig::new(2);
        let began = rig.now;
        rig.policy(before);
        for node in ["w-1", "w-2"] {
            assert_eq!(rig.starts(), node);
            rig.pass(10);
            rig.end(node, Outcome::Done);
        }
        rig.decide();
        assert!(!rig.run.is_open());
        rig.policy(limit("a", 2, "1h"));
        rig.target("v1.12.7");
        let hold = rig.status("talos").holds.remove(0);
        assert_eq!((&*hold.rule, hold.until), ("p/a", Some(began + TimeDelta::hours(1))));
        rig.pass(39);
        assert_eq!(rig.starts(), "");
        rig.pass(1);
        assert_eq!((rig.starts(), rig.run.number), ("w-1".into(), 2));
        rig.end("w-1", Outcome::Done);
        assert_eq!(rig.status("talos").holds[0].until, Some(began + TimeDelta::minutes(70)));
    }
}

#[test]
fn a_failed_step_counts_and_a_withdrawn_one_does_not() {
    let mut rig = Rig::new(2);
    rig.policy(limit("a", 1, "1h"));
    assert_eq!(rig.starts(), "w-1");
    assert_eq!(rig.objections("w-1"), [""; 3]);
    rig.withdraw("w-1", "p/other");
    rig.pass(1);
    assert_eq!(rig.starts(), "w-1");
    rig.fail("w-1", FailureReason::PullFailed, false);
    rig.decide();
    rig.upgrade()["metadata"]["annotations"] = json!({"talgate.dev/reset": "1"});
    assert_eq!(rig.status("talos").holds[0].rule, "p/a");
}

#[test]
fn a_lowered_limit_withdraws_a_step_only_before_its_cordon() {
    let mut rig = Rig::new(3);
    assert_eq!(rig.starts(), "w-1");
    rig.end("w-1", Outcome::Done);
    assert_eq!(rig.starts(), "w-2");
    rig.policy(limit("a", 1, "1h"));
    assert_eq!(rig.objections("w-2"), ["p/a", "", ""]);
}

#[test]
fn a_limit_counts_past_the_steps_that_the_journal_lists() {
    let mut rig = Rig::new(420);
    let budget = json!([{"name": "b", "maxUnavailable": 200}]);
    rig.policy(json!({"budgets": budget, "limits": [{"name": "a", "max": 400, "per": "1d"}]}));
    let finish_wave = |rig: &mut Rig| {
        let started = rig.starts();
        started.split_whitespace().for_each(|node| rig.end(node, Outcome::Done));
        rig.pass(10);
        started.split_whitespace().count()
    };
    let kept = |rig: &Rig| rig.run.started.iter().map(|steps| steps.starts.len()).sum::<usize>();
    assert_eq!([(); 3].map(|()| finish_wave(&mut rig)), [200, 200, 0]);
    assert_eq!((rig.run.steps.len(), kept(&rig)), (300, 400));
    rig.pass(24 * 60);
    assert_eq!([(); 2].map(|()| finish_wave(&mut rig)), [20, 0]);
    assert_eq!(kept(&rig), 300);
}

#[test]
fn a_busy_node_goes_last_whatever_withdrew_its_step() {
    for rule in ["p/jobs", "p/window"] {
        let mut rig = Rig::new(3);
        rig.policy(json!({"protectedPods": [{"name": "jobs", "namespace": "ml"}]}));
        let time_out = |rig: &mut Rig, node| {
            let progress = &mut rig.run.in_flight[0].progress;
            (progress.phase, progress.protected_pods) =
                (Phase::Pulling, Some(ProtectedWait { rule: "p/jobs".into(), since: rig.now }));
            rig.withdraw(node, rule);
        };
        assert_eq!(rig.starts(), "w-1");
        time_out(&mut rig, "w-1");
        assert_eq!(rig.starts(), "w-2");
        time_out(&mut rig, "w-2");
        rig.pass(1);
        assert_eq!(rig.starts(), "w-3");
        assert_eq!(rig.objections("w-3"), [""; 3]);
        rig.end("w-3", Outcome::Done);
        assert_eq!(rig.starts(), "w-1");
        rig.end("w-1", Outcome::Done);
        rig.pass(1);
        assert_eq!((rig.starts(), &rig.run.busy[..]), ("w-2".into(), &["w-2".to_owned()][..]));
        time_out(&mut rig, "w-2");
        let expected = if rule == "p/jobs" { rule } else { "builtin/back-off" };
        assert_eq!(rig.status("talos").holds[0].rule, expected);
    }
}

#[test]
fn a_delay_counts_from_when_the_target_was_first_seen() {
    let mut rig = Rig::new(2);
    rig.policy(
        json!({"rules": [{"name": "age", "require": "now >= step.requestedAt + duration('1h')", "otherwise": "Wait"}]}),
    );
    assert_eq!(rig.starts(), "");
    rig.pass(50);
    rig.target("v1.12.7");
    let due = rig.now + TimeDelta::hours(1);
    assert_eq!(rig.status("talos").holds[0].until, Some(due));
    // Neither another edit nor a broken policy starts it over. A node's own target has its own time.
    rig.pass(30);
    rig.upgrade()["spec"]["parallelism"] = 2.into();
    rig.apply("UpgradePolicy", "broken", json!({"rules": [{"name": "typo", "require": "node.raedy"}]}));
    rig.decide();
    rig.objects.remove("broken");
    rig.node("w-1").annotations = Arc::new([("talgate.dev/version", "v1.12.6")].into_iter().collect());
    assert_eq!(rig.starts(), "");
    rig.pass(30);
    assert_eq!(rig.starts(), "w-2");
    assert_eq!(rig.objections("w-2"), [""; 3]);
}

#[test]
fn a_journal_that_is_full_of_steps_which_no_longer_count_holds_nothing() {
    let mut rig = Rig::new(1);
    let start = |number| json!({"at": "2027-01-01T00:00:00Z", "node": format!("{number:060}")});
    let past = json!({"kind": "Talos", "from": "v1.12.4", "to": "v1.12.5", "target": "v1.12.5", "upgrade": "talos",
        "starts": (0..10_000).map(start).collect::<Vec<_>>()});
    rig.run.started = vec![serde_json::from_value(past).unwrap()];
    assert_eq!(rig.starts(), "w-1");
}
