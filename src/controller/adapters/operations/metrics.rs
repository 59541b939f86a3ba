//! Prometheus metrics. Their number grows with the upgrades and the rules, and never with the nodes.

use std::collections::BTreeMap;

use prometheus_client::encoding::prometheus_text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::api::time::Time;
use crate::api::{Goal, RunPhase, StepInFlight, StepKind};
use crate::controller::decide::hooks;
use crate::controller::model::notice::Notice;
use crate::controller::model::subject::Subject;
use crate::controller::model::summary::{AuditedNodes, Failures};
use crate::controller::ports::Announcer;

const STEP_SECONDS: [f64; 9] = [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0];

const STEP_RESULTS: [&str; 3] = ["done", "withdrawn", "failed"];

type Labels = Vec<(&'static str, String)>;

/// What this replica has seen happen since it started.
#[derive(Clone)]
pub struct Counters {
    steps: Family<Labels, Counter>,
    talos_steps: Family<Labels, Counter>,
    step_seconds: Family<Labels, Histogram, fn() -> Histogram>,
    runs: Family<Labels, Counter>,
    hooks: Family<Labels, Counter>,
    notifications: Family<Labels, Counter>,
}

/// The present. A standby knows nothing of the upgrades, so each of their series comes from one replica.
pub struct Gauges<'a> {
    pub observing: bool,
    pub leading: bool,
    pub credential_expiry: Option<Time>,
    pub decided_at: Option<Time>,
    pub subjects: &'a [Subject],
    pub failing_silences: usize,
    pub failures: Option<Failures>,
    /// Each rule that warns, and of how many nodes.
    pub warnings: BTreeMap<String, usize>,
    pub audits: BTreeMap<String, AuditedNodes>,
}

fn result(name: &str) -> Labels {
    vec![("result", name.to_owned())]
}

fn step(kind: StepKind, outcome: &str) -> Labels {
    [vec![("step", kind.to_string())], result(outcome)].concat()
}

fn talos_step(goal: Goal, outcome: &str) -> Labels {
    [vec![("goal", goal.name().to_owned())], result(outcome)].concat()
}

impl Counters {
    /// Every counter starts at 0, or `increase` would miss its first event.
    pub fn new() -> Self {
        let zeros = |all: Vec<Labels>| {
            let family = Family::<Labels, Counter>::default();
            all.iter().for_each(|labels| drop(family.get_or_create(labels)));
            family
        };
        let steps = StepKind::ALL.iter().flat_map(|&kind| STEP_RESULTS.map(|it| step(kind, it)));
        let talos_steps = Goal::ALL.iter().flat_map(|&goal| STEP_RESULTS.map(|it| talos_step(goal, it)));
        let step_seconds: Family<Labels, Histogram, fn() -> Histogram> =
            Family::new_with_constructor(|| Histogram::new(STEP_SECONDS));
        StepKind::ALL.iter().for_each(|kind| drop(step_seconds.get_or_create(&vec![("step", kind.to_string())])));
        Self {
            steps: zeros(steps.collect()),
            talos_steps: zeros(talos_steps.collect()),
            step_seconds,
            runs: zeros(["succeeded", "abandoned"].map(result).into()),
            hooks: zeros(["done", "failed"].map(result).into()),
            notifications: zeros(["sent", "failed"].map(result).into()),
        }
    }

    fn step_ended(&self, ended: &StepInFlight, outcome: &str) {
        self.steps.get_or_create(&step(ended.kind, outcome)).inc();
        if ended.kind == StepKind::Talos {
            self.talos_steps.get_or_create(&talos_step(ended.goal, outcome)).inc();
        }
    }

    pub fn notified(&self, sent: bool) {
        self.notifications.get_or_create(&result(if sent { "sent" } else { "failed" })).inc();
    }
}

impl Announcer for Counters {
    fn announce(&self, notice: &Notice, _: &[&Subject]) {
        let (family, labels) = match notice {
            Notice::StepDone(it @ StepInFlight { kind, started_at, .. }) => {
                let seconds = (chrono::Utc::now() - *started_at).as_seconds_f64().max(0.0);
                self.step_seconds.get_or_create(&vec![("step", kind.to_string())]).observe(seconds);
                return self.step_ended(it, "done");
            }
            Notice::StepWithdrawn(it, _) => return self.step_ended(it, "withdrawn"),
            Notice::StepFailed(it, _) => return self.step_ended(it, "failed"),
            Notice::RunEnded { phase: RunPhase::Succeeded, .. } => (&self.runs, result("succeeded")),
            Notice::RunEnded { .. } => (&self.runs, result("abandoned")),
            Notice::Remark { reason: hooks::DONE, .. } => (&self.hooks, result("done")),
            Notice::Remark { reason: hooks::FAILED, .. } => (&self.hooks, result("failed")),
            _ => return,
        };
        family.get_or_create(&labels).inc();
    }
}

/// Gauges are made anew each time, so that none outlives its upgrade.
pub fn render(counters: &Counters, gauges: &Gauges<'_>) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("talgate");
    let Counters { steps, talos_steps, step_seconds, runs, hooks, notifications } = counters.clone();
    registry.register("steps", "Steps that ended", steps);
    registry.register("talos_steps", "Talos steps that ended, by why the node was to reboot", talos_steps);
    registry.register("step_duration_seconds", "How long the steps that were done took", step_seconds);
    registry.register("runs", "Runs that ended", runs);
    registry.register("hooks", "Hooks that ended", hooks);
    registry.register("notifications", "Notifications that were sent or given up", notifications);

    let mut add = |name: &str, help: &str, series: Vec<(Labels, i64)>| {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in &series {
            family.get_or_create(labels).set(*value);
        }
        registry.register(name, help, family);
    };
    let plain = |value: Option<i64>| value.map(|value| (Labels::new(), value)).into_iter().collect();
    let time = |time: Option<Time>| plain(time.map(|time| time.timestamp()));
    add("build_info", "The controller's version", vec![(vec![("version", env!("CARGO_PKG_VERSION").to_owned())], 1)]);
    add("leader", "1 if this replica holds the Lease", plain(Some(gauges.leading.into())));
    add("observe_mode", "1 if this replica only observes", plain(Some(gauges.observing.into())));
    add("credential_expiry_timestamp_seconds", "When the Talos certificate expires", time(gauges.credential_expiry));
    add("last_decision_timestamp_seconds", "When the leader last decided", time(gauges.decided_at));
    add("silences_failing", "Silences that should be held and are not", plain(Some(gauges.failing_silences as i64)));
    let failures = gauges.failures.iter().flat_map(|it| [("step", it.steps), ("hook", it.hooks), ("stage", it.stages)]);
    let failures = failures.map(|(what, count)| (vec![("failed", what.to_owned())], count as i64));
    add("run_failures", "Steps, pre hooks and stages that stop the run until a retry", failures.collect());
    let each_rule = |value: fn(usize) -> i64| {
        gauges.warnings.iter().map(|(rule, nodes)| (vec![("rule", rule.clone())], value(*nodes))).collect()
    };
    add("rule_warning", "1 for each rule that warns in the latest plan", each_rule(|_| 1));
    add("rule_warning_nodes", "Nodes that the rule warns of", each_rule(|nodes| nodes as i64));

    let each_audit = |value: fn(&AuditedNodes) -> usize| {
        gauges.audits.iter().map(|(audit, nodes)| (vec![("audit", audit.clone())], value(nodes) as i64)).collect()
    };
    add("audit_failing_nodes", "Nodes for which the audit is false", each_audit(|nodes| nodes.failed));
    add("audit_unknown_nodes", "Nodes for which the audit cannot be evaluated", each_audit(|nodes| nodes.unknown));

    let upgrades = || gauges.subjects.iter().filter(|subject| subject.is_upgrade());
    let labels = |subject: &Subject| vec![("kind", subject.kind.to_owned()), ("upgrade", subject.name.clone())];
    let each =
        |value: fn(&Subject) -> Option<i64>| upgrades().filter_map(|it| Some((labels(it), value(it)?))).collect();
    let reason = |it: &Subject| Some(([labels(it), vec![("reason", it.status.reason()?.to_owned())]].concat(), 1));
    add("upgrade_status", "1 for the reason of the upgrade's conditions", upgrades().filter_map(reason).collect());
    add("upgrade_stalled", "1 if a person must act", each(|it| Some(it.status.is("Stalled").into())));
    add(
        "upgrade_nodes_selected",
        "Nodes that it selects",
        each(|it| Some(it.status.progress.as_ref()?.selected.into())),
    );
    add(
        "upgrade_nodes_at_target",
        "Nodes seen at their target",
        each(|it| Some(it.status.progress.as_ref()?.at_target.into())),
    );
    add(
        "upgrade_steps_left",
        "Steps in flight and to come",
        each(|it| Some(it.status.progress.as_ref()?.steps_left?.into())),
    );
    let oldest = each(|it| it.status.in_flight.iter().map(|step| step.started_at.timestamp()).min());
    add("upgrade_oldest_step_timestamp_seconds", "When its oldest step in flight started", oldest);

    let mut text = String::new();
    encode(&mut text, &registry).map(|()| text)
}
