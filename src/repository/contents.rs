//! All that one build takes in, found without building it.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::cache::Cache;
use super::edits::{Edit, holds_redirect};
use super::files::{File, Files, Unfollowed, shown};
use super::layer::{Entry, Layer, Target};
use super::limits;
use super::manifest::{Manifest, Object, Role, pattern};
use super::node::Node;
use crate::api::Diagnostic;

/// A repository's files and folders, each read once for all clusters.
pub struct Index {
    pub files: Files,
    layers: Cache<PathBuf, Arc<Layer>>,
    contents: Cache<(PathBuf, Vec<PathBuf>), Arc<Contents>>,
}

#[derive(Default)]
pub struct Contents {
    /// The folder that is built comes first, and each layer before those that it includes.
    pub uses: Vec<Use>,
    pub items: Vec<Item>,
    pub gaps: Vec<Gap>,
    /// Whether a patch in it may change what a Flux Kustomization builds.
    pub redirects: bool,
    /// Those of `items` that are ours, or that have Flux make more objects.
    notable: Vec<usize>,
}

/// A layer, each time that it is included.
pub struct Use {
    pub layer: Arc<Layer>,
    pub parent: Option<usize>,
    pub is_component: bool,
    pub depth: usize,
    /// What the outermost `namespace` makes of its objects.
    pub namespace: Option<String>,
    /// It and the uses within it.
    pub span: Range<usize>,
}

pub struct Item {
    pub within: usize,
    pub file: Arc<File>,
    pub manifest: Arc<Manifest>,
}

/// Something that cannot be followed.
pub struct Gap {
    pub within: usize,
    pub why: Unfollowed,
    pub error: Diagnostic,
    /// The file, if a walk found it.
    pub walked: Option<PathBuf>,
    /// A component may patch whatever is beside it.
    pub is_component: bool,
    /// Whether there is reason to think that it holds one of our documents.
    pub is_suspect: bool,
}

/// Whether the last names in a path or address are those that people give to upgrades and their policies, and not to CRDs.
pub fn sounds_like_ours(names: [&str; 2]) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| pattern("(?i-u)talgate|tuppr|talos|upgrade|polic"));
    let parts = || names.iter().flat_map(|name| name.trim_end_matches('/').rsplit('/').take(2));
    parts().any(|part| WORDS.is_match(part)) && !parts().any(|part| part.contains("crd"))
}

impl Index {
    pub fn new(root: &Path) -> Self {
        Self { files: Files::new(root), layers: Cache::default(), contents: Cache::default() }
    }

    fn layer(&self, folder: &Path) -> Arc<Layer> {
        self.layers.get(folder.to_owned(), || Arc::new(Layer::read(&self.files, folder)))
    }

    pub fn has_kustomization(&self, folder: &Path) -> bool {
        self.files.kustomization(folder).is_some()
    }

    /// Of a folder, with the components that a Flux Kustomization adds.
    pub fn contents(&self, folder: &Path, components: &[PathBuf]) -> Arc<Contents> {
        self.contents.get((folder.to_owned(), components.to_vec()), || {
            let mut contents = Contents::default();
            contents.include(self, folder, None, false);
            components.iter().for_each(|component| contents.include(self, component, Some(0), true));
            contents.uses[0].span.end = contents.uses.len();
            contents.take_notice();
            Arc::new(contents)
        })
    }
}

impl Contents {
    fn include(&mut self, index: &Index, folder: &Path, parent: Option<usize>, is_component: bool) {
        let (layer, within) = (index.layer(folder), self.uses.len());
        let outer = parent.map(|parent| &self.uses[parent]);
        let depth = outer.map_or(0, |outer| outer.depth + 1);
        if depth > limits::DEPTH {
            return index.files.spent.refuse(&format!(
                "{} bases within each other, at {}",
                limits::DEPTH,
                shown(folder)
            ));
        }
        if within >= limits::LAYERS {
            return index.files.spent.refuse(&format!("{} bases in one build", limits::LAYERS));
        }
        let namespace = outer.and_then(|it| it.namespace.as_deref()).or(layer.namespace()).map(str::to_owned);
        self.uses.push(Use { layer: layer.clone(), parent, is_component, depth, namespace, span: within..within });
        let resources = layer.resources.iter().map(|entry| (entry, false));
        for (entry, is_component) in resources.chain(layer.components.iter().map(|entry| (entry, true))) {
            match &entry.target {
                _ if index.files.spent.refusal().is_some() => break,
                Ok(Target::File(_)) if is_component => {
                    self.gap(within, entry, Unfollowed::NoFolder, true);
                }
                Ok(Target::File(file)) if index.files.spent.values(file.manifests.len()) => {
                    let item =
                        |manifest: &Arc<Manifest>| Item { within, file: file.clone(), manifest: manifest.clone() };
                    self.items.extend(file.manifests.iter().map(item));
                }
                Ok(Target::File(_)) => {}
                Ok(Target::Folder(inner)) => {
                    // To kustomize, a folder above one that it is building is a loop too.
                    let again = self.lineage(within).filter(|&it| self.uses[it].layer.folder.starts_with(inner)).last();
                    match again {
                        Some(again) => self.gap(again, entry, Unfollowed::Loop, true),
                        None => self.include(index, inner, Some(within), is_component),
                    }
                }
                Err(why) => self.gap(within, entry, why.clone(), is_component),
            }
        }
        self.uses[within].span.end = self.uses.len();
    }

    fn gap(&mut self, within: usize, entry: &Entry, why: Unfollowed, is_component: bool) {
        let layer = &self.uses[within].layer;
        let is_named_so = sounds_like_ours([&entry.written, &shown(&layer.folder)]);
        let is_suspect = match why {
            Unfollowed::Outside => true,
            // Beside other things, it is most likely an operator's CRDs.
            Unfollowed::Remote | Unfollowed::Plugin => {
                is_named_so && layer.resources.iter().all(|it| it.target.is_err())
            }
            _ => is_named_so,
        };
        let walked = entry.at.is_none().then(|| entry.written.clone().into());
        self.gaps.push(Gap { within, error: entry.refusal(&why), why, walked, is_component, is_suspect });
    }

    fn take_notice(&mut self) {
        let has = |item: &Item, role| item.manifest.with_role(role).next().is_some();
        let is_notable = |item: &Item| [Role::Ours, Role::Flux, Role::ResourceSet].iter().any(|&role| has(item, role));
        self.notable = (0..self.items.len()).filter(|&at| is_notable(&self.items[at])).collect();
        let mut seen = HashSet::new();
        let mut layers = self.uses.iter().map(|it| &it.layer).filter(|layer| seen.insert(&layer.folder));
        self.redirects =
            self.objects(Role::Flux).next().is_some() && layers.any(|it| it.edits.iter().any(Edit::redirects));
    }

    /// A use, and those that it is within.
    pub fn lineage(&self, within: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(within), |&at| self.uses[at].parent)
    }

    /// The uses whose objects this one's patches see.
    pub fn scope(&self, within: usize) -> Range<usize> {
        let owner = self.lineage(within).find(|&at| !self.uses[at].is_component);
        self.uses[owner.unwrap_or(0)].span.clone()
    }

    pub fn objects(&self, role: Role) -> impl Iterator<Item = (&Item, &Object)> {
        let (all, notable) = match role {
            Role::Data | Role::Other => (&self.items[..], &[][..]),
            _ => (&[][..], &self.notable[..]),
        };
        let items = all.iter().chain(notable.iter().map(|&at| &self.items[at]));
        items.flat_map(move |item| item.manifest.with_role(role).map(move |object| (item, object)))
    }

    pub fn our_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.objects(Role::Ours).map(|(item, _)| &item.file.path)
    }

    /// Whether the Flux Kustomizations in it may build something else than their own text says.
    pub fn is_redirected_by(&self, parent: &Node) -> bool {
        self.redirects || self.objects(Role::Flux).next().is_some() && holds_redirect(parent, 0)
    }
}
