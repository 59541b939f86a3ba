//! The leader's loop, with evaluations that take as long as the test likes.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use chrono::TimeDelta;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Rig;
use super::ports::{HOUR, Ports, held_back};
use super::warnings::warn;
use crate::api::{Fact, Phase, Progress};
use crate::controller::decide::decide;
use crate::controller::ports::World;
use crate::controller::runtime::journal::Journal;
use crate::controller::runtime::leader::{Leader, lead};
use crate::controller::runtime::lease::tests::{leadership, term};
use crate::controller::runtime::reporter::Reporter;
use crate::evaluator::Evaluator;

#[tokio::test(start_paused = true)]
async fn a_step_saves_its_progress_while_a_decision_is_evaluated_and_the_decision_keeps_it() {
    let mut rig = Rig::new(3);
    assert_eq!(rig.starts(), "w-1");
    rig.upgrade()["spec"]["parallelism"] = 2.into();
    let (ports, (evaluator, mut jobs)) = (Ports::new(rig), held_back());
    let (world, term) = (ports.world(&evaluator), term("a").await);
    let journal = Arc::new(Journal::new(world.store.clone(), term.clone()));
    let mut leader = Leader::new(&world, &term, &journal, 1, CancellationToken::new());
    let step = async {
        // One on the caches, and one on fresh facts. A third would mean that the decision started over.
        for phase in [Phase::Installing, Phase::Installed] {
            let job = jobs.recv().await.unwrap();
            journal.save(&ports.run().in_flight[0].step, &Progress { phase, ..Progress::default() }).await.unwrap();
            job();
        }
    };
    let (committed, ()) = timeout(HOUR, async { tokio::join!(leader.commit(), step) }).await.unwrap();
    assert_eq!(committed.unwrap().1.permits.len(), 1);
    let phases: Vec<_> = ports.run().in_flight.iter().map(|entry| entry.progress.phase).collect();
    assert_eq!(phases, [Phase::Installed, Progress::default().phase]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_decision_is_given_up_for_newer_documents() {
    let (ports, (evaluator, mut jobs)) = (Ports::new(Rig::new(1)), held_back());
    tokio::spawn(lead(ports.world(&evaluator), leadership("a"), 1, CancellationToken::new()));
    let _never_run = jobs.recv().await.unwrap();
    ports.rig.lock().unwrap().upgrade()["spec"]["suspend"] = true.into();
    timeout(Duration::from_secs(5), jobs.recv()).await.unwrap().unwrap()();
    sleep(Duration::from_millis(10)).await;
    assert_eq!(ports.rig.lock().unwrap().upgrade()["status"]["conditions"][0]["reason"], "Suspended");
}

#[tokio::test(start_paused = true)]
async fn a_decision_that_never_ends_fails_the_probe_and_holds_up_no_shutdown() {
    for observing in [false, true] {
        let (ports, (evaluator, _jobs), stop) = (Ports::new(Rig::new(1)), held_back(), CancellationToken::new());
        let world = World { observing, ..ports.world(&evaluator) };
        let leader = tokio::spawn(lead(world, leadership("a"), 1, stop.clone()));
        sleep(Duration::from_secs(301)).await;
        assert!(evaluator.watchdog.stuck().unwrap().starts_with("a decision"));
        stop.cancel();
        timeout(Duration::from_millis(1), leader).await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_does_not_answer_never_fails_the_probe() {
    let (ports, evaluator) = (Ports { silent: true, ..Ports::new(Rig::new(1)) }, Evaluator::inline());
    tokio::spawn(lead(ports.world(&evaluator), leadership("a"), 1, CancellationToken::new()));
    for _ in 0..60 {
        sleep(HOUR / 60).await;
        assert_eq!(evaluator.watchdog.stuck(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_is_no_longer_run_fails_the_probe() {
    let (ports, evaluator) = (Ports { silent: true, ..Ports::new(Rig::new(1)) }, Evaluator::inline());
    let mut leader = std::pin::pin!(lead(ports.world(&evaluator), leadership("a"), 1, CancellationToken::new()));
    timeout(Duration::from_secs(1), &mut leader).await.unwrap_err();
    sleep(HOUR / 4).await;
    assert_eq!(evaluator.watchdog.stuck().unwrap(), "the leader's loop has been stuck for over 15 minutes");
}

#[tokio::test(start_paused = true)]
async fn a_warning_is_announced_once_each_time_it_appears_even_if_its_words_keep_changing() {
    let mut rule = warn("r", "false");
    rule["messageExpression"] = "string(now)".into();
    let mut rig = Rig::new(2);
    rig.upgrade()["spec"]["suspend"] = true.into();
    let ports = Ports::new(rig);
    for (rules, events) in [(json!([rule]), 1), (json!([rule]), 1), (json!([]), 1), (json!([rule]), 2)] {
        ports.rig.lock().unwrap().policy(json!({"rules": rules}));
        let decisions = ports.lead_a_while().await;
        assert!(decisions < 30, "{decisions}");
        assert_eq!(ports.events("TalosUpgrade/talos Warned: p/r"), events);
    }
}

#[tokio::test(start_paused = true)]
async fn the_run_gets_one_event_for_a_failure_that_has_lost_its_upgrade() {
    let ports = Ports::new(Rig::failed());
    ports.lead_a_while().await;
    assert_eq!(ports.events("UpgradeRun/"), 0);
    ports.rig.lock().unwrap().objects.remove("talos");
    ports.lead_a_while().await;
    assert_eq!(ports.events("UpgradeRun/run-000001 Failed: TalosUpgrade/talos has been deleted"), 1);
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_is_not_called_ready_on_an_old_look() {
    for (minutes, is_written) in [(0, true), (1, false)] {
        let mut rig = Rig::new(1);
        rig.upgrade()["spec"]["talos"]["version"] = "v1.12.5".into();
        let view = rig.view();
        let decision = decide(&rig.run, &view, &[], rig.now);
        rig.pass(minutes);
        let ports = Ports::new(rig);
        let (world, term) = (ports.world(&Evaluator::inline()), term("a").await);
        let due_again = Reporter::new(&world, &term).report(&view, &decision).await.unwrap().is_some();
        let reason = ports.rig.lock().unwrap().upgrade()["status"]["conditions"][0]["reason"].clone();
        assert_eq!((reason == "UpToDate", due_again), (is_written, !is_written));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_reads_a_node_in_flight_once_unless_it_may_be_rebooting() {
    for (talos, node, reads) in [("v1.12.5", "w-1", 0), ("v1.12.6", "cp-1", 1)] {
        let mut rig = Rig::with_control_plane(1);
        rig.node("w-1").talos = Fact::Known(talos.parse().unwrap());
        rig.apply("KubernetesUpgrade", "kubernetes", json!({"kubernetes": {"version": "v1.34.9"}}));
        assert_eq!(rig.starts(), node);
        rig.decide();
        let ports = Ports { tick: TimeDelta::zero(), ..Ports::new(rig) };
        assert!(ports.lead_a_while().await > 1);
        assert_eq!(ports.refreshes.load(Ordering::SeqCst), reads, "{node}");
    }
}
