//! `talgate migrate`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::{fs, process};

use globset::Glob;
use similar::TextDiff;

use super::exit::Exit;
use super::inputs::parse_glob;
use super::{diagnostics, output};
use crate::api::Diagnostic;
use crate::load::{Inputs, Migration, migrate};
use crate::report::words::{count, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Files and folders with tuppr's documents, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Change the files [default: print a diff]
    #[arg(long)]
    write: bool,
    /// Point yaml-language-server comments at this copy of `talgate schema` [default: remove them]
    #[arg(long, value_name = "URL", value_parser = one_line)]
    schema: Option<String>,
    /// Leave out the files and folders that match
    #[arg(long, value_name = "GLOB", value_parser = parse_glob)]
    exclude: Vec<Glob>,
}

fn one_line(text: &str) -> Result<String, &'static str> {
    if text.contains(char::is_control) { Err("expected a URL or a path") } else { Ok(text.to_owned()) }
}

pub fn run(args: &Args) -> Exit {
    if args.write && args.paths.iter().any(|path| path == Path::new("-")) {
        return diagnostics::fail(
            &[Diagnostic::error("standard input cannot be written to").help("leave out --write")],
        );
    }
    let inputs = Inputs { paths: args.paths.clone(), exclude: args.exclude.clone(), ..Inputs::default() };
    // A repository that is half moved would have two controllers at work, so one bad file stops them all.
    let migrations = match migrate(&inputs, args.schema.as_deref()) {
        Ok(migrations) => migrations,
        Err(errors) => return diagnostics::fail(&errors),
    };
    let changed: Vec<_> = migrations.iter().filter(|migration| migration.after != migration.before).collect();
    let exit = match args.write {
        false => output::print(changed.iter().map(|migration| diff(migration)).collect::<String>(), Exit::Success),
        true => match changed.iter().try_for_each(|migration| write(migration)) {
            Ok(()) => Exit::Success,
            Err(error) => return diagnostics::fail(&[error]),
        },
    };

    let notes = migrations.iter().flat_map(|migration| {
        migration.notes.iter().map(|(line, note)| printable(&format!("{}:{line}: {note}", migration.name)) + "\n")
    });
    let summary = match (changed.len(), args.write) {
        (0, _) => "There is no document of tuppr's to migrate.".to_owned(),
        (files, true) => format!("Changed {}. `talgate plan` shows what would now happen.", count(files, "file")),
        (files, false) => format!("{} would change. Add --write to change them.", count(files, "file")),
    };
    // Standard output is only the diff, so that `git apply` can read it.
    let _ = writeln!(io::stderr(), "{}{summary}", notes.collect::<String>());
    exit
}

fn diff(Migration { name, before, after, .. }: &Migration) -> String {
    let name = printable(name);
    let diff = TextDiff::from_lines(before.as_str(), after.as_str());
    let diff = diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string();
    if io::stdout().is_terminal() { diff.lines().map(|line| printable(line) + "\n").collect() } else { diff }
}

/// Through a second file, so that a full disk cannot leave half of one.
fn write(migration: &Migration) -> Result<(), Diagnostic> {
    let replace = || -> io::Result<()> {
        let path = fs::canonicalize(&migration.path)?;
        let draft = path.with_added_extension(format!("talgate-{}", process::id()));
        let mut file = fs::File::create_new(&draft)?;
        let written = (file.set_permissions(fs::metadata(&path)?.permissions()))
            .and_then(|()| file.write_all(migration.after.as_bytes()))
            .and_then(|()| fs::rename(&draft, &path));
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    };
    replace().map_err(|error| {
        Diagnostic::error(format!("cannot write {}: {error}", migration.name))
            .help("the files before it are migrated; mend this, and run the same command again")
    })
}
