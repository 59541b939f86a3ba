//! `talgate test`.

use std::path::PathBuf;

use globset::Glob;

use super::exit::Exit;
use super::inputs::parse_glob;
use super::{diagnostics, output};
use crate::api::Diagnostic;
use crate::load::{Inputs, LoadedTests, load_tests};
use crate::policy_test::{self, CaseResult, Coverage};

#[derive(clap::Args)]
pub struct Args {
    /// Files and folders of PolicyTest documents
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Leave out the files and folders that match
    #[arg(long, value_name = "GLOB", value_parser = parse_glob)]
    exclude: Vec<Glob>,
    /// Run only the cases whose "test: case" has this text
    #[arg(long, value_name = "TEXT")]
    run: Option<String>,
    /// Exit with 1 if there is a rule that no test made fail
    #[arg(long, conflicts_with = "run")]
    require_coverage: bool,
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Junit,
}

pub fn run(args: &Args) -> Exit {
    let inputs = Inputs { paths: args.paths.clone(), exclude: args.exclude.clone(), ..Inputs::default() };
    let LoadedTests { cases, clauses, diagnostics: mut found } = load_tests(&inputs);
    let mut coverage = Coverage::default();
    clauses.iter().for_each(|(id, location)| coverage.add(id, location, false));
    let cases = cases.into_iter().filter_map(|case| policy_test::prepare(case, &mut found));
    let chosen = cases.filter(|case| args.run.as_ref().is_none_or(|part| case.is_named(part)));
    let outcomes: Vec<_> = chosen.map(|case| case.run(&mut coverage)).collect();

    // Cases share their inputs, and so their inputs' mistakes.
    let found = diagnostics::distinct(found);
    if found.iter().any(Diagnostic::is_error) {
        return diagnostics::fail(&found);
    }
    if let Some(part) = args.run.as_ref().filter(|_| outcomes.is_empty()) {
        return diagnostics::fail(&[Diagnostic::error(format!("no case has `{part}` in its name"))]);
    }
    diagnostics::print(&found);

    let never_failed = if args.run.is_some() { Vec::new() } else { coverage.never_failed() };
    let failed = outcomes.iter().any(CaseResult::failed) || args.require_coverage && !never_failed.is_empty();
    let exit = if failed { Exit::Denied } else { Exit::Success };
    match args.output {
        Format::Text => output::print_styled(&policy_test::text::render(&outcomes, &never_failed), exit),
        Format::Junit => {
            let warnings = never_failed
                .iter()
                .map(|(id, source)| Diagnostic::warning(format!("no test made {id} fail, at {source}")));
            diagnostics::print(&warnings.collect::<Vec<_>>());
            output::print(policy_test::junit::render(&outcomes), exit)
        }
    }
}
