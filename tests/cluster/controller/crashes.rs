//! A controller may die at any moment.

use super::*;
use crate::support::kill_at_every_turn;

#[test]
fn killed_after_each_write_and_call_it_installs_each_node_once() {
    let facts = "
nodes:
  - {name: cp-1, role: ControlPlane, talos: v1.12.6, etcd: {healthy: true, leader: true}}
  - {name: cp-2, role: ControlPlane, talos: v1.13.1}
  - {name: cp-3, role: ControlPlane, talos: v1.13.2}
  - {name: w-1, talos: v1.12.6}
  - {name: w-2, talos: v1.13.1}
";
    let cluster = Cluster::start(facts, &QUICK);
    for node in ["w-1", "w-2"] {
        let spec = json!({"nodeName": node, "containers": [{"name": "app", "image": "app"}]});
        cluster.create("/api/v1/namespaces/default/pods", &json!({"metadata": {"name": node}, "spec": spec}));
    }
    cluster.apply("{kind: TalosUpgrade, metadata: {name: talos}, spec: {talos: {version: v1.13.2}}}");
    let deaths = kill_at_every_turn(
        &cluster,
        || {
            let ready = cluster.ready(TALOS);
            // A death between the intent of an install and the call leaves a doubt that only a person may settle.
            if ready["reason"] == "Failed" {
                let reset = json!({"talgate.dev/reset": chrono::Utc::now().to_rfc3339()});
                cluster.patch(&format!("{OURS}/{TALOS}"), json!({"metadata": {"annotations": reset}}));
            }
            ready["reason"] == "UpToDate"
        },
        || {
            let state = cluster.sandbox.state();
            let away = state["nodes"].as_object().unwrap().iter().filter(|(_, node)| node["stage"] != "running");
            let mut disturbed: Vec<_> = away.map(|(name, _)| name.clone()).chain(cluster.marked()).collect();
            disturbed.dedup();
            assert!(disturbed.len() <= 1, "{disturbed:?}");
            for failed in cluster.run()["failed"].as_array().into_iter().flatten() {
                assert_eq!(failed["entry"]["progress"]["failure"]["reason"], "InstallUnconfirmed");
            }
        },
    );
    for moment in
        ["MachineService/Upgrade", "LifecycleService/Upgrade", "Reboot", "/eviction", "/nodes/w-2", "Intended"]
    {
        assert!(deaths.iter().any(|death| death.contains(moment)), "{moment} is not among {deaths:#?}");
    }
    let state = cluster.sandbox.state();
    for (name, node) in state["nodes"].as_object().unwrap() {
        assert_eq!(
            (&node["talos"], &node["installs"]),
            (&json!("v1.13.2"), &json!(u8::from(name != "cp-3"))),
            "{name}"
        );
    }
    assert_eq!((&state["etcd"]["quorumLosses"], cluster.marked().len()), (&json!(0), 0));
    assert_eq!((&cluster.run()["number"], &cluster.run()["done"]), (&json!(1), &json!(4)));
    println!("killed after {} writes and calls", deaths.len());
}

#[test]
fn a_second_replica_takes_over_from_a_leader_that_dies_freezes_or_leaves() {
    let pool = Pool::start(&QUICK);
    let start = |name| pool.controller(name, &["--lease-duration=3s"]);
    let lease = || pool.get("/apis/coordination.k8s.io/v1/namespaces/default/leases/talgate")["spec"].clone();
    let leads = |name: &str| pool.until(&format!("{name} to lead"), || lease()["holderIdentity"] == name);
    // A starved machine may change the leader unasked, so each standby is started as late as it can be.
    let a = start("a");
    leads("a");
    pool.bump_into_install(json!({}));
    let b = start("b");
    pool.play([0, 1], |pool| {
        drop(a);
        pool.does("w-1", "the installer to finish");
        assert_eq!(lease()["holderIdentity"], "b");
        pool.sim("clear stuck-install w-1");
    });

    pool.bump_into_install(json!({}));
    let c = start("c");
    pool.play([0, 1], |pool| {
        b.signal("STOP");
        leads("c");
        pool.sim("clear stuck-install w-1");
    });
    // It wakes in the middle of w-1's step, with the reply to its install, and a reboot as its next move.
    let (calls, run) = (pool.sandbox.calls().len(), pool.run());
    b.signal("CONT");
    pool.until("b to notice", || pool.log().iter().any(|line| line["message"] == "lost the Lease"));
    assert!(b.terminate());
    assert_eq!((pool.sandbox.calls().len(), pool.run()), (calls, run));

    pool.bump_into_install(json!({}));
    c.signal("TERM");
    pool.until("c to shut down", || pool.log().iter().filter(|line| line["message"] == "shutting down").count() == 2);
    pool.sim("clear stuck-install w-1");
    assert!(c.terminate());
    assert_eq!(lease()["holderIdentity"], Value::Null);
    assert_eq!(pool.run()["inFlight"][0]["progress"]["call"], "Confirmed");
    let _d = start("d");
    pool.play([0, 1], |_| {});
}
