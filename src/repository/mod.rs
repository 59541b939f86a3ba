//! A repository's documents as Flux or kustomize would apply them.
//!
//! `contents` finds what a build takes in, and `survey` where a Flux Kustomization leads, both without building.
//! `selection` keeps the part that can bear on our documents, `stage` writes that to a folder of its own, and the real
//! `kustomize` builds it. `trace` then gives each value its place in the user's files, and `substitute` fills in the
//! variables. `cluster` does so for each Kustomization on the way.

mod cache;
mod cluster;
mod contents;
pub mod discover;
mod documents;
mod edits;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod kustomize;
mod layer;
mod limits;
mod manifest;
mod node;
mod obstacles;
mod selection;
mod sources;
mod stage;
mod substitute;
mod survey;
#[cfg(test)]
mod tests;
mod trace;
mod variables;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use cluster::Built;

use self::cluster::Cluster;
use self::contents::Index;
use self::files::{Unfollowed, shown};
use self::manifest::{Role, is_document_kind};
use self::sources::{Declarations, Sources};
use crate::api::Diagnostic;
use crate::load::{self, Variables};

/// One revision of a repository, on disk. All of its clusters share what is read.
pub struct Repository {
    index: Index,
    declarations: Declarations,
}

/// Where a cluster's build starts, from the root.
#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Flux(&'a Path),
    Kustomize(&'a Path),
}

impl Repository {
    pub fn open(root: &Path) -> Self {
        Self { index: Index::new(root), declarations: Declarations::default() }
    }

    /// `given` stands in for the variables that Git does not hold. To find no document is no error.
    pub fn build(&self, entry: Entry<'_>, given: &Variables) -> Built {
        let (Entry::Flux(path) | Entry::Kustomize(path)) = entry;
        let index = &self.index;
        let folder = index.files.find(path).and_then(|it| it.is_folder.then_some(it.path).ok_or(Unfollowed::NoFolder));
        let failed = |error| Built { diagnostics: vec![error], ..Built::default() };
        let built = match &folder {
            Ok(folder) => {
                let sources = Sources::new(index, &self.declarations, folder);
                Cluster { index, sources, folder, by_flux: matches!(entry, Entry::Flux(_)), given }.build()
            }
            Err(why) => failed(edits::unfollowed(&shown(path), None, why)),
        };
        // Past a limit, whatever else was found may only come of what was not read.
        index.files.spent.refusal().cloned().map_or(built, failed)
    }

    /// Its clusters, or else `otherwise`.
    pub fn discover(&self, otherwise: discover::Cluster) -> Result<discover::Discovery, Diagnostic> {
        discover::discover(&self.index, &self.declarations, otherwise)
    }

    /// A warning for each upgrade, policy and catalog that is in none of the `reached` files.
    pub fn unreached(&self, reached: &BTreeSet<PathBuf>) -> Vec<Diagnostic> {
        let files = self.index.files.search(|path, text| !reached.contains(path) && load::may_hold_ours(text));
        let objects = files.iter().flat_map(|file| &file.manifests).flat_map(|manifest| manifest.with_role(Role::Ours));
        let warnings = objects.map(|object| &object.node).filter(|node| is_document_kind(node.kind())).map(|node| {
            Diagnostic::warning(format!("no cluster reaches this {}, so it is in no plan", node.kind()))
                .at(node.place("kind"))
                .help("list its file in a kustomization that a cluster builds, or in a cluster's `paths`")
        });
        let stopped = self.index.files.spent.refusal().map(|refusal| {
            Diagnostic::warning(format!("documents that no cluster reaches were not looked for: {}", refusal.message))
        });
        warnings.chain(stopped).collect()
    }
}
