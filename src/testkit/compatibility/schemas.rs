//! The fixtures use all of today's schemas, and the CRDs keep what was released.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{FIXTURES, assert_names, documents, files};
use crate::api::schema::KINDS;

/// A field, or one of the values that a field may have.
struct Part {
    /// Such as `UpgradeRun.spec.phase`, or `UpgradeRun.spec.phase=Failed`.
    path: String,
    /// Equal wherever one Rust type is used, so that a fixture need show it only once.
    identity: String,
    /// As a CRD has it. None for a value.
    kind: Option<String>,
    optional: bool,
    used: bool,
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Every part of `schema`, and whether one of `values` uses it.
fn parts(schema: &Value, values: &[&Value], path: &str) -> Vec<Part> {
    let mut found = Vec::new();
    let fields = || schema["properties"].as_object().into_iter().flatten();
    let siblings = Vec::from_iter(fields().map(|(name, _)| name));
    for (name, field) in fields() {
        let (path, values) = (format!("{path}.{name}"), Vec::from_iter(values.iter().filter_map(|it| it.get(name))));
        found.extend(parts(field, &values, &path));
        found.push(Part {
            path,
            identity: format!("{name} of {siblings:?}"),
            kind: Some(field["type"].as_str().unwrap_or("any").to_owned()),
            optional: !items(&schema["required"]).any(|required| required == name),
            used: !values.is_empty(),
        });
    }
    let alternatives = || items(&schema["anyOf"]).chain(items(&schema["oneOf"]));
    let choices = items(&schema["enum"]).chain(alternatives().map(|it| &it["const"])).filter_map(Value::as_str);
    let choices = Vec::from_iter(choices);
    found.extend(choices.iter().map(|choice| Part {
        path: format!("{path}={choice}"),
        identity: format!("{choice} of {choices:?}"),
        kind: None,
        optional: false,
        used: values.iter().any(|value| *value == choice),
    }));
    found.extend(alternatives().flat_map(|alternative| parts(alternative, values, path)));
    if let Some(item) = schema.get("items") {
        found.extend(parts(item, &Vec::from_iter(values.iter().copied().flat_map(items)), &format!("{path}[]")));
    }
    if let Some(entry) = schema.get("additionalProperties") {
        let entries = values.iter().filter_map(|value| value.as_object()).flat_map(|map| map.values());
        found.extend(parts(entry, &Vec::from_iter(entries), &format!("{path}.*")));
    }
    found
}

fn unused(parts: &[Part]) -> Vec<&str> {
    let mut shown: BTreeSet<_> = parts.iter().filter(|part| part.used).map(|part| &part.identity).collect();
    parts.iter().filter(|part| shown.insert(&part.identity)).map(|part| part.path.as_str()).collect()
}

fn schema_of(crd: &Value) -> &Value {
    &items(&crd["spec"]["versions"]).find(|it| it["name"] == "v1alpha1").unwrap()["schema"]["openAPIV3Schema"]
}

#[test]
fn every_field_and_value_is_in_a_fixture() {
    let folders = ["documents", "statuses", "snapshots", "policy-tests", "runs", "fleets"];
    let stored: Vec<_> = folders.into_iter().flat_map(files).flat_map(|file| documents(&file)).collect();
    let mut all = Vec::new();
    for kind in KINDS {
        let mut schema = kind.crd().map_or_else(|| kind.for_editors(), |crd| schema_of(&crd).clone());
        let fields = schema["properties"].as_object_mut().unwrap();
        if fields.contains_key("spec") {
            // The rest is Kubernetes' own.
            fields.retain(|name, field| ["spec", "status"].contains(&name.as_str()) && field.is_object());
        }
        all.extend(parts(&schema, &Vec::from_iter(stored.iter().filter(|it| it["kind"] == kind.name)), kind.name));
    }
    let unused = unused(&all).join("\n");
    assert!(
        unused.is_empty(),
        "No fixture uses these, so a later release could drop them unnoticed:\n{unused}\n\
         Copy a file of that kind under {FIXTURES} ({}) to a new name, and give them values that are not their \
         defaults. Edit no file that has been released. A new field must be optional, because older files lack it.\n",
        folders.join(", ")
    );
}

#[test]
fn a_field_or_value_that_no_fixture_uses_is_noticed() {
    let step = json!({"properties": {"node": {}, "phase": {"enum": ["A", "B"]}, "new": {}}});
    let schema = json!({"properties": {"steps": {"items": step}, "failed": {"additionalProperties": step}}});
    let stored = json!({"steps": [{"node": "w-1"}], "failed": {"w-2": {"phase": "A"}}});
    assert_eq!(unused(&parts(&schema, &[&stored], "")), [".failed.*.new", ".failed.*.phase=B"]);
}

#[test]
fn crd_fields_stay() {
    let mut names = Vec::new();
    for (kind, crd) in KINDS.iter().filter_map(|kind| Some((kind.name, kind.crd()?))) {
        names.push(format!("{kind} is {}", crd["metadata"]["name"].as_str().unwrap()));
        names.extend(parts(schema_of(&crd), &[], kind).into_iter().map(|part| {
            let optional = part.optional.then(|| "optional".to_owned());
            Vec::from_iter([Some(part.path), part.kind, optional].into_iter().flatten()).join(" ")
        }));
    }
    assert_names("crd", names);
}
