//! Where Flux would fill in a plain file's variables otherwise than talgate does. Each is a warning.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::tree::{self, Shape, Tree, other_type};
use super::variables::KEEP_QUOTES;
use super::{Variables, at};
use crate::api::{Diagnostic, SourceFile};

/// For a string that the plan reads.
pub fn of_string(written: &str, filled: &str, variables: &Variables) -> Option<Diagnostic> {
    if variables.is_empty() {
        let warning = Diagnostic::warning("no variable was given, so this is its default");
        let help = "Flux uses a default only if `postBuild` has at least one variable; pass them with --var-file";
        return written.replace("$${", "").contains("${").then(|| warning.help(help));
    }
    if written.replace("$${", "").contains("$$") {
        let warning = Diagnostic::warning("Flux makes `$` of `$$`, and here it is kept");
        return Some(warning.help("write one `$`, which both keep"));
    }
    // kustomize drops the quotes that the text does not need before it is filled in.
    if written == filled || as_value(written) != Some((Some(written.to_owned()), true)) {
        return None;
    }
    let message = match as_value(filled) {
        None => "once this is filled in, Flux finds no valid YAML here".to_owned(),
        Some((Some(text), true)) if let Some(found) = other_type(&text) => {
            format!("Flux applies this as {found}, which Kubernetes refuses here")
        }
        Some((Some(text), _)) if text == filled => return None,
        Some((Some(text), _)) => format!("Flux reads the filled text as YAML, and applies `{text}`"),
        Some((None, _)) => "Flux applies this as a list or mapping, which Kubernetes refuses here".to_owned(),
    };
    Some(Diagnostic::warning(message).help(KEEP_QUOTES))
}

/// What a text is without quotes after a key: the scalar, if it is one, and whether that is plain.
fn as_value(text: &str) -> Option<(Option<String>, bool)> {
    let line = format!("key: {text}");
    let (trees, None) = tree::parse_text(&line) else { return None };
    let value = trees.first()?.get("key")?;
    Some((value.text().map(str::to_owned), matches!(value.shape, Shape::Scalar { plain: true, .. })))
}

/// For the --var-file arguments, in their order, and the variables that they gave.
pub fn of_var_files(files: &[Arc<SourceFile>], variables: &Variables) -> Vec<Diagnostic> {
    if !files.iter().any(|file| file.text.contains("postBuild")) {
        return Vec::new();
    }
    let parsed: Vec<_> = files.iter().map(|file| (file, tree::parse(file).0)).collect();
    let objects = || parsed.iter().flat_map(|(file, trees)| trees.iter().map(move |tree| (*file, tree)));
    let post_builds = || objects().filter_map(|(file, object)| Some((file, object.get("spec")?.get("postBuild")?)));
    let has_config_map = files.len() > 1 || objects().any(|(_, it)| it.text_at(&["kind"]) == Some("ConfigMap"));
    let mut warnings = Vec::new();
    let mut inline = BTreeMap::new();
    for (file, post_build) in post_builds() {
        for source in post_build.get("substituteFrom").map_or(&[][..], Tree::items) {
            // Without them, a `${NAME:=default}` would take its default, where Flux would not.
            let (kind, help) = match source.text_at(&["kind"]) {
                Some("ConfigMap") if !has_config_map => {
                    ("ConfigMap", "pass its manifest as another --var-file, before this one")
                }
                Some("Secret") => ("Secret", "if it sets a variable that the plan reads, pass that with --var"),
                _ => continue,
            };
            let warning = Diagnostic::warning(format!("the variables of this {kind} are not read"));
            warnings.push(warning.at(at(file, &source.bytes)).help(help));
        }
        let entries =
            post_build.get("substitute").map_or(&[][..], Tree::entries).iter().filter(|(_, value)| !value.is_null());
        inline.extend(entries.filter_map(|(key, value)| Some((key.text()?, (value.text()?, at(file, &value.bytes))))));
    }
    for (name, (value, place)) in inline {
        if variables.get(name).is_some_and(|used| *used != value.replace('\n', "")) {
            let warning =
                Diagnostic::warning(format!("Flux uses this value of `{name}`, and here a later --var-file wins"));
            warnings.push(warning.at(place).help("pass this file last"));
        }
    }
    warnings
}
