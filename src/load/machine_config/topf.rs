//! topf's `topf.yaml`, with the patches in `all`, in each role's folder and in `node/<host>`.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use walkdir::WalkDir;

use super::machine::Machine;
use super::patches::{Patch, may_matter};
use super::reader::{Reader, UNRENDERED};
use super::schematic;
use crate::api::{Diagnostic, Location, Role, SourceFile};
use crate::load::at;
use crate::load::root::outside;
use crate::load::tree::{self, Tree};

const MOST_ENTRIES: usize = 10_000;

pub fn machines(reader: &mut Reader<'_>, file: &Arc<SourceFile>, config: &Tree<'_>) -> Vec<Machine> {
    let stated = config.get("patchesDir").or(config.get("configDir"));
    let named_at = at(file, &stated.unwrap_or(config).bytes);
    let folder = reader.folder.join(stated.and_then(Tree::text).unwrap_or_default());
    let [all, control_planes, workers] =
        ["all", "control-plane", "worker"].map(|name| patches(reader, &folder.join(name), &named_at));

    let mut machines = Vec::new();
    for node in config.get("nodes").map_or(&[][..], Tree::items) {
        let Some((host, location)) = reader.host(file, node, "host") else { continue };
        let (role, of_role) = match node.text_at(&["role"]) {
            Some("control-plane") => (Role::ControlPlane, &control_planes),
            Some("worker") => (Role::Worker, &workers),
            _ => {
                let error = Diagnostic::error(format!("the role of {host} is not known")).at(location);
                reader.report(error.help("write `role: control-plane` or `role: worker`"));
                continue;
            }
        };
        let own = patches(reader, &folder.join("node").join(&host), &location);
        let talos = reader.version(file, owner(config, node, "talosVersion"), "talosVersion");
        let mut machine = Machine::new(host, location, role, talos);
        let repository = installer(reader, file, config, node);
        machine.install_from(repository);
        for patch in all.iter().chain(of_role).chain(&own) {
            match render(reader, patch, config, node) {
                Some((text, conditional)) => {
                    Patch { text: &text, conditional, ..Patch::of_file(patch) }.apply(reader, &mut machine)
                }
                None => Patch::of_file(patch).apply(reader, &mut machine),
            }
        }
        machines.push(machine);
    }
    machines
}

/// A node's setting wins over the cluster's.
fn owner<'t, 'a>(config: &'t Tree<'a>, node: &'t Tree<'a>, field: &str) -> &'t Tree<'a> {
    if node.get(field).is_some_and(|it| !it.is_null() && it.text() != Some("")) { node } else { config }
}

/// Those that may matter, in the order in which topf applies them.
fn patches(reader: &mut Reader<'_>, folder: &Path, named_at: &Location) -> Vec<Arc<SourceFile>> {
    let root = reader.root;
    let path = root.locate(folder).map_err(|error| reader.report(error.at(named_at.clone())));
    let Some(path) = path.ok().filter(|path| path.is_dir()) else { return Vec::new() };
    let mut files = Vec::new();
    for (index, entry) in WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().enumerate() {
        let error = match entry {
            Ok(entry) if root.is_left_by(entry.path()) => outside(root.name_of(entry.path())),
            Ok(_) if index == MOST_ENTRIES => {
                Diagnostic::error(format!("{} has more than the limit of {MOST_ENTRIES} files", folder.display()))
            }
            Ok(entry) => {
                let name = entry.file_name().to_string_lossy();
                if entry.file_type().is_file() && (name.contains(".yaml") || name.contains(".yml")) {
                    files.extend(reader.file(root.name_of(entry.path()), named_at).filter(|it| may_matter(&it.text)));
                }
                continue;
            }
            Err(error) => root.shorten(Diagnostic::error(format!("cannot read the patches: {error}"))),
        };
        reader.report(error.at(named_at.clone()));
        break;
    }
    files
}

fn installer(reader: &mut Reader<'_>, file: &Arc<SourceFile>, config: &Tree<'_>, node: &Tree<'_>) -> Option<String> {
    let field = |name| owner(config, node, name).get(name);
    let id = match reader.setting(field("schematicId"), "")? {
        id if id.is_empty() => schematic::id(reader, None)?,
        id => match id.strip_prefix('@') {
            Some(name) => {
                let named = reader.file(&reader.folder.join(name), &at(file, &field("schematicId")?.bytes))?;
                let (text, conditional) = render(reader, &named, config, node).unwrap_or((named.text.clone(), false));
                let (documents, fault) = tree::parse_text(&text);
                (reader.budget.take(text.len()) && fault.is_none() && !conditional).then_some(())?;
                schematic::id(reader, documents.first())?
            }
            None => id,
        },
    };
    let (factory, platform) =
        (reader.setting(field("factory"), "factory.talos.dev")?, reader.setting(field("platform"), "metal")?);
    let secure = reader.flag(node.get("secureboot"))? || reader.flag(config.get("secureboot"))?;
    Some(format!("{factory}/{platform}-installer{}/{id}", if secure { "-secureboot" } else { "" }))
}

/// A template with its plain fields filled in, and whether it has lines that decide what is written. None for a file
/// that is no template.
fn render(reader: &mut Reader<'_>, file: &SourceFile, config: &Tree<'_>, node: &Tree<'_>) -> Option<(String, bool)> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let pattern = |source| Regex::new(source).expect("the pattern is valid");
        [r"(?m)^[ \t]*\{\{[^}]*\}\}[ \t\r]*$", r"\{\{-?\s*([^}]*?)\s*-?\}\}", r"^\.([\w.]+)(\s*\|\s*quote)?$"]
            .map(pattern)
    });
    let [control, action, field] = file.name.ends_with(".tpl").then(|| &*PATTERNS)?;
    let mut value = |expression: &str| {
        let found = field.captures(expression)?;
        let text = match &found[1].split('.').collect::<Vec<_>>()[..] {
            ["Node", "Data", path @ ..] => node.get("data")?.text_at(path),
            ["Data", path @ ..] => config.get("data")?.text_at(path),
            ["Node", name @ ("Host" | "Role")] => node.text_at(&[&name.to_lowercase()]),
            ["ClusterName"] => config.text_at(&["clusterName"]),
            ["TalosVersion"] => config.text_at(&["talosVersion"]),
            _ => None,
        };
        let text = reader.fill(text?).ok()?;
        Some(if found.get(2).is_some() { serde_json::Value::from(text).to_string() } else { text })
    };
    let text = control.replace_all(&file.text, "");
    let rendered = action.replace_all(&text, |found: &Captures<'_>| value(&found[1]).unwrap_or(UNRENDERED.to_owned()));
    Some((rendered.into_owned(), control.is_match(&file.text)))
}
