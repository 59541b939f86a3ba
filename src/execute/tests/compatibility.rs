//! A step that an earlier release left in any phase is finished, and no call that took effect is made again.

use super::world::{Job, World, job};
use crate::api::{JournalEntry, Phase, Progress, StepKind};
use crate::execute::Component;
use crate::testkit::compatibility::runs;
use crate::testkit::memory::{proxy, v};

/// The cluster as the step has left it.
fn left_by(entry: &JournalEntry) -> (World, Job) {
    let (step, phase) = (&entry.step, entry.progress.phase);
    let world = World::new(&if step.kind == StepKind::Talos { step.from.to_string() } else { "1.13.0".into() });
    world.node(&step.node, |node| {
        (node.state.cordoned, node.state.our_cordon) = (entry.progress.cordoned, entry.progress.cordoned);
        if step.kind == StepKind::Talos && phase >= Phase::Installing {
            node.slot = step.to.clone();
        }
        if step.kind == StepKind::Talos && phase == Phase::Verifying {
            (node.talos, node.boot, node.state.boot_id) = (step.to.clone(), 1, "1".into());
        }
    });
    for name in ["cp-1", "cp-2", "cp-3"].into_iter().filter(|_| entry.moves_followers) {
        world.node(name, |node| {
            let followers = if phase == Phase::SyncingManifests { &step.to } else { &step.from };
            let images =
                format!("cluster: {{apiServer: {{image: 'a:{}'}}, proxy: {{image: 'p:{followers}'}}}}", step.to);
            node.config = node.config.replace("cluster: {}", &images);
            node.running.values_mut().for_each(|(version, _)| *version = followers.clone());
            node.running.insert(Component::ApiServer, (step.to.clone(), true));
        });
    }
    world.state().cluster.objects.push(proxy(&v("1.33.0")));
    // This world's boot ids count from 0.
    let boot_id = entry.progress.boot_id.as_ref().map(|_| "0".to_owned());
    world.state().journal.push(Progress { boot_id, ..entry.progress.clone() });

    let mut job = job(step.kind, &step.node, &step.from.to_string(), &step.to.to_string());
    (job.grant.step, job.grant.moves_followers) = (step.clone(), entry.moves_followers);
    (world, job)
}

#[tokio::test(start_paused = true)]
async fn a_step_is_finished_from_each_phase() {
    for (name, run) in ["runs/phases", "recorded-runs"].into_iter().flat_map(runs) {
        let Some(entry) = run.in_flight.first() else { continue };
        let (world, job) = left_by(entry);
        world.finishes(&job).await;
        let is_older_call = entry.progress.phase == Phase::Checking && entry.step.from.minor < 13;
        let expected = match entry.progress.phase {
            // The older call installs and reboots.
            _ if is_older_call => [0, 0, 0],
            Phase::Pulling | Phase::Draining | Phase::Checking => [1, 1, 0],
            Phase::Installing | Phase::Installed | Phase::Rebooting => [0, 1, 0],
            Phase::Patching | Phase::Verifying if entry.moves_followers => [0, 0, 9],
            Phase::Patching => [0, 0, 1],
            Phase::MovingFollowers => [0, 0, 9],
            Phase::Verifying | Phase::SyncingManifests => [0, 0, 0],
        };
        assert_eq!(["install", "reboot", "patch"].map(|call| world.count(call)), expected, "{name}: {}", world.log());
        assert_eq!(world.count("upgrade"), usize::from(is_older_call), "{name}");
        let moved_proxy = world.state().cluster.objects.iter().any(|it| it["spec"] == proxy(&entry.step.to)["spec"]);
        assert_eq!(moved_proxy, entry.moves_followers, "{name}");
    }
}
