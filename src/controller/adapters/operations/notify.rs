//! Tells a webhook of a run's start, holds, failures and end. It works from a queue, so it never slows a run.

mod apprise;
mod format;
mod retry;

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use http::Method;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::format::Format;
use self::retry::{Refusal, Retries};
use super::metrics::Counters;
use super::web::Endpoint;
use crate::api::time::format_time;
use crate::api::{API_VERSION, OfUpgrade, RunPhase};
use crate::controller::adapters::cluster::Requests;
use crate::controller::decide::{hooks, silences};
use crate::controller::model::notice::{Notice, clip};
use crate::controller::model::subject::Subject;
use crate::controller::ports::{ADD_GRANT, StoreError};

pub const QUEUED: usize = 64;
/// A hold that comes back sooner than this, as a health check does after each node, is not told of again.
const REPEAT: Duration = Duration::from_secs(24 * 3600);
/// ntfy turns more than 4,096 bytes into an attachment.
const LONGEST_MESSAGE: usize = 1900;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notification {
    api_version: &'static str,
    event: &'static str,
    reason: String,
    warning: bool,
    upgrades: Vec<String>,
    message: String,
    time: String,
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
            Notice::Remark { upgrade, reason: hooks::FAILED | silences::FAILED, .. } => {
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

/// One request for each notification.
struct Destination {
    endpoint: Endpoint,
    format: Format,
    /// Those that the URL asks for, such as a token.
    headers: Vec<(String, String)>,
}

impl Destination {
    async fn send(&self, notification: &Notification) -> Result<(), Refusal> {
        let (mut headers, body) = notification.render(&self.format);
        headers.extend(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let reply = self.endpoint.send(Method::POST, "", &headers, body).await?;
        // Slack's API answers 200 to a wrong token or channel too.
        let is_refused_by_slack = || {
            matches!(self.format, Format::Slack { .. })
                && serde_json::from_slice::<Value>(reply.body()).is_ok_and(|body| body["ok"] == false)
        };
        match Refusal::of(&reply, chrono::Utc::now()) {
            Some(refusal) => Err(refusal),
            None if is_refused_by_slack() => {
                Err(Refusal { is_final: true, .."Slack refused it; check the token and the channel".to_owned().into() })
            }
            None => Ok(()),
        }
    }
}

pub struct Notifier {
    pub requests: Requests,
    pub namespace: String,
    pub secret: String,
    pub counters: Counters,
}

impl Notifier {
    pub async fn serve(self, mut queue: mpsc::Receiver<Notification>) {
        // A mistake in the Secret should show before the first notification is lost to it.
        if let Err(cause) = self.destinations().await {
            tracing::warn!(cause, "notifications cannot be sent");
        }
        let mut retries = Retries::default();
        while let Some(notification) = queue.recv().await {
            let sent = self.deliver(&notification, &mut retries).await;
            if let Err(cause) = &sent {
                tracing::warn!(cause, reason = notification.reason, "a notification was not sent");
            }
            self.counters.notified(sent.is_ok());
        }
    }

    async fn deliver(&self, notification: &Notification, retries: &mut Retries) -> Result<(), String> {
        let mut outcome = Ok(());
        for destination in retries.run(|| async { Ok(self.destinations().await?) }).await? {
            outcome = outcome.and(retries.run(|| destination.send(notification)).await);
        }
        outcome
    }

    /// Read each time, so that a new URL needs no restart.
    async fn destinations(&self) -> Result<Vec<Destination>, String> {
        let Self { namespace, secret: name, .. } = self;
        let secret = self.requests.get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}")).await;
        let secret = secret.map_err(|error| match error {
            StoreError::Forbidden(_) => format!(
                "reading Secret {namespace}/{name} is forbidden; {ADD_GRANT} \
                 {{apiGroups: [\"\"], resources: [secrets], resourceNames: [{name}], verbs: [get]}}"
            ),
            error => format!("cannot read Secret {namespace}/{name}: {error}"),
        })?;
        let wrong = |key: &str, what: &str| format!("the key `{key}` of Secret {namespace}/{name} is wrong: {what}");
        let value = |key: &str| {
            let decode = |text| String::from_utf8(base64::engine::general_purpose::STANDARD.decode(text).ok()?).ok();
            secret["data"][key]
                .as_str()
                .map(|text| decode(text).ok_or_else(|| wrong(key, "it is not text")))
                .transpose()
        };
        let url = value("url")?.ok_or_else(|| wrong("url", "it is missing"))?;
        if let Some(destinations) = apprise::parse(&url) {
            return destinations.map_err(|what| wrong("url", what));
        }
        let format = match value("format")?.as_deref().map(str::trim) {
            None | Some("json") => Format::Json,
            Some("slack") => Format::Slack { channel: None },
            Some("ntfy") => Format::Ntfy,
            Some(_) => return Err(wrong("format", "it must be json, slack or ntfy")),
        };
        let endpoint = url.parse().map_err(|what| wrong("url", what))?;
        Ok(vec![Destination { endpoint, format, headers: Vec::new() }])
    }
}

#[cfg(test)]
mod tests;
