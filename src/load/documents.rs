//! Picks our documents out of the input files.

use std::collections::HashMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::convert::Converter;
use super::files::{self, Found, Inputs, MAX_DOCUMENTS_SIZE};
use super::limits::{self, Room};
use super::tree::{self, Tree};
use super::{Variables, at};
use crate::api::schema::{self, Manifest};
use crate::api::{
    API_VERSION, Diagnostic, Document, Documents, GROUP, Location, Origin, SourceFile, TUPPR_GROUP, closest,
};

const VERSION: &str = "v1alpha1";
const TUPPR_KINDS: [&str; 2] = ["TalosUpgrade", "KubernetesUpgrade"];
/// Kinds of ours that are no input to a plan.
const PASSED_OVER: [&str; 4] = ["ClusterFacts", "UpgradeRun", "PlanReport", "CheckReport"];

/// Every document that can be read, whole or in part, and every mistake. With an error, nothing may be planned.
pub fn load_documents(inputs: &Inputs) -> (Documents, Vec<Diagnostic>) {
    let mut loader = walk(inputs);
    if loader.names.is_empty() && !loader.diagnostics.iter().any(Diagnostic::is_error) {
        let paths: Vec<_> = inputs.paths.iter().map(|path| files::name_of(path)).collect();
        let error = Diagnostic::error(format!("no upgrade or policy was found in {}", paths.join(", ")));
        let help = format!("talgate reads YAML and JSON documents of {API_VERSION} and {TUPPR_GROUP}/{VERSION}");
        loader.diagnostics.push(error.help(help));
    }
    (loader.documents, loader.diagnostics)
}

/// As `load_documents`, but finding none is no error.
pub fn load_documents_if_any(inputs: &Inputs) -> (Documents, Vec<Diagnostic>) {
    let loader = walk(inputs);
    (loader.documents, loader.diagnostics)
}

fn walk(inputs: &Inputs) -> Loader<'_> {
    let mut loader = Loader::new(&inputs.variables);
    for found in files::find(inputs, &mut loader.diagnostics) {
        loader.path(&found);
    }
    loader
}

pub(super) struct Loader<'a> {
    variables: &'a Variables,
    pub documents: Documents,
    pub diagnostics: Vec<Diagnostic>,
    /// Where each kind and name was first seen.
    names: HashMap<(&'static str, String), Location>,
    schemas: HashMap<&'static str, Value>,
    room: Room,
}

/// A document whose kind is known.
pub(super) struct Candidate<'a> {
    file: &'a Arc<SourceFile>,
    tree: &'a Tree<'a>,
    pub kind: &'static str,
    pub tuppr: bool,
}

impl<'a> Loader<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        let (documents, diagnostics, names, schemas, room) = Default::default();
        Self { variables, documents, diagnostics, names, schemas, room }
    }

    /// How many documents have been read.
    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn path(&mut self, found: &Found) {
        match files::read_bytes(&found.path, MAX_DOCUMENTS_SIZE).map(String::from_utf8) {
            Ok(Ok(text)) => self.file(&files::source_file(&found.path, text), found.named),
            Ok(Err(error)) => {
                let letters: String = error.as_bytes().iter().filter(|&&byte| byte != 0).map(|&b| b as char).collect();
                if found.named || mentions_a_group(&letters) {
                    self.report(files::not_text(&found.path, &error));
                }
            }
            Err(error) if found.named => self.report(error),
            Err(error) => self.report(error.help("leave it out with --exclude GLOB")),
        }
    }

    pub fn file(&mut self, file: &Arc<SourceFile>, named: bool) {
        if named && file.text.trim().is_empty() {
            let help = "if a command was to write it, that command may have failed";
            return self.report(Diagnostic::error(format!("{} is empty", file.name)).help(help));
        }
        // Most of a repository is other people's manifests, which need not be parsed.
        if !named && !["talgate", "tuppr"].into_iter().chain(kinds()).any(|word| file.text.contains(word)) {
            return;
        }
        let (trees, fault) = tree::parse(file);
        trees.iter().for_each(|tree| self.object(file, tree));
        match fault {
            Some(fault) if mentions_a_group(&file.text) => self.report(fault),
            Some(fault) if named => {
                let warning = Diagnostic::warning(format!("this file is passed over: {}", fault.message));
                self.report(Diagnostic { location: fault.location, ..warning });
            }
            _ => {}
        }
    }

    pub fn object(&mut self, file: &Arc<SourceFile>, tree: &Tree<'_>) {
        if self.room.is_exceeded() || limits::is_hopeless(&self.diagnostics) {
            return;
        }
        if let Some(second) = run_together(tree) {
            let error = Diagnostic::error("`apiVersion` is set twice").at(at(file, &second.bytes));
            return self.report(error.help("put a line with --- between two documents"));
        }
        let is_list = tree.text_at(&["kind"]).is_some_and(|kind| kind.ends_with("List"));
        if let Some(items) = tree.get("items").filter(|_| is_list) {
            return items.items().iter().for_each(|item| self.object(file, item));
        }
        // A bare list is no manifest, but one of ours in it must not go unseen.
        let ours = |item: &&Tree<'_>| {
            item.get("spec").is_some() && item.text_at(&["apiVersion"]).is_some_and(mentions_a_group)
        };
        tree.items().iter().filter(ours).for_each(|item| self.object(file, item));
        match identify(file, tree) {
            Ok(Some(candidate)) => self.add(&candidate),
            Ok(None) => {}
            Err(diagnostic) => self.report(diagnostic),
        }
    }

    /// A new kind needs a line here, and an entry in `api::schema::KINDS`.
    fn add(&mut self, candidate: &Candidate<'_>) {
        match candidate.kind {
            "TalosUpgrade" => self.read(candidate, |documents| &mut documents.talos_upgrades),
            "KubernetesUpgrade" => self.read(candidate, |documents| &mut documents.kubernetes_upgrades),
            "UpgradePolicy" => self.read(candidate, |documents| &mut documents.policies),
            "ReleaseCatalog" => self.read(candidate, |documents| &mut documents.catalogs),
            _ => {}
        }
    }

    fn read<Spec: DeserializeOwned + JsonSchema>(
        &mut self,
        &Candidate { file, tree, kind, tuppr }: &Candidate<'_>,
        list: fn(&mut Documents) -> &mut Vec<Document<Spec>>,
    ) {
        let disabled = ["labels", "annotations"].iter().any(|marks| {
            tree.text_at(&["metadata", marks, "kustomize.toolkit.fluxcd.io/substitute"]) == Some("disabled")
        });
        let schema = self.schemas.entry(kind).or_insert_with(schema::of::<Manifest<Spec>>);
        let mut converter = Converter::new(file, &mut self.diagnostics);
        converter.variables = (!disabled).then_some(self.variables);
        converter.lenient = tuppr;
        converter.positions = Some(HashMap::new());
        converter.room = self.room;
        let manifest = converter.read::<Manifest<Spec>>(tree, schema);
        self.room = converter.room;
        let Some(Manifest { metadata, spec, .. }) = manifest else { return };
        let origin = Origin::File { file: file.clone(), values: Arc::new(converter.positions.unwrap_or_default()) };
        let name = metadata.name;
        let here = origin.locate("metadata.name");
        if let Some(first) = self.names.get(&(kind, name.clone())) {
            let error = format!("there is another {kind} named `{name}`, at {}", first.position());
            let help = "plan one cluster at a time: name its folder, leave a file out with --exclude GLOB, \
                        or pipe in the output of kustomize build";
            return self.report(Diagnostic::error(error).at(here).help(help));
        }
        if !is_object_name(&name) {
            let warning = Diagnostic::warning("Kubernetes will refuse this name").at(here.clone());
            self.report(warning.help("use up to 253 of a-z, 0-9, - and ., with a letter or digit at each end"));
        }
        self.names.insert((kind, name.clone()), here);
        list(&mut self.documents).push(Document { name, annotations: metadata.annotations, spec, origin });
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        limits::report(&mut self.diagnostics, diagnostic);
    }
}

/// The second `apiVersion`, where one of our documents might be taken for a part of its neighbour.
fn run_together<'a>(tree: &'a Tree<'a>) -> Option<&'a Tree<'a>> {
    let versions = || tree.entries().iter().filter(|(key, _)| key.text() == Some("apiVersion"));
    let (second, _) = versions().nth(1)?;
    versions().any(|(_, value)| value.text().is_some_and(mentions_a_group)).then_some(second)
}

/// A DNS subdomain.
fn is_object_name(name: &str) -> bool {
    let is_legal = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let is_label = |it: &str| !it.is_empty() && !it.starts_with('-') && !it.ends_with('-') && it.bytes().all(is_legal);
    name.len() <= 253 && name.split('.').all(is_label)
}

fn mentions_a_group(text: &str) -> bool {
    text.contains(GROUP) || text.contains(TUPPR_GROUP)
}

fn kinds() -> impl Iterator<Item = &'static str> {
    schema::KINDS.iter().map(|kind| kind.name).chain(PASSED_OVER)
}

/// None for a document that is somebody else's.
pub(super) fn identify<'a>(file: &'a Arc<SourceFile>, tree: &'a Tree<'a>) -> Result<Option<Candidate<'a>>, Diagnostic> {
    let place = |field| at(file, &tree.get(field).unwrap_or(tree).bytes);
    let written = tree.text_at(&["kind"]).unwrap_or_default();
    let known = kinds().find(|kind| *kind == written);
    let api_version = tree.get("apiVersion").filter(|value| !value.is_null()).and_then(Tree::text);
    let Some(api_version) = api_version else {
        return match known.filter(|kind| !PASSED_OVER.contains(kind) && tree.get("spec").is_some()) {
            Some(kind) => Err(Diagnostic::error(format!("this {kind} has no `apiVersion`"))
                .at(place("kind"))
                .help(format!("add apiVersion: {API_VERSION}"))),
            None => Ok(None),
        };
    };
    if let Some(kind) = known.filter(|_| api_version.contains("${")) {
        let error = Diagnostic::error(format!("the `apiVersion` of this {kind} cannot come from a variable"));
        return Err(error.at(place("apiVersion")).help(format!("write apiVersion: {API_VERSION}")));
    }
    let (group, version) = api_version.split_once('/').unwrap_or((api_version, ""));
    if ![GROUP, TUPPR_GROUP].contains(&group) {
        return near_miss(group, known).map_or(Ok(None), |diagnostic| Err(diagnostic.at(place("apiVersion"))));
    }
    if version != VERSION {
        let error = Diagnostic::error(format!("unknown apiVersion `{api_version}`")).at(place("apiVersion"));
        return Err(error.help(format!("this talgate reads {group}/{VERSION}")));
    }
    let tuppr = group == TUPPR_GROUP;
    let diagnostic = match (known, closest(written, kinds())) {
        (Some(kind), _) if !tuppr || TUPPR_KINDS.contains(&kind) => {
            return Ok(Some(Candidate { file, tree, kind, tuppr }));
        }
        (Some(kind), _) => {
            Diagnostic::error(format!("{group} has no kind `{kind}`")).help(format!("use apiVersion: {API_VERSION}"))
        }
        (None, Some(meant)) => {
            Diagnostic::error(format!("unknown kind `{written}`")).help(format!("did you mean `{meant}`?"))
        }
        (None, None) if tuppr && !written.is_empty() => {
            Diagnostic::warning(format!("unknown kind `{written}` is passed over"))
        }
        (None, None) => {
            let problem = if written.is_empty() {
                "this document has no `kind`".into()
            } else {
                format!("unknown kind `{written}`")
            };
            let names: Vec<_> = schema::KINDS.iter().map(|kind| kind.name).collect();
            Diagnostic::error(problem).help(format!("the kinds are {}", names.join(", ")))
        }
    };
    Err(diagnostic.at(place("kind")))
}

/// A policy under a mistyped group would be passed over, and gate nothing.
fn near_miss(group: &str, kind: Option<&str>) -> Option<Diagnostic> {
    let lower = group.to_lowercase();
    let project = |group: &str| group.split('.').next().map(str::to_owned);
    let start = &lower[..lower.floor_char_boundary(2 * TUPPR_GROUP.len())];
    let slips = |ours: &str| strsim::damerau_levenshtein(start, ours);
    let is_typo = |ours: &str| slips(ours) <= 2 || project(&lower) == project(ours);
    let meant = [GROUP, TUPPR_GROUP].into_iter().find(|ours| is_typo(ours) || slips(ours) <= 3);
    // The group was left out, and the core group has none of our kinds.
    let left_out = [VERSION, "v1"].contains(&group) && kind.is_some();
    let meant = meant.or(left_out.then_some(GROUP))?;
    let diagnostic = match kind.filter(|_| is_typo(meant) || left_out) {
        Some(kind) => Diagnostic::error(format!("unknown API group `{group}` for the kind {kind}")),
        None => Diagnostic::warning(format!("this document is passed over, because its API group is `{group}`")),
    };
    Some(diagnostic.help(format!("did you mean {meant}/{VERSION}?")))
}
