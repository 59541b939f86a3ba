//! What a real machine has beside its version: boot entries, somebody's pending config, and a registry.

use std::time::Duration;

use super::world::{Job, World, die_at_every_event, job};
use crate::api::{FailureReason, Phase, Progress, StepKind};
use crate::execute::Outcome;
use crate::plan::{Checkpoint, Image, PlanImages};
use crate::talos::{Error, Pending};
use crate::testkit::memory::v;

fn talos(from: &str) -> (World, Job) {
    (World::new(from), job(StepKind::Talos, "w-1", from, "1.13.9"))
}

fn kubelet() -> (World, Job) {
    (World::new("1.12.6"), job(StepKind::Kubelet, "w-1", "1.33.0", "1.34.2"))
}

fn every_kind() -> [(World, Job); 3] {
    [talos("1.12.6"), talos("1.13.0"), kubelet()]
}

fn changes(world: &World) -> usize {
    ["install", "upgrade", "reboot", "patch"].map(|call| world.count(call)).iter().sum()
}

fn stage_a_config(world: &World) {
    world.node("w-1", |node| node.staged = Some(format!("{}debug: true\n", node.config)));
}

fn hiccup() -> Error {
    Error::Refused("503 Service Unavailable".into())
}

#[tokio::test(start_paused = true)]
async fn an_installer_that_may_have_changed_the_default_is_followed_by_a_reboot_and_no_second_install() {
    for (sd_boot, late) in [(true, true), (false, true), (false, false)] {
        let (world, step) = talos("1.13.0");
        {
            let cluster = &mut world.state().cluster;
            (cluster.installers_fail, cluster.sd_boot, cluster.installers_fail_late) = (true, sd_boot, late);
        }
        let failure = world.fails(&step).await;
        assert_eq!(
            (failure.reason, failure.unbooted, world.is_marked("w-1")),
            (FailureReason::InstallFailed, true, true)
        );
        assert!(failure.message.contains("A retry reboots"), "{}", failure.message);

        world.retry();
        let outcome = world.run(&step).await;
        assert_eq!((world.count("install"), world.count("reboot"), world.is_marked("w-1")), (1, 1, false));
        match outcome {
            Outcome::Done => assert!(late),
            Outcome::Failed(failure) => assert!(!late && !failure.unbooted, "{failure:?}"),
            Outcome::Withdrawn(findings) => panic!("{findings:?}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_exit_code_shows_that_nothing_was_written_only_from_talos_1_14() {
    for (to, code, unbooted) in [("1.14.0", 2, false), ("1.14.0", 4, false), ("1.14.0", 7, true), ("1.13.9", 2, true)] {
        let (world, step) = (World::new("1.13.0"), job(StepKind::Talos, "w-1", "1.13.0", to));
        world.state().faults.push(("install", Error::InstallerFailed { code, cause: "" }, false));
        assert_eq!((world.fails(&step).await.unbooted, world.is_marked("w-1")), (unbooted, unbooted), "{to} {code}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_installed_on_a_node_that_did_not_boot_its_default_entry() {
    for (from, after) in [("1.12.6", 0), ("1.13.0", 0), ("1.13.0", 60)] {
        let (world, step) = talos(from);
        world.state().cluster.sd_boot = true;
        world.state().cluster.protected = Some("db");
        let arm = |world: &World| {
            world.node("w-1", |node| node.slot = v("1.13.9"));
            world.state().cluster.protected = None;
        };
        if after == 0 {
            arm(&world)
        } else {
            world.later(after, arm)
        }
        let failure = world.fails(&step).await;
        assert!(failure.reason == FailureReason::OtherBootEntry && failure.message.contains("talosctl rollback"));
        assert_eq!((changes(&world), world.count("cordon")), (0, usize::from(after > 0)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_pending_config_holds_every_kind_of_step_before_its_cordon() {
    for (world, step) in every_kind() {
        stage_a_config(&world);
        world.later(600, |world| {
            assert!(world.progress().waiting_for.unwrap().contains("talosctl apply-config"));
            assert_eq!(world.log(), "");
            world.node("w-1", |node| node.staged = None);
        });
        world.finishes(&step).await;
        assert!(world.0.started.elapsed() > Duration::from_secs(600));
    }
}

#[tokio::test(start_paused = true)]
async fn a_config_that_is_staged_during_the_drain_withdraws_the_step() {
    for (world, step) in every_kind() {
        world.state().cluster.protected = Some("db");
        world.later(60, |world| {
            stage_a_config(world);
            world.state().cluster.protected = None;
        });
        let Outcome::Withdrawn(findings) = world.run(&step).await else { panic!("{}", world.log()) };
        assert!(findings[0].message.contains("talosctl apply-config"));
        assert_eq!((changes(&world), world.is_marked("w-1")), (0, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_config_that_is_staged_during_the_install_holds_the_reboot() {
    let (world, step) = talos("1.13.0");
    world.later(20, stage_a_config);
    let failure = world.fails(&step).await;
    assert_eq!((failure.reason, failure.unbooted, world.count("reboot")), (FailureReason::ConfigPending, true, 0));
}

#[tokio::test(start_paused = true)]
async fn a_trial_counts_as_ended_once_the_config_has_stood_for_a_minute() {
    let (world, step) = kubelet();
    let show = |world: &World, pending| world.node("w-1", |node| node.pending = pending);
    show(&world, Pending::TrialEnded { version: 3 });
    // It was a second trial, and has given way to the first.
    world.later(55, move |world| show(world, Pending::Change));
    world.later(100, move |world| show(world, Pending::TrialEnded { version: 5 }));
    world.later(155, |world| assert_eq!(world.log(), ""));
    world.finishes(&step).await;
    assert!(world.0.started.elapsed() > Duration::from_secs(160));
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_person_or_a_registry_can_be_called_off() {
    for hold in [stage_a_config, |world: &World| world.state().faults = vec![("pull", hiccup(), false); 1000]] {
        let (world, step) = talos("1.13.0");
        hold(&world);
        world.later(60, |world| world.state().refusing = Some(Checkpoint::DuringDrain));
        assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_registrys_hiccup_is_tried_again_more_and_more_rarely() {
    for (world, step) in every_kind() {
        world.state().faults = vec![("pull", hiccup(), false); 8];
        world.finishes(&step).await;
    }
    let (world, step) = talos("1.13.0");
    world.state().faults = vec![("pull", hiccup(), false); 1000];
    let failure = world.fails(&step).await;
    assert!(failure.reason == FailureReason::PullFailed && failure.message.contains("waited 30m"), "{failure:?}");
    assert!(world.state().faults.len() > 850 && world.count("cordon") == 0);
}

#[tokio::test(start_paused = true)]
async fn a_hiccup_on_another_node_or_in_the_old_calls_own_pull_fails_nothing() {
    let (world, mut step) = talos("1.12.6");
    step.grant.pass_images = [("w-2".into(), "installer:1.13.9".into())].into();
    world.state().faults = vec![("pull w-2", hiccup(), false), ("upgrade", Error::PullFailed("503".into()), false)];
    world.finishes(&step).await;
    assert!(world.state().faults.is_empty() && world.count("upgrade") == 1);

    let (world, step) = talos("1.12.6");
    world.state().faults.push(("upgrade", Error::NotFound("not found".into()), false));
    assert_eq!((world.fails(&step).await.reason, world.is_marked("w-1")), (FailureReason::PullFailed, false));
}

fn whole_way() -> PlanImages {
    let (version, mirror) = (v("1.34.2"), None);
    let on = |nodes: &[&str]| nodes.iter().map(|node| node.to_string()).collect();
    [
        (Image::Installer("installer:1.13.9".into()), on(&["w-2"])),
        (Image::Installer("installer:1.14.0".into()), on(&["cp-3", "cp-2"])),
        (Image::ControlPlane { version: version.clone(), mirror: mirror.clone() }, on(&["cp-1", "cp-2"])),
        (Image::Kubelet { version, mirror, of_control_plane: false }, on(&["w-2"])),
    ]
    .into()
}

#[tokio::test(start_paused = true)]
async fn every_image_of_the_way_is_pulled_once_before_the_first_change() {
    // A step that is taken over has to ask for them.
    for resumed in [false, true] {
        let (world, mut step) = talos("1.13.0");
        world.state().plan_images = Some(whole_way()).filter(|_| resumed);
        step.grant.plan_images = Some(whole_way()).filter(|_| !resumed);
        world.node("cp-3", |node| node.stage = "down");
        world.state().faults = vec![("pull w-2", Error::NotFound("not found".into()), false)];
        let failure = world.fails(&step).await;
        assert!(failure.message.contains("m/kubelet:v1.34.2 could not be pulled to w-2"), "{failure:?}");
        assert_eq!(world.log(), "pull w-1, pull cp-2, pull cp-1, pull cp-1, pull cp-1, pull cp-1");

        world.state().log.clear();
        world.state().faults = vec![("pull w-2", hiccup(), false)];
        world.finishes(&world.plan_anew(step)).await;
        assert!(world.log().starts_with("pull w-1, pull w-2, cordon w-1"), "{}", world.log());
    }
}

#[tokio::test(start_paused = true)]
async fn a_config_that_does_not_parse_stops_the_way_before_it_begins() {
    let (world, mut step) = talos("1.13.0");
    step.grant.plan_images = Some(whole_way());
    // The journal of this world refuses the config's secret.
    world.node("w-2", |node| node.config = node.config.replace("token: ", "token: [\""));
    assert_eq!((world.fails(&step).await.reason, world.count("cordon")), (FailureReason::ConfigUnpatchable, 0));
}

fn with_chosen_image() -> (World, Job) {
    let (world, mut step) = talos("1.13.0");
    step.grant.records_image = true;
    (world, step)
}

#[tokio::test(start_paused = true)]
async fn an_image_that_annotations_chose_is_written_into_the_machine_config_once() {
    let check = |world: &World| {
        assert_eq!(world.count("patch"), 1);
        assert!(world.log().contains("ready w-1, patch w-1, unmark w-1"), "{}", world.log());
        assert!(world.node("w-1", |node| node.config.contains("  install:\n    image: installer:1.13.9\n")));
    };
    die_at_every_event(with_chosen_image, check).await;
    for took in [true, false] {
        let (world, step) = with_chosen_image();
        world.state().faults.push(("patch", Error::OutcomeUnknown("reset".into()), took));
        world.finishes(&step).await;
        check(&world);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_gives_the_last_ones_patch_of_the_image_time_to_arrive() {
    let (world, step) = with_chosen_image();
    world.node("w-1", |node| (node.talos, node.boot, node.state.boot_id) = (step.grant.step.to.clone(), 1, "1".into()));
    world.state().journal.push(Progress { phase: Phase::Verifying, boot_id: Some("0".into()), ..Progress::default() });
    tokio::time::timeout(Duration::from_millis(1900), world.run(&step)).await.unwrap_err();
    assert_eq!(world.count("patch"), 0);
    world.finishes(&step).await;
    assert_eq!(world.count("patch"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_config_refuses_the_image_is_handed_back_and_a_retry_only_patches() {
    let (world, step) = with_chosen_image();
    world.state().faults.push(("patch", Error::Refused("InvalidArgument".into()), false));
    let failure = world.fails(&step).await;
    assert_eq!(
        (failure.reason, failure.unbooted, world.is_marked("w-1")),
        (FailureReason::ConfigRefused, false, false)
    );
    assert!(failure.message.starts_with("w-1: Talos refused the installer's new image"), "{failure:?}");
    let progress = world.progress().retried(true).unwrap();
    assert_eq!(progress.phase, Phase::Verifying);
    world.state().journal.push(progress);
    world.finishes(&step).await;
    assert_eq!(["install", "reboot", "patch"].map(|call| world.count(call)), [1, 1, 1]);
}

fn retry_unwanted(world: &World) {
    let progress = world.progress().retried_unwanted().expect("the node is looked at");
    world.state().journal.push(progress);
}

/// What somebody does with `talosctl` or the boot menu: the node runs one version, and would boot `default` next.
fn boots(world: &World, running: &str, default: &str) {
    world.node("w-1", |node| {
        (node.talos, node.slot, node.boot) = (v(running), v(default), node.boot + 1);
        node.state.boot_id = node.boot.to_string();
    });
}

async fn failed_late(sd_boot: bool) -> (World, Job) {
    let (world, step) = talos("1.13.0");
    {
        let cluster = &mut world.state().cluster;
        (cluster.installers_fail, cluster.installers_fail_late, cluster.sd_boot) = (true, true, sd_boot);
    }
    let message = world.fails(&step).await.message;
    assert!(message.contains("To stay on v1.13.0 instead, take the target back and"), "{message}");
    (world, step)
}

#[tokio::test(start_paused = true)]
async fn a_retry_never_boots_a_version_that_was_taken_back() {
    for (sd_boot, advice) in [(true, "v1.13.0, run `talosctl rollback`"), (false, "only if it comes up on v1.13.9")] {
        let (world, step) = failed_late(sd_boot).await;
        for _ in 0..2 {
            retry_unwanted(&world);
            let failure = world.fails(&step).await;
            assert!(failure.reason == FailureReason::OtherBootEntry && failure.message.contains(advice), "{failure:?}");
            assert!(world.is_marked("w-1"));
        }
        boots(&world, "1.13.0", "1.13.0");
        retry_unwanted(&world);
        assert!(matches!(world.run(&step).await, Outcome::Withdrawn(_)));
        assert_eq!((changes(&world), world.is_marked("w-1")), (1, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_that_is_restored_is_booted_with_no_second_install() {
    let (world, step) = failed_late(true).await;
    retry_unwanted(&world);
    world.fails(&step).await;
    world.retry();
    world.finishes(&step).await;
    assert_eq!((world.count("install"), world.count("reboot")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_came_back_is_told_to_roll_back_only_if_its_default_is_the_new_version() {
    for (default, advice) in [("1.13.9", "default boot entry is still v1.13.9"), ("1.13.0", "nothing to roll back")] {
        let (world, step) = failed_late(true).await;
        boots(&world, "1.13.0", default);
        world.retry();
        let failure = world.fails(&step).await;
        assert!(failure.reason == FailureReason::RolledBack && failure.message.contains(advice), "{failure:?}");
        assert_eq!(failure.message.contains("talosctl rollback"), default == "1.13.9");

        retry_unwanted(&world);
        match world.run(&step).await {
            Outcome::Failed(failure) => {
                assert_eq!((failure.reason, default), (FailureReason::OtherBootEntry, "1.13.9"))
            }
            outcome => assert!(matches!(outcome, Outcome::Withdrawn(_)) && default == "1.13.0"),
        }
        assert_eq!((changes(&world), world.is_marked("w-1")), (1, false));
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_rebooted_into_its_other_entry_is_verified_and_gets_its_image_recorded() {
    for (booted, patches) in [("1.13.9", 1), ("1.13.0", 0)] {
        let (world, step) = with_chosen_image();
        world.state().cluster.sd_boot = true;
        boots(&world, "1.13.0", "1.13.9");
        assert_eq!(world.fails(&step).await.reason, FailureReason::OtherBootEntry);
        boots(&world, booted, booted);
        let progress = world.progress().retried(true).unwrap();
        world.state().journal.push(progress);
        let outcome = world.run(&step).await;
        assert!(matches!((&outcome, patches), (Outcome::Done, 1) | (Outcome::Withdrawn(_), 0)), "{outcome:?}");
        assert_eq!((world.count("patch"), changes(&world)), (patches, patches));
    }
}

#[tokio::test(start_paused = true)]
async fn the_minute_after_a_trial_does_not_use_up_a_short_timeout() {
    let (world, mut step) = kubelet();
    step.procedure.timeout = crate::api::Span(chrono::TimeDelta::seconds(20));
    world.node("w-1", |node| node.pending = Pending::TrialEnded { version: 3 });
    world.finishes(&step).await;
}
