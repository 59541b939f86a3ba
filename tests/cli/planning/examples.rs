use super::{NOW, Planned};
use crate::support::{repository, run, talgate};

fn example(name: &str, verdict: &str) -> Planned {
    let (folder, facts) = (format!("examples/{name}"), format!("examples/{name}/facts.yaml"));
    let output = run(talgate(repository()).args(["plan", &folder, "--facts", &facts, "--now", NOW, "-o", "json"]), "");
    assert_eq!(output.stderr, "");
    Planned::of(&output, verdict)
}

#[test]
fn the_home_lab_reboots_at_the_weekend() {
    let plan = example("home-lab", "Waiting");
    let nodes = "attic garage cellar";
    plan.passes(&[
        &format!("Talos v1.12.6 {nodes}"),
        &format!("ControlPlane v1.35.2 {nodes}"),
        &format!("Kubelet v1.35.2 {nodes}"),
    ]);
    assert_eq!(plan.0["waves"][0]["start"], "2026-03-07T01:00:00Z");
}

#[test]
fn the_single_node_is_approved() {
    example("single-node", "Allowed").waves(&["12:00 solo"]).findings(&[]);
}

#[test]
fn production_goes_zone_by_zone_after_its_canary() {
    let order = "cp-a cp-b cp-c web-a1 disk-a web-a2 web-a3 disk-b web-b1 web-b2 web-b3 disk-c web-c1 web-c2 web-c3";
    let plan = example("production", "Waiting");
    let first_pass = Planned::items(&plan.0["waves"])
        .filter(|wave| wave["pass"] == 0)
        .map(Planned::nodes)
        .collect::<Vec<_>>()
        .join(" ");
    assert_eq!(first_pass, order);
}

#[test]
fn the_control_plane_moves_three_times_and_workers_once() {
    example("workers-once", "Allowed").passes(&[
        "ControlPlane v1.32.13 cp-1 cp-2 cp-3",
        "ControlPlane v1.33.13 cp-1 cp-2 cp-3",
        "ControlPlane v1.34.3 cp-1 cp-2 cp-3",
        "Kubelet v1.34.3 cp-1 cp-2 cp-3 w-1 w-2 w-3 w-4",
    ]);
}

#[test]
fn other_minors_are_left_to_cluster_api() {
    example("cluster-api", "Allowed")
        .passes(&["Talos v1.12.6 cp-1 cp-2 cp-3 w-1"])
        .findings(&["Skip patches/same-minor w-2 w-3"]);
}

#[test]
fn a_new_schematic_and_a_rolling_reboot_leave_out_the_nodes_that_have_it() {
    example("new-schematic", "Allowed").passes(&["Talos v1.12.6 w-1 w-2"]).findings(&[]);
    example("rolling-reboot", "Allowed").passes(&["Talos v1.12.6 cp-1 cp-2 cp-3 w-1"]).findings(&[]);
}

#[test]
fn control_planes_are_drained_twice_and_workers_once() {
    assert_eq!(example("drain-once", "Allowed").findings(&[]).count("drains"), 3 * 2 + 2);
}
