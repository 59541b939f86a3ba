//! Drains, with the real disruption controller.

use super::*;

const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

#[test]
fn a_drain_waits_for_budgets_and_volumes_and_gives_its_cordon_back() {
    let pool = Pool::start(&[QUICK[1], "--no-kube-proxy"]);
    pool.restart(&[]);
    pool.play([1, 1], a_budget_never_lets_go);
    pool.play([1, 1], a_budget_and_a_volume_let_go_late);
    pool.play([1, 1], a_suspension_withdraws_a_step_that_is_draining);
    pool.play([1, 1], the_drain_turns_a_health_check_false);
    pool.play([1, 1], a_freeze_begins_in_mid_drain_and_ends);
    pool.play([1, 1], a_rule_that_came_while_no_controller_ran_withdraws_the_step);
}

fn guard_a_pod(pool: &Pool) {
    let spec = json!({"nodeName": "w-1", "containers": [{"name": "db", "image": "db"}]});
    pool.create(PODS, &json!({"metadata": {"name": "db-1", "labels": {"app": "db"}}, "spec": spec}));
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}});
    pool.create(BUDGETS, &json!({"metadata": {"name": "db-primary"}, "spec": spec}));
    pool.until("the budget", || pool.get(&format!("{BUDGETS}/db-primary"))["status"]["currentHealthy"] == 1);
}

fn release_the_pod(pool: &Pool) {
    pool.delete(&format!("{BUDGETS}/db-primary"));
}

/// How often w-1 was cordoned since so many writes.
fn cordons(pool: &Pool, since: usize) -> usize {
    let writes = pool.proxy.writes().split_off(since);
    writes.iter().filter(|it| it.path.ends_with("/nodes/w-1") && it.body["spec"]["unschedulable"] == true).count()
}

fn a_budget_never_lets_go(pool: &Pool) {
    guard_a_pod(pool);
    pool.bump(json!({"policy": {"drainTimeout": "2s"}}));
    let message = pool.reaches(TALOS, "Failed", "DrainTimedOut");
    assert!(message.contains("default/db-1") && message.contains("db-primary"), "{message}");
    assert_eq!((pool.installs(), pool.marked().len()), ([0, 0], 0));
    release_the_pod(pool);
    pool.edit(json!({}));
    pool.says(&["retry"]);
}

fn a_budget_and_a_volume_let_go_late(pool: &Pool) {
    let attachments = "/apis/storage.k8s.io/v1/volumeattachments";
    let spec = json!({"attacher": "csi.example.com", "nodeName": "w-1", "source": {"persistentVolumeName": "data"}});
    pool.create(attachments, &json!({"metadata": {"name": "data"}, "spec": spec}));
    guard_a_pod(pool);
    let installs = pool.installs();
    pool.bump(json!({"policy": {"waitForVolumeDetach": true}}));
    pool.does("w-1", "db-primary");
    // A restart does not disturb the drain.
    pool.only.take();
    let writes = pool.proxy.writes().len();
    pool.restart(&[]);
    pool.until("another try", || pool.proxy.writes()[writes..].iter().any(|write| write.path.ends_with("/eviction")));
    release_the_pod(pool);
    pool.does("w-1", "volume data to be detached");
    assert_eq!((pool.installs(), pool.marked(), cordons(pool, writes)), (installs, vec!["w-1".to_owned()], 0));
    pool.delete(&format!("{attachments}/data"));
}

fn a_suspension_withdraws_a_step_that_is_draining(pool: &Pool) {
    guard_a_pod(pool);
    let installs = pool.installs();
    pool.bump(json!({}));
    pool.does("w-1", "Draining");
    pool.says(&["suspend"]);
    pool.reaches(TALOS, "Suspended", "");
    assert_eq!(pool.get(&format!("{PODS}/db-1"))["metadata"]["deletionTimestamp"], Value::Null);
    release_the_pod(pool);
    assert_eq!(pool.run()["steps"][0]["result"], "Withdrawn");
    assert_eq!((pool.installs(), pool.marked().len()), (installs, 0));
    pool.says(&["resume"]);
}

fn the_drain_turns_a_health_check_false(pool: &Pool) {
    pool.bump(
        json!({"healthChecks": [{"apiVersion": "v1", "kind": "Node", "expr": "!has(object.spec.unschedulable)"}]}),
    );
    pool.reaches(TALOS, "UpToDate", "");
    let run = pool.run();
    assert_eq!(run["steps"].as_array().unwrap().iter().map(|step| &step["result"]).collect::<Vec<_>>(), ["Done"; 2]);
}

fn a_freeze_begins_in_mid_drain_and_ends(pool: &Pool) {
    guard_a_pod(pool);
    let installs = pool.installs();
    pool.bump(json!({}));
    pool.does("w-1", "db-primary");
    let freeze = |until: &str| json!({"freezes": [{"name": "stop", "from": "2020-01-01T00:00:00Z", "until": until}]});
    pool.policy(freeze("9999-12-31T23:59:59Z"));
    pool.reaches(TALOS, "Waiting", "p/stop (w-1, w-2)");
    assert_eq!((pool.installs(), pool.marked().len()), (installs, 0));

    let end = chrono::Utc::now() + chrono::TimeDelta::seconds(1);
    pool.policy(freeze(&end.to_rfc3339()));
    pool.until("the freeze to end", || chrono::Utc::now() > end);
    // The planner would otherwise wait for the next whole minute.
    pool.edit(json!({"parallelism": 1}));
    pool.does("w-1", "db-primary");
    release_the_pod(pool);
}

fn a_rule_that_came_while_no_controller_ran_withdraws_the_step(pool: &Pool) {
    guard_a_pod(pool);
    let installs = pool.installs();
    pool.bump(json!({}));
    pool.does("w-1", "db-primary");
    pool.only.take();
    pool.policy(json!({"rules": [{"name": "bad", "require": format!("step.to != '{}'", pool.version())}]}));
    release_the_pod(pool);
    pool.restart(&[]);
    pool.reaches(TALOS, "Denied", "p/bad");
    pool.until("the cordon to be lifted", || pool.marked().is_empty() && pool.run()["inFlight"].is_null());
    assert_eq!(pool.installs(), installs);
    pool.delete(&format!("{OURS}/upgradepolicies/p"));
}
