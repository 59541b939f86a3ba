//! A connection to the API server, with its deadline and rate limit.

use std::time::Duration;

use kube::client::ClientBuilder;
use serde::de::DeserializeOwned;
use tower::limit::RateLimitLayer;

use super::config::ConfigError;
use super::error::{Access, Error};
use super::rbac::MissingRule;

/// For the controller's own reads and writes, which it repeats.
pub const SHORT_DEADLINE: Duration = Duration::from_secs(15);
/// For facts, and for a step's requests.
pub const LONG_DEADLINE: Duration = Duration::from_secs(30);
const REQUESTS_PER_SECOND: u64 = 100;
const METRICS: &str = "/metrics";

pub(super) type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Clones share the connections and the rate limit.
#[derive(Clone)]
pub struct Client {
    pub(super) inner: kube::Client,
    deadline: Duration,
}

impl Client {
    /// For one burst of requests. It has no rate limit, and tries again by itself when the server is busy.
    pub fn unlimited(config: kube::Config) -> Result<Self, ConfigError> {
        Ok(Self { inner: config.try_into().map_err(ConfigError::Unusable)?, deadline: LONG_DEADLINE })
    }

    /// Each has its own limit and connections, so a busy one cannot starve the Lease.
    pub fn rate_limited(config: &kube::Config) -> Result<Self, kube::Error> {
        let mut config = config.clone();
        // A refused eviction is a 429 too, and whoever made the request decides when to repeat it.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(5));
        let limit = RateLimitLayer::new(REQUESTS_PER_SECOND / 2, Duration::from_millis(500));
        Ok(Self { inner: ClientBuilder::try_from(config)?.with_layer(&limit).build(), deadline: SHORT_DEADLINE })
    }

    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { inner: self.inner.clone(), deadline }
    }

    /// Those of whichever API server answers, as Prometheus reads them.
    pub async fn metrics(&self) -> Result<String, Error> {
        self.text(get(METRICS), Access::Read(&MissingRule::Path(METRICS))).await
    }

    /// `kube::Client::request` would log a reply that does not parse, and that may be a Secret.
    pub(super) async fn send<T: DeserializeOwned>(&self, request: Request, access: Access<'_>) -> Result<T, Error> {
        serde_json::from_str(&self.text(request, access).await?).map_err(Error::unparsed)
    }

    pub(super) async fn text(&self, request: Request, access: Access<'_>) -> Result<String, Error> {
        self.in_time(self.inner.request_text(built(request)?), access).await
    }

    pub(super) async fn in_time<T>(
        &self,
        request: impl Future<Output = Result<T, kube::Error>>,
        access: Access<'_>,
    ) -> Result<T, Error> {
        let reply = tokio::time::timeout(self.deadline, request).await.map_err(|_| Error::TimedOut(self.deadline))?;
        reply.map_err(|error| Error::classify(error, access))
    }
}

pub(super) fn get(path: &str) -> Request {
    http::Request::get(path).body(Vec::new()).map_err(kube::core::request::Error::BuildRequest)
}

pub(super) fn built(request: Request) -> Result<http::Request<Vec<u8>>, Error> {
    request.map_err(|error| Error::InvalidRequest(error.into()))
}

pub(super) fn group_path(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}
