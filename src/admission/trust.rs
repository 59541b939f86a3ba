//! Keeps the certificates in their Secret, and their CAs in the ValidatingWebhookConfiguration.
//!
//! Every replica does this. The Secret decides, and each write is conditional on what was read.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures::{StreamExt, stream};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use kube::api::{ObjectMeta, Patch};
use rustls::ServerConfig;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;

use super::certificates::{CertificateError, Certificates};
use crate::kubernetes::{self, Api, Client, LONG_DEADLINE, MANAGER};

const DEADLINE: Duration = Duration::from_secs(20);
const RECHECK: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(5);

pub type ServedTls = Option<Arc<ServerConfig>>;

pub struct CertificateKeeper {
    secrets: Api<Secret>,
    configurations: Api<ValidatingWebhookConfiguration>,
    /// Of both objects.
    name: String,
}

#[derive(Debug, thiserror::Error)]
enum SetupError {
    #[error("{}", .0.brief())]
    Request(#[from] kubernetes::Error),
    #[error("the API server did not answer within {DEADLINE:?}")]
    TimedOut,
    #[error("the webhook {0} names no host")]
    NoHost(String),
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] CertificateError),
}

impl CertificateKeeper {
    pub fn new(client: &Client, namespace: &str, name: &str) -> Self {
        // Longer than `DEADLINE`, which covers all requests of one attempt.
        let client = client.with_deadline(LONG_DEADLINE);
        Self { secrets: client.api().within(namespace), configurations: client.api(), name: name.to_owned() }
    }

    /// Never ends. After a failure, the last good certificate is still served.
    pub async fn run(self, served: watch::Sender<ServedTls>) {
        let changes = stream::select(self.secrets.changes_of(&self.name), self.configurations.changes_of(&self.name));
        let mut changes = changes.ready_chunks(16);
        let mut last_failure = None;
        loop {
            let outcome = timeout(DEADLINE, self.reconcile(&served)).await.unwrap_or(Err(SetupError::TimedOut));
            let failure = outcome.err().map(|error| error.to_string());
            if let Some(cause) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::warn!(name = self.name, cause, "cannot set up the webhook's certificate; trying again");
            }
            last_failure = failure;
            let _ = timeout(if last_failure.is_some() { RETRY } else { RECHECK }, changes.next()).await;
        }
    }

    async fn reconcile(&self, served: &watch::Sender<ServedTls>) -> Result<(), SetupError> {
        let configuration = self.configurations.get(&self.name).await?;
        let webhooks = configuration.webhooks.as_deref().unwrap_or_default();
        let mut hosts = webhooks.iter().map(host).collect::<Result<Vec<_>, _>>()?;
        hosts.sort();
        hosts.dedup();

        let secret = self.secrets.find(&self.name).await?.unwrap_or_default();
        let files = secret.data.into_iter().flatten().map(|(name, content)| (name, content.0)).collect();
        let now = Utc::now();
        let mut certificates = Certificates::read(&files, &hosts, now);
        if certificates.renew(&hosts, now)? {
            let metadata = ObjectMeta {
                name: Some(self.name.clone()),
                resource_version: secret.metadata.resource_version,
                // The owner makes an uninstall delete the Secret, which is in no manifest.
                owner_references: configuration.owner_ref(&()).map(|owner| vec![owner]),
                ..ObjectMeta::default()
            };
            let data = certificates.files().into_iter().map(|(name, content)| (name, ByteString(content))).collect();
            // RBAC can confine an apply to one name, and cannot so confine a create. Of two replicas that both find no
            // Secret the later wins, and the other is woken by its write.
            let secret = Secret { metadata, data: Some(data), ..Secret::default() };
            self.secrets.patch(&self.name, Some(MANAGER), Patch::Apply(&secret)).await?;
            tracing::info!(secret = self.name, "made a certificate for the webhook");
        }
        served.send_replace(certificates.to_serve(now));

        let bundle = ByteString(certificates.bundle());
        if webhooks.iter().any(|webhook| webhook.client_config.ca_bundle.as_ref() != Some(&bundle)) {
            let entry =
                |webhook: &ValidatingWebhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}});
            let patch = json!({
                "metadata": {"resourceVersion": configuration.metadata.resource_version},
                "webhooks": webhooks.iter().map(entry).collect::<Vec<_>>(),
            });
            self.configurations.patch(&self.name, Some(MANAGER), Patch::Strategic(&patch)).await?;
        }
        Ok(())
    }
}

/// The name that the API server expects in the certificate.
fn host(webhook: &ValidatingWebhook) -> Result<String, SetupError> {
    let config = &webhook.client_config;
    let of_service = config.service.as_ref().map(|service| format!("{}.{}.svc", service.name, service.namespace));
    let of_url = || Some(config.url.as_ref()?.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned());
    of_service.or_else(of_url).ok_or_else(|| SetupError::NoHost(webhook.name.clone()))
}
