//! `talgate check`.

use super::exit::Exit;
use super::inputs::{Compiled, InputArgs};
use super::now::NowArg;
use super::{diagnostics, output};
use crate::api::Diagnostic;
use crate::policy;
use crate::report::words::count;
use crate::report::{github, json};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    now: NowArg,
    /// Exit with 1 if there is a warning
    #[arg(long)]
    deny_warnings: bool,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Github,
}

pub fn run(args: &Args) -> Exit {
    let Compiled { documents, program, mut found } = args.inputs.compile();
    if let Some(program) = program {
        found.extend(policy::lint(&documents, &program, args.now.time()));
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
        "Checked {}: {}, {}.\n",
        count(documents.count(), "document"),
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
        Format::Json => output::print_json(&json::of_check(documents.count(), &found), exit),
    }
}
