//! JSON Schemas and CustomResourceDefinitions, generated from the types.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    API_VERSION, ClusterFacts, FleetSpec, GROUP, KubernetesUpgradeSpec, PolicyTestSpec, ReleaseCatalogSpec, Run,
    Status, StringMap, TalosUpgradeSpec, UpgradePolicySpec,
};

pub struct Kind {
    pub name: &'static str,
    /// The schema of a whole document.
    schema: fn() -> Value,
    /// None for a kind that lives only in files.
    stored: Option<Storage>,
}

/// How the cluster stores a kind.
struct Storage {
    plural: &'static str,
    /// The schema of `status`, such as `of::<Status>`. It turns on the status subresource.
    status: Option<fn() -> Value>,
    /// What `kubectl get` shows between the name and the age: heading, type and JSONPath.
    columns: &'static [PrinterColumn],
}

type PrinterColumn = (&'static str, &'static str, &'static str);

const READY: PrinterColumn = ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#);
const REASON: PrinterColumn = ("Reason", "string", r#".status.conditions[?(@.type=="Ready")].reason"#);
const NODES: PrinterColumn = ("Nodes", "string", ".status.progress.nodes");
const MESSAGE: PrinterColumn = ("Message", "string", r#".status.conditions[?(@.type=="Ready")].message"#);

fn status() -> Value {
    of::<Status>()
}

/// Policies and catalogs have no steps.
fn status_with(others: &[&str]) -> Value {
    let mut schema = status();
    if let Some(fields) = schema["properties"].as_object_mut() {
        fields.retain(|name, _| ["observedGeneration", "conditions"].iter().chain(others).any(|kept| kept == name));
    }
    schema
}

/// After a change here or to the types, run `talgate schema --crds --dir crds`.
pub const KINDS: &[Kind] = &[
    Kind {
        name: "TalosUpgrade",
        schema: of::<Manifest<TalosUpgradeSpec>>,
        stored: Some(Storage {
            plural: "talosupgrades",
            status: Some(status),
            columns: &[("Target", "string", ".spec.talos.version"), READY, REASON, NODES, MESSAGE],
        }),
    },
    Kind {
        name: "KubernetesUpgrade",
        schema: of::<Manifest<KubernetesUpgradeSpec>>,
        stored: Some(Storage {
            plural: "kubernetesupgrades",
            status: Some(status),
            columns: &[("Target", "string", ".spec.kubernetes.version"), READY, REASON, NODES, MESSAGE],
        }),
    },
    Kind {
        name: "UpgradePolicy",
        schema: of::<Manifest<UpgradePolicySpec>>,
        stored: Some(Storage {
            plural: "upgradepolicies",
            status: Some(|| status_with(&["warnings"])),
            columns: &[("Mode", "string", ".spec.mode"), READY, REASON, MESSAGE],
        }),
    },
    Kind {
        name: "ReleaseCatalog",
        schema: of::<Manifest<ReleaseCatalogSpec>>,
        stored: Some(Storage {
            plural: "releasecatalogs",
            status: Some(|| status_with(&[])),
            columns: &[READY, REASON, MESSAGE],
        }),
    },
    Kind {
        name: "UpgradeRun",
        schema: of::<Manifest<Run>>,
        stored: Some(Storage {
            plural: "upgraderuns",
            status: None,
            columns: &[
                ("Phase", "string", ".spec.phase"),
                ("Done", "integer", ".spec.done"),
                ("Plan", "string", ".spec.plan"),
                ("Ended", "date", ".spec.endedAt"),
            ],
        }),
    },
    Kind { name: "ClusterFacts", schema: of::<ClusterFacts>, stored: None },
    Kind { name: "PolicyTest", schema: of::<Manifest<PolicyTestSpec>>, stored: None },
    Kind { name: "Fleet", schema: of::<Manifest<FleetSpec>>, stored: None },
];

/// A document as it is written in a file, or as kubectl prints it.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, transform = add_type_and_status)]
pub struct Manifest<Spec> {
    pub metadata: Metadata,
    pub spec: Spec,
}

/// The document's name and annotations. What the API server adds is accepted and not read.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, transform = add_unread_metadata)]
pub struct Metadata {
    /// Unique among the documents of this kind.
    pub name: String,
    /// Such as talgate.dev/approved.
    #[serde(default)]
    pub annotations: StringMap,
}

fn add_type_and_status(schema: &mut schemars::Schema) {
    allow(schema, &["apiVersion", "kind", "status"]);
}

fn add_unread_metadata(schema: &mut schemars::Schema) {
    allow(schema, &["namespace", "labels", "generateName", "finalizers", "ownerReferences", "managedFields"]);
    allow(schema, &["uid", "resourceVersion", "generation", "selfLink", "creationTimestamp"]);
    allow(schema, &["deletionTimestamp", "deletionGracePeriodSeconds"]);
}

fn allow(schema: &mut schemars::Schema, names: &[&str]) {
    if let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        fields.extend(names.iter().map(|&name| (name.to_owned(), Value::Bool(true))));
    }
}

/// A type's schema, with no references in it.
pub fn of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    // They rewrite keywords that these types do not lead to, and every plan makes some schemas.
    settings.transforms.clear();
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// One schema for a file of any of the kinds.
pub fn for_any_kind() -> Value {
    let case = |kind: &Kind| {
        let mut schema = kind.for_editors();
        schema.as_object_mut().map(|schema| schema.remove("$schema"));
        json!({"if": {"properties": {"kind": {"const": kind.name}}, "required": ["kind"]}, "then": schema})
    };
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "talgate documents",
        "type": "object",
        "properties": {"kind": {"enum": KINDS.iter().map(|kind| kind.name).collect::<Vec<_>>()}},
        "required": ["kind"],
        "allOf": KINDS.iter().map(case).collect::<Vec<_>>(),
    })
}

impl Kind {
    pub fn for_editors(&self) -> Value {
        let mut schema = (self.schema)();
        schema["title"] = self.name.into();
        schema["properties"]["apiVersion"] = json!({"const": API_VERSION});
        schema["properties"]["kind"] = json!({"const": self.name});
        if let Some(description) = schema["properties"].get("spec").map(|spec| spec["description"].clone()) {
            schema["description"] = description;
            schema["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
        }
        schema
    }

    /// The CustomResourceDefinition, for a kind that the cluster stores.
    pub fn crd(&self) -> Option<Value> {
        let Storage { plural, status, columns } = self.stored.as_ref()?;
        let spec = structural(&(self.schema)()["properties"]["spec"]);
        let columns = columns.iter().chain(&[("Age", "date", ".metadata.creationTimestamp")]);
        let columns: Vec<_> =
            columns.map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path})).collect();
        let mut version = json!({
            "name": "v1alpha1",
            "served": true,
            "storage": true,
            "additionalPrinterColumns": columns,
            "schema": {"openAPIV3Schema": {
                "type": "object",
                "description": spec["description"],
                "properties": {"spec": spec},
                "required": ["spec"],
            }},
        });
        if let Some(status) = status {
            version["subresources"] = json!({"status": {}});
            version["schema"]["openAPIV3Schema"]["properties"]["status"] = structural(&status());
            // Flux and Argo CD take an object with no status for a healthy one.
            version["schema"]["openAPIV3Schema"]["properties"]["status"]["default"] = json!({"observedGeneration": -1});
        }
        Some(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{GROUP}")},
            "spec": {
                "group": GROUP,
                "scope": "Cluster",
                "names": {
                    "kind": self.name,
                    "listKind": format!("{}List", self.name),
                    "plural": plural,
                    "singular": self.name.to_lowercase(),
                    "categories": ["talgate"],
                },
                "versions": [version],
            },
        }))
    }
}

/// The part of a schema that Kubernetes takes: one type for each value, no null, and no alternatives.
fn structural(schema: &Value) -> Value {
    let mut result = Map::new();
    let not_null = |value: &&Value| !value.is_null() && *value != "null" && value["type"] != "null";
    let alternatives = schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array);
    let alternatives: Vec<_> = alternatives.into_iter().flatten().filter(not_null).collect();
    match alternatives.as_slice() {
        [] => {}
        [only] => result.extend(structural(only).as_object().cloned().unwrap_or_default()),
        all if all.iter().all(|it| it["const"].is_string()) => {
            result.insert("type".into(), "string".into());
            result.insert("enum".into(), all.iter().map(|it| it["const"].clone()).collect());
        }
        [count, text] if count["type"] == "integer" && text["type"] == "string" => {
            result.insert("x-kubernetes-int-or-string".into(), true.into());
        }
        _ => drop(result.insert("x-kubernetes-preserve-unknown-fields".into(), true.into())),
    }
    for (key, value) in schema.as_object().into_iter().flatten() {
        let kept = match (key.as_str(), value) {
            ("type", Value::Array(kinds)) => kinds.iter().find(not_null).cloned().unwrap_or_default(),
            ("enum", Value::Array(choices)) => choices.iter().filter(not_null).cloned().collect(),
            ("properties", Value::Object(fields)) => {
                fields.iter().map(|(name, field)| (name.clone(), structural(field))).collect()
            }
            ("items", _) | ("additionalProperties", Value::Object(_)) => structural(value),
            ("format", _) if value == "uint32" => "int32".into(),
            ("format", _) if value == "int64" || value == "date-time" => value.clone(),
            ("type" | "description" | "required" | "minimum" | "maximum" | "maxItems" | "maxLength", _) => {
                value.clone()
            }
            _ => continue,
        };
        result.insert(key.clone(), kept);
    }
    if schema["additionalProperties"] == true || result.keys().all(|key| key == "description") {
        result.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    result.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_schema_has_a_keyword_that_draft_7_reads_otherwise() {
        let all = [super::for_any_kind(), super::status()].map(|schema| schema.to_string()).concat();
        for keyword in ["\"prefixItems\"", "\"unevaluatedProperties\"", "\"$ref\""] {
            assert!(!all.contains(keyword), "{keyword}");
        }
    }
}
