//! `talgate init`.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{Workspace, repository, run};

const WORKFLOW: &str = ".github/workflows/talgate.yaml";

#[test]
fn what_it_writes_passes_at_once() {
    let workspace = Workspace::new();
    let output = workspace.run(&["init", "clusters/home/"]);
    output.exits(0).says("Wrote clusters/home/policy.test.yaml");
    output.says("talgate snapshot clusters/home > clusters/home/facts.json");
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
    let step = workflow["jobs"]["plan"]["steps"].as_array().unwrap().last().unwrap();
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
