//! Three control planes and two workers, a journal, and a process that can be made to die.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use chrono::TimeDelta;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::api::time::Time;
use crate::api::{
    Failure, FailureReason, OpenPass, Position, Procedure, Progress, RunFacts, Span, StepInFlight, StepKind, Version,
};
use crate::execute::{Component, Host, NodeState, Outcome, Pod, Ports, PulledPass, run};
use crate::plan::{Checkpoint, Effect, Finding, Grant, Permit};
use crate::talos::Error;

pub const SECRET: &str = "s3cr3t-token";
pub const STATIC_PODS: [Component; 3] = [Component::ApiServer, Component::ControllerManager, Component::Scheduler];

pub fn v(text: &str) -> Version {
    text.parse().unwrap()
}

pub struct Node {
    pub state: NodeState,
    pub pods: Vec<Pod>,
    pub talos: Version,
    /// What the next boot starts.
    pub slot: Version,
    pub boot: u32,
    /// `down`: it does not answer.
    pub stage: &'static str,
    pub installing: bool,
    pub config: String,
    pub staged: Option<String>,
    /// The version of each static pod, and whether it is ready.
    pub running: BTreeMap<Component, (Version, bool)>,
}

#[derive(Default)]
pub struct State {
    pub nodes: BTreeMap<String, Node>,
    pub objects: Vec<Value>,
    pub journal: Vec<Progress>,
    /// Every change that took effect, as `verb node`.
    pub log: Vec<String>,
    /// The process dies at this event. Each save and changing call is two: just before it, and just after.
    pub crash_at: Option<usize>,
    pub events: usize,
    pub api_away: bool,
    /// The API server goes away with the call of this name.
    pub away_after: Option<&'static str>,
    pub no_lease: bool,
    /// The checkpoint that refuses.
    pub refusing: Option<Checkpoint>,
    /// The next call of this name gives this error; and whether it takes effect first.
    pub faults: Vec<(&'static str, Error, bool)>,
    pub protected: Option<&'static str>,
    pub pods_come_back: bool,
    pub volumes: Vec<String>,
    pub rolls_back: bool,
    pub never_returns: bool,
    pub drops_requests: u32,
    pub crashing: Option<Component>,
    pub no_proxy: bool,
}

#[derive(Clone)]
pub struct World(pub Arc<Shared>);

pub struct Shared {
    state: Mutex<State>,
    died: Notify,
    pub changed: Notify,
    pub started: Instant,
    pub pulled_pass: PulledPass,
}

impl World {
    pub fn new(talos: &str) -> Self {
        let node = |name: &str| {
            let state = NodeState {
                name: name.into(),
                address: Some(name.into()),
                control_plane: name.starts_with("cp"),
                reserved: name.starts_with("cp"),
                ready: true,
                boot_id: "0".into(),
                kubelet: Some(v("1.33.0")),
                ..NodeState::default()
            };
            let pod = |name: &str, stays| Pod {
                namespace: "apps".into(),
                name: name.into(),
                uid: name.into(),
                owner: Some(name.into()),
                stays,
                ..Pod::default()
            };
            let config = format!(
                "version: v1alpha1\nmachine:\n  token: {SECRET}\n  kubelet:\n    image: m/kubelet:v1.33.0\ncluster: {{}}\n"
            );
            Node {
                pods: vec![pod("agent", true), pod("db", false), pod("web", false)],
                talos: v(talos),
                slot: v(talos),
                boot: 0,
                stage: "running",
                installing: false,
                config,
                staged: None,
                running: STATIC_PODS
                    .iter()
                    .filter(|_| state.control_plane)
                    .map(|&it| (it, (v("1.33.0"), true)))
                    .collect(),
                state,
            }
        };
        let nodes = ["cp-1", "cp-2", "cp-3", "w-1", "w-2"].map(|name| (name.to_owned(), node(name))).into();
        Self(Arc::new(Shared {
            state: Mutex::new(State { nodes, ..State::default() }),
            died: Notify::new(),
            changed: Notify::new(),
            started: Instant::now(),
            pulled_pass: PulledPass::default(),
        }))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }

    pub fn node<T>(&self, name: &str, visit: impl FnOnce(&mut Node) -> T) -> T {
        visit(self.state().nodes.get_mut(name).unwrap())
    }

    pub fn later(&self, seconds: u64, change: impl FnOnce(&World) + Send + 'static) {
        let world = self.clone();
        tokio::spawn(async move {
            sleep(Duration::from_secs(seconds)).await;
            change(&world);
        });
    }

    pub async fn may_die(&self) {
        let dies = {
            let mut state = self.state();
            state.events += 1;
            state.crash_at == Some(state.events)
        };
        if dies {
            self.0.died.notify_one();
            std::future::pending().await
        }
    }

    pub fn note(&self, verb: &str, node: &str) {
        let mut state = self.state();
        assert!(!state.no_lease, "{verb} {node} without the Lease");
        state.log.push(format!("{verb} {node}"));
    }

    pub fn log(&self) -> String {
        self.state().log.join(", ")
    }

    pub fn count(&self, prefix: &str) -> usize {
        self.state().log.iter().filter(|entry| entry.starts_with(prefix)).count()
    }

    pub fn progress(&self) -> Progress {
        self.state().journal.last().cloned().unwrap_or_default()
    }

    pub fn is_marked(&self, name: &str) -> bool {
        self.node(name, |node| node.state.labelled || node.state.our_cordon || node.state.cordoned)
    }

    /// Runs the step from the journal, and again a few seconds after each death.
    pub async fn run(&self, step: &Job) -> Outcome {
        let flights = RunFacts { in_flight: vec![step.grant.step.clone()], ..RunFacts::default() };
        let permit = Permit::resume(&flights, step.grant.clone()).unwrap();
        let world = Arc::new(self.clone());
        let ports = Ports { host: world.clone(), kubernetes: world.clone(), talos: world };
        loop {
            tokio::select! {
                outcome = run(&permit, &step.procedure, self.progress(), &ports) => return outcome,
                () = self.0.died.notified() => sleep(step.restart).await,
                () = sleep(Duration::from_secs(6 * 3600)) => panic!("stuck at {:?}", self.progress()),
            }
        }
    }

    pub async fn finishes(&self, step: &Job) {
        let outcome = self.run(step).await;
        assert!(matches!(outcome, Outcome::Done), "{outcome:?} after {}", self.log());
        assert!(!self.node(&step.grant.step.node, |node| node.state.labelled || node.state.our_cordon));
    }

    pub async fn fails(&self, step: &Job) -> Failure {
        let Outcome::Failed(failure) = self.run(step).await else { panic!("no failure after {}", self.log()) };
        assert_eq!(self.progress().failure.as_ref(), Some(&failure));
        failure
    }

    pub fn retry(&self) {
        let progress = self.progress().retried(false).expect("the step goes on");
        self.state().journal.push(progress);
    }
}

#[tonic::async_trait]
impl Host for World {
    async fn save(&self, progress: &Progress) -> Result<(), String> {
        self.may_die().await;
        if self.state().api_away {
            return Err("connection refused".into());
        }
        assert!(!format!("{progress:?}").contains(SECRET));
        self.state().journal.push(progress.clone());
        self.may_die().await;
        Ok(())
    }

    async fn recheck(&self, _: &Permit, checkpoint: Checkpoint) -> Result<Vec<Finding>, String> {
        let finding = |_| Finding {
            rule: "builtin/etcd-quorum".into(),
            effect: Effect::Wait,
            nodes: Vec::new(),
            message: "etcd is unhealthy on cp-2.".into(),
            source: Position { file: String::new(), line: 1, column: 1 },
            until: None,
            seen: None,
        };
        Ok(self.state().refusing.filter(|refusing| *refusing == checkpoint).map(finding).into_iter().collect())
    }

    async fn may_act(&self) {
        while self.state().no_lease {
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn now(&self) -> Time {
        Time::UNIX_EPOCH + self.0.started.elapsed()
    }

    async fn changed(&self) {
        self.0.changed.notified().await;
    }
}

pub struct Job {
    pub grant: Grant,
    pub procedure: Procedure,
    /// How long the process stays dead.
    pub restart: Duration,
}

pub fn job(kind: StepKind, node: &str, from: &str, to: &str) -> Job {
    let step = StepInFlight {
        node: node.into(),
        kind,
        from: v(from),
        to: v(to),
        followers_only: false,
        upgrade: "upgrade".into(),
        stage: None,
        started_at: Time::UNIX_EPOCH,
    };
    let grant = Grant {
        step,
        target: v(to),
        image: (kind == StepKind::Talos).then(|| format!("installer:{to}")),
        drains: kind != StepKind::ControlPlane,
        moves_followers: false,
        approved: false,
        waivers: Vec::new(),
        pass: OpenPass { kind, to: v(to), from: None, later_minor_only: false, inputs: String::new() },
        pass_images: [].into(),
        soak: None,
        cooldowns: Vec::new(),
    };
    let procedure = Procedure {
        pre_pull: true,
        image_repository: None,
        force: false,
        drain: true,
        disable_eviction: false,
        wait_for_volume_detach: false,
        reboot_mode: Default::default(),
        stage: false,
        timeout: Span(TimeDelta::minutes(30)),
        drain_timeout: Span(TimeDelta::minutes(10)),
        hooks: Default::default(),
        silences: Vec::new(),
    };
    Job { grant, procedure, restart: Duration::from_secs(3) }
}

/// Runs the step once for each moment at which the process can die, with a quick restart and with a slow one.
pub async fn die_at_every_event(setup: impl Fn() -> (World, Job), check: impl Fn(&World)) {
    let (world, step) = setup();
    world.finishes(&step).await;
    let events = world.state().events;
    assert!(events > 10);
    for (crash_at, restart) in (1..=events).flat_map(|event| [(event, 0), (event, 600)]) {
        println!("dying at event {crash_at} for {restart}s");
        let (world, step) = setup();
        world.state().crash_at = Some(crash_at);
        let step = Job { restart: Duration::from_secs(restart), ..step };
        match world.run(&step).await {
            Outcome::Done => {}
            // It died just before the call, which only a person may repeat.
            Outcome::Failed(failure) if failure.reason == FailureReason::InstallUnconfirmed => {
                world.state().journal.clear();
                world.finishes(&step).await;
            }
            other => panic!("{other:?} after {}", world.log()),
        }
        check(&world);
    }
}
