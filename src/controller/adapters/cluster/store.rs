//! Runs and statuses, in a real cluster.

use std::sync::Arc;

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Requests, text};
use super::observer::Watcher;
use super::replacer::Replacer;
use super::source::Source;
use crate::api::time::Time;
use crate::api::{API_VERSION, DOCUMENT_KINDS, Run, RunFacts, Status};
use crate::controller::decide::transitions;
use crate::controller::model::subject::{RUN, Subject};
use crate::controller::ports::{Store, StoreError};

pub struct ClusterStore {
    requests: Requests,
    runs: Replacer,
    watcher: Arc<Watcher>,
}

/// Unlike the resourceVersion, it stays the same when someone adds a label or asks for a retry.
fn run_revision(metadata: &Value) -> String {
    format!("{} {}", text(&metadata["uid"]), metadata["generation"])
}

/// The journal and its revision.
pub async fn latest_run(requests: &Requests) -> Result<Option<(Run, String)>, StoreError> {
    Ok(latest_run_object(requests).await?.map(|(run, object)| (run, run_revision(&object["metadata"]))))
}

/// The journal and the object that holds it.
pub async fn latest_run_object(requests: &Requests) -> Result<Option<(Run, Value)>, StoreError> {
    let list: Value = requests.request(Source::runs().list(&ListParams::default())?).await?;
    let names = list["items"].as_array().into_iter().flatten().map(|run| text(&run["metadata"]["name"]));
    let Some((number, name)) = names.filter_map(|name| Some((Run::number_of(name)?, name))).max() else {
        return Ok(None);
    };
    let gone = || StoreError::Other(format!("{name} was deleted while it was read"));
    let object = requests.find(&format!("{}/{name}", Source::runs().path())).await?.ok_or_else(gone)?;
    let run = Run::deserialize(&object["spec"]).map_err(|error| StoreError::Other(format!("{name}: {error}")))?;
    Ok(Some((Run { number, ..run }, object)))
}

pub fn path_of(subject: &Subject) -> String {
    let plural = DOCUMENT_KINDS.iter().find(|(kind, _)| *kind == subject.kind).map(|(_, plural)| plural);
    format!("{}/{}", plural.map_or_else(Source::runs, |plural| Source::ours(plural)).path(), subject.name)
}

impl ClusterStore {
    pub fn new(requests: Requests, watcher: Arc<Watcher>) -> Self {
        Self { runs: Replacer::new(requests.clone(), Source::runs().path(), run_revision), requests, watcher }
    }
}

#[tonic::async_trait]
impl Store for ClusterStore {
    async fn latest_run(&self) -> Result<Option<(Run, String)>, StoreError> {
        latest_run(&self.requests).await
    }

    async fn write_run(&self, run: &Run, revision: Option<&str>) -> Result<String, StoreError> {
        let object = json!({"apiVersion": API_VERSION, "kind": RUN, "metadata": {"name": run.name()}, "spec": run});
        self.runs.write(object, revision).await
    }

    async fn delete_run(&self, number: u32) -> Result<(), StoreError> {
        match self
            .requests
            .delete(&format!("{}/{}", Source::runs().path(), Run { number, ..Run::default() }.name()))
            .await
        {
            Err(StoreError::NotFound(_)) => Ok(()),
            deleted => deleted,
        }
    }

    async fn write_status(&self, subject: &Subject, status: &Status) -> Result<(), StoreError> {
        // An object that was made again under the same name must not inherit a Ready.
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": subject.uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let written = self.requests.patch(&format!("{}/status", path_of(subject)), "json", &patch).await?;
        self.watcher.documents[subject.kind].catch_up(&subject.name, Some(&written)).await.map_err(StoreError::Other)
    }
}

/// What a controller has under way, for a live plan or snapshot. Where none is installed, that is nothing.
pub async fn under_way(client: &kube::Client, now: Time) -> Result<RunFacts, StoreError> {
    match latest_run(&Requests(client.clone())).await {
        Ok(Some((run, _))) => Ok(transitions::facts(&run, now)),
        Ok(None) | Err(StoreError::NotFound(_)) => Ok(RunFacts::default()),
        Err(error) => Err(error),
    }
}
