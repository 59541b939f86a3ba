//! What a seed stands for: a cluster, its documents, and which faults may strike.

use chrono::TimeDelta;
use fastrand::Rng;

use super::faults::Fault;
use super::wishes::{Budget, Policy, Upgrade, Wishes};
use crate::api::Version;
use crate::api::time::{Time, parse_time};
use crate::execute::memory::{Pace, v};

/// Where clusters start and what they are asked for, oldest first: of Talos, then of Kubernetes.
pub const RELEASES: [&[&str]; 2] = [
    &["1.11.6", "1.12.6", "1.12.11", "1.13.2", "1.13.9", "1.14.1", "1.14.2"],
    &["1.32.13", "1.33.7", "1.33.13", "1.34.10", "1.35.7", "1.36.3"],
];

pub struct Scenario {
    pub control_planes: usize,
    pub workers: usize,
    pub talos: Version,
    pub kubernetes: Version,
    pub replicas: usize,
    pub start: Time,
    pub pace: Pace,
    pub wishes: Wishes,
    /// Each seed leaves many out, so that the rest meet more often.
    pub faults: Vec<Fault>,
    pub most_faults: u32,
}

impl Scenario {
    pub fn new(random: &mut Rng) -> Self {
        let control_planes = random.choice([1, 1, 2, 3, 3, 3, 3, 5]).unwrap();
        let start = parse_time("2027-03-01T00:00:00Z").unwrap() + TimeDelta::seconds(random.i64(..).rem_euclid(3600));
        let from = [random.choice([0, 1, 2, 3, 3, 4, 4, 5]).unwrap(), random.usize(..3)];
        let moved = random.choice([[true, false], [true, false], [true, false], [false, true], [true, true]]).unwrap();
        let upgrades = [0, 1].map(|kind| {
            let to = (from[kind] + random.choice([1, 1, 1, 1, 1, 2, 2, 3, 5]).unwrap()).min(RELEASES[kind].len() - 1);
            moved[kind].then(|| upgrade(random, v(RELEASES[kind][to]), control_planes))
        });
        let share = random.choice([0.15, 0.3, 0.6]).unwrap();
        Self {
            control_planes,
            workers: random.usize(..5),
            talos: v(RELEASES[0][from[0]]),
            kubernetes: v(RELEASES[1][from[1]]),
            replicas: random.usize(1..=2),
            start,
            pace: Pace {
                pull: random.u64(..8),
                install: random.u64(3..25),
                shutdown: random.u64(1..4),
                down: random.u64(3..20),
                boot: random.u64(1..6),
                report: random.u64(1..6),
                lapse: 15,
                restart: random.u64(..3),
            },
            wishes: Wishes { upgrades, policy: policy(random, start), generation: 1 },
            faults: Fault::ALL.iter().copied().filter(|_| random.f64() < share).collect(),
            most_faults: random.u32(2..24),
        }
    }

    pub fn nodes(&self) -> Vec<String> {
        let control_planes = (1..=self.control_planes).map(|number| format!("cp-{number}"));
        control_planes.chain((1..=self.workers).map(|number| format!("w-{number}"))).collect()
    }
}

impl std::fmt::Display for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { talos, kubernetes, replicas, pace, wishes, .. } = self;
        let nodes = self.nodes().join(" ");
        write!(
            f,
            "Nodes {nodes} on Talos {talos} and Kubernetes {kubernetes}; replicas: {replicas}\n{pace:?}\n{wishes}"
        )
    }
}

pub fn upgrade(random: &mut Rng, target: Version, control_planes: usize) -> Upgrade {
    Upgrade {
        uid: random.i64(0..),
        parallelism: random.choice([None, None, Some(2), Some(3)]).unwrap(),
        suspended: false,
        approved: (control_planes < 3 && random.bool()).then(|| target.clone()),
        reset: None,
        stage: random.u8(..10) == 0,
        force: random.bool(),
        pre_pull: random.u8(..5) > 0,
        target,
    }
}

pub fn policy(random: &mut Rng, now: Time) -> Policy {
    let from = chrono::SubsecRound::trunc_subsecs(now, 0) + TimeDelta::seconds(random.i64(0..300));
    let cooldown = random.choice([0, 0, 40]).unwrap();
    Policy {
        budget: random.bool().then(|| Budget { limit: random.usize(1..=2), by_zone: random.bool(), cooldown }),
        window: (random.u8(..4) == 0).then(|| random.i64(2..=4)),
        freeze: (random.u8(..6) == 0).then(|| (from, from + TimeDelta::seconds(random.i64(30..200)))),
        soak: (random.u8(..4) == 0).then(|| random.u64(20..90)),
        broken: false,
    }
}
