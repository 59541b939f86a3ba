//! Changes one image in a machine config, and no other byte.
//!
//! The text is edited in place and then parsed again, to prove that nothing else reads differently. The config holds
//! the cluster's keys, so no error quotes it.

#[cfg(test)]
mod tests;

use std::ops::Range;

use super::interrupt::Interrupt;
use super::{Component, NodeState};
use crate::api::{FailureReason, Version};
use crate::load::tree::{Shape, Tree, parse_text};
use crate::talos::MachineConfig;

#[derive(Debug)]
pub struct Patch {
    pub image: String,
    /// `None` if the config names that image already.
    pub config: Option<MachineConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unpatchable {
    #[error("it is not YAML that talgate can read")]
    Unreadable,
    #[error("it has no v1alpha1 document")]
    NoDocument,
    #[error("it has the document, a kind, a version or a key on the way to the image twice")]
    Ambiguous,
    #[error("the image, or a section on the way to it, has an unexpected form")]
    UnexpectedForm,
    #[error("the new image's name would have characters that no image's has")]
    BadImage,
    #[error("the edit would change more than the image, as happens when a YAML alias shares it")]
    Entangled,
}

impl Unpatchable {
    pub fn interrupt(self, of: &str, node: &NodeState) -> Interrupt {
        let what = format!("{of}'s image cannot be set in {}'s machine config: {self}", node.name);
        Interrupt::Failed(FailureReason::ConfigUnpatchable, what)
    }
}

/// Where an image is named.
struct Field {
    /// In the v1alpha1 document.
    path: [&'static str; 3],
    /// From Talos 1.14, the kind of a document that takes its place, and the path in that.
    own: (&'static str, &'static [&'static str]),
}

pub fn set_installer(config: &MachineConfig, image: &str) -> Result<Patch, Unpatchable> {
    let field =
        Field { path: ["machine", "install", "image"], own: ("UnattendedInstallConfig", &["installer", "image"]) };
    set(config, &field, |_| image.to_owned())
}

pub fn set_version(
    config: &MachineConfig,
    component: Component,
    mirror: Option<&str>,
    version: &Version,
) -> Result<Patch, Unpatchable> {
    let field = Field { path: component.path(), own: (component.document(), &["image"]) };
    set(config, &field, |present| component.image(present, mirror, version))
}

/// `choose` is given the present image.
fn set(config: &MachineConfig, field: &Field, choose: impl Fn(Option<&str>) -> String) -> Result<Patch, Unpatchable> {
    let text = config.expose();
    let before = parse(text).ok_or(Unpatchable::Unreadable)?;
    let (index, path) = locate(&before, field)?;
    let place = descend(None, &before[index], &path)?;
    let present = place.missing.is_empty().then_some(place.value).filter(|value| !value.is_null());
    let present = present.map(|value| value.text().ok_or(Unpatchable::UnexpectedForm)).transpose()?;
    let image = choose(present.filter(|image| !image.is_empty()));
    if !image.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./:_-[]".contains(&byte)) {
        return Err(Unpatchable::BadImage);
    }
    if present == Some(&image) {
        return Ok(Patch { image, config: None });
    }

    let (bytes, replacement) = edit(text, &place, &image).ok_or(Unpatchable::UnexpectedForm)?;
    let (head, tail) = text.get(..bytes.start).zip(text.get(bytes.end..)).ok_or(Unpatchable::UnexpectedForm)?;
    let edited = [head, &replacement, tail].concat();
    let after = parse(&edited).ok_or(Unpatchable::Entangled)?;
    let as_meant = |(at, (old, new)): (usize, (&Tree, &Tree))| match at == index {
        true => differs_only_at(Some(old), new, &path, &image),
        false => same(old, new),
    };
    if before.len() != after.len() || !before.iter().zip(&after).enumerate().all(as_meant) {
        return Err(Unpatchable::Entangled);
    }
    drop(after);
    Ok(Patch { image, config: Some(MachineConfig::new(edited)) })
}

fn parse(text: &str) -> Option<Vec<Tree<'_>>> {
    let (documents, fault) = parse_text(text);
    fault.is_none().then_some(documents)
}

/// The field's own document if there is one, since Talos refuses a config that has both.
fn locate(documents: &[Tree], field: &Field) -> Result<(usize, Vec<&'static str>), Unpatchable> {
    // Readers differ on which of two such keys counts, and so on which document this is.
    let has_twice =
        |document: &Tree, name| document.entries().iter().filter(|(key, _)| key.text() == Some(name)).count() > 1;
    if documents.iter().any(|document| has_twice(document, "kind") || has_twice(document, "version")) {
        return Err(Unpatchable::Ambiguous);
    }
    let only = |matches: &dyn Fn(&Tree) -> bool| {
        let mut found = (0..documents.len()).filter(|&index| matches(&documents[index]));
        let first = found.next();
        if found.next().is_some() { Err(Unpatchable::Ambiguous) } else { Ok(first) }
    };
    if let Some(own) = only(&|document| document.text_at(&["kind"]) == Some(field.own.0))? {
        return Ok((own, field.own.1.into()));
    }
    let main = only(&|document| document.get("kind").is_none() && document.text_at(&["version"]) == Some("v1alpha1"))?;
    Ok((main.ok_or(Unpatchable::NoDocument)?, field.path.into()))
}

/// The deepest value on the way to the image.
struct Place<'a> {
    /// Its key, and the mapping that has it.
    entry: Option<(&'a Tree<'a>, &'a Tree<'a>)>,
    value: &'a Tree<'a>,
    /// The rest of the way.
    missing: &'a [&'a str],
}

fn descend<'a>(
    entry: Option<(&'a Tree<'a>, &'a Tree<'a>)>,
    value: &'a Tree<'a>,
    path: &'a [&'a str],
) -> Result<Place<'a>, Unpatchable> {
    let mut found = value.entries().iter().filter(|(key, _)| !path.is_empty() && key.text() == path.first().copied());
    match (found.next(), found.next()) {
        (Some(_), Some(_)) => Err(Unpatchable::Ambiguous),
        (Some((key, inner)), None) => descend(Some((key, value)), inner, &path[1..]),
        _ if value.tagged => Err(Unpatchable::UnexpectedForm),
        _ => Ok(Place { entry, value, missing: path }),
    }
}

/// The bytes to replace, and what with.
fn edit(text: &str, place: &Place, image: &str) -> Option<(Range<usize>, String)> {
    let Place { entry, value, missing } = place;
    let (start, written) = (value.bytes.start, text.get(value.bytes.clone())?);
    let in_flow = |tree: &Tree| text.get(tree.bytes.start..).is_some_and(|rest| rest.starts_with('{'));
    let quoted = format!("\"{image}\"");
    let flow = |path: &[&str]| path.iter().rev().fold(quoted.clone(), |inner, key| format!("{{\"{key}\": {inner}}}"));
    let plain = if image.contains(['[', ']']) { &quoted } else { image };
    match &value.shape {
        Shape::Scalar { text: spelled, .. } if value.is_null() && (spelled.is_empty() || written != spelled) => {
            let key_end = entry.as_ref()?.0.bytes.end;
            let after_colon = key_end + text.get(key_end..)?.find(':')? + 1;
            Some((after_colon..after_colon, format!(" {}", flow(missing))))
        }
        Shape::Scalar { .. } if value.is_null() => Some((value.bytes.clone(), flow(missing))),
        Shape::Scalar { .. } if missing.is_empty() => {
            // A block scalar's bytes may take in the white space around it.
            let (start, word) = (start + written.len() - written.trim_start().len(), written.trim());
            let spelling = match word.chars().next() {
                Some('\'') => format!("'{image}'"),
                Some('"') => quoted.clone(),
                _ => plain.to_owned(),
            };
            Some((start..start + word.len(), spelling))
        }
        Shape::Map(entries) if in_flow(value) => {
            let (key, rest) = missing.split_first()?;
            let comma = if entries.is_empty() { "" } else { ", " };
            Some((start + 1..start + 1, format!("\"{key}\": {}{comma}", flow(rest))))
        }
        Shape::Map(_) => {
            let line_start = text.get(..start)?.rfind('\n').map_or(0, |newline| newline + 1);
            let line = &text[line_start..];
            let indent = &line[..line.len() - line.trim_start_matches(' ').len()];
            let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
            let key = |(depth, key): (usize, &&str)| format!("{indent}{}{key}:", "  ".repeat(depth));
            let keys: Vec<_> = missing.iter().enumerate().map(key).collect();
            Some((line_start..line_start, format!("{} {plain}{newline}", keys.join(newline))))
        }
        _ => None,
    }
}

fn differs_only_at(old: Option<&Tree>, new: &Tree, path: &[&str], image: &str) -> bool {
    let Some((name, rest)) = path.split_first() else { return !new.tagged && new.text() == Some(image) };
    let elsewhere = |(key, _): &&(Tree, Tree)| key.text() != Some(name);
    let old_entries: Vec<_> = old.map_or(&[][..], Tree::entries).iter().filter(elsewhere).collect();
    let new_entries: Vec<_> = new.entries().iter().filter(elsewhere).collect();
    old_entries.len() == new_entries.len()
        && new.entries().len() == new_entries.len() + 1
        && old_entries.iter().zip(&new_entries).all(|(old, new)| same(&old.0, &new.0) && same(&old.1, &new.1))
        && new.get(name).is_some_and(|inner| differs_only_at(old.and_then(|old| old.get(name)), inner, rest, image))
}

fn same(old: &Tree, new: &Tree) -> bool {
    old.tagged == new.tagged
        && match (&old.shape, &new.shape) {
            (Shape::Scalar { text: a, plain: a_plain }, Shape::Scalar { text: b, plain: b_plain }) => {
                a == b && a_plain == b_plain
            }
            (Shape::List(a), Shape::List(b)) => a.len() == b.len() && a.iter().zip(&**b).all(|(a, b)| same(a, b)),
            (Shape::Map(a), Shape::Map(b)) => {
                a.len() == b.len() && a.iter().zip(&**b).all(|(a, b)| same(&a.0, &b.0) && same(&a.1, &b.1))
            }
            _ => false,
        }
}
