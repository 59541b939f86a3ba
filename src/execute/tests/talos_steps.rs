use std::time::Duration;

use super::world::{Job, World, die_at_every_event, job};
use crate::api::{FailureReason, Phase, Progress, StepKind};
use crate::execute::step::{GRACE, StepRunner};
use crate::execute::{Kubernetes, Outcome, marked};
use crate::plan::Checkpoint;
use crate::talos::Error;
use crate::testkit::memory::v;

pub fn old_api(node: &str) -> (World, Job) {
    (World::new("1.12.6"), job(StepKind::Talos, node, "1.12.6", "1.13.9"))
}

pub fn new_api(node: &str) -> (World, Job) {
    (World::new("1.13.0"), job(StepKind::Talos, node, "1.13.0", "1.13.9"))
}

fn staged(node: &str) -> (World, Job) {
    let (world, mut step) = new_api(node);
    step.procedure.stage = true;
    (world, step)
}

pub fn installs(world: &World) -> usize {
    world.count("install") + world.count("upgrade")
}

fn lost() -> Error {
    Error::OutcomeUnknown("reset".into())
}

#[tokio::test(start_paused = true)]
async fn uses_the_api_that_the_running_version_has() {
    let start = "pull cp-1, cordon cp-1, evict db, evict web";
    for (setup, calls) in [
        (old_api as fn(&str) -> _, "forfeit cp-1, upgrade cp-1"),
        (staged, "forfeit cp-1, upgrade cp-1"),
        (new_api, "install cp-1, forfeit cp-1, reboot cp-1"),
    ] {
        let (world, step) = setup("cp-1");
        world.finishes(&step).await;
        assert_eq!(world.log(), format!("{start}, {calls}, ready cp-1, unmark cp-1"));
    }
}

#[tokio::test(start_paused = true)]
async fn installs_exactly_once_wherever_it_dies() {
    for setup in [old_api, new_api, staged] {
        let check = |world: &World| {
            assert_eq!(installs(world), 1, "{}", world.log());
            assert_eq!(world.node("cp-1", |node| node.talos.clone()), v("1.13.9"));
            assert!(!world.is_marked("cp-1"));
        };
        die_at_every_event(|| setup("cp-1"), check).await;
    }
}

#[tokio::test(start_paused = true)]
async fn installs_exactly_once_whatever_became_of_a_lost_call() {
    for (setup, call, took, reboots) in [
        (old_api as fn(&str) -> _, "upgrade", true, 0),
        (old_api, "upgrade", false, 0),
        (new_api, "install", true, 1),
        (new_api, "reboot", true, 1),
        (new_api, "reboot", false, 1),
    ] {
        let (world, step) = setup("w-1");
        world.state().faults.push((call, lost(), took));
        world.finishes(&step).await;
        assert_eq!((installs(&world), world.count("reboot")), (1, reboots), "{}", world.log());
    }
}

#[tokio::test(start_paused = true)]
async fn asks_again_when_talos_acknowledges_and_does_nothing() {
    for setup in [old_api, new_api] {
        let (world, step) = setup("w-1");
        world.state().cluster.drops_requests = 1;
        world.finishes(&step).await;
        assert_eq!(installs(&world), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn never_tries_a_node_again_that_rolled_back() {
    for setup in [old_api, new_api, staged] {
        for call in ["none", "install", "upgrade"] {
            let (world, step) = setup("w-1");
            world.state().cluster.rolls_back = true;
            world.state().faults.push((call, lost(), true));
            let failure = world.fails(&step).await;
            assert_eq!((failure.reason, failure.unbooted, installs(&world)), (FailureReason::RolledBack, false, 1));
            assert!(!world.is_marked("w-1") && world.progress().retried(false).is_none());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn asks_a_person_if_an_install_that_was_never_seen_leaves_the_old_version() {
    for took in [true, false] {
        let (world, step) = new_api("w-1");
        world.state().cluster.rolls_back = true;
        world.state().faults.push(("install", lost(), took));
        // The installer has come and gone before the node can be asked.
        world.state().away_after = Some("install");
        world.later(600, |world| world.state().api_away = false);
        let failure = world.fails(&step).await;
        assert_eq!((failure.reason, failure.unbooted), (FailureReason::InstallUnconfirmed, false));
        assert_eq!((installs(&world), world.count("reboot")), (usize::from(took), 1));
        assert!(!world.is_marked("w-1"));
    }
}

#[tokio::test(start_paused = true)]
async fn is_done_within_a_second_of_the_node_being_ready() {
    let (world, step) = old_api("w-1");
    let ready = async {
        while world.count("ready") == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        tokio::time::Instant::now()
    };
    let ((), ready) = tokio::join!(world.finishes(&step), ready);
    assert!(ready.elapsed() < Duration::from_millis(200));
}

#[tokio::test(start_paused = true)]
async fn a_bad_image_anywhere_in_the_pass_fails_before_any_cordon() {
    let (world, mut step) = old_api("cp-1");
    step.grant.pass_images = ["cp-1", "cp-2", "w-1", "w-2"].map(|node| (node.into(), "installer:1.13.9".into())).into();
    world.node("w-1", |node| node.stage = "down");
    world.state().faults.push(("pull w-2", Error::NotFound("not found".into()), false));
    let failure = world.fails(&step).await;
    assert!(failure.reason == FailureReason::PullFailed && failure.message.contains("to w-2"), "{failure:?}");
    assert_eq!(world.count("cordon"), 0);

    let mut step = world.plan_anew(step);
    world.finishes(&step).await;
    step.grant.step.node = "cp-2".into();
    world.finishes(&world.plan_anew(step)).await;
    assert_eq!(world.count("pull w-2"), 1, "only the pass's first step pulls ahead");
}

#[tokio::test(start_paused = true)]
async fn without_pre_pull_the_image_comes_after_the_drain() {
    let (world, mut step) = new_api("w-1");
    (step.procedure.pre_pull, step.procedure.disable_eviction) = (false, true);
    world.state().cluster.protected = Some("db");
    world.finishes(&step).await;
    assert!(world.log().starts_with("cordon w-1, delete db, delete web, pull w-1, install w-1"), "{}", world.log());
}

#[tokio::test(start_paused = true)]
async fn a_step_that_is_called_off_during_its_pull_touches_nothing() {
    let (world, step) = old_api("w-1");
    world.state().refusing = Some(Checkpoint::BeforeCordon);
    assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
    assert_eq!(world.log(), "pull w-1");
}

#[tokio::test(start_paused = true)]
async fn an_old_permit_is_asked_again_before_a_pull() {
    let (world, step) = old_api("w-1");
    tokio::time::sleep(Duration::from_secs(60)).await;
    world.state().refusing = Some(Checkpoint::DuringDrain);
    assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
    assert_eq!(world.log(), "");
}

/// Its own write to the Node makes a former leader's late cordon fail.
#[tokio::test(start_paused = true)]
async fn an_installed_worker_waits_for_its_budget_past_the_timeout_and_says_so() {
    let (world, step) = new_api("w-1");
    world.state().refusing = Some(Checkpoint::BeforeReboot);
    world.state().refusing_rule = Some("p/workers");
    world.later(7200, |world| {
        assert!(world.is_marked("w-1") && world.count("reboot") == 0);
        assert!(
            world.progress().waiting_for.unwrap().contains("permission to reboot into what is installed (p/workers")
        );
        world.state().refusing = None;
    });
    world.finishes(&step).await;
    assert_eq!((installs(&world), world.count("reboot")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn time_that_passes_within_a_look_does_not_end_a_wait_for_a_late_call() {
    let (world, job) = old_api("w-1");
    let (permit, ports) = (job.permit(), world.ports());
    let mut step = StepRunner::new(&permit, &job.procedure, Progress::default(), &ports);
    step.wait("a sign".into()).await;
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(step.after(GRACE, "a sign").is_err());
    step.tick_began = step.now();
    assert!(step.after(GRACE, "a sign").is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_process_that_is_stopping_leaves_the_install_to_the_next() {
    let (world, step) = new_api("w-1");
    world.state().stopping = true;
    assert!(tokio::time::timeout(Duration::from_secs(20), world.run(&step)).await.is_err());
    assert_eq!((installs(&world), world.progress().phase), (0, Phase::Checking));
}

#[tokio::test(start_paused = true)]
async fn withdraws_when_the_check_before_the_install_fails() {
    let (world, step) = new_api("cp-1");
    world.state().refusing = Some(Checkpoint::BeforeInstall);
    assert!(matches!(world.run(&step).await, Outcome::Withdrawn(findings) if findings.len() == 1));
    assert!(!world.is_marked("cp-1") && installs(&world) == 0);

    // The outcome never reached the journal.
    world.state().refusing = None;
    world.finishes(&step).await;
    assert!(
        world.log().contains("unmark cp-1, pull cp-1, cordon cp-1, evict db, evict web, install cp-1"),
        "{}",
        world.log()
    );
}

#[tokio::test(start_paused = true)]
async fn stays_installed_and_cordoned_while_the_quorum_is_at_risk() {
    let (world, step) = new_api("cp-1");
    world.state().refusing = Some(Checkpoint::BeforeReboot);
    let failure = world.fails(&step).await;
    assert!(failure.reason == FailureReason::QuorumAtRisk && failure.unbooted && failure.message.contains("cp-2"));
    assert!(world.is_marked("cp-1") && world.count("reboot") == 0);

    world.unmark(&marked(&world, "cp-1").await.unwrap().unwrap()).await.unwrap();
    world.state().refusing = None;
    world.retry();
    world.finishes(&step).await;
    assert_eq!((installs(&world), world.count("cordon")), (1, 2));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_or_an_installer_that_wrote_nothing_lifts_the_cordon() {
    let failed = Error::InstallerFailed { code: 1, cause: "the disk is full" };
    for (setup, call, error, reason) in [
        (new_api as fn(&str) -> _, "install", failed, FailureReason::InstallFailed),
        (old_api, "upgrade", Error::Refused("etcd".into()), FailureReason::UpgradeRefused),
        (staged, "upgrade", Error::Unsupported("gone".into()), FailureReason::StageUnsupported),
    ] {
        let (world, step) = setup("w-1");
        world.state().cluster.sd_boot = true;
        world.state().faults.push((call, error, false));
        let failure = world.fails(&step).await;
        assert_eq!((failure.reason, failure.unbooted, world.is_marked("w-1")), (reason, false, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_a_lost_call_is_planned_anew_so_that_new_settings_count() {
    let (world, step) = old_api("cp-1");
    world.state().faults = vec![("upgrade", lost(), false), ("upgrade", Error::Refused("etcd".into()), false)];
    let failure = world.fails(&step).await;
    assert_eq!((failure.reason, failure.unbooted), (FailureReason::UpgradeRefused, false));
    assert_eq!(world.progress().retried(false), None);
}

#[tokio::test(start_paused = true)]
async fn a_permit_is_asked_again_after_an_outage_unless_the_node_has_been_touched() {
    for (after, withdrawn) in [("pull", true), ("install", false)] {
        let (world, step) = new_api("w-1");
        world.state().away_after = Some(after);
        world.later(300, |world| {
            world.state().api_away = false;
            world.state().refusing = Some(Checkpoint::BeforeCordon);
        });
        assert_eq!(matches!(world.run(&step).await, Outcome::Withdrawn(_)), withdrawn);
        assert_eq!(world.count("cordon"), usize::from(!withdrawn));
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_whose_reply_has_waited_is_made_again() {
    for (checkpoint, call) in [
        (Checkpoint::BeforeCordon, "cordon"),
        (Checkpoint::BeforeInstall, "install"),
        (Checkpoint::BeforeReboot, "reboot"),
    ] {
        let (world, step) = new_api("cp-1");
        world.state().paused_in = Some(checkpoint);
        assert!(!matches!(world.run(&step).await, Outcome::Done));
        assert_eq!(world.count(call), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_was_not_sent_costs_no_reboot() {
    let (world, step) = new_api("w-1");
    world.state().faults.push(("install", Error::Unreachable("no route".into()), false));
    world.finishes(&step).await;
    assert_eq!((installs(&world), world.count("reboot")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_never_returns_times_out_and_stays_cordoned() {
    let (world, step) = old_api("w-1");
    world.state().cluster.never_returns = true;
    let failure = world.fails(&step).await;
    assert!(failure.reason == FailureReason::TimedOut && failure.message.starts_with("w-1: waited 30m"));
    assert!(world.is_marked("w-1"));
}

#[tokio::test(start_paused = true)]
async fn time_without_the_api_server_or_the_lease_does_not_count() {
    for lease in [false, true] {
        let (world, step) = new_api("cp-1");
        let lose = move |world: &World, lost| match lease {
            true => world.state().no_lease = lost,
            false => world.state().api_away = lost,
        };
        world.later(10, move |world| lose(world, true));
        world.later(7200, move |world| lose(world, false));
        world.finishes(&step).await;
        assert_eq!((installs(&world), world.count("reboot")), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_does_not_start_the_timeout_over() {
    let (world, step) = old_api("w-1");
    world.state().cluster.protected = Some("db");
    let _ = tokio::time::timeout(Duration::from_secs(500), world.run(&step)).await;
    assert_eq!(world.progress().phase, Phase::Draining);
    world.fails(&step).await;
    assert!((600..=670).contains(&world.0.started.elapsed().as_secs()));
}

#[tokio::test(start_paused = true)]
async fn does_not_touch_a_node_that_is_not_as_the_permit_says() {
    let step = old_api("w-1").1;
    let done = World::new("1.13.9");
    done.finishes(&step).await;
    let other = World::new("1.11.0");
    assert_eq!(other.fails(&step).await.reason, FailureReason::UnexpectedVersion);
    let gone = World::new("1.12.6");
    gone.state().cluster.nodes.remove("w-1");
    assert_eq!(gone.fails(&step).await.reason, FailureReason::NodeGone);
    assert_eq!(done.log() + &other.log() + &gone.log(), "");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_reboots_is_left_to_the_watch_but_not_for_long() {
    let (world, job) = new_api("w-1");
    let away = async {
        while world.progress().phase != Phase::Verifying {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let before = world.state().kubernetes_reads;
        tokio::time::sleep(Duration::from_secs(100)).await;
        assert!((4..=7).contains(&(world.state().kubernetes_reads - before)));
    };
    tokio::join!(world.finishes(&job), away);
}

#[tokio::test(start_paused = true)]
async fn a_step_does_not_fail_while_a_reboot_may_be_on_its_way() {
    let (world, job) = new_api("w-1");
    let rebooting = Progress { phase: Phase::Rebooting, boot_id: Some("0".into()), ..Progress::default() };
    world.state().journal.push(Progress { spent_seconds: u32::MAX, ..rebooting });
    assert_eq!(world.fails(&job).await.reason, FailureReason::TimedOut);
    assert!(world.0.started.elapsed() >= GRACE.to_std().unwrap());
}
