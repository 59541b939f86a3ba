//! What a release is made with: the package, its scripts, and the downloads that they verify.

mod artifacts;
mod catalog;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use regex::Regex;
use walkdir::WalkDir;

use crate::support::{Output, Workspace, repository, run};

/// Runs a script in the workspace, with `$ROOT` as this repository and `commit` to commit everything.
fn sh(workspace: &Workspace, script: &str) -> Output {
    let commit =
        "commit() { git init -qb main && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm t; }";
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", &format!("{commit}\n{script}")]).current_dir(workspace.path(""));
    command.env_clear().env("PATH", env::var("PATH").unwrap()).env("ROOT", repository());
    run(command.env("HOME", workspace.path("")), "")
}

/// The sources, and the files that they include, from the repository's root.
fn compiled_files() -> BTreeSet<String> {
    let include = Regex::new(r#"include(?:_str|_bytes)?!\(\s*"([^"]+)"|#\[path = "([^"]+)""#).unwrap();
    let root = repository().canonicalize().unwrap();
    let walk = ["build.rs", "src", "proto"].into_iter().flat_map(|path| WalkDir::new(root.join(path)));
    let mut files = BTreeSet::new();
    for file in walk.map(|entry| entry.unwrap().into_path()) {
        if file.extension().is_some_and(|extension| extension == "rs" || extension == "proto") {
            let text = fs::read_to_string(&file).unwrap();
            let named = include.captures_iter(&text).map(|found| found.get(1).or(found.get(2)).unwrap().as_str());
            files.extend(named.map(|name| file.with_file_name(name).canonicalize().unwrap()));
            files.insert(file);
        }
    }
    files.iter().map(|file| file.strip_prefix(&root).unwrap().display().to_string()).collect()
}

#[test]
fn the_package_has_every_file_that_is_compiled() {
    let mut cargo = Command::new(env!("CARGO"));
    let output = run(cargo.args(["package", "--list", "--allow-dirty", "--frozen"]).current_dir(repository()), "");
    let packed: BTreeSet<_> = output.exits(0).stdout.lines().map(str::to_owned).collect();
    let compiled = compiled_files();
    assert!(compiled.contains("policies/builtin/rules.yaml") && compiled.contains("src/facts/catalog.json"));
    let missing = Vec::from_iter(compiled.difference(&packed));
    assert!(missing.is_empty(), "add these to `include` in Cargo.toml: {missing:?}");
    assert_eq!(Vec::from_iter(packed.iter().filter(|file| file.ends_with("Cargo.toml"))), ["Cargo.toml"]);
    assert!(packed.contains("Cargo.lock") && packed.contains("LICENSE"));
}

#[test]
fn the_image_is_built_from_every_file_that_is_compiled() {
    let ignore = fs::read_to_string(repository().join(".dockerignore")).unwrap();
    let kept: Vec<_> = ignore.lines().filter_map(|line| line.strip_prefix('!')).collect();
    // Only unit tests include pages of the manual.
    for file in compiled_files().iter().filter(|file| !file.starts_with("docs/")) {
        assert!(kept.iter().any(|kept| Path::new(file).starts_with(kept)), "add {file} to .dockerignore");
    }
}

#[test]
fn a_tool_is_installed_only_if_it_has_its_makers_checksum() {
    let curl = r#"#!/bin/bash
        case ${!#} in
            */kube-scheduler) echo program ;;
            */kube-scheduler.sha256) cat "$HOME/published" ;;
            *) exit 22 ;;
        esac >"${@: -2:1}""#;
    let workspace = Workspace::new().file("bin/curl", curl);
    sh(&workspace, r#"chmod +x bin/curl; cp -R "$ROOT/scripts" ."#).exits(0);
    let install = |published: &str| {
        sh(&workspace, &format!("{published} >published; PATH=$PWD/bin:/usr/bin:/bin scripts/tools kube-scheduler"))
    };
    let installed = workspace.path("target/tools/bin/kube-scheduler");
    for published in ["echo other | sha256sum | cut -c-64", "echo program | sha256sum | sed s/-/other/", "true"] {
        install(published).exits(1).says("The SHA-256 of kube-scheduler is");
        assert!(!installed.exists());
    }
    install("echo program | sha256sum | cut -c-64").exits(0);
    assert_eq!(fs::read_to_string(installed).unwrap(), "program\n");
}
