//! Values in a generator's files, which may be variables, secrets or templates.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::machine::{Entries, Stated};
use crate::api::{Diagnostic, Fact, Location, SourceFile, UnreadKey, Version};
use crate::load::limits::{self, SizeBudget};
use crate::load::tree::{Tree, VALUE_SIZE};
use crate::load::variables::{Unfilled, substitute};
use crate::load::{Root, Variables, at};

pub const MAX_SIZE: u64 = 8 << 20;
/// Stands in a template for an action that is not carried out.
pub const UNRENDERED: &str = "TALGATE-UNRENDERED";

/// Why Git does not hold a value.
#[derive(Debug, thiserror::Error)]
pub enum Hidden {
    #[error("the variable `{0}` has no value in talenv.yaml, in the cluster's `vars` or from --var")]
    Variable(String),
    #[error("it is encrypted, or kept elsewhere")]
    Secret,
    #[error("it comes from a template")]
    Template,
    #[error("it is not a plain value")]
    Malformed,
}

pub struct Reader<'a> {
    pub root: &'a Root,
    /// The one that the main file is in.
    pub folder: PathBuf,
    /// None: `${NAME}` is plain text.
    pub variables: Option<Variables>,
    /// Where variables were set.
    pub origins: HashMap<String, Location>,
    pub errors: Vec<Diagnostic>,
    pub notes: BTreeSet<String>,
    /// A setting for all nodes is copied to each.
    pub budget: SizeBudget,
    files: HashMap<PathBuf, Option<Arc<SourceFile>>>,
}

impl<'a> Reader<'a> {
    pub fn new(root: &'a Root, folder: &Path) -> Self {
        let (origins, errors, notes, budget, files) = Default::default();
        Self { root, folder: folder.to_owned(), variables: None, origins, errors, notes, budget, files }
    }

    pub fn report(&mut self, error: Diagnostic) {
        limits::report(&mut self.errors, error);
    }

    /// A file that the main one names. One that Git does not hold gets a note, since people ignore their secrets.
    pub fn file(&mut self, name: &Path, named_at: &Location) -> Option<Arc<SourceFile>> {
        if let Some(known) = self.files.get(name) {
            return known.clone();
        }
        let file = match self.root.locate(name) {
            Ok(_) if !self.root.has(name) => {
                self.notes.insert(format!(
                    "{} is not there, so what it sets is not read.",
                    crate::load::normalised(name).display()
                ));
                None
            }
            _ => self.root.read(name, MAX_SIZE).map_err(|error| self.report(error.at(named_at.clone()))).ok(),
        };
        self.files.insert(name.to_owned(), file.clone());
        file
    }

    pub fn fill(&mut self, text: &str) -> Result<String, Hidden> {
        static BARE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\$|\$([A-Za-z_][A-Za-z0-9_]*)").expect("the pattern is valid"));
        if !self.budget.take(VALUE_SIZE + text.len()) {
            return Err(Hidden::Malformed);
        }
        let text = match &self.variables {
            Some(variables) if text.contains('$') => {
                let braced = BARE.replace_all(text, |found: &regex::Captures<'_>| {
                    found.get(1).map_or(found[0].to_owned(), |name| format!("${{{}}}", name.as_str()))
                });
                substitute(&braced, variables, &mut self.budget).map_err(|unfilled| match unfilled {
                    Unfilled::Missing(name) => Hidden::Variable(name),
                    _ => Hidden::Malformed,
                })?
            }
            _ => text.to_owned(),
        };
        match text {
            _ if text.contains("ENC[") || text.starts_with("ref+") => Err(Hidden::Secret),
            _ if text.contains("{{") || text.contains(UNRENDERED) => Err(Hidden::Template),
            text => Ok(text),
        }
    }

    pub fn text(&mut self, tree: &Tree<'_>) -> Result<String, Hidden> {
        self.fill(if tree.is_null() { "" } else { tree.text().ok_or(Hidden::Malformed)? })
    }

    /// A setting, or `default` where it is left out. None if Git does not hold it.
    pub fn setting(&mut self, tree: Option<&Tree<'_>>, default: &str) -> Option<String> {
        let text = tree.map_or(Ok(String::new()), |tree| self.text(tree)).ok()?;
        Some(if text.is_empty() { default.to_owned() } else { text })
    }

    /// As Go's YAML reads one.
    pub fn flag(&mut self, tree: Option<&Tree<'_>>) -> Option<bool> {
        match self.setting(tree, "false")?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "y" => Some(true),
            "false" | "no" | "off" | "n" => Some(false),
            _ => None,
        }
    }

    /// A node's name. Its domain is often a secret, and is not needed.
    pub fn host(&mut self, file: &Arc<SourceFile>, node: &Tree<'_>, field: &str) -> Option<(String, Location)> {
        let Some(tree) = node.get(field).filter(|it| !it.is_null() && it.text() != Some("")) else {
            self.report(Diagnostic::error(format!("this node has no `{field}`")).at(at(file, &node.bytes)));
            return None;
        };
        let first_part = tree.text().and_then(|text| text.split_once('.')).map(|(name, _)| name);
        let host = self.text(tree).or_else(|hidden| first_part.and_then(|name| self.fill(name).ok()).ok_or(hidden));
        let location = at(file, &tree.bytes);
        match host {
            Ok(host) => return Some((host, location)),
            Err(hidden) => {
                let help = "write the name out, give its variable in `vars` or with --var, or use `talgate snapshot`";
                self.report(
                    Diagnostic::error(format!("this node's name is not known: {hidden}")).at(location).help(help),
                );
            }
        }
        None
    }

    /// One that is not known is an unknown fact, which only matters to an upgrade that needs it.
    pub fn version(&mut self, file: &Arc<SourceFile>, parent: &Tree<'_>, field: &str) -> Stated {
        let Some(tree) = parent.get(field).filter(|it| !it.is_null()) else {
            let version = Fact::unknown(format_args!("{} has no `{field}`", file.name));
            return Stated { version, source: at(file, &parent.bytes).position() };
        };
        let here = at(file, &tree.bytes);
        let version = match self.text(tree).map(|text| text.parse::<Version>()) {
            Ok(Ok(version)) => Fact::Known(version),
            Ok(Err(cause)) => Fact::unknown(format_args!("at {}, {cause}", here.position())),
            Err(hidden) => Fact::unknown(format_args!("`{field}` at {} cannot be read: {hidden}", here.position())),
        };
        let variable = tree.text().and_then(|text| text.strip_prefix('$')).map(|name| name.trim_matches(['{', '}']));
        let origin = variable.and_then(|name| self.origins.get(name));
        Stated { version, source: origin.unwrap_or(&here).position() }
    }

    pub fn entry(&mut self, key: String, value: Result<String, Hidden>, location: Location, entries: &mut Entries) {
        if self.budget.take(VALUE_SIZE + key.len()) {
            let value = value.map_err(|hidden| UnreadKey { key: key.clone(), cause: hidden.to_string(), location });
            entries.insert(key, value);
        }
    }
}
