//! A fleet as one commit has it, and each cluster's documents there.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::api::{Diagnostic, Document, FleetCluster, FleetSpec, Location, Origin};
use crate::cli::inputs::{Compiled, InputArgs, parse_glob};
use crate::load::{Inputs, Root, Variables, load_documents_in, load_fleet, normalised, read_var_file_in};
use crate::repository::{Entry, Repository};

pub struct Branch {
    pub root: Root,
    /// The fleet's file, from the root.
    pub file: PathBuf,
    pub document: Document<FleetSpec>,
    pub repository: Repository,
    /// For a base: the pull request's files.
    head: Option<Root>,
    /// For a base: those in its own fleet's file.
    errors: Vec<Diagnostic>,
}

/// One cluster's entry.
#[derive(Clone)]
pub struct Member {
    pub cluster: FleetCluster,
    origin: Origin,
    index: usize,
}

/// Files, from the root.
pub type Reached = BTreeSet<PathBuf>;

impl Member {
    pub fn locate(&self, field: &str) -> Location {
        self.origin.locate(&format!("spec.clusters[{}].{field}", self.index))
    }

    /// Points those that have no place of their own at `field`.
    pub fn place(&self, field: &str, diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        let place = |it: Diagnostic| if it.location.is_some() { it } else { it.at(self.locate(field)) };
        diagnostics.into_iter().map(place).collect()
    }
}

impl Branch {
    pub fn new(root: Root, file: PathBuf, document: Document<FleetSpec>) -> Self {
        Self { repository: Repository::open(root.folder()), root, file, document, head: None, errors: Vec::new() }
    }

    /// The same fleet in the base. Where that has no such file, or a broken one, this one says where things are.
    pub fn at(&self, root: &Root) -> Self {
        let own = if root.has(&self.file) { load_fleet(root, &self.file) } else { Ok(None) };
        let (own, errors) = own.map_or_else(|errors| (None, errors), |own| (own, Vec::new()));
        let document = own.unwrap_or_else(|| self.document.clone());
        Self { head: Some(self.root.clone()), errors, ..Self::new(root.clone(), self.file.clone(), document) }
    }

    pub fn members(&self) -> impl Iterator<Item = Member> {
        (0..self.document.spec.clusters.len()).map(|index| self.member(index))
    }

    fn member(&self, index: usize) -> Member {
        Member { cluster: self.document.spec.clusters[index].clone(), origin: self.document.origin.clone(), index }
    }

    /// The entry of the same name. A cluster that is new or renamed is looked for where the pull request has it.
    pub fn twin_of(&self, member: &Member) -> Member {
        let index = self.document.spec.clusters.iter().position(|it| it.name == member.cluster.name);
        index.map_or_else(|| member.clone(), |index| self.member(index))
    }

    /// A path of the fleet's file, from the root.
    pub fn name(&self, path: &str) -> PathBuf {
        normalised(&self.file.parent().unwrap_or(Path::new("")).join(path))
    }

    /// The cluster's own, and over them those of the command line.
    pub fn variables(&self, member: &Member, inputs: &InputArgs) -> (Variables, Vec<Diagnostic>) {
        let (mut variables, mut found) = (Variables::new(), Vec::new());
        for (index, path) in member.cluster.var_files.iter().enumerate() {
            let name = self.name(path);
            // A file that Git does not hold serves both branches.
            let root = self.head.as_ref().filter(|_| !self.root.has(&name)).unwrap_or(&self.root);
            found.extend(member.place(&format!("varFiles[{index}]"), read_var_file_in(root, &name, &mut variables)));
        }
        variables.extend(member.cluster.vars.clone());
        let (given, more) = inputs.variables();
        variables.extend(given.clone());
        found.extend_from_slice(more);
        (variables, found)
    }

    pub fn compile(&self, member: &Member, inputs: &InputArgs) -> (Compiled, Reached) {
        if !self.errors.is_empty() {
            return (Compiled::invalid(self.errors.clone()), Reached::new());
        }
        let (variables, mut found) = self.variables(member, inputs);
        let FleetCluster { name, flux, kustomize, paths, exclude, .. } = &member.cluster;
        let mut built = |field, path: &str, entry: fn(&Path) -> Entry<'_>| {
            let built =
                self.existing(member, field, path, &mut found).map(|it| self.repository.build(entry(&it), &variables));
            built.map_or_else(Default::default, |it| (it.documents, member.place(field, it.diagnostics), it.files))
        };
        let (documents, more, reached) = match (flux, kustomize, &paths[..]) {
            (Some(_), None, []) | (None, Some(_), []) if !exclude.is_empty() => {
                let error = Diagnostic::error("`exclude` goes only with `paths`").at(member.locate("exclude"));
                (
                    Default::default(),
                    vec![error.help("remove it: the kustomizations say what is applied")],
                    Reached::new(),
                )
            }
            (Some(path), None, []) => built("flux", path, |path| Entry::Flux(path)),
            (None, Some(path), []) => built("kustomize", path, |path| Entry::Kustomize(path)),
            (None, None, [_, ..]) => {
                let (documents, more, files) =
                    load_documents_in(&self.root, &self.inputs(member, inputs, variables, &mut found));
                (documents, member.place("paths", more), files.into_iter().collect())
            }
            _ => {
                let error = Diagnostic::error(format!(
                    "the cluster {name} needs exactly one of `flux`, `kustomize` and `paths`"
                ));
                let help = "`flux` is the folder that its Flux is bootstrapped on";
                (Default::default(), vec![error.at(member.locate("name")).help(help)], Reached::new())
            }
        };
        found.extend(more);
        if documents.count() == 0 && !found.iter().any(Diagnostic::is_error) {
            let warning = Diagnostic::warning(format!("no upgrade or policy reaches the cluster {name}"));
            found.push(
                warning.at(member.locate("name")).help("add a TalosUpgrade to what it applies, or correct its path"),
            );
        }
        (Compiled::new((documents, found)), reached)
    }

    fn inputs(&self, member: &Member, given: &InputArgs, variables: Variables, found: &mut Vec<Diagnostic>) -> Inputs {
        let mut inputs = Inputs { exclude: given.exclude.clone(), variables, ..Inputs::default() };
        for (index, path) in member.cluster.paths.iter().enumerate() {
            inputs.paths.extend(self.existing(member, &format!("paths[{index}]"), path, found));
        }
        for (index, glob) in member.cluster.exclude.iter().enumerate() {
            match parse_glob(glob) {
                Ok(glob) => inputs.exclude.push(glob),
                Err(error) => {
                    found.push(Diagnostic::error(error.to_string()).at(member.locate(&format!("exclude[{index}]"))))
                }
            }
        }
        inputs
    }

    /// A base may lack what the pull request adds.
    fn existing(&self, member: &Member, field: &str, path: &str, found: &mut Vec<Diagnostic>) -> Option<PathBuf> {
        let name = self.name(path);
        let error = match self.root.locate(&name) {
            Ok(_) if self.root.has(&name) => return Some(name),
            Ok(_) if self.head.is_some() => return None,
            Ok(_) => Diagnostic::error(format!("there is no {}", name.display()))
                .help(format!("paths are relative to {}", self.file.display())),
            Err(error) => error,
        };
        found.push(error.at(member.locate(field)));
        None
    }
}
