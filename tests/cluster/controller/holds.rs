//! Whatever holds a plan leaves the nodes alone, and says why.

use std::fs;
use std::time::Duration;

use chrono::{TimeDelta, Utc};

use super::*;

fn rule(require: &str, otherwise: &str) -> Value {
    json!({"rules": [{"name": "no", "require": require, "otherwise": otherwise}]})
}

#[test]
fn nothing_is_touched_while_anything_holds_the_plan() {
    let pool = Pool::start(&QUICK);
    let credential = pool.sandbox.path("talosconfig");
    fs::rename(&credential, pool.sandbox.path("aside")).unwrap();
    pool.policy(rule("node.name != 'w-2'", "Deny"));
    assert_eq!(pool.get(&format!("{OURS}/upgradepolicies/p"))["status"], json!({"observedGeneration": -1}));
    pool.restart(&["--keep-runs=2"]);
    pool.reaches("upgradepolicies/p", "Idle", "no upgrade");
    assert!(pool.says(&["status"]).starts_with("Idle"));

    pool.bump(json!({}));
    pool.reaches(TALOS, "NoCredential", "kubernetesTalosAPIAccess");
    fs::rename(pool.sandbox.path("aside"), &credential).unwrap();
    pool.reaches(TALOS, "Denied", "p/no (w-2)");
    assert_eq!(pool.talgate(&["status", "--watch"]).code, 1);

    pool.policy(rule("node.redy", "Deny"));
    for document in [TALOS, "upgradepolicies/p"] {
        pool.reaches(document, "Invalid", "UpgradePolicy/p spec.rules[0].require");
    }
    pool.policy(rule("node.labels['missing'] == ''", "Deny"));
    pool.reaches(TALOS, "Unknown", "p/no");
    pool.policy(rule("step.approved", "Wait"));
    pool.reaches(TALOS, "Waiting", "p/no");

    unknown_facts(&pool);
    a_status_that_is_refused_leaves_the_others_alone(&pool);
    health_checks(&pool);
    rules_read_the_node_objects(&pool);

    pool.says(&["suspend"]);
    pool.says(&["approve", "talos/talos"]);
    pool.reaches(TALOS, "Suspended", "");
    assert_eq!([&["status"][..], &["status", "--watch"]].map(|words| pool.talgate(words).code), [0, 1]);
    a_stale_watch_does_not_hide_a_suspension(&pool);
    assert_eq!((pool.sandbox.calls().len(), pool.marked().len(), pool.run()), (0, 0, Value::Null));
    assert!(pool.proxy.writes().iter().all(|write| !write.path.contains("/nodes")));

    pool.play([1, 1], |pool| {
        pool.says(&["resume"]);
        pool.until("the run", || !pool.run().is_null());
        let shown = pool.says(&["status", "--watch"]);
        assert!(shown.contains("2/2 nodes at the target"), "{shown}");
    });
    assert_eq!(pool.run()["passes"][0]["approvals"], json!(["TalosUpgrade/talos=v1.13.2"]));
    nodes_that_fall_back_or_join_are_planned_again(&pool);
    nothing_is_written_while_idle(&pool);
    assert_eq!(pool.talgate(&["retry"]).code, 2);
    assert_eq!(pool.talgate(&["suspend", "nothing"]).code, 2);

    assert!(pool.only.take().unwrap().terminate());
    let left = pool.talgate(&["status"]);
    assert!(left.stdout.starts_with("No controller has been running since") && left.stdout.contains("UpToDate"));
    assert_eq!(left.code, 3);
    assert!(!left.stdout.contains("not at the target"));
    pool.patch("/api/v1/nodes/w-1", json!({"metadata": {"annotations": {"talgate.dev/version": "v1.13.3"}}}));
    assert!(pool.talgate(&["status"]).stdout.contains("these are not at the target: w-1."));
}

fn a_status_that_is_refused_leaves_the_others_alone(pool: &Pool) {
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/upgradepolicies.talgate.dev";
    let versions = pool.get(crd)["spec"]["versions"].clone();
    let mut refusing = versions.clone();
    refusing[0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]["observedGeneration"]["maximum"] =
        0.into();
    pool.patch(crd, json!({"spec": {"versions": refusing}}));
    let refusals = || pool.log().iter().filter(|line| line["message"] == "cannot report").count();
    let mut edits = 0;
    pool.until("two refusals", || {
        edits += 1;
        pool.patch(&format!("{OURS}/upgradepolicies/p"), json!({"spec": {"waivable": edits % 2 == 0}}));
        assert_eq!(pool.ready(TALOS)["reason"], "Waiting");
        refusals() >= 2
    });
    pool.patch(crd, json!({"spec": {"versions": versions}}));
}

fn unknown_facts(pool: &Pool) {
    pool.sim("fault down w-2");
    pool.reaches(TALOS, "Unknown", "w-2");
    pool.sim("clear down w-2");
    pool.reaches(TALOS, "Waiting", "p/no");

    let address = json!([{"type": "InternalIP", "address": pool.machine("w-1")["address"]}]);
    pool.create("/api/v1/nodes", &json!({"metadata": {"name": "old"}, "status": {"addresses": address}}));
    pool.reaches(TALOS, "Unknown", "has the same address");
    pool.delete("/api/v1/nodes/old");
    pool.reaches(TALOS, "Waiting", "p/no");
}

fn health_checks(pool: &Pool) {
    pool.edit(json!({"healthChecks": [{"apiVersion": "example.com/v1", "kind": "Missing", "expr": "true"}]}));
    pool.reaches(TALOS, "Unknown", "does not serve example.com/v1 Missing");
    let check = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "expr": "true", "timeout": "1s"});
    pool.edit(json!({"healthChecks": [check]}));
    pool.reaches(TALOS, "HealthCheckTimeout", "talos/healthChecks[0]");
    pool.create("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": "db"}}));
    pool.reaches(TALOS, "Waiting", "p/no");
}

/// Each edit reads a part of the Nodes that nothing has read before.
fn rules_read_the_node_objects(pool: &Pool) {
    let show = |value: &str| {
        let message = format!("'it is ' + string({value})");
        pool.policy(json!({"rules": [{"name": "no", "require": "false", "messageExpression": message}]}));
    };
    show("node.object.status.capacity.pods");
    pool.reaches(TALOS, "Denied", "it is 110");
    show("node.object.spec.?providerID.orValue('unset')");
    pool.reaches(TALOS, "Denied", "it is unset");
    for node in ["w-1", "w-2"] {
        pool.patch(&format!("/api/v1/nodes/{node}"), json!({"spec": {"providerID": "metal"}}));
    }
    pool.reaches(TALOS, "Denied", "it is metal");

    let check = json!({"apiVersion": "v1", "kind": "Node", "expr": "status.addresses[1].address != 'cp-2'"});
    pool.edit(json!({"healthChecks": [check]}));
    pool.policy(json!({"rules": [{"name": "no", "require": "step.approved", "otherwise": "Wait"}]}));
    pool.until("the check to hold", || {
        pool.get(&format!("{OURS}/{TALOS}"))["status"]["holds"].to_string().contains("on Node cp-2.")
    });
    pool.edit(json!({}));
}

fn a_stale_watch_does_not_hide_a_suspension(pool: &Pool) {
    let freeze = |until: String| json!({"freezes": [{"name": "f", "from": "2020-01-01T00:00:00Z", "until": until}]});
    pool.policy(freeze((Utc::now() + TimeDelta::days(1)).to_rfc3339()));
    pool.reaches("upgradepolicies/p", "Active", "");
    pool.says(&["resume"]);
    pool.reaches(TALOS, "Waiting", "p/f");

    // The controller sees the freeze end, and not the suspension, which it can only learn of by asking.
    pool.proxy.hold_watches_of(Some("talosupgrades"));
    pool.says(&["suspend"]);
    pool.policy(json!({"mode": "Audit"}));
    pool.reaches(TALOS, "Suspended", "");
    pool.proxy.hold_watches_of(None);
}

fn nodes_that_fall_back_or_join_are_planned_again(pool: &Pool) {
    let finishes = |number: u32| {
        pool.until("the next run", || pool.run()["number"] == number && pool.run()["phase"] == "Succeeded");
    };
    pool.play([0, 1], |pool| {
        pool.sim("revert w-2 v1.13.1");
        finishes(2);
    });
    pool.sandbox.ctl(&["join", "{name: w-3, talos: v1.13.1, labels: {pool: a}}"]);
    finishes(3);
    assert_eq!(pool.machine("w-3")["talos"], "v1.13.2");
    pool.until("the oldest run to be pruned", || pool.list(&format!("{OURS}/upgraderuns")).len() == 2);
}

fn nothing_is_written_while_idle(pool: &Pool) {
    pool.reaches(TALOS, "UpToDate", "");
    pool.until("the last Event", || {
        pool.list("/api/v1/namespaces/default/events").iter().filter(|event| event["reason"] == "RunEnded").count() == 3
    });
    let before = pool.proxy.writes().len();
    for look in 0..5 {
        pool.patch("/api/v1/nodes/w-1", json!({"metadata": {"labels": {"look": look.to_string()}}}));
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_eq!(pool.proxy.writes()[before..].len(), 0);
}
