//! What patches to a machine config say of a node's labels, annotations, name and installer image.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::machine::{Entries, Machine};
use super::reader::{Hidden, Reader};
use crate::api::{Location, SourceFile};
use crate::load::tree::{self, Tree};

/// Most patches set none of it, and need not be parsed.
pub fn may_matter(text: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"nodeLabels|nodeAnnotations|KubeNodeConfig|registerWithFQDN|\binstall(er)?\b")
            .expect("the pattern is valid")
    });
    WORDS.is_match(text)
}

pub struct Patch<'a> {
    pub text: &'a str,
    /// Where it is written.
    pub location: Location,
    /// A template decides whether its lines are there.
    pub conditional: bool,
}

impl<'a> Patch<'a> {
    pub fn of_file(file: &'a Arc<SourceFile>) -> Self {
        Self { text: &file.text, location: crate::load::at(file, &(0..0)), conditional: false }
    }

    pub fn apply(&self, reader: &mut Reader<'_>, machine: &mut Machine) {
        if !may_matter(self.text) || !reader.budget.take(self.text.len()) {
            return;
        }
        let (documents, fault) = tree::parse_text(self.text);
        if fault.is_some() {
            let place = self.location.position();
            reader
                .notes
                .insert(format!("The patch at {place} is not plain YAML, so its labels and image are not read."));
            machine.image.take_if(|_| self.text.contains("image"));
            return;
        }
        for document in &documents {
            match document.text_at(&["kind"]) {
                Some(kind) => self.set(reader, machine, &mut vec![kind.to_owned()], Some(document)),
                None if document.items().is_empty() => self.set(reader, machine, &mut Vec::new(), Some(document)),
                None => document.items().iter().for_each(|operation| self.operate(reader, machine, operation)),
            }
        }
    }

    /// One operation of RFC 6902.
    fn operate(&self, reader: &mut Reader<'_>, machine: &mut Machine, operation: &Tree<'_>) {
        let parts = operation.text_at(&["path"]).unwrap_or_default().split('/').skip(1);
        let mut path = parts.map(|part| part.replace("~1", "/").replace("~0", "~")).collect();
        if let Some("add" | "replace" | "remove") = operation.text_at(&["op"]) {
            self.set(reader, machine, &mut path, None);
            if let Some(value) = operation.get("value") {
                self.set(reader, machine, &mut path, Some(value));
            }
        }
    }

    /// Merges `value` in at `path`. None removes what is there.
    fn set(&self, reader: &mut Reader<'_>, machine: &mut Machine, path: &mut Vec<String>, value: Option<&Tree<'_>>) {
        let value = value.filter(|value| value.text_at(&["$patch"]) != Some("delete"));
        let parts: Vec<_> = path.iter().map(String::as_str).collect();
        match parts[..] {
            ["machine", "nodeLabels", ref key @ ..] | ["KubeNodeConfig", "labels", ref key @ ..] => {
                self.set_entries(reader, &mut machine.labels, key.first().copied(), value);
            }
            ["machine", "nodeAnnotations", ref key @ ..] | ["KubeNodeConfig", "annotations", ref key @ ..] => {
                self.set_entries(reader, &mut machine.annotations, key.first().copied(), value);
            }
            ["machine", "install", "image"] | ["UnattendedInstallConfig", "installer", "image"] => {
                machine.image = value.and_then(|value| self.value(reader, value).ok());
            }
            ["machine", "kubelet", "registerWithFQDN"] | ["KubeNodeConfig", "registerWithFQDN"] => {
                machine.registers_with_domain = reader.flag(value) == Some(true);
            }
            [] | [_] | [_, _] => {
                for (key, value) in value.map_or(&[][..], Tree::entries) {
                    path.push(key.text().unwrap_or_default().to_owned());
                    self.set(reader, machine, path, Some(value));
                    path.pop();
                }
            }
            _ => {}
        }
    }

    /// One entry, or without a key a mapping of them.
    pub fn set_entries(
        &self,
        reader: &mut Reader<'_>,
        entries: &mut Entries,
        key: Option<&str>,
        value: Option<&Tree<'_>>,
    ) {
        match (key, value.filter(|value| value.text_at(&["$patch"]) != Some("delete"))) {
            (None, None) => entries.clear(),
            (Some(key), None) => drop(entries.remove(key)),
            (None, Some(mapping)) => {
                for (key, value) in mapping.entries() {
                    self.set_entries(reader, entries, Some(key.text().unwrap_or_default()), Some(value));
                }
            }
            (Some(key), Some(value)) => {
                let (key, value) = match reader.fill(key) {
                    Ok(key) => (key, self.value(reader, value)),
                    Err(hidden) => (key.to_owned(), Err(hidden)),
                };
                reader.entry(key, value, self.location.clone(), entries);
            }
        }
    }

    fn value(&self, reader: &mut Reader<'_>, tree: &Tree<'_>) -> Result<String, Hidden> {
        if self.conditional { Err(Hidden::Template) } else { reader.text(tree) }
    }
}
