//! Finds `PolicyTest` documents, and gathers what each of their cases names.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::convert::Converter;
use super::documents::Loader;
use super::files::{self, Inputs, MAX_DOCUMENTS_SIZE};
use super::identify::identify;
use super::tree::{self, Tree};
use super::{at, facts, load_facts};
use crate::api::schema::{self, Manifest};
use crate::api::{
    API_VERSION, ClusterFacts, Diagnostic, Documents, Given, Location, Origin, PolicyTestSpec, SourceFile, TestCase,
    TestFacts,
};

/// One case, with the files that it names read.
pub struct LoadedCase {
    /// The `PolicyTest`'s name.
    pub test: String,
    pub shared: Arc<Given>,
    pub case: TestCase,
    pub documents: Documents,
    pub facts: ClusterFacts,
    pub origin: Origin,
    /// Such as `spec.cases[0]`.
    pub path: String,
}

#[derive(Default)]
pub struct LoadedTests {
    pub cases: Vec<LoadedCase>,
    /// The rules, windows and freezes of the policies that lie among the tests, whether a test names them or not.
    pub clauses: Vec<(String, Location)>,
    pub diagnostics: Vec<Diagnostic>,
}

pub fn load_tests(inputs: &Inputs) -> LoadedTests {
    let mut loaded = LoadedTests::default();
    for found in files::find(inputs, &mut loaded.diagnostics) {
        match files::read_bytes(&found.path, MAX_DOCUMENTS_SIZE) {
            Ok(bytes) if !found.named && !String::from_utf8_lossy(&bytes).contains("Policy") => {}
            Ok(bytes) => match String::from_utf8(bytes) {
                Ok(text) => loaded.file(&found.path, &files::source_file(&found.path, text)),
                Err(error) => loaded.diagnostics.push(files::not_text(&found.path, &error)),
            },
            Err(error) => loaded.diagnostics.push(error),
        }
    }
    if loaded.cases.is_empty() && !loaded.diagnostics.iter().any(Diagnostic::is_error) {
        let paths: Vec<_> = inputs.paths.iter().map(|path| files::name_of(path)).collect();
        let help = format!("a test is a PolicyTest of {API_VERSION}; `talgate init` writes one");
        loaded.diagnostics.push(Diagnostic::error(format!("no test was found in {}", paths.join(", "))).help(help));
    }
    loaded
}

impl LoadedTests {
    fn file(&mut self, path: &Path, file: &Arc<SourceFile>) {
        let (trees, fault) = tree::parse(file);
        self.diagnostics.extend(fault.filter(|_| file.text.contains("PolicyTest")));
        for tree in &trees {
            match identify(file, tree).map(|found| found.map(|identified| identified.kind)) {
                Ok(Some("PolicyTest")) => self.test(path.parent().unwrap_or(Path::new("")), file, tree),
                Ok(Some("UpgradePolicy")) => self.policy(file, tree),
                Ok(_) => {}
                Err(diagnostic) => self.diagnostics.push(diagnostic),
            }
        }
    }

    fn policy(&mut self, file: &Arc<SourceFile>, tree: &Tree<'_>) {
        let (Some(policy), Some(spec)) = (tree.text_at(&["metadata", "name"]), tree.get("spec")) else { return };
        let enforced = spec.text_at(&["mode"]) != Some("Audit");
        let lists = ["rules", "windows", "freezes"].into_iter().filter(|&list| enforced || list == "rules");
        for item in lists.flat_map(|list| items(spec, list)) {
            let id = item.text_at(&["name"]).map(|name| format!("{policy}/{name}"));
            self.clauses.extend(id.filter(|id| !id.contains("${")).map(|id| (id, at(file, &item.bytes))));
        }
    }

    fn test(&mut self, folder: &Path, file: &Arc<SourceFile>, tree: &Tree<'_>) {
        let mut mistakes = Vec::new();
        let mut converter = Converter::new(file, &mut mistakes);
        converter.positions = Some(Default::default());
        let read = converter.read::<Manifest<PolicyTestSpec>>(tree, &schema::of::<Manifest<PolicyTestSpec>>());
        let origin = Origin::File { file: file.clone(), values: Arc::new(converter.positions.unwrap_or_default()) };
        let (Some(Manifest { metadata, spec }), Some(spec_tree), true) = (read, tree.get("spec"), mistakes.is_empty())
        else {
            return self.diagnostics.extend(mistakes);
        };
        if spec.cases.is_empty() {
            let error = Diagnostic::error("this test has no cases").at(origin.locate("spec.cases"));
            self.diagnostics.push(error.help("add one, such as {name: allowed, expect: {verdict: Allowed}}"));
        }
        let shared = Arc::new(spec.given);
        let mut names = HashSet::new();
        for (index, (case, case_tree)) in spec.cases.into_iter().zip(items(spec_tree, "cases")).enumerate() {
            let path = format!("spec.cases[{index}]");
            if !names.insert(case.name.clone()) {
                let error = Diagnostic::error(format!("two cases are named `{}`", case.name));
                self.diagnostics.push(error.at(origin.locate(&format!("{path}.name"))).help("rename one of them"));
            }
            let layers = [
                Layer { given: &shared, tree: spec_tree, path: "spec" },
                Layer { given: &case.given, tree: case_tree, path: &path },
            ];
            let mut reader = CaseReader { folder, file, origin: &origin, layers, diagnostics: Vec::new() };
            let (documents, facts) = (reader.documents(), reader.facts());
            let sound = !reader.diagnostics.iter().any(Diagnostic::is_error);
            self.diagnostics.extend(reader.diagnostics);
            if let Some(facts) = facts.filter(|_| sound) {
                let (test, shared, origin) = (metadata.name.clone(), shared.clone(), origin.clone());
                self.cases.push(LoadedCase { test, shared, case, documents, facts, origin, path });
            }
        }
    }
}

/// What the whole test gives, or what one case does.
struct Layer<'a> {
    given: &'a Given,
    tree: &'a Tree<'a>,
    path: &'a str,
}

struct CaseReader<'a> {
    folder: &'a Path,
    file: &'a Arc<SourceFile>,
    origin: &'a Origin,
    layers: [Layer<'a>; 2],
    diagnostics: Vec<Diagnostic>,
}

impl CaseReader<'_> {
    fn documents(&mut self) -> Documents {
        let variables = self.layers.iter().flat_map(|layer| layer.given.vars.clone()).collect();
        let mut loader = Loader::new(&variables);
        let mut seen = HashSet::new();
        for layer in &self.layers {
            for (index, input) in layer.given.inputs.iter().enumerate() {
                let inputs = Inputs { paths: vec![beside(self.folder, input)], ..Inputs::default() };
                let found = files::find(&inputs, &mut loader.diagnostics);
                let new: Vec<_> = found.iter().filter(|found| seen.insert(found.path.clone())).collect();
                let before = loader.count();
                new.iter().for_each(|found| loader.path(found));
                if loader.count() == before && new.len() == found.len() && loader.diagnostics.is_empty() {
                    loader.diagnostics.push(Diagnostic::error(format!("no upgrade or policy was found in {input}")));
                }
                let place = self.origin.locate(&format!("{}.inputs[{index}]", layer.path));
                self.diagnostics.extend(loader.diagnostics.drain(..).map(|found| or_at(found, &place)));
            }
            for document in items(layer.tree, "documents") {
                let before = loader.count();
                loader.object(self.file, document);
                if loader.count() == before && loader.diagnostics.is_empty() {
                    let error = Diagnostic::error("this is no upgrade, policy or catalog");
                    let help = "write the whole document, with its apiVersion; other objects go under `resources`";
                    loader.diagnostics.push(error.at(at(self.file, &document.bytes)).help(help));
                }
                self.diagnostics.append(&mut loader.diagnostics);
            }
        }
        loader.documents
    }

    fn facts(&mut self) -> Option<ClusterFacts> {
        let Some((stated, path)) = self.layers.iter().rev().find_map(|it| Some((it.given.facts.as_ref()?, it.path)))
        else {
            let error = Diagnostic::error("this case has no facts").at(self.origin.locate(self.layers[1].path));
            self.diagnostics.push(error.help("add `facts: FILE` or `facts: {nodes: [...]}`, here or for all cases"));
            return None;
        };
        let (facts, mistakes) = match stated {
            TestFacts::File(name) => match load_facts(&beside(self.folder, name), &Default::default()) {
                Ok(file) => (Some(file.facts), Vec::new()),
                Err(mistakes) => (None, mistakes),
            },
            TestFacts::Inline(inline) => {
                let mistakes = facts::problems(inline).into_iter().map(|(_, message)| Diagnostic::error(message));
                (Some((**inline).clone()), mistakes.collect())
            }
        };
        let place = self.origin.locate(&format!("{path}.facts"));
        self.diagnostics.extend(mistakes.into_iter().map(|found| or_at(found, &place)));
        facts
    }
}

fn items<'a>(tree: &'a Tree<'a>, field: &str) -> &'a [Tree<'a>] {
    tree.get(field).map_or(&[], Tree::items)
}

/// The leading `.` keeps a file named `-` from meaning standard input.
fn beside(folder: &Path, name: &str) -> std::path::PathBuf {
    Path::new(".").join(folder).join(name).components().collect()
}

fn or_at(diagnostic: Diagnostic, place: &Location) -> Diagnostic {
    if diagnostic.location.is_some() { diagnostic } else { diagnostic.at(place.clone()) }
}
