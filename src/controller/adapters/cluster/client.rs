//! Kubernetes requests on plain JSON, each with a deadline.

use std::time::Duration;

use http::{Method, Request, header};
use kube::client::ClientBuilder;
use serde_json::Value;
use tower::limit::RateLimitLayer;

use crate::controller::ports::StoreError;

const DEADLINE: Duration = Duration::from_secs(15);
const REQUESTS_PER_SECOND: u64 = 100;

/// A rate-limited client. Each has its own limit and connections, so a busy one cannot starve the Lease.
pub fn connect(config: &kube::Config) -> Result<kube::Client, kube::Error> {
    let mut config = config.clone();
    // A refused eviction is a 429 too, and whoever made the request decides when to repeat it.
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    let limit = RateLimitLayer::new(REQUESTS_PER_SECOND / 2, Duration::from_millis(500));
    Ok(ClientBuilder::try_from(config)?.with_layer(&limit).build())
}

#[derive(Clone)]
pub struct Requests(pub kube::Client);

impl Requests {
    pub async fn get(&self, path: &str) -> Result<Value, StoreError> {
        self.send(Method::GET, path, "application/json", Vec::new()).await
    }

    pub async fn find(&self, path: &str) -> Result<Option<Value>, StoreError> {
        match self.get(path).await {
            Err(StoreError::NotFound(_)) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value, StoreError> {
        self.send(Method::POST, collection, "application/json", object.to_string().into()).await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> Result<Value, StoreError> {
        self.send(Method::PUT, path, "application/json", object.to_string().into()).await
    }

    /// `format` is `json` or `merge`.
    pub async fn patch(&self, path: &str, format: &str, patch: &Value) -> Result<Value, StoreError> {
        self.send(Method::PATCH, path, &format!("application/{format}-patch+json"), patch.to_string().into()).await
    }

    pub async fn delete(&self, path: &str) -> Result<(), StoreError> {
        self.send(Method::DELETE, path, "application/json", Vec::new()).await.map(drop)
    }

    async fn send(&self, method: Method, path: &str, content: &str, body: Vec<u8>) -> Result<Value, StoreError> {
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, content).body(body);
        self.request(request.map_err(|error| StoreError::Other(error.to_string()))?).await
    }

    pub async fn request<T: serde::de::DeserializeOwned>(&self, request: Request<Vec<u8>>) -> Result<T, StoreError> {
        // `Client::request` would log a reply that does not parse, and that may be a Secret.
        let reply = in_time(self.0.request_text(request)).await?;
        Ok(serde_json::from_str(&reply)?)
    }
}

pub async fn in_time<T>(request: impl Future<Output = Result<T, kube::Error>>) -> Result<T, StoreError> {
    let late = |_| StoreError::Other(format!("the API server did not answer within {DEADLINE:?}"));
    Ok(tokio::time::timeout(DEADLINE, request).await.map_err(late)??)
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(format!("unexpected reply: {error}"))
    }
}

impl From<kube::Error> for StoreError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) if status.code == 404 => Self::NotFound(status.message.trim().to_owned()),
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden(status.message.trim().to_owned()),
            kube::Error::Api(status) => Self::Other(status.message.trim().to_owned()),
            error => {
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                Self::Other(
                    causes.last().map_or_else(String::new, |root| format!("no answer from the API server: {root}")),
                )
            }
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn revision_of(object: &Value) -> &str {
    text(&object["metadata"]["resourceVersion"])
}
