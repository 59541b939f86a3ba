//! Facts from the files that machine configs are generated from: talhelper's `talconfig.yaml` and topf's `topf.yaml`.
//!
//! They say what is wanted, so all that only a running node knows stays absent. Nothing is decrypted or run.

mod machine;
mod patches;
mod reader;
mod schematic;
mod talhelper;
#[cfg(test)]
mod tests;
mod topf;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use self::machine::{Machine, Stated};
use self::reader::Reader;
use super::limits::SizeBudget;
use super::tree::Tree;
use super::{Root, Variables, at};
use crate::api::kubernetes::CONTROL_PLANE;
use crate::api::{
    ClusterFacts, Declared, DeclaredSchematic, DeclaredVersion, Diagnostic, Fact, Node, Role, SourceFile, StepKind,
};
use crate::facts::image::schematic_in;

const MOST_NODES: usize = 10_000;
const WANTED: &str = "These facts say what is wanted, not what runs. Readiness, etcd, running schematics, objects, \
    and labels that the cluster adds are absent.";

pub struct MachineConfig {
    pub facts: ClusterFacts,
    pub declared: Declared,
    pub notes: Vec<String>,
}

pub fn is_machine_config(tree: &Tree<'_>) -> bool {
    tree.get("clusterName").is_some() && tree.get("kind").is_none()
}

/// `variables` stand in for those that Git does not hold.
pub fn read(
    root: &Root,
    file: &Arc<SourceFile>,
    tree: &Tree<'_>,
    variables: &Variables,
) -> Result<MachineConfig, Vec<Diagnostic>> {
    let nodes = tree.get("nodes").map_or(&[][..], Tree::items);
    let refuse = |message: String, tree: &Tree<'_>| {
        let error = Diagnostic::error(message).at(at(file, &tree.bytes));
        Err(vec![error.help("take the facts from the cluster instead, with `talgate snapshot`")])
    };
    if let Some(provider) = tree.get("nodesProvider").filter(|it| !it.is_null() && it.text() != Some("")) {
        return refuse("a program gives some of the nodes, and talgate runs none".to_owned(), provider);
    } else if nodes.is_empty() {
        return refuse("this file lists no `nodes`".to_owned(), tree);
    } else if let Some(extra) = nodes.get(MOST_NODES) {
        return refuse(format!("this file has more than the limit of {MOST_NODES} nodes"), extra);
    }

    let mut reader = Reader::new(root, Path::new(&file.name).parent().unwrap_or(Path::new("")));
    let machines = match tree.get("clusterEndpoint").is_some() || nodes.iter().any(|node| node.get("host").is_some()) {
        true => topf::machines(&mut reader, file, tree),
        false => talhelper::machines(&mut reader, file, tree, variables),
    };
    let kubernetes = reader.version(file, tree, "kubernetesVersion");
    let Reader { mut errors, notes, budget, .. } = reader;
    if budget.is_exceeded() {
        return Err(vec![SizeBudget::refusal().at(at(file, &tree.bytes))]);
    }
    let names = names(&machines);
    let mut seen = HashSet::new();
    for (machine, name) in machines.iter().zip(&names).filter(|(_, name)| !seen.insert(*name)) {
        errors.push(Diagnostic::error(format!("two nodes are named `{name}`")).at(machine.location.clone()));
    }
    for (machine, name) in machines.iter().zip(&names) {
        let (problem, help) = match name {
            _ if name.is_empty() || machine.host.starts_with(['-', '.']) => {
                ("is empty or begins with a hyphen", "write the name before any dot, or give its variable a value")
            }
            _ if machine.host.trim().contains(char::is_whitespace) => {
                ("has a space in it", "write the name that the Node has")
            }
            _ => continue,
        };
        errors.push(Diagnostic::error(format!("this node's name {problem}")).at(machine.location.clone()).help(help));
    }
    if !errors.is_empty() {
        return Err(errors);
    }

    let declared = declared(&machines, &names, &kubernetes);
    let unread = declared.unread.iter().map(|it| format!("`{}` is left out of the nodes: {}.", it.key, it.cause));
    let notes = [WANTED.to_owned()].into_iter().chain(notes).chain(unread).collect();
    let mut nodes: Vec<_> = machines.into_iter().zip(names).map(|(it, name)| node(it, name, &kubernetes)).collect();
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(MachineConfig { facts: ClusterFacts { nodes, ..ClusterFacts::default() }, declared, notes })
}

/// As Talos registers them. Hosts that differ only in their domain must have been told to keep it.
fn names(machines: &[Machine]) -> Vec<String> {
    let short: HashSet<_> = machines.iter().map(Machine::short_name).collect();
    let name = |machine: &Machine| match machine.registers_with_domain || short.len() < machines.len() {
        true => machine.host.to_lowercase(),
        false => machine.short_name(),
    };
    // An IPv6 address stands in for a name that is not known, and keeps its colons.
    let legal = |name: String| {
        let kept = name.replace('_', "-").replace(|c: char| !c.is_ascii_alphanumeric() && !"-.:".contains(c), "");
        kept.trim_matches(['-', '.']).to_owned()
    };
    machines.iter().map(name).map(legal).collect()
}

fn declared(machines: &[Machine], names: &[String], kubernetes: &Stated) -> Declared {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    let mut unread = BTreeMap::new();
    for (machine, name) in machines.iter().zip(names) {
        for (kind, stated) in [(StepKind::Talos, &machine.talos), (StepKind::Kubelet, kubernetes)] {
            if let Fact::Known(version) = &stated.version {
                lines.entry((kind, version.clone(), stated.source.clone())).or_default().push(name.clone());
            }
        }
        let hidden = machine.labels.values().chain(machine.annotations.values()).filter_map(|it| it.as_ref().err());
        unread.extend(hidden.map(|it| (it.key.clone(), it.clone())));
    }
    let versions =
        lines.into_iter().map(|((kind, version, source), nodes)| DeclaredVersion { kind, version, nodes, source });
    let schematics = machines.iter().zip(names).filter_map(|(machine, name)| {
        let id = schematic_in(machine.image.as_ref()?).to_owned();
        Some(DeclaredSchematic { node: name.clone(), id, source: machine.location.position() })
    });
    Declared { versions: versions.collect(), schematics: schematics.collect(), unread: unread.into_values().collect() }
}

fn node(machine: Machine, name: String, kubernetes: &Stated) -> Arc<Node> {
    let known = |entries: machine::Entries| entries.into_iter().filter_map(|(key, value)| Some((key, value.ok()?)));
    let role = (machine.role == Role::ControlPlane).then_some((CONTROL_PLANE, ""));
    let standard = [("kubernetes.io/hostname", name.as_str()), ("kubernetes.io/os", "linux")].into_iter().chain(role);
    let standard = standard.map(|(key, value)| (key.to_owned(), value.to_owned()));
    Arc::new(Node {
        labels: Arc::new(standard.chain(known(machine.labels)).collect()),
        annotations: Arc::new(known(machine.annotations).collect()),
        name,
        role: machine.role,
        talos: machine.talos.version,
        kubelet: kubernetes.version.clone(),
        install_image: machine.image.map_or(Fact::Absent, Fact::Known),
        ..Node::default()
    })
}
