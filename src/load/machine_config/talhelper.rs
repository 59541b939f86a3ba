//! talhelper's `talconfig.yaml`, with the variables in the `talenv` files beside it.

use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};

use super::machine::{Machine, Stated};
use super::patches::Patch;
use super::reader::{MAX_SIZE, Reader};
use super::schematic;
use crate::api::{Diagnostic, Role, SourceFile};
use crate::load::tree::{self, Tree};
use crate::load::var_file::parse_var_file;
use crate::load::{Variables, at};

/// A later one wins.
const ENV_FILES: [&str; 4] = ["talenv.yaml", "talenv.sops.yaml", "talenv.yml", "talenv.sops.yml"];
const INSTALLER: &str = "{{.RegistryURL}}/{{.Mode}}-installer{{if .Secureboot}}-secureboot{{end}}/{{.ID}}:{{.Version}}";

pub fn machines(reader: &mut Reader<'_>, file: &Arc<SourceFile>, config: &Tree<'_>, given: &Variables) -> Vec<Machine> {
    read_variables(reader, given);
    let talos = reader.version(file, config, "talosVersion");
    let nodes = config.get("nodes").map_or(&[][..], Tree::items);
    nodes.iter().flat_map(|node| of_entry(reader, file, config, node, &talos).unwrap_or_default()).collect()
}

/// An encrypted value stays as it is written, so that no default takes its place.
fn read_variables(reader: &mut Reader<'_>, given: &Variables) {
    reader.variables = Some(given.clone());
    for name in ENV_FILES.map(|name| reader.folder.join(name)).iter().filter(|name| reader.root.has(name)) {
        let Ok(file) = reader.root.read(name, MAX_SIZE).map_err(|error| reader.report(error)) else { continue };
        let (documents, fault) = tree::parse(&file);
        if fault.is_some() || documents.iter().any(|document| document.text().is_some()) {
            let errors = parse_var_file(&file, reader.variables.get_or_insert_default());
            errors.into_iter().for_each(|error| reader.report(error));
            continue;
        }
        for (key, value) in documents.iter().flat_map(Tree::entries) {
            let (Some(name), Some(written)) = (key.text(), value.text()) else { continue };
            let text = reader.text(value).ok().or_else(|| given.get(name).cloned()).unwrap_or_else(|| "ENC[]".into());
            if text == written {
                reader.origins.insert(name.to_owned(), at(&file, &value.bytes));
            }
            reader.variables.get_or_insert_default().insert(name.to_owned(), text);
        }
    }
}

/// An entry with several addresses stands for several nodes.
fn of_entry(
    reader: &mut Reader<'_>,
    file: &Arc<SourceFile>,
    config: &Tree<'_>,
    node: &Tree<'_>,
    talos: &Stated,
) -> Option<Vec<Machine>> {
    let (host, location) = reader.host(file, node, "hostname")?;
    let Some(control_plane) = reader.flag(node.get("controlPlane")) else {
        let error = Diagnostic::error(format!("whether {host} is a control plane is not known")).at(location);
        reader.report(error.help("write `controlPlane: true` or `controlPlane: false`"));
        return None;
    };
    let (role, shared) = if control_plane { (Role::ControlPlane, "controlPlane") } else { (Role::Worker, "worker") };
    let shared = config.get(shared);
    // A node's own field replaces its role's, whole.
    let field = |name| node.get(name).filter(|it| !it.is_null() && it.text() != Some("")).or_else(|| shared?.get(name));

    let mut machine = Machine::new(host, location, role, talos.clone());
    let spec = |name| field("machineSpec")?.get(name);
    if let Some(arch) = spec("arch") {
        let arch = reader.text(arch);
        reader.entry("kubernetes.io/arch".to_owned(), arch, machine.location.clone(), &mut machine.labels);
    }
    for (name, entries) in [("nodeLabels", &mut machine.labels), ("nodeAnnotations", &mut machine.annotations)] {
        if let Some(tree) = field(name) {
            let stated = Patch { text: "", location: at(file, &tree.bytes), conditional: false };
            stated.set_entries(reader, entries, None, Some(tree));
        }
    }
    let repository = match field("talosImageURL") {
        Some(url) => reader.text(url).ok(),
        None => from_factory(reader, config.get("imageFactory"), field("machineSpec"), field("schematic")),
    };
    machine.install_from(repository);

    let inherited = shared.filter(|_| reader.flag(node.get("overridePatches")) != Some(true));
    let lists = [inherited, Some(node), Some(config)].into_iter().flatten().filter_map(|it| it.get("patches"));
    for patch in lists.flat_map(Tree::items) {
        let (text, location) = (patch.text().unwrap_or_default(), at(file, &patch.bytes));
        match text.strip_prefix('@') {
            Some(name) => {
                let name = reader.fill(name.trim()).unwrap_or_else(|_| name.to_owned());
                if let Some(file) = reader.file(&reader.folder.join(name), &location) {
                    Patch::of_file(&file).apply(reader, &mut machine);
                }
            }
            None => Patch { text, location, conditional: false }.apply(reader, &mut machine),
        }
    }

    let addresses = node.get("ipAddress").and_then(|it| reader.text(it).ok().or(it.text().map(str::to_owned)));
    let count = addresses.map_or(1, |addresses| addresses.split(',').count());
    if reader.flag(node.get("ignoreHostname")) != Some(true) {
        return Some(vec![machine]);
    }
    let name = machine.short_name();
    reader.notes.insert(format!("`ignoreHostname` leaves the real names of {name} to the network."));
    let size = tree::VALUE_SIZE * (32 + machine.labels.len() + machine.annotations.len());
    reader.budget.take(count.saturating_mul(size)).then_some(())?;
    let numbered = |number| Machine { host: format!("{name}-{number}"), ..machine.clone() };
    Some(if count == 1 { vec![machine] } else { (1..=count).map(numbered).collect() })
}

/// The installer's repository, if its template has nothing but what the default one has.
fn from_factory(
    reader: &mut Reader<'_>,
    factory: Option<&Tree<'_>>,
    spec: Option<&Tree<'_>>,
    schematic: Option<&Tree<'_>>,
) -> Option<String> {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{\{ *if +\.Secureboot *\}\}([^{]*)\{\{ *end *\}\}|\{\{ *\.(\w+) *\}\}")
            .expect("the pattern is valid")
    });
    let secure = reader.flag(spec.and_then(|it| it.get("secureboot")))?;
    let values = [
        ("RegistryURL", reader.setting(factory.and_then(|it| it.get("registryURL")), "factory.talos.dev")?),
        ("Mode", reader.setting(spec.and_then(|it| it.get("mode")), "metal")?),
        ("ID", schematic::id(reader, schematic)?),
    ];
    let template =
        factory.and_then(|it| it.text_at(&["installerURLTmpl"])).filter(|it| it.len() < 512).unwrap_or(INSTALLER);
    let image = ACTION.replace_all(template, |found: &Captures<'_>| match (found.get(1), found.get(2)) {
        (Some(text), _) => if secure { text.as_str() } else { "" }.to_owned(),
        (_, name) => {
            let value = values.iter().find(|(known, _)| name.is_some_and(|name| name.as_str() == *known));
            value.map_or_else(|| found[0].replace(' ', ""), |(_, value)| value.clone())
        }
    });
    reader.fill(image.strip_suffix(":{{.Version}}")?).ok()
}
