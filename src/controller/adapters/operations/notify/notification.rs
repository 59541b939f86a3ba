//! Which notices are worth a notification, and what it says.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use crate::api::time::format_time;
use crate::api::{API_VERSION, OfUpgrade, RunPhase};
use crate::controller::decide::{hooks, silences, watch};
use crate::controller::model::notice::{Notice, clip};
use crate::controller::model::subject::Subject;

/// A hold that comes back sooner than this, as a health check does after each node, is not told of again.
pub const REPEAT: Duration = Duration::from_secs(24 * 3600);
/// ntfy turns more than 4,096 bytes into an attachment.
pub const LONGEST_MESSAGE: usize = 1900;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notification {
    pub(super) api_version: &'static str,
    pub(super) event: &'static str,
    pub(super) reason: String,
    pub(super) warning: bool,
    pub(super) upgrades: Vec<String>,
    pub(super) message: String,
    pub(super) time: String,
}

/// Chooses which notices are sent.
#[derive(Default)]
pub struct NoticeFilter {
    /// By upgrade, generation, reason and rule.
    told: BTreeMap<(String, i64, String, Option<String>), Instant>,
}

impl NoticeFilter {
    pub fn pass(&mut self, notice: &Notice, about: &[&Subject]) -> Option<Notification> {
        self.told.retain(|_, told| told.elapsed() < REPEAT);
        let (event, upgrades) = match notice {
            Notice::RunStarted { upgrades, .. } => ("Started", upgrades.clone()),
            Notice::RunEnded { upgrades, phase, .. } => {
                self.told.clear();
                (if *phase == RunPhase::Succeeded { "Succeeded" } else { "Abandoned" }, upgrades.clone())
            }
            Notice::StepFailed(step, _) => ("Failed", vec![step.upgrade_id()]),
            Notice::Remark { upgrade, reason: hooks::FAILED | silences::FAILED | watch::HALTED, .. } => {
                ("Failed", vec![upgrade.clone()])
            }
            Notice::Held { upgrade, reason, rule, .. } => {
                let generation = about.first().map_or(0, |subject| subject.generation);
                let key = (upgrade.clone(), generation, reason.clone(), rule.clone());
                if self.told.contains_key(&key) {
                    return None;
                }
                self.told.insert(key, Instant::now());
                ("Held", vec![upgrade.clone()])
            }
            _ => return None,
        };
        Some(Notification {
            api_version: API_VERSION,
            event,
            reason: notice.reason().to_owned(),
            warning: notice.is_warning(),
            upgrades,
            message: clip(&notice.to_string(), LONGEST_MESSAGE),
            time: format_time(chrono::Utc::now()),
        })
    }
}
