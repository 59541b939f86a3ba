//! The Image Factory's id for a schematic: the SHA-256 of the YAML that Go writes for it.

use std::sync::LazyLock;

use regex::Regex;
use sha2::{Digest, Sha256};

use super::reader::Reader;
use crate::load::tree::Tree;

enum Field {
    /// Left out if it is empty.
    Mapping(&'static [(&'static str, Field)]),
    Text,
    Texts,
    Flag,
}

/// In the factory's order.
const CUSTOMIZATION: Field = Field::Mapping(&[
    ("extraKernelArgs", Field::Texts),
    ("systemExtensions", Field::Mapping(&[("officialExtensions", Field::Texts)])),
    ("secureboot", Field::Mapping(&[("includeWellKnownCertificates", Field::Flag)])),
]);
const SCHEMATIC: Field = Field::Mapping(&[
    ("overlay", Field::Mapping(&[("image", Field::Text), ("name", Field::Text)])),
    ("customization", CUSTOMIZATION),
]);

/// None for one with another field, or with text that Go might quote: a wrong id is worse than none.
pub fn id(reader: &mut Reader<'_>, schematic: Option<&Tree<'_>>) -> Option<String> {
    let mut lines = schematic.map_or(Some(Vec::new()), |tree| body(reader, tree, &SCHEMATIC))?;
    if !lines.iter().any(|line| line == "customization:") {
        lines.push("customization: {}".to_owned());
    }
    Some(Sha256::digest(lines.join("\n") + "\n").iter().map(|byte| format!("{byte:02x}")).collect())
}

fn body(reader: &mut Reader<'_>, tree: &Tree<'_>, field: &Field) -> Option<Vec<String>> {
    match field {
        _ if tree.is_null() => Some(Vec::new()),
        Field::Text => Some(vec![plain(reader, tree)?]),
        Field::Flag => Some(Vec::from_iter(reader.flag(Some(tree))?.then(|| "true".to_owned()))),
        _ if tree.text().is_some() => None,
        Field::Texts => tree.items().iter().map(|item| Some(format!("- {}", plain(reader, item)?))).collect(),
        Field::Mapping(fields) => {
            let is_known = |(key, _): &(Tree<'_>, _)| fields.iter().any(|(name, _)| key.text() == Some(name));
            tree.entries().iter().all(is_known).then_some(())?;
            let mut lines = Vec::new();
            for (name, field) in *fields {
                let Some(value) = tree.get(name) else { continue };
                match (field, &body(reader, value, field)?[..]) {
                    (_, []) => {}
                    (Field::Text | Field::Flag, [text]) => lines.push(format!("{name}: {text}")),
                    (_, inner) => {
                        lines.push(format!("{name}:"));
                        lines.extend(inner.iter().map(|line| format!("    {line}")));
                    }
                }
            }
            Some(lines)
        }
    }
}

fn plain(reader: &mut Reader<'_>, tree: &Tree<'_>) -> Option<String> {
    static PLAIN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^-?[A-Za-z][-A-Za-z0-9_./=,:+]*[A-Za-z0-9]$").expect("the pattern is valid"));
    const OTHER_TYPES: [&str; 7] = ["true", "false", "yes", "no", "on", "off", "null"];
    reader.text(tree).ok().filter(|text| PLAIN.is_match(text) && !OTHER_TYPES.contains(&text.to_lowercase().as_str()))
}
