//! `talgate snapshot`.

use clap::ValueEnum;

use super::error::ClusterError;
use super::{facts, snapshot_files};
use crate::api::{API_VERSION, ClusterFacts, Diagnostic, Documents, Fact};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::exit::Exit;
use crate::cli::fleet::{Fleet, FleetArgs};
use crate::cli::gathered::Gathered;
use crate::cli::inputs::{Compiled, InputArgs};
use crate::cli::stop::Stop;
use crate::cli::{diagnostics, output};
use crate::facts::minimal;
use crate::policy::Program;

#[derive(clap::Args)]
#[command(mut_arg("paths", |arg| arg.required(false).help("Also record the objects that these documents select, and their queries")))]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Leave out addresses, objects, and the annotations that nothing reads, as for a public repository
    #[arg(long)]
    minimal: bool,
    /// Write each cluster's `facts` file, and print no facts. It is implied by a fleet of several
    #[arg(long, conflicts_with = "paths", help_heading = "Fleet")]
    write: bool,
    /// JSON loads much faster
    #[arg(short, long, value_name = "FORMAT", default_value = "json")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Yaml,
}

pub fn run(args: &Args) -> Exit {
    let taken = args.fleet.open_if_any(&args.inputs).map_err(Stop::Invalid).and_then(|fleet| match fleet {
        Some(fleet) if args.write || fleet.members.len() > 1 => write_files(args, &fleet),
        None if args.write => {
            Err(Diagnostic::error("--write needs a talgate.yaml").help("`talgate init` writes one").into())
        }
        fleet => print(args, fleet.as_ref()),
    });
    taken.unwrap_or_else(Stop::report)
}

fn print(args: &Args, fleet: Option<&Fleet>) -> Result<Exit, Stop> {
    let member = fleet.map(|fleet| (&fleet.head, &fleet.members[0]));
    let (compiled, cluster) = match member {
        Some((head, member)) => (head.compile(member, &args.inputs).0, args.cluster.or_those_of(&member.cluster, true)),
        None => (args.inputs.compile(), args.cluster.clone()),
    };
    let documents = compiled.documents.clone();
    let Gathered { facts, mut notes, source, .. } = take(args, &documents, &compiled.program()?, &cluster)?;
    if let Some((_, member)) = member.filter(|_| cluster.context.is_none()) {
        notes.push(format!("{} has no `context`, so these facts are from {source}.", member.cluster.name));
    }
    diagnostics::print(&notes.into_iter().map(Diagnostic::warning).collect::<Vec<_>>());
    Ok(match args.output {
        Format::Json => output::print_json(&facts, Exit::Success),
        Format::Yaml => output::print_yaml(&facts, Exit::Success),
    })
}

fn write_files(args: &Args, fleet: &Fleet) -> Result<Exit, Stop> {
    if args.cluster.names_one_cluster() {
        fleet.only()?;
    }
    Ok(snapshot_files::write_all(fleet, &args.inputs, |member| {
        let cluster = args.cluster.or_those_of(&member.cluster, fleet.is_only(member));
        if cluster.context.is_none() {
            return Err(Diagnostic::error(ClusterError::NoContext.to_string()).into());
        }
        let Compiled { documents, program, found } = fleet.head.compile(member, &args.inputs).0;
        take(args, &documents, &program.ok_or(Stop::Invalid(found))?, &cluster)
    }))
}

fn take(args: &Args, documents: &Documents, program: &Program, cluster: &ClusterArgs) -> Result<Gathered, Stop> {
    let requests = if args.minimal { Vec::new() } else { program.fact_requests() };
    let Gathered { facts, mut notes, source, origin } = facts::gather(cluster, &requests)?;
    notes.extend(gaps(&facts));
    let facts = if args.minimal { minimal(facts, documents) } else { facts };
    let facts = ClusterFacts { api_version: Some(API_VERSION.into()), kind: Some("ClusterFacts".into()), ..facts };
    Ok(Gathered { facts, notes, source, origin })
}

/// The snapshot records what is unknown, but its reader should not be the first to learn of it.
fn gaps(facts: &ClusterFacts) -> Vec<String> {
    let mut silent = facts.nodes.iter().filter_map(|node| match &node.talos {
        Fact::Unknown(cause) => Some((&node.name, cause)),
        _ => None,
    });
    let nodes = silent.next().map(|(name, cause)| match silent.count() {
        0 => format!("The Talos version of {name} is unknown: {cause}"),
        more => format!("The Talos version of {name} and {more} more is unknown: {cause}"),
    });
    let selections = facts.collected.iter().flatten();
    let selections =
        selections.filter_map(|it| Some(format!("{} is unknown: {}", it.selection(), it.unknown.as_ref()?)));
    let id = facts
        .cluster_id
        .is_none()
        .then(|| "The snapshot has no `clusterId`, because the namespace kube-system could not be read.".to_owned());
    let queries =
        facts.queries.iter().filter_map(|it| Some(format!("`{}` is unknown: {}", it.promql, it.unknown.as_ref()?)));
    nodes.into_iter().chain(selections).chain(queries).chain(id).collect()
}
