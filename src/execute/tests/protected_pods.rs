//! A step waits for protected pods, and harms none.

use std::time::Duration;

use serde_json::json;

use super::world::{Job, World, die_at_every_event, job};
use crate::api::{Documents, StepKind, StoredDocument};
use crate::execute::Outcome;
use crate::policy::compile;
use crate::testkit::memory::JOB;

/// Jobs are protected for two hours, and the drain's own timeout is ten minutes.
fn protected() -> (World, Job) {
    let pods =
        json!({"name": "jobs", "namespace": "apps", "labelSelector": {"matchLabels": {JOB: "true"}}, "timeout": "2h"});
    let policy = json!({"metadata": {"name": "p"}, "spec": {"protectedPods": [pods]}});
    let (documents, _) = Documents::from_cluster([StoredDocument::new("UpgradePolicy", &policy)]);
    let world = World::new("1.13.0");
    world.state().protected_pods = compile(&documents).0.unwrap().parts.protected_pods;
    (world, job(StepKind::Talos, "w-1", "1.13.0", "1.13.9"))
}

fn run_a_job(world: &World, seconds: u64) {
    world.state().cluster.set_job("w-1", true);
    world.later(seconds, |world| {
        world.state().cluster.set_job("w-1", false);
        world.state().log.push("job ends".into());
    });
}

#[tokio::test(start_paused = true)]
async fn nothing_is_evicted_or_rebooted_until_they_have_ended() {
    for (drains, deletes, expected) in [
        (true, false, "cordon w-1, job ends, evict db, evict web, install"),
        (true, true, "cordon w-1, job ends, delete db, delete web, install"),
        (false, false, "label w-1, job ends, install"),
    ] {
        let (world, mut step) = protected();
        (step.grant.drains, step.procedure.disable_eviction) = (drains, deletes);
        run_a_job(&world, 3600);
        world.finishes(&step).await;
        assert!(world.log().contains(expected), "{}", world.log());
    }
}

#[tokio::test(start_paused = true)]
async fn none_is_evicted_wherever_the_process_dies() {
    let setup = || {
        let (world, step) = protected();
        run_a_job(&world, 20);
        (world, step)
    };
    let check = |world: &World| {
        assert!(world.log().find("job ends") < world.log().find("evict") && world.count("evict job") == 0)
    };
    die_at_every_event(setup, check).await;
}

#[tokio::test(start_paused = true)]
async fn the_timeout_withdraws_the_step_and_counts_across_a_restart() {
    let (world, step) = protected();
    run_a_job(&world, 5 * 3600);
    tokio::time::timeout(Duration::from_secs(3600), world.run(&step)).await.unwrap_err();
    assert!(world.progress().doing().contains("pod apps/job to end (protected by p/jobs"), "{:?}", world.progress());
    let Outcome::Withdrawn(findings) = world.run(&step).await else { panic!("{}", world.log()) };
    assert_eq!((findings[0].rule.as_str(), world.0.started.elapsed().as_secs() / 60), ("p/jobs", 120));
    assert_eq!(world.log(), "pull w-1, cordon w-1, unmark w-1");
    assert_eq!(world.progress().protected_pods.unwrap().rule, "p/jobs");
}

#[tokio::test(start_paused = true)]
async fn one_that_comes_during_the_install_holds_the_reboot_past_its_timeout() {
    let (world, step) = protected();
    world.later(20, |world| run_a_job(world, 3 * 3600));
    let watch = async {
        tokio::time::sleep(Duration::from_secs(3600)).await;
        let hold = world.progress().held_by.unwrap();
        assert!(hold.rule == "p/jobs" && hold.message.contains("pod apps/job"), "{hold:?}");
    };
    tokio::join!(world.finishes(&step), watch);
    assert!(world.log().contains("install w-1, job ends, reboot w-1"), "{}", world.log());
}
