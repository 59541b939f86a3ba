//! `talgate approve`, `suspend`, `resume` and `retry`. Each only writes to an upgrade, as kubectl could.

use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};

use super::connection::{KubeArgs, Trouble, documents, journal, target};
use super::{Exit, output};
use crate::api::{Diagnostic, GROUP, Minor, Run, TUPPR_GROUP, Version};
use crate::controller::cluster::{Requests, path_of};
use crate::controller::documents::Stored;
use crate::report::words::printable;

#[derive(clap::Args)]
pub struct Args {
    /// NAME, talos/NAME or kubernetes/NAME [default: every upgrade that it applies to]
    upgrade: Option<String>,
    #[command(flatten)]
    cluster: KubeArgs,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// NAME, talos/NAME or kubernetes/NAME [default: the only upgrade]
    upgrade: Option<String>,
    /// A version, or a minor such as v1.13 for all of its patches [default: the upgrade's target]
    #[arg(long, value_name = "VERSION", value_parser = approval)]
    target: Option<String>,
    #[command(flatten)]
    cluster: KubeArgs,
}

fn approval(text: &str) -> Result<String, String> {
    let valid = text.parse::<Version>().is_ok() || text.parse::<Minor>().is_ok();
    valid
        .then(|| text.to_owned())
        .ok_or_else(|| "write a version, such as v1.13.2, or a minor, such as v1.13".to_owned())
}

pub fn approve(args: &ApproveArgs) -> Exit {
    args.cluster.session(async |requests| {
        let upgrades = upgrades(requests, args.upgrade.as_deref()).await?;
        let [upgrade] = upgrades.as_slice() else { return Err(choose("name the one to approve", &upgrades)) };
        let version = args.target.as_deref().unwrap_or(target(upgrade));
        let patch = annotate(json!({format!("{GROUP}/approved"): version}));
        change(requests, upgrade, &patch, &format!("{version} is approved")).await
    })
}

/// By an annotation, because Flux and Argo CD would put a field of the spec back.
pub fn suspend(args: &Args) -> Exit {
    each(args, async |requests, upgrade| {
        let patch = annotate(json!({format!("{GROUP}/suspend"): "true"}));
        change(requests, upgrade, &patch, "suspended; steps in flight stop before their install, or finish").await
    })
}

pub fn resume(args: &Args) -> Exit {
    each(args, async |requests, upgrade| {
        let mut patch = annotate(json!({format!("{GROUP}/suspend"): null, format!("{TUPPR_GROUP}/suspend"): null}));
        if upgrade.spec["suspend"] != true {
            return change(requests, upgrade, &patch, "resumed").await;
        }
        patch["spec"] = json!({"suspend": false});
        change(requests, upgrade, &patch, "resumed; if Git says `suspend: true`, change it there too").await
    })
}

pub fn retry(args: &Args) -> Exit {
    args.cluster.session(async |requests| {
        let (all, named) = (upgrades(requests, None).await?, upgrades(requests, args.upgrade.as_deref()).await?);
        let Run { failed, hooks, .. } = journal(requests).await?.unwrap_or_default();
        let patch =
            annotate(json!({format!("{GROUP}/reset"): Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true)}));
        let mut exit = None;
        for upgrade in &named {
            let steps = failed.iter().map(|failed| &failed.entry.step);
            let steps = steps.filter(|step| upgrade.subject.owns(step) || !all.iter().any(|it| it.subject.owns(step)));
            let is_its = |id: &str| id == upgrade.subject.id() || !all.iter().any(|it| it.subject.id() == id);
            let hook = hooks.failed.iter().filter(|failed| is_its(&failed.upgrade)).map(|_| "its pre hooks");
            let nodes: Vec<_> = steps.map(|step| step.node.as_str()).chain(hook).collect();
            if !nodes.is_empty() {
                exit = Some(change(requests, upgrade, &patch, &format!("retrying {}", nodes.join(", "))).await?);
            }
        }
        exit.ok_or_else(|| Trouble::Invalid(Diagnostic::error("no step has failed").help("see `talgate status`")))
    })
}

fn each(args: &Args, act: impl AsyncFn(&Requests, &Stored) -> Result<Exit, Trouble>) -> Exit {
    args.cluster.session(async |requests| {
        let mut exit = Exit::Success;
        for upgrade in upgrades(requests, args.upgrade.as_deref()).await? {
            exit = act(requests, &upgrade).await?;
        }
        Ok(exit)
    })
}

fn annotate(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

async fn change(requests: &Requests, upgrade: &Stored, patch: &Value, done: &str) -> Result<Exit, Trouble> {
    let id = upgrade.subject.id();
    // Flux undoes what a manager named kubectl has written, and leaves ours alone.
    let patched = requests.patch(&format!("{}?fieldManager=talgate", path_of(&upgrade.subject)), "merge", patch).await;
    patched.map_err(|error| Trouble::Cluster(format!("cannot change {id}: {error}")))?;
    Ok(output::print(printable(&format!("{id}: {done}")) + "\n", Exit::Success))
}

/// At least one.
async fn upgrades(requests: &Requests, name: Option<&str>) -> Result<Vec<Stored>, Trouble> {
    let all: Vec<_> = documents(requests).await?.into_iter().filter(|it| it.subject.is_upgrade()).collect();
    let is_named = |upgrade: &&Stored| {
        let (kind, own) = (upgrade.subject.kind.to_lowercase(), &upgrade.subject.name);
        name.is_none_or(|name| match name.split_once('/') {
            Some((prefix, name)) => {
                name == own && [kind.as_str(), kind.trim_end_matches("upgrade")].contains(&&*prefix.to_lowercase())
            }
            None => name == own,
        })
    };
    match (all.iter().filter(is_named).cloned().collect::<Vec<_>>(), name) {
        (named, _) if !named.is_empty() => Ok(named),
        (_, Some(name)) if !all.is_empty() => Err(choose(&format!("no upgrade is named {name}"), &all)),
        _ => Err(Trouble::Invalid(Diagnostic::error("this cluster has no upgrade"))),
    }
}

fn choose(problem: &str, among: &[Stored]) -> Trouble {
    let ids: Vec<_> = among.iter().map(|upgrade| upgrade.subject.id()).collect();
    Trouble::Invalid(Diagnostic::error(problem).help(format!("there are {}", ids.join(", "))))
}
