//! Picks our documents out of the input files.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::convert::Converter;
use super::files::{self, InputFile, Inputs, MAX_DOCUMENTS_SIZE};
use super::identify::{self, Identified, VERSION, identify, loosely, may_hold_ours, mentions_a_group};
use super::limits::{self, SizeBudget};
use super::root::Root;
use super::tree::{self, Tree};
use super::{Variables, at, differences, encrypted};
use crate::api::schema::{self, Manifest};
use crate::api::{API_VERSION, Diagnostic, Document, Documents, Location, Origin, SourceFile, TUPPR_GROUP};

/// Every document that can be read, whole or in part, and every mistake. With an error, nothing may be planned.
pub fn load_documents(inputs: &Inputs) -> (Documents, Vec<Diagnostic>) {
    let mut loader = walk(inputs);
    if loader.count() == 0 && !loader.diagnostics.iter().any(Diagnostic::is_error) {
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

/// As `load_documents_if_any`, for paths from the root of a repository. It also gives the files that it found.
pub fn load_documents_in(root: &Root, inputs: &Inputs) -> (Documents, Vec<Diagnostic>, Vec<PathBuf>) {
    let mut loader = Loader { root: Some(root), ..Loader::new(&inputs.variables) };
    let (found, refused) = root.find(inputs, &mut loader.diagnostics);
    refused.into_iter().for_each(|error| loader.report(error));
    found.iter().for_each(|file| loader.path(file));
    let diagnostics = loader.diagnostics.into_iter().map(|it| root.shorten(it)).collect();
    (loader.documents, diagnostics, found.iter().map(|file| root.name_of(&file.path).to_owned()).collect())
}

/// Each is made once, for all the clusters of a fleet.
fn schema_of<Spec: JsonSchema>(kind: &'static str) -> Arc<Value> {
    static SCHEMAS: Mutex<BTreeMap<&str, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let mut schemas = SCHEMAS.lock().unwrap_or_else(PoisonError::into_inner);
    schemas.entry(kind).or_insert_with(|| Arc::new(schema::of::<Manifest<Spec>>())).clone()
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
    /// What files are named from, if not from the working directory.
    root: Option<&'a Root>,
    pub documents: Documents,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether to warn of the settings in tuppr's documents that talgate carries out otherwise.
    pub tells_differences: bool,
    /// Whether the documents have been built, and their variables filled in.
    pub is_applied: bool,
    /// Where each kind and name was first seen.
    names: HashMap<(&'static str, String), Location>,
    budget: SizeBudget,
    /// The upgrades that are being deleted.
    gone: usize,
}

impl<'a> Loader<'a> {
    pub fn new(variables: &'a Variables) -> Self {
        let (documents, diagnostics, names, budget, gone) = Default::default();
        Self {
            variables,
            root: None,
            documents,
            diagnostics,
            tells_differences: true,
            is_applied: false,
            names,
            budget,
            gone,
        }
    }

    /// How many documents have been read.
    pub fn count(&self) -> usize {
        self.names.len() + self.gone
    }

    pub fn path(&mut self, found: &InputFile) {
        let bytes = files::read_bytes(&found.path, MAX_DOCUMENTS_SIZE);
        let name = self.root.map_or(found.path.as_path(), |root| root.name_of(&found.path));
        if let Some(tool) = bytes.as_deref().ok().and_then(encrypted::opaque) {
            let start = at(&files::source_file(name, String::new()), &(0..0));
            return self.report(encrypted::unreadable(tool, found.named).at(start));
        }
        match bytes.map(String::from_utf8) {
            Ok(Ok(text)) => self.file(&files::source_file(name, text), found.named),
            Ok(Err(error)) => {
                let letters: String = error.as_bytes().iter().filter(|&&byte| byte != 0).map(|&b| b as char).collect();
                if found.named || may_hold_ours(&letters) {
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
        if !named && !identify::is_worth_parsing(&file.text) {
            return;
        }
        let (trees, fault) = tree::parse(file);
        if let Some(tree) = trees.iter().find(|tree| encrypted::is_one_value(tree)) {
            self.report(encrypted::unreadable("SOPS", named).at(at(file, &tree.bytes)));
        }
        trees.iter().for_each(|tree| self.object(file, tree));
        match fault {
            Some(fault) if may_hold_ours(&file.text) => self.report(fault),
            Some(fault) if named => {
                let warning = Diagnostic::warning(format!("this file is passed over: {}", fault.message));
                self.report(Diagnostic { location: fault.location, ..warning });
            }
            _ => {}
        }
    }

    pub fn object(&mut self, file: &Arc<SourceFile>, tree: &Tree<'_>) {
        if self.budget.is_exceeded() || limits::has_too_many(&self.diagnostics) {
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
        let listed = loosely(tree, "items").filter(|_| loosely(tree, "apiVersion").is_some());
        let items = listed.map_or(tree, |(_, items)| items).items().iter();
        items.filter(|item| loosely(item, "spec").is_some()).for_each(|item| self.object(file, item));
        match identify(file, tree) {
            Ok(Some(identified)) => self.add(&identified),
            Ok(None) => {}
            Err(diagnostic) => self.report(diagnostic),
        }
    }

    /// A new kind needs a line here, and an entry in `api::schema::KINDS`.
    fn add(&mut self, identified: &Identified<'_>) {
        let Identified { file, tree, kind, .. } = *identified;
        if let Some((value, error)) = encrypted::in_part(tree) {
            return self.report(error.at(at(file, &value.bytes)));
        }
        // A policy that is being deleted holds until it is gone.
        let deleted = tree.get("metadata").and_then(|it| it.get("deletionTimestamp")).filter(|it| !it.is_null());
        match kind {
            "TalosUpgrade" | "KubernetesUpgrade" if let Some(time) = deleted => {
                self.gone += 1;
                let warning = Diagnostic::warning(format!("this {kind} is being deleted, so it is not planned"));
                self.report(warning.at(at(file, &time.bytes)).help("to plan it, remove `deletionTimestamp`"));
            }
            "TalosUpgrade" => self.read(identified, |documents| &mut documents.talos_upgrades),
            "KubernetesUpgrade" => self.read(identified, |documents| &mut documents.kubernetes_upgrades),
            "UpgradePolicy" => self.read(identified, |documents| &mut documents.policies),
            "ReleaseCatalog" => self.read(identified, |documents| &mut documents.catalogs),
            _ => {}
        }
    }

    fn read<Spec: DeserializeOwned + JsonSchema>(
        &mut self,
        &Identified { file, tree, kind, tuppr }: &Identified<'_>,
        list: fn(&mut Documents) -> &mut Vec<Document<Spec>>,
    ) {
        let disabled = ["labels", "annotations"].iter().any(|marks| {
            tree.text_at(&["metadata", marks, "kustomize.toolkit.fluxcd.io/substitute"]) == Some("disabled")
        });
        let schema = &*schema_of::<Spec>(kind);
        if tuppr && self.tells_differences {
            for difference in differences::of_settings(tree, schema) {
                let warning = Diagnostic::warning(format!("talgate differs from tuppr in {}", difference.message));
                limits::report(&mut self.diagnostics, warning.at(at(file, &difference.bytes)));
            }
        }
        let mut converter = Converter::new(file, &mut self.diagnostics);
        converter.variables = (!disabled || self.is_applied).then_some(self.variables);
        converter.is_applied = self.is_applied;
        converter.lenient = tuppr;
        converter.positions = Some(HashMap::new());
        converter.budget = self.budget;
        let manifest = converter.read::<Manifest<Spec>>(tree, schema);
        self.budget = converter.budget;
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
        list(&mut self.documents).push(Document { name, annotations: metadata.annotations, spec, origin, tuppr });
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
