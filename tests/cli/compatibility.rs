//! Commands give the exit codes and the JSON that earlier releases gave, and stored policy tests pass.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{repository, run, talgate};

/// Sentences for people. They may be reworded.
const PROSE: [&str; 5] = ["message", "help", "reason", "notes", "text"];
/// A later release may have more to say. The last two are SARIF's findings and their rules.
const OPEN_LISTS: [&str; 4] = ["findings", "warnings", "results", "rules"];

fn fixtures() -> PathBuf {
    repository().join("tests/fixtures/v1alpha1")
}

/// The first value of `old` that `new` lacks, or has otherwise.
fn broken(old: &Value, new: &Value, path: &str) -> Option<String> {
    let name = path.rsplit('.').next().unwrap();
    let differs = || Some(format!("{path} was {old}, and is {new}"));
    match (old, new) {
        _ if PROSE.contains(&name) && !old.is_object() || path.ends_with(".driver.version") => {
            if std::mem::discriminant(old) == std::mem::discriminant(new) { None } else { differs() }
        }
        (Value::Object(fields), Value::Object(_)) => fields.iter().find_map(|(name, value)| {
            let path = format!("{path}.{name}");
            // Built-in rules move about in their file, and any rule in SARIF's list of those that have a finding.
            let moves = (old["file"] == "policies/builtin/rules.yaml" || name == "ruleIndex")
                && value.is_number()
                && new[name].is_number();
            match new.get(name) {
                None => Some(format!("{path} is gone")),
                Some(kept) => broken(value, kept, &path).filter(|_| !moves),
            }
        }),
        (Value::Array(items), Value::Array(now)) if OPEN_LISTS.contains(&name) => {
            let is_kept = |item: &&Value| now.iter().any(|kept| broken(item, kept, &format!("{path}[]")).is_none());
            items.iter().find(|item| !is_kept(item)).map(|item| format!("{path} had {item}, and is {new}"))
        }
        (Value::Array(items), Value::Array(now)) if items.len() == now.len() => {
            items.iter().zip(now).enumerate().find_map(|(i, (item, kept))| broken(item, kept, &format!("{path}[{i}]")))
        }
        _ if old == new => None,
        _ => differs(),
    }
}

fn fields(value: &Value, path: &str) -> Vec<String> {
    match value {
        // Its keys are expressions.
        _ if path.ends_with(".seen.values") => vec![path.to_owned()],
        Value::Object(map) => map.iter().flat_map(|(name, it)| fields(it, &format!("{path}.{name}"))).collect(),
        Value::Array(items) => items.iter().flat_map(|item| fields(item, path)).chain([path.to_owned()]).collect(),
        _ => vec![path.to_owned()],
    }
}

#[test]
fn outputs_keep_every_field_and_value() {
    let (mut recorded, mut printed, mut verdicts) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let files = fs::read_dir(fixtures().join("outputs")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|path| path.is_file()) {
        let case: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
        let arguments: Vec<String> = serde_json::from_value(case["arguments"].clone()).unwrap();
        let output = run(talgate(&fixtures()).args(&arguments), "");
        assert_eq!(output.code, case["exitCode"], "{}: {}", file.display(), output.stderr);
        let output = output.json();
        if let Some(what) = broken(&case["output"], &output, "") {
            panic!("{}: {what}", file.display());
        }
        recorded.extend(fields(&case["output"], &arguments[0]));
        printed.extend(fields(&output, &arguments[0]));
        verdicts.extend(output["verdict"].as_str().map(str::to_owned));
    }
    assert_eq!(verdicts.len(), 6);
    let new = Vec::from_iter(printed.difference(&recorded));
    assert!(
        new.is_empty(),
        "No fixture has {new:?}. Copy a file in tests/fixtures/v1alpha1/outputs to a new name, and put in it what its \
         command prints now."
    );
}

#[test]
fn only_additions_and_rewording_pass() {
    let old = json!({"end": null, "waves": [1, 2], "findings": [{"rule": "a", "message": "Old."}]});
    let with = |name: &str, value: Value| {
        let mut new = old.clone();
        new[name] = value;
        broken(&old, &new, "")
    };
    assert_eq!(with("more", json!(1)), None);
    assert_eq!(with("findings", json!([{"rule": "b"}, {"rule": "a", "message": "New.", "more": 1}])), None);
    assert!(with("findings", json!([{"rule": "b", "message": "Old."}])).is_some());
    assert!(with("findings", json!([{"rule": "a", "message": null}])).is_some());
    assert!(with("waves", json!([2, 1])).is_some() && with("waves", json!([1, 2, 3])).is_some());
    assert_eq!(broken(&json!({"end": null}), &json!({}), ""), Some(".end is gone".into()));
}

#[test]
fn policy_tests_pass() {
    run(talgate(&fixtures()).args(["test", "policy-tests"]), "")
        .exits(0)
        .says("ok    production: a minor waits for the weekend");
}
