//! The arguments that name a pull request's base.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::api::Diagnostic;
use crate::git::{self, GitError};
use crate::load::Root;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("any_base").args(["base", "base_ref"])))]
pub struct BaseArgs {
    /// Compare with this Git commit, such as origin/main, and call out what is loosened
    #[arg(long, value_name = "REV", help_heading = "Pull requests")]
    base_ref: Option<String>,
    /// Compare with the base branch's copy of a PATH; may be repeated
    #[arg(long, value_name = "PATH", requires = "paths", help_heading = "Pull requests")]
    pub base: Vec<PathBuf>,
    /// The base branch's copy of a --var-file; may be repeated [default: the same files]
    #[arg(long, value_name = "FILE", requires = "base", conflicts_with = "base_ref", help_heading = "Pull requests")]
    pub base_var_file: Vec<PathBuf>,
    /// Take the base to have been rolled out since a file's facts were taken, as a fleet does
    #[arg(long, requires = "any_base", help_heading = "Pull requests")]
    pub assume_base: bool,
}

/// The files of `--base-ref`, for as long as this lives.
pub struct Checkout {
    pub root: Root,
    /// The repository that they are from.
    pub work_tree: Root,
    _folder: TempDir,
}

impl BaseArgs {
    pub fn check_out(&self, work_tree: Option<Root>) -> Result<Option<Checkout>, Diagnostic> {
        let Some(revision) = &self.base_ref else { return Ok(None) };
        let Some(work_tree) = work_tree else {
            return Err(Diagnostic::error("--base-ref needs a Git repository").help("run it in a clone"));
        };
        let checked_out = git::check_out(work_tree.folder(), revision)
            .and_then(|folder| Ok(Checkout { root: Root::new(folder.path())?, work_tree, _folder: folder }));
        checked_out.map(Some).map_err(|error| Diagnostic {
            help: way_out(revision, &error),
            ..Diagnostic::error(format!("cannot read the base `{revision}`: {error}"))
        })
    }
}

fn way_out(revision: &str, error: &GitError) -> Option<String> {
    let shallow = match error {
        GitError::NoSuchCommit { shallow } => shallow,
        GitError::MissingFile(_) => return Some("clone it again, without --filter".to_owned()),
        _ => return None,
    };
    let is_id = revision.len() >= 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let depth = if *shallow { " --depth=1" } else { "" };
    let fetch = match revision.strip_prefix("origin/") {
        _ if revision.contains(['~', '^']) && *shallow => "git fetch --unshallow".to_owned(),
        _ if revision.contains(['~', '^']) => return Some("check the revision with `git log`".to_owned()),
        _ if is_id => format!("git fetch{depth} origin {revision}"),
        Some(branch) => format!("git fetch{depth} origin {branch}:refs/remotes/origin/{branch}"),
        None => format!("git fetch{depth} origin {revision}:{revision}"),
    };
    Some(match shallow {
        true => format!("the clone is shallow: run `{fetch}`, or give actions/checkout `fetch-depth: 2`"),
        false => format!("check its name, or run `{fetch}`"),
    })
}
