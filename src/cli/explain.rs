//! `talgate explain`.

use super::dry_run::{NoFacts, Ready};
use super::exit::Exit;
use super::now::NowArg;
use super::sources::Sources;
use super::stop::Stop;
use super::{diagnostics, output, subject};
use crate::api::Diagnostic;
use crate::facts::Cluster;
use crate::plan::{self, Options};
use crate::report::explain::{self, ExplainRequest};

#[derive(clap::Args)]
#[command(mut_arg("paths", super::inputs::or_fleet))]
#[command(group(clap::ArgGroup::new("subject").required(true).multiple(true).args(["node", "rule"])))]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// Say why this node is held, or placed where it is
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Show this rule, window, freeze, stage, budget or limit at work, on --node or on a node that it concerns
    #[arg(long, value_name = "ID")]
    rule: Option<String>,
    #[command(flatten)]
    now: NowArg,
    /// Plan as `talgate plan --strict` does
    #[arg(long)]
    strict: bool,
    /// Show the values in every clause, also in those that changed nothing
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(args: &Args) -> Exit {
    answer(args).map_or_else(Stop::report, |text| output::print_styled(&text, Exit::Success))
}

fn answer(args: &Args) -> Result<String, Stop> {
    let options = Options { now: args.now.time(), strict: args.strict, trace: None, max_facts_age: None };
    let ready = args.sources.prepare_one(&options).map_err(Stop::Invalid)?;
    let Ready { program, warnings, facts, summary, caveats, .. } = ready;
    diagnostics::print(&warnings);
    let unknown = |id, help| Diagnostic::error(format!("nothing has the id `{id}`")).help(help);
    let clause = args
        .rule
        .as_ref()
        .map(|id| program.find_id(id).map_err(|advice| unknown(id, advice.to_string())))
        .transpose()?;
    let facts =
        &facts.map_err(|NoFacts { cause }| Stop::Unknown(Diagnostic::error(format!("{}: {cause}", summary.source))))?;
    let cluster = Cluster::new(facts.nodes.clone());

    let plan_for = |trace| plan::plan(&program, facts, &Options { trace, ..options.clone() });
    let chosen = || plan::node_for(clause?, &plan_for(None), &program, facts, &cluster);
    let name = args.node.clone().or_else(chosen);
    let node = name.as_ref().map(|name| subject::find_node(&cluster, name)).transpose()?;
    let mut plan = plan_for(name);
    plan.add_findings(caveats);

    let request = ExplainRequest {
        node: node.map(|node| &**node),
        relations: node.map_or_else(Vec::new, |node| plan::relations(&program, node)),
        clause: clause.map(|clause| (clause.id.as_str(), clause.location.position())),
        verbose: args.verbose,
    };
    Ok(explain::render(&plan, &summary, &request))
}
