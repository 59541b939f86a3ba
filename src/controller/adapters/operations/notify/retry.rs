//! Tries a request again, no sooner than the service asks.

use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use http::{Response, StatusCode, header};
use tokio::time::{Instant, sleep, sleep_until};

use super::error::NotifyError;

/// Between attempts.
const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];
/// So that one wrong header does not silence notifications for days.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct FailedAttempt {
    pub cause: NotifyError,
    pub is_final: bool,
    pub retry_after: Option<Duration>,
}

/// What a service has asked of one notification holds for the next too.
#[derive(Default)]
pub struct Retries {
    not_before: Option<Instant>,
}

impl From<NotifyError> for FailedAttempt {
    fn from(cause: NotifyError) -> Self {
        Self { cause, is_final: false, retry_after: None }
    }
}

impl FailedAttempt {
    /// None for a success. The reply's body is left out, since it may quote the URL.
    pub fn of(reply: &Response<Bytes>, now: DateTime<Utc>) -> Option<Self> {
        let status = reply.status();
        let asked = reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()).map(str::trim);
        let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
        let date = |text: &str| (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - now).to_std().ok();
        (!status.is_success()).then(|| Self {
            cause: NotifyError::Status(status),
            is_final: !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS,
            retry_after: asked.and_then(|text| seconds(text).or_else(|| date(text))),
        })
    }
}

impl Retries {
    pub async fn run<T, F: Future<Output = Result<T, FailedAttempt>>>(
        &mut self,
        attempt: impl Fn() -> F,
    ) -> Result<T, NotifyError> {
        let mut pauses = PAUSES.into_iter();
        loop {
            if let Some(not_before) = self.not_before.take() {
                sleep_until(not_before).await;
            }
            let refusal = match attempt().await {
                Ok(done) => return Ok(done),
                Err(refusal) => refusal,
            };
            self.not_before = refusal.retry_after.map(|wait| Instant::now() + wait.min(LONGEST_RETRY_AFTER));
            match pauses.next().filter(|_| !refusal.is_final) {
                Some(pause) => sleep(pause).await,
                None => return Err(refusal.cause),
            }
        }
    }
}
