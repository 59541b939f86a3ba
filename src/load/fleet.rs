//! `talgate.yaml`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::convert::Converter;
use super::identify::identify;
use super::var_file::parse_var_file;
use super::{Root, Variables, at, files, tree};
use crate::api::schema::{self, Manifest};
use crate::api::{
    API_VERSION, CLUSTER_NAME_RULE, Diagnostic, Document, FleetSpec, Origin, Severity, SourceFile, is_cluster_name,
};

const MAX_SIZE: u64 = 4 << 20;
const MOST_CLUSTERS: usize = 1000;

/// None if the file is some other manifest. A mistake in one cluster's paths is found when that cluster is read, so
/// that it hides no other.
pub fn load_fleet(root: &Root, name: &Path) -> Result<Option<Document<FleetSpec>>, Vec<Diagnostic>> {
    parse_fleet(&root.read(name, MAX_SIZE).map_err(|error| vec![error])?)
}

pub(super) fn parse_fleet(file: &Arc<SourceFile>) -> Result<Option<Document<FleetSpec>>, Vec<Diagnostic>> {
    let (trees, fault) = tree::parse(file);
    let mut errors = Vec::from_iter(fault);
    let mut fleets = Vec::new();
    for tree in &trees {
        match identify(file, tree) {
            Ok(Some(candidate)) if candidate.kind == "Fleet" => fleets.push(tree),
            Ok(_) if tree.get("spec").unwrap_or(tree).get("clusters").is_none() => {}
            Ok(_) => {
                let error = Diagnostic::error("these clusters are not in a Fleet").at(at(file, &tree.bytes));
                errors.push(error.help(format!("write apiVersion: {API_VERSION}, kind: Fleet, and spec.clusters")));
            }
            Err(diagnostic) => errors.push(Diagnostic { severity: Severity::Error, ..diagnostic }),
        }
    }
    if let Some(second) = fleets.get(1) {
        let error = Diagnostic::error("this file has more than one Fleet").at(at(file, &second.bytes));
        errors.push(error.help("list all clusters in the first"));
    }
    let Some(tree) = fleets.first().filter(|_| errors.is_empty()) else {
        return if errors.is_empty() { Ok(None) } else { Err(errors) };
    };
    let listed = tree.get("spec").and_then(|spec| spec.get("clusters")).map_or(&[][..], tree::Tree::items);
    if let Some(extra) = listed.get(MOST_CLUSTERS) {
        let error = Diagnostic::error(format!("this Fleet has more than the limit of {MOST_CLUSTERS} clusters"));
        return Err(vec![error.at(at(file, &extra.bytes)).help("split it into files, and name each with --fleet")]);
    }

    let mut converter = Converter::new(file, &mut errors);
    converter.positions = Some(HashMap::new());
    let manifest = converter.read::<Manifest<FleetSpec>>(tree, &schema::of::<Manifest<FleetSpec>>());
    let origin = Origin::File { file: file.clone(), values: Arc::new(converter.positions.unwrap_or_default()) };
    let Some(Manifest { metadata, spec }) = manifest.filter(|_| errors.is_empty()) else { return Err(errors) };
    let errors = mistakes(&spec, &origin);
    let fleet = Document { name: metadata.name, annotations: metadata.annotations, spec, origin, tuppr: false };
    if errors.is_empty() { Ok(Some(fleet)) } else { Err(errors) }
}

fn mistakes(spec: &FleetSpec, origin: &Origin) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    if spec.clusters.is_empty() {
        let error = Diagnostic::error("this Fleet has no cluster").at(origin.locate("spec.clusters"));
        errors.push(error.help("add one, such as `- {name: main, flux: clusters/main}`"));
    }
    let mut first = HashMap::new();
    for (index, cluster) in spec.clusters.iter().enumerate() {
        let place = |field: &str| origin.locate(&format!("spec.clusters[{index}].{field}"));
        for (field, name) in [("name", Some(&cluster.name)), ("group", cluster.group.as_ref())] {
            if name.is_some_and(|name| !is_cluster_name(name)) {
                errors.push(
                    Diagnostic::error(format!("this cannot be a cluster's {field}"))
                        .at(place(field))
                        .help(CLUSTER_NAME_RULE),
                );
            }
        }
        if let Some(other) = first.insert(&cluster.name, place("name")) {
            let message = format!("there is another cluster named `{}`, at {}", cluster.name, other.position());
            errors.push(Diagnostic::error(message).at(place("name")).help("give each cluster a name of its own"));
        }
    }
    errors
}

/// Adds the variables of one of a repository's files.
pub fn read_var_file_in(root: &Root, name: &Path, variables: &mut Variables) -> Vec<Diagnostic> {
    root.read(name, files::MAX_DOCUMENTS_SIZE).map_or_else(|error| vec![error], |file| parse_var_file(&file, variables))
}
