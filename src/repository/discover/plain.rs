//! Finds the clusters of a repository that Argo CD, kustomize or kubectl applies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::found::{Cluster, Place};
use crate::repository::contents::Index;
use crate::repository::files::{File, shown};
use crate::repository::manifest::Role;
use crate::repository::node::Node;
use crate::repository::survey::folder_of;

/// A kustomization that nothing else includes, or a folder of loose files.
struct Unit {
    folder: PathBuf,
    is_built: bool,
    files: BTreeSet<PathBuf>,
}

/// `ours` are all files that hold our documents, and `applications` are Argo CD's.
pub fn clusters(index: &Index, ours: &[Arc<File>], applications: &[Node], notes: &mut Vec<String>) -> Vec<Cluster> {
    let units = units(index, ours, applications, notes);
    let kinds = |unit: &Unit| -> BTreeSet<_> {
        let manifests = ours.iter().filter(|file| unit.files.contains(&file.path)).flat_map(|file| &file.manifests);
        let kinds = manifests.flat_map(|manifest| manifest.with_role(Role::Ours)).map(|object| object.node.kind());
        kinds.filter(|kind| kind.ends_with("Upgrade")).collect()
    };
    let (shared, upgrading): (Vec<_>, Vec<_>) = units.iter().partition(|unit| kinds(unit).is_empty());
    let all_kinds: Vec<_> = upgrading.iter().flat_map(|unit| kinds(unit)).collect();
    // Two places with the same kind of upgrade are taken for two clusters.
    if BTreeSet::from_iter(&all_kinds).len() == all_kinds.len() {
        return Vec::from_iter(
            (!units.is_empty()).then(|| join(&Vec::from_iter(upgrading.into_iter().chain(shared)), notes)),
        );
    }
    let nearness = |a: &Unit, b: &Unit| a.folder.iter().zip(&b.folder).take_while(|(a, b)| a == b).count();
    let cluster = |unit: &&Unit| {
        let is_its = |other: &&&Unit| upgrading.iter().all(|rival| nearness(rival, other) <= nearness(unit, other));
        join(&Vec::from_iter([unit].into_iter().chain(shared.iter().filter(is_its)).copied()), notes)
    };
    upgrading.iter().map(cluster).collect()
}

/// One cluster of the first unit and the rest.
fn join(units: &[&Unit], notes: &mut Vec<String>) -> Cluster {
    let first = units[0];
    // To read an overlay as plain files would lose its patches, and to leave a policy out is at least warned of.
    let is_overlay = first.is_built && first.files.iter().any(|file| file.parent() != Some(&first.folder));
    if first.is_built && (is_overlay || units.len() == 1) {
        notes.extend(units[1..].iter().map(|it| {
            format!("{} does not include {}, so that is in no plan.", shown(&first.folder), shown(&it.folder))
        }));
        return Cluster::new(&first.folder, Place::Kustomize(first.folder.clone()));
    }
    let built = units.iter().filter(|unit| unit.is_built);
    notes.extend(
        built.map(|it| format!("The files of {} are read as they are, without its patches.", shown(&it.folder))),
    );
    let is_whole = |unit: &Unit| !unit.is_built && unit.folder != *"";
    let paths = units
        .iter()
        .flat_map(|unit| if is_whole(unit) { vec![unit.folder.clone()] } else { Vec::from_iter(unit.files.clone()) });
    Cluster::new(&first.folder, Place::Paths(Vec::from_iter(paths.collect::<BTreeSet<_>>())))
}

fn units(index: &Index, ours: &[Arc<File>], applications: &[Node], notes: &mut Vec<String>) -> Vec<Unit> {
    let kustomizations = index.files.folders().iter().filter(|folder| index.has_kustomization(folder));
    let builds: Vec<_> = kustomizations.map(|folder| (folder, index.contents(folder, &[]))).collect();
    let mut included: BTreeSet<&Path> =
        builds.iter().flat_map(|(_, it)| &it.uses[1..]).map(|it| &*it.layer.folder).collect();
    for application in applications {
        for source in application.get("spec.source").into_iter().chain(application.list("spec.sources")) {
            let Some(found) = source.get("path").and_then(|path| folder_of(index, path.text()?).ok()) else { continue };
            included.remove(found.path.as_path());
            let patches = source.get("kustomize.patches").or(source.get("kustomize.components"));
            if let Some(patches) = patches.filter(|_| index.contents(&found.path, &[]).our_files().next().is_some()) {
                notes.push(format!(
                    "What the Application changes at {} is in no plan; move it into a kustomization.",
                    patches.at.position()
                ));
            }
        }
    }
    let mut used = BTreeSet::new();
    let mut units = Vec::new();
    for (folder, contents) in &builds {
        let layer = &contents.uses[0].layer;
        let files: BTreeSet<_> = contents.our_files().cloned().collect();
        used.extend(layer.edits.iter().filter_map(|edit| edit.file.clone()).chain(files.clone()));
        if !files.is_empty() && !layer.is_component() && !included.contains(folder.as_path()) {
            units.push(Unit { folder: (*folder).clone(), is_built: true, files });
        }
    }
    let mut loose: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for file in ours.iter().filter(|file| !used.contains(&file.path)) {
        let folder = file.path.parent().unwrap_or(&file.path);
        // Beside a kustomization that leaves it out, a file is not applied.
        if !index.has_kustomization(folder) {
            loose.entry(folder.to_owned()).or_default().insert(file.path.clone());
        }
    }
    units.extend(loose.into_iter().map(|(folder, files)| Unit { folder, is_built: false, files }));
    units
}
