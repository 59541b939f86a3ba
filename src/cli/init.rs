//! `talgate init`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path};

use super::exit::Exit;
use super::{diagnostics, output};
use crate::api::Diagnostic;

const POLICY: &str = include_str!("init/policy.yaml.in");
const TEST: &str = include_str!("init/policy.test.yaml.in");
const WORKFLOW: &str = include_str!("init/workflow.yaml.in");
const WORKFLOW_PATH: &str = ".github/workflows/talgate.yaml";
const PLACEHOLDER: &str = "OWNER/talgate";

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the policy and its test, from the repository's root
    #[arg(value_name = "FOLDER", default_value = "talgate", value_parser = parse_folder)]
    folder: String,
    /// The GitHub repository from which the workflow takes talgate and its Action
    #[arg(long, value_name = "OWNER/NAME", default_value = PLACEHOLDER, value_parser = parse_repository)]
    repository: String,
}

/// Names are written into a workflow's YAML and shell, where only these need no quoting.
fn is_plain(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c)) && !name.starts_with('-')
}

fn parse_repository(text: &str) -> Result<String, &'static str> {
    let two_parts = text.split('/').map(str::is_empty).eq([false, false]);
    if two_parts && is_plain(text) { Ok(text.to_owned()) } else { Err("expected OWNER/NAME") }
}

fn parse_folder(text: &str) -> Result<String, &'static str> {
    let folder = text.trim_start_matches("./").trim_end_matches('/');
    let inside = Path::new(text).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    match (is_plain(folder) && inside, folder) {
        (false, _) => Err("expected a folder inside the repository, named with letters, digits and . _ - /"),
        (true, "") => Ok(".".to_owned()),
        (true, _) => Ok(folder.to_owned()),
    }
}

pub fn run(args: &Args) -> Exit {
    match write_all(args) {
        Ok(report) => output::print(report, Exit::Success),
        Err(error) => diagnostics::fail(&[error]),
    }
}

fn write_all(Args { folder, repository }: &Args) -> Result<String, Diagnostic> {
    let mut report = String::new();
    let mut write = |path: &str, template: &str| -> Result<bool, Diagnostic> {
        let text = template
            .replace("@FOLDER@", folder)
            .replace("@REPOSITORY@", repository)
            .replace("@VERSION@", env!("CARGO_PKG_VERSION"));
        let created = create(Path::new(path), &text)
            .map_err(|error| Diagnostic::error(format!("cannot write {path}: {error}")))?;
        report += &if created { format!("Wrote {path}\n") } else { format!("Kept {path}, which exists\n") };
        Ok(created)
    };
    // The test is of the starter policy, and would fail on another.
    if write(&format!("{folder}/policy.yaml"), POLICY)? {
        write(&format!("{folder}/policy.test.yaml"), TEST)?;
    }
    if write(WORKFLOW_PATH, WORKFLOW)? && repository == PLACEHOLDER {
        report += &format!("In the workflow, replace {PLACEHOLDER} with the repository that you take talgate from.\n");
    }
    Ok(format!(
        "{report}\nNext:\n  talgate test {folder}\n  talgate snapshot {folder} > {folder}/facts.json\n  talgate plan {folder} --facts {folder}/facts.json\n"
    ))
}

/// False if something has that name already.
fn create(path: &Path, text: &str) -> io::Result<bool> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match File::create_new(path) {
        Ok(mut file) => file.write_all(text.as_bytes()).map(|()| true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error),
    }
}
