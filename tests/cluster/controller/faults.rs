//! Nodes that misbehave, and people who change their minds, in mid-run.

use chrono::{TimeDelta, Timelike, Utc};

use super::*;

#[test]
fn a_failed_step_stops_the_run_until_a_person_retries() {
    let pool = Pool::start(&QUICK);
    pool.restart(&[]);
    pool.play([1, 1], a_pull_fails_before_any_cordon);
    pool.play([2, 1], a_node_comes_back_on_its_old_version);
    pool.play([1, 1], a_node_stays_away_past_its_deadline);
    pool.play([1, 1], a_node_answers_and_is_not_ready);
    pool.play([1, 1], the_reply_to_an_install_is_lost);
    a_node_is_deleted_in_flight(&pool);
}

fn a_pull_fails_before_any_cordon(pool: &Pool) {
    pool.sim("fault failed-pull w-2");
    pool.bump(json!({}));
    pool.reaches(TALOS, "Failed", "could not be pulled to w-2");
    assert!(pool.proxy.writes().iter().all(|write| !write.path.contains("/nodes")));
    pool.sim("clear failed-pull w-2");
    assert_eq!(pool.talgate(&["status", "--watch"]).code, 1);
    pool.only.take();
    assert_eq!(pool.says(&["retry"]), "TalosUpgrade/talos: retrying w-1\n");
    let unseen = pool.talgate(&["status"]);
    assert_eq!((unseen.code, unseen.stdout.contains("a retry has been asked for")), (3, true), "{}", unseen.stdout);
    pool.restart(&[]);
}

fn a_node_comes_back_on_its_old_version(pool: &Pool) {
    pool.sim("fault rollback w-1");
    pool.bump(json!({}));
    pool.reaches(TALOS, "Failed", "RolledBack");
    pool.sim("clear rollback w-1");
    let calls = pool.sandbox.calls().len();
    pool.bump(json!({}));
    pool.reaches(TALOS, "Failed", "RolledBack");
    assert_eq!((pool.sandbox.calls().len(), pool.marked().len()), (calls, 0));
    assert_eq!(pool.plan(&pool.document(json!({})))["findings"][0]["rule"], "builtin/failed-step");
    let reset = json!({"metadata": {"annotations": {"tuppr.home-operations.com/reset": "now"}}});
    pool.patch(&format!("{OURS}/{TALOS}"), reset);
}

/// In the journal, because a timeout that a starved machine cannot miss before the reboot is a long wait after it.
fn shorten_timeout(pool: &Pool) {
    pool.only.take();
    let run = pool.run();
    let key = run["inFlight"][0]["procedure"].as_str().unwrap();
    let path = format!("{OURS}/upgraderuns/run-{:06}", run["number"].as_u64().unwrap());
    pool.patch(&path, json!({"spec": {"procedures": {key: {"timeout": "1s"}}}}));
    pool.restart(&[]);
}

fn a_node_stays_away_past_its_deadline(pool: &Pool) {
    let [_, untouched] = pool.installs();
    pool.sim("fault stuck-boot w-1");
    pool.bump(json!({}));
    pool.does("w-1", "does not answer");
    let plan = pool.plan(&pool.document(json!({})));
    assert_eq!((&plan["verdict"], &plan["inFlight"][0]["node"]), (&json!("Waiting"), &json!("w-1")));
    let snapshot: Value = serde_json::from_str(&pool.says(&["snapshot"])).unwrap();
    assert_eq!(snapshot["run"]["inFlight"], plan["inFlight"]);

    shorten_timeout(pool);
    pool.reaches(TALOS, "Failed", "w-1: waited 1s");
    assert_eq!((pool.installs()[1], pool.marked()), (untouched, vec!["w-1".to_owned()]));
    pool.sim("clear stuck-boot w-1");
    pool.until("w-1 to be back", || pool.machine("w-1")["ready"] == true);
    pool.says(&["retry"]);
}

fn a_node_answers_and_is_not_ready(pool: &Pool) {
    pool.sim("fault never-ready w-1");
    pool.bump(json!({}));
    pool.does("w-1", "the Node to be Ready");
    assert_eq!(pool.get(&format!("{OURS}/{TALOS}"))["status"]["progress"]["nodes"], "0/2");

    // Having the new version is not being done, after a retry either.
    shorten_timeout(pool);
    pool.reaches(TALOS, "Failed", "the Node to be Ready");
    pool.says(&["retry"]);
    // A retry takes the upgrade's present timeout.
    pool.until("the step to go on", || pool.run()["inFlight"][0].is_object());
    shorten_timeout(pool);
    let failures = || pool.run()["steps"].as_array().unwrap().iter().filter(|step| step["result"] == "Failed").count();
    pool.until("a second failure", || failures() == 2);
    pool.reaches(TALOS, "Failed", "the Node to be Ready");
    pool.sim("clear never-ready w-1");
    pool.until("w-1 to be ready", || pool.machine("w-1")["ready"] == true);
    pool.says(&["retry"]);
}

fn the_reply_to_an_install_is_lost(pool: &Pool) {
    pool.sim("fault lost-reply w-1");
    pool.bump_into_install(json!({}));
    pool.sim("clear lost-reply w-1");
    pool.sim("clear stuck-install w-1");
}

fn a_node_is_deleted_in_flight(pool: &Pool) {
    let [_, untouched] = pool.installs();
    pool.sim("fault stuck-boot w-1");
    pool.bump(json!({}));
    pool.does("w-1", "does not answer");
    pool.delete("/api/v1/nodes/w-1");
    pool.does("w-1", "which was deleted");
    shorten_timeout(pool);
    pool.reaches(TALOS, "Failed", "NodeGone");
    assert_eq!(pool.installs()[1], untouched);
    pool.says(&["retry"]);
    pool.reaches(TALOS, "UpToDate", "");
    assert_eq!(pool.installs()[1], untouched + 1);
}

#[test]
fn edits_and_the_clock_take_effect_in_mid_run() {
    let pool = Pool::start(&QUICK);
    pool.restart(&[]);
    pool.play([1, 1], the_window_closes);
    pool.play([1, 1], a_soak_starts_over);
    pool.play([1, 1], a_permit_goes_stale_while_no_controller_runs);
    pool.play([2, 0], the_target_is_reverted);
}

fn the_window_closes(pool: &Pool) {
    let opened = Utc::now();
    let window = |length: TimeDelta| {
        let start = format!("{} {} * * *", opened.minute(), opened.hour());
        json!({"maintenance": {"windows": [{"start": start, "duration": format!("{}s", length.num_seconds())}]}})
    };
    pool.bump_into_install(window(TimeDelta::hours(1)));
    let closes = Utc::now() + TimeDelta::seconds(2);
    pool.edit(window(closes - opened.with_second(0).unwrap()));
    pool.until("the window to close", || Utc::now() > closes);
    pool.sim("clear stuck-install w-1");
    pool.reaches(TALOS, "Waiting", "talos/maintenance (w-2) until");
    assert_eq!((pool.installs(), pool.marked().len()), ([1, 0], 0));
    pool.edit(json!({}));
}

fn a_soak_starts_over(pool: &Pool) {
    let stages = json!([{"name": "canary", "match": "node.name == 'w-1'", "soak": "10m"}]);
    pool.policy(json!({"stages": stages}));
    pool.bump(json!({}));
    let until = || {
        pool.reaches(TALOS, "Waiting", "p/canary (w-2) until");
        let status = pool.get(&format!("{OURS}/{TALOS}"));
        status["status"]["holds"][0]["until"].as_str().unwrap().parse::<chrono::DateTime<Utc>>().unwrap()
    };
    let first = until();
    pool.sim("fault not-ready w-1");
    pool.reaches(TALOS, "Waiting", "starts over when w-1 is ready");
    let back = Utc::now() - TimeDelta::milliseconds(1);
    pool.sim("clear not-ready w-1");
    assert!(first < back + TimeDelta::minutes(10) && back + TimeDelta::minutes(10) <= until());

    pool.policy(json!({"stages": stages, "waivers": [{"rule": "p/canary", "reason": "Seen enough."}]}));
    pool.reaches(TALOS, "UpToDate", "");
    assert!(pool.run()["passes"].to_string().contains("Seen enough."));
    pool.delete(&format!("{OURS}/upgradepolicies/p"));
}

fn a_permit_goes_stale_while_no_controller_runs(pool: &Pool) {
    let calls = pool.sandbox.calls().len();
    pool.proxy.trap(|write| write.body["kind"] == "UpgradeRun");
    pool.bump(json!({}));
    pool.until("a permit", || pool.run()["inFlight"].is_array());
    pool.only.take();
    pool.proxy.trap(|_| false);
    let mut entries = pool.run()["inFlight"].take();
    entries[0]["step"]["startedAt"] = (Utc::now() - TimeDelta::hours(1)).to_rfc3339().into();
    pool.patch(&format!("{OURS}/upgraderuns/run-000003"), json!({"spec": {"inFlight": entries}}));
    pool.policy(json!({"rules": [{"name": "closed", "require": "node.name == ''", "otherwise": "Wait"}]}));
    pool.restart(&[]);
    pool.reaches(TALOS, "Waiting", "p/closed");
    assert_eq!((pool.sandbox.calls().len(), pool.marked().len()), (calls, 0));
    pool.delete(&format!("{OURS}/upgradepolicies/p"));
}

/// The step in flight finishes, and going back is a downgrade like any other.
fn the_target_is_reverted(pool: &Pool) {
    pool.bump_into_install(json!({}));
    pool.patch.set(pool.patch.get() - 1);
    pool.edit(json!({}));
    pool.sim("clear stuck-install w-1");
    pool.until("the step to end", || pool.run()["done"] == 1);
    pool.reaches(TALOS, "Denied", "builtin/no-downgrade (w-1)");
    assert_eq!(pool.marked().len(), 0);
    pool.policy(json!({"waivers": [{"rule": "builtin/no-downgrade", "reason": "Back.", "version": pool.version()}]}));
}
