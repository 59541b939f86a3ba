//! Finds a repository's clusters for `talgate init`. It reads files, and builds nothing.

mod env_files;
mod flux;
mod found;
mod names;
mod plain;

use std::path::Path;

pub use found::{Cluster, Discovery, Place};

use super::contents::Index;
use super::files::{File, shown};
use super::manifest::{FLUX_GROUP, Role, is_document_kind};
use super::node::Node;
use super::sources::{BOOTSTRAP, Declarations};
use crate::api::Diagnostic;
use crate::load::{self, tree};

/// `otherwise` is the cluster to give if none is found.
pub fn discover(index: &Index, declarations: &Declarations, otherwise: Cluster) -> Result<Discovery, Diagnostic> {
    let mut ours = index.files.search(|_, text| load::may_hold_ours(text));
    let kinds = |file: &File| -> Vec<String> {
        let objects = file.manifests.iter().flat_map(|manifest| manifest.with_role(Role::Ours));
        objects.map(|object| object.node.kind().to_owned()).filter(|kind| is_document_kind(kind)).collect()
    };
    ours.retain(|file| !kinds(file).is_empty());
    let has_upgrades = ours.iter().flat_map(|file| kinds(file)).any(|kind| kind.ends_with("Upgrade"));
    let argo = index.files.search(|_, text| text.contains("argoproj.io/v") && text.contains("Application"));
    let objects = argo.iter().flat_map(|file| &file.manifests).flat_map(|manifest| manifest.objects());
    let applications: Vec<Node> =
        objects.map(|it| &it.node).filter(|it| it.is("argoproj.io", "Application")).cloned().collect();

    let mut notes = Vec::new();
    let flux_files = index.files.search(|_, text| text.contains(FLUX_GROUP));
    let kustomizations = || flux_files.iter().flat_map(|file| flux::kustomizations(file));
    let has_flux = kustomizations().next().is_some();
    let mut clusters = flux::clusters(index, declarations, &flux_files, &mut notes);
    let is_root_walked = !index.has_kustomization(Path::new(""))
        && (clusters.iter().any(|it| it.home == *"")
            || kustomizations().any(|it| {
                it.str("spec.sourceRef.name") == BOOTSTRAP && it.str("spec.path").trim_matches(['.', '/']).is_empty()
            }));
    let is_deployed = has_flux || !argo.is_empty();
    if clusters.is_empty() {
        let note =
            "Found Flux Kustomizations, but not the folder that they start from. Name it as the cluster's `flux`.";
        notes.extend(has_flux.then(|| note.to_owned()));
        clusters = plain::clusters(index, &ours, &applications, &mut notes);
    }
    if let Some(file) = ours
        .iter()
        .find(|file| file.path.iter().any(|it| it == "templates") && tree::find_template(&file.source.text).is_some())
    {
        notes.push(format!(
            "{} is a Helm template, and talgate renders none. Plan it with `helm template CHART | talgate plan -`.",
            shown(&file.path)
        ));
    }
    let is_found = !clusters.is_empty();
    clusters.extend((!is_found).then_some(otherwise));
    names::complete(index, &mut clusters, &mut notes);
    let discovery = Discovery { clusters, notes, is_found, has_upgrades, is_deployed, is_root_walked };
    index.files.spent.refusal().cloned().map_or(Ok(discovery), Err)
}
