//! `scripts/refresh-catalog`, on small repositories with upstream's layout.

use std::fs;

use super::sh;
use crate::support::{Output, Workspace};

const TABLES: &str = "talos/pkg/machinery/compatibility";
const BEFORE: &str = r#"{
  "talos": {
    "1.8": {"latest": "v1.8.4", "min": "1.26", "max": "1.31"},
    "1.9": {"latest": "v1.9.2", "min": "1.27", "max": "1.31"},
    "1.10": {"latest": null, "min": "1.28", "max": "1.33"}
  },
  "kubernetes": {
    "1.31": "v1.31.14",
    "1.32": "v1.32.1"
  }
}
"#;
const AFTER: &str = r#"{
  "talos": {
    "1.8": {"latest": "v1.8.4", "min": "1.26", "max": "1.31"},
    "1.9": {"latest": "v1.9.10", "min": "1.27", "max": "1.32"},
    "1.10": {"latest": "v1.10.0", "min": "1.28", "max": "1.33"},
    "1.11": {"latest": null, "min": "1.29", "max": "1.34"}
  },
  "kubernetes": {
    "1.31": "v1.31.14",
    "1.32": "v1.32.11",
    "1.33": "v1.33.0"
  }
}
"#;

fn table(minor: u32) -> String {
    let version =
        |name: &str, minor: u32, patch: u32| format!("var {name} = semver.MustParse(\"1.{minor}.{patch}\")\n");
    format!("var MajorMinor = [2]uint64{{1, {minor}}}\nvar DeniedHostUpgradeVersions []semver.Version\n")
        + &version("MinimumHostUpgradeVersion", minor - 2, 0)
        + &version("MinimumKubernetesVersion", minor + 18, 0)
        + &version("MaximumKubernetesVersion", minor + 23, 99)
}

/// `edit` is run among Talos's tables before they are committed.
fn upstream(edit: &str) -> Workspace {
    let mut workspace =
        Workspace::new().file("catalog.json", BEFORE).file("kubernetes/README", "").file("talos/README", "");
    let mut check = String::new();
    for minor in 9..=11 {
        workspace = workspace.file(&format!("{TABLES}/talos1{minor}/talos1{minor}.go"), table(minor));
        check += &format!("newest = talos1{minor}.MaximumKubernetesVersion\n");
    }
    let workspace = workspace.file(&format!("{TABLES}/kubernetes_version.go"), check);
    let script = format!(
        "change() {{ sed -i.old \"$1\" talos110/talos110.go; }}; (cd {TABLES}; {edit})
         tags() {{ (cd $1; commit; shift; for tag; do git tag $tag; done) }}
         tags talos v0.14.3 v1.1.2 v1.9.9 v1.9.10 v1.10.0 v1.10.1-rc.0 v1.11.0-alpha.1 pkg/machinery/v1.10.7
         tags kubernetes v1.20.15 v1.31.2 v1.32.9 kubernetes-1.32.11 v0.32.12 v1.33.0 v1.34.0-rc.1"
    );
    sh(&workspace, &script).exits(0);
    workspace
}

fn refresh(workspace: &Workspace, more: &str) -> Output {
    let sources = "--catalog catalog.json --talos talos --kubernetes kubernetes";
    sh(workspace, &format!(r#""$ROOT/scripts/refresh-catalog" {sources} {more}"#))
}

fn catalog(workspace: &Workspace) -> String {
    fs::read_to_string(workspace.path("catalog.json")).unwrap()
}

#[test]
fn adds_and_raises_entries_and_drops_none() {
    let workspace = upstream("true");
    refresh(&workspace, "--check").exits(1).says(r#"kubernetes 1.32: "v1.32.1" -> "v1.32.11""#);
    assert_eq!(catalog(&workspace), BEFORE);
    refresh(&workspace, "--talos file://$PWD/talos --kubernetes file://$PWD/kubernetes")
        .exits(0)
        .says("talos 1.8: kept v1.8.4")
        .says("kubernetes 1.31: kept v1.31.14");
    assert_eq!(catalog(&workspace), AFTER);
    refresh(&workspace, "--check").exits(0).says("up to date");
}

#[test]
fn stops_at_what_it_does_not_understand() {
    for (edit, error) in [
        ("cd ..; mv compatibility moved", "HEAD:pkg/machinery/compatibility"),
        ("rm -r talos111", "kubernetes_version.go uses"),
        ("change s/MaximumKubernetes/NewestKubernetes/", "does not declare MaximumKubernetesVersion"),
        ("change s/1.28.0/1.28.3/", "whole Kubernetes minors"),
        ("change s/1.8.0/1.9.1/", "may refuse an upgrade"),
        ("change 's/ ..semver.Version/ = []semver.Version{bad}/'", "may refuse an upgrade"),
        ("change 's/1, 10/1, 12/'", "is about Talos 1.12"),
    ] {
        let workspace = upstream(edit);
        refresh(&workspace, "").exits(2).says(error);
        assert_eq!(catalog(&workspace), BEFORE);
    }
}

#[test]
fn stops_at_tags_that_do_not_fit() {
    let workspace = upstream("true");
    refresh(&workspace, "--kubernetes talos").exits(2).says("none of the catalog's Kubernetes minors");
    refresh(&workspace, "--kubernetes nowhere").exits(2).says("git ls-remote");
    sh(&workspace, "git -C talos tag v1.12.0").exits(0);
    refresh(&workspace, "").exits(2).says("has released v1.12.0");
    assert_eq!(catalog(&workspace), BEFORE);
}
