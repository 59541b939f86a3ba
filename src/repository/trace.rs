//! Finds where each value of a built object was written: in its own file, in a patch, or in a generator.
//!
//! kustomize keeps no such record. So the object is laid over what went into it, and the last source that has the same
//! value at the same place is taken to have set it.

use std::cmp::Reverse;

use super::edits::{Action, field, list, may_match};
use super::files::Files;
use super::layer::Layer;
use super::limits::DEPTH;
use super::node::{Body, Node};
use super::selection::Selection;
use super::stage::key_and_path;
use crate::api::Location;

/// Each item of a list is compared with each of a source's, up to this many.
const MOST_COMPARED: usize = 200;

/// What went into one build.
pub struct Inputs<'c> {
    originals: Vec<&'c Node>,
    generated: Vec<Node>,
    /// In the order in which they are applied.
    changes: Vec<Change>,
    fallback: Location,
}

/// A patch, or one operation, in the shape of the object that it changes.
struct Change {
    selector: Option<Node>,
    node: Node,
    wrappers: usize,
}

#[derive(Clone, Copy)]
struct Source<'a> {
    node: &'a Node,
    /// How many of its outer mappings only lead to a value. Such a mapping also stands for a list, with an index as key.
    wrappers: usize,
}

impl<'c> Inputs<'c> {
    pub fn of(files: &Files, selection: &Selection<'c>, fallback: Location) -> Self {
        let mut layers = selection.layers();
        layers.sort_by_key(|&(within, _)| Reverse(selection.contents.uses[within].depth));
        let originals = selection.objects.iter().map(|object| &object.node).collect();
        let mut inputs = Self { originals, generated: Vec::new(), changes: Vec::new(), fallback };
        for (within, layer) in layers {
            inputs
                .generated
                .extend(selection.generators(layer).map(|(kind, entry)| generated(files, layer, kind, entry)));
            for edit in selection.edits(within) {
                if let Ok(Action::Replacement(replacement)) = &edit.action {
                    inputs.replacement(replacement);
                }
                selection
                    .parts(edit)
                    .iter()
                    .flat_map(|part| &part.node)
                    .for_each(|it| inputs.patch(edit.target.as_ref(), it));
            }
        }
        inputs
    }

    fn patch(&mut self, target: Option<&Node>, patch: &Node) {
        for operation in patch.items() {
            if let Some(value) =
                operation.get("value").or(operation.get("from")).filter(|_| operation.str("op") != "test")
            {
                let keys =
                    operation.str("path").split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
                self.value_at(target, keys.collect(), value);
            }
        }
        if !patch.entries().is_empty() {
            let own = || {
                Node::map(
                    [("kind", patch.kind()), ("name", patch.name())]
                        .map(|(key, text)| (key, Node::string(text, &patch.at))),
                    &patch.at,
                )
            };
            let selector = Some(target.cloned().unwrap_or_else(own));
            let mut node = patch.clone();
            // These say which object is meant, and change nothing.
            if let Body::Map(entries) = &mut node.body {
                entries.retain(|(key, _)| !matches!(key.text(), Some("apiVersion" | "kind")));
                for (_, metadata) in entries.iter_mut().filter(|(key, _)| key.text() == Some("metadata")) {
                    if let Body::Map(entries) = &mut metadata.body {
                        entries.retain(|(key, _)| key.text() != Some("name"));
                    }
                }
            }
            self.changes.push(Change { selector, node, wrappers: 0 });
        }
    }

    fn replacement(&mut self, replacement: &Node) {
        for target in list(replacement, "targets") {
            for path in list(target, "fieldPaths") {
                let keys = path.text().unwrap_or_default().split('.').map(str::to_owned).collect();
                self.value_at(field(target, "select"), keys, path);
            }
        }
    }

    fn value_at(&mut self, selector: Option<&Node>, keys: Vec<String>, value: &Node) {
        if keys.len() <= DEPTH {
            let node =
                keys.iter().rev().fold(value.clone(), |inner, key| Node::map([(key.as_str(), inner)], &value.at));
            self.changes.push(Change { selector: selector.cloned(), node, wrappers: keys.len() });
        }
    }

    /// Gives each value of `built` its place.
    pub fn trace(&self, built: &mut Node) {
        let of_kind: Vec<_> =
            self.originals.iter().copied().chain(&self.generated).filter(|it| it.kind() == built.kind()).collect();
        let closeness = |it: &&Node| (it.name() == built.name(), built.name().contains(it.name()));
        let closest = of_kind.iter().map(closeness).max();
        let named = of_kind.iter().copied().filter(|it| Some(closeness(it)) == closest);
        let original = named.max_by_key(|it| likeness(built, it));
        let names = [built.name(), original.map_or("", Node::name)];
        let selects =
            |it: &Node| may_match(it, "kind", built.kind()) && names.iter().any(|name| may_match(it, "name", name));
        let changes = self.changes.iter().filter(|change| change.selector.as_ref().is_none_or(selects));
        let changes = changes.map(|Change { node, wrappers, .. }| Source { node, wrappers: *wrappers });
        let sources: Vec<_> = original.map(|node| Source { node, wrappers: 0 }).into_iter().chain(changes).collect();
        place(built, &sources, &self.fallback);
    }
}

/// Gives the values of `after` the places of those in `before`, of which it was made by filling in variables.
pub fn carry_over(after: &mut Node, before: &Node) {
    place(after, &[Source { node: before, wrappers: 0 }], &before.at);
}

/// An object with the keys that a generator gives, each at its line.
fn generated(files: &Files, layer: &Layer, kind: &str, entry: &Node) -> Node {
    let mut data = Vec::new();
    let mut add = |assignment: &str, at: &dyn Fn(usize) -> Location| {
        if let Some((key, value)) = assignment.split_once('=') {
            data.push((key.trim().to_owned(), Node::string(value, &at(key.len() + 1))));
        }
    };
    for file in list(entry, "envs").iter().filter_map(|path| files.open(&layer.folder, path.text()?).ok()) {
        let mut start = 0;
        for line in file.source.text.split_inclusive('\n') {
            let end = start + line.trim_end().len();
            add(line.trim_end(), &|offset| Location::File { file: file.source.clone(), bytes: start + offset..end });
            start += line.len();
        }
    }
    list(entry, "literals").iter().for_each(|literal| add(literal.text().unwrap_or_default(), &|_| literal.at.clone()));
    for source in list(entry, "files") {
        add(&format!("{}=", key_and_path(source.text().unwrap_or_default()).0), &|_| source.at.clone());
    }
    let mut node = Node::map([("kind", Node::string(kind, &entry.at))], &entry.at);
    node.set(&["metadata", "name"], Node::string(entry.str("name"), &entry.place("name")));
    node.set(&["data"], Node::map(data.iter().map(|(key, value)| (key.as_str(), value.clone())), &entry.at));
    node
}

/// How many scalars the two have in the same places.
fn likeness(one: &Node, other: &Node) -> usize {
    let in_items = one.items().iter().zip(other.items()).map(|(one, other)| likeness(one, other));
    let entries = one.entries().iter().take(MOST_COMPARED);
    let in_entries = entries.filter_map(|(key, value)| Some(likeness(value, &other.entry(key.text()?)?.1)));
    usize::from(one.text().is_some() && one.text() == other.text()) + in_items.chain(in_entries).sum::<usize>()
}

fn place(built: &mut Node, sources: &[Source<'_>], outer: &Location) {
    let whole = || sources.iter().filter(|source| source.wrappers == 0).map(|source| source.node);
    let first = whole().next();
    built.at = first.map_or(outer, |first| &first.at).clone();
    let at = built.at.clone();
    match &mut built.body {
        Body::Scalar { text, .. } => {
            let setter = whole().rfind(|node| node.text() == Some(text)).or_else(|| whole().next_back());
            if let Some((first, setter)) = first.zip(setter) {
                // kustomize drops a tag without a word, and with it the `!` of an expression.
                built.tagged = setter.tagged;
                if !std::ptr::eq(first, setter) {
                    built.at = at.set_by(&setter.at);
                }
            }
        }
        Body::Map(entries) => {
            for (index, (key, value)) in entries.iter_mut().enumerate() {
                let name = key.text().unwrap_or_default().to_owned();
                let found = sources.iter().filter_map(|source| {
                    let in_turn = source.node.entries().get(index).filter(|(key, _)| key.text() == Some(&name));
                    let (key, node) = in_turn.or_else(|| source.node.entry(&name))?;
                    Some((key, Source { node, wrappers: source.wrappers.saturating_sub(1) }))
                });
                let (keys, inner): (Vec<&Node>, Vec<_>) = found.unzip();
                key.at = keys.first().map_or(&at, |key| &key.at).clone();
                place(value, &inner, &at);
            }
        }
        Body::List(items) => {
            let length = items.len();
            for (index, item) in items.iter_mut().enumerate() {
                let mut inner: Vec<_> = sources.iter().filter_map(|it| counterpart(it, item, index, length)).collect();
                // A patch replaces a custom resource's list whole.
                let last_whole = inner.iter().rposition(|source| source.wrappers == 0 && source.node.text().is_none());
                inner.drain(..last_whole.unwrap_or(0));
                place(item, &inner, &at);
            }
        }
    }
}

/// What a source has for one item of a list.
fn counterpart<'a>(source: &Source<'a>, item: &Node, index: usize, length: usize) -> Option<Source<'a>> {
    let name = item.str("name");
    if source.wrappers > 0 {
        let (key, node) = source.node.entries().first()?;
        let fits = match (source.wrappers, key.text()?) {
            (1, _) if !name.is_empty() => node.str("name") == name,
            (1, "-") => likeness(item, node) > 0 && likeness(item, node) == likeness(node, node),
            (_, key) => key.parse() == Ok(index) || key == format!("[name={name}]"),
        };
        return fits.then_some(Source { node, wrappers: source.wrappers - 1 });
    }
    let items = source.node.items();
    let in_turn = items.get(index);
    let node = if name.is_empty() {
        let is_same = |it: &&Node| likeness(item, it) == likeness(item, item);
        let near = items.iter().skip(index.saturating_sub(MOST_COMPARED / 2)).take(MOST_COMPARED);
        in_turn.filter(is_same).or_else(|| {
            let best = near.chain(in_turn).max_by_key(|it| likeness(item, it));
            best.filter(|it| likeness(item, it) > 0)
        })
    } else {
        in_turn.into_iter().chain(items).find(|it| it.str("name") == name)
    };
    let is_filled_in =
        |it: &&Node| items.len() == length && it.descendants().filter_map(Node::text).any(|it| it.contains('$'));
    Some(Source { node: node.or(in_turn.filter(is_filled_in))?, wrappers: 0 })
}
