//! `talgate plan`.

use std::path::PathBuf;

use chrono::TimeDelta;

use super::exit::Exit;
use super::facts::FactsArgs;
use super::formats::FormatArgs;
use super::gathered::GatherError;
use super::inputs::{Compiled, InputArgs};
use super::now::NowArg;
use crate::api::time::parse_duration;
use crate::facts::FactRequest;
use crate::plan::compare::{Comparison, Side};
use crate::plan::{self, Calendar, Options, Verdict};
use crate::policy::Program;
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
    #[command(flatten)]
    now: NowArg,
    /// Make the verdict Unknown if a rule needs a fact that this source does not have
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    formats: FormatArgs,
}

pub fn run(args: &Args) -> Exit {
    let (Compiled { documents, program, mut found }, read) = args.facts.gather_beside(|| args.inputs.compile());
    let gather = |requests: &[FactRequest]| read.unwrap_or_else(|| args.facts.gather(requests));
    let Some(program) = program else {
        // A file's mistakes belong in the same list, but a cluster is not asked for a plan that cannot be made.
        if let Some(Err(GatherError::Invalid(more))) = args.facts.facts.as_ref().map(|_| gather(&[])) {
            found.extend(more);
        }
        return args.formats.fail(&found);
    };
    let base = (!args.base.is_empty()).then(|| args.inputs.compile_base(&args.base, &args.base_var_file));

    // The cluster is read once, for both branches.
    let programs = base.iter().flat_map(|base| &base.program).chain([&program]);
    let mut requests: Vec<_> = programs.flat_map(Program::fact_requests).collect();
    requests.sort();
    requests.dedup();
    let (facts, summary) = match gather(&requests) {
        Ok(gathered) => {
            let summary = gathered.summary();
            (Ok(gathered.facts), summary)
        }
        Err(GatherError::Unreachable { source, cause }) => {
            (Err(cause), FactsSummary { source, observed_at: None, node_count: 0, notes: Vec::new() })
        }
        Err(GatherError::Invalid(more)) => {
            found.extend(more);
            return args.formats.fail(&found);
        }
    };
    args.formats.diagnose(&found);

    let now = args.now.time();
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
    let exit =
        args.formats.print(&Report { plan: &plan, calendar, facts: summary, warnings: &found, comparison }, exit);
    // The process is about to end, which frees thousands of nodes sooner.
    std::mem::forget((plan, facts, program, documents));
    exit
}
