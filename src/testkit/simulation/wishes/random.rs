//! Draws documents and their parts.

use chrono::{SubsecRound, TimeDelta};
use fastrand::Rng;

use super::{
    Budget, Canary, Kind, Life, Limit, Match, NO_DOWNGRADE, Nodes, Otherwise, Policy, Rule, Test, Upgrade, Waiver,
    Wishes,
};
use crate::api::time::Time;
use crate::api::{StageOtherwise, Version};
use crate::testkit::memory::v;

/// Where clusters start and what they are asked for, oldest first: of Talos, then of Kubernetes.
pub const RELEASES: [&[&str]; 2] = [
    &["1.11.6", "1.12.6", "1.12.11", "1.13.2", "1.13.9", "1.14.1", "1.14.2"],
    &["1.32.13", "1.33.7", "1.33.13", "1.34.10", "1.35.7", "1.36.3"],
];

pub fn one_in(random: &mut Rng, so_many: u8) -> bool {
    random.u8(..so_many) == 0
}

pub fn pick<T, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    random.choice(choices).unwrap()
}

/// The release after this one, or the one before it.
pub fn neighbour(kind: Kind, release: &Version, later: bool) -> Option<Version> {
    let releases = RELEASES[kind as usize];
    let at = releases.iter().position(|it| v(it) == *release)?;
    releases.get(if later { at + 1 } else { at.checked_sub(1)? }).map(|it| v(it))
}

/// One or two upgrades of a kind, which may leave nodes out. Each selects one of `nodes`.
pub fn upgrades(random: &mut Rng, kind: Kind, target: &Version, nodes: &[String]) -> Vec<Upgrade> {
    let (halves, zones) = ([Nodes::ControlPlanes, Nodes::Workers], [Nodes::Zone("a"), Nodes::Zone("b")]);
    let layout: &[Nodes] = match random.u8(..10) {
        0..4 => &[Nodes::All],
        4..7 => &halves,
        7 => &zones,
        8 => &halves[..1],
        _ if kind == Kind::Talos => &halves[1..],
        _ => &halves,
    };
    let mut layout: Vec<_> = layout.iter().copied().filter(|it| nodes.iter().any(|node| it.have(node))).collect();
    layout.extend(layout.is_empty().then_some(Nodes::All));
    let names = pick(random, [["main", "rest"], ["main", "extra"]]);
    let mut target = target.clone();
    let mut upgrades = Vec::new();
    for (nodes, name) in layout.into_iter().zip(names) {
        upgrades.push(upgrade(random, kind, name, nodes, target.clone()));
        // A kubelet may not pass the API servers.
        let later = kind == Kind::Talos && random.bool();
        target = neighbour(kind, &target, later).filter(|_| random.bool()).unwrap_or(target);
    }
    upgrades
}

pub fn upgrade(random: &mut Rng, kind: Kind, name: &'static str, nodes: Nodes, target: Version) -> Upgrade {
    Upgrade {
        kind,
        name,
        uid: random.i64(1..),
        deleting: false,
        nodes,
        parallelism: pick(random, [None, None, Some(2), Some(3)]),
        suspended: false,
        approved: random.bool().then(|| target.clone()),
        goals: Default::default(),
        approved_goals: Default::default(),
        reset: None,
        checks_health: one_in(random, 5),
        maintenance: one_in(random, 10).then(|| window(random)),
        stage: one_in(random, 10),
        force: random.bool(),
        pre_pull: !one_in(random, 5),
        nodrain: one_in(random, 12),
        drain_timeout: pick(random, ["150s", "150s", "30m", "6h"]),
        target,
    }
}

pub fn policy(random: &mut Rng, upgrades: &[Upgrade], now: Time) -> Policy {
    let mut policy = Policy {
        life: Life::Present,
        rules: Vec::new(),
        budget: random.bool().then(|| budget(random)),
        window: one_in(random, 4).then(|| window(random)),
        freeze: one_in(random, 6).then(|| period(random, now, 300)),
        canary: one_in(random, 3).then(|| canary(random)),
        limit: one_in(random, 3).then(|| limit(random)),
        protects_jobs: random.bool().then(|| protection(random)),
        waivers: Vec::new(),
        reversed: one_in(random, 4),
        drain_once: false,
        broken: false,
    };
    policy.rules.extend((0..pick(random, [0, 0, 1, 1, 2])).map(|_| rule(random, upgrades, now)));
    if one_in(random, 4) {
        let wishes =
            Wishes { upgrades: upgrades.to_vec(), policy: policy.clone(), follows: None, generation: 0, retries: 0 };
        policy.waivers.push(waiver(random, &wishes, now));
    }
    policy
}

pub fn window(random: &mut Rng) -> i64 {
    random.i64(2..=4)
}

/// It begins within so many seconds.
pub fn period(random: &mut Rng, now: Time, within: i64) -> (Time, Time) {
    let from = now.trunc_subsecs(0) + TimeDelta::seconds(random.i64(0..within));
    (from, from + TimeDelta::seconds(random.i64(30..200)))
}

pub fn budget(random: &mut Rng) -> Budget {
    let by_zone = random.bool();
    Budget {
        name: pick(random, ["workers", "workers", "pool"]),
        limit: random.usize(1..=2),
        by_zone,
        one_zone_at_a_time: by_zone && one_in(random, 3),
        cooldown: pick(random, [0, 0, 40, 150]),
    }
}

pub fn limit(random: &mut Rng) -> Limit {
    let (max, per) = pick(random, [(1, 45), (1, 120), (2, 200), (3, 400)]);
    let matches = pick(random, [Match::All, Match::Reboots, Match::Disruptive, Match::Workers]);
    Limit { name: pick(random, ["rate", "rate", "pace"]), matches, by_zone: one_in(random, 3), max, per }
}

pub fn protection(random: &mut Rng) -> u64 {
    pick(random, [20, 20, 90, 24 * 3600])
}

pub fn canary(random: &mut Rng) -> Canary {
    let nodes = pick(random, [Nodes::Named("w-1"), Nodes::Named("w-1"), Nodes::WorkersIn("a"), Nodes::Named("cp-1")]);
    Canary {
        name: pick(random, ["canary", "canary", "pilot"]),
        nodes,
        second: nodes != Nodes::Named("cp-1") && random.bool(),
        soak: soak(random),
        gate: pick(random, [None, Some(StageOtherwise::Wait), Some(StageOtherwise::Halt)]),
    }
}

pub fn soak(random: &mut Rng) -> u64 {
    pick(random, [0, 20, 45, 90, 300, 24 * 3600])
}

pub fn rule(random: &mut Rng, upgrades: &[Upgrade], now: Time) -> Rule {
    use Otherwise::{Deny, Skip, Wait, Warn};
    // The target, or a release on the way to it.
    let version = random.choice(upgrades).map_or(v(RELEASES[0][0]), |upgrade| {
        let before = neighbour(upgrade.kind, &upgrade.target, false).filter(|_| one_in(random, 3));
        before.unwrap_or(upgrade.target.clone())
    });
    let (from, until) = period(random, now, 60);
    let (requires, otherwise) = match random.u8(..11) {
        0 | 1 => (Test::NotTo(version), pick(random, [Deny, Deny, Wait, Skip, Warn])),
        2 | 3 => (Test::NotOn(pick(random, ["w-1", "w-1", "w-2", "cp-1"])), pick(random, [Deny, Wait, Skip, Skip])),
        4 => (Test::Approved, Wait),
        5 => (Test::NotHeld, pick(random, [Deny, Wait, Wait])),
        6 => (Test::NotMarked, Wait),
        7 | 8 => (Test::FewDown(random.usize(1..=2)), Wait),
        9 => (Test::StorageIsHealthy, Wait),
        _ => (Test::NotBetween(from, until), Wait),
    };
    let matches = pick(random, [Match::All, Match::All, Match::Reboots, Match::Disruptive, Match::Workers]);
    Rule { name: format!("rule-{}", random.u32(..)), matches, requires, otherwise }
}

pub fn waiver(random: &mut Rng, wishes: &Wishes, now: Time) -> Waiver {
    let id = random.choice(wishes.waivable()).unwrap();
    let target = random.choice(&wishes.upgrades).map(|upgrade| upgrade.target.clone());
    let until = now.trunc_subsecs(0) + TimeDelta::seconds(random.i64(10..400));
    Waiver {
        version: target.filter(|_| id != NO_DOWNGRADE && random.bool()),
        until: random.bool().then_some(until),
        id,
    }
}
