//! What the controller answers a step that is in flight.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::ports::{HOUR, Ports, held_back};
use super::*;
use crate::api::{Phase, Progress};
use crate::controller::model::basis::Basis;
use crate::controller::ports::Observer;
use crate::controller::runtime::host::{StepContext, StepHost};
use crate::controller::runtime::journal::Journal;
use crate::controller::runtime::lease::tests::term;
use crate::evaluator::Evaluator;
use crate::execute::Host;
use crate::plan::{Checkpoint, Permit};

type Edit = fn(&mut Rig);

/// w-1 of two has just had its permit. The clock stands still.
struct Step {
    ports: Ports,
    host: StepHost,
    permit: Permit,
    journal: Arc<Journal>,
    stop: CancellationToken,
}

impl Step {
    async fn new() -> Self {
        Self::evaluated_by(Evaluator::inline()).await
    }

    async fn evaluated_by(evaluator: Evaluator) -> Self {
        let mut rig = Rig::with_control_plane(2);
        let permit = rig.decide().permits.remove(0);
        let mut ports = Ports::new(rig);
        ports.tick = TimeDelta::zero();
        let (world, term, stop) = (ports.world(&evaluator), term("a").await, CancellationToken::new());
        let journal = Arc::new(Journal::new(world.store.clone(), term.clone()));
        let basis = Basis { looked_at: ports.now(), view: ports.view().await, run: ports.run() };
        let shared = StepContext::new(world, journal.clone(), term, stop.clone());
        Self { host: StepHost::new(shared, permit.grant().step.clone(), Some(basis)), ports, permit, journal, stop }
    }

    fn edit(&self, edit: impl FnOnce(&mut Rig)) {
        edit(&mut self.ports.rig.lock().unwrap());
    }

    /// The first rule that objects, and whether the cluster was read afresh.
    async fn check(&self, checkpoint: Checkpoint) -> (String, bool) {
        let check = self.host.recheck(&self.permit, checkpoint).await.unwrap();
        let rule = check.findings.first().map(|finding| finding.rule.clone()).unwrap_or_default();
        (rule, self.ports.refreshes.swap(0, Ordering::SeqCst) > 0)
    }
}

fn forbid(rig: &mut Rig) {
    rig.policy(json!({"rules": [{"name": "r", "require": "false"}]}));
}

#[tokio::test(start_paused = true)]
async fn a_new_permit_stands_for_one_check_before_the_cordon() {
    let step = Step::new().await;
    let granted_at = step.host.now();
    step.edit(|rig| rig.now += TimeDelta::milliseconds(499));
    assert_eq!(step.check(Checkpoint::BeforeInstall).await, (String::new(), true));
    assert_eq!(step.host.recheck(&step.permit, Checkpoint::BeforeCordon).await.unwrap().at, granted_at);
    assert_eq!(step.ports.refreshes.load(Ordering::SeqCst), 0);
    assert_eq!(step.check(Checkpoint::BeforeCordon).await, (String::new(), true));
}

#[tokio::test(start_paused = true)]
async fn a_permit_does_not_stand_once_it_has_aged_or_anything_has_changed() {
    let edits: [(Edit, &str); 4] = [
        (|rig| rig.now += TimeDelta::milliseconds(500), ""),
        (|rig| rig.now -= TimeDelta::milliseconds(1), ""),
        (|rig| rig.node("w-2").ready = Fact::Known(false), "builtin/room-to-drain"),
        (forbid, "p/r"),
    ];
    for (edit, rule) in edits {
        let step = Step::new().await;
        step.edit(edit);
        assert_eq!(step.check(Checkpoint::BeforeCordon).await, (rule.to_owned(), true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_goes_on_by_the_caches_and_is_called_off_only_by_a_fresh_read() {
    let step = Step::new().await;
    assert_eq!(step.check(Checkpoint::DuringDrain).await, (String::new(), false));
    step.edit(forbid);
    assert_eq!(step.check(Checkpoint::DuringDrain).await, ("p/r".to_owned(), true));
}

#[tokio::test(start_paused = true)]
async fn a_slow_check_does_not_count_if_the_documents_have_changed_meanwhile() {
    for (seconds, is_edited, counts) in [(2, true, false), (2, false, true), (1, true, true), (0, true, true)] {
        let (evaluator, mut jobs) = held_back();
        let step = Step::evaluated_by(evaluator).await;
        let (check, ()) = tokio::join!(step.host.recheck(&step.permit, Checkpoint::BeforeInstall), async {
            let job = jobs.recv().await.unwrap();
            step.edit(|rig| rig.now += TimeDelta::seconds(seconds));
            if is_edited {
                step.edit(forbid);
            }
            job();
        });
        assert_eq!(check.is_ok(), counts, "{seconds}s, edited: {is_edited}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_suspension_does_not_wait_for_a_slow_check_and_does_not_hold_a_reboot() {
    let (evaluator, _never_run) = held_back();
    let step = Step::evaluated_by(evaluator).await;
    timeout(Duration::from_secs(5), step.check(Checkpoint::BeforeInstall)).await.unwrap_err();
    step.edit(|rig| rig.apply("TalosUpgrade", "talos", json!({"talos": {"version": "v1.12.6"}, "suspend": true})));
    assert_eq!(timeout(HOUR, step.check(Checkpoint::BeforeInstall)).await.unwrap().0, "talos/suspend");
    timeout(Duration::from_secs(5), step.check(Checkpoint::BeforeReboot)).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn protected_pods_are_those_of_the_last_second_even_if_the_clock_goes_back() {
    let step = Step::new().await;
    for (count, milliseconds, seen) in [(1, 0, 1), (2, 999, 1), (2, 1, 2), (3, 1, 2), (3, -5000, 3), (4, 1, 3)] {
        let selector = json!({"matchLabels": {"job": "true"}});
        let pods = (0..count).map(|it| json!({"name": format!("jobs-{it}"), "labelSelector": selector}));
        step.edit(|rig| rig.policy(json!({"protectedPods": pods.collect::<Vec<_>>()})));
        step.edit(|rig| rig.now += TimeDelta::milliseconds(milliseconds));
        assert_eq!(step.host.protected_pods().await.unwrap().len(), seen, "{count} after {milliseconds} ms");
    }
}

#[tokio::test(start_paused = true)]
async fn the_images_of_the_rest_of_the_way_are_known_only_while_there_is_a_plan() {
    let step = Step::new().await;
    let images = step.host.plan_images(&step.permit).await.unwrap().unwrap();
    assert!(format!("{images:?}").contains("w-2"), "{images:?}");
    step.edit(forbid);
    assert!(step.host.plan_images(&step.permit).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_step_saves_hears_of_its_node_and_acts_until_the_journal_is_anothers() {
    let (step, second) = (Step::new().await, Duration::from_secs(1));
    step.host.save(&Progress { phase: Phase::Draining, ..Progress::default() }).await.unwrap();
    assert_eq!((step.ports.run().in_flight[0].progress.phase, step.host.now()), (Phase::Draining, step.ports.now()));

    timeout(second, step.host.changed()).await.unwrap_err();
    step.ports.node_changed.notify_one();
    timeout(second, step.host.changed()).await.unwrap();

    assert!(!step.host.is_stopping());
    step.stop.cancel();
    assert!(step.host.is_stopping());

    timeout(second, step.host.may_act()).await.unwrap();
    step.journal.superseded.cancel();
    timeout(second, step.host.may_act()).await.unwrap_err();
}
