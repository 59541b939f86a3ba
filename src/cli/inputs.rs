//! The arguments that name documents.

use std::path::PathBuf;

use globset::Glob;

use super::diagnostics;
use super::stop::Stop;
use crate::api::{Diagnostic, Documents};
use crate::load::{Inputs, Variables, load_documents, load_documents_if_any, parse_assignment, read_var_files};
use crate::policy::{self, Program};

/// A command that can do without documents adds `#[command(mut_arg("paths", |arg| arg.required(false)))]`.
#[derive(clap::Args)]
pub struct InputArgs {
    /// Files and folders of upgrades and policies, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Fill in ${NAME}, as Flux does; wins over --var-file
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_assignment, help_heading = "Inputs")]
    vars: Vec<(String, String)>,
    /// Take variables from an env file, a ConfigMap or a Flux Kustomization; a later file wins
    #[arg(long = "var-file", value_name = "FILE", help_heading = "Inputs")]
    var_files: Vec<PathBuf>,
    /// Leave out the files and folders that match, such as archive or '**/staging/*.yaml'
    #[arg(long, value_name = "GLOB", value_parser = parse_glob, help_heading = "Inputs")]
    exclude: Vec<Glob>,
}

/// One branch's files.
pub struct Compiled {
    /// After an error they hold stand-ins.
    pub documents: Documents,
    /// None after an error.
    pub program: Option<Program>,
    /// Every error and warning.
    pub found: Vec<Diagnostic>,
}

impl Compiled {
    fn new((documents, mut found): (Documents, Vec<Diagnostic>)) -> Self {
        let (program, more) = policy::compile(&documents);
        found.extend(more);
        Self { documents, program: program.filter(|_| !found.iter().any(Diagnostic::is_error)), found }
    }

    /// Prints the warnings.
    pub fn program(self) -> Result<Program, Stop> {
        let Some(program) = self.program else { return Err(Stop::Invalid(self.found)) };
        diagnostics::print(&self.found);
        Ok(program)
    }
}

impl InputArgs {
    pub fn compile(&self) -> Compiled {
        Compiled::new(match self.paths.is_empty() {
            true => Default::default(),
            false => self.read(&self.paths, &self.var_files, load_documents),
        })
    }

    /// The same for another branch, which may have no documents yet. Without files of its own it shares the variables.
    pub fn compile_base(&self, paths: &[PathBuf], var_files: &[PathBuf]) -> Compiled {
        let var_files = if var_files.is_empty() { &self.var_files } else { var_files };
        Compiled::new(self.read(paths, var_files, load_documents_if_any))
    }

    fn read(
        &self,
        paths: &[PathBuf],
        var_files: &[PathBuf],
        load: fn(&Inputs) -> (Documents, Vec<Diagnostic>),
    ) -> (Documents, Vec<Diagnostic>) {
        let mut variables = Variables::new();
        let mut diagnostics = read_var_files(var_files, &mut variables);
        variables.extend(self.vars.iter().cloned());
        let (documents, more) = load(&Inputs { paths: paths.to_vec(), exclude: self.exclude.clone(), variables });
        diagnostics.extend(more);
        (documents, diagnostics)
    }
}

pub fn parse_glob(text: &str) -> Result<Glob, globset::Error> {
    globset::GlobBuilder::new(text.trim_start_matches("./").trim_end_matches('/')).literal_separator(true).build()
}
