//! The Renovate preset, under Renovate itself. It reads releases from a file, and ends if it tries to reach a host.

use std::collections::BTreeSet;
use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{Output, Workspace, repository, run};

const PRESET: &str = "renovate/talgate.json";

fn offline(workspace: &Workspace, script: &str) -> Output {
    let guard = repository().join("scripts/npm/renovate/offline.cjs");
    let mut command = Command::new("bash");
    command.args(["-euc", script]).current_dir(workspace.path("")).env_clear().env("PATH", env::var("PATH").unwrap());
    command.env("NODE_OPTIONS", format!("--require {guard:?}")).env("RENOVATE_X_IGNORE_RE2", "true");
    run(command.env("HOME", workspace.path("")).env("TMPDIR", workspace.path("")).env("ROOT", repository()), "")
}

#[test]
fn the_validator_accepts_the_preset() {
    let validator =
        r#"node "$(dirname "$(realpath "$(command -v renovate)")")/config-validator.js" --strict --no-global"#;
    let workspace = Workspace::new();
    offline(&workspace, &format!(r#"{validator} "$ROOT/{PRESET}""#)).exits(0).says("validated successfully");
    offline(&workspace, r#"node -e 'fetch("http://localhost:65535")'"#).exits(97);
}

#[test]
fn targets_and_their_twins_move_in_one_pull_request() {
    let mut config: Value = serde_json::from_slice(&fs::read(repository().join(PRESET)).unwrap()).unwrap();
    config["enabledManagers"] = json!(["custom.regex"]);
    config["customDatasources"] =
        json!({"file": {"defaultRegistryUrlTemplate": "file://releases.txt", "format": "plain"}});
    config["packageRules"]
        .as_array_mut()
        .unwrap()
        .push(json!({"matchPackageNames": ["*"], "overrideDatasource": "custom.file"}));
    let unusual = "kind: TalosUpgrade\nspec: {talos: {version: '${V}'}, x: {version: 9.9.9}}\n---\nkind: Other\nspec:\n  talos:\n    version: v1.0.0\n\
        ---\r\nkind: KubernetesUpgrade\r\nspec:\r\n  kubernetes:\r\n    # version: v1.1.1\r\n    imageRepository: a\r\n    version: \"v1.34.1\"\r\n";
    let workspace = Workspace::new()
        .file("r/renovate.json", config.to_string())
        .file("r/releases.txt", "v1.12.2\nv1.12.6\nv1.34.1\nv1.34.3\nv1.34.3-fat\n")
        .file("r/unusual.yaml", unusual)
        .file("r/topf.yaml", "talosVersion: 1.12.2\nnodes:\n  - host: a\n    talosVersion: 1.11.6\n");
    let renovate = "renovate --platform=local --dry-run=lookup --github-token-warn=false --report-type=file --report-path=../report.json";
    offline(
        &workspace,
        &format!(r#"cd r; cp -R "$ROOT"/examples/{{repository/{{kubernetes,talos}},home-lab}} .; {renovate}"#),
    )
    .exits(0);

    let report: Value = serde_json::from_slice(&fs::read(workspace.path("report.json")).unwrap()).unwrap();
    let mut found = BTreeSet::new();
    for file in report["repositories"]["local"]["packageFiles"]["regex"].as_array().unwrap() {
        for dependency in file["deps"].as_array().unwrap() {
            let updates = dependency["updates"].as_array().unwrap();
            let patch = updates.iter().find(|update| update["updateType"] == "patch").unwrap_or(&Value::Null);
            let parts = [
                &file["packageFile"],
                &dependency["depName"],
                &dependency["currentValue"],
                &patch["newValue"],
                &patch["branchName"],
            ];
            found.insert(parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
        }
    }
    let branch = "renovate/patch-talos-and-kubernetes";
    let (talos, kubelet) = (
        format!("siderolabs/talos 1.12.2 1.12.6 {branch}"),
        format!("ghcr.io/siderolabs/kubelet 1.34.1 1.34.3 {branch}"),
    );
    let expected = [
        "home-lab/upgrades.yaml ghcr.io/siderolabs/kubelet 1.35.2".to_owned(),
        "home-lab/upgrades.yaml siderolabs/talos 1.12.6".to_owned(),
        format!("kubernetes/upgrades/targets.yaml {kubelet}"),
        format!("kubernetes/upgrades/targets.yaml {talos}"),
        format!("talos/talenv.yaml {kubelet}"),
        format!("talos/talenv.yaml {talos}"),
        format!("topf.yaml {talos}"),
        format!("unusual.yaml {kubelet}"),
    ];
    assert_eq!(Vec::from_iter(found), expected);
}
