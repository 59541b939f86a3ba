//! `talgate snapshot`.

use clap::ValueEnum;

use super::facts;
use crate::api::{API_VERSION, ClusterFacts, Diagnostic, Fact};
use crate::cli::cluster_args::ClusterArgs;
use crate::cli::exit::Exit;
use crate::cli::gathered::Gathered;
use crate::cli::inputs::InputArgs;
use crate::cli::stop::Stop;
use crate::cli::{diagnostics, output};

#[derive(clap::Args)]
#[command(mut_arg("paths", |arg| arg.required(false).help("Also record the objects that these documents select")))]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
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
    let program = args.inputs.compile().program()?;
    let Gathered { facts, notes, .. } = facts::gather(&args.cluster, &program.fact_requests())?;
    diagnostics::print(&notes.into_iter().chain(gaps(&facts)).map(Diagnostic::warning).collect::<Vec<_>>());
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
    nodes.into_iter().chain(selections).collect()
}
