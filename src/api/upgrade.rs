//! `TalosUpgrade` and `KubernetesUpgrade`: supersets of tuppr's documents.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LabelSelector, is_default, selects_objects};

/// A Kubernetes structure that is passed on as it was written.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// The Talos version that some nodes should run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TalosUpgradeSpec {
    /// The target.
    pub talos: TalosTarget,
    /// The nodes that this upgrade may move. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: LabelSelector,
    /// The most steps in flight at once. Default: 1, or what the policies' budgets allow.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub parallelism: Option<u32>,
    /// Start no new step. One that has not installed or patched yet is withdrawn; any other finishes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// Conditions that must hold before each step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_checks: Vec<HealthCheck>,
    /// When steps may start. Default: at any time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: Option<Maintenance>,
    /// How a step is carried out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: StepPolicy,
    /// How a node is drained.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain: Drain,
    /// Jobs that run before the first step and after the last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Hooks,
    /// Alertmanager silences that are held while steps are in flight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silences: Vec<Silence>,
    /// Accepted from tuppr files, with no effect: talgate does not run talosctl.
    #[serde(default, skip_serializing_if = "is_default")]
    pub talosctl: Option<Object>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TalosTarget {
    /// A full version, such as v1.12.6.
    pub version: String,
    /// The Image Factory schematic that the nodes run: its id, or Configured for the one in each node's machine config.
    /// A node that runs another is installed anew. A Node's schematic annotation outranks this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub schematic: Option<String>,
    /// Each node that booted before this time reboots once, from this time on. Such as 2027-01-11T00:00:00Z.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboot_after: Option<String>,
    /// Pull the installer image before the node is cordoned. Default: true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pre_pull: Option<bool>,
}

/// The Kubernetes version that some nodes should run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KubernetesUpgradeSpec {
    /// The target.
    pub kubernetes: KubernetesTarget,
    /// Move only control-plane nodes, their kubelets included.
    #[serde(default, skip_serializing_if = "is_default")]
    pub control_plane_only: bool,
    /// False: touch no kubelet. Default: true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubelets: Option<bool>,
    /// The nodes that this upgrade may move. Default: all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node_selector: LabelSelector,
    /// The most steps in flight at once. Default: 1, or what the policies' budgets allow.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(min = 1))]
    pub parallelism: Option<u32>,
    /// Start no new step. One that has not installed or patched yet is withdrawn; any other finishes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// Conditions that must hold before each step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_checks: Vec<HealthCheck>,
    /// When steps may start. Default: at any time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: Option<Maintenance>,
    /// How a step is carried out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub policy: StepPolicy,
    /// How a node is drained.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain: Drain,
    /// Jobs that run before the first step and after the last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Hooks,
    /// Alertmanager silences that are held while steps are in flight.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silences: Vec<Silence>,
    /// Accepted from tuppr files, with no effect: talgate does not run talosctl.
    #[serde(default, skip_serializing_if = "is_default")]
    pub talosctl: Option<Object>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KubernetesTarget {
    /// A full version, such as v1.35.2.
    pub version: String,
    /// A mirror for the component images. Default: the repositories that each node already uses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_repository: Option<String>,
    /// Accepted from tuppr files, with no effect: talgate uses the API server that it runs against.
    #[serde(default, skip_serializing_if = "is_default")]
    pub endpoint: Option<String>,
}

/// A condition on live objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HealthCheck {
    /// The objects' group and version, such as apps/v1.
    pub api_version: String,
    /// The objects' kind.
    pub kind: String,
    /// Default: every namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// Default: every object of the kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// Only objects with these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub label_selector: Option<LabelSelector>,
    /// CEL over `object` and `status` that every selected object must satisfy.
    pub expr: String,
    /// How long the check may hold the upgrade before it is reported as stalled. Default: 10m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<String>,
    /// Shown while the check holds the upgrade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: Option<String>,
}

selects_objects!(HealthCheck);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Maintenance {
    /// A step may start while any of these is open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub windows: Vec<MaintenanceWindow>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MaintenanceWindow {
    /// When it opens, as five-field cron. Day of month and weekday must both match.
    pub start: String,
    /// How long it stays open, up to 168h.
    pub duration: String,
    /// An IANA zone. Default: UTC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timezone: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StepPolicy {
    /// Ask Talos to skip its own etcd checks. talgate's built-in rules still apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
    /// Neither cordon nor drain.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodrain: bool,
    /// After the drain, wait until the node's CSI volumes are detached.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wait_for_volume_detach: bool,
    /// Wait for the volumes for at most this long, and then go on. It implies waitForVolumeDetach.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume_detach_timeout: Option<String>,
    /// powercycle reboots through the firmware instead of kexec.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboot_mode: RebootMode,
    /// Install during the next boot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stage: bool,
    /// How long one step may take after its drain. Default: 30m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<String>,
    /// How long one drain may take. Default: 30m.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drain_timeout: Option<String>,
    /// Accepted from tuppr files, with no effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub debug: Option<bool>,
    /// Accepted from tuppr files, with no effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Option<String>,
    /// Accepted from tuppr files, with no effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority_class_name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RebootMode {
    #[default]
    Default,
    Powercycle,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Drain {
    /// Accepted from tuppr files, with no effect: talgate drains unless policy.nodrain is set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub enabled: Option<bool>,
    /// Delete pods instead of evicting them, which passes over PodDisruptionBudgets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disable_eviction: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hooks {
    /// Run in order before the first step. A failure stops the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pre: Vec<Hook>,
    /// Run in order once a pre hook was tried or a step was started, even after a failure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub post: Vec<Hook>,
}

/// A Job with one container, in the controller's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Hook {
    /// Names the Job.
    pub name: String,
    /// The container's image.
    pub image: String,
    /// As in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_pull_policy: Option<String>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Vec<Object>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub env_from: Vec<Object>,
    /// As in a container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume_mounts: Vec<Object>,
    /// As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volumes: Vec<Object>,
    /// As in a pod.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// As in a pod. Default: the control planes' taint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerations: Vec<Object>,
    /// How long the Job may run. Default: 600.
    #[serde(default, skip_serializing_if = "is_default")]
    pub active_deadline_seconds: Option<u32>,
    /// How often the Job is retried. Default: 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoff_limit: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Silence {
    /// The alerts to silence: all must match.
    pub matchers: Vec<SilenceMatcher>,
    /// The silence is not renewed for longer than this. Default: 4h.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_duration: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SilenceMatcher {
    /// The alert's label.
    pub name: String,
    /// Its value, or a regular expression.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// Default: =.
    #[serde(default, skip_serializing_if = "is_default")]
    pub match_type: MatchType,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum MatchType {
    #[default]
    #[serde(rename = "=")]
    Equal,
    #[serde(rename = "!=")]
    NotEqual,
    #[serde(rename = "=~")]
    Regex,
    #[serde(rename = "!~")]
    NotRegex,
}
