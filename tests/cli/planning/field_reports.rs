//! Ways in which upgrade tools have hurt people.

use super::{Planned, cluster, workers};
use crate::support::Workspace;

const EMPTY_SCHEMATIC: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";

#[test]
fn kubernetes_past_what_talos_supports_names_the_talos_that_would_do() {
    let case = cluster(3, 0, "v1.13.9", "v1.36.3").kubernetes("v1.37.0");
    case.is("Denied").says("That needs Talos 1.14 or later.");
    let passes =
        ["Talos v1.14.0 cp-1 cp-2 cp-3", "ControlPlane v1.37.0 cp-1 cp-2 cp-3", "Kubelet v1.37.0 cp-1 cp-2 cp-3"];
    case.talos("v1.14.0").is("Allowed").passes(&passes);
}

#[test]
fn talos_that_would_leave_kubernetes_behind_names_the_kubernetes_that_is_needed() {
    cluster(3, 0, "v1.13.9", "v1.31.4")
        .talos("v1.14.0")
        .is("Denied")
        .says("Upgrade Kubernetes to 1.32 or later first.");
}

#[test]
fn a_jump_goes_through_every_minor() {
    let case = cluster(0, 1, "v1.4.5", "v1.27.1").talos("v1.7.0");
    let plan = case.policy("waivers: [{rule: builtin/oldest-talos, reason: It is old.}]").is("Allowed");
    plan.passes(&["Talos v1.5.6 w-1", "Talos v1.6.8 w-1", "Talos v1.7.0 w-1"]);
}

#[test]
fn a_node_that_fell_back_is_planned_again() {
    let done = cluster(3, 2, "v1.12.6", "v1.34.1").talos("v1.12.6");
    done.is("UpToDate");
    done.node("w-2", "talos: v1.12.2").is("Allowed").passes(&["Talos v1.12.6 w-2"]);
}

#[test]
fn the_running_schematic_outranks_a_generic_image() {
    for configured in
        ["ghcr.io/siderolabs/installer".to_owned(), format!("factory.talos.dev/metal-installer/{EMPTY_SCHEMATIC}")]
    {
        let node = format!(
            "{{installImage: '{configured}:v1.12.2', schematic: abc, extensions: [zfs], platform: metal, secureBoot: false}}"
        );
        assert_eq!(
            workers(1).node("w-1", &node).is("Allowed").image(),
            "factory.talos.dev/metal-installer/abc:v1.12.6"
        );
    }
    let other = "{installImage: 'factory.talos.dev/metal-installer/def:v1.12.2', schematic: abc, extensions: [zfs], secureBoot: false}";
    workers(1).node("w-1", other).is("Denied").findings(&["Deny builtin/keeps-extensions w-1"]);
    assert!(workers(1).is("Allowed").image().is_null());
}

#[test]
fn empty_annotations_choose_no_image() {
    let case = |annotations: &str| {
        let node = "{installImage: 'ghcr.io/siderolabs/installer:v1.12.2', schematic: '', extensions: [zfs], secureBoot: false}";
        workers(1).node("w-1", node).node("w-1", &format!("annotations: {{{annotations}}}"))
    };
    let tuppr = "tuppr.home-operations.com/factory-url: f.example/installer, tuppr.home-operations.com/schematic: abc";
    assert_eq!(case(tuppr).is("Allowed").image(), "f.example/installer/abc:v1.12.6");
    for annotations in [
        "talgate.dev/factory-url: '', talgate.dev/schematic: ''",
        "talgate.dev/factory-url: f.example/installer, talgate.dev/schematic: ''",
        &format!("{tuppr}, talgate.dev/factory-url: ''"),
    ] {
        case(annotations).is("Denied").findings(&["Deny builtin/keeps-extensions w-1"]);
    }
}

#[test]
fn a_mirror_keeps_its_port_and_loses_its_digest() {
    let node = "{installImage: 'mirror.example:5000/installer:v1.12.2@sha256:00ff', schematic: '', extensions: []}";
    assert_eq!(workers(1).node("w-1", node).is("Allowed").image(), "mirror.example:5000/installer:v1.12.6");
}

#[test]
fn there_is_no_stock_installer_from_1_14() {
    let node = "{installImage: 'ghcr.io/siderolabs/installer:v1.13.9', schematic: '', extensions: [], platform: aws, secureBoot: false}";
    let plan = cluster(0, 1, "v1.13.9", "v1.34.1").node("w-1", node).talos("v1.14.0").is("Allowed");
    assert_eq!(plan.image(), &format!("factory.talos.dev/aws-installer/{EMPTY_SCHEMATIC}:v1.14.0"));
}

#[test]
fn the_secure_boot_flavour_must_be_the_nodes() {
    let case = |flavour: &str, secure: bool| {
        let image = format!("factory.talos.dev/metal-installer{flavour}/abc");
        workers(1).node(
            "w-1",
            &format!("{{installImage: '{image}:v1.12.2', schematic: abc, extensions: [], secureBoot: {secure}}}"),
        )
    };
    assert_eq!(
        case("-secureboot", true).is("Allowed").image(),
        "factory.talos.dev/metal-installer-secureboot/abc:v1.12.6"
    );
    case("-secureboot", false).is("Denied").findings(&["Deny builtin/keeps-secure-boot w-1"]);
    case("", true).is("Denied").findings(&["Deny builtin/keeps-secure-boot w-1"]);
}

#[test]
fn a_node_with_several_addresses_is_one_node() {
    let node = "{apiVersion: v1, kind: Node, metadata: {name: solo, labels: {node-role.kubernetes.io/control-plane: ''}}, status: {
        addresses: [{type: InternalIP, address: '::1'}, {type: InternalIP, address: 127.0.0.2}, {type: InternalIP, address: 127.0.0.2}],
        conditions: [{type: Ready, status: 'True'}], nodeInfo: {osImage: Talos (v1.12.2), kubeletVersion: v1.34.1}}}";
    let workspace = Workspace::new()
        .file("input.json", workers(0).documents[0].to_string())
        .file("nodes.json", super::yaml(node).to_string());
    let output = workspace.run(&["plan", "input.json", "--facts", "nodes.json", "-o", "json"]);
    Planned::of(&output, "Waiting").waves(&["? solo"]).says("With one control plane");
}

#[test]
fn a_single_node_waits_for_approval_of_this_version() {
    let case = cluster(1, 0, "v1.12.2", "v1.34.1").talos("v1.12.6");
    case.is("Waiting").findings(&["Wait builtin/outage-approval cp-1"]).says("talgate.dev/approved: v1.12.6");
    case.clone().annotated("talgate.dev/approved: v1.12.5").is("Waiting");
    case.annotated("talgate.dev/approved: v1.12").is("Allowed").findings(&[]);
}

#[test]
fn a_budget_that_would_block_a_drain_is_a_warning() {
    let case = workers(1).node("w-1", "drainBlockers: [{pod: db/main-1, budget: db/main}]");
    case.is("Allowed").findings(&["Warn builtin/drain-blockers w-1"]).says("db/main allows no eviction of db/main-1");
    let twice = workers(1).node("w-1", "drainBlockers: [{pod: db/main-1, budget: db/a, overlapping: [db/b]}]");
    twice.is("Allowed").says("will not evict db/main-1, which is under the PodDisruptionBudgets db/a, db/b");
    case.with("policy: {nodrain: true}").is("Allowed").findings(&[]);
}

#[test]
fn upgrades_that_are_due_together_never_overlap() {
    let window = "maintenance: {windows: [{start: '0 14 * * *', duration: 4h}]}";
    let plan = workers(2).with(window).kubernetes("v1.34.2").with(window).is("Waiting");
    plan.waves(&["14:00 w-1", "14:10 w-2", "14:20 cp-1", "14:23 cp-1", "14:25 w-1", "14:27 w-2"]);

    let pool = |name: &str| format!("{{talos: {{version: v1.12.6}}, nodeSelector: {{matchLabels: {{pool: {name}}}}}}}");
    let pools = workers(2).node("w-1", "labels: {pool: a}").node("w-2", "labels: {pool: b}");
    let pools = pools.document("TalosUpgrade", "talos", &pool("a")).document("TalosUpgrade", "b", &pool("b"));
    pools.is("Allowed").waves(&["12:00 w-1", "12:10 w-2"]);
}

#[test]
fn an_override_opens_the_window_for_one_version_until_it_expires() {
    let policy = "{windows: [{name: night, start: '0 22 * * *', duration: 4h}], \
        waivers: [{rule: p/night, reason: Urgent., version: v1.12.6, until: '2026-03-05T00:00:00Z'}]}";
    workers(1).policy(policy).is("Allowed").findings(&["Warn p/night w-1"]);
    workers(1)
        .policy(policy)
        .talos("v1.12.7")
        .annotated("talgate.dev/approved: v1.12.7")
        .is("Waiting")
        .waves(&["22:00 cp-1", "22:10 w-1"]);
    workers(1).policy(policy).at("2026-03-05T12:00:00Z").is("Waiting");
}

#[test]
fn a_window_opens_once_on_the_nights_when_the_clocks_change() {
    let case = workers(1).with("maintenance: {windows: [{start: '0 2 * * 0', duration: 30m, timezone: Europe/Paris}]}");
    case.clone().at("2027-03-27T12:00:00Z").is("Waiting").waves(&["2027-03-28T01:00 w-1"]);
    case.clone().at("2027-10-30T12:00:00Z").is("Waiting").waves(&["2027-10-31T00:00 w-1"]);
    case.at("2027-10-31T00:45:00Z").is("Waiting").waves(&["2027-11-07T01:00 w-1"]);
}
