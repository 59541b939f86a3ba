//! `talgate check`.

use super::exit::Exit;
use super::fleet::{Fleet, FleetArgs, Member};
use super::inputs::{Compiled, InputArgs};
use super::now::NowArg;
use super::{diagnostics, output};
use crate::api::Diagnostic;
use crate::api::time::Time;
use crate::policy::{self, NamedProgram};
use crate::report::words::count;
use crate::report::{github, json};

#[derive(clap::Args)]
#[command(mut_arg("paths", super::inputs::or_fleet))]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    fleet: FleetArgs,
    #[command(flatten)]
    now: NowArg,
    /// Exit with 1 if there is a warning
    #[arg(long)]
    deny_warnings: bool,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
}

/// Each cluster's documents, and the mistakes that belong to none.
fn compile(args: &Args) -> (Vec<Compiled>, Vec<Diagnostic>) {
    match args.fleet.open_unless_paths(&args.inputs) {
        Ok(None) => (vec![args.inputs.compile()], Vec::new()),
        Ok(Some(fleet)) => {
            let compile = |member: &Member, _| fleet.head.compile(member, &args.inputs);
            let all = fleet.with_followed(compile, |(compiled, _)| compiled.program.iter().collect());
            let (members, (mut compiled, reached)): (Vec<_>, (Vec<_>, Vec<_>)) = all.into_iter().unzip();
            let mut found = fleet.unreached(compiled.iter(), reached);
            found.extend(promotion(&fleet, &members, &compiled, args.now.time()));
            compiled.truncate(fleet.members.len());
            (compiled, found)
        }
        Err(errors) => (Vec::new(), errors),
    }
}

fn promotion(fleet: &Fleet, members: &[Member], compiled: &[Compiled], now: Time) -> Vec<Diagnostic> {
    let clusters = members.iter().zip(compiled);
    let clusters = clusters.map(|(member, it)| NamedProgram {
        name: &member.cluster.name,
        program: it.program.as_ref(),
        base: None,
    });
    let clusters: Vec<_> = clusters.collect();
    let order = policy::promotion_order(&clusters, &fleet.names());
    let ordered =
        order.levels.iter().flatten().filter_map(|&place| Some((clusters[place].name, clusters[place].program?)));
    [order.errors.concat(), policy::lint_promotion(&ordered.collect::<Vec<_>>(), now)].concat()
}

pub fn run(args: &Args) -> Exit {
    let (clusters, mut found) = compile(args);
    let checked = clusters.iter().map(|cluster| cluster.documents.count()).sum();
    let among = if clusters.len() > 1 { format!(" of {}", count(clusters.len(), "cluster")) } else { String::new() };
    for Compiled { documents, program, found: more } in clusters {
        found.extend(more);
        found.extend(program.into_iter().flat_map(|program| policy::lint(&documents, &program, args.now.time())));
    }
    let mut found = diagnostics::distinct(found);
    found.sort_by_cached_key(Diagnostic::position);
    let (errors, warnings): (Vec<_>, Vec<_>) = found.iter().partition(|diagnostic| diagnostic.is_error());
    let exit = match (errors.is_empty(), args.deny_warnings && !warnings.is_empty()) {
        (false, _) => Exit::Invalid,
        (true, true) => Exit::Denied,
        (true, false) => Exit::Success,
    };

    let summary = format!(
        "Checked {}{among}: {}, {}.\n",
        count(checked, "document"),
        count(errors.len(), "error"),
        count(warnings.len(), "warning")
    );
    match args.output {
        Format::Text => {
            diagnostics::print(&found);
            output::print(summary, exit)
        }
        Format::Github => {
            let mut text = Vec::new();
            let written = github::write_invalid(&mut text, &found);
            written.map_or_else(output::failed, |()| output::print([text, summary.into_bytes()].concat(), exit))
        }
        Format::Json => output::print_json(&json::of_check(checked, &found), exit),
    }
}
