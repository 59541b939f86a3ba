//! Steps at the same version: for a schematic, and for a rolling reboot.

use super::{Case, Planned, cluster};
use crate::support::Workspace;

const DUE: &str = "rebootAfter: '2026-03-03T00:00:00Z'";

fn id(letter: &str) -> String {
    letter.repeat(64)
}

fn installer(letter: &str, version: &str) -> String {
    format!("factory.talos.dev/metal-installer/{}:{version}", id(letter))
}

/// Nodes at v1.12.6 that run the schematic `a`, and booted on the 1st.
fn settled(control_planes: usize, workers: usize) -> Case {
    let mut case = cluster(control_planes, workers, "v1.12.6", "v1.34.3");
    let (schematic, image) = (id("a"), installer("a", "v1.12.6"));
    let rest = "extensions: [zfs], platform: metal, secureBoot: false, bootedAt: '2026-03-01T00:00:00Z'";
    for node in case.facts["nodes"].as_array_mut().unwrap() {
        super::merge(node, &format!("{{schematic: {schematic}, installImage: '{image}', {rest}}}"));
    }
    case
}

fn to_b() -> String {
    format!("schematic: {}", id("b"))
}

impl Case {
    fn asking(self, goals: &str) -> Self {
        self.document("TalosUpgrade", "talos", &format!("talos: {{version: v1.12.6, {goals}}}"))
    }
}

impl Planned {
    #[track_caller]
    fn goals(&self, expected: &[&str]) -> &Self {
        let goals = self.steps().map(|step| format!("{} {}", step["node"], step["goal"]).replace('"', ""));
        assert_eq!(goals.collect::<Vec<_>>(), expected);
        self
    }
}

#[test]
fn the_first_goal_names_the_step_and_one_reboot_serves_all() {
    let case = settled(0, 4).asking(&format!("{}, {DUE}", to_b())).node("w-1", "talos: v1.12.2").node("w-3", &to_b());
    let plan = case.node("w-4", &format!("{{{}, bootedAt: '2026-03-03T00:00:00Z'}}", to_b())).is("Allowed");
    plan.goals(&["w-1 Version", "w-2 Image", "w-3 Reboot"]).findings(&[]);
    let (images, new) = (Vec::from_iter(plan.steps().map(|step| step["image"].as_str())), installer("b", "v1.12.6"));
    assert_eq!(images, [Some(new.as_str()), Some(new.as_str()), None]);
}

#[test]
fn a_new_schematic_comes_with_the_last_hop() {
    let old = format!("{{talos: v1.10.9, kubelet: v1.33.7, installImage: '{}'}}", installer("b", "v1.10.9"));
    for goal in [to_b(), "schematic: Configured".to_owned()] {
        let plan = settled(0, 1).node("w-1", &old).asking(&goal).is("Allowed");
        let images: Vec<_> = plan.steps().map(|step| step["image"].as_str().unwrap()).collect();
        assert_eq!(images, [installer("a", "v1.11.6"), installer("b", "v1.12.6")]);
    }
}

#[test]
fn a_nodes_annotation_outranks_the_field() {
    let annotated = |letter| format!("annotations: {{talgate.dev/schematic: {}}}", id(letter));
    let plan = settled(0, 2).node("w-1", &annotated("c")).node("w-2", &annotated("a")).asking(&to_b()).is("Allowed");
    assert_eq!(*plan.goals(&["w-1 Image"]).image(), installer("c", "v1.12.6"));
}

#[test]
fn a_config_that_names_no_schematic_asks_for_none() {
    let stock = settled(0, 1).node("w-1", "installImage: ghcr.io/siderolabs/installer:v1.12.6");
    stock.asking("schematic: Configured").is("UpToDate").findings(&[]);
    let mistyped =
        settled(0, 1).node("w-1", &format!("installImage: {}", installer("b", "v1.12.6").replacen("bb", "b", 1)));
    mistyped.asking("schematic: Configured").is("Unknown").says("is not 64 hex digits");
}

#[test]
fn without_the_field_drift_is_a_warning() {
    let case = settled(0, 2).node("w-1", &format!("installImage: {}", installer("b", "v1.12.6")));
    case.talos("v1.12.6").is("UpToDate").findings(&["Warn builtin/schematic-drift w-1"]);
}

#[test]
fn what_guards_a_reboot_guards_these_too() {
    for goal in [to_b(), DUE.to_owned()] {
        let case = || settled(0, 3).asking(&goal);
        let night = "windows: [{name: night, match: step.reboots, start: '0 22 * * *', duration: 2h}]";
        case().policy(night).is("Waiting").waves(&["22:00 w-1", "22:10 w-2", "22:20 w-3"]);
        case().policy("budgets: [{name: two, maxUnavailable: 2}]").is("Allowed").waves(&["12:00 w-1 w-2", "12:10 w-3"]);
        let canary = || case().policy("stages: [{name: canary, match: node.name == 'w-3', soak: 1h}]");
        canary().is("Allowed").waves(&["12:00 w-3", "13:10 w-1", "13:20 w-2"]);
        let skipped = canary().with("rules: [{name: not, require: node.name != 'w-3', otherwise: Skip}]");
        skipped.is("Waiting").says("No node of this stage has tried");
        case().policy("rules: [{name: no, require: step.goal == 'Version'}]").is("Denied");
        let sick =
            settled(3, 0).asking(&goal).node("cp-2", "etcd: {healthy: false}").node("cp-3", "etcd: {healthy: false}");
        sick.is("Waiting").says("etcd");
    }
}

#[test]
fn a_fact_that_the_goal_needs_must_be_known() {
    let bare = || cluster(0, 1, "v1.12.6", "v1.34.3");
    bare().asking(&to_b()).is("Unknown").says("the running `schematic`");
    bare().asking("schematic: Configured").is("Unknown").says("`installImage`");
    bare().asking(DUE).is("Unknown").says("`bootedAt`");
    settled(0, 1).node("w-1", "bootedAt: {unknown: no route}").asking(DUE).is("Unknown").says("no route");
    bare().node("w-1", "talos: v1.12.2").asking(DUE).is("Allowed").goals(&["w-1 Version"]);
}

#[test]
fn a_reboot_that_is_not_due_holds_up_nothing() {
    let case = settled(1, 1).node("cp-1", "bootedAt: '2026-03-04T11:00:00Z'").kubernetes("v1.34.4");
    let case = case.asking("rebootAfter: '2026-03-04T18:00:00Z'");
    let plan = case.annotated("talgate.dev/approved: v1.12.6/reboot-20260304T180000Z").is("Allowed");
    plan.passes(&["ControlPlane v1.34.4 cp-1", "Kubelet v1.34.4 cp-1 w-1", "Talos v1.12.6 cp-1 w-1"]);
    assert_eq!(plan.0["waves"][3]["start"], "2026-03-04T18:00:00Z");
}

#[test]
fn a_wrong_clock_reboots_once() {
    for booted_at in ["2016-03-04T00:00:00Z", "2036-03-04T00:00:00Z"] {
        let case = settled(0, 1).node("w-1", &format!("bootedAt: '{booted_at}'")).asking(DUE);
        case.is("Allowed").goals(&["w-1 Reboot"]);
        case.clone().facts("run: {reboots: {w-1: '2026-03-03T01:00:00Z'}}").is("UpToDate");
        case.facts("run: {reboots: {w-1: '2026-03-02T01:00:00Z'}}").is("Allowed");
    }
}

#[test]
fn an_approval_covers_only_the_goals_that_it_names() {
    for (goal, part, earlier) in [
        (to_b(), "schematic-bbbbbbbbbbbb", "schematic-aaaaaaaaaaaa"),
        (DUE.to_owned(), "reboot-20260303T000000Z", "reboot-20260201T000000Z"),
    ] {
        let approved = |value: String| settled(1, 0).asking(&goal).annotated(&format!("talgate.dev/approved: {value}"));
        for value in ["v1.12.6".to_owned(), "v1.12".to_owned(), format!("v1.12.6/{earlier}"), format!("v1.12.5/{part}")]
        {
            approved(value).is("Waiting").says(&format!("`talgate.dev/approved: v1.12.6/{part}`"));
        }
        approved(format!("v1.12.6/{part}")).is("Allowed");
        approved(format!("v1.12/{part}")).is("Allowed");
    }
}

#[test]
fn a_bad_schematic_or_time_is_an_error_with_its_line() {
    for (goal, words) in [
        ("schematic: zfs".to_owned(), "not the id of a schematic"),
        (format!("schematic: {}", id("B")), "lower-case"),
        (format!("schematic: '{}'", installer("b", "v1.12.6")), "write the id alone"),
        ("rebootAfter: tomorrow".to_owned(), "tomorrow"),
        ("rebootAfter: '2026-03-03'".to_owned(), "2026-03-03"),
    ] {
        settled(0, 1).asking(&goal).run(&[]).exits(2).says(words).says("input.yaml:9:");
    }
}

#[test]
fn the_report_says_why_each_node_reboots() {
    let case = settled(0, 2).asking(&format!("{}, {DUE}", to_b())).node("w-2", &to_b());
    for format in ["text", "markdown"] {
        let output = case.run(&["-o", format]);
        output.exits(0).says("2 reboots, 2 drains").says("1 for the image").says("1 for rebootAfter");
    }
}

#[test]
fn an_approval_that_is_mistyped_is_pointed_out() {
    for part in [format!("schematic-{}", "b".repeat(64)), "schematic-bbb".into(), "reboot-2026-03-04T00:00:00Z".into()]
    {
        let upgrade = format!(
            "{{apiVersion: talgate.dev/v1alpha1, kind: TalosUpgrade, spec: {{talos: {{version: v1.12.6}}}},
              metadata: {{name: t, annotations: {{talgate.dev/approved: 'v1.12.6/{part}'}}}}}}"
        );
        Workspace::new().file("u.yaml", upgrade).run(&["check", "u.yaml"]).exits(0).says("approves nothing");
    }
}

#[test]
fn the_chart_of_a_comment_names_the_kind_of_each_step() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/drain-once");
    let arguments = ["plan", example, "--facts", &format!("{example}/facts.yaml"), "-o=markdown"];
    Workspace::new().run(&arguments).says(". Talos on w-1 :").says(". Kubelet on w-1 :");
}
