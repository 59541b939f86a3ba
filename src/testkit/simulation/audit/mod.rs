//! Judges what the controller does by the true state of the world. It calls nothing of the planner or the executor.

mod changes;
mod gates;
mod goals;
mod history;
mod journal;
mod limits;
mod order;
mod policy;
mod promotion;
mod ready;
mod rests;
mod sight;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use self::gates::Gates;
use self::history::{History, Since};
use super::site::Site;
use super::wishes::Wishes;
use crate::api::time::Time;
use crate::api::{JournalEntry, Run, StepInFlight};
use crate::testkit::memory::Cluster;

pub use self::changes::Change;
pub use self::promotion::Followed;
pub use self::sight::Sight;

/// While nothing changes, the controller may look so often at once, and then so often a second.
const IDLE_LOOKS: (u64, u64) = (200, 4);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// Every change is that of a step in the journal, and every step is one that the documents ask for.
    Permit,
    Drain,
    Quorum,
    Skew,
    /// Budgets, limits, parallelism and cooldowns.
    Budget,
    /// Windows and freezes.
    Window,
    /// Users' rules and health checks.
    Rule,
    /// Stages go in order, and each is proven and has soaked before the next.
    Stage,
    /// A stage's `require` holds its steps, only watched time is soaked, and a halt stands until it is answered.
    Gate,
    /// A cluster that is followed has run the target for the soak, has not gone back, and can be asked.
    Promotion,
    InstalledOnce,
    /// No step is forgotten, and one that has failed stops the run.
    Journal,
    /// A step is done, and an upgrade Ready, only if that is true.
    Ready,
    Finishes,
    /// Nothing is tried again and again without a pause.
    NoSpin,
    NoPanic,
}

#[derive(Clone, Debug)]
pub struct Violation(pub Promise, pub String);

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}: {}", self.0, self.1)
    }
}

macro_rules! require {
    ($promise:ident, $holds:expr, $($otherwise:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(super::Violation(super::Promise::$promise, format!($($otherwise)+)));
        }
    };
}
use require;

type Verdict = Result<(), Violation>;

#[derive(Clone, Copy)]
pub struct Truth<'a> {
    pub cluster: &'a Cluster,
    pub site: &'a Site,
    /// The journal, as it is stored.
    pub run: Option<&'a Run>,
    pub now: Time,
}

pub struct Auditor {
    /// Every edition of the documents, with when it came.
    editions: Vec<(Instant, Wishes)>,
    /// The steps in flight after each write to the journal.
    journals: Vec<(Instant, Vec<JournalEntry>)>,
    /// Every step that has got a permit, and was not withdrawn.
    started: Vec<StepInFlight>,
    /// Of every node that there has been.
    nodes: BTreeMap<String, History>,
    storage_is_sick: Since,
    gates: Gates,
    /// A failure is in the journal.
    halted: Since,
    /// When a node last joined or left.
    members_changed: Option<Instant>,
    /// Until then, the leader is paused or its watch is silent.
    blind_until: Instant,
    /// The cluster's revision, since when it has had it, and how often the controller has looked.
    idle: (u64, Instant, u64),
    pub changes: Vec<Change>,
    pub followed: Option<Arc<Mutex<Followed>>>,
}

impl Auditor {
    pub fn new(cluster: &Cluster, site: &Site, wishes: &Wishes) -> Self {
        let now = Instant::now();
        let mut auditor = Self {
            editions: vec![(now, wishes.clone())],
            journals: Vec::new(),
            started: Vec::new(),
            nodes: cluster.nodes.keys().map(|name| (name.clone(), History::default())).collect(),
            storage_is_sick: Since::default(),
            halted: Since::default(),
            gates: Gates::default(),
            members_changed: None,
            blind_until: now,
            idle: (0, now, 0),
            changes: Vec::new(),
            followed: None,
        };
        auditor.observe(cluster, site);
        auditor
    }

    pub fn edited(&mut self, wishes: &Wishes) {
        self.editions.push((Instant::now(), wishes.clone()));
    }

    pub fn sees_nothing_for(&mut self, time: Duration) {
        self.blind_until = self.blind_until.max(Instant::now() + time);
    }

    /// After every event.
    pub fn observe(&mut self, cluster: &Cluster, site: &Site) {
        let now = Instant::now();
        self.storage_is_sick.set(site.storage_is_sick(cluster));
        self.gates.observe(site);
        for name in cluster.nodes.keys() {
            if !self.nodes.contains_key(name) {
                self.nodes.insert(name.clone(), History { joined: Some(now), ..History::default() });
                self.members_changed = Some(now);
            }
        }
        for (name, history) in self.nodes.iter_mut().filter(|(_, history)| !history.has_left) {
            match cluster.nodes.get(name) {
                Some(node) => history.observe(node, site, now > self.blind_until),
                None => (history.has_left, self.members_changed) = (true, Some(now)),
            }
        }
    }

    /// The controller takes a view of the cluster, to decide or to check a step.
    pub fn look(&mut self, truth: Truth<'_>) -> Verdict {
        if self.idle.0 != truth.cluster.revision {
            self.idle = (truth.cluster.revision, Instant::now(), 0);
        }
        self.gates.look();
        self.idle.2 += 1;
        let (seconds, looks) = (self.idle.1.elapsed().as_secs(), self.idle.2);
        if looks > IDLE_LOOKS.0 + IDLE_LOOKS.1 * seconds {
            return Err(Violation(Promise::NoSpin, format!("{looks} looks in {seconds}s, in which nothing changed")));
        }
        Ok(())
    }

    fn history(&mut self, node: &str) -> &mut History {
        self.nodes.get_mut(node).unwrap()
    }

    /// The steps in flight, in every state of the journal from then until now.
    fn flown_since(&self, time: Instant) -> impl Iterator<Item = &JournalEntry> {
        let first = self.journals.iter().rposition(|(written, _)| *written < time).unwrap_or(0);
        self.journals[first..].iter().flat_map(|(_, entries)| entries)
    }

    /// The number of the edition that was in force then.
    fn edition_at(&self, time: Instant) -> usize {
        self.editions.iter().rposition(|(came, _)| *came < time).unwrap_or(0)
    }

    fn editions_from(&self, first: usize) -> impl Iterator<Item = &Wishes> + Clone {
        self.editions[first..].iter().map(|(_, wishes)| wishes)
    }

    /// Whether any edition that the controller can have seen last allows it. If none does, the newest says why.
    fn under_some_edition(&self, sight: Sight, check: impl Fn(&Wishes) -> Verdict) -> Verdict {
        self.editions_from(self.edition_at(sight.read)).map(check).reduce(Result::or).unwrap()
    }
}
