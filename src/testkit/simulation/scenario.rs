//! What a seed stands for: a cluster, its documents, and which faults may strike.

use chrono::TimeDelta;
use fastrand::Rng;

use super::faults::Fault;
use super::site::Site;
use super::wishes::random::{self, RELEASES, one_in, pick};
use super::wishes::{Follows, Kind, Wishes};
use crate::api::Version;
use crate::api::time::{Time, parse_time};
use crate::testkit::memory::{Pace, v};

pub struct Scenario {
    pub control_planes: usize,
    pub workers: usize,
    pub talos: Version,
    pub kubernetes: Version,
    pub site: Site,
    pub replicas: usize,
    pub start: Time,
    pub pace: Pace,
    /// How many seconds a pod takes to end.
    pub termination: u64,
    pub wishes: Wishes,
    /// Each seed leaves many out, so that the rest meet more often.
    pub faults: Vec<Fault>,
    pub most_faults: u32,
    /// In seconds.
    pub longest_fault: u64,
    /// For all that happens from here on.
    pub random: Rng,
    /// The cluster that this one follows.
    pub staging: Option<Box<Scenario>>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Size {
    /// As `Tiny`, with only Talos on only one node, until a fault brings more.
    OneStep,
    /// One or two nodes, one release away, and a few short faults.
    Tiny,
    /// Up to four nodes, one release away.
    Small,
    Any,
}

fn names(control_planes: usize, workers: usize) -> Vec<String> {
    let control_planes = (1..=control_planes).map(|number| format!("cp-{number}"));
    control_planes.chain((1..=workers).map(|number| format!("w-{number}"))).collect()
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        Self::draw(seed, 0, Size::Any)
    }

    /// Its clock is so many `hours` behind.
    pub fn draw(seed: u64, hours: i64, size: Size) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (control_planes, workers) = match size {
            Size::OneStep => (1, 0),
            Size::Tiny => pick(random, [(1, 0), (1, 0), (1, 1)]),
            Size::Small => pick(random, [(1, 0), (1, 1), (1, 1), (1, 2), (1, 2), (2, 0), (3, 0), (3, 1)]),
            Size::Any => (pick(random, [1, 1, 2, 3, 3, 3, 3, 5]), pick(random, [0, 1, 2, 2, 3, 3, 4])),
        };
        let nodes = names(control_planes, workers);
        let start = parse_time("2027-03-01T00:00:00Z").unwrap() + TimeDelta::seconds(random.i64(..).rem_euclid(3600));
        let start = start - TimeDelta::hours(hours);
        let from = [pick(random, [0, 1, 2, 3, 3, 4, 4, 5]), random.usize(..3)];
        let kinds = pick(random, [&Kind::ALL[..1], &Kind::ALL[..1], &Kind::ALL[..1], &Kind::ALL[1..], &Kind::ALL]);
        let kinds = if size == Size::OneStep { &Kind::ALL[..1] } else { kinds };
        let mut upgrades = Vec::new();
        for &kind in kinds {
            let releases = RELEASES[kind as usize];
            let hops = if size == Size::Any { pick(random, [1, 1, 1, 1, 1, 2, 2, 3, 5]) } else { 1 };
            let to = (from[kind as usize] + hops).min(releases.len() - 1);
            upgrades.extend(random::upgrades(random, kind, &v(releases[to]), &nodes));
        }
        let share = pick(random, [0.1, 0.25, 0.6]);
        let mut scenario = Self {
            control_planes,
            workers,
            talos: v(RELEASES[0][from[0]]),
            kubernetes: v(RELEASES[1][from[1]]),
            site: Site {
                tainted: !one_in(random, 3),
                mirrored: nodes.iter().filter(|_| one_in(random, 5)).cloned().collect(),
                storage_minds_drains: random.bool(),
                ..Site::default()
            },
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
            termination: pick(random, [0, 0, 2, 10, 40]),
            wishes: Wishes {
                policy: random::policy(random, &upgrades, start),
                upgrades,
                follows: None,
                generation: 1,
                retries: 0,
            },
            faults: Fault::ALL.iter().copied().filter(|_| random.f64() < share).collect(),
            most_faults: random.u32(if size <= Size::Tiny { 1..7 } else { 2..24 }),
            longest_fault: if size <= Size::Tiny { 60 } else { u64::MAX },
            random: random.fork(),
            staging: None,
        };
        scenario.wishes.draw_goals(random, &scenario.talos, start);
        scenario.site.slow_clocks = nodes.into_iter().filter(|_| one_in(random, 6)).collect();
        scenario
    }

    /// The same, after a twin that has a clock and faults of its own.
    pub fn following(seed: u64, size: Size) -> Self {
        let mut random = Rng::with_seed(!seed);
        let mut staging = Self::draw(seed, random.i64(0..48), size);
        let mut production = Self::draw(seed, pick(&mut random, [0, 0, 30]), size);
        production.wishes.follows = Some(Follows { soak: pick(&mut random, [0, 20, 120, 400]), is_waived: false });
        let likely = [Fault::Rollback, Fault::NewTarget, Fault::ApiOutage, Fault::Crash, Fault::NodeJoins];
        staging.faults.extend(likely.into_iter().filter(|_| random.bool()));
        staging.random = random;
        Self { staging: Some(Box::new(staging)), ..production }
    }

    pub fn nodes(&self) -> Vec<String> {
        names(self.control_planes, self.workers)
    }
}

impl std::fmt::Display for Scenario {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { talos, kubernetes, replicas, pace, termination, site, wishes, .. } = self;
        let nodes = self.nodes().join(" ");
        writeln!(f, "Nodes {nodes} on Talos {talos} and Kubernetes {kubernetes}; replicas: {replicas}")?;
        write!(f, "{pace:?}; a pod ends in {termination}s\n{site:?}{wishes}")
    }
}
