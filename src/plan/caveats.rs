//! Warnings that only a plan from a repository can give: where the repository disagrees with itself or with its facts.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Effect, Finding};
use super::outcome::{Plan, Verdict, Wave};
use crate::api::{ClusterFacts, Declared, Documents, Node, Origin, Position, StepKind};
use crate::facts::image::{is_same_schematic, short_schematic};
use crate::policy::{ClauseId, Program, WantedSchematic};

pub const NOT_ENFORCED: &str = "builtin/not-enforced";

fn warning(program: &Program, clause: ClauseId, nodes: Vec<String>, message: String, at: Option<Position>) -> Finding {
    let clause = &program[clause];
    Finding::new(&clause.id, Effect::Warn, nodes, message, at.unwrap_or_else(|| clause.location.position()))
}

pub fn not_enforced(program: &Program, documents: &Documents) -> Vec<Finding> {
    let talos = documents.talos_upgrades.iter().filter(|it| it.tuppr).map(|it| ("TalosUpgrade", &it.name, &it.origin));
    let kubernetes = documents.kubernetes_upgrades.iter().filter(|it| it.tuppr);
    let upgrades = talos.chain(kubernetes.map(|it| ("KubernetesUpgrade", &it.name, &it.origin)));
    let warn = |(kind, name, origin): (&str, &String, &Origin)| {
        let message = format!(
            "tuppr runs {kind} {name}, and knows no UpgradePolicy: once this is merged, it keeps to none of their \
             windows, stages, budgets or rules. To have them kept, run talgate's controller and `talgate migrate`."
        );
        warning(
            program,
            program.planner.not_enforced,
            Vec::new(),
            message,
            Some(origin.locate("apiVersion").position()),
        )
    };
    upgrades.filter(|_| !documents.policies.is_empty()).map(warn).collect()
}

pub fn machine_config_drift(program: &Program, facts: &ClusterFacts, declared: &Declared) -> Vec<Finding> {
    let nodes: BTreeMap<_, _> = facts.nodes.iter().map(|node| (&node.name, node)).collect();
    let mut findings = Vec::new();
    for line in &declared.versions {
        let (what, kinds) = match line.kind {
            StepKind::Talos => ("Talos", &[StepKind::Talos][..]),
            StepKind::ControlPlane | StepKind::Kubelet => {
                ("Kubernetes", &[StepKind::Kubelet, StepKind::ControlPlane][..])
            }
        };
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for node in line.nodes.iter().filter_map(|name| nodes.get(name)) {
            if let Some(target) =
                kinds.iter().find_map(|&kind| program.target(node, kind)).filter(|it| *it != line.version)
            {
                by_target.entry(target).or_default().push(node.name.clone());
            }
        }
        findings.extend(by_target.into_iter().map(|(target, mut nodes)| {
            let message = format!(
                "The machine config has {what} {}, and the target is {target}. A config that is generated from it would \
                 disagree with the upgrade. Change both together.",
                line.version
            );
            nodes.sort();
            warning(program, program.planner.machine_config_drift, nodes, message, Some(line.source.clone()))
        }));
    }
    let mut by_message = BTreeMap::<_, (Vec<_>, _)>::new();
    for line in &declared.schematics {
        if let Some(message) = nodes.get(&line.node).and_then(|node| other_schematic(program, node, &line.id)) {
            by_message.entry(message).or_insert((Vec::new(), &line.source)).0.push(line.node.clone());
        }
    }
    findings.extend(by_message.into_iter().map(|(message, (mut nodes, source))| {
        nodes.sort();
        warning(program, program.planner.machine_config_drift, nodes, message, Some(source.clone()))
    }));
    findings
}

/// What it means that the machine config in Git has the schematic `declared`, if the plan has another.
fn other_schematic(program: &Program, node: &Node, declared: &str) -> Option<String> {
    let upgrade = program.owner(node, StepKind::Talos)?;
    let desired = upgrade.desired(node);
    let wanted = short_schematic(desired.known_schematic().filter(|wanted| !is_same_schematic(wanted, declared))?);
    let has = if declared.is_empty() {
        "no schematic".to_owned()
    } else {
        format!("the schematic {}", short_schematic(declared))
    };
    let is_followed = upgrade.schematic == Some(WantedSchematic::Configured) && node.annotation("schematic").is_none();
    let effect = match is_followed && !declared.is_empty() {
        true => "Once it is applied, `Configured` installs that, with reboots that this plan does not show.",
        false => "A config that is generated from it would disagree with the upgrade. Change both together.",
    };
    Some(format!("The machine config has {has}, and the plan has {wanted}. {effect}"))
}

/// `waves` are the base's, and `verdict` is the pull request's if they have run.
pub fn stale_facts(program: &Program, waves: &[Wave], verdict: Verdict, can_assume: bool) -> Finding {
    let nodes: BTreeSet<_> = waves.iter().flat_map(|wave| &wave.steps).map(|step| step.node.clone()).collect();
    let way_out = if can_assume { ", or plan from that state with --assume-base" } else { "" };
    let message = format!(
        "On these facts the base still has steps to take. If they have run since, the verdict is {verdict:?}. \
         Take new facts with `talgate snapshot`{way_out}."
    );
    warning(program, program.planner.stale_facts, nodes.into_iter().collect(), message, None)
}

/// A machine config in Git says what the base wanted, which its nodes run only if its upgrades were carried out.
pub fn doubtful_machine_config(program: &Program, base: &Program, planned: &Plan) -> Option<Finding> {
    let why = match base.upgrades.iter().find(|upgrade| upgrade.suspension.is_some()) {
        Some(upgrade) => format!("{} {} is suspended there", upgrade.kind(), upgrade.name),
        None if planned.verdict == Verdict::Denied => "its own plan from them is Denied".to_owned(),
        None => return None,
    };
    let message = format!(
        "The nodes are taken to run the versions of the base's machine config, but {why}, so they may run others. \
         To be sure, plan from `talgate snapshot`."
    );
    Some(warning(program, program.planner.stale_facts, Vec::new(), message, None))
}

impl Plan {
    pub fn add_findings(&mut self, findings: Vec<Finding>) {
        self.findings.extend(findings);
        self.findings.sort_by(|a, b| (a.effect, &a.rule).cmp(&(b.effect, &b.rule)));
    }
}
