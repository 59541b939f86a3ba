//! Variables from an env file, a ConfigMap or a Flux Kustomization.

use std::path::PathBuf;
use std::sync::Arc;

use super::files::{MAX_DOCUMENTS_SIZE, read_text};
use super::tree::{self, Tree};
use super::variables::NotAnAssignment;
use super::{Variables, at, limits, parse_assignment, unlike_flux};
use crate::api::{Diagnostic, SourceFile};

const SOURCES: &str =
    "--var-file takes NAME=VALUE lines, a ConfigMap, or a Flux Kustomization with postBuild.substitute";

/// Adds the files' variables, each over any of the same name.
pub fn read_var_files(paths: &[PathBuf], variables: &mut Variables) -> Vec<Diagnostic> {
    let (mut files, mut diagnostics) = (Vec::new(), Vec::new());
    for path in paths {
        match read_text(path, MAX_DOCUMENTS_SIZE) {
            Ok(file) => {
                diagnostics.extend(parse_var_file(&file, variables));
                files.push(file);
            }
            Err(error) => diagnostics.push(error),
        }
    }
    diagnostics.extend(unlike_flux::of_var_files(&files, variables));
    diagnostics
}

pub(super) fn parse_var_file(file: &Arc<SourceFile>, variables: &mut Variables) -> Vec<Diagnostic> {
    match lines(&file.text).next().is_none_or(|(_, line)| assignment(line).is_ok()) {
        true => from_env(file, variables),
        false => from_objects(file, variables),
    }
}

/// Each line that is neither blank nor a comment, with its offset.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let with_offsets = text.split_inclusive('\n').scan(0, |next, line| {
        let offset = *next + line.len() - line.trim_start().len();
        *next += line.len();
        Some((offset, line.trim()))
    });
    with_offsets.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

fn assignment(line: &str) -> Result<(String, String), NotAnAssignment> {
    let (name, value) = parse_assignment(line.strip_prefix("export ").unwrap_or(line))?;
    let quoted = ['"', '\''].into_iter().find_map(|quote| {
        let (inner, after) = value.strip_prefix(quote)?.split_once(quote)?;
        (after.is_empty() || after.trim_start().starts_with('#')).then_some(inner)
    });
    let bare = || value.split_once(" #").map_or(value.as_str(), |(value, _)| value).trim_end();
    Ok((name, quoted.unwrap_or_else(bare).to_owned()))
}

fn from_env(file: &Arc<SourceFile>, variables: &mut Variables) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (offset, line) in lines(&file.text) {
        match assignment(line) {
            Ok((name, value)) => drop(variables.insert(name, value)),
            Err(error) => limits::report(
                &mut errors,
                Diagnostic::error(error.to_string()).at(at(file, &(offset..offset + line.len()))),
            ),
        }
    }
    errors
}

fn from_objects(file: &Arc<SourceFile>, variables: &mut Variables) -> Vec<Diagnostic> {
    let (documents, fault) = tree::parse(file);
    if let Some(fault) = fault {
        return vec![fault.help(SOURCES)];
    }
    let objects = || {
        let listed = documents.iter().filter_map(|document| document.get("items")).flat_map(Tree::items);
        documents.iter().chain(listed)
    };
    let of_kind = |kind| objects().filter(move |object| object.text_at(&["kind"]) == Some(kind));
    // As in Flux, `substitute` wins over what `substituteFrom` brings.
    let data = of_kind("ConfigMap").filter_map(|map| map.get("data"));
    let inline = of_kind("Kustomization").filter_map(|object| object.get("spec")?.get("postBuild")?.get("substitute"));
    let sources: Vec<_> = data.chain(inline).collect();
    if sources.is_empty() {
        return vec![Diagnostic::error("this file sets no variables").at(at(file, &(0..0))).help(SOURCES)];
    }
    let mut errors = Vec::new();
    for (key, value) in sources.into_iter().flat_map(Tree::entries) {
        match (key.text(), value.text()) {
            (Some(name), Some(text)) if !value.tagged => {
                // Flux drops line breaks from values.
                let text = if value.is_null() { String::new() } else { text.replace('\n', "") };
                variables.insert(name.to_owned(), text);
            }
            _ => limits::report(
                &mut errors,
                Diagnostic::error("a variable's value must be a string")
                    .at(at(file, &value.bytes))
                    .help(tree::QUOTE_IT),
            ),
        }
    }
    errors
}
