//! Makes Alertmanager's silences match the journal's. Each is a short lease, which lapses if nobody renews it.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::time::Time;
use crate::api::{HeldSilence, MatchType, SilenceMatcher};
use crate::controller::model::notice::clip;
use crate::controller::runtime::lease::Term;
use crate::web::{SecretUrl, WebError};

/// Outlasts the reboot of the controller's own node.
const LEASE: TimeDelta = TimeDelta::minutes(15);
const CREATOR: &str = "talgate";

pub struct Alertmanager(pub SecretUrl);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedSilence {
    id: String,
    created_by: String,
    comment: String,
    starts_at: String,
    status: Value,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SilenceError {
    #[error("cannot reach Alertmanager: {0}")]
    Unreachable(#[from] WebError),
    /// With the start of its reply.
    #[error("Alertmanager refused it: {0}")]
    Refused(String),
    #[error("Alertmanager answered {0}")]
    Status(http::StatusCode),
    #[error("what answers is not Alertmanager")]
    NotAlertmanager,
}

impl Alertmanager {
    /// Renews or makes those that are `held`, and expires any other of `known`. Gives the keys that failed.
    ///
    /// Silences are found by the key in their comment, so neither a lost reply nor a restart makes one twice.
    pub async fn sync(
        &self,
        known: &BTreeSet<String>,
        held: &[&HeldSilence],
        term: &Term,
    ) -> BTreeMap<String, SilenceError> {
        let listed = self.call(Method::GET, "silences", String::new()).await.and_then(|body| {
            serde_json::from_slice::<Vec<ListedSilence>>(&body).map_err(|_| SilenceError::NotAlertmanager)
        });
        let stored = match listed {
            Ok(stored) => stored,
            Err(cause) => return known.iter().map(|key| (key.clone(), cause.clone())).collect(),
        };
        let mut errors = BTreeMap::new();
        for key in known {
            let is_ours = |it: &&ListedSilence| it.created_by == CREATOR && it.comment.ends_with(key.as_str());
            let mut live = stored.iter().filter(is_ours).filter(|it| it.status["state"] != "expired");
            term.renewed().await;
            let now = chrono::Utc::now();
            let mut result = match held.iter().find(|silence| silence.key == *key && now < silence.until) {
                Some(silence) => self.call(Method::POST, "silences", lease(silence, live.next(), now)).await.map(drop),
                None => Ok(()),
            };
            for spare in live {
                let path = format!("silence/{}", spare.id);
                result = result.and(self.call(Method::DELETE, &path, String::new()).await.map(drop));
            }
            errors.extend(result.err().map(|cause| (key.clone(), cause)));
        }
        errors
    }

    async fn call(&self, method: Method, path: &str, body: String) -> Result<bytes::Bytes, SilenceError> {
        let reply =
            self.0.send(method, &format!("/api/v2/{path}"), &[("content-type", "application/json")], body).await?;
        match (reply.status(), reply.into_body()) {
            (status, body) if status.is_success() => Ok(body),
            (status, body) if matches!(status.as_u16(), 400 | 422) => {
                Err(SilenceError::Refused(clip(String::from_utf8_lossy(&body).trim(), 300)))
            }
            (status, _) => Err(SilenceError::Status(status)),
        }
    }
}

fn lease(silence: &HeldSilence, stored: Option<&ListedSilence>, now: Time) -> String {
    let matcher = |SilenceMatcher { name, value, match_type }: &SilenceMatcher| {
        let is_regex = matches!(match_type, MatchType::Regex | MatchType::NotRegex);
        let is_equal = matches!(match_type, MatchType::Equal | MatchType::Regex);
        json!({"name": name, "value": value, "isRegex": is_regex, "isEqual": is_equal})
    };
    let mut body = json!({
        "matchers": silence.matchers.iter().map(matcher).collect::<Vec<_>>(),
        // Alertmanager moves a start in the past to its own present, which covers a clock that is ahead.
        "startsAt": now - LEASE,
        "endsAt": silence.until.min(now + LEASE),
        "createdBy": CREATOR,
        "comment": format!("{} is in progress. Key: {}", silence.upgrade, silence.key),
    });
    // With any other start, Alertmanager would replace the silence instead of extending it.
    if let Some(stored) = stored {
        (body["id"], body["startsAt"]) = (json!(stored.id), json!(stored.starts_at));
    }
    body.to_string()
}
