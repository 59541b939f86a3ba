//! The Kubernetes side: a real control plane, and what kubelets and Talos would do to it.

mod control_plane;
mod drain;
mod gateway;
mod kubelet;
mod pods;
mod seed;

use std::time::Duration;

use http::Method;
use serde_json::Value;
use tokio::sync::watch;

pub use control_plane::ControlPlane;
pub use gateway::{Gate, open_gateway};
pub use kubelet::{play_kubelets, report};
pub use pods::play_kube_proxy;

use crate::Result;

pub const CONCURRENCY: usize = 16;
pub const KUBE_PROXY: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
const POLL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(300);

/// The API server, in plain JSON, and the pods that are bound to nodes.
#[derive(Clone)]
pub struct Api {
    client: ::kube::Client,
    pods: watch::Sender<pods::Cache>,
    pub admin_kubeconfig: std::sync::Arc<str>,
}

impl Api {
    /// `None` if the object is missing, or exists or changed against our expectation. A PATCH is a merge patch.
    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Option<Value>> {
        let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        self.send_as(media, method, path, body).await
    }

    async fn send_as(&self, media: &str, method: Method, path: &str, body: &Value) -> Result<Option<Value>> {
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let request = http::Request::builder().method(&method).uri(path).header("content-type", media).body(body)?;
        match self.client.request(request).await {
            Ok(object) => Ok(Some(object)),
            Err(::kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
            Err(::kube::Error::Api(status)) => Err(format!("{method} {path}: {}", status.message).into()),
            Err(error) => Err(format!("{method} {path}: {error}").into()),
        }
    }

    async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.send(Method::GET, path, &Value::Null).await
    }

    pub async fn wait_for(&self, path: &str, condition: impl Fn(&Value) -> bool) -> Result<Value> {
        let poll = async {
            loop {
                match self.get(path).await {
                    Ok(Some(object)) if condition(&object) => return object,
                    _ => tokio::time::sleep(POLL).await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, poll).await.map_err(|_| format!("gave up waiting for {path}").into())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn merge(into: &mut Value, patch: &Value) {
    match (patch, into) {
        (Value::Object(fields), into @ Value::Object(_)) => {
            fields.iter().for_each(|(name, value)| merge(&mut into[name], value))
        }
        (_, into) => *into = patch.clone(),
    }
}

fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}
