//! Tells a webhook of a run's start, holds, failures and end. It works from a queue, so it never slows a run.

mod apprise;
mod destination;
mod error;
mod format;
mod notification;
mod retry;

use k8s_openapi::api::core::v1::Secret;
use tokio::sync::mpsc;

use self::destination::Destination;
use self::error::{KeyError, NotifyError};
use self::format::NotifyFormat;
pub use self::notification::{NoticeFilter, Notification};
use self::retry::Retries;
use super::metrics::Counters;
use crate::kubernetes::{Client, Error, MissingRule};

pub const QUEUED: usize = 64;

pub struct Notifier {
    pub client: Client,
    pub namespace: String,
    pub secret: String,
    pub counters: Counters,
}

impl Notifier {
    pub async fn serve(self, mut queue: mpsc::Receiver<Notification>) {
        // A mistake in the Secret should show before the first notification is lost to it.
        if let Err(cause) = self.destinations().await {
            tracing::warn!(%cause, "notifications cannot be sent");
        }
        let mut retries = Retries::default();
        while let Some(notification) = queue.recv().await {
            let sent = self.deliver(&notification, &mut retries).await;
            if let Err(cause) = &sent {
                tracing::warn!(%cause, reason = notification.reason, "a notification was not sent");
            }
            self.counters.notified(sent.is_ok());
        }
    }

    async fn deliver(&self, notification: &Notification, retries: &mut Retries) -> Result<(), NotifyError> {
        let mut outcome = Ok(());
        for destination in retries.run(|| async { Ok(self.destinations().await?) }).await? {
            outcome = outcome.and(retries.run(|| destination.send(notification)).await);
        }
        outcome
    }

    /// Read each time, so that a new URL needs no restart.
    async fn destinations(&self) -> Result<Vec<Destination>, NotifyError> {
        let Self { namespace, secret: name, .. } = self;
        let rule =
            MissingRule::Verbs { group: "", plurals: vec!["secrets"], name: Some(name.clone()), verbs: &["get"] };
        let secret = || format!("{namespace}/{name}");
        let data = match self.client.api::<Secret>().within(namespace).needs(rule).get(name).await {
            Ok(found) => found.data.unwrap_or_default(),
            Err(Error::Forbidden { rule: Some(rule), .. }) => {
                return Err(NotifyError::SecretForbidden { secret: secret(), rule });
            }
            Err(source) => return Err(NotifyError::SecretUnreadable { secret: secret(), source }),
        };
        let wrong = |key, source| NotifyError::WrongKey { secret: secret(), key, source };
        let value = |key: &'static str| {
            data.get(key).map(|bytes| str::from_utf8(&bytes.0)).transpose().map_err(|_| wrong(key, KeyError::NotText))
        };
        let url = value("url")?.ok_or_else(|| wrong("url", KeyError::Missing))?;
        if let Some(destinations) = apprise::parse(url) {
            return destinations.map_err(|what| wrong("url", what));
        }
        let format = match value("format")?.map(str::trim) {
            None | Some("json") => NotifyFormat::Json,
            Some("slack") => NotifyFormat::Slack { channel: None },
            Some("ntfy") => NotifyFormat::Ntfy,
            Some(_) => return Err(wrong("format", KeyError::UnknownFormat)),
        };
        let endpoint = url.parse().map_err(|what| wrong("url", KeyError::InvalidUrl(what)))?;
        Ok(vec![Destination { endpoint, format, headers: Vec::new() }])
    }
}

#[cfg(test)]
mod tests;
