//! Takes each safeguard away in turn, to show that the auditor would notice.

use crate::api::StepKind;
use crate::plan::Checkpoint;
use crate::testkit::simulation::audit::Promise;
use crate::testkit::simulation::faults::Fault;
use crate::testkit::simulation::run;
use crate::testkit::simulation::safeguard::Safeguard;
use crate::testkit::simulation::scenario::{Scenario, Size};
use crate::testkit::simulation::wishes::Kind;

/// Tries the seeds that are `apt`, with these faults alone, until the auditor finds one of these promises broken. With
/// the safeguard, it must pass that seed.
fn is_missed_where(safeguard: Safeguard, apt: fn(&Scenario) -> bool, faults: &[Fault], broken: &[Promise]) {
    let scenario = |seed| Scenario { faults: faults.to_vec(), most_faults: 16, ..Scenario::new(seed) };
    is_missed_among(safeguard, scenario, apt, broken);
}

fn is_missed_among(
    safeguard: Safeguard,
    scenario: impl Fn(u64) -> Scenario,
    apt: fn(&Scenario) -> bool,
    broken: &[Promise],
) {
    let caught = |(tried, seed)| {
        let violation = run(scenario(seed), Some(safeguard), false).violation?;
        broken.contains(&violation.0).then_some((tried + 1, seed, violation))
    };
    let found = (0..).filter(|&seed| apt(&scenario(seed))).take(300).enumerate().find_map(caught);
    let (tried, seed, violation) = found.unwrap_or_else(|| panic!("nothing goes wrong without {safeguard:?}"));
    println!("without {safeguard:?}, try {tried}, seed {seed}: {violation}");
    let with_it = run(scenario(seed), None, true);
    assert!(with_it.violation.is_none(), "{}", with_it.trace);
}

/// Three control planes, which install and reboot by separate calls.
fn is_missed(safeguard: Safeguard, faults: &[Fault], broken: &[Promise]) {
    is_missed_where(safeguard, |it| it.talos.minor >= 13 && only_talos(it) && it.control_planes == 3, faults, broken);
}

fn only_talos(scenario: &Scenario) -> bool {
    scenario.wishes.live().all(|upgrade| upgrade.kind == Kind::Talos)
}

/// Few control planes, so that the workers' turn comes while faults last.
fn has_workers(scenario: &Scenario) -> bool {
    let selected = scenario.wishes.owners("w-1", StepKind::Talos).chain(scenario.wishes.owners("w-2", StepKind::Talos));
    only_talos(scenario) && scenario.control_planes == 1 && scenario.workers >= 2 && selected.count() == 2
}

/// Long drains, and no window or rule from the start.
fn drains_slowly(scenario: &Scenario) -> bool {
    let policy = &scenario.wishes.policy;
    let always_open = policy.window.is_none() && scenario.wishes.live().all(|upgrade| upgrade.maintenance.is_none());
    has_workers(scenario) && scenario.termination >= 40 && always_open && policy.rules.is_empty()
}

#[test]
fn it_finds_a_permit_that_outlasts_the_start_of_a_freeze() {
    is_missed_where(Safeguard::LaterChecks, drains_slowly, &[Fault::NewFreeze], &[Promise::Window]);
}

#[test]
fn it_finds_a_permit_that_outlasts_a_new_rule() {
    is_missed_where(Safeguard::LaterChecks, drains_slowly, &[Fault::NewRule], &[Promise::Rule]);
}

#[test]
fn it_finds_a_permit_that_outlasts_the_death_of_another_node() {
    is_missed_where(Safeguard::LaterChecks, drains_slowly, &[Fault::DeadNode], &[Promise::Budget]);
}

#[test]
fn it_finds_a_target_that_is_decided_twice() {
    let differ = |it: &Scenario| matches!(&it.wishes.upgrades[..], [a, b] if a.kind == b.kind && a.target != b.target);
    is_missed_where(Safeguard::OneOwner, differ, &[Fault::FailingRegistry], &[Promise::Journal]);
}

#[test]
fn it_finds_a_drain_that_is_decided_twice() {
    let tight = |it: &Scenario| has_workers(it) && it.workers == 2 && it.site.tainted;
    is_missed_where(Safeguard::OneDrain, tight, &[Fault::Cordon], &[Promise::Drain]);
}

#[test]
fn it_finds_a_deleted_upgrade_that_lives_on() {
    is_missed_where(Safeguard::DeletionTimestamp, has_workers, &[Fault::SlowDeletion], &[Promise::Permit]);
}

#[test]
fn it_finds_a_failure_that_hangs_on_its_upgrade() {
    let faults = [Fault::FailingRegistry, Fault::FailingInstaller, Fault::Deletion];
    is_missed_where(Safeguard::FailureOfTheRun, has_workers, &faults, &[Promise::Finishes]);
}

#[test]
fn it_finds_a_journal_that_outranks_the_policy() {
    let soaks = |it: &Scenario| has_workers(it) && it.wishes.policy.canary.is_some_and(|canary| canary.soak == 20);
    is_missed_where(Safeguard::PresentSoak, soaks, &[Fault::NewSoak], &[Promise::Stage]);
}

#[test]
fn it_finds_a_soak_that_holds_on_after_it_was_shortened() {
    let soaks = |it: &Scenario| has_workers(it) && it.wishes.policy.canary.is_some_and(|canary| canary.soak > 3600);
    is_missed_where(Safeguard::PresentSoak, soaks, &[], &[Promise::Finishes]);
}

#[test]
fn it_finds_a_silent_prometheus_that_is_taken_for_calm() {
    fn soaks(it: &Scenario) -> bool {
        has_workers(it) && it.wishes.policy.canary.is_some_and(|it| it.gate.is_some() && (45..=300).contains(&it.soak))
    }
    is_missed_where(Safeguard::UnknownQuery, soaks, &[Fault::PrometheusOutage], &[Promise::Gate, Promise::Stage]);
}

#[test]
fn it_misses_the_swap_on_the_journal() {
    is_missed(Safeguard::JournalSwap, &[Fault::LateRequest], &[Promise::Journal, Promise::Permit, Promise::Window]);
}

#[test]
fn it_misses_fresh_facts() {
    is_missed(Safeguard::FreshFacts, &[Fault::SickEtcd], &[Promise::Quorum]);
}

#[test]
fn it_misses_the_check_after_the_drain() {
    is_missed(Safeguard::Check(Checkpoint::BeforeInstall), &[Fault::Suspension], &[Promise::Permit, Promise::Quorum]);
}

#[test]
fn it_misses_the_quorum_check_before_the_reboot() {
    is_missed(Safeguard::Check(Checkpoint::BeforeReboot), &[Fault::SickEtcd], &[Promise::Quorum]);
}

#[test]
fn it_misses_the_look_before_a_call_is_repeated() {
    is_missed(Safeguard::LookBeforeRepeat, &[Fault::LostReply], &[Promise::InstalledOnce]);
}

#[test]
fn it_misses_the_version_check_before_done() {
    is_missed(Safeguard::VersionBeforeDone, &[Fault::RollbackOnBoot], &[Promise::Ready]);
}

#[test]
fn it_misses_the_limits() {
    let is_limited = |it: &Scenario| has_workers(it) && it.wishes.policy.limit.is_some();
    is_missed_where(Safeguard::Limits, is_limited, &[Fault::Crash], &[Promise::Budget]);
}

#[test]
fn it_misses_the_protected_pods() {
    let protects = |it: &Scenario| has_workers(it) && it.wishes.policy.protects_jobs.is_some();
    is_missed_where(Safeguard::ProtectedPods, protects, &[Fault::LongJob], &[Promise::Drain]);
}

/// Staging has these faults, and production none.
fn is_missed_in_a_follower(safeguard: Safeguard, faults: &[Fault]) {
    let scenario = |seed| {
        let mut production = Scenario { faults: Vec::new(), ..Scenario::following(seed, Size::Any) };
        production.staging.iter_mut().for_each(|it| (it.faults, it.most_faults) = (faults.to_vec(), 16));
        production
    };
    is_missed_among(safeguard, scenario, drains_slowly, &[Promise::Promotion]);
}

#[test]
fn it_misses_the_wait_for_staging() {
    is_missed_in_a_follower(Safeguard::Follows, &[]);
}

#[test]
#[ignore = "the outage must begin in the seconds before a call, which takes many seeds"]
fn it_misses_the_fresh_look_at_staging() {
    is_missed_in_a_follower(Safeguard::FreshPeers, &[Fault::ApiOutage]);
}
