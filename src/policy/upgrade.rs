//! Upgrades of both kinds, in one form.

use std::sync::Arc;

use chrono::TimeDelta;
use serde::Serialize;

use super::cel::{Expect, Expression, Place};
use super::compiler::{Compiler, Field};
use super::{ClauseId, Window, window};
use crate::api::{
    self, Diagnostic, Document, GROUP, KubernetesUpgradeSpec, LabelSelector, Location, Minor, Procedure, Selection,
    SilenceTerms, Span, TalosUpgradeSpec, Version, annotation,
};

const LONGEST_WINDOW: TimeDelta = TimeDelta::hours(168);
const LONGEST_TIMEOUT: TimeDelta = TimeDelta::hours(168);

#[derive(Debug)]
pub struct Upgrade {
    pub name: Arc<str>,
    pub moves: Moves,
    pub target: Version,
    pub target_location: Location,
    pub selector: LabelSelector,
    pub selector_location: Location,
    pub approval: Option<Approval>,
    /// The most steps in flight, if it is stated.
    pub parallelism: Option<usize>,
    pub parallelism_clause: ClauseId,
    /// How to resume it, if it is suspended.
    pub suspension: Option<&'static str>,
    pub suspend_clause: ClauseId,
    /// Where a TalosUpgrade sets `policy.force`.
    pub force_clause: Option<ClauseId>,
    pub health_checks: Vec<HealthCheck>,
    /// Joined, and all under one clause.
    pub maintenance: Vec<Window>,
    pub procedure: Procedure,
}

#[derive(Debug, Serialize)]
pub enum Moves {
    Talos,
    Kubernetes { control_plane_only: bool, kubelets: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    Version(Version),
    /// Every patch of a minor.
    Minor(Minor),
}

#[derive(Debug)]
pub struct HealthCheck {
    pub clause: ClauseId,
    pub selection: Selection,
    pub expression: Expression,
    pub timeout: TimeDelta,
    pub description: Option<String>,
}

impl Upgrade {
    pub fn is_talos(&self) -> bool {
        matches!(self.moves, Moves::Talos)
    }

    /// The document's kind.
    pub fn kind(&self) -> &'static str {
        if self.is_talos() { "TalosUpgrade" } else { "KubernetesUpgrade" }
    }

    pub fn approves(&self, target: &Version) -> bool {
        match &self.approval {
            Some(Approval::Version(version)) => version == target,
            Some(Approval::Minor(line)) => *line == target.line(),
            None => false,
        }
    }
}

/// The fields that both kinds of spec have.
struct Shared<'a> {
    node_selector: &'a LabelSelector,
    parallelism: Option<u32>,
    suspend: bool,
    health_checks: &'a [api::HealthCheck],
    maintenance: Option<&'a api::Maintenance>,
    policy: &'a api::StepPolicy,
    drain: &'a api::Drain,
    hooks: &'a api::Hooks,
    silences: &'a [api::Silence],
}

macro_rules! shared {
    ($spec:expr) => {
        Shared {
            node_selector: &$spec.node_selector,
            parallelism: $spec.parallelism,
            suspend: $spec.suspend,
            health_checks: &$spec.health_checks,
            maintenance: $spec.maintenance.as_ref(),
            policy: &$spec.policy,
            drain: &$spec.drain,
            hooks: &$spec.hooks,
            silences: &$spec.silences,
        }
    };
}

pub(super) fn talos(compiler: &mut Compiler, document: &Document<TalosUpgradeSpec>) -> Option<Upgrade> {
    let spec = &*document.meaning();
    let mut upgrade =
        compile(compiler, document, &shared!(spec), Moves::Talos, ("talos.version", &spec.talos.version))?;
    upgrade.procedure.pre_pull = spec.talos.pre_pull.unwrap_or(true);
    Some(upgrade)
}

pub(super) fn kubernetes(compiler: &mut Compiler, document: &Document<KubernetesUpgradeSpec>) -> Option<Upgrade> {
    let spec = &document.spec;
    let moves =
        Moves::Kubernetes { control_plane_only: spec.control_plane_only, kubelets: spec.kubelets.unwrap_or(true) };
    let mut upgrade =
        compile(compiler, document, &shared!(spec), moves, ("kubernetes.version", &spec.kubernetes.version))?;
    upgrade.procedure.image_repository = spec.kubernetes.image_repository.clone().filter(|name| !name.is_empty());
    Some(upgrade)
}

fn compile<Spec>(
    compiler: &mut Compiler,
    document: &Document<Spec>,
    spec: &Shared<'_>,
    moves: Moves,
    (version_path, version): (&str, &str),
) -> Option<Upgrade> {
    let name = &document.name;
    let root = Field::new(&document.origin, "spec");
    compiler.name(&Field::new(&document.origin, "metadata.name"), name);
    let target = compiler.parse(&root.child(version_path), version);
    compiler.selector(&root.child("nodeSelector"), spec.node_selector);
    if spec.parallelism == Some(0) {
        compiler.error(
            &root.child("parallelism"),
            "parallelism must be at least 1",
            "to hold the upgrade, set `suspend: true`",
        );
    }
    let annotations = Field::new(&document.origin, "metadata.annotations");
    check_annotations(compiler, &annotations, &document.annotations);
    let (suspension, suspend_field) = match annotation(&document.annotations, "suspend") {
        _ if spec.suspend => (Some("set `suspend: false`"), root.child("suspend")),
        // As in tuppr, the annotation counts whatever its value.
        Some(_) => (Some("remove its `suspend` annotation"), annotations.clone()),
        None => (None, root.child("suspend")),
    };
    let force_clause = (spec.policy.force && matches!(moves, Moves::Talos))
        .then(|| compiler.setting(format!("{name}/force"), root.child("policy.force").location(), false));
    Some(Upgrade {
        name: name.as_str().into(),
        force_clause,
        moves,
        target_location: root.child(version_path).location(),
        selector: spec.node_selector.clone(),
        selector_location: root.child("nodeSelector").location(),
        approval: annotation(&document.annotations, "approved")
            .and_then(|text| approval(compiler, &annotations.child(&format!("{GROUP}/approved")), text)),
        parallelism: spec.parallelism.map(|count| count as usize),
        parallelism_clause: compiler.setting(
            format!("{name}/parallelism"),
            root.child("parallelism").location(),
            false,
        ),
        suspension,
        suspend_clause: compiler.setting(format!("{name}/suspend"), suspend_field.location(), false),
        health_checks: health_checks(compiler, &root, name, spec.health_checks),
        maintenance: spec.maintenance.map_or_else(Vec::new, |stated| maintenance(compiler, &root, name, stated)),
        procedure: procedure(compiler, &root, spec),
        target: target?,
    })
}

/// A misspelt `suspend` would hold nothing.
fn check_annotations(compiler: &mut Compiler, field: &Field<'_>, annotations: &api::StringMap) {
    const KNOWN: [&str; 4] = ["approved", "suspend", "reset", "admission"];
    for key in annotations.keys() {
        let Some((GROUP | api::TUPPR_GROUP, name)) = key.split_once('/') else { continue };
        if let Some(meant) = api::closest(name, KNOWN).filter(|_| !KNOWN.contains(&name)) {
            let warning =
                Diagnostic::warning(format!("the annotation `{key}` has no effect")).at(field.child(key).location());
            compiler.diagnostics.push(warning.help(format!("did you mean `{GROUP}/{meant}`?")));
        }
    }
}

/// A malformed approval approves nothing. It is no error, so that a slip in `kubectl annotate` holds nothing else.
fn approval(compiler: &mut Compiler, field: &Field<'_>, text: &str) -> Option<Approval> {
    let approval = text.parse().map(Approval::Version).or_else(|_| text.parse().map(Approval::Minor)).ok();
    if approval.is_none() && !text.is_empty() {
        let warning = Diagnostic::warning(format!("`{text}` approves nothing")).at(field.location());
        compiler
            .diagnostics
            .push(warning.help("write the target version, such as v1.13.2, or its minor, such as v1.13"));
    }
    approval
}

fn health_checks(
    compiler: &mut Compiler,
    root: &Field<'_>,
    name: &str,
    stated: &[api::HealthCheck],
) -> Vec<HealthCheck> {
    let scope = compiler.scope.sibling();
    let compile = |(index, (check, field)): (usize, (&api::HealthCheck, Field<'_>))| {
        let clause = compiler.setting(format!("{name}/healthChecks[{index}]"), field.location(), true);
        let selection = compiler.selection(&field, check.selection());
        let timeout =
            compiler.duration(&field.child("timeout"), check.timeout.as_ref()).unwrap_or(TimeDelta::minutes(10));
        let expression =
            compiler.expression(&scope, &field.child("expr"), &check.expr, Place::HealthCheck, Expect::Bool)?;
        Some(HealthCheck { clause, selection, expression, timeout, description: check.description.clone() })
    };
    root.each("healthChecks", stated).into_iter().enumerate().filter_map(compile).collect()
}

fn maintenance(compiler: &mut Compiler, root: &Field<'_>, name: &str, stated: &api::Maintenance) -> Vec<Window> {
    let field = root.child("maintenance");
    let clause = compiler.setting(format!("{name}/maintenance"), field.location(), true);
    let compile = |(stated, field): (&api::MaintenanceWindow, Field<'_>)| {
        let window =
            window::compile(compiler, &field, clause, &stated.start, &stated.duration, stated.timezone.as_deref())?;
        if window.duration > LONGEST_WINDOW {
            let help = "a window in an UpgradePolicy may be longer";
            compiler.error(&field.child("duration"), "a maintenance window lasts at most 168h", help);
        }
        Some(window)
    };
    field.each("windows", &stated.windows).into_iter().filter_map(compile).collect()
}

/// These mean something else to tuppr, and may have come from there with only a new `apiVersion`.
fn check_drain(compiler: &mut Compiler, root: &Field<'_>, Shared { policy, drain, .. }: &Shared<'_>) {
    let mut warn = |path, message: String, help| {
        compiler.diagnostics.push(Diagnostic::warning(message).at(root.child(path).location()).help(help));
    };
    let waits = policy.wait_for_volume_detach;
    for (path, asks_for_a_drain) in
        [("policy.waitForVolumeDetach", waits), ("drain.enabled", drain.enabled == Some(true))]
    {
        if asks_for_a_drain && policy.nodrain {
            let message = format!("`{path}` has no effect beside `policy.nodrain`, so nodes reboot with their pods");
            warn(path, message, "to drain, as tuppr would, remove `nodrain`");
        }
    }
    if drain.disable_eviction && drain.enabled == Some(false) && !waits && !policy.nodrain {
        let message = "pods are deleted past their PodDisruptionBudgets, although `drain.enabled` is false".to_owned();
        warn("drain.disableEviction", message, "remove `disableEviction` to evict them, or `enabled` if this is meant");
    }
}

fn procedure(compiler: &mut Compiler, root: &Field<'_>, spec: &Shared<'_>) -> Procedure {
    let mut limit = |field: Field<'_>, text: &Option<String>, default: TimeDelta| {
        Span(compiler.positive_duration(&field, text.as_ref(), LONGEST_TIMEOUT).unwrap_or(default))
    };
    let timeout = limit(root.child("policy.timeout"), &spec.policy.timeout, TimeDelta::minutes(30));
    let drain_timeout = limit(root.child("policy.drainTimeout"), &spec.policy.drain_timeout, TimeDelta::minutes(30));
    let silences = root.each("silences", spec.silences).into_iter().map(|(silence, field)| SilenceTerms {
        matchers: silence.matchers.clone(),
        max_duration: limit(field.child("maxDuration"), &silence.max_duration, TimeDelta::hours(4)),
    });
    let silences = silences.collect();
    let stated = &spec.policy.volume_detach_timeout;
    let volume_detach_timeout =
        stated.is_some().then(|| limit(root.child("policy.volumeDetachTimeout"), stated, TimeDelta::zero()));
    check_drain(compiler, root, spec);
    for (_, field) in root.each("silences", spec.silences).iter().filter(|(silence, _)| silence.matchers.is_empty()) {
        compiler.error(
            field,
            "a silence needs a matcher",
            "name the alerts, as in {name: alertname, value: CephMonDown}",
        );
    }
    Procedure {
        pre_pull: true,
        image_repository: None,
        force: spec.policy.force,
        drain: !spec.policy.nodrain,
        disable_eviction: spec.drain.disable_eviction,
        wait_for_volume_detach: spec.policy.wait_for_volume_detach || volume_detach_timeout.is_some(),
        volume_detach_timeout,
        reboot_mode: spec.policy.reboot_mode,
        stage: spec.policy.stage,
        timeout,
        drain_timeout,
        hooks: spec.hooks.clone(),
        silences,
    }
}
