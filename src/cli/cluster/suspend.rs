//! `talgate suspend` and `resume`, on one cluster or on a fleet's.

use serde_json::{Value, json};

use super::connection::block_on;
use super::error::{ClusterError, CommandError};
use super::fleet::{self, Connections, Effect, FleetChoice, Outcome};
use super::steer::{self, among, annotate, tell, write};
use super::stored::documents;
use crate::api::{Diagnostic, FleetCluster, GROUP, TUPPR_GROUP};
use crate::cli::diagnostics;
use crate::cli::exit::Exit;
use crate::cli::fleet::Fleet;
use crate::controller::model::documents::Stored;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    meant: steer::Args,
    #[command(flatten)]
    fleet: FleetChoice,
}

/// The patch for an upgrade that needs one, and what to say once it is written.
type Edit = fn(&Stored) -> (Option<Value>, &'static str);

/// By an annotation, because Flux and Argo CD would put a field of the spec back.
pub fn suspend(args: &Args) -> Exit {
    run(args, |_| {
        let patch = annotate(json!({format!("{GROUP}/suspend"): "true"}));
        (Some(patch), "suspended; steps in flight stop before their install, or finish")
    })
}

pub fn resume(args: &Args) -> Exit {
    run(args, |upgrade| {
        if !upgrade.is_suspended() {
            return (None, "was not suspended");
        }
        let mut patch = annotate(json!({format!("{GROUP}/suspend"): null, format!("{TUPPR_GROUP}/suspend"): null}));
        if upgrade.spec["suspend"] != true {
            return (Some(patch), "resumed");
        }
        patch["spec"] = json!({"suspend": false});
        (Some(patch), "resumed; if Git says `suspend: true`, change it there too")
    })
}

fn run(args: &Args, edit: Edit) -> Exit {
    match args.fleet.open() {
        Err(errors) => diagnostics::fail(&errors),
        Ok(Some(fleet)) => on_fleet(&args.meant, &fleet, edit).unwrap_or_else(|error| diagnostics::fail(&[error])),
        Ok(None) => args.meant.cluster.session(async |client| {
            let mut exit = Exit::Success;
            for upgrade in among(&documents(client).await?, args.meant.upgrade.as_deref())? {
                let (patch, done) = edit(&upgrade);
                if let Some(patch) = patch {
                    write(client, &upgrade.subject, &patch).await?;
                }
                exit = tell(&upgrade.subject, done);
            }
            Ok(exit)
        }),
    }
}

fn on_fleet(meant: &steer::Args, fleet: &Fleet, edit: Edit) -> Result<Exit, Diagnostic> {
    let connections = Connections::new(meant.cluster.contexts()?, fleet);
    let outcomes = block_on(connections.each(async |cluster| {
        let (effect, lines) = match on_cluster(&connections, cluster, meant.upgrade.as_deref(), edit).await {
            Ok(done) => done,
            Err(CommandError::Invalid(error)) => (Effect::Failed, vec![error.message]),
            Err(CommandError::Cluster(error)) => (Effect::Failed, vec![error.to_string()]),
        };
        Outcome { cluster: cluster.name.clone(), effect, lines }
    }))?;
    Ok(fleet::report(&outcomes))
}

/// After an error, nothing has been written.
async fn on_cluster(
    connections: &Connections<'_>,
    cluster: &FleetCluster,
    name: Option<&str>,
    edit: Edit,
) -> Result<(Effect, Vec<String>), CommandError> {
    let client = connections.to(cluster).await?;
    let documents = documents(&client).await?;
    if name.is_none() && !documents.iter().any(|it| it.subject.is_upgrade()) {
        return Ok((Effect::LeftAlone, vec!["it has no upgrade".to_owned()]));
    }
    let (mut effects, mut lines) = (Vec::new(), Vec::new());
    for upgrade in among(&documents, name)? {
        let (patch, done) = edit(&upgrade);
        let Some(patch) = patch else {
            lines.push(format!("{}: {done}", upgrade.subject.id()));
            continue;
        };
        let written = write(&client, &upgrade.subject, &patch).await;
        effects.push(match &written {
            Ok(()) => Effect::Changed,
            Err(ClusterError::Unchanged { source, .. }) if source.status().is_some_and(|it| it.code < 500) => {
                Effect::Failed
            }
            Err(_) => Effect::MayBeChanged,
        });
        lines.push(written.map_or_else(|error| error.to_string(), |()| format!("{}: {done}", upgrade.subject.id())));
    }
    let effect = effects.into_iter().reduce(|one, other| if one == other { one } else { Effect::MayBeChanged });
    Ok((effect.unwrap_or(Effect::LeftAlone), lines))
}
