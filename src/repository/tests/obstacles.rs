//! What cannot be followed, and what must not be.

use std::io::ErrorKind;
use std::net::TcpListener;

use super::support::{Tree, data, flux, policy, upgrade};

fn listing(more: &str) -> Tree {
    Tree::home("v1.12.5", "").file("up/kustomization.yaml", format!("resources: [talos.yaml]\n{more}"))
}

#[test]
fn no_field_leads_to_the_network_or_out_of_the_checkout() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let outside = Tree::new().file("p.yaml", policy("  rules: []"));
    let (address, file) = (format!("http://{}/p.yaml", server.local_addr().unwrap()), outside.0.path().join("p.yaml"));
    let places = [
        (address.as_str(), "is remote"),
        (file.to_str().unwrap(), "out of the repository"),
        ("../../p.yaml", "out of the repository"),
        ("link.yaml", "out of the repository"),
        ("../.git/config", "out of the repository"),
    ];
    for field in [
        "bases: [@]",
        "Components: [@]",
        "patches: [{PATH: @}]",
        "patchesStrategicMerge: [@]",
        "patchesJson6902: [{target: {kind: TalosUpgrade}, path: @}]",
        "replacements: [{path: @}]",
        "transformers: [@]",
        "transformers: ['{apiVersion: builtin, kind: PatchTransformer, path: @}']",
        "configurations: [@]",
        "crds: [@]",
        "openapi: {path: @}",
        "configMapGenerator: [{name: a, files: [@]}]\nreplacements: [{source: {kind: ConfigMap}, targets: [{select: {}}]}]",
    ] {
        for (place, why) in places {
            let tree = listing(&field.replace('@', &format!("\"{place}\"")))
                .link("up/link.yaml", &file)
                .file(".git/config", "a: b");
            tree.flux().fails(&[why, "up/kustomization.yaml:2:"]);
        }
    }
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    Tree::home("v1.12.5", "").link("up/more.yaml", &file).flux().fails(&["`up/more.yaml` leads out"]);
    Tree::new().file("home/a.yaml", flux("a", "../a", "")).flux().fails(&["`../a` leads out", "home/a.yaml:6:9"]);
}

#[test]
fn no_plugin_or_chart_is_run() {
    let function = "apiVersion: a.example/v1\nkind: Run\nmetadata: {name: a, annotations: {config.kubernetes.io/function: 'exec: {path: ./a}'}}";
    for field in ["generators: [f.yaml]", "transformers: [f.yaml]"] {
        listing(field).file("up/f.yaml", function).flux().says(&[&["Error", "is a plugin"]]);
    }
    listing("helmCharts: [{name: mine}]").kustomize("up").says(&[&["Error", "Helm chart"]]);
    listing("helmCharts: [{name: tuppr, repo: 'oci://a.example'}]").kustomize("up").says(&[]).targets("v1.12.5");
}

#[test]
fn a_broken_app_elsewhere_does_not_matter() {
    let apps = [
        flux("web", "./web", ""),
        flux("gone", "./gone", ""),
        flux("crds", "./", "").replace("name: flux-system}\n  i", "name: far}\n  i"),
    ];
    let patches = "patches:\n- path: gone.yaml\n  target: {kind: Deployment}\n- patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}}'";
    let tree = listing(patches)
        .file("home/apps.yaml", apps.concat())
        .file("home/sub/kustomization.yaml", "resources: ['https://a.example/b']");
    let tree = tree
        .file("web/kustomization.yaml", "resources: [a.yaml, b.yaml]")
        .file("web/a.yaml", "a: [")
        .file("home/bad.yaml", flux("bad", "./web", "a: ["));
    tree.flux().says(&[]).targets("v1.12.5");
}

#[test]
fn a_missing_file_in_the_same_build_is_a_warning() {
    let tree = listing("").file("home/sub/kustomization.yaml", "resources: [a.yaml, b.yaml]");
    tree.flux().says(&[&["Warning", "`a.yaml` does not exist", "home/sub/kustomization.yaml:1:13"]]).targets("v1.12.5");
}

#[test]
fn what_is_broken_on_the_way_is_an_error() {
    Tree::home("v1.12.5", "a: [").flux().fails(&["not valid YAML", "home/up.yaml"]);
    Tree::home("v1.12.5", "").file("home/kustomization.yaml", "resources: [up.yaml").flux().fails(&["not valid YAML"]);
    Tree::home("v1.12.5", "")
        .file("up/values.yaml", "replicas: 2")
        .flux()
        .fails(&["no Kubernetes object", "up/values.yaml:1:1"]);
    Tree::home("v1.12.5", "components: [gone]").flux().fails(&["`gone` does not exist"]);
    Tree::home("v1.12.5", "components: [gone]\n  ignoreMissingComponents: true").flux().says(&[]).targets("v1.12.5");
    Tree::home("[", "").flux().fails(&["not valid YAML", "up/talos.yaml"]);
    Tree::home("v1.12.5", "").kustomize("up").fails(&["up has no kustomization.yaml"]);
    listing("bases: [gone.yaml]").flux().fails(&["`gone.yaml` does not exist"]);
    listing("pathces: []").kustomize("up").fails(&["no field `pathces`"]);
    listing("").file(".sourceignore", "talos.yaml").flux().fails(&["left out of Flux's source"]);
    listing("bases: [../b]")
        .file("b/kustomization.yaml", "resources: [../up]")
        .flux()
        .fails(&["makes a loop", "b/kustomization.yaml:1:13"]);
    listing("bases: [../b]").file("b/kustomization.yaml", "resources: ['github.com/a/b']").flux().fails(&["is remote"]);
}

#[test]
fn what_sounds_like_ours_is_an_error_if_no_upgrade_is_found() {
    let moved = flux("upgrades", "./moved", "");
    Tree::new()
        .file("home/a.yaml", &moved)
        .flux()
        .says(&[&["Error", "no upgrade was found, and `./moved` does not exist"]]);
    Tree::home("v1.12.5", "")
        .file("home/a.yaml", &moved)
        .flux()
        .targets("v1.12.5")
        .says(&[&["Warning", "the plan lacks that"]]);
}

#[test]
fn another_source_is_not_taken_for_this_repository() {
    let source = |name: &str, url: &str, branch: &str| {
        let spec = format!("spec: {{url: '{url}', ref: {{branch: {branch}}}}}");
        data("GitRepository", name, &spec).replace("v1", "source.toolkit.fluxcd.io/v1")
    };
    let tree = |other: String| {
        let kustomization = flux("up", "./up", "").replace("name: flux-system}\n  i", "name: other}\n  i");
        let sources = source("flux-system", "ssh://git@a.example/Me/home.git", "main") + &other;
        Tree::home("v1.12.5", "").file("home/up.yaml", kustomization).file("home/sources.yaml", sources).flux()
    };
    tree(source("other", "https://a.example/me/home", "main")).says(&[]).targets("v1.12.5");
    for other in [
        source("other", "https://a.example/you/home", "main"),
        source("other", "https://a.example/me/home", "next"),
        String::new(),
    ] {
        tree(other).says(&[&["Error", "GitRepository `other`", "home/up.yaml:7:"]]);
    }
    let set = "apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nmetadata: {name: s}\nspec:\n  inputs:\n    - path: ./up\n";
    Tree::home("v1.12.5", "").file("home/up.yaml", set).flux().fails(&["ResourceSet `s`"]);
}

#[test]
fn kustomizations_that_apply_each_other_are_each_built_once() {
    Tree::home("v1.12.5", "").file("up/back.yaml", flux("back", "./home", "")).flux().says(&[]).targets("v1.12.5");
}

#[test]
fn a_repository_past_a_limit_is_refused() {
    let chain = |length: usize, each: &str| {
        let end = Tree::new()
            .file(&format!("{length}/kustomization.yaml"), "resources: [a.yaml]")
            .file(&format!("{length}/a.yaml"), upgrade("v1.12.5"));
        let layer = |at: usize| format!("resources: [{}]", each.replace('@', &format!("../{}", at + 1)));
        (0..length).fold(end, |tree, at| tree.file(&format!("{at}/kustomization.yaml"), layer(at))).kustomize("0")
    };
    chain(32, "@").says(&[]).targets("v1.12.5");
    chain(33, "@").says(&[&["limit of 32 bases within each other"]]);
    chain(30, "@, @").says(&[&["limit of 10000 bases"]]);
    let aliases: String = (0..30).map(|at| format!("a{}: &a{} [*a{at}, *a{at}]\n", at + 1, at + 1)).collect();
    let tree = listing("patches: [{path: p.yaml, target: {kind: TalosUpgrade}}]");
    tree.file("up/p.yaml", format!("a0: &a0 x\n{aliases}")).flux().fails(&["aliases are over the limit"]);
    let many: String = (0..501).map(|number| flux(&format!("k{number}"), "./up", "")).collect();
    Tree::home("v1.12.5", "").file("home/up.yaml", many).flux().fails(&["limit of 500 Flux Kustomizations"]);
    Tree::home("v1.12.5", "").file("up/large.yaml", vec![b'#'; (16 << 20) + 1]).flux().fails(&["limit of 16 MiB"]);
}
