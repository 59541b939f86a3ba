//! Three control planes and two workers, a journal, and a process that can be made to die.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use chrono::TimeDelta;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use crate::api::time::Time;
use crate::api::{
    Failure, FailureReason, Goal, OpenPass, Position, Procedure, Progress, RunFacts, Span, StepInFlight, StepKind,
};
use crate::execute::{Check, Host, HostError, KubeError, Outcome, Ports, PulledPass, run};
use crate::plan::{Checkpoint, Effect, Finding, Grant, Permit, PlanImages};
use crate::policy::ProtectedPods;
use crate::talos::Error;
use crate::testkit::memory::{Call, Cluster, Event, Node, Pace, SECRET, Wire, v};

/// The Node stays Ready throughout a reboot, as it does when that is quick.
const PACE: Pace = Pace { pull: 0, install: 40, shutdown: 5, down: 30, boot: 20, report: 60, lapse: 3600, restart: 1 };

#[derive(Default)]
pub struct State {
    pub cluster: Cluster,
    pub journal: Vec<Progress>,
    /// Every change that took effect, as `verb node`.
    pub log: Vec<String>,
    /// The process dies at this event. Each save and changing call is two: just before it, and just after.
    pub crash_at: Option<usize>,
    pub events: usize,
    pub api_away: bool,
    pub kubernetes_reads: usize,
    /// The API server goes away with the call of this name.
    pub away_after: Option<&'static str>,
    pub no_lease: bool,
    /// Another leader has written the journal.
    pub superseded: bool,
    pub stopping: bool,
    /// The checkpoint that refuses.
    pub refusing: Option<Checkpoint>,
    /// The rule that it names, if not `builtin/etcd-quorum`.
    pub refusing_rule: Option<&'static str>,
    /// This check takes 20 seconds, once.
    pub slow_check: Option<Checkpoint>,
    /// The reply to this check waits for a minute, in which the checkpoint comes to refuse.
    pub paused_in: Option<Checkpoint>,
    /// What the controller answers a permit that has none.
    pub plan_images: Option<PlanImages>,
    pub protected_pods: Vec<ProtectedPods>,
    /// The next call of this name gives this error; and whether it takes effect first.
    pub faults: Vec<(&'static str, Error, bool)>,
}

#[derive(Clone)]
pub struct World(pub Arc<Shared>);

pub struct Shared {
    state: Mutex<State>,
    died: Notify,
    changed: Notify,
    rescheduled: Notify,
    pub started: Instant,
    pulled_pass: PulledPass,
}

impl World {
    pub fn new(talos: &str) -> Self {
        let names = ["cp-1", "cp-2", "cp-3", "w-1", "w-2"].map(String::from);
        let state =
            Mutex::new(State { cluster: Cluster::new(&names, &v(talos), &v("1.33.0"), PACE), ..State::default() });
        let (died, changed, rescheduled, pulled_pass) = Default::default();
        let world = Self(Arc::new(Shared { state, died, changed, rescheduled, started: Instant::now(), pulled_pass }));
        tokio::spawn(world.clone().run_machines());
        world
    }

    async fn run_machines(self) {
        loop {
            let due = self.state().cluster.next_due();
            tokio::select! {
                () = self.0.rescheduled.notified() => continue,
                () = sleep_until(due.unwrap_or(self.0.started)), if due.is_some() => {}
            }
            let state = &mut *self.state();
            if let Some((node, Event::Reported)) = state.cluster.advance() {
                state.log.push(format!("ready {node}"));
                self.0.changed.notify_one();
            }
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap()
    }

    pub fn node<T>(&self, name: &str, visit: impl FnOnce(&mut Node) -> T) -> T {
        visit(self.state().cluster.nodes.get_mut(name).unwrap())
    }

    pub fn later(&self, seconds: u64, change: impl FnOnce(&World) + Send + 'static) {
        let world = self.clone();
        tokio::spawn(async move {
            sleep(Duration::from_secs(seconds)).await;
            change(&world);
        });
    }

    async fn may_die(&self) {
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

    fn serve<T>(&self, serve: impl FnOnce(&mut Cluster) -> T) -> T {
        let state = &mut *self.state();
        let reply = serve(&mut state.cluster);
        for deed in state.cluster.deeds.drain(..) {
            assert!(!state.no_lease, "{deed:?} without the Lease");
            state.log.push(format!("{} {}", deed.verb.name(), deed.subject));
            self.0.rescheduled.notify_one();
        }
        reply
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

    pub fn ports(&self) -> Ports {
        let world = Arc::new(self.clone());
        Ports { host: world.clone(), kubernetes: world.clone(), talos: world }
    }

    /// Runs the step from the journal, and again a few seconds after each death.
    pub async fn run(&self, step: &Job) -> Outcome {
        let (permit, ports) = (step.permit(), self.ports());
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

    pub fn plan_anew(&self, mut step: Job) -> Job {
        self.state().journal.clear();
        step.grant.step.started_at = self.now();
        step
    }

    pub fn retry(&self) {
        let progress = self.progress().retried(false).expect("the step goes on");
        self.state().journal.push(progress);
    }
}

impl Wire for World {
    async fn talos<T: Send + 'static>(
        &self,
        call: Call,
        node: &str,
        serve: impl FnOnce(&mut Cluster) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        if call != Call::Read {
            self.may_die().await;
        }
        let Call::Change(verb) = call else { return self.serve(serve) };
        let names = [verb.name(), format!("{} {node}", verb.name())];
        let is_called = |name: &str| names.iter().any(|it| it == name);
        let fault = self.state().faults.extract_if(.., |(name, ..)| is_called(name)).next();
        let reply = match fault {
            Some((_, error, false)) => Err(error),
            Some((_, error, true)) => self.serve(serve).and(Err(error)),
            None => self.serve(serve),
        };
        if self.state().away_after.is_some_and(is_called) {
            self.state().api_away = true;
        }
        self.may_die().await;
        reply
    }

    async fn kubernetes<T: Send + 'static>(
        &self,
        call: Call,
        serve: impl FnOnce(&mut Cluster) -> Result<T, KubeError> + Send + 'static,
    ) -> Result<T, KubeError> {
        if call != Call::Read {
            self.may_die().await;
        }
        self.state().kubernetes_reads += usize::from(call == Call::Read);
        if self.state().api_away {
            return Err(KubeError::Away("connection refused".into()));
        }
        let reply = self.serve(serve);
        if call != Call::Read {
            self.may_die().await;
        }
        reply
    }

    fn pace(&self) -> Pace {
        PACE
    }

    fn pulled_pass(&self) -> &PulledPass {
        &self.0.pulled_pass
    }
}

#[tonic::async_trait]
impl Host for World {
    async fn save(&self, progress: &Progress) -> Result<(), HostError> {
        self.may_die().await;
        if self.state().api_away {
            return Err(HostError::Journal("connection refused".into()));
        }
        assert!(!format!("{progress:?}").contains(SECRET));
        self.state().journal.push(progress.clone());
        self.may_die().await;
        Ok(())
    }

    async fn confirm_journal(&self, progress: &Progress) -> Result<(), HostError> {
        if self.state().superseded {
            return Err(HostError::Journal("someone else has written the journal".into()));
        }
        if self.progress() == *progress { Ok(()) } else { self.save(progress).await }
    }

    async fn recheck(&self, _: &Permit, checkpoint: Checkpoint) -> Result<Check, HostError> {
        let at = self.now();
        if self.state().slow_check.take_if(|slow| *slow == checkpoint).is_some() {
            sleep(Duration::from_secs(20)).await;
        }
        let rule = self.state().refusing_rule.unwrap_or("builtin/etcd-quorum");
        let finding = |_| Finding {
            rule: rule.into(),
            effect: Effect::Wait,
            nodes: Vec::new(),
            message: "etcd is unhealthy on cp-2.".into(),
            source: Position::new("", 1, 1),
            until: None,
            seen: None,
            unevaluated: false,
        };
        let findings = self.state().refusing.filter(|it| *it == checkpoint).map(finding).into_iter().collect();
        if self.state().paused_in.take_if(|paused_in| *paused_in == checkpoint).is_some() {
            self.state().refusing = Some(checkpoint);
            sleep(Duration::from_secs(60)).await;
        }
        Ok(Check { findings, at })
    }

    async fn plan_images(&self, _: &Permit) -> Result<Option<PlanImages>, HostError> {
        Ok(self.state().plan_images.clone())
    }

    async fn protected_pods(&self) -> Result<Vec<ProtectedPods>, HostError> {
        Ok(self.state().protected_pods.clone())
    }

    async fn may_act(&self) {
        while self.state().no_lease {
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn is_stopping(&self) -> bool {
        self.state().stopping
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

impl Job {
    pub fn permit(&self) -> Permit {
        let flights = RunFacts { in_flight: vec![self.grant.step.clone()], ..RunFacts::default() };
        Permit::resume(&flights, self.grant.clone()).unwrap()
    }
}

pub fn job(kind: StepKind, node: &str, from: &str, to: &str) -> Job {
    let step = StepInFlight {
        node: node.into(),
        kind,
        goal: Goal::Version,
        schematic: None,
        then: None,
        already_drained: false,
        from: v(from),
        to: v(to),
        followers_only: false,
        api_server: None,
        upgrade: "upgrade".into(),
        stage: None,
        started_at: Time::UNIX_EPOCH,
    };
    let grant = Grant {
        step,
        target: v(to),
        image: (kind == StepKind::Talos).then(|| format!("installer:{to}")),
        passes_kernel_args: false,
        records_image: false,
        drains: kind != StepKind::ControlPlane,
        moves_followers: false,
        approved: false,
        approval: String::new(),
        waivers: Vec::new(),
        pass: OpenPass { kind, to: v(to), from: None, later_minor_only: false, inputs: String::new() },
        pass_images: [].into(),
        plan_images: Some([].into()),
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
        volume_detach_timeout: None,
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
                world.finishes(&world.plan_anew(step)).await;
            }
            other => panic!("{other:?} after {}", world.log()),
        }
        check(&world);
    }
}
