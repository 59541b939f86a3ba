//! `talgate approve`, `retry` and `reboot --apply`. Each only writes to an upgrade or the run, as kubectl could.

use chrono::{SecondsFormat, Utc};
use kube::api::Patch;
use serde_json::{Value, json};

use super::connection::KubeArgs;
use super::error::{ClusterError, CommandError};
use super::flags::approval;
use super::stored::{current, documents, journal, target};
use crate::api::time::parse_time;
use crate::api::{Diagnostic, Fact, GROUP};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::controller::adapters::cluster::api_of;
use crate::controller::model::documents::Stored;
use crate::controller::model::subject::Subject;
use crate::controller::{RunFailure, failures};
use crate::facts::Desired;
use crate::kubernetes::{Client, MANAGER};
use crate::report::words::printable;

#[derive(clap::Args)]
pub struct Args {
    /// NAME, talos/NAME or kubernetes/NAME [default: every upgrade that it applies to]
    pub upgrade: Option<String>,
    #[command(flatten)]
    pub cluster: KubeArgs,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// NAME, talos/NAME or kubernetes/NAME [default: the only upgrade]
    upgrade: Option<String>,
    /// A version, or a minor such as v1.13 for all of its patches [default: the upgrade's target, with its
    /// schematic and reboot]
    #[arg(long, value_name = "VERSION", value_parser = approval)]
    target: Option<String>,
    #[command(flatten)]
    cluster: KubeArgs,
}

pub fn approve(args: &ApproveArgs) -> Exit {
    args.cluster.session(async |client| {
        let upgrades = upgrades(client, args.upgrade.as_deref()).await?;
        let [upgrade] = upgrades.as_slice() else { return Err(choose("name the one to approve", &upgrades)) };
        let version = args.target.clone().map_or_else(|| whole_approval(upgrade), Ok)?;
        let patch = annotate(json!({format!("{GROUP}/approved"): version}));
        change(client, &upgrade.subject, &patch, &format!("{version} is approved")).await
    })
}

/// The controller knows each node's schematic. Without its word, the spec must name one for all.
fn whole_approval(upgrade: &Stored) -> Result<String, CommandError> {
    if let Some(approval) = current(upgrade).and_then(|status| status.approval.clone()) {
        return Ok(approval);
    }
    let (id, talos) = (upgrade.subject.id(), &upgrade.spec["talos"]);
    let invalid = |problem: String, help: &str| CommandError::Invalid(Diagnostic::error(problem).help(help));
    if talos["schematic"] == "Configured" {
        let problem = format!("{id} has `schematic: Configured`, and its status does not say yet which that is");
        return Err(invalid(problem, "see `talgate status`, or give --target the value that `talgate plan` prints"));
    }
    let reboot_after = talos["rebootAfter"].as_str().map(parse_time).transpose();
    let desired = Desired {
        version: Fact::Absent,
        schematic: Fact::Known(talos["schematic"].as_str().map(str::to_owned)),
        reboot_after: reboot_after.map_err(|cause| invalid(format!("{id}: {cause}"), "correct `talos.rebootAfter`"))?,
    };
    Ok(crate::facts::approval(&target(upgrade), desired.approval_parts()))
}

/// `done` gets the upgrade's id.
pub fn set_reboot_after(cluster: &KubeArgs, name: Option<&str>, after: &str, done: impl FnOnce(&str) -> Exit) -> Exit {
    cluster.session(async |client| {
        let mut upgrades = upgrades(client, name).await?;
        upgrades.retain(|upgrade| upgrade.subject.kind == "TalosUpgrade");
        let subject = match upgrades.as_slice() {
            [upgrade] => &upgrade.subject,
            [] => {
                let problem = Diagnostic::error("only a TalosUpgrade reboots nodes, and none was found");
                return Err(CommandError::Invalid(problem.help("see `talgate status`")));
            }
            _ => return Err(choose("name the one whose nodes are to reboot", &upgrades)),
        };
        write(client, subject, &json!({"spec": {"talos": {"rebootAfter": after}}})).await?;
        Ok(done(&subject.id()))
    })
}

pub fn retry(args: &Args) -> Exit {
    args.cluster.session(async |client| {
        let documents = documents(client).await?;
        let (run, subjects) = journal(client, &documents).await?;
        let failed: Vec<_> = run.iter().flat_map(failures).collect();
        let name = args.upgrade.as_deref();
        let left_behind = |failure: &RunFailure<'_>| failure.owner(&subjects).is_none();
        let is_meant = |failure: &RunFailure<'_>| is_named(&failure.upgrade_id(), name);
        // A reset on the run retries every failure.
        let asked: Vec<_> = match failed.iter().find(|it| left_behind(it) && is_meant(it)) {
            Some(_) if failed.iter().all(is_meant) => subjects.iter().filter(|it| it.is_run()).cloned().collect(),
            Some(failure) => {
                let problem = format!("{} has been deleted, and others have failed too", failure.upgrade_id());
                let help = "run `talgate retry` without a name, which retries them all";
                return Err(CommandError::Invalid(Diagnostic::error(problem).help(help)));
            }
            None if failed.is_empty() && name.is_none() => Vec::new(),
            None => among(&documents, name)?.into_iter().map(|upgrade| upgrade.subject).collect(),
        };
        let patch =
            annotate(json!({format!("{GROUP}/reset"): Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true)}));
        let mut exit = None;
        for subject in &asked {
            let what = failed.iter().filter(|it| it.listens_to(subject, &subjects)).map(|failure| match failure {
                RunFailure::Step(failed) => failed.entry.step.node.as_str(),
                RunFailure::Hook(_) => "its pre hooks",
                RunFailure::Halt(halted) => halted.halt.stage.as_str(),
            });
            let what: Vec<_> = what.collect();
            if !what.is_empty() {
                exit = Some(change(client, subject, &patch, &format!("retrying {}", what.join(", "))).await?);
            }
        }
        exit.ok_or_else(|| CommandError::Invalid(Diagnostic::error("no step has failed").help("see `talgate status`")))
    })
}

pub fn annotate(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

async fn change(client: &Client, subject: &Subject, patch: &Value, done: &str) -> Result<Exit, CommandError> {
    write(client, subject, patch).await?;
    Ok(tell(subject, done))
}

pub fn tell(subject: &Subject, done: &str) -> Exit {
    output::print(printable(&format!("{}: {done}", subject.id())) + "\n", Exit::Success)
}

pub async fn write(client: &Client, subject: &Subject, patch: &Value) -> Result<(), ClusterError> {
    // Flux undoes what a manager named kubectl has written, and leaves ours alone.
    let patched = api_of(client, subject).patch(&subject.name, Some(MANAGER), Patch::Merge(patch)).await;
    patched.map(drop).map_err(|source| ClusterError::Unchanged { id: subject.id(), source })
}

/// At least one.
async fn upgrades(client: &Client, name: Option<&str>) -> Result<Vec<Stored>, CommandError> {
    among(&documents(client).await?, name)
}

pub fn among(documents: &[Stored], name: Option<&str>) -> Result<Vec<Stored>, CommandError> {
    let all: Vec<_> = documents.iter().filter(|it| it.subject.is_upgrade()).cloned().collect();
    let is_meant = |upgrade: &&Stored| is_named(&upgrade.subject.id(), name);
    let gone = documents.iter().filter(is_meant).find(|it| it.subject.gone);
    match (all.iter().filter(is_meant).cloned().collect::<Vec<_>>(), gone, name) {
        (named, ..) if !named.is_empty() => Ok(named),
        (_, Some(gone), _) => {
            let problem = Diagnostic::error(format!("{} has been deleted", gone.subject.id()));
            Err(CommandError::Invalid(problem.help("only a finalizer keeps it, and it starts nothing")))
        }
        (.., Some(name)) if !all.is_empty() => Err(choose(&format!("no upgrade is named {name}"), &all)),
        _ => Err(CommandError::Invalid(Diagnostic::error("this cluster has no upgrade"))),
    }
}

/// Whether the argument means the upgrade `Kind/name`. Without one, all are meant.
fn is_named(id: &str, argument: Option<&str>) -> bool {
    let (kind, own) = id.split_once('/').unwrap_or_default();
    let kind = kind.to_lowercase();
    argument.is_none_or(|argument| match argument.split_once('/') {
        Some((prefix, name)) => {
            name == own && [kind.as_str(), kind.trim_end_matches("upgrade")].contains(&&*prefix.to_lowercase())
        }
        None => argument == own,
    })
}

fn choose(problem: &str, among: &[Stored]) -> CommandError {
    let ids: Vec<_> = among.iter().map(|upgrade| upgrade.subject.id()).collect();
    CommandError::Invalid(Diagnostic::error(problem).help(format!("there are {}", ids.join(", "))))
}
