//! Facts files: a `ClusterFacts`, what `kubectl get nodes` prints, or the source of the machine configs.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashSet, HashSetExt};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::convert::{ANY, Converter};
use super::files::{MAX_FACTS_SIZE, read_text};
use super::machine_config::{self, MachineConfig};
use super::tree::{self, Tree};
use super::{Root, Variables, at, json};
use crate::api::kubernetes::{drop_volatile, facts_from_nodes};
use crate::api::time::{Time, has_plain_year};
use crate::api::{API_VERSION, ClusterFacts, Declared, Diagnostic, SourceFile, schema};

const MAX_JSON_VALUES: usize = 20_000_000;
const FORMATS: &str = "--facts takes the output of `talgate snapshot` or of `kubectl get nodes -o json` (or -o yaml), \
    a talconfig.yaml or a topf.yaml";

#[derive(Default)]
pub struct FactsFile {
    pub name: String,
    pub facts: ClusterFacts,
    /// For a `talconfig.yaml` or `topf.yaml`.
    pub declared: Option<Declared>,
    /// What could not be read from it.
    pub notes: Vec<String>,
}

/// `variables` are for a `talconfig.yaml`.
pub fn load_facts(path: &Path, variables: &Variables) -> Result<FactsFile, Vec<Diagnostic>> {
    let file = read_text(path, MAX_FACTS_SIZE).map_err(|error| vec![error])?;
    of_any_format(&Root::around(path), &file, variables)
}

pub fn load_facts_in(root: &Root, name: &Path, variables: &Variables) -> Result<FactsFile, Vec<Diagnostic>> {
    of_any_format(root, &root.read(name, MAX_FACTS_SIZE).map_err(|error| vec![error])?, variables)
}

pub(super) fn of_any_format(
    root: &Root,
    file: &Arc<SourceFile>,
    variables: &Variables,
) -> Result<FactsFile, Vec<Diagnostic>> {
    let name = file.name.clone();
    let errors = match parse_facts(file) {
        Ok(facts) => return Ok(FactsFile { name, facts, ..FactsFile::default() }),
        Err(errors) if !file.text.contains("clusterName") => return Err(errors),
        Err(errors) => errors,
    };
    match tree::parse(file) {
        (documents, None) if documents.first().is_some_and(machine_config::is_machine_config) => {
            let MachineConfig { facts, declared, notes } = machine_config::read(root, file, &documents[0], variables)?;
            Ok(FactsFile { name, facts, declared: Some(declared), notes })
        }
        _ => Err(errors),
    }
}

pub(super) fn parse_facts(file: &Arc<SourceFile>) -> Result<ClusterFacts, Vec<Diagnostic>> {
    if !file.text.trim_start().starts_with('{') {
        return with_positions(file);
    }
    let refuse = |message: String, offset| Diagnostic::error(message).at(at(file, &(offset..offset)));
    let past = |most| json::value_after(&file.text, most);
    if let Some(offset) = past(MAX_JSON_VALUES) {
        let message = format!("this file has more than the limit of {MAX_JSON_VALUES} values");
        return Err(vec![refuse(message, offset).help("`talgate snapshot` writes only what a plan reads")]);
    }
    let fault = match from_json(&file.text) {
        Ok(facts) => match problems(&facts).into_iter().next() {
            None => return Ok(facts),
            Some((_, problem)) => problem,
        },
        Err(error) => error.to_string(),
    };
    // The reader that knows positions would only say that the file is too large for it.
    if past(tree::MAX_VALUES).is_some() { Err(vec![refuse(fault, 0).help(FORMATS)]) } else { with_positions(file) }
}

#[derive(Debug, thiserror::Error)]
enum JsonFactsError {
    #[error(transparent)]
    Malformed(#[from] serde_json::Error),
    #[error("this is not a whole list of Nodes")]
    NotAllNodes,
}

/// The fast path, for JSON with no mistake in it.
fn from_json(text: &str) -> Result<ClusterFacts, JsonFactsError> {
    #[derive(Deserialize)]
    struct List {
        kind: String,
        #[serde(default)]
        metadata: Value,
        items: Vec<Item>,
    }
    /// Slimmed as it is read, so that the whole dump is never held as values.
    struct Item(Value);
    impl<'de> Deserialize<'de> for Item {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            let mut object = Value::deserialize(deserializer)?;
            drop_volatile(&mut object);
            Ok(Self(object))
        }
    }
    serde_json::from_str(text).or_else(|as_facts| {
        let List { kind, metadata, items } = serde_json::from_str(text).map_err(|as_list| {
            // serde_json tells an unknown field only by its message.
            if as_facts.to_string().starts_with("unknown field `items`") { as_list } else { as_facts }
        })?;
        let whole = metadata["continue"].as_str().is_none_or(str::is_empty);
        let sound = whole && is_list(&kind) && items.iter().all(|Item(object)| is_node(object, kind == "NodeList"));
        let facts = sound.then(|| facts_from_nodes(items.into_iter().map(|Item(object)| object)));
        facts.ok_or(JsonFactsError::NotAllNodes)
    })
}

fn is_list(kind: &str) -> bool {
    matches!(kind, "List" | "NodeList")
}

/// The items of a `NodeList` do not repeat their kind.
fn is_node(object: &Value, in_node_list: bool) -> bool {
    let kind_fits = object["kind"] == "Node" || in_node_list && object["kind"].is_null();
    kind_fits && object["metadata"]["name"].is_string()
}

fn with_positions(file: &Arc<SourceFile>) -> Result<ClusterFacts, Vec<Diagnostic>> {
    let (documents, fault) = tree::parse(file);
    if let Some(fault) = fault {
        return Err(vec![fault]);
    }
    let refuse = |message: &str, bytes| vec![Diagnostic::error(message).at(at(file, bytes)).help(FORMATS)];
    let mut errors = Vec::new();
    let Some(first) = documents.first() else { return Err(refuse("this file holds no facts", &(0..0))) };
    let (facts, nodes) = match (first.text_at(&["kind"]), documents.get(1)) {
        (Some(kind), _) if kind == "Node" || is_list(kind) => from_kubectl(file, &documents, &mut errors),
        (_, Some(second)) => return Err(refuse("a facts file holds one document", &second.bytes)),
        (kind, None) if kind == Some("ClusterFacts") || first.get("nodes").is_some() => {
            let facts = Converter::new(file, &mut errors).read(first, &schema::of::<ClusterFacts>());
            (facts.unwrap_or_default(), first.get("nodes").map_or(&[][..], Tree::items).iter().collect())
        }
        _ => return Err(refuse("this is neither a ClusterFacts nor a list of Nodes", &first.bytes)),
    };
    // Once an item is dropped, indices no longer lead to the right line.
    let aligned = nodes.len() == facts.nodes.len();
    for (place, message) in problems(&facts) {
        let tree = match place {
            FactsLocation::Node(index) if aligned => nodes.get(index).copied(),
            FactsLocation::Node(_) => first.get("nodes"),
            FactsLocation::Resource(index) => first.get("resources").and_then(|list| list.items().get(index)),
            FactsLocation::Query(index) => first.get("queries").and_then(|list| list.items().get(index)),
            FactsLocation::Field(name) => first.get(name),
        };
        errors.push(Diagnostic::error(message).at(at(file, &tree.unwrap_or(first).bytes)));
    }
    if errors.is_empty() { Ok(facts) } else { Err(errors) }
}

/// The facts, and where each of their nodes was written.
fn from_kubectl<'a>(
    file: &Arc<SourceFile>,
    documents: &'a [Tree<'a>],
    errors: &mut Vec<Diagnostic>,
) -> (ClusterFacts, Vec<&'a Tree<'a>>) {
    let mut objects = Vec::new();
    let mut trees = Vec::new();
    for document in documents {
        let kind = document.text_at(&["kind"]).unwrap_or_default();
        if let Some(token) = document.get("metadata").and_then(|metadata| metadata.get("continue"))
            && !token.is_null()
            && token.text().is_some_and(|token| !token.is_empty())
        {
            let error = Diagnostic::error("this is one page of a longer list, so some Nodes are missing");
            errors.push(error.at(at(file, &token.bytes)).help(FORMATS));
        }
        let items = match document.get("items").map(|items| &items.shape) {
            Some(tree::Shape::List(items)) if is_list(kind) => items,
            _ => std::slice::from_ref(document),
        };
        for item in items {
            match Converter::new(file, errors).read(item, &ANY) {
                Some(mut object) if is_node(&object, kind == "NodeList") => {
                    drop_volatile(&mut object);
                    objects.push(object);
                    trees.push(item);
                }
                Some(_) => {
                    errors.push(
                        Diagnostic::error("this is not a Node with a name").at(at(file, &item.bytes)).help(FORMATS),
                    );
                }
                None => {}
            }
        }
    }
    (facts_from_nodes(objects), trees)
}

pub(super) enum FactsLocation {
    Field(&'static str),
    Node(usize),
    Resource(usize),
    Query(usize),
}

/// Each with the field that it is under.
fn times(facts: &ClusterFacts) -> impl Iterator<Item = (&'static str, Time)> {
    let run = &facts.run;
    let rests =
        run.soaks.iter().map(|it| (it.since, it.until)).chain(run.cooldowns.iter().map(|it| (it.since, it.until)));
    let of_run = (rests.flat_map(|(since, until)| since.into_iter().chain([until])))
        .chain(run.finished.iter().flat_map(|it| [Some(it.started_at), it.cools_since, it.soaks_since]).flatten())
        .chain(run.backoffs.iter().map(|it| it.until))
        .chain(run.in_flight.iter().map(|it| it.started_at))
        .chain(run.reboots.values().copied())
        .chain(run.started.iter().flat_map(|it| &it.starts).map(|start| start.at))
        .chain(run.requested.known().into_iter().flatten().flat_map(|it| &it.targets).map(|target| target.at));
    let reached = facts.reached.known().into_iter().flatten().flat_map(|it| it.until.into_iter().chain([it.since]));
    (of_run.map(|time| ("run", time)))
        .chain(reached.map(|time| ("reached", time)))
        .chain(facts.nodes.iter().filter_map(|node| Some(("nodes", *node.booted_at.known()?))))
        .chain(facts.observed_at.map(|time| ("observedAt", time)))
}

/// Mistakes that the types let through.
pub(super) fn problems(facts: &ClusterFacts) -> Vec<(FactsLocation, String)> {
    let mut problems = Vec::new();
    for (field, stated, right) in
        [("apiVersion", &facts.api_version, API_VERSION), ("kind", &facts.kind, "ClusterFacts")]
    {
        if let Some(stated) = stated.as_ref().filter(|stated| *stated != right) {
            problems.push((FactsLocation::Field(field), format!("`{field}` must be {right}, not `{stated}`")));
        }
    }
    for (field, time) in times(facts) {
        if !has_plain_year(&time) {
            problems.push((FactsLocation::Field(field), format!("the year of {time} must be from 0 to 9999")));
        }
    }
    let mut names = HashSet::with_capacity(facts.nodes.len());
    for (index, node) in facts.nodes.iter().enumerate() {
        if node.name.is_empty() {
            problems.push((FactsLocation::Node(index), "a node's name cannot be empty".to_owned()));
        } else if !names.insert(&node.name) {
            problems.push((FactsLocation::Node(index), format!("two nodes are named `{}`", node.name)));
        }
        // Unless it came from a Node, this is meant as an unknown fact, and every rule would take it for no label.
        for (field, entries) in [("labels", &node.labels), ("annotations", &node.annotations)] {
            if entries.keys().eq(["unknown"]) && node.object.is_absent() {
                let message =
                    format!("`{field}` cannot be unknown: list them, or leave the field out if there are none");
                problems.push((FactsLocation::Node(index), message));
            }
        }
    }
    let mut asked = HashSet::new();
    for (index, result) in facts.queries.iter().enumerate() {
        let repeated = (!asked.insert(result.promql.trim())).then_some("this query has two results: keep one of them");
        problems.extend(repeated.or(result.problem()).map(|it| (FactsLocation::Query(index), it.to_owned())));
    }
    for (index, object) in facts.resources.iter().enumerate() {
        if !object["apiVersion"].is_string() || !object["kind"].is_string() {
            let message = "nothing can select this resource: it needs `apiVersion` and `kind`";
            problems.push((FactsLocation::Resource(index), message.to_owned()));
        }
    }
    problems
}
