//! The formats of a plan's report, and where each is written.

use std::path::PathBuf;
use std::{fs, io};

use clap::ValueEnum;

use super::exit::Exit;
use super::{diagnostics, output};
use crate::api::Diagnostic;
use crate::report::fleet::FleetReport;
use crate::report::{Report, github, html, json, markdown, sarif, text};

#[derive(clap::Args)]
pub struct FormatArgs {
    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Also write the same plan to a file, such as markdown=comment.md; may be repeated
    #[arg(long = "report", value_name = "FORMAT=FILE", value_parser = parse_report)]
    reports: Vec<(Format, PathBuf)>,
    /// List every wave, node and finding in the text
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// For a terminal
    Text,
    /// For scripts
    Json,
    /// A comment for a pull request
    Markdown,
    /// Annotations for GitHub Actions
    Github,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// One page with a timeline
    Html,
}

impl FormatArgs {
    pub fn print(&self, report: &Report<'_>, exit: Exit) -> Exit {
        self.emit(exit, |format, colour, out| match format {
            Format::Text if colour => text::write(out, report, self.verbose),
            Format::Text => {
                text::write(&mut anstream::StripStream::new(out as &mut dyn io::Write), report, self.verbose)
            }
            Format::Json => json::write(out, report),
            Format::Markdown => markdown::write(out, report),
            Format::Github => github::write(out, report),
            Format::Sarif => sarif::write(out, report),
            Format::Html => html::write(out, report),
        })
    }

    pub fn print_fleet(&self, fleet: &FleetReport<'_>, exit: Exit) -> Exit {
        self.diagnose(&diagnostics::distinct(fleet.diagnostics().cloned().collect()));
        self.emit(exit, |format, colour, out| match format {
            Format::Text if colour => text::write_fleet(out, fleet, self.verbose),
            Format::Text => {
                text::write_fleet(&mut anstream::StripStream::new(out as &mut dyn io::Write), fleet, self.verbose)
            }
            Format::Json => json::write_fleet(out, fleet),
            Format::Markdown => markdown::write_fleet(out, fleet),
            Format::Github => github::write_fleet(out, fleet),
            Format::Sarif => sarif::write_fleet(out, fleet),
            Format::Html => html::write_fleet(out, fleet),
        })
    }

    /// Errors go to standard error, and also into each format that is read away from a terminal.
    pub fn fail(&self, found: &[Diagnostic]) -> Exit {
        self.diagnose(found);
        self.emit(Exit::Invalid, |format, _, out| match format {
            Format::Text | Format::Json => Ok(()),
            Format::Markdown => markdown::write_invalid(out, found),
            Format::Github => github::write_invalid(out, found),
            Format::Sarif => sarif::write_invalid(out, found),
            Format::Html => html::write_invalid(out, found),
        })
    }

    /// A runner also takes commands from standard error, so for it no line of a file is quoted there.
    pub fn diagnose(&self, found: &[Diagnostic]) {
        let Format::Github = self.output else { return diagnostics::print(found) };
        // If standard error is closed, there is nobody left to tell.
        let _ = github::write_log(&mut io::stderr().lock(), found);
    }

    fn emit(&self, mut exit: Exit, write: impl Fn(Format, bool, &mut output::Buffered) -> io::Result<()>) -> Exit {
        for (format, path) in &self.reports {
            let to_file = |file| output::buffered(file, |out| write(*format, false, out));
            if let Err(error) = fs::File::create(path).and_then(to_file) {
                exit = output::failed(format!("{}: {error}", path.display()));
            }
        }
        output::stream(|out| write(self.output, output::wants_colour(), out), exit)
    }
}

#[derive(Debug, thiserror::Error)]
enum ReportFlagError {
    #[error("this takes a file; -o FORMAT writes to standard output")]
    StandardOutput,
    #[error("write FORMAT=FILE, where FORMAT is one of {formats}")]
    Malformed { formats: String },
}

fn parse_report(text: &str) -> Result<(Format, PathBuf), ReportFlagError> {
    if text.ends_with("=-") {
        return Err(ReportFlagError::StandardOutput);
    }
    let parsed = text.split_once('=').filter(|(_, path)| !path.is_empty());
    parsed.and_then(|(format, path)| Some((Format::from_str(format, false).ok()?, path.into()))).ok_or_else(|| {
        let names =
            Format::value_variants().iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()));
        ReportFlagError::Malformed { formats: names.collect::<Vec<_>>().join(", ") }
    })
}
