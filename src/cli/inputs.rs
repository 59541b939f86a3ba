//! The arguments that name documents.

use std::path::PathBuf;
use std::sync::OnceLock;

use globset::Glob;

use super::base::Checkout;
use super::diagnostics;
use super::stop::Stop;
use crate::api::{Diagnostic, Documents};
use crate::load::{
    Inputs, Root, Variables, find_links_out, load_documents, load_documents_if_any, load_documents_in,
    parse_assignment, read_var_files,
};
use crate::policy::{self, Program};

// A command that can do without documents adds `#[command(mut_arg("paths", |arg| arg.required(false)))]`.
#[derive(clap::Args)]
pub struct InputArgs {
    /// Files and folders of upgrades and policies, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// Fill in ${NAME}, as Flux does; wins over --var-file
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_assignment, help_heading = "Inputs")]
    vars: Vec<(String, String)>,
    /// Take variables from an env file, a ConfigMap or a Flux Kustomization; a later file wins
    #[arg(long = "var-file", value_name = "FILE", help_heading = "Inputs")]
    var_files: Vec<PathBuf>,
    /// Leave out the files and folders that match, such as archive or '**/staging/*.yaml'
    #[arg(long, value_name = "GLOB", value_parser = parse_glob, help_heading = "Inputs")]
    pub exclude: Vec<Glob>,
    /// Standard input can be read only once, and a fleet asks for each cluster.
    #[arg(skip)]
    variables: OnceLock<(Variables, Vec<Diagnostic>)>,
}

/// For `mut_arg("paths", ...)`, in a command that can read a fleet.
pub fn or_fleet(paths: clap::Arg) -> clap::Arg {
    paths.required(false).help(
        "Files and folders of upgrades and policies, or - for standard input [default: each cluster of talgate.yaml]",
    )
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
    pub fn invalid(errors: Vec<Diagnostic>) -> Self {
        Self { documents: Documents::default(), program: None, found: errors }
    }

    pub fn new((documents, mut found): (Documents, Vec<Diagnostic>)) -> Self {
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

    /// The same paths in another commit. It has no copy of what is not in Git, but shares such variables.
    pub fn compile_at(&self, base: &Checkout) -> Compiled {
        let name = |path: &PathBuf| base.work_tree.name_for(path).filter(|name| base.root.has(name));
        let located = self.var_files.iter().map(|path| name(path).map_or(Ok(path.clone()), |it| base.root.locate(&it)));
        let (variables, mut found) = match located.collect::<Result<Vec<_>, _>>() {
            Ok(files) if files == self.var_files => self.variables().clone(),
            Ok(files) => self.variables_from(&files),
            Err(error) => return Compiled::invalid(vec![error]),
        };
        let inputs =
            Inputs { paths: self.paths.iter().filter_map(name).collect(), exclude: self.exclude.clone(), variables };
        let (documents, more, _) = load_documents_in(&base.root, &inputs);
        found.extend(more);
        Compiled::new((documents, found))
    }

    /// A pull request can turn any of its files into a link to a secret, whose lines an error would quote.
    pub fn links_out_of(&self, work_tree: &Root, facts: Option<&PathBuf>) -> Vec<Diagnostic> {
        let paths = self.paths.iter().chain(&self.var_files).chain(facts).filter_map(|path| work_tree.name_for(path));
        find_links_out(
            work_tree,
            &Inputs { paths: paths.collect(), exclude: self.exclude.clone(), ..Inputs::default() },
        )
    }

    /// Those of --var-file and --var, and the mistakes in the files.
    pub fn variables(&self) -> &(Variables, Vec<Diagnostic>) {
        self.variables.get_or_init(|| self.variables_from(&self.var_files))
    }

    fn variables_from(&self, files: &[PathBuf]) -> (Variables, Vec<Diagnostic>) {
        let mut variables = Variables::new();
        let diagnostics = read_var_files(files, &mut variables);
        variables.extend(self.vars.iter().cloned());
        (variables, diagnostics)
    }

    fn read(
        &self,
        paths: &[PathBuf],
        var_files: &[PathBuf],
        load: fn(&Inputs) -> (Documents, Vec<Diagnostic>),
    ) -> (Documents, Vec<Diagnostic>) {
        let (variables, mut diagnostics) =
            if var_files == self.var_files { self.variables().clone() } else { self.variables_from(var_files) };
        let (documents, more) = load(&Inputs { paths: paths.to_vec(), exclude: self.exclude.clone(), variables });
        diagnostics.extend(more);
        (documents, diagnostics)
    }
}

pub fn parse_glob(text: &str) -> Result<Glob, globset::Error> {
    globset::GlobBuilder::new(text.trim_start_matches("./").trim_end_matches('/')).literal_separator(true).build()
}
