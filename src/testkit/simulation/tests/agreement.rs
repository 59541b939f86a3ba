//! What the plan shows is what runs.

use crate::plan::{self, Options, Plan, Verdict};
use crate::testkit::simulation::audit::Change;
use crate::testkit::simulation::run;
use crate::testkit::simulation::scenario::Scenario;
use crate::testkit::simulation::watch::Caches;
use crate::testkit::simulation::wishes::{Otherwise, Test};
use crate::testkit::simulation::world::World;

/// The seed's cluster and documents, with nothing that would make a person or a fault change them.
fn calm(seed: u64) -> Scenario {
    let mut scenario = Scenario::new(seed);
    (scenario.most_faults, scenario.replicas) = (0, 1);
    for upgrade in &mut scenario.wishes.upgrades {
        // Whether a step falls before or after a later time depends on how long the others really take.
        upgrade.goals.reboot_after = upgrade.goals.reboot_after.map(|after| after.min(scenario.start));
        upgrade.force = true;
        upgrade.approve();
    }
    let always_open = scenario.wishes.live().all(|upgrade| upgrade.maintenance.is_none());
    let policy = &mut scenario.wishes.policy;
    // These may come to refuse the second step under a cordon, which then drains again.
    policy.drain_once &= always_open && policy.freeze.is_none() && policy.rules.is_empty();
    let needs_a_person = |test: &Test| matches!(test, Test::NotOn(_) | Test::NotTo(_));
    policy.rules.retain(|rule| rule.otherwise == Otherwise::Warn || !needs_a_person(&rule.requires));
    policy.canary.iter_mut().for_each(|canary| canary.soak = canary.soak.min(300));
    scenario.wishes.tidy();
    scenario
}

/// As `talgate plan` makes it from a snapshot.
fn dry_run(scenario: Scenario) -> Plan {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _clock = runtime.enter();
    let world = World::new(scenario, false);
    let state = world.state();
    let options = Options { now: state.now(), strict: false, trace: None, max_facts_age: None };
    plan::plan(state.shelf.documents.program.as_ref().unwrap(), &Caches::snapshot(&state), &options)
}

#[derive(Debug, Default)]
struct Compared {
    rollouts: usize,
    /// Those in which the plan has one step at a time, so that the whole order must be the same.
    serial: usize,
    drained: usize,
    undrained: usize,
}

fn compare(seeds: std::ops::Range<u64>) -> Compared {
    let mut compared = Compared::default();
    for seed in seeds {
        let plan = dry_run(calm(seed));
        if !matches!(plan.verdict, Verdict::Allowed | Verdict::Waiting)
            || plan.waves.iter().any(|it| it.start.is_none())
        {
            continue;
        }
        // Each with its pass and its stage.
        let mut planned = Vec::new();
        for (wave, step) in plan.waves.iter().flat_map(|wave| wave.steps.iter().map(move |step| (wave, step))) {
            let (kind, node, to, image) = (step.kind, step.node.clone(), step.to.clone(), step.image.clone());
            let stage = calm(seed).wishes.policy.stage_of(&node);
            planned.push(((wave.pass, stage), Change { kind, node, to, image, drained: step.drains }));
        }
        let rollout = run(calm(seed), None, true);
        let context = format!("seed {seed}\n{}\nplanned: {planned:#?}", rollout.trace);
        assert!(rollout.violation.is_none(), "{context}");

        let place = |change| planned.iter().position(|(_, it)| it == change);
        let places: Vec<_> =
            rollout.changes.iter().map(|it| place(it).unwrap_or_else(|| panic!("{context}\n{it:?}"))).collect();
        let mut sorted = places.clone();
        sorted.sort();
        assert!(sorted.into_iter().eq(0..planned.len()), "{context}\nran: {places:?}");
        assert!(places.is_sorted_by_key(|&place| planned[place].0), "{context}\nran: {places:?}");
        // Steps take other times than their estimates. So one that is held for a time may be passed, or may not.
        let wishes = calm(seed).wishes;
        let timeless = wishes.live().all(|upgrade| upgrade.maintenance.is_none())
            && wishes.policy.rules.iter().all(|rule| !matches!(rule.requires, Test::NotBetween(..)))
            && wishes.policy.waivers.is_empty()
            && !(wishes.policy.drain_once && wishes.policy.window.is_some())
            && wishes.policy.limit.is_none()
            && wishes.policy.budget.is_none_or(|budget| budget.cooldown == 0);
        if timeless && plan.waves.iter().all(|wave| wave.steps.len() == 1) {
            assert!(places.is_sorted(), "{context}\nran: {places:?}");
            compared.serial += 1;
        }
        compared.rollouts += 1;
        compared.drained += rollout.changes.iter().filter(|it| it.drained).count();
        compared.undrained += rollout.changes.iter().filter(|it| it.image.is_some() && !it.drained).count();
    }
    println!("{compared:?}");
    assert!(compared.rollouts > compared.serial && compared.serial > 0 && compared.drained * compared.undrained > 0);
    compared
}

#[test]
fn plan_and_run_agree_on_node_order_image_and_drain() {
    assert!(compare(0..10).rollouts >= 5);
}

#[test]
#[ignore = "takes a minute, even optimised"]
fn plan_and_run_agree_on_a_thousand_seeds() {
    assert!(compare(0..1000).rollouts >= 500);
}
