//! Runs and statuses, in a real cluster.

use std::sync::Arc;

use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::observer::Watcher;
use super::replacer::Replacer;
use super::runs::{latest_run_object, runs};
use crate::api::{API_VERSION, DOCUMENT_KINDS, Run, Status};
use crate::controller::model::subject::{RUN, Subject};
use crate::controller::ports::{Store, StoreError};
use crate::kubernetes::{Api, Client, Error, revision_of};

pub struct ClusterStore {
    client: Client,
    runs: Replacer,
    watcher: Arc<Watcher>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UpgradeRun<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: ObjectMeta,
    spec: &'a Run,
}

/// Unlike the resourceVersion, it stays the same when someone adds a label or asks for a retry.
fn run_revision(metadata: &ObjectMeta) -> String {
    format!("{} {}", metadata.uid.as_deref().unwrap_or_default(), metadata.generation.unwrap_or_default())
}

/// The resource that a document or a run is stored in.
pub fn api_of(client: &Client, subject: &Subject) -> Api {
    let document = DOCUMENT_KINDS.iter().find(|(kind, _)| *kind == subject.kind);
    document.map_or_else(|| runs(client), |(_, plural)| client.ours(plural))
}

impl ClusterStore {
    pub fn new(client: Client, watcher: Arc<Watcher>) -> Self {
        Self { runs: Replacer::new(runs(&client).read_as(), run_revision), client, watcher }
    }
}

#[tonic::async_trait]
impl Store for ClusterStore {
    async fn latest_run(&self) -> Result<Option<(Run, String)>, StoreError> {
        let Some((run, object)) = latest_run_object(&self.client).await? else { return Ok(None) };
        let metadata = ObjectMeta::deserialize(&object["metadata"]).map_err(|_| Error::WrongShape)?;
        Ok(Some((run, run_revision(&metadata))))
    }

    async fn write_run(&self, run: &Run, revision: Option<&str>) -> Result<String, StoreError> {
        let object = |metadata| UpgradeRun { api_version: API_VERSION, kind: RUN, metadata, spec: run };
        self.runs.write(&run.name(), revision, object).await
    }

    async fn delete_run(&self, number: u32) -> Result<(), StoreError> {
        Ok(runs(&self.client).delete(&Run { number, ..Run::default() }.name(), &Default::default()).await?)
    }

    async fn write_status(&self, subject: &Subject, status: &Status) -> Result<(), StoreError> {
        // An object that was made again under the same name must not inherit a Ready.
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": subject.uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let written = api_of(&self.client, subject).patch_status(&subject.name, &patch).await?;
        let caught_up = self.watcher.documents[subject.kind].catch_up(&subject.name, Some(revision_of(&written))).await;
        caught_up.map_err(|error| StoreError::Other(error.to_string()))
    }
}
