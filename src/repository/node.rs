//! YAML whose values each know the file that they came from, so that one object can be made of several files.

use std::ops::Range;

use serde_json::Value;

use crate::api::Location;
use crate::load::tree::{self, Shape, Tree};

#[derive(Clone, Debug)]
pub struct Node {
    pub body: Body,
    pub at: Location,
    pub tagged: bool,
}

#[derive(Clone, Debug)]
pub enum Body {
    Scalar { text: String, plain: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn new(tree: &Tree<'_>, place: &dyn Fn(&Range<usize>) -> Location) -> Self {
        let node = |tree| Self::new(tree, place);
        let body = match &tree.shape {
            Shape::Scalar { text, plain } => Body::Scalar { text: text.to_string(), plain: *plain },
            Shape::List(items) => Body::List(items.iter().map(node).collect()),
            Shape::Map(entries) => Body::Map(entries.iter().map(|(key, value)| (node(key), node(value))).collect()),
        };
        Self { body, at: place(&tree.bytes), tagged: tree.tagged }
    }

    /// The first document of a text that has no place of its own.
    pub fn parse(text: &str, at: &Location) -> Option<Self> {
        let (trees, None) = tree::parse_text(text) else { return None };
        Some(Self::new(trees.first()?, &|_| at.clone()))
    }

    pub fn string(text: &str, at: &Location) -> Self {
        Self { body: Body::Scalar { text: text.to_owned(), plain: false }, at: at.clone(), tagged: false }
    }

    pub fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>, at: &Location) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (Self::string(key, &value.at), value));
        Self { body: Body::Map(entries.collect()), at: at.clone(), tagged: false }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.body, Body::Scalar { text, plain: true } if tree::spells_null(text))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.body {
            Body::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Self] {
        if let Body::List(items) = &self.body { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let Body::Map(entries) = &self.body { entries } else { &[] }
    }

    pub fn entry(&self, name: &str) -> Option<&(Self, Self)> {
        self.entries().iter().find(|(key, _)| key.text() == Some(name))
    }

    /// The value at a path of keys with dots between them, unless it is null.
    pub fn get(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |node, name| Some(&node.entry(name)?.1)).filter(|node| !node.is_null())
    }

    /// Empty if there is none.
    pub fn str(&self, path: &str) -> &str {
        self.get(path).and_then(Self::text).unwrap_or_default()
    }

    pub fn list(&self, path: &str) -> &[Self] {
        self.get(path).map_or(&[], Self::items)
    }

    /// Of the value at `path`, or else of this one.
    pub fn place(&self, path: &str) -> Location {
        self.get(path).unwrap_or(self).at.clone()
    }

    pub fn kind(&self) -> &str {
        self.str("kind")
    }

    pub fn name(&self) -> &str {
        self.str("metadata.name")
    }

    pub fn namespace(&self) -> &str {
        self.str("metadata.namespace")
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.str("apiVersion").rsplit_once('/').map_or("", |(group, _)| group) == group
    }

    /// An object's annotation, or else its label, of this name.
    pub fn mark(&self, name: &str) -> Option<&Self> {
        ["metadata.annotations", "metadata.labels"].iter().find_map(|marks| Some(&self.get(marks)?.entry(name)?.1))
    }

    /// Sets the value under `keys`, and makes the mappings on the way.
    pub fn set(&mut self, keys: &[&str], value: Self) {
        let Some((name, rest)) = keys.split_first() else { return *self = value };
        if !matches!(self.body, Body::Map(_)) {
            self.body = Body::Map(Vec::new());
        }
        let Body::Map(entries) = &mut self.body else { return };
        let index = entries.iter().position(|(key, _)| key.text() == Some(name)).unwrap_or_else(|| {
            entries.push((Self::string(name, &value.at), Self::map([], &value.at)));
            entries.len() - 1
        });
        entries[index].1.set(rest, value);
    }

    /// This value and all within it, without keys.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut rest = vec![self];
        std::iter::from_fn(move || {
            let node = rest.pop()?;
            rest.extend(node.items().iter().chain(node.entries().iter().map(|(_, value)| value)).rev());
            Some(node)
        })
    }

    pub fn each_scalar(&mut self, change: &mut dyn FnMut(&str, &mut Location)) {
        match &mut self.body {
            Body::Scalar { text, .. } => change(text, &mut self.at),
            Body::List(items) => items.iter_mut().for_each(|item| item.each_scalar(change)),
            Body::Map(entries) => entries.iter_mut().for_each(|(_, value)| value.each_scalar(change)),
        }
    }

    pub fn json(&self) -> Value {
        match &self.body {
            _ if self.is_null() => Value::Null,
            Body::Scalar { text, plain: true } if tree::other_type(text).is_some() => {
                let other = || tree::boolean(text).map_or_else(|| text.as_str().into(), Value::Bool);
                text.parse().map_or_else(|_| other(), Value::Number)
            }
            Body::Scalar { text, .. } => text.as_str().into(),
            Body::List(items) => items.iter().map(Self::json).collect(),
            Body::Map(entries) => {
                entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), value.json())).collect()
            }
        }
    }
}
