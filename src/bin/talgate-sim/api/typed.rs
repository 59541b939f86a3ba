//! The `proto_spec` of the resources that talosctl decodes into Go types, made from what their YAML says.

use prost::Message;
use serde_json::Value;

use crate::proto::talosctl::{self as wire, json::Kind};

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn object(value: &Value) -> wire::Object {
    let fields = value.as_object().into_iter().flatten();
    wire::Object { fields: fields.map(|(name, value)| (name.clone(), json(value))).collect() }
}

fn json(value: &Value) -> wire::Json {
    let kind = match value {
        Value::Null => Kind::Null(0),
        Value::Bool(truth) => Kind::Truth(*truth),
        Value::Number(number) => Kind::Number(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::Text(text.clone()),
        Value::Array(values) => Kind::List(wire::json::List { values: values.iter().map(json).collect() }),
        Value::Object(_) => Kind::Object(object(value)),
    };
    wire::Json { kind: Some(kind) }
}

pub fn definition(spec: &Value) -> Vec<u8> {
    let column = |it: &Value| wire::PrintColumn { name: text(&it["name"]), json_path: text(&it["jsonPath"]) };
    let definition = wire::ResourceDefinitionSpec {
        resource_type: text(&spec["type"]),
        display_type: text(&spec["displayType"]),
        default_namespace: text(&spec["defaultNamespace"]),
        aliases: items(&spec["aliases"]).map(text).collect(),
        all_aliases: items(&spec["allAliases"]).map(text).collect(),
        print_columns: items(&spec["printColumns"]).map(column).collect(),
        sensitive: spec["sensitivity"] == "sensitive",
    };
    definition.encode_to_vec()
}

pub fn machine_config(spec: &Value) -> Vec<u8> {
    crate::proto::cosi::resource::MachineConfigSpec { yaml_marshalled: text(spec).into() }.encode_to_vec()
}

pub fn service(spec: &Value) -> Vec<u8> {
    wire::ServiceSpec { running: spec["running"] == true, healthy: spec["healthy"] == true }.encode_to_vec()
}

pub fn kubelet(spec: &Value) -> Vec<u8> {
    wire::KubeletSpec { image: text(&spec["image"]), args: items(&spec["args"]).map(text).collect() }.encode_to_vec()
}

pub fn api_server(spec: &Value) -> Vec<u8> {
    wire::ApiServerSpec { image: text(&spec["image"]) }.encode_to_vec()
}

pub fn follower(spec: &Value) -> Vec<u8> {
    wire::FollowerSpec { enabled: spec["enabled"] == true, image: text(&spec["image"]) }.encode_to_vec()
}

pub fn static_pod(spec: &Value) -> Vec<u8> {
    wire::Wrapped { object: Some(object(spec)) }.encode_to_vec()
}

pub fn manifest(spec: &Value) -> Vec<u8> {
    let items = items(spec).map(|item| wire::Wrapped { object: Some(object(item)) });
    wire::ManifestSpec { items: items.collect() }.encode_to_vec()
}
