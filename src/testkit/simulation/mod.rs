//! Rollouts under faults: the real election, leader, planner and steps, on a virtual clock and a cluster in memory.
//!
//! All that happens follows from one seed. docs/contributing/evidence.md has the method and the commands.

mod audit;
mod edits;
mod executor;
mod faults;
mod peer;
mod person;
mod relapses;
mod replica;
mod safeguard;
mod scenario;
mod shelf;
mod site;
mod steering;
mod store;
mod tests;
mod watch;
mod wire;
mod wishes;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::task::JoinSet;

use self::audit::{Change, Promise, Violation};
use self::safeguard::{REMOVED, Safeguard};
use self::scenario::{Scenario, Size};
use self::world::{Tally, World};

/// As in the binary. A sweep spends a quarter of its time in glibc's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

struct Rollout {
    violation: Option<Violation>,
    tally: Tally,
    /// What was installed and patched, in order.
    changes: Vec<Change>,
    /// Empty unless it was asked for.
    trace: String,
}

/// Most faults need no more than a node or two, and such a seed takes a fraction of the time.
fn simulate(seed: u64, without: Option<Safeguard>, traced: bool) -> Rollout {
    let scenario = match seed % 1000 {
        9 => Scenario::following(seed, Size::Any),
        0..10 => Scenario::new(seed),
        10..15 => Scenario::following(seed, Size::Small),
        15..50 => Scenario::draw(seed, 0, Size::Small),
        50..80 => steering::scenario(seed),
        80..200 => Scenario::draw(seed, 0, Size::Tiny),
        _ => Scenario::draw(seed, 0, Size::OneStep),
    };
    run(scenario, without, traced)
}

fn run(scenario: Scenario, without: Option<Safeguard>, traced: bool) -> Rollout {
    REMOVED.set(without);
    // The leader draws its back-off from this.
    fastrand::seed(scenario.random.get_seed());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let world = runtime.block_on(async { World::new(scenario, traced) });
    let ending = catch_unwind(AssertUnwindSafe(|| runtime.block_on(play(&world))));
    let _clock = runtime.enter();
    let mut state = world.state();
    if let Some(mut staging) = world.staging.as_ref().map(World::state) {
        let of_staging =
            staging.violation.take().map(|Violation(promise, why)| Violation(promise, format!("in staging, {why}")));
        state.violation = state.violation.take().or(of_staging);
        state
            .trace
            .iter_mut()
            .zip(&staging.trace)
            .for_each(|(own, other)| *own = format!("STAGING\n{other}PRODUCTION\n{own}"));
    }
    state.audit(|auditor, truth| match ending {
        Ok(true) => auditor.end(truth),
        Ok(false) => {
            Err(Violation(Promise::Finishes, "it has not finished, though all that the statuses say is done".into()))
        }
        Err(_) => Err(Violation(Promise::NoPanic, "see the panic above".into())),
    });
    state.count(&format!("control planes: {}", world.scenario.control_planes));
    state.tally.insert("virtual seconds".into(), world.age().as_secs());
    Rollout {
        violation: state.violation.take(),
        tally: std::mem::take(&mut state.tally),
        changes: std::mem::take(&mut state.auditor.changes),
        trace: state.trace.take().unwrap_or_default(),
    }
}

/// Whether it finished.
async fn play(world: &World) -> bool {
    let mut tasks = JoinSet::new();
    for world in [world].into_iter().chain(&world.staging) {
        tasks.spawn(world.clone().run_machines());
        tasks.spawn(faults::storm(world.clone()));
        for name in ('a'..).take(world.scenario.replicas) {
            tasks.spawn(replica::supervise(world.clone(), name));
        }
    }
    // It ends only if staging goes wrong.
    let staging = async {
        let Some(staging) = &world.staging else { return std::future::pending().await };
        let attended = async {
            if person::attend(staging.clone()).await {
                world.state().awaits_staging = false;
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            () = staging.violated.notified() => {}
            () = attended => {}
        }
    };
    tokio::select! {
        biased;
        () = world.violated.notified() => false,
        () = staging => false,
        _ = tasks.join_all() => false,
        finished = person::attend(world.clone()) => finished,
    }
}
