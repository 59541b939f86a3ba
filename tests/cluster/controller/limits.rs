//! Protected pods, limits, the times of requests and optional resources.

use std::process::Command;

use super::*;
use crate::support::Run;

const PODS: &str = "/api/v1/namespaces/default/pods";

#[test]
fn protected_pods_limits_and_delays_hold_across_restarts() {
    let pool = Pool::start(&QUICK);
    pool.restart(&[]);
    pool.play([1, 1], a_protected_pod_comes_with_the_cordon);
    pool.play([1, 1], a_busy_node_lets_the_other_go_first);
    pool.play([1, 1], a_new_limit_counts_the_earlier_runs);
    pool.play([1, 1], a_delay_counts_from_the_request);
    pool.play([1, 1], an_optional_kind_is_not_served);
}

fn protect(pool: &Pool, timeout: &str) {
    let selector = json!({"matchLabels": {"app": "job"}});
    pool.policy(json!({"protectedPods": [{"name": "jobs", "labelSelector": selector, "timeout": timeout}]}));
    pool.reaches("upgradepolicies/p", if pool.patch.get() == 1 { "Idle" } else { "Active" }, "");
}

fn pod(name: &str) -> Value {
    let spec = json!({"nodeName": "w-1", "containers": [{"name": name, "image": name}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec})
}

fn removals(pool: &Pool, pod: &str) -> usize {
    pool.proxy.writes().iter().filter(|write| write.path.starts_with(&format!("{PODS}/{pod}"))).count()
}

fn end_the_job(pool: &Pool) {
    pool.delete(&format!("{PODS}/job?gracePeriodSeconds=0"));
}

/// A scheduler that had chosen the node binds the pod after every check, and before the controller hears of its cordon.
fn a_protected_pod_comes_with_the_cordon(pool: &Pool) {
    protect(pool, "1h");
    pool.create(PODS, &pod("web"));
    let mut bind: Option<Command> = Some(pool.sandbox.kubectl(&["create", "--filename=-"]));
    pool.proxy.trap(move |write| {
        if let Some(mut bind) = bind.take_if(|_| write.body["spec"]["unschedulable"] == true) {
            assert_eq!(bind.feed(&pod("job").to_string()).code, 0);
        }
        false
    });
    pool.bump(json!({"policy": {"drainTimeout": "20s"}}));
    pool.does("w-1", "pod default/job to end (protected by p/jobs");
    pool.only.take();
    let waited = pool.run()["inFlight"][0]["progress"]["protectedPods"].clone();
    pool.restart(&[]);
    pool.until("the step to be resumed", || pool.log().iter().any(|line| line.to_string().contains("PermitResumed")));
    assert_eq!((&waited["rule"], &pool.run()["inFlight"][0]["progress"]["protectedPods"]), (&json!("p/jobs"), &waited));
    assert_eq!((removals(pool, "job"), removals(pool, "web"), pool.marked()), (0, 0, vec!["w-1".to_owned()]));
    end_the_job(pool);
    pool.until("the other pod's eviction", || removals(pool, "web") > 0);
}

fn a_busy_node_lets_the_other_go_first(pool: &Pool) {
    protect(pool, "2s");
    pool.create(PODS, &pod("job"));
    let installs = pool.installs();
    pool.bump(json!({}));
    pool.until("w-2 to be done", || {
        let second = &pool.run()["steps"][1];
        second["node"] == "w-2" && second["to"] == json!(pool.version())
    });
    let first = &pool.run()["steps"][0];
    assert!(first["result"] == "Withdrawn" && first["message"].as_str().unwrap().starts_with("p/jobs"), "{first}");
    assert_eq!((removals(pool, "job"), pool.installs()), (0, [installs[0], installs[1] + 1]));
    end_the_job(pool);
}

/// The live plan has the hold that the status has, with the same end.
fn agrees(pool: &Pool, policy: &Value, rule: &str) {
    pool.reaches(TALOS, "Waiting", rule);
    let held = pool.get(&format!("{OURS}/{TALOS}"))["status"]["holds"][0]["until"].clone();
    let policy = json!({"kind": "UpgradePolicy", "metadata": {"name": "p"}, "spec": policy});
    let plan = pool.plan(&format!("{}\n---\n{policy}", pool.document(json!({}))));
    assert!(held.is_string() && plan["waves"][0]["start"] == held, "{held} in {plan:#}");
}

fn a_new_limit_counts_the_earlier_runs(pool: &Pool) {
    let limit = |max| json!({"limits": [{"name": "daily", "match": "step.reboots", "max": max, "per": "1d"}]});
    let installs = pool.installs();
    pool.restart(&[]);
    pool.policy(limit(5));
    pool.bump(json!({}));
    agrees(pool, &limit(5), "p/daily");
    assert_eq!(pool.installs(), [installs[0] + 1, installs[1]]);
    pool.policy(limit(6));
}

fn a_delay_counts_from_the_request(pool: &Pool) {
    let delay = |length| {
        let require = format!("now >= step.requestedAt + duration('{length}')");
        json!({"rules": [{"name": "age", "require": require, "otherwise": "Wait"}]})
    };
    let requested = || pool.get(&format!("{OURS}/{TALOS}"))["status"]["requested"][0].clone();
    pool.policy(delay("72h"));
    pool.bump(json!({}));
    agrees(pool, &delay("72h"), "p/age");
    // The cluster's policy has no cooldown, so this one follows from the steps that ended.
    let cooling = json!({"budgets": [{"name": "new", "maxUnavailable": 1, "cooldown": "1h"}]});
    let cooling = json!({"kind": "UpgradePolicy", "metadata": {"name": "p"}, "spec": cooling});
    let plan = pool.plan(&format!("{}\n---\n{cooling}", pool.document(json!({}))));
    assert!(plan["verdict"] == "Waiting" && plan["findings"].to_string().contains("cooling down"), "{plan:#}");
    let first = requested();
    let snapshot: Value = serde_json::from_str(&pool.says(&["snapshot"])).unwrap();
    assert_eq!((&snapshot["run"]["requested"][0]["targets"][0], &first["target"]), (&first, &json!(pool.version())));
    pool.only.take();
    pool.policy(delay("1ms"));
    pool.restart(&[]);
    pool.reaches(TALOS, "UpToDate", "");
    assert_eq!(requested(), first);
}

fn an_optional_kind_is_not_served(pool: &Pool) {
    let policy = |api_version, kind, optional| {
        let rule = json!({"name": "none", "require": "size(resources.them) == 0", "otherwise": "Wait"});
        json!({"resources": [{"as": "them", "apiVersion": api_version, "kind": kind, "optional": optional}], "rules": [rule]})
    };
    pool.policy(policy("batch/v9", "Job", true));
    pool.bump(json!({}));
    pool.reaches(TALOS, "Unknown", "it has that kind in batch/v1");
    pool.policy(policy("example.com/v1", "Db", false));
    pool.reaches(TALOS, "Unknown", "does not serve example.com/v1 Db");
    let optional =
        json!({"kind": "UpgradePolicy", "metadata": {"name": "p"}, "spec": policy("example.com/v1", "Db", true)});
    assert_eq!(pool.plan(&format!("{}\n---\n{optional}", pool.document(json!({}))))["verdict"], "Allowed");
    pool.apply(&optional.to_string());
}
