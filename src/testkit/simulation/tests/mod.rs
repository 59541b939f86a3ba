mod agreement;
mod safeguards;
mod sweep;

use self::sweep::Sweep;
use super::faults::Fault;
use super::scenario::Scenario;
use super::simulate;

/// What even a short sweep must meet.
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
    "outcome: Image step done",
    "outcome: Reboot step done",
    "outcome: step done under another's cordon",
    "withdrawn: freeze",
    "withdrawn: one-target",
    "outcome: step done after staging",
    "outcome: journal write refused",
    "outcome: controller went down with its node",
    "status: UpToDate",
    "status: Waiting",
    "status: Unknown",
    "status: Denied",
    "status: Failed",
    "status: Invalid",
    "status: NoCredential",
    "person: retries",
    "person: approves",
    "person: mends the policy",
    "person: turns a machine on",
];

/// A long one must meet these too, and every fault.
const RARE: &[&str] = &[
    "failure: ComponentUnhealthy",
    "failure: DrainTimedOut",
    "failure: InstallFailed",
    "failure: InstallUnconfirmed",
    "failure: NodeGone",
    "failure: PullFailed",
    "failure: QuorumAtRisk",
    "failure: RolledBack",
    "failure: TimedOut",
    "failure: UpgradeRefused",
    "outcome: drain not shared",
    "outcome: a stage halted the run",
    "outcome: step done after over an hour",
    "person: finds a failure whose upgrade is gone",
    "person: mends a component",
    "person: raises a target",
    "person: resumes",
    "person: shortens a soak",
    "person: waives a rule",
    "person: waives a stage",
    "person: waives the wait for staging",
    "status: Deleted",
    "status: Skipped",
    "status: Suspended",
    "withdrawn: a broken policy",
    "withdrawn: a budget",
    "withdrawn: a rule",
    "withdrawn: a stage",
    "withdrawn: etcd-quorum",
    "withdrawn: failed-step",
    "withdrawn: healthChecks",
    "withdrawn: jobs",
    "withdrawn: maintenance",
    "withdrawn: outage-approval",
    "withdrawn: parallelism",
    "withdrawn: room-to-drain",
    "withdrawn: same-step",
    "withdrawn: staging",
    "withdrawn: suspend",
    "withdrawn: window",
];

#[test]
fn a_share_of_the_seeds_has_no_violation() {
    let mut sweep = Sweep::of(0..20);
    for first in (20..80).chain(1000..1080).chain(2000..2080).chain(3000..3080).step_by(4) {
        if sweep.missing(COMMON).is_empty() {
            break;
        }
        sweep.add(Sweep::of(first..first + 4));
    }
    sweep.conclude(COMMON);
}

/// Few seeds have both a stage with a `require` and trouble in what it reads.
#[test]
fn stages_that_watch_have_no_violation() {
    let least = std::env::var("TALGATE_GATE_SEEDS").map_or(4, |count| count.parse().unwrap());
    let watches_first = |scenario: &Scenario| {
        let canary = scenario.wishes.policy.canary.filter(|_| scenario.workers > 0 && scenario.control_planes < 3);
        canary.is_some_and(|canary| canary.gate.is_some() && canary.soak > 0 && !canary.second)
    };
    let mut halts = 0;
    for (tried, seed) in (0..).filter(|&seed| watches_first(&Scenario::new(seed))).take(least + 50).enumerate() {
        if tried >= least && halts > 0 {
            break;
        }
        let others = [Fault::PrometheusOutage, Fault::Crash, Fault::Rollback, Fault::NewSoak];
        let faults = [&[Fault::HighErrors; 3][..], &others].concat();
        let play = |traced| {
            super::run(Scenario { faults: faults.clone(), most_faults: 16, ..Scenario::new(seed) }, None, traced)
        };
        let rollout = play(false);
        assert!(rollout.violation.is_none(), "seed {seed}\n{}", play(true).trace);
        halts += rollout.tally.get("outcome: a stage halted the run").unwrap_or(&0);
    }
    println!("{halts} halts");
    assert!(halts > 0);
}

#[test]
#[ignore = "takes minutes, even optimised"]
fn a_long_sweep_has_no_violation() {
    let bounds = std::env::var("TALGATE_SEEDS").unwrap_or("0..10000".into());
    let (first, end) = bounds.split_once("..").expect("TALGATE_SEEDS is FIRST..END");
    let faults: Vec<_> = Fault::ALL.iter().map(|fault| format!("fault: {fault:?}")).collect();
    let faults: Vec<_> = faults.iter().map(String::as_str).collect();
    let shards = std::env::var_os("TALGATE_SHARDS");
    let sweep = Sweep::in_shards(first.parse().unwrap()..end.parse().unwrap(), shards.as_ref().map(AsRef::as_ref));
    sweep.conclude(&[COMMON, RARE, &faults].concat());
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
        let scenario = Scenario::new(*seed);
        scenario.replicas > 1 && scenario.workers > 2 && scenario.faults.contains(&Fault::CutOff)
    };
    for seed in (0..).filter(crowded).take(2) {
        let elsewhere = std::thread::spawn(move || simulate(seed, None, true).trace);
        let trace = simulate(seed, None, true).trace;
        assert!(trace.contains("FAULT") && trace.contains("is done"), "{trace}");
        assert!(trace == elsewhere.join().unwrap(), "seed {seed} has two traces");
    }
}
