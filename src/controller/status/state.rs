//! The reason and the message of a status, before they become conditions.

use crate::api::time::{Time, format_time};
use crate::api::{Hold, Reason};
use crate::controller::model::notice::followed_by;

pub struct UpgradeState {
    pub reason: Reason,
    pub message: String,
    pub holds: Vec<Hold>,
    pub stalls_at: Option<Time>,
}

impl UpgradeState {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), holds: Vec::new(), stalls_at: None }
    }

    pub fn add(&mut self, sentence: &str) {
        self.message = followed_by(&self.message, sentence);
    }

    pub fn held(reason: Reason, holds: Vec<Hold>) -> Self {
        let message = holds.first().map_or_else(String::new, |hold| {
            let until = hold.until.map(|until| format!(" until {}", format_time(until)));
            let unlisted = hold.node_count as usize - hold.nodes.len().min(3);
            let nodes = match (hold.nodes[..hold.nodes.len().min(3)].join(", "), unlisted) {
                (nodes, _) if nodes.is_empty() => String::new(),
                (nodes, 0) => format!(" ({nodes})"),
                (nodes, more) => format!(" ({nodes} and {more} more)"),
            };
            let first = format!("{}{nodes}{}: {}", hold.rule, until.unwrap_or_default(), hold.message);
            if holds.len() > 1 { followed_by(&first, "See status.holds for more.") } else { first }
        });
        Self { holds, ..Self::new(reason, message) }
    }
}
