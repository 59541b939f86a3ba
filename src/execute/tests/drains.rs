use std::time::Duration;

use super::talos_steps::{installs, new_api, old_api};
use crate::api::{FailureReason, Phase, Progress};
use crate::execute::step::StepRunner;
use crate::execute::{Outcome, Pod};
use crate::permitted::PermittedNode;
use crate::plan::Checkpoint;

#[tokio::test(start_paused = true)]
async fn holds_the_cordon_while_a_budget_refuses() {
    let (world, step) = old_api("w-1");
    world.state().cluster.protected = Some("db");
    world.later(300, |world| world.state().cluster.protected = None);
    world.finishes(&step).await;
    assert_eq!((world.count("cordon"), world.count("unmark")), (1, 1));
    assert!(world.state().journal.len() < 25, "a wait is not written again and again");
}

#[tokio::test(start_paused = true)]
async fn a_blocked_drain_can_be_called_off() {
    let (world, step) = old_api("w-1");
    world.state().cluster.protected = Some("db");
    world.later(60, |world| world.state().refusing = Some(Checkpoint::DuringDrain));
    assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
    assert!(!world.is_marked("w-1") && installs(&world) == 0);
}

#[tokio::test(start_paused = true)]
async fn only_a_drain_that_a_budget_blocks_asks_every_second() {
    for protected in [None, Some("db")] {
        let (world, step) = new_api("w-1");
        let (permit, ports) = (step.permit(), world.ports());
        let progress = Progress { phase: Phase::Draining, ..Progress::default() };
        let mut runner = StepRunner::new(&permit, &step.procedure, progress, &ports);
        world.state().cluster.protected = protected;
        let node = PermittedNode::read(&permit, |name| ports.kubernetes.node(name)).await.unwrap().unwrap();
        assert!(runner.keep_drained(&node).await.is_err());
        world.state().refusing = Some(Checkpoint::DuringDrain);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert_eq!(runner.recheck_drain().await.is_err(), protected.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_is_taken_over_marks_the_node_before_it_is_withdrawn() {
    let (world, step) = old_api("w-1");
    world.state().journal.push(Progress { phase: Phase::Draining, ..Progress::default() });
    world.state().refusing = Some(Checkpoint::BeforeCordon);
    assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
    assert_eq!(world.log(), "label w-1, unmark w-1");
}

#[tokio::test(start_paused = true)]
async fn the_label_of_a_withdrawal_that_was_cut_short_is_no_leave_to_cordon() {
    let (world, step) = old_api("w-1");
    world.node("w-1", |node| node.state.labelled = true);
    world.state().journal.push(Progress { phase: Phase::Draining, ..Progress::default() });
    world.state().refusing = Some(Checkpoint::BeforeCordon);
    assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
    assert_eq!(world.log(), "unmark w-1");
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_is_taken_over_asks_before_it_evicts() {
    let (world, step) = old_api("w-1");
    world.node("w-1", |node| (node.state.labelled, node.state.cordoned, node.state.our_cordon) = (true, true, true));
    world.state().journal.push(Progress { phase: Phase::Draining, ..Progress::default() });
    world.state().refusing = Some(Checkpoint::DuringDrain);
    assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
    assert_eq!(world.log(), "unmark w-1");
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_bound_late_goes_too_even_if_its_owner_has_lost_one() {
    // While the drain is blocked, and while the check before the call is slow.
    for at_the_check in [false, true] {
        let (world, step) = old_api("w-1");
        let web = world.node("w-1", |node| node.pods.iter().find(|pod| pod.name == "web").unwrap().clone());
        assert!(web.owner.is_some());
        match at_the_check {
            true => world.state().slow_check = Some(Checkpoint::BeforeInstall),
            false => world.state().cluster.protected = Some("db"),
        }
        world.later(10, move |world| {
            world.node("w-1", |node| node.pods.push(Pod { name: "late".into(), uid: "late".into(), ..web }));
            world.state().cluster.protected = None;
        });
        world.finishes(&step).await;
        assert!(world.log().contains("evict late, upgrade w-1"), "{}", world.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_waits_for_a_volume_can_be_called_off() {
    let (world, mut step) = old_api("w-1");
    step.procedure.wait_for_volume_detach = true;
    world.state().cluster.volumes = vec!["volume data".into()];
    world.later(60, |world| world.state().refusing = Some(Checkpoint::DuringDrain));
    assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_times_out_names_the_pod_and_its_budget() {
    let (world, step) = old_api("w-1");
    world.state().cluster.protected = Some("db");
    let failure = world.fails(&step).await;
    assert_eq!(failure.reason, FailureReason::DrainTimedOut);
    assert!(failure.message.contains("waited 10m for leave to evict pod apps/db (PodDisruptionBudget keep-db"));
    assert!(!world.is_marked("w-1") && installs(&world) == 0);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_comes_straight_back_is_evicted_once() {
    let (world, step) = old_api("w-1");
    world.state().cluster.pods_come_back = true;
    world.finishes(&step).await;
    assert_eq!(world.count("evict"), 2);
}

#[tokio::test(start_paused = true)]
async fn leaves_anothers_cordon() {
    let (world, step) = old_api("w-1");
    world.node("w-1", |node| node.state.cordoned = true);
    world.finishes(&step).await;
    assert!(world.count("evict") == 2 && world.node("w-1", |node| node.state.cordoned));
}

#[tokio::test(start_paused = true)]
async fn drains_exactly_when_the_permit_says_so() {
    for (drains, evictions) in [(false, 0), (true, 2)] {
        let (world, mut step) = old_api("w-1");
        step.grant.drains = drains;
        world.node("w-2", |node| node.state.cordoned = true);
        world.finishes(&step).await;
        assert_eq!((world.count("cordon") * 2, world.count("evict")), (evictions, evictions));
    }
}

#[tokio::test(start_paused = true)]
async fn goes_on_after_the_time_that_volumes_are_given() {
    let seconds = async |volumes: Vec<String>| {
        let (world, mut step) = old_api("w-1");
        step.procedure.wait_for_volume_detach = true;
        step.procedure.volume_detach_timeout = Some(crate::api::Span(chrono::TimeDelta::minutes(2)));
        step.procedure.drain_timeout = crate::api::Span(chrono::TimeDelta::minutes(1));
        world.state().cluster.volumes = volumes;
        let start = tokio::time::Instant::now();
        assert!(matches!(world.run(&step).await, Outcome::Done));
        start.elapsed().as_secs()
    };
    let waited = seconds(vec!["volume stale".into()]).await - seconds(Vec::new()).await;
    assert!((115..135).contains(&waited), "{waited}");
}

#[tokio::test(start_paused = true)]
async fn waits_for_volumes_if_asked() {
    let (world, mut step) = old_api("w-1");
    step.procedure.wait_for_volume_detach = true;
    world.state().cluster.volumes.push("volume pv-1".into());
    let failure = world.fails(&step).await;
    assert!(failure.reason == FailureReason::VolumesAttached && failure.message.contains("pv-1"));
    assert!(!world.is_marked("w-1") && installs(&world) == 0);
}

#[tokio::test(start_paused = true)]
async fn lifts_the_marks_that_a_withdrawal_has_left_before_it_drains_again() {
    for marks in [(true, true, true), (true, false, false), (false, true, true)] {
        let (world, step) = old_api("w-1");
        world.node("w-1", |node| (node.state.labelled, node.state.cordoned, node.state.our_cordon) = marks);
        world.finishes(&step).await;
        assert!(world.log().starts_with("unmark w-1, pull w-1, cordon w-1"), "{}", world.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_former_leader_neither_cordons_nor_lifts_a_cordon() {
    for (phase, is_marked) in [(Phase::Draining, false), (Phase::Checking, false), (Phase::Pulling, true)] {
        let (world, step) = new_api("w-1");
        world.node("w-1", |node| (node.state.labelled, node.state.our_cordon) = (is_marked, is_marked));
        world.state().journal.push(Progress { phase, ..Progress::default() });
        world.state().superseded = true;
        tokio::time::timeout(Duration::from_secs(60), world.run(&step)).await.unwrap_err();
        assert_eq!(world.log(), "", "{phase:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_former_leader_whose_step_ends_lifts_no_marks() {
    for is_done in [true, false] {
        let (world, step) = new_api("w-1");
        world.state().journal.push(Progress::default());
        let (permit, ports) = (step.permit(), world.ports());
        let mut runner = StepRunner::new(&permit, &step.procedure, Progress::default(), &ports);
        world.node("w-1", |node| (node.state.labelled, node.state.our_cordon) = (true, true));
        let outcome = if is_done { Outcome::Done } else { Outcome::Withdrawn(Vec::new()) };
        for (superseded, log) in [(true, ""), (false, "unmark w-1")] {
            world.state().superseded = superseded;
            assert_eq!((runner.close(&outcome).await.is_err(), world.log().as_str()), (superseded, log));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_cordon_that_was_lifted_is_put_back_unless_the_step_can_be_called_off() {
    for (phase, keeps_label, refusing, goes_on) in [
        (Phase::Checking, true, Checkpoint::BeforeCordon, true),
        (Phase::Checking, true, Checkpoint::DuringDrain, false),
        (Phase::Checking, false, Checkpoint::BeforeCordon, false),
        (Phase::Installed, true, Checkpoint::DuringDrain, true),
        (Phase::Installed, false, Checkpoint::BeforeCordon, true),
    ] {
        let (world, step) = new_api("w-1");
        let (permit, ports) = (step.permit(), world.ports());
        let mut runner = StepRunner::new(&permit, &step.procedure, Progress { phase, ..Progress::default() }, &ports);
        world.node("w-1", |node| (node.state.labelled, node.pods) = (keeps_label, Default::default()));
        world.state().refusing = Some(refusing);
        let node = PermittedNode::read(&permit, |name| ports.kubernetes.node(name)).await.unwrap().unwrap();
        let is_drained = runner.keep_drained(&node).await.is_ok();
        assert_eq!(
            [is_drained, world.count("cordon") == 1, runner.progress.cordoned],
            [goes_on; 3],
            "{phase:?} {keeps_label} {refusing:?}"
        );
    }
}
