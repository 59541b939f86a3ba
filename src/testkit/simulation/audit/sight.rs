//! What no controller can know: whatever happened between its last look and its call. Only that is forgiven.
//!
//! The allowance never covers the controller's own steps, which it has in its journal.

use std::time::Duration;

use tokio::time::Instant;

use crate::testkit::simulation::replica::Troubles;

/// For the few round trips between a look and a call.
const PROMPT: Duration = Duration::from_secs(1);
/// For a process that has just been held up: the life of a check.
const HELD_UP: Duration = Duration::from_secs(31);
/// For a process whose watch has just been silent: the time after which a watch is given up.
const SILENT: Duration = Duration::from_secs(30);

/// Whatever has been so since before these times, the sender of a request must know.
#[derive(Clone, Copy)]
pub struct Sight {
    /// Of what it reads anew before it acts: the documents, the node and, for one of them, the control planes.
    pub read: Instant,
    /// Of what it only watches: the other nodes.
    pub watched: Instant,
    pub sent: Instant,
}

impl Sight {
    pub fn perfect() -> Self {
        let now = Instant::now();
        Self { read: now, watched: now, sent: now }
    }

    /// Of a request that is sent now.
    pub fn of(Troubles { paused, cut_off, stale, delayed }: Troubles) -> Self {
        let sent = Instant::now();
        let held_up = [paused, cut_off, delayed].into_iter().flatten().any(|end| end + HELD_UP > sent);
        let read = sent - if held_up { HELD_UP } else { PROMPT };
        let watched = if stale.is_some_and(|end| end > read) { read - SILENT } else { read };
        Self { read, watched, sent }
    }
}
