//! The files of another commit, written to a temporary folder.
//!
//! They come straight from Git's objects, so no hook, filter or attribute has a say, and the work tree is left alone.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use tempfile::TempDir;

use crate::load::has_document_name;

const MOST_FILES: usize = 200_000;
const MOST_BYTES: u64 = 2 << 30;
const LONGEST_LINK: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot run git: {0}")]
    NotRun(io::Error),
    #[error("git says: {0}")]
    Failed(String),
    #[error("this clone does not have it")]
    NoSuchCommit { shallow: bool },
    #[error("it has more than the limit of {MOST_FILES} files or {} GiB", MOST_BYTES >> 30)]
    TooLarge,
    #[error("it has an entry that Git itself would not check out: {0}")]
    BadEntry(String),
    #[error("this clone lacks the content of its {}", .0.display())]
    MissingFile(PathBuf),
    #[error("cannot write its files to a temporary folder: {0}")]
    Write(#[from] io::Error),
}

#[derive(PartialEq)]
enum Kind {
    File,
    Link,
    Submodule,
    /// A partial clone or a mirror has left its content out.
    Missing,
}

struct Entry<'a> {
    kind: Kind,
    id: &'a str,
    size: u64,
    path: &'a Path,
}

/// The folder is removed when the value is dropped.
pub fn check_out(work_tree: &Path, revision: &str) -> Result<TempDir, GitError> {
    let listing = list(work_tree, &commit(work_tree, revision)?)?;
    let lines = listing.split(|&byte| byte == 0).filter(|line| !line.is_empty());
    let parse = |line| entry(line).ok_or_else(|| GitError::BadEntry(String::from_utf8_lossy(line).into_owned()));
    let mut entries = lines.take(MOST_FILES + 1).map(parse).collect::<Result<Vec<_>, _>>()?;
    if entries.len() > MOST_FILES || entries.iter().map(|entry| entry.size).sum::<u64>() > MOST_BYTES {
        return Err(GitError::TooLarge);
    }

    if let Some(entry) = first_needed(work_tree, &entries)? {
        return Err(GitError::MissingFile(entry.to_owned()));
    }

    let folder = tempfile::Builder::new().prefix("talgate-base.").tempdir()?;
    // Folders first and links last, so that nothing is written through a link.
    let folders =
        entries.iter().filter_map(|it| if it.kind == Kind::Submodule { Some(it.path) } else { it.path.parent() });
    for path in folders.collect::<BTreeSet<_>>() {
        fs::create_dir_all(folder.path().join(path))?;
    }
    entries.retain(|entry| matches!(entry.kind, Kind::File | Kind::Link));
    entries.sort_by_key(|entry| entry.kind == Kind::Link);
    write_blobs(work_tree, &entries, folder.path())?;
    Ok(folder)
}

/// A missing manifest would be passed over unseen, which only matters if the work tree has another version or none.
/// Any other file is read only by name, and so is an error where it is read.
fn first_needed<'a>(work_tree: &Path, entries: &[Entry<'a>]) -> Result<Option<&'a Path>, GitError> {
    let mut missing = entries.iter().filter(|it| it.kind == Kind::Missing && has_document_name(it.path)).peekable();
    if missing.peek().is_none() {
        return Ok(None);
    }
    let listing = list(work_tree, "HEAD")?;
    let in_head: BTreeSet<_> = listing.split(|&byte| byte == 0).filter_map(entry).map(|it| (it.id, it.path)).collect();
    Ok(missing.find(|it| !in_head.contains(&(it.id, it.path))).map(|it| it.path))
}

fn list(work_tree: &Path, commit: &str) -> Result<Vec<u8>, GitError> {
    output(work_tree, &["ls-tree", "-r", "-z", "--long", "--full-tree", commit])
}

fn commit(work_tree: &Path, revision: &str) -> Result<String, GitError> {
    let shallow = output(work_tree, &["rev-parse", "--is-shallow-repository"])?.starts_with(b"true");
    let arguments = ["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")];
    let id = output(work_tree, &arguments).map_err(|_| GitError::NoSuchCommit { shallow })?;
    Ok(String::from_utf8_lossy(&id).trim().to_owned())
}

/// `<mode> <type> <id> <size>`, a tab, and the path.
fn entry(line: &[u8]) -> Option<Entry<'_>> {
    let (head, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
    let path = Path::new(OsStr::from_bytes(&path[1..]));
    let [mode, _, id, size] = str::from_utf8(head).ok()?.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (kind, size) = match mode {
        "160000" => (Kind::Submodule, 0),
        _ if size == "BAD" => (Kind::Missing, 0),
        "120000" => (Kind::Link, size.parse().ok().filter(|&size| size <= LONGEST_LINK)?),
        _ => (Kind::File, size.parse().ok()?),
    };
    let is_plain = |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    path.components().all(is_plain).then_some(Entry { kind, id, size, path })
}

fn write_blobs(work_tree: &Path, entries: &[Entry<'_>], folder: &Path) -> Result<(), GitError> {
    let mut command = git(work_tree, &["cat-file", "--batch", "--buffer"]);
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = spawned.map_err(GitError::NotRun)?;
    let (mut requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let ids: String = entries.iter().flat_map(|entry| [entry.id, "\n"]).collect();
    let written = thread::scope(|threads| {
        // If Git has stopped reading, its replies end early.
        threads.spawn(move || requests.write_all(ids.as_bytes()).ok());
        let mut replies = BufReader::new(replies);
        entries.iter().try_for_each(|entry| write_blob(&mut replies, entry, &folder.join(entry.path)))
    });
    child.wait()?;
    written
}

fn write_blob(replies: &mut impl BufRead, entry: &Entry<'_>, path: &Path) -> Result<(), GitError> {
    let lost = || GitError::Failed(format!("the object {} of {} cannot be read", entry.id, entry.path.display()));
    let mut header = String::new();
    replies.read_line(&mut header)?;
    if header != format!("{} blob {}\n", entry.id, entry.size) {
        return Err(lost());
    }
    let mut blob = replies.by_ref().take(entry.size);
    if entry.kind == Kind::Link {
        let mut target = Vec::new();
        blob.read_to_end(&mut target)?;
        std::os::unix::fs::symlink(OsStr::from_bytes(&target), path)?;
    } else {
        io::copy(&mut blob, &mut File::create(path)?)?;
    }
    replies.read_exact(&mut [0]).map_err(|_| lost())
}

fn git(work_tree: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.arg("-C").arg(work_tree).args(arguments).env("GIT_TERMINAL_PROMPT", "0");
    command
}

fn output(work_tree: &Path, arguments: &[&str]) -> Result<Vec<u8>, GitError> {
    let output = git(work_tree, arguments).output().map_err(GitError::NotRun)?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(GitError::Failed(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_entry_names_a_path_outside_the_folder() {
        let parsed = |path: &str| entry(format!("100644 blob abc      12\t{path}").as_bytes()).map(|it| it.size);
        assert_eq!(parsed("a b/c\t.yaml"), Some(12));
        assert_eq!(["../a", "a/../../b", "/etc/a", "a/.GIT/config"].map(parsed), [None; 4]);
    }
}
