//! Reads the built objects that are ours as documents.

use std::collections::HashMap;

use serde_json::Value;

use super::node::{Body, Node};
use super::substitute::{Causes, MARK};
use crate::api::{Diagnostic, Documents, Location};
use crate::load::tree::{Shape, Tree};
use crate::load::{self, Applied};

/// One of our documents as it would be applied.
pub struct Object {
    pub node: Node,
    /// If no variable was filled in, why not.
    pub unfilled: Option<String>,
}

pub fn read(objects: &[Object], causes: &Causes) -> (Documents, Vec<Diagnostic>) {
    let (mut applied, mut diagnostics) = (Applied::default(), Vec::new());
    let mut seen: HashMap<_, (Value, &Node)> = HashMap::new();
    for object @ Object { node, .. } in objects {
        let content =
            Value::from_iter(["apiVersion", "metadata.annotations", "spec"].map(|it| node.get(it).map(Node::json)));
        match seen.get(&(node.kind(), node.name())) {
            // Paths may overlap, and Flux then applies one document twice.
            Some((first, _)) if *first == content => continue,
            Some((_, first)) => {
                let (kind, name, place) = (node.kind(), node.name(), first.place("metadata.name").position());
                let error =
                    Diagnostic::error(format!("this cluster gets a different {kind} named `{name}` too, from {place}"));
                diagnostics.push(
                    error.at(node.place("metadata.name")).help("the kind has no namespaces, so keep one or rename one"),
                );
                continue;
            }
            None => drop(seen.insert((node.kind(), node.name()), (content, node))),
        }
        let mut reader = Reader { object, causes, places: Vec::new(), found: Vec::new() };
        let tree = reader.tree(node, "");
        let explained: Vec<_> = reader.found.iter().filter(|it| it.is_error()).map(Diagnostic::position).collect();
        let mistakes = applied.add(&tree, &reader.places);
        diagnostics.extend(reader.found);
        diagnostics.extend(mistakes.into_iter().filter(|it| !explained.contains(&it.position())));
        diagnostics.extend(held_back(node));
    }
    (applied.documents(), diagnostics)
}

/// A warning, if the object tells Flux not to keep it as Git has it.
fn held_back(node: &Node) -> Option<Diagnostic> {
    [("ssa", "ignore"), ("ssa", "ifnotpresent"), ("reconcile", "disabled")].iter().find_map(|(name, value)| {
        let mark = node.mark(&format!("kustomize.toolkit.fluxcd.io/{name}"))?;
        let warning =
            Diagnostic::warning("with this, Flux applies no change to the document; it is planned as if Flux did");
        mark.text()?.eq_ignore_ascii_case(value).then(|| warning.at(mark.at.clone()))
    })
}

struct Reader<'a> {
    object: &'a Object,
    causes: &'a Causes,
    places: Vec<Location>,
    found: Vec<Diagnostic>,
}

impl Reader<'_> {
    fn tree(&mut self, node: &Node, path: &str) -> Tree<'static> {
        let index = self.places.len();
        self.places.push(node.at.clone());
        let shape = match &node.body {
            Body::Scalar { text, plain } => {
                Shape::Scalar { text: self.text(text, &node.at, path).into(), plain: *plain }
            }
            Body::List(items) => Shape::List(items.iter().map(|item| self.tree(item, &format!("{path}[]"))).collect()),
            Body::Map(entries) => {
                let entry = |(key, value): &(Node, Node)| {
                    let name = key.text().unwrap_or_default();
                    let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
                    (self.tree(key, &path), self.tree(value, &path))
                };
                Shape::Map(entries.iter().map(entry).collect())
            }
        };
        Tree { shape, bytes: index..index, tagged: node.tagged }
    }

    /// As `Applied` takes it: `${NAME}` for what is not known, and `$${` for the text `${`.
    fn text(&mut self, text: &str, at: &Location, path: &str) -> String {
        match (self.causes.of(text), &self.object.unfilled) {
            (Some(cause), _) if load::is_read_by_plan(path) => self.found.push(cause.error.clone().at(at.clone())),
            (Some(cause), _) if cause.fails_flux => {
                let warning =
                    Diagnostic::warning(format!("{}, which fails the build from Flux 2.9", cause.error.message));
                self.found.push(Diagnostic { help: cause.error.help.clone(), ..warning.at(at.clone()) });
            }
            (None, Some(why)) if text.contains("${") && load::is_read_by_plan(path) => {
                self.found.push(
                    Diagnostic::warning("this variable is not filled in, not even with a default")
                        .at(at.clone())
                        .help(why),
                );
            }
            _ => {}
        }
        MARK.replace_all(&text.replace("${", "$${"), "$${$1}").into_owned()
    }
}
