//! Compiles a `TalosUpgrade` or a `KubernetesUpgrade`.

use chrono::TimeDelta;

use super::compiler::{Compiler, FieldPath};
use super::window;
use crate::api::{
    self, Diagnostic, Document, GROUP, KubernetesUpgradeSpec, LabelSelector, Procedure, SilenceTerms, Span, Suspension,
    TalosUpgradeSpec, annotation,
};
use crate::facts::image::{is_schematic_id, schematic_in};
use crate::facts::split_approval;
use crate::policy::cel::{Expect, ExprSite};
use crate::policy::{Approval, HealthCheck, Moves, Upgrade, WantedSchematic, Window};

const LONGEST_WINDOW: TimeDelta = TimeDelta::hours(168);
const LONGEST_TIMEOUT: TimeDelta = TimeDelta::hours(168);

/// The fields that both kinds of spec have.
struct CommonSpec<'a> {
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

macro_rules! common_spec {
    ($spec:expr) => {
        CommonSpec {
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
    let root = FieldPath::new(&document.origin, "spec.talos");
    let schematic = spec.talos.schematic.as_ref().and_then(|text| schematic(compiler, &root.child("schematic"), text));
    let reboot_after = spec.talos.reboot_after.as_ref().and_then(|text| {
        let field = root.child("rebootAfter");
        let clause = compiler.setting(format!("{}/rebootAfter", document.name), field.location(), false);
        Some((compiler.time(&field, text)?, clause))
    });
    let mut upgrade =
        compile(compiler, document, &common_spec!(spec), Moves::Talos, ("talos.version", &spec.talos.version))?;
    upgrade.procedure.pre_pull = spec.talos.pre_pull.unwrap_or(true);
    Some(Upgrade { schematic, reboot_after, ..upgrade })
}

fn schematic(compiler: &mut Compiler, field: &FieldPath<'_>, text: &str) -> Option<WantedSchematic> {
    if text == "Configured" {
        return Some(WantedSchematic::Configured);
    }
    if !is_schematic_id(text) {
        let help = match schematic_in(text) {
            "" => "write the Image Factory's id of 64 lower-case hex digits, or `Configured`".to_owned(),
            id => format!("write the id alone: {id}"),
        };
        compiler.error(field, format!("`{text}` is not the id of a schematic"), help);
        return None;
    }
    Some(WantedSchematic::Id(text.to_owned()))
}

pub(super) fn kubernetes(compiler: &mut Compiler, document: &Document<KubernetesUpgradeSpec>) -> Option<Upgrade> {
    let spec = &document.spec;
    let moves =
        Moves::Kubernetes { control_plane_only: spec.control_plane_only, kubelets: spec.kubelets.unwrap_or(true) };
    let mut upgrade =
        compile(compiler, document, &common_spec!(spec), moves, ("kubernetes.version", &spec.kubernetes.version))?;
    upgrade.procedure.image_repository = spec.kubernetes.image_repository.clone().filter(|name| !name.is_empty());
    Some(upgrade)
}

fn compile<Spec>(
    compiler: &mut Compiler,
    document: &Document<Spec>,
    spec: &CommonSpec<'_>,
    moves: Moves,
    (version_path, version): (&str, &str),
) -> Option<Upgrade> {
    let name = &document.name;
    let root = FieldPath::new(&document.origin, "spec");
    compiler.name(&FieldPath::new(&document.origin, "metadata.name"), name);
    let target = compiler.parse(&root.child(version_path), version);
    compiler.selector(&root.child("nodeSelector"), spec.node_selector);
    if spec.parallelism == Some(0) {
        compiler.error(
            &root.child("parallelism"),
            "parallelism must be at least 1",
            "to hold the upgrade, set `suspend: true`",
        );
    }
    let annotations = FieldPath::new(&document.origin, "metadata.annotations");
    check_annotations(compiler, &annotations, &document.annotations);
    let (suspension, suspend_field) = match Suspension::of(spec.suspend, &document.annotations) {
        Some(Suspension::Field) => (Some("set `suspend: false`"), root.child("suspend")),
        Some(Suspension::Annotation) => (Some("remove its `suspend` annotation"), annotations.clone()),
        None => (None, root.child("suspend")),
    };
    let force_clause = (spec.policy.force && matches!(moves, Moves::Talos))
        .then(|| compiler.setting(format!("{name}/force"), root.child("policy.force").location(), false));
    let (approval, approved_parts) = annotation(&document.annotations, "approved")
        .and_then(|text| approval(compiler, &annotations.child(&format!("{GROUP}/approved")), text))
        .unzip();
    Some(Upgrade {
        name: name.as_str().into(),
        force_clause,
        moves,
        target_location: root.child(version_path).location(),
        selector: spec.node_selector.clone(),
        selector_location: root.child("nodeSelector").location(),
        schematic: None,
        reboot_after: None,
        approval,
        approved_parts: approved_parts.unwrap_or_default(),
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
fn check_annotations(compiler: &mut Compiler, field: &FieldPath<'_>, annotations: &api::StringMap) {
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
fn approval(compiler: &mut Compiler, field: &FieldPath<'_>, text: &str) -> Option<(Approval, Vec<String>)> {
    let approval = split_approval(text).and_then(|(version, parts)| {
        Some((version.parse().map(Approval::Version).or_else(|_| version.parse().map(Approval::Minor)).ok()?, parts))
    });
    if approval.is_none() && !text.is_empty() {
        let warning = Diagnostic::warning(format!("`{text}` approves nothing")).at(field.location());
        let help = match text.contains('/') {
            true => {
                "copy the value from `talgate plan`, such as v1.13.2/schematic-613e1592b2da/reboot-20270111T000000Z"
            }
            false => "write the target version, such as v1.13.2, or its minor, such as v1.13",
        };
        compiler.diagnostics.push(warning.help(help));
    }
    approval
}

fn health_checks(
    compiler: &mut Compiler,
    root: &FieldPath<'_>,
    name: &str,
    stated: &[api::HealthCheck],
) -> Vec<HealthCheck> {
    let scope = compiler.scope.sibling();
    let compile = |(index, (check, field)): (usize, (&api::HealthCheck, FieldPath<'_>))| {
        let clause = compiler.setting(format!("{name}/healthChecks[{index}]"), field.location(), true);
        let selection = compiler.selection(&field, check.selection());
        let timeout =
            compiler.duration(&field.child("timeout"), check.timeout.as_ref()).unwrap_or(TimeDelta::minutes(10));
        let expression =
            compiler.expression(&scope, &field.child("expr"), &check.expr, ExprSite::HealthCheck, Expect::Bool)?;
        Some(HealthCheck { clause, selection, expression, timeout, description: check.description.clone() })
    };
    root.each("healthChecks", stated).into_iter().enumerate().filter_map(compile).collect()
}

fn maintenance(compiler: &mut Compiler, root: &FieldPath<'_>, name: &str, stated: &api::Maintenance) -> Vec<Window> {
    let field = root.child("maintenance");
    let clause = compiler.setting(format!("{name}/maintenance"), field.location(), true);
    let compile = |(stated, field): (&api::MaintenanceWindow, FieldPath<'_>)| {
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
fn check_drain(compiler: &mut Compiler, root: &FieldPath<'_>, CommonSpec { policy, drain, .. }: &CommonSpec<'_>) {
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

fn procedure(compiler: &mut Compiler, root: &FieldPath<'_>, spec: &CommonSpec<'_>) -> Procedure {
    let mut limit = |field: FieldPath<'_>, text: &Option<String>, default: TimeDelta| {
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
