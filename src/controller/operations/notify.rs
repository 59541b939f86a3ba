//! Tells a webhook of a run's start, holds, failures and end. It works from a queue, so it never slows a run.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use http::{Method, StatusCode};
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::metrics::Counters;
use super::web::Endpoint;
use super::{hooks, silences};
use crate::api::time::format_time;
use crate::api::{API_VERSION, OfUpgrade, RunPhase};
use crate::controller::cluster::Requests;
use crate::controller::notice::{Notice, clip};
use crate::controller::ports::{ADD_GRANT, StoreError, Subject};

pub const QUEUED: usize = 64;
/// Before each attempt.
const PAUSES: [Duration; 4] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];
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
pub struct Sieve {
    /// By upgrade, generation, reason and rule.
    told: BTreeMap<(String, i64, String, Option<String>), Instant>,
}

impl Sieve {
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

#[derive(Clone, Copy)]
enum Format {
    Json,
    Slack,
    Ntfy,
}

impl Notification {
    /// Headers are made of our own words alone.
    fn render(&self, format: Format) -> (Vec<(&'static str, &str)>, String) {
        let json = vec![("content-type", "application/json")];
        match format {
            Format::Json => (json, json!(self).to_string()),
            Format::Slack => {
                // Services that copy Slack's format ignore `mrkdwn`, and ping at a bare @channel.
                let text = self.message.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                let text = format!("talgate: {}", text.replace('@', "@\u{200b}").replace("](", "]\u{200b}("));
                (json, json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}).to_string())
            }
            Format::Ntfy => {
                let (priority, tags) = if self.warning { ("high", "talgate,warning") } else { ("default", "talgate") };
                let content = ("content-type", "text/plain; charset=utf-8");
                (vec![content, ("title", self.event), ("priority", priority), ("tags", tags)], self.message.clone())
            }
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
        if let Err(cause) = self.target().await {
            tracing::warn!(cause, "notifications cannot be sent");
        }
        while let Some(notification) = queue.recv().await {
            let sent = self.deliver(&notification).await;
            if let Err(cause) = &sent {
                tracing::warn!(cause, reason = notification.reason, "a notification was not sent");
            }
            self.counters.notified(sent.is_ok());
        }
    }

    async fn deliver(&self, notification: &Notification) -> Result<(), String> {
        let mut cause = String::new();
        for pause in PAUSES {
            sleep(pause).await;
            let attempt = async {
                let (endpoint, format) = self.target().await?;
                let (headers, body) = notification.render(format);
                endpoint.send(Method::POST, "", &headers, body).await
            };
            match attempt.await {
                Ok((status, _)) if status.is_success() => return Ok(()),
                // The reply is left out, since it may quote the URL.
                Ok((status, _)) => {
                    cause = format!("the webhook answered {status}");
                    if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                        break;
                    }
                }
                Err(failure) => cause = failure,
            }
        }
        Err(cause)
    }

    /// Read each time, so that a new URL needs no restart.
    async fn target(&self) -> Result<(Endpoint, Format), String> {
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
        let format = match value("format")?.as_deref().map(str::trim) {
            None | Some("json") => Format::Json,
            Some("slack") => Format::Slack,
            Some("ntfy") => Format::Ntfy,
            Some(_) => return Err(wrong("format", "it must be json, slack or ntfy")),
        };
        let url = value("url")?.ok_or_else(|| wrong("url", "it is missing"))?;
        Ok((url.parse().map_err(|what| wrong("url", what))?, format))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held(rule: &str, message: &str) -> Notice {
        let (upgrade, reason) = ("TalosUpgrade/talos".into(), "Waiting".into());
        Notice::Held { upgrade, reason, rule: Some(rule.into()), message: message.into(), stalled: false }
    }

    #[tokio::test(start_paused = true)]
    async fn a_hold_that_comes_back_is_told_once_a_day() {
        let mut sieve = Sieve::default();
        let mut passes = |rule, node| sieve.pass(&held(rule, node), &[]).is_some();
        assert_eq!([passes("p/a", "w-1"), passes("p/b", "w-1"), passes("p/a", "w-2")], [true, true, false]);
        sleep(REPEAT).await;
        assert!(passes("p/a", "w-3"));
    }

    #[test]
    fn a_message_stays_text() {
        let text = "<!channel> @here & [a](b)\r\nActions: view";
        let notification = Sieve::default().pass(&held("p/a", text), &[]).unwrap();
        let slack: serde_json::Value = serde_json::from_str(&notification.render(Format::Slack).1).unwrap();
        let escaped = "&lt;!channel&gt; @\u{200b}here &amp; [a]\u{200b}(b)\r\nActions: view";
        assert_eq!(slack["text"], format!("talgate: TalosUpgrade/talos is held. {escaped}"));
        assert_eq!(slack["mrkdwn"], false);
        let (headers, body) = notification.render(Format::Ntfy);
        assert_eq!(headers[1..], [("title", "Held"), ("priority", "default"), ("tags", "talgate")]);
        assert!(body.ends_with(text));
    }
}
