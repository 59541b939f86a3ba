//! Small repositories in temporary folders.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::load::Variables;
use crate::repository::{Built, Entry, Repository};

pub struct Tree(pub TempDir);

pub fn upgrade(version: &str) -> String {
    format!(
        "apiVersion: talgate.dev/v1alpha1\nkind: TalosUpgrade\nmetadata: {{name: talos}}\nspec:\n  talos:\n    version: {version}\n"
    )
}

pub fn policy(spec: &str) -> String {
    format!("apiVersion: talgate.dev/v1alpha1\nkind: UpgradePolicy\nmetadata: {{name: p}}\nspec:\n{spec}\n")
}

/// A Flux Kustomization, whose own fields start on line 9.
pub fn flux(name: &str, path: &str, more: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: flux-system}}\n\
         spec:\n  path: {path}\n  sourceRef: {{kind: GitRepository, name: flux-system}}\n  interval: 1h\n  {more}\n"
    )
}

pub fn data(kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}, namespace: flux-system}}\n{rest}\n")
}

impl Tree {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// The cluster `home` applies the folder `up`, which has an upgrade.
    pub fn home(version: &str, more: &str) -> Self {
        Self::new().file("home/up.yaml", flux("up", "./up", more)).file("up/talos.yaml", upgrade(version))
    }

    pub fn file(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn link(self, name: &str, target: impl AsRef<Path>) -> Self {
        std::os::unix::fs::symlink(target, self.0.path().join(name)).unwrap();
        self
    }

    pub fn open(&self) -> Repository {
        Repository::open(self.0.path())
    }

    pub fn flux(&self) -> Built {
        self.given(&[])
    }

    pub fn given(&self, variables: &[(&str, &str)]) -> Built {
        let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        self.open().build(Entry::Flux("home".as_ref()), &Variables::from_iter(variables))
    }

    pub fn kustomize(&self, folder: &str) -> Built {
        self.open().build(Entry::Kustomize(folder.as_ref()), &Variables::new())
    }
}

impl Built {
    pub fn said(&self) -> Vec<String> {
        let line = |it: &crate::api::Diagnostic| {
            let place = it.position().map(|position| position.to_string()).unwrap_or_default();
            format!("{:?}: {} @ {place}", it.severity, it.message)
        };
        self.diagnostics.iter().map(line).collect()
    }

    /// That there are just these diagnostics, each given by some of its words.
    #[track_caller]
    pub fn says(&self, expected: &[&[&str]]) -> &Self {
        let said = self.said();
        let fits = |(line, words): (&String, &&[&str])| words.iter().all(|word| line.contains(word));
        assert!(said.len() == expected.len() && said.iter().zip(expected).all(fits), "{said:#?}");
        self
    }

    #[track_caller]
    pub fn fails(&self, words: &[&str]) {
        let fits = |line: &String| line.starts_with("Error") && words.iter().all(|word| line.contains(word));
        assert!(self.said().iter().any(fits), "{:#?}", self.said());
    }

    #[track_caller]
    pub fn targets(&self, version: &str) -> &Self {
        assert!(!self.diagnostics.iter().any(|it| it.is_error()), "{:#?}", self.said());
        let targets: Vec<_> = self
            .documents
            .talos_upgrades
            .iter()
            .map(|it| serde_json::json!(it.spec)["talos"]["version"].clone())
            .collect();
        assert_eq!(targets, [version], "{:#?}", self.said());
        self
    }

    pub fn target_place(&self) -> String {
        self.documents.talos_upgrades[0].origin.locate("spec.talos.version").position().to_string()
    }
}
