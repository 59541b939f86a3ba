//! `talgate plan`.

use chrono::TimeDelta;

use super::dry_run::Planned;
use super::exit::Exit;
use super::fleet::{Fleet, PlannedCluster};
use super::formats::FormatArgs;
use super::now::NowArg;
use super::sources::{PlannedFleet, Sources};
use crate::api::Diagnostic;
use crate::api::time::parse_duration;
use crate::plan::{Options, Verdict};
use crate::report::fleet::{ClusterReport, FleetReport, FleetVerdict};

#[derive(clap::Args)]
#[command(mut_arg("paths", super::inputs::or_fleet))]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// Make the verdict Unknown if the facts are older than this, such as 48h, or do not say their age
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Facts")]
    max_facts_age: Option<TimeDelta>,
    #[command(flatten)]
    now: NowArg,
    /// Make the verdict Unknown if a rule needs a fact that this source does not have
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    formats: FormatArgs,
}

pub fn run(args: &Args) -> Exit {
    let done = args.sources.fleet().and_then(|fleet| match fleet {
        Some(fleet) => of_fleet(args, &fleet).map_err(|error| vec![error]),
        None => of_paths(args),
    });
    done.unwrap_or_else(|errors| args.formats.fail(&errors))
}

fn options(args: &Args) -> Options {
    Options { now: args.now.time(), strict: args.strict, trace: None, max_facts_age: args.max_facts_age }
}

fn of_paths(args: &Args) -> Result<Exit, Vec<Diagnostic>> {
    let options = options(args);
    let planned = args.sources.read_paths().prepare(Default::default(), &options)?.plan(&options);
    let report = planned.report();
    args.formats.diagnose(report.warnings);
    let exit = args.formats.print(&report, exit(report.plan.verdict));
    // The process is about to end, which frees thousands of nodes sooner.
    std::mem::forget(planned);
    Ok(exit)
}

fn of_fleet(args: &Args, fleet: &Fleet) -> Result<Exit, Diagnostic> {
    let PlannedFleet { clusters: planned, warnings, removed } = args.sources.plan_fleet(fleet, &options(args))?;
    let clusters = planned.iter().map(|PlannedCluster { cluster, follows, level, outcome }| ClusterReport {
        name: &cluster.name,
        group: cluster.group.as_deref(),
        follows,
        level: *level,
        outcome: outcome.as_ref().map(Planned::report).map_err(Vec::as_slice),
    });
    let name = &fleet.head.document.name;
    let report = FleetReport { name, clusters: clusters.collect(), warnings: &warnings, removed: &removed };
    let exit = match report.verdict() {
        FleetVerdict::Invalid => Exit::Invalid,
        FleetVerdict::Planned(verdict) => exit(verdict),
    };
    let exit = args.formats.print_fleet(&report, exit);
    std::mem::forget(planned);
    Ok(exit)
}

fn exit(verdict: Verdict) -> Exit {
    match verdict {
        Verdict::Allowed | Verdict::Waiting | Verdict::UpToDate | Verdict::Idle => Exit::Success,
        Verdict::Denied => Exit::Denied,
        Verdict::Unknown => Exit::Unknown,
    }
}
