//! The documents of a file. Most are other people's, and are never parsed.

use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use regex::Regex;

use super::limits::Spent;
use super::node::Node;
use crate::api::{DOCUMENT_KINDS, Diagnostic, Location, SourceFile};
use crate::load::{self, tree, tree::Tree};

pub const FLUX_GROUP: &str = "kustomize.toolkit.fluxcd.io";
pub const OPERATOR_GROUP: &str = "fluxcd.controlplane.io";

/// One document's text.
pub struct Manifest {
    pub file: Arc<SourceFile>,
    bytes: Range<usize>,
    spent: Arc<Spent>,
    objects: OnceLock<Vec<Object>>,
    may_lead: OnceLock<bool>,
    may_be_data: OnceLock<bool>,
}

pub struct Object {
    /// With a fault, it holds only what could be made out: the type, the name and a `path`.
    pub node: Node,
    pub role: Role,
    pub fault: Option<Diagnostic>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// An upgrade, policy or catalog, or what was meant to be one.
    Ours,
    /// A Flux Kustomization.
    Flux,
    /// The Flux Operator's template for other objects.
    ResourceSet,
    /// A ConfigMap or Secret.
    Data,
    Other,
}

pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

pub fn is_document_kind(kind: &str) -> bool {
    DOCUMENT_KINDS.iter().any(|(ours, _)| *ours == kind)
}

/// As kustomize splits a stream: at each line that starts with `---`, which stays with what follows it.
pub fn split(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_separator = |&start: &usize| text[start + 3..].chars().next().is_none_or(char::is_whitespace);
    let starts = text.match_indices("\n---").map(|(offset, _)| offset + 1).filter(is_separator);
    starts.chain([text.len()]).scan(0, |start, end| Some(std::mem::replace(start, end)..end))
}

/// Each value that a line gives to `key`, in a text that need not parse.
pub fn values_of<'t>(text: &'t str, key: &'t str) -> impl Iterator<Item = (Range<usize>, &'t str)> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?m)(?:^[ \t-]*|[{,] *)([a-zA-Z]+): +(?:&[^ \n]+ +)?["']?((?:\$\{[^}\n]*\}|[^"'\#\r\n,{}])+)"#)
    });
    let values = LINE.captures_iter(text).filter(move |line| &line[1] == key).filter_map(|line| line.get(2));
    values.map(|value| (value.range(), value.as_str().trim()))
}

pub fn role(node: &Node) -> Role {
    match () {
        () if node.is(FLUX_GROUP, "Kustomization") => Role::Flux,
        () if node.is(OPERATOR_GROUP, "ResourceSet") => Role::ResourceSet,
        () if node.is("", "ConfigMap") || node.is("", "Secret") => Role::Data,
        () => Role::Other,
    }
}

/// How many values a tree has once its aliases are copied.
pub fn count(tree: &Tree<'_>) -> usize {
    let entries = tree.entries().iter().map(|(key, value)| count(key) + count(value));
    1 + tree.text().map_or(0, |text| text.len() / 128) + tree.items().iter().map(count).chain(entries).sum::<usize>()
}

impl Manifest {
    pub fn all(file: &Arc<SourceFile>, spent: &Arc<Spent>) -> Vec<Arc<Self>> {
        let manifest = |bytes| {
            let (objects, may_lead, may_be_data) = Default::default();
            Arc::new(Self { file: file.clone(), bytes, spent: spent.clone(), objects, may_lead, may_be_data })
        };
        split(&file.text).take_while(|_| spent.values(1)).map(manifest).collect()
    }

    pub fn text(&self) -> &str {
        &self.file.text[self.bytes.clone()]
    }

    pub fn place(&self, bytes: &Range<usize>) -> Location {
        Location::File { file: self.file.clone(), bytes: self.bytes.start + bytes.start..self.bytes.start + bytes.end }
    }

    /// Those in one role. The document is parsed only if its words allow that it has one.
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Object> {
        static FLUX: LazyLock<Regex> = LazyLock::new(|| pattern(r"kustomize\.toolkit\.fluxcd\.io/v|ResourceSet"));
        static DATA: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u)kind["']?\s*:[ -~]*(ConfigMap|Secret)"#));
        let may = match role {
            Role::Other => true,
            Role::Data => *self.may_be_data.get_or_init(|| DATA.is_match(self.text())),
            _ => *self.may_lead.get_or_init(|| FLUX.is_match(self.text()) || load::is_worth_parsing(self.text())),
        };
        (if may { self.objects() } else { &[] }).iter().filter(move |object| object.role == role)
    }

    /// Several for a `List`.
    pub fn objects(&self) -> &[Object] {
        self.objects.get_or_init(|| {
            let alone = SourceFile::new(&self.file.name, self.text());
            let mut objects = Vec::new();
            match tree::parse(&alone) {
                (_, Some(fault)) => objects.push(self.broken(self.placed(fault))),
                (trees, None) if self.spent.values(trees.iter().map(count).sum()) => {
                    trees.iter().for_each(|tree| self.add(&alone, tree, &mut objects));
                }
                _ => {}
            }
            objects
        })
    }

    fn add(&self, alone: &Arc<SourceFile>, tree: &Tree<'_>, objects: &mut Vec<Object>) {
        let is_list = tree.text_at(&["kind"]).is_some_and(|kind| kind.ends_with("List"));
        let items = tree.get("items").filter(|_| is_list).unwrap_or(tree).items();
        if items.iter().any(|item| item.get("kind").is_some()) {
            return items.iter().for_each(|item| self.add(alone, item, objects));
        }
        let node = Node::new(tree, &|bytes| self.place(bytes));
        let (role, fault) = match load::kind_of(alone, tree) {
            Ok(Some(kind)) if is_document_kind(kind) => (Role::Ours, None),
            Ok(_) => (role(&node), None),
            Err(diagnostic) => (Role::Ours, diagnostic.is_error().then(|| self.placed(diagnostic))),
        };
        objects.push(Object { node, role, fault });
    }

    fn broken(&self, fault: Diagnostic) -> Object {
        let mut node = Node::map([], &self.place(&(0..0)));
        for keys in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["spec", "path"]] {
            if let Some((bytes, value)) = values_of(self.text(), keys[keys.len() - 1]).next() {
                node.set(keys, Node::string(value, &self.place(&bytes)));
            }
        }
        let may_be_ours = load::may_hold_ours(self.text()) && names_our_kind(self.text());
        Object { role: if may_be_ours { Role::Ours } else { role(&node) }, node, fault: Some(fault) }
    }

    fn placed(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        if let Some(Location::File { bytes, .. }) = &diagnostic.location {
            diagnostic.location = Some(self.place(bytes));
        }
        diagnostic
    }
}

pub fn names_our_kind(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    DOCUMENT_KINDS.iter().any(|(kind, _)| text.contains(&kind.to_ascii_lowercase()))
}
