//! `talgate init`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{Workspace, repository, run};

const WORKFLOW: &str = ".github/workflows/talgate.yaml";

#[test]
fn what_it_writes_passes_at_once() {
    let workspace = Workspace::new();
    let output = workspace.run(&["init", "clusters/home/"]);
    output.exits(0).says("Wrote clusters/home/policy.test.yaml");
    output.says("talgate snapshot --cluster home --minimal > clusters/home/facts.json");
    workspace.run(&["check", ".", "--deny-warnings"]).exits(0);
    workspace.run(&["test", ".", "--require-coverage"]).exits(0);
    run(Command::new("actionlint").arg(workspace.path(WORKFLOW)), "").exits(0);
}

#[test]
fn the_workflow_gives_the_action_only_inputs_that_it_has() {
    let workspace = Workspace::new();
    workspace.run(&["init", "--repository=example/talgate"]).exits(0);
    let read = |path| serde_saphyr::from_str::<Value>(&fs::read_to_string(path).unwrap()).unwrap();
    let (workflow, action) = (read(workspace.path(WORKFLOW)), read(repository().join("action.yml")));
    let step = workflow["jobs"]["plan"]["steps"].as_array().unwrap().iter().find(|it| it["id"] == "talgate").unwrap();
    assert_eq!(step["uses"], concat!("example/talgate@v", env!("CARGO_PKG_VERSION")));
    for name in step["with"].as_object().unwrap().keys() {
        assert!(action["inputs"].get(name).is_some(), "{name}");
    }
}

#[test]
fn overwrites_nothing() {
    let workspace = Workspace::new().file("talgate/policy.yaml", "mine").file(WORKFLOW, "mine");
    workspace.run(&["init"]).exits(0).says("Kept talgate/policy.yaml");
    for path in ["talgate/policy.yaml", WORKFLOW] {
        assert_eq!(fs::read_to_string(workspace.path(path)).unwrap(), "mine");
    }
    assert!(!workspace.path("talgate/policy.test.yaml").exists());
}

#[test]
fn refuses_a_folder_that_a_workflow_could_not_name() {
    for folder in ["a b", "$(x)", "a\nb"] {
        Workspace::new().run(&["init", folder]).exits(2);
    }
}

fn upgrade() -> &'static str {
    "apiVersion: tuppr.home-operations.com/v1alpha1\nkind: TalosUpgrade\nmetadata: {name: talos}\nspec: {talos: {version: v1.12.6}}\n"
}

fn flux(name: &str, path: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}\n\
         spec: {{path: '{path}', interval: 1h, prune: true, sourceRef: {{kind: GitRepository, name: flux-system}}}}\n"
    )
}

fn files(workspace: &Workspace) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = WalkDir::new(workspace.path("")).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.is_file()).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// The clusters that it writes. A second run must change nothing.
#[track_caller]
fn clusters(workspace: &Workspace) -> Value {
    workspace.run(&["init"]).exits(0);
    let before = files(workspace);
    workspace.run(&["init"]).exits(0).says("Kept talgate.yaml");
    assert_eq!(files(workspace), before);
    let fleet: Value = serde_saphyr::from_str(&fs::read_to_string(workspace.path("talgate.yaml")).unwrap()).unwrap();
    fleet["spec"]["clusters"].clone()
}

#[test]
fn finds_each_flux_cluster_and_its_facts() {
    let instance =
        |path: &str| format!("kind: FluxInstance\nspec:\n  sync: {{url: 'https://a.example/home', path: {path}}}\n");
    let mut workspace = Workspace::new()
        .file("clusters/prod/flux-system/gotk-sync.yaml", flux("flux-system", "./clusters/prod"))
        .file("bootstrap/lab.yaml", instance("clusters/lab"))
        .file("bootstrap/nas.yaml", instance("clusters/nas"))
        .file("clusters/nas/apps.yaml", flux("web", "./web"))
        .file("web/a.yaml", "")
        .file("talos/prod/talconfig.yaml", "clusterName: home\ntalosVersion: ${TALOS}")
        .file("talos/other.env", "A=b")
        .file("versions.env", "TALOS=v1.12.6")
        .file("machines/topf.yaml", "clusterName: lab")
        .file("off/ks.yaml", flux("switched-off", "./off/upgrades"))
        .file("off/kustomization.yaml", "resources: []")
        .file("off/upgrades/talos.yaml", upgrade());
    for name in ["prod", "lab", "new"] {
        workspace = workspace.file(&format!("clusters/{name}/apps.yaml"), flux("apps", &format!("./apps/{name}")));
        workspace = workspace.file(&format!("apps/{name}/ks.yaml"), flux("upgrades", "./upgrades"));
    }
    let workspace = workspace.file("upgrades/talos.yaml", upgrade());
    workspace.run(&["init"]).exits(0).says("Left out the Flux path clusters/nas").says("snapshot --cluster new");
    let expected = json!([
        {"name": "lab", "flux": "clusters/lab", "facts": "machines/topf.yaml"},
        {"name": "new", "flux": "clusters/new", "facts": "talgate/new.facts.json"},
        {"name": "prod", "flux": "clusters/prod", "varFiles": ["versions.env"], "facts": "talos/prod/talconfig.yaml"},
    ]);
    assert_eq!(clusters(&workspace), expected);
    assert!(!workspace.path("talgate/policy.yaml").exists());
}

#[test]
fn finds_a_flux_cluster_that_has_no_upgrade_yet() {
    let workspace = Workspace::new()
        .file("flux/cluster/ks.yaml", flux("apps", "./apps"))
        .file("apps/ks.yaml", flux("web", "./web"));
    let workspace = workspace.file("web/a.yaml", "").file("talos/talconfig.yaml", "clusterName: home");
    workspace.run(&["init"]).says("no TalosUpgrade or KubernetesUpgrade yet");
    assert_eq!(
        clusters(&workspace),
        json!([{"name": "home", "flux": "flux/cluster", "facts": "talos/talconfig.yaml"}])
    );
}

#[test]
fn finds_overlays_and_plain_folders() {
    let overlay = "resources: [../../base]\npatches: [{path: patch.yaml}]";
    let mut workspace =
        Workspace::new().file("base/talos.yaml", upgrade()).file("base/kustomization.yaml", "resources: [talos.yaml]");
    for name in ["a b", "true"] {
        workspace = workspace
            .file(&format!("overlays/{name}/kustomization.yaml"), overlay)
            .file(&format!("overlays/{name}/patch.yaml"), upgrade());
    }
    let expected = json!([
        {"name": "a-b", "kustomize": "overlays/a b", "facts": "talgate/a-b.facts.json"},
        {"name": "true", "kustomize": "overlays/true", "facts": "talgate/true.facts.json"},
    ]);
    assert_eq!(clusters(&workspace), expected);

    let policy = upgrade().replace("tuppr.home-operations.com", "talgate.dev").replace("TalosUpgrade", "UpgradePolicy");
    let workspace = Workspace::new().file("apps/tuppr/manifests/talos.yaml", upgrade()).file("rules/p.yaml", policy);
    assert_eq!(
        clusters(&workspace),
        json!([{"name": "main", "paths": ["apps/tuppr/manifests", "rules"], "facts": "talgate/facts.json"}])
    );
}

#[test]
fn flux_builds_the_same_afterwards() {
    let workspace = Workspace::new().file("sync.yaml", flux("flux-system", "./")).file("talos.yaml", upgrade());
    let build = || {
        let arguments =
            "build kustomization flux-system --path=. --kustomization-file=sync.yaml --dry-run --kubeconfig=/dev/null";
        let mut flux = Command::new("flux");
        run(flux.current_dir(workspace.path("")).args(arguments.split(' ')), "")
            .exits(0)
            .says("TalosUpgrade")
            .stdout
            .clone()
    };
    let before = build();
    workspace.run(&["init", "policies"]).exits(0).says("Wrote policies/policy.test.yaml").says("main: flux .");
    assert_eq!(build(), before);
}

#[test]
fn the_plan_then_works_with_kustomize_or_kubectl_and_says_if_it_has_neither() {
    let talconfig = "clusterName: home\ntalosVersion: v1.12.6\nkubernetesVersion: v1.34.1\nnodes: [{hostname: a, controlPlane: true}]";
    let workspace = Workspace::new().file("flux/up.yaml", flux("up", "./up")).file("up/talos.yaml", upgrade());
    let workspace = workspace.file("talos/talconfig.yaml", talconfig);
    workspace.run(&["init"]).exits(0);
    let plan =
        |folder: &str| run(workspace.command().env("PATH", workspace.path(folder)).args(["plan", "-o", "json"]), "");
    plan("nothing").exits(2).says("neither kustomize nor kubectl is on PATH").says("brew install kustomize");
    for program in ["kustomize", "kubectl"] {
        let path = std::env::var_os("PATH").unwrap();
        let real = std::env::split_paths(&path).map(|it| it.join(program)).find(|it| it.exists()).expect(program);
        fs::create_dir(workspace.path(program)).unwrap();
        std::os::unix::fs::symlink(real, workspace.path(program).join(program)).unwrap();
        assert_eq!(plan(program).exits(0).json()["clusters"][0]["report"]["upgrades"][0]["target"], "v1.12.6");
    }
}
