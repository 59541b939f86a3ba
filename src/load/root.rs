//! The folder that a repository's files are read from. A pull request chooses their paths, so none may leave it.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::files::{self, InputFile, Inputs};
use crate::api::{Diagnostic, SourceFile};

#[derive(Clone, Debug)]
pub struct Root {
    /// What names are relative to.
    folder: PathBuf,
    /// What nothing may leave, without links.
    bound: Option<PathBuf>,
}

impl Root {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let folder = fs::canonicalize(folder)?;
        Ok(Self { bound: Some(folder.clone()), folder })
    }

    /// The top of the Git work tree that has this file or folder.
    pub fn of_work_tree(path: &Path) -> Option<Self> {
        let path = std::path::absolute(path).ok()?;
        let existing =
            normalised(&path).ancestors().filter(|it| it.is_dir()).find_map(|it| fs::canonicalize(it).ok())?;
        Self::new(existing.ancestors().find(|folder| folder.join(".git").exists())?).ok()
    }

    /// For the files that a file on the command line names. They keep the names that the user knows.
    pub(super) fn around(path: &Path) -> Self {
        Self { folder: PathBuf::new(), bound: Self::of_work_tree(path).and_then(|root| root.bound) }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The name of a path from the command line, if it is inside.
    pub fn name_for(&self, path: &Path) -> Option<PathBuf> {
        let inside = |path: PathBuf| Some(path.strip_prefix(&self.folder).ok()?.to_owned());
        inside(normalised(&std::path::absolute(path).ok()?)).or_else(|| inside(fs::canonicalize(path).ok()?))
    }

    /// A link that leads nowhere counts.
    pub fn has(&self, name: &Path) -> bool {
        self.folder.join(normalised(name)).symlink_metadata().is_ok()
    }

    /// Where the file of this name is, or would be.
    pub fn locate(&self, name: &Path) -> Result<PathBuf, Diagnostic> {
        let name = normalised(name);
        let climbs = !self.folder.as_os_str().is_empty() && (name.is_absolute() || name.starts_with(".."));
        let path = self.folder.join(&name);
        if climbs || self.is_left_by(&path) { Err(outside(&name)) } else { Ok(path) }
    }

    /// `.git` is outside too, since a CI keeps its token there.
    pub(super) fn is_left_by(&self, path: &Path) -> bool {
        let (Some(bound), Ok(real)) = (&self.bound, fs::canonicalize(path)) else { return false };
        !real.strip_prefix(bound).is_ok_and(|rest| rest.iter().all(|part| !part.eq_ignore_ascii_case(".git")))
    }

    pub(super) fn name_of<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.folder).unwrap_or(path)
    }

    /// The files at these names, and an error for each path that leads out.
    pub(super) fn find(&self, inputs: &Inputs, diagnostics: &mut Vec<Diagnostic>) -> (Vec<InputFile>, Vec<Diagnostic>) {
        let mut refused = Vec::new();
        let paths = inputs.paths.iter().filter_map(|name| self.locate(name).map_err(|error| refused.push(error)).ok());
        let located = Inputs { paths: paths.collect(), exclude: inputs.exclude.clone(), ..Inputs::default() };
        let found = files::find_where(&located, diagnostics, |path| {
            let leaves = self.is_left_by(path);
            refused.extend(leaves.then(|| outside(self.name_of(path))));
            !leaves
        });
        (found, refused)
    }

    pub(super) fn read(&self, name: &Path, limit: u64) -> Result<Arc<SourceFile>, Diagnostic> {
        let path = self.locate(name)?;
        let bytes = files::read_bytes(&path, limit).map_err(|error| self.shorten(error))?;
        let name = self.name_of(&path);
        String::from_utf8(bytes).map(|text| files::source_file(name, text)).map_err(|it| files::not_text(name, &it))
    }

    /// Takes the folder out of a message, which then reads the same in every checkout.
    pub(super) fn shorten(&self, diagnostic: Diagnostic) -> Diagnostic {
        match self.folder.parent() {
            Some(_) => {
                let prefix = self.folder.join("").display().to_string();
                Diagnostic { message: diagnostic.message.replace(&prefix, ""), ..diagnostic }
            }
            None => diagnostic,
        }
    }
}

/// An error for each link at or below these names that leads out. Nothing is read.
pub fn find_links_out(root: &Root, inputs: &Inputs) -> Vec<Diagnostic> {
    root.find(inputs, &mut Vec::new()).1
}

pub(super) fn outside(name: &Path) -> Diagnostic {
    Diagnostic::error(format!("{} leads out of the repository's files, so it is not read", name.display()))
        .help("name a file or folder inside the repository, by a relative path")
}

/// Without `.`, and with `..` only at the start.
pub fn normalised(path: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for part in path.components() {
        match (part, parts.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.into_iter().collect()
}
