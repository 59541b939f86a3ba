//! One folder as kustomize reads it: its kustomization file, or else the one that Flux would generate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::edits::{Action, Edit, Reader, field, list, unfollowed};
use super::files::{File, Files, Found, KUSTOMIZATION_NAMES, Unfollowed, is_yaml, shown};
use super::limits;
use super::manifest::{count, names_our_kind};
use super::node::{Body, Node};
use crate::api::{Diagnostic, Location};
use crate::load::tree;

pub struct Layer {
    pub folder: PathBuf,
    /// None if the folder has none, or none that can be read. Its `resources` are then what a walk finds.
    pub kustomization: Option<Node>,
    /// Why its kustomization file cannot be read.
    pub fault: Option<Diagnostic>,
    pub resources: Vec<Entry>,
    pub components: Vec<Entry>,
    /// Each entry of `configMapGenerator` and `secretGenerator`, and the kind that it makes.
    pub generators: Vec<(&'static str, Node)>,
    pub edits: Vec<Edit>,
}

#[derive(Clone)]
pub struct Entry {
    pub written: String,
    /// None for what a walk found.
    pub at: Option<Location>,
    pub target: Result<Target, Unfollowed>,
    pub through_link: bool,
}

#[derive(Clone)]
pub enum Target {
    File(Arc<File>),
    Folder(PathBuf),
}

impl Entry {
    pub fn listed(files: &Files, folder: &Path, node: &Node) -> Self {
        let written = node.text().unwrap_or_default();
        Self::new(files, written, Some(&node.at), files.follow(folder, written))
    }

    fn new(files: &Files, written: &str, at: Option<&Location>, found: Result<Found, Unfollowed>) -> Self {
        let through_link = found.as_ref().is_ok_and(|found| found.through_link);
        let target = found.and_then(|found| match found.is_folder {
            true => Ok(Target::Folder(found.path)),
            false => files.read(&found).map(Target::File),
        });
        Self { written: written.to_owned(), at: at.cloned(), target, through_link }
    }

    pub fn file(&self) -> Option<&Arc<File>> {
        if let Ok(Target::File(file)) = &self.target { Some(file) } else { None }
    }

    pub fn refusal(&self, why: &Unfollowed) -> Diagnostic {
        unfollowed(&self.written, self.at.as_ref(), why)
    }
}

impl Layer {
    pub fn read(files: &Files, folder: &Path) -> Self {
        let (kustomization, fault, resources, components, generators, edits) = Default::default();
        let mut layer =
            Self { folder: folder.to_owned(), kustomization, fault, resources, components, generators, edits };
        match files.kustomization(folder).map(|(path, found)| parse(files, &path, found)) {
            Some(Ok(node)) => layer.list(files, node),
            unread => {
                layer.fault = unread.and_then(Result::err);
                walk(files, folder, 0, &mut layer.resources);
            }
        }
        layer
    }

    fn list(&mut self, files: &Files, node: Node) {
        let entries = |name| list(&node, name).iter().map(|entry| Entry::listed(files, &self.folder, entry));
        self.resources = entries("resources").chain(entries("bases")).collect();
        self.components = entries("components").collect();
        let never = |written: &str, at: &Location, why| Entry::new(files, written, Some(at), Err(why));
        for plugin in list(&node, "generators") {
            let name = plugin.text().filter(|text| !text.contains('\n')).unwrap_or("generators");
            self.resources.push(never(name, &plugin.at, Unfollowed::Plugin));
        }
        let charts = list(&node, "helmCharts").iter().chain(list(&node, "helmChartInflationGenerator"));
        for chart in charts.filter(|chart| may_render_ours(files, &self.folder, chart)) {
            self.resources.push(never(chart.str("name"), &chart.at, Unfollowed::Chart));
        }
        for (name, kind) in [("configMapGenerator", "ConfigMap"), ("secretGenerator", "Secret")] {
            self.generators.extend(list(&node, name).iter().map(|entry| (kind, entry.clone())));
        }
        self.edits = Reader { files, folder: &self.folder }.of_kustomization(&node);
        self.kustomization = Some(node);
    }

    pub fn namespace(&self) -> Option<&str> {
        let transformed = self.edits.iter().rev().find_map(|edit| match &edit.action {
            Ok(Action::Transformer(it)) if it.kind() == "NamespaceTransformer" && it.str("unsetOnly") != "true" => {
                Some(it.namespace())
            }
            _ => None,
        });
        transformed.or_else(|| field(self.kustomization.as_ref()?, "namespace")?.text()).filter(|it| !it.is_empty())
    }

    pub fn is_component(&self) -> bool {
        self.kustomization.as_ref().is_some_and(|node| node.kind() == "Component")
    }
}

fn parse(files: &Files, path: &Path, found: Result<Found, Unfollowed>) -> Result<Node, Diagnostic> {
    let file = found.and_then(|found| files.read(&found)).map_err(|why| unfollowed(&shown(path), None, &why))?;
    let place = |bytes: &std::ops::Range<usize>| Location::File { file: file.source.clone(), bytes: bytes.clone() };
    let node = match tree::parse(&file.source) {
        (_, Some(fault)) => return Err(fault),
        (trees, None) => match trees.first().filter(|tree| files.spent.values(count(tree))) {
            Some(tree) => Node::new(tree, &place),
            None => Node::map([], &place(&(0..0))),
        },
    };
    let lists = ["resources", "bases", "components", "patches", "patchesStrategicMerge", "patchesJson6902"];
    let lists = lists.iter().chain(&["replacements", "transformers", "configMapGenerator", "secretGenerator"]);
    let wrong =
        lists.filter_map(|name| Some((name, field(&node, name)?))).find(|(_, it)| !matches!(it.body, Body::List(_)));
    match wrong {
        Some((name, value)) => Err(Diagnostic::error(format!("`{name}` must be a list")).at(value.at.clone())),
        None if !matches!(node.body, Body::Map(_)) => Err(Diagnostic::error("this is no kustomization").at(node.at)),
        None => Ok(node),
    }
}

/// A published chart is taken to hold none of our documents, unless its values do.
fn may_render_ours(files: &Files, folder: &Path, chart: &Node) -> bool {
    let named = chart.get("valuesFile").into_iter().chain(chart.list("additionalValuesFiles"));
    let mut values = named.filter_map(|path| files.open(folder, path.text()?).ok());
    chart.get("repo").is_none()
        || chart.descendants().filter_map(Node::text).any(names_our_kind)
        || values.any(|file| names_our_kind(&file.source.text))
}

/// As Flux lists a folder that has no kustomization file.
fn walk(files: &Files, folder: &Path, depth: usize, entries: &mut Vec<Entry>) {
    if depth > limits::DEPTH {
        return files.spent.refuse(&format!("{} folders within each other", limits::DEPTH));
    }
    let children = match files.children(folder) {
        Ok(children) => children,
        Err(why) => return entries.push(Entry::new(files, &shown(folder), None, Err(why))),
    };
    for (path, kind) in children {
        let is_own_file = depth == 0 && KUSTOMIZATION_NAMES.iter().any(|name| path.ends_with(name));
        let leaves = || kind.is_symlink() && files.find(&path).is_err_and(|why| why == Unfollowed::Outside);
        if kind.is_dir() && files.kustomization(&path).is_none() {
            walk(files, &path, depth + 1, entries);
        } else if kind.is_dir() || is_yaml(&path) && !is_own_file || path.extension().is_none() && leaves() {
            entries.push(Entry::new(files, &shown(&path), None, files.find(&path)));
        }
    }
}
