//! What the dry run shows is what runs.

use std::fs;

use super::*;
use crate::support::{repository, yaml};

fn read(file: &str) -> String {
    fs::read_to_string(repository().join("examples").join(file)).unwrap()
}

/// The example's documents, without their waits: a test can sit out no weekend.
fn documents(example: &str) -> String {
    let files = ["policy.yaml", "upgrades.yaml"].map(|file| format!("{example}/{file}"));
    let texts = files.iter().filter(|file| repository().join("examples").join(file).exists()).map(|file| read(file));
    let texts = texts.map(|text| text.replace("soak: 1h", "soak: 300ms").replace("cooldown: 10m", "cooldown: 1ms"));
    let documents = texts.flat_map(|text| yaml(&text)).map(|mut document| {
        document["spec"].as_object_mut().unwrap().retain(|field, _| field != "windows" && field != "freezes");
        format!("---\n{document}\n")
    });
    documents.collect()
}

fn runs_as_planned(cluster: &Cluster, documents: &str) {
    let plan = cluster.plan(documents);
    let waves = plan["waves"].as_array().unwrap();
    let planned: Vec<_> = waves.iter().flat_map(|wave| wave["steps"].as_array().unwrap().clone()).collect();
    assert_eq!(plan["verdict"], "Allowed");
    let (logged, called) = (cluster.log().len(), cluster.sandbox.calls().len());
    let number = cluster.run()["number"].as_u64().unwrap_or(0) + 1;
    cluster.apply(documents);
    let controller = cluster.controller("only", &[]);
    for left in (0..planned.len()).rev() {
        cluster.until("the next step", || {
            let run = cluster.run();
            run["number"] == number && run["done"].as_u64().unwrap() as usize + left >= planned.len()
        });
    }
    cluster.until("the run to succeed", || cluster.run()["phase"] == "Succeeded");
    let watched = cluster.talgate(&["status", "--watch"]);
    assert_eq!(watched.code, i32::from(watched.stdout.contains(": Skipped")), "{}", watched.stdout);
    assert!(controller.terminate());
    assert_eq!((&cluster.run()["plan"], cluster.marked().len()), (&plan["id"], 0));

    let permitted: Vec<_> = cluster.log().into_iter().skip(logged).filter(|line| line["event"] == "Permit").collect();
    let calls = cluster.sandbox.calls().split_off(called);
    for step in planned.iter().filter(|step| step["kind"] == "Talos") {
        let installs = calls.iter().filter(|call| call.method.ends_with("/Upgrade"));
        let own = installs.filter(|call| call.node == step["node"] && call.details["image"] == step["image"]);
        assert_eq!(own.count(), 1, "{step} in {calls:#?}");
    }
    let brief = |step: &Value| format!("{} {} {} {}", step["kind"], step["node"], step["from"], step["to"]);
    assert_eq!(permitted.iter().map(brief).collect::<Vec<_>>(), planned.iter().map(brief).collect::<Vec<_>>());
}

fn start(example: &str) -> Cluster {
    Cluster::start(&read(&format!("{example}/facts.yaml")), &QUICK)
}

#[test]
fn home_lab_and_then_from_one_upgrade_api_to_the_other() {
    let cluster = start("home-lab");
    runs_as_planned(&cluster, &documents("home-lab"));
    assert!(cluster.ready("kubernetesupgrades/kubernetes")["message"].as_str().unwrap().contains("config in Git"));
    for (version, api) in [("v1.13.1", "MachineService"), ("v1.13.2", "LifecycleService")] {
        runs_as_planned(&cluster, &documents("home-lab").replace("v1.12.6", version));
        let calls = cluster.sandbox.calls();
        let last = calls.iter().map(|call| &call.method).rfind(|method| method.ends_with("/Upgrade"));
        assert!(last.unwrap().contains(api), "{last:?}");
    }
}

#[test]
fn production() {
    runs_as_planned(&start("production"), &documents("production"));
}

#[test]
fn too_far_and_then_workers_once() {
    let cluster = start("workers-once");
    let controller = cluster.controller("only", &[]);
    cluster.apply(&documents("too-far"));
    cluster.reaches("kubernetesupgrades/kubernetes", "Denied", "builtin/kubelet-skew");
    assert!(controller.terminate());
    assert_eq!(cluster.sandbox.calls().len(), 0);
    runs_as_planned(&cluster, &documents("workers-once"));
}

#[test]
fn cluster_api() {
    let cluster = start("cluster-api");
    runs_as_planned(&cluster, &documents("cluster-api"));
    cluster.reaches(TALOS, "Skipped", "patches/same-minor (w-2, w-3)");
}
