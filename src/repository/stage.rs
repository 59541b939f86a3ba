//! Writes a selection as a tree for kustomize.
//!
//! A kustomization can name addresses, plugins and any file of the machine. So none is copied: each is written anew
//! from the fields that are known here, and every path in it is one that this file has made up.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use super::edits::{Action, Edit, field, list, unfollowed};
use super::files::{File, Files, shown};
use super::layer::{Entry, Layer, Target};
use super::manifest::pattern;
use super::node::Node;
use super::selection::Selection;
use crate::api::{Diagnostic, closest};

/// Fields that name no file.
const COPIED: [&str; 10] = [
    "apiVersion",
    "kind",
    "namespace",
    "namePrefix",
    "nameSuffix",
    "labels",
    "commonLabels",
    "commonAnnotations",
    "generatorOptions",
    "images",
];
/// Those that are written anew, or that cannot touch an object that is kept.
const OTHERS: &str = "metadata resources bases components patches patchesStrategicMerge patchesJson6902 replacements \
    transformers configMapGenerator secretGenerator vars configurations crds openapi generators validators helmCharts \
    helmGlobals helmChartInflationGenerator imageTags replicas sortOptions buildMetadata";
/// The folder to build.
pub const TOP: &str = "base-0";

#[derive(Default)]
pub struct Stage {
    pub files: BTreeMap<String, Vec<u8>>,
    /// What each made-up name stands for.
    names: HashMap<String, String>,
}

struct Writer<'a, 'c> {
    files: &'a Files,
    selection: &'a Selection<'c>,
    numbers: &'a HashMap<&'c Path, usize>,
    layer: &'c Layer,
    stage: &'a mut Stage,
    fields: Map<String, Value>,
}

impl Stage {
    /// `flux` is the Flux Kustomization that builds it, and `components` are those that it adds.
    pub fn new(
        files: &Files,
        selection: &Selection<'_>,
        flux: Option<&Node>,
        components: &[PathBuf],
    ) -> Result<Self, Diagnostic> {
        let layers = selection.layers();
        let numbers = layers.iter().enumerate().map(|(number, (_, layer))| (layer.folder.as_path(), number)).collect();
        let mut stage = Self::default();
        for (within, layer) in layers {
            let mut writer =
                Writer { files, selection, numbers: &numbers, layer, stage: &mut stage, fields: Map::new() };
            let flux = flux.filter(|_| within == 0);
            if let Some(kustomization) = &layer.kustomization {
                // Flux rewrites the first file, and drops what it does not know.
                writer.settings(kustomization, flux.is_some())?;
            }
            writer.entries("resources", &layer.resources);
            writer.entries("components", &layer.components);
            selection.generators(layer).try_for_each(|(kind, entry)| writer.generator(kind, entry))?;
            selection.edits(within).into_iter().for_each(|edit| writer.edit(edit));
            if let Some(flux) = flux {
                writer.flux(flux, components);
            }
            writer.finish();
        }
        Ok(stage)
    }

    /// A message of kustomize's, with the user's names in it.
    pub fn translate(&self, message: &str) -> String {
        static NAME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?:\.\./)?(?:base-[0-9]+/)?\b((?:file|base)-[0-9]+)\b"));
        let real = |found: &Captures<'_>| self.names.get(&found[1]).map_or_else(|| found[0].to_owned(), Clone::clone);
        NAME.replace_all(message, real).into_owned()
    }
}

fn copy(node: &Node, names: &[&str]) -> Map<String, Value> {
    names.iter().filter_map(|&name| Some((name.to_owned(), field(node, name)?.json()))).collect()
}

impl<'c> Writer<'_, 'c> {
    fn folder(&self) -> String {
        format!("base-{}", self.numbers[self.layer.folder.as_path()])
    }

    fn push(&mut self, name: &str, value: impl Into<Value>) {
        if let Value::Array(values) = self.fields.entry(name).or_insert_with(|| json!([])) {
            values.push(value.into());
        }
    }

    fn write(&mut self, stands_for: String, content: impl Into<Vec<u8>>) -> String {
        let name = format!("file-{}", self.stage.files.len());
        self.stage.files.insert(format!("{}/{name}", self.folder()), content.into());
        self.stage.names.insert(name.clone(), stands_for);
        name
    }

    fn copy_file(&mut self, written: &str, by: &Node) -> Result<String, Diagnostic> {
        let read = self.files.follow(&self.layer.folder, written).and_then(|it| Ok((self.files.bytes(&it)?, it.path)));
        let (bytes, path) = read.map_err(|why| unfollowed(written, Some(&by.at), &why))?;
        self.files.spent.text(bytes.len());
        self.files.spent.refusal().cloned().map_or_else(|| Ok(self.write(shown(&path), bytes)), Err)
    }

    fn settings(&mut self, kustomization: &Node, is_lenient: bool) -> Result<(), Diagnostic> {
        let known = || COPIED.into_iter().chain(OTHERS.split_whitespace());
        let mut keys = kustomization.entries().iter().map(|(key, _)| (key, key.text().unwrap_or_default()));
        if let Some((key, name)) =
            keys.find(|(_, name)| !is_lenient && !known().any(|it| it.eq_ignore_ascii_case(name)))
        {
            let help = closest(name, known()).map(|meant| format!("did you mean `{meant}`?"));
            return Err(Diagnostic {
                help,
                ..Diagnostic::error(format!("kustomize has no field `{name}`")).at(key.at.clone())
            });
        }
        self.fields = copy(kustomization, &COPIED);
        for name in ["configurations", "crds"] {
            for path in list(kustomization, name) {
                let file = self.copy_file(path.text().unwrap_or_default(), path)?;
                self.push(name, file);
            }
        }
        if let Some(path) = field(kustomization, "openapi").and_then(|it| field(it, "path")) {
            let file = self.copy_file(path.text().unwrap_or_default(), path)?;
            self.fields.insert("openapi".to_owned(), json!({"path": file}));
        }
        self.selection.vars(self.layer).into_iter().for_each(|var| self.push("vars", var.json()));
        Ok(())
    }

    fn entries(&mut self, name: &str, entries: &[Entry]) {
        for target in entries.iter().flat_map(|entry| &entry.target) {
            match target {
                Target::Folder(folder) => self.base(name, folder),
                Target::File(file) if file.manifests.iter().any(|it| self.selection.has(it)) => {
                    let file = self.write(shown(&file.path), self.kept_text(file));
                    self.push(name, file);
                }
                Target::File(_) => {}
            }
        }
    }

    fn base(&mut self, name: &str, folder: &Path) {
        if let Some(number) = self.numbers.get(folder) {
            self.push(name, format!("../base-{number}"));
        }
    }

    fn kept_text(&self, file: &File) -> String {
        file.manifests.iter().filter(|manifest| self.selection.has(manifest)).map(|manifest| manifest.text()).collect()
    }

    fn generator(&mut self, kind: &str, entry: &Node) -> Result<(), Diagnostic> {
        let mut fields = copy(entry, &["name", "namespace", "behavior", "literals", "options", "type"]);
        let (mut envs, mut files) = (Vec::new(), Vec::new());
        for path in list(entry, "envs").iter().chain(field(entry, "env")) {
            envs.push(self.copy_file(path.text().unwrap_or_default(), path)?);
        }
        for source in list(entry, "files") {
            let (key, path) = key_and_path(source.text().unwrap_or_default());
            files.push(format!("{key}={}", self.copy_file(path, source)?));
        }
        fields.extend([("envs".to_owned(), envs.into()), ("files".to_owned(), files.into())]);
        self.push(if kind == "Secret" { "secretGenerator" } else { "configMapGenerator" }, fields);
        Ok(())
    }

    fn edit(&mut self, edit: &'c Edit) {
        let stands_for = || edit.file.as_deref().map_or_else(|| edit.at.position().to_string(), shown);
        let is_transformer = edit.field == "transformers";
        let (kind, mut fields) = match &edit.action {
            Ok(Action::Patch { options, .. }) => {
                let text: String = self.selection.parts(edit).iter().map(|part| part.text.as_str()).collect();
                let path = self.write(stands_for(), text);
                if edit.field == "patchesStrategicMerge" {
                    return self.push(edit.field, path);
                }
                let mut fields = Map::from_iter([("path".to_owned(), path.into())]);
                fields.extend(edit.target.iter().map(|target| ("target".to_owned(), target.json())));
                fields.extend(options.iter().map(|options| ("options".to_owned(), options.json())));
                ("PatchTransformer", fields)
            }
            Ok(Action::Replacement(node)) => {
                let fields = copy(node, &["source", "sourceValue", "targets"]);
                let listed = || Map::from_iter([("replacements".to_owned(), json!([fields]))]);
                ("ReplacementTransformer", if is_transformer { listed() } else { fields.clone() })
            }
            Ok(Action::Transformer(node)) => {
                let mut fields = copy(
                    node,
                    &["annotations", "labels", "prefix", "suffix", "fieldSpecs", "unsetOnly", "setRoleBindingSubjects"],
                );
                fields.insert("metadata".to_owned(), json!({"namespace": node.namespace()}));
                (node.kind(), fields)
            }
            Err(_) => return,
        };
        if !is_transformer {
            return self.push(edit.field, fields);
        }
        fields.extend([("apiVersion".to_owned(), "builtin".into()), ("kind".to_owned(), kind.into())]);
        fields.entry("metadata").or_insert(Value::Null)["name"] = format!("t{}", self.stage.files.len()).into();
        let file = self.write(stands_for(), Value::from(fields).to_string());
        self.push(edit.field, file);
    }

    fn flux(&mut self, kustomization: &Node, components: &[PathBuf]) {
        components.iter().for_each(|component| self.base("components", component));
        for (from, to) in [("targetNamespace", "namespace"), ("namePrefix", "namePrefix"), ("nameSuffix", "nameSuffix")]
        {
            let value = kustomization.get("spec").and_then(|spec| spec.get(from)?.text());
            self.fields.extend(value.map(|value| (to.to_owned(), value.into())));
        }
    }

    fn finish(mut self) {
        // kustomize refuses a file in which nothing is left.
        self.fields.insert("metadata".to_owned(), json!({"name": "kept"}));
        self.stage.names.insert(self.folder(), shown(&self.layer.folder));
        let name = format!("{}/kustomization.yaml", self.folder());
        self.stage.files.insert(name, Value::from(self.fields).to_string().into());
    }
}

/// Of an entry in a generator's `files`.
pub fn key_and_path(source: &str) -> (&str, &str) {
    source.split_once('=').unwrap_or_else(|| (source.rsplit('/').next().unwrap_or(source), source))
}
