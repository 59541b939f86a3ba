//! Reads a repository's files, each once, and none outside it.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use regex::Regex;

use super::cache::Cache;
use super::limits::{self, Spent};
use super::manifest::{Manifest, pattern};
use crate::api::SourceFile;
use crate::load;

pub const KUSTOMIZATION_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Why something that a file names cannot be followed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unfollowed {
    #[error("does not exist")]
    Missing,
    #[error("is no folder")]
    NoFolder,
    #[error("leads out of the repository")]
    Outside,
    #[error("is remote, and talgate never uses the network")]
    Remote,
    #[error("cannot be read: {0}")]
    Unreadable(ErrorKind),
    #[error("is not UTF-8 text")]
    NotText,
    #[error("is encrypted by {0}")]
    Encrypted(&'static str),
    #[error("is larger than the limit of {} MiB", limits::FILE_SIZE >> 20)]
    TooLarge,
    #[error("is a plugin, and talgate runs none")]
    Plugin,
    #[error("is a Helm chart, and talgate renders none")]
    Chart,
    #[error("makes a loop: it is a folder that is being built, or above one")]
    Loop,
    #[error("is left out of Flux's source by .sourceignore or `spec.ignore`")]
    Ignored,
}

impl Unfollowed {
    pub fn way_out(&self) -> &'static str {
        match self {
            Self::NoFolder => "name the folder that it is in",
            Self::Missing => "correct the path, or commit the file",
            Self::Outside => "commit a copy inside the repository",
            Self::Remote => "commit a copy, or move it to a Kustomization that holds no upgrade or policy",
            Self::NotText => "save the file as UTF-8",
            Self::Loop => "take it out of `resources` or `components`",
            Self::Ignored => "change the pattern that matches it",
            Self::Plugin | Self::Chart => {
                "move it to a kustomization that holds no upgrade or policy, or pipe your own build to `talgate plan -`"
            }
            Self::Unreadable(_) | Self::Encrypted(_) | Self::TooLarge => {
                "move it to a Kustomization that holds no upgrade or policy"
            }
        }
    }
}

impl From<io::Error> for Unfollowed {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => Self::Missing,
            kind => Self::Unreadable(kind),
        }
    }
}

/// A file or folder that exists.
#[derive(Clone)]
pub struct Found {
    /// From the root, with no link in it. The root itself is empty.
    pub path: PathBuf,
    pub is_folder: bool,
    pub through_link: bool,
}

pub struct File {
    pub path: PathBuf,
    pub source: Arc<SourceFile>,
    pub manifests: Vec<Arc<Manifest>>,
}

pub struct Files {
    root: PathBuf,
    pub spent: Arc<Spent>,
    found: Cache<PathBuf, Result<Found, Unfollowed>>,
    read: Cache<PathBuf, Result<Arc<File>, Unfollowed>>,
    listing: OnceLock<Vec<PathBuf>>,
    folders: OnceLock<BTreeSet<PathBuf>>,
}

/// Without `.` and `..`, if it stays inside the root.
pub fn clean(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut cleaned, part| match part {
        Component::Normal(name) => Some(cleaned.join(name)),
        Component::CurDir => Some(cleaned),
        Component::ParentDir => cleaned.pop().then_some(cleaned),
        Component::RootDir | Component::Prefix(_) => None,
    })
}

pub fn shown(path: &Path) -> String {
    if path == "" { ".".to_owned() } else { path.display().to_string() }
}

pub fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

impl Files {
    pub fn new(root: &Path) -> Self {
        let (spent, found, read, listing, folders) = Default::default();
        Self { root: fs::canonicalize(root).unwrap_or_else(|_| root.to_owned()), spent, found, read, listing, folders }
    }

    /// What a file in `folder` means by `written`.
    pub fn follow(&self, folder: &Path, written: &str) -> Result<Found, Unfollowed> {
        static REMOTE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?i-u)://|^(git::|gh:|github\.com[/:]|[a-z][-a-z0-9]*@)|\?(ref|version)="));
        if REMOTE.is_match(written) { Err(Unfollowed::Remote) } else { self.find(&folder.join(written)) }
    }

    pub fn find(&self, path: &Path) -> Result<Found, Unfollowed> {
        let path = clean(path).ok_or(Unfollowed::Outside)?;
        self.found.get(path.clone(), || {
            let full = self.root.join(&path);
            // The answer must not tell what exists outside.
            let real = fs::canonicalize(&full).map_err(|error| match fs::read_link(&full) {
                Ok(target) if path.parent().and_then(|it| clean(&it.join(&target))).is_none() => Unfollowed::Outside,
                _ => error.into(),
            })?;
            // Git's own folder may hold the runner's token.
            let is_checked_out = |it: &&Path| it.iter().all(|name| !name.eq_ignore_ascii_case(".git"));
            let inside = real.strip_prefix(&self.root).ok().filter(is_checked_out).ok_or(Unfollowed::Outside)?;
            Ok(Found { path: inside.to_owned(), is_folder: real.is_dir(), through_link: inside != path })
        })
    }

    /// A folder's kustomization file, if it has one.
    pub fn kustomization(&self, folder: &Path) -> Option<(PathBuf, Result<Found, Unfollowed>)> {
        let mut found = KUSTOMIZATION_NAMES.iter().map(|name| (folder.join(name), self.find(&folder.join(name))));
        found.find(|(_, found)| found.as_ref().map_or_else(|why| *why != Unfollowed::Missing, |it| !it.is_folder))
    }

    pub fn read(&self, found: &Found) -> Result<Arc<File>, Unfollowed> {
        self.read.get(found.path.clone(), || {
            let bytes = self.spent.file().then(|| self.bytes(found)).ok_or(Unfollowed::TooLarge)??;
            if let Some(tool) = load::encrypted_by(&bytes) {
                return Err(Unfollowed::Encrypted(tool));
            }
            self.spent.text(bytes.len());
            let text = String::from_utf8(bytes).map_err(|_| Unfollowed::NotText)?;
            let source = SourceFile::new(shown(&found.path), text.strip_prefix('\u{feff}').unwrap_or(&text));
            Ok(Arc::new(File { path: found.path.clone(), manifests: Manifest::all(&source, &self.spent), source }))
        })
    }

    pub fn open(&self, folder: &Path, written: &str) -> Result<Arc<File>, Unfollowed> {
        self.read(&self.follow(folder, written)?)
    }

    pub fn bytes(&self, found: &Found) -> Result<Vec<u8>, Unfollowed> {
        let path = self.root.join(&found.path);
        match fs::metadata(&path)? {
            it if it.is_dir() => Err(Unfollowed::Unreadable(ErrorKind::IsADirectory)),
            // A pipe would never end.
            it if !it.is_file() => Err(Unfollowed::Unreadable(ErrorKind::Unsupported)),
            it if it.len() > limits::FILE_SIZE => Err(Unfollowed::TooLarge),
            _ => Ok(fs::read(path)?),
        }
    }

    /// A folder's entries by name.
    pub fn children(&self, folder: &Path) -> Result<Vec<(PathBuf, fs::FileType)>, Unfollowed> {
        let entries = fs::read_dir(self.root.join(folder))?.take_while(|_| self.spent.file());
        let child = |entry: io::Result<fs::DirEntry>| entry.and_then(|it| Ok((it.file_name(), it.file_type()?)));
        let mut children = entries.map(child).collect::<io::Result<Vec<_>>>()?;
        children.retain(|(name, _)| name != ".git");
        children.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(children.into_iter().map(|(name, kind)| (folder.join(name), kind)).collect())
    }

    /// Every YAML and JSON file that is neither hidden, as `.archive` is, nor ignored by Git.
    pub fn listing(&self) -> &[PathBuf] {
        self.listing.get_or_init(|| {
            let mut walk = ignore::WalkBuilder::new(&self.root);
            walk.standard_filters(false).hidden(true).git_ignore(true).require_git(false);
            let entries: Vec<_> = walk.build().take(limits::FILES + 1).flatten().collect();
            if entries.len() > limits::FILES {
                self.spent.refuse(&format!("{} files and folders", limits::FILES));
                return Vec::new();
            }
            let files = entries.iter().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
            let paths = files.filter_map(|entry| entry.path().strip_prefix(&self.root).ok());
            let is_listed = |path: &&Path| is_yaml(path) || path.extension().is_some_and(|it| it == "json");
            Vec::from_iter(paths.filter(is_listed).map(Path::to_owned).collect::<BTreeSet<_>>())
        })
    }

    /// The folders of the listing.
    pub fn folders(&self) -> &BTreeSet<PathBuf> {
        let all = || self.listing().iter().flat_map(|file| file.ancestors().skip(1)).map(Path::to_owned).collect();
        self.folders.get_or_init(all)
    }

    /// The files of the listing whose text passes. The others take up no memory.
    pub fn search(&self, passes: impl Fn(&Path, &str) -> bool) -> Vec<Arc<File>> {
        let open = |path: &PathBuf| {
            let found = Found { path: path.clone(), is_folder: false, through_link: false };
            let text = String::from_utf8(self.bytes(&found).ok()?).ok()?;
            passes(path, &text).then(|| self.read(&found).ok())?
        };
        self.listing().iter().filter_map(open).collect()
    }
}
