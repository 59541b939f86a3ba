//! `talgate init`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};

use super::exit::Exit;
use super::{diagnostics, output};
use crate::api::{API_VERSION, Diagnostic};
use crate::load::tree;
use crate::report::words::printable;
use crate::repository::Repository;
use crate::repository::discover::{Cluster, Discovery, Place};

const POLICY: &str = include_str!("init/policy.yaml.in");
const TEST: &str = include_str!("init/policy.test.yaml.in");
const WORKFLOW: &str = include_str!("init/workflow.yaml.in");
const WORKFLOW_PATH: &str = ".github/workflows/talgate.yaml";
const FLEET_PATH: &str = "talgate.yaml";
/// Flux and Argo CD apply all YAML in a folder that has no kustomization, and fail on a kind that the cluster lacks.
const SKIPPED_BY_ARGO: &str = "# +argocd:skip-file-rendering\n";
const SKIPPED_BY_KUSTOMIZE: &str = "  annotations: {config.kubernetes.io/local-config: \"true\"}\n";
const NOT_FOR_FLUX: &str = "# Flux applies all YAML from the repository's root. This keeps it out of the workflows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: []
";
const TEST_STEP: &str = "      - name: Test the policies
        run: '\"$TALGATE\" test @FOLDER@'
        env:
          TALGATE: ${{ steps.talgate.outputs.binary }}
";
const PLACEHOLDER: &str = "OWNER/talgate";

#[derive(clap::Args)]
pub struct Args {
    // First, because reading `folder` takes it out of the matches.
    #[command(flatten)]
    given: Given,
    /// The folder for snapshots, and for a starter policy and its test, from the repository's root
    #[arg(value_name = "FOLDER", default_value = "talgate", value_parser = parse_folder)]
    folder: String,
    /// The GitHub repository from which the workflow takes talgate and its Action
    #[arg(long, value_name = "OWNER/NAME", default_value = PLACEHOLDER, value_parser = parse_repository)]
    repository: String,
}

/// Whether FOLDER was typed, which asks for the starter policy even where the repository has clusters.
struct Given(bool);

impl clap::FromArgMatches for Given {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.value_source("folder") == Some(clap::parser::ValueSource::CommandLine)))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl clap::Args for Given {
    fn augment_args(command: clap::Command) -> clap::Command {
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        command
    }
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

fn write_all(Args { folder, repository, given }: &Args) -> Result<String, Diagnostic> {
    let (policy, test) = (format!("{folder}/policy.yaml"), format!("{folder}/policy.test.yaml"));
    let otherwise = Cluster::new(Path::new(folder), Place::Paths(vec![folder.into()]));
    let found = Repository::open(Path::new(".")).discover(otherwise)?;
    let mut report = String::new();
    let mut write = |path: &str, text: &str| -> Result<bool, Diagnostic> {
        let created = create(Path::new(path), text)
            .map_err(|error| Diagnostic::error(format!("cannot write {path}: {error}")))?;
        report += &if created { format!("Wrote {path}\n") } else { format!("Kept {path}, which exists\n") };
        Ok(created)
    };
    let is_new = write(FLEET_PATH, &fleet(&found, folder))?;
    let mut notes = Vec::new();
    // The test is of the starter policy, and would fail on another.
    if (given.0 || !found.is_found) && write(&policy, &starter(found.is_deployed))? {
        write(&test, &unapplied(TEST))?;
        notes.extend(
            found.is_deployed.then(|| format!("{policy} is marked not to be applied. It says how to change that.")),
        );
    }
    let is_tested = Path::new(&test).exists();
    let workflow = format!("{WORKFLOW}{}", if is_tested { TEST_STEP } else { "" })
        .replace("@FOLDER@", folder)
        .replace("@REPOSITORY@", repository)
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    if found.is_root_walked && !Path::new(WORKFLOW_PATH).exists() {
        write(".github/kustomization.yaml", NOT_FOR_FLUX)?;
    }
    if write(WORKFLOW_PATH, &workflow)? && repository == PLACEHOLDER {
        notes.push(format!("In the workflow, replace {PLACEHOLDER} with the repository that you take talgate from."));
    }

    let mut next = Vec::from_iter(is_tested.then(|| format!("  talgate test {folder}")));
    let mut clusters = Vec::new();
    // A talgate.yaml that was kept may say otherwise.
    for cluster in found.clusters.iter().filter(|_| is_new) {
        let ((field, place), facts) = (place(cluster), facts(&found, cluster, folder));
        clusters.push(format!("  {}: {field} {place}, facts {}", cluster.name, scalar(&facts)));
        if !facts.exists() {
            notes.push(format!("Git does not list the nodes of {}. With access to it, take a snapshot.", cluster.name));
            next.push(format!("  talgate snapshot --cluster {} --minimal > {}", cluster.name, scalar(&facts)));
            // The shell will not make the folder.
            fs::create_dir_all(folder).map_err(|error| Diagnostic::error(format!("cannot make {folder}: {error}")))?;
        }
    }
    notes.extend(found.notes.into_iter().filter(|_| is_new));
    notes.extend(
        (!found.has_upgrades).then(|| {
            "There is no TalosUpgrade or KubernetesUpgrade yet. Add one where its cluster reads it.".to_owned()
        }),
    );
    next.push("  talgate plan".to_owned());
    for (title, lines) in [("Clusters:\n", clusters), ("", notes), ("Next:\n", next)] {
        let text: String = lines.iter().map(|line| format!("{}\n", printable(line))).collect();
        report.extend((!text.is_empty()).then(|| format!("\n{title}{text}")));
    }
    Ok(report)
}

fn unapplied(document: &str) -> String {
    format!(
        "{SKIPPED_BY_ARGO}{}",
        document.replacen("\nmetadata:\n", &format!("\nmetadata:\n{SKIPPED_BY_KUSTOMIZE}"), 1)
    )
}

fn starter(is_deployed: bool) -> String {
    let why = "# Once the cluster has talgate's CRDs, remove the line above and the annotation, and have this file applied.\n";
    if is_deployed { unapplied(&format!("{why}{POLICY}")) } else { POLICY.to_owned() }
}

fn fleet(found: &Discovery, folder: &str) -> String {
    let mut text = format!(
        "# The clusters of this repository, which `talgate plan` plans. This file is never applied to a cluster.\n\
         apiVersion: {API_VERSION}\nkind: Fleet\nmetadata:\n  name: clusters\nspec:\n  clusters:\n"
    );
    for cluster in &found.clusters {
        let (field, place) = place(cluster);
        text += &format!("    - name: {}\n      {field}: {place}\n", scalar(Path::new(&cluster.name)));
        if !cluster.var_files.is_empty() {
            text += &format!("      varFiles: {}\n", sequence(&cluster.var_files));
        }
        text += &format!("      facts: {}\n", scalar(&facts(found, cluster, folder)));
    }
    unapplied(&text)
}

fn place(cluster: &Cluster) -> (&'static str, String) {
    match &cluster.place {
        Place::Flux(folder) => ("flux", scalar(folder)),
        Place::Kustomize(folder) => ("kustomize", scalar(folder)),
        Place::Paths(paths) => ("paths", sequence(paths)),
    }
}

/// A snapshot that is there already, or the machine configuration, or else where a snapshot is to go. Flux reads no JSON.
fn facts(found: &Discovery, cluster: &Cluster, folder: &str) -> PathBuf {
    let prefix = if found.clusters.len() == 1 { String::new() } else { format!("{}.", cluster.name) };
    let snapshot = Path::new(folder).join(format!("{prefix}facts.json"));
    cluster.facts.clone().filter(|_| !snapshot.exists()).unwrap_or(snapshot)
}

fn scalar(path: &Path) -> String {
    match &*path.to_string_lossy() {
        "" => ".".to_owned(),
        text if is_plain(text) && !tree::spells_null(text) && tree::other_type(text).is_none() => text.to_owned(),
        text => serde_json::Value::from(text).to_string(),
    }
}

fn sequence(paths: &[PathBuf]) -> String {
    format!("[{}]", paths.iter().map(|path| scalar(path)).collect::<Vec<_>>().join(", "))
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
