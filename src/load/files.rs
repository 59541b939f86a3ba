//! Finds and reads the input files.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use globset::{Glob, GlobSet, GlobSetBuilder};
use walkdir::{DirEntry, WalkDir};

use super::{Variables, limits};
use crate::api::{Diagnostic, SourceFile};

pub const MAX_DOCUMENTS_SIZE: u64 = 64 << 20;
pub const MAX_FACTS_SIZE: u64 = 512 << 20;

#[derive(Debug, Default)]
pub struct Inputs {
    /// Files, folders, or `-` for standard input.
    pub paths: Vec<PathBuf>,
    pub exclude: Vec<Glob>,
    pub variables: Variables,
}

pub struct InputFile {
    pub path: PathBuf,
    /// Whether the user named this very file.
    pub named: bool,
}

/// Each file once, in the order of the arguments and then of names.
pub fn find(inputs: &Inputs, diagnostics: &mut Vec<Diagnostic>) -> Vec<InputFile> {
    find_where(inputs, diagnostics, |_| true)
}

/// The same, without what `may_enter` refuses of the files and folders that are met on the way.
pub fn find_where(
    inputs: &Inputs,
    diagnostics: &mut Vec<Diagnostic>,
    mut may_enter: impl FnMut(&Path) -> bool,
) -> Vec<InputFile> {
    let mut builder = GlobSetBuilder::new();
    for glob in &inputs.exclude {
        builder.add(glob.clone());
    }
    let exclude = match builder.build() {
        Ok(exclude) => exclude,
        Err(error) => {
            diagnostics.push(Diagnostic::error(format!("--exclude: {error}")));
            return Vec::new();
        }
    };
    let mut seen = HashSet::new();
    // A pipe has no canonical path, and a missing file is reported when it is read.
    let mut is_new = |path: &Path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()));
    let mut found = Vec::new();
    for root in &inputs.paths {
        if is_standard_input(root) || !root.is_dir() {
            if !is_excluded(&exclude, root) && is_new(root) {
                found.push(InputFile { path: root.clone(), named: true });
            }
            continue;
        }
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(|entry| {
            let skipped = entry.depth() > 0 && (entry.file_name() == ".git" || is_excluded(&exclude, entry.path()));
            !skipped
                && (entry.file_type().is_dir() || is_document_file(entry))
                && may_enter(entry.path())
                && is_new(entry.path())
        });
        for entry in walk {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) => found.push(InputFile { path: entry.into_path(), named: false }),
                Err(error) => walk_error(&error, &exclude).into_iter().for_each(|it| limits::report(diagnostics, it)),
            }
        }
    }
    found
}

fn is_document_file(entry: &DirEntry) -> bool {
    entry.file_type().is_file() && has_document_name(entry.path())
}

pub fn has_document_name(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// A pattern may match any end of a path, so `archive`, `archive/**` and `apps/archive` all do as expected.
fn is_excluded(exclude: &GlobSet, path: &Path) -> bool {
    let parts: Vec<_> = path.components().filter(|part| *part != Component::CurDir).collect();
    !exclude.is_empty() && (0..parts.len()).any(|start| exclude.is_match(parts[start..].iter().collect::<PathBuf>()))
}

/// What cannot be read may hold a policy, so it is an error. A loop of links hides no file, so it is none.
fn walk_error(error: &walkdir::Error, exclude: &GlobSet) -> Option<Diagnostic> {
    let cause = error.io_error()?;
    let path = error.path().unwrap_or(Path::new("a folder"));
    let (name, way_out) = (name_of(path), "leave it out with --exclude GLOB");
    let diagnostic = match fs::read_link(path).ok().filter(|_| !path.is_dir() && !has_document_name(path)) {
        // Build tools leave dead links to their stores. One into the repository may be to a submodule.
        Some(target) if target.is_absolute() || path.extension().is_some() => return None,
        Some(_) => Diagnostic::warning(format!("the link {name} leads nowhere, so no policy behind it is read"))
            .help(format!("check out what it leads to, or {way_out}")),
        None => Diagnostic::error(format!("cannot read {name}: {cause}")).help(way_out),
    };
    (!is_excluded(exclude, path)).then_some(diagnostic)
}

fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn name_of(path: &Path) -> String {
    match is_standard_input(path) {
        true => "<stdin>".to_owned(),
        false => path.strip_prefix(".").ok().filter(|rest| *rest != "").unwrap_or(path).display().to_string(),
    }
}

pub fn read_text(path: &Path, limit: u64) -> Result<Arc<SourceFile>, Diagnostic> {
    let bytes = read_bytes(path, limit)?;
    String::from_utf8(bytes).map(|text| source_file(path, text)).map_err(|error| not_text(path, &error))
}

pub fn source_file(path: &Path, mut text: String) -> Arc<SourceFile> {
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    SourceFile::new(name_of(path), text)
}

pub fn not_text(path: &Path, error: &std::string::FromUtf8Error) -> Diagnostic {
    let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
    let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
    Diagnostic::error(format!("{}:{line}: this is not UTF-8 text", name_of(path))).help("save the file as UTF-8")
}

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, Diagnostic> {
    static STANDARD_INPUT_TAKEN: AtomicBool = AtomicBool::new(false);
    let name = name_of(path);
    let failed = |error: io::Error| Diagnostic::error(format!("cannot read {name}: {error}"));
    let too_large = || {
        Diagnostic::error(format!("{name} is larger than the limit of {} MiB", limit >> 20))
            .help("give talgate only what it reads: its own documents, or the facts that `talgate snapshot` writes")
    };
    let mut bytes = Vec::new();
    if is_standard_input(path) {
        if STANDARD_INPUT_TAKEN.swap(true, Ordering::Relaxed) {
            return Err(Diagnostic::error("standard input can be read only once").help("give `-` to one argument"));
        }
        io::stdin().take(limit + 1).read_to_end(&mut bytes).map_err(failed)?;
    } else {
        let file = File::open(path).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len();
        if size > limit {
            return Err(too_large());
        }
        bytes.reserve(size as usize);
        file.take(limit + 1).read_to_end(&mut bytes).map_err(failed)?;
    }
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}
