//! A node is more than a version, and comes back as it was.

use super::*;

const EMPTY: &str = "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
const STOCK: &str = "ghcr.io/siderolabs/installer";

fn machine(platform: &str, configured: &str, schematic: &str) -> Case {
    let facts = json!({"platform": platform, "installImage": format!("{configured}:v1.12.2"), "schematic": schematic,
        "extensions": [], "secureBoot": configured.contains("secureboot")});
    workers(1).node("w-1", &facts.to_string())
}

#[test]
fn a_generic_installer_becomes_the_platforms() {
    for (platform, configured, schematic, expected) in [
        ("hcloud", STOCK, "", format!("factory.talos.dev/hcloud-installer/{EMPTY}")),
        ("aws", STOCK, "ab", "factory.talos.dev/aws-installer/ab".into()),
        ("nocloud", "f.example:5000/installer/ab", "ab", "f.example:5000/nocloud-installer/ab".into()),
        ("gcp", "m.example/f/metal-installer-secureboot/ab", "ab", "m.example/f/gcp-installer-secureboot/ab".into()),
        ("azure", &format!("f.example/installer/{EMPTY}"), EMPTY, format!("f.example/azure-installer/{EMPTY}")),
        ("equinixMetal", STOCK, "ab", "factory.talos.dev/installer/ab".into()),
        ("equinixMetal", "f.example/metal-installer/ab", "ab", "f.example/installer/ab".into()),
        ("metal", "f.example/installer/ab", "ab", "f.example/installer/ab".into()),
        ("metal", STOCK, "", STOCK.into()),
        ("aws", "r.example/team/own-installer", "", "r.example/team/own-installer".into()),
    ] {
        assert_eq!(*machine(platform, configured, schematic).is("Allowed").image(), format!("{expected}:v1.12.6"));
    }
    let before = machine("aws", STOCK, "").node("w-1", "{talos: v1.9.1, kubelet: v1.32.1}");
    assert_eq!(*before.node("cp-1", "talos: v1.9.6").talos("v1.9.6").is("Allowed").image(), format!("{STOCK}:v1.9.6"));
}

#[test]
fn an_image_that_is_not_rewritten_must_suit_the_platform() {
    let annotated = |url: &str| {
        machine("aws", STOCK, "ab").node("w-1", &format!("annotations: {{talgate.dev/factory-url: {url}}}"))
    };
    for case in [
        annotated("f.example/installer"),
        annotated("f.example/metal-installer"),
        machine("aws", "f.example/gcp-installer/ab", "ab"),
        machine("aws", "m.example/siderolabs/installer", ""),
        machine("equinixMetal", "f.example/aws-installer/ab", "ab"),
        machine("metal", "f.example/aws-installer/ab", "ab"),
        machine("metal", "f.example/container-installer/ab", "ab"),
        machine("metal", "m.example/gcp-installer", ""),
    ] {
        case.is("Denied").findings(&["Deny builtin/keeps-platform w-1"]).says("without its network");
        case.policy("waivers: [{rule: builtin/keeps-platform, reason: x}]").is("Allowed");
    }
    annotated("f.example/aws-installer").is("Allowed");
    machine("aws", "f.example/installer/ab", "ab").node("w-1", "platform: {unknown: timed out}").is("Unknown");
}

#[test]
fn the_stock_installer_behind_a_mirror_drops_extensions_too() {
    let case = machine("metal", "m.example/cache/siderolabs/installer", "").node("w-1", "extensions: [zfs]");
    case.is("Denied").findings(&["Deny builtin/keeps-extensions w-1"]);
}

#[test]
fn the_stock_installer_behind_a_mirror_has_no_secure_boot_and_ends_with_1_13() {
    let case = machine("metal", "m.example/siderolabs/installer", "");
    case.is("Allowed").findings(&[]);
    case.clone().node("w-1", "secureBoot: true").is("Denied").findings(&["Deny builtin/keeps-secure-boot w-1"]);
    let late = case.node("w-1", "talos: v1.13.9").node("cp-1", "talos: v1.14.0").talos("v1.14.0");
    late.is("Denied").findings(&["Deny builtin/usable-image w-1"]).says("not published from Talos 1.14");
}

#[test]
fn an_image_whose_name_does_not_show_a_cloud_nodes_platform_gets_a_warning() {
    machine("aws", "m.example/talos/installer", "").is("Allowed").findings(&["Warn builtin/recognised-image w-1"]);
    machine("aws", "m.example/talos/aws-installer", "").is("Allowed").findings(&[]);
    machine("metal", "m.example/talos/installer", "").is("Allowed").findings(&[]);
}

#[test]
fn what_a_name_does_not_show_of_secure_boot_or_extensions_gets_a_warning() {
    let warning = ["Warn builtin/recognised-image w-1"];
    let own = machine("metal", "m.example/talos/installer", "").node("w-1", "secureBoot: true");
    own.is("Allowed").findings(&warning).says("is signed for SecureBoot");
    machine("metal", "m.example/talos/secureboot", "").is("Allowed").findings(&[]);
    let with_zfs = |image, schematic| machine("metal", image, schematic).node("w-1", "extensions: [zfs]").is("Allowed");
    with_zfs("f.example/metal-installer/ab", "").findings(&warning).says("has the extensions zfs");
    with_zfs("f.example/metal-installer/ab", "ab").findings(&[]);
    with_zfs("m.example/own", "").findings(&[]);
}

#[test]
fn an_image_that_no_node_could_pull_is_denied() {
    let annotated = |url: &str, schematic: &str| {
        let annotations = json!({"talgate.dev/factory-url": url, "talgate.dev/schematic": schematic});
        machine("metal", STOCK, "ab").node("w-1", &json!({"annotations": annotations}).to_string())
    };
    for (url, schematic) in [
        ("https://f.example/installer", "ab"),
        (" f.example/installer", "ab"),
        ("f.example/installer", "ab "),
        ("f.example/Installer", "ab"),
        ("f.example/installer:v1.12.6", "ab"),
        ("f.example", "ab"),
        ("f.example:5000/", "ab"),
        (&format!("f.example/installer/{EMPTY}"), "ab"),
    ] {
        annotated(url, schematic).is("Denied").findings(&["Deny builtin/usable-image w-1"]).says("with no scheme");
    }
    for url in ["f.example/installer/", "F.example:5000/a__b/metal-installer", "[fd00::1]:5000/installer"] {
        annotated(url, "ab").is("Allowed").findings(&[]);
    }
    machine("metal", "oci://m.example/own", "").is("Denied").says("Correct machine.install.image");
}

#[test]
fn talos_in_a_container_is_not_upgraded_and_its_kubernetes_is() {
    let case = machine("container", STOCK, "");
    case.is("Denied").findings(&["Deny builtin/not-a-container w-1"]);
    case.talos("v1.12.2").node("cp-1", "talos: v1.12.2").kubernetes("v1.34.2").is("Allowed");
}

#[test]
fn a_private_factorys_schematic_is_pulled_from_there() {
    let case = machine("metal", STOCK, "ab").node("w-1", "factory: f.example:8080");
    assert_eq!(case.is("Allowed").image(), "f.example:8080/metal-installer/ab:v1.12.6");
}

#[test]
fn a_reboot_does_not_move_kubernetes_or_strand_etcd() {
    let unpinned = workers(1).node("w-1", "unpinnedImages: [kubelet]");
    unpinned.is("Denied").findings(&["Deny builtin/pinned-kubernetes w-1"]).says("siderolabs/kubelet:v1.34.1");
    unpinned.talos("v1.12.2").node("cp-1", "talos: v1.12.2").kubernetes("v1.34.2").is("Allowed");

    let etcd = |version, target| {
        cluster(3, 0, "v1.13.2", "v1.34.1").node("cp-2", &format!("pinnedEtcd: '{version}'")).talos(target)
    };
    etcd("v3.5.21", "v1.14.0").is("Denied").findings(&["Deny builtin/talos-supports-etcd cp-2"]).says("pins v3.5.21");
    for case in [etcd("v3.5.21", "v1.13.9"), etcd("v3.6.5", "v1.14.0"), etcd("v3.50.0", "v1.14.0"), etcd("", "v1.14.0")]
    {
        case.is("Allowed");
    }
}

#[test]
fn kernel_arguments_need_a_talos_that_still_has_the_call_which_keeps_them() {
    let case = |from, to| cluster(0, 1, from, "v1.34.1").node("w-1", "usesKernelArgs: true").talos(to);
    case("v1.13.2", "v1.13.9").is("Allowed");
    case("v1.18.0", "v1.18.1").is("Denied").findings(&["Deny builtin/keeps-kernel-args w-1"]);
    case("v1.13.2", "v1.13.9").node("w-1", "usesKernelArgs: {unknown: timed out}").is("Unknown").says("timed out");
}

#[test]
fn talos_before_1_8_needs_a_waiver() {
    let case = cluster(0, 1, "v1.7.5", "v1.30.1").talos("v1.8.4");
    case.is("Denied").findings(&["Deny builtin/oldest-talos w-1"]);
    case.policy("waivers: [{rule: builtin/oldest-talos, reason: x}]").is("Allowed");
}

#[test]
fn a_kubelet_step_needs_a_node_that_runs_talos() {
    let silent = cluster(1, 1, "v1.12.6", "v1.34.1").kubernetes("v1.34.2").node("w-1", "talos: {unknown: no route}");
    silent.is("Unknown").says("no route");
    let other = silent.node("w-1", "object: {status: {nodeInfo: {osImage: Ubuntu 24.04}}}");
    other.is("Denied").findings(&["Deny builtin/runs-talos w-1"]).says("runs Ubuntu 24.04");
}

#[test]
fn what_an_old_snapshot_lacks_is_deferred_even_when_strict() {
    let old = "{installImage: 'r.example/own:v1', schematic: '', extensions: []}";
    let case = cluster(0, 1, "v1.13.2", "v1.34.1").node("w-1", old).talos("v1.13.9");
    let plan = Planned::of(&case.run(&["-o", "json", "--strict"]), "Allowed");
    let deferred: Vec<_> = Planned::items(&plan.0["findings"]).map(|it| it["rule"].as_str().unwrap()).collect();
    let rules = ["keeps-kernel-args", "keeps-platform", "not-a-container", "pinned-kubernetes", "recognised-image"];
    assert_eq!(deferred, rules.map(|rule| format!("builtin/{rule}")));
}

#[test]
fn a_control_plane_leaves_a_minor_from_the_patch_that_the_catalog_names() {
    let case = cluster(3, 1, "v1.10.3", "v1.33.7").node("cp-2", "talos: v1.10.9");
    let plan = case.clone().talos("v1.11.6").is("Allowed");
    plan.passes(&["Talos v1.10.9 cp-1 cp-3", "Talos v1.11.6 cp-1 cp-2 cp-3 w-1"]);
    case.clone()
        .node("cp-2", "talos: v1.10.3")
        .talos("v1.10.5")
        .is("Allowed")
        .passes(&["Talos v1.10.5 cp-1 cp-2 cp-3 w-1"]);

    let catalog = |patch| {
        let entry =
            format!("talos: [{{latest: v1.10.9, leaveFrom: {patch}, kubernetes: {{min: '1.28', max: '1.33'}}}}]");
        case.clone().talos("v1.11.6").document("ReleaseCatalog", "c", &entry)
    };
    catalog("v1.10.5").is("Allowed").passes(&["Talos v1.10.5 cp-1 cp-3", "Talos v1.11.6 cp-1 cp-2 cp-3 w-1"]);
    catalog("null").is("Allowed").passes(&["Talos v1.10.9 cp-1 cp-3", "Talos v1.11.6 cp-1 cp-2 cp-3 w-1"]);
    catalog("v1.10.0").is("Allowed").passes(&["Talos v1.11.6 cp-1 cp-2 cp-3 w-1"]);
    for patch in ["v1.11.0", "v1.10.10"] {
        catalog(patch).run(&[]).exits(2).says("is not a patch of 1.10 up to v1.10.9");
    }
}
