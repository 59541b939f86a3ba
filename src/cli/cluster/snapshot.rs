//! `talgate snapshot`.

use clap::ValueEnum;

use super::facts;
use crate::api::{API_VERSION, ClusterFacts, Diagnostic, Fact};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::exit::Exit;
use crate::cli::fleet::FleetArgs;
use crate::cli::gathered::Gathered;
use crate::cli::inputs::InputArgs;
use crate::cli::stop::Stop;
use crate::cli::{diagnostics, output};
use crate::facts::minimal;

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
    take(args).unwrap_or_else(Stop::report)
}

fn take(args: &Args) -> Result<Exit, Stop> {
    let fleet = args.fleet.open_if_any(&args.inputs).map_err(Stop::Invalid)?;
    let member = fleet.as_ref().map(|fleet| fleet.only().map(|member| (&fleet.head, member))).transpose()?;
    let (compiled, cluster) = match member {
        Some((head, member)) => (head.compile(member, &args.inputs).0, args.cluster.or_those_of(&member.cluster)),
        None => (args.inputs.compile(), args.cluster.clone()),
    };
    let documents = compiled.documents.clone();
    let requests = Some(compiled.program()?.fact_requests()).filter(|_| !args.minimal).unwrap_or_default();
    let Gathered { facts, mut notes, source, .. } = facts::gather(&cluster, &requests)?;
    if let Some((_, member)) = member.filter(|_| cluster.context.is_none()) {
        notes.push(format!("{} has no `context`, so these facts are from {source}.", member.cluster.name));
    }
    diagnostics::print(&notes.into_iter().chain(gaps(&facts)).map(Diagnostic::warning).collect::<Vec<_>>());
    let facts = if args.minimal { minimal(facts, &documents) } else { facts };
    let facts = ClusterFacts { api_version: Some(API_VERSION.into()), kind: Some("ClusterFacts".into()), ..facts };
    Ok(match args.output {
        Format::Json => output::print_json(&facts, Exit::Success),
        Format::Yaml => output::print_yaml(&facts, Exit::Success),
    })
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
