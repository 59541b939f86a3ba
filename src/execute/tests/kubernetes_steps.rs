use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::world::{Job, World, die_at_every_event, job};
use crate::api::{FailureReason, Phase, Progress, StepKind};
use crate::execute::{Component, Outcome};
use crate::plan::Checkpoint;
use crate::talos::Error;
use crate::testkit::memory::{proxy, v};

fn step(kind: StepKind, node: &str) -> (World, Job) {
    (World::new("1.12.6"), job(kind, node, "1.33.0", "1.34.2"))
}

/// The other two API servers have moved.
fn last_api_server() -> (World, Job) {
    let (world, mut step) = step(StepKind::ControlPlane, "cp-3");
    step.grant.moves_followers = true;
    for name in ["cp-1", "cp-2"] {
        world.node(name, |node| {
            node.config = node.config.replace("cluster: {}", "cluster: {apiServer: {image: 'a:v1.34.2'}}");
            node.running.insert(Component::ApiServer, (v("1.34.2"), true));
        });
    }
    world.state().cluster.objects.push(proxy(&v("1.33.0")));
    (world, step)
}

#[tokio::test(start_paused = true)]
async fn an_api_server_moves_alone_and_a_kubelet_drains_first() {
    let (world, job) = step(StepKind::ControlPlane, "cp-1");
    world.finishes(&job).await;
    assert_eq!(world.log(), "pull cp-1, label cp-1, patch cp-1, unmark cp-1");
    assert_eq!(world.node("cp-1", |node| node.running[&Component::Scheduler].0.clone()), v("1.33.0"));

    let (world, job) = step(StepKind::Kubelet, "w-1");
    world.finishes(&job).await;
    assert_eq!(world.log(), "pull w-1, cordon w-1, evict db, evict web, patch w-1, unmark w-1");
    assert_eq!(world.node("w-1", |node| node.state.kubelet.clone()), Some(v("1.34.2")));

    // Stale facts may permit it again.
    world.finishes(&world.plan_anew(job)).await;
    assert_eq!(world.count("cordon"), 1);
}

#[tokio::test(start_paused = true)]
async fn patches_each_field_exactly_once_wherever_it_dies() {
    die_at_every_event(|| step(StepKind::Kubelet, "w-1"), |world| assert_eq!(world.count("patch"), 1)).await;
    let check = |world: &World| {
        assert_eq!(["cp-1", "cp-2", "cp-3"].map(|name| world.count(&format!("patch {name}"))), [3, 3, 4]);
        assert_eq!(world.node("cp-1", |node| node.configured()[&Component::Proxy].clone()), v("1.34.2"));
        assert!(world.state().cluster.objects.iter().any(|object| object["spec"] == proxy(&v("1.34.2"))["spec"]));
    };
    die_at_every_event(last_api_server, check).await;
}

#[tokio::test(start_paused = true)]
async fn a_lost_patch_is_sent_again_only_if_it_did_not_take() {
    for took in [true, false] {
        let (world, job) = last_api_server();
        let lost = |call| (call, Error::OutcomeUnknown("reset".into()), took);
        world.state().faults = vec![lost("patch cp-3"), lost("patch cp-1")];
        world.finishes(&job).await;
        assert_eq!(world.count("patch"), 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_patch_of_a_follower_is_given_time_to_arrive() {
    let (world, job) = last_api_server();
    world.state().faults = vec![("patch cp-1", Error::OutcomeUnknown("reset".into()), false)];
    let watch = async {
        while !world.state().faults.is_empty() {
            sleep(Duration::from_millis(10)).await;
        }
        sleep(Duration::from_millis(1900)).await;
        assert_eq!(world.count("patch cp-1"), 0);
    };
    tokio::join!(world.finishes(&job), watch);
}

#[tokio::test(start_paused = true)]
async fn a_step_does_not_fail_while_a_patch_may_be_on_its_way() {
    for call in ["patch cp-3", "patch cp-1"] {
        let (world, job) = last_api_server();
        world.state().faults = vec![(call, Error::OutcomeUnknown("reset".into()), false)];
        let lost = async {
            while !world.state().faults.is_empty() {
                sleep(Duration::from_millis(10)).await;
            }
            world.state().cluster.nodes.remove("cp-3");
            tokio::time::Instant::now()
        };
        let (failure, lost_at) = tokio::join!(world.fails(&job), lost);
        assert!(failure.reason == FailureReason::NodeGone && lost_at.elapsed() >= Duration::from_millis(1990));
    }
}

#[tokio::test(start_paused = true)]
async fn names_the_control_plane_that_keeps_the_followers_waiting() {
    for name in ["cp-1", "cp-2"] {
        let (world, job) = last_api_server();
        world.node(name, |node| node.stage = "down");
        let message = world.fails(&job).await.message;
        assert!(message.contains(&format!("Talos on {name} to answer")), "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_follower_gets_ahead_of_an_api_server() {
    let (world, job) = last_api_server();
    world.node("cp-2", |node| node.running.insert(Component::ApiServer, (v("1.33.0"), true)));
    assert!(world.fails(&job).await.message.contains("kube-apiserver on cp-2"));
    assert_eq!(world.count("patch"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_stops_the_step_early() {
    for (component, patches) in [(Component::ApiServer, 1), (Component::ControllerManager, 2)] {
        let (world, job) = last_api_server();
        world.state().cluster.crashing = Some(component);
        let failure = world.fails(&job).await;
        assert!(failure.reason == FailureReason::ComponentUnhealthy && failure.message.contains("back to v1.33.0"));
        assert!(world.count("patch") == patches && world.0.started.elapsed().as_secs() < 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kubelet_that_is_not_healthy_is_not_done() {
    let (world, job) = step(StepKind::Kubelet, "w-1");
    world.state().cluster.crashing = Some(Component::Kubelet);
    assert_eq!(world.fails(&job).await.reason, FailureReason::ComponentUnhealthy);
    assert!(world.is_marked("w-1"));
}

#[tokio::test(start_paused = true)]
async fn waits_for_a_staged_config_before_it_touches_the_node() {
    let (world, job) = step(StepKind::Kubelet, "w-1");
    world.node("w-1", |node| node.staged = Some(format!("{}debug: true\n", node.config)));
    world.later(600, |world| {
        assert!(world.log().is_empty() && world.progress().waiting_for.unwrap().contains("staged or trial"));
        world.node("w-1", |node| node.config = node.staged.take().unwrap());
        // Its window has closed meanwhile.
        world.state().refusing = Some(Checkpoint::BeforeCordon);
    });
    assert!(matches!(world.run(&job).await, Outcome::Withdrawn(_)));
    assert_eq!(world.log(), "pull w-1");
    world.state().refusing = None;
    world.finishes(&world.plan_anew(job)).await;
    assert!(world.node("w-1", |node| node.config.contains("debug: true")));
}

#[tokio::test(start_paused = true)]
async fn keeps_an_edit_that_was_made_during_the_drain() {
    let (world, job) = step(StepKind::Kubelet, "w-1");
    world.state().cluster.protected = Some("db");
    world.later(60, |world| {
        world.node("w-1", |node| node.config += "debug: true\n");
        world.state().cluster.protected = None;
    });
    world.finishes(&job).await;
    assert!(world.node("w-1", |node| node.config.contains("debug: true")));
}

#[tokio::test(start_paused = true)]
async fn leaves_the_node_as_it_was_when_it_cannot_patch() {
    let (world, job) = step(StepKind::Kubelet, "w-1");
    world.node("w-1", |node| node.config += "[");
    assert_eq!(world.fails(&job).await.reason, FailureReason::ConfigUnpatchable);
    assert_eq!(world.log(), "");

    let (world, job) = step(StepKind::Kubelet, "w-1");
    world.state().faults.push(("patch", Error::Refused("InvalidArgument: too new".into()), false));
    assert_eq!(world.fails(&job).await.reason, FailureReason::ConfigRefused);
    assert!(!world.is_marked("w-1"));

    let (world, job) = step(StepKind::Kubelet, "w-1");
    world.state().refusing = Some(Checkpoint::BeforeInstall);
    assert!(matches!(world.run(&job).await, Outcome::Withdrawn(_)));
    assert!(!world.is_marked("w-1") && world.count("patch") == 0);
}

#[tokio::test(start_paused = true)]
async fn works_without_kube_proxy_and_leaves_what_helm_or_argo_cd_has_taken_over() {
    for metadata in [
        json!({"name": "cni", "annotations": {"meta.helm.sh/release-name": "cni"}}),
        json!({"name": "cni", "managedFields": [{"manager": "talos"}, {"manager": "argocd-controller"}]}),
    ] {
        let (world, job) = last_api_server();
        world.state().cluster.objects = vec![json!({"kind": "Deployment", "metadata": metadata})];
        world.state().cluster.no_proxy = true;
        world.finishes(&job).await;
        assert_eq!((world.count("apply"), world.count("apply Secret")), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_kube_proxy_that_does_not_start_is_not_done() {
    let (world, job) = last_api_server();
    world.state().cluster.broken_proxies = 1;
    assert!(world.fails(&job).await.message.contains("kube-proxy's rollout (4 of 5 pods)"));
}

#[tokio::test(start_paused = true)]
async fn a_kube_proxy_that_is_not_talos_own_fails_the_step_until_it_is_gone() {
    let (world, job) = last_api_server();
    world.state().cluster.no_proxy = true;
    let failure = world.fails(&job).await;
    assert!(failure.reason == FailureReason::ManifestsFailed && failure.message.contains("kube-proxy on cp-1"));
    world.state().cluster.objects.clear();
    world.retry();
    world.finishes(&job).await;
    assert_eq!(world.count("patch"), 10);
}

#[tokio::test(start_paused = true)]
async fn followers_that_are_refused_are_left_to_a_step_of_their_own() {
    let (world, mut job) = last_api_server();
    world.state().refusing = Some(Checkpoint::BeforeFollowers);
    world.finishes(&job).await;
    assert_eq!((world.count("patch"), world.count("apply")), (1, 0));

    job.grant.step.followers_only = true;
    let job = world.plan_anew(job);
    assert!(matches!(world.run(&job).await, Outcome::Withdrawn(_)));
    assert_eq!((world.count("patch"), world.is_marked("cp-3")), (1, false));
    world.state().refusing = None;
    world.finishes(&world.plan_anew(job)).await;
    assert_eq!(world.count("patch"), 10);
}

#[tokio::test(start_paused = true)]
async fn manifests_that_are_refused_are_waited_for_if_no_pod_would_show_them_missing() {
    let (world, job) = last_api_server();
    world.state().cluster.objects.clear();
    world.state().cluster.no_proxy = true;
    let watch = async {
        while world.count("patch") < 7 {
            sleep(Duration::from_millis(10)).await;
        }
        world.state().refusing = Some(Checkpoint::BeforeFollowers);
        sleep(Duration::from_secs(7200)).await;
        assert!(world.count("apply") == 0 && world.progress().held_by.unwrap().rule == "builtin/etcd-quorum");
        world.state().refusing = None;
    };
    tokio::join!(world.finishes(&job), watch);
    assert!(world.count("apply") > 0);
}

#[tokio::test(start_paused = true)]
async fn a_former_leader_applies_no_manifest() {
    let (world, job) = last_api_server();
    world.state().journal.push(Progress { phase: Phase::SyncingManifests, ..Progress::default() });
    let (other, _) = last_api_server();
    other.finishes(&job).await;
    std::mem::swap(&mut world.state().cluster, &mut other.state().cluster);
    world.state().superseded = true;
    let watch = async {
        sleep(Duration::from_secs(60)).await;
        assert_eq!(world.log(), "");
        world.state().superseded = false;
    };
    tokio::join!(world.finishes(&job), watch);
    assert!(world.count("apply") > 0);
}
