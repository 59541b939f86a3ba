//! `talgate plan`.

use std::path::PathBuf;

use chrono::{SubsecRound, TimeDelta, Utc};

use super::Exit;
use super::facts::{FactsArgs, GatherError};
use super::formats::FormatArgs;
use super::inputs::InputArgs;
use crate::api::time::{Time, parse_duration, parse_time};
use crate::api::{Diagnostic, Documents};
use crate::plan::compare::{Comparison, Side};
use crate::plan::{self, Calendar, Options, Verdict};
use crate::policy::{self, Program};
use crate::report::{FactsSummary, Report};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    facts: FactsArgs,
    /// Make the verdict Unknown if the facts are older than this, such as 48h, or do not say their age
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = "Facts")]
    max_facts_age: Option<TimeDelta>,
    /// Compare with the base branch's copy of a PATH, and call out what is loosened; may be repeated
    #[arg(long, value_name = "PATH", help_heading = "Pull requests")]
    base: Vec<PathBuf>,
    /// The base branch's copy of a --var-file; may be repeated [default: the same files]
    #[arg(long, value_name = "FILE", requires = "base", help_heading = "Pull requests")]
    base_var_file: Vec<PathBuf>,
    /// Plan as at this time, such as 2026-03-07T01:00:00Z [default: the present]
    #[arg(long, value_name = "RFC3339", value_parser = parse_time)]
    now: Option<Time>,
    /// Make the verdict Unknown if a rule needs a fact that this source does not have
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    formats: FormatArgs,
}

/// One branch's files.
struct Branch {
    documents: Documents,
    /// None if they have an error.
    program: Option<Program>,
    found: Vec<Diagnostic>,
}

impl Branch {
    fn compile((documents, mut found): (Documents, Vec<Diagnostic>)) -> Self {
        let (program, more) = policy::compile(&documents);
        found.extend(more);
        Self { documents, program: program.filter(|_| !found.iter().any(Diagnostic::is_error)), found }
    }
}

pub fn run(args: &Args) -> Exit {
    let Branch { documents, program, mut found } = Branch::compile(args.inputs.load());
    let Some(program) = program else {
        // A file's mistakes belong in the same list, but a cluster is not asked for a plan that cannot be made.
        if let Some(Err(GatherError::Invalid(more))) = args.facts.facts.as_ref().map(|_| args.facts.gather(&[])) {
            found.extend(more);
        }
        return args.formats.fail(&found);
    };
    let base = (!args.base.is_empty()).then(|| Branch::compile(args.inputs.load_base(&args.base, &args.base_var_file)));

    // The cluster is read once, for both branches.
    let programs = base.iter().flat_map(|base| &base.program).chain([&program]);
    let mut selections: Vec<_> = programs.flat_map(Program::selections).collect();
    selections.sort();
    selections.dedup();
    let (facts, summary) = match args.facts.gather(&selections) {
        Ok(gathered) => {
            let (observed_at, nodes) = (gathered.facts.observed_at, gathered.facts.nodes.len());
            (Ok(gathered.facts), FactsSummary { source: gathered.source, observed_at, nodes, notes: gathered.notes })
        }
        Err(GatherError::Unreachable { source, cause }) => {
            (Err(cause), FactsSummary { source, observed_at: None, nodes: 0, notes: Vec::new() })
        }
        Err(GatherError::Invalid(more)) => {
            found.extend(more);
            return args.formats.fail(&found);
        }
    };
    args.formats.diagnose(&found);

    let now = args.now.unwrap_or_else(Utc::now).trunc_subsecs(0);
    let options = Options { now, strict: args.strict, trace: None, max_facts_age: args.max_facts_age };
    let plan_of = |program| match &facts {
        Ok(facts) => plan::plan(program, facts, &options),
        Err(cause) => plan::without_facts(program, now, cause),
    };
    let plan = plan_of(&program);
    let comparison = base.as_ref().map(|base| match &base.program {
        Some(old) => Comparison::new(
            Side { documents: &base.documents, program: old, plan: &plan_of(old) },
            Side { documents: &documents, program: &program, plan: &plan },
        ),
        None => Comparison::invalid(&base.found),
    });

    let exit = match plan.verdict {
        Verdict::Allowed | Verdict::Waiting | Verdict::UpToDate | Verdict::Idle => Exit::Success,
        Verdict::Denied => Exit::Denied,
        Verdict::Unknown => Exit::Unknown,
    };
    let (calendar, comparison) = (Calendar(&program), comparison.as_ref());
    args.formats.print(&Report { plan: &plan, calendar, facts: summary, warnings: &found, comparison }, exit)
}
