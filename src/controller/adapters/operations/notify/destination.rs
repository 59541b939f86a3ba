//! Sends a notification to one address.

use http::Method;
use serde_json::Value;

use super::error::NotifyError;
use super::format::NotifyFormat;
use super::notification::Notification;
use super::retry::FailedAttempt;
use crate::web::SecretUrl;

/// One request for each notification.
pub struct Destination {
    pub endpoint: SecretUrl,
    pub format: NotifyFormat,
    /// Those that the URL asks for, such as a token.
    pub headers: Vec<(String, String)>,
}

impl Destination {
    pub async fn send(&self, notification: &Notification) -> Result<(), FailedAttempt> {
        let (mut headers, body) = notification.render(&self.format);
        headers.extend(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let reply = self.endpoint.send(Method::POST, "", &headers, body).await.map_err(NotifyError::Web)?;
        // Slack's API answers 200 to a wrong token or channel too.
        let is_refused_by_slack = || {
            matches!(self.format, NotifyFormat::Slack { .. })
                && serde_json::from_slice::<Value>(reply.body()).is_ok_and(|body| body["ok"] == false)
        };
        match FailedAttempt::of(&reply, chrono::Utc::now()) {
            Some(refusal) => Err(refusal),
            None if is_refused_by_slack() => Err(FailedAttempt { is_final: true, ..NotifyError::Slack.into() }),
            None => Ok(()),
        }
    }
}
