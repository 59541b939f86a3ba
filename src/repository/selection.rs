//! The part of a build that can lead to our documents or their variables. kustomize is given nothing else.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::contents::Contents;
use super::edits::{Action, Edit, Part, field, list};
use super::layer::Layer;
use super::manifest::{Manifest, Object, is_document_kind};
use super::node::Node;

pub struct Selection<'c> {
    pub contents: &'c Contents,
    /// The patches that a Flux Kustomization adds to the folder's own.
    added: &'c [Edit],
    manifests: HashSet<*const Manifest>,
    generators: HashSet<(&'c Path, usize)>,
    folders: HashSet<&'c Path>,
    pub objects: Vec<&'c Object>,
    /// The kind and name of each object, generated or not.
    names: BTreeSet<(&'c str, &'c str)>,
    kinds: BTreeSet<&'c str>,
}

impl<'c> Selection<'c> {
    pub fn new(contents: &'c Contents, added: &'c [Edit]) -> Self {
        let (manifests, generators, folders, objects, names, kinds) = Default::default();
        Self { contents, added, manifests, generators, folders, objects, names, kinds }
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn keep(&mut self, within: usize, manifest: &'c Arc<Manifest>) {
        if self.manifests.insert(Arc::as_ptr(manifest)) {
            self.objects.extend(manifest.objects());
            manifest.objects().iter().for_each(|object| self.name(object.node.kind(), object.node.name()));
        }
        self.keep_folder(within);
    }

    pub fn keep_generator(&mut self, within: usize, index: usize) {
        let layer = &self.contents.uses[within].layer;
        let (kind, entry) = &layer.generators[index];
        self.generators.insert((&layer.folder, index));
        self.name(kind, entry.str("name"));
        self.keep_folder(within);
    }

    fn name(&mut self, kind: &'c str, name: &'c str) {
        self.names.insert((kind, name));
        self.kinds.insert(kind);
    }

    fn keep_folder(&mut self, within: usize) {
        let contents = self.contents;
        self.folders.extend(contents.lineage(within).map(|at| contents.uses[at].layer.folder.as_path()));
    }

    pub fn has(&self, manifest: &Arc<Manifest>) -> bool {
        self.manifests.contains(&Arc::as_ptr(manifest))
    }

    pub fn has_folder(&self, folder: &Path) -> bool {
        self.folders.contains(folder)
    }

    /// Whether kustomize will come to this use of a layer.
    pub fn reaches(&self, within: usize) -> bool {
        self.contents.lineage(within).all(|at| self.has_folder(&self.contents.uses[at].layer.folder))
    }

    /// The first use of each layer that is built.
    pub fn layers(&self) -> Vec<(usize, &'c Layer)> {
        let mut seen = HashSet::new();
        let reached = self.contents.uses.iter().enumerate().filter(|&(within, _)| self.reaches(within));
        reached.filter(|(_, it)| seen.insert(&it.layer.folder)).map(|(within, it)| (within, &*it.layer)).collect()
    }

    pub fn generators(&self, layer: &'c Layer) -> impl Iterator<Item = &'c (&'static str, Node)> {
        let kept =
            layer.generators.iter().enumerate().filter(|&(index, _)| self.generators.contains(&(&layer.folder, index)));
        kept.map(|(_, generator)| generator)
    }

    /// Those that may touch an object that is kept.
    pub fn edits(&self, within: usize) -> Vec<&'c Edit> {
        let all = self.contents.uses[within].layer.edits.iter().chain(if within == 0 { self.added } else { &[] });
        let applies = |edit: &&'c Edit| match &edit.action {
            Ok(Action::Patch { .. }) if edit.target.is_none() => !self.parts(edit).is_empty(),
            _ => self.kinds.iter().any(|kind| edit.may_target(kind)),
        };
        all.filter(applies).collect()
    }

    /// Without a `target`, a patch for an object that is left out would fail the build.
    pub fn parts(&self, edit: &'c Edit) -> Vec<&'c Part> {
        let Ok(Action::Patch { parts, .. }) = &edit.action else { return Vec::new() };
        let applies = |part: &&Part| match &part.node {
            _ if edit.target.is_some() => true,
            Some(patch) if is_document_kind(patch.kind()) => true,
            Some(patch) => self.names.iter().any(|&(kind, name)| kind == patch.kind() && patch.name().contains(name)),
            None => self.kinds.iter().any(|kind| part.text.contains(kind)),
        };
        parts.iter().filter(applies).collect()
    }

    /// The entries of `vars` that an object uses.
    pub fn vars(&self, layer: &'c Layer) -> Vec<&'c Node> {
        let is_used = |var: &&Node| {
            let written = format!("$({})", var.str("name"));
            self.contents.items.iter().any(|item| self.has(&item.manifest) && item.manifest.text().contains(&written))
        };
        layer.kustomization.iter().flat_map(|node| list(node, "vars")).filter(is_used).collect()
    }

    /// Adds what the kept objects cannot be built without: components, and the objects that edits read or name.
    pub fn complete(&mut self) {
        let size = |it: &Self| it.manifests.len() + it.generators.len() + it.folders.len();
        let mut before = 0;
        while std::mem::replace(&mut before, size(self)) != before {
            for (within, used) in self.contents.uses.iter().enumerate() {
                if used.is_component && used.parent.is_some_and(|parent| self.reaches(parent)) {
                    self.keep_folder(within);
                }
                if self.reaches(within) {
                    for (kind, name) in self.needs(within) {
                        self.keep_named(&self.contents.scope(within), kind, name);
                    }
                }
            }
        }
    }

    fn needs(&self, within: usize) -> BTreeSet<(&'c str, &'c str)> {
        let selected = |selector: &'c Node| (selector.kind(), selector.str("name"));
        let vars = self.vars(&self.contents.uses[within].layer);
        let mut needs: BTreeSet<_> = vars.into_iter().filter_map(|var| field(var, "objref")).map(selected).collect();
        for edit in self.edits(within) {
            if let Ok(Action::Replacement(node)) = &edit.action {
                needs.extend(field(node, "source").map(selected));
            } else if edit.target.is_none() {
                needs.extend(self.parts(edit).iter().flat_map(|part| &part.node).map(|it| (it.kind(), it.name())));
            }
        }
        needs
    }

    /// An empty kind or name stands for any. A name may have been given a prefix or suffix on the way.
    fn keep_named(&mut self, scope: &Range<usize>, kind: &str, name: &str) {
        let fits = |its_kind: &str, its_name: &str| {
            (kind.is_empty() || kind == its_kind)
                && !its_name.is_empty()
                && (name.is_empty() || name.contains(its_name))
        };
        let contents = self.contents;
        for item in
            contents.items.iter().filter(|item| scope.contains(&item.within) && item.manifest.text().contains(kind))
        {
            if item.manifest.objects().iter().any(|object| fits(object.node.kind(), object.node.name())) {
                self.keep(item.within, &item.manifest);
            }
        }
        for within in scope.clone() {
            for (index, (kind, entry)) in contents.uses[within].layer.generators.iter().enumerate() {
                if fits(kind, entry.str("name")) {
                    self.keep_generator(within, index);
                }
            }
        }
    }
}
