use std::ops::Range;
use std::sync::Mutex;

use super::audit::Promise;
use super::faults::Fault;
use super::world::Tally;
use super::{scenario, simulate};
use crate::execute::Safeguard;
use crate::plan::Checkpoint;

/// What even a short sweep must meet, beside every fault.
const COMMON: &[&str] = &[
    "control planes: 1",
    "control planes: 2",
    "control planes: 3",
    "control planes: 5",
    "call: install",
    "call: upgrade",
    "call: reboot",
    "call: patch",
    "call: apply",
    "call: evict",
    "call: forfeit",
    "outcome: Talos step done",
    "outcome: ControlPlane step done",
    "outcome: Kubelet step done",
    "outcome: step withdrawn",
    "outcome: journal write refused",
    "outcome: controller went down with its node",
    "status: UpToDate",
    "status: Waiting",
    "status: Unknown",
    "status: Denied",
    "status: Failed",
    "status: Suspended",
    "status: Invalid",
    "status: NoCredential",
    "failure: RolledBack",
    "failure: InstallUnconfirmed",
    "person: retries",
    "person: approves",
    "person: resumes",
    "person: raises a target",
    "person: mends the policy",
    "person: turns a machine on",
];

const RARE: &[&str] = &[
    "failure: ComponentUnhealthy",
    "failure: DrainTimedOut",
    "failure: InstallFailed",
    "failure: NodeGone",
    "failure: PullFailed",
    "failure: QuorumAtRisk",
    "failure: TimedOut",
    "failure: UpgradeRefused",
    "person: mends a component",
];

fn replay(seed: u64) -> String {
    format!("TALGATE_SEED={seed} cargo test --lib simulation::tests::one_seed -- --ignored --nocapture")
}

/// Runs `seeds`, and then as many of `spare` as it takes for every fault and all that is `expected` to have happened.
/// Fails with the trace of the first seed that has a violation.
fn sweep(seeds: Range<u64>, spare: u64, expected: &[&str]) {
    let faults = Fault::ALL.iter().map(|fault| format!("fault: {fault:?}"));
    let expected: Vec<_> = faults.chain(expected.iter().map(|what| what.to_string())).collect();
    let missing = |tally: &Tally| expected.iter().filter(|what| !tally.contains_key(*what)).collect::<Vec<_>>();
    let (queue, results) = (Mutex::new(seeds.start..seeds.end + spare), Mutex::new((Tally::new(), Vec::new())));
    let is_needed = |seed: &u64| seeds.contains(seed) || !missing(&results.lock().unwrap().0).is_empty();
    let work = || {
        while let Some(seed) = { queue.lock().unwrap().next() }.filter(is_needed) {
            let rollout = simulate(seed, None, false);
            let (tally, violations) = &mut *results.lock().unwrap();
            rollout.tally.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
            violations.extend(rollout.violation.map(|violation| (seed, violation)));
        }
    };
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));

    let (tally, mut violations) = results.into_inner().unwrap();
    tally.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
    violations.sort_by_key(|(seed, _)| *seed);
    if let Some(&(first, _)) = violations.first() {
        println!("{}", simulate(first, None, true).trace);
        violations.iter().for_each(|(seed, violation)| println!("seed {seed}: {violation}"));
        panic!(
            "{} seeds have a violation. The first one's trace is above. To replay it:\n{}",
            violations.len(),
            replay(first)
        );
    }
    assert!(missing(&tally).is_empty(), "these never happened: {:?}", missing(&tally));
}

#[test]
fn a_share_of_the_seeds_has_no_violation() {
    sweep(0..40, 400, COMMON);
}

#[test]
#[ignore = "takes minutes, even optimised"]
fn ten_thousand_seeds_have_no_violation() {
    let bounds = std::env::var("TALGATE_SEEDS").unwrap_or("0..10000".into());
    let (first, end) = bounds.split_once("..").expect("TALGATE_SEEDS is FIRST..END");
    sweep(first.parse().unwrap()..end.parse().unwrap(), 0, &[COMMON, RARE].concat());
}

#[test]
#[ignore = "prints the trace of $TALGATE_SEED"]
fn one_seed() {
    let rollout = simulate(std::env::var("TALGATE_SEED").expect("set TALGATE_SEED").parse().unwrap(), None, true);
    println!("{}", rollout.trace);
    assert!(rollout.violation.is_none());
}

#[test]
fn a_seed_gives_the_same_trace_every_time() {
    let crowded = |seed: &u64| {
        let scenario = scenario(*seed).0;
        scenario.replicas > 1 && scenario.workers > 2 && scenario.faults.contains(&Fault::CutOff)
    };
    for seed in (0..).filter(crowded).take(3) {
        let elsewhere = std::thread::spawn(move || simulate(seed, None, true).trace);
        let trace = simulate(seed, None, true).trace;
        assert!(trace.contains("FAULT") && trace.contains("is done"), "{trace}");
        assert!(trace == elsewhere.join().unwrap(), "seed {seed} has two traces");
    }
}

/// Tries the seeds that have these faults, until the auditor objects to one that it passes with the safeguard.
fn is_missed(safeguard: Safeguard, faults: &[Fault], broken: &[Promise]) {
    let apt = |seed: &u64| {
        let scenario = scenario(*seed).0;
        let few = scenario.faults.len() <= faults.len() + 2;
        let reboots_apart = scenario.talos.minor >= 13 && scenario.wishes.upgrades[1].is_none();
        few && reboots_apart
            && scenario.control_planes >= 3
            && faults.iter().all(|fault| scenario.faults.contains(fault))
    };
    let caught = |(tried, seed)| Some((tried + 1, seed, simulate(seed, Some(safeguard), false).violation?));
    let found = (0..).filter(apt).take(300).enumerate().find_map(caught);
    let (tried, seed, violation) = found.unwrap_or_else(|| panic!("nothing goes wrong without {safeguard:?}"));
    println!("without {safeguard:?}, try {tried}, seed {seed}: {violation}");
    assert!(broken.contains(&violation.0));
    assert!(simulate(seed, None, false).violation.is_none(), "{}", replay(seed));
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
