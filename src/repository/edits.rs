//! The patches, replacements and transformers of a kustomization file or a Flux Kustomization.

use std::ops::Range;
use std::path::{Path, PathBuf};

use regex::RegexBuilder;

use super::files::{Files, Unfollowed};
use super::limits;
use super::manifest::{count, split};
use super::node::Node;
use crate::api::{Diagnostic, Location};
use crate::load::tree;

/// Built-in transformers that load no file.
const SELF_CONTAINED: [&str; 6] = ["Annotations", "Label", "Namespace", "Prefix", "Suffix", "PrefixSuffix"];
/// Those that touch only workloads or a name's hash.
const OF_WORKLOADS: [&str; 3] = ["ImageTag", "ReplicaCount", "Hash"];
/// Placing a value in a string reads the string from its start.
const LONGEST_PLACED: usize = 16 << 10;

pub struct Edit {
    /// The field that lists it, which decides when it is applied.
    pub field: &'static str,
    pub at: Location,
    /// Which objects a patch is for, if it does not say so itself.
    pub target: Option<Node>,
    pub action: Result<Action, Diagnostic>,
    /// The file that holds it, if it has one of its own.
    pub file: Option<PathBuf>,
}

pub enum Action {
    Patch { parts: Vec<Part>, options: Option<Node> },
    Replacement(Node),
    Transformer(Node),
}

/// One document of a patch.
pub struct Part {
    pub text: String,
    /// None if it does not parse.
    pub node: Option<Node>,
}

/// kustomize reads field names without regard to case.
pub fn field<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    let entry = node.entries().iter().find(|(key, _)| key.text().is_some_and(|key| key.eq_ignore_ascii_case(name)));
    entry.map(|(_, value)| value).filter(|value| !value.is_null())
}

pub fn list<'a>(node: &'a Node, name: &str) -> &'a [Node] {
    field(node, name).map_or(&[], Node::items)
}

pub fn unfollowed(written: &str, at: Option<&Location>, why: &Unfollowed) -> Diagnostic {
    Diagnostic { location: at.cloned(), ..Diagnostic::error(format!("`{written}` {why}")).help(why.way_out()) }
}

/// Whether a selector's `kind` or `name`, which is a regular expression, may match.
pub fn may_match(selector: &Node, name: &str, value: &str) -> bool {
    let Some(wanted) = field(selector, name).and_then(Node::text).filter(|it| !it.is_empty()) else { return true };
    if wanted.chars().all(|c| c.is_alphanumeric() || c == '-') {
        return wanted == value;
    }
    let regex = RegexBuilder::new(&format!("^(?:{wanted})$")).size_limit(1 << 16).build();
    regex.ok().is_none_or(|regex| regex.is_match(value))
}

impl Edit {
    pub fn may_target(&self, kind: &str) -> bool {
        match &self.action {
            Ok(Action::Replacement(node)) => list(node, "targets")
                .iter()
                .any(|target| field(target, "select").is_none_or(|select| may_match(select, "kind", kind))),
            _ => self.target.as_ref().is_none_or(|target| may_match(target, "kind", kind)),
        }
    }

    /// Whether it may change what a Flux Kustomization builds, which then cannot be told from that one's own file.
    pub fn redirects(&self) -> bool {
        self.may_target("Kustomization")
            && match &self.action {
                Ok(Action::Patch { parts, .. }) => parts.iter().flat_map(|it| &it.node).any(|it| redirects(it, 0)),
                Ok(Action::Replacement(node)) => {
                    let paths = list(node, "targets").iter().flat_map(|target| list(target, "fieldPaths"));
                    paths.filter_map(Node::text).any(|path| is_redirecting(&path.replace('.', "/")))
                }
                _ => false,
            }
    }
}

fn is_redirecting(pointer: &str) -> bool {
    let pointer = pointer.trim_start_matches('/');
    ["", "spec"].contains(&pointer) || ["spec/path", "spec/components"].iter().any(|it| pointer.starts_with(it))
}

fn redirects(patch: &Node, depth: usize) -> bool {
    patch.get("spec.path").or(patch.get("spec.components")).is_some()
        || patch.items().iter().any(|operation| is_redirecting(operation.str("path")))
        || holds_redirect(patch, depth)
}

/// Whether there is a patch within `node` that may change what a Flux Kustomization builds.
pub fn holds_redirect(node: &Node, depth: usize) -> bool {
    let is_for_flux = |it: &&Node| it.get("target").is_none_or(|target| may_match(target, "kind", "Kustomization"));
    let texts = node.descendants().filter(is_for_flux).filter_map(|entry| entry.get("patch")?.text());
    texts.filter(|text| text.contains("path") || text.contains("components")).any(|text| {
        let mut parts = split(text).filter_map(|bytes| Node::parse(&text[bytes], &node.at));
        depth > limits::DEPTH || parts.any(|patch| redirects(&patch, depth + 1))
    })
}

pub struct Reader<'a> {
    pub files: &'a Files,
    pub folder: &'a Path,
}

impl Reader<'_> {
    /// In the order in which they are applied.
    pub fn of_kustomization(&self, node: &Node) -> Vec<Edit> {
        let mut edits = Vec::new();
        for entry in list(node, "patchesStrategicMerge") {
            edits.push(self.edit("patchesStrategicMerge", entry, self.parts_or_file(entry)));
        }
        for name in ["patches", "patchesJson6902"] {
            edits.extend(list(node, name).iter().map(|entry| self.patch(name, entry, "patch")));
        }
        edits.extend(self.replacements("replacements", node));
        edits.extend(list(node, "transformers").iter().flat_map(|entry| self.transformers(entry)));
        edits
    }

    /// Flux's patches are always inline.
    pub fn of_flux(&self, kustomization: &Node) -> Vec<Edit> {
        let edit = |entry: &Node| {
            let parts = entry.get("patch").map(|patch| self.inline(patch)).unwrap_or_default();
            self.edit("patches", entry, Ok((parts, None)))
        };
        kustomization.list("spec.patches").iter().map(edit).collect()
    }

    fn patch(&self, listed_in: &'static str, entry: &Node, inline: &str) -> Edit {
        let parts = match (field(entry, "path").filter(|path| path.text() != Some("")), field(entry, inline)) {
            (Some(path), None) => self.file(path),
            (None, Some(patch)) => Ok((self.inline(patch), None)),
            _ => Err(Diagnostic::error(format!("a patch needs either `path` or `{inline}`")).at(entry.at.clone())),
        };
        self.edit(listed_in, entry, parts)
    }

    fn edit(&self, listed_in: &'static str, entry: &Node, read: Read) -> Edit {
        let file = read.as_ref().ok().and_then(|(_, file)| file.clone());
        let action = read.map(|(parts, _)| Action::Patch { parts, options: field(entry, "options").cloned() });
        Edit { field: listed_in, at: entry.at.clone(), target: field(entry, "target").cloned(), action, file }
    }

    fn replacements(&self, listed_in: &'static str, node: &Node) -> Vec<Edit> {
        let of_entry = |entry: &Node| {
            let edit = |action, file| Edit { field: listed_in, at: entry.at.clone(), target: None, action, file };
            let Some(path) = field(entry, "path") else {
                return vec![edit(Ok(Action::Replacement(entry.clone())), None)];
            };
            let (documents, file) = match self.file(path).and_then(|read| parsed(read, path)) {
                Ok(read) => read,
                Err(error) => return vec![edit(Err(error), None)],
            };
            let all = documents
                .iter()
                .flat_map(|it| if it.items().is_empty() { std::slice::from_ref(it) } else { it.items() });
            all.map(|node| edit(Ok(Action::Replacement(node.clone())), file.clone())).collect()
        };
        list(node, "replacements").iter().flat_map(of_entry).collect()
    }

    fn transformers(&self, entry: &Node) -> Vec<Edit> {
        const FIELD: &str = "transformers";
        let edit = |action| Edit { field: FIELD, at: entry.at.clone(), target: None, action, file: None };
        let of_config = |config: &Node| {
            let kind = config.kind().strip_suffix("Transformer").filter(|_| config.str("apiVersion") == "builtin");
            match kind.unwrap_or_default() {
                "Patch" => vec![self.patch(FIELD, config, "patch")],
                "PatchJson6902" => vec![self.patch(FIELD, config, "jsonOp")],
                "PatchStrategicMerge" => {
                    let patches = list(config, "paths").iter().chain(field(config, "patches"));
                    patches.map(|patch| self.edit(FIELD, patch, self.parts_or_file(patch))).collect()
                }
                "Replacement" => self.replacements(FIELD, config),
                kind if SELF_CONTAINED.contains(&kind) => vec![edit(Ok(Action::Transformer(config.clone())))],
                kind if OF_WORKLOADS.contains(&kind) => Vec::new(),
                _ => vec![edit(Err(unfollowed(config.kind(), Some(&config.at), &Unfollowed::Plugin)))],
            }
        };
        match self.configs(entry, 0) {
            Ok(configs) => configs.iter().flat_map(of_config).collect(),
            Err(error) => vec![edit(Err(error))],
        }
    }

    /// The transformers in a text, a file or a folder. A folder is not built, since they must be seen before they run.
    fn configs(&self, entry: &Node, depth: usize) -> Result<Vec<Node>, Diagnostic> {
        let written = entry.text().unwrap_or_default();
        let folder = self.files.follow(self.folder, written).ok().filter(|found| found.is_folder);
        let Some((folder, (file, _))) =
            folder.and_then(|it| Some((it.path.clone(), self.files.kustomization(&it.path)?)))
        else {
            return Ok(parsed(self.parts_or_file(entry)?, entry)?.0);
        };
        if depth > limits::DEPTH {
            return Err(unfollowed(written, Some(&entry.at), &Unfollowed::Loop));
        }
        let inner = Reader { files: self.files, folder: &folder };
        let name = Node::string(&file.file_name().unwrap_or_default().to_string_lossy(), &entry.at);
        let mut configs = Vec::new();
        for kustomization in parsed(inner.file(&name)?, entry)?.0 {
            let is_plain = |key: &&Node| matches!(key.text(), Some("apiVersion" | "kind" | "resources" | "namespace"));
            if let Some(key) = kustomization.entries().iter().map(|(key, _)| key).find(|key| !is_plain(key)) {
                let error =
                    Diagnostic::error("in a folder of transformers, talgate follows only `resources` and `namespace`");
                return Err(error.at(key.at.clone()).help("write the transformers as they are meant to be"));
            }
            for resource in kustomization.list("resources") {
                configs.extend(inner.configs(resource, depth + 1)?);
            }
            if let Some(namespace) = kustomization.get("namespace") {
                configs.iter_mut().for_each(|config| config.set(&["metadata", "namespace"], namespace.clone()));
            }
        }
        Ok(configs)
    }

    fn parts_or_file(&self, entry: &Node) -> Read {
        let is_inline = entry.text().is_some_and(|text| text.trim().contains('\n') || text.starts_with('{'));
        if is_inline { Ok((self.inline(entry), None)) } else { self.file(entry) }
    }

    fn inline(&self, scalar: &Node) -> Vec<Part> {
        let text = scalar.text().unwrap_or_default();
        self.parts(text, &|bytes| match text.len() <= LONGEST_PLACED {
            true => scalar.at.last_set().within(text, bytes),
            false => scalar.at.last_set().clone(),
        })
    }

    fn file(&self, path: &Node) -> Read {
        let written = path.text().unwrap_or_default();
        let file = self.files.open(self.folder, written).map_err(|why| unfollowed(written, Some(&path.at), &why))?;
        let place = |bytes: &Range<usize>| Location::File { file: file.source.clone(), bytes: bytes.clone() };
        Ok((self.parts(&file.source.text, &place), Some(file.path.clone())))
    }

    fn parts(&self, text: &str, place: &dyn Fn(&Range<usize>) -> Location) -> Vec<Part> {
        let part = |bytes: Range<usize>| {
            let (trees, fault) = tree::parse_text(&text[bytes.clone()]);
            let place = |within: &Range<usize>| place(&(bytes.start + within.start..bytes.start + within.end));
            let tree = trees.first().filter(|tree| fault.is_none() && self.files.spent.values(count(tree)));
            let node = tree.map(|tree| Node::new(tree, &place));
            (node.is_some() || fault.is_some()).then(|| Part { text: text[bytes.clone()].to_owned(), node })
        };
        split(text).filter_map(part).collect()
    }
}

/// A text's documents, and the file that held them.
type Read = Result<(Vec<Part>, Option<PathBuf>), Diagnostic>;

fn parsed(
    (parts, file): (Vec<Part>, Option<PathBuf>),
    named_by: &Node,
) -> Result<(Vec<Node>, Option<PathBuf>), Diagnostic> {
    let nodes: Option<_> = parts.into_iter().map(|part| part.node).collect();
    Ok((nodes.ok_or_else(|| Diagnostic::error("what this names is not valid YAML").at(named_by.at.clone()))?, file))
}
