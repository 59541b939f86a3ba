//! A step that an earlier release left in any phase is finished, and no call that took effect is made again.

use super::world::{Job, World, job};
use crate::api::{JournalEntry, Phase, Progress, StepKind};
use crate::execute::Component;
use crate::testkit::compatibility::runs;
use crate::testkit::memory::{proxy, v};

/// The cluster as the step has left it.
fn left_by(entry: &JournalEntry) -> (World, Job) {
    let (step, phase) = (&entry.step, entry.progress.phase);
    let world = World::new("1.13.0");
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
    for (name, run) in runs("runs/phases") {
        let entry = &run.in_flight[0];
        let (world, job) = left_by(entry);
        world.finishes(&job).await;
        let expected = match entry.progress.phase {
            Phase::Pulling | Phase::Draining | Phase::Checking => [1, 1, 0],
            Phase::Installing | Phase::Installed | Phase::Rebooting => [0, 1, 0],
            Phase::Patching => [0, 0, 1],
            Phase::MovingFollowers => [0, 0, 9],
            Phase::Verifying | Phase::SyncingManifests => [0, 0, 0],
        };
        assert_eq!(["install", "reboot", "patch"].map(|call| world.count(call)), expected, "{name}: {}", world.log());
        let moved_proxy = world.state().cluster.objects.iter().any(|it| it["spec"] == proxy(&entry.step.to)["spec"]);
        assert_eq!(moved_proxy, entry.moves_followers, "{name}");
    }
}
