//! Turns tuppr's documents into ours by editing their text, so that comments, anchors and variables stay as written.

mod edits;
mod meaning;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::edits::Editor;
use super::documents::Loader;
use super::files::{self, Inputs, MAX_DOCUMENTS_SIZE};
use super::identify::identify;
use super::tree::{self, Tree};
use super::{Variables, at, differences};
use crate::api::schema::KINDS;
use crate::api::{
    API_VERSION, Diagnostic, DiagnosticKind, Document, Documents, GROUP, Location, SourceFile, TUPPR_GROUP,
    TalosUpgradeSpec,
};

const BOM: &str = "\u{feff}";

/// One file that names tuppr's group.
pub struct Migration {
    pub path: PathBuf,
    pub name: String,
    pub before: String,
    pub after: String,
    /// Each difference in behaviour, and each thing that is left to do by hand, by its line in `before`.
    pub notes: Vec<(usize, String)>,
}

/// `schema` is what editors' schema comments are to point at. Without it they are removed.
pub fn migrate(inputs: &Inputs, schema: Option<&str>) -> Result<Vec<Migration>, Vec<Diagnostic>> {
    let (mut migrations, mut errors) = (Vec::new(), Vec::new());
    for found in files::find(inputs, &mut errors) {
        match files::read_bytes(&found.path, MAX_DOCUMENTS_SIZE) {
            Ok(bytes) if !String::from_utf8_lossy(&bytes).contains(TUPPR_GROUP) => {}
            Ok(bytes) => match String::from_utf8(bytes) {
                Ok(text) => match migrate_file(&found.path, text, schema) {
                    Ok(migration) => migrations.push(migration),
                    Err(more) => errors.extend(more),
                },
                Err(error) => errors.push(files::not_text(&found.path, &error)),
            },
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() { Ok(migrations) } else { Err(errors) }
}

pub(super) fn migrate_file(path: &Path, before: String, schema: Option<&str>) -> Result<Migration, Vec<Diagnostic>> {
    let file = files::source_file(path, before.clone());
    let (old, diagnostics) = read(&file);
    let (errors, warnings): (Vec<_>, Vec<_>) = diagnostics.into_iter().partition(Diagnostic::is_error);
    if !errors.is_empty() {
        return Err(errors.into_iter().map(advise).collect());
    }
    let mut editor = Editor::new(&file.text);
    let mut notes = Vec::new();
    let mut intended: Vec<_> = old.talos_upgrades.iter().map(Document::meaning).collect();
    let (trees, _) = tree::parse(&file);
    let listed = trees.iter().flat_map(|tree| tree.get("items").unwrap_or(tree).items());
    for tree in trees.iter().chain(listed) {
        if let Some(kind) = identify(&file, tree).ok().flatten().filter(|it| it.tuppr).map(|it| it.kind) {
            // SOPS signs the plain values too.
            if let Some(sops) = tree.get("sops") {
                let error = Diagnostic::error("an edit would break what SOPS has encrypted").at(at(&file, &sops.bytes));
                return Err(vec![error.help("decrypt the file, migrate it, and encrypt it again")]);
            }
            rename(&mut editor, tree);
            let removed = remove_ignored(&mut editor, tree, &warnings).into_iter();
            notes.extend(removed.map(|(offset, message)| (offset, format!("Removed: {message}."))));
            let schema = KINDS.iter().find(|it| it.name == kind).map(|it| it.for_editors()).unwrap_or_default();
            let differences = differences::of_settings(tree, &schema).into_iter().chain(differences::on_moving(tree));
            notes.extend(differences.map(|difference| (difference.bytes.start, difference.message)));
            if let Some(index) = old.talos_upgrades.iter().position(|upgrade| is_read_from(upgrade, tree)) {
                let spec = &old.talos_upgrades[index].spec;
                intended[index] = Cow::Owned(meaning::intended(tree, spec));
                notes.extend(meaning::keep(&mut editor, tree, spec, &intended[index]));
            }
        }
    }
    if editor.has_changes() {
        notes.extend(editor.schema_comments(schema).into_iter().filter(|_| schema.is_none()).map(|offset| {
            (offset, "Removed the comment that names tuppr's schema. `talgate schema` prints ours; --schema points the comment at it.".to_owned())
        }));
    }
    notes.extend(editor.untouched(TUPPR_GROUP).into_iter().map(|offset| (offset, left_over(&file.text[offset..]))));

    let new = files::source_file(path, editor.finish());
    let (documents, diagnostics) = read(&new);
    // YAML allows a trailing comma that JSON does not.
    let is_json = |file: &SourceFile| serde_json::from_str::<serde::de::IgnoredAny>(&file.text).is_ok();
    let broken = diagnostics.iter().any(Diagnostic::is_error) || is_json(&file) && !is_json(&new);
    if broken || !says_the_same(&old, &intended, &documents) {
        let place = warnings.first().and_then(|warning| warning.location.clone()).unwrap_or(at(&file, &(0..0)));
        let error = Diagnostic::error("this file cannot be edited without changing what it says").at(place);
        return Err(vec![error.help("remove by hand the unknown fields that `talgate check` warns of, write out any anchor in `policy`, `drain` \
             and `hooks`, and try again")]);
    }
    let mut notes: Vec<_> =
        notes.into_iter().map(|(offset, note)| (at(&file, &(offset..offset)).position().line, note)).collect();
    notes.sort();
    notes.dedup();
    let after = format!("{}{}", if before.starts_with(BOM) { BOM } else { "" }, new.text);
    Ok(Migration { path: path.to_owned(), name: file.name.clone(), before, after, notes })
}

/// Variables need no values here, and a Kustomize patch may leave out the target.
fn read(file: &Arc<SourceFile>) -> (Documents, Vec<Diagnostic>) {
    let variables = Variables::new();
    let mut loader = Loader::new(&variables);
    loader.tells_differences = false;
    loader.file(file, true);
    loader.diagnostics.retain(|diagnostic| {
        let about_a_variable = written(diagnostic).is_some_and(|(_, text)| text.contains("${"));
        !about_a_variable && diagnostic.kind != DiagnosticKind::MissingSpecField
    });
    (loader.documents, loader.diagnostics)
}

/// Where a diagnostic points, and the text there.
fn written(diagnostic: &Diagnostic) -> Option<(usize, &str)> {
    let Location::File { file, bytes } = diagnostic.location.as_ref()? else { return None };
    Some((bytes.start, file.text.get(bytes.clone())?))
}

fn advise(error: Diagnostic) -> Diagnostic {
    if error.kind != DiagnosticKind::Template {
        return error;
    }
    error.help(format!(
        "render first: `helm template CHART | talgate migrate -` shows what to change, which is mostly apiVersion: \
         {API_VERSION}; leave the file out with --exclude GLOB"
    ))
}

/// `talos` is what the TalosUpgrades are to say.
fn says_the_same(old: &Documents, talos: &[Cow<'_, TalosUpgradeSpec>], new: &Documents) -> bool {
    fn same<Spec: PartialEq>(old: &[Document<Spec>], new: &[Document<Spec>]) -> bool {
        old.iter().map(|document| &document.spec).eq(new.iter().map(|document| &document.spec))
    }
    talos.iter().cloned().eq(new.talos_upgrades.iter().map(Document::meaning))
        && same(&old.kubernetes_upgrades, &new.kubernetes_upgrades)
        && same(&old.policies, &new.policies)
}

fn is_read_from(document: &Document<TalosUpgradeSpec>, tree: &Tree<'_>) -> bool {
    let name = tree.get("metadata").and_then(|metadata| metadata.get("name"));
    let place = document.origin.locate("metadata.name");
    matches!((place, name), (Location::File { bytes, .. }, Some(name)) if bytes.start == name.bytes.start)
        && tree.text_at(&["kind"]) == Some("TalosUpgrade")
}

/// What to say of tuppr's group at the start of `text`, outside its documents.
fn left_over(text: &str) -> String {
    let honoured = ["version", "factory-url", "schematic", "suspend", "reset"];
    match honoured.iter().find(|name| text.starts_with(&format!("{TUPPR_GROUP}/{name}"))) {
        Some(name) => format!("Left as it is: talgate honours this annotation, and {GROUP}/{name} too."),
        None => format!("Left as it is: this names tuppr. In a patch, a role or a health check, change it to {GROUP}."),
    }
}

fn rename(editor: &mut Editor<'_>, document: &Tree<'_>) {
    if let Some(api_version) = document.get("apiVersion") {
        editor.replace(api_version, TUPPR_GROUP, GROUP);
    }
    let Some(annotations) = document.get("metadata").and_then(|metadata| metadata.get("annotations")) else { return };
    for (key, _) in annotations.entries() {
        let name = key.text().and_then(|key| key.strip_prefix(TUPPR_GROUP)).filter(|name| name.starts_with('/'));
        if name.is_some_and(|name| annotations.get(&format!("{GROUP}{name}")).is_none()) {
            editor.replace(key, TUPPR_GROUP, GROUP);
        }
    }
}

/// Removes the fields that the loader passes over in tuppr's documents and refuses in ours.
fn remove_ignored<'w>(editor: &mut Editor<'_>, tree: &Tree<'_>, warnings: &'w [Diagnostic]) -> Vec<(usize, String)> {
    let warning = |key: &Tree<'_>| -> Option<&'w Diagnostic> {
        warnings.iter().find(|warning| written(warning).is_some_and(|(start, _)| start == key.bytes.start))
    };
    let note = |key: &Tree<'_>| {
        let warning = warning(key)?;
        let what = match (&warning.kind, &warning.help) {
            (DiagnosticKind::IgnoredField { path, has_hint: true }, Some(help)) => {
                format!("the unknown field `{path}` ({help})")
            }
            (DiagnosticKind::IgnoredField { path, .. }, _) => format!("the unknown field `{path}`"),
            _ => format!("the {}", warning.message),
        };
        Some((key.bytes.start, what))
    };
    let mut notes: Vec<_> = tree.items().iter().flat_map(|item| remove_ignored(editor, item, warnings)).collect();
    for (key, value) in tree.entries() {
        let inner: Option<Vec<_>> = value.entries().iter().map(|(key, _)| note(key)).collect();
        // A mapping that loses every field goes too.
        match note(key).map(|note| vec![note]).or(inner.filter(|inner| !inner.is_empty())) {
            Some(removed) => {
                editor.remove(key, value);
                notes.extend(removed);
            }
            None => notes.extend(remove_ignored(editor, value, warnings)),
        }
    }
    notes
}
