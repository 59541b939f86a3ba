//! Where a cluster of a fleet gets its facts, and how the base's differ.

use std::path::Path;
use std::sync::Arc;

use super::branch::{Branch, Member};
use crate::api::{ClusterFacts, Node};
use crate::cli::gathered::{FactsOrigin, GatherError, Gathered};
use crate::cli::inputs::InputArgs;
use crate::load::{FactsFile, load_facts_in};
use crate::plan::compare::{Change, Direction};

/// `fleet_file` is the one that the user had to name.
pub fn from_file(
    head: &Branch,
    member: &Member,
    inputs: &InputArgs,
    fleet_file: Option<&Path>,
) -> Result<Gathered, GatherError> {
    let name = &member.cluster.name;
    let invalid = |errors| GatherError::Invalid(member.place("facts", errors));
    let fleet = fleet_file.map_or(String::new(), |file| format!(" --fleet {}", quoted(file)));
    let command = |file: &Path| format!("`talgate snapshot{fleet} --cluster {name} --minimal > {}`", quoted(file));
    let cause = match member.cluster.facts.as_ref().map(|path| head.name(path)) {
        Some(file) => {
            head.root.locate(&file).map_err(|error| invalid(vec![error]))?;
            if head.root.has(&file) {
                return load_facts_in(&head.root, &file, &head.variables(member, inputs).0)
                    .map(Gathered::from)
                    .map_err(invalid);
            }
            format!(
                "There are no facts about {name} yet. Where you can reach it, run {}, and commit the file.",
                command(&file)
            )
        }
        None => {
            let file = format!("{name}.facts.json");
            format!(
                "{} gives {name} no `facts` or `context`. Where you can reach it, run {}, and add `facts: {file}`. \
                 A talconfig.yaml or topf.yaml will do as well.",
                head.file.display(),
                command(&head.name(&file))
            )
        }
    };
    Err(GatherError::Unreachable { source: head.file.display().to_string(), cause })
}

/// For a shell, since the command is meant to be pasted.
fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    match text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte)) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Gives a machine config the base's versions. A pull request can also edit the facts that it is judged on, which is
/// then a change like any other.
pub fn meet_base(
    gathered: &mut Gathered,
    member: &Member,
    base: Option<&Branch>,
    inputs: &InputArgs,
) -> Option<Change> {
    let twin = base.map(|base| base.twin_of(member));
    let load = |entry: &Member| {
        let base = base?;
        let name = Some(base.name(entry.cluster.facts.as_ref()?)).filter(|name| base.root.has(name))?;
        Some(load_facts_in(&base.root, &name, &base.variables(entry, inputs).0))
    };
    let before = twin.as_ref().and_then(load);
    let is_machine_config = matches!(gathered.origin, FactsOrigin::MachineConfig(_));
    match &before {
        _ if !is_machine_config => {}
        Some(Ok(FactsFile { declared: None, .. })) | None => gathered.take_versions_from(load(member).as_ref()),
        before => gathered.take_versions_from(before.as_ref()),
    }
    let differs = match before {
        Some(Ok(before)) if is_machine_config && before.declared.is_some() => {
            !nodes(&before.facts).eq(nodes(&gathered.facts))
        }
        Some(Ok(before)) => before.facts != gathered.facts,
        Some(Err(_)) => true,
        None => twin.is_some_and(|twin| twin.cluster.facts != member.cluster.facts),
    };
    differs.then(|| Change {
        direction: Direction::Changed,
        subject: gathered.source.clone(),
        message: "The facts differ from the base's. Both plans use this branch's, so check that they are true."
            .to_owned(),
        before: None,
        after: None,
        source: Some(member.locate("facts").position()),
    })
}

/// Without what a bump changes.
fn nodes(facts: &ClusterFacts) -> impl Iterator<Item = impl PartialEq> {
    facts.nodes.iter().map(|node: &Arc<Node>| (&node.name, node.role, &node.labels, &node.annotations))
}
