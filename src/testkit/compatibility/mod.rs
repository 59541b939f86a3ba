//! What the tests of docs/reference/compatibility.md's promises share: the fixtures, and the list of released names.
//!
//! A test that needs a module's private parts is in that module, in a file of this name.

mod formats;
mod schemas;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use walkdir::WalkDir;

use crate::api::Run;

const FIXTURES: &str = "tests/fixtures/v1alpha1";

/// The fixtures at or under `path`, of which there must be some.
pub fn files(path: &str) -> Vec<PathBuf> {
    let walk = WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(FIXTURES).join(path)).sort_by_file_name();
    let files: Vec<_> = walk.into_iter().map(|entry| entry.unwrap().into_path()).filter(|it| it.is_file()).collect();
    assert!(!files.is_empty(), "{FIXTURES}/{path} has no fixture");
    files
}

pub fn documents(file: &Path) -> Vec<Value> {
    let text = fs::read_to_string(file).unwrap();
    serde_saphyr::from_multiple(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// The journals at or under `path`, each with its file's name.
pub fn runs(path: &str) -> Vec<(String, Run)> {
    let read = |file: &PathBuf| {
        let run = Run::deserialize(&documents(file)[0]["spec"]);
        let name = file.file_stem().unwrap().display().to_string();
        (name, run.unwrap_or_else(|error| panic!("{}: {error}", file.display())))
    };
    files(path).iter().map(read).collect()
}

/// Fails unless `present` are the names of this sort that the fixtures list.
#[track_caller]
pub fn assert_names(sort: &str, present: impl IntoIterator<Item = String>) {
    let present: BTreeSet<_> = present.into_iter().map(|name| format!("{sort} {name}")).collect();
    let lists: Vec<_> = files("names").iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let lines = lists.iter().flat_map(|list| list.lines());
    let listed: BTreeSet<_> = lines.filter(|line| line.split(' ').next() == Some(sort)).map(str::to_owned).collect();
    let only_in = |one: &BTreeSet<String>, other| Vec::from_iter(one.difference(other).cloned()).join("\n");

    // What was required may become optional.
    let required = present.iter().filter_map(|name| name.strip_suffix(" optional")).map(str::to_owned);
    let kept = required.chain(present.iter().cloned()).collect();
    let gone = only_in(&listed, &kept);
    assert!(gone.is_empty(), "Users rely on these, which are gone or have changed. Bring them back:\n{gone}\n");
    let new = only_in(&present, &listed);
    assert!(
        new.is_empty(),
        "These are new, and can never change once released. If they are right, add these lines to \
         {FIXTURES}/names/<the next release's version>.txt:\n{new}\n"
    );
}

#[test]
fn rule_ids_stay() {
    let mut inputs = crate::load::Inputs { paths: files("documents/upgrades.yaml"), ..Default::default() };
    inputs.paths.extend(files("documents/policies.yaml"));
    let program = crate::policy::compile(&crate::load::load_documents(&inputs).0).0.unwrap();
    let mut ids: Vec<_> = program.clauses.iter().map(|clause| clause.id.clone()).collect();
    let waivable = program.clauses.iter().filter(|clause| clause.waivable);
    ids.extend(waivable.map(|clause| format!("{} can be waived", clause.id)));
    assert_names("rule", ids);
}

#[test]
fn chart_values_stay() {
    fn paths(schema: &Value) -> Vec<String> {
        let fields = schema["properties"].as_object().into_iter().flatten();
        let below = |(name, field): (&String, &Value)| {
            let inner = paths(field.get("items").unwrap_or(field)).into_iter().map(|path| format!("{name}.{path}"));
            inner.chain([name.clone()]).collect::<Vec<_>>()
        };
        fields.flat_map(below).collect()
    }
    let schema = Path::new(env!("CARGO_MANIFEST_DIR")).join("charts/talgate/values.schema.json");
    assert_names("value", paths(&documents(&schema)[0]));
}
