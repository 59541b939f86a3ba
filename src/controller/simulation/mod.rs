//! Rollouts under faults: the real election, leader, planner and steps, on a virtual clock and a cluster in memory.
//!
//! All that happens follows from one seed. docs/contributing/evidence.md has the method and the commands.

mod audit;
mod faults;
mod person;
mod replica;
mod scenario;
mod shelf;
mod store;
mod tests;
mod watch;
mod wire;
mod wishes;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::audit::{Promise, Violation};
use self::scenario::Scenario;
use self::world::{Tally, World};
use crate::execute::{REMOVED, Safeguard};

/// Far longer than the longest rollout takes after its last fault.
const LONGEST: Duration = Duration::from_secs(4 * 3600);

struct Rollout {
    violation: Option<Violation>,
    tally: Tally,
    /// Empty unless it was asked for.
    trace: String,
}

fn scenario(seed: u64) -> (Scenario, Rng) {
    let mut random = Rng::with_seed(seed);
    (Scenario::new(&mut random), random)
}

fn simulate(seed: u64, without: Option<Safeguard>, traced: bool) -> Rollout {
    REMOVED.set(without);
    // The leader draws its back-off from this.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let (scenario, random) = scenario(seed);
    let world = runtime.block_on(async { World::new(scenario, random, traced) });
    let ending = catch_unwind(AssertUnwindSafe(|| runtime.block_on(play(&world))));
    let _clock = runtime.enter();
    let mut state = world.state();
    state.audit(|auditor, truth| match ending {
        Ok(true) => auditor.end(truth),
        Ok(false) => Err(Violation(Promise::Finishes, "it has not finished, and no status says what to do".into())),
        Err(_) => Err(Violation(Promise::NoPanic, "see the panic above".into())),
    });
    state.count(&format!("control planes: {}", world.scenario.control_planes));
    state.tally.insert("virtual seconds".into(), world.age().as_secs());
    Rollout {
        violation: state.violation.take(),
        tally: std::mem::take(&mut state.tally),
        trace: state.trace.take().unwrap_or_default(),
    }
}

/// Whether it finished.
async fn play(world: &World) -> bool {
    let mut tasks = JoinSet::new();
    tasks.spawn(world.clone().run_machines());
    tasks.spawn(faults::storm(world.clone()));
    for name in ('a'..).take(world.scenario.replicas) {
        tasks.spawn(replica::supervise(world.clone(), name));
    }
    tokio::select! {
        biased;
        () = world.violated.notified() => false,
        _ = tasks.join_all() => false,
        () = person::attend(world.clone()) => true,
        () = sleep(LONGEST) => false,
    }
}
