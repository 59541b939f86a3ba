//! Each stored format opens whole: what is written back has every value that was read.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{documents, files};
use crate::api::{Document, Documents, Run, Status};
use crate::load::{Inputs, load_documents, load_facts};
use crate::policy;

/// Fields that are not written while they have their default.
const DEFAULTS: [(&str, &str); 7] = [
    ("call", "NotMade"),
    ("goal", "Version"),
    ("matchType", "="),
    ("mode", "Enforce"),
    ("otherwise", "Deny"),
    ("rebootMode", "default"),
    ("role", "Worker"),
];

/// The paths of the values that `read` lacks, or has otherwise.
fn lost(stored: &Value, read: &Value, path: &str) -> Vec<String> {
    let is_default = |name: &str, value: &Value| value.as_str().is_some_and(|it| DEFAULTS.contains(&(name, it)));
    match stored {
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, value)| !(is_default(name, value) && read.get(name).is_none()))
            .flat_map(|(name, value)| lost(value, &read[name], &format!("{path}.{name}")))
            .collect(),
        Value::Array(items) if read.as_array().is_some_and(|read| read.len() == items.len()) => {
            items.iter().enumerate().flat_map(|(i, item)| lost(item, &read[i], &format!("{path}[{i}]"))).collect()
        }
        _ if stored == read => Vec::new(),
        _ => vec![path.to_owned()],
    }
}

#[track_caller]
fn assert_whole(file: &Path, stored: &Value, read: &impl Serialize) {
    let lost = lost(stored, &json!(read), "");
    assert!(lost.is_empty(), "{} has lost {}", file.display(), lost.join(", "));
}

fn written_back(loaded: &Documents, stored: &Value) -> Value {
    fn find<Spec: Serialize>(all: &[Document<Spec>], name: &Value) -> Value {
        let Document { name, annotations, spec, .. } = all.iter().find(|it| *name == it.name).expect("it is loaded");
        json!({"metadata": {"name": name, "annotations": annotations}, "spec": spec})
    }
    let name = &stored["metadata"]["name"];
    match stored["kind"].as_str().unwrap() {
        "TalosUpgrade" => find(&loaded.talos_upgrades, name),
        "KubernetesUpgrade" => find(&loaded.kubernetes_upgrades, name),
        "UpgradePolicy" => find(&loaded.policies, name),
        _ => find(&loaded.catalogs, name),
    }
}

#[test]
fn documents_open_whole_and_compile() {
    for file in [files("documents"), files("statuses")].concat() {
        let (loaded, mut diagnostics) = load_documents(&Inputs { paths: vec![file.clone()], ..Inputs::default() });
        diagnostics.extend(policy::compile(&loaded).1);
        assert!(!diagnostics.iter().any(|it| it.is_error()), "{}: {diagnostics:?}", file.display());
        for stored in documents(&file) {
            let content = json!({"metadata": stored["metadata"], "spec": stored["spec"]});
            assert_whole(&file, &content, &written_back(&loaded, &stored));
        }
    }
}

#[test]
fn statuses_open_whole() {
    for file in files("statuses") {
        for stored in documents(&file) {
            assert_whole(&file, &stored["status"], &Status::deserialize(&stored["status"]).unwrap());
        }
    }
}

#[test]
fn snapshots_open_whole() {
    for file in files("snapshots") {
        assert_whole(&file, &documents(&file)[0], &load_facts(&file, &Default::default()).unwrap().facts);
    }
}

#[test]
fn journals_open_whole() {
    for file in ["runs", "recorded-runs"].into_iter().flat_map(files) {
        let stored = &documents(&file)[0]["spec"];
        assert_whole(&file, stored, &Run::deserialize(stored).unwrap());
    }
}

#[test]
fn a_dropped_or_altered_value_is_noticed() {
    let stored = json!({"a": [{"b": 1}, {"b": 2}], "c": [1], "d": false, "mode": "Enforce", "role": "Worker"});
    let read = json!({"a": [{"b": 1, "new": 1}, {"b": 3}], "c": [], "role": "ControlPlane"});
    assert_eq!(lost(&stored, &read, ""), [".a[1].b", ".c", ".d", ".role"]);
}
