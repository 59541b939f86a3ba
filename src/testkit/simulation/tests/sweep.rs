//! Runs many seeds on every core, and adds up what happened in them.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::testkit::simulation::simulate;
use crate::testkit::simulation::world::Tally;

const SHARD: u64 = 1000;

#[derive(Default, Serialize, Deserialize)]
pub struct Sweep {
    tally: Tally,
    violations: Vec<u64>,
}

impl Sweep {
    pub fn of(seeds: Range<u64>) -> Self {
        let (queue, all) = (Mutex::new(seeds), Mutex::new(Self::default()));
        let work = || {
            while let Some(seed) = { queue.lock().unwrap().next() } {
                let mut rollout = simulate(seed, None, false);
                rollout.tally.insert("seeds".into(), 1);
                let violations = rollout.violation.inspect(|it| println!("seed {seed}: {it}")).map(|_| seed);
                all.lock().unwrap().add(Self { tally: rollout.tally, violations: Vec::from_iter(violations) });
            }
        };
        let threads = std::thread::available_parallelism().unwrap().get();
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
        all.into_inner().unwrap()
    }

    /// Each shard's result is kept in `folder`, and one that is there is not run again.
    pub fn in_shards(seeds: Range<u64>, folder: Option<&Path>) -> Self {
        let Some(folder) = folder else { return Self::of(seeds) };
        fs::create_dir_all(folder).unwrap();
        let mut all = Self::default();
        for first in seeds.clone().step_by(SHARD as usize) {
            let end = seeds.end.min(first + SHARD);
            let file = folder.join(format!("{first}-{end}.json"));
            if !file.exists() {
                let unfinished = file.with_extension("part");
                fs::write(&unfinished, serde_json::to_vec(&Self::of(first..end)).unwrap()).unwrap();
                fs::rename(unfinished, &file).unwrap();
            }
            all.add(serde_json::from_slice(&fs::read(file).unwrap()).unwrap());
        }
        all
    }

    pub fn add(&mut self, other: Self) {
        other.tally.into_iter().for_each(|(what, count)| *self.tally.entry(what).or_default() += count);
        self.violations.extend(other.violations);
    }

    pub fn missing<'a>(&self, expected: &[&'a str]) -> Vec<&'a str> {
        expected.iter().copied().filter(|what| !self.tally.contains_key(*what)).collect()
    }

    /// Prints the counts. Fails with the trace of the first seed that has a violation, or if something never happened.
    pub fn conclude(&self, expected: &[&str]) {
        self.tally.iter().for_each(|(what, count)| println!("{count:>10}  {what}"));
        if let Some(&first) = self.violations.iter().min() {
            println!("{}", simulate(first, None, true).trace);
            panic!(
                "{} seeds have a violation. The first one's trace is above. To replay it:\n\
                 TALGATE_SEED={first} cargo test --lib simulation::tests::one_seed -- --ignored --nocapture",
                self.violations.len()
            );
        }
        assert!(self.missing(expected).is_empty(), "these never happened: {:?}", self.missing(expected));
    }
}
