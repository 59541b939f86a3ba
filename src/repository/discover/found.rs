//! What `talgate init` learns of a repository.

use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub struct Discovery {
    pub clusters: Vec<Cluster>,
    /// What was passed over or could not be told, each as a sentence.
    pub notes: Vec<String>,
    /// False if the only cluster is the one that was given in case there is none.
    pub is_found: bool,
    pub has_upgrades: bool,
    /// Whether Flux or Argo CD may apply whatever YAML is put into it.
    pub is_deployed: bool,
    /// Whether Flux builds the root, which has no kustomization file.
    pub is_root_walked: bool,
}

#[derive(Debug)]
pub struct Cluster {
    pub name: String,
    pub place: Place,
    pub var_files: Vec<PathBuf>,
    /// A talconfig.yaml or topf.yaml.
    pub facts: Option<PathBuf>,
    /// The folder that tells it from the others.
    pub home: PathBuf,
}

#[derive(Debug)]
pub enum Place {
    Flux(PathBuf),
    Kustomize(PathBuf),
    Paths(Vec<PathBuf>),
}

impl Cluster {
    pub fn new(home: &Path, place: Place) -> Self {
        Self { name: String::new(), place, var_files: Vec::new(), facts: None, home: home.to_owned() }
    }
}
