//! Names the clusters that were found, and pairs each with its machine configuration.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::env_files;
use super::found::Cluster;
use crate::repository::contents::Index;
use crate::repository::files::shown;

const INVENTORIES: [&str; 4] = ["talconfig.yaml", "talconfig.yml", "topf.yaml", "topf.yml"];
/// Folders that hold one folder for each cluster.
const PARENTS: [&str; 4] = ["clusters", "overlays", "environments", "envs"];
const ONLY: &str = "main";

struct Inventory {
    path: PathBuf,
    /// Its `clusterName`, or empty.
    name: String,
    var_file: Option<PathBuf>,
}

fn parts(path: &Path) -> Vec<String> {
    path.iter().map(|part| part.to_string_lossy().into_owned()).collect()
}

/// As talgate.yaml allows a name.
fn legal(name: &str) -> Option<String> {
    let name: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' }).take(56).collect();
    Some(name.trim_matches(['.', '_', '-']).to_owned()).filter(|name| !name.is_empty())
}

pub fn complete(index: &Index, clusters: &mut [Cluster], notes: &mut Vec<String>) {
    let files = index.files.listing().iter().filter(|path| INVENTORIES.iter().any(|name| path.ends_with(name)));
    let inventory = |path: &PathBuf| {
        let file = index.files.find(path).and_then(|found| index.files.read(&found)).ok();
        let mut objects = file.iter().flat_map(|file| &file.manifests).flat_map(|manifest| manifest.objects());
        let name = objects.find_map(|object| object.node.get("clusterName")?.text().filter(|name| !name.contains('$')));
        let var_file = file.as_ref().and_then(|file| env_files::of_inventory(&index.files, file));
        Inventory { path: path.clone(), var_file, name: name.unwrap_or_default().to_owned() }
    };
    let inventories: Vec<_> = files.map(inventory).collect();
    let homes: Vec<_> = clusters.iter().map(|cluster| parts(&cluster.home)).collect();
    let mut taken = BTreeSet::new();
    for (cluster, home) in clusters.iter_mut().zip(&homes) {
        let own: Vec<_> = home.iter().filter(|part| !homes.iter().all(|other| other.contains(part))).cloned().collect();
        let in_parent = home.windows(2).rfind(|pair| PARENTS.contains(&pair[0].as_str())).map(|pair| pair[1].clone());
        let telling = in_parent
            .filter(|name| homes.len() == 1 || own.contains(name))
            .or_else(|| Some(own.join("-")))
            .and_then(|it| legal(&it));
        let inventory = match (&inventories[..], &homes[..]) {
            ([only], [_]) => Some(only),
            _ => paired(&inventories, if homes.len() == 1 { home } else { &own }),
        };
        let name = telling.or_else(|| legal(&inventory?.name)).unwrap_or_else(|| ONLY.to_owned());
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        cluster.name =
            [name.clone()].into_iter().chain(numbered).find(|it| taken.insert(it.clone())).unwrap_or(name.clone());
        cluster.var_files.extend(inventory.and_then(|inventory| inventory.var_file.clone()));
        cluster.facts = inventory.map(|inventory| inventory.path.clone());
    }
    let unpaired =
        inventories.iter().filter(|it| clusters.iter().all(|cluster| cluster.facts.as_ref() != Some(&it.path)));
    notes.extend(unpaired.map(|it| {
        format!(
            "Could not tell whose {} is. If it is one of these clusters', make it that one's `facts`.",
            shown(&it.path)
        )
    }));
}

/// The one that shares the most names with the cluster. Another cluster's nodes would give a wrong plan, so a tie is none.
fn paired<'a>(inventories: &'a [Inventory], names: &[String]) -> Option<&'a Inventory> {
    let score = |inventory: &Inventory| {
        let is_common =
            |part: &String| inventories.len() > 1 && inventories.iter().all(|it| parts(&it.path).contains(part));
        let own = parts(&inventory.path).into_iter().filter(|part| !is_common(part)).chain([inventory.name.clone()]);
        own.filter(|part| names.contains(part)).count()
    };
    let best = inventories.iter().map(score).max().filter(|best| *best > 0)?;
    let mut winners = inventories.iter().filter(|inventory| score(inventory) == best);
    winners.next().filter(|_| winners.next().is_none())
}
