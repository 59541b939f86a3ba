//! `UpgradeRun`: the controller's journal, and afterwards the record of what it did.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::{Time, format_duration, parse_duration};
use super::{
    Backoff, Goal, HaltRecord, HeldSilence, HookJournal, Hooks, OpenPass, PastSteps, Progress, RebootMode,
    SilenceMatcher, SoakedVersion, StepInFlight, StepKind, StringMap, Version, Watched, is_default,
};

/// The journal and audit record of one run. Only the controller writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// Counts the runs of this cluster from 1. The highest is the journal.
    pub number: u32,
    pub phase: RunPhase,
    /// The replica that last wrote this, and a mark of its time as the leader.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writer: String,
    /// When the first step got its permit.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_at: Time,
    /// When nothing was left to do.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub ended_at: Option<Time>,
    /// The id of the plan with which the run began, as `talgate plan` prints it.
    pub plan: String,
    /// The latest target of each upgrade that had a step, by Kind/name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub targets: StringMap,
    /// etcd's leader when the run began. It goes last in every pass, as the plan showed, whoever leads by then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub etcd_leader: Option<String>,
    /// How many steps are done.
    #[serde(default)]
    pub done: u32,
    /// The latest passes, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passes: Vec<PassRecord>,
    /// Steps that have started and not ended. Each keeps its slot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_flight: Vec<JournalEntry>,
    /// Steps that stop the run until a person retries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: Vec<FailedJournalEntry>,
    /// A stage whose `require` stops the run until a person retries, or sets another target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub halted: Option<HaltRecord>,
    /// Nodes whose last step was withdrawn, for the first time in a row.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn: BTreeSet<String>,
    /// Nodes whose step has been withdrawn more often than that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backoffs: Vec<Backoff>,
    /// Nodes whose step was withdrawn while it waited for protected pods. They go last in their stage, in this order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub busy: Vec<String>,
    /// Steps of this run and earlier ones that are done or have failed, for limits to count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started: Vec<PastSteps>,
    /// Stages whose nodes have taken a step, and nodes that are cooling down.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rests: Vec<Timer>,
    /// When talgate rebooted the nodes whose own clock says otherwise. These outlast their run.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "StringMap")]
    pub reboots: BTreeMap<String, Time>,
    /// How steps are carried out, by hash. They are kept here so that a step can outlive its upgrade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub procedures: BTreeMap<String, Procedure>,
    /// The hooks that have run, and those that are owed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: HookJournal,
    /// The Alertmanager silences that are held, or were.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silences: Vec<HeldSilence>,
    /// The latest steps that ended, oldest first. The controller's log has them all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: Vec<StepRecord>,
    /// How many earlier steps were dropped from `steps`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps_dropped: u32,
}

/// Failed waits for a retry. Abandoned: the targets went away, or came back to where the nodes were.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RunPhase {
    #[default]
    Running,
    Failed,
    Succeeded,
    Abandoned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PassRecord {
    /// What it moves, and where to.
    pub pass: OpenPass,
    /// The id of the plan at its first step.
    pub plan: String,
    /// A hash of the policies that allowed it.
    pub policies: String,
    /// When its first step got its permit.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_at: Time,
    /// How many of its steps are done.
    #[serde(default)]
    pub done: u32,
    /// The approvals that its steps had, as Kind/name=version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approvals: BTreeSet<String>,
    /// The ids that waivers lifted for its steps, with their reasons.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waivers: StringMap,
}

/// A permit, and how far its step has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JournalEntry {
    /// The step.
    pub step: StepInFlight,
    /// The version that the node is to end at.
    pub target: Version,
    /// The installer image of a Talos step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<String>,
    /// Whether it takes MachineService.Upgrade, so that the node keeps its kernel arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub passes_kernel_args: bool,
    /// Whether it ends by writing that image into the machine config.
    #[serde(default, skip_serializing_if = "is_default")]
    pub records_image: bool,
    /// Whether the node is drained first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drains: bool,
    /// Whether it goes on to move the controller managers, the schedulers and kube-proxy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moves_followers: bool,
    /// Whether a person approved the target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approved: bool,
    /// How long its stage soaked when it got its permit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soak: Option<Span>,
    /// The budgets that go on counting the node after the step, and for how long.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cooldowns: BTreeMap<String, Span>,
    /// Its key in `procedures`.
    pub procedure: String,
    /// What has been done to the node, and what is about to be.
    #[serde(default)]
    pub progress: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailedJournalEntry {
    /// The step, as far as it came. Its progress says what went wrong.
    pub entry: JournalEntry,
    /// Hashes of the reset annotations that were already there. Any other is a retry.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stale_resets: BTreeSet<String>,
}

/// A time through which some nodes must stay ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Timer {
    /// The id of the stage, or of the budget.
    pub id: String,
    /// The node of a budget's cooldown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// The nodes of a stage's soak, as short hashes of their names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub members: BTreeSet<String>,
    /// What a stage's soak is of. Left out, it may be anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub of: Option<SoakedVersion>,
    /// How long it lasts, by the policy as the controller last saw it.
    pub duration: Span,
    /// When it last started.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Time,
    pub state: TimerState,
    /// Its steps all went back to an older version, so the stage's `require` is not asked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: bool,
    /// How much has been soaked, for a stage with a `require`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub watched: Option<Watched>,
}

/// Interrupted: one of its nodes is not ready, and it starts over when that is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimerState {
    Counting,
    Interrupted,
    Over,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepRecord {
    /// The node's name.
    pub node: String,
    /// What moved.
    pub kind: StepKind,
    /// Why. Default: for the version.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goal: Goal,
    /// The version before the step.
    pub from: Version,
    /// The version that it was to reach.
    pub to: Version,
    /// When it got its permit.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub started_at: Time,
    /// When it ended.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub ended_at: Time,
    pub result: StepResult,
    /// Why it is not done, in short.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

/// Withdrawn: it was given up before anything was installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StepResult {
    Done,
    Withdrawn,
    Failed,
}

/// An upgrade's settings, with their defaults filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Procedure {
    /// talos.prePull.
    pub pre_pull: bool,
    /// kubernetes.imageRepository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_repository: Option<String>,
    /// policy.force.
    pub force: bool,
    /// The opposite of policy.nodrain.
    pub drain: bool,
    /// drain.disableEviction.
    pub disable_eviction: bool,
    /// policy.waitForVolumeDetach.
    pub wait_for_volume_detach: bool,
    /// policy.volumeDetachTimeout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volume_detach_timeout: Option<Span>,
    /// policy.rebootMode.
    pub reboot_mode: RebootMode,
    /// policy.stage.
    pub stage: bool,
    /// policy.timeout.
    pub timeout: Span,
    /// policy.drainTimeout.
    pub drain_timeout: Span,
    /// hooks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Hooks,
    /// silences.
    #[serde(default, skip_serializing_if = "is_default")]
    pub silences: Vec<SilenceTerms>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SilenceTerms {
    /// The alerts to silence: all must match.
    pub matchers: Vec<SilenceMatcher>,
    /// The silence is not renewed for longer than this.
    pub max_duration: Span,
}

/// A duration, such as 1h30m.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Span(pub TimeDelta);

impl From<Span> for String {
    fn from(span: Span) -> Self {
        format_duration(span.0)
    }
}

impl TryFrom<String> for Span {
    type Error = super::time::TimeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        parse_duration(&text).map(Self)
    }
}

impl Run {
    /// Two controllers that begin a run choose the same name, so only one of them can create it.
    pub fn name(&self) -> String {
        format!("run-{:06}", self.number)
    }

    pub fn number_of(name: &str) -> Option<u32> {
        let number = name.strip_prefix("run-")?.parse().ok()?;
        (Self { number, ..Self::default() }.name() == name).then_some(number)
    }

    /// Whether a step, a pre hook or a halt waits for a person.
    pub fn is_stopped(&self) -> bool {
        !self.failed.is_empty() || self.hooks.failed.is_some() || self.halted.is_some()
    }

    /// The default value stands for a cluster that has had no run.
    pub fn is_open(&self) -> bool {
        self.number > 0 && self.ended_at.is_none()
    }
}

impl StepKind {
    /// The kind of document that makes such steps.
    pub fn upgrade_kind(self) -> &'static str {
        super::UpgradeKind::of(self).name()
    }
}
