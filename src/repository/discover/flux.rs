//! Finds the folders that clusters' Flux is bootstrapped on.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::env_files;
use super::found::{Cluster, Place};
use crate::repository::contents::{Contents, Index};
use crate::repository::edits::list;
use crate::repository::files::{File, shown};
use crate::repository::manifest::Role;
use crate::repository::node::Node;
use crate::repository::sources::{BOOTSTRAP, Declarations, Sources};
use crate::repository::survey::{Survey, folder_of, folders_like};

struct Root {
    folder: PathBuf,
    /// Whether a FluxInstance names it, or it holds its own Kustomization. Otherwise nothing else applies it.
    is_declared: bool,
    survey: Survey,
    /// Those that hold a Flux Kustomization, in its own build and in all that follow.
    files: BTreeSet<PathBuf>,
    ours: BTreeSet<PathBuf>,
    /// Whether a ResourceSet is on the way to our documents.
    is_templated: bool,
}

fn flux_files(contents: &Contents) -> impl Iterator<Item = &PathBuf> {
    contents.objects(Role::Flux).map(|(item, _)| &item.file.path)
}

pub fn kustomizations(file: &File) -> impl Iterator<Item = &Node> {
    file.manifests.iter().flat_map(|manifest| manifest.with_role(Role::Flux)).map(|object| &object.node)
}

/// `files` are all that may hold a Flux Kustomization.
pub fn clusters(
    index: &Index,
    declarations: &Declarations,
    files: &[Arc<File>],
    notes: &mut Vec<String>,
) -> Vec<Cluster> {
    let root = |(folder, is_declared): (PathBuf, bool)| {
        let sources = Sources::new(index, declarations, &folder);
        let survey = Survey::of_folder(index, &sources, &folder);
        let files = survey.builds.iter().flat_map(|(contents, _)| flux_files(contents)).cloned().collect();
        let is_templated = survey
            .builds
            .iter()
            .flat_map(|(contents, _)| contents.objects(Role::ResourceSet))
            .any(|(item, _)| !Survey::of_resource_set(index, &sources, &item.manifest).our_files().is_empty());
        Root { folder, is_declared, files, ours: survey.our_files(), is_templated, survey }
    };
    let mut roots: Vec<_> = candidates(index, declarations, files).into_iter().map(root).collect();
    roots.retain(|root| {
        root.survey.builds.len() > 1 || root.is_declared && !(root.files.is_empty() && root.ours.is_empty())
    });
    let (mut with_ours, without): (Vec<_>, Vec<_>) =
        roots.iter().filter(|root| is_a_cluster(root, &roots)).partition(|root| !root.ours.is_empty());
    if with_ours.is_empty() {
        with_ours = without;
    } else {
        let left_out = without.iter().filter(|root| root.is_declared || root.is_parent());
        notes.extend(
            left_out.map(|it| {
                format!("Left out the Flux path {}, which leads to no upgrade or policy.", shown(&it.folder))
            }),
        );
    }
    with_ours.into_iter().map(|root| root.cluster(index, notes)).collect()
}

/// Each with whether it is declared.
fn candidates(index: &Index, declarations: &Declarations, files: &[Arc<File>]) -> BTreeMap<PathBuf, bool> {
    let syncs =
        declarations.get(index).syncs.iter().filter_map(|sync| folder_of(index, sync.get("path")?.text()?).ok());
    let mut found: BTreeMap<_, _> = syncs.map(|folder| (folder.path, true)).collect();
    let mut applied = HashSet::new();
    let mut own_folders = BTreeMap::new();
    for file in files {
        for kustomization in kustomizations(file) {
            // Other sources are often built from their root.
            let is_ours = |folder: &PathBuf| *folder != *"" || kustomization.str("spec.sourceRef.name") == BOOTSTRAP;
            for folder in folders_like(index, kustomization.str("spec.path")).into_iter().filter(is_ours) {
                let (own, others): (Vec<_>, Vec<_>) =
                    flux_files(&index.contents(&folder, &[])).cloned().partition(|it| *it == file.path);
                applied.extend(others);
                own_folders.extend(own.into_iter().map(|file| (file, folder.clone())));
            }
        }
    }
    let is_first = |file: &&Arc<File>| kustomizations(file).next().is_some() && !applied.contains(&file.path);
    for file in files.iter().filter(is_first) {
        match own_folders.get(&file.path) {
            Some(folder) => drop(found.insert(folder.clone(), true)),
            None => drop(found.entry(outermost(index, &file.path)).or_default()),
        }
    }
    found
}

/// The highest folder that is meant to be built with this file in it.
fn outermost(index: &Index, file: &Path) -> PathBuf {
    let own = file.parent().unwrap_or(file);
    let is_meant =
        |folder: &&Path| folder.parent().is_some_and(|it| it.ends_with("clusters")) || index.has_kustomization(folder);
    let includes = |folder: &&Path| flux_files(&index.contents(folder, &[])).any(|it| it == file);
    own.ancestors().filter(is_meant).filter(includes).last().unwrap_or(own).to_owned()
}

/// A Kustomization that nothing applies may as well be an app that was switched off.
fn is_a_cluster(root: &Root, all: &[Root]) -> bool {
    let mut others = all.iter().filter(|other| other.folder != root.folder);
    let is_within =
        |other: &Root| root.files.is_subset(&other.files) && (other.is_declared || root.files != other.files);
    let mut declared = all.iter().filter(|it| it.is_declared).peekable();
    if root.is_declared || others.clone().any(is_within) {
        return root.is_declared;
    }
    let has_more = root.ours.iter().any(|file| !others.clone().any(|it| it.is_declared && it.ours.contains(file)));
    match declared.peek() {
        Some(_) => declared.any(|it| it.folder.parent() == root.folder.parent()) || has_more && root.is_parent(),
        None => {
            root.is_parent()
                || others.clone().all(|it| !it.is_parent())
                || others.any(|it| it.is_parent() && it.folder.parent() == root.folder.parent())
        }
    }
}

impl Root {
    /// Whether its Kustomizations apply further ones.
    fn is_parent(&self) -> bool {
        self.survey.builds.iter().skip(1).any(|(contents, _)| {
            flux_files(contents).next().is_some() || contents.objects(Role::ResourceSet).next().is_some()
        })
    }

    fn cluster(&self, index: &Index, notes: &mut Vec<String>) -> Cluster {
        if !self.is_templated {
            return Cluster::new(&self.folder, Place::Flux(self.folder.clone()));
        }
        notes.push(format!(
            "From {}, a ResourceSet applies the upgrades, and talgate renders no template. So they are read as plain \
             files, without patches: check `paths` and `varFiles`.",
            shown(&self.folder)
        ));
        let folders: BTreeSet<_> = self.ours.iter().filter_map(|file| file.parent()).map(Path::to_owned).collect();
        Cluster {
            var_files: self.env_files(index),
            ..Cluster::new(&self.folder, Place::Paths(Vec::from_iter(folders)))
        }
    }

    /// The generators' files that set a variable of our documents.
    fn env_files(&self, index: &Index) -> Vec<PathBuf> {
        let builds = || self.survey.builds.iter().map(|(contents, _)| contents);
        let texts = builds().flat_map(|contents| contents.objects(Role::Ours)).map(|(item, _)| item.manifest.text());
        let layers = builds().flat_map(|contents| &contents.uses).map(|used| &used.layer);
        let files = layers.flat_map(|layer| {
            let envs = layer
                .generators
                .iter()
                .filter(|(kind, _)| *kind == "ConfigMap")
                .flat_map(|(_, entry)| list(entry, "envs"));
            envs.filter_map(|path| index.files.open(&layer.folder, path.text()?).ok())
        });
        env_files::setting(texts, files)
    }
}
