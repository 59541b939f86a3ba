//! Steps at the same version, and two steps under one cordon.

use super::world::{Job, World, die_at_every_event, job};
use crate::api::{FailureReason, Goal, NextStep, StepKind};
use crate::execute::Outcome;
use crate::plan::Checkpoint;
use crate::talos::Pending;
use crate::testkit::memory::v;

/// One with each upgrade API.
const VERSIONS: [&str; 2] = ["1.12.6", "1.13.2"];

fn schematic() -> String {
    "b".repeat(64)
}

fn image(node: &str, version: &str) -> (World, Job) {
    let mut job = job(StepKind::Talos, node, version, version);
    (job.grant.step.goal, job.grant.step.schematic) = (Goal::Image, Some(schematic()));
    job.grant.image = Some(format!("factory.example/metal-installer/{}:v{version}", schematic()));
    job.grant.records_image = true;
    (World::new(version), job)
}

fn reboot(node: &str, version: &str) -> (World, Job) {
    let mut job = job(StepKind::Talos, node, version, version);
    (job.grant.step.goal, job.grant.image) = (Goal::Reboot, None);
    (World::new(version), job)
}

fn installs(world: &World) -> usize {
    world.count("install") + world.count("upgrade")
}

#[tokio::test(start_paused = true)]
async fn a_schematic_is_installed_once_wherever_the_process_dies() {
    for version in VERSIONS {
        let check = |world: &World| {
            assert_eq!(installs(world), 1, "{}", world.log());
            assert!(world.node("w-1", |node| node.schematic == schematic() && node.config.contains(&schematic())));
        };
        die_at_every_event(|| image("w-1", version), check).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_reboot_happens_once_and_installs_nothing_wherever_the_process_dies() {
    for (node, version) in [("w-1", VERSIONS[0]), ("cp-1", VERSIONS[1])] {
        let check = |world: &World| {
            let changes = (installs(world), world.count("patch"), world.node(node, |node| node.boot));
            assert_eq!(changes, (0, 0, 1), "{}", world.log());
            assert!(world.count("evict") >= 2 && world.state().cluster.etcd_leader != node, "{}", world.log());
        };
        die_at_every_event(|| reboot(node, version), check).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_comes_back_with_the_old_schematic_fails_its_step() {
    for version in VERSIONS {
        let (world, job) = image("w-1", version);
        world.state().cluster.rolls_back = true;
        let failure = world.fails(&job).await;
        assert_eq!((failure.reason, installs(&world)), (FailureReason::RolledBack, 1));
        assert!(failure.message.contains("came back with the schematic none"), "{}", failure.message);
        assert!(!world.node("w-1", |node| node.config.contains(&schematic())));
    }
}

#[tokio::test(start_paused = true)]
async fn an_image_that_cannot_be_pulled_is_found_before_the_cordon() {
    let (world, job) = image("w-1", VERSIONS[1]);
    world.state().cluster.pulls_fail = true;
    assert_eq!((world.fails(&job).await.reason, world.count("cordon")), (FailureReason::PullFailed, 0));
}

#[tokio::test(start_paused = true)]
async fn a_reboot_starts_no_staged_config() {
    let (world, job) = reboot("w-1", VERSIONS[1]);
    world.node("w-1", |node| node.pending = Pending::Change);
    assert_eq!(world.fails(&job).await.reason, FailureReason::ConfigPending);
    assert_eq!(world.count("cordon") + world.count("reboot"), 0);

    let (world, job) = reboot("w-1", VERSIONS[1]);
    world.state().cluster.termination = 60;
    world.later(30, |world| world.node("w-1", |node| node.pending = Pending::Change));
    assert!(matches!(world.run(&job).await, Outcome::Withdrawn(_)));
    assert_eq!((world.count("cordon"), world.count("reboot"), world.is_marked("w-1")), (1, 0, false));
}

#[tokio::test(start_paused = true)]
async fn a_reboot_starts_no_unbooted_install() {
    let (world, job) = reboot("w-1", VERSIONS[1]);
    world.state().cluster.sd_boot = true;
    world.node("w-1", |node| node.slot = v("1.13.9"));
    assert_eq!(world.fails(&job).await.reason, FailureReason::OtherBootEntry);
    assert_eq!(world.count("cordon") + world.count("reboot"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_reboot_is_checked_in_full_after_its_drain_and_repeated_if_talos_drops_it() {
    let (world, job) = reboot("w-1", VERSIONS[1]);
    world.state().refusing = Some(Checkpoint::BeforeInstall);
    assert!(matches!(world.run(&job).await, Outcome::Withdrawn(_)));
    assert_eq!((world.count("reboot"), world.is_marked("w-1")), (0, false));

    world.state().refusing = None;
    world.state().cluster.drops_requests = 1;
    world.finishes(&world.plan_anew(job)).await;
    assert_eq!(world.node("w-1", |node| node.boot), 1);
}

#[tokio::test(start_paused = true)]
async fn the_kubelet_step_takes_over_the_cordon() {
    let world = World::new("1.13.1");
    let mut first = job(StepKind::Talos, "w-1", "1.13.1", "1.13.2");
    first.grant.step.then = Some(NextStep { to: v("1.34.0"), upgrade: "upgrade".into() });
    assert!(matches!(world.run(&first).await, Outcome::Done) && world.is_marked("w-1"));

    let mut second = job(StepKind::Kubelet, "w-1", "1.33.0", "1.34.0");
    second.grant.step.already_drained = true;
    world.finishes(&world.plan_anew(second)).await;
    assert_eq!(["cordon", "evict", "patch", "unmark"].map(|call| world.count(call)), [1, 2, 1, 1], "{}", world.log());
}
