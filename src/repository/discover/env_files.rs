//! Finds the env files that set a text's variables.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::repository::files::{File, Files};
use crate::repository::manifest::pattern;

/// Those of `files` that set a variable of `texts`, each once.
pub fn setting<'t>(texts: impl Iterator<Item = &'t str>, files: impl Iterator<Item = Arc<File>>) -> Vec<PathBuf> {
    let variable = pattern(r"\$\{([A-Za-z0-9_]+)");
    let names: HashSet<_> = texts.flat_map(|text| variable.captures_iter(text)).map(|it| it[1].to_owned()).collect();
    let sets_one = |file: &Arc<File>| {
        let mut assignments = file.source.text.lines().filter_map(|line| line.split_once('='));
        assignments.any(|(name, value)| names.contains(name) && !value.starts_with("ENC["))
    };
    let mut seen = HashSet::new();
    files.filter(sets_one).map(|file| file.path.clone()).filter(|path| seen.insert(path.clone())).collect()
}

/// The nearest one in or above its folder that sets the versions of a talconfig.yaml, if it has no talenv.yaml.
pub fn of_inventory(files: &Files, inventory: &File) -> Option<PathBuf> {
    let folder = inventory.path.parent().filter(|folder| files.follow(folder, "talenv.yaml").is_err())?;
    let is_version = |line: &&str| line.starts_with("talosVersion:") || line.starts_with("kubernetesVersion:");
    let near = folder.ancestors().flat_map(|folder| files.children(folder)).flatten();
    let named = near.filter(|(path, _)| path.extension().is_some_and(|extension| extension == "env"));
    let read = named.filter_map(|(path, _)| files.open(Path::new(""), path.to_str()?).ok());
    setting(inventory.source.text.lines().filter(is_version), read).into_iter().next()
}
