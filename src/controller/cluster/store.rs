//! Runs, statuses and Events, in a real cluster.

use std::sync::Arc;

use chrono::Utc;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::client::{Requests, text};
use super::observer::Watcher;
use super::replacer::Replacer;
use super::source::Source;
use crate::api::time::format_time;
use crate::api::{API_VERSION, DOCUMENT_KINDS, Run, Status};
use crate::controller::notice::{Notice, clip};
use crate::controller::ports::{RUN, Store, StoreError, Subject};

const QUEUED_EVENTS: usize = 1024;

pub struct Objects {
    requests: Requests,
    runs: Replacer,
    watcher: Arc<Watcher>,
    events: mpsc::Sender<Value>,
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

impl Objects {
    pub fn new(requests: Requests, watcher: Arc<Watcher>) -> Self {
        let (events, mut queue) = mpsc::channel(QUEUED_EVENTS);
        let sender = requests.clone();
        tokio::spawn(async move {
            while let Some(event) = queue.recv().await {
                // Kubernetes takes the Events of an object with no namespace only in this one.
                if let Err(error) = sender.create("/api/v1/namespaces/default/events", &event).await {
                    tracing::warn!(%error, "cannot record an Event");
                }
            }
        });
        Self { runs: Replacer::new(requests.clone(), Source::runs().path(), run_revision), requests, watcher, events }
    }
}

#[tonic::async_trait]
impl Store for Objects {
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

    fn announce(&self, notice: &Notice, about: &[&Subject]) {
        let now = format_time(Utc::now());
        for Subject { kind, name, uid, .. } in about {
            let event = json!({
                "metadata": {"generateName": format!("{name}-")},
                "involvedObject": {"apiVersion": API_VERSION, "kind": kind, "name": name, "uid": uid},
                "type": if notice.is_warning() { "Warning" } else { "Normal" },
                "reason": notice.reason(),
                "message": clip(&notice.to_string(), 1024),
                "source": {"component": "talgate"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            });
            if self.events.try_send(event).is_err() {
                tracing::warn!("an Event is dropped, because too many are waiting");
            }
        }
    }
}
